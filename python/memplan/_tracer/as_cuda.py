"""Makes tensors on the meta device look like CUDA tensors, and take the kernels that those would."""

import itertools
import types
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.nn import functional

from memplan._tracer import fused, packed
from memplan._tracer.attention import Attention
from memplan._tracer.autocast import Autocast
from memplan._tracer.cudnn import is_recurrent_layer, run_recurrent_layer
from memplan._tracer.draws import TORCH_DRAWS, Draws
from memplan._tracer.errors import SecondDerivativeError
from memplan._tracer.fast_path import run_fast_path
from memplan._tracer.groups import Groups
from memplan._tracer.kernels import META
from memplan._tracer.recorder import PlainSizesError, Recorder
from memplan._tracer.slices import index_openly
from memplan._tracer.symbolic import is_unknown_number, value_of
from memplan._tracer.values import Values

_WIDENING = ("softmax", "log_softmax")
# A mode is off inside a function that it has caught, and these call others that must be caught.
_REENTERED = (functional.multi_head_attention_forward, torch.autograd.backward, torch.autograd.grad)
_FROM_DATA = (torch.tensor, torch.as_tensor)
_NEED_PYTHON: set[Any] = set()
# Each trace names a device that no machine has, so that a cache in the module's code never serves its tensors again.
_DEVICE_NUMBERS = itertools.cycle(range(64, 127))


def _with_globals(function: types.FunctionType, scope: dict[str, Any]) -> types.FunctionType:
    copy = types.FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _to_meta(value: Any) -> Any:
    names_cuda = value.type == "cuda" if isinstance(value, torch.device) else isinstance(value, str) and "cuda" in value
    return META if names_cuda else value


def _type_of(numbers: Sequence[Any]) -> torch.dtype:
    return torch.tensor([value_of(number) for number in numbers]).dtype


