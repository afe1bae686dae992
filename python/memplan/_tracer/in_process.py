"""Runs the engine on a module of this process, and answers its questions meanwhile."""

import warnings
from pathlib import Path
from typing import Any

from memplan._engine import run_engine
from memplan._errors import MemplanWarning, UndecidedError
from memplan._options import to_flags
from memplan._tracer.errors import summary
from memplan._tracer.export import write_export
from memplan._tracer.job import Job
from memplan._tracer.server import Json, serve
from memplan._tracer.service import Service
from memplan._tracer.subject import Subject, subject_of_module


def ask_about_module(command: str, module: Any, examples: object, options: dict[str, Any], folder: Path) -> Json:
    """`folder` is for temporary files."""
    axes, loss, retrace = options.pop("axes", None), options.pop("loss", None), options.pop("retrace", True)
    subjects: list[Subject] = []

    def load(_: Json, job: Job, wanted: set[str]) -> Subject:
        subjects.append(subject_of_module(module, examples, axes, job, wanted))
        subjects[-1].loss = loss
        return subjects[-1]

    service = Service(load, traces_changes=retrace)
    try:
        return run_engine(command, [type(module).__name__], to_flags(options), lambda to: serve(to, service.answer))
    except UndecidedError as untraced:
        if not (service.failure and subjects) or any(
            options.get(key) for key in ("generate", "lora", "quantize", "save_trace")
        ):
            raise
        path = folder / f"{type(module).__name__}.onnx"
        try:
            write_export(subjects[-1], path)
        except Exception as error:  # the module's own code may raise anything
            raise UndecidedError(f"{untraced}; nor can it be exported ({summary(error)})") from untraced
    message = f"the module cannot be traced ({service.failure}), so the plan is from its export, with a wider margin"
    warnings.warn(message, MemplanWarning, stacklevel=4)
    return run_engine(command, [str(path)], to_flags(options | ({} if command == "shapes" else {"runtime": "torch"})))
