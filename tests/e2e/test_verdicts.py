"""Every figure and every piece of advice is one that the judge confirms."""

import json
import os
import random
import re
import subprocess

import pytest

IMAGES, TEXT = ["--res", "450..1000"], ["--dim", "seq=1..512"]
CACHED = [*TEXT, "--dim", "past=1..512"]
AS_RECORDED = ["--overhead", 0, "--workspace", "none", "--runtime-version", "1.30"]
MODES = [[], ["--tuned"], ["--runtime", "torch"], ["--runtime", "torch", "--tuned"]]


def largest(memplan, *flags):
    return memplan.json(*flags, status=None)["max_batch"]


@pytest.mark.parametrize(
    ("name", "flags", "broken"),
    [
        ("bert", [*TEXT, "--vram", "4620M"], 43),  # a short batch first, just under a power of two
        ("bert", [*TEXT, "--vram", "15G", "--set", "gpu_mem_limit=2224029696"], 23),
        ("bert_dynamo", [*TEXT, "--vram", "5G"], 49),  # a block that takes the last of the device
        ("detr", [*IMAGES, "--vram", "8G"], 12),
        ("detr", [*IMAGES, "--vram", "14860M"], 17),  # the stem is a little smaller than the next stage
        ("grounding_dino", [*IMAGES, "--dim", "seq=1..256", "--vram", "4G"], 2),
        ("gpt2_kv", [*CACHED, "--vram", "19G"], 42),
        ("swin", [*IMAGES, "--vram", "15G"], 22),
        ("wav2vec2", ["--dim", "samples=16000..480000", "--vram", "15G"], 11),  # keys collide only far apart
    ],
)
def test_a_batch_that_a_known_order_breaks_is_never_offered(memplan, zoo, name, flags, broken):
    assert 0.7 * (broken - 1) <= largest(memplan, zoo / f"{name}.onnx", *flags, *AS_RECORDED) < broken


@pytest.mark.parametrize(
    ("name", "budget", "broken"),
    [
        ("detr", "12G", 10),  # a workspace splits a new region, so that no tensor fits in it
        ("detr", "31G", 29),
        ("resnet50", "12G", 9),
        ("resnet50", "13G", 9),  # later workspaces strand small regions, and then the first needs a large one
    ],
)
def test_a_batch_that_a_changing_workspace_breaks_is_never_offered(memplan, zoo, name, budget, broken):
    flags = [*IMAGES, "--vram", budget, "--runtime-version", "1.30"]
    assert 0.6 * (broken - 1) <= largest(memplan, zoo / f"{name}.onnx", *flags) < broken


def test_the_order_of_weights_that_leaves_the_smallest_hole_counts(memplan, zoo):
    job = [zoo / "bert.onnx", "--vram", "6G", "--runtime-version", "1.30"]
    memplan("simulate", *job, "--run=batch=84,seq=493", "--run=batch=84,seq=512", status=1)
    assert 70 <= largest(memplan, *job, *TEXT) < 84


def test_workspaces_that_rise_within_a_run_each_take_a_region(memplan, zoo):
    job = [zoo / "wav2vec2.onnx", "--dim", "samples=16000..480000", "--vram", "15G", "--runtime-version", "1.30"]
    assert 0 < largest(memplan, *job) < 3
    job = [zoo / "text_cnn.onnx", "--dim", "seq=5..512", "--vram", "3G", "--runtime-version", "1.30"]
    assert 70 < largest(memplan, *job) < 142


def test_a_walk_that_leaves_states_on_a_large_device_errs_on_the_safe_side(memplan, zoo):
    job = [zoo / "wav2vec2.onnx", "--dim", "samples=16000..480000", "--vram", "141G", "--runtime-version", "1.30"]
    assert 24 <= largest(memplan, *job) < 36


def test_buckets_hold_a_short_batch_that_fails_in_a_narrow_window(memplan, zoo):
    job = [zoo / "bert.onnx", "--vram", "15G", "--runtime-version", "1.30"]
    order = ["batch=153,seq=512", "batch=533,seq=128", "batch=1085,seq=128"]
    memplan("simulate", *job, *[f"--run={shape}" for shape in order], status=1)
    assert 120 < memplan.json("buckets", *job, *TEXT, "--buckets", 4)["buckets"][-1]["batch"] < 153


