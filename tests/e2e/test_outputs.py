"""Writing loses nothing: no input, no earlier line of a log, and no result for want of standard error."""

import json
import os
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from conftest import ROOT, Memplan
from PIL import Image

PROJECT = (
    '[device]\ngpu = "gpu.json"\n[check]\nbaseline = "base.json"\n[[model]]\npath = "model.onnx"\nsizes = "n.csv"\n'
)
PLAN = ["model.onnx", "--sizes", "n.csv", "--gpu", "gpu.json", "--batch", "2"]


@pytest.fixture
def folder(memplan: Memplan, write_model: Callable[..., Path], tmp_path: Path) -> Path:
    write_model("g (float[batch, n, 256] x) => (float y) { y = MatMul(x, w) }", weights={"w": [256, 256]})
    (tmp_path / "weights.bin").write_bytes(bytes(4 * 256 * 256))
    (tmp_path / "n.csv").write_text("length\n3\n9\n")
    (tmp_path / "gpu.json").write_bytes((ROOT / "tests/e2e/released/profile.json").read_bytes())
    (tmp_path / "base.json").write_text(memplan(*PLAN, "--json", cwd=tmp_path).stdout)
    (tmp_path / "memplan.toml").write_text(PROJECT + "batch = 2\n")
    (tmp_path / "soft").symlink_to("model.onnx")
    (tmp_path / "hard").hardlink_to(tmp_path / "n.csv")
    return tmp_path


def shell(memplan: Memplan, line: str, folder: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["bash", "-c", f'"$0" {line}', memplan.path], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["model.onnx", "weights.bin", "./n.csv", "gpu.json", "soft", "hard"])
@pytest.mark.parametrize("command", [[*PLAN, "--html"], [*PLAN, "--certificate"], ["check", "--junit"]])
def test_an_output_that_names_an_input_is_refused(
    memplan: Memplan, folder: Path, command: list[str], name: str
) -> None:
    before = (folder / name).read_bytes()
    assert "is an input" in memplan(*command, name, cwd=folder, status=2).stderr
    assert (folder / name).read_bytes() == before


@pytest.mark.parametrize(
    "line", ["check --junit memplan.toml", "check --junit base.json", "diagnose --html watch.jsonl < watch.jsonl"]
)
def test_so_is_one_that_names_an_input_which_no_flag_gives(memplan: Memplan, folder: Path, line: str) -> None:
    (folder / "watch.jsonl").write_bytes((ROOT / "tests/e2e/released/watch.jsonl").read_bytes())
    assert "is an input" in shell(memplan, line, folder).stderr


def test_a_report_may_lie_beside_images_but_not_replace_one(memplan: Memplan, zoo: Path, tmp_path: Path) -> None:
    Image.new("RGB", (64, 64)).save(tmp_path / "a.png")
    command = [zoo / "resnet50.onnx", "--sizes", tmp_path, "--batch", 1, "--html"]
    assert "is an input" in memplan(*command, tmp_path / "a.png", status=2).stderr
    for _ in range(2):
        memplan(*command, tmp_path / "report.html")


def test_two_outputs_cannot_share_a_file(memplan: Memplan, folder: Path) -> None:
    assert "another output" in memplan(*PLAN, "--html", "out", "--certificate", "out", cwd=folder, status=2).stderr


@pytest.mark.parametrize("redirection", ["/dev/stdout >>log", "/dev/stderr 2>>log", "/dev/fd/7 7>>log", "log >>log"])
def test_a_redirected_stream_keeps_its_lines(memplan: Memplan, folder: Path, redirection: str) -> None:
    (folder / "log").write_text("earlier\n")
    done = shell(memplan, f"check --junit {redirection}", folder)
    log = (folder / "log").read_text()
    assert done.returncode == 0
    assert log.startswith("earlier\n<?xml")
    assert "model.onnx" in (log + done.stdout).partition("</testsuites>")[2]


def test_a_pipe_and_a_link_stay_what_they_are(memplan: Memplan, folder: Path) -> None:
    os.mkfifo(folder / "pipe")
    with os.fdopen(os.open(folder / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        memplan("check", "--junit", "pipe", cwd=folder)
        assert pipe.read().startswith("<?xml")
    (folder / "link").symlink_to("new.xml")
    memplan("check", "--junit", "link", cwd=folder)
    assert (folder / "pipe").is_fifo()
    assert (folder / "new.xml").read_text().startswith("<?xml")


def test_a_closed_standard_error_changes_no_result(memplan: Memplan, folder: Path) -> None:
    assert shell(memplan, "absent.onnx 2>&-", folder).returncode == 2
    closed = shell(memplan, " ".join(PLAN) + " --emit huggingface 2>&-", folder)
    reader, writer = os.pipe()
    os.close(reader)
    streams = {"capture_output": False, "stdout": subprocess.PIPE, "stderr": writer}
    unread = memplan(*PLAN, "--emit", "huggingface", cwd=folder, **streams)
    os.close(writer)
    assert json.loads(closed.stdout)["max_length"] == json.loads(unread.stdout)["max_length"] == 9


def test_a_junit_failure_has_a_body_whatever_the_name(memplan: Memplan, folder: Path) -> None:
    (folder / "memplan.toml").write_text(PROJECT + 'batch = 2\nname = "a\\uFFFE<b"\n')
    memplan("check", "--vram", "1M", "--junit", "out.xml", cwd=folder, status=1)
    failure = ElementTree.parse(folder / "out.xml").find(".//failure")
    assert failure is not None and "needs" in (failure.text or "")
    assert failure.text == failure.get("message")


def test_the_hook_runs_for_every_kind_of_input() -> None:
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    inputs = ["a/m.onnx", "memplan.toml", "sizes.CSV", "cuts.jsonl.gz", "gpu.json", "train/utt2dur", "photos/1.JPG"]
    inputs += ["models/a/config.pbtxt", "models/a/2/model.plan", "models/b/1/model.py"]
    assert [name for name in [*inputs, "train.py", "README.md"] if re.search(hook["files"], name)] == inputs


def test_json_escapes_a_name_that_is_no_utf8(memplan: Memplan, write_model: Callable[..., Path]) -> None:
    model = write_model("g (float[2] x) => (float y) { cafe = Exp(x) y = Neg(cafe) }")
    model.write_bytes(model.read_bytes().replace(b"cafe", b"caf\xe9"))
    assert "caf\\xe9" in memplan.json("shapes", model)["tensors"]
