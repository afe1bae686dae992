"""What the benchmarks share."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
MEMPLAN = Path(os.environ.get("MEMPLAN", ROOT / "build/memplan"))
IMAGES = ["--res", "450..1000"]
ZOO = {
    "resnet50": IMAGES,
    "detr": IMAGES,
    "swin": IMAGES,
    "grounding_dino": [*IMAGES, "--dim", "seq=1..256"],
    "bert": ["--dim", "seq=1..512"],
    "bert_dynamo": ["--dim", "seq=1..512"],
    "gpt2_kv": ["--dim", "seq=1..512", "--dim", "past=1..512"],
    "wav2vec2": ["--dim", "samples=16000..480000"],
}


@dataclass(frozen=True)
class Cost:
    seconds: float
    processor_seconds: float  # on all cores together, which other load changes far less
    megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.processor_seconds:.2f} s of processor time), {self.megabytes:,.0f} MB"


def measure(*command: object, repeats: int = 5) -> Cost:
    """The median run, by GNU time."""
    costs = []
    for _ in range(repeats):
        with tempfile.NamedTemporaryFile("r") as log:
            done = subprocess.run(
                ["/usr/bin/time", "-qf", "%e %U %S %M", "-o", log.name, *map(str, command)],
                capture_output=True,
                text=True,
            )
            seconds, user, system, kibibytes = map(float, log.read().split())
        if done.returncode > 1:
            raise RuntimeError(done.stderr)
        costs.append(Cost(seconds, user + system, kibibytes * 1024 / 1e6, done.stdout))
    return sorted(costs, key=lambda cost: cost.seconds)[repeats // 2]


def ask(*arguments: object, environment: dict[str, str] | None = None) -> Any:
    done = subprocess.run([MEMPLAN, *map(str, arguments), "--json"], capture_output=True, text=True, env=environment)
    if done.returncode > 1:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)