def test_pytorch_is_offered_no_batch_that_a_cached_segment_breaks(memplan, zoo):
    flags = [zoo / "bert.onnx", "--vram", "8G", "--runtime", "torch"]
    memplan("simulate", *flags, "--run", "batch=114,seq=512", "--run", "batch=118,seq=512", status=1)
    assert 80 <= largest(memplan, *flags, *TEXT) < 118


@pytest.mark.parametrize(("budget", "broken"), [("31G", 28), ("39G", 36), ("47G", 43)])
def test_a_tuned_region_holds_workspaces_that_strand_each_other(memplan, zoo, budget, broken):
    job = [zoo / "wav2vec2.onnx", "--dim", "samples=16000..480000", "--tuned", "--runtime-version", "1.30"]
    assert 0.8 * broken <= largest(memplan, *job, "--vram", budget) < broken


def test_a_tuned_region_holds_a_rare_shape_that_strands_the_largest_tensor(memplan, zoo):
    job = [zoo / "grounding_dino.onnx", "--tuned", "--runtime-version", "1.30"]
    region = memplan.json(*job, *IMAGES, "--dim", "seq=1..256", "--batch", 4)["tuned"]["region_bytes"]
    # About one heavy run in a thousand outgrows the smaller size.
    assert 5153 << 20 < region < 5800 << 20


def test_pytorch_needs_room_for_segments_that_are_just_too_small_to_share(memplan, zoo):
    job = [zoo / "text_cnn.onnx", "--dim", "seq=5..512", "--runtime", "torch", "--batch", 500, "--vram", "8G"]
    usual, longer = (memplan.json(*job, "--effort", effort)["reserved"]["bytes"] for effort in (1, 6))
    assert usual > 0.95 * longer


def test_expandable_segments_leave_room_for_pages_that_earlier_runs_shift(memplan, zoo):
    assert 39 <= largest(memplan, zoo / "bert_dynamo.onnx", *TEXT, "--runtime", "torch", "--tuned", "--vram", "3G") < 43


def test_pytorch_does_without_a_convolutions_workspace_where_memory_is_short(memplan, zoo):
    job = [zoo / "text_cnn.onnx", "--runtime", "torch", "--vram", "3G", "--tuned"]
    plan = memplan.json(*job, "--dim", "seq=5..512")
    assert plan["max_batch"] >= 0.95 * largest(memplan, *job, "--dim", "seq=5..512", "--workspace", "none")
    assert plan["live"]["bytes"] + plan["workspace"]["added_bytes"] > 3 << 30
    assert any("slower engine" in note for note in plan["notes"])
    memplan("simulate", *job, f"--run=batch={plan['max_batch']},seq=512")


def test_a_gradients_workspace_leaves_room_to_train(memplan, zoo):
    assert largest(memplan, zoo / "wav2vec2.onnx", "--dim", "samples=16000..160000", "--train", "--vram", "8G") >= 3
    plan = memplan.json(zoo / "resnet50.onnx", "--res", 1000, "--batch", 1, "--train")
    assert plan["workspace"]["bytes"] < 512 << 20


@pytest.mark.parametrize("mode", [*MODES, ["--buckets", 3], ["--set", "enable_mem_pattern=0"]], ids=str)
def test_the_adversary_breaks_no_plan(memplan, zoo, mode):
    def attack(*flags):
        command = [memplan.path.with_name("adversary"), zoo / "resnet50.onnx", *IMAGES, "--vram", "7G", *mode, *flags]
        return json.loads(subprocess.run([*map(str, command), "--attack-effort", "1"], capture_output=True).stdout)

    outcome = attack()
    assert outcome["batch"] > 0 and outcome["runs"] > 1000 and not outcome["broken"]
    if "allowed" in outcome and "--tuned" not in mode:
        assert attack("--batch", 2 * outcome["allowed"])["broken"]


def drawn_jobs(zoo, count):
    draw = random.Random(0)
    for index in range(count):
        name, dimension, low, high = draw.choice(
            [
                ("resnet50", "--res=", 224, 800),
                ("bert", "--dim=seq=", 1, 512),
                ("wav2vec2", "--dim=samples=", 16000, 160000),
            ]
        )
        yield draw, [zoo / f"{name}.onnx", *MODES[index % len(MODES)]], dimension, low, high


