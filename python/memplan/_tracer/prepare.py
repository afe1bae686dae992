"""A copy of the subject's module as a job runs it, on the meta device. No weight is read or copied."""

import copy
import fnmatch
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint

from memplan._errors import BadInputError
from memplan._tracer.job import Job
from memplan._tracer.kernels import META
from memplan._tracer.quantized import QuantizedLinear, layers_to_quantize
from memplan._tracer.subject import Subject, is_transformer, unwrapped

Quantize = Callable[..., torch.nn.Module]  # called as QuantizedLinear is


def _matches(glob: str, name: str) -> bool:
    return any(fnmatch.fnmatchcase(name, form) for form in (glob, f"*.{glob}", f"{glob}.*", f"*.{glob}.*"))


def _meta_copy(module: Any, job: Job) -> Any:
    # Transformers leaves some layers in float32 when it loads a model in float16.
    full = (job.precision == "fp16" and getattr(module, "_keep_in_fp32_modules", None)) or ()
    copies: dict[int, Any] = {}
    for name, tensor in [*module.named_buffers(), *module.named_parameters()]:
        dtype = torch.float32 if any(part in full for part in name.split(".")) else job.dtype_of(tensor.dtype)
        empty = torch.empty_strided(tensor.shape, tensor.stride(), dtype=dtype, device=META)
        is_parameter = isinstance(tensor, torch.nn.Parameter)
        copies[id(tensor)] = torch.nn.Parameter(empty, tensor.requires_grad) if is_parameter else empty
    return copy.deepcopy(module, copies)


def _add_adapters(module: Any, rank: int) -> None:
    try:
        import peft
    except ImportError as error:
        raise BadInputError("--lora needs PEFT: pip install peft") from error
    try:
        with META:
            peft.get_peft_model(module, peft.LoraConfig(r=rank, target_modules="all-linear"))
    except ValueError as error:
        raise BadInputError(f"--lora: PEFT cannot adapt this model ({str(error).partition(chr(10))[0]})") from error


def _checkpoint_layers(module: Any) -> None:
    if getattr(module, "supports_gradient_checkpointing", False):
        module.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
        return
    for child in module.children():
        if isinstance(module, torch.nn.ModuleList | torch.nn.Sequential) and any(True for _ in child.children()):
            child.forward = functools.partial(checkpoint, child.forward, use_reentrant=False)
        else:
            _checkpoint_layers(child)


def _freeze(module: Any, globs: tuple[str, ...]) -> None:
    parameters = dict(module.named_parameters())
    for glob in globs:
        if not (matched := [tensor for name, tensor in parameters.items() if _matches(glob, name)]):
            raise BadInputError(f"freeze: {glob!r} matches no parameter; the first is {list(parameters)[:1]}")
        for tensor in matched:
            tensor.requires_grad_(False)


def _name_special_tokens(config: Any) -> None:
    """Many checkpoints leave these to the training script, which takes them from the tokenizer."""
    for name in ("pad_token_id", "decoder_start_token_id")[: 1 + bool(config.is_encoder_decoder)]:
        if getattr(config, name, None) is None:
            setattr(config, name, 0)


def prepare(subject: Subject, job: Job, quantize: Quantize = QuantizedLinear) -> Any:
    module = _meta_copy(subject.module, job)
    if is_transformer(module):
        _name_special_tokens(unwrapped(module).config)
    if kind := job.quantize or subject.quantize:
        if job.train and not job.lora and unwrapped(module) is module:
            raise BadInputError("quantised weights cannot be trained; add --lora RANK")
        for name, layer in layers_to_quantize(module):
            module.set_submodule(name, quantize(layer, kind, twice=subject.quantizes_twice))
    if job.checkpointing:
        _checkpoint_layers(module)
    if job.lora:
        _add_adapters(module, job.lora)
    _freeze(module, job.freeze)
    for part in module.modules():
        if isinstance(part, torch.nn.Embedding) and job.sparse_embeddings:
            part.sparse = True
    return (unwrapped(module) if job.generate and is_transformer(module) else module).train(job.train)
