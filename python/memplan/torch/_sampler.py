"""Batches that keep to a bucket plan."""

import json
import os
import random
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from memplan._errors import BadInputError
from memplan._options import FilePath
from memplan._results import Buckets

BucketPlan = Buckets | Mapping[str, Any] | FilePath
Sides = tuple[int, ...]

_LABELS = re.compile(r"(\w+_)?(labels?|label_ids|label_maps?|(seg|segmentation|semantic)(_?(masks?|maps?))?)")
_INPUTS = re.compile(r"(\w+_)?(input_ids|attention_mask|token_type_ids|pixel_mask|pixel_values|input_values)|images?")


def _read_buckets(plan: BucketPlan) -> list[tuple[Sides, int]]:
    """From the result of `buckets`, its --json, or its --emit torch."""
    if isinstance(plan, str | os.PathLike):
        plan = json.loads(Path(plan).read_bytes())
    answer: Any = plan.json if isinstance(plan, Buckets) else plan
    buckets = []
    for bucket in answer.get("buckets") or []:
        dims, batch = bucket["dims"], bucket.get("batch", bucket.get("batch_size"))
        buckets.append((tuple(dims[name] for name in answer.get("padded_dims") or dims), batch))
    if not buckets or not all(batch for _, batch in buckets):
        raise BadInputError("the plan has no bucket, or one in which no batch fits; see memplan buckets")
    return buckets


def _first_that_holds(buckets: Sequence[Sides], size: Sides) -> int | None:
    if len(size) != len(buckets[0]):
        raise BadInputError(f"the size {size} has {len(size)} sides, and the plan's buckets have {len(buckets[0])}")
    return next((i for i, sides in enumerate(buckets) if all(a <= b for a, b in zip(size, sides, strict=True))), None)


