#!/usr/bin/env python3
"""Holds plans of language models against real CUDA PyTorch on the stand-in device.

bench/torch_stand_in/run bench/language_accuracy.py peaks [MODEL...]     the error at one shape, beside two peers
bench/torch_stand_in/run bench/language_accuracy.py batches [MODEL...]   the planned batch, beside the largest by trial
"""

import argparse
import contextlib
import copy
import json
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import memplan
import torch
import transformers as hf
from language_runs import LanguageJob, hard_shapes, on_meta, padded_batch, run
from timing import MEMPLAN

JOBS = [
    LanguageJob("llama", 1024, generate=64),
    LanguageJob("llama", 32, generate=384),
    LanguageJob("llama", 1024, generate=16, cache="static"),
    LanguageJob("qwen3", 256, generate=64, sample=True),
    LanguageJob("mistral", 128, generate=256),
    LanguageJob("gemma2", 1024, generate=32),
    LanguageJob("gemma3", 512, generate=32),
    LanguageJob("phi3", 512, generate=64),
    LanguageJob("bloom", 512, generate=32),
    LanguageJob("falcon", 512, generate=32),
    LanguageJob("mixtral", 256, generate=16),
    LanguageJob("t5", 512, generate=64),
    LanguageJob("bart", 512, generate=64),
    LanguageJob("llama", 512, generate=16, quantize="nf4"),
    LanguageJob("llama", 512, lora=16),
    LanguageJob("llama", 512, lora=16, checkpointing=True),
    LanguageJob("llama", 512, lora=16, quantize="nf4"),
    LanguageJob("llama", 256, lora=16, quantize="int8"),
    LanguageJob("phi3", 512, lora=64),
    LanguageJob("gemma2", 256, lora=8, checkpointing=True),
    LanguageJob("t5", 256, lora=16),
    LanguageJob("gpt2", 512),
    LanguageJob("gpt_neox", 512, checkpointing=True),
    LanguageJob("opt", 512, optimizer="adamw-8bit"),
    LanguageJob("mistral", 512, optimizer="adafactor"),
    LanguageJob("qwen3", 256),
    LanguageJob("bart", 512),
]
GPU, BUDGET, PEAK_BATCH = "a100-80", 22 << 30, 4


def for_real(*arguments: Any) -> Any:
    """In a new process, so that the allocator starts empty."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(run, *arguments).result()


def by_accelerate(job: LanguageJob) -> int:
    """What `accelerate estimate-memory` prints: the weights, or for training four times as much."""
    from accelerate.commands.estimate import estimate_training_usage
    from accelerate.utils import calculate_maximum_sizes

    in_float32 = calculate_maximum_sizes(on_meta(job).float())[0]
    if job.generate:
        return int(in_float32 / {"nf4": 8, "int8": 4, None: 2}[job.quantize])
    return int(max(estimate_training_usage(in_float32, "float16").values()))


def by_mem_tracker(job: LanguageJob) -> int | None:
    """PyTorch's tracker on fake tensors, as its documentation uses it. None where it cannot run the job."""
    import peft
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.distributed._tools.mem_tracker import MemTracker

    if job.quantize or job.optimizer == "adamw-8bit":
        return None
    model = on_meta(job)
    if job.checkpointing:
        model.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
    if job.lora:
        model = peft.get_peft_model(model, peft.LoraConfig(r=job.lora, target_modules="all-linear"))
    with contextlib.suppress(Exception), FakeTensorMode(allow_non_fake_inputs=True):
        tensors = [*model.parameters(), *model.buffers()]
        fakes = {id(x): torch.empty(x.shape, dtype=x.dtype) for x in tensors}
        fakes |= {id(x): torch.nn.Parameter(fakes[id(x)], x.requires_grad) for x in model.parameters()}
        model = copy.deepcopy(model, fakes).train(not job.generate)
        batch, tracker = padded_batch((PEAK_BATCH, job.seq), "cpu"), MemTracker()
        trained = [x for x in model.parameters() if x.requires_grad]
        optimizer = hf.Adafactor(trained) if job.optimizer else torch.optim.AdamW(trained, foreach=True)
        tracker.track_external(model, optimizer, *batch.values())
        with tracker:
            for _ in range(2):
                if job.generate:
                    model.generate(**batch, max_new_tokens=job.generate)
                model(**batch, labels=batch["input_ids"], use_cache=False).loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                tracker.reset_mod_stats()
        return int(sum(figures["Total"] for figures in tracker.get_tracker_snapshot("peak").values()))
    return None


