#!/usr/bin/env python3
"""Holds memplan's figures for ONNX Runtime against the real runtime, whose CUDA provider runs on the stand-in device.

Both sides leave out cuDNN's workspace, of which memplan knows only a bound, so that the rest can be held to the byte.

bench/ort_accuracy.py compare models_zoo/*.onnx
bench/ort_accuracy.py record my.onnx --run batch=1,seq=128 --run batch=8,seq=512 --records build/records
bench/ort_accuracy.py compare my.onnx --records build/records
bench/ort_accuracy.py cpu my.onnx --run batch=1,seq=128 --version 1.32.0
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
MEMPLAN = os.environ.get("MEMPLAN", ROOT / "build/memplan")
STRATEGY = "arena_extend_strategy"
STRATEGIES = ("kNextPowerOfTwo", "kSameAsRequested")
WEIGHTS_OUTSIDE = "session.use_device_allocator_for_initializers=1"
NO_PATTERN = "enable_mem_pattern=0"
TOLERANCE = 0.01
DEFAULT_PROCESSES = 3

Dims = dict[str, int]


def json_of(*command: object, environment: dict[str, str] | None = None) -> Any:
    done = subprocess.run([*map(str, command)], env=environment, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(done.stderr.strip()[-400:] or f"exit status {done.returncode}")
    return json.loads(done.stdout)


@contextmanager
def runnable(model: Path) -> Iterator[Path]:
    """The model itself, or a copy beside a sparse file of zeros where its weights are absent."""
    if Path(f"{model}.data").exists():
        yield model
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(shutil.copy(model, folder))
        with Path(f"{copy}.data").open("wb") as weights:
            weights.truncate(1 << 36)
        yield copy


def probe(version: str, model: Path, shapes: list[Dims], *flags: str) -> Any:
    sys.path.append(str(ROOT / "tests/stand_in"))
    device = import_module("stand_in").set_up(version)
    command = sys.executable, ROOT / "bench/ort_probe.py", device.ort_library, model, json.dumps(shapes), *flags
    return json_of(*command, environment=device.environment(capacity=1 << 40, workspace=0))


def record(version: str, model: Path, shapes: list[Dims], settings: list[str]) -> dict[str, Any]:
    def real(runs: list[Dims], *flags: str) -> Any:
        return probe(version, model, runs, *flags, *(f"--set={setting}" for setting in settings))

    live = real(shapes, "--weights-outside", "--no-pattern", "--no-arena")
    runs = [
        {
            "dims": dims,
            "peak_live_bytes": peak,
            "reserved_bytes_weights_outside": real([dims] * 2, "--weights-outside")["held"],
            "reserved_bytes_default_samples": [real([dims] * 2)["held"][1] for _ in range(DEFAULT_PROCESSES)],
        }
        for dims, peak in zip(shapes, live["peak"], strict=True)
    ]
    sequences = [
        {
            STRATEGY: strategy,
            "reserved_bytes": real(shapes, "--weights-outside", "--no-pattern", f"--set={STRATEGY}={strategy}")["held"],
        }
        for strategy in STRATEGIES
    ]
    return {
        "onnxruntime": live["version"],
        "settings": settings,
        "weights_bytes": live["loaded"],
        "shapes": runs,
        "sequences": sequences,
    }


def simulate(model: Path, shapes: list[Dims], *settings: str, flags: tuple[str, ...] = ()) -> Any:
    runs = [word for dims in shapes for word in ("--run", ",".join(f"{name}={size}" for name, size in dims.items()))]
    options = "--json", "--workspace=none", *(f"--set={setting}" for setting in settings), *flags
    return json_of(MEMPLAN, "simulate", model, *runs, *options)


@dataclass(frozen=True)
class Case:
    kind: str  # live, reserved or default
    error: float  # as a share of the measured figure; of several figures, the furthest off
    passes: bool


def figures_case(kind: str, predicted: list[int], measured: list[int]) -> Case:
    error = max((ours / real - 1 for ours, real in zip(predicted, measured, strict=True)), key=abs)
    return Case(kind, error, abs(error) <= TOLERANCE)


def range_case(low: int, high: int, samples: list[int]) -> Case:
    """Processes differ under the default settings: the range must hold each, and end within 1.5 times the highest."""
    holds = (1 - TOLERANCE) * low <= min(samples) and max(samples) <= (1 + TOLERANCE) * high <= 1.5 * max(samples)
    return Case("default", high / max(samples) - 1, holds)


def compare(model: Path, truth: Any, flags: tuple[str, ...] = ()) -> Iterator[Case]:
    flags = (*flags, f"--runtime-version={truth['onnxruntime']}", *(f"--set={s}" for s in truth.get("settings", [])))

    def reserved(shapes: list[Dims], *settings: str) -> list[int]:
        runs = simulate(model, shapes, WEIGHTS_OUTSIDE, *settings, flags=flags)["runs"]
        return [run["reserved_bytes"] for run in runs]

    for shape in truth["shapes"]:
        twice = [shape["dims"]] * 2
        first, second = simulate(model, twice, flags=flags)["runs"]
        yield figures_case("live", [first["peak_live_bytes"]], [shape["peak_live_bytes"]])
        yield figures_case("reserved", reserved(twice), shape["reserved_bytes_weights_outside"])
        yield range_case(
            second["reserved_low_bytes"], second["reserved_bytes"], shape["reserved_bytes_default_samples"]
        )
    for sequence in truth["sequences"]:
        strategy = f"{STRATEGY}={sequence[STRATEGY]}"
        predicted = reserved([shape["dims"] for shape in truth["shapes"]], NO_PATTERN, strategy)
        yield figures_case("reserved", predicted, sequence["reserved_bytes"])


def table_row(name: str, cases: list[Case]) -> str:
    def span(kind: str) -> str:
        errors = [case.error for case in cases if case.kind == kind]
        return f"{min(errors):+.2%} to {max(errors):+.2%}" if any(errors) else "0"

    single = [case.error == 0 for case in cases if case.kind != "default"]
    counts = f"{sum(case.passes for case in cases)} of {len(cases)} | {sum(single)} of {len(single)}"
    return f"| {name} | {counts} | {span('live')} | {span('reserved')} |"


def print_comparison(models: list[Path], records: Path, flags: tuple[str, ...]) -> bool:
    """Whether every model was answered, with no live peak too low."""
    print("| model | cases passed | exact to the byte | error of live | error of reserved |\n" + "| --- " * 5 + "|")
    everything: list[Case] = []
    answered = True
    for model in models:
        try:
            cases = list(compare(model, json.loads((records / f"{model.stem}.json").read_text()), flags))
        except RuntimeError as error:
            answered = False
            print(f"| {model.stem} | no answer: {error} | | | |", flush=True)
            continue
        everything += cases
        print(table_row(model.stem, cases), flush=True)
    print(table_row("all", everything))
    return answered and all(case.error >= -TOLERANCE for case in everything if case.kind == "live")


def print_cpu_comparison(version: str, model: Path, shapes: list[Dims]) -> None:
    """Weights are left out, as the CPU provider maps some from their file, past any allocator."""
    with runnable(model) as path:
        real = probe(version, path, shapes, "--cpu", "--no-pattern", "--no-arena")
    ours = simulate(model, shapes, NO_PATTERN, flags=("--runtime=ort-cpu", f"--runtime-version={version}"))
    for run, peak in zip(ours["runs"], real["peak"], strict=True):
        predicted, measured = run["peak_live_bytes"] - ours["weights_bytes"], peak - real["loaded"]
        print(f"{model.stem} {run['dims']}: {predicted:,} for {measured:,}, {predicted / measured - 1:+.2%}")


def parse_dims(text: str) -> Dims:
    return {name: int(size) for name, size in (pair.split("=") for pair in text.split(","))}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["compare", "record", "cpu"])
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--records", type=Path, default=ROOT / "models_zoo/records", help="the folder of NAME.json")
    parser.add_argument("--run", action="append", type=parse_dims, help="a shape; by default those of the record")
    parser.add_argument("--version", default="1.30.0", help="the onnxruntime-gpu to run; compare takes the record's")
    parser.add_argument("--set", action="append", default=[], help="record under this option of the CUDA provider")
    parser.add_argument("--precision", help="compare what memplan predicts for a conversion with that file's record")
    options = parser.parse_args()
    try:
        if options.action == "compare":
            flags = (f"--precision={options.precision}",) if options.precision else ()
            return 0 if print_comparison(options.models, options.records, flags) else 1
        for model in options.models:
            path = options.records / f"{model.stem}.json"
            shapes = options.run or [shape["dims"] for shape in json.loads(path.read_text())["shapes"]]
            if options.action == "cpu":
                print_cpu_comparison(options.version, model, options.run or shapes[:1])
                continue
            options.records.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(".partial")
            with runnable(model) as ready:
                draft.write_text(json.dumps(record(options.version, ready, shapes, options.set)) + "\n")
            draft.replace(path)
    except (OSError, RuntimeError) as error:
        print(f"ort_accuracy.py: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
