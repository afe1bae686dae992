"""Makes fake CPU tensors take the kernels that CUDA tensors would. PyTorch cannot run backward on fake CUDA ones."""

import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._prims_common import suggest_memory_format
from torch.nn import functional
from torch.utils._pytree import tree_flatten, tree_unflatten

from memplan.torch._cudnn import OnCudnnCall, is_recurrent_layer, run_recurrent_layer

_TO_HALF = """conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d linear matmul __matmul__ mm bmm
    addmm baddbmm einsum prelu scaled_dot_product_attention lstm gru"""
_TO_FLOAT = """layer_norm group_norm prod cumsum cumprod norm vector_norm normalize exp expm1 log log1p log2 log10 pow
    __pow__ __rpow__ square reciprocal rsqrt softplus interpolate grid_sample cosine_similarity cdist logsumexp
    cross_entropy nll_loss mse_loss l1_loss smooth_l1_loss kl_div binary_cross_entropy_with_logits"""
_AUTOCAST = dict.fromkeys(_TO_HALF.split(), torch.float16) | dict.fromkeys(_TO_FLOAT.split(), torch.float32)
_WIDENING = ("softmax", "log_softmax")
# A mode is off inside a function that it has caught, and these two call others that must be caught.
_REENTERED = (functional.multi_head_attention_forward, torch.autograd.backward)

OnSparseGradient = Callable[[torch.Tensor, torch.Tensor], None]


def _fused_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    """The memory-efficient kernel. Flash attention allocates the same."""
    if enable_gqa:
        key, value = (x[:, :1].expand(-1, query.shape[1], -1, -1) for x in (key, value))
    if attn_mask is not None:
        attn_mask = attn_mask.to(query.dtype).expand(*query.shape[:3], key.shape[2])
    needs_sums = torch.is_grad_enabled() and any(x.requires_grad for x in (query, key, value))
    kernel = torch.ops.aten._scaled_dot_product_efficient_attention
    return kernel(query, key, value, attn_mask, needs_sums, dropout_p, is_causal, scale=scale)[0]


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
        result = torch.empty(scores.shape, dtype=torch.float32)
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
        return torch.empty((*image.shape[:2], *sizes), dtype=image.dtype, memory_format=context.layout)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        dense = gradient.contiguous(memory_format=context.layout)
        return torch.empty(context.shape, dtype=dense.dtype, memory_format=context.layout), None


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
        length * int(factor) if int(factor) == factor else torch.sym_int(length * factor)
        for length, factor in zip(lengths, values, strict=True)
    ]


def _with_globals(function: types.FunctionType, scope: dict[str, Any]) -> types.FunctionType:
    copy = types.FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


class AsCuda(torch.overrides.TorchFunctionMode):
    def __init__(
        self,
        *,
        autocast: bool,
        fuses_attention: bool,
        groups_heads: bool,
        on_sparse_gradient: OnSparseGradient,
        on_cudnn_call: OnCudnnCall,
    ) -> None:
        super().__init__()
        self._autocast, self._fuses_attention, self._on_sparse_gradient = autocast, fuses_attention, on_sparse_gradient
        self._groups_heads, self._on_cudnn_call = groups_heads, on_cudnn_call
        self._cast_weights: dict[int, torch.Tensor] | None = {}

    def end_autocast_block(self) -> None:
        self._cast_weights = None

    def _cast(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        if not tensor.is_floating_point() or tensor.dtype in (dtype, torch.float64):
            return tensor
        if self._cast_weights is None or not (tensor.is_leaf and tensor.requires_grad and dtype == torch.float16):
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
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if function in _REENTERED:
            scope = {**function.__globals__, "has_torch_function": lambda _: False}
            with self:
                return _with_globals(function, scope)(*args, **kwargs)
        if self._autocast and name in _AUTOCAST:
            args, kwargs = self._cast_all((args, kwargs), _AUTOCAST[name])
        if is_recurrent_layer(name, args):
            return run_recurrent_layer(name, args, self._on_cudnn_call)
        if name in _WIDENING and args:
            dtype = kwargs.get("dtype") or (torch.float32 if self._autocast else None)
            if dtype == torch.float32 and args[0].dtype == torch.float16:
                return _WideningSoftmax.apply(args[0], name == "log_softmax")
        if name == "scaled_dot_product_attention":
            query = args[0] if args else kwargs["query"]
            # Of the fused kernels only flash attention takes grouped heads, and it needs 16 bits and no mask.
            needs_flash = kwargs.get("enable_gqa") or self._groups_heads
            has_kernel = query.element_size() <= (2 if needs_flash else 4) and query.ndim == 4
            if (
                self._fuses_attention
                and has_kernel
                and not (kwargs.get("enable_gqa") and kwargs.get("attn_mask") is not None)
            ):
                return _fused_attention(*args, **kwargs)
            with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
                return function(*args, **kwargs)
        if function is functional.dropout and not (kwargs["training"] and kwargs["p"]):
            return args[0]  # under a trace it would be copied
        if function is functional.dropout and kwargs["p"] < 1 and not kwargs["inplace"]:
            return torch.native_dropout(args[0], kwargs["p"], True)[0]
        if function is functional.interpolate and (sizes := _resized(args[0], kwargs)):
            return _Resize.apply(args[0], sizes)
        if function is functional.embedding and kwargs["sparse"]:
            return _SparseLookup.apply(args[1], args[0], self._on_sparse_gradient)
        return function(*args, **kwargs)
