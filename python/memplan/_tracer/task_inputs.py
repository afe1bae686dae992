"""The inputs and labels of a Transformers model, from its class."""

import inspect
from collections.abc import Mapping
from typing import Any

import torch
from transformers.models.auto import modeling_auto

from memplan._errors import BadInputError
from memplan._tracer.formulas import Span
from memplan._tracer.inputs import BOXES, PREFIX, Input, Inputs, PerSample
from memplan._tracer.job import Job
from memplan._tracer.subject import Subject, unwrapped

_Shape = list[int | str]
_LABELS: dict[str, _Shape] = {
    **dict.fromkeys(["CAUSAL_LM", "MASKED_LM", "TOKEN_CLASSIFICATION", "IMAGE_TEXT_TO_TEXT"], ["batch", "seq"]),  # noqa: RUF024
    **dict.fromkeys(["SEQUENCE_CLASSIFICATION", "IMAGE_CLASSIFICATION", "AUDIO_CLASSIFICATION"], ["batch"]),  # noqa: RUF024
    "SEMANTIC_SEGMENTATION": ["batch", "height", "width"],
}


def _serves(model: Any, task: str) -> bool:
    names = getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES", {}).values()
    return any(type(model).__name__ in ([name] if isinstance(name, str) else name) for name in names)


def _longs(name: str, *shape: int | str) -> Input:
    return Input(name, torch.long, list(shape))


def _context(config: Any) -> int:
    fields = ("max_position_embeddings", "max_target_positions", "n_positions")
    return next((int(length) for name in fields if (length := getattr(config, name, None) or 0) > 0), 0)


def _image_sides(config: Any, preprocessing: Mapping[str, Any]) -> list[Span]:
    """What its image processor gives: a fixed size, or any side up to the longest."""
    size = preprocessing.get("crop_size") if preprocessing.get("do_center_crop") else preprocessing.get("size")
    size = size if isinstance(size, Mapping) else {"shortest_edge": size}
    if longest := size.get("longest_edge") or preprocessing.get("max_size"):
        return [(min(size.get("shortest_edge") or longest, longest), longest)] * 2
    sides = size.get("height") and (size["height"], size["width"])
    sides = sides or getattr(config, "image_size", None) or size.get("shortest_edge")
    sides = sides or (getattr(config, "pretrained_cfg", None) or {}).get("input_size", ())[1:]
    return [(side, side) for side in (sides if isinstance(sides, list | tuple) else [sides] * 2)] if sides else []


def _features_of_a_frame(config: Any) -> int:
    if hasattr(config, "input_feat_per_channel"):
        return int(config.input_feat_per_channel * config.input_channels)
    encoder = getattr(config, "encoder_config", config)
    return int(getattr(encoder, "feature_projection_input_dim", 0) or getattr(encoder, "num_mel_bins", 0))


def _source(subject: Subject, model: Any, name: str, preprocessing: Mapping[str, Any]) -> list[Input]:
    config = model.config
    if name == "input_ids":
        return [_longs(name, "batch", "seq"), _longs("attention_mask", "batch", "seq")]
    if name == "pixel_values":
        vision = getattr(config, "vision_config", None) or getattr(config, "encoder", None) or config
        subject.ranges.update(zip(("height", "width"), _image_sides(vision, preprocessing), strict=False))
        frames = [vision.num_frames] if getattr(vision, "num_frames", None) else []
        shape: _Shape = ["batch", *frames, getattr(vision, "num_channels", 3), "height", "width"]
        return [Input(name, model.dtype, shape), _longs("pixel_mask", "batch", "height", "width")]
    if name in ("input_values", "input_features") and hasattr(config, "num_mel_bins"):
        # Whisper's encoder halves its frames; a spectrogram transformer has them first.
        frames = [2 * config.max_source_positions] if name == "input_features" else []
        return [
            Input(name, model.dtype, ["batch", *([] if frames else [config.max_length]), config.num_mel_bins, *frames])
        ]
    if name == "input_features" and (features := _features_of_a_frame(config)):
        return [Input(name, model.dtype, ["batch", "frames", features]), _longs("attention_mask", "batch", "frames")]
    if name == "input_values":
        # Those that normalise over the whole waveform are used with zeros for padding, and no mask.
        masks = getattr(config, "feat_extract_norm", "group") != "group"
        return [Input(name, model.dtype, ["batch", "samples"]), *[_longs("attention_mask", "batch", "samples")] * masks]
    raise BadInputError(
        f"the inputs of {type(model).__name__} do not follow from its class ({name}); "
        "name a function that returns the model and an example, as package.module:function"
    )


def _labels(model: Any, target: str) -> dict[str, Any]:
    if _serves(model, "OBJECT_DETECTION"):
        boxes = Input("labels.boxes", model.dtype, [BOXES, 4])
        return {"labels": PerSample({"class_labels": _longs("labels.class_labels", BOXES), "boxes": boxes})}
    if _serves(model, "QUESTION_ANSWERING"):
        return {name: _longs(name, "batch") for name in ("start_positions", "end_positions")}
    shape = next((shape for task, shape in _LABELS.items() if _serves(model, task)), None)
    if shape == ["batch"] and (model.config.num_labels == 1 or "multi" in (model.config.problem_type or "")):
        return {"labels": Input("labels", model.dtype, ["batch", model.config.num_labels])}
    shape = ["batch", target] if model.can_generate() and shape != ["batch"] else shape
    return {"labels": _longs("labels", *shape)} if shape else {}


def add_inputs(subject: Subject, job: Job, wanted: set[str], preprocessing: Mapping[str, Any] | None = None) -> None:
    model = unwrapped(subject.module)
    config, takes = model.config, inspect.signature(model.forward).parameters
    if job.generate and not model.can_generate():
        raise BadInputError(f"--generate: {type(model).__name__} cannot generate; drop the flag")
    sources = [model.main_input_name]
    if {"input_ids", "pixel_values"} <= set(takes):
        if not model.can_generate():
            sources = ["input_ids", "pixel_values"]
        elif sources == ["input_ids"] and "height" in wanted:
            raise BadInputError(
                f"{type(model).__name__} lays images out in its own way; drop --res to plan text alone, or name a "
                "function that returns the model and an example, as package.module:function"
            )
        elif sources == ["input_ids"]:
            subject.assumptions.append("the prompts hold text alone")
    given = [item for name in sources for item in _source(subject, model, name, preprocessing or {})]
    keywords: dict[str, Any] = {item.name: item for item in given if item.name in takes or item.name in sources}
    has_decoder = config.is_encoder_decoder and "decoder_input_ids" in takes
    target = "target" if has_decoder and "target" in wanted else "seq"
    if job.train:
        keywords |= _labels(model, target) | ({"use_cache": False} if "use_cache" in takes else {})
    if has_decoder and job.generate:
        keywords["decoder_input_ids"] = _longs("decoder_input_ids", "batch", PREFIX)
    elif has_decoder and "labels" not in keywords and not _serves(model, "SEQUENCE_CLASSIFICATION"):
        keywords["decoder_input_ids"] = _longs("decoder_input_ids", "batch", target)
    subject.inputs = Inputs((), keywords)
    subject.context = _context(config.get_text_config(decoder=True)) or _context(config)
    room = subject.context - (0 if has_decoder else job.generate)
    if "seq" in subject.inputs.dimensions() and room > 0:
        subject.ranges["seq"] = (1, room)
