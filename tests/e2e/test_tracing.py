"""Modules, traced with real PyTorch and no GPU."""

import functools

import memplan as package
import pytest
import torch
import transformers
from torch.nn.utils import rnn

MIB = 2**20
WORKSPACES = 8_519_680 + MIB


def one_step(module, *example, **options):
    return package.plan(module, *example, **{"keep_outputs": 0, "retrace": False, **options})


def as_module(function):
    return type("Function", (torch.nn.Module,), {"forward": lambda _, x: function(x)})()


def small_bert():
    sizes = {"hidden_size": 64, "num_attention_heads": 4, "intermediate_size": 256, "vocab_size": 99}
    return transformers.BertModel(transformers.BertConfig(num_hidden_layers=2, **sizes))


def test_a_trace_counts_what_python_holds():
    class Holder(torch.nn.Module):
        def forward(self, x):
            first = x.exp()
            second = first.sin().relu_()
            return second.t().cos()

    plan = one_step(Holder(), torch.empty(2, 5), dim={"n": "1..1024"}, batch=256)
    assert plan.live.bytes == 4 * MIB


def test_dropout_in_evaluation_makes_no_copy():
    plan = one_step(torch.nn.Dropout(), torch.empty(2, 5), dim={"n": "1..1024"}, batch=256)
    assert plan.live.bytes == MIB


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize(("how", "result"), [({"scale_factor": 2}, 16), ({"scale_factor": 1.5}, 9), ({"size": 128}, 1)])
def test_resizing_allocates_only_its_result(mode, how, result):
    module = torch.nn.Upsample(mode=mode, **how)
    plan = one_step(module, torch.empty(2, 4, 9, 9), res="32..256", batch=4)
    assert plan.live.bytes == (4 + result) * MIB


@pytest.mark.parametrize(("axis", "rows", "staged"), [(1, 1024, 8), (1, 512, 0), (2, 1024, 0)])
def test_a_long_mean_across_rows_stages_its_parts(axis, rows, staged):
    class Pool(torch.nn.Module):
        def forward(self, x):
            return x.mean(axis)

    plan = package.plan(Pool(), torch.empty(4, rows, 256), batch=4, retrace=False)
    assert plan.live.bytes // MIB == rows // 256 + staged


def test_a_hugging_face_model_is_planned_and_left_as_it_was():
    model, example = small_bert().eval(), {"input_ids": torch.ones(2, 9, dtype=torch.long)}

    def live(**options):
        return package.plan(model, example, dim={"seq": "1..512"}, batch=16, retrace=False, **options).live.bytes

    scores = 16 * 4 * 512 * 512 * 4
    assert live() < scores < live(attention="math") / 2
    assert live(train=True, checkpointing=True) < live(train=True) > live(train=True, precision="amp")
    assert not model.training and all(p.grad is None and p.device.type == "cpu" for p in model.parameters())


def test_grouped_heads_in_float32_hold_their_scores():
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
    model = transformers.LlamaModel(transformers.LlamaConfig(num_hidden_layers=1, vocab_size=99, **sizes))

    def live(precision):
        example = torch.ones(2, 9, dtype=torch.long)
        return package.plan(model, example, dim={"seq": 1024}, batch=8, precision=precision, retrace=False).live.bytes

    assert live("fp16") < 8 * 4 * 1024 * 1024 * 4 < live("fp32")


def test_a_traced_step_holds_dense_or_sparse_gradients():
    with torch.device("meta"):
        model = torch.nn.Sequential(torch.nn.Embedding(2**16, 256), torch.nn.Linear(256, 2))

    def tables(**options):
        return round(
            package.plan(model, torch.ones(2, 4, dtype=torch.long), batch=2, train=True, **options).live.bytes
            / (64 * MIB)
        )

    assert (tables(), tables(optimizer="sparseadam"), tables(freeze="0.weight")) == (5, 3, 1)


def test_the_advice_for_a_module_has_the_changes_that_need_another_trace():
    with torch.device("meta"):
        model = torch.nn.Sequential(torch.nn.Embedding(2**16, 256), torch.nn.Linear(256, 2)).double()

    def plan(**options):
        return package.plan(model, torch.ones(2, 4, dtype=torch.long), batch=2, train=True, **options)

    advised = {change["flags"]: change["live_bytes"] for change in plan().json["advice"]}
    assert advised["--precision fp32"] == plan(precision="fp32", retrace=False).live.bytes
    assert advised["--freeze 0.weight"] == plan(freeze="0.weight", retrace=False).live.bytes
    assert advised["--sparse-embeddings --optimizer sparseadam"] == plan(optimizer="sparseadam").live.bytes
    assert "--precision fp32" not in [change["flags"] for change in plan(retrace=False).json["advice"]]


