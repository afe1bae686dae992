"""The changes to a job that need a trace of their own before the engine can plan them."""

from dataclasses import replace

import torch

from memplan.torch._trace import Job


def changed_jobs(module: torch.nn.Module, job: Job) -> dict[str, Job]:
    """By the engine's flags for each."""
    parameters = dict(module.named_parameters())
    sizes = {name: tensor.numel() * job.dtype_of(tensor).itemsize for name, tensor in parameters.items()}
    types = {job.dtype_of(tensor) for tensor in parameters.values()}
    jobs = {}
    if torch.float64 in types:
        jobs["--precision fp32"] = replace(job, dtype=torch.float32)
    if torch.float32 in types and not job.autocast:
        jobs["--precision amp"] = replace(job, autocast=True)
    if not job.fuses_attention:
        jobs["--attention fused"] = replace(job, fuses_attention=True)
    if not job.train:
        return jobs
    if not job.checkpoints:
        jobs["--checkpointing"] = replace(job, checkpoints=True)
    trained = [name for name, tensor in parameters.items() if job.trains(name, tensor)]
    tables = {id(part.weight) for part in module.modules() if isinstance(part, torch.nn.Embedding) and not part.sparse}
    # A table that another layer shares gets a dense gradient from that layer.
    uses = [id(tensor) for _, tensor in module.named_parameters(remove_duplicate=False)]
    trains_a_table = any(id(parameters[name]) in tables for name in trained)
    if trains_a_table and not job.sparse_embeddings and all(uses.count(table) == 1 for table in tables):
        jobs["--sparse-embeddings"] = replace(job, sparse_embeddings=True)
    largest = max(trained, key=sizes.__getitem__, default="")
    if len(trained) > 1 and 4 * sizes[largest] > sum(sizes.values()):
        jobs[f"--freeze {largest}"] = replace(job, frozen=[*job.frozen, largest])
    return jobs
