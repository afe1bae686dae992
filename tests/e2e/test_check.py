import json
import os
import subprocess
from xml.etree import ElementTree

import pytest
import yaml
from conftest import ROOT

MIB = 2**20


@pytest.fixture
def project(zoo, tmp_path):
    """A memplan.toml beside the zoo, with these models after this start."""
    (tmp_path / "zoo").symlink_to(zoo)

    def write(start, *models):
        (tmp_path / "memplan.toml").write_text(start + "".join(f"\n[[model]]\n{model}\n" for model in models))
        return tmp_path / "memplan.toml"

    return write


T4 = '[device]\ngpu = "t4"\n'
DETR = 'path = "zoo/detr.onnx"\nres = "450..1000"\n'
BERT = 'path = "zoo/bert.onnx"\ndim = { seq = "1..512" }\n'
API = 'process = "api"\n'


def test_each_process_and_replica_pays_for_a_context(memplan, project):
    apart = memplan.json("check", project(T4, DETR + "batch = 2", BERT + "batch = 8"))
    together = memplan.json("check", project(T4, DETR + API + "batch = 2", BERT + API + "batch = 8"))
    assert apart["total_bytes"] == sum(model["total_bytes"] for model in apart["models"])
    assert apart["total_bytes"] - together["total_bytes"] == 500 * MIB
    assert {"change": "run every model in one process", "bytes": 500 * MIB} in apart["savings"]
    thrice = memplan.json("check", project(T4, BERT + "batch = 8\nreplicas = 3"))
    assert thrice["total_bytes"] == 3 * apart["models"][1]["total_bytes"]


def test_open_batches_hold_under_their_limits_for_real(memplan, project, zoo, stand_in):
    outside = "session.use_device_allocator_for_initializers=1"  # so that every process does the same
    result = memplan.json("check", project(T4, DETR, BERT + f'set = "{outside}"'))
    assert 0.9 * result["budget_bytes"] < result["total_bytes"] <= result["budget_bytes"]
    bert = result["models"][1]
    assert bert["needs_limit"] and bert["batch"] > 8
    flags = ["--dim", "seq=1..512", "--batch", bert["batch"], "--set", f"gpu_mem_limit={bert['gpu_mem_limit']}"]
    runs = memplan.json("validate", zoo / "bert.onnx", *flags, "--set", outside, env=stand_in.environment())["runs"]
    assert max(run["measured_bytes"] for run in runs) <= bert["device_bytes"]


def test_models_that_take_turns_share_one_region(memplan, project):
    models = DETR + API + "batch = 4\ntuned = true", BERT + API + "batch = 16\ntuned = true"
    shared = T4 + "[process.api]\nshared-arena = true\nin-turn = true\n"
    own, turns = memplan.json("check", project(T4, *models)), memplan.json("check", project(shared, *models))
    regions = [model["tuned"]["region_bytes"] for model in own["models"]]
    assert max(regions) <= turns["processes"][0]["shared_arena_bytes"] < sum(regions)
    assert "tuned = true" in memplan("check", project(shared, DETR + API), status=2).stderr


def test_a_cpu_model_counts_only_where_the_pool_is_shared(memplan, project):
    models = DETR + "batch = 1", BERT + 'batch = 1\nruntime = "ort-cpu"'
    assert memplan.json("check", project(T4, *models))["models"][1]["device_bytes"] == 0
    assert memplan.json("check", project('[device]\ngpu = "orin-nx"', *models))["models"][1]["device_bytes"] > 400 * MIB


def test_headroom_can_fail_what_fits(memplan, project):
    file = project('[device]\nvram = "6G"', BERT + "batch = 8", BERT + "batch = 1")
    total = memplan.json("check", file)["total_bytes"]
    memplan("check", file, "--headroom", 6144 * MIB - total)
    memplan("check", file, "--headroom", 6144 * MIB - total + 1, status=1)


def test_a_rejected_shape_fails_and_a_doubt_never_passes(memplan, project, write_model, tmp_path):
    assert "seq <= 512" in memplan("check", project(T4, BERT.replace("512", "513")), status=1).stdout
    write_model("g (float[1] x) => (float y) { y = custom.Lanes(x) }")
    file = project(T4, 'path = "model.onnx"\nname = "a <b> & \\"c\\""')
    assert memplan.json("check", file, "--junit", tmp_path / "junit.xml", status=3)["verdict"] == "undecided"
    case = ElementTree.parse(tmp_path / "junit.xml").find(".//testcase")
    assert case.get("name") == 'a <b> & "c"' and "Lanes" in case.find("error").get("message")


