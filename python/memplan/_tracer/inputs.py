"""A module's inputs, with a name on each axis that varies."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

BOXES = "(boxes)"  # the axis of one image's objects, which is as long as the job allows
PREFIX = "(prefix)"  # the axis of the tokens that an encoder-decoder has generated so far


def named_tensors(value: object, name: str = "") -> list[tuple[str, torch.Tensor]]:
    """The tensors in a module's result. Objects such as a KV cache are searched through their attributes."""
    if isinstance(value, torch.Tensor):
        return [(name or "output", value)]
    if name.count(".") > 4 or isinstance(value, torch.nn.Module):
        return []
    parts = (
        value.items()
        if isinstance(value, Mapping)
        else enumerate(value)
        if isinstance(value, list | tuple | deque)
        else getattr(value, "__dict__", {}).items()
    )
    return [found for key, part in parts for found in named_tensors(part, f"{name}.{key}" if name else str(key))]


@dataclass(eq=False)
class Input:
    name: str
    dtype: torch.dtype
    shape: list[int | str]

    def is_padding_mask(self) -> bool:
        return self.name.endswith("attention_mask") and len(self.shape) == 2

    def sample(self, shape: list[int], dtype: torch.dtype, *, padded: bool) -> torch.Tensor:
        """Values that a model accepts, on the host."""
        if self.name.endswith("boxes") and shape[-1] == 4:
            return torch.tensor([0.25, 0.25, 0.5, 0.5], dtype=dtype).repeat(*shape[:-1], 1)
        if not self.name.endswith("mask"):
            return torch.zeros(shape, dtype=dtype)
        mask = torch.ones(shape, dtype=dtype)
        if padded and self.is_padding_mask() and shape[1] > 1:
            # Enough to show after a model has shortened the mask, as those for audio do.
            mask[0, : 1 + shape[1] // 64] = 0
        return mask


@dataclass
class PerSample:
    """A list with one `item` for each sample of the batch, as detectors take images and labels."""

    item: Any


Make = Callable[[Input, list[Any]], torch.Tensor]


@dataclass
class Inputs:
    arguments: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)

    def _leaves(self) -> list[tuple[Input, bool]]:
        """Each with whether it is of one sample."""
        return [
            (item, isinstance(leaf, PerSample))
            for leaf in tree_leaves((self.arguments, self.keywords))
            for item in (tree_leaves(leaf.item) if isinstance(leaf, PerSample) else [leaf])
            if isinstance(item, Input)
        ]

    def tensors(self) -> list[Input]:
        return [item for item, _ in self._leaves()]

    def declared(self) -> list[Input]:
        """As the report shows them: a list of samples has a batch axis too."""
        return [Input(item.name, item.dtype, ["batch"] * is_one + item.shape) for item, is_one in self._leaves()]

    def dimensions(self) -> list[str]:
        names = (size for item in self.declared() for size in item.shape if isinstance(size, str) and size != BOXES)
        return list(dict.fromkeys(names))

    def build(
        self, sizes: Mapping[str, Any], make: Make, *, turns_images: bool
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """A list's images are padded to its greatest height and greatest width, so every second one is turned."""

        def made(leaf: Any, at: Mapping[str, Any] = sizes) -> Any:
            if isinstance(leaf, PerSample):
                turned = {**sizes, "height": sizes["width"], "width": sizes["height"]} if turns_images else sizes
                each = [turned if index % 2 else sizes for index in range(int(sizes["batch"]))]
                return [tree_map(lambda part, own=own: made(part, own), leaf.item) for own in each]
            if not isinstance(leaf, Input):
                return leaf
            return make(leaf, [at[size] if isinstance(size, str) else size for size in leaf.shape])

        arguments, keywords = tree_map(made, (self.arguments, self.keywords))
        return arguments, keywords
