"""Makes tensors on the meta device look like CUDA tensors, and take the kernels that those would."""

import itertools
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._prims_common import suggest_memory_format
from torch.nn import functional
from torch.utils._pytree import tree_flatten, tree_unflatten

from memplan._tracer import packed
from memplan._tracer.attention import Attention
from memplan._tracer.cudnn import is_recurrent_layer, run_recurrent_layer
from memplan._tracer.draws import TORCH_DRAWS, Draws
from memplan._tracer.kernels import META
from memplan._tracer.recorder import PlainSizesError, Recorder
from memplan._tracer.values import Values

_TO_HALF = """conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d linear matmul __matmul__ mm bmm
    addmm baddbmm einsum prelu scaled_dot_product_attention lstm gru"""
_TO_FLOAT = """layer_norm group_norm prod cumsum cumprod norm vector_norm normalize exp expm1 log log1p log2 log10 pow
    __pow__ __rpow__ square reciprocal rsqrt softplus interpolate grid_sample cosine_similarity cdist logsumexp
    cross_entropy nll_loss mse_loss l1_loss smooth_l1_loss kl_div binary_cross_entropy_with_logits"""
_CASTS_DOWN = dict.fromkeys(_TO_HALF.split(), True) | dict.fromkeys(_TO_FLOAT.split(), False)
_WIDENING = ("softmax", "log_softmax")
# A mode is off inside a function that it has caught, and these two call others that must be caught.
_REENTERED = (functional.multi_head_attention_forward, torch.autograd.backward)
_FROM_DATA = (torch.tensor, torch.as_tensor)
_NEED_PYTHON: set[Any] = set()
# Each trace names a device that no machine has, so that a cache in the module's code never serves its tensors again.
_DEVICE_NUMBERS = itertools.cycle(range(64, 127))

OnSparseGradient = Callable[[torch.Tensor, torch.Tensor], None]


class _Linear(torch.autograd.Function):
    """It allocates what PyTorch's does, in a quarter of the calls. Most of a transformer's are of this."""

    @staticmethod
    def forward(context: Any, recorder: Recorder, rows: torch.Tensor, weight: torch.Tensor, *_: Any) -> torch.Tensor:
        if rows.shape[-1] != weight.shape[1]:
            raise RuntimeError(f"a linear layer of {weight.shape[1]} features is given {rows.shape[-1]}")
        wanted = context.needs_input_grad
        context.recorder, context.shapes = recorder, (rows.shape, weight.shape)
        context.save_for_backward(rows if wanted[2] else None, weight if wanted[1] else None)
        return recorder.new_tensor((*rows.shape[:-1], weight.shape[0]), rows.dtype, "mm")

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        saved, wanted = context.saved_tensors, context.needs_input_grad
        dense = gradient if gradient.is_contiguous() else gradient.reshape(-1, gradient.shape[-1])
        of_weight, of_rows = (
            context.recorder.new_tensor(context.shapes[i], dense.dtype, "mm") if wanted[1 + i] else None for i in (1, 0)
        )
        of_bias = [dense.sum(list(range(dense.ndim - 1))) if wants else None for wants in wanted[3:]]
        del saved
        return None, of_rows, of_weight, *of_bias


class _SparseLookup(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: torch.Tensor, indices: torch.Tensor, report: OnSparseGradient) -> torch.Tensor:
        context.report = lambda rows: report(table, rows)
        return table.new_empty((*indices.shape, table.shape[1]))

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[None, None, None]:
        index_columns = 8 // gradient.element_size()
        context.report(gradient.new_empty((*gradient.shape[:-1], gradient.shape[-1] + index_columns)))
        return None, None, None


class _WideningSoftmax(torch.autograd.Function):
    """From float16 to float32 with no copy of the input, as only the CUDA kernel can."""

    @staticmethod
    def forward(context: Any, scores: torch.Tensor, is_logarithm: bool) -> torch.Tensor:
        context.is_logarithm = is_logarithm
        result = scores.new_empty(scores.shape, dtype=torch.float32)
        context.save_for_backward(result)
        return result

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return (gradient if context.is_logarithm else gradient * context.saved_tensors[0]).half(), None


class _Resize(torch.autograd.Function):
    """One kernel that saves nothing. Under a trace it would be a chain of gathers, each as large as the result."""

    @staticmethod
    def forward(context: Any, image: torch.Tensor, sizes: Sequence[int]) -> torch.Tensor:
        context.shape, context.layout = image.shape, suggest_memory_format(image)
        return torch.empty((*image.shape[:2], *sizes), dtype=image.dtype, device=META, memory_format=context.layout)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        dense = gradient.contiguous(memory_format=context.layout)
        return torch.empty(context.shape, dtype=dense.dtype, device=META, memory_format=context.layout), None


def _resized(image: torch.Tensor, options: Mapping[str, Any]) -> list[int] | None:
    """The spatial sizes that `interpolate` gives. None leaves the call, and any error in it, to PyTorch."""
    size, scale, lengths = options["size"], options["scale_factor"], image.shape[2:]
    given = scale if size is None else size
    values = list(given) if isinstance(given, Sequence) else [given] * len(lengths)
    if options["mode"] == "area" or (size is None) == (scale is None) or len(values) != len(lengths):
        return None
    if size is not None:
        return [int(value) if isinstance(value, torch.Tensor) else value for value in values]
    return [
        length * int(factor)
        if isinstance(factor, int | float) and int(factor) == factor
        else torch.sym_int(length * factor)
        for length, factor in zip(lengths, values, strict=True)
    ]


