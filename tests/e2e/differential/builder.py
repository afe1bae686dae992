"""Grows a random graph, keeping only the nodes that ONNX Runtime can run at one base shape."""

import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as ort_state

DIMENSIONS = ("a", "b", "c")
LARGEST = 14
RUNTIME_ERRORS = tuple(
    getattr(ort_state, name)
    for name in ("Fail", "InvalidArgument", "InvalidGraph", "RuntimeException", "NotImplemented")
)
MAX_ELEMENTS = 20_000

Point = dict[str, int]


@dataclass
class Tensor:
    """A float32 tensor that later nodes may read, with its shape at the base point."""

    name: str
    shape: tuple[int, ...]


class Builder(random.Random):
    """A graph under construction, and the random choices that make it."""

    def start(self, opset: int) -> "Builder":
        self.opset = opset
        self.base: Point = {name: self.randint(2, LARGEST - 2) for name in DIMENSIONS}
        self.inputs: list[tuple[str, tuple[int | str, ...], Any]] = []
        self.weights: list[onnx.TensorProto] = []
        self.nodes: list[onnx.NodeProto] = []
        self.readable: list[Tensor] = []
        self.bounded: set[str] = set()
        # Whether a run can fail at a shape that memplan must accept: for its data, or only in some providers.
        self.may_fail = False
        self.names = itertools.count()
        return self

    def fresh(self, stem: str) -> str:
        return f"{stem}{next(self.names)}"

    def input(self, *dims: int | str, dtype: Any = np.float32) -> Tensor:
        name = f"input{len(self.inputs)}"
        self.inputs.append((name, dims, dtype))
        return Tensor(name, sizes_at(dims, self.base))

    def pick(self, *ranks: int) -> Tensor:
        """An earlier result of one of these ranks, if there is one; else a new input."""
        ranks = ranks or (1, 2, 3, 4)
        if earlier := [tensor for tensor in self.readable if len(tensor.shape) in ranks]:
            return self.choice(earlier[-2:])
        rank = self.choice(ranks)
        return self.input(*(self.choice([1, 2, 4, *DIMENSIONS] if i < rank - 2 else DIMENSIONS) for i in range(rank)))

    def axis(self, tensor: Tensor) -> int:
        return self.randrange(-len(tensor.shape), len(tensor.shape))

    def ints(self, count: int, low: int, high: int) -> list[int]:
        return [self.randint(low, high) for _ in range(count)]

    def size(self, tensor: Tensor, axis: int) -> str:
        """One dimension as a scalar, computed in the graph."""
        return self.op("Gather", self.op("Shape", tensor), axis)

    def vector(self, *scalars: str | int) -> str:
        return self.op("Concat", *(self.op("Reshape", scalar, [1]) for scalar in scalars), axis=0)

    def op(self, op: str, *inputs: Any, outputs: int = 1, bounded: bool = False, **attributes: Any) -> str:
        """Adds a node and returns its first output. Inputs are tensors, names, constants, or None to leave one out.

        With `bounded`, the data decides the outputs' sizes, so memplan may answer with a bound.
        """
        domain, _, name = op.rpartition(".")
        names = [self.fresh(name) for _ in range(outputs)]
        given = {key: value for key, value in attributes.items() if value is not None}
        self.nodes.append(helper.make_node(name, list(map(self._name, inputs)), names, domain=domain, **given))
        if bounded:
            self.bounded.update(names)
        return names[0]

    def _name(self, value: Any) -> str:
        if isinstance(value, Tensor):
            return value.name
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.weights.append(numpy_helper.from_array(array, f"weight{len(self.weights)}"))
        return str(self.weights[-1].name)

    def extend(self, recipe: Callable[["Builder"], object]) -> bool:
        """Applies a recipe, and takes it back unless the graph still runs at the base point."""
        marks = [(items, len(items)) for items in (self.inputs, self.weights, self.nodes)]
        recipe(self)
        try:
            results = self.run(self.session(), self.base)
        except RUNTIME_ERRORS:
            results = None
        if results is None:
            for items, length in marks:
                del items[length:]
            return False
        name = self.nodes[-1].output[0]
        last = results.get(name)
        if last is not None and last.dtype == np.float32 and 0 < last.size < MAX_ELEMENTS and name not in self.bounded:
            self.readable.append(Tensor(name, last.shape))
        return True

    def model(self) -> onnx.ModelProto:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), dims)
            for name, dims, dtype in self.inputs
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for node in self.nodes for name in node.output]
        opsets = [("", self.opset), ("com.microsoft", 1), ("ai.onnx.ml", 3)]
        graph = helper.make_graph(self.nodes, "random", inputs, outputs, self.weights)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid(*o) for o in opsets])

    def session(self) -> ort.InferenceSession:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        return ort.InferenceSession(self.model().SerializeToString(), options, providers=["CPUExecutionProvider"])

    def run(self, session: ort.InferenceSession, point: Point) -> dict[str, Any] | None:
        """Every computed tensor, or None if the runtime rejects this shape."""
        data = np.random.default_rng(0)
        feeds = {name: data.uniform(-1, 2, sizes_at(dims, point)).astype(dtype) for name, dims, dtype in self.inputs}
        try:
            results = session.run(None, feeds)
        except RUNTIME_ERRORS:
            return None
        named = zip(session.get_outputs(), results, strict=True)
        return {output.name: result for output, result in named if isinstance(result, np.ndarray)}

    def dimensions(self) -> list[str]:
        return [name for name in DIMENSIONS if any(name in dims for _, dims, _ in self.inputs)]

    def nearby_point(self) -> Point:
        """The base point with some dimensions changed, often to the small sizes at which nodes fail."""
        choices = {name: [size, size, self.randint(1, 3), self.randint(1, LARGEST)] for name, size in self.base.items()}
        return {name: self.choice(sizes) for name, sizes in choices.items()}


def sizes_at(dims: tuple[int | str, ...], point: Point) -> tuple[int, ...]:
    return tuple(point[dim] if isinstance(dim, str) else dim for dim in dims)


def ones(*shape: int, dtype: Any = np.float32) -> Any:
    return np.ones(shape, dtype)
