"""Language-model jobs as users write them, in real CUDA PyTorch. It shares no code with the tracer."""

import os
import random
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import peft
import torch
import transformers as hf

Shape = tuple[int, int]  # batch and length


@dataclass(frozen=True)
class LanguageJob:
    model: str
    seq: int
    generate: int = 0
    cache: str | None = None
    sample: bool = False
    lora: int = 0
    quantize: str | None = None
    checkpointing: bool = False
    optimizer: str | None = None

    def options(self) -> dict[str, Any]:
        """As memplan.plan takes them."""
        named = ("generate", "cache", "lora", "quantize", "checkpointing", "optimizer")
        return {"train": not self.generate, **{key: getattr(self, key) for key in named if getattr(self, key)}}

    def __str__(self) -> str:
        flags = [key if value is True else f"{key} {value}" for key, value in self.options().items() if value]
        return f"{self.model} | {', '.join(flags + ['sampled'] * self.sample)}"


_WIDE = {"hidden_size": 2048, "num_attention_heads": 16, "num_hidden_layers": 6}
_GROUPED = {**_WIDE, "num_key_value_heads": 4, "intermediate_size": 8192}
_EXPERTS = {**_GROUPED, "num_hidden_layers": 3, "intermediate_size": 1024}
# Transformers' own architectures, with few layers so that a trial is quick.
CONFIGS: dict[str, tuple[str, dict[str, Any]]] = {
    "llama": ("llama", {**_GROUPED, "vocab_size": 128256, "tie_word_embeddings": True}),
    "qwen3": ("qwen3", _GROUPED),
    "mistral": ("mistral", {**_GROUPED, "sliding_window": 256}),
    "gemma2": ("gemma2", {"num_hidden_layers": 4, "sliding_window": 256}),
    "gemma3": ("gemma3_text", {"num_hidden_layers": 6, "sliding_window": 128}),
    "phi3": ("phi3", {"num_hidden_layers": 4}),
    "gpt2": ("gpt2", {}),
    "gpt_neox": ("gpt_neox", {**_WIDE, "intermediate_size": 8192}),
    "opt": ("opt", {}),
    "bloom": ("bloom", {"hidden_size": 1024, "n_head": 16, "n_layer": 6}),
    "falcon": ("falcon", {"num_hidden_layers": 2}),
    "mixtral": ("mixtral", _EXPERTS),
    "t5": ("t5", {"decoder_start_token_id": 0}),
    "bart": ("bart", {"encoder_layers": 3, "decoder_layers": 3}),
}


def on_meta(job: LanguageJob) -> Any:
    kind, fields = CONFIGS[job.model]
    config = hf.AutoConfig.for_model(kind, **fields)
    with torch.device("meta"):
        auto = hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM
        model = auto.from_config(config, dtype=torch.bfloat16)
    if job.sample:
        model.generation_config.update(do_sample=True, top_k=20, top_p=0.95, temperature=0.6)
    return model


def _quantize(model: Any, kind: str) -> None:
    """As from_pretrained does, with the weights left as they come."""
    settings = hf.BitsAndBytesConfig(
        load_in_4bit=kind == "nf4",
        load_in_8bit=kind == "int8",
        bnb_4bit_quant_type="nf4",
        bnb_4bit_compute_dtype="bfloat16",
    )
    kept = import_module("transformers.quantizers.base").get_keys_to_not_convert(model)
    import_module("transformers.integrations.bitsandbytes").replace_with_bnb_linear(model, kept, settings)
    for layer in model.modules():
        if type(layer).__module__.startswith("bitsandbytes"):
            data = torch.empty(layer.out_features, layer.in_features, dtype=torch.bfloat16)
            layer.weight = type(layer.weight)(data, requires_grad=False, **vars(layer.weight)).to("cuda")
    setattr(model, "is_loaded_in_4bit" if kind == "nf4" else "is_loaded_in_8bit", True)


def on_device(job: LanguageJob) -> Any:
    model = on_meta(job)
    if job.quantize:
        _quantize(model, job.quantize)
    if job.checkpointing:
        model.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
    if job.lora:
        model = peft.get_peft_model(model, peft.LoraConfig(r=job.lora, target_modules="all-linear"))
    for tensor in (*model.parameters(), *model.buffers()):
        if tensor.is_meta:
            real = torch.zeros_like(tensor, device="cuda")
            is_weight = isinstance(tensor, torch.nn.Parameter)
            torch.utils.swap_tensors(tensor, torch.nn.Parameter(real, tensor.requires_grad) if is_weight else real)
    torch.cuda.empty_cache()
    return model.train(not job.generate)


def _optimizer(job: LanguageJob, model: Any) -> Any:
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    if job.optimizer == "adamw-8bit":
        return import_module("bitsandbytes").optim.AdamW8bit(trained)
    return hf.Adafactor(trained) if job.optimizer == "adafactor" else torch.optim.AdamW(trained)


def padded_batch(shape: Shape, device: str) -> dict[str, torch.Tensor]:
    mask = torch.ones(shape, dtype=torch.long)
    mask[0, 0] = 0
    return {"input_ids": torch.ones(shape, dtype=torch.long).to(device), "attention_mask": mask.to(device)}


def run(job: LanguageJob, shapes: list[Shape], capacity: int | None = None) -> dict[str, int] | None:
    """Its peaks, or None where it runs out of memory. Outputs are dropped, as the Trainer drops them."""
    if capacity:
        os.environ["STAND_IN_CAPACITY"] = str(capacity)
    import_module("stand_in_kernels")
    try:
        model = on_device(job)
        weights = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        optimizer = None if job.generate else _optimizer(job, model)
        for shape in shapes:
            batch = padded_batch(shape, "cuda")
            if optimizer:
                model(**batch, labels=batch["input_ids"], use_cache=False).loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                continue
            steps = iter(range(job.generate, -1, -1))  # the stand-in cannot tell when to stop
            model._has_unfinished_sequences = lambda *_, steps=steps, **__: next(steps) > 0
            cache = {"cache_implementation": job.cache, "disable_compile": True} if job.cache else {}
            model.generate(**batch, max_new_tokens=job.generate, pad_token_id=0, **cache)
    except torch.OutOfMemoryError:
        return None
    return {
        "weights": weights,
        "allocated": torch.cuda.max_memory_allocated(),
        "reserved": torch.cuda.max_memory_reserved(),
    }


def hard_shapes(job: LanguageJob, batch: int, count: int) -> list[Shape]:
    """Lengths that grow, which strand the most memory; a short last batch; and then the largest twice."""
    lengths = sorted(random.Random(0).sample(range(job.seq // 4, job.seq), count))
    return [*((batch, length) for length in lengths), (max(batch * 2 // 3, 1), job.seq), *[(batch, job.seq)] * 2]
