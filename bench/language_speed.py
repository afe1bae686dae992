#!/usr/bin/env python3
"""Time and memory of a language model's plan, beside PyTorch's MemTracker and Accelerate's estimate, in one run."""

import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import MEMPLAN, measure

LLAMA = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "dtype": "bfloat16", "vocab_size": 128256}
LLAMA |= {"num_key_value_heads": 8, "max_position_embeddings": 8192}
SIZES = {
    "8B": {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32, "num_attention_heads": 32},
    "70B": {"hidden_size": 8192, "intermediate_size": 28672, "num_hidden_layers": 80, "num_attention_heads": 64},
}
LORA = ["--train", "--lora", "16", "--checkpointing", "--dim", "seq=1..2048"]
# The work of `accelerate estimate-memory`, which itself takes only a name on the Hub.
ACCELERATE = """import sys, accelerate, transformers as hf
with accelerate.init_empty_weights():
    model = hf.AutoModelForCausalLM.from_config(hf.AutoConfig.from_pretrained(sys.argv[1]))
print(accelerate.utils.calculate_maximum_sizes(model)[0])"""
# One step at one shape, with no LoRA: it cannot track frozen weights.
MEM_TRACKER = """import copy, sys, torch, transformers as hf
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed._tools.mem_tracker import MemTracker
with torch.device("meta"):
    model = hf.AutoModelForCausalLM.from_config(hf.AutoConfig.from_pretrained(sys.argv[1]))
    model.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
with FakeTensorMode(allow_non_fake_inputs=True):
    fakes = {id(x): torch.empty(x.shape, dtype=x.dtype) for x in (*model.parameters(), *model.buffers())}
    fakes |= {id(x): torch.nn.Parameter(fakes[id(x)], x.requires_grad) for x in model.parameters()}
    model, tokens, tracker = copy.deepcopy(model, fakes).train(), torch.ones(2, 2048, dtype=torch.long), MemTracker()
    tracker.track_external(model)
    with tracker:
        model(tokens, labels=tokens, use_cache=False).loss.backward()
print(tracker.get_tracker_snapshot("peak"))"""


def main() -> None:
    os.environ["MEMPLAN_PYTHON"] = sys.executable
    for name, sizes in SIZES.items():
        with TemporaryDirectory() as folder:
            Path(folder, "config.json").write_text(json.dumps(LLAMA | sizes))
            trace, card = Path(folder, "trace.json"), ["--gpu", "l40s" if name == "8B" else "b200"]
            gate = Path(folder, "memplan.toml")
            gate.write_text(f'[device]\ngpu = "{card[1]}"\n[[model]]\npath = "trace.json"\nbatch = 2\n')
            costs = {"plan": measure(MEMPLAN, folder, *LORA, *card, "--save-trace", trace, repeats=1)}
            costs["from its trace"] = measure(MEMPLAN, trace, *card, repeats=1)
            costs["check of its trace"] = measure(MEMPLAN, "check", gate, repeats=1)
            for peer, code in (("Accelerate", ACCELERATE), ("MemTracker", MEM_TRACKER))[: 2 * (name == "8B")]:
                cost = measure(sys.executable, "-c", code, folder, repeats=1)
                costs |= {peer if cost.output else f"{peer}, which fails": cost}
        for title, cost in costs.items():
            print(f"| {name} | {title} | {cost} |", flush=True)


if __name__ == "__main__":
    main()
