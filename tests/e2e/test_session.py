"""memplan.session, with the real CUDA provider on the stand-in device."""

import json
import subprocess
import sys

import pytest
from conftest import ROOT

WIDENING = "g (float[batch, n] x) => (float y) { a = Concat<axis=1>(x, x, x, x) b = Exp(a) y = ReduceMax(b) }"


@pytest.fixture
def run(stand_in, write_model, tmp_path):
    """Runs a script beside model.onnx on a device of 1 GiB, and returns what it prints as JSON."""
    write_model(WIDENING)

    def run(script):
        environment = stand_in.environment(capacity=1 << 30)
        environment["PYTHONPATH"] += f":{ROOT / 'python'}"
        command = [sys.executable, "-c", "import json, memplan, numpy\n" + script]
        done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def project(folder, process, *models):
    entries = [
        f'[[model]]\nname = "m{i}"\npath = "model.onnx"\ndim = {{ n = "1..1000000" }}\n{m}\n'
        for i, m in enumerate(models)
    ]
    (folder / "memplan.toml").write_text(f'[device]\nvram = "1G"\noverhead = 0\n{process}\n' + "".join(entries))


def test_models_that_fit_only_in_a_shared_arena_run_in_one(run, tmp_path):
    project(
        tmp_path,
        "[process.api]\nshared-arena = true\nin-turn = true",
        *['process = "api"\ntuned = true\nbatch = 20'] * 3,
    )
    arena, regions = run("""
check = memplan.check()
sessions = [memplan.session(f"m{i}", check) for i in range(3)]
for n in (1000, 400000, 1000000):
    for session in sessions:
        session.run(None, {"x": numpy.zeros((20, n), "float32")})
regions = [plan.tuned.region_bytes for plan in check.models]
print(json.dumps([check.json["processes"][0]["shared_arena_bytes"], regions]))
""")
    assert arena < 1 << 30 < sum(regions)


def test_a_checks_limit_is_applied(run, tmp_path):
    project(tmp_path, "", "", "")
    applied, planned = run("""
check = memplan.check()
options = memplan.session("m1", check).get_provider_options()["CUDAExecutionProvider"]
print(json.dumps([int(options["gpu_mem_limit"]), check.models[1].json["gpu_mem_limit"]]))
""")
    assert applied == planned


def test_another_version_is_judged_again_or_refused(run, tmp_path):
    project(tmp_path, "", 'batch = 1\nruntime-version = "1.22"')
    errors = run("""
plan = memplan.plan("model.onnx", dim={"n": "1..1000000"}, vram="1G", overhead=0, runtime_version="1.22")
memplan.session("model.onnx", plan).run(None, {"x": numpy.zeros((plan.tuned.max_batch, 1000000), "float32")})
plan.json["tuned"]["max_batch"] *= 2  # as if that version needed half as much
errors = []
for model, result in (("model.onnx", plan), ("m0", memplan.check())):
    try:
        memplan.session(model, result)
    except memplan.SessionError as error:
        errors.append(str(error))
print(json.dumps(errors))
""")
    assert len(errors) == 2 and all("ONNX Runtime 1.22" in error for error in errors)
