"""Modules whose code takes another way at some sizes, or on some data."""

import memplan as package
import pytest
import torch
from test_tracing import MIB, as_module, one_step


def two_branches(x):
    first = x.repeat(1, 4) if x.sum() > 0 else None
    second = x.repeat(1, 4) if x.sum() > 1 else None
    return first, second


def two_branches_on_a_line(x):
    return x.repeat(1, 8) if x.sum() > 0 and not x.sum() > 1 else x


def nested_branches(x):
    if x.sum() > 0:  # noqa: SIM102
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
        two_branches_on_a_line,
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


@pytest.mark.parametrize("find", [lambda row: f"expert_{row[0]}", lambda row: f"expert_{int(row.item())}"])
def test_a_loop_over_the_experts_in_use_meets_each(find):
    def route(x):
        for row in (x[:, :3].sum(0) > 0).nonzero():
            x.repeat(1, {"expert_0": 1, "expert_1": 8, "expert_2": 2}[find(row)])
        return x

    live = one_step(as_module(route), torch.ones(2, 1024), batch=256).live.bytes
    assert live == pytest.approx(9 * MIB, abs=2048)


def test_one_position_from_the_data_is_no_size():
    with pytest.raises(package.UndecidedError, match="a size may depend on a number that it reads"):
        one_step(as_module(lambda x: x.repeat(1, 1 + x[0].nonzero()[0].item())), torch.ones(2, 1024), batch=256)


def test_code_may_print_what_it_reads():
    module = as_module(lambda x: (f"{x.mean():.2f} {x.mean().item():.2f} {x.shape[0]:4d}", x.exp())[1])
    plan = one_step(module, torch.ones(2, 1024), vram="8G")
    assert plan.max_batch > 4096 and plan.live.bytes == plan.max_batch * 8192


def test_a_branch_that_cannot_be_traced_is_not_taken_for_an_error_of_the_module():
    def build(x):
        return x.to_sparse().to_dense() if x.sum() > 0 else x

    with pytest.raises(package.UndecidedError, match="_to_sparse"):
        package.plan(as_module(build), torch.ones(2, 1024), batch=256, retrace=False)


@pytest.mark.parametrize(
    ("fail", "is_a_gap"), [(lambda x: x[x > 0].view(7), True), (lambda x: torch._assert(x.ndim == 5, "rank"), False)]
)
def test_a_branch_that_fails_by_no_check_of_the_module_widens_the_margin(fail, is_a_gap):
    plan = one_step(as_module(lambda x: fail(x) if x.sum() > 0 else x), torch.ones(2, 1024), batch=256)
    assert any("more branches than were traced" in note for note in plan.notes) == is_a_gap


@pytest.mark.parametrize(
    "copies",
    [
        lambda x: {1024: 8}[x.shape[1]],
        lambda x: {1024: 8}.get(x.shape[1], 1),
        lambda x: 8 // len(set([x.shape[1], 1024])),
    ],
)
def test_a_size_is_a_key_of_a_table(copies):
    module = as_module(lambda x: x.repeat(1, copies(x)))
    assert one_step(module, torch.ones(2, 9), dim={"n": "1..1024"}, batch=256).live.bytes == 9 * MIB
