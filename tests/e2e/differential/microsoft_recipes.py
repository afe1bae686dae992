"""Recipes for the com.microsoft operators that ONNX Runtime's CPU provider has."""

import numpy as np
from onnx import TensorProto

from .builder import ones

MS = "com.microsoft."
BYTE = np.uint8(1)


def fused_attention(g):
    past, sizes = g.choice([(g.input(2, "a", 2, "c", 4), [8, 8, 8]), (None, [8, 8, 4])])
    inputs = g.input("a", "b", 6), ones(6, sum(sizes)), ones(sum(sizes)), None, past
    g.op(MS + "Attention", *inputs, num_heads=2, qkv_hidden_sizes=sizes, outputs=2 if past else 1)


def quantized_attention(g):
    inputs = g.input("a", "b", 8, dtype=np.uint8), ones(8, 24, dtype=np.uint8), ones(24), 1.0, 1.0, None, BYTE, BYTE
    g.op(MS + "QAttention", *inputs, g.input(2, "a", 2, "c", 4), num_heads=2, outputs=2)


def multi_head_attention(g):
    query, cache = g.input("a", "b", 8), g.input("a", 2, "c", 4)
    inputs, outputs = g.choice(
        [
            ([query, g.input("a", "c", 8), g.input("a", "c", 6)], 1),
            ([query, cache, cache], 1),
            ([query, query, query, None, None, None, cache, cache], 4),
        ]
    )
    g.op(MS + "MultiHeadAttention", *inputs, num_heads=2, outputs=outputs)


def group_query_attention(g):
    packed, cache = g.random() < 0.5, g.input(1, 2, "c", 16)
    query, key = (g.input(1, "b", 128), None) if packed else (g.input(1, "b", 64), g.input(1, "b", 32))
    total = g.op("Cast", g.op("Add", g.size(query, 1), g.size(cache, 2)), to=TensorProto.INT32)
    table = g.choice([None, ones(g.base["b"] + g.base["c"], 8)])
    inputs = query, key, key, cache, cache, g.op("Sub", total, ones(1, dtype=np.int32)), total, table, table
    g.op(MS + "GroupQueryAttention", *inputs, num_heads=4, kv_num_heads=2, do_rotary=int(table is not None), outputs=3)


def fused_rotary_embedding(g):
    x, cache = g.input(1, "b", 8), ones(g.base["b"] + 2, 2)
    ids = g.choice([[g.randint(0, 2)], g.op("Add", g.op("Range", 0, g.size(x, 1), 1), [[1]])])
    g.op(MS + "RotaryEmbedding", x, ids, cache, cache)


def embed_layer_normalization(g):
    ids = g.op("Abs", g.input("a", "b", dtype=np.int32))
    tables = ones(3, 4), ones(g.base["b"] + 1, 4), ones(2, 4)
    g.op(MS + "EmbedLayerNormalization", ids, ids, *tables, ones(4), ones(4), outputs=3)


