#!/usr/bin/env python3
"""Holds `memplan.plan(module)` against real CUDA PyTorch on the stand-in device.

bench/torch_stand_in/run --no-device bench/torch_accuracy.py peaks [NAME...]      the error at one shape
bench/torch_stand_in/run --no-device bench/torch_accuracy.py verdicts [NAME...]   the planned batch, at the capacity
"""

import gc
import json
import os
import random
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import memplan
import stand_in_kernels  # noqa: F401
import torch
import transformers as hf

Dims = dict[str, int]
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
MODES: dict[str, Any] = {
    "inference": {},
    "autocast": {"precision": "amp"},
    "training": {"train": True},
    "mixed training": {"train": True, "precision": "amp"},
}
BUDGET = 8 << 30


def build(name: str, device: str) -> torch.nn.Module:
    with torch.device("meta"):
        module = {**TEXT_MODELS, **IMAGE_MODELS}[name]()
    module.to_empty(device=device).tie_weights()
    return module


def inputs_of(name: str, dims: Dims, device: str) -> dict[str, torch.Tensor]:
    if name in IMAGE_MODELS:
        return {"pixel_values": torch.empty(dims["batch"], 3, dims["height"], dims["width"], device=device)}
    return {"input_ids": torch.ones(dims["batch"], dims["seq"], dtype=torch.long, device=device)}


def loss_of(outputs: Any) -> torch.Tensor:
    return outputs[0].log_softmax(-1).mean()


def run_for_real(name: str, mode: str, shapes: list[Dims]) -> dict[str, int]:
    trains = "train" in MODES[mode]
    module = build(name, "cuda").train(trains)
    gc.collect()
    optimizer = torch.optim.AdamW(module.parameters())
    try:
        for dims in shapes:
            batch = inputs_of(name, dims, "cuda")
            with torch.set_grad_enabled(trains), torch.autocast("cuda", enabled="precision" in MODES[mode]):
                outputs = module(**batch)
                loss = loss_of(outputs) if trains else None
            if loss is not None:
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
            del batch, outputs, loss
    except torch.OutOfMemoryError:
        return {"failed": 1}
    return {"allocated": torch.cuda.max_memory_allocated(), "reserved": torch.cuda.max_memory_reserved()}


def on_stand_in(name: str, mode: str, shapes: list[Dims], **device: int) -> Any:
    settings = {f"STAND_IN_{key.upper()}": str(value) for key, value in {"descending": 1, **device}.items()}
    command = [
        str(Path(__file__).with_name("torch_stand_in") / "run"),
        __file__,
        "real",
        json.dumps([name, mode, shapes]),
    ]
    return json.loads(
        subprocess.run(command, env={**os.environ, **settings}, check=True, stdout=subprocess.PIPE).stdout
    )


def largest_shape(name: str, batch: int) -> Dims:
    return {"batch": batch, **({"height": 518, "width": 644} if name in IMAGE_MODELS else {"seq": 512})}


def compare_peaks(name: str, mode: str) -> bool:
    dims = largest_shape(name, 8)
    real = on_stand_in(name, mode, [dims] * (2 if "train" in MODES[mode] else 1))
    ours = memplan.simulate(
        build(name, "meta"), inputs_of(name, dims, "meta"), runs=[dims], loss=loss_of, **MODES[mode]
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


def check_verdict(name: str, mode: str) -> bool:
    top = largest_shape(name, 2)
    ranges = {dimension: range(size // 4, size + 1) for dimension, size in top.items() if dimension != "batch"}
    plan = memplan.plan(
        build(name, "meta"), inputs_of(name, top, "meta"), dim=ranges, vram=BUDGET, loss=loss_of, **MODES[mode]
    )
    draw = random.Random(0)
    shapes = [{"batch": plan.batch, **{key: draw.choice(sizes) for key, sizes in ranges.items()}} for _ in range(12)]
    shapes = [
        *sorted(shapes[:6], key=lambda dims: list(dims.values())),
        *shapes[6:],
        *[largest_shape(name, plan.batch)] * 2,
    ]
    overhead = plan.json["overhead"]
    real = on_stand_in(
        name, mode, shapes, capacity=BUDGET, context=overhead["context_bytes"] + overhead["workspace_bytes"]
    )
    print(
        (
            f"| {name} | {mode} | {plan.batch} | {'FAILED' if 'failed' in real else 'held'} | "
            f"{real.get('allocated', 0) >> 20:,} |"
        ),
        flush=True,
    )
    return "failed" not in real


def main() -> int:
    action, *names = sys.argv[1:] or [""]
    if action == "real":
        print(json.dumps(run_for_real(*json.loads(names[0]))))
        return 0
    if action not in ("peaks", "verdicts"):
        print(__doc__, file=sys.stderr)
        return 2
    peaks = action == "peaks"
    print(
        "| model | mode | "
        + ("allocated MiB | error | reserved MiB | error |" if peaks else "batch | result | allocated MiB |")
    )
    modes = list(MODES) if peaks else ["inference", "mixed training"]
    results = [
        (compare_peaks if peaks else check_verdict)(name, mode)
        for name in names or [*TEXT_MODELS, *IMAGE_MODELS]
        for mode in modes
    ]
    print(f"{sum(results)} of {len(results)} meet the target")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
