"""Turns a torch.nn.Module into a file for the engine: a trace where its code allows one, else an ONNX export."""

import contextlib
import copy
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from memplan._engine import run_engine
from memplan._errors import BadInputError, MemplanError, MemplanWarning, UndecidedError
from memplan._options import to_flags
from memplan.torch._changes import changes_to
from memplan.torch._inputs import Inputs, named_tensors
from memplan.torch._trace import Job, trace
from memplan.torch._trace_file import TraceFile, write_inputs_alone

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16, "amp": None, None: None}
_APPLIED_BY_TRACE = ("precision", "attention", "checkpointing", "sparse_embeddings", "freeze")


def _point(run: Any) -> dict[str, int]:
    pairs = (pair.split("=") for pair in run.split(",")) if isinstance(run, str) else run.items()
    try:
        return {name.strip(): int(size) for name, size in pairs}
    except ValueError as error:
        raise BadInputError(f"runs: {run!r} is not like 'batch=2,seq=128'") from error


def _largest_sizes(inputs: Inputs, path: Path, options: dict[str, Any]) -> dict[str, int]:
    """The trace follows the module's branches at the largest shape, where they matter most."""
    if runs := [_point(run) for run in options.get("run") or ()]:
        return {name: max(run.get(name, 1) for run in runs) for name in inputs.dimensions()}
    write_inputs_alone(inputs, path)
    ranges = {key: options.get(key) for key in ("res", "dim", "where", "sizes", "resize", "batch")}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MemplanWarning)  # the plan itself gives them again
        answer = run_engine("", [str(path), "--runtime=ideal", *to_flags(ranges)])
    return {name: answer["live"]["at"][name] for name in inputs.dimensions()}


def _job_of(options: dict[str, Any]) -> Job:
    precision, freeze = options.get("precision"), options.get("freeze") or []
    if precision not in _DTYPES or options.get("attention") not in (None, "math", "fused"):
        raise BadInputError("precision is fp32, fp16, bf16 or amp, and attention is math or fused")
    return Job(
        train=bool(options.get("train")),
        dtype=_DTYPES[precision],
        autocast=precision == "amp",
        fuses_attention=options.get("attention") != "math",
        checkpoints=bool(options.get("checkpointing")),
        sparse_embeddings=bool(options.get("sparse_embeddings")) or options.get("optimizer") == "sparseadam",
        frozen=[freeze] if isinstance(freeze, str) else list(freeze),
        loss=options.pop("loss", None),
    )


@contextlib.contextmanager
def _without_logging() -> Iterator[None]:
    """A module's warnings about a change that the user did not ask for would only confuse."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(level)


def _trace_file(
    module: torch.nn.Module, inputs: Inputs, job: Job, sizes: dict[str, int], *, batch_is_open: bool, advises: bool
) -> TraceFile:
    # PyTorch takes a size of 1 for a constant.
    sizes = {
        name: max(size, 2) if name == "batch" and (batch_is_open or size > 1) else size for name, size in sizes.items()
    }
    varying = [name for name, size in sizes.items() if size > 1]
    traced = trace(module, inputs, job, sizes, varying)
    fixed = traced.fixed_dimensions()
    if "batch" in fixed and batch_is_open:
        raise UndecidedError("the module's code depends on the batch size; pass the one to plan, as batch=N")
    caveats = [f"The module's code fixes {name}, so every shape counts as if it were {sizes[name]}." for name in fixed]
    # Such a trace says nothing of larger batches.
    pinned = {"batch": sizes["batch"]} if "batch" in fixed or sizes.get("batch") == 1 else {}
    file = TraceFile(inputs, pinned, caveats)
    file.add(traced)
    for change in changes_to(module, job) if advises else ():
        # A change that the module's code cannot take is no advice.
        with _without_logging(), contextlib.suppress(Exception):
            other = trace(module, inputs, change.applied_to(job), sizes, varying)
            if other.fixed_dimensions() == fixed:
                file.add(other, change)
    return file


class _Flat(torch.nn.Module):
    def __init__(self, module: torch.nn.Module, inputs: Inputs) -> None:
        super().__init__()
        self.module, self.inputs = module, inputs

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        given = iter(tensors)
        arguments, keywords = self.inputs.build(lambda _: next(given))
        return tuple(tensor for _, tensor in named_tensors(self.module(*arguments, **keywords)))


def _write_export(module: torch.nn.Module, inputs: Inputs, path: Path) -> None:
    # The copy shares the weights, and keeps the export from changing the module's mode or state.
    shared = {id(tensor): tensor for tensor in (*module.parameters(), *module.buffers())}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _Flat(copy.deepcopy(module, shared), inputs).eval(),
            tuple(item.example for item in inputs.tensors),
            str(path),
            dynamo=False,
            input_names=[item.name for item in inputs.tensors],
            dynamic_axes={
                item.name: {axis: size for axis, size in enumerate(item.shape) if isinstance(size, str)}
                for item in inputs.tensors
            },
        )


def _summary(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"


def describe_module(module: torch.nn.Module, examples: object, path: Path, options: dict[str, Any]) -> None:
    if (options.get("runtime") or "torch") != "torch":
        raise BadInputError("a module is planned for runtime='torch'; for another, export it and plan that file")
    options["runtime"] = "torch"
    inputs, job = Inputs(module, examples), _job_of(options)
    wanted = {*(options.get("dim") or ()), *(["height", "width"] if options.get("res") else [])}
    wanted.update(*(_point(run) for run in options.get("run") or ()))
    inputs.name_axes(options.pop("axes", None), wanted, has_sizes=bool(options.get("sizes")))
    sizes = _largest_sizes(inputs, path, options)
    batch_is_open = not (options.get("batch") or options.get("run") or "batch" in (options.get("dim") or ()))
    advises = bool(options.pop("retrace", False))
    fake_log = logging.getLogger("torch._subclasses.fake_tensor")
    fake_log.disabled, was_disabled = True, fake_log.disabled  # it logs a stack for each error that it raises
    try:
        _trace_file(module, inputs, job, sizes, batch_is_open=batch_is_open, advises=advises).save(path)
    except MemplanError:
        raise
    except Exception as untraced:  # the module's own code may raise anything
        try:
            _write_export(module, inputs, path)
        except Exception as unexported:
            raise UndecidedError(
                f"the module cannot be traced at {sizes} ({_summary(untraced)}), nor exported ({_summary(unexported)})"
            ) from untraced
        message = (
            f"the module cannot be traced ({_summary(untraced)}), so the plan is from its export, with a wider margin"
        )
        warnings.warn(message, MemplanWarning, stacklevel=5)
        return
    finally:
        fake_log.disabled = was_disabled
    for keyword in _APPLIED_BY_TRACE:
        options.pop(keyword, None)
