"""Opens an ONNX Runtime session as a plan or a check assumes it."""

from __future__ import annotations

import mmap
import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memplan import _commands
from memplan._commands import is_instance_of, serialize
from memplan._errors import BadInputError, SessionError
from memplan._options import FilePath
from memplan._results import Check, Json, Plan

if TYPE_CHECKING:
    import onnx
    import onnxruntime

CUDA = "CUDAExecutionProvider"
# These steer only an arena that grows by powers of two, which a pre-sized one never does.
_WITHOUT_EFFECT = {"initial_chunk_size_bytes", "initial_growth_chunk_size_bytes", "max_power_of_two_extend_bytes"}
_shared_arena_lock = threading.Lock()
_shared_arena_sizes: list[int] = []  # the one that this process has pre-sized, if any


@dataclass(frozen=True)
class _Setup:
    source: FilePath | onnx.ModelProto
    settings: Json  # as the engine places them, and as --emit ort prints them
    region_bytes: int
    is_shared: bool = False


def _runtime_of(plan: Plan) -> Json:
    runtime: Json | None = plan.json.get("runtime")
    if not runtime:
        raise BadInputError(f"node {plan.fails_at!r} rejects every shape of the plan, so it has no settings")
    if "ort" not in runtime:
        raise BadInputError(f"the plan is for {runtime['description']}; plan with runtime='ort-cuda' or 'ort-cpu'")
    return runtime


def _installed_version(runtime: Json) -> str:
    try:
        import onnxruntime
    except ImportError as error:
        package = "onnxruntime-gpu" if runtime["name"] == "ort-cuda" else "onnxruntime"
        raise SessionError(f"ONNX Runtime is not installed; pip install {package}") from error
    return ".".join(onnxruntime.__version__.split(".")[:2])


def _setup_of_plan(model: FilePath | onnx.ModelProto, plan: Plan) -> _Setup:
    runtime, tuned = _runtime_of(plan), plan.json["tuned"]
    is_open = plan.options.get("batch") is None and tuned["max_batch"]
    if not is_open and not tuned["fits"]:
        remedy = f"plan with batch={tuned['max_batch']}" if tuned["max_batch"] else "plan smaller inputs"
        raise BadInputError(f"batch {plan.batch} does not fit even under the tuned settings; {remedy}")
    installed = _installed_version(runtime)
    if installed == runtime["version"]:
        return _Setup(model, tuned["ort"], tuned["max_batch_region_bytes" if is_open else "region_bytes"])
    batch = tuned["max_batch"] if is_open else plan.options.get("batch")
    changes = {"runtime_version": installed, "tuned": True, "batch": batch, "html": None, "certificate": None}
    refusal = f"the plan is for ONNX Runtime {runtime['version']}, and does not hold for the installed {installed}"
    try:
        again = _commands.plan(model, **{**plan.options, **changes})
    except BadInputError as error:
        raise SessionError(f"{refusal}: {error}") from error
    if not again.fits:
        raise SessionError(f"{refusal}; plan again with runtime_version={installed!r}")
    return _Setup(model, again.json["tuned"]["ort"], again.json["tuned"]["region_bytes"])


def _setup_of_check(model: object, check: Check) -> _Setup:
    if not check.fits:
        raise BadInputError("the check does not pass, so it has no settings that hold; see memplan check")
    if not isinstance(model, str | os.PathLike):
        raise BadInputError("with a check, the model is its name or its path in memplan.toml")
    named = [plan for plan in check.models if plan.json["name"] == model] or [
        plan for plan in check.models if (check.folder / plan.json["model"]).resolve() == Path(model).resolve()
    ]
    if len(named) != 1:
        names = ", ".join(repr(plan.json["name"]) for plan in check.models)
        raise BadInputError(f"{os.fspath(model)!r} is not exactly one model of the check; name one of {names}")
    entry, runtime = named[0].json, _runtime_of(named[0])
    if (installed := _installed_version(runtime)) != runtime["version"]:
        raise SessionError(
            f"the check is for ONNX Runtime {runtime['version']}, but {installed} is installed; "
            f'set runtime-version = "{installed}" for {entry["name"]!r}, and check again'
        )
    shared = check.json["processes"][entry["process"]]["shared_arena_bytes"]
    own = entry["tuned"]["region_bytes"] if entry["tuned"] else 0
    return _Setup(check.folder / entry["model"], runtime["ort"], shared or own, is_shared=shared > 0)


