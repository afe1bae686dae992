"""The bytes of the temporaries that CUDA kernels make, and that the dispatcher does not see.

bench/torch_operators.py holds them against the real kernels.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from memplan._tracer.kernel_rules import is_mask
from memplan._tracer.operand_copies import COPYING, size_of
from memplan._tracer.symbolic import value_of

# A sum of this many rows or more is split among blocks, which stage their parts in device memory.
_SPLIT_ROWS = 1021
_STAGED_BYTES_PER_PART = 512
_FEWEST_ROWS_PER_PART, _MOST_ROWS_PER_PART = 64, 1024
# Parts that fill the device take 1 MiB for each multiprocessor. An H100 has 132.
_STAGED_BYTES_OF_A_FULL_DEVICE = 132 << 20
# Longer rows go through a radix sort, which holds their positions and a second copy of the keys, twice over.
_LONGEST_SORT_IN_PLACE = 4096
# For more indices, an embedding's gradient sorts them, and sums them in runs of ten.
_MOST_UNSORTED_INDICES, _INDICES_IN_A_RUN = 3072, 10
_BYTES_PER_SORTED_INDEX = 50
# `isin` compares each pair up to about this many, and past that sorts, which takes no more.
_MOST_COMPARED = 64

_CELL_GRADIENTS = "_thnn_fused_lstm_cell_backward_impl", "_thnn_fused_gru_cell_backward"

Indices = Sequence[torch.Tensor | None]


def _one_if_past(size: Any, most: int) -> Any:
    """A comparison would tie the trace to one side of it."""
    return torch.sym_min(torch.sym_max(size - most, 0), 1)


def _cast(result: torch.Tensor, tensor: torch.Tensor) -> list[Any]:
    return [] if tensor.dtype == result.dtype else [tensor.numel() * result.element_size()]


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


def _sum(result: torch.Tensor, tensor: torch.Tensor, axes: Sequence[int] | None = None, *_: object) -> list[Any]:
    """Only 16-bit floats are widened as they are read."""
    is_widened = tensor.dtype in (torch.float16, torch.bfloat16) and result.dtype == torch.float32
    return ([] if is_widened else _cast(result, tensor)) + (_staged_sums(tensor, axes) if axes and tensor.ndim else [])


def _radix_sort(elements: Any, key_bytes: int) -> list[Any]:
    return [elements * 8, elements * 8, elements * (8 + key_bytes)]


def _sort(_: object, tensor: torch.Tensor, dim: int = -1, *__: object) -> list[Any]:
    if not tensor.ndim:
        return []
    elements = tensor.numel() * _one_if_past(tensor.shape[dim], _LONGEST_SORT_IN_PLACE)
    # Rows that are not dense are sorted in a copy, into results of their own.
    copies = [elements * (8 + 2 * tensor.element_size())] * (value_of(tensor.stride(dim)) != 1)
    return copies + _radix_sort(elements, tensor.element_size())


def _topk(values: torch.Tensor, tensor: torch.Tensor, count: Any, *_: object) -> list[Any]:
    """Digit counts for each block, and then a sort of what it chose."""
    chosen, width = values.numel() * _one_if_past(count, _LONGEST_SORT_IN_PLACE), tensor.element_size()
    return [tensor.numel() // 5, chosen * (8 + width), *_radix_sort(chosen, width)]


def _median(_: object, tensor: torch.Tensor, *dim: object) -> list[Any]:
    width = tensor.element_size()
    return [] if dim else [tensor.numel() * (8 + width), *_radix_sort(tensor.numel(), width)]


def _positions(indices: Indices) -> tuple[Any, list[Any]]:
    """How many places the indices name, and the bytes of making them dense tensors of int64."""
    given = [index for index in indices if index is not None]
    shapes = [[index.numel()] if is_mask(index) else list(index.shape) for index in given]
    rank = max(map(len, shapes), default=0)
    axes = zip(*([1] * (rank - len(shape)) + shape for shape in shapes), strict=True)
    count = math.prod(functools.reduce(torch.sym_max, lengths) for lengths in axes)
    made = [8 * x.numel() * (x.ndim if is_mask(x) else 1) for x in given if x.dtype != torch.long]
    spread = [8 * count for x in given if value_of(x.numel()) != value_of(count) or not x.is_contiguous()]
    return count, made + spread * (len(given) > 1)


def _index_put(_: object, __: object, indices: Indices, values: torch.Tensor, *accumulates: bool) -> list[Any]:
    count, copies = _positions(indices)
    if any(accumulates[:1]):
        return [count * _BYTES_PER_SORTED_INDEX, *(x for x in copies if value_of(x) != 8 * value_of(count))]
    fills = not values.ndim and [is_mask(index) for index in indices if index is not None] == [True]
    return [] if fills else copies


def _embedding_gradient(table: torch.Tensor, _: object, indices: torch.Tensor, *__: object) -> list[Any]:
    count = indices.numel() * _one_if_past(indices.numel(), _MOST_UNSORTED_INDICES)
    runs = count // _INDICES_IN_A_RUN + torch.sym_min(count, table.shape[0])
    return [count * _BYTES_PER_SORTED_INDEX, runs * table.shape[1] * max(table.element_size(), 4)]


def _ctc_gradient(gradient: torch.Tensor, *args: Any) -> list[Any]:
    """The table from the other end, sums over the blanks' half of both, and a gradient with infinities zeroed."""
    return [size_of(args[6])] * 2 + [size_of(gradient)] * any(args[8:])