@pytest.mark.parametrize("batch", ["batch = 4", ""])
def test_a_regression_names_the_tensors_that_grew(memplan, project, tmp_path, batch):
    baseline = tmp_path / "plan.json"
    baseline.write_text(json.dumps(memplan.json("check", project(T4, BERT.replace("512", "384") + batch))))
    memplan("check", tmp_path / "memplan.toml", "--baseline", baseline)
    grown = project(T4, BERT + batch)
    assert "/attention/self/" in memplan("check", grown, "--baseline", baseline, "--max-growth", "2%", status=1).stdout
    memplan("check", grown, "--baseline", baseline, "--max-growth", "200%")


def test_github_gets_an_annotation_and_a_summary(memplan, project, tmp_path):
    environment = {**os.environ, "GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
    project(T4, BERT + 'batch = 4000\nname = "a,b"')
    done = memplan("check", status=1, env=environment, cwd=tmp_path)
    assert "::error file=memplan.toml,line=4,title=memplan%3A a%2Cb::" in done.stderr
    assert "    Fails" in (tmp_path / "summary.md").read_text()


@pytest.mark.parametrize(
    ("start", "model", "words"),
    [
        (T4, BERT + "bacth = 4", "memplan.toml:7: 'bacth' is no key of [[model]]; did you mean 'batch'?"),
        ("[devcie]", BERT, "did you mean 'device'?"),
        (T4, BERT + "batch = ", "memplan.toml:7: this is not valid TOML"),
        ("version = 2\n" + T4, BERT, "upgrade memplan"),
        ("", BERT, "names no device"),
        (T4, 'path = "zoo/bert.onnx"', "memplan.toml:4: 'seq' has no range"),
    ],
)
def test_a_mistake_is_named_with_its_line(memplan, project, start, model, words):
    assert words in memplan("check", project(start, model), status=2).stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(memplan, project, encoding):
    file = project(T4, BERT + "batch = 2\nset = { session.use_device_allocator_for_initializers = true }")
    clean = memplan.json("check", file)
    assert clean["models"][0]["runtime"]["settings"] == {"session.use_device_allocator_for_initializers": "1"}
    file.write_bytes(file.read_text().replace("\n", "\r\n").encode(encoding))
    assert memplan.json("check", file) == clean


def test_init_writes_a_file_that_passes_and_never_overwrites(memplan, zoo, tmp_path):
    memplan("init", zoo / "wav2vec2.onnx", zoo / "small_classifier.onnx", cwd=tmp_path)
    written = (tmp_path / "memplan.toml").read_text()
    assert 'runtime-version = "1.' in written
    memplan("check", cwd=tmp_path)
    assert "exists" in memplan("init", zoo / "bert.onnx", cwd=tmp_path, status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == [written]


def test_devices_answer_to_the_drivers_names(memplan, zoo):
    model = [zoo / "small_classifier.onnx", "--gpu"]
    for name, listed in [
        ("Tesla T4", "t4"),
        ("NVIDIA A100-SXM4-80GB", "a100-80"),
        ("A100-40:1g.5gb", "a100-40:1g.5gb"),
    ]:
        assert memplan.json(*model, name)["device"] == listed
    assert {gpu["name"]: gpu["total_bytes"] for gpu in memplan.json("gpus")["gpus"]}["t4"] == 14_912 * MIB
    assert "--gpu t4" in memplan(zoo / "small_classifier.onnx", "--vram", "15G").stdout


def test_the_smallest_device_that_is_named_does_fit(memplan, zoo):
    model = [zoo / "detr.onnx", "--res", "450..1000", "--batch", 24]
    smallest = memplan.json(*model)["smallest_device"]["name"]
    memplan(*model, "--gpu", smallest)
    memplan(*model, "--gpu", "t4", status=1)


def test_bash_completes_flags_and_devices(memplan):
    def complete(*words):
        script = f"COMP_WORDS=(memplan {' '.join(words)}); COMP_CWORD={len(words)}; _memplan; echo ${{COMPREPLY[@]}}"
        return subprocess.run(
            ["bash", "-c", memplan("completion", "bash").stdout + script], capture_output=True, text=True
        ).stdout.split()

    assert complete("check", "--head") == ["--headroom"]
    assert complete("m.onnx", "--gpu", "v1") == ["v100-16", "v100-32"]


def test_the_actions_step_passes_its_inputs_as_text(memplan, project, tmp_path):
    (step,) = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts/run").symlink_to(memplan.path)
    inputs = {"FILE": str(project(T4, BERT + "batch = 2")), "HEADROOM": "99%", "JUNIT": "a $(b).xml"}
    environment = {**dict.fromkeys(step["env"], ""), **inputs, "GITHUB_ACTION_PATH": str(tmp_path)}
    assert subprocess.run(["bash", "-euc", step["run"]], env=environment, cwd=tmp_path).returncode == 1
    assert ElementTree.parse(tmp_path / "a $(b).xml").find(".//failure") is not None


def test_a_leak_fails_a_model_that_shares_its_device(memplan, zoo, tmp_path):
    def check(version, status):
        model = f'[[model]]\npath = "{zoo}/resnet50.onnx"\nruntime_version = "{version}"\n'
        sizes = [
            model + 'name = "wide"\nres = "450..1000"\nbatch = 6\n',
            model + 'name = "small"\nres = 224\nbatch = 1\n',
        ]
        (tmp_path / "memplan.toml").write_text('[device]\nvram = "40G"\n' + "".join(sizes))
        return [plan["verdict"] for plan in memplan.json("check", tmp_path / "memplan.toml", status=status)["models"]]

    assert check("1.30", 0) == ["fits", "fits"]
    assert check("1.26", 1) == ["does_not_fit", "fits"]


def test_two_leaking_models_fare_as_two_replicas(memplan, project):
    model = 'path = "zoo/wav2vec2.onnx"\ndim = { samples = "16000..160000" }\nbatch = 5\nruntime-version = "1.26"\n'
    device = '[device]\nvram = "32G"\n'
    assert "leak" in memplan("check", project(device, model, model), status=1).stdout
    memplan("check", project(device, model + "replicas = 2"), status=1)


def test_every_printed_limit_holds_its_batch(memplan, project, zoo):
    result = memplan.json("check", project(T4, DETR, BERT, BERT + "batch = 2"))
    assert [model["needs_limit"] for model in result["models"]] == [True, True, False]
    assert result["models"][2]["gpu_mem_limit"] is None
    for model, sizes in zip(result["models"], (["--res", "450..1000"], ["--dim", "seq=1..512"]), strict=False):
        limit = f"gpu_mem_limit={model['gpu_mem_limit']}"
        memplan(
            zoo / model["model"].removeprefix("zoo/"), *sizes, "--gpu", "t4", "--batch", model["batch"], "--set", limit
        )


def test_a_pytorch_job_beside_another_needs_its_limit(memplan, project):
    torch, other = memplan.json("check", project(T4, BERT + 'batch = 8\nruntime = "torch"', BERT + "batch = 2"))[
        "models"
    ]
    assert torch["needs_limit"] and torch["live"]["bytes"] < torch["gpu_mem_limit"] <= torch["device_bytes"]
    assert not other["needs_limit"]


def test_a_baseline_names_the_part_that_grew_and_no_renamed_tensor(memplan, project, tmp_path):
    file = project(T4, BERT + "batch = 4")
    result = memplan.json("check", file)
    (model,) = result["models"]
    for index, tensor in enumerate(model["live"]["tensors"]):
        tensor["name"] = f"renamed_{index}"

    def regression(**smaller):
        changed = {**model, "weights_bytes": model["weights_bytes"] - smaller.get("weights", 0)}
        changed["live"] = {
            **model["live"],
            "bytes": model["live"]["bytes"] - smaller.get("weights", 0) - smaller.get("live", 0),
        }
        changed["reserved"] = {**model["reserved"], "bytes": model["reserved"]["bytes"] - sum(smaller.values())}
        changed["total_bytes"] -= sum(smaller.values())
        (tmp_path / "old.json").write_text(json.dumps({**result, "models": [changed]}))
        message = memplan.json("check", file, "--baseline", tmp_path / "old.json", status=1)["cases"][-1]["message"]
        return message.split("what grew: ")[1]

    assert regression(weights=MIB).startswith("the weights (") and ";" not in regression(weights=MIB)
    assert regression(slack=MIB).startswith("the workspace and the allocator's slack (")
    assert regression(live=MIB).startswith("the activations (") and "above all" not in regression(live=MIB)


def test_a_check_is_emitted_with_its_limits_and_its_shared_arena(memplan, project):
    tuned = API + "tuned = true\nbatch = 4"
    file = project(T4 + "[process.api]\nshared-arena = true\nin-turn = true\n", DETR + tuned, BERT + tuned, BERT)
    result, config = memplan.json("check", file), json.loads(memplan("check", file, "--emit", "ort").stdout)
    api, lone = config["processes"]
    assert api["shared_arena_bytes"] == result["processes"][0]["shared_arena_bytes"] > 0
    assert [model["region_bytes"] for model in api["models"]] == [0, 0]
    assert lone["models"][0]["providers"][0][1] == {"gpu_mem_limit": str(result["models"][2]["gpu_mem_limit"])}
    assert memplan("check", file, "--emit", "ort", "--vram", "2G", status=1).stdout == ""
