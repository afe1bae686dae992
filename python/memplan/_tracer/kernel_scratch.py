"""The bytes of the temporaries that CUDA kernels make, and that the dispatcher does not see."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch._prims_common import suggest_memory_format

from memplan._tracer.symbolic import value_of

_COPY_IF_STRIDED = {"_softmax", "_log_softmax", "native_layer_norm", "native_group_norm", "native_layer_norm_backward"}
_COPY_ALWAYS = {"_softmax_backward_data", "multinomial"}
_CONVOLUTIONS = {"convolution": 1, "_convolution": 1, "convolution_backward": 2}  # with their images' number
HAS_SCRATCH = {*_COPY_IF_STRIDED, *_COPY_ALWAYS, *_CONVOLUTIONS, "sum", "mean", "sort", "nms", "_safe_softmax"}
HAS_SCRATCH |= {"_ctc_loss_backward"}

# A sum of this many rows or more is split among blocks, which stage their parts in device memory.
_SPLIT_ROWS = 1021
_STAGED_BYTES_PER_PART = 512
_FEWEST_ROWS_PER_PART, _MOST_ROWS_PER_PART = 64, 1024
# Parts that fill the device take 1 MiB for each multiprocessor. An H100 has 132.
_STAGED_BYTES_OF_A_FULL_DEVICE = 132 << 20
# Longer rows go through a radix sort, which holds their positions and a second copy of the keys, twice over.
_LONGEST_SORT_IN_PLACE = 4096


def _bytes(tensor: torch.Tensor) -> Any:
    return tensor.numel() * tensor.element_size()


def _one_if_past(size: Any, most: int) -> Any:
    """A comparison would tie the trace to one side of it."""
    return torch.sym_min(torch.sym_max(size - most, 0), 1)


def scratch_before_outputs(op: str, args: Sequence[Any]) -> list[Any]:
    if op in _CONVOLUTIONS:
        images = args[: _CONVOLUTIONS[op]]
        return [_bytes(x) for x in images if not x.is_contiguous(memory_format=suggest_memory_format(x))]
    if op in _COPY_ALWAYS or (op in _COPY_IF_STRIDED and not args[0].is_contiguous()):
        return [_bytes(args[0])]
    return []


def scratch_after_outputs(op: str, args: Sequence[Any]) -> list[Any]:
    tensor = args[0]
    if op == "_safe_softmax":
        return [tensor.numel()]  # which scores are masked
    if op == "_ctc_loss_backward":
        # The table from the other end, sums over the blanks' half of both, and a gradient with infinities zeroed.
        return [_bytes(args[6])] * 2 + [_bytes(args[1])] * any(args[8:])
    if op == "nms":
        return [tensor.shape[0] * ((tensor.shape[0] + 63) // 64) * 8]  # a bit for each pair of boxes
    if op == "sort" and tensor.ndim:
        elements = tensor.numel() * _one_if_past(tensor.shape[args[1] if len(args) > 1 else -1], _LONGEST_SORT_IN_PLACE)
        return [elements * 8, elements * 8, elements * (8 + tensor.element_size())]
    return _staged_sums(tensor, args[1]) if op in ("sum", "mean") and len(args) > 1 and args[1] and tensor.ndim else []


def _staged_sums(tensor: torch.Tensor, axes: Sequence[int]) -> list[Any]:
    summed = {axis % tensor.ndim for axis in axes}
    rows = math.prod(tensor.shape[axis] for axis in summed)
    strides = [value_of(tensor.stride(axis)) for axis in summed if value_of(tensor.shape[axis]) > 1]
    # Along the innermost axis, a block adds up its own values first, and stages next to nothing.
    if min(strides, default=1) <= 1 or (isinstance(rows, int) and rows < _SPLIT_ROWS):
        return []
    results = math.prod(length for axis, length in enumerate(tensor.shape) if axis not in summed)

    def staged(rows_per_part: int) -> Any:
        return (rows + rows_per_part - 1) // rows_per_part * results * _STAGED_BYTES_PER_PART

    filling = torch.sym_min(staged(_FEWEST_ROWS_PER_PART), _STAGED_BYTES_OF_A_FULL_DEVICE)
    return [torch.sym_max(filling, staged(_MOST_ROWS_PER_PART)) * _one_if_past(rows, _SPLIT_ROWS - 1)]
