import json
import re
import subprocess
import sys

import onnx
import pytest

GIB = 2**30
CHAIN = "g (float[batch, n] x) => (float y) { a = Relu(x) b = Exp(a) y = Add(a, b) }"
PADDED = """g (float[1, 1, height, width] x) => (float y) <int64[1] step = {16}, int64[1] many = {4096}> {
    h = Shape<start=2, end=3>(x) rest = Mod(h, step) size = Concat<axis=0>(rest, many) y = ConstantOfShape(size) }"""


@pytest.mark.parametrize(
    ("name", "flags"),
    [("detr", []), ("swin", []), ("grounding_dino", ["--dim", "seq=1..256"])],
)
def test_the_main_job_finds_a_batch_that_is_the_largest(memplan, zoo, name, flags):
    command = [zoo / f"{name}.onnx", "--res", "450..1000", *flags, "--vram", "15G"]
    plan = memplan.json(*command)
    assert plan["live"]["basis"] == "proved"
    assert plan["live"]["bytes"] <= plan["reserved"]["bytes"] <= 15 * GIB - plan["overhead"]["bytes"]
    assert 1 <= plan["max_batch"] < plan["tuned"]["max_batch"]
    assert memplan.json(*command, "--batch", plan["max_batch"] + 1, status=1)["max_batch"] == plan["max_batch"]
    assert memplan.json(*command) == plan
    report = memplan(*command).stdout.splitlines()
    assert report[0].endswith(f"the largest safe batch is {plan['max_batch']}.")
    assert len(report) <= 36


def test_the_ideal_peak_is_three_tensors(memplan, write_model):
    plan = memplan.json(
        write_model(CHAIN), "--dim", "n=1..1000", "--runtime", "ideal", "--vram", 120_000, "--overhead", 0
    )
    assert (plan["max_batch"], plan["live"]["bytes"], plan["live"]["at"]) == (10, 120_000, {"batch": 10, "n": 1000})


def test_the_worst_shape_need_not_be_the_corner(memplan, write_model):
    plan = memplan.json(write_model(PADDED), "--res", "20..50", "--runtime", "ideal")
    assert plan["live"]["at"]["height"] in (31, 47)


@pytest.mark.parametrize("case", ["uneven", "constrained"])
def test_z3_accepts_the_certificate_and_no_lower_figure(memplan, write_model, zoo, tmp_path, case):
    constrained = [zoo / "resnet50.onnx", "--res", "200..260", "--where", "height*width <= 50000", "--batch", 2]
    flags = [write_model(PADDED), "--res", "20..50", "--runtime", "ideal"] if case == "uneven" else constrained
    peak = memplan.json(*flags, "--certificate", tmp_path / "proof.smt2")["live"]["bytes"]
    proof = (tmp_path / "proof.smt2").read_text()

    def answers(text):
        return set(subprocess.run(["z3", "-in"], input=text, capture_output=True, text=True).stdout.split())

    claim = f"(define-fun peak () Int {peak})"
    assert proof.count(claim) == 1
    assert answers(proof) == {"unsat"}
    assert "sat" in answers(proof.replace(claim, f"(define-fun peak () Int {peak - 1})"))


def test_a_partly_invalid_range_is_said_first(memplan, zoo):
    assert "only the valid part" in memplan(zoo / "bert.onnx", "--dim", "seq=1..600").stdout.splitlines()[1]
    assert memplan.json("shapes", zoo / "bert.onnx", "--dim", "seq=1..600")["valid"]["seq"] == [[1, 512]]
    assert memplan.json("shapes", zoo / "wav2vec2.onnx", "--dim", "samples=1..9000")["valid"]["samples"] == [
        [400, 9000]
    ]
    assert memplan.json(zoo / "bert.onnx", "--dim", "seq=513..600", status=1)["fails_at"]


