"""What a recipe states about a model, and the module wrappers that recipes share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
import transformers


@dataclass(frozen=True)
class Input:
    """One graph input. A string in `shape` names a dynamic axis; `fill` is the value of an integer input."""

    name: str
    shape: tuple[int | str, ...]
    fill: int | None = None

    def dynamic_axes(self) -> dict[int, str]:
        return {axis: size for axis, size in enumerate(self.shape) if isinstance(size, str)}

    def example(self, sizes: Mapping[str, int], float_type: torch.dtype) -> torch.Tensor:
        shape = [sizes[size] if isinstance(size, str) else size for size in self.shape]
        if self.fill is None:
            return torch.rand(shape).to(float_type)
        return torch.full(shape, self.fill, dtype=torch.int64)


@dataclass(frozen=True)
class Recipe:
    """How to build a module and export it. `sizes` gives each dynamic axis the value that it is traced at."""

    build: Callable[[], torch.nn.Module]
    inputs: Sequence[Input]
    outputs: Sequence[str]
    sizes: Mapping[str, int]
    exporter: Literal["torchscript", "dynamo"] = "torchscript"
    fp16: bool = False
    # Exporters merge equal tensors and drop zero biases, which a trained model does not have.
    distinct_weights: bool = True
    # Read by the TorchScript exporter only, which otherwise invents the names.
    output_axes: Mapping[str, Mapping[int, str]] = field(default_factory=dict)


class Positional(torch.nn.Module):
    """Gives a Transformers model positional inputs and a tuple of outputs."""

    def __init__(self, model: torch.nn.Module, inputs: Sequence[Input], outputs: Sequence[str], **options: Any) -> None:
        super().__init__()
        self.m = model
        self.input_names = [i.name for i in inputs]
        self.output_names = outputs
        self.options = options

    def forward(self, *values: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.m(**dict(zip(self.input_names, values, strict=True)), **self.options)
        return tuple(result[name] for name in self.output_names)


class CachedDecoder(torch.nn.Module):
    """Gives a causal language model its KV cache as plain tensors: a key and a value for each layer."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.m = model

    def forward(self, *values: torch.Tensor) -> tuple[torch.Tensor, ...]:
        input_ids, *past = values
        cache = transformers.DynamicCache()
        for index, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(key, value, index)
        options = self.options(input_ids, past[0])
        logits = self.m(input_ids=input_ids, past_key_values=cache, use_cache=True, **options).logits
        return (logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values)))

    def options(self, input_ids: torch.Tensor, past_key: torch.Tensor) -> dict[str, torch.Tensor]:
        return {}


class MaskedDecoder(CachedDecoder):
    """Computes positions and the causal mask from the inputs' shapes, in place of Transformers' own code."""

    def options(self, input_ids: torch.Tensor, past_key: torch.Tensor) -> dict[str, torch.Tensor]:
        past = past_key.shape[2]
        total = past + input_ids.shape[1]
        positions = torch.arange(past, total)[None]
        visible = torch.arange(total)[None, None, None] <= positions[:, None, :, None]
        mask = torch.where(visible, 0.0, -1e9).expand(input_ids.shape[0], 1, -1, -1)
        return {"position_ids": positions, "attention_mask": mask}


def cache_names(prefix: str, layers: int) -> list[str]:
    return [f"{prefix}.{kind}.{layer}" for layer in range(layers) for kind in ("key", "value")]
