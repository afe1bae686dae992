import subprocess
import sys

import memplan as package
import onnx
import pytest
from conftest import ROOT


def test_a_path_and_a_proto_give_the_commands_answer(memplan, zoo):
    answer = memplan.json(zoo / "bert.onnx", "--dim", "seq=1..512", "--vram", "8G")
    for model in (zoo / "bert.onnx", onnx.load(zoo / "bert.onnx", load_external_data=False)):
        plan = package.plan(model, dim={"seq": range(1, 513)}, vram="8G")
        assert (plan.max_batch, plan.live.bytes) == (answer["max_batch"], answer["live"]["bytes"])


def test_each_command_has_its_function(zoo):
    bert, ranges = zoo / "bert.onnx", {"dim": {"seq": "8..512:8"}}
    assert package.shapes(bert, at={"seq": 16}, **ranges).tensors["input_ids"].shape == [1, 16]
    assert package.simulate(bert, runs=[{"batch": 2, "seq": 9}]).runs[0].dims == {"batch": 2, "seq": 9}
    assert package.buckets(bert, buckets=2, vram="8G", **ranges).buckets[-1].dims == {"seq": 512}
    assert package.check(ROOT / "examples/jetson/memplan.toml").models[0].weights_bytes > 1_500_000


def test_a_misfit_is_a_result_and_a_mistake_is_an_exception(zoo, write_model):
    assert not package.plan(zoo / "bert.onnx", dim={"seq": 512}, vram="600M")
    with pytest.raises(package.BadInputError, match="has no range"):
        package.plan(zoo / "bert.onnx")
    with pytest.raises(package.UndecidedError, match="Lanes"):
        package.plan(write_model("g (float[1] x) => (float y) { y = custom.Lanes(x) }"))


def test_pytorch_stays_optional():
    script = "import sys, memplan; assert 'torch' not in sys.modules and 'onnx' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT / "python", check=True)