class AsCuda(torch.overrides.TorchFunctionMode):
    def __init__(
        self,
        attention: Attention,
        values: Values,
        draws: Draws,
        recorder: Recorder,
        on_sparse_gradient: fused.OnSparseGradient,
        *,
        fuses: bool,
    ) -> None:
        super().__init__()
        self._attention, self._values, self._draws = attention, values, draws
        self._recorder, self._on_sparse_gradient = recorder, on_sparse_gradient
        self._fields = {"device": torch.device("cuda", next(_DEVICE_NUMBERS)), "is_cuda": True, "is_meta": False}
        self.autocast = Autocast()
        self._fuses = fuses

    def __torch_function__(
        self, function: Any, kinds: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        if name == "__get__":
            field = getattr(function.__self__, "__name__", "")
            return self._fields[field] if field in self._fields and args[0].is_meta else function(*args)
        kwargs = dict(kwargs or {})
        if self._fuses and kwargs.get("create_graph"):
            raise SecondDerivativeError
        if function in _REENTERED:
            scope = {**function.__globals__, "has_torch_function": lambda _: False}
            with self:
                return _with_globals(function, scope)(*args, **kwargs)
        args, kwargs = self.autocast.apply(name, args, kwargs)
        if "device" in kwargs:
            kwargs["device"] = META if type(kwargs["device"]) is int else _to_meta(kwargs["device"])
        for reroute in (self._move, self._choose_kernel, self._fuse):
            if (result := reroute(function, name, args, kwargs)) is not NotImplemented:
                return result
        return self._call(function, args, kwargs)

    def _call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Some composite operators take formulas only in their Python form, which is slower."""
        if function not in _NEED_PYTHON:
            self._recorder.refuses_plain_sizes = True
            try:
                return function(*args, **kwargs)
            except (PlainSizesError, RuntimeError) as error:
                if isinstance(error, RuntimeError) and "symbolic" not in str(error) and "SymInt" not in str(error):
                    raise
                _NEED_PYTHON.add(function)
            finally:
                self._recorder.refuses_plain_sizes = False
        with enable_python_dispatcher():
            return function(*args, **kwargs)

    def _move(self, function: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """A copy to the host is taken to stay on the device, until its values are read."""
        if function in _FROM_DATA and args and type(args[0]) is list and any(map(is_unknown_number, args[0])):
            return torch.empty(len(args[0]), dtype=kwargs.get("dtype") or _type_of(args[0]), device=META)
        if function in _FROM_DATA and kwargs.get("device") == META and not isinstance(args[0], torch.Tensor):
            return function(*args, **{**kwargs, "device": "cpu"}).to(META)
        if name == "new_tensor" and args[0].is_meta:
            return torch.as_tensor(args[1], dtype=kwargs.get("dtype") or args[0].dtype).to(META)
        if name == "cuda":
            return args[0].to(META)
        if name == "to":
            if args[1:] and (type(args[1]) is int or isinstance(args[1], str | torch.device)):
                args = args[0], META if args[0].is_meta or type(args[1]) is int else _to_meta(args[1]), *args[2:]
            return function(*args, **{**kwargs, "device": META} if args[0].is_meta and "device" in kwargs else kwargs)
        if name == "__format__" and args[0].is_meta:
            is_index = args[0].dtype == torch.long and not args[0].ndim and self._values.recipe_of(args[0])
            return format(args[0].item(), *args[1:]) if is_index else "?"
        if name in ("cpu", "pin_memory"):
            return args[0]
        if name in ("numpy", "__array__", "tolist") and args[0].is_meta:
            with torch._C._DisableTorchDispatch():
                if name == "tolist":
                    return self._values.to_list(args[0])
                return function(self._values.on_host(args[0]), *args[1:], **kwargs)
        return NotImplemented

    def _choose_kernel(self, function: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if name == "scaled_dot_product_attention":
            return self._attention(*args, **kwargs)
        if name in ("__getitem__", "__setitem__"):
            return index_openly(self._values, lambda *parts: self._call(function, parts, {}), args)
        if is_recurrent_layer(name, args):
            return run_recurrent_layer(name, args, self._recorder.call_cudnn)
        if name in ("lstm_cell", "gru_cell"):
            return fused.run_cell(name, *args, **kwargs)
        if name == "size" and packed.is_packing(args[0]):
            return packed.steps_of(args[0], *args[1:], **kwargs)
        if name == "_pack_padded_sequence":
            return packed.pack(*args)
        if name == "_pad_packed_sequence" and packed.is_packing(args[1]):
            return packed.pad(args)
        if function is functional.dropout and kwargs["training"] and 0 < kwargs["p"] < 1 and not kwargs["inplace"]:
            return torch.native_dropout(args[0], kwargs["p"], True)[0]
        if function is functional.embedding and kwargs["sparse"]:
            return fused.SparseLookup.apply(args[1], args[0], self._on_sparse_gradient)
        if name == "unique" and isinstance(groups := function(*args, **kwargs), torch.Tensor):
            groups._memplan_are_groups = True
            return groups
        if name == "unique_consecutive" and isinstance(runs := function(*args, **kwargs), torch.Tensor):
            return runs if self._values.decide(True) else runs[:1]  # code checks with it that all are the same
        if name in ("__iter__", "unbind") and args[0].__dict__.get("_memplan_are_groups"):
            turns = Groups(args[0][:2].unbind())
            turns.recorder = self._recorder
            return turns if name == "unbind" else iter(turns)
        if name in TORCH_DRAWS:
            return self._draws.settle(name, args, kwargs, self._call(function, args, kwargs))
        return run_fast_path(self._attention, self._recorder, name, args)

    def _fuse(self, function: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """These stand-ins have no second derivative, and no rule for `torch.func`."""
        if not (self._fuses and args) or torch._C._are_functorch_transforms_active():
            return NotImplemented
        if name == "linear" and not kwargs and args[0].ndim > 1 and args[1].ndim == 2 and args[0].is_contiguous():
            return fused.Linear.apply(self._recorder, *args)
        if name in _WIDENING:
            dtype = kwargs.get("dtype") or (torch.float32 if torch.is_autocast_enabled("cuda") else None)
            if dtype == torch.float32 and args[0].dtype == torch.float16:
                return fused.WideningSoftmax.apply(args[0], name == "log_softmax")
            if dtype == torch.float32 and args[0].dtype == torch.bfloat16:
                return function(args[0].float(), *args[1:], **kwargs)
        if function is functional.mish and not kwargs["inplace"]:
            return fused.SavesOnlyInput.apply(False, args[0])
        if name == "rms_norm":
            weights = [x for x in (*args[2:], kwargs.get("weight")) if isinstance(x, torch.Tensor)]
            if all(weight.dtype == args[0].dtype for weight in weights):
                return fused.SavesOnlyInput.apply(True, args[0], *weights)
        if function is functional.interpolate and (sizes := fused.resized(args[0], kwargs)):
            return fused.Resize.apply(args[0], sizes, kwargs["mode"])
        return NotImplemented
