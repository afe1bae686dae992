#!/usr/bin/env python3
"""Exports zoo models from PyTorch to ONNX, with seeded random weights that are left out of the file."""

import argparse
import inspect
import io
import sys
import warnings
from pathlib import Path

try:
    import onnx
    import torch
    import weightless
    from recipe import Recipe
    from recipes import RECIPES
except ModuleNotFoundError as missing:
    requirements = Path(__file__).with_name("requirements.txt")
    print(f"export.py: {missing.name} is not installed; run: pip install -r {requirements}", file=sys.stderr)
    sys.exit(2)

TORCHSCRIPT_OPSET = 17
DYNAMO_OPSET = 20


def build_module(recipe: Recipe) -> torch.nn.Module:
    torch.manual_seed(0)
    module = recipe.build().eval()
    if recipe.distinct_weights:
        for parameter in module.parameters():
            parameter.data.add_(torch.randn_like(parameter), alpha=0.01)
    return module.half() if recipe.fp16 else module


def export_torchscript(recipe: Recipe, module: torch.nn.Module, examples: tuple[torch.Tensor, ...]) -> onnx.ModelProto:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # Transformers checks its inputs in Python, and the tracer warns of each check.
        warnings.simplefilter("ignore", torch.jit.TracerWarning)
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            module,
            examples,
            buffer,
            dynamo=False,
            opset_version=TORCHSCRIPT_OPSET,
            input_names=[i.name for i in recipe.inputs],
            output_names=list(recipe.outputs),
            dynamic_axes={**{i.name: i.dynamic_axes() for i in recipe.inputs}, **recipe.output_axes},
        )
    return onnx.load_model_from_string(buffer.getvalue())


def export_dynamo(recipe: Recipe, module: torch.nn.Module, examples: tuple[torch.Tensor, ...]) -> onnx.ModelProto:
    axes = tuple(i.dynamic_axes() for i in recipe.inputs)
    # torch.export takes `*values` for one argument that is a tuple.
    variadic = inspect.getfullargspec(module.forward).varargs is not None
    program = torch.onnx.export(
        module,
        examples,
        dynamo=True,
        opset_version=DYNAMO_OPSET,
        input_names=[i.name for i in recipe.inputs],
        output_names=list(recipe.outputs),
        dynamic_shapes=(axes,) if variadic else axes,
        verbose=False,
    )
    model: onnx.ModelProto = program.model_proto
    return model


def export(recipe: Recipe) -> onnx.ModelProto:
    module = build_module(recipe)
    float_type = torch.float16 if recipe.fp16 else torch.float32
    examples = tuple(i.example(recipe.sizes, float_type) for i in recipe.inputs)
    exporter = export_dynamo if recipe.exporter == "dynamo" else export_torchscript
    with torch.no_grad():
        return exporter(recipe, module, examples)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=RECIPES, metavar="NAME", help="one of: " + ", ".join(RECIPES))
    parser.add_argument("--out", type=Path, default=Path(), metavar="DIR", help="where to write (default: here)")
    parser.add_argument("--with-weights", action="store_true", help="also write NAME.onnx.data, so that it can run")
    options = parser.parse_args()
    try:
        options.out.mkdir(parents=True, exist_ok=True)
        for name in options.names:
            path = options.out / f"{name}.onnx"
            print(f"exporting {name}", file=sys.stderr)
            model = export(RECIPES[name])
            weightless.save(model, path, with_weights=options.with_weights)
            print(f"{path}: {len(model.graph.node):,} nodes, {path.stat().st_size // 1024:,} KiB", flush=True)
    except OSError as error:
        print(f"export.py: {error}; give --out a folder that can be written to", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
