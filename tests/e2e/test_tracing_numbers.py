"""Modules that read numbers from their data."""

import memplan as package
import pytest
import torch
from test_tracing import MIB, as_module, one_step


def live_bytes(function, **options):
    return one_step(as_module(function), torch.ones(2, 1024), batch=256, **options).live.bytes


@pytest.mark.parametrize(
    ("trim", "copies"),
    [
        (lambda x, n: x[:n], 0),
        (lambda x, n: x[:, :n], 1),
        (lambda x, n: x[:, n:], 1),
        (lambda x, n: x[..., : n.item()], 1),
        (lambda x, n: x[:, : int(n)], 1),
        (lambda x, n: x[:, : int(float(n) / 2)], 1),
        (lambda x, n: x[:, : n[None].tolist()[0]], 1),
        (lambda x, n: x[:, -n.item() - 1 :], 1),
        (lambda x, n: x[:, n.item() : n.item() + 4], 1),
        (lambda x, n: x.__setitem__(slice(n), x[:n]) or x, 0),
    ],
)
def test_a_slice_that_the_data_ends_takes_all_that_it_can(trim, copies):
    assert live_bytes(lambda x: trim(x, x.argmax()).repeat(1, 8)) == pytest.approx((9 + copies) * MIB, abs=1024)
    assert "int" not in globals()


@pytest.mark.parametrize("read", [lambda n: n, torch.Tensor.item, lambda n: int(n)])
def test_a_window_that_the_data_places_keeps_its_length(read):
    def crop(x):
        start = read(x.argmax())
        return x[:, start : start + 256].repeat(1, 8)

    assert live_bytes(crop) == pytest.approx(3 * MIB, abs=1024)


def test_a_mask_that_is_filled_up_to_a_length_may_have_gaps():
    def attend(x):
        mask = torch.zeros(1024, dtype=torch.bool, device=x.device)
        mask[: x.argmax()] = True
        return x if mask.all() else x.repeat(1, 8)

    assert live_bytes(attend) == 9 * MIB + 1024


def test_a_branch_on_a_converted_number_counts_at_its_heavier_side():
    assert live_bytes(lambda x: x.repeat(1, 8) if float(x.mean()) > 9 and isinstance(1, int) else x) == 9 * MIB


def plan_with_lengths(function):
    module = type("Module", (torch.nn.Module,), {"forward": lambda _, x, lengths: function(x, lengths)})()
    axes = {"x": ["batch", "time", None], "lengths": ["batch"]}
    example = torch.ones(2, 4, 64), torch.tensor([4, 2])
    return one_step(module, example, axes=axes, dim={"time": "2..16"}, batch=256)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: (x * (torch.arange(n.max().item(), device=x.device) < n[:, None])[..., None]).repeat(1, 1, 7),
        lambda x, n: (x[:, : n.max()] + x.new_ones(99, 1)[: n.max()]).repeat(1, 1, 7),
        lambda x, n: [x[:, step].repeat(1, 8) for step in range(n.max())],
    ],
)
def test_the_longest_length_is_the_dimension_that_it_cannot_pass(function):
    assert plan_with_lengths(function).live.bytes == pytest.approx(9 * MIB, abs=8192)


def test_packing_takes_its_lengths_as_a_list():
    def pack(x, lengths):
        packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths.tolist(), batch_first=True)
        return packed.data.repeat(1, 8)

    assert 10 * MIB <= plan_with_lengths(pack).live.bytes < 11 * MIB


def halve_until_small(x, _):
    while x.abs().max() > 1:
        x = x / 2
    return x


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x, n: x.repeat(1, int(n.max()), 1), "a size may depend on a number that it reads at test_tracing_n"),
        (lambda x, n: [x.exp() for _ in range(n.max())], "a size may depend on a number"),
        (lambda x, n: [x * (n == each)[:, None, None] for each in n.unique()], "each turn of its loop at .* keeps"),
        (halve_until_small, "the data decides when its loop"),
    ],
)
def test_code_that_has_no_bound_is_refused_in_one_line(function, cause, capfd):
    with pytest.raises(package.UndecidedError, match=rf"^[^\n]*{cause}[^\n]*$"):
        plan_with_lengths(function)
    assert capfd.readouterr() == ("", "")


def test_a_loop_over_groups_that_select_their_rows_is_bounded():
    plan = plan_with_lengths(lambda x, n: [x[n == each] for each in n.unique()])
    assert 2 * MIB <= plan.live.bytes < 3.1 * MIB
