"""What a trace says of the layers that cuDNN runs."""

import json

import memplan as package
import pytest
import torch


@pytest.fixture
def cudnn_calls(tmp_path):
    def calls(module, example, **options):
        package.plan(module, example, retrace=False, save_trace=tmp_path / "trace.json", **options)
        trace = json.loads((tmp_path / "trace.json").read_text())["traces"][0]
        events = [event for events in trace["pieces"][0]["passes"] for event in events if isinstance(event, dict)]
        found = [event for event in events if event["kind"] == "cudnn"]
        return [{**call, "sizes": [trace["formulas"][size][1] for size in call["sizes"]]} for call in found]

    return calls


def test_each_pass_of_a_convolution_is_recorded(cudnn_calls):
    module = torch.nn.Sequential(
        torch.nn.Conv2d(3, 8, 3, padding=2, dilation=2), torch.nn.ConvTranspose2d(8, 4, 2, stride=2, groups=2)
    )
    calls = cudnn_calls(module, torch.empty(2, 3, 16, 16), train=True, precision="amp")
    assert [(call["transposed"], call["pass"]) for call in calls] == [(0, 0), (1, 0), (1, 1), (1, 2), (0, 2)]
    assert [(call["groups"], call["stride"], call["dilation"]) for call in calls[:2]] == [(1, 1, 2), (2, 2, 1)]
    assert calls[2]["sizes"] == ["batch", 8, 16, 16, 8, 2, 2, 2, "batch", 4, 32, 32]
    assert {(call["dtype"], call["channels_last"]) for call in calls} == {("float16", 0)}


def test_weights_with_channels_last_decide_the_layout(cudnn_calls):
    (call,) = cudnn_calls(torch.nn.Conv2d(8, 8, 3).to(memory_format=torch.channels_last), torch.empty(2, 8, 16, 16))
    assert call["channels_last"] == 1


@pytest.mark.parametrize(("kind", "gates"), [(torch.nn.LSTM, 4), (torch.nn.GRU, 3), (torch.nn.RNN, 1)])
def test_a_recurrent_layer_is_one_call_of_any_length(cudnn_calls, kind, gates):
    module = kind(16, 32, num_layers=2, bidirectional=True, batch_first=True)
    options = {"train": True, "dim": {"seq": "2..500"}, "axes": {0: ["batch", "seq", 16]}}
    forward, backward = cudnn_calls(module, torch.empty(2, 9, 16), **options)
    assert (forward["gates"], forward["directions"], forward["layers"], forward["trains"]) == (gates, 2, 2, 1)
    assert forward["sizes"] == backward["sizes"] == ["seq", "batch", 16, 32]


def test_a_recurrent_layer_in_training_keeps_its_gates():
    plan = package.plan(torch.nn.LSTM(16, 32, num_layers=2), torch.empty(100, 1, 16), train=True, batch=10_000)
    # Five vectors of each step in each layer, and the output of the first.
    assert plan.json["live"]["tensors"][0]["bytes"] == 10_000 * 11 * 32 * 4
