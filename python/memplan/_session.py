"""Opens an ONNX Runtime session under a plan's tuned settings."""

from __future__ import annotations

import mmap
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from memplan._commands import is_instance_of, serialize
from memplan._errors import BadInputError, SessionError
from memplan._options import FilePath
from memplan._results import Plan

if TYPE_CHECKING:
    import onnx
    import onnxruntime

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_SWITCHES = {"enable_mem_pattern", "enable_mem_reuse", "enable_cpu_mem_arena"}
_PROVIDER_OPTIONS = {"arena_extend_strategy", "gpu_mem_limit"}
# These steer only an arena that grows by powers of two, which the tuned settings never have.
_WITHOUT_EFFECT = {"initial_chunk_size_bytes", "initial_growth_chunk_size_bytes", "max_power_of_two_extend_bytes"}


def _provider_of(plan: Plan) -> str:
    description = (plan.json.get("runtime") or {}).get("description", "")
    if not description:
        raise BadInputError(f"node {plan.fails_at!r} rejects every shape of the plan, so it has no settings")
    if not description.startswith("ONNX Runtime"):
        raise BadInputError(f"the plan is for {description}; plan with runtime='ort-cuda' or 'ort-cpu'")
    return CUDA if "CUDA" in description else CPU


def _region_of(plan: Plan) -> int:
    tuned = plan.json["tuned"]
    if not plan.batch_was_given and tuned["max_batch"]:
        return int(tuned["max_batch_region_bytes"])
    if not tuned["fits"]:
        remedy = f"plan with batch={tuned['max_batch']}" if tuned["max_batch"] else "plan smaller inputs"
        raise BadInputError(f"batch {plan.batch} does not fit even under the tuned settings; {remedy}")
    return int(tuned["region_bytes"])


def _apply(settings: Mapping[str, str], provider: str, options: Any, provider_options: dict[str, Any]) -> None:
    import onnxruntime

    for key, value in settings.items():
        if key in _SWITCHES:
            setattr(options, key, value == "1")
        elif key == "graph_optimization_level":
            options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, value)
        elif key.startswith("session."):
            options.add_session_config_entry(key, value)
        elif key in _PROVIDER_OPTIONS and provider == CUDA:
            provider_options[key] = value
        elif key not in _WITHOUT_EFFECT and provider == CUDA:  # the tuned CPU provider has no arena to steer
            raise SessionError(f"ONNX Runtime's Python API cannot set {key} on a session; plan without it")


def _inputs_on_device(opened: Any) -> list[str]:
    inputs = opened.get_inputs()
    if not hasattr(opened, "get_input_memory_infos"):  # Before 1.23 it cannot say, so each is tried.
        return [item.name for item in inputs if item.type.startswith("tensor(")]
    places = zip(inputs, opened.get_input_memory_infos(), strict=False)
    return [item.name for item, place in places if item.type.startswith("tensor(") and place.name == "Cuda"][:1]


def _prime(opened: Any, region_bytes: int) -> None:
    """Takes one region from the arena and hands it back.

    Python has no access to a session's allocator. But binding a host array copies it to the device through that
    allocator, and neither its shape nor its type is checked before a run.
    """
    import numpy

    names = _inputs_on_device(opened)
    if not names:
        raise SessionError("no input of the model goes straight to the GPU, so Python cannot pre-size its arena")
    # Read-only zero pages take no host memory, however large the region.
    zeros = mmap.mmap(-1, region_bytes, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)
    binding = opened.io_binding()
    for name in names:
        try:
            binding.bind_cpu_input(name, numpy.frombuffer(zeros, numpy.uint8))
            binding.synchronize_inputs()
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            raise SessionError(
                f"the GPU cannot give the plan's region of {region_bytes:,} bytes; "
                f"plan with the memory that is really free as vram= ({error})"
            ) from error
        binding.clear_binding_inputs()


def session(
    model: FilePath | onnx.ModelProto,
    plan: Plan,
    *,
    session_options: onnxruntime.SessionOptions | None = None,
    provider_options: Mapping[str, Any] | None = None,
) -> onnxruntime.InferenceSession:
    """An InferenceSession with the plan's tuned settings, and its arena pre-sized.

    It serves batches up to the plan's `batch=` or, where none was given, up to `plan.tuned.max_batch`. The settings
    are applied on top of `session_options`, which is changed, and of the CUDA provider's `provider_options`.
    """
    if not isinstance(plan, Plan):
        raise BadInputError(f"the plan is a {type(plan).__name__}; pass what memplan.plan() returns")
    if not isinstance(model, str | os.PathLike) and not is_instance_of(model, "onnx", "ModelProto"):
        raise BadInputError(f"the model is a {type(model).__name__}; pass a path or an onnx.ModelProto")
    provider = _provider_of(plan)
    region_bytes = _region_of(plan)
    package = "onnxruntime-gpu" if provider == CUDA else "onnxruntime"
    try:
        import onnxruntime
    except ImportError as error:
        raise SessionError(f"ONNX Runtime is not installed; pip install {package}") from error
    if provider not in onnxruntime.get_available_providers():
        raise SessionError(f"this ONNX Runtime has no CUDA provider; install {package}, or plan with runtime='ort-cpu'")

    options = session_options or onnxruntime.SessionOptions()
    for_provider = dict(provider_options or {})
    _apply(plan.json["tuned"]["settings"], provider, options, for_provider)
    source = os.fspath(model) if isinstance(model, str | os.PathLike) else serialize(model)
    opened = onnxruntime.InferenceSession(source, options, providers=[(provider, for_provider)])
    if provider not in opened.get_providers():
        raise SessionError("the CUDA provider did not start, and ONNX Runtime fell back to the CPU; its log says why")
    # After a failure it would load the model again without these settings.
    opened.disable_fallback()
    if region_bytes > 0:
        _prime(opened, region_bytes)
    return opened
