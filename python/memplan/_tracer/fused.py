"""Stand-ins that allocate and save what a CUDA kernel does, where the meta device would take another way."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._prims_common import suggest_memory_format

from memplan._tracer.kernels import META
from memplan._tracer.recorder import Recorder

OnSparseGradient = Callable[[torch.Tensor, torch.Tensor], None]


class Linear(torch.autograd.Function):
    """It allocates what PyTorch's does, in a quarter of the calls. Most of a transformer's are of this."""

    @staticmethod
    def forward(context: Any, recorder: Recorder, rows: torch.Tensor, weight: torch.Tensor, *_: Any) -> torch.Tensor:
        if rows.shape[-1] != weight.shape[1]:
            raise RuntimeError(f"a linear layer of {weight.shape[1]} features is given {rows.shape[-1]}")
        wanted = context.needs_input_grad
        context.recorder, context.shapes = recorder, (rows.shape, weight.shape)
        context.save_for_backward(rows if wanted[2] else None, weight if wanted[1] else None)
        return recorder.new_tensor((*rows.shape[:-1], weight.shape[0]), rows.dtype, "mm")

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        saved, wanted = context.saved_tensors, context.needs_input_grad
        dense = gradient if gradient.is_contiguous() else gradient.reshape(-1, gradient.shape[-1])
        of_weight, of_rows = (
            context.recorder.new_tensor(context.shapes[i], dense.dtype, "mm") if wanted[1 + i] else None for i in (1, 0)
        )
        of_bias = [dense.sum(list(range(dense.ndim - 1))) if wants else None for wants in wanted[3:]]
        del saved
        return None, of_rows, of_weight, *of_bias


class SparseLookup(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: torch.Tensor, indices: torch.Tensor, report: OnSparseGradient) -> torch.Tensor:
        context.report = lambda rows: report(table, rows)
        return table.new_empty((*indices.shape, table.shape[1]))

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[None, None, None]:
        index_columns = 8 // gradient.element_size()
        context.report(gradient.new_empty((*gradient.shape[:-1], gradient.shape[-1] + index_columns)))
        return None, None, None


class WideningSoftmax(torch.autograd.Function):
    """From float16 to float32 with no copy of the input, as only the CUDA kernel can."""

    @staticmethod
    def forward(context: Any, scores: torch.Tensor, is_logarithm: bool) -> torch.Tensor:
        context.is_logarithm = is_logarithm
        result = scores.contiguous().new_empty(scores.shape, dtype=torch.float32)
        context.save_for_backward(result)
        return result

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        product = gradient if context.is_logarithm else gradient * context.saved_tensors[0]
        return product.contiguous().half(), None


class SavesOnlyInput(torch.autograd.Function):
    """For Mish and RMS normalisation, which are one kernel each way on CUDA, and a chain of them elsewhere."""

    @staticmethod
    def forward(context: Any, needs_rows: bool, *operands: torch.Tensor) -> torch.Tensor:
        context.needs_rows = needs_rows
        context.save_for_backward(*operands)
        return torch.empty_like(operands[0].contiguous() if needs_rows else operands[0])

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        operands = context.saved_tensors
        copies = [x.contiguous() for x in (gradient, operands[0]) if context.needs_rows]
        wanted = zip(operands, context.needs_input_grad[1:], strict=True)
        gradients = [torch.empty_like(operand) if wants else None for operand, wants in wanted]
        del copies
        return None, *gradients


class Resize(torch.autograd.Function):
    """One kernel that saves nothing. Under a trace it would be a chain of gathers, each as large as the result."""

    @staticmethod
    def forward(context: Any, image: torch.Tensor, sizes: Sequence[int], mode: str) -> torch.Tensor:
        context.shape, context.layout = image.shape, suggest_memory_format(image)
        dense = image.contiguous(memory_format=context.layout) if mode.startswith("nearest") else image
        return torch.empty((*image.shape[:2], *sizes), dtype=dense.dtype, device=META, memory_format=context.layout)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        dense = gradient.contiguous(memory_format=context.layout)
        return torch.empty(context.shape, dtype=dense.dtype, device=META, memory_format=context.layout), None, None


def run_cell(
    name: str, input: torch.Tensor, hx: Any, w_ih: torch.Tensor, w_hh: torch.Tensor, b_ih: Any = None, b_hh: Any = None
) -> Any:
    """One step of an LSTM or a GRU: both products, and then one kernel."""
    hidden, last = hx if name == "lstm_cell" else (hx, hx)
    gates = input @ w_ih.t(), hidden @ w_hh.t()
    results = getattr(torch.ops.aten, f"_thnn_fused_{name}")(*gates, last, b_ih, b_hh)
    return results[:2] if name == "lstm_cell" else results[0]


def resized(image: torch.Tensor, options: Mapping[str, Any]) -> list[int] | None:
    """The spatial sizes that `interpolate` gives. None leaves the call, and any error in it, to PyTorch."""
    size, scale, lengths = options["size"], options["scale_factor"], image.shape[2:]
    given = scale if size is None else size
    values = list(given) if isinstance(given, Sequence) else [given] * len(lengths)
    if options["mode"] == "area" or (size is None) == (scale is None) or len(values) != len(lengths):
        return None
    if size is not None:
        return [int(value) if isinstance(value, torch.Tensor) else value for value in values]
    return [
        length * int(factor)
        if isinstance(factor, int | float) and int(factor) == factor
        else torch.sym_int(length * factor)
        for length, factor in zip(lengths, values, strict=True)
    ]
