"""The PyTorch side of card_check.py, which starts it with the name of a function and its arguments in JSON."""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import memplan
import torch
import transformers as hf
from torch_runs import MODES, Dims, hard_order, loss_of, run_steps, without_values

RANDOM_SHAPES = 4


@dataclass(frozen=True)
class Input:
    name: str
    axes: tuple[str | int, ...]
    ranges: dict[str, range]
    dtype: torch.dtype = torch.float32

    def at(self, device: str, dims: Dims) -> dict[str, torch.Tensor]:
        shape = [dims[axis] if isinstance(axis, str) else axis for axis in self.axes]
        return {self.name: torch.ones(shape, dtype=self.dtype, device=device)}


IMAGES = Input("pixel_values", ("batch", 3, "height", "width"), dict.fromkeys(("height", "width"), range(450, 1001)))
TOKENS = Input("input_ids", ("batch", "seq"), {"seq": range(2, 513)}, torch.long)
SOUND = Input("input_values", ("batch", "samples"), {"samples": range(16_000, 480_001)})
# The zoo's architectures, from Transformers alone.
MODELS: dict[str, tuple[Callable[[], torch.nn.Module], Input]] = {
    "resnet50": (lambda: hf.ResNetForImageClassification(hf.ResNetConfig()), IMAGES),
    "detr": (
        lambda: hf.DetrForObjectDetection(hf.DetrConfig(backbone_config=hf.ResNetConfig(out_features=["stage4"]))),
        IMAGES,
    ),
    "swin": (lambda: hf.SwinModel(hf.SwinConfig()), IMAGES),
    "bert": (lambda: hf.BertModel(hf.BertConfig()), TOKENS),
    "gpt2_kv": (lambda: hf.GPT2LMHeadModel(hf.GPT2Config(n_layer=2)), TOKENS),
    "wav2vec2": (lambda: hf.Wav2Vec2ForCTC(hf.Wav2Vec2Config(num_hidden_layers=4)), SOUND),
}


def plan(name: str, mode: str, gpu: str, budget: int) -> list[dict[str, int]]:
    """As configured, and tuned."""
    make, given = MODELS[name]
    example = given.at("meta", {"batch": 2, **{key: sizes[-1] for key, sizes in given.ranges.items()}})
    axes = {given.name: [axis if isinstance(axis, str) else None for axis in given.axes]}
    options: Any = {"dim": given.ranges, "gpu": gpu, "vram": budget, "keep_outputs": 0, **MODES[mode]}
    options |= {"model": without_values(make, "meta"), "example_inputs": example, "axes": axes}
    options |= {"loss": loss_of, "retrace": False}
    plans = [memplan.plan(tuned=tuned, **options) for tuned in (False, True)]
    return [{"batch": each.max_batch or 0, "planned": each.total_bytes or 0} for each in plans]


def run(name: str, mode: str, batch: int, budget: int, free_before: int) -> dict[str, Any]:
    """`free_before` is what the device had free before this process, whose context counts too."""
    if "STAND_IN_ENVELOPE" in os.environ:
        import_module("stand_in_kernels")
    make, given = MODELS[name]

    def outside_allocator() -> int:
        return int(free_before - torch.cuda.mem_get_info()[0] - torch.cuda.memory_reserved())

    def next_inputs(dims: Dims) -> dict[str, torch.Tensor]:
        """Libraries load as they are used, so what the budget leaves for the allocator is set anew for each step."""
        share = (budget - outside_allocator()) / torch.cuda.mem_get_info()[1]
        torch.cuda.set_per_process_memory_fraction(min(max(share, 0.0), 1.0))
        return given.at("cuda", dims)

    result = "held"
    try:
        module = without_values(make, "cuda")
        # Memory that was never written may hold an index that is out of range.
        for tensor in (*module.parameters(), *module.buffers()):
            tensor.data.zero_()
        run_steps(module, mode, next_inputs, hard_order(batch, given.ranges, RANDOM_SHAPES))
        torch.cuda.synchronize()
    except torch.OutOfMemoryError:
        result = "out of memory"
    return {"measured": torch.cuda.max_memory_reserved() + outside_allocator(), "result": result}


if __name__ == "__main__":
    actions: dict[str, Callable[..., object]] = {"plan": plan, "run": run}
    print(json.dumps(actions[sys.argv[1]](*json.loads(sys.argv[2]))))
