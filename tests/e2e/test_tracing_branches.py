"""Modules whose code takes another way at some sizes, on some data, by chance, or after its first call."""

import random

import memplan as package
import numpy
import pytest
import torch
from test_tracing import MIB, as_module, one_step


def two_branches(x):
    first = x.repeat(1, 4) if x.sum() > 0 else None
    second = x.repeat(1, 4) if x.sum() > 1 else None
    return first, second


def nested_branches(x):
    if x.sum() > 0:  # noqa: SIM102 - each line is one decision
        if x.sum() > 1:
            return x.repeat(1, 8)
    return x


def checked_branch(x):
    if x.sum() > 0:
        if not x.sum() > -1:
            raise ValueError("the rows must add up")
        return x.repeat(1, 8)
    return x


def plain_branch(x):
    if x.sum() > 0:
        assert isinstance(x.shape[1], int)
        return x.repeat(1, 8)
    return x


def plain_branch_at_first_guess(x):
    if x.sum() > 0:
        return x
    assert isinstance(x.shape[1], int)
    return x.repeat(1, 8)


def data_branch_in_size_branch(x):
    return x.repeat(1, 8) if x.shape[0] > 64 and x.sum() > 0 else x


def size_branch_in_data_branch(x):
    return x.repeat(1, 8) if x.sum() > 0 and x.shape[0] > 64 else x


def loop_in_data_branch(x):
    return [row.repeat(8) for row in x] if x.sum() > 0 else x


def branch_behind_a_fixed_tensor(x):
    torch.empty(MIB, device=x.device)
    return x.repeat(1, 8) if x.sum() > 0 else x


def size_branch_behind_a_fixed_tensor(x):
    torch.empty(4 * MIB, device=x.device)
    return x.repeat(1, 8) if x.shape[0] > 4 else x


@pytest.mark.parametrize(
    "function",
    [
        two_branches,
        nested_branches,
        checked_branch,
        plain_branch,
        plain_branch_at_first_guess,
        data_branch_in_size_branch,
        size_branch_in_data_branch,
        loop_in_data_branch,
        branch_behind_a_fixed_tensor,
        size_branch_behind_a_fixed_tensor,
    ],
)
def test_the_heaviest_way_through_the_branches_bounds_the_batch(function):
    plan = one_step(as_module(function), torch.ones(2, 9), dim={"n": f"1..{2**15}"}, vram="1G", overhead="700M")
    assert plan.max_batch > 64 and plan.live.bytes // (plan.max_batch * 2**17) == 9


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


class Stateful(torch.nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step, self.last, self.history, self.tables = step, None, [], {}

    def forward(self, x):
        return self.step(self, x)


def plan_stateful(step):
    return one_step(Stateful(step), torch.ones(2, 1024), batch=256)


def test_a_tensor_in_an_attribute_lives_through_the_next_call():
    def remember(self, x):
        self.last = x.repeat(1, 4)
        return x

    assert plan_stateful(remember).live.bytes == (1 + 4 + 4) * MIB


def test_a_table_that_the_first_call_makes_counts_on_each_way():
    def look_up(self, x):
        if self.last is None:
            self.last = x.new_ones(MIB)
        return x.repeat(1, 16) if x.sum() > 0 else x

    assert (1 + 4 + 16) * MIB <= plan_stateful(look_up).live.bytes <= (1 + 2 * 4 + 16) * MIB


def test_a_list_that_grows_with_each_call_is_named():
    def collect(self, x):
        self.history.append(x.exp())
        return x

    def collect_anew(self, x):
        self.history.clear()
        return collect(self, x)

    with pytest.raises(package.UndecidedError, match="each call adds a tensor to the module's history"):
        plan_stateful(collect)
    assert plan_stateful(collect_anew).live.bytes == 3 * MIB
    assert plan_stateful(lambda self, x: self.history.append(x.mean()) or x).live.bytes < 2 * MIB


def test_a_dict_that_gets_a_tensor_is_named():
    plan = plan_stateful(lambda self, x: self.tables.setdefault(x.shape[1], x.new_ones(9)))
    assert any("keeps tensors in tables" in note for note in plan.notes)


@pytest.mark.parametrize(
    "is_heavy",
    [
        lambda x: x.sum().item() > 5,
        lambda x: x.max().item() < 1e-8,
        lambda x: 1 / x.sum().item() ** 0.5 > 2,
        lambda x: x.argmax().item() > x.argmin().item(),
    ],
)
def test_a_branch_on_a_number_from_the_data_counts_at_its_heavier_side(is_heavy):
    module = as_module(lambda x: x.repeat(1, 8) if is_heavy(x) else x)
    assert one_step(module, torch.ones(2, 1024), batch=256).live.bytes == 9 * MIB


def test_two_numbers_from_the_data_do_not_cancel():
    module = as_module(lambda x: x.new_ones(x.argmax().item() - x.argmin().item()).unique_consecutive())
    with pytest.raises(package.UndecidedError, match="a size may depend on a number that it reads"):
        one_step(module, torch.ones(2, 1024), batch=256)


def test_code_may_print_what_it_reads():
    module = as_module(lambda x: (f"{x.mean():.2f} {x.mean().item():.2f} {x.shape[0]:4d}", x.exp())[1])
    plan = one_step(module, torch.ones(2, 1024), vram="8G")
    assert plan.max_batch > 4096 and plan.live.bytes == plan.max_batch * 8192


def test_a_branch_that_cannot_be_traced_is_not_taken_for_an_error_of_the_module():
    def build(x):
        return x.to_sparse().to_dense() if x.sum() > 0 else x

    with pytest.raises(package.UndecidedError, match="_to_sparse"):
        package.plan(as_module(build), torch.ones(2, 1024), batch=256, retrace=False)
