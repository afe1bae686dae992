"""What a config does in the tool that reads it."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
import onnx
import onnxruntime
import pytest
from conftest import Memplan

WriteModel = Callable[..., Path]
RELU = "g (float[batch, n] x) => (float[batch, n] y) { y = Relu(x) }"
# With n in the middle of 1..1000, it needs far more than at either end.
HUMP = """g (float[batch, n] x) => (float[batch, n] y) {
    shape = Shape(x)
    ends = Constant<value = int64[2] {0, 1001}>()
    gap = Sub(ends, shape)
    rest = Abs(gap)
    column = Constant<value = int64[1] {1}>()
    length = Gather(rest, column)
    wide = Concat<axis = 0>(shape, length)
    big = ConstantOfShape(wide)
    last = Constant<value = int64[1] {2}>()
    most = ReduceMax<keepdims = 0>(big, last)
    y = Add(x, most)
}"""
ENGINE = ["--runtime", "tensorrt", "--vram", "2G"]


def shapes_of(command: str) -> dict[str, list[int]]:
    words = [word for word in shlex.split(command) if "Shapes=" in word]
    return {word[2:5]: [int(size) for size in word.rpartition(":")[2].split("x")] for word in words}


def triton_config(memplan: Memplan, *arguments: object) -> Any:
    from google.protobuf import text_format
    from tritonclient.grpc.model_config_pb2 import ModelConfig

    return text_format.Parse(memplan(*arguments, "--emit", "triton").stdout, ModelConfig())


def model_beside(processor: Any, write_model: WriteModel) -> Path:
    model = write_model("g (float[batch, 3, height, width] x) => (float[a, b, c, d] y) { y = GlobalMaxPool(x) }")
    processor.save_pretrained(model.parent)
    return model


def pixels(processor: Any) -> Any:
    image = numpy.random.default_rng(0).integers(256, size=(640, 480, 3), dtype="uint8")
    return numpy.asarray(processor(image)["pixel_values"][0])


def is_padded(padded: Any, own: Any, side: int) -> bool:
    return bool(padded.shape == (3, side, side) and numpy.array_equal(padded[:, : own.shape[1], : own.shape[2]], own))


PADDING_FAMILIES = """Bit Blip CLIP Chameleon ChineseCLIP ConditionalDetr DeformableDetr DeiT Detr GroundingDino Levit
    Mask2Former MaskFormer MobileNetV1 OwlViT PPChart2Table PoolFormer Pvt RTDetr Sam Siglip ViT Yolos"""


@pytest.mark.parametrize("family", PADDING_FAMILIES.split())
def test_an_image_processor_keeps_its_resizing_and_pads(memplan: Memplan, write_model: WriteModel, family: str) -> None:
    import transformers

    processor = getattr(transformers, f"{family}ImageProcessorPil")
    model = model_beside(processor(), write_model)
    done = memplan(model, "--res", "1088", "--batch", 1, "--emit", "huggingface")
    assert "PadToBucket" not in done.stderr
    assert is_padded(pixels(processor(**json.loads(done.stdout))), pixels(processor()), 1088)


@pytest.mark.parametrize("family", ["Beit", "ConvNext", "Donut", "DPT", "MobileNetV2", "Vilt", "Swin2SR", "Llava"])
def test_a_processor_that_would_not_pad_is_refused_with_a_remedy_that_does(
    memplan: Memplan, write_model: WriteModel, tmp_path: Path, family: str
) -> None:
    import torch
    import transformers
    from memplan.torch import PadToBucket

    processor = getattr(transformers, f"{family}ImageProcessorPil")()
    command = [model_beside(processor, write_model), "--res", "2560", "--batch", 1, "--emit"]
    assert f"'{family}' does not pad" in memplan(*command, "huggingface", status=2).stderr
    (tmp_path / "plan.json").write_text(memplan(*command, "torch").stdout)
    own = pixels(processor)
    assert is_padded(PadToBucket(tmp_path / "plan.json")([torch.tensor(own)])[0].numpy(), own, 2560)


def test_a_resize_rule_needs_no_sizes(memplan: Memplan, zoo: Path) -> None:
    from transformers import DetrImageProcessorPil

    command = [zoo / "resnet50.onnx", "--resize", "shortest=800,longest=1333", "--batch", 1]
    assert memplan.json(*command)["live"]["at"] == {"batch": 1, "height": 1333, "width": 1333}
    processor = DetrImageProcessorPil(**json.loads(memplan(*command, "--emit", "huggingface").stdout))
    mask = processor(numpy.zeros((640, 480, 3), "uint8"))["pixel_mask"][0]
    assert (mask.shape, mask[:, 0].sum(), mask[0].sum()) == ((1333, 1333), 1066, 800)
    assert "up to 1333x1333, beyond" in memplan(*command, "--res", "450..1000", status=2).stderr
    assert "add longest=" in memplan(zoo / "resnet50.onnx", "--resize", "shortest=256", status=2).stderr


@pytest.mark.parametrize(("tool", "flag"), [("trtexec", "--stronglyTyped"), ("polygraphy", "--strongly-typed")])
def test_an_engine_is_built_from_the_converted_model(
    memplan: Memplan, write_model: WriteModel, tool: str, flag: str
) -> None:
    model = write_model("g (float[batch, n] x) => (float[batch, n] y) { a = Relu(x)\n y = Max(a, x) }", name="a b.onnx")
    converted = model.with_suffix(".fp16.onnx")
    flags = ["--dim", "n=1..100000", *ENGINE, "--emit", tool]
    conversion, build = memplan(model, *flags, "--precision", "fp16").stdout.split("&&\n")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run(["bash", "-c", conversion], env={**os.environ, "PATH": path}, check=True)
    assert [node.op_type for node in onnx.load(converted).graph.node] == ["Relu", "Max"]
    assert flag in shlex.split(build)
    assert memplan(converted, *flags).stdout == build.replace("a b.plan", "a b.fp16.plan")
    assert "export the model in bf16" in memplan(model, *flags, "--precision", "bf16", status=2).stderr


def test_polygraphy_keeps_the_types_of_a_half_precision_file(memplan: Memplan, write_model: WriteModel) -> None:
    from polygraphy.tools.convert import Convert

    command = [write_model(RELU.replace("float", "float16")), "--dim", "n=1..8", *ENGINE, "--emit"]
    words = shlex.split(memplan(*command, "polygraphy").stdout.replace("\\\n", ""))
    assert Convert().setup_parser().parse_args(words[2:]).strongly_typed
    assert json.loads(memplan(*command, "ort-tensorrt").stdout)["providers"][0][1]["trt_fp16_enable"] == "True"


@pytest.mark.parametrize("sizes", [["--dim", "n=1..10,990..1000"], ["--sizes", "ends.csv"]])
def test_a_profile_is_planned_between_its_ends(
    memplan: Memplan, write_model: WriteModel, tmp_path: Path, sizes: list[str]
) -> None:
    model = write_model(HUMP)
    (tmp_path / "ends.csv").write_text("length\n1\n1000\n")
    batch = memplan.json(model, "--dim", "n=1..1000", *ENGINE)["max_batch"]
    assert memplan.json(model, *sizes, *ENGINE, cwd=tmp_path)["max_batch"] > 10 * batch
    shapes = shapes_of(memplan(model, *sizes, *ENGINE, "--emit", "trtexec", cwd=tmp_path).stdout)
    assert (shapes["min"], shapes["max"]) == ([1, 1], [batch, 1000])
    assert triton_config(memplan, model, "--dim", "n=1,1000", *ENGINE).max_batch_size < batch


def test_a_profile_over_a_hole_is_refused(memplan: Memplan, zoo: Path, write_model: WriteModel) -> None:
    flags = ["--res", "64..128", "--where", "height == width", *ENGINE, "--emit", "trtexec"]
    assert "would allow" in memplan(zoo / "resnet50.onnx", *flags, status=2).stderr
    flags = ["--dim", "n=1..8", "--dim", "batch=1,4", "--length-dim", "n", *ENGINE, "--emit", "polygraphy"]
    assert "has gaps" in memplan("buckets", write_model(RELU), *flags, status=2).stderr


def test_triton_names_the_profile_of_its_dims(memplan: Memplan, write_model: WriteModel) -> None:
    command = ["buckets", write_model(RELU), "--dim", "n=1000..64000:1000", "--buckets", 3, *ENGINE]
    config = triton_config(memplan, *command)
    profiles = memplan(*command, "--reserve", "64M", "--emit", "trtexec").stdout.split("--profile=")[1:]
    (named,) = config.instance_group[0].profile
    assert shapes_of(profiles[int(named)])["max"] == [config.max_batch_size, *config.input[0].dims]


def test_tritons_outputs_are_as_onnx_runtime_reports_them(memplan: Memplan, write_model: WriteModel) -> None:
    model = write_model("""g (float[batch, n, 6] x) => (float[a, b, c] inferred, float[d, e] hidden) {
        inferred = Relu(x)
        row = Constant<value = int64[2] {0, -1}>()
        axis = Constant<value = int64[1] {1}>()
        pooled = ReduceMax(x, axis)
        hidden = Reshape(pooled, row)
    }""")
    reported = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).get_outputs()
    config = triton_config(memplan, model, "--dim", "n=1..8", "--batch", 2)
    assert [[-1, *output.dims] for output in config.output] == [
        [size if isinstance(size, int) else -1 for size in output.shape] for output in reported
    ]


def test_triton_gets_the_settings_that_were_planned(memplan: Memplan, write_model: WriteModel) -> None:
    command = [write_model(RELU), "--dim", "n=8", "--batch", 2]
    for name, level in {"ORT_DISABLE_ALL": 2, "ORT_ENABLE_BASIC": -1, "ORT_ENABLE_EXTENDED": 1}.items():
        config = triton_config(memplan, *command, "--set", f"graph_optimization_level={name}")
        assert config.optimization.graph.level == level
    config = triton_config(memplan, *command, "--set", "use_tf32=0", "--set", "cudnn_conv_algo_search=HEURISTIC")
    assert config.parameters["cudnn_conv_algo_search"].string_value == "1"
    assert config.optimization.execution_accelerators.gpu_execution_accelerator[0].parameters == {"use_tf32": "0"}
