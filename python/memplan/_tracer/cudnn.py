"""The layers that CUDA PyTorch hands to cuDNN, described so that the engine can bound their workspace."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._prims_common import suggest_memory_format

from memplan._tracer.packed import by_step, is_packing

OnCudnnCall = Callable[[dict[str, Any]], None]

_FORWARD, _BACKWARD_DATA, _BACKWARD_WEIGHTS = range(3)
# For each cell: its gates, and the vectors of each step that cuDNN keeps for the backward pass.
_CELLS = {"lstm": (4, 5), "gru": (3, 6), "rnn_tanh": (1, 1), "rnn_relu": (1, 1)}


def _type_name(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def convolution_calls(op: str, args: Sequence[Any], result: Any) -> list[dict[str, Any]]:
    """The attributes of a CudnnCall for each pass that this operator of the dispatcher runs."""
    if op in ("convolution", "_convolution"):
        image, weight, output, settings, passes = args[0], args[1], result, args[3:9], [_FORWARD]
    elif op == "convolution_backward":
        output, image, weight, settings, wanted = args[0], args[1], args[2], args[4:10], args[10]
        passes = [_BACKWARD_DATA] * wanted[0] + [_BACKWARD_WEIGHTS] * wanted[1]
    else:
        return []
    stride, _, dilation, transposed, _, groups = settings
    layer = {
        "dtype": _type_name(image),
        "sizes": [*image.shape, *weight.shape, *output.shape],
        "groups": int(groups),
        "stride": max(map(int, stride)),
        "dilation": max(map(int, dilation)),
        "transposed": int(transposed),
        "channels_last": int(any(suggest_memory_format(x) != torch.contiguous_format for x in (image, weight))),
    }
    return [{**layer, "pass": each} for each in passes]


class _RecurrentLayer(torch.autograd.Function):
    """One kernel for all steps and layers. Under a trace it would be a loop, which fixes the sequence's length."""

    @staticmethod
    def forward(
        context: Any,
        layer: dict[str, Any],
        report: OnCudnnCall,
        kept_per_step: int,
        sequence: torch.Tensor,
        *states_and_weights: torch.Tensor,
    ) -> tuple[torch.Tensor, ...]:
        dense = sequence.contiguous()
        states = [tensor for tensor in states_and_weights if tensor.ndim == 3]
        output = dense.new_empty((*dense.shape[:2], layer["directions"] * states[0].shape[2]))
        last_states = [state.new_empty(state.shape) for state in states]
        kept = dense.new_empty((*dense.shape[:2], kept_per_step))
        report({**layer, "pass": _FORWARD})
        context.layer, context.report = layer, report
        context.save_for_backward(output, kept, sequence, *states_and_weights)
        return output, *last_states

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor, *_: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        operands = context.saved_tensors[2:]
        copies = operands[0].contiguous(), gradient.contiguous()
        gradients = [operand.new_empty(operand.shape) for operand in operands]
        context.report({**context.layer, "pass": _BACKWARD_DATA})
        del copies
        return None, None, None, *gradients


def is_recurrent_layer(name: str, args: Sequence[Any]) -> bool:
    return name in _CELLS and len(args) == 9 and (isinstance(args[3], bool) or is_packing(args[1]))


def run_recurrent_layer(name: str, args: Sequence[Any], report: OnCudnnCall) -> tuple[torch.Tensor, ...]:
    if is_packing(args[1]):
        output, *last_states = run_recurrent_layer(name, (by_step(*args[:2]), *args[2:], False), report)
        return output.flatten(0, 1), *last_states
    sequence, state, weights, _, layers, _, trains, bidirectional, batch_first = args
    states = list(state) if name == "lstm" else [state]
    sequence = sequence.transpose(0, 1) if batch_first else sequence
    gates, kept_vectors = _CELLS[name]
    hidden, directions = states[-1].shape[2], 2 if bidirectional else 1
    layer = {
        "dtype": _type_name(sequence),
        "sizes": [*sequence.shape, hidden],
        "gates": gates,
        "directions": directions,
        "layers": layers,
        "trains": int(trains),
    }
    # The output of each layer but the last is kept as well.
    kept_per_step = (layers * (kept_vectors + 1) - 1) * directions * hidden if trains else 0
    output, *last_states = _RecurrentLayer.apply(layer, report, kept_per_step, sequence, *states, *weights)
    return output.transpose(0, 1) if batch_first else output, *last_states
