#!/usr/bin/env python3
"""Runs each zoo model's plans on ONNX Runtime's real CUDA provider, on a stand-in device of the planned capacity.

bench/stand_in_campaign.py [--version 1.26.0] [NAME...]
"""

import argparse
import random
import sys
from importlib import import_module
from typing import Any

from timing import ROOT, ZOO, ask

BUDGETS = (4 << 30, 8 << 30, 15 << 30)
RANDOM_SHAPES, GROWING_SHAPES, WEIGHT_ORDERS = 200, 8, 40

Dims = dict[str, int]


class Trial:
    def __init__(self, name: str, budget: int, version: str) -> None:
        sys.path.append(str(ROOT / "tests/stand_in"))
        self.environment = import_module("stand_in").set_up(version).environment(capacity=budget)
        self.model = [ROOT / f"models_zoo/{name}.onnx", *ZOO[name]]
        self.plan = [*self.model, "--vram", budget, "--overhead", 0, "--runtime-version", version]
        valid = ask("shapes", *self.model)["valid"]
        self.ranges = {key: (pieces[-1][0], pieces[-1][1]) for key, pieces in valid.items() if key != "batch"}

    def fails(self, shapes: list[Dims], *flags: object) -> bool:
        runs = [f"--run={','.join(f'{key}={size}' for key, size in dims.items())}" for dims in shapes]
        results = [
            run["result"] for run in ask("validate", *self.plan, *flags, *runs, environment=self.environment)["runs"]
        ]
        return len(results) < len(shapes) or any(result not in ("within_plan", "over_plan") for result in results)

    def count_failures(self, batch: int, *flags: object) -> int:
        """Of two orders: random shapes, and growing ones that each come twice."""
        draw = random.Random(batch)
        shuffled = [{key: draw.randint(*ends) for key, ends in self.ranges.items()} for _ in range(RANDOM_SHAPES)]
        growing = [
            {key: low + (high - low) * (rung // 2 + 1) // GROWING_SHAPES for key, (low, high) in self.ranges.items()}
            for rung in range(2 * GROWING_SHAPES)
        ]
        return sum(
            self.fails([{"batch": batch, **dims} for dims in order], "--batch", batch, *flags)
            for order in (shuffled, growing)
        )

    def next_batch_fails(self, plan: Any) -> bool:
        order = (
            [run["dims"] for run in plan["failure"]["order"]]
            if plan["failure"]
            else [{**plan["live"]["at"], "batch": plan["batch"] + 1}]
        )
        return any(self.fails(order, "--batch", plan["batch"] + 1) for _ in range(WEIGHT_ORDERS))

    def by_trial(self, plan: Any) -> int:
        """The largest batch that really gets through the same shapes, with all the device as the one region."""
        region = plan["budget_bytes"] - plan["weights_bytes"] - (2 << 20)
        holds, fails = plan["tuned"]["max_batch"], plan["tuned"]["max_batch"] * 3 // 2 + 2
        while fails - holds > 1:
            batch = (holds + fails) // 2
            if self.fails([{**plan["live"]["at"], "batch": batch}], "--batch", batch, "--tuned", "--region", region):
                fails = batch
            else:
                holds = batch
        while holds > plan["tuned"]["max_batch"] and self.count_failures(holds, "--tuned", "--region", region):
            holds -= 1
        return int(holds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(ZOO))
    parser.add_argument("--version", default="1.30.0")
    options = parser.parse_args()
    print("| model | GiB | batch | failures | the next fails | tuned batch | failures | by trial |")
    total = 0
    for name in options.names:
        for budget in BUDGETS:
            trial = Trial(name, budget, options.version)
            plan = ask(*trial.plan)
            batch, tuned = plan["max_batch"], plan["tuned"]["max_batch"]
            failures = [
                trial.count_failures(size, *flags) if size else 0 for size, flags in ((batch, []), (tuned, ["--tuned"]))
            ]
            total += sum(failures)
            beyond = "yes" if trial.next_batch_fails({**plan, "batch": batch}) else "not seen"
            print(
                (
                    f"| {name} | {budget >> 30} | {batch} | {failures[0]} | {beyond} | {tuned} | {failures[1]} | "
                    f"{trial.by_trial(plan)} |"
                ),
                flush=True,
            )
    return 1 if total else 0


if __name__ == "__main__":
    sys.exit(main())
