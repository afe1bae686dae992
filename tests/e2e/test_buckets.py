import csv
import io
import json
import shlex

import pytest
import tomllib
import yaml

SIZES = [(480, 640)] * 5 + [(640, 480)] * 4 + [(300, 300), (800, 1000)]
AUDIO = ["--dim", "samples=16000..160000:1600", "--rate", 16000, "--buckets", 2, "--vram", "8G"]


@pytest.fixture
def images(zoo, tmp_path):
    (tmp_path / "sizes.csv").write_text("height,width\n" + "".join(f"{h},{w}\n" for h, w in SIZES))
    return ["buckets", zoo / "resnet50.onnx", "--sizes", tmp_path / "sizes.csv", "--res", "32..1024:32", "--vram", "8G"]


def test_three_buckets_are_the_two_common_shapes_and_the_largest(memplan, images):
    plan = memplan.json(*images, "--buckets", 3)
    assert {(*bucket["dims"].values(), bucket["count"]) for bucket in plan["buckets"]} in (
        {(480, 640, 6), (640, 480, 4), (800, 1024, 1)},
        {(480, 640, 5), (640, 480, 5), (800, 1024, 1)},
    )
    assert plan["padded_elements"] == plan["lower_bound"] == 10 * 480 * 640 + 800 * 1024
    assert plan["coverage_proved"]


def test_a_sample_that_fits_no_bucket_is_named(memplan, images, tmp_path):
    with (tmp_path / "sizes.csv").open("a") as file:
        file.write("5000,5000\n")
    (unplaced,) = memplan.json(*images, "--buckets", 2, status=1)["unplaced"]
    assert "13" in unplaced["sample"]


def test_a_portrait_beside_a_landscape_pads_to_a_square(memplan, zoo, tmp_path):
    (tmp_path / "two.csv").write_text("height,width\n600,1000\n1000,600\n")
    flags = ["--sizes", tmp_path / "two.csv", "--resize", "shortest=800,longest=1333", "--batch", 2]
    square = {"batch": 2, "height": 1333, "width": 1333}
    assert memplan.json("simulate", zoo / "detr.onnx", *flags)["runs"][0]["dims"] == square
    assert memplan.json(zoo / "detr.onnx", *flags)["live"]["at"] == square


def test_every_report_says_how_many_samples_were_read_and_the_largest(memplan, zoo, tmp_path):
    (tmp_path / "train.tsv").write_text("/audio\na.flac\t16000\nb.flac\t48000\nc.flac\t8000\n")
    model = f'[[model]]\npath = "{zoo}/wav2vec2.onnx"\nsizes = "train.tsv"\nbatch = 1\n'
    (tmp_path / "memplan.toml").write_text('[device]\nvram = "8G"\n' + model)
    plan = [zoo / "wav2vec2.onnx", "--sizes", "train.tsv", "--batch", 1]
    for command in (plan, ["buckets", *plan], ["simulate", *plan], ["check"]):
        report = " ".join(memplan(*command, cwd=tmp_path).stdout.split())
        assert "the 3 samples of --sizes, of which the largest is 48000: b.flac (line 3)" in report


def test_tensorrt_lies_in_the_band_of_the_published_engine(memplan, zoo):
    plan = memplan.json(zoo / "resnet50.onnx", "--res", 224, "--batch", 1, "--runtime", "tensorrt")
    block = plan["reserved"]["bytes"] - plan["weights_bytes"] - 4 * (3 * 224 * 224 + 1000)
    assert 8_228_864 <= block <= 9_633_792
    assert plan["reserved"]["basis"] == "estimated"


def test_csv_and_trtexec_allow_what_the_plan_does(memplan, images):
    command = [*images, "--buckets", 3, "--runtime", "tensorrt"]
    planned = [(bucket["batch"], *bucket["dims"].values()) for bucket in memplan.json(*command)["buckets"]]
    rows = csv.DictReader(io.StringIO(memplan(*command, "--emit", "csv").stdout))
    assert [(int(row["batch"]), int(row["height"]), int(row["width"])) for row in rows] == planned
    words = shlex.split(memplan(*command, "--emit", "trtexec").stdout)
    assert [word for word in words if word.startswith("--maxShapes")] == [
        f"--maxShapes=pixel_values:{b}x3x{h}x{w}" for b, h, w in planned
    ]


