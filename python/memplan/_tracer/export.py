"""An ONNX export, for a module that cannot be traced."""

import copy
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from memplan._tracer.inputs import BOXES, Input, Inputs, named_tensors
from memplan._tracer.subject import Subject

# The exporter's words where a number of the example's, which may be a size, becomes a constant.
_FREEZES_A_NUMBER = re.compile(r"Converting a tensor to a (Python (number|integer|index|list)|NumPy array)")


class _Flat(torch.nn.Module):
    def __init__(self, module: torch.nn.Module, inputs: Inputs) -> None:
        super().__init__()
        self.module, self.inputs = module, inputs

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        given = dict(zip(self.inputs.tensors(), tensors, strict=True))
        sizes = dict.fromkeys([*self.inputs.dimensions(), BOXES], 1)
        arguments, keywords = self.inputs.build(sizes, lambda item, _: given[item], turns_images=False)
        return tuple(tensor for _, tensor in named_tensors(self.module(*arguments, **keywords)))


@contextmanager
def _without_graph_dump() -> Iterator[None]:
    """On a failure, the exporter's C++ prints the whole graph to standard output."""
    sys.stdout.flush()
    kept, nowhere = os.dup(1), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)
        os.close(nowhere)


def _example(item: Input) -> torch.Tensor:
    if item.example is None:
        raise ValueError("that needs example inputs")
    return item.example


def write_export(subject: Subject, path: Path) -> None:
    module, tensors = subject.module, subject.inputs.tensors()
    if any(len(item.shape) != len(whole.shape) for item, whole in zip(tensors, subject.inputs.declared(), strict=True)):
        raise ValueError("an export takes no list of samples")
    # The copy shares the weights, and keeps the export from changing the module's mode or state.
    shared = {id(tensor): tensor for tensor in (*module.parameters(), *module.buffers())}
    with warnings.catch_warnings(record=True) as caught, torch.no_grad(), _without_graph_dump():
        warnings.simplefilter("always")
        torch.onnx.export(
            _Flat(copy.deepcopy(module, shared), subject.inputs).eval(),
            tuple(map(_example, tensors)),
            str(path),
            dynamo=False,
            input_names=[item.name for item in tensors],
            dynamic_axes={
                item.name: {axis: size for axis, size in enumerate(item.shape) if isinstance(size, str)}
                for item in tensors
            },
        )
    if frozen := next((each for each in caught if _FREEZES_A_NUMBER.match(str(each.message))), None):
        place = f"{os.path.basename(frozen.filename)}:{frozen.lineno}"
        raise ValueError(f"it would keep the example's number at {place}; slice by the tensor itself, or by its item()")
