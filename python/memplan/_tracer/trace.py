"""Runs a module once, on tensors with symbolic sizes and no data."""

import contextlib
import functools
import gc
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from memplan._tracer import steps
from memplan._tracer.as_cuda import AsCuda
from memplan._tracer.attention import Attention, with_plain_flags
from memplan._tracer.calls import Call, Passes, heavier, peaks_of, settled, sizes_in
from memplan._tracer.card import Card
from memplan._tracer.conversions import conversions_replaced
from memplan._tracer.draws import Draws
from memplan._tracer.errors import DataDependentError, SecondDerivativeError
from memplan._tracer.fast_path import unwatched_parts, with_fast_path
from memplan._tracer.formulas import Formula, Span
from memplan._tracer.inputs import BOXES, Input, named_tensors
from memplan._tracer.job import Job
from memplan._tracer.kernels import META, Kernels
from memplan._tracer.module_state import ModuleState
from memplan._tracer.recorder import Recorder
from memplan._tracer.subject import Subject
from memplan._tracer.symbolic import Sizes, is_from_data, sizes_as_numbers
from memplan._tracer.values import Recipe, Site, Values

# The prompt's, the first token's, and one that stands for every later token.
_GENERATION_PASSES = 3


@dataclass(frozen=True)
class Case:
    """One way through the module's code."""

    point: tuple[tuple[str, int], ...]
    reversed_sites: frozenset[Site] = frozenset()
    padded: bool = True
    symbolic: bool = True  # else its sizes are plain numbers, for code that takes nothing else
    fuses: bool = True  # else it has no stand-ins for fused kernels, for code that takes second derivatives
    longest: tuple[str, int] | None = None  # a dimension, and how far the greatest of unknown integers is past it


@dataclass(frozen=True)
class Trace:
    case: Case
    spans: Mapping[str, Span]
    open_ended: set[str]
    passes: Passes
    branches: set[Formula]
    choices: set[Formula]
    pinned: set[Formula]
    decisions: list[Site]
    zeros_given: set[str]
    padding_saves: bool
    keyed_stores: list[str]  # the module's dicts that may get a tensor for each shape

    def pinned_dimensions(self) -> set[str]:
        return {name for formula in self.pinned for name in formula.dimensions}

    def peaks(self, point: Mapping[str, int]) -> list[int]:
        return peaks_of(self.passes, point)


