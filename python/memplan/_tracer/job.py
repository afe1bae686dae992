from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


@dataclass(frozen=True)
class Job:
    """The part of a job that changes what the module does. The engine's TracedJob has the same fields."""

    train: bool = False
    precision: str = ""
    autocast: bool = False
    math_attention: bool = False
    checkpointing: bool = False
    sparse_embeddings: bool = False
    freeze: tuple[str, ...] = ()
    lora: int = 0
    quantize: str = ""
    generate: int = 0
    static_cache: bool = False
    max_boxes: int = 100

    @classmethod
    def from_json(cls, json: Mapping[str, Any]) -> "Job":
        return cls(**{**json, "freeze": tuple(json["freeze"])})

    def dtype_of(self, dtype: torch.dtype) -> torch.dtype:
        return _DTYPES[self.precision] if self.precision and dtype.is_floating_point else dtype
