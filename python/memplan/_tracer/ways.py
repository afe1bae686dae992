"""Traces that together stand for a module at every shape, and how they compare."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy

from memplan._tracer.formulas import Formula, tabulate
from memplan._tracer.trace import Trace

# Two traces differ where they are more than one part in this many apart.
LEAST_DIFFERENCE = 50
# A trace is of a small batch, at which tensors of a fixed size can hide those that grow.
_LARGER_BATCHES = 32, 4096


def conditions_of(trace: Trace) -> list[Formula]:
    """PyTorch's own choices are the general ones at a large shape, so only those count that a larger one turns."""
    choices = [choice for choice in trace.choices if choice.dimensions & trace.open_ended]
    larger = {
        name: numpy.array([min(size + (name == "batch"), trace.spans[name][1]), trace.spans[name][1]])
        for name, size in trace.case.point
    }
    failing = [choice for choice, row in zip(choices, tabulate(choices, larger), strict=True) if not row.all()]
    return sorted({*trace.branches, *failing}, key=lambda formula: formula.serial)


def _with_larger_batches(trace: Trace) -> Iterator[dict[str, int]]:
    point = dict(trace.case.point)
    yield point
    if "batch" in trace.open_ended:
        for batch in _LARGER_BATCHES:
            yield {**point, "batch": min(max(batch, point["batch"]), trace.spans["batch"][1])}


def _holds(trace: Trace, point: Mapping[str, int]) -> bool:
    known: dict[Formula, Any] = {}
    return all(condition.at(point, known) for condition in conditions_of(trace))


def _exceeds(own: int, given: int, scale: int) -> bool:
    return (own - given) * LEAST_DIFFERENCE > scale


@dataclass
class Way:
    """One outcome of the branches on data. `main` holds wherever none of `elsewhere` does."""

    main: Trace
    elsewhere: list[Trace] = field(default_factory=list)

    def traces(self) -> list[Trace]:
        return [self.main, *self.elsewhere]

    def peaks(self, point: Mapping[str, int]) -> list[int]:
        return next((trace for trace in self.elsewhere if _holds(trace, point)), self.main).peaks(point)

    def pinned_dimensions(self) -> set[str]:
        return {name for trace in self.traces() for name in trace.pinned_dimensions()}

    def needs(self, trace: Trace) -> bool:
        """Whether a pass of `trace` takes clearly more than `main` gives for its shapes, or far less."""
        for point in _with_larger_batches(trace):
            if not _holds(trace, point):
                continue
            heaviest = max(self.main.peaks({} if point == dict(trace.case.point) else {"batch": point["batch"]}))
            for own, given in zip(trace.peaks(point), self.main.peaks(point), strict=True):
                if _exceeds(own, given, own) or _exceeds(given, own, heaviest):
                    return True
        return False

    def may_outweigh(self, other: "Way") -> bool:
        if "batch" in self.pinned_dimensions() - other.pinned_dimensions():
            return True  # its traces say nothing of a larger batch
        return any(
            _exceeds(own, given, own)
            for trace in (*self.traces(), *other.traces())
            for point in _with_larger_batches(trace)
            for own, given in zip(self.peaks(point), other.peaks(point), strict=True)
        )


def _allocations(trace: Trace, point: Mapping[str, int]) -> Counter[int]:
    known: dict[Formula, Any] = {}
    return Counter(event[1].at(point, known) for events in trace.passes for event in events if event[0] == "allocate")


def adds_nothing(trace: Trace, origin: Trace) -> bool:
    """For two traces of one shape. So it is with a branch that prints a warning, or drops a layer."""
    if trace.pinned_dimensions() - origin.pinned_dimensions() or trace.branches - origin.branches:
        return False
    for point in _with_larger_batches(trace):
        added, peaks = _allocations(trace, point) - _allocations(origin, point), origin.peaks(point)
        rise = max(own - given for own, given in zip(trace.peaks(point), peaks, strict=True))
        if _exceeds(max(sum(added.elements()), rise), 0, max(peaks)):
            return False
    return True
