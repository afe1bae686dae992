"""`check` on a Triton model repository."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pytest
from conftest import Memplan

MIB = 2**20
RELU = "g (float[batch, n] x) => (float[batch, n] y) { y = Relu(x) }"
TENSORS = """max_batch_size: 8
input [ { name: "x" data_type: TYPE_FP32 dims: [ 1048576 ] } ]
output [ { name: "y" data_type: TYPE_FP32 dims: [ -1 ] } ]
"""
OPEN = TENSORS.replace("1048576", "-1")


class Repository:
    def __init__(self, memplan: Memplan, folder: Path, model: Path) -> None:
        self.memplan, self.folder, self.model = memplan, folder, model

    def add(self, name: str, config: str | None, versions: str = "1", file: str = "model.onnx") -> None:
        (self.folder / name).mkdir(parents=True, exist_ok=True)
        if config is not None:
            (self.folder / name / "config.pbtxt").write_text(config)
        for version in versions.split():
            (self.folder / name / version).mkdir(exist_ok=True)
            shutil.copy(self.model, self.folder / name / version / file)

    def arguments(self, keys: str | None) -> list[object]:
        project = self.folder.with_name("memplan.toml")
        project.write_text(f'[triton]\nrepository = "{self.folder.name}"\n{keys}')
        return ["check", self.folder if keys is None else project]

    def check(self, *flags: object, keys: str | None = None, status: int = 0) -> Any:
        return self.memplan.json(*self.arguments(keys), *(flags or ["--gpu", "t4"]), status=status)

    def refusal(self, keys: str | None = None) -> str:
        return str(self.memplan(*self.arguments(keys), "--gpu", "t4", status=2).stderr)


@pytest.fixture
def repository(memplan: Memplan, write_model: Callable[..., Path], tmp_path: Path) -> Repository:
    return Repository(memplan, tmp_path / "models", write_model(RELU))


def set_aside(answer: Any) -> dict[str, int]:
    return {part["name"]: part["bytes"] for part in answer["set_aside"]}


def replicas(answer: Any) -> dict[str, int]:
    return {model["name"]: model["replicas"] for model in answer["models"]}


def parameter(key: str, value: object) -> str:
    return f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}\n'


def test_every_instance_the_pool_and_the_input_buffers_count(repository: Repository) -> None:
    repository.add("a", TENSORS + "instance_group [ { count: 2 }, { kind: KIND_GPU }, { kind: KIND_CPU count: 9 } ]")
    answer = repository.check()
    (model,), (process,) = answer["models"], answer["processes"]
    assert (model["replicas"], model["live"]["bytes"]) == (3, 64 * MIB)
    assert set_aside(answer) == {"Triton's CUDA pool": 64 * MIB, "Triton's input buffers": 3 * 32 * MIB}
    total = answer["total_bytes"]
    assert total == process["context_bytes"] + 3 * model["device_bytes"] + 160 * MIB
    repository.check("--gpu", "t4", "--vram", total)
    repository.check("--gpu", "t4", "--vram", total - 1, status=1)
    repository.check("--gpu", "t4", "--vram", total, "--cuda-pool", "65M", status=1)
    repository.check("--gpu", "t4", "--cuda-pool", "20G", status=1)


@pytest.mark.parametrize(
    ("policy", "names"),
    [
        ("", ["a"]),
        ("version_policy: { all { } }", ["a/1", "a/2", "a/10"]),
        ("version_policy: { latest { num_versions: 2 } }", ["a/2", "a/10"]),
        ("version_policy: { specific { versions: [1, 7, 10] } }", ["a/1", "a/10"]),
    ],
)
def test_each_loaded_version_counts(repository: Repository, policy: str, names: list[str]) -> None:
    repository.add("a", TENSORS + policy, versions="1 2 10 011 warmup")
    answer = repository.check()
    assert list(replicas(answer)) == names
    assert answer["models"][-1]["model"].endswith("a/10/model.onnx")


def test_a_check_is_of_one_gpu(repository: Repository) -> None:
    repository.add("a", TENSORS + "instance_group [ { count: 2 gpus: [ 1 ] }, { } ]")
    assert replicas(repository.check()) == {"a": 3}
    repository.add("b", TENSORS + "instance_group { gpus: 0 }")
    assert "GPUs 0, 1" in repository.refusal()
    assert replicas(repository.check(keys="device-id = 0")) == {"a": 1, "b": 1}


def test_the_cpu_counts_where_it_shares_the_memory(repository: Repository) -> None:
    repository.add("a", TENSORS + "instance_group { kind: KIND_CPU }")
    assert repository.check()["total_bytes"] == (64 + 500) * MIB
    answer = repository.check("--gpu", "orin-nano-8")
    assert replicas(answer) == {"a on the CPU": 2}
    assert set_aside(answer)["Triton's pinned pool"] == 256 * MIB


def test_open_dims_need_a_range(repository: Repository) -> None:
    repository.add("a", OPEN)
    assert "any size of x[1]" in repository.check(status=3)["reason"]
    keys = '[triton.model.a]\ndim = { n = "1..1000" }\n'
    assert repository.check(keys=keys)["models"][0]["live"]["at"] == {"batch": 8, "n": 1000}
    assert "max_batch_size decides" in repository.refusal(keys + "batch = 2")
    assert "did you mean 'a'" in repository.refusal(keys.replace(".a]", ".aa]"))
    repository.add("a", OPEN + 'model_warmup { inputs { key: "x" value { dims: 1001 } } }')
    assert "size of 1001" in repository.refusal(keys)


def test_a_batch_that_the_config_leaves_open(repository: Repository) -> None:
    keys = "[triton.model.a]\ndim = { n = 5 }\n"
    repository.add("a", None)
    assert repository.check(keys=keys)["models"][0]["batch"] == 4
    repository.add("a", OPEN.replace(": 8", ": 0").replace("-1", "-1, -1"))
    assert "any size of the batch" in repository.check(keys=keys, status=3)["reason"]
    assert repository.check(keys=keys + "batch = 70")["models"][0]["batch"] == 70


def test_the_config_does_not_yield_to_a_narrower_range(repository: Repository) -> None:
    repository.add("a", TENSORS)
    answer = repository.check(keys='[triton.model.a]\ndim = { n = 5, batch = "1..2" }')
    assert answer["models"][0]["live"]["bytes"] == 64 * MIB


@pytest.mark.parametrize(
    ("config", "file", "reason"),
    [
        (None, "model.py", "backend 'python'"),
        ('platform: "pytorch_libtorch"', "model.pt", "backend 'pytorch'"),
        ('backend: "vllm" instance_group { kind: KIND_MODEL }', "model.json", "backend 'vllm'"),
        (TENSORS, "model.plan", "an engine cannot be read"),
        (TENSORS, "other.onnx", "which backend"),
        (TENSORS + 'backend: "onnxruntime"', "other.onnx", "is absent"),
        (TENSORS + "version_policy { specific { versions: 3 } } backend: 'onnxruntime'", "model.onnx", "no version"),
        (TENSORS + "sequence_batching { state [ { input_name: 'h' } ] }", "model.onnx", "state"),
        (TENSORS + parameter("execution_mode", 1), "model.onnx", "execution_mode"),
        (
            TENSORS + "optimization { execution_accelerators { gpu_execution_accelerator: [ { name: 'tensorrt' } ] } }",
            "model.onnx",
            "accelerator 'tensorrt'",
        ),
        ("ensemble_scheduling { step [ { model_name: 'a' }, { model_name: 'c' } ] }", "none", "step 'c'"),
    ],
)
def test_what_is_not_counted_never_fits(repository: Repository, config: str | None, file: str, reason: str) -> None:
    repository.add("a", TENSORS)
    repository.add("b", config, file=file)
    assert reason in repository.check(status=3)["reason"]
    assert set_aside(repository.check(keys='[triton.model.b]\nmemory = "2G"'))["b, as given"] == 2048 * MIB
    repository.check(keys='[triton.model.b]\nmemory = "15G"', status=1)


def test_an_arena_beside_a_given_figure_cannot_count_on_backing_off(repository: Repository) -> None:
    repository.add("a", TENSORS.replace("1048576", "9000000"))
    repository.add("b", None, file="model.py")
    keys = '[triton.model.b]\nmemory = "{}"'
    free = repository.check(keys=keys.format(0))["total_bytes"]
    repository.check("--vram", free - 16 * MIB, keys=keys.format(0))
    repository.check("--vram", free - 15 * MIB, keys=keys.format("1M"), status=1)


def test_an_ensemble_with_steps_on_the_cpu_fits(repository: Repository) -> None:
    repository.add("a", TENSORS)
    repository.add("pre", "instance_group [ { kind: KIND_CPU } ]", file="model.py")
    steps = "{ model_name: 'pre' input_map { key: 'i' value: 'j' } }, { model_name: 'a' model_version: -1 }"
    repository.add("all", f"platform: 'ensemble' ensemble_scheduling {{ step [ {steps} ] }}", versions="")
    repository.add(".git", None, versions="")
    answer = repository.check()
    assert replicas(answer) == {"a": 1}
    assert answer["notes"][0].startswith("pre is not counted")


def test_an_engine_is_planned_from_its_source(memplan: Memplan, repository: Repository) -> None:
    repository.add("a", TENSORS + 'instance_group { count: 3 profile: [ "0", "1" ] }', file="model.plan")
    (model,) = repository.check(keys='[triton.model.a]\npath = "model.onnx"\nprecision = "fp16"')["models"]
    flags = ["--dim", "n=1048576", "--batch", 8, "--runtime", "tensorrt", "--precision", "fp16", "--concurrency", 2]
    assert (model["replicas"], model["reserved"]) == (3, memplan.json(repository.model, *flags)["reserved"])


def test_settings_count_where_the_backend_reads_them(repository: Repository) -> None:
    repository.add("a", TENSORS + parameter("gpu_mem_limit", 32 * MIB))
    repository.check(status=1)
    accelerator = 'gpu_execution_accelerator { name: "cuda" parameters { key: "gpu_mem_limit" value: "1024" } }'
    repository.add("a", f"{TENSORS} optimization {{ execution_accelerators {{ {accelerator} }} }}")
    assert "Triton ignores it" in repository.check()["notes"][0]
    (repository.folder / "a/configs").mkdir()
    (repository.folder / "a/configs/big.pbtxt").write_text(TENSORS.replace(": 8", ": 4096"))
    repository.check(keys='config-name = "big"', status=1)


def test_the_limit_that_is_advised_saves_what_it_says(repository: Repository, zoo: Path) -> None:
    repository.model = zoo / "bert.onnx"
    config = repository.memplan(repository.model, "--dim", "seq=256", "--batch", 16, "--emit", "triton").stdout
    repository.add("a", config := config.replace("count: 1", "count: 4"))
    before = repository.check("--vram", "4G", status=1)
    assert not any("tuned" in saving["change"] for saving in before["savings"])
    saving = next(saving for saving in before["savings"] if "gpu_mem_limit" in saving["change"])
    repository.add("a", config + parameter("gpu_mem_limit", saving["change"].split()[-1]))
    assert repository.check("--vram", "30G")["total_bytes"] == before["total_bytes"] - saving["bytes"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (TENSORS + "instance_groups { count: 9 }", "config.pbtxt:4: this is not a valid Triton config"),
        (TENSORS.replace("1048576", "4, 4"), "is [-1, -1] in the model, and [-1, 4, 4] in the config"),
        (TENSORS.replace("1048576", "0"), "a size of 0"),
        (TENSORS.replace('"x"', '"z"'), "no input 'z'"),
        (TENSORS + parameter("gpu_mem_limit", "4G"), "a number of bytes"),
    ],
)
def test_a_config_that_triton_refuses_is_refused(repository: Repository, config: str, message: str) -> None:
    repository.add("a", config)
    assert message in repository.refusal()


def test_a_folder_of_other_things_is_refused(repository: Repository) -> None:
    repository.add("src", None, versions="")
    assert "is no Triton model repository" in repository.refusal()


def test_every_field_of_tritons_own_schema_is_taken(repository: Repository) -> None:
    from google.protobuf import text_format
    from tritonclient.grpc.model_config_pb2 import ModelConfig

    def fill(message: Any, choice: int) -> None:
        """`choice` picks among enum values and the members of a oneof."""
        for field in message.DESCRIPTOR.fields:
            oneof = field.containing_oneof
            if oneof and oneof.fields[choice % len(oneof.fields)] != field:
                continue
            current = getattr(message, field.name)
            if field.message_type and field.message_type.GetOptions().map_entry:
                key, value = field.message_type.fields
                name = "k" if key.type == key.TYPE_STRING else 1
                fill(current[name], choice) if value.message_type else current.update({name: "v"})
            elif field.message_type and hasattr(current, "add"):
                fill(current.add(), choice)
                current.add().CopyFrom(current[0])
            elif field.message_type:
                current.SetInParent()
                fill(current, choice // 3 if oneof else choice)
            else:
                values = [value.number for value in field.enum_type.values] if field.enum_type else [1]
                scalar = "s" if field.type == field.TYPE_STRING else values[choice % len(values)]
                scalar = True if field.type == field.TYPE_BOOL else scalar
                current.extend([scalar] * 2) if hasattr(current, "extend") else setattr(message, field.name, scalar)

    for choice in range(15):
        fill(config := ModelConfig(), choice)
        repository.add(f"m{choice}", text_format.MessageToString(config))
    assert len(repository.check(status=3)["cases"]) > 1


def test_a_failure_points_at_its_config(memplan: Memplan, repository: Repository, tmp_path: Path) -> None:
    repository.add("a", TENSORS.replace(": 8", ": 4096"))
    config = repository.folder / "a/config.pbtxt"
    memplan("check", config, "--gpu", "t4", "--junit", tmp_path / "out.xml", status=1)
    case = ElementTree.parse(tmp_path / "out.xml").find(".//testcase[failure]")
    assert case is not None and (case.get("name"), case.get("file")) == ("a", str(config))
    memplan("check", repository.folder, "--gpu", "t4", "--junit", config, status=2)


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        ("resnet50", ["--res", "224..512"]),
        ("bert", ["--dim", "seq=1..256", "--set", "enable_mem_pattern=0", "--set", "use_tf32=0"]),
        ("bert", ["--dim", "seq=128", "--set", "graph_optimization_level=0", "--set", "gpu_mem_limit=2G"]),
    ],
)
def test_what_emit_writes_reads_back(repository: Repository, zoo: Path, model: str, flags: list[str]) -> None:
    repository.model = zoo / f"{model}.onnx"
    config = repository.memplan(repository.model, *flags, "--vram", "3G", "--emit", "triton").stdout
    repository.add("a", config)
    (planned,) = repository.check("--vram", "3G")["models"]
    assert f"max_batch_size: {planned['batch']}\n" in config
    repository.add("a", config.replace("max_batch_size: ", "max_batch_size: 1"))
    repository.check("--vram", "3G", status=1)


def test_the_servers_own_onnx_runtime_is_planned_for(repository: Repository, zoo: Path) -> None:
    repository.model = zoo / "resnet50.onnx"
    command = [repository.model, "--res", 224, "--vram", "4G", "--emit", "triton"]
    cure = parameter("enable_mem_pattern", 0)
    assert cure in repository.memplan(*command).stdout
    repository.add("a", repository.memplan(*command, "--runtime-version", "1.30").stdout)
    repository.check("--vram", "4G", "--runtime-version", "1.30")
    assert cure.strip() in repository.check("--vram", "4G", status=1)["cases"][0]["message"]


def test_emit_leaves_room_for_the_input_buffers(memplan: Memplan, repository: Repository) -> None:
    command = [repository.model, "--dim", "n=1048576", "--vram", "1600M"]
    alone = memplan.json(*command, "--reserve", "64M", "--set", "enable_mem_pattern=0")["max_batch"]
    repository.add("a", memplan(*command, "--emit", "triton").stdout)
    assert alone / 3 < repository.check("--vram", "1600M")["models"][0]["batch"] < alone
    assert "input buffers" in memplan(*command, "--batch", alone, "--emit", "triton", status=2).stderr