def test_where_nothing_fits_it_says_what_would(memplan, zoo):
    side = memplan.json(zoo / "detr.onnx", "--res", "450..4000", "--vram", "3G", status=1)["would_fit"]["dims"][
        "height"
    ]
    memplan(zoo / "detr.onnx", "--res", f"450..{side}", "--vram", "3G")
    assert "the weights alone" in memplan(zoo / "bert.onnx", "--dim", "seq=8", "--vram", "600M", status=1).stdout


def test_a_static_model_needs_no_flag_and_can_be_resized(memplan, zoo):
    small = memplan.json(zoo / "small_classifier.onnx")
    resized = memplan(zoo / "small_classifier.onnx", "--res", 448, "--json")
    assert "export the model again" in resized.stderr
    assert json.loads(resized.stdout)["live"]["bytes"] > small["live"]["bytes"]


def test_a_baked_size_is_named(memplan, write_model):
    text = "g (float[1, 3, 32, 32] x) => (float y) <int64[2] to = {1, 3072}> { [flatten] y = Reshape(x, to) }"
    done = memplan(write_model(text), "--res", 64, status=3)
    assert "baked into node 'flatten'" in done.stderr


def test_one_name_on_the_batch_and_the_sides_takes_one_value(memplan, write_model):
    model = write_model("g (float[a, 1, a, a] x) => (float y) { y = MaxPool<kernel_shape=[2, 2]>(x) }")
    assert memplan.json("shapes", model, "--dim", "a=2..9", "--at", "a=5")["tensors"]["y"]["shape"] == [5, 1, 4, 4]


def test_an_unknown_operator_is_undecided_until_its_output_is_given(memplan, write_model):
    model = write_model("g (float[batch, 4] x) => (float y) { lanes = custom.Lanes(x) y = Relu(lanes) }")
    assert "Lanes" in memplan(model, status=3).stderr
    assert memplan.json(model, "--assume", "lanes=float32[batch,72]")["assumptions"]


def test_a_length_that_the_data_decides_needs_a_bound(memplan, write_model):
    text = "g (int64[batch] x) => (float y) { n = ReduceSum(x) y = ConstantOfShape(n) }"
    flag = re.search(r"--bound '?(\S+)=N", memplan(write_model(text), status=3).stderr).group(1)
    plan = memplan.json(write_model(text), "--bound", f"{flag}=1000", "--runtime", "ideal")
    assert 4000 <= plan["live"]["bytes"] <= 4016


def test_a_file_of_2_gb_is_planned_in_little_memory(memplan, tmp_path):
    def field(number, length):
        digits = [length >> shift & 0x7F | 0x80 for shift in range(0, 35, 7)]
        return bytes([number << 3 | 2, *digits[:-1], digits[-1] & 0x7F])

    size = 2**31 + 2**20
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 20]> g (float[batch, 1] x) => (float y) { y = Add(x, w) }'
    )
    tensor = onnx.TensorProto(name="w", dims=[size // 4], data_type=1).SerializeToString() + field(9, size)
    graph = model.graph.SerializeToString() + field(5, len(tensor) + size) + tensor
    model.ClearField("graph")
    with (tmp_path / "large.onnx").open("wb") as file:
        file.write(model.SerializeToString() + field(7, len(graph) + size) + graph)
        file.truncate(file.tell() + size)
    assert memplan.json(tmp_path / "large.onnx")["weights_bytes"] == size
    # A child's figure starts from its parent's, so a small parent measures it.
    probe = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
    kibibytes = subprocess.run(
        [sys.executable, "-c", probe, memplan.path, tmp_path / "large.onnx"], capture_output=True
    ).stdout.split()[-1]
    assert int(kibibytes) < 100 * 1024


@pytest.mark.parametrize(
    "suite", ["shapes", "wild", "odd", "plan", "buckets", "allocator", "torch", "snapshots", "ort", "nodes", "orders"]
)
def test_the_recorded_corpus(memplan, shared, suite):
    need = {"ort": "0.95", "nodes": "0.994", "orders": "0.8"}.get(suite, "1")
    command = [sys.executable, shared / "tools/score", "--memplan", memplan.path, "--need", need, suite]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
