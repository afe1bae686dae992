"""Records a loop, a line for each step. docs/formats.md gives the keys."""

import json
import os
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch

from memplan._errors import MemplanWarning
from memplan._options import FilePath
from memplan.torch._host_memory import HostMemory, usable_ram

Batch = TypeVar("Batch")
DEFAULT_LOG = "memplan-watch.jsonl"
_MOST_SHAPES = 4


def _tensors_in(batch: object, depth: int = 4) -> Iterator[torch.Tensor]:
    if isinstance(batch, torch.Tensor):
        yield batch
    elif depth > 0 and isinstance(batch, Mapping | list | tuple):
        for item in batch.values() if isinstance(batch, Mapping) else batch:
            if isinstance(item, int | float | str) and isinstance(batch, list):
                return  # a long list of labels would take longer than the rest of the record
            yield from _tensors_in(item, depth - 1)


def describe_batch(batch: object) -> dict[str, Any]:
    tensors = [tensor for tensor in _tensors_in(batch) if not tensor.is_nested]
    shapes = " ".join("x".join(map(str, tensor.shape)) for tensor in tensors[:_MOST_SHAPES])
    return {"shapes": shapes, "bytes": sum(tensor.numel() * tensor.element_size() for tensor in tensors)}


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:  # a container's quota
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, round(int(quota) / int(period)))
    except (OSError, ValueError):
        pass
    return max(cores // int(os.environ.get("LOCAL_WORLD_SIZE") or 1), 1)


def _describe_loader(loader: Any) -> dict[str, object]:
    try:
        batches = len(loader)
    except TypeError:
        batches = None
    return {
        "workers": getattr(loader, "num_workers", 0),
        "prefetch": getattr(loader, "prefetch_factor", None),
        "pinned": int(getattr(loader, "pin_memory", False)),
        "batches": batches,
        "cores": _usable_cores(),
        "ram": usable_ram(),
    }


class Log:
    """Each line is one unbuffered write, so a kill loses at most that line."""

    def __init__(self, path: Path, loader: object) -> None:
        self._file: int | None = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        self._steps = 0
        self._host = HostMemory()
        self._earlier_failures: int | None = None
        header = {"format": "memplan-watch", "version": 1, **_describe_loader(loader)}
        self.write(header, lead="\n" if os.fstat(self._file).st_size else "")

    def write(self, record: Mapping[str, object], lead: str = "") -> None:
        try:
            if self._file is not None:
                os.write(self._file, f"{lead}{json.dumps(record)}\n".encode())
        except OSError as error:  # a full disk must not end the job
            self._file = None
            warnings.warn(f"the watch log ends here: {error}", MemplanWarning, stacklevel=2)

    def write_step(self, record: Mapping[str, object], *, reset_peak: bool) -> None:
        self._steps += 1
        self.write({"step": self._steps, **record, **self._memory(reset_peak), **self._host.measure()})

    def note_failures(self) -> None:
        if torch.cuda.is_initialized():
            failures = torch.cuda.memory_stats_as_nested_dict()["num_ooms"] - (self._earlier_failures or 0)
            if failures > 0:
                self.write({"failures": failures})

    def _memory(self, reset_peak: bool) -> dict[str, int]:
        if not torch.cuda.is_initialized():
            return {}
        stats = torch.cuda.memory_stats_as_nested_dict()
        allocated, reserved = stats["allocated_bytes"]["all"], stats["reserved_bytes"]["all"]
        memory = {"allocated": allocated["current"], "peak": allocated["peak"], "reserved": reserved["peak"]}
        if self._earlier_failures is None:
            memory["capacity"] = torch.cuda.mem_get_info()[0] + reserved["current"]
        self._earlier_failures = stats["num_ooms"]
        if reset_peak:
            torch.cuda.reset_peak_memory_stats()
        return memory


_logs: dict[tuple[int, Path], Log] = {}


def log_at(path: FilePath, loader: object) -> Log:
    """One for each process and path, so that epochs share it. Ranks after the first add their number to the name."""
    place = Path(path).absolute()
    if (rank := os.environ.get("RANK", "0")) != "0":
        place = place.with_suffix(f".{rank}{place.suffix}")
    if (os.getpid(), place) not in _logs:
        _logs[os.getpid(), place] = Log(place, loader)
    return _logs[os.getpid(), place]


def is_gpu_busy() -> bool:
    """Kernels run on while Python waits, and such a wait costs nothing."""
    return bool(torch.cuda.is_initialized() and not torch.cuda.current_stream().query())


class Watched(Generic[Batch]):
    def __init__(self, loader: Iterable[Batch], path: FilePath, reset_peak: bool) -> None:
        self._loader, self._path, self._reset_peak = loader, path, reset_peak

    def __len__(self) -> int:
        return len(self._loader)  # type: ignore[arg-type]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._loader, name)

    def __iter__(self) -> Iterator[Batch]:
        log = log_at(self._path, self._loader)
        asked, first = time.perf_counter(), 1
        try:
            for batch in self._loader:
                given = time.perf_counter()
                record = {**describe_batch(batch), "wait": given - asked, "busy": int(is_gpu_busy()), "first": first}
                yield batch
                del batch
                log.write_step({**record, "compute": time.perf_counter() - given}, reset_peak=self._reset_peak)
                asked, first = time.perf_counter(), 0
        finally:
            log.note_failures()


def watch(loader: Iterable[Batch], path: FilePath = DEFAULT_LOG, *, reset_peak: bool = True) -> Watched[Batch]:
    """The same batches, with each step's shapes, times and memory added to a log for `memplan diagnose`.

        for batch in memplan.torch.watch(loader): ...

    It resets PyTorch's peak statistics after each step. With `reset_peak=False` it leaves them, and logs their maximum.
    """
    return Watched(loader, path, reset_peak)