class Workbench:
    """What traces of one subject share, so that each operator is worked out once at each point."""

    def __init__(self, subject: Subject, spans: Mapping[str, Span], first_point: Mapping[str, int]) -> None:
        self.subject, self.spans = subject, spans
        self.open_ended = {name for name, size in first_point.items() if size < spans[name][1]}
        self.converting_files: set[Any] = set()  # whose `int` and `float` are replaced
        self._by_point: dict[object, tuple[Sizes, Kernels]] = {}

    def at(self, case: Case) -> tuple[Sizes, Kernels]:
        if case.point not in self._by_point:
            sizes = Sizes()
            self._by_point[case.point] = sizes, Kernels(sizes)
        return self._by_point[case.point]


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """What only a cycle keeps alive may stay for any length of time in a real run."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Tracer:
    def __init__(self, bench: Workbench, module: Any, job: Job, card: Card, case: Case) -> None:
        self._bench, self._module, self._job, self._card, self._case = bench, module, job, card, case
        self._sizes, kernels = bench.at(case)
        self._sizes.forget_questions()
        self.values = Values(self._sizes, case.reversed_sites)
        self._recorder = Recorder(self._sizes, kernels, self.values)
        self._attention = Attention(card, may_fuse=not job.math_attention)
        self._draws = Draws(self.values)
        self._as_cuda = AsCuda(
            self._attention, self.values, self._draws, self._recorder, self._hand_over_gradient, fuses=case.fuses
        )
        self._numbers: dict[int, int] = {}  # of the parameters
        self._pass_starts = [0]

    def run(self) -> Trace:
        """Raises whatever the module's code does."""
        state = ModuleState(self._module)
        with contextlib.ExitStack() as stack:
            stack.callback(state.restore)
            stack.callback(self._recorder.stop)
            self._watch_module(stack)
            patches = _without_collection(), sizes_as_numbers(), with_plain_flags(), with_fast_path()
            stack.enter_context(conversions_replaced(self._bench.converting_files))
            modes = self._recorder, self._as_cuda, torch.set_grad_enabled(self._job.train)
            for context in (*patches, self._card.installed(), self._draws.installed(self._module), *modes):
                stack.enter_context(context)
            call = self._call(stack)
            grown, held = state.grown_dicts(), state.new_tensors()
            with torch._C.DisableTorchFunction():
                keyed_stores = sorted({name for name, x in held if name in grown and x.is_meta and x.ndim})
            keeps_tensors = bool(self._recorder.sizes_of(tensor for _, tensor in held))
            del held
            if self._job.generate or not (keeps_tensors or state.new_counts()):
                passes = call.beside(self._recorder.released_by(state.restore), self._recorder)
            else:
                passes = self._heaviest_call(call, state, stack, keeps_tensors=keeps_tensors)
        sizes = self._sizes
        if self._depends_on_data(passes):
            raise DataDependentError(f"a size may depend on a number that it reads at {self.values.last_number}")
        asked = sizes.branches, sizes.choices, sizes.pinned, list(self.values.decisions)
        return Trace(
            self._case,
            self._bench.spans,
            self._bench.open_ended,
            passes,
            *asked,
            self.values.zeros_given,
            self._attention.padding_saves,
            keyed_stores,
        )

    def _depends_on_data(self, passes: Passes) -> bool:
        return any(map(is_from_data, (*sizes_in(passes), *self._sizes.pinned, *self._sizes.branches)))

    def _heaviest_call(
        self, first: Call, state: ModuleState, stack: contextlib.ExitStack, *, keeps_tensors: bool
    ) -> Passes:
        recorder = self._recorder
        settle = functools.partial(settled, first, lambda: self._call(stack), state, recorder)
        passes = settle() if keeps_tensors else first.beside(recorder.live_buffers(), recorder)
        kept = recorder.live_buffers()
        if state.new_counts() and (later := self._call_at_any_count(state, stack)):
            return heavier(passes, later.beside(kept, recorder))
        return passes if keeps_tensors else settle()

    def _call_at_any_count(self, state: ModuleState, stack: contextlib.ExitStack) -> Call | None:
        """With each integer that the last call changed as unknown as the data. None where the code needs its value."""
        sizes, counts = self._sizes, [(place, key, place[key]) for place, key in state.new_counts()]
        asked = set(sizes.pinned), set(sizes.branches)
        for place, key, _ in counts:
            place[key] = self.values.new_number()
        try:
            if not self._depends_on_data((call := self._call(stack)).passes):
                return call
        except Exception as error:  # the module's code may raise anything
            if self._case.reversed_sites or isinstance(error, SecondDerivativeError):
                raise
        sizes.pinned, sizes.branches = asked
        for place, key, count in counts:
            place[key] = count
        return None

    def _call(self, stack: contextlib.ExitStack) -> Call:
        recorder = self._recorder
        recorder.modules, self._pass_starts = ["(inputs)"], [len(recorder.events)]
        first_buffer = len(recorder.allocations)
        self.values.start_call()
        self._draws.start_call()
        arguments, keywords = self._make_inputs()
        end = self._generate(keywords, stack) if self._job.generate else self._step(arguments, keywords)
        bounds = itertools.pairwise([*self._pass_starts, end])
        return Call([recorder.events[start:stop] for start, stop in bounds], first_buffer)

    def progress(self) -> int:
        return len(self._recorder.events)

    def _watch_module(self, stack: contextlib.ExitStack) -> None:
        recorder = self._recorder
        for tensor in (*self._module.parameters(), *self._module.buffers()):
            recorder.ignore(tensor)
            self._numbers[id(tensor)] = len(self._numbers)
            if self._job.train and tensor.requires_grad:
                stack.enter_context(tensor.register_post_accumulate_grad_hook(self._hand_over_gradient))
        unwatched = unwatched_parts(self._module)
        for name, part in self._module.named_modules():
            if part in unwatched:
                continue
            enter = part.register_forward_pre_hook(
                lambda *_, name=name: recorder.modules.append(name or "(the module)")
            )
            stack.enter_context(enter)
            stack.enter_context(part.register_forward_hook(self._leave_module, always_call=True))

    def _leave_module(self, *_: object) -> None:
        self._recorder.modules.pop()

    def _hand_over_gradient(self, parameter: torch.Tensor, sparse: torch.Tensor | None = None) -> None:
        """The engine decides how long it stays."""
        gradient = parameter.grad if sparse is None else sparse
        if gradient is not None:
            self._recorder.refer("gradient", gradient, parameter=self._numbers[id(parameter)])
        parameter.grad = None

    def _make_inputs(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        spans, sizes = self._bench.spans, dict[str, Any](self._case.point)
        for name, value in self._case.point:
            if spans[name][0] < spans[name][1]:
                size = self._sizes.varying(name, value, spans[name])
                sizes[name] = size if self._case.symbolic else int(size)
        if self._case.longest:
            self.values.longest = sizes[self._case.longest[0]] + self._case.longest[1]

        def make(item: Input, shape: list[Any]) -> torch.Tensor:
            tensor = torch.empty(shape, dtype=self._job.dtype_of(item.dtype), device=META)
            if item.is_padding_mask():
                self.values.assign(tensor, Recipe(item.sample, (shape, tensor.dtype), {"padded": self._case.padded}))
            return tensor

        turns = "height" in spans and spans["height"] == spans.get("width")
        return self._bench.subject.inputs.build({**sizes, BOXES: self._job.max_boxes}, make, turns_images=turns)

    def _start_pass(self) -> None:
        self._pass_starts.append(len(self._recorder.events))

    def _note_cache(self, outputs: Any) -> None:
        fields = outputs if isinstance(outputs, Mapping) else {}
        tensors = named_tensors([fields.get("past_key_values"), fields.get("cache_params")])
        for tensor in {tensor.untyped_storage()._cdata: tensor for _, tensor in tensors}.values():
            self._recorder.refer("cache", tensor)

    def _step(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> int:
        """Returns the number of events at its end, as `_generate` does."""
        recorder = self._recorder
        self._as_cuda.autocast.start_block()
        with steps.autocast(self._module, self._job):
            outputs = self._module(*arguments, **keywords)
            self._note_cache(outputs)
            for name, tensor in named_tensors(outputs):
                recorder.refer("output", tensor, name=name)
            tensor = None
            recorder.modules = ["(the loss)"]
            loss = (self._bench.subject.loss or steps.default_loss)(outputs) if self._job.train else None
        self._as_cuda.autocast.end_block()
        if loss is not None:
            del outputs  # the engine decides whether they stay
            recorder.modules = ["(autograd)"]
            self._start_pass()
            torch.autograd.backward(loss)
        return len(recorder.events)

    def _generate(self, keywords: dict[str, Any], stack: contextlib.ExitStack) -> int:
        wanted, ends = min(self._job.generate, _GENERATION_PASSES), []

        def after_pass(_: object, __: object, outputs: Any) -> None:
            if outputs is not None:
                self._note_cache(outputs)

        def at_pass(*_: object) -> None:
            ends.append(len(self._recorder.events))

        stack.enter_context(self._module.register_forward_hook(after_pass))
        stack.enter_context(self._module.register_forward_pre_hook(at_pass))
        self._recorder.modules = ["generate()"]
        self.values.is_settled = lambda: len(self._recorder.modules) == 1  # between passes: it goes on to the end
        with steps.autocast(self._module, self._job):
            steps.generate(self._module, keywords, self._job, wanted)
        self._pass_starts += ends[1:wanted]
        return ends[wanted] if len(ends) > wanted else len(self._recorder.events)
