"""Fits cost_models/kernels/convolution_envelope.tsv to the answers of real cuDNN. Build again afterwards."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from convolutions import PASSES, Convolution, random_convolutions
from deviceless_cudnn import CARDS, Question, version_of
from probe import ROOT, at_random_batches, model_layers, probe
from survey import CHECKED_SEED, CHECKED_SHAPES, Need, parse_options, survey

TABLE = ROOT / "cost_models/kernels/convolution_envelope.tsv"
MIB = 1 << 20
Array = np.ndarray[Any, Any]

# The formulas that a row may have, as the table's columns of numbers.
_COPIES = [(0, 0), (1, 0), (0, 1), (1, 1), (2, 1), (1, 2), (2, 2), (3, 3), (4, 4), (8, 8)]
_SLICES = [(0, 0), *itertools.product([8, 256], [16, 64, 256, 1024, 2048])]
FORMULAS = np.array(
    [
        (*copies, filters, sums, *slices)
        for sums, slices, copies, filters in itertools.product([0, 1, 2, 4], _SLICES, _COPIES, [1, 3, 8])
    ]
)
# A row's condition is that a trait is at most one of these, or above it.
THRESHOLDS = {
    "width": [2],
    "channels_last": [0],
    "rank": [1, 2],
    "groups": [1, 8],
    "inputs": [1, 4, 16, 32, 64, 128, 256, 512, 1024],
    "outputs": [1, 4, 16, 32, 64, 128, 256, 512, 1024],
    "aligned": [0],
    "taps": [1, 4, 9, 27, 49],
    "depth": [64, 256, 1024, 2048, 4608, 9216, 20000],
    "stride": [1, 2],
    "dilation": [1],
    "uneven": [0],
}
CUTS = [(trait, value) for trait, values in THRESHOLDS.items() for value in values]
# These choose the family of engines. They come first, since no one of them alone may show a gain.
FIRST_CUTS = [("width", 2), ("groups", 1), ("channels_last", 0), ("rank", 2), ("rank", 1), ("taps", 9)]

# An envelope costs its size as a share of the call's tensors, to which this is added: small calls seldom decide a plan.
SMALL_CALL_BYTES = 512 * MIB
# So one more copy of the tensors is paid for wherever it saves a miss in this many calls.
MISS_COST = 1500
# Real layers must all be covered, and their tightness matters most.
MODEL_MISS_COST, MODEL_WEIGHT = 100 * MISS_COST, 40
# Where a gradient's workspace cannot be had, PyTorch takes another engine. So real layers' tightness counts for more.
GRADIENT_WEIGHT, GRADIENT_MODEL_WEIGHT = 0.05, 2 * MODEL_WEIGHT
# Few of the models' layers are transposed, but a U-Net has its peak beside them.
TRANSPOSED_MODEL_WEIGHT = 4 * MODEL_WEIGHT
# The misses that a row is expected to have beyond those seen. It keeps rows from fitting chance.
UNSEEN_MISSES = 2.0
FEWEST_CALLS_IN_A_ROW = 40
# A cut is also judged with cheaper misses, so that one which parts most of them from the rest already shows a gain.
MISS_DISCOUNTS = (1, 1 / 4, 1 / 16, 1 / 64)
# Mode A answers twenty times sooner than mode B, so inference in mode A is asked this many times as often.
QUICK_FACTOR = 4


@dataclass
class Calls:
    """Those of one pass on one card, under one setting."""

    sizes: Array  # by call and formula: the cost of the envelope's size
    misses: Array  # likewise, of its being too small
    below: Array  # by cut and call: whether the call is at most the threshold
    risks: Array  # by formula: the cost of its unseen misses


def _is_gradient(convolution: Convolution, direction: str) -> bool:
    return direction == "backward_filter" or (direction == "backward_data" and not convolution.transposed)


def _weight(convolution: Convolution, direction: str, is_real: bool) -> float:
    if _is_gradient(convolution, direction):
        return GRADIENT_MODEL_WEIGHT if is_real else GRADIENT_WEIGHT
    if not is_real:
        return 1
    return MODEL_WEIGHT if direction == "forward" else TRANSPOSED_MODEL_WEIGHT


def _calls(
    workspaces: dict[Convolution, int], probed: list[dict[str, Any]], of_models: set[Convolution], direction: str
) -> Calls:
    terms = np.array([answer["terms"] for answer in probed], np.float32)
    times = FORMULAS.astype(np.float32)
    envelopes = terms[:, :1] + terms[:, 1:] @ times[:, :4].T + np.minimum(terms[:, 4:] * times[:, 4], times[:, 5] * MIB)
    misses = envelopes < np.array(list(workspaces.values()), np.float32)[:, None]
    is_real = np.array([[convolution in of_models] for convolution in workspaces])
    scales = np.array([[convolution.tensor_bytes() + SMALL_CALL_BYTES] for convolution in workspaces])
    weights = np.array([[_weight(convolution, direction, convolution in of_models)] for convolution in workspaces])
    sizes = envelopes * (weights / scales).astype(np.float32)
    # A step is planned around its one largest envelope, so a single loose layer must cost more than many near ones.
    is_gradient = np.array([[_is_gradient(convolution, direction)] for convolution in workspaces])
    sizes *= 1 + (is_real & is_gradient) * envelopes / scales.astype(np.float32)
    miss_costs = misses * np.where(is_real, MODEL_MISS_COST, MISS_COST).astype(np.float32)
    below = [[answer["traits"][trait] <= value for answer in probed] for trait, value in CUTS]
    # The more a formula misses elsewhere, the less a row can rely on it. The root lets rare misses tell too.
    return Calls(sizes, miss_costs, np.array(below), MISS_COST * UNSEEN_MISSES * (0.1 + misses.mean(0) ** 0.25))


Row = tuple[Array, dict[str, int]]  # a formula, and its conditions such as {"taps<=": 9}


def _best_cut(below: Array, sizes: Array, misses: Array) -> int:
    lower_sizes, lower_misses = (below.astype(np.float32) @ costs for costs in (sizes, misses))
    sides = (lower_sizes, lower_misses), (sizes.sum(0) - lower_sizes, misses.sum(0) - lower_misses)
    return int(np.argmin(sum((size + share * miss).min(1) for size, miss in sides for share in MISS_DISCOUNTS)))


def _rows(calls: Calls, members: Array) -> tuple[float, list[Row]]:
    """A decision tree, grown greedily and pruned where a cut does not pay."""
    sizes, misses, below = calls.sizes[members], calls.misses[members], calls.below[:, members]
    totals = sizes.sum(0) + misses.sum(0)
    best = int((totals + calls.risks).argmin())
    whole: tuple[float, list[Row]] = totals[best] + calls.risks[best], [(FORMULAS[best], {})]
    usable = np.flatnonzero(np.minimum(below.sum(1), (~below).sum(1)) >= FEWEST_CALLS_IN_A_ROW)
    if not len(usable):
        return whole
    if first := [CUTS.index(cut) for cut in FIRST_CUTS if CUTS.index(cut) in usable]:
        cut = first[0]
    else:
        cut = usable[_best_cut(below[usable], sizes, misses)]
    del sizes, misses
    trait, value = CUTS[cut]
    cost, rows = 0.0, []
    for side, condition in (below[cut], {f"{trait}<=": value}), (~below[cut], {f"{trait}>=": value + 1}):
        side_cost, side_rows = _rows(calls, members[side])
        cost += side_cost
        rows += [(formula, condition | inner) for formula, inner in side_rows]
    return (cost, rows) if cost < whole[0] else whole


def _settings(needs: list[Need]) -> Iterator[tuple[str, list[Need]]]:
    """The needs of one pass on one card, by the settings that change them."""
    for tf32 in (True, False):
        chosen = [need for need in needs if need.tf32 == tf32]
        of_ort = [need for need in chosen if need.question.runtime == "ort"]
        in_a, in_b = ({n.question.convolution: n.workspace for n in of_ort if n.question.mode == mode} for mode in "AB")
        if not in_b.items() <= in_a.items():
            yield f"tf32={tf32:d} heuristic_b=0", [need for need in chosen if need.question.mode == "A"]
            yield f"tf32={tf32:d} heuristic_b=1", [need for need in of_ort if need.question.mode == "B"]
        elif chosen:
            # No runtime was asked for the weights' gradient without TF32, so the usual rows serve for it.
            yield f"tf32={tf32:d}" if of_ort else "tf32<=1", chosen


def fit(needs: list[Need], of_models: set[Convolution]) -> Iterator[str]:
    grouped = defaultdict(list)
    for need in needs:
        grouped[PASSES.index(need.question.direction), need.question.capability].append(need)
    for number in range(len(PASSES)):
        examples = {need.question.convolution: need for card in CARDS for need in grouped[number, card]}
        probed = dict(zip(examples, probe(rows=(n.row(with_terms=True) for n in examples.values())), strict=True))
        for card in CARDS:
            for setting, chosen in _settings(grouped[number, card]):
                workspaces: dict[Convolution, int] = defaultdict(int)
                for question, _, workspace in chosen:
                    workspaces[question.convolution] = max(workspaces[question.convolution], workspace)
                calls = _calls(
                    workspaces, [probed[convolution] for convolution in workspaces], of_models, PASSES[number]
                )
                for formula, conditions in _rows(calls, np.arange(len(workspaces)))[1]:
                    words = [f"pass={number} capability={card}", setting, *(f"{k}{v}" for k, v in conditions.items())]
                    yield "\t".join([*map(str, formula), " ".join(words)])


def _is_quick(question: Question) -> bool:
    return (question.runtime, question.mode, question.direction) == ("ort", "A", "forward")


def main() -> None:
    options = parse_options(__doc__, count=8000, shapes=6, seed=1)
    layers = model_layers(options.models, options.shapes, options.seed)
    drawn = random_convolutions(QUICK_FACTOR * options.count, options.seed)
    of_models = [each for draw in range(QUICK_FACTOR) for each in at_random_batches(layers, draw)]
    needs = []
    for convolutions, keep in (drawn, _is_quick), (of_models, lambda q: _is_quick(q) or q.convolution.transposed):
        first = len(convolutions) // QUICK_FACTOR
        needs += survey(options.wheels, convolutions[:first]) + survey(options.wheels, convolutions[first:], keep)
    # No real layer that cuDNN was asked about may stay uncovered.
    checked = at_random_batches(model_layers(options.models, CHECKED_SHAPES, CHECKED_SEED))
    needs += survey(options.wheels, checked)
    versions = " and ".join(map(version_of, options.wheels))
    header = [
        f"# Written by bench/workspace/fit.py, from cuDNN {versions} with no device.",
        "# convolution_call.h has the terms and the traits. Pass 0 is forward, 1 backward for data, 2 for weights.",
        "# inputs\toutputs\tfilters\tpartial sums\tslices\tmost MiB of slices\twhere",
    ]
    TABLE.write_text("\n".join([*header, *fit(needs, {*of_models, *checked}), ""]))


if __name__ == "__main__":
    main()
