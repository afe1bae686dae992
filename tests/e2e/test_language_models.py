"""Transformers checkpoints, factories and saved traces, through the command."""

import json
import os
import shutil
import sys

import memplan as package
import pytest
import torch
import transformers
from conftest import ROOT
from memplan._tracer.quantized import QuantizedLinear
from memplan._tracer.trial import real_quantized

MIB = 2**20
SIZES = {"hidden_size": 512, "intermediate_size": 2048, "num_attention_heads": 8, "num_key_value_heads": 2}
LLAMA = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "dtype": "bfloat16", "vocab_size": 8192, **SIZES}
LLAMA |= {"num_hidden_layers": 2, "max_position_embeddings": 4096}
TOKEN_BYTES = 2 * 2 * 2 * 64 * 2  # layers, keys and values, heads, their width, bfloat16
LINEAR_ELEMENTS = 2 * 512 * (2 * 512 + 2 * 128 + 3 * 2048)
WITHOUT_PYTHON = {**os.environ, "MEMPLAN_PYTHON": "/nonexistent/python"}


@pytest.fixture(autouse=True)
def _this_python(monkeypatch):
    monkeypatch.setenv("MEMPLAN_PYTHON", sys.executable)


def write_folder(folder, config):
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def on_meta(kind="llama", **changes):
    fields = {key: value for key, value in LLAMA.items() if key not in ("model_type", "architectures")}
    with torch.device("meta"):
        return transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.for_model(kind, **fields | changes)
        )


def plan_of(model, **options):
    return package.plan(model, **{"retrace": False, "keep_outputs": 0, **options})


@pytest.fixture(scope="module")
def saved(memplan, tmp_path_factory):
    """A plan of a generation, and its trace."""
    folder = write_folder(tmp_path_factory.mktemp("models") / "tiny", LLAMA)
    flags = [
        "--generate",
        65,
        "--dim",
        "seq=1..448",
        "--gpu",
        "l4",
        "--vram",
        "1G",
        "--save-trace",
        folder / "trace.json",
    ]
    return memplan.json(folder, *flags, env={**os.environ, "MEMPLAN_PYTHON": sys.executable}), folder / "trace.json"


def test_a_generation_gives_the_cache_of_a_token_and_the_longest_prompt(saved):
    plan, _ = saved
    assert plan["generation"]["cache_bytes_per_token"] == TOKEN_BYTES
    assert plan["generation"]["cache_bytes"] == plan["max_batch"] * 512 * TOKEN_BYTES > 0
    assert plan["generation"]["longest_prompt"] == {"tokens": 4096 - 65, "batch": 1, "fills_context": True}


def test_a_saved_trace_gives_the_same_plan_without_python(memplan, saved):
    plan, trace = saved
    again = memplan.json(trace, "--gpu", "l4", "--vram", "1G", env=WITHOUT_PYTHON)
    assert again == plan | {"model": str(trace)}
    assert memplan(trace, "--gpu", "l4", env=WITHOUT_PYTHON).stdout.startswith("Fits: tiny in")


def test_the_longest_prompt_fits_and_a_far_longer_one_does_not(memplan, saved):
    flags = [saved[1], "--gpu", "l4", "--vram", "1G", "--batch", 16]
    longest = memplan.json(*flags)["generation"]["longest_prompt"]
    assert longest["batch"] == 16 and not longest["fills_context"]
    memplan(*flags, "--dim", f"seq=1..{longest['tokens']}")
    memplan(*flags, "--dim", f"seq=1..{longest['tokens'] * 5 // 4}", status=1)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--dim", "seq=1..9000"], "it covers seq 1..4031"),
        (["--generate", 9], "it was traced with --generate 65"),
        (["--gpu", "t4"], "a card with other attention kernels"),
        (["--runtime", "ort-cuda"], "--runtime torch"),
    ],
)
def test_a_saved_trace_refuses_what_it_was_not_made_for(memplan, saved, flags, cause):
    assert cause in memplan(saved[1], *flags, status=2).stderr


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: text.replace('"memplan_trace": 1', '"memplan_trace": 2'), "upgrade memplan"),
        (lambda text: text.replace('"when":', '"when":9999'), "out of range"),
    ],
)
def test_a_damaged_trace_is_named(memplan, saved, tmp_path, damage, cause):
    (tmp_path / "bad.json").write_text(damage(saved[1].read_text()))
    assert cause in memplan(tmp_path / "bad.json", status=2).stderr


