"""Finds the ways through a module's code that matter: it is traced again wherever one of its branches turns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from memplan._errors import MemplanError
from memplan._tracer.card import Card
from memplan._tracer.errors import (
    DataDependentError,
    SecondDerivativeError,
    UntraceableError,
    is_deliberate,
    is_limit_of_tracing,
    summary,
)
from memplan._tracer.job import Job
from memplan._tracer.size_branches import at_point, next_cases
from memplan._tracer.trace import Case, Trace, Tracer, Workbench
from memplan._tracer.values import Site
from memplan._tracer.ways import Way, adds_nothing

_MOST_TRACES = 12  # for the branches on data, and for those on sizes in each way
_MOST_REVERSALS = 6  # of checks that raise an error at the first guess


class _ModuleError(UntraceableError):
    """The module's own code raised it, however it was traced."""


@dataclass
class Coverage:
    """Each of its ways may be taken at any shape."""

    ways: list[Way] = field(default_factory=list)
    has_gaps: bool = False  # some branch was never turned
    looping_batch: int = 0  # the least at which the code was seen to loop over the batch

    def note_loop(self, trace: Trace) -> None:
        if "batch" in trace.pinned_dimensions():
            batch = dict(trace.case.point)["batch"]
            self.looping_batch = min(self.looping_batch or batch, batch)


@dataclass(frozen=True)
class _Reversal:
    """`origin` again, with these decisions the other way."""

    origin: Trace
    sites: frozenset[Site]

    def case(self) -> Case:
        return replace(self.origin.case, reversed_sites=self.origin.case.reversed_sites | self.sites)


