#!/usr/bin/env python3
"""Runs one of the three PyTorch examples for real on the stand-in device, and prints what it held.

export STAND_IN_CAPACITY=16106127360 STAND_IN_CONTEXT=524288000 STAND_IN_WORKSPACE=0
bench/torch_stand_in/run bench/torch_cases.py CASE [SNAPSHOT]
"""

import gzip
import pickle
import sys
import tempfile
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import stand_in_kernels  # noqa: F401
import torch
import transformers
from cases import TextCnn, detr_model


def on_device(build: Callable[[], torch.nn.Module]) -> torch.nn.Module:
    with torch.device("meta"):
        module = build()
    return module.to_empty(device="cuda")


def report(step: str) -> None:
    print(
        f"{step}: {torch.cuda.max_memory_allocated() >> 20:,} MiB allocated, "
        f"{torch.cuda.memory_reserved() >> 20:,} reserved"
    )


def grounding_dino() -> None:
    config = transformers.GroundingDinoConfig(disable_custom_kernels=True)
    module = on_device(lambda: transformers.GroundingDinoForObjectDetection(config)).eval()
    for height, width in [(800, 800), (941, 941), (1333, 800), (1333, 941)]:
        tokens = torch.ones(4, 16, dtype=torch.long, device="cuda")
        pixels = torch.empty(4, 3, height, width, device="cuda")
        with torch.no_grad(), torch.autocast("cuda"):
            module(pixels, tokens, tokens, tokens, torch.empty(4, height, width, dtype=torch.long, device="cuda"))
        report(f"{height}x{width}")


def detr_evaluation() -> None:
    module = on_device(detr_model)
    calls = []
    module.register_forward_hook(lambda *_: calls.append(1))
    arguments = transformers.TrainingArguments(
        tempfile.mkdtemp(), per_device_eval_batch_size=8, label_names=[], dataloader_pin_memory=False, disable_tqdm=True
    )
    images = [{"pixel_values": torch.empty(3, 800, 1333)}] * 100_000
    collate = lambda samples: {"pixel_values": torch.empty(len(samples), 3, 800, 1333)}  # noqa: E731
    try:
        transformers.Trainer(module, arguments, collate, compute_metrics=lambda _: {}).evaluate(images)
    finally:
        report(f"batch {len(calls)}")


def text_cnn() -> None:
    module = on_device(TextCnn)
    optimizer = torch.optim.Adadelta(module.parameters())
    for step in range(2):
        module(torch.ones(1, 100, dtype=torch.long, device="cuda")).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        report(f"step {step + 1}")


def save_snapshot(path: str, most_events: int = 40_000) -> None:
    """Its last events, with no folder names of this machine."""
    snapshot: Any = torch.cuda.memory._snapshot()
    del snapshot["device_traces"][0][:-most_events]
    stacks: dict[str, Any] = {}
    for record in [
        *snapshot["device_traces"][0],
        *snapshot["segments"],
        *(b for s in snapshot["segments"] for b in s["blocks"]),
    ]:
        frames = [
            {**f, "filename": "/torch/" * ("/torch/" in f["filename"]) + PurePath(f["filename"]).name}
            for f in record.get("frames", [])
        ]
        record["frames"] = stacks.setdefault(str(frames), frames)
    with gzip.GzipFile(path, "wb", mtime=0) as file:
        pickle.dump(snapshot, file)


def main() -> None:
    case, *snapshot = sys.argv[1:]
    if snapshot:
        torch.cuda.memory._record_memory_history("all", context="alloc", stacks="python", max_entries=100_000)
    try:
        {"grounding_dino": grounding_dino, "detr_evaluation": detr_evaluation, "text_cnn": text_cnn}[case]()
    except torch.OutOfMemoryError as error:
        print(error)
    if snapshot:
        save_snapshot(snapshot[0])


if __name__ == "__main__":
    main()
