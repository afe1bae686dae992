#!/usr/bin/env python3
"""Runs each zoo model's plans on ONNX Runtime's real CUDA provider, on a stand-in device of the planned capacity.

bench/stand_in_campaign.py [--gpu l4] [--cudnn FOLDER/nvidia/cudnn] [--version 1.26.0] [NAME...]
"""

import argparse
import random
import sys
from typing import Any

from stand_ins import StandInCard, add_cudnn_flag
from timing import ROOT, ZOO, ask

GROWING_SHAPES = 8

Dims = dict[str, int]


class Trial:
    def __init__(self, name: str, budget: int, card: StandInCard, version: str, random_shapes: int) -> None:
        self.environment = card.ort_environment(version, capacity=budget)
        self.random_shapes = random_shapes
        self.model = [ROOT / f"models_zoo/{name}.onnx", *ZOO[name]]
        self.plan = [*self.model, "--gpu", card.gpu, "--vram", budget, "--overhead", 0, "--runtime-version", version]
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
        shuffled = [{key: draw.randint(*ends) for key, ends in self.ranges.items()} for _ in range(self.random_shapes)]
        growing = [
            {key: low + (high - low) * (rung // 2 + 1) // GROWING_SHAPES for key, (low, high) in self.ranges.items()}
            for rung in range(2 * GROWING_SHAPES)
        ]
        return sum(
            self.fails([{"batch": batch, **dims} for dims in order], "--batch", batch, *flags)
            for order in (shuffled, growing)
        )

    def by_trial(self, plan: Any) -> int:
        """The largest batch that really gets through the same shapes, with all the device as the one region.

        The search ends just past twice the tuned batch.
        """
        region = plan["budget_bytes"] - plan["weights_bytes"] - (2 << 20)
        holds, fails = plan["tuned"]["max_batch"], plan["tuned"]["max_batch"] * 2 + 2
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
    parser.add_argument("--gpu", default="l4", help="the card that the stand-in plays")
    parser.add_argument("--gib", type=int, action="append", help="a budget; by default 4, 8 and 15")
    parser.add_argument("--shapes", type=int, default=200, help="the length of the random order")
    add_cudnn_flag(parser)
    options = parser.parse_args()
    card = StandInCard(options.gpu, options.cudnn)
    print(card.describe(), "| model | GiB | batch | failures | tuned batch | failures | by trial |", sep="\n")
    total = 0
    for name in options.names:
        for gib in options.gib or (4, 8, 15):
            trial = Trial(name, gib << 30, card, options.version, options.shapes)
            plan = ask(*trial.plan)
            cells = [name, gib]
            for batch, flags in (plan["max_batch"], []), (plan["tuned"]["max_batch"], ["--tuned"]):
                failures = trial.count_failures(batch, *flags) if batch else 0
                total += failures
                cells += [batch, failures]
            print("|", " | ".join(map(str, [*cells, trial.by_trial(plan)])), "|", flush=True)
    return 1 if total else 0


if __name__ == "__main__":
    sys.exit(main())
