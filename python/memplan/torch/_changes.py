"""The changes to a job that need a trace of their own before the engine can plan them."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import torch

from memplan.torch._trace import Job


@dataclass(frozen=True)
class Change:
    """One field is set. The engine reads the same fields from the trace, and plans each change that it finds there."""

    autocast: bool = False
    doubles_as_floats: bool = False
    fused_attention: bool = False
    checkpoints: bool = False
    sparse_embeddings: bool = False
    frozen: str = ""

    def attributes(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value}

    def label(self) -> str:
        return ", ".join(self.attributes())

    def applied_to(self, job: Job) -> Job:
        return replace(
            job,
            dtype=torch.float32 if self.doubles_as_floats else job.dtype,
            autocast=job.autocast or self.autocast,
            fuses_attention=job.fuses_attention or self.fused_attention,
            checkpoints=job.checkpoints or self.checkpoints,
            sparse_embeddings=job.sparse_embeddings or self.sparse_embeddings,
            frozen=[*job.frozen, self.frozen] if self.frozen else job.frozen,
        )


def changes_to(module: torch.nn.Module, job: Job) -> list[Change]:
    parameters = dict(module.named_parameters())
    sizes = {name: tensor.numel() * job.dtype_of(tensor).itemsize for name, tensor in parameters.items()}
    types = {job.dtype_of(tensor) for tensor in parameters.values()}
    changes = []
    if torch.float64 in types:
        changes.append(Change(doubles_as_floats=True))
    if torch.float32 in types and not job.autocast:
        changes.append(Change(autocast=True))
    if not job.fuses_attention:
        changes.append(Change(fused_attention=True))
    if not job.train:
        return changes
    if not job.checkpoints:
        changes.append(Change(checkpoints=True))
    trained = [name for name, tensor in parameters.items() if job.trains(name, tensor)]
    tables = {id(part.weight) for part in module.modules() if isinstance(part, torch.nn.Embedding) and not part.sparse}
    # A table that another layer shares gets a dense gradient from that layer.
    uses = [id(tensor) for _, tensor in module.named_parameters(remove_duplicate=False)]
    trains_a_table = any(id(parameters[name]) in tables for name in trained)
    if trains_a_table and not job.sparse_embeddings and all(uses.count(table) == 1 for table in tables):
        changes.append(Change(sparse_embeddings=True))
    largest = max(trained, key=sizes.__getitem__, default="")
    if len(trained) > 1 and 4 * sizes[largest] > sum(sizes.values()):
        changes.append(Change(frozen=largest))
    return changes
