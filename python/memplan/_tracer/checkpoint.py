"""A Transformers model from its config, with no weights. Of a Hub model, only configs and file headers are fetched."""

import contextlib
import json
import os
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import huggingface_hub
import safetensors
import torch
import transformers
from huggingface_hub import errors as hub_errors

from memplan._errors import BadInputError, UndecidedError
from memplan._tracer.errors import summary
from memplan._tracer.inputs import Inputs
from memplan._tracer.job import Job
from memplan._tracer.subject import Subject
from memplan._tracer.task_inputs import add_inputs

_STORED_TYPES = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16, "F64": torch.float64}


def _fetch(name: str, file: str) -> str | None:
    if os.path.isdir(name):
        return os.path.join(name, file) if os.path.isfile(os.path.join(name, file)) else None
    try:
        return str(huggingface_hub.hf_hub_download(name, file))
    except hub_errors.EntryNotFoundError:
        return None


def _read_json(path: str | None) -> dict[str, Any]:
    try:
        content = json.loads(Path(path).read_bytes()) if path else {}
    except ValueError as error:
        raise BadInputError(f"{path} is not valid JSON ({summary(error)})") from error
    if not isinstance(content, dict):
        raise BadInputError(f"{path} is no config: it holds no JSON object")
    return content


def _config_file(name: str) -> str:
    try:
        file = name if os.path.isfile(name) else _fetch(name, "config.json")
    except hub_errors.GatedRepoError as error:
        raise BadInputError(f"{name} is gated: accept its terms on the Hub, and set HF_TOKEN") from error
    except OSError as error:
        raise BadInputError(f"{name} is no file or folder, and the Hub does not give it ({summary(error)})") from error
    if file is None:
        where = "has no" if os.path.isdir(name) else "is no file or folder, and the Hub cannot be reached or has no"
        raise BadInputError(f"{name} {where} config.json; name a Transformers model")
    return file


def _config(name: str, file: str, *, trusts_code: bool) -> Any:
    fields = _read_json(file)
    if "model_type" not in fields and "pretrained_cfg" in fields:  # timm's own
        fields |= {"model_type": "timm_wrapper", "architectures": ["TimmWrapperForImageClassification"]}
    kind = fields.get("model_type")
    if fields.get("auto_map") and trusts_code:
        return transformers.AutoConfig.from_pretrained(name, trust_remote_code=True)
    if isinstance(kind, str) and kind in transformers.CONFIG_MAPPING:
        # Transformers reads only plain UTF-8, and decodes more than JSON does, such as infinities.
        with TemporaryDirectory() as folder:
            Path(folder, "config.json").write_text(json.dumps(fields))
            return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if fields.get("auto_map"):
        raise BadInputError(f"{name} needs its own code, which runs only with --trust-remote-code")
    if kind is None:
        raise BadInputError(f"{name} has no model_type, so it is not the config of a Transformers model")
    raise BadInputError(f"{name}: Transformers {transformers.__version__} has no model type {kind!r}; upgrade it")


def _stored_type(name: str) -> torch.dtype | None:
    """What most of its weights are, which Transformers loads them as where the config does not say."""
    if os.path.isdir(name):
        counts: Counter[str] = Counter()
        for file in sorted(Path(name).glob("*.safetensors"))[:1]:
            with contextlib.suppress(safetensors.SafetensorError), safetensors.safe_open(file, "pt") as tensors:
                counts.update(tensors.get_slice(key).get_dtype() for key in tensors.keys())  # noqa: SIM118
    else:
        try:
            counts = Counter(huggingface_hub.get_safetensors_metadata(name).parameter_count)
        except (hub_errors.NotASafetensorsRepoError, OSError):
            return None
    return next((_STORED_TYPES[kind] for kind, _ in counts.most_common() if kind in _STORED_TYPES), None)


def _build(config: Any, job: Job, *, trusts_code: bool) -> Any:
    generator = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
    named = (config.architectures or [""])[0]
    if trusts_code and (own := getattr(config, "auto_map", None)):
        auto = next((key for key, kind in own.items() if str(kind).endswith(f".{named}")), generator)
        return getattr(transformers, auto).from_config(config, trust_remote_code=True)
    kind = getattr(transformers, named, None)
    if kind and transformers.PreTrainedModel in getattr(kind, "__mro__", ()):
        if kind.can_generate() or not job.generate:
            return kind(config)
    elif not job.generate:
        # With no class named, a language model is taken with its head, which holds most of a step's memory.
        generator = generator if type(config) in getattr(transformers, generator)._model_mapping else "AutoModel"
    if type(config) not in getattr(transformers, generator)._model_mapping:
        raise BadInputError(f"--generate: a model of type {config.model_type} cannot generate; drop the flag")
    return getattr(transformers, generator).from_config(config)


def _take_quantization(subject: Subject, stored: dict[str, Any], job: Job) -> None:
    if stored.get("load_in_4bit") or stored.get("load_in_8bit"):
        subject.quantize = "nf4" if stored.get("load_in_4bit") else "int8"
        subject.quantizes_twice = bool(stored.get("bnb_4bit_use_double_quant"))
    elif stored and not (job.quantize or job.precision):
        raise UndecidedError(
            f"{subject.name} is quantised with {stored.get('quant_method')}, whose kernels memplan does not model; "
            "plan it as bitsandbytes would hold it (--quantize nf4 or int8), or unquantised (--precision bf16)"
        )


def subject_of_checkpoint(name: str, job: Job, wanted: set[str], *, trusts_code: bool) -> Subject:
    """`name` is a folder, a config.json or a name on the Hub."""
    file = _config_file(name)
    home = os.path.dirname(os.path.abspath(name)) if os.path.isfile(name) else name
    usual = torch.get_default_dtype()
    try:
        config = _config(name, file, trusts_code=trusts_code)
        config.dtype = config.dtype or _stored_type(home) or torch.float32
        torch.set_default_dtype(config.dtype)
        with torch.device("meta"):
            module = _build(config, job, trusts_code=trusts_code)
        if settings := _read_json(_fetch(home, "generation_config.json") if job.generate else None):
            module.generation_config = transformers.GenerationConfig.from_dict(settings)
    except BadInputError:
        raise
    except Exception as error:  # a config may hold anything, and a model may need another package
        raise BadInputError(f"{name}: Transformers cannot build it ({summary(error)})") from error
    finally:
        torch.set_default_dtype(usual)
    subject = Subject(os.path.basename(os.path.abspath(home)) if os.path.exists(name) else name, module, Inputs())
    if job.generate and not settings:
        subject.assumptions.append("no generation_config.json was found, so sampling and beams are as in config.json")
    _take_quantization(subject, dict(getattr(config, "quantization_config", None) or {}), job)
    takes_images = module.main_input_name == "pixel_values" and "height" not in wanted
    add_inputs(subject, job, wanted, _read_json(_fetch(home, "preprocessor_config.json")) if takes_images else {})
    return subject
