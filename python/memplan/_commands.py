"""One function for each command. Each raises BadInputError or UndecidedError where the command exits with 2 or 3."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from memplan._engine import run_engine
from memplan._errors import BadInputError
from memplan._options import (
    BucketsOptions,
    CheckOptions,
    FilePath,
    PlanOptions,
    Point,
    ShapesOptions,
    SimulateOptions,
    to_flags,
)
from memplan._results import Buckets, Check, Json, Plan, Shapes, Simulation

if TYPE_CHECKING:
    import onnx
    import torch
    from typing_extensions import Unpack

    Model: TypeAlias = FilePath | onnx.ModelProto | torch.nn.Module


def is_instance_of(value: object, module: str, name: str) -> bool:
    """Without importing the module: if nothing has, there are no instances."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


def serialize(model: Any) -> bytes:
    try:
        return bytes(model.SerializeToString())
    except Exception as error:  # its type depends on protobuf's version and backend
        raise BadInputError(
            f"the ModelProto cannot be serialised ({error}); past 2 GiB, save it with external data and pass the path"
        ) from error


def _model_file(model: object, folder: Path) -> str:
    if isinstance(model, str | os.PathLike):
        name = os.fspath(model)
        return f"./{name}" if name.startswith("-") else name  # it must not be read as a flag
    if not is_instance_of(model, "onnx", "ModelProto"):
        raise BadInputError(
            f"the model is a {type(model).__name__}; pass a path or a name, an onnx.ModelProto or a torch.nn.Module"
        )
    (folder / "model.onnx").write_bytes(serialize(model))
    return str(folder / "model.onnx")


def _ask(command: str, model: object, example_inputs: object, options: Mapping[str, object]) -> Json:
    if is_instance_of(model, "torch.nn", "Module"):
        ask = import_module("memplan._tracer.in_process").ask_about_module
        return dict(ask(command, model, example_inputs, dict(options)))
    if example_inputs is not None:
        raise BadInputError("example inputs are for a torch.nn.Module; give another model's sizes as res= or dim=")
    with tempfile.TemporaryDirectory(prefix="memplan-") as folder:
        return run_engine(command, [] if model is None else [_model_file(model, Path(folder))], to_flags(options))


def plan(model: Model, example_inputs: object = None, **options: Unpack[PlanOptions]) -> Plan:
    """The peak over a range of shapes, and the largest safe batch.

    plan("bert.onnx", dim={"seq": "1..512"}, vram="8G").max_batch
    """
    with tempfile.TemporaryDirectory(prefix="memplan-") as folder:
        report = Path(folder, "report.txt")
        answer = _ask("", model, example_inputs, {**options, "report": report})
        return Plan.from_json(answer, options, report.read_text(encoding="utf-8"))


def shapes(model: Model, example_inputs: object = None, **options: Unpack[ShapesOptions]) -> Shapes:
    """Every tensor's shape as a formula, and which inputs the model accepts.

    shapes("resnet50.onnx", res="450..1000", at={"batch": 2, "height": 450, "width": 610}).tensors
    """
    return Shapes.from_json(_ask("shapes", model, example_inputs, options))


def simulate(
    model: Model | None = None,
    example_inputs: object = None,
    *,
    runs: Iterable[Point] = (),
    **options: Unpack[SimulateOptions],
) -> Simulation:
    """Live and reserved memory, run by run.

    simulate("bert.onnx", runs=[{"batch": 8, "seq": 128}, {"batch": 8, "seq": 512}]).runs[-1].reserved_bytes
    """
    return Simulation.from_json(_ask("simulate", model, example_inputs, {"run": list(runs), **options}))


def buckets(model: Model, example_inputs: object = None, **options: Unpack[BucketsOptions]) -> Buckets:
    """The padded shapes to use, and a batch size for each.

    buckets("detr.onnx", sizes="instances.json", buckets=4, vram="15G").buckets
    """
    return Buckets.from_json(_ask("buckets", model, example_inputs, options))


def check(file: FilePath | None = None, **options: Unpack[CheckOptions]) -> Check:
    """Whether the models in `file`, by default ./memplan.toml, fit their device together."""
    if not isinstance(file, str | os.PathLike | None):
        raise BadInputError(f"check takes the path of a memplan.toml, not a {type(file).__name__}")
    return Check.from_json(_ask("check", file, None, options), Path(file or "memplan.toml").absolute().parent)