def test_the_ordinary_loop_holds_the_last_output_through_the_next_call():
    module, options = as_module(lambda x: x.repeat(1, 8).exp()), {"dim": {"n": 1024}, "batch": 256}
    assert one_step(module, torch.empty(2, 5), **options).live.bytes == (1 + 16) * MIB
    assert package.plan(module, torch.empty(2, 5), **options).live.bytes == (1 + 16 + 8) * MIB


def test_a_branch_on_the_data_counts_at_its_heavier_side():
    for light_side in (lambda x: x.sum() > 0, lambda x: not x.sum() > 0):
        module = as_module(lambda x, is_light=light_side: x if is_light(x) else x.repeat(1, 8))
        assert one_step(module, torch.ones(2, 1024), batch=256).live.bytes == 9 * MIB


def test_a_size_that_the_data_selects_counts_at_its_bound():
    plan = one_step(as_module(lambda x: x[x > 0].repeat(8)), torch.ones(2, 1024), batch=256)
    assert plan.live.bytes == (1 + 1 + 8) * MIB


@pytest.mark.parametrize(
    ("function", "mebibytes"),
    [
        (torch.unique_consecutive, 1 + 1 + 2 + 2),
        (lambda x: x.flatten().view(torch.int32).bincount(minlength=MIB), 1 + 8),
    ],
)
def test_counts_of_the_data_have_their_bound(function, mebibytes):
    assert one_step(as_module(function), torch.ones(2, 1024), batch=256).live.bytes == mebibytes * MIB


@pytest.mark.parametrize("train", [False, True])
def test_packed_sequences_count_as_the_longest(train):
    class Tagger(torch.nn.LSTM):
        packs = False

        def forward(self, x):
            if not self.packs:
                return super().forward(x)[0]
            rows = rnn.pack_padded_sequence(x, x.any(2).sum(1).cpu(), batch_first=True, enforce_sorted=False)
            return rnn.pad_packed_sequence(super().forward(rows)[0], batch_first=True)[0]

    def live(packs):
        module, options = Tagger(256, 256, batch_first=True), {"axes": {"x": ["batch", "seq", None]}, "train": train}
        module.packs = packs
        plan = one_step(module, torch.ones(2, 9, 256), dim={"seq": "1..1024"}, batch=16, **options)
        assert plan.live.at == {"batch": 16, "seq": 1024} and "fixes" not in str(plan)
        return plan.live.bytes

    assert live(packs=True) == pytest.approx(live(packs=False) + 16 * MIB, abs=32 * MIB)


def test_a_loop_over_a_packed_sequence_takes_every_step():
    def by_step(x):
        rows = rnn.pack_padded_sequence(x, x.any(2).sum(1).cpu(), batch_first=True)
        return [rows.data[:batch].repeat(1, 8) for batch in rows.batch_sizes.tolist()]

    def trimmed(x):
        rows = rnn.pack_padded_sequence(x, x.any(2).sum(1).cpu(), batch_first=True)
        padded, lengths = rnn.pad_packed_sequence(rows, batch_first=True, total_length=x.shape[1])
        return padded[:, : int(lengths.max())].repeat(1, 1, 8)

    for function, least in ((by_step, 10), (trimmed, 11)):
        options = {"axes": {"x": ["batch", "seq", None]}, "dim": {"seq": "1..16"}, "batch": 16}
        assert one_step(as_module(function), torch.ones(2, 9, 1024), **options).live.bytes // MIB == least


@pytest.mark.parametrize("activation", [torch.nn.Mish, torch.nn.Tanh, lambda: torch.nn.RMSNorm(256)])
def test_a_gradient_penalty_keeps_the_graph_of_its_gradient(activation):
    class Critic(torch.nn.Sequential):
        def forward(self, x):
            score = super().forward(x.requires_grad_()).sum()
            return {"loss": torch.autograd.grad(score, x, create_graph=True)[0].square().sum()}

    class ByProduct(torch.nn.Linear):
        def forward(self, x):
            return torch.addmm(self.bias, x, self.weight.t())

    def live(linear):
        module = Critic(*(layer for _ in range(4) for layer in (linear(256, 256), activation())))
        return one_step(module, torch.ones(2, 256), batch=16384, train=True).live.bytes

    # Each layer keeps its input and its activation's, and the gradient of its result.
    assert live(torch.nn.Linear) == live(ByProduct) > 4 * 3 * 16 * MIB


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.vmap(torch.nn.functional.mish)(x),
        lambda x: torch.rms_norm(input=x, normalized_shape=[1024]),
        lambda x: torch.randperm(9, out=x.new_empty(9, dtype=torch.long)).new_ones(x.shape, dtype=x.dtype),
        lambda x: torch.masked_select(x, x > 0, out=x.new_empty(0)),
        lambda x: torch.gru_cell(input=x, hx=x, w_ih=x.new_ones(3072, 1024), w_hh=x.new_ones(3072, 1024)),
    ],
)
def test_unusual_forms_of_a_call_are_traced(function, recwarn):
    assert one_step(as_module(function), torch.ones(2, 1024), batch=256).live.bytes >= 2 * MIB
    assert not [each for each in recwarn if each.category is package.MemplanWarning]


