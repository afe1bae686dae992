"""The model that is planned: a module, and the inputs that a job gives it."""

import importlib
import inspect
import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from memplan._errors import BadInputError
from memplan._tracer.errors import summary
from memplan._tracer.examples import Axes, inputs_from_examples
from memplan._tracer.formulas import Span
from memplan._tracer.inputs import BOXES, Input, Inputs, PerSample
from memplan._tracer.job import Job


@dataclass
class Subject:
    name: str
    module: Any
    inputs: Inputs
    loss: Callable[[Any], Any] | None = None
    ranges: dict[str, Span] = field(default_factory=dict)  # for dimensions that the user gives none
    context: int = 0  # the most tokens that it is made for
    assumptions: list[str] = field(default_factory=list)
    quantize: str = ""  # as its checkpoint is stored
    quantizes_twice: bool = False


def is_transformer(module: object) -> bool:
    """PEFT's wrappers count too. Transformers is not imported for the question."""
    library = sys.modules.get("transformers.modeling_utils")
    return library is not None and isinstance(unwrapped(module), library.PreTrainedModel)


def unwrapped(module: Any) -> Any:
    return module.get_base_model() if hasattr(module, "get_base_model") else module


def _usual_inputs(module: torch.nn.Module, job: Job, wanted: set[str]) -> Inputs:
    """Those of an image model, or of one of torchvision's detectors."""
    if not wanted & {"height", "width", "(sizes)"}:
        raise BadInputError("a module needs example inputs: a tensor, a tuple of them, or a dict of its keywords")
    image: list[int | str] = [3, "height", "width"]
    names = list(inspect.signature(module.forward).parameters)
    if names != ["images", "targets"]:
        return Inputs((Input(names[0], torch.float32, ["batch", *image]),))
    labels = {"boxes": Input("boxes", torch.float32, [BOXES, 4]), "labels": Input("labels", torch.long, [BOXES])}
    if getattr(getattr(module, "roi_heads", None), "mask_head", None) is not None:
        labels["masks"] = Input("masks", torch.uint8, [BOXES, *image[1:]])
    return Inputs((PerSample(Input("images", torch.float32, image)), *[PerSample(labels)] * job.train))


def subject_of_module(module: Any, examples: Any, axes: Axes | None, job: Job, wanted: set[str]) -> Subject:
    subject = Subject(type(module).__name__, module, Inputs())
    if is_transformer(module) and (examples is None or job.generate):
        importlib.import_module("memplan._tracer.task_inputs").add_inputs(subject, job, wanted)
    elif job.generate:
        raise BadInputError(f"--generate needs a Transformers model, which {subject.name} is not")
    elif examples is None:
        subject.inputs = _usual_inputs(module, job, wanted)
    else:
        subject.inputs = inputs_from_examples(module, examples, axes, wanted)
    return subject


def subject_of_factory(name: str, folder: str, job: Job, wanted: set[str]) -> Subject:
    """`name` is package.module:factory or file.py:factory. It returns the module, and may add examples and axes."""
    place, _, function = name.rpartition(":")
    file = Path(folder, place).absolute() if place.endswith(".py") else None
    sys.path.insert(0, str(file.parent if file else Path(folder).absolute()))
    try:
        scope = runpy.run_path(str(file)) if file else vars(importlib.import_module(place))
        if function not in scope:
            raise BadInputError(f"{name}: {place} has no {function}")
        made = scope[function] if isinstance(scope[function], torch.nn.Module) else scope[function]()
    except BadInputError:
        raise
    except Exception as error:  # the user's code may raise anything
        raise BadInputError(f"{name}: {summary(error)}") from error
    module, examples, axes = (*made, None, None)[:3] if isinstance(made, tuple) else (made, None, None)
    if not isinstance(module, torch.nn.Module):
        raise BadInputError(f"{name} returns a {type(module).__name__}; return a module, or (module, example inputs)")
    return subject_of_module(module, examples, axes, job, wanted)