def _selection(count: Any, tensor: torch.Tensor) -> list[Any]:
    return [tensor.numel(), count * 8 * tensor.ndim]


def _count(value: Any) -> Any:
    return value.numel() if isinstance(value, torch.Tensor) else 1


def _like_first(count: int) -> Callable[..., list[Any]]:
    return lambda _, tensor, *__: [size_of(tensor)] * count


# Each takes the operator's first result, and then its arguments.
_BESIDE_RESULTS: dict[str, Callable[..., list[Any]]] = {
    **dict.fromkeys(("sum", "mean"), _sum),
    **dict.fromkeys(("cumsum", "cumprod", "prod"), lambda result, tensor, *_: _cast(result, tensor)),
    "where": lambda result, _, *sides: [
        size for side in sides if getattr(side, "ndim", 0) for size in _cast(result, side)
    ],
    "count_nonzero": lambda _, tensor, *__: [tensor.numel(), 8 * tensor.numel()],
    **dict.fromkeys(("logsumexp", "huber_loss", "im2col"), _like_first(1)),
    **dict.fromkeys(("mse_loss", "smooth_l1_loss"), lambda result, tensor, *_: [size_of(tensor)] * (not result.ndim)),
    "binary_cross_entropy_with_logits": lambda result, tensor, *_: [size_of(tensor)] * (1 if result.ndim else 2),
    **dict.fromkeys(_CELL_GRADIENTS, lambda gates, *_: _staged_sums(gates, [0])),
    "_ctc_loss_backward": _ctc_gradient,
    "_safe_softmax": lambda _, scores, *__: [scores.numel()],  # which scores are masked
    "sort": _sort,
    "topk": _topk,
    **dict.fromkeys(("median", "nanmedian"), _median),
    "randperm": lambda result, *_: [result.numel() * 41],
    "multinomial": lambda _, chances, __, *replaces: [size_of(chances)] * (2 * any(replaces)),
    "isin": lambda result, _, sought, *__: [result.numel() * (1 + torch.sym_min(_count(sought), _MOST_COMPARED))],
    "roll": lambda result, _, __, dims=(): [size_of(result)] * max(len(dims) - 1, 0),
    "index": lambda _, __, indices: _positions(indices)[1],
    **dict.fromkeys(("index_put", "index_put_", "_index_put_impl_"), _index_put),
    **dict.fromkeys(("masked_scatter", "masked_scatter_"), lambda result, *_: [result.numel(), 8 * result.numel()]),
    "masked_scatter_backward": lambda result, gradient, *_: [size_of(result), *_selection(result.numel(), gradient)],
    "masked_select": lambda result, tensor, _: _selection(result.numel(), tensor),
    **dict.fromkeys(("embedding_dense_backward", "_embedding_bag_backward"), _embedding_gradient),
    "_euclidean_dist": lambda _, a, b: [size_of(a), size_of(b), torch.sym_max(size_of(a), size_of(b))],
    "_cdist_forward": lambda _, a, b, power, *__: [size_of(a), size_of(b)] * (power == 2),
    # The gradient of a bilinear layer's weight takes an outer product for each row.
    "_trilinear": lambda result, a, _, c, *__: [size_of(a) * (c.shape[-1] if result.ndim == 3 else 1)],
    "_cdist_backward": lambda _, gradient, a, *__: [size_of(gradient) * a.shape[-1]],
    # A copy of the input, and cuFFT's work area at its usual size.
    **dict.fromkeys(("_fft_r2c", "_fft_c2r", "_fft_c2c"), lambda result, wave, *_: [size_of(wave), size_of(result)]),
    "nms": lambda _, boxes, *__: [boxes.shape[0] * ((boxes.shape[0] + 63) // 64) * 8],  # a bit for each pair
}
HAS_SCRATCH = {*COPYING, *_BESIDE_RESULTS}


def scratch_beside_results(op: str, args: Sequence[Any], kwargs: Mapping[str, Any], results: Any) -> list[Any]:
    if op not in _BESIDE_RESULTS:
        return []
    first = results[0] if isinstance(results, list | tuple) else results
    return _BESIDE_RESULTS[op](first, *args, *([kwargs["dim"]] if "dim" in kwargs else []))