def compare_peaks(job: LanguageJob, peers: bool) -> float:
    real = for_real(job, [(PEAK_BATCH, job.seq)] * (1 if job.generate else 2))
    shape = {"batch": PEAK_BATCH, "seq": job.seq}
    ours = memplan.simulate(on_meta(job), runs=[shape], gpu=GPU, keep_outputs=0, **job.options())
    pairs = [(ours.weights_bytes, "weights"), (ours.runs[0].peak_live_bytes, "allocated")]
    pairs += [(ours.runs[0].reserved_bytes, "reserved")]
    pairs += [(by_accelerate(job), "allocated"), (by_mem_tracker(job), "allocated")] if peers else []
    errors = [f"{figure / real[key] - 1:+.1%}" if figure else "no figure" for figure, key in pairs]
    print(f"| {job} | {real['allocated'] >> 20:,} | {' | '.join(errors)} |", flush=True)
    return float(abs(ours.runs[0].peak_live_bytes / real["allocated"] - 1))


def attack(trace: Path, job: LanguageJob) -> Any:
    """bench/adversary's search for an order of shapes that breaks the plan, on the allocator's model."""
    flags = ["--gpu", GPU, "--vram", str(BUDGET), "--keep-outputs", "0", "--attack-effort", "2"]
    flags += ["--train", "--optimizer", job.optimizer] if job.optimizer else []
    return json.loads(subprocess.run([MEMPLAN.with_name("adversary"), trace, *flags], capture_output=True).stdout)


def compare_batches(job: LanguageJob) -> tuple[float, float]:
    """The planned batch as a share of the largest that holds in one order, and in any. Over 1, the plan fails."""
    options = {"gpu": GPU, "vram": BUDGET, "keep_outputs": 0, "retrace": False, **job.options()}
    with tempfile.NamedTemporaryFile() as trace:
        plan = memplan.plan(
            on_meta(job), dim={"seq": range(job.seq // 4, job.seq + 1)}, save_trace=trace.name, **options
        )
        attacked = attack(Path(trace.name), job)
    planned, capacity = plan.max_batch or 0, BUDGET - plan.json["overhead"]["context_bytes"]

    def holds(batch: int) -> bool:
        return for_real(job, hard_shapes(job, batch, 1 if job.generate else 3), capacity) is not None

    low, high = (planned, planned * 8 // 5 + 2) if holds(planned) else (0, planned)
    while high - low > max(1, low // 16):
        middle = (low + high) // 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    allowed = 0 if attacked.get("broken") else min(attacked.get("allowed", low), low)
    shares = planned / max(low, 0.5), planned / max(allowed, 0.5)
    print(f"| {job} | {planned} | {low} | {shares[0]:.0%} | {allowed} | {shares[1]:.0%} |", flush=True)
    return shares


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["peaks", "batches"])
    parser.add_argument("models", nargs="*", help="names, or numbers of jobs")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    multiprocessing.set_forkserver_preload(["language_runs"])
    jobs = [job for i, job in enumerate(JOBS) if not options.models or {job.model, str(i)} & {*options.models}]
    if options.action == "peaks":
        print("| model | job | allocated MiB | weights | allocated | reserved | accelerate | MemTracker |")
        return int(max(compare_peaks(job, not options.no_peers) for job in jobs) > 0.03)
    print("| model | job | planned | one order | share | any order | share |")
    shares = [compare_batches(job) for job in jobs]
    for title, column in zip(("one order", "any order"), zip(*shares, strict=True), strict=True):
        figures = f"median {statistics.median(column):.0%}, least {min(column):.0%}"
        print(f"{title}: {sum(share > 1 for share in column)} of {len(column)} fail; {figures}")
    return int(max(map(max, shares)) > 1)


if __name__ == "__main__":
    sys.exit(main())
