"""Answers the module's code when it reads a tensor's values.

Those of masks, positions and constants are worked out, only when they are read. A branch on any other is a decision,
and the module is traced again with each one reversed. Any other number is a dimension that no size may depend on.
"""

import weakref
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_map

from memplan._tracer.callers import Place, calling_file, calling_place
from memplan._tracer.errors import DataDependentError
from memplan._tracer.formulas import Formula
from memplan._tracer.symbolic import DATA, Sizes, is_unknown_number, value_of

Site = tuple[Place, int]  # a decision; one among several values makes several at its place

_MOST_ELEMENTS = 1 << 26
_MOST_READS_AT_A_SITE = 2000
_UNSET = ("empty", "new_empty", "rand")


@dataclass(eq=False)
class Recipe:
    """How to compute a tensor on the host. It refers to no traced tensor, so it keeps none alive."""

    compute: Callable[..., Any]
    args: Any = ()
    kwargs: Any = None
    place: int | None = None  # among several results
    version: int = 0  # of its storage, when it was made

    def at(self, point: Mapping[str, int], known: dict[Any, Any]) -> torch.Tensor:
        def plain(value: Any) -> Any:
            if isinstance(value, Recipe):
                return value.at(point, known)
            if isinstance(value, torch.SymInt):
                return value.node.top.at(point, known)
            return torch.device("cpu") if isinstance(value, torch.device) else value_of(value)

        if self not in known:
            args, kwargs = tree_map(plain, (self.args, self.kwargs or {}))
            result = self.compute(*args, **kwargs)
            known[self] = result if self.place is None else result[self.place]
        return known[self]


