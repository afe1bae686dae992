"""Integer formulas over a model's dimensions. They are interned, so equal forms are one object.

A product is never expanded, so that a division can cancel its factors and the engine can bound it exactly.
"""

import functools
import math
import operator
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy

Span = tuple[int, int]  # both ends included

# What each kind of formula does with the values of its parts, which may be arrays.
_APPLY: dict[str, Any] = {
    "product": lambda *factors: functools.reduce(operator.mul, factors),
    "div": lambda a, b: a // (b + (b == 0)),
    "min": lambda a, b: b + (a - b) * (a < b),
    "max": lambda a, b: b + (a - b) * (a > b),
    "negative": lambda a: (a < 0) * 1,
    "zero": lambda a: (a == 0) * 1,
}


class Formula:
    """A sum has `weights` for its `parts`, and a `constant`. A condition is a formula that is 0 or 1."""

    __slots__ = ("constant", "dimensions", "kind", "parts", "serial", "span", "value", "weights")

    def __init__(self, kind: str, parts: tuple["Formula", ...], weights: tuple[int, ...], constant: int) -> None:
        self.kind, self.parts, self.weights, self.constant = kind, parts, weights, constant
        self.dimensions: frozenset[str] = frozenset().union(*(part.dimensions for part in parts))
        self.serial = 0
        self.value = 0  # at the point that is traced
        self.span: Span = (0, 0)

    def applied_to(self, values: Sequence[Any]) -> Any:
        if self.kind == "sum":
            return sum(map(operator.mul, self.weights, values), self.constant)
        return _APPLY[self.kind](*values)

    def at(self, point: Mapping[str, Any], known: dict["Formula", Any]) -> Any:
        """`point` may hold arrays. `known` keeps the values of shared parts."""
        if self not in known:
            if self.kind == "dim":
                known[self] = point.get(min(self.dimensions), self.value)
            else:
                known[self] = self.applied_to([part.at(point, known) for part in self.parts])
        return known[self]


def _span_of(formula: Formula) -> Span:
    spans = [part.span for part in formula.parts]
    if formula.kind == "sum":
        ends = [sorted(weight * end for end in span) for weight, span in zip(formula.weights, spans, strict=True)]
        return formula.constant + sum(low for low, _ in ends), formula.constant + sum(high for _, high in ends)
    if formula.kind in ("negative", "zero"):
        return 0, 1
    if formula.kind == "div" and spans[1][0] < 1:
        most = max(map(abs, spans[0]))
        return -most, most
    result = spans[0]
    for span in spans[1:]:
        corners = [_APPLY[formula.kind](a, b) for a in result for b in span]
        result = min(corners), max(corners)
    return result


def _by_serial(formula: Formula) -> int:
    return formula.serial


