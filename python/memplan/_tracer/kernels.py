"""Makes the results of PyTorch's operators, as tensors with symbolic sizes and no data."""

import gc
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from memplan._tracer.errors import UntraceableError
from memplan._tracer.formulas import Formula
from memplan._tracer.kernel_rules import OVERSIZED, RULES
from memplan._tracer.symbolic import Sizes, value_of

META = torch.device("meta")
_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_as_strided = torch.ops.aten.as_strided.default


def _nodes(sizes: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([size if type(size) is int else size.node for size in sizes])


def describe_arguments(values: Any, tensors: list[torch.Tensor]) -> tuple[Any, ...]:
    """A key with all that an operator's results depend on. The tensors among `values` are added to `tensors`."""
    key: list[Any] = []
    for value in values:
        if isinstance(value, torch.Tensor):
            tensors.append(value)
            key.append((value.dtype, _nodes((*value.shape, *value.stride(), value.storage_offset()))))
        elif isinstance(value, list | tuple):
            key.append(describe_arguments(value, tensors))
        else:
            key.append(value.node if isinstance(value, _SYMBOLIC) else (type(value), value))
    return tuple(key)


def _with_plain_sizes(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value_of(value)
    shape, strides = [value_of(n) for n in value.shape], [value_of(n) for n in value.stride()]
    return torch.empty_strided(shape, strides, dtype=value.dtype, device=META)


@dataclass(frozen=True)
class _Result:
    shape: Sequence[Any]
    strides: Sequence[Any]
    offset: Any
    dtype: torch.dtype
    base: int | None  # the argument whose storage it shares

    def make(self, tensors: Sequence[torch.Tensor]) -> torch.Tensor:
        if self.base is None:
            return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=META)
        return _as_strided(tensors[self.base], self.shape, self.strides, self.offset)


def _recipe(results: Any, tensors: Sequence[torch.Tensor]) -> Callable[[Sequence[torch.Tensor]], Any] | None:
    """How to make such results again. None where that takes the operator itself."""
    storages = [tensor.untyped_storage()._cdata for tensor in tensors]
    parts: list[_Result | None] = []
    fresh: set[int] = set()
    for result in results if isinstance(results, list | tuple) else [results]:
        if result is None:
            parts.append(None)
            continue
        if not isinstance(result, torch.Tensor) or result.is_conj() or result.layout != torch.strided:
            return None
        storage = result.untyped_storage()._cdata
        base = storages.index(storage) if storage in storages else None
        if storage in fresh or (base is not None and tensors[base].dtype != result.dtype):
            return None
        fresh |= {storage} if base is None else set()
        parts.append(_Result(result.shape, result.stride(), result.storage_offset(), result.dtype, base))
    if isinstance(results, torch.Tensor) and parts[0]:
        return parts[0].make
    kind = type(results)
    return None if results is None else lambda given: kind([part and part.make(given) for part in parts])


class Kernels:
    """Repeated layers call the same operators on the same sizes, so each call is worked out once."""

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self._known: dict[object, tuple[Callable[[Sequence[torch.Tensor]], Any], set[Formula], set[Formula]]] = {}

    def run(
        self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], key: object, tensors: Sequence[torch.Tensor]
    ) -> Any:
        sizes = self._sizes
        if known := self._known.get(key):
            make, choices, pinned = known
            sizes.choices |= choices
            sizes.pinned |= pinned
            return make(tensors)
        outer = sizes.choices, sizes.pinned
        sizes.choices, sizes.pinned, sizes.in_kernel = set(), set(), True
        try:
            imported = len(sys.modules)
            results = self._work_out(op, args, kwargs)
            if len(sys.modules) != imported:
                gc.collect()  # an import leaves cycles that refer to its callers' frames, and so to their tensors
            if not (op._schema.is_mutable or op.name() in OVERSIZED) and (recipe := _recipe(results, tensors)):
                self._known[key] = recipe, sizes.choices, sizes.pinned
            return results
        finally:
            outer[0].update(sizes.choices)
            outer[1].update(sizes.pinned)
            sizes.choices, sizes.pinned, sizes.in_kernel = *outer, False

    def _work_out(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        args, kwargs = tree_map_only(
            torch.Tensor, lambda x: x if x.is_meta or not x.ndim else x.to(META), (args, kwargs)
        )
        if "device" in kwargs or not any(isinstance(leaf, torch.Tensor) for leaf in tree_leaves((args, kwargs))):
            kwargs = {**kwargs, "device": META, **({"pin_memory": False} if "pin_memory" in kwargs else {})}
        try:
            with enable_python_dispatcher():
                rule = RULES.get(op.name())
                result = rule(*args, **kwargs) if rule else NotImplemented
                return op(*args, **kwargs) if result is NotImplemented else result
        except Exception as error:
            if op.is_view or isinstance(error, UntraceableError):
                raise
            return self._work_out_on_numbers(op, args, kwargs)

    def _work_out_on_numbers(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """For a kernel that takes no formulas. Its results hold for these sizes alone."""
        plain_args, plain_kwargs = tree_map(_with_plain_sizes, (args, kwargs))
        results = op(*plain_args, **plain_kwargs)
        for leaf in tree_leaves((args, kwargs)):
            lengths = leaf.shape if isinstance(leaf, torch.Tensor) else [leaf]
            self._sizes.pin(size.node.top for size in lengths if isinstance(size, torch.SymInt))
        return results
