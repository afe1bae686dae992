"""Runs a module on fake tensors with symbolic sizes."""

import contextlib
import copy
import fnmatch
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.source import ConstantSource
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils.checkpoint import checkpoint

from memplan._errors import BadInputError
from memplan.torch._as_cuda import AsCuda
from memplan.torch._inputs import Input, Inputs, named_tensors
from memplan.torch._recorder import Event, Recorder


@dataclass(frozen=True)
class Job:
    """The keywords that a trace applies itself."""

    train: bool = False
    dtype: torch.dtype | None = None
    autocast: bool = False
    fuses_attention: bool = True
    checkpoints: bool = False
    sparse_embeddings: bool = False
    frozen: list[str] = field(default_factory=list)
    loss: Callable[[Any], Any] | None = None

    def dtype_of(self, tensor: torch.Tensor) -> torch.dtype:
        return self.dtype if self.dtype and tensor.is_floating_point() else tensor.dtype

    def trains(self, name: str, tensor: torch.Tensor) -> bool:
        return tensor.requires_grad and not any(_matches(glob, name) for glob in self.frozen)


@dataclass(frozen=True)
class Trace:
    events: list[Event]
    symbols: dict[str, Any]  # by dimension; a number where the module's code fixed it

    def fixed_dimensions(self) -> list[str]:
        """Those that were to vary, and that the module's code tied to one size."""
        return [
            name for name, size in self.symbols.items() if isinstance(size, torch.SymInt) and size.node.expr.is_Number
        ]


def _matches(glob: str, name: str) -> bool:
    return any(fnmatch.fnmatchcase(name, form) for form in (glob, f"*.{glob}", f"{glob}.*", f"*.{glob}.*"))


def _fake_copy(module: torch.nn.Module, job: Job, mode: FakeTensorMode) -> torch.nn.Module:
    """No weight is read or copied, so the module may be on any device, `meta` included."""
    names = [name for name, _ in module.named_parameters()]
    if unused := [glob for glob in job.frozen if not any(_matches(glob, name) for name in names)]:
        raise BadInputError(f"freeze: {unused[0]!r} matches no parameter; the first is {names[:1]}")
    fakes: dict[int, Any] = {}
    with mode:
        for name, tensor in [*module.named_buffers(), *module.named_parameters()]:
            fake = torch.empty_strided(tensor.shape, tensor.stride(), dtype=job.dtype_of(tensor), device="cpu")
            trains = job.trains(name, tensor)
            fakes[id(tensor)] = torch.nn.Parameter(fake, trains) if isinstance(tensor, torch.nn.Parameter) else fake
    copied = copy.deepcopy(module, fakes).train(job.train)
    for part in copied.modules():
        if isinstance(part, torch.nn.Embedding) and job.sparse_embeddings:
            part.sparse = True
    if job.checkpoints:
        _checkpoint_layers(copied)
    return copied


def _checkpoint_layers(module: Any) -> None:
    if getattr(module, "supports_gradient_checkpointing", False):
        module.gradient_checkpointing_enable({"use_reentrant": False})
        return
    for child in module.children():
        if isinstance(module, torch.nn.ModuleList | torch.nn.Sequential) and any(True for _ in child.children()):
            child.forward = functools.partial(checkpoint, child.forward, use_reentrant=False)
        else:
            _checkpoint_layers(child)


def _groups_heads(module: torch.nn.Module) -> bool:
    """Transformers repeats grouped heads under a trace, but not for a real batch with no padding."""
    return any(getattr(part, "num_key_value_groups", 1) > 1 for part in module.modules())


def _default_loss(outputs: Any) -> torch.Tensor:
    """The module's own, or else one that holds as much as a cross entropy over every output."""
    if isinstance(outputs, Mapping) and outputs.get("loss") is not None:
        return outputs["loss"]
    tensors = [tensor for _, tensor in named_tensors(outputs) if tensor.requires_grad]
    if not tensors:
        raise BadInputError("train: no output needs a gradient; freeze less, or pass loss=")
    return torch.stack([tensor.float().log_softmax(-1).mean() for tensor in tensors]).sum()


