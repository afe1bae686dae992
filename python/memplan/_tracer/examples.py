"""Inputs from the examples that a user gives with a module."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_map_with_path

from memplan._errors import BadInputError
from memplan._tracer.inputs import BOXES, Input, Inputs, PerSample

Axes = Mapping[str | int, Sequence[str | None]]


def _is_list_of(value: object, test: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0 and all(map(test, value))


def _are_images(value: object) -> bool:
    return _is_list_of(value, lambda x: isinstance(x, torch.Tensor) and x.ndim == 3 and x.shape[0] <= 4)


def _are_labels(value: object) -> bool:
    return _is_list_of(value, lambda x: isinstance(x, Mapping) and isinstance(x.get("boxes"), torch.Tensor))


def _described(name: str, value: Any) -> Any:
    def leaf(path: Sequence[Any], part: Any) -> Any:
        keys = [name, *(str(getattr(key, "key", getattr(key, "idx", ""))) for key in path)]
        return Input(".".join(keys), part.dtype, list(part.shape)) if isinstance(part, torch.Tensor) else part

    if _are_labels(value):
        labels = tree_map_with_path(leaf, dict(value[0]))
        for item in labels.values():
            if isinstance(item, Input) and item.shape[:1] == [len(value[0]["boxes"])]:
                item.shape[0] = BOXES
        return PerSample(labels)
    return PerSample(leaf((), value[0])) if name == "images" and _are_images(value) else tree_map_with_path(leaf, value)


def inputs_from_examples(module: torch.nn.Module, examples: Any, axes: Axes | None, wanted: set[str]) -> Inputs:
    """`examples` is a tensor, a tuple of arguments, or a dict of keywords. `wanted` are the dimensions with ranges."""
    names = [p.name for p in inspect.signature(module.forward).parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    if isinstance(examples, Mapping):
        inputs = Inputs((), {name: _described(name, value) for name, value in examples.items()})
    else:
        is_one = not isinstance(examples, tuple | list) or (names[:1] == ["images"] and _are_images(examples))
        given = enumerate([examples] if is_one else examples)
        inputs = Inputs(tuple(_described(names[i] if i < len(names) else f"input{i}", value) for i, value in given))
    if not inputs.tensors():
        raise BadInputError("a module needs example inputs: a tensor, a tuple of them, or a dict of its keywords")
    if axes is None:
        _name_axes(inputs, wanted)
    else:
        _name_as_given(inputs.tensors(), axes)
    return inputs


def _name_axes(inputs: Inputs, wanted: set[str]) -> None:
    """Inputs that agree in a size share its dimension. "(sizes)" stands for those of a size list."""
    ranks = [len(item.shape) for item in inputs.declared()]
    whole = [item for item, rank in zip(inputs.tensors(), ranks, strict=True) if len(item.shape) == rank > 0]
    batched = [item for item in whole if item.shape[0] == whole[0].shape[0]]
    varying = [
        (x, rank) for x, rank in zip(inputs.tensors(), ranks, strict=True) if len(x.shape) < rank or x in batched
    ]
    image = next((item.shape[-2:] for item, rank in varying if rank >= 4), None)
    sides = image and wanted & {"(sizes)", "height", "width"}
    named = wanted - {"(sizes)", "batch"}
    others = sorted(named - {"height", "width"} if sides else named) or (["seq"] * ("(sizes)" in wanted and not sides))
    example = f"axes={{'{inputs.tensors()[0].name}': ['batch', ...]}}"
    if len(others) > 1:
        raise BadInputError(f"say which axes are {' and '.join(others)}: {example}")
    length = next((item.shape[1] for item in batched if len(item.shape) == 2), None)
    for item, rank in varying:
        if sides and rank >= 3 and item.shape[-2:] == image:
            item.shape[-2:] = ["height", "width"]
        elif others and rank == len(item.shape) in (2, 3) and item.shape[1] == length:
            item.shape[1] = others[0]
    for item in batched:
        item.shape[0] = "batch"
    if missing := named - set(inputs.dimensions()):
        raise BadInputError(f"say which axis is {min(missing)}: {example}")


def _name_as_given(tensors: list[Input], axes: Axes) -> None:
    known: dict[str | int, Input] = {**dict(enumerate(tensors)), **{item.name: item for item in tensors}}
    for key, names in axes.items():
        if key not in known or len(names) != len(known[key].shape):
            shapes = ", ".join(f"{item.name} {item.shape}" for item in tensors)
            raise BadInputError(f"axes: {key!r} needs a name or None for each axis of one of {shapes}")
        known[key].shape[:] = [name or size for name, size in zip(names, known[key].shape, strict=True)]
