"""A single random number that the module's code draws on the host is a decision: its greatest value, or its least."""

import contextlib
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import numpy
import torch

from memplan._tracer.values import Site, Values, call_site

TORCH_DRAWS = ("rand", "uniform_", "randint")
# Code that draws until it meets a new number would never end.
_MOST_DRAWS_AT_A_SITE = 256

Ends = tuple[Any, Any]


def _between(low: float = 0, high: float = 1) -> Ends:
    return low + (high - low) / 1000, high - (high - low) / 1000


def _among(choices: Any) -> Ends:
    choices = range(choices) if isinstance(choices, int) else choices
    are_numbers = not isinstance(choices, range) and all(isinstance(each, int | float) for each in choices)
    return (min(choices), max(choices)) if are_numbers else (choices[0], choices[-1])


def _below(low: int, high: int | None = None) -> Ends:
    return (0, low - 1) if high is None else (low, high - 1)


# Each takes only the arguments of a call that draws one number.
_ENDS: dict[Any, dict[str, Callable[..., Ends]]] = {
    random: {
        "random": lambda: _between(),
        "uniform": _between,
        "randint": lambda low, high: (low, high),
        "randrange": lambda *bounds: _among(range(*bounds)),
        "choice": _among,
    },
    numpy.random: {
        "random": lambda: _between(),
        "rand": lambda: _between(),
        "uniform": _between,
        "randint": _below,
        "choice": _among,
    },
}


class Draws:
    def __init__(self, values: Values) -> None:
        self._values = values
        self._counts: Counter[Site] = Counter()

    def _pick(self, ends: Callable[[], Ends], real: Callable[[], Any]) -> Any:
        site = call_site()
        self._counts[site] += 1
        if self._counts[site] > _MOST_DRAWS_AT_A_SITE:
            return real()
        try:
            least, greatest = ends()
        except (TypeError, ValueError, IndexError):
            return real()
        return greatest if least is greatest or self._values.decide(True) else least

    def _in_place_of(self, draw: Callable[..., Any], ends: Callable[..., Ends]) -> Callable[..., Any]:
        return lambda *args, **kwargs: self._pick(lambda: ends(*args, **kwargs), lambda: draw(*args, **kwargs))

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for library, draws in _ENDS.items():
                stand_ins: Any = {name: self._in_place_of(getattr(library, name), ends) for name, ends in draws.items()}
                stack.enter_context(mock.patch.multiple(library, **stand_ins))
            yield

    def settle(self, name: str, args: Sequence[Any], drawn: torch.Tensor) -> torch.Tensor:
        """For the result of one of TORCH_DRAWS."""
        if drawn.is_meta or drawn.numel() != 1:
            return drawn
        bounds: list[Any] = [number for number in args if isinstance(number, int | float)]
        ends = {"rand": _between, "uniform_": lambda: _between(*bounds), "randint": lambda: _below(*bounds)}[name]
        return drawn.fill_(self._pick(ends, drawn.item))
