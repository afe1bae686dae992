#!/usr/bin/env python3
"""Whether a long search for a failing order of shapes breaks any batch that a plan calls safe.

bench/adversary.py [--effort 50] [--budgets 3G 15G] [--modes ort torch] [NAME...]

It needs build/adversary, which scripts/test builds. It exits 1 if a plan is broken.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from timing import MEMPLAN, ROOT, ZOO

MODELS = {**ZOO, "detr_evaluation": ZOO["detr"], "text_cnn": ["--dim", "seq=5..512"]}
BUDGETS = ["3G", "6G", "11G", "15G", "23G", "39G", "80G", "141G"]
MODES = {
    "ort": ["--runtime-version", "1.30"],
    "ort-tuned": ["--runtime-version", "1.30", "--tuned"],
    "torch": ["--runtime", "torch"],
    "torch-tuned": ["--runtime", "torch", "--tuned"],
}
FURTHER_MODES = {
    "ort-no-patterns": [*MODES["ort"], "--set", "enable_mem_pattern=0"],
    "ort-leaking": ["--runtime-version", "1.26"],
    "ort-buckets": [*MODES["ort"], "--buckets", "4"],
    "ort-tuned-buckets": [*MODES["ort-tuned"], "--buckets", "4"],
    "ort-limit": [*MODES["ort"], "--set", "gpu_mem_limit=2300M"],
    "torch-train": ["--train"],
    "torch-train-tuned": ["--train", "--tuned"],
    "torch-buckets": [*MODES["torch"], "--buckets", "4"],
}


def attack(name: str, budget: str, mode: str, flags: list[str]) -> dict[str, Any]:
    model = [f"{ROOT}/models_zoo/{name}.onnx", *MODELS[name], "--vram", budget, *{**MODES, **FURTHER_MODES}[mode]]
    if "--buckets" in model and MODELS[name].count("--dim") > 1:
        model += ["--length-dim", "seq"]
    done = subprocess.run([MEMPLAN.with_name("adversary"), *model, *flags], capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{name} {budget} {mode}: {done.stderr}")
    outcome: dict[str, Any] = {"mode": mode, **json.loads(done.stdout)}
    broken = (
        f", BROKEN in variant {outcome['variant']} by {' '.join(outcome['order'][-8:])}"
        if outcome.get("broken")
        else ""
    )
    print(f"{name} {budget} {mode}: {outcome['batch']} of {outcome.get('allowed', '-')}{broken}", flush=True)
    return outcome


def summary(title: str, outcomes: list[dict[str, Any]]) -> str:
    shares = [outcome["batch"] / outcome["allowed"] for outcome in outcomes if "allowed" in outcome]
    figures = f"{statistics.median(shares):.0%} | {min(shares):.0%}" if shares else " | "
    return f"| {title} | {len(outcomes)} | {sum(outcome['broken'] for outcome in outcomes)} | {figures} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(MODELS))
    parser.add_argument("--effort", default="50")
    parser.add_argument("--budgets", nargs="+", default=BUDGETS)
    parser.add_argument("--modes", nargs="+", default=list(MODES), choices=[*MODES, *FURTHER_MODES])
    parser.add_argument("--gpu", help="the card whose workspace counts; by default the worst of the common ones")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    flags = ["--attack-effort", options.effort, *(["--gpu", options.gpu] if options.gpu else [])]
    cases = itertools.product(options.names, options.budgets, options.modes, [flags])
    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = [outcome for outcome in pool.map(lambda case: attack(*case), cases) if outcome["batch"] > 0]
    print("| mode | plans | broken | median share | least share |")
    for mode in options.modes:
        print(summary(mode, [outcome for outcome in outcomes if outcome["mode"] == mode]))
    print(summary("all", outcomes))
    sys.exit(1 if any(outcome["broken"] for outcome in outcomes) else 0)


if __name__ == "__main__":
    main()
