#!/usr/bin/env python3
"""Holds `memplan.plan(module)` against real CUDA PyTorch on the stand-in device.

bench/torch_stand_in/run --no-device bench/torch_accuracy.py peaks [NAME...]      the error at one shape
bench/torch_stand_in/run --no-device bench/torch_accuracy.py verdicts [NAME...]   the planned batch, at the capacity

Peaks leave out cuDNN's workspace on both sides, as memplan knows only a bound for it. Verdicts have it.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import memplan
import stand_in_kernels  # noqa: F401
import torch
import transformers as hf
from stand_ins import TORCH_LAUNCHER, StandInCard, add_cudnn_flag
from torch_runs import MODES, Dims, hard_order, loss_of, run_steps, without_values

SMALL = {"num_hidden_layers": 4}
LLAMA = {"hidden_size": 1024, "intermediate_size": 2816, "num_attention_heads": 16, "vocab_size": 32000, **SMALL}
TEXT_MODELS: dict[str, Callable[[], torch.nn.Module]] = {
    "gpt2": lambda: hf.GPT2LMHeadModel(hf.GPT2Config(n_layer=4, use_cache=False)),
    "llama": lambda: hf.LlamaForCausalLM(hf.LlamaConfig(**LLAMA, use_cache=False)),
    "distilbert": lambda: hf.DistilBertForSequenceClassification(hf.DistilBertConfig()),
    "qwen3": lambda: hf.Qwen3ForCausalLM(hf.Qwen3Config(**LLAMA, num_key_value_heads=4, head_dim=64)),
    "t5_encoder": lambda: hf.T5EncoderModel(hf.T5Config(num_layers=4)),
    "gpt_neox": lambda: hf.GPTNeoXForCausalLM(hf.GPTNeoXConfig(**LLAMA, use_cache=False)),
    "electra": lambda: hf.ElectraForMaskedLM(hf.ElectraConfig()),
    "roberta_eager": lambda: hf.RobertaForMaskedLM(
        hf.RobertaConfig(**SMALL, max_position_embeddings=514, attn_implementation="eager")
    ),
}
IMAGE_MODELS: dict[str, Callable[[], torch.nn.Module]] = {
    "resnet": lambda: hf.ResNetForImageClassification(hf.ResNetConfig(depths=[2, 2, 2, 2])),
    "convnext": lambda: hf.ConvNextForImageClassification(hf.ConvNextConfig(depths=[2, 2, 2, 2])),
    "dinov2": lambda: hf.Dinov2ForImageClassification(hf.Dinov2Config(**SMALL)),
    "mobilenet_v2": lambda: hf.MobileNetV2ForImageClassification(hf.MobileNetV2Config()),
    "poolformer": lambda: hf.PoolFormerForImageClassification(hf.PoolFormerConfig()),
    "segformer": lambda: hf.SegformerForSemanticSegmentation(hf.SegformerConfig()),
}
BUDGET = 8 << 30
RANDOM_SHAPES = 12


def build(name: str, device: str) -> torch.nn.Module:
    return without_values({**TEXT_MODELS, **IMAGE_MODELS}[name], device)


def inputs_of(name: str, dims: Dims, device: str) -> dict[str, torch.Tensor]:
    if name in IMAGE_MODELS:
        return {"pixel_values": torch.empty(dims["batch"], 3, dims["height"], dims["width"], device=device)}
    return {"input_ids": torch.ones(dims["batch"], dims["seq"], dtype=torch.long, device=device)}


def run_for_real(name: str, mode: str, shapes: list[Dims]) -> dict[str, int]:
    try:
        run_steps(build(name, "cuda"), mode, partial(inputs_of, name, device="cuda"), shapes)
    except torch.OutOfMemoryError:
        return {"failed": 1}
    return {"allocated": torch.cuda.max_memory_allocated(), "reserved": torch.cuda.max_memory_reserved()}


def on_stand_in(card: StandInCard, name: str, mode: str, shapes: list[Dims], **device: int) -> Any:
    command = [str(TORCH_LAUNCHER), __file__, "real", json.dumps([name, mode, shapes])]
    done = subprocess.run(command, env=card.torch_environment(**device), check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout)


def largest_shape(name: str, batch: int) -> Dims:
    return {"batch": batch, **({"height": 518, "width": 644} if name in IMAGE_MODELS else {"seq": 512})}


def compare_peaks(card: StandInCard, name: str, mode: str) -> bool:
    dims = largest_shape(name, 8)
    real = on_stand_in(card, name, mode, [dims] * (2 if "train" in MODES[mode] else 1), workspace=0)
    ours = memplan.simulate(
        build(name, "meta"),
        inputs_of(name, dims, "meta"),
        runs=[dims],
        workspace="none",
        keep_outputs=0,
        loss=loss_of,
        **MODES[mode],
    ).runs[0]
    errors = ours.peak_live_bytes / real["allocated"] - 1, ours.reserved_bytes / real["reserved"] - 1
    print(
        (
            f"| {name} | {mode} | {real['allocated'] >> 20:,} | {errors[0]:+.1%} | "
            f"{real['reserved'] >> 20:,} | {errors[1]:+.1%} |"
        ),
        flush=True,
    )
    return bool(abs(errors[0]) <= 0.05 and abs(errors[1]) <= 0.10)


def check_verdict(card: StandInCard, name: str, mode: str) -> bool:
    top = largest_shape(name, 2)
    ranges = {dimension: range(size // 4, size + 1) for dimension, size in top.items() if dimension != "batch"}
    options = {
        "dim": ranges,
        "gpu": card.gpu,
        "vram": BUDGET,
        "loss": loss_of,
        "retrace": False,
        "keep_outputs": 0,
        **MODES[mode],
    }
    plan = memplan.plan(build(name, "meta"), inputs_of(name, top, "meta"), **options)
    shapes = hard_order(plan.batch, ranges, RANDOM_SHAPES)
    real = on_stand_in(card, name, mode, shapes, capacity=BUDGET, context=plan.json["overhead"]["bytes"])
    print(
        (
            f"| {name} | {mode} | {plan.batch} | {'FAILED' if 'failed' in real else 'held'} | "
            f"{real.get('allocated', 0) >> 20:,} |"
        ),
        flush=True,
    )
    return "failed" not in real


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["peaks", "verdicts", "real"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--gpu", default="a100-80", help="the card that the stand-in plays")
    add_cudnn_flag(parser)
    options = parser.parse_args()
    if options.action == "real":
        print(json.dumps(run_for_real(*json.loads(options.names[0]))))
        return 0
    peaks, card = options.action == "peaks", StandInCard(options.gpu, options.cudnn)
    if not peaks:
        print(card.describe())
    print(
        "| model | mode | "
        + ("allocated MiB | error | reserved MiB | error |" if peaks else "batch | result | allocated MiB |")
    )
    modes = list(MODES) if peaks else ["inference", "mixed training"]
    results = [
        (compare_peaks if peaks else check_verdict)(card, name, mode)
        for name in options.names or [*TEXT_MODELS, *IMAGE_MODELS]
        for mode in modes
    ]
    print(f"{sum(results)} of {len(results)} meet the target")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
