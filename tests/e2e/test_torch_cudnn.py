"""What a trace says of the layers that cuDNN runs."""

from pathlib import Path
from typing import Any

import onnx
import pytest
import torch
from memplan.torch._describe import describe_module


def cudnn_calls(module: torch.nn.Module, example: torch.Tensor, path: Path, **options: Any) -> list[dict[str, Any]]:
    describe_module(module, example, path, options)
    nodes = [node for node in onnx.load(path).graph.node if node.op_type == "CudnnCall"]
    return [{item.name: onnx.helper.get_attribute_value(item) for item in node.attribute} for node in nodes]


def test_each_pass_of_a_convolution_is_recorded(tmp_path: Path) -> None:
    module = torch.nn.Sequential(
        torch.nn.Conv2d(3, 8, 3, padding=2, dilation=2), torch.nn.ConvTranspose2d(8, 4, 2, stride=2, groups=2)
    )
    calls = cudnn_calls(module, torch.empty(2, 3, 16, 16), tmp_path / "trace.onnx", train=True, precision="amp")
    assert [(call["transposed"], call["pass"]) for call in calls] == [(0, 0), (1, 0), (1, 1), (1, 2), (0, 2)]
    assert [(call["groups"], call["stride"], call["dilation"]) for call in calls[:2]] == [(1, 1, 2), (2, 2, 1)]
    assert b" ".join(calls[2]["sizes"]) == b"d0 8 16 16 8 2 2 2 d0 4 32 32"
    assert {(call["dtype"], call["channels_last"]) for call in calls} == {(b"float16", 0)}


def test_weights_with_channels_last_decide_the_layout(tmp_path: Path) -> None:
    module = torch.nn.Conv2d(8, 8, 3).to(memory_format=torch.channels_last)
    (call,) = cudnn_calls(module, torch.empty(2, 8, 16, 16), tmp_path / "trace.onnx")
    assert call["channels_last"] == 1


@pytest.mark.parametrize(("kind", "gates"), [(torch.nn.LSTM, 4), (torch.nn.GRU, 3), (torch.nn.RNN, 1)])
def test_a_recurrent_layer_is_one_call_of_any_length(tmp_path: Path, kind: Any, gates: int) -> None:
    module = kind(16, 32, num_layers=2, bidirectional=True, batch_first=True)
    options = {"train": True, "dim": {"seq": "2..500"}, "axes": {0: ["batch", "seq", 16]}}
    forward, backward = cudnn_calls(module, torch.empty(2, 9, 16), tmp_path / "trace.onnx", **options)
    assert (forward["gates"], forward["directions"], forward["layers"], forward["trains"]) == (gates, 2, 2, 1)
    assert forward["sizes"] == backward["sizes"] == [b"d1", b"d0", b"16", b"32"]


def test_a_recurrent_layer_in_training_keeps_its_gates(tmp_path: Path) -> None:
    path = tmp_path / "trace.onnx"
    describe_module(
        torch.nn.LSTM(16, 32, num_layers=2), torch.empty(100, 1, 16), path, {"train": True, "run": ["batch=100"]}
    )
    # Five vectors of each step in each layer, and the output of the first.
    assert f"(({11 * 32 * 4}) * d0)".encode() in [
        item.s for node in onnx.load(path).graph.node for item in node.attribute
    ]