class BucketSampler(torch.utils.data.Sampler[list[int]]):
    """A `batch_sampler` whose every batch lies in one bucket, and is at most that bucket's batch size.

    `sizes` has each sample's (height, width) or length, after any resizing. Call `set_epoch` for a new shuffle. Ranks
    default to those of torch.distributed; each gets the same number of batches, for which a few are repeated.
    """

    def __init__(
        self,
        plan: BucketPlan,
        sizes: Iterable[int | Sequence[int]],
        *,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        self.rank = rank if rank is not None else torch.distributed.get_rank() if distributed else 0
        self.world_size = (
            world_size if world_size is not None else torch.distributed.get_world_size() if distributed else 1
        )
        if not 0 <= self.rank < self.world_size:
            raise BadInputError(f"rank {self.rank} is not one of {self.world_size}; give both rank and world_size")
        self.shuffle, self.seed, self.drop_last, self.epoch = shuffle, seed, drop_last, 0
        self._buckets = _read_buckets(plan)
        self._members: list[list[int]] = [[] for _ in self._buckets]
        shapes = [sides for sides, _ in self._buckets]
        for index, size in enumerate(sizes):
            sides = tuple(torch.as_tensor(size).flatten().tolist())
            bucket = _first_that_holds(shapes, sides)
            if bucket is None:
                raise BadInputError(f"sample {index} of size {sides} fits no bucket; plan with the sizes of this data")
            self._members[bucket].append(index)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def _batches(self) -> list[list[int]]:
        order = random.Random(f"{self.seed} {self.epoch}")
        batches = []
        for (_, batch), members in zip(self._buckets, self._members, strict=True):
            indices = order.sample(members, len(members)) if self.shuffle else members
            end = len(indices) - len(indices) % batch if self.drop_last else len(indices)
            batches += [indices[first : first + batch] for first in range(0, end, batch)]
        if self.shuffle:
            order.shuffle(batches)
        batches += [batches[i % len(batches)] for i in range(-len(batches) % self.world_size)]
        return batches[self.rank :: self.world_size]

    def __iter__(self) -> Iterator[list[int]]:
        return iter(self._batches())

    def __len__(self) -> int:
        return len(self._batches())


class PadToBucket:
    """A `collate_fn` that pads a batch to the whole shape of its bucket, at the bottom and the right.

    A sample is a tensor, or a tuple or dict of fields. Its first tensor gives its size: the last two axes of an image,
    or `axis` of a sequence. Every field with that size is padded, and others are collated as usual, or listed where
    their shapes differ. `mask` names a further field of a dict, which is 1 over the real data.

    The padding is `fill[key]` where that is given. Otherwise labels and segmentation masks get the ignore index (-100,
    or 255 in uint8), and floats, booleans and the usual inputs get 0. Any other integer field is refused.
    """

    def __init__(
        self,
        plan: BucketPlan,
        *,
        axis: int = -1,
        fill: Mapping[str | int, float] | None = None,
        mask: str | None = None,
    ) -> None:
        self._shapes = [sides for sides, _ in _read_buckets(plan)]
        self._axes = (-2, -1) if len(self._shapes[0]) == 2 else (axis,)
        self._fill, self._mask = dict(fill or {}), mask

    def _size_of(self, value: object) -> Sides | None:
        if not isinstance(value, torch.Tensor) or not all(-value.ndim <= axis < value.ndim for axis in self._axes):
            return None
        return tuple(value.shape[axis] for axis in self._axes)

    def _fill_of(self, key: str | int, dtype: torch.dtype, *, leads: bool) -> float:
        if key in self._fill:
            return self._fill[key]
        name = str(key).lower()
        is_integer = not (dtype.is_floating_point or dtype.is_complex or dtype == torch.bool)
        if _LABELS.fullmatch(name):
            if is_integer:
                return -100 if dtype.is_signed else 255
        elif not is_integer or _INPUTS.fullmatch(name) or (leads and isinstance(key, int)):
            return 0
        raise BadInputError(
            f"it is not clear what to pad the field {key!r} ({dtype}) with, and a loss would train on a wrong value; "
            f"give fill={{{key!r}: VALUE}}, such as -100 for labels or 0 for an input"
        )

    def _pad(self, values: Sequence[torch.Tensor], sides: Sides, fill: float) -> torch.Tensor:
        shape = list(values[0].shape)
        for axis, side in zip(self._axes, sides, strict=True):
            shape[axis] = side
        batch = values[0].new_full((len(values), *shape), fill)
        for padded, value in zip(batch, values, strict=True):
            padded[tuple(slice(size) for size in value.shape)] = value
        return batch

    def __call__(self, samples: Sequence[Any]) -> Any:
        first = samples[0]
        if isinstance(first, torch.Tensor):
            return self([(sample,) for sample in samples])[0]
        keys: list[Any] = list(first) if isinstance(first, Mapping) else list(range(len(first)))
        lead = next((key for key in keys if self._size_of(first[key])), None)
        if lead is None:
            raise BadInputError("a sample has no tensor to pad; have the dataset return tensors")
        sizes = [self._size_of(sample[lead]) or () for sample in samples]
        largest = tuple(map(max, zip(*sizes, strict=True)))
        bucket = _first_that_holds(self._shapes, largest)
        if bucket is None:
            raise BadInputError(
                f"a batch of size {largest} fits no bucket; use BucketSampler, with the sizes as loaded"
            )
        fields = {}
        for key in keys:
            values = [sample[key] for sample in samples]
            if [self._size_of(value) for value in values] == sizes:
                fill = self._fill_of(key, values[0].dtype, leads=key == lead)
                fields[key] = self._pad(values, self._shapes[bucket], fill)
            else:
                fields[key] = _collate_or_list(values)
        if not isinstance(first, Mapping):
            return tuple(fields.values())
        if self._mask:
            fields[self._mask] = self._pad(
                [torch.ones(size, dtype=torch.long) for size in sizes], self._shapes[bucket], 0
            )
        return fields


def _collate_or_list(values: list[Any]) -> Any:
    """Targets such as boxes differ in shape, and models take them as a list."""
    if isinstance(values[0], Mapping | list) or len({getattr(value, "shape", None) for value in values}) > 1:
        return values
    return torch.utils.data.default_collate(values)
