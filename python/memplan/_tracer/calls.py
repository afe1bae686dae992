"""One call of a module, and the call that stands for all where the module keeps tensors between them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from memplan._errors import MemplanError, UndecidedError
from memplan._tracer.errors import SecondDerivativeError
from memplan._tracer.formulas import Formula
from memplan._tracer.module_state import ModuleState
from memplan._tracer.recorder import FEW_NUMBERS, Event, Recorder

Passes = list[list[Event]]

# A state that still grows after so many calls, or so many tensors in them, is taken to have no end.
_LEAST_CALLS, _MOST_CALLS, _MOST_BUFFERS = 3, 256, 20_000
# A trace is of a small batch, at which tensors of a fixed size can hide those that grow.
_POINTS: tuple[Mapping[str, int], ...] = {}, {"batch": 256}


def sizes_in(passes: Passes) -> list[Formula]:
    """Of each buffer that they allocate."""
    return [event[1] for events in passes for event in events if event[0] == "allocate"]


def peaks_of(passes: Passes, point: Mapping[str, int]) -> list[int]:
    """The most bytes that are live in each pass."""
    known: dict[Formula, Any] = {}
    sizes, live, peaks = [], 0, []
    for events in passes:
        peak = live
        for kind, subject, *_ in events:
            if kind == "allocate":
                sizes.append(max(subject.at(point, known), 0))
                live += sizes[-1]
                peak = max(peak, live)
            elif kind == "release":
                live -= sizes[subject]
        peaks.append(peak)
    return peaks


@dataclass(frozen=True)
class Call:
    passes: Passes
    first_buffer: int

    def bytes_taken(self) -> int:
        return sum(size.value for size in sizes_in(self.passes))

    def beside(self, kept: Sequence[int], recorder: Recorder) -> Passes:
        """With a buffer like each of `kept` that lives throughout. A cache is reused, and gets none."""
        if not kept and not self.first_buffer:
            return self.passes
        events = (event for each in self.passes for event in each)
        end = self.first_buffer + len(sizes_in(self.passes))
        caches = {event[1] for event in events if event[0] == "cache" and event[1] >= self.first_buffer}
        originals = [recorder.allocations[buffer] for buffer in kept if buffer < end and buffer not in caches]
        copies: list[Event] = [("allocate", size, "(kept from the call before)", op) for _, size, _, op in originals]

        def renumbered(event: Event) -> list[Event]:
            if event[0] in ("allocate", "cudnn"):
                return [event]
            own = event[1] - self.first_buffer
            return [(event[0], own + len(copies), *event[2:])] if own >= 0 else []

        first, *later = ([new for event in each for new in renumbered(event)] for each in self.passes)
        return [copies + first, *later]


def _kept_bytes(state: ModuleState, recorder: Recorder) -> list[Counter[str]]:
    """By attribute, at each of the points."""
    tensors: dict[str, list[Any]] = {}
    for name, tensor in state.new_tensors():
        tensors.setdefault(name, []).append(tensor)
    sizes = {name: recorder.sizes_of(held) for name, held in tensors.items()}
    return [Counter({name: sum(size.at(point, {}) for size in sizes[name]) for name in sizes}) for point in _POINTS]


def heavier(first: Passes, later: Passes) -> Passes:
    return later if any(max(peaks_of(later, point)) > max(peaks_of(first, point)) for point in _POINTS) else first


def settled(first: Call, call_again: Callable[[], Call], state: ModuleState, recorder: Recorder) -> Passes:
    """Calls the module until what it keeps and takes stop growing. Gives the heavier of the first call and that one."""
    passes = first.beside(recorder.live_buffers(), recorder)
    before, previous, kept_before = _kept_bytes(state, recorder), first, None
    for count in range(2, _MOST_CALLS + 1):
        state.fill_deques()
        kept = recorder.live_buffers()
        try:
            latest = call_again()
        except (MemplanError, SecondDerivativeError):
            raise
        except Exception:  # so its user resets it before that call
            return passes if kept_before is None else heavier(passes, previous.beside(kept_before, recorder))
        now = _kept_bytes(state, recorder)
        growth = max((new - old for new, old in zip(now, before, strict=True)), key=Counter.total)
        if max(growth.total(), latest.bytes_taken() - previous.bytes_taken()) <= FEW_NUMBERS:
            return heavier(passes, latest.beside(kept, recorder))
        if count >= _LEAST_CALLS and len(recorder.allocations) > _MOST_BUFFERS:
            break
        before, previous, kept_before = now, latest, kept
    if growth.total() <= FEW_NUMBERS:
        raise UndecidedError(f"each of {count} calls took more than the last; plan the module in its fullest state")
    raise UndecidedError(
        f"each call adds a tensor to the module's {growth.most_common(1)[0][0]} ({count} were traced); empty it in "
        "forward, keep its tensors in a deque with a maxlen, or plan the module with it full"
    )
