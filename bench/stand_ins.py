"""The two stand-in devices, as one of the listed cards."""

import argparse
import os
import shlex
import sys
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path

from timing import ROOT, ask

TORCH_LAUNCHER = ROOT / "bench/torch_stand_in/run"


def add_cudnn_flag(parser: argparse.ArgumentParser) -> None:
    def wheel(text: str) -> Path:
        if not Path(text, "lib/libcudnn.so.9").exists():
            raise argparse.ArgumentTypeError(f"{text} is not the folder nvidia/cudnn of the package nvidia-cudnn-cu13")
        return Path(text).resolve()

    parser.add_argument("--cudnn", type=wheel, metavar="FOLDER", help="nvidia/cudnn, to ask it for each workspace")


@cache
def capability_of(gpu: str) -> int:
    listed = {card["name"]: card["capability"] for card in ask("gpus")["gpus"]}
    if gpu not in listed:
        raise RuntimeError(f"{gpu} is not among the names that `memplan gpus` lists")
    return int(listed[gpu])


@dataclass(frozen=True)
class StandInCard:
    gpu: str
    cudnn: Path | None = None  # without it, the workspace is the stand-in's own formula

    def describe(self) -> str:
        source = "cuDNN's deviceless mode" if self.cudnn else "the stand-in's formula"
        return f"A stand-in for the {self.gpu}, with the workspace from {source}."

    def _settings(self, runtime: str) -> dict[str, int | str]:
        settings: dict[str, int | str] = {"capability": capability_of(self.gpu)}
        if self.cudnn:
            words = sys.executable, ROOT / "bench/workspace/answer.py", self.cudnn, runtime
            settings["cudnn"] = shlex.join(map(str, words))
        return settings

    def ort_environment(self, version: str, **settings: int) -> dict[str, str]:
        sys.path.append(str(ROOT / "tests/stand_in"))
        return dict(import_module("stand_in").set_up(version).environment(**self._settings("ort"), **settings))

    def torch_environment(self, **settings: int) -> dict[str, str]:
        """For TORCH_LAUNCHER."""
        chosen = {"descending": 1, **self._settings("torch"), **settings}
        return {**os.environ, **{f"STAND_IN_{name.upper()}": str(value) for name, value in chosen.items()}}
