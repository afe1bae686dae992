"""Finds the names by which a module's code reaches the random generators of Python and NumPy."""

import contextlib
import random
import sys
from collections.abc import Callable, Iterator
from types import BuiltinMethodType, MethodType
from typing import Any
from unittest import mock

import numpy
import torch

Replace = Callable[[Callable[..., Any]], Callable[..., Any]]  # gives what stands in for a generator's method

_GENERATORS = random.Random, numpy.random.RandomState, numpy.random.Generator


def _is_method(value: Any) -> bool:
    return type(value) in (MethodType, BuiltinMethodType) and isinstance(value.__self__, _GENERATORS)


class _Generator:
    """NumPy's own take no new attributes."""

    def __init__(self, real: Any, replace: Replace) -> None:
        self._real, self._replace = real, replace

    def __getattribute__(self, name: str) -> Any:
        own = object.__getattribute__(self, "__dict__")
        value = getattr(own["_real"], name)
        return own["_replace"](value) if _is_method(value) else value


def _namespaces(module: torch.nn.Module) -> list[Any]:
    """The libraries, the module's parts, and the files of the packages that these come from."""
    parts = list(module.modules())
    packages = {type(part).__module__.partition(".")[0] for part in parts} - {"torch"}
    files = [file for name, file in list(sys.modules.items()) if name.partition(".")[0] in packages]
    return [random, numpy.random, *parts, *files]


@contextlib.contextmanager
def draws_replaced(module: torch.nn.Module, replace: Replace) -> Iterator[None]:
    make = numpy.random.default_rng

    def stand_in(value: Any) -> Any:
        if value is make:
            return lambda *args, **kwargs: _Generator(make(*args, **kwargs), replace)
        if issubclass(type(value), _GENERATORS):
            return _Generator(value, replace)
        return replace(value) if _is_method(value) else value

    with contextlib.ExitStack() as stack:
        for owner in _namespaces(module):
            for name, value in list(getattr(owner, "__dict__", {}).items()):
                if (other := stand_in(value)) is not value:
                    stack.enter_context(mock.patch.object(owner, name, other))
        yield
