"""--runtime torch on ONNX exports."""

import json

import pytest

MIB = 2**20
BLAS = 8_519_680
LINEAR = "g (float[batch, 1024] x) => (float y) { a = MatMul(x, first) b = Relu(a) y = MatMul(b, second) }"
WEIGHT = 4096 * 4096 * 4


@pytest.fixture
def peak(memplan, write_model):
    model = write_model(LINEAR.replace("1024", "4096"), weights={"first": [4096, 4096], "second": [4096, 4096]})
    return lambda *flags: memplan.json("simulate", model, "--runtime", "torch", *flags)["runs"][0]["peak_live_bytes"]


def weights_in(peak_bytes):
    return round((peak_bytes - 2 * BLAS - MIB) / WEIGHT, 1)


def test_inference_holds_the_input_two_activations_and_the_workspaces(peak):
    assert peak("--run", "batch=256", "--keep-outputs", 0) == 2 * WEIGHT + 3 * 4 * MIB + BLAS + MIB


def test_by_default_the_last_output_lives_through_the_next_call(peak):
    assert peak("--run", "batch=256") == peak("--run", "batch=256", "--keep-outputs", 0) + 4 * MIB


def test_autocast_caches_a_half_copy_of_each_weight(peak):
    assert peak("--precision", "amp") - peak() == pytest.approx(WEIGHT, rel=0.01)


@pytest.mark.parametrize(
    ("flags", "copies"),
    [
        (["--optimizer", "sgd"], 4),
        (["--optimizer", "adamw"], 10),
        (["--optimizer", "adamw", "--fused-optimizer"], 8),
        (["--optimizer", "adadelta"], 12),
        (["--optimizer", "adagrad"], 10),
        (["--optimizer", "rmsprop"], 8),
        (["--freeze", "first"], 6),
        (["--optimizer", "sgd", "--accumulate", 4], 5),
        (["--optimizer", "sgd", "--ddp", 4], 6),
    ],
)
def test_a_training_step_holds_this_many_copies_of_a_weight(peak, flags, copies):
    assert weights_in(peak("--train", *flags)) == copies


def test_kept_outputs_count_once_in_a_list_and_twice_in_a_concatenation(peak):
    plain, output = peak("--run", "batch=256", "--keep-outputs", 0), 4 * MIB
    assert peak("--run", "batch=256", "--keep-outputs", 100) == plain + 100 * output
    assert peak("--run", "batch=256", "--keep-outputs", 100, "--concat-outputs") == plain + 200 * output


def test_checkpoints_and_sharding_lower_a_transformers_peak(memplan, zoo):
    def live(*flags):
        return memplan.json("simulate", zoo / "bert.onnx", "--run", "batch=8,seq=512", "--train", *flags)["runs"][0][
            "peak_live_bytes"
        ]

    assert live("--checkpointing") < live() / 2
    assert live("--fsdp", 8) < live() < live("--ddp", 8)


def test_grounding_dino_steps_up_as_real_pytorch_does(memplan, zoo):
    shapes = [
        f"--run=batch=4,seq=16,height={h},width={w}" for h, w in [(800, 800), (941, 941), (1333, 800), (1333, 941)]
    ]

    def reserved(*flags):
        runs = memplan.json("simulate", zoo / "grounding_dino.onnx", "--precision", "amp", *flags)["runs"]
        return [run["reserved_bytes"] / MIB for run in runs]

    assert reserved(*shapes) == pytest.approx([5282, 7602, 10382, 13662], rel=0.12)
    assert reserved(*shapes, "--tuned")[-1] == pytest.approx(7886, rel=0.1)
    assert reserved(*reversed(shapes))[-1] == pytest.approx(7914, rel=0.1)


def test_no_batch_size_saves_an_evaluation_that_keeps_its_outputs(memplan, zoo):
    def plan(batch):
        flags = [
            "--res",
            "800x1333",
            "--gpu",
            "t4",
            "--batch",
            batch,
            "--keep-outputs",
            8000 // batch,
            "--concat-outputs",
        ]
        return memplan.json(zoo / "detr_evaluation.onnx", *flags, status=1)

    single, eight = plan(1), plan(8)
    assert 8 * eight["dies_at_batch"] == pytest.approx(single["dies_at_batch"], rel=0.1)
    helping = {change["flags"] for change in eight["advice"] if change["fits"]}
    assert helping >= {"--keep-outputs 0", "--keep-outputs 15", "--drop-output encoder_last_hidden_state"}


def test_the_text_cnn_dies_in_the_optimizer(memplan, zoo):
    plan = memplan.json(
        zoo / "text_cnn.onnx", "--dim", "seq=100", "--vram", "4G", "--train", "--optimizer", "adadelta", status=1
    )
    assert (plan["max_batch"], plan["live"]["phase"]) == (0, "optimizer step")
    assert any("float64" in note for note in plan["notes"])
    live = {change["flags"]: change["live_bytes"] for change in plan["advice"]}
    table = 400_000 * 300 * 8
    assert plan["live"]["bytes"] == pytest.approx(6 * table, rel=0.01)
    assert live["--precision fp32"] == pytest.approx(3 * table, rel=0.02)
    assert live["--sparse-embeddings --optimizer sparseadam"] == pytest.approx(3 * table, rel=0.02)
    assert live["--freeze embedding.weight"] == pytest.approx(table, rel=0.04)


def test_a_trace_of_requests_is_replayed(memplan, tmp_path):
    events = [["alloc", 60 * MIB, 0], ["free", 0], ["alloc", 2 * MIB, 1], ["alloc", 80 * MIB, 2]]
    (tmp_path / "trace.json").write_text(json.dumps({"config": "", "capacity": 110 * MIB, "events": events}))
    runs = memplan.json("simulate", "--trace", tmp_path / "trace.json", status=1)["runs"]
    assert [(run["reserved_bytes"], run["oom"]) for run in runs] == [(60 * MIB, False)] * 3 + [(60 * MIB, True)]
    memplan("simulate", "--trace", tmp_path / "trace.json", "--set", "expandable_segments=True")
