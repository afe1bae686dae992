"""The nodes behind torch.SymInt, SymFloat and SymBool in a trace.

PyTorch's own are built on SymPy, which takes most of a trace's time and does not end on padded windows. These answer
each question at the traced point, and note it, so that the module can be traced again where the answer differs.
"""

import contextlib
import functools
import math
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any
from unittest import mock

import torch
from torch.fx.experimental.sym_node import SymNode

from memplan._tracer.callers import calls_a_cached_function
from memplan._tracer.formulas import Formula, Formulas, Span

DATA = "(data)"  # starts the name of each dimension that is a number read from a tensor
_FINEST_FRACTION = 1 << 20


def is_from_data(formula: Formula) -> bool:
    return any(name.startswith(DATA) for name in formula.dimensions)


def is_unknown_number(value: Any) -> bool:
    return isinstance(value, torch.SymInt | torch.SymFloat) and any(map(is_from_data, value.node._inputs()))


class Sizes(Formulas):
    """The sizes of traces at one point, and what the running trace has asked of them."""

    def __init__(self) -> None:
        super().__init__()
        self.branches: set[Formula] = set()  # conditions that the module's code branched on, as they hold here
        self.choices: set[Formula] = set()  # likewise for PyTorch's code, such as between a view and a copy
        self.pinned: set[Formula] = set()  # sizes that became plain numbers
        self.in_kernel = False
        self.decide: Callable[[bool], bool] = bool  # answers a branch on a number from the data, given a guess
        self._nodes: dict[object, Node] = {}
        self.whole_numbers: dict[int, Node] = {}

    def forget_questions(self) -> None:
        self.branches, self.choices, self.pinned = set(), set(), set()

    def node(self, top: Formula, kind: type = int) -> "Node":
        if (top, kind) not in self._nodes:
            self._nodes[top, kind] = Node(self, kind, kind(top.value), top, self.number(1))
        return self._nodes[top, kind]

    def whole_number(self, value: int) -> "Node":
        return self.whole_numbers.setdefault(value, self.node(self.number(value)))

    def size(self, formula: Formula) -> Any:
        return torch.SymInt(self.node(formula)) if formula.dimensions else formula.value

    def varying(self, name: str, value: int, span: Span) -> Any:
        return self.size(self.dimension(name, value, span))

    def formula(self, size: Any) -> Formula:
        return self.number(size) if isinstance(size, int) else size.node.top

    def pin(self, formulas: Iterable[Formula]) -> None:
        self.pinned.update(formula for formula in formulas if formula.dimensions)


def value_of(size: Any) -> Any:
    """At the traced point, without tying the trace to it."""
    return size.node.hint if isinstance(size, torch.SymInt | torch.SymFloat | torch.SymBool) else size


def _hash_of_size(size: Any) -> int:
    """A key of a cache, which then computes anew; but in a table or a set, the plain number."""
    return hash(size.node) if calls_a_cached_function(sys._getframe(1)) else hash(int(size))