def skip_layer_normalization(g):
    x = g.pick(2, 3)
    op = g.choice(["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
    g.op(MS + op, x, x, ones(x.shape[-1]), outputs=4)


def fused_gelu(g):
    x = g.pick()
    g.op(MS + g.choice(["Gelu", "QuickGelu", "FastGelu"]), x)
    g.op(MS + g.choice(["BiasGelu", "FastGelu"]), x, ones(x.shape[-1]))


def fused_conv(g):
    x = g.pick(4)
    g.op(MS + "FusedConv", x, ones(2, x.shape[1], 3, 2), strides=g.ints(2, 1, 3), activation="Relu")


def fused_mat_mul(g):
    flags = {name: g.randint(0, 1) for name in ("transA", "transB", "transBatchA", "transBatchB")}

    def operand(letter, rows, columns):
        matrix = [columns, rows] if flags["trans" + letter] else [rows, columns]
        return g.input(matrix[0], "a", matrix[1]) if flags["transBatch" + letter] else g.input("a", *matrix)

    g.op(MS + "FusedMatMul", operand("A", "b", "c"), operand("B", g.base["c"], 3), **flags)


def fused_gemm(g):
    x = g.pick(2)
    g.op(MS + "FusedGemm", x, ones(x.shape[1], 3), ones(3), activation="Relu")


def packed_mat_mul(g):
    weight = ones(5, 2, 8, dtype=np.uint8)
    g.op(MS + "MatMulNBits", g.input("a", "b", 32), weight, ones(5, 2), K=32, N=5, bits=4, block_size=16)


def dynamic_quantization(g):
    x = g.pick(2, 3)
    weight = ones(x.shape[-1], 3, dtype=np.uint8)
    g.op(MS + "MatMulIntegerToFloat", g.op("QuantizeLinear", x, 1.0), weight, 1.0, 1.0)
    g.op(MS + "DynamicQuantizeMatMul", x, weight, 1.0)


def quantized_lstm(g):
    scale = ones(1), ones(1, dtype=np.uint8)
    weights = ones(1, 3, 8, dtype=np.uint8), ones(1, 2, 8, dtype=np.uint8)
    g.op(
        MS + "DynamicQuantizeLSTM",
        g.input("a", "b", 3),
        *weights,
        *[None] * 5,
        *scale,
        *scale,
        hidden_size=2,
        outputs=3,
    )


def gather_block_quantized(g):
    bits, ids = g.choice([4, 8]), g.op("Abs", g.input("a", "b", dtype=np.int64))
    g.op(MS + "GatherBlockQuantized", ones(3, 4 * bits, dtype=np.uint8), ids, ones(3, 2), block_size=16, bits=bits)


def qlinear_elementwise(g):
    x, y = ((g.input(*dims, dtype=np.uint8), 1.0, BYTE) for dims in (("a", "b"), (1, g.choice("bbc"))))
    g.op(MS + g.choice(["QLinearAdd", "QLinearMul"]), *x, *y, 1.0, BYTE)
    g.op(MS + g.choice(["QLinearSigmoid", "QLinearLeakyRelu"]), *x, 1.0, BYTE)
    g.op(MS + "QLinearWhere", g.input("b", dtype=np.bool_), *x, *y, 1.0, BYTE)
    g.op(MS + "QLinearConcat", 1.0, BYTE, *x, *y, axis=0)


def qlinear_layers(g):
    image, last = g.input("a", "b", "c", 4, dtype=np.uint8), g.randint(0, 1)
    window = {"kernel_shape": g.ints(2, 1, 3), "strides": g.ints(2, 1, 2), "ceil_mode": g.randint(0, 1)}
    g.op(MS + "QLinearGlobalAveragePool", image, 1.0, BYTE, 1.0, BYTE, channels_last=last)
    g.op(MS + "QLinearAveragePool", image, 1.0, BYTE, 1.0, BYTE, channels_last=last, **window)
    g.op(MS + "QGemm", g.input("a", 3, dtype=np.uint8), 1.0, BYTE, ones(3, 2, dtype=np.uint8), 1.0, BYTE)


def mixture_of_experts(g):
    g.op(MS + "MoE", g.input("a", 4), g.input("a", 2), ones(2, 8, 4), None, ones(2, 4, 8), k=1, activation_type="relu")


def linear_attention(g):
    heads = g.choice([2, 4])
    inputs = g.input("a", "b", 4 * heads), g.input("a", "b", 8), g.input("a", "b", 12)
    g.op(MS + "LinearAttention", *inputs, q_num_heads=heads, kv_num_heads=2, update_rule="linear", outputs=2)
    g.op(MS + "CausalConvWithState", g.input("a", 2, "b"), ones(2, 1, 3), outputs=2)


def odds_and_ends(g):
    x = g.pick(2)
    g.op(MS + "Unique", g.op("Reshape", x, [-1]), outputs=3, bounded=True)
    g.op(MS + "CDist", x, ones(3, x.shape[1]), metric="sqeuclidean")
    g.op(MS + "UnfoldTensor", x, size=2, step=g.randint(1, 3), dim=g.axis(x))
