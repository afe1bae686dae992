"""Recipes for operators with subgraphs. Each public function adds a few nodes."""

import contextlib

import numpy as np
import onnx
from onnx import TensorProto, helper

from .builder import Builder, ones

FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL


@contextlib.contextmanager
def _subgraph(g: Builder, *input_types: int):
    """Yields a graph, the names of its inputs, and a list for its outputs. It takes the nodes added meanwhile."""
    start, outputs = len(g.nodes), []
    names = [g.fresh("inner") for _ in input_types]
    shapes = [None if kind == FLOAT else [] for kind in input_types]
    graph = onnx.GraphProto(name="body", input=map(helper.make_tensor_value_info, names, input_types, shapes))
    yield graph, names, outputs
    graph.output.extend([helper.make_empty_tensor_value_info(g.op("Identity", name)) for name in outputs])
    graph.node.extend(g.nodes[start:])
    del g.nodes[start:]


def _branch(g: Builder, x):
    with _subgraph(g) as (graph, _, outputs):
        op, argument = g.choice(
            [("Tile", g.ints(len(x.shape), 1, 2)), ("Add", ones(x.shape[-1])), ("Pad", g.ints(2 * len(x.shape), 0, 2))]
        )
        outputs.append(g.op(op, x, argument))
    return graph


def if_on_shape(g):
    x = g.pick()
    condition = g.op(g.choice(["Less", "Equal"]), g.size(x, g.axis(x)), g.randint(1, 9))
    g.op("If", condition, then_branch=_branch(g, x), else_branch=_branch(g, x))


def if_on_data(g):
    x = g.pick()
    condition = g.op("Less", g.op("ReduceMean", x, keepdims=0), 0.5)
    g.may_fail = True
    g.op("If", condition, then_branch=_branch(g, x), else_branch=_branch(g, x), bounded=True)


def squeeze_if_one(g):
    """PyTorch's squeeze(dim) on a dynamic axis: the branches differ in rank."""
    x = g.input("a", "b")
    with _subgraph(g) as (squeezed, _, outputs):
        outputs.append(g.op("Reshape", x, [-1]))
    with _subgraph(g) as (kept, _, outputs):
        outputs.append(x)
    result = g.op("If", g.op("Equal", g.size(x, 1), 1), then_branch=squeezed, else_branch=kept)
    g.op("Concat", result, result, axis=-1)


def counted_loop(g):
    x = g.pick(1, 2)
    with _subgraph(g, INT64, BOOL, FLOAT) as (body, (_, going, carried), outputs):
        outputs += [going, g.choice([g.op("Concat", carried, x, axis=0), g.op("Relu", carried)]), x]
    g.op("Loop", g.size(x, 0), True, x, body=body, outputs=2)


def while_loop(g):
    x, step = g.pick(1, 2), g.randint(1, 3)
    limit = g.size(x, 0)
    with _subgraph(g, INT64, BOOL, INT64) as (body, (_, _, counter), outputs):
        counter = g.op("Add", counter, step)
        outputs += [g.op("Less", counter, limit), counter, x]
    start = g.randint(0, 1)
    g.op("Loop", g.choice([None, 2**63 - 1, 4]), True, start, body=body, outputs=2)


def loop_that_collects(g):
    x = g.input("a", "b")
    with _subgraph(g, INT64, BOOL, FLOAT) as (body, (row, going, kept), outputs):
        values = g.op("Gather", x, row)
        outputs += [going, g.op("Concat", kept, g.op("Compress", values, g.op("Less", values, 1.0)), axis=0)]
    g.op("Loop", g.size(x, 0), True, np.zeros(0), body=body, bounded=True)


def scan(g):
    x = g.pick(2, 3)
    axis = g.axis(x)
    with _subgraph(g, FLOAT, FLOAT) as (body, (total, item), outputs):
        outputs += [g.op("Add", total, g.op("ReduceMean", item, keepdims=0)), g.op("Concat", item, item, axis=0)]
    axes = {"scan_input_axes": [axis], "scan_output_axes": [g.axis(x)]}
    g.op("Scan", 0.0, x, body=body, num_scan_inputs=1, outputs=2, **axes)
