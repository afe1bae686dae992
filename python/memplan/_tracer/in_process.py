"""Runs the engine on a module of this process, and answers its questions meanwhile."""

from typing import Any

from memplan._engine import run_engine
from memplan._options import to_flags
from memplan._tracer.job import Job
from memplan._tracer.server import Json, serve
from memplan._tracer.service import Service
from memplan._tracer.subject import Subject, subject_of_module


def ask_about_module(command: str, module: Any, examples: object, options: dict[str, Any]) -> Json:
    axes, loss, retrace = options.pop("axes", None), options.pop("loss", None), options.pop("retrace", True)

    def load(_: Json, job: Job, wanted: set[str]) -> Subject:
        subject = subject_of_module(module, examples, axes, job, wanted)
        subject.loss = loss
        return subject

    service = Service(load, traces_changes=retrace)
    return run_engine(command, [type(module).__name__], to_flags(options), lambda to: serve(to, service.answer))
