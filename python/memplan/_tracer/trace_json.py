"""A trace as the engine reads it. docs/formats.md has the format."""

from collections.abc import Sequence
from typing import Any

import torch

from memplan._tracer.coverage import Coverage
from memplan._tracer.formulas import Formula, Span
from memplan._tracer.recorder import Event
from memplan._tracer.trace import Trace
from memplan._tracer.ways import conditions_of

Json = dict[str, Any]


def describe_parameters(module: Any, *, trains: bool) -> list[Json]:
    tables = {id(part.weight): part.sparse for part in module.modules() if isinstance(part, torch.nn.Embedding)}
    uses = [id(tensor) for _, tensor in module.named_parameters(remove_duplicate=False)]
    return [
        {
            "name": name,
            "dtype": str(tensor.dtype).removeprefix("torch."),
            "shape": list(tensor.shape),
            "bytes": tensor.numel() * tensor.element_size(),
            "trainable": trains and tensor.requires_grad,
            # A table that another layer shares gets a dense gradient from that layer.
            "table": id(tensor) in tables and uses.count(id(tensor)) == 1,
            "sparse": tables.get(id(tensor), False),
        }
        for name, tensor in (*module.named_parameters(), *module.named_buffers())
    ]


class PieceWriter:
    def __init__(self) -> None:
        self._formulas: dict[tuple[Any, ...], int] = {}
        self._written: dict[Formula, int] = {}
        self._places: dict[tuple[str, str], int] = {}
        self._pieces: list[Json] = []

    def json(self) -> Json:
        return {"formulas": list(self._formulas), "places": list(self._places), "pieces": self._pieces}

    def add(self, coverage: Coverage, batches: Span | None) -> None:
        """With `batches`, it stands for those alone."""
        within = []
        if batches:
            batch = self._row("dim", "batch")
            above, below = self._row("sum", batches[0] - 1, -1, batch), self._row("sum", -batches[1] - 1, 1, batch)
            within = [self._row("negative", above), self._row("negative", below)]
        for number, way in enumerate(coverage.ways):
            others = [self._all([self._formula(c) for c in conditions_of(trace)]) for trace in way.elsewhere]
            self._piece(way.main, within + [self._row("sum", 1, -1, other) for other in others], number)
            for trace, condition in zip(way.elsewhere, others, strict=True):
                self._piece(trace, [*within, condition], number)

    def _row(self, *row: Any) -> int:
        return self._formulas.setdefault(row, len(self._formulas))

    def _all(self, conditions: Sequence[int]) -> int:
        return self._row("product", *conditions) if conditions else self._row("sum", 1)

    def _formula(self, formula: Formula) -> int:
        if formula not in self._written:
            parts = [self._formula(part) for part in formula.parts]
            if formula.kind == "sum":
                parts = [formula.constant, *(x for pair in zip(formula.weights, parts, strict=True) for x in pair)]
            self._written[formula] = self._row(formula.kind, *(formula.dimensions if formula.kind == "dim" else parts))
        return self._written[formula]

    def _event(self, event: Event) -> Any:
        kind, subject, *rest = event
        if kind == "allocate":
            return self._formula(subject), self._places.setdefault((rest[0], rest[1]), len(self._places))
        if kind == "cudnn":
            return {"kind": kind, **rest[0], "sizes": [self._formula(size) for size in rest[0]["sizes"]]}
        return subject if kind == "release" else {"kind": kind, "buffer": subject, **rest[0]}

    def _piece(self, trace: Trace, conditions: Sequence[int], way: int) -> None:
        passes = [[self._event(event) for event in events] for events in trace.passes]
        self._pieces.append({"when": self._all(conditions), "way": way, "passes": passes})
