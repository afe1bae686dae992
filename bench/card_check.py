#!/usr/bin/env python3
"""Holds memplan against this machine's GPU: plans the zoo, and runs each planned batch within its budget.

    pip install 'onnxruntime-gpu[cuda,cudnn]' torch transformers onnx
    bench/card_check.py

Leave the card otherwise idle. Where the two runtimes want different CUDA packages, give each an environment, and
--runtime. Exits 0 if every batch held, 1 if one did not, and 2 if something could not be run.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from stand_ins import TORCH_LAUNCHER, StandInCard, add_cudnn_flag
from timing import MEMPLAN, ROOT, ZOO, ask

GIB = 1 << 30
STAND_IN_CAPACITY = 15 * GIB
STAND_IN_ORT = "1.30.0"
MOST_STEP_SECONDS = 180
SETTINGS = ("default", "tuned")
TORCH_JOBS = [
    *((name, "inference") for name in ("resnet50", "detr", "swin", "bert", "gpt2_kv", "wav2vec2")),
    *((name, "mixed training") for name in ("resnet50", "bert")),
]
PACKAGES = {
    "ort": {"onnxruntime": "'onnxruntime-gpu[cuda,cudnn]'"},
    "torch": {"torch": "torch", "transformers": "transformers", "onnx": "onnx"},
}
HELD, NOTHING_TO_RUN, NOT_RUN = "held", "no batch fits", "not run"
STAND_IN_WARNING = "*** THIS IS THE STAND-IN DEVICE, NOT A GPU. Do not report these as a card's figures. ***"


@dataclass(frozen=True)
class Row:
    settings: str
    result: str
    batch: int = 0
    planned: int = 0
    measured: int = 0

    @property
    def failed(self) -> bool:
        return self.batch > 0 and self.result != HELD

    def cells(self) -> str:
        sizes = [f"{size >> 20:,}" if self.batch else "" for size in (self.planned, self.measured)]
        result = f"FAILED: {self.result}" if self.failed else self.result
        return " | ".join([self.settings, str(self.batch or ""), *sizes, result])


class Card:
    def __init__(self, stand_in: StandInCard | None, budget: int) -> None:
        self.stand_in = stand_in
        self.gpu = stand_in.gpu if stand_in else "auto"
        self.ort_environment = stand_in.ort_environment(STAND_IN_ORT, capacity=STAND_IN_CAPACITY) if stand_in else None
        self.name, free = self.look()
        self.budget = min(budget, free)

    def look(self) -> tuple[str, int]:
        """Its name, and the bytes that are free now."""
        plan = ask(ROOT / "models_zoo/small_classifier.onnx", "--gpu", "auto", environment=self.ort_environment)
        return plan["device"], plan["budget_bytes"]

    def ort_rows(self, name: str) -> Iterator[Row]:
        for settings in SETTINGS:
            job = [ROOT / f"models_zoo/{name}.onnx", *ZOO[name], "--gpu", self.gpu, "--vram", self.budget]
            job += ["--tuned"] * (settings == "tuned")
            plan = ask(*job, environment=self.ort_environment)
            if not plan["max_batch"]:
                yield Row(settings, NOTHING_TO_RUN)
                continue
            runs = ask("validate", *job, environment=self.ort_environment)["runs"]
            result = next((run["result"] for run in runs if run["result"] != "within_plan"), HELD).replace("_", " ")
            measured = max(run["process_bytes"] for run in runs)
            yield Row(settings, result, plan["max_batch"], plan["total_bytes"], measured)

    def ask_torch(self, action: str, *arguments: object, allocator: str = "") -> Any:
        python, environment = sys.executable, {**os.environ, "MEMPLAN": str(MEMPLAN)}
        environment["PYTHONPATH"] = os.pathsep.join([str(ROOT / "python"), *sys.path[1:]])
        if self.stand_in and action == "run":
            python, environment = str(TORCH_LAUNCHER), self.stand_in.torch_environment(capacity=STAND_IN_CAPACITY)
            environment.setdefault("MEMPLAN_TORCH_PYTHON", sys.executable)
        environment |= dict.fromkeys(("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"), allocator)
        command = [python, str(ROOT / "bench/card_torch.py"), action, json.dumps(arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=MOST_STEP_SECONDS)
        if done.returncode != 0:
            raise RuntimeError(done.stderr or f"exit status {done.returncode}")
        return json.loads(done.stdout.splitlines()[-1])

    def torch_rows(self, name: str, mode: str) -> Iterator[Row]:
        for settings, plan in zip(SETTINGS, self.ask_torch("plan", name, mode, self.gpu, self.budget), strict=True):
            if not plan["batch"]:
                yield Row(settings, NOTHING_TO_RUN)
                continue
            allocator = "expandable_segments:True" if settings == "tuned" else ""
            real = self.ask_torch("run", name, mode, plan["batch"], self.budget, self.look()[1], allocator=allocator)
            yield Row(settings, **plan, **real)


def last_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or ["no message"])[-1]


def print_rows(title: str, rows: Iterator[Row]) -> list[Row]:
    found = []
    try:
        for row in rows:
            found.append(row)
            print(f"| {title} | {row.cells()} |", flush=True)
    except (RuntimeError, subprocess.TimeoutExpired) as error:
        found.append(Row("", NOT_RUN))
        print(f"| {title} | | | | | {NOT_RUN}: {last_line(error)} |", flush=True)
    return found


def check(card: Card, runtimes: list[str], is_chosen: Callable[[str], bool]) -> int:
    warning = [STAND_IN_WARNING] * ("stand-in" in card.name)
    about = [card.stand_in.describe()] if card.stand_in else []
    print(*warning, f"Device: {card.name}. Budget: {card.budget >> 20:,} MiB.", *about, sep="\n")
    print("\n| runtime | model | settings | batch | planned MiB | measured MiB | result |\n" + "| --- " * 7 + "|")
    rows = []
    for name in filter(is_chosen, ZOO if "ort" in runtimes else []):
        rows += print_rows(f"ONNX Runtime | {name}", card.ort_rows(name))
    for name, mode in TORCH_JOBS if "torch" in runtimes else []:
        if is_chosen(name):
            rows += print_rows(f"PyTorch | {name}, {mode}", card.torch_rows(name, mode))
    held, failed = sum(row.result == HELD for row in rows), sum(row.failed for row in rows)
    print("\nBoth figures are the whole process's. The planned one is for the worst order and the most workspace.")
    if "torch" in runtimes:
        print("PyTorch's cache may grow past it, up to the budget, and is given back when memory is short.")
    print(f"{held} of {held + failed} planned batches held on {card.name}.", *warning, sep="\n")
    return 1 if failed else 2 if not held or any(row.result == NOT_RUN for row in rows) else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="MODEL", help=f"of {', '.join(ZOO)}; by default all")
    parser.add_argument("--runtime", choices=list(PACKAGES), help="by default both")
    parser.add_argument("--gib", type=float, default=5, help="the budget; the time grows with it (default 5)")
    parser.add_argument("--stand-in", metavar="GPU", help="no card: the stand-in device plays this one, such as l4")
    add_cudnn_flag(parser)
    options = parser.parse_args()
    if unknown := set(options.names) - set(ZOO):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    if not MEMPLAN.exists():
        parser.error(f"{MEMPLAN} is absent; build it as README.md says, or set MEMPLAN")
    runtimes = [options.runtime] if options.runtime else list(PACKAGES)
    # The stand-in brings its own ONNX Runtime.
    needed = [PACKAGES[runtime] for runtime in runtimes if not (options.stand_in and runtime == "ort")]
    if missing := [package for each in needed for module, package in each.items() if not find_spec(module)]:
        parser.error(f"run `{sys.executable} -m pip install {' '.join(missing)}` first")
    # memplan is to open this Python's ONNX Runtime, whether or not its environment is active.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path[1:]))
    try:
        card = Card(StandInCard(options.stand_in, options.cudnn) if options.stand_in else None, int(options.gib * GIB))
    except RuntimeError as error:
        print(f"card_check.py: {last_line(error)}\nWithout a card, try --stand-in l4.", file=sys.stderr)
        return 2
    return check(card, runtimes, lambda name: not options.names or name in options.names)


if __name__ == "__main__":
    sys.exit(main())
