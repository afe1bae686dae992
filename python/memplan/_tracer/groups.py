"""A loop over the values that `unique` finds, of which only the data knows the number."""

from collections.abc import Iterator

import torch

from memplan._tracer.callers import calling_place
from memplan._tracer.errors import DataDependentError
from memplan._tracer.recorder import FEW_NUMBERS, Recorder

_SELECTIONS = "nonzero", "index", "masked_select"


class Groups(tuple[torch.Tensor, ...]):
    """Two turns bound all, where a turn keeps nothing, or selects its own elements and is given every one."""

    recorder: Recorder

    def __iter__(self) -> Iterator[torch.Tensor]:
        allocations, starts = self.recorder.allocations, []
        for group in super().__iter__():
            starts.append(len(allocations))
            yield group
        first_turn = range(*starts) if len(starts) == 2 else range(0)
        kept = [allocations[buffer][1] for buffer in self.recorder.live_buffers() if buffer in first_turn]
        selects = any(allocations[buffer][3] in _SELECTIONS for buffer in first_turn)
        if not selects and any(size.value > FEW_NUMBERS for size in kept):
            raise DataDependentError(
                f"each turn of its loop at {calling_place()} keeps tensors, and the data decides how many it takes"
            )
