"""A module's example inputs, with a name on each axis that varies."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_flatten_with_path, tree_unflatten

from memplan._errors import BadInputError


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
        if isinstance(value, list | tuple)
        else getattr(value, "__dict__", {}).items()
    )
    return [found for key, part in parts for found in named_tensors(part, f"{name}.{key}" if name else str(key))]


@dataclass(frozen=True)
class Input:
    name: str
    example: torch.Tensor
    shape: list[int | str]


class Inputs:
    """A tensor, a tuple of positional arguments, or a dict of keyword arguments."""

    def __init__(self, module: torch.nn.Module, examples: Any) -> None:
        arguments = (
            ()
            if isinstance(examples, Mapping)
            else tuple(examples)
            if isinstance(examples, tuple | list)
            else (examples,)
        )
        keywords = dict(examples) if isinstance(examples, Mapping) else {}
        self._leaves, self._structure = tree_flatten_with_path((arguments, keywords))
        declared = [
            p.name for p in inspect.signature(module.forward).parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD
        ]
        self.tensors = []
        for path, leaf in self._leaves:
            if isinstance(leaf, torch.Tensor):
                first, *rest = (getattr(key, "key", getattr(key, "idx", "")) for key in path[1:])
                argument = (
                    (declared[first] if first < len(declared) else f"input{first}") if isinstance(first, int) else first
                )
                self.tensors.append(Input(".".join(map(str, [argument, *rest])), leaf, list(leaf.shape)))
        if not self.tensors:
            raise BadInputError("a module needs example inputs: a tensor, a tuple of them, or a dict of its keywords")

    def dimensions(self) -> list[str]:
        return list(dict.fromkeys(size for item in self.tensors for size in item.shape if isinstance(size, str)))

    def build(self, make: Callable[[Input], torch.Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        items = iter(self.tensors)
        leaves = [make(next(items)) if isinstance(leaf, torch.Tensor) else leaf for _, leaf in self._leaves]
        arguments, keywords = tree_unflatten(leaves, self._structure)
        return arguments, keywords

    def name_axes(self, axes: Mapping[str | int, Any] | None, wanted: set[str], *, has_sizes: bool) -> None:
        """`wanted` are the dimensions that were given ranges. Without `axes`, inputs that agree in size share them."""
        if axes is not None:
            self._name_as_given(axes)
            return
        batch = next((item.shape[0] for item in self.tensors if item.shape), None)
        batched = [item for item in self.tensors if item.shape[:1] == [batch]]
        image = next((item.shape[-2:] for item in batched if len(item.shape) >= 4), None)
        sides = image and (has_sizes or wanted & {"height", "width"})
        others = sorted(wanted - {"batch", *(["height", "width"] if sides else [])}) or (
            ["seq"] if has_sizes and not sides else []
        )
        if len(others) > 1:
            raise BadInputError(
                f"say which axes are {' and '.join(others)}: axes={{'{batched[0].name}': ['batch', ...]}}"
            )
        length = next((item.shape[1] for item in batched if len(item.shape) == 2), None)
        for item in batched:
            if sides and len(item.shape) >= 3 and item.shape[-2:] == image:
                item.shape[-2:] = ["height", "width"]
            elif others and len(item.shape) in (2, 3) and item.shape[1] == length:
                item.shape[1] = others[0]
            item.shape[0] = "batch"
        if missing := wanted - {"batch", *self.dimensions()}:
            raise BadInputError(f"say which axis is {min(missing)}: axes={{'{self.tensors[0].name}': ['batch', ...]}}")

    def _name_as_given(self, axes: Mapping[str | int, Any]) -> None:
        known: dict[str | int, Input] = {**dict(enumerate(self.tensors)), **{item.name: item for item in self.tensors}}
        for key, names in axes.items():
            if key not in known or len(names) != len(known[key].shape):
                shapes = ", ".join(f"{item.name} {item.shape}" for item in self.tensors)
                raise BadInputError(f"axes: {key!r} needs a name or None for each axis of one of {shapes}")
            known[key].shape[:] = [name or size for name, size in zip(names, known[key].shape, strict=True)]
