"""Recipes for the layers of neural networks and classical models. Each public function adds a few nodes."""

import numpy as np

from .builder import Builder, ones

BYTE = np.uint8(1)


def _window(g: Builder, rank: int, largest_pad: int) -> dict[str, object]:
    auto_pad = g.choice([None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER"])
    return {
        "strides": g.ints(rank, 1, 3),
        "auto_pad": auto_pad,
        "pads": None if auto_pad else g.ints(2 * rank, 0, largest_pad),
        "dilations": g.choice([None, g.ints(rank, 1, 2)]),
    }


def conv(g):
    x = g.pick(3, 4)
    rank, group = len(x.shape) - 2, g.choice([1, x.shape[1]])
    g.op("Conv", x, ones(2 * group, x.shape[1] // group, *g.ints(rank, 1, 4)), group=group, **_window(g, rank, 2))


def quantized_conv(g):
    x, weight = g.input("a", 2, "b", "c", dtype=np.uint8), ones(3, 2, *g.ints(2, 1, 4), dtype=np.uint8)
    g.op("ConvInteger", x, weight, **_window(g, 2, 1))
    g.op("QLinearConv", x, 1.0, BYTE, weight, 1.0, BYTE, 1.0, BYTE, **_window(g, 2, 1))


def conv_transpose(g):
    x = g.pick(3, 4)
    rank = len(x.shape) - 2
    extra = g.choice([None, g.ints(rank, 0, 1)])
    g.op("ConvTranspose", x, ones(x.shape[1], 2, *g.ints(rank, 1, 4)), output_padding=extra, **_window(g, rank, 2))


def pool(g):
    x, op = g.pick(3, 4), g.choice(["MaxPool", "MaxPool", "AveragePool", "LpPool"])
    kernel = g.ints(len(x.shape) - 2, 1, 5)
    window = _window(g, len(kernel), min(kernel) - 1) | {"ceil_mode": g.randint(0, 1)}
    if op != "MaxPool" and g.opset < 19:
        window.update(dilations=None, ceil_mode=None)
    g.op(op, x, kernel_shape=kernel, outputs=g.randint(1, 2) if op == "MaxPool" else 1, **window)


def global_pool(g):
    g.op(g.choice(["GlobalAveragePool", "GlobalMaxPool"]), g.pick(3, 4))


def max_unpool(g):
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    pooled = g.op("MaxPool", g.op("Tile", g.pick(4), [1, 1, 2, 2]), outputs=2, **window)
    g.op("MaxUnpool", pooled, g.nodes[-1].output[1], **window)


def roi_align(g):
    indices = g.op("Mul", g.input(g.choice("aab"), dtype=np.int64), 0)
    g.op("RoiAlign", g.pick(4), g.op("Abs", g.input("a", 4)), indices, output_height=2, output_width=3)


def resize_by_scales(g):
    x = g.pick()
    g.op("Resize", x, ones(0), [g.choice([1.0, 2.0, 0.5, 0.7, 1.3, 1 / 3, 1.1]) for _ in x.shape])


def resize_to_sizes(g):
    x = g.pick(2, 3, 4)
    sizes = g.vector(g.randint(1, 20), g.op("Div", g.size(x, 0), g.randint(1, 3)))
    if g.opset >= 18:
        policy = g.choice(["stretch", "not_larger", "not_smaller"])
        g.op("Resize", x, None, None, sizes, axes=[0, 1], keep_aspect_ratio_policy=policy)
    else:
        g.op("Resize", x, ones(0), ones(0), g.op("Concat", sizes, np.array(x.shape[2:], np.int64), axis=0))


def grid_sample(g):
    grid = g.op("AffineGrid", g.input("a", 2, 3), g.vector(g.size(g.input("a"), 0), 1, 3, 5))
    g.op("GridSample", g.input(g.choice("aab"), 2, "b", "c"), grid)


def center_crop_pad(g):
    x = g.pick()
    g.op("CenterCropPad", x, [g.randint(1, 9)], axes=[g.axis(x)])


def col2im(g):
    g.op("Col2Im", g.input("a", 8, "b"), [2, g.base["b"] + 1], [2, 2])


def mat_mul(g):
    x = g.pick()
    stack = g.choice([(), (), (1,), x.shape[-3:-2]])
    g.op("MatMul", x, g.choice([ones(*stack, x.shape[-1], 4), ones(x.shape[-1]), g.op("Transpose", x)]))


def gemm(g):
    x, flip = g.pick(2), g.randint(0, 1)
    bias = g.choice([None, ones(3), ones(x.shape[flip], 1)])
    g.op("Gemm", x, ones(3, x.shape[1 - flip]), bias, transA=flip, transB=1)


def quantized_mat_mul(g):
    x, weight = g.input("a", "b", "c", dtype=np.uint8), ones(g.base["c"], 3, dtype=np.uint8)
    g.op("MatMulInteger", x, weight)
    g.op("QLinearMatMul", x, 1.0, BYTE, weight, 1.0, BYTE, 1.0, BYTE)


def det(g):
    g.op("Det", g.input("a", "b", g.base["b"]))


def einsum(g):
    equation = g.choice(["bij,bjk->bik", "...ij,...jk", "bij, bjk -> ki", "b...,b...->...", "Zij,Zjb", "bIj,bja"])
    g.op("Einsum", g.input("a", "b", g.base["b"]), g.input(g.choice(["a", 1]), "b", g.base["b"]), equation=equation)
    g.op("Einsum", g.input("a", "c", g.choice([g.base["c"], "c"])), equation=g.choice(["bii->bi", "...ii", "kji"]))


def normalization(g):
    x = g.pick(3, 4)
    scale = ones(x.shape[1])
    if g.random() < 0.5:
        g.op("BatchNormalization", x, scale, scale, scale, scale)
    else:
        g.op("InstanceNormalization", x, scale, scale)


def layer_normalization(g):
    x = g.pick()
    axis = g.axis(x)
    op, outputs = g.choice([("LayerNormalization", 3), ("SimplifiedLayerNormalization", 1), ("RMSNormalization", 1)])
    g.op(op, x, ones(*x.shape[axis:]), axis=axis, outputs=outputs)


def recurrent(g):
    x, ways = g.pick(3), g.randint(1, 2)
    op, gates, outputs = g.choice([("LSTM", 4, 3), ("GRU", 3, 2), ("RNN", 1, 2)])
    weights = ones(ways, 2 * gates, x.shape[2]), ones(ways, 2 * gates, 2)
    state = g.choice([None, ones(ways, x.shape[1], 2)])
    direction = "bidirectional" if ways == 2 else "reverse"
    g.op(op, x, *weights, None, None, state, hidden_size=2, direction=direction, outputs=outputs)


def attention(g):
    past = [g.input("a", 2, "c", 4), g.input("a", 2, "c", 6)]
    if g.random() < 0.5:
        inputs, heads = [g.input("a", 4, "b", 4), g.input("a", 2, "c", 4), g.input("a", 2, "c", 6)], {}
    else:
        inputs = [g.input("a", "b", 16), g.input("a", "b", 8), g.input("a", "b", 12)]
        heads = {"q_num_heads": 4, "kv_num_heads": 2}
    g.op("Attention", *inputs, None, *g.choice([past, []]), outputs=4, **heads)


def rotary_embedding(g):
    x, cache = g.input(1, 2, "b", 4), ones(g.randint(g.base["b"], 14), 2)
    ids = g.op("Add", g.op("Range", 0, g.size(x, 2), 1), [[g.randint(0, 2)]])
    g.op("RotaryEmbedding", x, cache, cache, ids)


def dft(g):
    length = g.choice([None, g.randint(1, 9)])
    x = g.op("Pad", g.input("a", "b", "c", 1), [0, 1, 1, 0, 0, 0, 0, 0])
    g.op("DFT", x, length, onesided=g.randint(0, 1))


def stft(g):
    frame = g.randint(2, 6)
    window = g.choice([None, g.op("HannWindow", frame)])
    g.op("STFT", g.input("a", "b", 1), g.randint(1, 3), window, frame, onesided=g.choice([None, 0]))


def loss(g):
    labels = g.op("Abs", g.input("a", "b", dtype=np.int64))
    g.op("SoftmaxCrossEntropyLoss", g.input("a", 3, "b"), labels, reduction=g.choice(["none", "sum"]), outputs=2)


def linear_model(g):
    x, classes = g.input("a", 2), g.randint(2, 3)
    rows = 1 if classes == 2 else classes
    model = {"coefficients": [1.0] * 2 * rows, "intercepts": [0.0] * rows}
    g.op("ai.onnx.ml.LinearRegressor", x, targets=rows, **model)
    g.op("ai.onnx.ml.LinearClassifier", x, classlabels_ints=list(range(classes)), outputs=2, **model)
    g.op("ai.onnx.ml.ZipMap", g.nodes[-1].output[1], classlabels_int64s=list(range(classes)))


def support_vectors(g):
    classes = g.randint(2, 4)
    pairs = [0.5] * (classes * (classes - 1) // 2)
    probabilities = g.choice([None, pairs])
    model = {"support_vectors": [1.0] * 2 * classes, "vectors_per_class": [1] * classes, "rho": pairs}
    model |= {"coefficients": [1.0] * classes * (classes - 1), "prob_a": probabilities, "prob_b": probabilities}
    model |= {"kernel_params": [1.0, 0.0, 1.0], "classlabels_ints": list(range(classes))}
    g.op("ai.onnx.ml.SVMClassifier", g.input("a", 2), outputs=2, **model)


def features(g):
    x = g.pick(1, 2)
    g.op("ai.onnx.ml.OneHotEncoder", x, cats_int64s=[0, 1, 2])
    g.op("ai.onnx.ml.FeatureVectorizer", x, x, inputdimensions=[2, 3])
    g.op("ai.onnx.ml.ArrayFeatureExtractor", x, [0, 0, 0])
