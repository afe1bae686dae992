#!/usr/bin/env python3
"""Holds the trace of single operators against real CUDA PyTorch, whose kernels take temporaries of their own.

STAND_IN_WORKSPACE=0 bench/torch_stand_in/run bench/torch_operators.py [CASE...]
"""

import itertools
import sys
from typing import Any

import memplan
import stand_in_kernels  # noqa: F401
import torch
from torch_operator_cases import CASES, ONLY_IN_FLOAT32, SHAPE, Call, Layer
from torch_runs import MODES

INPUT_BYTES = 4 * torch.Size(SHAPE).numel()
NEAR, LEAST_ERROR = 0.03, -0.07


class OneCall(torch.nn.Module):
    def __init__(self, case: Call | Layer, mode: str) -> None:
        super().__init__()
        self.case, self.shift = case, torch.nn.Parameter(torch.empty(()))
        self.layer = case.make() if isinstance(case, Layer) else None
        self.halves = "precision" in MODES[mode]
        self.train("train" in MODES[mode])

    def forward(self, x: torch.Tensor) -> Any:
        x = x + self.shift if self.training else x
        x = x.half() if self.halves else x
        output = self.case.call(self.layer, x) if isinstance(self.case, Layer) else self.case(x)
        return output if output.requires_grad or not self.training else self.shift * 2


def real_peak(case: Call | Layer, mode: str) -> int:
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    x, module = torch.empty(SHAPE, device="cuda"), OneCall(case, mode).cuda()
    with torch.set_grad_enabled(module.training), torch.autocast("cuda", enabled=module.halves):
        loss = module(x).mean() if module.training else module(x)
    if module.training:
        loss.backward()
    return int(torch.cuda.max_memory_allocated())


def traced_peak(case: Call | Layer, mode: str) -> int:
    job: dict[str, Any] = {"workspace": "none", "keep_outputs": 0, "axes": {"x": [None] * 4}, **MODES[mode]}
    job |= {"optimizer": "sgd", "loss": lambda output: output.mean()} if "train" in job else {}
    plan = memplan.plan(OneCall(case, mode), torch.empty(SHAPE, device="meta"), retrace=False, **job)
    return int(plan.json["live"]["bytes"])


def main() -> int:
    errors = []
    print("| case | mode | real, in inputs | traced |")
    for name, mode in itertools.product(sys.argv[1:] or CASES, MODES):
        if name in ONLY_IN_FLOAT32 and "precision" in MODES[mode]:
            continue
        real, traced = real_peak(CASES[name], mode), traced_peak(CASES[name], mode)
        errors.append(traced / real - 1)
        if abs(errors[-1]) > NEAR:
            print(f"| {name} | {mode} | {real / INPUT_BYTES:.2f} | {traced / INPUT_BYTES:.2f} |", flush=True)
    low, high = sum(error < -NEAR for error in errors), sum(error > NEAR for error in errors)
    print(f"Of {len(errors)}, {low} are over {NEAR:.0%} too low and {high} too high; the lowest by {min(errors):.1%}.")
    return 1 if min(errors) < LEAST_ERROR else 0


if __name__ == "__main__":
    sys.exit(main())
