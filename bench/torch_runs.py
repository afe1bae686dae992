"""Runs a module on a CUDA device, step by step as memplan plans it."""

import gc
import random
from collections.abc import Callable, Mapping
from typing import Any

import torch

Dims = dict[str, int]
MODES: dict[str, Any] = {
    "inference": {},
    "autocast": {"precision": "amp"},
    "training": {"train": True},
    "mixed training": {"train": True, "precision": "amp"},
}


def without_values(make: Callable[[], torch.nn.Module], device: str) -> torch.nn.Module:
    with torch.device("meta"):
        module = make()
    module.to_empty(device=device).tie_weights()
    return module


def loss_of(outputs: Any) -> torch.Tensor:
    return outputs[0].log_softmax(-1).mean()


def hard_order(batch: int, ranges: Mapping[str, range], count: int) -> list[Dims]:
    """Growing shapes, which strand the most memory, then random ones, and the largest twice."""
    draw = random.Random(0)
    shapes = [{key: draw.choice(sizes) for key, sizes in ranges.items()} for _ in range(count)]
    growing = sorted(shapes[: count // 2], key=lambda dims: list(dims.values()))
    largest = {key: sizes[-1] for key, sizes in ranges.items()}
    return [{"batch": batch, **dims} for dims in (*growing, *shapes[count // 2 :], largest, largest)]


def run_steps(
    module: torch.nn.Module, mode: str, inputs_at: Callable[[Dims], dict[str, torch.Tensor]], shapes: list[Dims]
) -> None:
    trains = "train" in MODES[mode]
    module.train(trains)
    gc.collect()
    optimizer = torch.optim.AdamW(module.parameters())
    for dims in shapes:
        batch = inputs_at(dims)
        with torch.set_grad_enabled(trains), torch.autocast("cuda", enabled="precision" in MODES[mode]):
            outputs = module(**batch)
            loss = loss_of(outputs) if trains else None
        del outputs
        if loss is not None:
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        del batch, loss
