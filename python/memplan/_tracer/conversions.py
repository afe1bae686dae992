"""`int` and `float` give only plain numbers, so these stand in for them where code converts its data."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any
from unittest import mock

import torch

from memplan._tracer.symbolic import is_unknown_number


class _Conversion(type):
    """Of a class that passes for its base, a built-in type."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and isinstance(args[0], torch.Tensor):
            args = (args[0].item(),)
        if args and is_unknown_number(args[0]):
            return torch.sym_int(args[0]) if cls.__base__ is int else torch.sym_float(args[0])
        return cls.__bases__[0](*args, **kwargs)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, cls.__bases__)


@contextlib.contextmanager
def conversions_replaced(files: Iterable[Any]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for file in files:
            for kind in (kind for kind in (int, float) if not hasattr(file, kind.__name__)):
                stand_in = _Conversion(kind.__name__, (kind,), {})
                stack.enter_context(mock.patch.object(file, kind.__name__, stand_in, create=True))
        yield
