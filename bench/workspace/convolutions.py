"""Convolutions as cuDNN sees them, and random ones like those of real networks."""

import math
import random
from dataclasses import dataclass, replace

PASSES = ("forward", "backward_data", "backward_filter")
MOST_ELEMENTS = 2**31 - 1


@dataclass(frozen=True)
class Convolution:
    """A transposed one is given as the plain convolution whose backward_data is its forward pass."""

    dtype: str
    input: tuple[int, ...]
    filter: tuple[int, ...]
    output: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    channels_last: bool = False
    transposed: bool = False
    uneven_padding: bool = False  # one more after than before, as in a model from TensorFlow

    @property
    def groups(self) -> int:
        return self.input[1] // self.filter[1]

    def tensor_bytes(self) -> int:
        width = {"float32": 4, "float64": 8}.get(self.dtype, 2)
        return width * sum(map(math.prod, (self.input, self.filter, self.output)))

    def padding(self) -> list[int]:
        """The least that gives the output's size, before and after together."""
        axes = zip(self.input[2:], self.filter[2:], self.output[2:], self.strides, self.dilations, strict=True)
        totals = []
        for length, kernel, result, stride, dilation in axes:
            total = max((result - 1) * stride + dilation * (kernel - 1) + 1 - length, 0)
            totals.append(total + total % 2 if stride > 1 and not self.uneven_padding else total)
        return totals


def log_uniform(rng: random.Random, low: float, high: float) -> int:
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def _channels(rng: random.Random) -> int:
    kind = rng.random()
    if kind < 0.55:
        return 1 << rng.randint(4, 11)
    if kind < 0.8:
        return 8 * log_uniform(rng, 1, 200)
    return rng.choice([1, 2, 3, 3, 4]) if kind < 0.9 else log_uniform(rng, 5, 1000)


def _channels_and_groups(rng: random.Random) -> tuple[int, int, int]:
    kind, inputs = rng.random(), _channels(rng)
    if kind < 0.13:
        return inputs, inputs * rng.choice([1] * 8 + [2, 4]), inputs
    if kind < 0.23:
        groups, each = rng.choice([2, 3, 4, 8, 16, 32, 64]), rng.choice([2, 4, 8, 16, 24, 32, 48, 56, 64, 128])
        return groups * each, groups * rng.choice([each, each, each, 2 * each, each // 2]), groups
    return inputs, inputs if kind < 0.45 else _channels(rng), 1


def _draw(rng: random.Random) -> Convolution:
    rank = rng.choices([1, 2, 3], [15, 73, 12])[0]
    inputs, outputs, groups = _channels_and_groups(rng)
    sides = {1: [1, 2, 3, 3, 5, 7, 10, 16, 31, 128], 2: [1] * 6 + [3] * 9 + [2, 4, 5, 5, 7, 7, 8, 11, 16]}
    side = rng.choice(sides.get(rank, [1, 1, 2, 3, 3, 3, 3, 5, 7]))
    kernel = [side] * rank
    if rank > 1 and rng.random() < 0.08:
        kernel[rng.randrange(rank)] = 1
    cuts_patches = side % 2 == 0 and side <= 16 and rng.random() < 0.6
    stride = side if cuts_patches else rng.choice([1] * 7 + [2, 2, 2] + [min(side, 5)] * (side > 5))
    dilation = rng.choice([2, 3, 4, 6, 12, 24]) if side in (3, 5, 7) and stride == 1 and rng.random() < 0.15 else 1
    pads = not cuts_patches and rng.random() < 0.85
    length = log_uniform(rng, *{1: (50, 500_000), 2: (7, 2048), 3: (6, 192)}[rank])
    lengths = [length if rng.random() < 0.5 else round(length * rng.uniform(0.5, 1.5)) for _ in kernel]
    if rng.random() < 0.5:
        lengths = [math.ceil(each / 8) * 8 for each in lengths]
    strides = [min(stride, each) if side > 1 else stride for each in kernel]
    results = [
        (size + 2 * pads * (dilation * (each - 1) // 2) - dilation * (each - 1) - 1) // step + 1
        for size, each, step in zip(lengths, kernel, strides, strict=True)
    ]
    batch = log_uniform(rng, 0.7, 512)
    return Convolution(
        dtype=rng.choices(["float32", "float16", "bfloat16"], [55, 35, 10])[0],
        input=(batch, inputs, *lengths),
        filter=(outputs, inputs // groups, *kernel),
        output=(batch, outputs, *results),
        strides=tuple(strides),
        dilations=tuple(dilation if each > 1 else 1 for each in kernel),
        channels_last=rng.random() < 0.2,
        transposed=rng.random() < (0.4 if stride > 1 else 0.1),
    )


def random_convolutions(count: int, seed: int) -> list[Convolution]:
    """A longer list starts with the shorter one, so that cached answers stay of use."""
    most_weights = 1 << 26
    rng = random.Random(seed)
    found: list[Convolution] = []
    while len(found) < count:
        drawn = _draw(rng)
        uneven = replace(drawn, uneven_padding=True)
        if len(found) % 3 and not drawn.transposed and uneven.padding() != drawn.padding():
            drawn = uneven
        elements = max(math.prod(drawn.input), math.prod(drawn.output))
        if min(drawn.output) > 0 and elements <= MOST_ELEMENTS and math.prod(drawn.filter) <= most_weights:
            found.append(drawn)
    return found