def test_more_memory_or_a_narrower_range_gives_no_smaller_batch(memplan, zoo):
    for draw, job, dimension, low, high in drawn_jobs(zoo, 12):
        memory, whole = draw.randrange(3000, 40000), f"{dimension}{low}..{high}"
        batch = largest(memplan, *job, whole, "--vram", f"{memory}M")
        narrower = f"{dimension}{draw.randint(low, high // 2)}..{draw.randint(high * 3 // 4, high)}"
        for easier in (
            [whole, "--vram", f"{int(memory * draw.uniform(1.01, 1.3))}M"],
            [narrower, "--vram", f"{memory}M"],
        ):
            plan = memplan.json(*job, *easier, status=None)
            assert plan["max_batch"] >= 0.95 * batch or plan["failure"], (job, easier, batch)


def test_each_piece_of_advice_fits_when_it_is_followed(memplan, zoo):
    followed = set()

    def follow(kind, *flags):
        followed.add(kind)
        memplan(*flags)

    for draw, job, dimension, low, high in drawn_jobs(zoo, 8):
        top = high if "seq" in dimension else high * draw.choice([1, 6])
        whole, budget = f"{dimension}{low}..{top}", ["--vram", f"{draw.randrange(1500, 3000)}M"]
        batch = ["--batch", 200 if "seq" in dimension else 12]
        plan = memplan.json(*job, whole, *budget, *batch, status=1)
        if needs := re.search(r"needs ([\d.]+ .iB)", memplan(*job, whole, *budget, *batch, status=1).stdout):
            follow("needs", *job, whole, *batch, "--vram", needs[1])
        if plan["smallest_device"]:
            follow("card", *job, whole, *batch, "--gpu", plan["smallest_device"]["name"])
        if plan["max_batch"]:
            follow("batch", *job, whole, *budget, "--batch", plan["max_batch"])
        if plan["tuned"]["max_batch"]:
            follow("tuned", *job, whole, *budget, "--tuned", "--batch", plan["tuned"]["max_batch"])
        if smaller := plan["would_fit"]:
            sizes = f"{dimension}{low}..{min(smaller['dims'].values())}"
            follow("sizes", *job, sizes, *budget, *["--tuned"] * smaller["tuned"])
        for change in plan["advice"]:
            if change["max_batch"]:
                follow("change", *job, whole, *budget, *change["flags"].split(), "--batch", change["max_batch"])
    assert followed == {"needs", "card", "batch", "tuned", "sizes", "change"}


def test_with_no_budget_it_needs_no_more_than_the_card_that_holds_it(memplan, zoo):
    job = [zoo / "resnet50.onnx", "--res", 512, "--batch", 16, "--train"]
    plan = memplan.json(*job)
    card = memplan.json(*job, "--gpu", plan["smallest_device"]["name"])
    assert plan["needed_bytes"] <= card["budget_bytes"]
    assert card["smallest_device"] is None
    memplan(*job, "--vram", plan["needed_bytes"])


def test_advice_on_sizes_leaves_a_fixed_side_alone(memplan, zoo):
    plan = memplan.json(
        zoo / "resnet50.onnx", "--res", "64x64..200000", "--runtime", "ort-cpu", "--vram", "1G", status=1
    )
    assert list(plan["would_fit"]["dims"]) == ["width"]


def test_a_margin_is_not_mistaken_for_weights(memplan, zoo):
    report = memplan(zoo / "resnet50.onnx", "--res", "64..9000", "--runtime", "torch", "--vram", "3G", status=1).stdout
    assert "would fit" in report and "No batch size or input size can help" not in report


def test_the_headline_names_the_limit_that_binds(memplan, zoo):
    job = [zoo / "bert.onnx", *TEXT, "--vram", "15G", "--set", "gpu_mem_limit=2G"]
    assert memplan(*job).stdout.splitlines()[0].endswith("set by gpu_mem_limit=2.00 GiB.")
    assert "breaks its gpu_mem_limit=2.00 GiB at batch 64" in memplan(*job, "--batch", 64, status=1).stdout


def test_a_kernels_limit_bounds_the_batch_and_is_named(memplan, zoo):
    plan = memplan.json(zoo / "bert.onnx", *TEXT, "--gpu", "h100", "--tuned")
    assert plan["max_batch"] == (2**31 - 1) // (12 * 512 * 512)
    assert "attention" in plan["limit"]["refusal"]["reason"]


