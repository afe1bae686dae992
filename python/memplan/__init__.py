"""Says whether a model fits a GPU at every input size that it will be sent.

    plan = memplan.plan("detr.onnx", res="450..1000", vram="15G")
    print(plan.max_batch, plan.tuned.max_batch)

Each function runs the command of the same name, and its keywords are that command's flags.
"""

from importlib import import_module
from types import ModuleType

from memplan._commands import buckets, check, plan, shapes, simulate
from memplan._errors import BadInputError, EngineError, MemplanError, MemplanWarning, SessionError, UndecidedError
from memplan._results import (
    Bucket,
    Buckets,
    Check,
    Figure,
    LivePeak,
    Plan,
    Run,
    Shapes,
    Simulation,
    Tensor,
    Tuned,
)
from memplan._session import session


def __getattr__(name: str) -> ModuleType:
    """So that `memplan.torch` needs no import of its own, while PyTorch stays optional."""
    if name != "torch":
        raise AttributeError(f"module 'memplan' has no attribute {name!r}")
    return import_module("memplan.torch")


__all__ = [
    "BadInputError",
    "Bucket",
    "Buckets",
    "Check",
    "EngineError",
    "Figure",
    "LivePeak",
    "MemplanError",
    "MemplanWarning",
    "Plan",
    "Run",
    "SessionError",
    "Shapes",
    "Simulation",
    "Tensor",
    "Tuned",
    "UndecidedError",
    "buckets",
    "check",
    "plan",
    "session",
    "shapes",
    "simulate",
]
