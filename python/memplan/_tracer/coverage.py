"""Finds the ways through a module's code that matter: it is traced again wherever one of its branches turns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy

from memplan._errors import MemplanError
from memplan._tracer.card import Card
from memplan._tracer.errors import UntraceableError, summary
from memplan._tracer.formulas import Formula, Span, tabulate
from memplan._tracer.job import Job
from memplan._tracer.trace import Case, Trace, Tracer, Workbench

_MOST_TRACES = 12  # for the branches on sizes, and again for those on data
_MOST_REVERSALS = 6  # of checks that raise an error at the first guess
_VALUES_ON_A_LINE, _VALUES_ON_A_SIDE = 1 << 20, 1 << 9
# Another way through is kept where its peak differs by more than one part in this many.
_LEAST_DIFFERENCE = 50


@dataclass
class Coverage:
    """`main` holds wherever none of `elsewhere` does. Each of `besides` may happen at any shape."""

    main: Trace
    elsewhere: list[Trace] = field(default_factory=list)
    besides: list[Trace] = field(default_factory=list)
    has_gaps: bool = False  # some branch was never turned
    looping_batch: int = 0  # the least at which the code was seen to loop over the batch

    def note_loop(self, trace: Trace) -> None:
        if "batch" in trace.pinned_dimensions():
            batch = dict(trace.case.point)["batch"]
            self.looping_batch = min(self.looping_batch or batch, batch)


def conditions_of(trace: Trace) -> list[Formula]:
    """PyTorch's own choices are the general ones at a large shape, so only those count that a larger one turns."""
    choices = [choice for choice in trace.choices if choice.dimensions & trace.open_ended]
    larger = {
        name: numpy.array([min(size + (name == "batch"), trace.spans[name][1]), trace.spans[name][1]])
        for name, size in trace.case.point
    }
    failing = [choice for choice, row in zip(choices, tabulate(choices, larger), strict=True) if not row.all()]
    return sorted({*trace.branches, *failing}, key=lambda formula: formula.serial)


def _values(span: Span, count: int) -> Any:
    return numpy.unique(numpy.linspace(*span, min(count, span[1] - span[0] + 1)).round().astype(numpy.int64))


def _at(case: Case, point: Mapping[str, Any]) -> Case:
    return replace(case, point=tuple((name, int(point[name])) for name, _ in case.point))


