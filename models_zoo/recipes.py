"""Every model that export.py knows. Each is built from its config, so nothing is downloaded."""

from dataclasses import replace

import torch
import torchvision
import transformers
from cases import CASES
from held_out import HELD_OUT
from recipe import CachedDecoder, Input, MaskedDecoder, Positional, Recipe, cache_names
from traceable import TraceableGroundingDino
from unet import UNet

PIXELS = Input("pixel_values", ("batch", 3, "height", "width"))
PIXEL_MASK = Input("pixel_mask", ("batch", "height", "width"), fill=1)
TOKENS = Input("input_ids", ("batch", "seq"), fill=1)
TOKEN_TYPES = Input("token_type_ids", ("batch", "seq"), fill=0)
TOKEN_MASK = Input("attention_mask", ("batch", "seq"), fill=1)
WAVEFORM = Input("input_values", ("batch", "samples"))
# Whisper takes exactly 30 seconds of log-mel frames.
MEL_FRAMES = Input("input_features", ("batch", 80, 3000))

TEXT = (TOKENS, TOKEN_MASK)
MASKED_IMAGE = (PIXELS, PIXEL_MASK)
IMAGE_AND_TEXT = (PIXELS, TOKENS, TOKEN_TYPES, TOKEN_MASK, PIXEL_MASK)

LOGITS = ("logits",)
HIDDEN = ("last_hidden_state",)
DETECTIONS = ("logits", "pred_boxes")

# No size is 1 or equal to another, because tracing would take that for a rule. The image's sides are no multiple of
# Swin's patch or window, so that its padding is traced.
IMAGE_SIZES = {"batch": 2, "height": 450, "width": 610}
SMALL_IMAGE_SIZES = {"batch": 2, "height": 100, "width": 132}
TEXT_SIZES = {"batch": 2, "seq": 14}
CACHE_SIZES = {"batch": 3, "seq": 5, "past": 7}

GPT2_LAYERS = 2
LLAMA_LAYERS = 4


def resnet50() -> torch.nn.Module:
    return torchvision.models.resnet50()


def detr() -> torch.nn.Module:
    backbone = transformers.ResNetConfig(out_features=["stage4"])
    config = transformers.DetrConfig(backbone_config=backbone, num_labels=91)
    return Positional(transformers.DetrForObjectDetection(config), MASKED_IMAGE, DETECTIONS)


def swin() -> torch.nn.Module:
    return Positional(transformers.SwinModel(transformers.SwinConfig(), add_pooling_layer=False), [PIXELS], HIDDEN)


def grounding_dino() -> torch.nn.Module:
    config = transformers.GroundingDinoConfig(disable_custom_kernels=True)
    return TraceableGroundingDino(transformers.GroundingDinoForObjectDetection(config), IMAGE_AND_TEXT, DETECTIONS)


def bert() -> torch.nn.Module:
    config = transformers.BertConfig(attn_implementation="eager")
    return Positional(transformers.BertModel(config, add_pooling_layer=False), TEXT, HIDDEN)


def gpt2() -> torch.nn.Module:
    config = transformers.GPT2Config(n_layer=GPT2_LAYERS, attn_implementation="eager")
    return MaskedDecoder(transformers.GPT2LMHeadModel(config))


def wav2vec2() -> torch.nn.Module:
    config = transformers.Wav2Vec2Config(num_hidden_layers=4)
    return Positional(transformers.Wav2Vec2ForCTC(config), [WAVEFORM], LOGITS)


def vit() -> torch.nn.Module:
    config = transformers.ViTConfig(hidden_size=384, num_attention_heads=6, intermediate_size=1536, num_hidden_layers=4)
    return Positional(transformers.ViTForImageClassification(config), [PIXELS], LOGITS, interpolate_pos_encoding=True)


def convnext() -> torch.nn.Module:
    return torchvision.models.convnext_tiny()


