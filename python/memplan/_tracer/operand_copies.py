"""The bytes of the dense copies that CUDA kernels make of their operands."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._prims_common import suggest_memory_format

from memplan._tracer.symbolic import value_of


def size_of(tensor: torch.Tensor) -> Any:
    return tensor.numel() * tensor.element_size()


def _is_in_a_layout(image: torch.Tensor) -> bool:
    return bool(image.is_contiguous(memory_format=suggest_memory_format(image)))


def _suits_cublas(matrix: torch.Tensor) -> bool:
    """Its rows or its columns are dense, and do not overlap."""
    (rows, columns), (down, across) = (map(value_of, each[-2:]) for each in (matrix.shape, matrix.stride()))
    return bool(min(rows, columns) <= 1 or (across == 1 and down >= columns) or (down == 1 and across >= rows))


_Test = Callable[[torch.Tensor], bool]
_POOLS = (
    "max_pool2d_with_indices max_pool3d_with_indices avg_pool2d avg_pool3d _adaptive_avg_pool2d adaptive_max_pool2d"
)
# The operators, the places of the operands, and which are taken as they are.
_GROUPS: list[tuple[str, tuple[int, ...], _Test]] = [
    (
        "_softmax _log_softmax native_layer_norm native_group_norm cumsum cumprod cummax cummin",
        (0,),
        lambda x: x.is_contiguous(),
    ),
    ("roll reflection_pad1d reflection_pad2d im2col col2im", (0,), lambda x: x.is_contiguous()),
    ("_softmax_backward_data _log_softmax_backward_data", (0,), lambda x: x.is_contiguous()),
    ("native_layer_norm_backward searchsorted", (0, 1), lambda x: x.is_contiguous()),
    ("_softmax_backward_data multinomial", (0,), lambda _: False),
    (f"convolution _convolution native_batch_norm {_POOLS}", (0,), _is_in_a_layout),
    (" ".join(f"{op}_backward" for op in f"convolution native_batch_norm {_POOLS}".split()), (0, 1), _is_in_a_layout),
    ("mm bmm", (0, 1), _suits_cublas),
    ("addmm baddbmm", (1, 2), _suits_cublas),
]
COPYING: dict[str, list[tuple[int, _Test]]] = {}
for _ops, _places, _test in _GROUPS:
    for _op in _ops.split():
        COPYING.setdefault(_op, []).extend((place, _test) for place in _places)


def operand_copies(op: str, args: Sequence[Any]) -> list[Any]:
    operands = ((args[place], suits) for place, suits in COPYING.get(op, ()))
    return [size_of(x) for x, suits in operands if isinstance(x, torch.Tensor) and not suits(x)]