def _apply(setup: _Setup, options: Any) -> None:
    import onnxruntime

    settings = setup.settings
    for key, value in settings["session_options"].items():
        is_level = key == "graph_optimization_level"
        setattr(options, key, getattr(onnxruntime.GraphOptimizationLevel, value) if is_level else value)
    for key, value in settings["session_config"].items():
        options.add_session_config_entry(key, value)
    has_arena = settings["session_options"].get("enable_cpu_mem_arena", True)
    unreachable = {*settings["arena_config"], *settings["run_config"]} - (
        _WITHOUT_EFFECT if setup.region_bytes else set()
    )
    if unreachable and has_arena:
        raise SessionError(f"ONNX Runtime's Python API cannot set {min(unreachable)} on a session; plan without it")


def _register_shared_arena(provider_options: Mapping[str, Any]) -> None:
    import onnxruntime

    memory = onnxruntime.OrtMemoryInfo(
        "Cuda",
        onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR,
        int(provider_options.get("device_id", 0)),
        onnxruntime.OrtMemType.DEFAULT,
    )
    same_as_requested = onnxruntime.OrtArenaCfg({"arena_extend_strategy": 1})
    onnxruntime.create_and_register_allocator_v2(CUDA, memory, {}, same_as_requested)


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


def _open(setup: _Setup, options: Any, provider: str, provider_options: Mapping[str, Any]) -> Any:
    import onnxruntime

    source = os.fspath(setup.source) if isinstance(setup.source, str | os.PathLike) else serialize(setup.source)
    opened = onnxruntime.InferenceSession(source, options, providers=[(provider, dict(provider_options))])
    if provider not in opened.get_providers():
        raise SessionError("the CUDA provider did not start, and ONNX Runtime fell back to the CPU; its log says why")
    # After a failure it would load the model again without these settings.
    opened.disable_fallback()
    return opened


def _open_in_shared_arena(setup: _Setup, options: Any, provider_options: Mapping[str, Any]) -> Any:
    """The first session of the process makes the arena and pre-sizes it."""
    options.add_session_config_entry("session.use_env_allocators", "1")
    with _shared_arena_lock:
        if _shared_arena_sizes not in ([], [setup.region_bytes]):
            raise SessionError("this process already has the shared arena of another check or process")
        if not _shared_arena_sizes:
            _register_shared_arena(provider_options)
        opened = _open(setup, options, CUDA, provider_options)
        if not _shared_arena_sizes:
            _prime(opened, setup.region_bytes)
            _shared_arena_sizes.append(setup.region_bytes)
    return opened


def session(
    model: FilePath | onnx.ModelProto,
    plan: Plan | Check,
    *,
    session_options: onnxruntime.SessionOptions | None = None,
    provider_options: Mapping[str, Any] | None = None,
) -> onnxruntime.InferenceSession:
    """An InferenceSession that is set up as a plan or a check assumes.

    With a plan, it has the tuned settings and a pre-sized arena. It serves batches up to the plan's `batch=` or, where
    none was given, up to `plan.tuned.max_batch`. With a check, `model` is the name or path of one of its models, and
    the session has that model's settings, limit and region, or its process's shared arena.

    The settings are applied on top of `session_options`, which is changed, and of the provider's `provider_options`.
    """
    if not isinstance(plan, Plan | Check):
        raise BadInputError(f"the plan is a {type(plan).__name__}; pass what memplan.plan() or memplan.check() returns")
    if not isinstance(model, str | os.PathLike) and not is_instance_of(model, "onnx", "ModelProto"):
        raise BadInputError(f"the model is a {type(model).__name__}; pass a path or an onnx.ModelProto")
    setup = _setup_of_check(model, plan) if isinstance(plan, Check) else _setup_of_plan(model, plan)
    import onnxruntime

    ((provider, planned_options),) = setup.settings["providers"]
    if provider not in onnxruntime.get_available_providers():
        raise SessionError(
            "this ONNX Runtime has no CUDA provider; install onnxruntime-gpu, or plan with runtime='ort-cpu'"
        )
    options = session_options or onnxruntime.SessionOptions()
    _apply(setup, options)
    for_provider = {**(provider_options or {}), **planned_options}
    if setup.is_shared:
        return _open_in_shared_arena(setup, options, for_provider)
    opened = _open(setup, options, provider, for_provider)
    if setup.region_bytes > 0:
        _prime(opened, setup.region_bytes)
    return opened
