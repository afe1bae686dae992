"""Operators whose sizes PyTorch's own rules would tie to the traced point, or leave to the data.

A size that the data decides is taken at its bound: every element is selected, and every box is kept.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from memplan._tracer.errors import UntraceableError
from memplan._tracer.symbolic import value_of

_ENDLESS = 1 << 62


def _slice(tensor: torch.Tensor, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> torch.Tensor:
    shape, strides, length = list(tensor.shape), list(tensor.stride()), tensor.shape[dim]

    def clamped(index: Any) -> Any:
        return torch.sym_max(index + length, 0) if value_of(index) < 0 else torch.sym_min(index, length)

    first = 0 if start is None else clamped(start)
    last = length if end is None or value_of(end) > _ENDLESS else clamped(end)
    offset = tensor.storage_offset() + first * strides[dim]
    shape[dim], strides[dim] = (torch.sym_max(last - first, 0) + step - 1) // step, strides[dim] * step
    return tensor.as_strided(shape, strides, offset)


def _split(tensor: torch.Tensor, lengths: Sequence[Any], dim: int = 0) -> Any:
    """Code may know how many elements it selected, and so ask for fewer than their bound."""
    if value_of(total := sum(lengths)) >= value_of(tensor.shape[dim]):
        return NotImplemented
    return _slice(tensor, dim, 0, total).split_with_sizes(lengths, dim)


def _longs(tensor: torch.Tensor, *shape: Any) -> torch.Tensor:
    return tensor.new_empty(shape, dtype=torch.long)


def is_mask(index: torch.Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _index(tensor: torch.Tensor, indices: Sequence[torch.Tensor | None]) -> Any:
    if not any(map(is_mask, indices)):
        return NotImplemented
    positions = [[_longs(x, x.numel())] * x.ndim if x is not None and is_mask(x) else [x] for x in indices]
    return torch.ops.aten.index.Tensor(tensor, [index for group in positions for index in group])


def _unique(tensor: torch.Tensor, *_: object, **__: object) -> tuple[torch.Tensor, ...]:
    return tensor.new_empty(tensor.numel()), _longs(tensor, *tensor.shape), _longs(tensor, tensor.numel())


def _unique_along(tensor: torch.Tensor, dim: int | None) -> tuple[torch.Tensor, ...]:
    if dim is None:
        return _unique(tensor)
    return tensor.new_empty(tensor.shape), _longs(tensor, tensor.shape[dim]), _longs(tensor, tensor.shape[dim])


def _counts(tensor: torch.Tensor, weights: Any = None, minlength: Any = 0) -> torch.Tensor:
    """Code that names a least length names that of its classes."""
    if value_of(minlength) == 0:
        raise UntraceableError("the data decides the length of a bincount; give it a minlength")
    return _longs(tensor, minlength) if weights is None else weights.new_empty(minlength)


def _ctc_loss(scores: torch.Tensor, targets: torch.Tensor, *_: object) -> tuple[torch.Tensor, torch.Tensor]:
    """It keeps a table of each frame against each label and blank. No target is longer than its frames."""
    frames, batch = scores.shape[:2]
    labels = targets.shape[1] if targets.ndim == 2 else torch.sym_min(targets.shape[0], frames)
    return scores.new_empty(batch), scores.new_empty((batch, frames, 2 * labels + 1))


def _like(tensor: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
    return torch.empty_like(tensor)


def _grouped_product(a: torch.Tensor, b: torch.Tensor, offs: Any = None, *_: object, **__: object) -> torch.Tensor:
    """Each row of `a` goes to one expert, so the result's size does not depend on the routing."""
    groups = () if a.ndim != b.ndim else a.shape[:1] if a.ndim == 3 else offs.shape
    return a.new_empty((*groups, a.shape[-2], b.shape[-1]))


def _gru_gradients(gradient: torch.Tensor, _: object, has_bias: bool) -> tuple[torch.Tensor | None, ...]:
    batch, width = gradient.shape
    gates = [gradient.new_empty((batch, 3 * width)) for _ in range(2)]
    return *gates, torch.empty_like(gradient), *(gradient.new_empty(3 * width) if has_bias else None for _ in range(2))


def _reduced_loss(tensor: torch.Tensor, target: torch.Tensor, reduction: int = 1) -> Any:
    return (
        torch.empty_like(torch.broadcast_tensors(tensor, target)[0]).as_strided((), ()) if reduction else NotImplemented
    )


def _folded(columns: torch.Tensor, sides: Sequence[Any], kernel: Sequence[int], *_: object) -> torch.Tensor:
    shape = *columns.shape[:-2], columns.shape[-2] // math.prod(kernel), *sides
    return columns.new_empty(torch.sym_max(columns.numel(), math.prod(shape)))[: math.prod(shape)].view(shape)


# These make a tensor like their input, and then shrink it to the result, which keeps all its storage.
OVERSIZED: dict[str, Callable[..., Any]] = {
    "aten::mse_loss": _reduced_loss,
    "aten::smooth_l1_loss": lambda x, target, reduction=1, _=1.0: _reduced_loss(x, target, reduction),
    "aten::binary_cross_entropy": lambda x, target, _=None, reduction=1: _reduced_loss(x, target, reduction),
    "aten::col2im": _folded,
}
RULES: dict[str, Callable[..., Any]] = {
    **OVERSIZED,
    "aten::slice.Tensor": _slice,
    "aten::split_with_sizes": _split,
    "aten::index.Tensor": _index,
    "aten::index_put": _like,
    "aten::nonzero": lambda x: _longs(x, x.ndim, x.numel()).t(),
    "aten::masked_select": lambda x, mask: x.new_empty(torch.broadcast_tensors(x, mask)[0].numel()),
    "aten::masked_select.out": lambda x, mask, out: out.resize_(torch.broadcast_tensors(x, mask)[0].numel()),
    "aten::_unique2": _unique,
    "aten::unique_dim": lambda x, dim, *_: _unique_along(x, dim),
    "aten::unique_consecutive": lambda x, _inverse=False, _counts=False, dim=None: _unique_along(x, dim),
    "aten::bincount": _counts,
    "aten::_ctc_loss": _ctc_loss,
    "aten::_ctc_loss.Tensor": _ctc_loss,
    "aten::_ctc_loss_backward": lambda _, scores, *__: scores.new_empty(scores.shape),
    "aten::_ctc_loss_backward.Tensor": lambda _, scores, *__: scores.new_empty(scores.shape),
    "aten::_thnn_fused_lstm_cell": lambda gates, _, x, *__: (_like(x), _like(x), gates.new_empty(gates.shape)),
    "aten::_thnn_fused_gru_cell": lambda _, __, x, *___: (_like(x), x.new_empty((x.shape[0], 5 * x.shape[1]))),
    "aten::_thnn_fused_gru_cell_backward": _gru_gradients,
    "aten::_grouped_mm": _grouped_product,
    "aten::histc": lambda x, bins=100, *_: x.new_empty(bins),
    "torchvision::nms": lambda boxes, *_: _longs(boxes, boxes.shape[0]),
}