def mobilenet_v3() -> torch.nn.Module:
    return torchvision.models.mobilenet_v3_large()


def distilbert() -> torch.nn.Module:
    # In fp16 the TorchScript exporter turns fused attention into a graph of mixed types, which ONNX Runtime rejects.
    config = transformers.DistilBertConfig(attn_implementation="eager")
    return Positional(transformers.DistilBertForSequenceClassification(config), TEXT, LOGITS)


def t5_encoder() -> torch.nn.Module:
    return Positional(transformers.T5EncoderModel(transformers.T5Config()), TEXT, HIDDEN)


def llama() -> torch.nn.Module:
    config = transformers.LlamaConfig(
        hidden_size=1024,
        intermediate_size=2816,
        num_hidden_layers=LLAMA_LAYERS,
        num_attention_heads=16,
        num_key_value_heads=4,
    )
    return CachedDecoder(transformers.LlamaForCausalLM(config))


def whisper_encoder() -> torch.nn.Module:
    return Positional(transformers.WhisperModel(transformers.WhisperConfig()).encoder, [MEL_FRAMES], HIDDEN)


def decoder_inputs(layers: int, kv_heads: int) -> list[Input]:
    return [TOKENS, *(Input(name, ("batch", kv_heads, "past", 64)) for name in cache_names("past", layers))]


def decoder_outputs(layers: int) -> list[str]:
    return ["logits", *cache_names("present", layers)]


BERT = Recipe(bert, TEXT, HIDDEN, TEXT_SIZES, distinct_weights=False)

RECIPES = {
    "resnet50": Recipe(
        resnet50, [PIXELS], LOGITS, IMAGE_SIZES, distinct_weights=False, output_axes={"logits": {0: "batch"}}
    ),
    "detr": Recipe(detr, MASKED_IMAGE, DETECTIONS, IMAGE_SIZES, distinct_weights=False),
    "swin": Recipe(swin, [PIXELS], HIDDEN, IMAGE_SIZES, distinct_weights=False),
    "grounding_dino": Recipe(
        grounding_dino, IMAGE_AND_TEXT, DETECTIONS, IMAGE_SIZES | TEXT_SIZES, distinct_weights=False
    ),
    "bert": BERT,
    "bert_dynamo": replace(BERT, exporter="dynamo"),
    "gpt2_kv": Recipe(
        gpt2, decoder_inputs(GPT2_LAYERS, 12), decoder_outputs(GPT2_LAYERS), CACHE_SIZES, distinct_weights=False
    ),
    "wav2vec2": Recipe(wav2vec2, [WAVEFORM], LOGITS, {"batch": 2, "samples": 16000}, distinct_weights=False),
    "vit": Recipe(vit, [PIXELS], LOGITS, SMALL_IMAGE_SIZES, exporter="dynamo"),
    "convnext": Recipe(convnext, [PIXELS], LOGITS, SMALL_IMAGE_SIZES),
    "mobilenet_v3_fp16": Recipe(mobilenet_v3, [PIXELS], LOGITS, SMALL_IMAGE_SIZES, exporter="dynamo", fp16=True),
    "unet_fp16": Recipe(UNet, [PIXELS], LOGITS, {"batch": 2, "height": 37, "width": 51}, fp16=True),
    "distilbert_fp16": Recipe(distilbert, TEXT, LOGITS, TEXT_SIZES, fp16=True),
    "t5_encoder": Recipe(t5_encoder, TEXT, HIDDEN, TEXT_SIZES),
    "llama_kv_fp16": Recipe(
        llama, decoder_inputs(LLAMA_LAYERS, 4), decoder_outputs(LLAMA_LAYERS), CACHE_SIZES, exporter="dynamo", fp16=True
    ),
    "whisper_encoder": Recipe(whisper_encoder, [MEL_FRAMES], HIDDEN, {"batch": 2}, exporter="dynamo"),
    **CASES,
    **HELD_OUT,
}
