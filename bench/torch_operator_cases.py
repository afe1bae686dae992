"""One call of each operator that models use, on a float32 tensor of 16 x 64 x 128 x 128."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn as layers
from torch.nn import functional as nn

SHAPE = 16, 64, 128, 128
ONLY_IN_FLOAT32 = "quantile", "binary_cross_entropy", "ctc_loss"
Call = Callable[[torch.Tensor], Any]


@dataclass(frozen=True)
class Layer:
    make: Callable[[], torch.nn.Module]
    call: Callable[[Any, torch.Tensor], Any]


def rows(x: torch.Tensor) -> torch.Tensor:
    return x.view(-1, 8192)


def matrices(x: torch.Tensor) -> torch.Tensor:
    return x.view(-1, 128, 128)


def places(x: torch.Tensor, *shape: int) -> torch.Tensor:
    return torch.zeros(shape or x.shape, dtype=torch.long, device=x.device)


def of_channels(x: torch.Tensor) -> torch.Tensor:
    return x.new_ones(64)


def turned(x: torch.Tensor) -> torch.Tensor:
    return x.transpose(1, 3)


def last(x: torch.Tensor) -> torch.Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def texts(x: torch.Tensor) -> torch.Tensor:
    return x.view(-1, 1024, 256)


def heads(x: torch.Tensor) -> torch.Tensor:
    return x.view(32, 1024, 8, 64).transpose(1, 2)


def padding(x: torch.Tensor) -> torch.Tensor:
    return texts(x)[..., 0] > 0


def causal(x: torch.Tensor) -> torch.Tensor:
    return torch.ones(1024, 1024, dtype=torch.bool, device=x.device)


def encoder_layer(heads: int = 4, *, norm_first: bool = False) -> layers.TransformerEncoderLayer:
    return layers.TransformerEncoderLayer(256, heads, 1024, batch_first=True, norm_first=norm_first)


def attention() -> torch.nn.Module:
    return layers.MultiheadAttention(256, 4, batch_first=True)


CASES: dict[str, Call | Layer] = {
    "encoder layer": Layer(encoder_layer, lambda layer, x: layer(texts(x))),
    "encoder layer, padded": Layer(encoder_layer, lambda layer, x: layer(texts(x), src_key_padding_mask=padding(x))),
    "encoder layer, causal": Layer(encoder_layer, lambda layer, x: layer(texts(x), causal(x))),
    "encoder layer, norm first": Layer(lambda: encoder_layer(norm_first=True), lambda layer, x: layer(texts(x))),
    "encoder layer, odd heads": Layer(lambda: encoder_layer(heads=64), lambda layer, x: layer(x.view(-1, 64, 256))),
    "encoder": Layer(lambda: layers.TransformerEncoder(encoder_layer(), 2), lambda layer, x: layer(texts(x))),
    "decoder layer": Layer(
        lambda: layers.TransformerDecoderLayer(256, 4, 1024, batch_first=True),
        lambda layer, x: layer(texts(x), texts(x), causal(x)),
    ),
    "attention layer": Layer(attention, lambda layer, x: layer(*[texts(x)] * 3, need_weights=False)[0]),
    "attention layer, with weights": Layer(attention, lambda layer, x: layer(*[texts(x)] * 3)[0]),
    "attention layer, padded": Layer(attention, lambda layer, x: layer(*[texts(x)] * 3, padding(x), False)[0]),
    "lstm cell": Layer(lambda: layers.LSTMCell(256, 256), lambda layer, x: layer(x.view(-1, 256))[0]),
    "gru cell": Layer(lambda: layers.GRUCell(256, 256), lambda layer, x: layer(x.view(-1, 256))),
    "bilinear layer": Layer(lambda: layers.Bilinear(128, 128, 16), lambda layer, x: layer(x, x)),
    "batch norm layer": Layer(lambda: layers.BatchNorm2d(64), lambda layer, x: layer(x)),
    "instance norm layer": Layer(lambda: layers.InstanceNorm2d(64, affine=True), lambda layer, x: layer(x)),
    "rms norm layer": Layer(lambda: layers.RMSNorm(128), lambda layer, x: layer(x)),
    "prelu layer": Layer(lambda: layers.PReLU(64), lambda layer, x: layer(x)),
    "transposed convolution": Layer(lambda: layers.ConvTranspose2d(64, 64, 2, 2), lambda layer, x: layer(x)),
    "convolution, reflected": Layer(
        lambda: layers.Conv2d(64, 64, 3, 1, 1, padding_mode="reflect"), lambda layer, x: layer(x)
    ),
    "convolution, same": Layer(lambda: layers.Conv2d(64, 64, 4, padding="same"), lambda layer, x: layer(x)),
    "convolution, 1-D": Layer(lambda: layers.Conv1d(256, 256, 3), lambda layer, x: layer(texts(x).transpose(1, 2))),
    "attention": lambda x: nn.scaled_dot_product_attention(*[heads(x)] * 3, is_causal=True),
    "attention, masked": lambda x: nn.scaled_dot_product_attention(*[heads(x)] * 3, attn_mask=causal(x), dropout_p=0.1),
    "attention, 3-D": lambda x: nn.scaled_dot_product_attention(*[texts(x)] * 3),
    "addcmul": lambda x: torch.addcmul(x, x, x.float()),
    "share of a sum": lambda x: x / x.sum(1, keepdim=True),
    "mv": lambda x: rows(x).mv(x.new_ones(8192)),
    "tan": lambda x: x.tan(),
    "erfinv": lambda x: x.erfinv(),
    "softmin": lambda x: nn.softmin(x, 1),
    "pairwise_distance": lambda x: nn.pairwise_distance(x, x),
    "triplet_margin_loss": lambda x: nn.triplet_margin_loss(*[rows(x)] * 3),
    "cosine_embedding_loss": lambda x: nn.cosine_embedding_loss(rows(x), rows(x), places(x, 2048)),
    "margin_ranking_loss": lambda x: nn.margin_ranking_loss(x, x, x.detach()),
    "tensordot": lambda x: torch.tensordot(x, x.new_ones(128, 128, dtype=torch.float32), 1),
    "topk": lambda x: rows(x).topk(100)[0],
    "topk of most": lambda x: rows(x).topk(6000)[0],
    "topk of all elements": lambda x: x.flatten().topk(1000)[0],
    "topk across": lambda x: x.topk(8, 1)[0],
    "sort": lambda x: rows(x).sort()[0],
    "sort of short rows": lambda x: x.sort()[0],
    "sort across": lambda x: rows(x).t().contiguous().sort(0)[0],
    "sort of all elements": lambda x: x.flatten().sort()[0],
    "stable sort": lambda x: rows(x).sort(dim=1, stable=True)[0],
    "argsort": lambda x: rows(x).argsort(),
    "kthvalue": lambda x: rows(x).kthvalue(5)[0],
    "median": lambda x: x.median(),
    "median of rows": lambda x: rows(x).median(1)[0],
    "quantile": lambda x: rows(x).quantile(0.5, 1),
    "max": lambda x: x.max(),
    "max across": lambda x: x.max(1)[0],
    "amax": lambda x: x.amax((2, 3)),
    "argmax": lambda x: x.argmax(1),
    "sum": lambda x: x.sum(),
    "sum of a mask": lambda x: (x > 0).sum(),
    "sum of a mask across": lambda x: (x > 0).sum(1),
    "sum of halves as floats": lambda x: x.half().sum(-1, dtype=torch.float32),
    "mean as doubles": lambda x: x.mean(-1, dtype=torch.float64),
    "count_nonzero": lambda x: x.count_nonzero(),
    "any": lambda x: x.any(1),
    "var": lambda x: x.var((2, 3)),
    "std_mean": lambda x: torch.std_mean(x, (0, 2, 3))[0],
    "norm": lambda x: x.norm(dim=1),
    "normalize": lambda x: nn.normalize(x, dim=1),
    "logsumexp": lambda x: x.logsumexp(1),
    "cumsum": lambda x: x.cumsum(1),
    "cumsum of a mask": lambda x: (x > 0).cumsum(1),
    "cumsum, strided": lambda x: turned(x).cumsum(1),
    "cummax": lambda x: x.cummax(1)[0],
    "softmax across": lambda x: x.softmax(1),
    "softmax, strided": lambda x: turned(x).softmax(-1),
    "log_softmax": lambda x: rows(x).log_softmax(-1),
    "log_softmax, strided": lambda x: turned(x).log_softmax(1),
    "cross_entropy": lambda x: nn.cross_entropy(rows(x), places(x, 2048)),
    "cross_entropy, smoothed": lambda x: nn.cross_entropy(rows(x), places(x, 2048), label_smoothing=0.1),
    "cross_entropy of pixels": lambda x: nn.cross_entropy(x, places(x, 16, 128, 128)),
    "cross_entropy, transposed": lambda x: nn.cross_entropy(matrices(x).transpose(1, 2), places(x, 1024, 128)),
    "cross_entropy of chances": lambda x: nn.cross_entropy(rows(x), rows(x).detach()),
    "mse_loss": lambda x: nn.mse_loss(x, x.detach()),
    "l1_loss": lambda x: nn.l1_loss(x, x.detach()),
    "smooth_l1_loss": lambda x: nn.smooth_l1_loss(x, x.detach()),
    "huber_loss": lambda x: nn.huber_loss(x, x.detach()),
    "binary_cross_entropy": lambda x: nn.binary_cross_entropy(x, x.detach()),
    "with logits": lambda x: nn.binary_cross_entropy_with_logits(x, x.detach()),
    "with logits, weighted": lambda x: nn.binary_cross_entropy_with_logits(x, x.detach(), pos_weight=x.new_ones(128)),
    "kl_div": lambda x: nn.kl_div(x, x.detach(), reduction="batchmean"),
    "ctc_loss": lambda x: nn.ctc_loss(
        x.view(1024, 64, 256), places(x, 64, 128), [1024] * 64, [128] * 64, 0, "sum", True
    ),
    "cosine_similarity": lambda x: nn.cosine_similarity(x, x),
    "cdist": lambda x: torch.cdist(matrices(x), matrices(x)),
    "cdist, p=1": lambda x: torch.cdist(matrices(x)[:64], matrices(x)[:64], p=1),
    "layer_norm": lambda x: nn.layer_norm(x, [128]),
    "layer_norm, strided": lambda x: nn.layer_norm(turned(x), [64]).transpose(1, 3),
    "rms_norm": lambda x: nn.rms_norm(x, [128]),
    "rms_norm, strided": lambda x: nn.rms_norm(turned(x), [64]),
    "group_norm": lambda x: nn.group_norm(x, 8),
    "group_norm, channels last": lambda x: nn.group_norm(last(x), 8),
    "instance_norm": lambda x: nn.instance_norm(x),
    "batch_norm": lambda x: nn.batch_norm(x, None, None, of_channels(x), of_channels(x), True),
    "batch_norm, strided": lambda x: nn.batch_norm(x.transpose(2, 3), None, None, of_channels(x), of_channels(x), True),
    "local_response_norm": lambda x: nn.local_response_norm(x, 5),
    "max_pool2d": lambda x: nn.max_pool2d(x, 3, 1, 1),
    "max_pool2d, strided": lambda x: nn.max_pool2d(turned(x), 2),
    "max_pool1d": lambda x: nn.max_pool1d(matrices(x), 2),
    "max_pool3d": lambda x: nn.max_pool3d(x[:, None], 2),
    "avg_pool2d": lambda x: nn.avg_pool2d(x, 2),
    "avg_pool2d, strided": lambda x: nn.avg_pool2d(turned(x), 2),
    "adaptive_avg_pool2d": lambda x: nn.adaptive_avg_pool2d(x, 7),
    "adaptive_avg_pool2d, strided": lambda x: nn.adaptive_avg_pool2d(turned(x), 7),
    "adaptive_max_pool2d": lambda x: nn.adaptive_max_pool2d(x, 7),
    "nearest": lambda x: nn.interpolate(x, scale_factor=2),
    "nearest, strided": lambda x: nn.interpolate(turned(x), scale_factor=2),
    "bilinear": lambda x: nn.interpolate(x, scale_factor=2, mode="bilinear"),
    "bilinear, strided": lambda x: nn.interpolate(turned(x), scale_factor=0.5, mode="bilinear"),
    "bilinear, antialiased": lambda x: nn.interpolate(x, scale_factor=0.5, mode="bilinear", antialias=True),
    "bicubic, channels last": lambda x: nn.interpolate(last(x), scale_factor=2, mode="bicubic"),
    "trilinear": lambda x: nn.interpolate(x[:, None], scale_factor=1.5, mode="trilinear"),
    "grid_sample": lambda x: nn.grid_sample(x, x[:, :2].permute(0, 2, 3, 1), align_corners=False),
    "pixel_shuffle": lambda x: nn.pixel_shuffle(x, 2),
    "pixel_unshuffle": lambda x: nn.pixel_unshuffle(turned(x), 2),
    "unfold": lambda x: nn.unfold(x, 3),
    "fold": lambda x: nn.fold(x.view(16, 64, -1), 256, 2, stride=2),
    "windows": lambda x: x.unfold(3, 4, 2) * 2,
    "pad": lambda x: nn.pad(x, (1, 1, 1, 1)),
    "pad, reflected": lambda x: nn.pad(turned(x), (1, 1, 1, 1), "reflect"),
    "pad, replicated": lambda x: nn.pad(turned(x), (1, 1, 1, 1), "replicate"),
    "pad, circular": lambda x: nn.pad(x, (1, 1, 1, 1), "circular"),
    "roll": lambda x: x.roll((3, 3), (2, 3)),
    "roll, strided": lambda x: turned(x).roll(3, 2),
    "flip": lambda x: x.flip(2, 3),
    "repeat": lambda x: x.repeat(1, 2, 1, 1),
    "repeat_interleave": lambda x: x.repeat_interleave(2, 1),
    "cat": lambda x: torch.cat([x, x], 1),
    "cat of two types": lambda x: torch.cat([x, x.half()], 1),
    "stack": lambda x: torch.stack([x, x], -1),
    "tril": lambda x: x.transpose(2, 3).tril(),
    "where": lambda x: torch.where(x > 0, x, 0),
    "where of two types": lambda x: torch.where(x > 0, x, x.half()),
    "sum of two types": lambda x: x + x.half(),
    "masked_fill": lambda x: x.masked_fill(x[:1] > 0, 0),
    "masked_scatter": lambda x: x.masked_scatter(x[:, :1] > 0, x),
    "gather": lambda x: x.gather(1, places(x)),
    "scatter_add": lambda x: x.scatter_add(1, places(x), x),
    "scatter_reduce": lambda x: x.scatter_reduce(1, places(x), x, "amax"),
    "index": lambda x: x.view(-1, 4)[places(x, 1 << 22)],
    "index across": lambda x: x[:, places(x, 64)],
    "index by a grid": lambda x: matrices(x)[places(x, 1024, 1, 1), places(x, 128, 1), places(x, 128)],
    "index_put": lambda x: x.view(-1, 4).index_put((places(x, 1 << 22),), x.view(-1, 4), accumulate=True),
    "index_select": lambda x: x.index_select(1, places(x, 64)),
    "index_add": lambda x: x.index_add(1, places(x, 64), x),
    "embedding": lambda x: nn.embedding(places(x, 1 << 17), x.view(-1, 128)),
    "embedding_bag": lambda x: nn.embedding_bag(places(x, 1 << 17, 16), x.view(-1, 128)),
    "one_hot": lambda x: nn.one_hot(places(x, 1 << 16), 128),
    "searchsorted": lambda x: torch.searchsorted(x, x),
    "isin": lambda x: torch.isin(x, x.new_ones(8)),
    "randperm": lambda x: torch.randperm(1 << 23, device=x.device),
    "multinomial": lambda x: rows(x).multinomial(1),
    "gumbel_softmax": lambda x: nn.gumbel_softmax(x, hard=True),
    "dropout": lambda x: nn.dropout(x, 0.1),
    "dropout2d": lambda x: nn.dropout2d(x, 0.1),
    "multinomial, with replacement": lambda x: rows(x).multinomial(5, replacement=True),
    "index_put by a grid": lambda x: x.index_put((places(x, 16, 1), places(x, 64)), x),
    "index of two axes": lambda x: matrices(x)[:, places(x, 128, 1), places(x, 128)],
    "embedding of few rows": lambda x: nn.embedding(places(x, 1 << 17), x.view(-1, 128)[:99]),
    "mse_loss, unreduced": lambda x: nn.mse_loss(x, x.detach(), reduction="none"),
    "softmax, then turned": lambda x: turned(x.softmax(1)).flatten(),
    "log_softmax, then turned": lambda x: turned(x.log_softmax(1)).flatten(),
    "batch_norm, then turned": lambda x: turned(
        nn.batch_norm(x, None, None, of_channels(x), of_channels(x), True)
    ).flatten(),
    "rms_norm, weighted": lambda x: nn.rms_norm(x, [128], x[0, 0, 0]),
    "gelu": nn.gelu,
    "silu": nn.silu,
    "mish": nn.mish,
    "softplus": nn.softplus,
    "logsigmoid": nn.logsigmoid,
    "hardswish": nn.hardswish,
    "glu": nn.glu,
    "prelu": lambda x: nn.prelu(x, of_channels(x)),
    "clamp": lambda x: x.clamp(0, 1),
    "pow": lambda x: x**3,
    "isfinite": lambda x: x.isfinite(),
    "nan_to_num": lambda x: x.nan_to_num(),
    "isclose": lambda x: x.isclose(x),
    "matmul": lambda x: x @ x,
    "matmul, strided": lambda x: x[..., ::2] @ x[:, :, ::2],
    "matmul, spread": lambda x: x @ x[0],
    "bmm, strided": lambda x: torch.bmm(matrices(x).permute(2, 1, 0), matrices(x).permute(2, 0, 1)),
    "mm, strided": lambda x: rows(x)[:, ::2] @ rows(x)[:, ::2].t(),
    "linear, strided": lambda x: nn.linear(turned(x), x.new_ones(64, 64), of_channels(x)),
    "einsum": lambda x: torch.einsum("bchw,bdhw->bcd", x, x),
    "einsum, turned": lambda x: torch.einsum("bchw,bchv->bhwv", x, x),
    "depthwise convolution": lambda x: nn.conv2d(x, x.new_ones(64, 1, 3, 3), of_channels(x), groups=64),
}
