"""Whether PyTorch always has an engine without workspace to fall back on. Exits 1 if some call has none."""

import argparse
import itertools
import sys
from pathlib import Path

from convolutions import random_convolutions
from deviceless_cudnn import CARDS, Cudnn
from survey import questions_about


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path, help="the folder nvidia/cudnn of the Python package")
    parser.add_argument("--count", type=int, default=3500, help="of random convolutions, which the cards take in turn")
    parser.add_argument("--seed", type=int, default=4)
    options = parser.parse_args()
    cudnn = Cudnn(options.wheel)
    calls = zip(random_convolutions(options.count, options.seed), itertools.cycle(CARDS))
    questions = [question for call in calls for question in questions_about(*call) if question.runtime == "torch"]
    sizes = {question: cudnn.least_workspace(question) for question in questions}
    misses = [question for question, size in sizes.items() if size != 0]
    for question in misses:
        print(question, sizes[question])
    print(f"{len(misses)} of {len(sizes):,} calls have no engine without workspace")
    sys.exit(1 if misses else 0)


if __name__ == "__main__":
    main()
