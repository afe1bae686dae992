"""Architectures that the ONNX Runtime model was not written against."""

import torch
import torchvision
import transformers
from recipe import CachedDecoder, Input, Positional, Recipe, cache_names

IMAGE = Input("pixel_values", ("batch", 3, "height", "width"))
TOKENS = Input("input_ids", ("batch", "seq"), fill=1)
TEXT = (TOKENS, Input("attention_mask", ("batch", "seq"), fill=1))
TRANSLATION = (*TEXT, Input("decoder_input_ids", ("batch", "target"), fill=1))
QWEN_LAYERS = 2
QWEN_INPUTS = (TOKENS, *(Input(name, ("batch", 2, "past", 64)) for name in cache_names("past", QWEN_LAYERS)))
QWEN_OUTPUTS = ("logits", *cache_names("present", QWEN_LAYERS))

LOGITS = ("logits",)
HIDDEN = ("last_hidden_state",)
IMAGE_SIZES = {"batch": 2, "height": 196, "width": 252}
TEXT_SIZES = {"batch": 2, "seq": 14, "target": 9, "past": 7}
SMALL_ENCODER = {"hidden_size": 384, "num_attention_heads": 6, "intermediate_size": 1536, "num_hidden_layers": 3}


class LstmTagger(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = torch.nn.Embedding(8000, 256)
        self.lstm = torch.nn.LSTM(256, 256, num_layers=2, bidirectional=True, batch_first=True)
        self.tags = torch.nn.Linear(512, 48)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return torch.log_softmax(self.tags(self.lstm(self.embedding(tokens))[0]), -1)


def deberta() -> torch.nn.Module:
    config = transformers.DebertaV2Config(
        **SMALL_ENCODER, vocab_size=8000, relative_attention=True, position_buckets=256, pos_att_type=["p2c", "c2p"]
    )
    return Positional(transformers.DebertaV2Model(config), TEXT, HIDDEN)


def clip_text() -> torch.nn.Module:
    config = transformers.CLIPTextConfig(num_hidden_layers=3, max_position_embeddings=512)
    return Positional(transformers.CLIPTextModel(config), TEXT, ("last_hidden_state", "pooler_output"))


def bart() -> torch.nn.Module:
    config = transformers.BartConfig(
        vocab_size=8000, d_model=512, encoder_layers=2, decoder_layers=2, encoder_ffn_dim=2048, decoder_ffn_dim=2048
    )
    return Positional(transformers.BartForConditionalGeneration(config), TRANSLATION, LOGITS, use_cache=False)


def modernbert() -> torch.nn.Module:
    return Positional(transformers.ModernBertModel(transformers.ModernBertConfig(**SMALL_ENCODER)), TEXT, HIDDEN)


def qwen3() -> torch.nn.Module:
    config = transformers.Qwen3Config(
        vocab_size=16000,
        hidden_size=512,
        intermediate_size=1536,
        num_hidden_layers=QWEN_LAYERS,
        num_attention_heads=8,
        num_key_value_heads=2,
        head_dim=64,
    )
    return CachedDecoder(transformers.Qwen3ForCausalLM(config))


def depth_anything() -> torch.nn.Module:
    backbone = transformers.Dinov2Config(
        hidden_size=384,
        num_attention_heads=6,
        num_hidden_layers=4,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
        attn_implementation="eager",
    )
    model = transformers.DepthAnythingForDepthEstimation(transformers.DepthAnythingConfig(backbone_config=backbone))
    return Positional(model, [IMAGE], ("predicted_depth",))


def poolformer() -> torch.nn.Module:
    config = transformers.PoolFormerConfig(depths=[1, 1, 2, 1])
    return Positional(transformers.PoolFormerForImageClassification(config), [IMAGE], LOGITS)


HELD_OUT = {
    "efficientnet": Recipe(torchvision.models.efficientnet_b0, [IMAGE], LOGITS, IMAGE_SIZES),
    "densenet_fp16": Recipe(torchvision.models.densenet121, [IMAGE], LOGITS, IMAGE_SIZES, fp16=True),
    "deberta": Recipe(deberta, TEXT, HIDDEN, TEXT_SIZES),
    "bart": Recipe(bart, TRANSLATION, LOGITS, TEXT_SIZES),
    "lstm_tagger": Recipe(LstmTagger, [TOKENS], LOGITS, TEXT_SIZES),
    "depth_anything_fp16": Recipe(depth_anything, [IMAGE], ("predicted_depth",), IMAGE_SIZES, fp16=True),
    "clip_text_fp16": Recipe(
        clip_text, TEXT, ("last_hidden_state", "pooler_output"), TEXT_SIZES, exporter="dynamo", fp16=True
    ),
    "qwen3_kv_fp16": Recipe(qwen3, QWEN_INPUTS, QWEN_OUTPUTS, TEXT_SIZES, exporter="dynamo", fp16=True),
    "modernbert": Recipe(modernbert, TEXT, HIDDEN, TEXT_SIZES, exporter="dynamo"),
    "poolformer": Recipe(poolformer, [IMAGE], LOGITS, IMAGE_SIZES, exporter="dynamo"),
    "shufflenet": Recipe(torchvision.models.shufflenet_v2_x1_0, [IMAGE], LOGITS, IMAGE_SIZES, exporter="dynamo"),
}
