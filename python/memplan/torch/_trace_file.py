"""Writes a trace as an ONNX file, with formulas for sizes. docs/architecture.md gives the operators."""

import functools
from collections.abc import Callable, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import helper

from memplan.torch._changes import Change
from memplan.torch._inputs import Inputs
from memplan.torch._trace import Trace

DOMAIN = "ai.memplan"


class NoFormulaError(Exception):
    """A size depends on the data, or on a function that the engine's formulas lack."""


def _joined(operator: str) -> Callable[..., str]:
    return lambda *parts: "(" + f" {operator} ".join(parts) + ")"


def _folded(function: str) -> Callable[..., str]:
    return lambda *parts: functools.reduce(lambda a, b: f"{function}({a}, {b})", parts)


# By the names of the classes of SymPy and of PyTorch.
_FORMS: dict[str, Callable[..., str]] = {
    "Add": _joined("+"),
    "Mul": _joined("*"),
    "Max": _folded("max"),
    "Min": _folded("min"),
    **dict.fromkeys(["Pow", "PowByNatural"], _joined("**")),
    **dict.fromkeys(["FloorDiv", "CleanDiv"], _joined("//")),
    **dict.fromkeys(["Mod", "PythonMod"], _joined("%")),
    **dict.fromkeys(["IntTrueDiv", "FloatTrueDiv"], _joined("/")),
    **dict.fromkeys(["ToFloat", "Identity"], str),
    **dict.fromkeys(["floor", "FloorToInt", "TruncToInt"], "({} // 1)".format),
    **dict.fromkeys(["ceiling", "CeilToInt"], "(-((-{}) // 1))".format),
}


def _formula(expression: Any, names: Mapping[Any, str]) -> str:
    if expression in names:
        return names[expression]
    if expression.is_Number:
        number = Fraction(str(expression)).limit_denominator(1 << 20)
        return f"({number.numerator})" if number.denominator == 1 else f"({number.numerator} / {number.denominator})"
    form = _FORMS.get(type(expression).__name__)
    if form is None:
        raise NoFormulaError(f"a size depends on {expression}")
    return form(*(_formula(part, names) for part in expression.args))


def _input_values(inputs: Inputs, fixed: Mapping[str, int]) -> list[onnx.ValueInfoProto]:
    # Only their shapes count: the trace allocates them itself.
    return [
        helper.make_tensor_value_info(
            item.name,
            onnx.TensorProto.FLOAT if item.example.is_floating_point() else onnx.TensorProto.INT64,
            [fixed.get(size, size) if isinstance(size, str) else size for size in item.shape],
        )
        for item in inputs.tensors
    ]


def _save(path: Path, nodes: list[onnx.NodeProto], values: list[onnx.ValueInfoProto]) -> None:
    graph = helper.make_graph(nodes, "trace", values, [helper.make_empty_tensor_value_info(nodes[-1].output[0])])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(DOMAIN, 1)]), path
    )


def write_inputs_alone(inputs: Inputs, path: Path) -> None:
    """A model that does nothing, so that the engine can say what its dimensions' ranges are."""
    _save(path, [helper.make_node("Identity", [inputs.tensors[0].name], ["(output)"])], _input_values(inputs, {}))


def _event_nodes(trace: Trace, inputs: Inputs, mark: str) -> list[onnx.NodeProto]:
    """`mark` keeps its tensors' names apart from those of the file's other traces."""
    nodes = []
    names: dict[Any, str] = {}
    for dimension, size in trace.symbols.items():
        if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol and size.node.expr not in names:
            item = next(item for item in inputs.tensors if dimension in item.shape)
            axis = item.shape.index(dimension)
            nodes.append(helper.make_node("Shape", [item.name], [f"(d{len(names)}){mark}"], start=axis, end=axis + 1))
            names[size.node.expr] = f"d{len(names)}"
    sizes = f"(sizes){mark}"
    if names:
        nodes.append(helper.make_node("Concat", [f"({name}){mark}" for name in names.values()], [sizes], axis=0))

    def formula(size: Any) -> str:
        return _formula(size.node.expr, names) if isinstance(size, torch.SymInt) else str(size)

    buffers: dict[int | None, str] = {}
    for index, event in enumerate(trace.events):
        attributes, output = dict(event.attributes), f"(event {index}){mark}"
        operands = [buffers[event.buffer]] if event.buffer in buffers else []
        if event.kind == "Allocate":
            attributes["bytes"] = formula(attributes["bytes"])
            output = buffers[event.buffer] = f"{attributes['module']}: {attributes['op']} #{index}{mark}"
            operands = [sizes] if names else []
        elif event.kind == "CudnnCall":
            attributes["sizes"] = [formula(size) for size in attributes["sizes"]]
            operands = [sizes] if names else []
        nodes.append(helper.make_node(event.kind, operands, [output], domain=DOMAIN, **attributes))
    return nodes


class TraceFile:
    def __init__(self, inputs: Inputs, fixed: Mapping[str, int], caveats: list[str]) -> None:
        self._inputs, self._fixed, self._caveats = inputs, fixed, caveats
        self._nodes: list[onnx.NodeProto] = []

    def add(self, trace: Trace, change: Change | None = None) -> None:
        """The first is of the job as it is. Each further one is of the job under its `change`."""
        mark = f" ({change.label()})" if change else ""
        events = _event_nodes(trace, self._inputs, mark)
        if change:
            node = helper.make_node("Change", [], [f"(change){mark}"], domain=DOMAIN, **change.attributes())
            self._nodes.append(node)
        for index, text in enumerate(self._caveats):
            self._nodes.append(helper.make_node("Caveat", [], [f"(caveat {index}){mark}"], domain=DOMAIN, text=text))
        self._nodes += events

    def save(self, path: Path) -> None:
        _save(path, self._nodes, _input_values(self._inputs, self._fixed))
