"""The shapes at which a module is worth tracing again."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy

from memplan._tracer.formulas import Span, tabulate
from memplan._tracer.trace import Case, Trace, Workbench
from memplan._tracer.ways import LEAST_DIFFERENCE, conditions_of

_VALUES_ON_A_LINE, _VALUES_ON_A_SIDE = 1 << 20, 1 << 9


def _values(span: Span, count: int) -> Any:
    return numpy.unique(numpy.linspace(*span, min(count, span[1] - span[0] + 1)).round().astype(numpy.int64))


def at_point(case: Case, point: Mapping[str, Any]) -> Case:
    return replace(case, point=tuple((name, int(point[name])) for name, _ in case.point))


def next_cases(bench: Workbench, traces: list[Trace], tried: set[Any]) -> list[Case]:
    heavier = [case for trace in traces if (case := _where_pinned_sizes_peak(bench, trace)) and case.point not in tried]
    turned = _where_branches_turn(bench, traces, tried)
    return heavier[:1] or ([turned] if turned and turned.point not in tried else [])


def _free_dimensions(bench: Workbench, trace: Trace) -> list[str]:
    fixed = trace.pinned_dimensions() & {"batch"}
    return [name for name, (low, high) in bench.spans.items() if low < high and name not in fixed]


def _where_pinned_sizes_peak(bench: Workbench, trace: Trace) -> Case | None:
    """An image that is resized by its shorter side is not largest where both sides are."""
    pinned = [formula for formula in trace.pinned if formula.dimensions - {"batch"}]
    names = sorted(trace.pinned_dimensions() - {"batch"})
    if len(names) != 2:
        return None
    sides = numpy.meshgrid(*(_values(bench.spans[name], _VALUES_ON_A_SIDE) for name in names))
    grid = {**dict(trace.case.point), **{name: side.ravel() for name, side in zip(names, sides, strict=True)}}
    weight = numpy.log(numpy.maximum(tabulate(pinned, grid), 1)).sum(0)
    weight *= tabulate(list(trace.branches), grid).all(0)
    here = sum(numpy.log(max(formula.value, 1)) for formula in pinned)
    best = weight.argmax()
    if weight[best] <= here + len(pinned) / LEAST_DIFFERENCE:
        return None
    return at_point(trace.case, {**grid, **{name: grid[name][best] for name in names}})


def _where_branches_turn(bench: Workbench, traces: list[Trace], tried: set[Any]) -> Case | None:
    """From a traced point, one dimension after another moves to where most branches turn that none has yet."""
    visited = {name: numpy.array([dict(point)[name] for point in tried]) for name in bench.spans}
    for trace in traces:
        conditions = conditions_of(trace)
        unturned = [c for c, row in zip(conditions, tabulate(conditions, visited), strict=True) if row.all()]
        point: dict[str, Any] = dict(trace.case.point)
        for name in _free_dimensions(bench, trace) if unturned else ():
            if any(name in condition.dimensions for condition in unturned):
                low, high = bench.spans[name]
                if name == "seq" and bench.subject.context:
                    low = max(low, 2)  # each attention of Transformers branches on one token, only to skip its mask
                # Lengths past the job's own serve advice, which a trace of a fixed length cannot give.
                is_past = name == "seq" and name in traces[0].pinned_dimensions()
                values = _values((low, dict(traces[0].case.point)[name] if is_past else high), _VALUES_ON_A_LINE)
                # The nearest such value keeps the shape as heavy as it can be, and the batch a likely one.
                values = values[numpy.argsort(abs(values - point[name]), kind="stable")]
                point[name] = values[tabulate(unturned, {**point, name: values}).sum(0).argmin()]
        if point != dict(trace.case.point):
            return at_point(trace.case, point)
    return None