class Values:
    def __init__(self, sizes: Sizes, reversed_sites: frozenset[Site]) -> None:
        self._sizes, self._reversed = sizes, reversed_sites
        self._versions: Counter[int] = Counter()  # by storage
        self.decisions: Counter[Site] = Counter()
        self.last_decision: Site | None = None
        self.last_number = ""  # where the code last read a number that is unknown
        self._numbers = 0
        self.reading_files: set[Any] = set()  # those that read such numbers
        sizes.decide = self.decide
        self.zeros_given: set[str] = set()
        self.takes_a_maximum = False  # of unknown integers, such as a batch's lengths
        self.longest: Any = None  # the size that stands for it
        # Whether only one answer lets the code go on, so that the other need not be traced.
        self.is_settled: Callable[[], bool] = lambda: False

    def start_call(self) -> None:
        self.decisions = Counter(dict.fromkeys(self.decisions, 0))

    def recipe_of(self, tensor: torch.Tensor) -> Recipe | None:
        if not tensor.is_meta:
            return Recipe(lambda: tensor)
        recipe = tensor.__dict__.get("_memplan_recipe")
        return recipe if recipe and recipe.version == self._versions[tensor.untyped_storage()._cdata] else None

    def assign(self, tensor: torch.Tensor, recipe: Recipe) -> None:
        recipe.version = self._versions[tensor.untyped_storage()._cdata]
        tensor._memplan_recipe = recipe

    def follow(
        self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], tensors: Sequence[torch.Tensor], results: Any
    ) -> None:
        name, writes = op.__name__, op._schema.is_mutable
        shaped_alike = name.startswith("new_") or "_like" in name
        known = not name.startswith(_UNSET) and torch.Tag.nondeterministic_seeded not in op.tags
        known = known and (shaped_alike or all(map(self.recipe_of, tensors)))
        if known:
            args, kwargs = tree_map(self._operand, (args, dict(kwargs)))
        several = isinstance(results, list | tuple)
        for place, result in enumerate(results if several else [results]):
            if not isinstance(result, torch.Tensor):
                continue
            if writes:
                self.forget(result)
            if known and not (writes and several):
                compute = (lambda first, *rest, **named: op(first.clone(), *rest, **named)) if writes else op
                self.assign(result, Recipe(compute, args, kwargs, place if several else None))
            elif result.dtype == torch.bool:
                result._memplan_guess = name.startswith(("all", "isfinite"))
        if not known:
            self._follow_unknown(op, args, results)

    def _follow_unknown(self, op: Any, args: Sequence[Any], results: Any) -> None:
        if op is torch.ops.aten.add.Tensor and isinstance(args[1], int | torch.SymInt):
            results._memplan_sum = weakref.ref(args[0]), args[1]  # the end of a window
        elif op is torch.ops.aten.max.default and results.dtype in (torch.int32, torch.int64):
            self.takes_a_maximum = True
            if self.longest is not None:
                self.assign(results, Recipe(torch.tensor, [self.longest], {"dtype": results.dtype}))
        elif op is torch.ops.aten.nonzero.default:
            # A loop over these, such as the experts in use, meets every position. One alone may be any.
            results._memplan_positions = Recipe(lambda shape: torch.ones(shape).nonzero(), [list(args[0].shape)])
        elif op is torch.ops.aten.unbind.int and args[1:] in ((), (0,)):
            positions = args[0].__dict__.get("_memplan_positions")
            for place, row in enumerate(results if positions else ()):
                self.assign(row, Recipe(op, [positions], place=place))

    def _operand(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        return self.recipe_of(value) or Recipe(torch.empty, [list(value.shape)], {"dtype": value.dtype})

    def _known(self, tensor: torch.Tensor) -> torch.Tensor | None:
        recipe = self.recipe_of(tensor)
        if recipe is None or value_of(tensor.numel()) > _MOST_ELEMENTS:
            return None
        used: dict[Any, Any] = {}
        values = recipe.at({}, used)
        if not tensor.is_floating_point() and tensor.dtype != torch.bool:
            # An integer may become a size, which then does not follow the dimensions that it came from.
            dimensions = [part for part in used if isinstance(part, Formula) and part.kind == "dim"]
            self._sizes.pin(part for part in dimensions if self._varies(recipe, values, part))
        return values

    def _varies(self, recipe: Recipe, values: torch.Tensor, dimension: Formula) -> bool:
        try:
            return not torch.equal(values, recipe.at(dict.fromkeys(dimension.dimensions, dimension.value + 1), {}))
        except (RuntimeError, IndexError):
            return True

    def is_unknown(self, number: Any) -> bool:
        return self.recipe_of(number) is None if isinstance(number, torch.Tensor) else is_unknown_number(number)

    def forget(self, tensor: torch.Tensor) -> None:
        self._versions[tensor.untyped_storage()._cdata] += 1

    def decide(self, guess: bool, turn: int = 0) -> bool:
        site = self.last_decision = calling_place(), turn
        if self.is_settled():
            return site in self._reversed
        self.decisions[site] += 1
        if self.decisions[site] > _MOST_READS_AT_A_SITE:
            raise DataDependentError(f"the data decides when its loop at {site[0]} ends")
        return guess != (site in self._reversed)

    def item(self, tensor: torch.Tensor) -> Any:
        if (values := self._known(tensor)) is not None:
            return values.item()
        if tensor.dtype == torch.bool:
            return self.decide(tensor.__dict__.get("_memplan_guess", False))
        return torch.sym_float(self.new_number()) if tensor.is_floating_point() else self.new_number()

    def new_number(self) -> Any:
        self.last_number = str(calling_place())
        self.reading_files |= {calling_file()} - {None}
        self._numbers += 1
        return self._sizes.varying(f"{DATA} {self._numbers}", 1, (-(1 << 40), 1 << 40))

    def to_list(self, tensor: torch.Tensor) -> Any:
        """A short list of unknown integers, such as a batch's lengths, holds what `item` would give for each."""
        is_integral = not tensor.is_floating_point() and tensor.dtype != torch.bool
        is_short = tensor.ndim == 1 and value_of(tensor.numel()) <= _MOST_READS_AT_A_SITE
        if is_integral and is_short and self.is_unknown(tensor) and not self.is_settled():
            return [self.new_number() for _ in range(len(tensor))]
        return self.on_host(tensor).tolist()

    def on_host(self, tensor: torch.Tensor) -> torch.Tensor:
        """For NumPy and lists. Unknown floats, such as the costs of a matching, are zeros."""
        if (values := self._known(tensor)) is not None:
            self._sizes.pin(map(self._sizes.formula, tensor.shape))
            return values
        site = str(calling_place())
        # Between its passes, `generate` reads tokens only to ban some.
        if not self.is_settled():
            if not tensor.is_floating_point():
                raise DataDependentError(f"it reads integers from the data at {site}")
            self.zeros_given.add(site)
        return torch.zeros([int(size) for size in tensor.shape], dtype=tensor.dtype)