def test_polygraphy_reads_its_profiles(memplan, images):
    from polygraphy.tools.convert import Convert

    command = [*images, "--buckets", 2, "--runtime", "tensorrt"]
    words = shlex.split(memplan(*command, "--emit", "polygraphy").stdout.replace("\\\n", ""))
    tool = Convert()
    tool.parse(tool.setup_parser().parse_args(words[2:]))
    (profiles,) = (group.profile_dicts for group in tool.arg_groups.values() if hasattr(group, "profile_dicts"))
    planned = [[bucket["batch"], 3, *bucket["dims"].values()] for bucket in memplan.json(*command)["buckets"]]
    assert [list(profile["pixel_values"][2]) for profile in profiles] == planned


def test_triton_reads_its_config(memplan, zoo):
    from google.protobuf import text_format
    from tritonclient.grpc.model_config_pb2 import ModelConfig

    command = [zoo / "resnet50.onnx", "--res", 512, "--vram", "4G"]
    config = text_format.Parse(memplan(*command, "--emit", "triton").stdout, ModelConfig())
    assert 1 < config.max_batch_size <= memplan.json(*command, "--set", "enable_mem_pattern=0")["max_batch"]
    assert list(config.input[0].dims) == [3, 512, 512]


def test_transformers_pads_to_the_bucket(memplan, images):
    import numpy
    from transformers import DetrImageProcessorPil

    processor = DetrImageProcessorPil(**json.loads(memplan(*images, "--buckets", 1, "--emit", "huggingface").stdout))
    assert processor(numpy.zeros((400, 500, 3), "uint8"))["pixel_values"][0].shape == (3, 800, 1024)


def test_lhotse_takes_its_constraint(memplan, zoo):
    from lhotse.dataset.sampling.dynamic_bucketing import FixedBucketBatchSizeConstraint

    config = json.loads(memplan("buckets", zoo / "wav2vec2.onnx", *AUDIO, "--train", "--emit", "lhotse").stdout)
    assert FixedBucketBatchSizeConstraint(**config).max_seq_len_buckets[-1] == 10.0


def test_training_formats_say_when_the_plan_is_for_inference(memplan, zoo, images):
    nemo = memplan("buckets", zoo / "wav2vec2.onnx", *AUDIO, "--emit", "nemo").stdout
    assert "plan is for inference" in nemo and yaml.safe_load(nemo)["max_duration"] == 10.0
    kohya = memplan(
        *images[:4], "--res", "64..1024:64", "--vram", "8G", "--buckets", 1, "--train", "--emit", "kohya"
    ).stdout
    assert "for inference" not in kohya and tomllib.loads(kohya)["datasets"][0]["resolution"] == [1024, 832]


def test_a_format_that_would_allow_more_refuses(memplan, zoo):
    flags = ["--res", "200..800", "--where", "height*width <= 200000", "--vram", "8G", "--emit", "trtexec"]
    assert "would allow" in memplan(zoo / "resnet50.onnx", *flags, status=2).stderr


def test_a_name_stays_one_word_of_a_shell_line(memplan, write_model):
    model = write_model('g (float[batch, n] "$(x); y") => (float y) { y = Relu("$(x); y") }')
    line = memplan(model, "--dim", "n=1..8", "--batch", 2, "--runtime", "tensorrt", "--emit", "trtexec").stdout
    assert "--maxShapes=$(x); y:2x8" in shlex.split(line)


def test_the_tuned_line_names_the_runtimes_own_config(memplan, zoo):
    command = ["buckets", zoo / "text_cnn.onnx", "--dim", "seq=10,20", "--vram", "2G", "--runtime", "torch"]
    assert "(--tuned, --emit torch)" in memplan(*command).stdout
