"""A single random number that the module's code draws on the host is a decision among the values that matter."""

import contextlib
import math
import random
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import Any
from unittest import mock

import numpy
import torch

from memplan._tracer.callers import Place, calling_place
from memplan._tracer.generators import draws_replaced
from memplan._tracer.values import Values

# Code that draws until it meets a new number would never end.
_MOST_DRAWS_AT_A_PLACE = 256
# So few numbers may name kinds of work, and more are sizes.
_MOST_KINDS = 4
# Those from 0 on may be places in a list.
_MOST_PLACES = 12
_MOST_DEVIATIONS = 4

Candidates = Callable[..., Sequence[Any]]  # from a draw's arguments; the likeliest to be heavy comes first


def _between(low: float = 0, high: float = 1, *_: object, **__: object) -> Sequence[float]:
    return high - (high - low) / 1000, low + (high - low) / 1000


def _weight(choice: Any) -> Any:
    """Of a number or a shape; else None."""
    parts = choice if isinstance(choice, tuple | list) else [choice]
    return math.prod(parts) if all(isinstance(part, Real) for part in parts) else None


def _among(a: Any, *_: object, **__: object) -> Sequence[Any]:
    choices = range(int(a)) if isinstance(a, Integral) else a
    if isinstance(choices, range) and choices[0] == 0 and len(choices) <= _MOST_PLACES:
        return choices[::-1]
    if isinstance(choices, range) and len(choices) > _MOST_KINDS:
        return sorted((choices[0], choices[-1]), reverse=True)
    if any(_weight(choice) is None for choice in choices):
        return list({id(choice): choice for choice in choices}.values())
    ranked = sorted({repr(choice): choice for choice in choices}.values(), key=_weight, reverse=True)
    return ranked if len(ranked) <= _MOST_KINDS else (ranked[0], ranked[-1])


def _below(low: int, high: int | None = None, *_: object, **__: object) -> Sequence[int]:
    return _among(range(low) if high is None else range(low, high))


def _integers(low: int, high: int | None = None, *_: object, endpoint: bool = False, **__: object) -> Sequence[int]:
    return _below(low + endpoint) if high is None else _below(low, high + endpoint)


def _torch_below(*args: Any, **kwargs: Any) -> Sequence[int]:
    return _below(*(int(x) for x in (*args, kwargs.get("low"), kwargs.get("high")) if isinstance(x, Integral)))


def _fraction(*_: object, **__: object) -> Sequence[float]:
    return _between()


def _bell(middle: float = 0, spread: float = 1, *_: object, **named: float) -> Sequence[float]:
    middle, spread = named.get("loc", named.get("mu", middle)), named.get("scale", named.get("sigma", spread))
    return middle + _MOST_DEVIATIONS * spread, middle - _MOST_DEVIATIONS * spread


def _coin(*_: object, **__: object) -> Sequence[int]:
    return 1, 0


_PYTHON_DRAWS: dict[str, Candidates] = {
    **dict.fromkeys(("random", "betavariate"), _fraction),
    **dict.fromkeys(("gauss", "normalvariate"), _bell),
    "uniform": lambda a, b: _between(a, b),
    "randint": lambda a, b: _below(a, b + 1),
    "randrange": lambda start, stop=None, step=1: _among(start if stop is None else range(start, stop, step)),
    "choice": lambda seq: _among(seq),
    "choices": lambda population, *_, **__: _among(population),
    "sample": lambda population, *_, **__: _among(population),
}
_NUMPY_DRAWS: dict[str, Candidates] = {
    **dict.fromkeys(("random", "rand", "random_sample", "beta"), _fraction),
    "normal": _bell,
    "uniform": _between,
    "randint": _below,
    "integers": _integers,
    "choice": _among,
    "binomial": lambda n, *_, **__: _among(n + 1),
}
_GIVE_LISTS = "choices", "sample"
TORCH_DRAWS: dict[str, Candidates] = {
    "rand": _fraction,
    "uniform_": lambda _, *bounds, **named: _between(*bounds) if bounds else _between(high=named.get("to", 1)),
    "randint": _torch_below,
    "bernoulli": _coin,
    "bernoulli_": _coin,
    "multinomial": lambda input, *_, **__: _among(input.shape[-1]),
}


class Draws:
    def __init__(self, values: Values) -> None:
        self._values = values
        self._counts: Counter[Place] = Counter()
        self._thread: int | None = None  # other threads, and code that keeps a stand-in, draw as ever

    def start_call(self) -> None:
        self._counts.clear()

    def _pick(self, candidates: Callable[[], Sequence[Any]], drawn: Any) -> Any:
        place = calling_place()
        self._counts[place] += 1
        if self._counts[place] > _MOST_DRAWS_AT_A_PLACE:
            return drawn
        first, *others = candidates()
        return next((other for turn, other in enumerate(others) if self._values.decide(False, turn)), first)

    def _in_place_of(self, real: Callable[..., Any]) -> Callable[..., Any]:
        name, is_pythons = real.__name__, isinstance(getattr(real, "__self__", None), random.Random)
        candidates = (_PYTHON_DRAWS if is_pythons else _NUMPY_DRAWS).get(name)
        if not candidates:
            return real

        def draw(*args: Any, **kwargs: Any) -> Any:
            drawn = real(*args, **kwargs)
            count = numpy.size(drawn) if not is_pythons else len(drawn) if name in _GIVE_LISTS else 1
            if self._thread != threading.get_ident() or count != 1:
                return drawn
            if name in _GIVE_LISTS:
                return [self._pick(lambda: candidates(*args, **kwargs), drawn[0])]
            picked = self._pick(lambda: candidates(*args, **kwargs), drawn)
            if not is_pythons and isinstance(drawn, numpy.ndarray):
                return numpy.reshape(picked, drawn.shape)
            return numpy.array(picked)[()] if isinstance(drawn, numpy.generic) else picked

        return draw

    @contextlib.contextmanager
    def installed(self, module: torch.nn.Module) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(mock.patch.object(self, "_thread", threading.get_ident()))
            stack.enter_context(draws_replaced(module, self._in_place_of))
            yield

    def settle(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any], drawn: torch.Tensor) -> torch.Tensor:
        """For the result of one of TORCH_DRAWS."""
        if drawn.is_meta or drawn.numel() != 1:
            return drawn
        return drawn.fill_(self._pick(lambda: TORCH_DRAWS[name](*args, **kwargs), drawn.item()))
