"""Runs PyTorch's operators on tensors with no data, and records when each storage is made and when it is dropped."""

import functools
import math
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from memplan._tracer.cudnn import convolution_calls
from memplan._tracer.errors import UntraceableError
from memplan._tracer.formulas import Formula
from memplan._tracer.kernel_scratch import HAS_SCRATCH, scratch_beside_results
from memplan._tracer.kernels import META, Kernels, describe_arguments
from memplan._tracer.operand_copies import operand_copies
from memplan._tracer.symbolic import Sizes, value_of
from memplan._tracer.values import Values

# ("allocate", bytes, module, op), ("release", buffer), or (kind, buffer or None, facts). Buffers count from 0.
Event = tuple[Any, ...]

FEW_NUMBERS = 64  # bytes that a call or a turn of a loop may keep, such as a loss for the log
_MOST_BUFFERS = 200_000
_aten = torch.ops.aten
_READS = {_aten._local_scalar_dense.default, _aten.item.default}
_COMPARES = {_aten.equal.default, _aten.allclose.default}
# C++ code that takes no formulas asks for these.
_PLAIN_SIZES: dict[Any, Any] = {
    _aten.size.default: lambda tensor: [int(size) for size in tensor.shape],
    _aten.stride.default: lambda tensor: [int(size) for size in tensor.stride()],
    _aten.numel.default: lambda tensor: int(tensor.numel()),
    _aten.storage_offset.default: lambda tensor: int(tensor.storage_offset()),
}


class PlainSizesError(Exception):
    """An operator is about to tie the trace to its sizes."""


class Recorder(TorchDispatchMode):
    def __init__(self, sizes: Sizes, kernels: Kernels, values: Values) -> None:
        super().__init__()
        self.events: list[Event] = []
        self.allocations: list[Event] = []  # by buffer
        self.modules = ["(inputs)"]
        self._sizes, self._kernels, self._values = sizes, kernels, values
        self._buffers: dict[int, int | None] = {}  # by storage; None for a parameter's
        self._watched: dict[int, Any] = {}
        self._dense_sizes: dict[object, Any] = {}
        self.refuses_plain_sizes = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the wrapper that keeps the compiler out takes a second to import

    def ignore(self, tensor: torch.Tensor) -> None:
        self._buffers[tensor.untyped_storage()._cdata] = None

    def refer(self, kind: str, tensor: torch.Tensor, **facts: object) -> None:
        if (buffer := self._buffers.get(tensor.untyped_storage()._cdata)) is not None:
            self.events.append((kind, buffer, facts))

    def call_cudnn(self, layer: dict[str, Any]) -> None:
        self.events.append(("cudnn", None, {**layer, "sizes": [self._sizes.formula(n) for n in layer["sizes"]]}))

    def new_tensor(self, shape: Sequence[Any], dtype: torch.dtype, op: str) -> torch.Tensor:
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            tensor = torch.empty(shape, dtype=dtype, device=META)
            self._adopt(tensor, op)
        return tensor

    def sizes_of(self, tensors: Iterable[torch.Tensor]) -> list[Formula]:
        """Of their storages, each once, but for those of parameters."""
        buffers = {self._buffers.get(tensor.untyped_storage()._cdata) for tensor in tensors}
        return [self.allocations[buffer][1] for buffer in buffers if buffer is not None]

    def live_buffers(self) -> list[int]:
        return sorted(buffer for buffer in self._buffers.values() if buffer is not None)

    def released_by(self, action: Callable[[], None]) -> list[int]:
        start = len(self.events)
        action()
        return [event[1] for event in self.events[start:]]

    def stop(self) -> None:
        self._watched.clear()

    def _allocate(self, size: Any, op: str) -> int:
        self.events.append(("allocate", self._sizes.formula(size), self.modules[-1], op))
        self.allocations.append(self.events[-1])
        if len(self.allocations) > _MOST_BUFFERS:
            raise UntraceableError(f"one step makes more than {_MOST_BUFFERS:,} tensors")
        return len(self.allocations) - 1

    def _adopt(self, tensor: torch.Tensor, op: str) -> None:
        storage = tensor.untyped_storage()
        if not tensor.is_meta:
            return
        address, size, old = storage._cdata, storage.nbytes(), self._buffers.get(storage._cdata)
        # `out=` and `resize_` give a storage new memory.
        if address in self._buffers and (old is None or value_of(size) <= self.allocations[old][1].value):
            return
        if (key := getattr(size, "node", size)) not in self._dense_sizes:
            dense = math.prod(tensor.shape, start=tensor.element_size())  # the same, as a simpler formula
            self._dense_sizes[key] = dense if value_of(dense) == value_of(size) else size
        self._buffers[address] = self._allocate(self._dense_sizes[key], op)
        if old is None:
            self._watched[address] = weakref.ref(storage, lambda _: self._release(address))
        else:
            self.events.append(("release", old))

    def _release(self, address: int) -> None:
        del self._watched[address]
        self.events.append(("release", self._buffers.pop(address)))

    def __torch_dispatch__(
        self, op: Any, kinds: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        with torch._C.DisableTorchFunction():
            return self._run(op, args, kwargs or {})

    def _run(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if op in _PLAIN_SIZES:
            if self.refuses_plain_sizes:
                raise PlainSizesError
            return _PLAIN_SIZES[op](args[0])
        tensors: list[torch.Tensor] = []
        key = op, describe_arguments(args, tensors), describe_arguments(kwargs.items(), tensors)
        if not any(tensor.is_meta for tensor in tensors) and _stays_on_host(args, kwargs):
            return op(*args, **kwargs)
        if op in _READS:
            return self._values.item(args[0])
        if op in _COMPARES:
            return self._values.decide(True)
        name = op.overloadpacket.__name__
        results = args[0] if _only_writes(op) else self._kernels.run(op, args, kwargs, key, tensors)
        self._values.follow(op, args, kwargs, tensors, results)
        if op.is_view:
            return results
        has_scratch = name in HAS_SCRATCH
        temporaries = [self._allocate(n, name) for n in operand_copies(name, args)] if has_scratch else []
        for result in results if isinstance(results, list | tuple) else [results]:
            if isinstance(result, torch.Tensor):
                self._adopt(result, name)
        if has_scratch:
            temporaries += [self._allocate(size, name) for size in scratch_beside_results(name, args, kwargs, results)]
            for layer in convolution_calls(name, args, results):
                self.call_cudnn(layer)
            self.events += [("release", buffer) for buffer in temporaries]
        return results


@functools.cache
def _only_writes(op: Any) -> bool:
    """Whether it returns its first argument, with other values in it."""
    name = op.overloadpacket.__name__
    return name.endswith("_") and torch.Tag.inplace_view not in op.tags and not name.startswith("_foreach")


def _stays_on_host(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """A tensor of a varying size counts as the device's wherever it is made, so that its size stays a formula."""
    device = kwargs.get("device")
    return (device is None or device.type == "cpu") and not any(
        isinstance(leaf, torch.SymInt | torch.SymFloat) for leaf in tree_leaves((args, kwargs))
    )
