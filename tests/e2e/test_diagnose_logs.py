import math
import random
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import tomllib
from conftest import Memplan

MIB, GIB = 2**20, 2**30
REPORTED = tomllib.loads(Path(__file__).with_name("reported_logs.toml").read_text(encoding="utf-8"))["log"]


@pytest.mark.parametrize("log", REPORTED, ids=lambda log: log["after"])
def test_logs_like_those_of_public_reports(memplan: Memplan, log: dict[str, Any]) -> None:
    if log["cause"] == "refused":
        assert "no out-of-memory message" in memplan("diagnose", input=log["text"], status=2).stderr
        return
    result = memplan.json("diagnose", input=log["text"])
    first = result["failures"][0]
    assert (result["cause"], result["site"]) == (log["cause"], log.get("site"))
    assert first["figures"].get("request_bytes") == (log["request"] * MIB if "request" in log else None)
    assert first["stage"] == log.get("stage", first["stage"])
    if "allocated" in log:
        assert result["peak_allocated_bytes"] == log["allocated"] * MIB


def torch_message(request: str, free: str, allocated: str, *, middle: str = "", unallocated: str = "10.00 MiB") -> str:
    return (
        f"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {request}. GPU 0 has a total capacity of "
        f"40.00 GiB of which {free} is free. {middle} Of the allocated memory {allocated} is allocated by PyTorch, and "
        f"{unallocated} is reserved by PyTorch but unallocated.\n"
    )


def ort_message(size: int, node: str = "y", op: str = "Conv") -> str:
    return (
        f"Non-zero status code returned while running {op} node. Name:'{node}' Status Message: "
        f"Failed to allocate memory for requested buffer of size {size}\n"
    )


def holding(*gibibytes: float) -> str:
    return " ".join(f"Process {i} has {size:.2f} GiB memory in use." for i, size in enumerate(gibibytes))


LOADING = "    param_applied = fn(param)\n"
VLLM_START = "Free memory on device ({}/80.0 GiB) on startup is less than desired GPU memory utilization (1.0, 80 GiB)"
LLAMA = "allocating 900.00 MiB on device 0: cudaMalloc failed: out of memory\n"
NO_CHANGE = "no batch size changes"


@pytest.mark.parametrize(
    ("log", "cause", "evidence", "remedy"),
    [
        (torch_message("96.00 MiB", "0 bytes", "2.00 GiB", middle=holding(37, 3)), "other_process", "37.00 GiB", "smi"),
        # In a container the only process that is listed is the job itself.
        (torch_message("96.00 MiB", "0 bytes", "39.00 GiB", middle=holding(40)), "none", "was full", "smaller"),
        (torch_message("96.00 MiB", "0 bytes", "9.00 GiB", middle=holding(40)), "none", "libraries in this", "librar"),
        (torch_message("60.00 GiB", "0 bytes", "2.00 GiB", middle=holding(37, 3)), "large_tensor", "60.00", "smaller"),
        (torch_message("2.00 GiB", "30.00 GiB", "9.00 GiB", middle="10.00 GiB allowed;"), "limit", "10.00", "fraction"),
        (torch_message("30.00 MiB", "30.00 GiB", "9.00 GiB"), "none", "shows 30.00 GiB free", None),
        (torch_message("131072.00 GiB", "1.00 GiB", "9.00 GiB"), "corrupt_size", "131072.00 GiB", "shapes"),
        (LOADING + torch_message("96.00 MiB", "0 bytes", "39.00 GiB"), "weights", "loading", NO_CHANGE),
        (ort_message(18446744073709551360), "corrupt_size", "18446744073709551360 bytes", "shapes"),
        (ort_message(MIB, op="ReorderOutput"), "host_memory", "CPU", "host"),
        ("CUDA failure 2: out of memory ; GPU=0 ; expr=cudaSetDevice(0);", "other_process", "context", "smi"),
        (VLLM_START.format(20.0), "other_process", "60.00 GiB", "utilization 0.25"),
        (VLLM_START.format(79.0), "limit", "79.00 GiB", "utilization 0.98"),
        (LLAMA + "failed to allocate buffer for kv cache", "kv_cache", "900.0 MiB", "(-c)"),
        (LLAMA + "unable to allocate CUDA0 buffer", "weights", "900.0 MiB", "(-ngl)"),
        (
            "Memory cgroup out of memory: Killed process 9 (python) anon-rss:1048576kB",
            "host_memory",
            "1.00 GiB",
            "--mem",
        ),
        ("Killed", "host_memory", "most often", "host"),
    ],
    ids=range(17),
)
def test_each_cause_has_its_evidence_and_its_remedy(
    memplan: Memplan, log: str, cause: str, evidence: str, remedy: str | None
) -> None:
    result = memplan.json("diagnose", input=log)
    assert result["cause"] == cause
    assert evidence in result["evidence"]
    assert remedy in " ".join(fix["change"] for fix in result["fixes"]) if remedy else not result["fixes"]


