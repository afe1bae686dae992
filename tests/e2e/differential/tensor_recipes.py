"""Recipes for operators that move, select or combine elements. Each public function adds a few nodes."""

import numpy as np
from onnx import TensorProto

from .builder import LARGEST, Builder, ones


def _with_list(g: Builder, op: str, x: object, since: int, name: str, values: list[int], **attributes: object) -> str:
    """For a list that moved from an attribute to an input in opset `since`."""
    return g.op(op, x, values, **attributes) if g.opset >= since else g.op(op, x, **{name: values}, **attributes)


def _computed_size(g: Builder) -> str:
    """A small positive scalar, derived from a shape as exporters derive them."""
    x = g.pick()
    size = g.size(x, g.axis(x))
    for _ in range(g.randint(0, 2)):
        if g.random() < 0.7:
            size = g.op(g.choice(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"]), size, g.randint(1, 4))
        else:
            scaled = g.op(g.choice(["Mul", "Div"]), g.op("Cast", size, to=TensorProto.FLOAT), g.choice([0.7, 1.1, 3.0]))
            size = g.op("Cast", g.op(g.choice(["Floor", "Ceil", "Round", "Sqrt", "Abs"]), scaled), to=TensorProto.INT64)
    return g.op("Max", g.op("Min", size, 2 * LARGEST), 1)


def unary(g):
    g.op(g.choice(["Relu", "Tanh", "Neg", "Identity", "Softmax", "Erf", "Dropout", "Sign", "Clip"]), g.pick())


def binary(g):
    x = g.pick()
    other = g.choice([g.pick(), ones(*(g.choice([1, size]) for size in x.shape[g.randrange(len(x.shape)) :]))])
    g.op(g.choice(["Add", "Mul", "Sub", "Max", "Sum", "Mean", "PRelu"]), x, other)


def where(g):
    x = g.pick()
    g.op("Where", g.op("Less", x, 0.5), g.input(g.choice("abc")), x)


def transpose(g):
    x = g.pick()
    g.op("Transpose", x, perm=g.choice([None, g.sample(range(len(x.shape)), len(x.shape))]))


def reshape(g):
    x = g.pick()
    g.op("Reshape", x, g.choice([[0, -1], [-1, g.randint(1, 4)], [0, g.randint(1, 3), -1], [-1, x.shape[-1]], x.shape]))


def computed_reshape(g):
    g.op("Reshape", g.pick(), g.vector(-1, _computed_size(g)))


def flatten(g):
    x = g.pick()
    g.op("Flatten", x, axis=g.axis(x))


def squeeze(g):
    x = g.pick()
    axes = [g.axis(x)]
    _with_list(g, "Squeeze", _with_list(g, "Unsqueeze", x, 13, "axes", axes), 13, "axes", axes)


def unsqueeze(g):
    x = g.pick(1, 2, 3)
    _with_list(g, "Unsqueeze", x, 13, "axes", g.sample(range(len(x.shape) + 2), 2))


def expand(g):
    x = g.pick(1, 2, 3)
    g.op("Expand", x, g.vector(2, *(g.choice([1, size, g.size(x, i)]) for i, size in enumerate(x.shape))))


def tile(g):
    x = g.pick()
    g.op("Tile", x, g.ints(len(x.shape), 1, 2))


def blocks(g):
    g.op(g.choice(["SpaceToDepth", "DepthToSpace"]), g.op("Tile", g.pick(4), [1, g.choice([1, 4]), 2, 1]), blocksize=2)


def slices(g):
    x = g.pick()
    ends = [g.choice([g.randint(-9, 9), 2**63 - 1, -(2**63) + 1, _computed_size(g)]) for _ in range(2)]
    g.op("Slice", x, g.vector(ends[0]), g.vector(ends[1]), [g.axis(x)], [g.choice([1, 1, 2, 3, -1, -2])])


def concat(g):
    x = g.pick()
    g.op("Concat", x, g.choice([x, g.pick(len(x.shape)), ones(*x.shape)]), axis=g.axis(x))


def split(g):
    x = g.pick()
    axis, parts = g.axis(x), g.randint(2, 3)
    if g.random() < 0.3:
        _with_list(g, "Split", x, 13, "split", [1, x.shape[axis] - 1], axis=axis, outputs=2)
    else:
        g.op("Split", x, axis=axis, outputs=parts, num_outputs=parts if g.opset >= 18 else None)


def pad(g):
    x = g.pick()
    mode = g.choice(["constant", "reflect", "edge"])
    g.may_fail |= mode == "reflect"
    g.op("Pad", x, g.ints(2 * len(x.shape), -1 if mode == "constant" else 0, 2), mode=mode)


def reduce(g):
    x = g.pick()
    op = g.choice(["ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2", "ReduceProd"])
    _with_list(g, op, x, 13 if op == "ReduceSum" else 18, "axes", [g.axis(x)], keepdims=g.randint(0, 1))


def arg_max(g):
    x = g.pick()
    g.op(g.choice(["ArgMax", "ArgMin"]), x, axis=g.axis(x), keepdims=g.randint(0, 1))


def top_k(g):
    x = g.pick()
    g.op("TopK", x, g.vector(g.choice([g.randint(1, 5), _computed_size(g)])), axis=g.axis(x), outputs=2)


def gather(g):
    x = g.pick()
    g.op("Gather", x, g.choice([g.randint(-5, 5), g.ints(2, -5, 5), [g.ints(2, 0, 3)]]), axis=g.axis(x))


def position_table(g):
    g.op("Gather", ones(g.randint(6, LARGEST), 4), g.op("Add", g.op("Range", 0, _computed_size(g), 1), g.randint(0, 2)))


def gather_elements(g):
    x = g.pick()
    axis = g.axis(x)
    g.op("GatherElements", x, g.op("ArgMax", x, axis=axis), axis=axis)


def gather_nd(g):
    g.op("GatherND", g.pick(2, 3, 4), np.zeros((3, g.randint(1, 2)), np.int64))


def scatter(g):
    x = g.pick()
    g.op("ScatterND", x, [[0]], g.op("Gather", x, [0]))


def one_hot(g):
    g.op("OneHot", g.op("ArgMax", g.pick(1, 2, 3)), _computed_size(g), [0.0, 1.0], axis=g.randint(-2, 1))


def arange(g):
    start, limit = g.sample([g.randint(-3, 9), _computed_size(g)], 2)
    g.op("Cast", g.op("Range", start, limit, g.choice([1, 2, 3, -1, -2])), to=TensorProto.FLOAT)


def constant_of_shape(g):
    g.op(
        g.choice(["EyeLike", "RandomNormalLike"]), g.op("ConstantOfShape", g.vector(_computed_size(g), g.randint(1, 3)))
    )


def scan_along_axis(g):
    x = g.pick(2, 3, 4)
    g.op(g.choice(["CumSum", "Trilu"]), x, g.axis(x))


def non_zero(g):
    g.op("NonZero", g.op("Relu", g.pick()), bounded=True)


def non_zero_of_ones(g):
    mask = g.op("Cast", g.op("Add", g.op("Range", 0, _computed_size(g), 1), 1), to=TensorProto.INT64)
    g.op("NonZero", mask, bounded=True)


def compress(g):
    x = g.pick()
    axis = g.choice([None, g.axis(x)])
    g.op("Compress", x, g.op("Less", g.input(g.choice("abc")), 1.9), axis=axis, bounded=True)


def unique(g):
    x = g.pick()
    g.op("Unique", g.op("Sign", x), axis=g.choice([None, g.axis(x)]), outputs=4, bounded=True)


def non_max_suppression(g):
    boxes, scores = g.input("a", "b", 4), g.input("a", 2, g.choice("bbc"))
    g.op("NonMaxSuppression", boxes, scores, [g.randint(0, 9)], [1.0], bounded=True)


def split_sequence(g):
    x = g.pick(2, 3)
    sequence = g.op("SplitToSequence", x, g.choice([None, 1]), axis=g.axis(x), keepdims=g.randint(0, 1))
    g.op("SequenceLength", sequence)
    g.op("SequenceAt", sequence, g.randint(-4, 4))
    g.op("ConcatFromSequence", sequence, axis=0, new_axis=g.randint(0, 1))


def edit_sequence(g):
    sequence = g.op("SequenceInsert", g.op("SequenceConstruct", g.pick(), g.pick()), g.pick(), g.randint(-2, 2))
    g.op("SequenceAt", g.op("SequenceErase", sequence, g.choice([None, 0, -2])), g.randint(-2, 1))


def quantize(g):
    x = g.pick(2, 3, 4)
    scale = g.choice([0.5, ones(x.shape[1])])
    g.op("DynamicQuantizeLinear", x, outputs=3)
    g.op("DequantizeLinear", g.op("QuantizeLinear", x, scale), scale)
