"""The questions that the engine asks of a PyTorch model. cli/tracer/ has the other end."""

import gc
from collections.abc import Callable
from dataclasses import asdict
from importlib import import_module

from memplan._errors import BadInputError, MemplanError, UndecidedError
from memplan._tracer.card import Card
from memplan._tracer.coverage import Coverage, Explorer
from memplan._tracer.errors import UntraceableError, summary
from memplan._tracer.formulas import Span
from memplan._tracer.inputs import BOXES, PREFIX
from memplan._tracer.job import Job
from memplan._tracer.prepare import prepare
from memplan._tracer.subject import Subject
from memplan._tracer.trace import Case, Workbench
from memplan._tracer.trace_json import Json, PieceWriter, describe_parameters

Load = Callable[[Json, Job, set[str]], Subject]


class Service:
    def __init__(self, load: Load, *, traces_changes: bool = True) -> None:
        self._load, self._traces_changes = load, traces_changes
        self._subject: Subject
        self._job = Job()
        self._bench: Workbench | None = None
        self._first: Coverage | None = None  # of the job itself; a change to it takes the same ways through the code
        self._known: dict[object, tuple[Coverage, Card]] = {}

    def answer(self, question: Json) -> Json:
        job = Job.from_json(question["job"])
        try:
            if question["ask"] == "describe":
                return self._describe(question, job)
            if question["ask"] == "run":
                return dict(import_module("memplan._tracer.trial").run_trial(self._subject, job, question))
            return self._trace(question, job)
        except MemplanError:
            raise
        except Exception as error:  # copying or adapting a module runs its own code too
            raise _untraceable(summary(error)) from error

    def _describe(self, question: Json, job: Job) -> Json:
        self._subject = subject = self._load(question["model"], job, set(question["dimensions"]))
        if not gc.isenabled():
            gc.freeze()
        self._job, declared = job, subject.inputs.declared()
        has_boxes = any(BOXES in item.shape for item in declared)
        return {
            "name": subject.name,
            "inputs": [
                {
                    "name": item.name,
                    "dtype": str(job.dtype_of(item.dtype)).removeprefix("torch."),
                    "shape": [job.max_boxes if size == BOXES else 1 if size == PREFIX else size for size in item.shape],
                }
                for item in declared
            ],
            "ranges": subject.ranges,
            "context": subject.context,
            "decodes_apart": PREFIX in subject.inputs.dimensions(),
            "assumptions": subject.assumptions
            + [f"an image has at most {job.max_boxes} boxes (--max-boxes)"] * has_boxes,
        }

    def _scope(self, question: Json, job: Job) -> tuple[dict[str, Span], dict[str, int], str | None]:
        """The spans to cover, the first point, and the dimension that stands for the tokens so far.

        A decoding step is the one that would follow a prompt of that many tokens, so the trace is of a longer prompt.
        """
        spans: dict[str, Span] = {name: (low, high) for name, (low, high) in question["ranges"].items()}
        point: dict[str, int] = dict(question["heaviest"])
        if "batch" in spans and spans["batch"][1] > 1:
            point["batch"] = max(point["batch"], 2)  # PyTorch takes short cuts at a size of 1
        grows = PREFIX if PREFIX in self._subject.inputs.dimensions() else "seq" if "seq" in spans else None
        if grows == PREFIX:
            spans[PREFIX], point[PREFIX] = (1, 1), 1
        if not job.generate or job.static_cache or grows is None:
            return spans, point, None
        later = max(job.generate - 3, 1)
        spans[grows], point[grows] = (spans[grows][0], spans[grows][1] + later), point[grows] + later
        return spans, point, grows

    def _trace(self, question: Json, job: Job) -> Json:
        if job != self._job and not self._traces_changes:
            raise BadInputError("changes to the job are not traced")
        spans, point, grows = self._scope(question, job)
        self._bench = self._bench or Workbench(self._subject, spans, point)
        gc.collect(0)  # the last copy of the module, where the collector is off
        module, writer, alike = prepare(self._subject, job), PieceWriter(), []
        batches: list[int | None] = question["batches"] or [None]
        for index, batch in enumerate(batches):
            if (key := (job, question["capability"], batch)) not in self._known:
                card = Card(question["capability"])
                try:
                    coverage = self._cover(Explorer(self._bench, module, job, card), point, question, batch)
                except UntraceableError as error:
                    at = ",".join(f"{name}={size}" for name, size in question["heaviest"].items())
                    raise _untraceable(f"at {at}, {error}" if at else str(error)) from error
                self._known[key] = coverage, card
                if "batch" in (main := coverage.ways[0].main).pinned_dimensions():
                    self._known[job, question["capability"], dict(main.case.point)["batch"]] = coverage, card
            coverage, card = self._known[key]
            alike.append(card.alike)
            writer.add(coverage, ((batches[index - 1] or 0) + 1 if index else 1, batch) if batch else None)
        return {
            "job": asdict(job),
            "cards": [max(low for low, _ in alike), min(high for _, high in alike)],
            "last_batch": batches[-1] or coverage.looping_batch,
            "fixes_sizes": any(way.main.pinned_dimensions() - {"batch"} for way in coverage.ways),
            "grows": grows,
            "caveats": _caveats(coverage),
            "parameters": describe_parameters(module, trains=job.train),
            **writer.json(),
        }

    def _cover(self, explorer: Explorer, point: dict[str, int], question: Json, batch: int | None) -> Coverage:
        if self._first is not None:
            return explorer.repeat(self._first, {"batch": batch} if batch else {})
        names_batch = question["names_batch"] and "batch" in point
        asked = {**point, "batch": question["heaviest"]["batch"]} if names_batch else point
        self._first = explorer.cover(Case(tuple(point.items())), [Case(tuple(asked.items()))])
        return self._first


def _untraceable(cause: str) -> UndecidedError:
    return UndecidedError(f"the model cannot be traced: {cause}")


def _caveats(coverage: Coverage) -> list[str]:
    caveats = []
    for main in (way.main for way in coverage.ways):
        if fixed := sorted(main.pinned_dimensions() - {"batch", PREFIX}):
            at = ",".join(f"{name}={dict(main.case.point)[name]}" for name in fixed)
            caveats.append(
                f"The model's code fixes {' and '.join(fixed)}, so every shape counts as the heaviest found, {at}."
            )
        caveats += [
            f"The model keeps tensors in {name}. If its keys are sizes, empty it between calls, or it grows with each."
            for name in main.keyed_stores[:1]
        ]
        if main.zeros_given:
            caveats.append(f"The model's code reads floats on the host ({min(main.zeros_given)}); it was given zeros.")
    if coverage.has_gaps:
        caveats.append("The model's code has more branches than were traced, so the margin is wider.")
    return list(dict.fromkeys(caveats))
