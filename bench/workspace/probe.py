"""Runs build/workspace_probe, through which these scripts see the engine's own formulas and models' layers."""

import json
import math
import random
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx
from convolutions import MOST_ELEMENTS, Convolution, log_uniform

ROOT = Path(__file__).resolve().parents[2]
PROBE = ROOT / "build/workspace_probe"


def probe(*arguments: object, rows: Iterable[dict[str, Any]] = ()) -> list[dict[str, Any]]:
    text = "".join(json.dumps(row) + "\n" for row in rows)
    done = subprocess.run([PROBE, *map(str, arguments)], input=text, stdout=subprocess.PIPE, text=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def _random_dims(rng: random.Random) -> dict[str, int]:
    sides = {name: 8 * rng.randint(28, 160) for name in ("height", "width")}
    return {**sides, "batch": 1, "seq": rng.randint(8, 256), "samples": log_uniform(rng, 16_000, 960_000)}


def model_layers(models: list[Path], shapes: int, seed: int) -> list[str]:
    """Every convolution of the models at each of several random shapes, for one sample, as JSON."""
    rng = random.Random(seed)
    points = [_random_dims(rng) for _ in range(shapes)]
    layers: set[str] = set()
    for path in models:
        graph = onnx.load(path, load_external_data=False).graph
        if not any("Conv" in node.op_type for node in graph.node):
            continue
        names = {axis.dim_param for value in graph.input for axis in value.type.tensor_type.shape.dim}
        for point in points:
            dims = [f"{name}={size}" for name, size in point.items() if name in names]
            layers.update(json.dumps(layer) for layer in probe(path, *dims))
    return sorted(layers)


def at_random_batches(layers: list[str], draw: int = 0) -> list[Convolution]:
    """Each layer in float32 and in float16. Each `draw` gives other batches."""
    found = []
    for text in layers:
        layer = json.loads(text)
        x, y = (layer["output"], layer["input"]) if layer["transposed"] else (layer["input"], layer["output"])
        for dtype in ("float32", "float16"):
            most = min(MOST_ELEMENTS // max(math.prod(x), math.prod(y)), 512)
            batch = log_uniform(random.Random(text + dtype + " " * draw), 1, most)
            found.append(
                Convolution(
                    dtype=dtype,
                    input=(batch * x[0], *x[1:]),
                    filter=tuple(layer["filter"]),
                    output=(batch * y[0], *y[1:]),
                    strides=tuple(layer["strides"]),
                    dilations=tuple(layer["dilations"]),
                    transposed=layer["transposed"],
                    uneven_padding=layer["uneven"],
                )
            )
    return found
