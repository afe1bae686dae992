"""Holds `memplan shapes` against real runs of random graphs. MEMPLAN_SEEDS=200 searches further."""

import inspect
import json
import os

import onnx
import pytest
from differential import control_recipes, layer_recipes, microsoft_recipes, tensor_recipes
from differential.builder import LARGEST, Builder

SEEDS = int(os.environ.get("MEMPLAN_SEEDS", "3"))
POINTS = 4
OPSETS = [9, 10, 11, 12, 13, 17, 18, 20, 21, 23, 24]
RECIPES = {
    name: recipe
    for module in (tensor_recipes, layer_recipes, microsoft_recipes, control_recipes)
    for name, recipe in inspect.getmembers(module, inspect.isfunction)
    if recipe.__module__ == module.__name__ and not name.startswith("_")
}


def graph_around(name, seed):
    """A graph with this recipe between random others."""
    for attempt in range(100):
        graph = Builder(f"{name} {seed} {attempt}")
        graph.start(graph.choice(OPSETS))
        before, after = (graph.sample(list(RECIPES.values()), graph.randint(0, 2)) for _ in range(2))
        for recipe in before:
            graph.extend(recipe)
        if graph.extend(RECIPES[name]):
            for recipe in after:
                graph.extend(recipe)
            return graph
    pytest.fail(f"ONNX Runtime never ran {name}")


def predict(memplan, path, dimensions, point, largest):
    flags = [flag for name in dimensions for flag in ("--dim", f"{name}=1..{largest}")]
    if dimensions:
        flags += ["--at", ",".join(f"{name}={point[name]}" for name in dimensions)]
    done = memplan("shapes", path, "--json", *flags, status=None)
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout)


def disagreement(graph, real, answer):
    if answer["fails_at"] is not None:
        return real and f"it runs, but memplan says that {answer['fails_at']} fails"
    if real is None:
        # Kernels differ on empty tensors, between providers too. Accepting those shapes is the safe side.
        has_empty = any(0 in tensor.get("shape", ()) for tensor in answer["tensors"].values())
        return not has_empty and not graph.may_fail and "it fails, but memplan accepts it"
    for name, array in real.items():
        tensor = answer["tensors"][name]
        shape = tuple(tensor["shape"])
        bounds = len(shape) == array.ndim and all(bound >= size for bound, size in zip(shape, array.shape, strict=True))
        holds = shape == array.shape if tensor["exact"] else bounds and name in graph.bounded
        if not holds or tensor["dtype"] != array.dtype.name:
            return f"{name} is {array.dtype}{array.shape}, but memplan says {tensor}"
    return None


@pytest.mark.parametrize("name", RECIPES)
def test_shapes_and_failures_agree_with_onnx_runtime(memplan, tmp_path, name):
    for seed in range(SEEDS):
        graph = graph_around(name, seed)
        path, session = tmp_path / "model.onnx", graph.session()
        onnx.save(graph.model(), path)
        # Formulas over narrow ranges are simplified from tables, and over wide ones by rules alone.
        largest = graph.choice([LARGEST, 10_000])
        for point in [graph.base, *(graph.nearby_point() for _ in range(POINTS - 1))]:
            answer = predict(memplan, path, graph.dimensions(), point, largest)
            problem = disagreement(graph, graph.run(session, point), answer)
            assert not problem, f"seed {seed} at {point}: {problem}\n{onnx.printer.to_text(graph.model())}"