@pytest.mark.parametrize(
    "fill",
    [
        lambda x, out: torch.cat([x] * 4, out=out),
        lambda x, out: out.resize_(4 * x.numel()),
    ],
)
def test_a_tensor_that_is_resized_counts_at_its_new_size(fill):
    plan = one_step(as_module(lambda x: fill(x, x.new_empty(0))), torch.ones(2, 1024), batch=256)
    assert plan.live.bytes // MIB == 5 and not plan.notes


@pytest.mark.parametrize("cell", [torch.nn.LSTMCell, torch.nn.GRUCell])
def test_a_cell_without_biases_trains(cell, recwarn):
    without, whole = (one_step(cell(64, 64, bias), torch.ones(2, 64), batch=4096, train=True) for bias in (False, True))
    assert without.live.bytes == pytest.approx(whole.live.bytes, rel=0.01)
    assert not [each for each in recwarn if each.category is package.MemplanWarning]


def test_the_fast_path_of_an_encoder_layer_has_the_workspaces_of_cublas():
    layer = torch.nn.TransformerEncoderLayer(16, 2, 16, batch_first=True).eval()
    assert WORKSPACES < one_step(layer, torch.ones(2, 4, 16), batch=2).live.bytes < WORKSPACES + MIB


def test_a_selection_is_split_by_counts_that_the_code_knows():
    module = as_module(lambda x: x[x > 0].split([x.shape[0], 3 * x.shape[0]])[1].repeat(2048))
    assert one_step(module, torch.ones(2, 1024), batch=256).live.bytes == (1 + 1 + 6) * MIB


def test_a_branch_past_batch_2_bounds_the_batch():
    module = as_module(lambda x: x.repeat(1, 4096) if x.shape[0] > 64 else x.exp())
    assert one_step(module, torch.ones(2, 16384), vram="8G").max_batch == 64


def test_a_branch_at_small_sizes_is_traced_too():
    module = as_module(lambda x: x.repeat(1, 1024) if x.shape[1] <= 64 else x.exp())
    plan = one_step(module, torch.ones(2, 9), dim={"n": "1..4096"}, batch=16)
    assert (plan.live.at["n"], plan.live.bytes) == (64, 4 * MIB + 4096)


def test_a_branch_whose_code_takes_only_plain_sizes_still_counts():
    def repeat_short_rows(x):
        if x.shape[1] > 64:
            return x.exp()
        assert isinstance(x.shape[1], int)
        return x.repeat(1, 1024)

    plan = one_step(as_module(repeat_short_rows), torch.ones(2, 9), dim={"n": "1..4096"}, batch=16)
    assert plan.live.bytes == 4 * MIB + 4096


def test_scratch_that_only_a_large_batch_takes_is_counted():
    run = package.simulate(as_module(lambda x: x.sum(0)), torch.ones(2, 256), runs=["batch=2", "batch=1024"]).runs
    assert [each.peak_live_bytes // MIB for each in run] == [0, 1 + 2]


def test_a_loop_over_the_batch_is_traced_at_the_batch_that_it_is_given():
    module = as_module(lambda x: [row.repeat(64) for row in x])
    assert one_step(module, torch.ones(2, 256), batch=8, vram="8G").live.bytes == 8 * 65 * 1024
    plan = one_step(module, torch.ones(2, MIB), vram="8G")
    assert 24 <= plan.max_batch <= 29 and plan.live.bytes == plan.max_batch * 65 * 4 * MIB


@pytest.mark.parametrize(("vram", "largest"), [("700M", 0), ("900M", 1)])
def test_a_loop_over_the_batch_has_a_largest_batch_on_a_small_card_too(vram, largest):
    module = as_module(lambda x: [row.repeat(64) for row in x])
    assert one_step(module, torch.ones(2, MIB), vram=vram).max_batch == largest


def test_a_loop_that_only_large_batches_take_is_traced_at_the_batch_too():
    module = as_module(lambda x: [row.repeat(64) for row in x] if x.shape[0] > 4 else x.exp())
    assert one_step(module, torch.ones(2, 256), batch=4).live.bytes == 4 * 2 * 1024
    assert 24 <= one_step(module, torch.ones(2, MIB), vram="8G").max_batch <= 29


def test_a_cache_in_the_modules_code_gets_no_tensor_that_a_real_run_would_find():
    table = functools.cache(lambda length, device: torch.ones(length, 256, device=device))
    module = as_module(lambda x: table(x.shape[1], x.device))
    for _ in range(2):
        assert one_step(module, torch.ones(2, 9), dim={"n": "1..1024"}, batch=1).live.bytes == MIB + 4096
    assert not table(1024, torch.device("cpu")).is_meta and table.cache_info().hits == 0


@pytest.mark.parametrize(
    ("gpu", "precision", "holds_scores"), [("t4", "bf16", True), ("t4", "fp16", False), ("l4", "bf16", False)]
)
def test_the_card_chooses_the_attention_kernel(gpu, precision, holds_scores):
    plan = one_step(small_bert(), dim={"seq": 512}, batch=16, gpu=gpu, precision=precision)
    assert (plan.live.bytes > 16 * 4 * 512 * 512 * 8) == holds_scores


def test_attention_takes_a_flag_that_follows_from_a_size():
    def attend(x):
        return torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=x.shape[2] > 1)

    axes = {"x": ["batch", None, "seq", None]}
    plan = one_step(as_module(attend), torch.ones(2, 4, 9, 64), axes=axes, dim={"seq": "1..512"}, gpu="t4")
    assert plan.max_batch > 4096 and not any("fixes" in note for note in plan.notes)


