#!/usr/bin/env python3
"""Gives a stand-in device real cuDNN's workspace: reads a convolution on each line, and prints its sizes.

STAND_IN_CUDNN="python bench/workspace/answer.py FOLDER/nvidia/cudnn ort"
"""

import argparse
import json
import sys
from functools import cache
from pathlib import Path
from typing import Any

from convolutions import PASSES, Convolution
from deviceless_cudnn import Cudnn, Question

DTYPES = {0: "float32", 1: "float64", 2: "float16", 9: "bfloat16"}


def question_of(line: str, runtime: str) -> Question:
    """tests/stand_in/deviceless_workspace.h writes the line."""
    shapes: dict[str, Any] = {key: tuple(values) for key, values in json.loads(line).items()}
    capability, dtype, direction, heuristic_b, channels_last, uneven = shapes.pop("call")
    convolution = Convolution(DTYPES[dtype], **shapes, channels_last=bool(channels_last), uneven_padding=bool(uneven))
    return Question(capability, convolution, PASSES[direction], runtime, "B" if heuristic_b else "A")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wheel", type=Path, help="the folder nvidia/cudnn of the Python package")
    parser.add_argument("runtime", choices=["ort", "torch"])
    options = parser.parse_args()
    answer = cache(Cudnn(options.wheel).answer)
    for line in sys.stdin:
        question = question_of(line, options.runtime)
        usual, without_tf32 = answer(question)
        if usual is None:
            sys.exit(f"answer.py: cuDNN has no engine for {question}")
        print(usual.workspace, (without_tf32 or usual).workspace, flush=True)


if __name__ == "__main__":
    main()