def test_a_version_that_leaks_does_not_fit_and_is_given_the_cure(memplan, zoo):
    job = [zoo / "resnet50.onnx", *IMAGES, "--vram", "40G", "--runtime-version", "1.26"]
    headline = memplan(*job, status=1).stdout.splitlines()[0]
    assert "ONNX Runtime 1.26" in headline and "--set enable_mem_pattern=0" in headline and "needs" not in headline
    assert largest(memplan, *job, "--set", "enable_mem_pattern=0") > 25
    # One key has one block, so nothing piles up.
    assert largest(memplan, zoo / "bert.onnx", *TEXT, "--vram", "15G", "--runtime-version", "1.26") > 50


def test_exact_regions_hold_the_steepest_staircase(memplan, zoo):
    job = [zoo / "bert.onnx", "--vram", "8G", "--set", "arena_extend_strategy=kSameAsRequested"]
    batch = largest(memplan, *job, "--dim", "seq=128")
    assert batch > 10
    memplan("simulate", *job, *[f"--run=batch={size},seq=128" for size in range(1, batch + 1) for _ in range(2)])
    assert "shrinkage" in memplan(*job, *TEXT, "--batch", 8, status=1).stdout.splitlines()[0]


@pytest.mark.parametrize(
    ("installed", "named", "line"),
    [
        (["onnxruntime-1.29.1"], [], "ONNX Runtime 1.29 (installed)"),
        (["onnxruntime-1.30.0", "onnxruntime_gpu-1.22.0", "onnxruntime_genai-0.9.0"], [], "1.22 (installed)"),
        (["onnxruntime-1.29.1"], ["--runtime-version", "1.30"], "ONNX Runtime 1.30, CUDA"),
        (["onnxruntime-1.99.0"], [], "ONNX Runtime 1.99 is newer than those that memplan knows"),
        ([], [], "(the newest)"),
    ],
)
def test_a_verdict_is_for_the_named_the_installed_or_the_newest_version(memplan, zoo, tmp_path, installed, named, line):
    (tmp_path / "pyvenv.cfg").touch()
    for package in installed:
        (tmp_path / f"lib/python3.12/site-packages/{package}.dist-info").mkdir(parents=True)
    environment = {**os.environ, "VIRTUAL_ENV": str(tmp_path), "PYTHONPATH": ""}
    report = memplan(zoo / "small_classifier.onnx", "--vram", "2G", *named, env=environment).stdout
    assert line in report and " under ONNX Runtime 1." in report.splitlines()[0]


def test_effort_walks_further(memplan, zoo):
    job = [zoo / "bert.onnx", *TEXT, "--vram", "6G", "--batch", 20]
    usual, finer = (memplan.json(*job, "--effort", effort)["reserved"]["orders_tried"] for effort in (1, 3))
    assert finer > usual
    assert "--effort" in memplan(*job, "--effort", 0, status=2).stderr


def test_workspace_follows_the_card_and_is_never_live(memplan, zoo):
    def plan(*flags):
        return memplan.json(zoo / "resnet50.onnx", "--res", 800, "--batch", 4, "--tuned", *flags)

    none, hopper, unknown = plan("--workspace", "none"), plan("--gpu", "h200"), plan()
    assert none["workspace"] is None and "Conv" in hopper["workspace"]["node"]
    assert none["live"]["bytes"] == hopper["live"]["bytes"]
    assert unknown["reserved"]["bytes"] >= unknown["live"]["bytes"] + unknown["workspace"]["added_bytes"]
    assert (
        unknown["workspace"]["added_bytes"]
        >= hopper["workspace"]["added_bytes"]
        >= plan("--gpu", "t4")["workspace"]["added_bytes"]
    )
    assert any("--gpu would sharpen" in note for note in unknown["notes"])


def test_a_model_that_runs_wholly_on_the_cpu_takes_only_the_overhead(memplan, write_model):
    plan = memplan.json(write_model("g (float[3, 4] x) => (float[3, 4] y) { y = Acos(x) }"), "--vram", "8G")
    assert (plan["verdict"], plan["live"]["bytes"], plan["total_bytes"]) == ("fits", 0, plan["overhead"]["bytes"])