@pytest.mark.parametrize("stacked", [False, True])
def test_pytorchs_own_encoder_holds_its_scores_twice_under_a_mask(stacked):
    layer = torch.nn.TransformerEncoderLayer(64, 8, 64, batch_first=True)
    module = torch.nn.TransformerEncoder(layer, 2) if stacked else layer
    example = {"src": torch.ones(2, 9, 64), "src_key_padding_mask": torch.zeros(2, 9, dtype=torch.bool)}
    plan = one_step(module, example, axes={"src": ["batch", "seq", None]}, dim={"seq": "1..1024"}, gpu="l4")
    assert plan.live.bytes // (plan.max_batch * 8 * 4 * MIB) == 2 and "fixes" not in str(plan)


def test_padded_windows_trace_over_a_range():
    config = transformers.SwinConfig(embed_dim=24, depths=[2, 2], num_heads=[1, 2])
    options = {"batch": 4, "keep_outputs": 0}
    with torch.device("meta"):
        model = transformers.SwinModel(config)
    ranged = package.simulate(model, runs=[f"height={h},width={w}" for h, w in ((450, 999), (896, 896))], **options)
    alone = package.simulate(model, runs=["height=450,width=999"], **options)
    assert ranged.runs[0].peak_live_bytes == pytest.approx(alone.runs[0].peak_live_bytes, rel=0.02)


def test_a_detector_of_transformers_trains_with_its_labels():
    backbone = transformers.ResNetConfig(depths=[1, 1], hidden_sizes=[16, 32], out_features=["stage2"])
    config = transformers.DetrConfig(backbone_config=backbone, encoder_layers=1, decoder_layers=1)
    plan = functools.partial(one_step, transformers.DetrForObjectDetection(config), res="64..128", train=True, batch=8)
    usual, crowded = plan(), plan(max_boxes=3000)
    assert "at most 100 boxes" in str(usual) and usual.json["valid"] == {"height": [[64, 128]], "width": [[64, 128]]}
    assert crowded.live.bytes - usual.live.bytes > 8 * 100 * 8 * 2900 * 4


def test_a_detector_of_torchvision_is_planned_where_its_resized_images_are_largest():
    from torchvision.models import detection

    model = detection.fasterrcnn_mobilenet_v3_large_fpn(weights=None, weights_backbone=None)
    example = [torch.ones(3, 64, 64)], [{"boxes": torch.ones(3, 4), "labels": torch.ones(3, dtype=torch.long)}]
    square = one_step(model, example, res=1000, train=True, batch=2)
    assert one_step(model, example, res="450..1000", train=True, batch=2).live.bytes > 1.5 * square.live.bytes
    assert one_step(model, res="450..1000", batch=2, gpu="t4").fits


def test_a_plan_prints_as_the_report_with_the_modules_name():
    text = str(one_step(small_bert(), dim={"seq": "1..512"}, train=True, gpu="t4"))
    assert text.startswith("Fits: BertModel in") and "gradients" in text and "optimizer state" in text


def test_a_module_needs_no_batch():
    axes = {"x": ["nodes", None]}
    plan = one_step(as_module(torch.exp), torch.ones(9, 1024), axes=axes, dim={"nodes": "8..256"}, vram="8G")
    assert plan.live.bytes == 2 * MIB
