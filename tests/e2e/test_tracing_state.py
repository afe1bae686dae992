"""Modules that keep tensors from one call to the next."""

from collections import deque
from types import SimpleNamespace

import memplan as package
import pytest
import torch
from test_tracing import MIB, one_step
from torch.fx.immutable_collections import immutable_dict, immutable_list
from transformers.modeling_outputs import BaseModelOutput


class Stateful(torch.nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step, self.last, self.history, self.tables = step, None, [], {}
        self.recent, self.nested, self.helper = deque(maxlen=100), {"rows": [[]]}, SimpleNamespace(rows=None)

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


def joined(rows, x):
    return x.clone() if rows is None else torch.cat([rows, x])


@pytest.mark.parametrize(
    ("step", "name"),
    [
        (lambda self, x: self.history.append(x), "history"),
        (lambda self, x: setattr(self, "history", [*self.history, x.exp()]), "history"),
        (lambda self, x: self.nested["rows"][0].append(x.exp()), "nested"),
        (lambda self, x: self.tables.update({len(self.tables): x.exp()}), "tables"),
        (lambda self, x: setattr(self, "last", joined(self.last, x)), "last"),
        (lambda self, x: setattr(self.helper, "rows", joined(self.helper.rows, x)), "helper.rows"),
    ],
)
def test_a_state_that_grows_without_end_is_named(step, name):
    with pytest.raises(package.UndecidedError, match=f"each call adds a tensor to the module's {name} "):
        plan_stateful(lambda self, x: step(self, x) or x)


def test_a_bounded_history_counts_as_full():
    def keep_four(self, x):
        self.history.append(x.exp())
        del self.history[:-4]
        return x

    assert plan_stateful(keep_four).live.bytes == (1 + 4 + 1) * MIB
    assert plan_stateful(lambda self, x: self.recent.append(x.exp()) or x).live.bytes == (1 + 100 + 1) * MIB


def test_work_on_what_is_kept_counts_at_its_full_size():
    def attend(self, x):
        self.history = [*self.history[-3:], x]
        return torch.cat(self.history).exp()

    assert (4 + 4 + 4) * MIB <= plan_stateful(attend).live.bytes <= (5 + 4 + 4) * MIB


def test_read_only_containers_are_left_alone():
    module = Stateful(lambda self, x: setattr(self, "last", 1) or x.exp())
    module.settings, module.sizes = immutable_dict(width=1), immutable_list([1, 2])
    module.result = BaseModelOutput(hidden_states=(1,))
    assert one_step(module, torch.ones(2, 1024), batch=256).live.bytes == 2 * MIB


def plan_counting(step):
    module = Stateful(step)
    module.count = 0
    module.register_buffer("cache", torch.ones(256, 8 * 1024))
    return one_step(module, torch.ones(2, 1024), batch=256).live.bytes - 8 * MIB


def test_a_position_in_a_cache_counts_at_its_end():
    def attend(self, x):
        self.count += 1
        return self.cache[:, : self.count].exp()

    assert (1 + 8) * MIB <= plan_counting(attend) <= (1 + 8 + 8) * MIB


@pytest.mark.parametrize("kept", [0, 1])
def test_work_that_only_some_steps_do_counts(kept):
    def regularise(self, x):
        self.count += 1
        self.last = x.exp() if kept else None
        return x.repeat(1, 8) if self.count % 1000 == 0 else x

    assert (1 + 8 + kept) * MIB <= plan_counting(regularise) <= (1 + 8 + 2 * kept) * MIB


def test_a_count_whose_value_the_code_needs_is_followed_until_it_changes_nothing():
    def warm_up(self, x):
        self.count += 1
        return x.repeat(1, [1, 2, 3, 4][min(self.count, 3)])

    assert plan_counting(warm_up) == (1 + 4) * MIB
