"""Runs the commands that the docs show. A line may end in `# exits N`, or in `# needs ...` to be left out."""

import os
import re
import subprocess
import sys

import pytest
from conftest import ROOT

PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("examples/*/README.md")),
    ROOT / "models_zoo/README.md",
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_commands_run_and_its_links_lead_somewhere(memplan, tmp_path, page):
    for folder in ("models_zoo", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    environment = {
        **os.environ,
        "PATH": f"{memplan.path.parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "python"),
    }
    options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True, "stdin": subprocess.DEVNULL}
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").replace("scripts/run ", "memplan ").splitlines():
        if line.startswith(("memplan ", "mkdir ")) and "# needs" not in line:
            done = subprocess.run(["bash", "-c", line], **options)
            assert done.returncode == int(line.partition("# exits ")[2][:1] or 0), f"{line}\n{done.stderr}{done.stdout}"
    if code := [block for block in blocks(page, "python") if "# needs" not in block]:
        done = subprocess.run([sys.executable, "-c", "\n".join(code)], **options)
        assert done.returncode == 0, done.stderr
    for target in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text()):
        assert (page.parent / target).exists(), target
