"""Replaces four functions in Grounding DINO's text mask that the TorchScript exporter cannot make runnable ONNX of.

Each replacement covers only the call that this model makes.
"""

from unittest import mock

import torch
from recipe import Positional

BEYOND_ANY_POSITION = 1_000_000


def isin(elements: torch.Tensor, candidates: torch.Tensor) -> torch.Tensor:
    return (elements.unsqueeze(-1) == candidates).any(-1)


def prefixes(rows: torch.Tensor, dim: int, fill: int) -> torch.Tensor:
    """Entry [b, i] is rows[b] with `fill` after position i."""
    index = torch.arange(rows.shape[dim])
    return torch.where((index[None] <= index[:, None])[None], rows[:, None], fill)


def cummax(rows: torch.Tensor, dim: int) -> tuple[torch.Tensor, None]:
    return prefixes(rows, dim, -BEYOND_ANY_POSITION).max(-1).values, None


def cummin(rows: torch.Tensor, dim: int) -> tuple[torch.Tensor, None]:
    return prefixes(rows, dim, BEYOND_ANY_POSITION).min(-1).values, None


def eye(size: int, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
    index = torch.arange(size, device=device)
    return (index[:, None] == index[None]).to(dtype)


class TraceableGroundingDino(Positional):
    def forward(self, *values: torch.Tensor) -> tuple[torch.Tensor, ...]:
        with mock.patch.multiple(torch, isin=isin, cummax=cummax, cummin=cummin, eye=eye):
            return super().forward(*values)
