"""bench/card_check.py, on the stand-in devices."""

import os
import subprocess
import sys
from typing import Any

import pytest
import torch
from conftest import ROOT


def card_check(*arguments: str, status: int, **options: Any) -> list[str]:
    command = [sys.executable, str(ROOT / "bench/card_check.py"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return (done.stdout + done.stderr).splitlines()


@pytest.mark.usefixtures("stand_in")
@pytest.mark.parametrize(("runtime", "model"), [("ort", "resnet50"), ("torch", "swin")])
def test_both_settings_hold_and_the_stand_in_is_named(runtime: str, model: str) -> None:
    if runtime == "torch" and not (torch.version.cuda or "").startswith("12"):
        pytest.skip("PyTorch's stand-in needs a build for CUDA 12")
    lines = card_check(model, "--runtime", runtime, "--stand-in", "l4", "--gib", "3", status=0)
    assert "NOT A GPU" in lines[0] and "NOT A GPU" in lines[-1]
    rows = [[cell.strip() for cell in line.split("|")[3:-1]] for line in lines if model in line]
    assert [(row[0], row[-1]) for row in rows] == [("default", "held"), ("tuned", "held")]
    assert all(1024 < int(row[3].replace(",", "")) <= 3072 for row in rows)


@pytest.mark.usefixtures("stand_in")
def test_a_batch_that_fails_is_reported() -> None:
    greedy = {**os.environ, "STAND_IN_WORKSPACE": str(3 << 30)}
    lines = card_check("resnet50", "--runtime", "ort", "--stand-in", "l4", "--gib", "3", status=1, env=greedy)
    assert sum("FAILED: out of memory" in line for line in lines) == 2


def test_without_a_card_it_says_what_to_do(stand_in: Any) -> None:
    assert "--stand-in" in card_check("--runtime", "ort", status=2, env=stand_in.environment(absent=1))[-1]
