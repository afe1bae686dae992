"""What a module keeps in its attributes from one call to the next."""

import operator
import sys
from collections import OrderedDict, deque
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from memplan._tracer.inputs import named_tensors

_DEEPEST = 3  # in containers and objects, below a module's attributes
_PLAIN = {int, float, bool, str, type(None)}
_OF_PYTORCH = set(vars(torch.nn.Module())) - {"_parameters", "_buffers", "_modules"}
_BASES: tuple[Any, ...] = OrderedDict, dict, list, deque


def _values(store: Any) -> Any:
    return dict.values(store) if isinstance(store, dict) else store


def _attributes(value: Any) -> dict[str, Any] | None:
    """Of a helper object, such as a cache. Those of the standard library, such as loggers, are shared with others."""
    is_foreign = type(value).__module__.partition(".")[0] in sys.stdlib_module_names
    if isinstance(value, torch.Tensor | torch.nn.Module) or (is_foreign and type(value) is not SimpleNamespace):
        return None
    return getattr(value, "__dict__", None)


class _Store:
    """A dict, a list or a deque, and what it once held."""

    def __init__(self, name: str, now: Any, *, has_attributes: bool) -> None:
        self.name, self.now, self.has_attributes = name, now, has_attributes
        self.base = next(base for base in _BASES if isinstance(now, base))  # a subclass may be read-only
        self.before = list(self.base.items(now) if isinstance(now, dict) else now)
        self._held = list(_values(now))

    def has_changed(self) -> bool:
        return len(self.now) != len(self._held) or any(map(operator.is_not, _values(self.now), self._held))

    def new_items(self) -> Iterator[tuple[str, Any]]:
        old = set(map(id, self._held))
        for key, value in self.now.items() if isinstance(self.now, dict) else enumerate(self.now):
            if id(value) not in old:
                yield f"{self.name}.{key}".lstrip(".") if self.has_attributes else self.name, value

    def restore(self) -> None:
        self.base.clear(self.now)
        if isinstance(self.now, dict):
            for key, value in self.before:
                self.base.__setitem__(self.now, key, value)
        else:
            self.base.extend(self.now, self.before)


class ModuleState:
    """The attributes as they are now, with the items of the containers and objects among them."""

    def __init__(self, module: Any) -> None:
        self._stores: dict[int, _Store] = {}
        for name, part in module.named_modules():
            self._add_attributes(name, vars(part), 0)
            self._add(name, part._buffers, has_attributes=True)

    def _add(self, name: str, store: Any, *, has_attributes: bool = False) -> None:
        self._stores[id(store)] = _Store(name, store, has_attributes=has_attributes)

    def _add_attributes(self, name: str, attributes: dict[str, Any], depth: int) -> None:
        self._add(name, attributes, has_attributes=True)
        for key, value in attributes.items():
            if key not in _OF_PYTORCH and type(value) not in _PLAIN:
                self._visit(f"{name}.{key}".lstrip("."), value, depth)

    def _visit(self, name: str, value: Any, depth: int) -> None:
        if depth > _DEEPEST or id(value) in self._stores:
            return
        if isinstance(value, _BASES):
            self._add(name, value)
        if isinstance(value, (*_BASES, tuple)):
            for item in _values(value):
                if type(item) not in _PLAIN:
                    self._visit(name, item, depth + 1)
        elif isinstance(attributes := _attributes(value), dict) and id(attributes) not in self._stores:
            self._add_attributes(name, attributes, depth + 1)

    def _changed(self) -> list[_Store]:
        return [store for store in self._stores.values() if store.has_changed()]

    def new_tensors(self) -> list[tuple[str, torch.Tensor]]:
        """Each with the name of the attribute that holds it."""
        items = (item for store in self._changed() for item in store.new_items())
        return [(name, tensor) for name, item in items for _, tensor in named_tensors(item)]

    def new_counts(self) -> list[tuple[dict[str, Any], str]]:
        """The integer attributes that have changed, such as a step or a position in a cache, with their places."""
        return [
            (store.now, key)
            for store in self._changed()
            for key, old in (store.before if store.has_attributes else ())
            if type(old) is int and type(new := store.now.get(key)) in (int, torch.SymInt) and new is not old
        ]

    def grown_dicts(self) -> set[str]:
        stores = (store for store in self._changed() if isinstance(store.now, dict) and not store.has_attributes)
        return {store.name for store in stores if len(store.now) > len(store.before)}

    def fill_deques(self) -> None:
        """Those with a greatest length that get tensors, as they will be after enough calls."""
        for queue in (store.now for store in self._changed() if getattr(store.now, "maxlen", None)):
            while queue and len(queue) < queue.maxlen and named_tensors(queue[-1]):
                queue.append(tree_map_only(torch.Tensor, torch.empty_like, queue[-1]))

    def restore(self) -> None:
        for store in self._changed():
            store.restore()