class _Tracer:
    def __init__(self, module: torch.nn.Module, job: Job) -> None:
        self.job = job
        self.shapes = ShapeEnv(duck_shape=False)
        self.mode = FakeTensorMode(shape_env=self.shapes, allow_non_fake_inputs=True)
        self.module = _fake_copy(module, job, self.mode)
        self.recorder = Recorder()
        self.numbers: dict[int, int] = {}  # of the parameters
        self.declare_parameters()
        for name, part in self.module.named_modules():
            part.register_forward_pre_hook(lambda *_, name=name: self.recorder.modules.append(name or "(the module)"))
            part.register_forward_hook(self.leave_module, always_call=True)

    def leave_module(self, *_: object) -> None:
        self.recorder.modules.pop()

    def declare_parameters(self) -> None:
        sparse = {id(part.weight) for part in self.module.modules() if getattr(part, "sparse", False) is True}
        for name, tensor in [*self.module.named_parameters(), *self.module.named_buffers()]:
            self.recorder.ignore(tensor)
            self.numbers[id(tensor)] = len(self.numbers)
            trains = self.job.train and tensor.requires_grad
            facts = {
                "bytes": tensor.numel() * tensor.element_size(),
                "trainable": int(trains),
                "sparse": int(id(tensor) in sparse),
            }
            self.recorder.events.append(Event("Parameter", None, {"name": name, "dtype": str(tensor.dtype), **facts}))
            if trains:
                tensor.register_post_accumulate_grad_hook(self.hand_over_gradient)

    def hand_over_gradient(self, parameter: torch.Tensor, sparse: torch.Tensor | None = None) -> None:
        """The engine decides how long it stays."""
        gradient = parameter.grad if sparse is None else sparse
        if gradient is not None:
            self.recorder.refer("Gradient", gradient, parameter=self.numbers[id(parameter)])
        parameter.grad = None

    def run(self, inputs: Inputs, sizes: Mapping[str, int], varying: list[str]) -> Trace:
        job, recorder = self.job, self.recorder
        symbols: dict[str, Any] = dict(sizes)
        for name in varying:
            symbol = self.shapes.create_symbol(
                sizes[name], ConstantSource(f"d{varying.index(name)}"), DimDynamic.DYNAMIC
            )
            symbols[name] = self.shapes.create_symintnode(symbol, hint=sizes[name])

        def make(item: Input) -> torch.Tensor:
            shape = [symbols[size] if isinstance(size, str) else size for size in item.shape]
            return torch.empty(shape, dtype=job.dtype_of(item.example), device="cpu")

        as_cuda = AsCuda(
            autocast=job.autocast,
            fuses_attention=job.fuses_attention,
            groups_heads=_groups_heads(self.module),
            on_sparse_gradient=self.hand_over_gradient,
            on_cudnn_call=recorder.call_cudnn,
        )
        with contextlib.ExitStack() as stack:
            for context in (
                enable_python_dispatcher(),
                self.mode,
                recorder,
                as_cuda,
                torch.set_grad_enabled(job.train),
                torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
            ):
                stack.enter_context(context)
            arguments, keywords = inputs.build(make)
            outputs = self.module(*arguments, **keywords)
            for name, tensor in named_tensors(outputs):
                recorder.refer("Output", tensor, name=name)
            recorder.modules = ["(the loss)"]
            loss = (job.loss or _default_loss)(outputs) if job.train else None
            as_cuda.end_autocast_block()
            if loss is not None:
                recorder.modules = ["(autograd)"]
                recorder.events.append(Event("Backward"))
                torch.autograd.backward(loss)
            return Trace(list(recorder.events), symbols)


def trace(module: torch.nn.Module, inputs: Inputs, job: Job, sizes: Mapping[str, int], varying: list[str]) -> Trace:
    """Branches on sizes go as they do at `sizes`. Raises whatever the module's code does."""
    return _Tracer(module, job).run(inputs, sizes, varying)
