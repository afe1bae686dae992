"""Records when each storage is made and when Python or autograd drops it."""

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from memplan.torch._cudnn import convolution_calls
from memplan.torch._kernel_scratch import scratch_after_outputs, scratch_before_outputs


@dataclass
class Event:
    """One node of the trace's file."""

    kind: str
    buffer: int | None = None
    attributes: dict[str, Any] = field(default_factory=dict)


class Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.events: list[Event] = []
        self.modules = ["(inputs)"]
        self._buffers: dict[int, int | None] = {}  # by storage; None for a parameter's

    def ignore(self, tensor: torch.Tensor) -> None:
        self._buffers[tensor.untyped_storage()._cdata] = None

    def refer(self, kind: str, tensor: torch.Tensor, **attributes: object) -> None:
        if (buffer := self._buffers.get(tensor.untyped_storage()._cdata)) is not None:
            self.events.append(Event(kind, buffer, attributes))

    def call_cudnn(self, layer: dict[str, Any]) -> None:
        self.events.append(Event("CudnnCall", None, layer))

    def _allocate(self, size: object, op: str) -> int:
        self.events.append(Event("Allocate", len(self.events), {"bytes": size, "op": op, "module": self.modules[-1]}))
        return len(self.events) - 1

    def _release(self, storage: int) -> None:
        self.events.append(Event("Release", self._buffers.pop(storage)))

    def __torch_dispatch__(
        self, function: Any, kinds: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        op = function.overloadpacket.__name__
        temporaries = [self._allocate(size, op) for size in scratch_before_outputs(op, args)]
        for tensor in tree_leaves(result):
            if not isinstance(tensor, torch.Tensor):
                continue
            storage = tensor.untyped_storage()
            if storage._cdata not in self._buffers:
                self._buffers[storage._cdata] = self._allocate(storage.nbytes(), op)
                weakref.finalize(storage, self._release, storage._cdata).atexit = False
        temporaries += [self._allocate(size, op) for size in scratch_after_outputs(op, args)]
        for layer in convolution_calls(op, args, result):
            self.call_cudnn(layer)
        self.events += [Event("Release", buffer) for buffer in temporaries]
        return result
