import json
import mmap
import time
from pathlib import Path
from typing import Any

import pytest
from conftest import Memplan

MIB, GIB = 2**20, 2**30


def diagnose_steps(memplan: Memplan, steps: list[dict[str, Any]], **header: int) -> Any:
    lines = [{"format": "memplan-watch", "version": 1, **header}]
    lines += [{"step": number, **step} for number, step in enumerate(steps, 1)]
    return memplan.json("diagnose", input="".join(json.dumps(line) + "\n" for line in lines))


@pytest.mark.parametrize(
    ("step", "evidence"),
    [
        ({"wait": 0, "compute": 0.1}, "the loader kept up"),
        ({"host": GIB}, "no leak showed on the host"),
        ({"allocated": GIB, "reserved": GIB, "first": 1}, "no leak showed on the device"),
        ({}, "too little was measured to say more"),
    ],
)
def test_only_what_was_measured_is_claimed(memplan: Memplan, step: dict[str, Any], evidence: str) -> None:
    assert diagnose_steps(memplan, [step] * 12)["evidence"] == f"in 12 steps, {evidence}"


def test_a_leak_on_the_host_has_its_rate_and_its_end(memplan: Memplan) -> None:
    result = diagnose_steps(memplan, [{"host": GIB + i * 16 * MIB} for i in range(1, 33)], ram=2048 * GIB)
    assert (result["cause"], result["growth_bytes_per_step"]) == ("host_memory", 16 * MIB)
    assert result["dies_at_step"] == 2047 * 64 + 1


def test_a_host_that_settles_does_not_leak(memplan: Memplan) -> None:
    assert (
        diagnose_steps(memplan, [{"host": GIB + min(i, 4) * 90 * MIB + i * 99999} for i in range(40)])["cause"]
        == "none"
    )


def test_a_log_too_long_to_keep_gives_the_same_leak(memplan: Memplan) -> None:
    steps = [{"allocated": i * 4096, "reserved": 300 * MIB} for i in range(1, 70_001)]
    result = diagnose_steps(memplan, steps)
    assert (result["cause"], result["growth_bytes_per_step"]) == ("retained", 4096)
    assert result["peak_allocated_bytes"] == 70_000 * 4096


def test_logging_is_reported_apart_from_waiting(memplan: Memplan) -> None:
    result = diagnose_steps(memplan, [{"first": 1}] + [{"wait": 0, "compute": 0.3, "logging": 0.2}] * 10)
    assert [finding["evidence"] for finding in result["others"]] == ["logging took 40% of the time"]
    assert result["cause"] == "none"


def test_a_released_log_still_opens_whole(memplan: Memplan, shared: Path) -> None:
    assert memplan.json("diagnose", shared / "corpus/released/watch.jsonl")["evidence"].startswith("in 12 steps")


def test_the_watcher_sees_the_host_leak(memplan: Memplan, tmp_path: Path) -> None:
    from memplan.torch import watch

    # New pages, since the heap may reuse those that earlier tests left resident.
    flags = mmap.MAP_PRIVATE | mmap.MAP_POPULATE
    kept = [mmap.mmap(-1, 8 * MIB, flags) for _ in watch(range(24), tmp_path / "log")]
    result = memplan.json("diagnose", tmp_path / "log")
    assert result["cause"] == "host_memory"
    assert result["growth_bytes_per_step"] == pytest.approx(len(kept[0]), rel=0.1)


def test_the_trainers_callback_books_each_second_where_it_went(
    memplan: Memplan, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    import torch
    import transformers
    from memplan.torch.trainer import WatchCallback

    # A clock that only the job moves, so that the sums are exact.
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    class Samples(torch.utils.data.Dataset[dict[str, Any]]):
        def __len__(self) -> int:
            return 40

        def __getitem__(self, index: int) -> dict[str, Any]:
            now[0] += 1
            return {"x": torch.ones(9 if index % 2 == 0 else 4)}

    class Model(torch.nn.Linear):
        def forward(self, x: torch.Tensor) -> dict[str, torch.Tensor]:
            now[0] += 100
            return {"loss": self.weight.sum() * x.sum()}

    class InOrder(transformers.Trainer):
        def _get_train_sampler(self, *_: object) -> range:
            return range(40)

    class SlowAfterOurs(transformers.TrainerCallback):
        def on_log(self, *_: object, logs: dict[str, float], **__: object) -> None:
            now[0] += 50 if "loss" in logs else 0

        def on_save(self, *_: object, **__: object) -> None:
            now[0] += 7

    arguments = transformers.TrainingArguments(
        tmp_path,
        use_cpu=True,
        max_steps=6,
        per_device_train_batch_size=1,
        per_device_eval_batch_size=1,
        gradient_accumulation_steps=2,
        logging_steps=1,
        eval_strategy="steps",
        eval_steps=3,
        save_steps=4,
        disable_tqdm=True,
    )
    callbacks = [WatchCallback(tmp_path / "log"), SlowAfterOurs()]
    InOrder(
        Model(1, 1), arguments, train_dataset=Samples(), eval_dataset=[{"x": torch.ones(2)}], callbacks=callbacks
    ).train()
    steps = [line for line in map(json.loads, (tmp_path / "log").read_text().splitlines()) if "compute" in line]
    assert [(step["wait"], step["compute"], step["shapes"]) for step in steps[1:]] == [(2, 200, "1x9")] * 5
    assert (steps[1]["logging"], steps[3]["evaluation"] >= 100, steps[4]["saving"] >= 7) == (50, True, True)
    assert memplan.json("diagnose", tmp_path / "log")["cause"] == "none"
