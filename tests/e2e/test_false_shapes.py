"""Holds the refusals that come of false declared shapes against real runs. MEMPLAN_SEEDS=200 searches further."""

import os
import random

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from differential.builder import RUNTIME_ERRORS

SEEDS = int(os.environ.get("MEMPLAN_SEEDS", "12"))
DECLARED_ROWS = 3
POINTS = [(3, 3), (5, 5), (2, 6), (6, 2), (1, 3)]
STEPS = [
    "{y} = Exp({x})",
    "{y} = Relu({x})",
    "{y} = Softmax({x})",
    "{y} = Add({x}, {x})",
    "{y}t = Transpose({x}) {y}n = Neg({y}t) {y}m = Softmax({y}n) {y} = Transpose({y}m)",
    "{y}r = ReduceMean<axes=[0]>({other}) {y} = Add({x}, {y}r)",
    "{y}s = Shape({x}) {y}e = Exp({x}) {y} = Reshape({y}e, {y}s)",
]


def two_chains(draw, rows):
    """Two inputs with rows of their own, each through random steps that keep its shape."""
    last, nodes = ["a", "b"], []
    for index in range(draw.randint(4, 10)):
        side = draw.randrange(2)
        nodes.append(draw.choice(STEPS).format(y=f"t{index}", x=last[side], other=last[1 - side]))
        last[side] = f"t{index}"
    return onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> g (float[{rows}, 8] a, float[{rows}, 8] b) '
        f"=> (float[?, 8] y, float[?, 8] z) {{ {' '.join(nodes)} y = Abs({last[0]}) z = Abs({last[1]}) }}"
    )


def one_name_on_both(draw):
    return two_chains(draw, "None")


def made_dynamic_later(draw):
    model = onnx.shape_inference.infer_shapes(two_chains(draw, DECLARED_ROWS))
    for value in [*model.graph.input, *model.graph.output]:
        value.type.tensor_type.shape.dim[0].dim_param = f"rows_of_{value.name}"
    return model


def really_runs(session, rows):
    feeds = {name: np.zeros((count, 8), np.float32) for name, count in zip("ab", rows, strict=True)}
    try:
        session.run(None, feeds)
    except RUNTIME_ERRORS:
        return False
    return True


@pytest.mark.parametrize("make", [one_name_on_both, made_dynamic_later])
def test_a_shape_is_refused_exactly_where_the_runtime_fails(memplan, tmp_path, make):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    outcomes = set()
    for seed in range(SEEDS):
        model, path = make(random.Random(seed)), tmp_path / "model.onnx"
        onnx.save(model, path)
        session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        for rows in POINTS:
            runs = really_runs(session, rows)
            outcomes.add(runs)
            shapes = [f"--shape={name}={count}x8" for name, count in zip("ab", rows, strict=True)]
            done = memplan(path, *shapes, "--runtime", "ort-cpu", "--vram", "1G", status=None)
            assert done.returncode == (0 if runs else 1), f"seed {seed} at {rows}:\n{onnx.printer.to_text(model)}"
    assert outcomes == {True, False}
