"""The host's memory, from Linux's /proc and /sys."""

import os
import time
from contextlib import suppress
from pathlib import Path

# Reading a worker's memory walks its page tables, so it gets this share of the job's time at most.
_SHARE_OF_TIME = 0.002


def usable_ram() -> int:
    ram = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):  # a container's
        with suppress(OSError, ValueError):
            ram = min(ram, int(Path(limit).read_text()))
    return ram


def _own_bytes() -> int:
    """Without mapped files, which grow as a dataset is read and which the kernel takes back."""
    _, resident, of_files, *_ = Path("/proc/self/statm").read_bytes().split()
    return (int(resident) - int(of_files)) * os.sysconf("SC_PAGE_SIZE")


def _children_bytes() -> int:
    """Only their private pages: a forked worker shares the others with the loop, until it writes to them."""
    total = 0
    for children in Path("/proc/self/task").glob("*/children"):
        with suppress(OSError):  # a thread or a worker has just ended
            for child in children.read_text().split():
                lines = Path(f"/proc/{child}/smaps_rollup").read_text().splitlines()
                total += sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Private_Dirty:"))
    return total


class HostMemory:
    """What this process and its DataLoader workers hold."""

    def __init__(self) -> None:
        self._children = 0
        self._children_due = 0.0

    def measure(self) -> dict[str, int]:
        """The log's key, or nothing on a system without /proc."""
        try:
            if (now := time.perf_counter()) >= self._children_due:
                self._children = _children_bytes()
                self._children_due = now + (time.perf_counter() - now) / _SHARE_OF_TIME
            return {"host": _own_bytes() + self._children}
        except OSError:
            return {}
