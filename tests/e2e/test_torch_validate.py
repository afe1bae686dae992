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


@pytest.mark.usefixtures("stand_in")
@pytest.mark.parametrize(("flags", "results"), [([], {"within_plan"}), (["--batch", "20000"], {"out_of_memory"})])
def test_a_training_job_is_run_for_real(memplan, tmp_path, flags, results):
    if not (torch.version.cuda or "").startswith("12"):
        pytest.skip("PyTorch's stand-in needs a build for CUDA 12")
    (tmp_path / "mine.py").write_text(FACTORY)
    command = [str(memplan.path), "validate", f"{tmp_path}/mine.py:build", "--train", "--vram", "2G", "--json", *flags]
    done = subprocess.run(
        [ROOT / "bench/torch_stand_in/run", "-c", "import os, sys; os.execv(sys.argv[1], sys.argv[1:])", *command],
        env={**os.environ, "MEMPLAN_TORCH_PYTHON": sys.executable, "MEMPLAN_PYTHON": sys.executable},
        capture_output=True,
        text=True,
        check=False,
    )
    runs = json.loads(done.stdout or "{}").get("runs", [])
    assert {run["result"] for run in runs} == results, done.stderr
    assert flags or 2**30 < runs[0]["measured_bytes"] <= runs[0]["predicted_bytes"] < 2**31
