"""`validate` of a PyTorch job, in real CUDA PyTorch on the stand-in device."""

import json
import os
import subprocess
import sys

import pytest
import torch
from conftest import ROOT

FACTORY = """import torch
def build():
    layers = torch.nn.Linear(1024, 8192), torch.nn.GELU(), torch.nn.Linear(8192, 8)
    return torch.nn.Sequential(*layers), torch.ones(2, 1024)
"""


@pytest.fixture
def on_stand_in(stand_in):
    if not (torch.version.cuda or "").startswith("12"):
        pytest.skip("PyTorch's stand-in needs a build for CUDA 12")

    def run(*arguments, **settings):
        env = {**os.environ, "MEMPLAN_TORCH_PYTHON": sys.executable, "MEMPLAN_PYTHON": sys.executable, **settings}
        command = [ROOT / "bench/torch_stand_in/run", *arguments]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    return run


def test_no_operator_takes_much_more_than_its_trace(on_stand_in):
    done = on_stand_in(ROOT / "bench/torch_operators.py", STAND_IN_WORKSPACE="0")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| encoder layer | inference" not in done.stdout, "the first trace of a process is like any other"


@pytest.mark.parametrize(("flags", "results"), [([], {"within_plan"}), (["--batch", "20000"], {"out_of_memory"})])
def test_a_training_job_is_run_for_real(memplan, on_stand_in, tmp_path, flags, results):
    (tmp_path / "mine.py").write_text(FACTORY)
    command = [str(memplan.path), "validate", f"{tmp_path}/mine.py:build", "--train", "--vram", "2G", "--json", *flags]
    done = on_stand_in("-c", "import os, sys; os.execv(sys.argv[1], sys.argv[1:])", *command)
    runs = json.loads(done.stdout or "{}").get("runs", [])
    assert {run["result"] for run in runs} == results, done.stderr
    assert flags or 2**30 < runs[0]["measured_bytes"] <= runs[0]["predicted_bytes"] < 2**31
