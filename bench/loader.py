#!/usr/bin/env python3
"""Predicts a real DataLoader's throughput from one watch log, beside the measured one; and times the watcher.

PYTHONPATH=python bench/loader.py
"""

import time
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from memplan.torch import watch
from timing import ask

LOAD_SECONDS, STEP_SECONDS, BATCHES = 0.06, 0.02, 60


class Decoding(torch.utils.data.Dataset[torch.Tensor]):
    """It keeps a core busy, as decoding does."""

    def __len__(self) -> int:
        return BATCHES

    def __getitem__(self, index: int) -> torch.Tensor:
        done = time.process_time() + LOAD_SECONDS
        while time.process_time() < done:
            pass
        return torch.zeros(3, 224, 224)


def throughput(loader: Iterable[object]) -> float:
    """Sleeping stands for the GPU's work, which takes no core."""
    times = []
    for _ in loader:
        time.sleep(STEP_SECONDS)
        times.append(time.perf_counter())
    return (len(times) - 2) / (times[-1] - times[1])


def main(scratch: Path) -> None:
    torch.set_num_threads(1)
    throughput(watch(torch.utils.data.DataLoader(Decoding()), scratch / "log"))
    for choice in ask("diagnose", scratch / "log")["loader"]["choices"][:3]:
        predicted, measured = (
            choice["batches_per_second"],
            throughput(torch.utils.data.DataLoader(Decoding(), num_workers=choice["workers"])),
        )
        print(f"| {choice['workers']} | {predicted:.1f} | {measured:.1f} | {predicted / measured - 1:+.1%} |")
    batches = [{"image": torch.zeros(8, 3, 8, 8), "label": torch.zeros(8)}] * 20_000
    start = time.perf_counter()
    for _ in watch(batches, scratch / "cost"):
        pass
    print(f"watch takes {(time.perf_counter() - start) / len(batches) * 1e6:.0f} microseconds a step")


if __name__ == "__main__":
    if torch.cuda.is_available():
        torch.zeros(1, device="cuda")  # so that the watcher also reads the allocator's statistics
    with TemporaryDirectory() as folder:
        main(Path(folder))
