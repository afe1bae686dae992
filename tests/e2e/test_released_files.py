"""Files as an earlier version wrote and read them. They are never written again."""

import json
from pathlib import Path

import pytest
from conftest import Memplan

RELEASED = Path(__file__).parent / "released"
PROJECT = RELEASED / "memplan.toml"
T4_BYTES = 15_636_365_312


def test_every_key_of_the_project_file_takes_effect(memplan: Memplan) -> None:
    check = memplan.json("check", PROJECT)
    assert (check["budget_bytes"], check["headroom_bytes"]) == (T4_BYTES, T4_BYTES // 20)
    assert [process["name"] for process in check["processes"]] == ["api"]
    detr, embedder = check["models"]
    assert (detr["name"], detr["live"]["at"]) == ("detr.onnx", {"batch": 2, "height": 800, "width": 800})
    assert (embedder["name"], embedder["replicas"], embedder["live"]["at"]) == ("embedder", 2, {"batch": 8, "seq": 256})
    sessions = json.loads(memplan("check", PROJECT, "--emit", "ort").stdout)["processes"][0]["models"]
    assert sessions[0]["onnxruntime"] == "1.30"
    assert ["enable_mem_pattern" in json.dumps(session) for session in sessions] == [False, True]


@pytest.mark.parametrize(
    ("file", "names"), [("baseline.json", ["detr.onnx", "embedder"]), ("plan.json", ["detr.onnx"])]
)
def test_each_model_of_a_baseline_is_compared(memplan: Memplan, file: str, names: list[str]) -> None:
    cases = memplan.json("check", PROJECT, "--baseline", RELEASED / file)["cases"]
    assert [case["name"] for case in cases[3:]] == [f"{name} against the baseline" for name in names]


def test_the_baseline_still_shows_growth(memplan: Memplan, zoo: Path, tmp_path: Path) -> None:
    grown = PROJECT.read_text().replace("../../../models_zoo", str(zoo)).replace("1..256", "1..512")
    (tmp_path / "memplan.toml").write_text(grown)
    cases = memplan.json("check", tmp_path / "memplan.toml", "--baseline", RELEASED / "baseline.json", status=1)[
        "cases"
    ]
    assert [case["name"] for case in cases if case["verdict"] != "fits"] == ["embedder against the baseline"]


def test_the_profile_gives_its_capacity_and_context(memplan: Memplan) -> None:
    check = memplan.json("check", PROJECT, "--gpu", RELEASED / "profile.json")
    assert (check["budget_bytes"], check["processes"][0]["context_bytes"]) == (T4_BYTES, 314_572_800)


def test_the_watch_log_is_read_to_its_last_step(memplan: Memplan) -> None:
    assert "12 steps" in memplan("diagnose", RELEASED / "watch.jsonl").stdout


def test_the_sampler_takes_the_buckets() -> None:
    from memplan.torch import BucketSampler

    batches = BucketSampler(RELEASED / "buckets.json", [64] * 4242 + [65] * 1947, shuffle=False)
    assert [len(batch) for batch in batches] == [4241, 1, 1946, 1]
