"""Modules whose code takes another way by chance."""

import random
from concurrent.futures import ThreadPoolExecutor
from random import randrange

import numpy
import pytest
import torch
from numpy.random import rand
from test_tracing import MIB, as_module, one_step


@pytest.mark.parametrize(
    "copies",
    [
        lambda: 8 if random.random() < 0.01 else 1,
        lambda: 8 if random.uniform(2, 4) > 3.98 else 1,
        lambda: random.choice([1, 1, 1, 8, 1, 1, 1]),
        lambda: 8 // random.randint(1, 8),
        lambda: random.randrange(2, 9, 2),
        lambda: 8 if numpy.random.rand() < 0.01 else 1,
        lambda: int(numpy.random.choice([1, 2, 8, 4])),
        lambda: numpy.random.randint(9),
        lambda: 8 if torch.rand([]) < 0.01 else 1,
        lambda: int(torch.randint(1, 9, (1,))),
        lambda: int(torch.randint(low=1, high=9, size=(1,))),
        lambda: int(torch.randint(1, high=9, size=[])),
        lambda: 1 + 7 * int(torch.bernoulli(torch.tensor(0.001))),
        lambda: 1 + int(torch.multinomial(torch.tensor([99.0] + [0.01] * 7), 1)),
        lambda: numpy.random.choice([1, 8, 2]).item(),
        lambda: int(numpy.random.choice(numpy.array([1, 2, 8, 4, 3, 5]))),
        lambda: int(numpy.random.choice([1, 8], p=[0.999, 0.001])),
        lambda: int(numpy.random.randint(1, 9, size=1)[0]),
        lambda: 1 + 7 * numpy.random.binomial(1, 0.001),
        lambda: random.choices([1, 8], weights=[999, 1])[0],
        lambda: random.choice([(1, 1), (2, 1), (8, 2), (3, 1), (4, 1)])[0],
        lambda: {"a": 1, "b": 8, "c": 2}[random.choice("abc")],
        lambda: [1, 8, 2][random.randrange(3)],
        lambda: [1, 2, 8, 3, 1, 2][random.randint(0, 5)],
        lambda: int(random.gauss(4, 1)),
        lambda: int(numpy.random.normal(scale=1, loc=4)),
        lambda: int(1 + 7.5 * numpy.random.beta(1, 9)),
        lambda: int(torch.empty(1).uniform_(0, 9).item()),
    ],
)
def test_a_random_draw_counts_at_its_heavier_end(copies):
    assert one_step(as_module(lambda x: x.repeat(1, copies())), torch.ones(2, 1024), batch=256).live.bytes == 9 * MIB
    assert len({random.random() for _ in range(3)}) == 3


def test_code_that_draws_until_it_has_enough_ends():
    def pick_columns(x):
        columns = set()
        while len(columns) < 8:
            columns.add(random.randrange(100))
        return x.repeat(1, len(columns))

    assert one_step(as_module(pick_columns), torch.ones(2, 1024), batch=256).live.bytes == 9 * MIB


def test_other_threads_and_later_calls_still_draw_at_random():
    kept, drawn = [], set()

    def keep(x):
        kept.append(random.random)
        with ThreadPoolExecutor(1) as pool:
            drawn.update(pool.submit(lambda: [random.random() for _ in range(9)]).result())
        return x

    one_step(as_module(keep), torch.ones(2, 1024), batch=256)
    assert len(drawn) >= 9 and len({kept[0]() for _ in range(9)}) == 9


SHARED = numpy.random.default_rng(0)


class Repeater(torch.nn.Module):
    def __init__(self, copies):
        super().__init__()
        self.copies, self.python, self.legacy = copies, random.Random(0), numpy.random.RandomState(0)
        self.modern = numpy.random.default_rng(0)

    def forward(self, x):
        return x.repeat(1, int(self.copies(self) > 997) * 7 + 1)


@pytest.mark.parametrize(
    "draw",
    [
        lambda self: self.python.randint(0, 999),
        lambda self: self.python.random() * 1000,
        lambda self: self.legacy.randint(999),
        lambda self: self.modern.integers(998, endpoint=True),
        lambda self: self.modern.uniform(0, 1000) * isinstance(self.modern, numpy.random.Generator),
        lambda _: SHARED.choice(1000),
        lambda _: numpy.random.default_rng().integers(1, 999),
        lambda _: randrange(1000),
        lambda _: rand() * 1000,
    ],
)
def test_so_does_a_draw_from_a_generator_or_an_imported_name(draw):
    module = Repeater(draw)
    assert one_step(module, torch.ones(2, 1024), batch=256).live.bytes == 9 * MIB
    assert type(module.modern) is type(SHARED) is numpy.random.Generator and randrange == random.randrange
