"""Holds the built envelope against real cuDNN. Exits 1 if it covers too few convolutions.

The random ones are new to the fit. The models' layers are new to it only under another --seed.
"""

import statistics
import sys
from collections import defaultdict

from convolutions import random_convolutions
from deviceless_cudnn import CARDS
from probe import at_random_batches, model_layers, probe
from survey import CHECKED_SEED, CHECKED_SHAPES, Need, parse_options, survey

LEAST_SHARE = 0.995
# Overshoot is a share of the call's tensors, which says little where they are smaller than this.
LARGE_CALL_BYTES = 256 << 20


def _column(need: Need) -> str:
    question = need.question
    if question.runtime == "torch":
        return f"PyTorch, {question.direction.replace('_', ' ')}"
    return f"ONNX Runtime, mode {question.mode}" + ("" if need.tf32 else ", no TF32")


def report(title: str, needs: list[Need]) -> float:
    """Prints the share that is covered and the median overshoot, and returns the lowest share."""
    cells = defaultdict(list)
    for need, answer in zip(needs, probe(rows=(need.row() for need in needs)), strict=True):
        spare, tensors = answer["envelope"] - need.workspace, need.question.convolution.tensor_bytes()
        cells[_column(need), need.question.capability].append((spare, tensors))
    print(f"\n| {title} | {' | '.join(card.name for card in CARDS.values())} |\n{'| --- ' * (len(CARDS) + 1)}|")
    shares = []
    for column in sorted({column for column, _ in cells}):
        texts = []
        for calls in (cells[column, capability] for capability in CARDS):
            shares.append(sum(spare >= 0 for spare, _ in calls) / len(calls))
            overshoots = [spare / tensors for spare, tensors in calls if tensors >= LARGE_CALL_BYTES]
            texts.append(f"{shares[-1]:.2%}, +{statistics.median(overshoots or [0]):.2f}")
        print(f"| {column} | {' | '.join(texts)} |")
    return min(shares)


def main() -> None:
    options = parse_options(__doc__, count=5000, shapes=CHECKED_SHAPES, seed=CHECKED_SEED)
    drawn = random_convolutions(options.count, options.seed)
    of_models = at_random_batches(model_layers(options.models, options.shapes, options.seed))
    covers_random = report(f"{len(drawn)} random", survey(options.wheels, drawn)) >= LEAST_SHARE
    covers_models = report(f"{len(of_models)} of models", survey(options.wheels, of_models)) == 1
    sys.exit(0 if covers_random and covers_models else 1)


if __name__ == "__main__":
    main()