class Formulas:
    """Every function simplifies by the dimensions' spans, so a formula holds only within those."""

    def __init__(self) -> None:
        self._interned: dict[object, Formula] = {}

    def _make(
        self, kind: str, parts: tuple[Formula, ...] = (), weights: tuple[int, ...] = (), constant: int = 0
    ) -> Formula:
        key = kind, parts, weights, constant
        if key not in self._interned:
            made = Formula(*key)
            made.serial, made.span = len(self._interned), _span_of(made)
            made.value = made.applied_to([part.value for part in parts])
            self._interned[key] = made
        return self._interned[key]

    def number(self, value: int) -> Formula:
        return self._make("sum", constant=value)

    def dimension(self, name: str, value: int, span: Span) -> Formula:
        if name not in self._interned:
            made = Formula("dim", (), (), 0)
            made.serial, made.value, made.span, made.dimensions = len(self._interned), value, span, frozenset([name])
            self._interned[name] = made
        return self._interned[name]

    def _terms(self, formula: Formula) -> dict[Formula, int]:
        return dict(zip(formula.parts, formula.weights, strict=True)) if formula.kind == "sum" else {formula: 1}

    def _sum(self, terms: Mapping[Formula, int], constant: int) -> Formula:
        parts = tuple(sorted((part for part, weight in terms.items() if weight), key=_by_serial))
        if len(parts) == 1 and not constant and terms[parts[0]] == 1:
            return parts[0]
        return self._make("sum", parts, tuple(terms[part] for part in parts), constant)

    def _factors(self, formula: Formula) -> tuple[int, Counter[Formula]]:
        if formula.kind != "sum":
            return 1, Counter(formula.parts if formula.kind == "product" else [formula])
        if not formula.parts:
            return formula.constant, Counter()
        # The sign goes with the factor, so that sizes stay products of positive numbers.
        scale = math.gcd(formula.constant, *formula.weights) * (-1 if formula.value < 0 else 1)
        rest = self._sum({part: w // scale for part, w in self._terms(formula).items()}, formula.constant // scale)
        if rest.kind == "sum" and rest.weights == (-1,) and not rest.constant and rest.parts[0].kind == "product":
            return -scale, Counter(rest.parts[0].parts)
        return scale, Counter(rest.parts if rest.kind == "product" else [rest])

    def _product(self, scale: int, factors: Counter[Formula]) -> Formula:
        parts = tuple(sorted(factors.elements(), key=_by_serial))
        if not parts or not scale:
            return self.number(scale)
        whole = parts[0] if len(parts) == 1 else self._make("product", parts)
        return self._sum({part: weight * scale for part, weight in self._terms(whole).items()}, whole.constant * scale)

    def times(self, a: Formula, b: Formula) -> Formula:
        (scale_a, factors_a), (scale_b, factors_b) = self._factors(a), self._factors(b)
        return self._product(scale_a * scale_b, factors_a + factors_b)

    def plus(self, a: Formula, b: Formula) -> Formula:
        (scale_a, factors_a), (scale_b, factors_b) = self._factors(a), self._factors(b)
        if common := factors_a & factors_b:
            rest = self.plus(self._product(scale_a, factors_a - common), self._product(scale_b, factors_b - common))
            return self.times(self._product(1, common), rest)
        terms = Counter(self._terms(a))
        terms.update(self._terms(b))
        return self._sum(terms, a.constant + b.constant)

    def minus(self, a: Formula, b: Formula) -> Formula:
        return self.plus(a, self.times(b, self.number(-1)))

    def div(self, a: Formula, b: Formula) -> Formula:
        """Rounds down."""
        (scale_a, factors_a), (scale_b, factors_b) = self._factors(a), self._factors(b)
        if not scale_b:
            raise ZeroDivisionError("a size is divided by zero")
        common, shared = factors_a & factors_b, math.gcd(scale_a, scale_b) * (-1 if scale_b < 0 else 1)
        a, b = (
            self._product(scale_a // shared, factors_a - common),
            self._product(scale_b // shared, factors_b - common),
        )
        if b.dimensions:
            return self._make("div", (a, b))
        divisor, terms = b.constant, self._terms(a)
        whole = self._sum({part: w // divisor for part, w in terms.items() if not w % divisor}, a.constant // divisor)
        rest = self._sum({part: w for part, w in terms.items() if w % divisor}, a.constant % divisor)
        if rest.span[0] // divisor == rest.span[1] // divisor:
            return self.plus(whole, self.number(rest.span[0] // divisor))
        return self.plus(whole, self._make("div", (rest, b)))

    def mod(self, a: Formula, b: Formula) -> Formula:
        return self.minus(a, self.times(b, self.div(a, b)))

    def least(self, a: Formula, b: Formula) -> Formula:
        low, high = self.minus(a, b).span
        return a if high <= 0 else b if low >= 0 else self._make("min", tuple(sorted((a, b), key=_by_serial)))

    def most(self, a: Formula, b: Formula) -> Formula:
        low, high = self.minus(a, b).span
        return b if high <= 0 else a if low >= 0 else self._make("max", tuple(sorted((a, b), key=_by_serial)))

    def less(self, a: Formula, b: Formula) -> Formula:
        gap = self.minus(a, b)
        low, high = gap.span
        return self.number(int(high < 0)) if (low < 0) == (high < 0) else self._make("negative", (gap,))

    def equal(self, a: Formula, b: Formula) -> Formula:
        gap = self.minus(a, b)
        low, high = gap.span
        return self._make("zero", (gap,)) if low <= 0 <= high and low < high else self.number(int(low == high == 0))

    def opposite(self, condition: Formula) -> Formula:
        return self.minus(self.number(1), condition)


def tabulate(formulas: Sequence[Formula], points: Mapping[str, Any]) -> Any:
    """A row for each formula, and a column for each point. `points` holds numbers and arrays of one length."""
    known: dict[Formula, Any] = {}
    shape = numpy.broadcast(*points.values()).shape
    rows = [numpy.broadcast_to(formula.at(points, known), shape) for formula in formulas]
    return numpy.array(rows).reshape(len(rows), *shape)
