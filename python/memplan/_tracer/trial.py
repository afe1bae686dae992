"""Runs a job for real on the GPU, for `memplan validate`. The weights are zeros."""

import collections
from collections.abc import Iterable
from importlib import import_module
from typing import Any

import torch

from memplan._errors import BadInputError
from memplan._tracer import steps
from memplan._tracer.errors import summary
from memplan._tracer.inputs import BOXES, PREFIX, Input
from memplan._tracer.job import Job
from memplan._tracer.prepare import prepare
from memplan._tracer.quantized import features_of
from memplan._tracer.subject import Subject

Json = dict[str, Any]


def _bitsandbytes() -> Any:
    try:
        return import_module("bitsandbytes")
    except ImportError as error:
        raise BadInputError("a real run of this job needs bitsandbytes: pip install bitsandbytes") from error


def real_quantized(layer: Any, kind: str, *, twice: bool, device: str = "cuda") -> Any:
    layers, (outputs, inputs), dtype = _bitsandbytes().nn, features_of(layer), layer.weight.dtype
    zeros = torch.zeros(outputs, inputs, dtype=dtype)
    if kind == "nf4":
        made = layers.Linear4bit(inputs, outputs, False, dtype, twice, "nf4", device="meta")
        made.weight = layers.Params4bit(zeros, compress_statistics=twice, quant_type="nf4", module=made)
    else:
        made = layers.Linear8bitLt(inputs, outputs, False, has_fp16_weights=False, threshold=6.0, device="meta")
        made.weight = layers.Int8Params(zeros, requires_grad=False, has_fp16_weights=False)
    made = made.to(device)
    made.bias = layer.bias
    return made


def _optimizer(name: str, parameters: Iterable[torch.Tensor], *, fused: bool) -> Any:
    if name == "adafactor":
        return import_module("transformers").Adafactor(parameters)
    if "8bit" in name or "paged" in name:
        kinds = {"adamw-8bit": "AdamW8bit", "paged-adamw": "PagedAdamW32bit", "paged-adamw-8bit": "PagedAdamW8bit"}
        return getattr(_bitsandbytes().optim, kinds[name])(parameters)
    variants: dict[str, tuple[str, Json]] = {
        "amsgrad": ("adam", {"amsgrad": True}),
        "sgd-momentum": ("sgd", {"momentum": 0.9, "weight_decay": 1e-4}),
    }
    kind, options = variants.get(name, (name, {}))
    make = next(getattr(torch.optim, known) for known in dir(torch.optim) if known.lower() == kind and known != kind)
    return make(parameters, lr=1e-5, **options, **({"fused": True} if fused else {}))


class _Trial:
    def __init__(self, subject: Subject, job: Job, question: Json) -> None:
        self._subject, self._job, self._question = subject, job, question
        self._module: Any = None
        self._optimizer: Any = None
        self._kept: collections.deque[Any] = collections.deque(maxlen=question["kept_batches"])
        self._free_before, self._total = torch.cuda.mem_get_info()
        self._context = question["free_bytes"] - self._free_before if question["free_bytes"] else 0
        self._most = min(question["most_bytes"], self._free_before + self._context)

    def _outside_allocator(self) -> int:
        taken = self._free_before - torch.cuda.mem_get_info()[0] - torch.cuda.memory_reserved()
        return int(max(self._context, 0) + max(taken, 0))

    def reading(self, work: Any, *arguments: Any) -> Json:
        # Libraries load as they are used, so what is left for the allocator is set anew each time.
        share = (self._most - self._outside_allocator()) / self._total
        torch.cuda.set_per_process_memory_fraction(min(max(share, 0.0), 1.0))
        torch.cuda.reset_peak_memory_stats()
        failure: Json = {"out_of_memory": False, "error": ""}
        try:
            work(*arguments)
            torch.cuda.synchronize()
        except torch.OutOfMemoryError:
            failure["out_of_memory"] = True
        except BadInputError:
            raise
        except Exception as error:  # the module's code may raise anything
            return {"reserved": 0, "process": 0, "available": self._most, **failure, "error": summary(error)}
        reserved = torch.cuda.max_memory_reserved()
        figures = {"reserved": reserved, "allocated": torch.cuda.max_memory_allocated(), "available": self._most}
        return {**figures, "process": reserved + self._outside_allocator(), **failure}

    def load(self) -> None:
        self._module = module = prepare(self._subject, self._job, real_quantized)
        for tensor in (*module.parameters(), *module.buffers()):
            if tensor.is_meta:
                zeros = torch.zeros_like(tensor, device="cuda")
                is_parameter = isinstance(tensor, torch.nn.Parameter)
                torch.utils.swap_tensors(
                    tensor, torch.nn.Parameter(zeros, tensor.requires_grad) if is_parameter else zeros
                )
        torch.cuda.empty_cache()
        if self._job.train:
            trained = [weight for weight in module.parameters() if weight.requires_grad]
            self._optimizer = _optimizer(self._question["optimizer"], trained, fused=self._question["fused_optimizer"])

    def _make(self, item: Input, shape: list[int]) -> torch.Tensor:
        return item.sample(shape, self._job.dtype_of(item.dtype), padded=shape[:1] != [1]).cuda()

    def run(self, point: dict[str, int]) -> None:
        """The first step of a training job has no optimizer state yet, so two are made."""
        job, module = self._job, self._module
        sizes = {**point, BOXES: job.max_boxes, PREFIX: 1}
        for _ in range(2 if job.train and not self._optimizer.state else 1):
            arguments, keywords = self._subject.inputs.build(sizes, self._make, turns_images=False)
            with torch.set_grad_enabled(job.train), steps.autocast(module, job):
                if job.generate:
                    steps.generate(module, keywords, job, job.generate, computes=True)
                    return
                outputs = module(*arguments, **keywords)
                self._kept.append(outputs)
                loss = (self._subject.loss or steps.default_loss)(outputs) if job.train else None
            del outputs
            if loss is not None:
                loss.backward()
                self._optimizer.step()
                self._optimizer.zero_grad(set_to_none=not self._question["accumulates"])
            del arguments, keywords, loss


def run_trial(subject: Subject, job: Job, question: Json) -> Json:
    """A reading once it is loaded, and one after each run, up to the first that fails."""
    if not torch.cuda.is_available():
        raise BadInputError(f"PyTorch {torch.__version__} finds no GPU; install its CUDA build, or use --replay")
    trial = _Trial(subject, job, question)
    readings = [trial.reading(trial.load)]
    for point in question["points"]:
        if readings[-1]["out_of_memory"] or readings[-1]["error"]:
            break
        readings.append(trial.reading(trial.run, point))
    return {"readings": readings}
