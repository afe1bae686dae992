"""Packed sequences, each taken to be as long as the longest."""

from collections.abc import Sequence
from typing import Any

import torch

from memplan._tracer.symbolic import value_of


def pack(padded: torch.Tensor, _lengths: Any, batch_first: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """The batch at each step must be a tensor on the host, so it has the traced number of steps."""
    steps = (padded.transpose(0, 1) if batch_first else padded).contiguous()
    batches = torch.tensor([int(steps.shape[1])] * value_of(steps.shape[0]))
    batches._memplan_steps = steps.shape[:2]
    return steps.flatten(0, 1).clone(), batches


def is_packing(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and "_memplan_steps" in value.__dict__


def steps_of(batches: torch.Tensor, dim: int | None = None) -> Any:
    """In place of its `size`."""
    return batches._memplan_steps[:1] if dim is None else batches._memplan_steps[0]


def by_step(rows: torch.Tensor, batches: torch.Tensor) -> torch.Tensor:
    return rows.view(*batches._memplan_steps, *rows.shape[1:])


def pad(args: Sequence[Any]) -> tuple[torch.Tensor, torch.Tensor]:
    rows, batches, batch_first, _, least_length = args
    steps = by_step(rows, batches)
    padded = steps.new_empty((torch.sym_max(steps.shape[0], least_length), *steps.shape[1:]))
    padded[: steps.shape[0]] = steps
    lengths = torch.full(steps.shape[1:2], steps.shape[0], dtype=batches.dtype, device=rows.device)
    return padded.transpose(0, 1) if batch_first else padded, lengths
