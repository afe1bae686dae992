"""The casts of CUDA autocast, which PyTorch does not apply on the meta device."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

# Those of ATen/autocast_mode.h, by their names in Python, and the functions that are made of them.
_TO_HALF = """conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d conv_tbc convolution linear matmul
    __matmul__ mm bmm mv addmm addmv addr addbmm baddbmm linalg_vecdot linalg_multi_dot einsum prelu
    scaled_dot_product_attention lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell"""
_TO_FLOAT = """layer_norm group_norm local_response_norm prod cumsum cumprod norm linalg_norm linalg_vector_norm
    linalg_matrix_norm normalize renorm exp expm1 log log1p log2 log10 pow __pow__ __rpow__ square reciprocal rsqrt acos
    asin cosh sinh tan erfinv softplus softmin gumbel_softmax logsumexp interpolate cosine_similarity dist pdist cdist
    pairwise_distance cross_entropy nll_loss poisson_nll_loss mse_loss l1_loss smooth_l1_loss huber_loss kl_div
    binary_cross_entropy_with_logits cosine_embedding_loss hinge_embedding_loss margin_ranking_loss soft_margin_loss
    multilabel_margin_loss multi_margin_loss triplet_margin_loss"""
_TO_WIDEST = "addcdiv addcmul atan2 bilinear cross dot vdot grid_sample index_put tensordot scatter_add"
_POLICIES = {name: names for names in (_TO_HALF, _TO_FLOAT, _TO_WIDEST, "sum") for name in names.split()}


class Autocast:
    def __init__(self) -> None:
        self._cast_weights: dict[int, torch.Tensor] | None = {}

    def start_block(self) -> None:
        self._cast_weights = {}

    def end_block(self) -> None:
        self._cast_weights = None

    def apply(self, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The arguments as the kernel gets them."""
        if name not in _POLICIES or not torch.is_autocast_enabled("cuda"):
            return args, kwargs
        leaves, layout = tree_flatten((args, kwargs))
        types = {leaf.dtype for leaf in leaves if isinstance(leaf, torch.Tensor)}
        half = torch.get_autocast_dtype("cuda")
        if name == "sum":
            return args, {"dtype": torch.float32, **kwargs} if types & {torch.float16, torch.bfloat16} else kwargs
        is_half = _POLICIES[name] is _TO_HALF or (_POLICIES[name] is _TO_WIDEST and torch.float32 not in types)
        # Last first, as GCC's builds of PyTorch do; the order decides which blocks are reused.
        cast = [self._cast(leaf, half if is_half else torch.float32) for leaf in reversed(leaves)]
        return tree_unflatten(reversed(cast), layout)

    def _cast(self, tensor: Any, dtype: torch.dtype) -> Any:
        if not isinstance(tensor, torch.Tensor) or not tensor.is_floating_point():
            return tensor
        if tensor.dtype in (dtype, torch.float64):
            return tensor
        if self._cast_weights is None or not (tensor.is_leaf and tensor.requires_grad and dtype != torch.float32):
            return tensor.to(dtype)
        if id(tensor) not in self._cast_weights:
            self._cast_weights[id(tensor)] = tensor.to(dtype)
        return self._cast_weights[id(tensor)]
