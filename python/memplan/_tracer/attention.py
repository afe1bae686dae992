"""scaled_dot_product_attention, with the kernel that the card would choose."""

from typing import Any
from unittest import mock

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.nn import functional

from memplan._tracer.card import AMPERE, Card
from memplan._tracer.symbolic import value_of

_WIDEST_FLASH_HEAD = 256
HEAD_ALIGNMENT = _MASK_ALIGNMENT = 8


def with_plain_flags() -> Any:
    """Code passes `is_causal=length > 1`, and PyTorch refuses a formula there before any mode sees the call."""
    attend = functional.scaled_dot_product_attention

    def call(*args: Any, **kwargs: Any) -> Any:
        return attend(*args, **{key: bool(x) if isinstance(x, torch.SymBool) else x for key, x in kwargs.items()})

    return mock.patch.object(functional, "scaled_dot_product_attention", call)


def _by_position(tensor: torch.Tensor, width: Any = None) -> torch.Tensor:
    """Both kernels lay their results out with the heads of one position together."""
    batch, heads, length, own_width = tensor.shape
    return tensor.new_empty((batch, length, heads, width or own_width)).transpose(1, 2)


def _tiles_of_gradient(query: torch.Tensor, *, is_flash: bool) -> torch.Tensor:
    """The query's gradient is summed in whole tiles of float32."""
    tile = (128, 32) if is_flash else (64 if value_of(query.shape[3]) <= 64 else 128, 64)
    sides = [(length + side - 1) // side * side for length, side in zip(query.shape[2:], tile, strict=True)]
    return query.new_empty((*query.shape[:2], *sides), dtype=torch.float32)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, is_flash: bool, *masks: torch.Tensor
    ) -> torch.Tensor:
        output = _by_position(query, value.shape[3])
        sums = query.new_empty(query.shape[:3] if is_flash or any(context.needs_input_grad) else 0, dtype=torch.float32)
        context.is_flash = is_flash
        context.save_for_backward(query, key, value, output, sums, *masks)
        return output

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        query, key, value, _, sums, *masks = context.saved_tensors
        temporaries = [gradient.transpose(1, 2).contiguous(), torch.empty_like(sums)]
        gradients = [_by_position(operand) for operand in (query, key, value)]
        temporaries.append(_tiles_of_gradient(query, is_flash=context.is_flash))
        if context.is_flash and key.shape[1] != query.shape[1]:
            temporaries += [x.new_empty((x.shape[0], query.shape[1], *x.shape[2:])) for x in (key, value)]
        scores = (*query.shape[:3], key.shape[2])
        wanted = context.needs_input_grad[4:]
        return (
            *gradients,
            None,
            *(x.new_empty(scores) if wants else None for x, wants in zip(masks, wanted, strict=True)),
        )


def _additive_masks(mask: torch.Tensor, query: torch.Tensor, keys: Any) -> list[torch.Tensor]:
    """The kernel takes a mask of the query's type, and copies one whose rows are not aligned."""
    rows, padding = mask.shape[:-1], -keys % _MASK_ALIGNMENT
    misaligned = torch.sym_min(padding, 1)
    if mask.dtype != torch.bool:
        return [mask.expand(*query.shape[:3], keys), query.new_empty((*rows, (keys + padding) * misaligned))]
    unaligned = query.new_empty((*rows, keys * misaligned))
    aligned = query.new_empty((*rows, keys + padding))
    del unaligned
    return [aligned]


class Attention:
    def __init__(self, card: Card, *, may_fuse: bool) -> None:
        self._card, self._may_fuse = card, may_fuse
        self.padding_saves = False  # a batch with no mask may get a kernel that needs more

    def _has_flash(self, query: torch.Tensor, value: torch.Tensor) -> bool:
        fits = query.element_size() == 2 and query.shape[3] == value.shape[3] <= _WIDEST_FLASH_HEAD
        return fits and self._card.is_at_least(AMPERE)

    def _has_efficient(self, query: torch.Tensor, value: torch.Tensor) -> bool:
        aligned = all(x.shape[3] * x.element_size() % 16 == 0 for x in (query, value))
        return (
            aligned and query.element_size() <= 4 and (query.dtype != torch.bfloat16 or self._card.is_at_least(AMPERE))
        )

    def __call__(
        self,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        attn_mask: torch.Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        **options: Any,
    ) -> torch.Tensor:
        operands = query, key, value
        if self._may_fuse and all(x.ndim == 4 and value_of(x.stride(3)) == 1 for x in operands):
            has_flash = self._has_flash(query, value)
            self.padding_saves |= attn_mask is not None and not has_flash
            if has_flash and attn_mask is None and (not is_causal or query.shape[2] == key.shape[2]):
                if lacking := -query.shape[3] % HEAD_ALIGNMENT:
                    return _Fused.apply(*(functional.pad(x, (0, lacking)) for x in operands), True)[..., :-lacking]
                return _Fused.apply(*operands, True)
            mask_has_rows = attn_mask is None or value_of(attn_mask.stride(-1)) == 1
            if key.shape[:2] == query.shape[:2] and mask_has_rows and self._has_efficient(query, value):
                masks = [] if attn_mask is None else _additive_masks(attn_mask, query, key.shape[2])
                return _Fused.apply(*operands, False, *masks)
        # The meta device has only the kernel that holds the scores.
        with enable_python_dispatcher():
            return functional.scaled_dot_product_attention(*operands, attn_mask, dropout_p, is_causal, **options)
