"""Writes an ONNX model without its weights, and without any trace of the machine that exported it."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx

# Smaller float tensors may steer shapes, as the scales of a Resize do, so they stay in the file.
LARGEST_INLINE_BYTES = 256
FLOAT_TYPES = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE, onnx.TensorProto.BFLOAT16)
MODULE_PATH_KEYS = ("namespace", "pkg.torch.onnx.name_scopes")


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs(attribute.g)


def tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for graph in graphs(model.graph):
        yield from graph.initializer
        yield from (attribute.t for node in graph.node for attribute in node.attribute if attribute.HasField("t"))


def detach_weights(model: onnx.ModelProto, location: str) -> list[bytes]:
    """Points every large float tensor at the file `location`, and returns what that file would hold."""
    weights = []
    offset = 0
    for tensor in tensors(model):
        data = tensor.raw_data
        if tensor.data_type not in FLOAT_TYPES or len(data) <= LARGEST_INLINE_BYTES:
            continue
        tensor.ClearField("raw_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in (("location", location), ("offset", offset), ("length", len(data))):
            tensor.external_data.add(key=key, value=str(value))
        weights.append(data)
        offset += len(data)
    return weights


def drop_stack_traces(model: onnx.ModelProto) -> None:
    """Stack traces hold absolute paths, so only the metadata that names a node's module stays."""
    for graph in graphs(model.graph):
        del graph.metadata_props[:]
        for node in graph.node:
            node.ClearField("doc_string")
            kept = [entry for entry in node.metadata_props if entry.key in MODULE_PATH_KEYS]
            del node.metadata_props[:]
            node.metadata_props.extend(kept)


def write_atomically(path: Path, chunks: Iterable[bytes]) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(chunks)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def save(model: onnx.ModelProto, path: Path, *, with_weights: bool) -> None:
    """Strips `model` in place and writes it; `with_weights` also writes the file that it points at."""
    weights_path = path.with_name(path.name + ".data")
    weights = detach_weights(model, weights_path.name)
    drop_stack_traces(model)
    if with_weights:
        write_atomically(weights_path, weights)
    write_atomically(path, [model.SerializeToString()])
