"""cuDNN's workspace on the stand-in device, and the settings that change it."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest
from conftest import ROOT

# Each kind of node that prefer_nhwc turns round, with a skip connection, a shared weight and a node that it leaves.
SKIP_NET = """g (float[batch, 3, height, width] x) => (float y) {
    a = Conv<pads=[1, 1, 1, 1]>(x, stem) b = Relu(a) c = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(b)
    d = Conv<pads=[1, 1, 1, 1]>(c, body) e = Conv<pads=[1, 1, 1, 1]>(d, body) f = Add(c, e)
    g = ConvTranspose<strides=[2, 2]>(f, up) h = Concat<axis=1>(b, g) i = InstanceNormalization(h, scale, scale)
    y = GlobalAveragePool(i) }"""
SKIP_WEIGHTS = {"stem": [128, 3, 3, 3], "body": [128, 128, 3, 3], "up": [128, 64, 2, 2], "scale": [192]}
WIDE = "g (float[batch, 1024, height, width] x) => (float y) { y = Conv<pads=[1, 1, 1, 1]>(x, w) }"
VERSION = ["--runtime-version", "1.30"]


@pytest.mark.parametrize(("gpu", "capability"), [("t4", 75), ("l4", 89), ("h200", 90)])
def test_the_stand_ins_workspace_grows_and_keeps_within_the_envelope(
    memplan: Any, zoo: Path, stand_in: Any, gpu: str, capability: int
) -> None:
    def held(batch: int, **device: int) -> Any:
        # With no region to speak of, each workspace that outgrows the holes shows as a region of its own.
        flags = ["--res", 512, "--batch", batch, "--gpu", gpu, "--tuned", "--region", "1K"]
        run = f"--run=batch={batch},height=512,width=512"
        environment = stand_in.environment(capability=capability, **device)
        return memplan.json("validate", zoo / "resnet50.onnx", *flags, run, env=environment)["runs"][0]

    added = [held(batch)["measured_bytes"] - held(batch, workspace=0)["measured_bytes"] for batch in (4, 16)]
    assert added[1] > 3 * added[0] > 0

    job = [zoo / "resnet50.onnx", "--res", "450..1000", "--gpu", gpu, "--vram", "4G", "--tuned"]
    runs = memplan.json("validate", *job, env=stand_in.environment(capability=capability))["runs"]
    assert {run["result"] for run in runs} == {"within_plan"}


def test_a_plan_that_leaves_out_the_workspace_fails(memplan: Any, write_model: Any, stand_in: Any) -> None:
    model = write_model(WIDE, weights={"w": [1024, 1024, 3, 3]})
    job = [model, "--res", 64, "--gpu", "l4", "--vram", "2G", "--overhead", 0, "--tuned"]
    device = stand_in.environment(capability=89)
    memplan.json("validate", *job, env=device)
    runs = memplan.json("validate", *job, "--workspace", "none", env=device, status=1)["runs"]
    assert runs[-1]["result"] == "out_of_memory"


def test_a_command_gives_the_workspace(memplan: Any, write_model: Any, stand_in: Any, tmp_path: Path) -> None:
    model = write_model(WIDE, weights={"w": [1024, 1024, 3, 3]})
    command = f"read -r line; echo $line >{tmp_path}/asked; echo {64 << 20} {1 << 20}"

    def held(*flags: str, **device: int | str) -> int:
        job = [model, "--res", 8, "--batch", 1, "--tuned", "--run=batch=1,height=8,width=8", "--region", "1K", *flags]
        runs = memplan.json("validate", *job, env=stand_in.environment(**device), status=None)["runs"]
        return int(runs[0]["measured_bytes"])

    without = held(workspace=0)
    assert (held(cudnn=command) - without, held("--set=use_tf32=0", cudnn=command) - without) == (64 << 20, 1 << 20)
    assert json.loads((tmp_path / "asked").read_text())["filter"] == [1024, 1024, 3, 3]


@pytest.mark.usefixtures("stand_in")
def test_channels_last_matches_the_real_provider(write_model: Any, tmp_path: Path) -> None:
    model = write_model(SKIP_NET, weights=SKIP_WEIGHTS)
    (tmp_path / "model.onnx.data").touch()
    (tmp_path / "weights.bin").write_bytes(bytes(1 << 20))
    script = [sys.executable, ROOT / "bench/ort_accuracy.py", "--records", tmp_path]
    runs = ["--run=batch=1,height=32,width=48", "--run=batch=3,height=64,width=40"]
    subprocess.run([*script, "record", model, "--set=prefer_nhwc=1", *runs], check=True)
    table = subprocess.run([*script, "compare", model], check=True, capture_output=True, text=True).stdout
    passed, _, _, reserved = (cell.strip() for cell in table.splitlines()[-1].split("|")[2:6])
    assert (passed, reserved) == ("8 of 8", "0"), table


def test_each_type_is_offered_its_own_setting(memplan: Any, write_model: Any) -> None:
    model = write_model(WIDE, weights={"w": [1024, 1024, 3, 3]})

    def offers(*flags: str) -> list[str]:
        plan = memplan.json(model, "--res", 64, "--vram", "8G", "--tuned", *VERSION, *flags)
        return [change["flags"] for change in plan["advice"] if "--set" in change["flags"]]

    assert offers("--gpu", "a100-80") == ["--set use_tf32=0"]
    assert offers("--gpu", "t4", "--precision", "fp16") == ["--set prefer_nhwc=1"]


def test_channels_last_is_refused_for_weights_that_are_inputs(memplan: Any, write_model: Any) -> None:
    model = write_model("g (float16[batch, 8, 32, 32] x, float16[8, 8, 3, 3] w) => (float16 y) { y = Conv(x, w) }")
    assert "not constants" in memplan(model, "--vram", "4G", "--set", "prefer_nhwc=1", status=3).stderr
    assert "prefer_nhwc" not in memplan(model, "--vram", "4G").stdout