def _with_globals(function: types.FunctionType, scope: dict[str, Any]) -> types.FunctionType:
    copy = types.FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _to_meta(value: Any) -> Any:
    names_cuda = value.type == "cuda" if isinstance(value, torch.device) else isinstance(value, str) and "cuda" in value
    return META if names_cuda else value


class AsCuda(torch.overrides.TorchFunctionMode):
    def __init__(
        self,
        attention: Attention,
        values: Values,
        draws: Draws,
        recorder: Recorder,
        on_sparse_gradient: OnSparseGradient,
    ) -> None:
        super().__init__()
        self._attention, self._values, self._draws = attention, values, draws
        self._recorder, self._on_sparse_gradient = recorder, on_sparse_gradient
        self._fields = {"device": torch.device("cuda", next(_DEVICE_NUMBERS)), "is_cuda": True, "is_meta": False}
        self._cast_weights: dict[int, torch.Tensor] | None = {}

    def end_autocast_block(self) -> None:
        self._cast_weights = None

    def _cast(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        if not tensor.is_floating_point() or tensor.dtype in (dtype, torch.float64):
            return tensor
        if self._cast_weights is None or not (tensor.is_leaf and tensor.requires_grad and dtype != torch.float32):
            return tensor.to(dtype)
        if id(tensor) not in self._cast_weights:
            self._cast_weights[id(tensor)] = tensor.to(dtype)
        return self._cast_weights[id(tensor)]

    def _cast_all(self, arguments: Any, dtype: torch.dtype) -> Any:
        """Last first, as GCC's builds of PyTorch do; the order decides which blocks are reused."""
        leaves, layout = tree_flatten(arguments)
        cast = [self._cast(leaf, dtype) if isinstance(leaf, torch.Tensor) else leaf for leaf in reversed(leaves)]
        return tree_unflatten(reversed(cast), layout)

    def __torch_function__(
        self, function: Any, kinds: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        if name == "__get__":
            field = getattr(function.__self__, "__name__", "")
            return self._fields[field] if field in self._fields and args[0].is_meta else function(*args)
        kwargs = dict(kwargs or {})
        if function in _REENTERED:
            scope = {**function.__globals__, "has_torch_function": lambda _: False}
            with self:
                return _with_globals(function, scope)(*args, **kwargs)
        if name in _CASTS_DOWN and torch.is_autocast_enabled("cuda"):
            dtype = torch.get_autocast_dtype("cuda") if _CASTS_DOWN[name] else torch.float32
            args, kwargs = self._cast_all((args, kwargs), dtype)
        if "device" in kwargs:
            kwargs["device"] = META if type(kwargs["device"]) is int else _to_meta(kwargs["device"])
        for reroute in (self._move, self._choose_kernel):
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
            return "?"
        if name in ("cpu", "pin_memory"):
            return args[0]
        if name in ("numpy", "__array__", "tolist") and args[0].is_meta:
            with torch._C._DisableTorchDispatch():
                return function(self._values.on_host(args[0]), *args[1:], **kwargs)
        return NotImplemented

    def _choose_kernel(self, function: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if name == "scaled_dot_product_attention":
            return self._attention(*args, **kwargs)
        if name == "linear" and not kwargs and args[0].ndim > 1 and args[1].ndim == 2 and args[0].is_contiguous():
            return _Linear.apply(self._recorder, *args)
        if is_recurrent_layer(name, args):
            return run_recurrent_layer(name, args, self._recorder.call_cudnn)
        if name == "_pack_padded_sequence":
            return packed.pack(*args)
        if name == "_pad_packed_sequence" and packed.is_packing(args[1]):
            return packed.pad(args)
        if name in _WIDENING and args:
            dtype = kwargs.get("dtype") or (torch.float32 if torch.is_autocast_enabled("cuda") else None)
            if dtype == torch.float32 and args[0].dtype == torch.float16:
                return _WideningSoftmax.apply(args[0], name == "log_softmax")
            if dtype == torch.float32 and args[0].dtype == torch.bfloat16:
                return function(args[0].float(), *args[1:], **kwargs)
        if function is functional.dropout and kwargs["training"] and 0 < kwargs["p"] < 1 and not kwargs["inplace"]:
            return torch.native_dropout(args[0], kwargs["p"], True)[0]
        if function is functional.interpolate and (sizes := _resized(args[0], kwargs)):
            return _Resize.apply(args[0], sizes)
        if function is functional.embedding and kwargs["sparse"]:
            return _SparseLookup.apply(args[1], args[0], self._on_sparse_gradient)
        if name == "unique" and isinstance(groups := function(*args, **kwargs), torch.Tensor):
            groups._memplan_are_groups = True
            return groups
        if name == "unique_consecutive" and isinstance(runs := function(*args, **kwargs), torch.Tensor):
            return runs if self._values.decide(True) else runs[:1]  # code checks with it that all are the same
        if name in ("__iter__", "unbind") and args[0].__dict__.get("_memplan_are_groups"):
            # Each turn of a loop over groups is given every element, so two turns bound all.
            return function(args[0][:2], *args[1:])
        if name in TORCH_DRAWS:
            return self._draws.settle(name, args, self._call(function, args, kwargs))
        return NotImplemented