class Explorer:
    def __init__(self, bench: Workbench, module: Any, job: Job, card: Card) -> None:
        self._bench, self._module, self._job, self._card = bench, module, job, card

    def trace(self, case: Case) -> Trace:
        """Raises UntraceableError, with the first cause."""
        first: Exception | None = None
        for attempt in (case, replace(case, symbolic=False))[: 1 + case.symbolic]:
            for _ in range(_MOST_REVERSALS):
                tracer = Tracer(self._bench, self._module, self._job, self._card, attempt)
                try:
                    return tracer.run()
                except MemplanError:
                    raise
                except Exception as error:  # the module's code may raise anything
                    first = error if first is None or not attempt.symbolic else first
                site = tracer.values.last_decision
                if site is None or site in attempt.reversed_sites:
                    break
                attempt = replace(attempt, reversed_sites=attempt.reversed_sites | {site})
        assert first is not None
        raise UntraceableError(summary(first)) from first

    def _try(self, case: Case) -> Trace | None:
        """Where the module's code raises an error, it takes no memory."""
        try:
            return Tracer(self._bench, self._module, self._job, self._card, case).run()
        except UntraceableError:
            raise
        except Exception:
            return None

    def cover(self, first: Case, others: Sequence[Case]) -> Coverage:
        """`others` are traced in any case."""
        coverage = Coverage(self.trace(first))
        coverage.note_loop(coverage.main)
        self._turn_branches(coverage, [replace(coverage.main.case, point=case.point) for case in others])
        main = coverage.main
        cases = [replace(main.case, reversed_sites=main.case.reversed_sites ^ {site}) for site in main.decisions]
        coverage.has_gaps |= len(cases) > _MOST_TRACES
        for case in cases[:_MOST_TRACES]:
            self._add_if_heavier(coverage, case)
        self._add_unpadded(coverage)
        return coverage

    def repeat(self, known: Coverage, changes: Mapping[str, int]) -> Coverage:
        """The same ways through, under another job or at another batch."""

        def moved(trace: Trace) -> Case:
            return _at(trace.case, {**dict(trace.case.point), **changes})

        cases = [moved(old) for old in known.elsewhere]
        if changes and "batch" not in known.main.pinned_dimensions():
            # Only some batches loop. The others keep their own traces.
            cases = [old.case for old in (known.main, *known.elsewhere) if "batch" not in old.pinned_dimensions()]
        elsewhere = [trace for case in cases if (trace := self._try(case))]
        besides = [trace for old in known.besides if old.case.padded and (trace := self._try(moved(old)))]
        coverage = Coverage(self.trace(moved(known.main)), elsewhere, besides, known.has_gaps)
        coverage.looping_batch = changes.get("batch", known.looping_batch)
        coverage.note_loop(coverage.main)
        self._add_unpadded(coverage)
        return coverage

    def _add_unpadded(self, coverage: Coverage) -> None:
        if coverage.main.padding_saves and any(x.is_padding_mask() for x in self._bench.subject.inputs.tensors()):
            self._add_if_heavier(coverage, replace(coverage.main.case, padded=False))

    def _add_if_heavier(self, coverage: Coverage, case: Case) -> None:
        if (trace := self._try(case)) and max(_gains(trace, coverage.main)) > 0:
            coverage.besides.append(trace)

    def _turn_branches(self, coverage: Coverage, queue: list[Case]) -> None:
        traces, tried = [coverage.main], {coverage.main.case.point}
        for _ in range(_MOST_TRACES):
            queue = [case for case in queue if case.point not in tried] or self._next_cases(traces, tried)
            if not queue:
                return
            case = queue.pop(0)
            tried.add(case.point)
            # An error may come from the formulas, and not from the shape.
            if (trace := self._try(case) or self._try(replace(case, symbolic=False))) is None:
                continue
            traces.append(trace)
            coverage.note_loop(trace)
            if not (trace.pinned_dimensions() | coverage.main.pinned_dimensions()) - {"batch"}:
                coverage.elsewhere += [trace] * any(_gains(trace, coverage.main))
            elif max(trace.peaks({})) > max(coverage.main.peaks({})):
                coverage.main = trace  # its fixed sizes say nothing of other shapes, so the heaviest stands for all
        coverage.has_gaps = bool(self._next_cases(traces, tried))

    def _next_cases(self, traces: list[Trace], tried: set[Any]) -> list[Case]:
        heavier = [
            case for trace in traces if (case := self._where_pinned_sizes_peak(trace)) and case.point not in tried
        ]
        turned = self._where_branches_turn(traces, tried)
        return heavier[:1] or ([turned] if turned and turned.point not in tried else [])

    def _free_dimensions(self, trace: Trace) -> list[str]:
        fixed = trace.pinned_dimensions() & {"batch"}
        return [name for name, (low, high) in self._bench.spans.items() if low < high and name not in fixed]

    def _where_pinned_sizes_peak(self, trace: Trace) -> Case | None:
        """An image that is resized by its shorter side is not largest where both sides are."""
        pinned = [formula for formula in trace.pinned if formula.dimensions - {"batch"}]
        names = sorted(trace.pinned_dimensions() - {"batch"})
        if len(names) != 2:
            return None
        sides = numpy.meshgrid(*(_values(self._bench.spans[name], _VALUES_ON_A_SIDE) for name in names))
        grid = {**dict(trace.case.point), **{name: side.ravel() for name, side in zip(names, sides, strict=True)}}
        weight = numpy.log(numpy.maximum(tabulate(pinned, grid), 1)).sum(0)
        weight *= tabulate(list(trace.branches), grid).all(0)
        here = sum(numpy.log(max(formula.value, 1)) for formula in pinned)
        best = weight.argmax()
        if weight[best] <= here + len(pinned) / _LEAST_DIFFERENCE:
            return None
        return _at(trace.case, {**grid, **{name: grid[name][best] for name in names}})

    def _where_branches_turn(self, traces: list[Trace], tried: set[Any]) -> Case | None:
        """From a traced point, one dimension after another moves to where most branches turn that none has yet."""
        visited = {name: numpy.array([dict(point)[name] for point in tried]) for name in self._bench.spans}
        for trace in traces:
            conditions = conditions_of(trace)
            unturned = [c for c, row in zip(conditions, tabulate(conditions, visited), strict=True) if row.all()]
            point: dict[str, Any] = dict(trace.case.point)
            for name in self._free_dimensions(trace) if unturned else ():
                if any(name in condition.dimensions for condition in unturned):
                    low, high = self._bench.spans[name]
                    if name == "seq" and self._bench.subject.context:
                        low = max(low, 2)  # each attention of Transformers branches on one token, only to skip its mask
                    # Lengths past the job's own serve advice, which a trace of a fixed length cannot give.
                    is_past = name == "seq" and name in traces[0].pinned_dimensions()
                    values = _values((low, dict(traces[0].case.point)[name] if is_past else high), _VALUES_ON_A_LINE)
                    # The nearest such value keeps the shape as heavy as it can be, and the batch a likely one.
                    values = values[numpy.argsort(abs(values - point[name]), kind="stable")]
                    point[name] = values[tabulate(unturned, {**point, name: values}).sum(0).argmin()]
            if point != dict(trace.case.point):
                return _at(trace.case, point)
        return None


def _gains(trace: Trace, main: Trace) -> list[int]:
    """For each pass: 1 where `trace` takes clearly more than `main` gives for its shape, and -1 where far less."""
    point, heaviest = dict(trace.case.point), max(main.peaks({}))
    return [
        ((own - given) * _LEAST_DIFFERENCE > own) - ((given - own) * _LEAST_DIFFERENCE > heaviest)
        for own, given in zip(trace.peaks(point), main.peaks(point), strict=True)
    ]
