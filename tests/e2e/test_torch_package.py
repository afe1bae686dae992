"""The sampler and the watcher, with real PyTorch on the CPU."""

import json
import signal
import subprocess
import sys
import time

import memplan as package
import pytest
import torch
import transformers
from conftest import ROOT
from memplan.torch import BucketSampler, PadToBucket, watch
from memplan.torch.trainer import WatchCallback

PLAN = {
    "buckets": [{"dims": {"height": 8, "width": 16}, "batch": 4}, {"dims": {"height": 32, "width": 32}, "batch": 2}]
}
SIZES = [(1 + i % 8, 3 + i % 11) for i in range(21)] + [(20, 9), (9, 30), (32, 32)]


def small_bert(kind=transformers.BertModel, **config):
    return kind(
        transformers.BertConfig(
            num_hidden_layers=2, hidden_size=64, num_attention_heads=4, intermediate_size=256, vocab_size=99, **config
        )
    )


def test_a_data_loader_gets_only_the_buckets_shapes():
    data = [
        {"image": torch.ones(3, *size), "label": index, "boxes": torch.ones(index + 1, 4)}
        for index, size in enumerate(SIZES)
    ]
    sampler = BucketSampler(PLAN, SIZES)
    batches = list(torch.utils.data.DataLoader(data, batch_sampler=sampler, collate_fn=PadToBucket(PLAN, mask="mask")))
    assert len(batches) == len(sampler) == 8
    assert sorted(int(label) for batch in batches for label in batch["label"]) == list(range(len(SIZES)))
    for batch in batches:
        assert len(batch["image"]) <= {(8, 16): 4, (32, 32): 2}[tuple(batch["image"].shape[2:])]
        assert torch.equal(batch["image"][:, 0].long(), batch["mask"])
    first = list(sampler)
    sampler.set_epoch(1)
    assert list(sampler) != first


def test_ranks_get_equally_many_batches_and_all_samples():
    ranks = [list(BucketSampler(PLAN, SIZES, rank=rank, world_size=3)) for rank in range(3)]
    assert [len(batches) for batches in ranks] == [3, 3, 3]
    assert {index for batches in ranks for batch in batches for index in batch} == set(range(len(SIZES)))
    with pytest.raises(package.BadInputError, match="sample 1"):
        BucketSampler(PLAN, [(8, 8), (33, 1)])


def test_the_sampler_reads_the_emitted_config(memplan, zoo):
    flags = ["--dim", "seq=64..128:64", "--buckets", 2, "--max-batch", 2, "--runtime", "torch", "--emit", "torch"]
    config = json.loads(memplan("buckets", zoo / "bert.onnx", *flags).stdout)
    assert list(BucketSampler(config, [9, 100, 64, 3], shuffle=False)) == [[0, 2], [3], [1]]
    assert PadToBucket(config)([torch.ones(9), torch.ones(64)]).shape == (2, 64)


def test_the_loss_does_not_see_the_padding():
    ids = torch.tensor([3, 1, 2])
    sample = {"labels": ids, "input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0 + 1}
    batch = PadToBucket({"buckets": [{"dims": {"seq": 5}, "batch": 1}]})([sample])
    assert [field[0, 3:].tolist() for field in batch.values()] == [[-100, -100], [0, 0], [0, 0], [0, 0]]
    logits, loss = torch.randn(5, 4), torch.nn.functional.cross_entropy
    assert torch.allclose(loss(logits, batch["labels"][0]), loss(logits[:3], ids))


@pytest.mark.parametrize(("dtype", "ignored"), [(torch.long, -100), (torch.uint8, 255)])
def test_a_segmentation_mask_gets_the_ignore_index(dtype, ignored):
    sample = {"image": torch.ones(3, 2, 2, dtype=torch.uint8), "segmentation_mask": torch.ones(2, 2, dtype=dtype)}
    assert [int(field.flatten()[-1]) for field in PadToBucket(PLAN)([sample]).values()] == [0, ignored]


@pytest.mark.parametrize(("key", "dtype"), [("mask", torch.long), ("labels", torch.float), (1, torch.long)])
def test_a_field_whose_padding_is_not_clear_needs_a_fill(key, dtype):
    image, field = torch.ones(3, 2, 2, dtype=torch.uint8), torch.ones(2, 2, dtype=dtype)
    sample = (image, field) if key == 1 else {"image": image, key: field}
    with pytest.raises(package.BadInputError, match=f"fill={{{key!r}: VALUE}}"):
        PadToBucket(PLAN)([sample])
    assert PadToBucket(PLAN, fill={key: 7})([sample])[key][0, -1, -1] == 7


class Sleepy(torch.utils.data.Dataset):
    def __init__(self, seconds):
        self.seconds = seconds

    def __len__(self):
        return 24

    def __getitem__(self, index):
        time.sleep(self.seconds)
        return torch.full((3,), index)


@pytest.mark.parametrize(("load", "step", "cause"), [(0.03, 0.01, "loader"), (0, 0.05, "none")])
def test_only_a_slow_dataset_is_blamed(memplan, tmp_path, load, step, cause):
    seen = []
    for batch in watch(torch.utils.data.DataLoader(Sleepy(load), batch_size=2), tmp_path / "log"):
        seen += batch[:, 0].tolist()
        time.sleep(step)
    assert seen == list(range(24))
    assert memplan.json("diagnose", tmp_path / "log")["cause"] == cause


def test_the_log_survives_a_kill(tmp_path):
    script = f"""import os, memplan
for step in memplan.torch.watch(range(9), {str(tmp_path / "log")!r}):
    if step == 5: os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT / "python").returncode == -signal.SIGKILL
    assert [json.loads(line).get("step") for line in (tmp_path / "log").open()] == [None, 1, 2, 3, 4, 5]


def test_the_trainers_callback_logs_training_and_evaluation(memplan, tmp_path):
    data = [{"input_ids": torch.ones(6, dtype=torch.long), "labels": 0}] * 16
    arguments = transformers.TrainingArguments(
        tmp_path, use_cpu=True, max_steps=6, save_strategy="no", disable_tqdm=True
    )
    model = small_bert(transformers.BertForSequenceClassification)
    trainer = transformers.Trainer(model, arguments, train_dataset=data, callbacks=[WatchCallback(tmp_path / "log")])
    trainer.train()
    trainer.evaluate(data)
    assert ["8x6" in json.loads(line).get("shapes", "") for line in (tmp_path / "log").open()] == [False] + [True] * 8
    assert memplan.json("diagnose", tmp_path / "log")["source"] == "a watch log"