class Explorer:
    def __init__(self, bench: Workbench, module: Any, job: Job, card: Card) -> None:
        self._bench, self._module, self._job, self._card = bench, module, job, card
        self._takes_a_maximum = False

    def _trace(self, case: Case) -> Trace:
        """An error may come from sizes that are formulas, and only then from a guess at the data."""
        errors: list[tuple[int, Exception]] = []
        for _ in range(_MOST_REVERSALS):
            for attempt in (case, replace(case, symbolic=False))[: 1 + case.symbolic]:
                tracer = Tracer(self._bench, self._module, self._job, self._card, attempt)
                try:
                    return tracer.run()
                except DataDependentError:
                    if tracer.values.reading_files <= self._bench.converting_files:
                        raise
                    self._bench.converting_files |= tracer.values.reading_files
                    return self._trace(case)
                except MemplanError:
                    raise
                except SecondDerivativeError:
                    return self._trace(replace(case, fuses=False))
                except Exception as error:  # the module's code may raise anything
                    if not attempt.symbolic and is_limit_of_tracing(error):
                        raise UntraceableError(summary(error)) from error
                    errors += [(tracer.progress(), error)] * (not attempt.symbolic)
                finally:
                    self._takes_a_maximum |= tracer.values.takes_a_maximum
            site = tracer.values.last_decision
            if site is None or site in case.reversed_sites:
                break
            case = replace(case, reversed_sites=case.reversed_sites | {site})
        _, furthest = max(errors, key=lambda entry: entry[0])
        raise _ModuleError(summary(furthest)) from furthest

    def _try(self, case: Case, failure: type[UntraceableError] = _ModuleError) -> Trace | None:
        """Where the module's code raises an error, it takes no memory."""
        try:
            return self._trace(case)
        except failure:
            return None

    def _start(self, case: Case) -> Trace:
        """`lengths.max()` is taken for a dimension, where the code runs with that and fails with one more."""
        try:
            return self._trace(case)
        except UntraceableError:
            for name in (name for name, _ in case.point if name != "batch" and self._takes_a_maximum):
                trace = self._try(replace(case, longest=(name, 0)), UntraceableError)
                if trace and not self._try(replace(trace.case, longest=(name, 1)), UntraceableError):
                    return trace
            raise

    def cover(self, first: Case, others: Sequence[Case]) -> Coverage:
        """`others` are traced in any case. Raises UntraceableError."""
        coverage, start = Coverage(), self._start(first)
        usual, traces = self._turn_size_branches(coverage, start, others)
        coverage.ways.append(usual)
        self._turn_data_branches(coverage, traces, others)
        self._add_unpadded(coverage)
        return coverage

    def repeat(self, known: Coverage, changes: Mapping[str, int]) -> Coverage:
        """The same ways through, under another job or at another batch."""

        def moved(trace: Trace) -> Case:
            return at_point(trace.case, {**dict(trace.case.point), **changes})

        coverage = Coverage([], known.has_gaps, changes.get("batch", known.looping_batch))
        for way in known.ways:
            if not way.main.case.padded:
                continue
            cases = [moved(old) for old in way.elsewhere]
            if changes and "batch" not in way.main.pinned_dimensions():
                # Only some batches loop. The others keep their own traces.
                cases = [old.case for old in way.traces() if "batch" not in old.pinned_dimensions()]
            coverage.ways.append(Way(self._trace(moved(way.main)), [self._trace(case) for case in cases]))
            coverage.note_loop(coverage.ways[-1].main)
        self._add_unpadded(coverage)
        return coverage

    def _add_unpadded(self, coverage: Coverage) -> None:
        usual = coverage.ways[0]
        if usual.main.padding_saves and any(x.is_padding_mask() for x in self._bench.subject.inputs.tensors()):
            trace = self._try(replace(usual.main.case, padded=False))
            if trace and Way(trace).may_outweigh(Way(usual.main)):
                coverage.ways.append(Way(trace))

    def _turn_size_branches(self, coverage: Coverage, start: Trace, first: Sequence[Case]) -> tuple[Way, list[Trace]]:
        """The way of `start`, and every trace that was made for it."""
        way, traces, tried = Way(start), [start], {start.case.point}
        queue = [replace(start.case, point=case.point) for case in first]
        coverage.note_loop(start)
        for _ in range(_MOST_TRACES):
            queue = [case for case in queue if case.point not in tried] or next_cases(self._bench, traces, tried)
            if not queue:
                return way, traces
            tried.add(queue[0].point)
            if (trace := self._try(queue.pop(0))) is None:
                continue
            traces.append(trace)
            coverage.note_loop(trace)
            if not (trace.pinned_dimensions() | way.main.pinned_dimensions()) - {"batch"}:
                way.elsewhere += [trace] * way.needs(trace)
            elif max(trace.peaks({})) > max(way.main.peaks({})):
                way.main = trace  # its fixed sizes say nothing of other shapes, so the heaviest stands for all
        coverage.has_gaps |= bool(next_cases(self._bench, traces, tried))
        return way, traces

    def _turn_data_branches(self, coverage: Coverage, traces: list[Trace], others: Sequence[Case]) -> None:
        """Each decision is reversed alone, and then with the others that added something."""
        usual, start = coverage.ways[0], traces[0]
        met: set[Site] = set()
        alone: list[_Reversal] = []
        together: list[_Reversal] = []
        telling: list[frozenset[Site]] = []

        def meet(found: Sequence[Trace], repeated: Sequence[Trace] = ()) -> None:
            for trace in found:
                is_repeated = any(trace is other for other in repeated)
                known = trace.case.reversed_sites | (set() if is_repeated else met)
                sites = [site for site in trace.decisions if site not in known]
                alone.extend(_Reversal(trace, frozenset([site])) for site in sites)
                met.update(sites)

        meet(traces, usual.traces())
        for _ in range(_MOST_TRACES):
            if not alone and not together:
                return
            # The widest combination is the likeliest to be the heaviest.
            together.sort(key=lambda reversal: -len(reversal.sites))
            reversal = (alone or together).pop(0)
            try:
                trace = self._trace(reversal.case())
            except _ModuleError as error:
                coverage.has_gaps |= not is_deliberate(error.__cause__ or error)
                continue
            sites = trace.case.reversed_sites - start.case.reversed_sites
            if adds_nothing(trace, reversal.origin) or sites in telling:
                meet([trace])
                continue
            at_start = trace
            if trace.case.point != start.case.point:
                at_start = self._try(replace(trace.case, point=start.case.point)) or trace
            way, found = self._turn_size_branches(coverage, at_start, [*others, trace.case])
            if way.may_outweigh(usual):
                coverage.ways.append(way)
            meet(found)
            planned = {sites, *telling, *(each.sites for each in together)}
            together += [
                _Reversal(start, both)
                for both in dict.fromkeys(sites | each for each in telling)
                if both not in planned and len({place for place, _ in both}) == len(both)
            ]
            telling.append(sites)
        coverage.has_gaps |= bool(alone or together)
