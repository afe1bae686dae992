"""The model of ONNX Runtime, against its records and against the real provider on the stand-in device."""

import json
import random
import subprocess
import sys

import pytest
from conftest import ROOT
from stand_in import UnavailableError, ort_headers

RESNET = ["--res", "450..1000", "--vram", "4G"]
# In the arena, the order of the weights differs between processes, and so would the results.
REPEATABLE = ["--set", "session.use_device_allocator_for_initializers=1"]
CONVOLUTION = """g (float[batch, 3, height, width] x) => (float y) {
    a = Conv<pads=[1, 1, 1, 1]>(x, w) b = Sigmoid(a) c = Mul(a, b) y = GlobalAveragePool(c) }"""


def test_the_zoo_matches_its_records(zoo):
    models = [path for path in zoo.glob("*.onnx") if (zoo / f"records/{path.stem}.json").exists()]
    done = subprocess.run(
        [sys.executable, ROOT / "bench/ort_accuracy.py", "compare", *models], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
    passed, total = map(int, done.stdout.splitlines()[-1].split("|")[2].split(" of "))
    assert total > 80 and passed >= 0.95 * total, done.stdout


def test_the_tuned_region_holds_large_images_with_a_short_text(memplan, zoo):
    flags = [zoo / "grounding_dino.onnx", "--res", "450..1000", "--dim", "seq=1..256", "--tuned"]
    flags += ["--vram", "15G", "--overhead", 0]
    plan = memplan.json(*flags)
    runs = [f"--run=batch={plan['batch']},height={h},width={w},seq={s}" for h, w, s in [(962, 812, 41), (923, 980, 40)]]
    result = memplan.json("simulate", *flags, "--region", plan["tuned"]["region_bytes"], *runs)
    assert result["runs"][-1]["reserved_bytes"] <= plan["reserved"]["bytes"]


def test_half_precision_halves_the_weights_and_concurrency_doubles_the_activations(memplan, zoo):
    def plan(*flags):
        return memplan.json(zoo / "resnet50.onnx", "--res", 512, "--batch", 2, *flags)

    single, double = plan(), plan("--concurrency", 2)
    assert plan("--precision", "fp16")["weights_bytes"] == pytest.approx(single["weights_bytes"] / 2, rel=0.001)
    assert double["live"]["bytes"] - double["weights_bytes"] == 2 * (single["live"]["bytes"] - single["weights_bytes"])


def test_the_cpu_provider_is_validated_for_real(memplan, zoo):
    result = memplan.json("validate", zoo / "bert.onnx", "--dim", "seq=1..32", "--batch", 2, "--runtime", "ort-cpu")
    assert result["device"] == "cpu"
    assert all(run["measured_bytes"] == pytest.approx(run["predicted_bytes"], rel=0.05) for run in result["runs"])


def test_cuda_is_never_replaced_by_the_cpu(memplan, zoo, stand_in):
    done = memplan("validate", zoo / "resnet50.onnx", *RESNET, status=2, env=stand_in.environment(absent=1))
    assert "ort-cpu" in done.stderr


@pytest.mark.parametrize(
    "flags", [[], ["--tuned"], ["--buckets", 3], ["--buckets", 3, "--tuned"], ["--replay"], ["--io-binding"]]
)
def test_a_plan_holds_on_a_device_of_its_budget(memplan, zoo, stand_in, flags):
    environment = stand_in.environment(capacity=4 << 30)
    result = memplan.json("validate", zoo / "resnet50.onnx", *RESNET, *REPEATABLE, *flags, env=environment)
    assert "stand-in" in result["device"]
    for run in result["runs"]:
        assert 0.99 * run["predicted_low_bytes"] <= run["measured_bytes"] <= 1.01 * run["predicted_bytes"]


def test_an_order_that_is_printed_really_fails(memplan, zoo, stand_in):
    flags = [zoo / "bert.onnx", "--dim", "seq=1..512", "--vram", "4G", *REPEATABLE, "--overhead", 0]
    flags += ["--runtime-version", "1.30", "--batch", 50]
    assert memplan.json(*flags, status=1)["failure"]["order"][-1]["oom"]
    result = memplan.json("validate", *flags, status=1, env=stand_in.environment(capacity=4 << 30))
    assert result["runs"][-1]["result"] == "out_of_memory"


@pytest.mark.parametrize(("dies", "outcome"), [(0, "out_of_memory"), (1, "crashed")])
def test_a_real_failure_becomes_a_result(memplan, zoo, stand_in, dies, outcome):
    environment = stand_in.environment(capacity=1 << 30, dies_when_full=dies)
    result = memplan.json("validate", zoo / "resnet50.onnx", "--res", 1000, "--batch", 8, status=1, env=environment)
    assert result["runs"][0]["result"] == outcome


def test_a_context_above_the_allowance_exceeds_the_plan(memplan, zoo, stand_in):
    result = memplan.json(
        "validate", zoo / "resnet50.onnx", "--res", 224, status=1, env=stand_in.environment(context=2 << 30)
    )
    assert result["runs"][0]["result"] == "over_plan"


def test_a_saved_profile_plans_elsewhere(memplan, zoo, stand_in, tmp_path):
    environment = stand_in.environment(capacity=6 << 30, context=300 << 20, workspace=64 << 20)
    model = [zoo / "resnet50.onnx", "--res", 512]
    memplan("validate", *model, "--batch", 2, "--save-profile", tmp_path / "gpu.json", env=environment)
    plan = memplan.json(*model, "--gpu", tmp_path / "gpu.json")
    assert plan["budget_bytes"] == memplan.json(*model, "--gpu", "auto", env=environment)["budget_bytes"] == 6 << 30
    assert (plan["overhead"]["basis"], plan["overhead"]["context_bytes"] >> 20) == ("measured", 300)
    profile = json.loads((tmp_path / "gpu.json").read_text())
    assert profile["workspace_bytes"] == pytest.approx(64 << 20, rel=0.05)
    # It was measured at one shape of one model, and says nothing of others.
    (tmp_path / "gpu.json").write_text(json.dumps({**profile, "workspace_bytes": 1}))
    assert memplan.json(*model, "--gpu", tmp_path / "gpu.json") == plan


def test_a_session_from_python_holds_the_tuned_batch_in_any_order(write_model, stand_in, tmp_path):
    model = write_model(CONVOLUTION, weights={"w": [64, 3, 3, 3]})
    (tmp_path / "weights.bin").write_bytes(bytes(64 * 27 * 4))
    script = f"""
import memplan, numpy, json
plan = memplan.plan({str(model)!r}, res="100..400", vram="1G", overhead=0)
session = memplan.session({str(model)!r}, plan)
for side in (100, 150, 220, 300, 400, 400, 130):
    session.run(None, {{"x": numpy.zeros((plan.tuned.max_batch, 3, side, side), "float32")}})
print(json.dumps([plan.max_batch, plan.tuned.max_batch, session.get_providers()[0]]))
"""
    environment = stand_in.environment(capacity=1 << 30)
    environment["PYTHONPATH"] += f":{ROOT / 'python'}"
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    plain, tuned, provider = json.loads(done.stdout)
    assert tuned > plain and provider == "CUDAExecutionProvider"


def test_the_docs_cpp_applies_the_tuned_settings(stand_in, write_model, tmp_path):
    try:
        headers = ort_headers()
    except UnavailableError as error:
        pytest.skip(str(error))
    code = (ROOT / "docs/configs.md").read_text().split("```cpp\n")[1].split("```")[0]
    main = """
#include <cstdio>
int main(int, char** arguments) {
  const Ort::Env env;
  const Ort::Session session = tunedSession(env, arguments[1], 300 << 20);
  const Ort::Allocator arena(session, Ort::MemoryInfo("Cuda", OrtArenaAllocator, 0, OrtMemTypeDefault));
  std::puts(arena.GetStats().GetValue("TotalAllocated"));
}"""
    (tmp_path / "main.cpp").write_text(code + main)
    (tmp_path / "libonnxruntime.so.1").symlink_to(stand_in.ort_library)
    for provider in stand_in.ort_library.parent.glob("libonnxruntime_providers_*"):
        (tmp_path / provider.name).symlink_to(provider)
    subprocess.run(
        ["g++", f"-I{headers}", "main.cpp", "libonnxruntime.so.1", f"-Wl,-rpath,{tmp_path}"], cwd=tmp_path, check=True
    )
    model = write_model("g (float[batch, 4] x) => (float[batch, 4] y) { y = Exp(x) }")
    done = subprocess.run([tmp_path / "a.out", model], env=stand_in.environment(), capture_output=True, text=True)
    assert done.stdout.strip() == str(300 << 20), done.stderr


def test_emitted_buckets_hold_in_a_shuffled_order(memplan, zoo, stand_in):
    flags = [zoo / "resnet50.onnx", "--res", "64..1024:64", "--vram", "2G", "--overhead", 0, "--buckets", 4]
    config = json.loads(memplan("buckets", *flags, "--emit", "ort").stdout)
    draw = random.Random(0)
    shapes = [shape["max"] for shape in config["shapes"]] * 5
    shapes += [{**shape, "batch": draw.randint(1, shape["batch"])} for shape in shapes]
    draw.shuffle(shapes)
    runs = ["--run=batch={batch},height={height},width={width}".format(**shape) for shape in shapes]
    tuned = ["--tuned", "--region", config["region_bytes"]]
    result = memplan.json("validate", *flags, *tuned, *runs, env=stand_in.environment(capacity=2 << 30))
    assert [run["result"] for run in result["runs"]] == ["within_plan"] * 40
