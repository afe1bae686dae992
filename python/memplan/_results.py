"""The commands' answers. Sizes are in bytes, and `json` holds all that the command's --json prints."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class _Judged:
    verdict: str  # "fits" or "does_not_fit"
    json: Json = field(repr=False)

    @property
    def fits(self) -> bool:
        return self.verdict == "fits"

    def __bool__(self) -> bool:
        """So that `assert memplan.plan(...)` cannot pass a model that does not fit."""
        return self.fits


@dataclass(frozen=True)
class Figure:
    bytes: int
    basis: str  # "proved", "bounded", "simulated", "estimated", "measured" or "given"


@dataclass(frozen=True)
class LivePeak(Figure):
    at: dict[str, int]
    node: str


@dataclass(frozen=True)
class Tuned:
    """The same model under the recommended settings. The two sizes are for the plan's batch."""

    max_batch: int | None
    settings: dict[str, str]
    fits: bool
    reserved_bytes: int
    region_bytes: int


@dataclass(frozen=True)
class Plan(_Judged):
    """The figures are None where the model accepts none of the shapes; `fails_at` then names the node."""

    batch: int
    max_batch: int | None
    budget_bytes: int | None
    weights_bytes: int | None
    total_bytes: int | None
    needed_bytes: int | None  # where it has no budget, or more memory would make it fit
    live: LivePeak | None
    reserved: Figure | None
    overhead: Figure | None
    tuned: Tuned | None
    fails_at: str | None
    notes: list[str]
    options: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)  # the keywords of plan()
    report: str = field(default="", repr=False, compare=False)  # what the command prints; a check's plans have none

    def __str__(self) -> str:
        return self.report.rstrip("\n") or repr(self)

    @classmethod
    def from_json(cls, json: Json, options: Mapping[str, Any] | None = None, report: str = "") -> "Plan":
        parts = {"live": LivePeak, "reserved": Figure, "overhead": Figure, "tuned": Tuned}
        built = {key: _build(kind, json[key]) if json.get(key) else None for key, kind in parts.items()}
        plan: Plan = _build(cls, json, json=json, options=options or {}, report=report, **built)
        return plan


@dataclass(frozen=True)
class Tensor:
    dtype: str
    formula: list[str | None]
    shape: list[int] | None  # where every dimension has a value
    exact: bool  # False for an upper bound


@dataclass(frozen=True)
class Shapes:
    fails_at: str | None
    valid: dict[str, list[tuple[int, int]]]  # both ends included
    constraints: list[str]
    tensors: dict[str, Tensor] = field(repr=False)
    json: Json = field(repr=False)

    @classmethod
    def from_json(cls, json: Json) -> "Shapes":
        valid = {name: [(low, high) for low, high in pieces] for name, pieces in json["valid"].items()}
        tensors = {name: _build(Tensor, tensor) for name, tensor in json["tensors"].items()}
        return cls(json["fails_at"], valid, json["constraints"], tensors, json)


@dataclass(frozen=True)
class Run:
    dims: dict[str, int]
    peak_live_bytes: int
    reserved_bytes: int
    reserved_low_bytes: int
    oom: bool


@dataclass(frozen=True)
class Simulation(_Judged):
    weights_bytes: int | None
    fails_at: str | None
    runs: list[Run]

    @classmethod
    def from_json(cls, json: Json) -> "Simulation":
        runs = [_build(Run, run) for run in json["runs"]]
        return cls(json["verdict"], json, json["weights_bytes"], json.get("fails_at"), runs)


@dataclass(frozen=True)
class Bucket:
    dims: dict[str, int]
    batch: int | None
    count: int


@dataclass(frozen=True)
class Buckets(_Judged):
    samples: int
    padded_elements: int
    lower_bound: int
    buckets: list[Bucket]

    @classmethod
    def from_json(cls, json: Json) -> "Buckets":
        result: Buckets = _build(cls, json, json=json, buckets=[_build(Bucket, item) for item in json["buckets"]])
        return result


@dataclass(frozen=True)
class Check(_Judged):
    budget_bytes: int | None
    total_bytes: int
    overhead_bytes: int
    models: list[Plan]
    folder: Path = field(default=Path(), repr=False, compare=False)  # where the models' paths start

    @classmethod
    def from_json(cls, json: Json, folder: Path) -> "Check":
        models = [Plan.from_json(model) for model in json["models"]]
        result: Check = _build(cls, json, json=json, models=models, folder=folder)
        return result


def _build(kind: Any, source: Json, /, **given: Any) -> Any:
    """A dataclass from the keys that its fields name. Later versions of the engine may add others."""
    return kind(**{name: given.get(name, source.get(name)) for name in kind.__dataclass_fields__})
