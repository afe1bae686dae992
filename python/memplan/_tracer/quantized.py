"""Linear layers that hold and allocate what those of bitsandbytes do, so that planning does not need it."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.nn import functional

from memplan._tracer.kernels import META

_BLOCK, _SECOND_BLOCK = 64, 256
# LLM.int8() multiplies columns with outliers in 16 bits. Its authors found 0.1% of them to have any; this allows 1/32.
_COLUMNS_PER_OUTLIER = 32


class _FourBitProduct(torch.autograd.Function):
    """Both passes dequantise the whole weight, and drop it at once."""

    @staticmethod
    def forward(context: Any, rows: torch.Tensor, layer: "QuantizedLinear") -> torch.Tensor:
        context.shape = layer.out_features, layer.in_features
        return functional.linear(rows, rows.new_empty(context.shape))

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return gradient @ gradient.new_empty(context.shape), None


class _EightBitProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: torch.Tensor, layer: "QuantizedLinear") -> torch.Tensor:
        shape = (*rows.shape[:-1], layer.out_features)
        halves = rows.half()
        quantized = torch.empty_like(halves, dtype=torch.int8)
        outliers = halves.abs() > 0
        del halves, outliers
        columns = -(-layer.in_features // _COLUMNS_PER_OUTLIER)
        outlying = rows.new_empty((*rows.shape[:-1], columns))
        their_weights = rows.new_empty((columns, layer.out_features))
        sums = rows.new_empty(shape, dtype=torch.int32)
        result = sums.half().to(rows.dtype)
        del sums
        context.shape = layer.out_features, layer.in_features
        context.held = rows, outlying  # past save_for_backward, so checkpointing does not drop them
        result = outlying @ their_weights
        del quantized
        return result

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return gradient @ gradient.new_empty(context.shape), None


class QuantizedLinear(torch.nn.Linear):
    def __init__(self, layer: Any, kind: str, *, twice: bool) -> None:
        torch.nn.Module.__init__(self)
        self.out_features, self.in_features = features_of(layer)
        self.bias, self._product = layer.bias, _FourBitProduct if kind == "nf4" else _EightBitProduct
        self.weight = torch.nn.Parameter(self._stored(layer.weight.numel(), kind), requires_grad=False)
        blocks = -(-layer.weight.numel() // _BLOCK)
        scales = {"absmax": 4 * blocks, "code": 4 * 16} if kind == "nf4" else {"SCB": 4 * self.out_features}
        if kind == "nf4" and twice:
            scales |= {"absmax": blocks, "absmax2": 4 * -(-blocks // _SECOND_BLOCK), "code2": 4 * 256, "offset": 4}
        for name, size in scales.items():
            self.register_buffer(name, torch.empty(size, dtype=torch.uint8, device=META))

    def _stored(self, elements: int, kind: str) -> torch.Tensor:
        return torch.empty((elements + 1) // 2 if kind == "nf4" else elements, dtype=torch.uint8, device=META)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return self._product.apply(rows, self)


def features_of(layer: Any) -> tuple[int, int]:
    """Out, and in. GPT-2's Conv1D is a linear layer whose weight is stored transposed."""
    rows, columns = layer.weight.shape
    return (rows, columns) if isinstance(layer, torch.nn.Linear) else (columns, rows)


def layers_to_quantize(module: Any) -> Iterator[tuple[str, Any]]:
    """As Transformers chooses them: all linear layers but the head, and those that share a weight."""
    names = [name for name, _ in module.named_parameters()]
    uses = [id(weight) for _, weight in module.named_parameters(remove_duplicate=False)]
    head = module.get_output_embeddings() if hasattr(module, "get_output_embeddings") else None
    full = getattr(module, "_keep_in_fp32_modules", None) or ()
    for name, layer in list(module.named_modules()):
        is_linear = type(layer) is torch.nn.Linear or type(layer).__name__ == "Conv1D"
        if not is_linear or not name or layer is head or f"{name}.weight" == names[-1]:
            continue
        if uses.count(id(layer.weight)) == 1 and not any(part in full for part in name.split(".")):
            yield name, layer