@contextlib.contextmanager
def sizes_as_numbers() -> Iterator[None]:
    """Lets code hash and print them."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(torch.SymInt, "__hash__", _hash_of_size))
        for kind in (torch.SymInt, torch.SymFloat):
            stack.enter_context(mock.patch.object(kind, "__format__", lambda size, form: format(value_of(size), form)))
        yield


def _remembered(method: Callable[["Node", "Node"], "Node"]) -> Callable[["Node", "Node"], "Node"]:
    """Repeated layers ask the same few things."""

    def call(self: "Node", other: "Node") -> "Node":
        try:
            return self.results[method, other]
        except KeyError:
            result = self.results[method, other] = method(self, other)
            return result

    return call


def _layout_test(test: Callable[[torch.Tensor], bool]) -> Callable[["Node", Sequence[Any], Sequence[Any]], "Node"]:
    def call(self: "Node", sizes: Sequence["Node"], strides: Sequence["Node"]) -> "Node":
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            dense = torch.empty_strided([n.hint for n in sizes], [n.hint for n in strides], device="meta")
            return self.wrap_bool(test(dense))

    return call


class Node(SymNode):
    """Its value is top / bottom. A float that is no such ratio has only `sources`, the sizes that it was made from."""

    shape_env = fx_node = expr = None
    hint: Any = None

    def __init__(
        self, sizes: Sizes, kind: type, hint: Any, top: Formula, bottom: Formula, sources: Sequence[Formula] = ()
    ) -> None:
        self.sizes, self.pytype, self.hint, self.top, self.bottom = sizes, kind, hint, top, bottom
        self.sources = tuple(sources)
        self.constant = None if top.dimensions or bottom.dimensions or sources else hint
        self._whole = self.constant if kind is int else None
        self.results: dict[object, Node] = {}

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __repr__(self) -> Any:
        return repr(self.hint)

    __str__ = _graph_repr = __repr__

    def __deepcopy__(self, _: object) -> "Node":
        return self

    def _inputs(self) -> tuple[Formula, ...]:
        return self.sources or (self.top, self.bottom)

    def _ratio(self, hint: float, top: Formula, bottom: Formula, *operands: "Node") -> "Node":
        if any(operand.sources for operand in operands) or bottom.value <= 0:
            return self._inexact(hint, *operands)
        return Node(self.sizes, float, hint, top, bottom)

    def _inexact(self, hint: float, *operands: "Node") -> "Node":
        one = self.sizes.number(1)
        sources = [formula for operand in operands for formula in operand._inputs() if formula.dimensions]
        return Node(self.sizes, float, hint, one, one, sources)

    def _checked(self, hint: Any, formula: Formula, *operands: "Node") -> "Node":
        """Where floats have no formula, or round otherwise than it does, the result is a plain number."""
        if formula.value == hint and not any(operand.sources for operand in operands):
            return self.sizes.node(formula, type(hint))
        inputs = [formula for operand in operands for formula in operand._inputs()]
        if isinstance(hint, bool) and (read := next(filter(is_from_data, inputs), None)):
            holds = self.sizes.equal(read, self.sizes.number(read.value))  # any condition on the data will do
            return self.sizes.node(holds if hint else self.sizes.opposite(holds), bool)
        self.sizes.pin(inputs)
        return self.sizes.node(self.sizes.number(int(hint)), type(hint))

    def wrap_int(self, value: int) -> "Node":
        return self.sizes.whole_numbers.get(value) or self.sizes.whole_number(value)

    def wrap_bool(self, value: bool) -> "Node":
        return self.sizes.node(self.sizes.number(int(value)), bool)

    def wrap_float(self, value: float) -> "Node":
        ratio = Fraction(value if math.isfinite(value) else 0).limit_denominator(_FINEST_FRACTION)
        return Node(self.sizes, float, value, self.sizes.number(ratio.numerator), self.sizes.number(ratio.denominator))

    def clone(self) -> "Node":
        return self

    def has_hint(self) -> bool:
        return True

    def require_hint(self, fallback: object = None) -> Any:
        return self.hint

    def is_constant(self) -> bool:
        return self.constant is not None

    def is_symbolic(self) -> bool:
        return False  # to PyTorch this means that it has a SymPy expression

    def is_nested_int(self) -> bool:
        return False

    def maybe_as_int(self) -> Any:
        return self._whole

    def _crossed(self, other: "Node") -> tuple[Formula, Formula]:
        return self.sizes.times(self.top, other.bottom), self.sizes.times(other.top, self.bottom)

    def _joined(self, other: "Node", hint: Any, join: Callable[[Formula, Formula], Formula]) -> "Node":
        top = join(*self._crossed(other))
        if float not in (self.pytype, other.pytype):
            return self.sizes.node(top)
        return self._ratio(float(hint), top, self.sizes.times(self.bottom, other.bottom), self, other)

    @_remembered
    def add(self, other: "Node") -> "Node":
        return self._joined(other, self.hint + other.hint, self.sizes.plus)

    @_remembered
    def sub(self, other: "Node") -> "Node":
        return self._joined(other, self.hint - other.hint, self.sizes.minus)

    @_remembered
    def mod(self, other: "Node") -> "Node":
        return self._joined(other, self.hint % other.hint, self.sizes.mod)

    @_remembered
    def sym_min(self, other: "Node") -> "Node":
        return self._joined(other, min(self.hint, other.hint), self.sizes.least)

    @_remembered
    def sym_max(self, other: "Node") -> "Node":
        return self._joined(other, max(self.hint, other.hint), self.sizes.most)

    @_remembered
    def mul(self, other: "Node") -> "Node":
        top = self.sizes.times(self.top, other.top)
        if float not in (self.pytype, other.pytype):
            return self.sizes.node(top)
        return self._ratio(self.hint * other.hint, top, self.sizes.times(self.bottom, other.bottom), self, other)

    @_remembered
    def int_floordiv(self, other: "Node") -> "Node":
        return self.sizes.node(self.sizes.div(*self._crossed(other)))

    def float_truediv(self, other: "Node") -> "Node":
        return self._ratio(self.hint / other.hint, *self._crossed(other), self, other)

    def float_pow(self, other: "Node") -> "Node":
        return self._inexact(float(self.hint) ** other.hint, self, other)

    def pow_by_natural(self, other: "Node") -> "Node":
        result = self.wrap_int(1)
        for _ in range(other.int_()):
            result = result.mul(self)
        return result

    floordiv, truediv, int_truediv, pow = int_floordiv, float_truediv, float_truediv, float_pow

    def sym_sum(self, terms: Iterable["Node"]) -> "Node":
        result = self.wrap_int(0)
        for term in terms:
            result = result.add(term)
        return result

    def neg(self) -> "Node":
        return self.wrap_int(0).sub(self)

    def pos(self) -> "Node":
        return self

    def abs(self) -> "Node":
        return self.sym_max(self.neg())

    def sym_float(self) -> "Node":
        return self._ratio(float(self.hint), self.top, self.bottom, self)

    def floor(self) -> "Node":
        return self._checked(math.floor(self.hint), self.sizes.div(self.top, self.bottom), self)

    def ceil(self) -> "Node":
        return self.neg().floor().neg()

    def trunc(self) -> "Node":
        return self.floor() if self.hint >= 0 else self.ceil()

    sym_int = trunc

    def round(self, digits: int | None = None) -> "Node":
        if digits is not None:
            return self._inexact(round(self.hint, digits), self)
        return self._checked(round(self.hint), self.add(self.wrap_float(0.5)).floor().top, self)

    def is_integer(self) -> "Node":
        return self.floor().eq(self)

    @_remembered
    def eq(self, other: "Node") -> "Node":
        return self._checked(self.hint == other.hint, self.sizes.equal(*self._crossed(other)), self, other)

    @_remembered
    def lt(self, other: "Node") -> "Node":
        return self._checked(self.hint < other.hint, self.sizes.less(*self._crossed(other)), self, other)

    @_remembered
    def ne(self, other: "Node") -> "Node":
        return self.eq(other).sym_not()

    @_remembered
    def ge(self, other: "Node") -> "Node":
        return self.lt(other).sym_not()

    def gt(self, other: "Node") -> "Node":
        return other.lt(self)

    def le(self, other: "Node") -> "Node":
        return other.ge(self)

    def sym_not(self) -> "Node":
        return self.sizes.node(self.sizes.opposite(self.top), bool)

    @_remembered
    def sym_and(self, other: "Node") -> "Node":
        return self.sizes.node(self.sizes.least(self.top, other.top), bool)

    @_remembered
    def sym_or(self, other: "Node") -> "Node":
        return self.sizes.node(self.sizes.most(self.top, other.top), bool)

    and_, or_ = sym_and, sym_or

    def sym_ite(self, when_true: "Node", when_false: "Node") -> "Node":
        return when_true if self.bool_() else when_false

    is_contiguous = _layout_test(torch.Tensor.is_contiguous)
    is_channels_last_contiguous_2d = _layout_test(lambda x: x.is_contiguous(memory_format=torch.channels_last))
    is_channels_last_contiguous_3d = _layout_test(lambda x: x.is_contiguous(memory_format=torch.channels_last_3d))
    is_channels_last_strides_2d = _layout_test(
        lambda x: x.ndim == 4 and torch.ops.aten.is_strides_like_format(x, torch.channels_last)
    )
    is_channels_last_strides_3d = _layout_test(
        lambda x: x.ndim == 5 and torch.ops.aten.is_strides_like_format(x, torch.channels_last_3d)
    )
    is_non_overlapping_and_dense = _layout_test(torch.ops.aten.is_non_overlapping_and_dense)

    @functools.cached_property
    def _as_it_holds(self) -> Formula:
        return self.top if self.hint else self.sizes.opposite(self.top)

    def bool_(self) -> Any:
        if not self.sizes.in_kernel and is_from_data(self.top):
            return self.sizes.decide(self.hint)
        if self.constant is None:
            (self.sizes.choices if self.sizes.in_kernel else self.sizes.branches).add(self._as_it_holds)
        return self.hint

    def guard_bool(self, *_: object) -> Any:
        if self.constant is None:
            self.sizes.choices.add(self._as_it_holds)
        return self.hint

    guard_size_oblivious = guard_or_false = guard_or_true = guard_bool

    def expect_true(self, *_: object) -> Any:
        return self.hint

    def statically_known_true(self, *_: object) -> Any:
        return self.hint

    def int_(self, *_: object) -> Any:
        self.sizes.pin(self._inputs())
        return self.hint

    guard_int = guard_float = int_

    def str(self) -> Any:
        return repr(self)


def _on_plain_numbers(operation: Callable[..., int]) -> Callable[[Node, Node], Node]:
    return lambda self, other: self.wrap_int(operation(self.int_(), other.int_()))


def _irrational(function: Callable[[float], float]) -> Callable[[Node], Node]:
    return lambda self: self._inexact(function(self.hint), self)


for _name, _operation in (
    ("lshift", operator.lshift),
    ("rshift", operator.rshift),
    ("bitwise_and", operator.and_),
    ("bitwise_or", operator.or_),
    ("bitwise_xor", operator.xor),
):
    setattr(Node, _name, _on_plain_numbers(_operation))
for _name in ("sqrt", "log2", "sin", "cos", "tan", "tanh"):
    setattr(Node, f"sym_{_name}", _irrational(getattr(math, _name)))