def test_a_trace_of_version_1_opens(memplan):
    plan = memplan.json(ROOT / "tests/e2e/released/trace.json", "--batch", 4, env=WITHOUT_PYTHON)
    assert plan["generation"]["cache_bytes"] == 4 * (128 + 15) * TOKEN_BYTES // 2


def test_the_gate_takes_a_trace_and_a_factory(memplan, saved, tmp_path):
    shutil.copy(saved[1], tmp_path / "chat.json")
    (tmp_path / "mine.py").write_text(
        "import torch\nprint('noise')\ndef build():\n    return torch.nn.Linear(4096, 4096), torch.ones(2, 4096)\n"
    )
    models = '[[model]]\npath = "chat.json"\nbatch = 4\n[[model]]\npath = "mine:build"\nbatch = 8\ntrain = true\n'
    (tmp_path / "memplan.toml").write_text(f'[device]\ngpu = "l4"\n{models}')
    chat, mine = memplan.json("check", tmp_path / "memplan.toml")["models"]
    assert chat["weights_bytes"] == saved[0]["weights_bytes"]
    assert mine["live"]["optimizer_state_bytes"] == 2 * mine["weights_bytes"] == 2 * 4097 * 4096 * 4


def test_a_models_own_code_runs_only_with_the_flag(memplan, tmp_path):
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    folder = write_folder(tmp_path / "own", LLAMA | own)
    (folder / "own.py").write_text(
        f"import transformers as hf\nopen({str(tmp_path / 'ran')!r}, 'w')\n"
        "class Config(hf.LlamaConfig):\n    model_type = 'own'\n"
        "class Model(hf.LlamaForCausalLM):\n    config_class = Config\n"
    )
    (folder / "safetensors.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert "--trust-remote-code" in memplan(".", status=2, cwd=folder).stderr
    assert not (tmp_path / "ran").exists()
    environment = {**os.environ, "HF_MODULES_CACHE": str(tmp_path / "modules")}
    assert memplan.json(folder, "--trust-remote-code", env=environment)["valid"]["seq"] == [[1, 4096]]


def test_without_pytorch_the_message_says_what_to_install(memplan, tmp_path):
    folder, bare = write_folder(tmp_path / "tiny", LLAMA), tmp_path / "python"
    bare.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    bare.chmod(0o755)
    for python in (bare, "/nonexistent/python"):
        done = memplan(folder, status=2, env={"MEMPLAN_PYTHON": str(python)})
        assert "pip install 'memplan[transformers]'" in done.stderr and done.stderr.count("\n") == 1


def test_a_path_with_a_slip_in_it_is_not_taken_for_a_hub_name(memplan):
    for path in ("models_zoo/bret", "nowhere/model.onnx"):
        assert "Python" not in memplan(path, status=2, env=WITHOUT_PYTHON).stderr


def test_an_export_refuses_the_flags_that_need_the_models_code(memplan, zoo):
    assert "--lora needs the model's own code" in memplan(zoo / "bert.onnx", "--train", "--lora", 8, status=2).stderr


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_a_sliding_window_bounds_the_cache(cache):
    plan = plan_of(on_meta("mistral", sliding_window=64), dim={"seq": 16}, generate=1000, cache=cache, batch=4)
    assert plan.json["generation"]["cache_bytes"] // TOKEN_BYTES == 4 * 64


def test_code_that_fixes_the_length_gets_no_longest_prompt():
    model = on_meta()
    model.model.register_forward_pre_hook(
        lambda _, __, named: range(named["input_ids"].shape[1]) and None, with_kwargs=True
    )
    plan = plan_of(model, dim={"seq": "1..64"}, generate=4, gpu="l4", vram="1G")
    assert plan.json["generation"]["longest_prompt"] is None and "fixes seq" in str(plan)


def test_each_beam_has_a_cache():
    model = on_meta()
    model.generation_config.num_beams = 4
    cache = plan_of(model, dim={"seq": 100}, generate=5, batch=2).json["generation"]["cache_bytes"]
    assert cache // (2 * 4 * TOKEN_BYTES) in range(104, 109)


def test_a_prompt_has_logits_for_its_last_token_alone():
    model, options = on_meta(vocab_size=2**17), {"dim": {"seq": 1024}, "batch": 4}
    logits = 4 * 1024 * 2**17 * 2
    generating, plain = plan_of(model, generate=2, **options), plan_of(model, **options)
    assert generating.live.bytes - generating.weights_bytes < logits // 8 and plain.live.bytes > logits


def test_a_cache_that_is_made_anew_for_each_token_leaves_its_segments_behind():
    run = package.simulate(on_meta(), runs=["batch=2048,seq=16"], generate=200).runs[0]
    assert run.reserved_bytes > 4 * run.peak_live_bytes


def test_an_encoder_decoder_has_a_cache_for_each_side():
    config = transformers.T5Config(num_layers=1, d_ff=64, vocab_size=99, decoder_start_token_id=0)
    plan = plan_of(transformers.T5ForConditionalGeneration(config), dim={"seq": "1..100"}, generate=30, batch=2)
    assert plan.json["generation"]["cache_bytes"] == 2 * (100 + 30) * 2 * 512 * 4


def test_experts_are_gathered_for_each_token_in_decoding():
    plan = plan_of(on_meta("mixtral"), dim={"seq": 4}, generate=4, batch=64)
    assert plan.json["live"]["tensors"][0]["bytes"] == 64 * 2 * (2 * 2048 * 512) * 2


def test_a_batch_with_no_padding_counts_where_it_gets_a_heavier_kernel():
    scores = 4 * 8 * 1024 * 1024 * 4
    live = {
        gpu: plan_of(on_meta(), dim={"seq": 1024}, batch=4, precision="fp16", gpu=gpu).live.bytes
        for gpu in ("t4", "l4")
    }
    assert live["l4"] < 2 * scores < live["t4"]


def test_lora_trains_adapters_alone_and_the_advice_ranks_what_saves():
    plan = package.plan(on_meta(), dim={"seq": "1..512"}, train=True, batch=4, gpu="l4", vram="2G")
    advice = {change["flags"]: change["live_bytes"] for change in plan.json["advice"]}
    assert {"--checkpointing", "--lora 16", "--lora 16 --quantize nf4", "--dim seq=1..256"} <= set(advice)
    assert list(advice.values()) == sorted(advice.values())
    adapted = package.plan(on_meta(), dim={"seq": "1..512"}, train=True, batch=4, gpu="l4", lora=16, retrace=False)
    adapters = 2 * 16 * (2 * 1024 + 2 * 640 + 3 * 2560) * 4
    assert adapted.live.bytes == advice["--lora 16"]
    assert (
        adapted.json["live"]["optimizer_state_bytes"]
        == 2 * adapters
        == 2 * (adapted.weights_bytes - plan.weights_bytes)
    )


@pytest.mark.parametrize(("kind", "twice"), [("nf4", False), ("nf4", True), ("int8", False)])
def test_a_quantised_layer_holds_what_that_of_bitsandbytes_does(kind, twice):
    layer = torch.nn.Linear(1024, 640, bias=False, dtype=torch.bfloat16)
    weight = real_quantized(layer, kind, twice=twice, device="cpu").weight
    states = [state for state in (getattr(weight, "quant_state", None),) if state] or [weight]
    states += [states[0].state2] if twice else []
    parts = [getattr(state, name, None) for state in states for name in ("absmax", "code", "offset", "SCB")]
    ours = QuantizedLinear(layer, kind, twice=twice)
    assert sum(x.nbytes for x in (ours.weight, *ours.buffers())) == sum(
        x.nbytes for x in (weight, *parts) if x is not None
    )


def test_quantising_leaves_the_embeddings_and_the_head():
    whole, small = (plan_of(on_meta(), dim={"seq": 8}, quantize=kind).weights_bytes for kind in (None, "nf4"))
    assert whole - small == pytest.approx(LINEAR_ELEMENTS * (2 - 1 / 2 - 4 / 64), abs=1024)
    with pytest.raises(package.BadInputError, match="add --lora"):
        plan_of(on_meta(), train=True, quantize="nf4")


@pytest.mark.parametrize(
    ("optimizer", "state"),
    [
        ("adamw", 8 * MIB),
        ("adamw_bnb_8bit", 2 * MIB + 2 * 4096 * 4),
        ("paged-adamw-8bit", None),
        ("adafactor", 2 * 4096),
    ],
)
def test_an_optimizers_state(optimizer, state):
    plan = plan_of(
        torch.nn.Linear(1024, 1024, bias=False), example_inputs=torch.ones(2, 1024), train=True, optimizer=optimizer
    )
    assert plan.json["live"].get("optimizer_state_bytes") == state
    assert ("go to the host" in str(plan)) == (state is None)


SMALL = {"d_model": 64, "encoder_layers": 1, "decoder_layers": 1, "vocab_size": 99}


@pytest.mark.parametrize(
    ("kind", "config", "job"),
    [
        ("BartForSequenceClassification", SMALL, {"dim": {"seq": "1..64"}}),
        ("BlenderbotForConditionalGeneration", {**SMALL, "d_model": 128}, {"dim": {"seq": 64}, "generate": 8}),
        ("Speech2TextForConditionalGeneration", SMALL, {"dim": {"frames": "100..400"}, "generate": 8}),
        ("T5ForConditionalGeneration", {"num_layers": 1, "vocab_size": 99}, {"dim": {"seq": 64}, "train": True}),
        ("T5ForConditionalGeneration", {"num_layers": 1, "vocab_size": 99}, {"dim": {"seq": 64}, "generate": 8}),
        ("GPT2ForSequenceClassification", {"n_layer": 1, "vocab_size": 99}, {"dim": {"seq": 64}}),
        ("XLNetLMHeadModel", {"n_layer": 1, "vocab_size": 99}, {"dim": {"seq": 64}}),
    ],
)
def test_a_model_with_checks_or_gaps_in_its_config_is_planned(kind, config, job):
    with torch.device("meta"):
        model = getattr(transformers, kind)(getattr(transformers, kind).config_class(**config))
    two, eight = (plan_of(model, batch=batch, **job).live.bytes for batch in (2, 8))
    assert model.get_memory_footprint() <= two < eight


def test_a_config_that_transformers_saved_with_an_infinity_opens(memplan, tmp_path):
    sizes = {"hidden_size": 64, "num_heads": 2, "n_groups": 1, "num_hidden_layers": 1, "vocab_size": 99}
    config = transformers.Mamba2Config(**sizes)
    config.save_pretrained(tmp_path)
    assert "Infinity" in (tmp_path / "config.json").read_text()
    plan = memplan.json(tmp_path, "--dim", "seq=64", "--batch", 2)
    assert plan["weights_bytes"] == pytest.approx(transformers.Mamba2ForCausalLM(config).get_memory_footprint(), 0.05)


def test_padding_shows_in_a_mask_that_the_model_shortens():
    class Listener(torch.nn.Module):
        def forward(self, sound, attention_mask):
            return sound if attention_mask[:, 320::320].all() else sound.repeat(1, 8)

    example = {"sound": torch.ones(2, 2**18), "attention_mask": torch.ones(2, 2**18, dtype=torch.bool)}
    plan = package.plan(Listener(), example, batch=4, keep_outputs=0)
    assert plan.live.bytes == (4 + 1 + 32) * MIB


def test_a_checkpoint_of_timm_takes_its_own_image_size(memplan, tmp_path):
    config = {"architecture": "resnet18", "num_classes": 10, "pretrained_cfg": {"input_size": [3, 160, 160]}}
    plan = memplan.json(write_folder(tmp_path / "resnet", config), "--batch", 2)
    assert plan["live"]["at"] == {"batch": 2, "height": 160, "width": 160} and plan["weights_bytes"] // MIB == 42


def test_inputs_follow_from_the_class():
    tiny = {"num_hidden_layers": 1, "hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32}
    whisper = transformers.WhisperConfig(encoder_layers=1, decoder_layers=1)
    with torch.device("meta"):
        cases = [
            (transformers.ViTForImageClassification(transformers.ViTConfig(**tiny)), {}, ["3", "224", "224"]),
            (transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(**tiny)), {"dim": {"samples": 16000}}, ["16000"]),
            (transformers.WhisperForConditionalGeneration(whisper), {"generate": 8}, ["80", "3000"]),
        ]
    for model, options, shape in cases:
        assert plan_of(model, **options).json["inputs"][0]["formula"] == ["batch", *shape]


@pytest.mark.parametrize(
    ("kind", "config", "dimension", "shapes"),
    [
        ("Wav2Vec2ForCTC", {"feat_extract_norm": "layer"}, "samples", [["1600"], ["1600"]]),
        ("Wav2Vec2ForCTC", {"feat_extract_norm": "group"}, "samples", [["1600"]]),
        ("Wav2Vec2BertForCTC", {"vocab_size": 9}, "frames", [["1600", "160"], ["1600"]]),
        ("ParakeetForCTC", {"encoder_config": {"num_hidden_layers": 1}}, "frames", [["1600", "80"], ["1600"]]),
    ],
)
def test_a_speech_model_gets_its_features_and_the_mask_that_it_is_used_with(kind, config, dimension, shapes):
    with torch.device("meta"):
        model = getattr(transformers, kind)(getattr(transformers, kind).config_class(num_hidden_layers=1, **config))
    assert [item["formula"][1:] for item in plan_of(model, dim={dimension: 1600}).json["inputs"]] == shapes


def test_a_genai_folder_needs_no_dimension_and_counts_its_cache_once(memplan, write_model, tmp_path):
    write_model(
        """g (int64[b, s] input_ids, int64[b, t] attention_mask, float16[b, 2, p, w] pk, float16[b, 2, p, w] pv)
             => (float16[b, s, 128] logits, float16[b, 2, t, w] k, float16[b, 2, t, w] v) <int64[1] one = {1}> {
          table = Cast<to=10>(embedding)  x = Gather(table, input_ids)
          sums = ReduceSum(attention_mask, one)  lengths = Cast<to=6>(sums)
          whole = Shape<start=1>(attention_mask)  total = Cast<to=6>(whole)
          logits, k, v = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=2>(x, x, x, pk, pv, lengths, total)
        }""",
        weights={"embedding": [99, 128]},
    )
    names = {"inputs": {"past_key_names": "pk", "past_value_names": "pv"}}
    names["outputs"] = {"present_key_names": "k", "present_value_names": "v"}
    decoder = {"filename": "model.onnx", "head_size": 64, "num_hidden_layers": 1, **names}

    def cache(shares, *flags):
        config = {
            "model": {"context_length": 4096, "decoder": decoder},
            "search": {"past_present_share_buffer": shares},
        }
        (tmp_path / "genai_config.json").write_text(json.dumps(config))
        return memplan.json(tmp_path, "--batch", 3, "--gpu", "l4", *flags)["live"]["cache_bytes"] / (3 * 2 * MIB)

    assert (cache(True), cache(False), cache(True, "--set", "max_length=1024", "--dim", "seq=1..100")) == (1, 2, 0.25)
    assert "max_length" in memplan(tmp_path, "--dim", "seq=4000", "--generate", 200, status=2).stderr
