"""Keywords, and how they are spelt as flags."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypedDict

from memplan._errors import BadInputError

FilePath = str | os.PathLike[str]
Size = int | str  # bytes, or "15G"
Range = int | str | range  # 512, "1..512" or range(1, 513)
Point = str | Mapping[str, int]  # "batch=2,seq=128" or {"batch": 2, "seq": 128}


class ModelOptions(TypedDict, total=False):
    res: Range | None
    dim: Mapping[str, Range | Sequence[Range]] | None
    shape: Mapping[str, str | Sequence[Range]] | None
    value: Mapping[str, float | str | Sequence[float]] | None
    where: str | Sequence[str] | None
    batch: int | None
    bound: Mapping[str, int] | None
    assume: Mapping[str, str] | None
    trust_declared: bool
    trust_remote_code: bool


class DeploymentOptions(ModelOptions, total=False):
    vram: Size | None
    gpu: FilePath | None
    overhead: Size | None
    reserve: Size | None
    runtime: str | None
    runtime_version: str | None
    set: Mapping[str, str | float] | None
    tuned: bool
    precision: str | None
    io_binding: bool
    concurrency: int | None
    workspace: str | None
    scratch: Mapping[str, Size] | None
    attention: str | None
    train: bool
    optimizer: str | None
    freeze: str | Sequence[str] | None
    fused_optimizer: bool
    sparse_embeddings: bool
    accumulate: int | None
    checkpointing: bool
    ddp: int | None
    fsdp: int | None
    keep_outputs: int | None
    concat_outputs: bool
    drop_output: str | Sequence[str] | None
    generate: int | None
    cache: str | None
    lora: int | None
    quantize: str | None
    max_boxes: int | None
    sizes: FilePath | None
    resize: str | Mapping[str, int] | None
    # These two are for a torch.nn.Module, and are no flags.
    axes: Mapping[str | int, Sequence[str | None]] | None
    loss: Callable[[Any], Any] | None
    html: FilePath | None


class PlanOptions(DeploymentOptions, total=False):
    effort: int | None
    certificate: FilePath | None
    save_trace: FilePath | None
    retrace: bool  # for a torch.nn.Module, and no flag


class ShapesOptions(ModelOptions, total=False):
    at: Point | None


class SimulateOptions(DeploymentOptions, total=False):
    region: Size | None
    events: bool
    trace: FilePath | None


class BucketsOptions(DeploymentOptions, total=False):
    effort: int | None
    buckets: int | None
    minimize: str | None
    max_batch: int | None


class CheckOptions(TypedDict, total=False):
    gpu: FilePath | None
    vram: Size | None
    headroom: Size | None
    baseline: FilePath | None
    max_growth: Size | None
    junit: FilePath | None
    runtime_version: str | None  # this and the next three describe a Triton server
    cuda_pool: Size | None
    device_id: int | None
    config_name: str | None


# These take a whole mapping as one value. Other flags are repeated for each of its entries.
_JOINED = {"at", "run", "resize"}


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | range | Mapping)


def _spell_range(keyword: str, values: range) -> str:
    if not values:
        raise BadInputError(f"{keyword}: {values} is empty")
    low, high, step = min(values[0], values[-1]), max(values[0], values[-1]), abs(values.step)
    if low % step != 0:  # A..B:STEP means the multiples of STEP
        return ",".join(map(str, values))
    return f"{low}..{high}" + (f":{step}" if step > 1 else "")


def _spell(keyword: str, value: object) -> str:
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, float) and value.is_integer():  # vram=16e9
        return str(int(value))
    if isinstance(value, range):
        return _spell_range(keyword, value)
    if isinstance(value, bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return ",".join(f"{name}={_spell(keyword, item)}" for name, item in value.items())
    if isinstance(value, tuple) and keyword in ("res", "dim"):
        raise BadInputError(f"{keyword}: the tuple {value} could be a range or single sizes; write 'A..B' or 'A,B'")
    if isinstance(value, Iterable) and _is_list(value):
        return ("x" if keyword == "shape" else ",").join(_spell(keyword, item) for item in value)
    return str(value)


def to_flags(options: Mapping[str, object]) -> list[str]:
    """The engine checks names and values, so a keyword needs no code here. None and False leave a flag out."""
    flags = []
    for keyword, value in options.items():
        flag = "--" + keyword.replace("_", "-")
        if value is None or value is False:
            continue
        if value is True:
            flags.append(flag)
            continue
        if isinstance(value, Mapping) and keyword not in _JOINED:
            items: list[object] = [{name: item} for name, item in value.items()]
        elif isinstance(value, Iterable) and _is_list(value) and keyword != "res":
            items = list(value)
        else:
            items = [value]
        for text in (_spell(keyword, item) for item in items):
            if not text:
                raise BadInputError(f"{keyword}: the value is empty; leave it out, or pass None")
            flags.append(f"{flag}={text}")
    return flags
