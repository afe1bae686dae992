"""The bytes of the temporaries that CUDA kernels make, and that the dispatcher does not see."""

import math
from collections.abc import Sequence
from typing import Any

import torch

_COPY_IF_STRIDED = {"_softmax", "_log_softmax", "native_layer_norm", "native_group_norm", "native_layer_norm_backward"}
_COPY_ALWAYS = {"_softmax_backward_data", "_scaled_dot_product_efficient_attention_backward"}

# A sum of this many rows or more is split among blocks, which stage their parts in device memory.
_SPLIT_ROWS = 1021
_STAGED_BYTES_PER_PART = 512
_FEWEST_ROWS_PER_PART, _MOST_ROWS_PER_PART = 64, 1024
# Parts that fill the device take 1 MiB for each multiprocessor. An H100 has 132.
_STAGED_BYTES_OF_A_FULL_DEVICE = 132 << 20


def _traced_value(size: Any) -> int:
    """Comparing the size itself would tie the trace to one side of the comparison."""
    return int(size.node.hint if isinstance(size, torch.SymInt) else size)


def scratch_before_outputs(op: str, args: Sequence[Any]) -> list[Any]:
    if op in _COPY_ALWAYS or (op in _COPY_IF_STRIDED and not args[0].is_contiguous()):
        return [args[0].numel() * args[0].element_size()]
    return []


def scratch_after_outputs(op: str, args: Sequence[Any]) -> list[Any]:
    if op not in ("sum", "mean") or len(args) < 2 or not args[1] or args[0].ndim == 0:
        return []
    tensor = args[0]
    summed = {axis % tensor.ndim for axis in args[1]}
    rows = math.prod(tensor.shape[axis] for axis in summed)
    strides = [_traced_value(tensor.stride(axis)) for axis in summed if _traced_value(tensor.shape[axis]) > 1]
    # Along the innermost axis, a block adds up its own values first, and stages next to nothing.
    if _traced_value(rows) < _SPLIT_ROWS or min(strides) <= 1:
        return []
    results = math.prod(length for axis, length in enumerate(tensor.shape) if axis not in summed)

    def staged(rows_per_part: int) -> Any:
        return (rows + rows_per_part - 1) // rows_per_part * results * _STAGED_BYTES_PER_PART

    filling = torch.sym_min(staged(_FEWEST_ROWS_PER_PART), _STAGED_BYTES_OF_A_FULL_DEVICE)
    return [torch.sym_max(filling, staged(_MOST_ROWS_PER_PART))]
