"""What a job does with its module in one step. A trace and a real run do the same."""

import contextlib
import copy
from collections.abc import Mapping
from typing import Any

import torch

from memplan._errors import BadInputError
from memplan._tracer.inputs import named_tensors
from memplan._tracer.job import Job


class _EnoughError(Exception):
    pass


def autocast(module: Any, job: Job) -> Any:
    is_bf16 = any(weight.dtype == torch.bfloat16 for weight in module.parameters())
    return (
        torch.autocast("cuda", torch.bfloat16 if is_bf16 else torch.float16)
        if job.autocast
        else contextlib.nullcontext()
    )


def default_loss(outputs: Any) -> torch.Tensor:
    """The module's own, or else one that holds as much as a cross entropy over every output."""
    if isinstance(outputs, Mapping) and outputs.get("loss") is not None:
        return outputs["loss"]
    tensors = [tensor for _, tensor in named_tensors(outputs) if tensor.requires_grad]
    if not tensors:
        raise BadInputError("train: no output needs a gradient; freeze less, or pass loss=")
    return torch.stack([x.float().log_softmax(-1).mean() if x.ndim else x.float() for x in tensors]).sum()


def generate(model: Any, keywords: dict[str, Any], job: Job, passes: int, *, computes: bool = False) -> None:
    """Under the model's own settings, such as sampling or beams. No sequence ends before `passes` forward passes."""
    from transformers import GenerationMixin

    made = 0

    def count(*_: object) -> None:
        nonlocal made
        if made == passes:
            raise _EnoughError
        made += 1

    settings = copy.deepcopy(model.generation_config)
    settings.update(
        max_new_tokens=job.generate, max_length=None, max_time=None, stop_strings=None, disable_compile=True
    )
    settings.update(use_cache=True, cache_implementation="static" if job.static_cache else "dynamic", pad_token_id=0)
    settings.decoder_start_token_id = settings.decoder_start_token_id or 0
    if not job.static_cache:
        settings.max_new_tokens += 1  # so that the last pass ends as every other does
    if computes:
        settings.min_new_tokens = settings.max_new_tokens
    # A model's own `generate` may loop over pieces of a long input, each of which goes through this one.
    with model.register_forward_pre_hook(count), contextlib.suppress(_EnoughError):
        GenerationMixin.generate(model, **keywords, generation_config=settings)
    if made < passes:
        raise RuntimeError(f"generation ended after {made} of {passes} passes")
