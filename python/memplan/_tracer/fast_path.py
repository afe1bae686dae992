"""PyTorch's own attention and encoder layers in inference. With a mask, they hold their scores twice."""

from collections.abc import Sequence
from typing import Any
from unittest import mock

import torch

from memplan._tracer.attention import HEAD_ALIGNMENT, Attention
from memplan._tracer.recorder import Recorder


def with_fast_path() -> Any:
    """The layers leave it where they see a mode, such as the tracer's."""
    return mock.patch.object(torch.overrides, "has_torch_function", lambda _: False)


def unwatched_parts(module: torch.nn.Module) -> set[torch.nn.Module]:
    """An encoder layer also leaves it where a part has a hook."""
    layers = (x for x in module.modules() if isinstance(x, torch.nn.TransformerEncoderLayer) and not x.training)
    return {part for layer in layers for part in layer.modules()}


def _attend(
    attention: Attention, x: torch.Tensor, heads: int, mask: Any, *, gives_weights: bool, averages: bool = False
) -> tuple[torch.Tensor, torch.Tensor | None]:
    batch, length, width = x.shape
    mask = None if mask is None else mask.new_empty(mask.shape, dtype=torch.bool)
    projected = x.new_empty((3, batch, heads, length, width // heads))
    if mask is None and not gives_weights and width // heads % HEAD_ALIGNMENT == 0:
        return attention(*projected).new_empty(x.shape), None
    projected = torch.empty_like(projected)
    scores = x.new_empty((batch, heads, length, length))
    if mask is not None:
        scores = torch.empty_like(scores)
    weights = scores if gives_weights else None
    del scores
    output = x.new_empty(x.shape)
    return output, x.new_empty((batch, length, length)) if gives_weights and averages else weights


def _encode(attention: Attention, args: Sequence[Any]) -> torch.Tensor:
    x, heads, normalizes_first, widening, mask = args[0], args[2], args[8], args[14], args[18]
    x = _attend(attention, x.new_empty(x.shape) if normalizes_first else x, heads, mask, gives_weights=False)[0]
    normalized = x.new_empty(x.shape)
    x = x if normalizes_first else normalized
    hidden = x.new_empty((*x.shape[:2], widening.shape[0]))
    return hidden.new_empty(x.shape)


def run_fast_path(attention: Attention, recorder: Recorder, name: str, args: Sequence[Any]) -> Any:
    if name in ("_native_multi_head_attention", "_transformer_encoder_layer_fwd"):
        recorder.new_tensor([1], args[0].dtype, "mm")  # cuBLAS makes its workspaces
    if name == "_native_multi_head_attention":
        return _attend(attention, args[0], args[4], args[9], gives_weights=args[10], averages=args[11])
    if name == "_transformer_encoder_layer_fwd":
        return _encode(attention, args)
    if name == "_nested_tensor_from_mask_left_aligned":
        return False  # only padding at the end lets an encoder drop its mask
    if name in ("_nested_tensor_from_mask", "to_padded_tensor"):
        return args[0].clone()
    return NotImplemented