def test_the_first_failure_leads_and_the_rest_are_listed(memplan: Memplan) -> None:
    warning = "Tactic Device request: 4229MB Available: 2658MB.\n"
    result = memplan.json("diagnose", input=warning + "".join(ort_message(i * GIB, f"n{i}") for i in range(1, 14)))
    assert [finding["site"] for finding in [result, *result["others"]]] == [f"n{i}" for i in range(1, 11)]
    assert [entry["figures"]["request_bytes"] for entry in result["failures"]] == [i * GIB for i in range(1, 11)]
    assert result["unlisted_failures"] == 4


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_logs_as_windows_and_editors_save_them(memplan: Memplan, tmp_path: Path, encoding: str, newline: str) -> None:
    log = "café\n" + ort_message(3 * GIB, "/a/Conv") + "12 requests failed\n"
    typeset = log.replace("'/a/Conv'", "\u2018/a/Conv\u2019").replace("of size ", "of\u00a0size\u00a0")
    (tmp_path / "log").write_bytes((log if encoding == "cp1252" else typeset).replace("\n", newline).encode(encoding))
    assert memplan.json("diagnose", tmp_path / "log") == memplan.json("diagnose", input=log)


@pytest.fixture
def convolution(write_model: Callable[..., Path]) -> Path:
    """Its node y makes 256 bytes a pixel from as many, with 147,456 bytes of weights."""
    graph = """g (float[batch, 3, height, width] x) => (float y) {
        a = Conv<pads=[1,1,1,1]>(x, v)
        [y] y = Conv<pads=[1,1,1,1]>(a, w) }"""
    return write_model(graph, weights={"v": [64, 3, 3, 3], "w": [64, 64, 3, 3]})


@pytest.mark.parametrize(
    ("size", "node", "cause", "kind", "sides"),
    [
        (256 * 2048 * 2048, "y", "large_tensor", "activation", {2048}),
        (256 * 2048 * 2048, "fused y", "large_tensor", "activation", {2048}),
        (256 * 2999 * 3001, "y", "large_tensor", "activation", {2999, 3001}),  # two primes
        (512 * 2048 * 2048 + 147456 + 256, "y", "workspace", "workspace", {2048}),
        (256 * 2160 * 3840 + 147456, "y", "workspace", "workspace", {2160, 3840}),
    ],
)
def test_the_named_node_is_solved_for_first(
    memplan: Memplan, convolution: Path, size: int, node: str, cause: str, kind: str, sides: set[int]
) -> None:
    flags = ["--model", convolution, "--res", "100..4000", "--batch", 1]
    result = memplan.json("diagnose", *flags, input=ort_message(size, node))
    match = result["matches"][0]
    assert (result["cause"], match["tensor"], match["kind"]) == (cause, "y", kind)
    assert {match["dims"]["height"], match["dims"]["width"]} == sides
    assert not any("--model" in doubt for doubt in result["doubts"])


def test_any_shape_in_the_range_is_found(memplan: Memplan, convolution: Path) -> None:
    draw = random.Random(0)
    for _ in range(15):
        size = 256 * draw.randint(1, 300) * draw.randint(100, 4000) * draw.randint(100, 4000)
        result = memplan.json("diagnose", "--model", convolution, "--res", "100..4000", input=ort_message(size))
        assert size in [4 * math.prod(match["shape"]) for match in result["matches"] if match["kind"] == "activation"]


def test_while_loading_only_weights_match(memplan: Memplan, convolution: Path) -> None:
    log = "Exception during initialization: Failed to allocate memory for requested buffer of size 147456"
    result = memplan.json("diagnose", "--model", convolution, "--res", "8..64", input=log)
    assert (result["cause"], [(match["tensor"], match["dims"]) for match in result["matches"]]) == (
        "weights",
        [("w", {})],
    )


def test_a_parameters_size_is_not_blamed_on_the_batch(memplan: Memplan, zoo: Path) -> None:
    flags = ["--model", zoo / "text_cnn.onnx", "--dim", "seq=100"]
    result = memplan.json("diagnose", "examples/text_cnn/error.txt", *flags)
    assert [fix["change"].startswith(NO_CHANGE) for fix in result["fixes"]] == [True]


def test_the_report_ends_with_a_plan_that_runs(memplan: Memplan, convolution: Path) -> None:
    log = "loss.backward()\n in backward\n" + torch_message("8.00 GiB", "1.00 GiB", "38.00 GiB")
    text = memplan("diagnose", "--model", convolution, "--res", "256..1024", "--batch", 32, input=log).stdout
    words = shlex.split(text.splitlines()[-1])
    assert words == shlex.split(f"memplan {convolution} --res 256..1024 --runtime torch --train --vram 40960M")
    assert memplan.json(*words[1:])["max_batch"] > 0
