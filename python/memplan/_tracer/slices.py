"""Slices that start or end where the data says. Each takes all that it can."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from memplan._tracer.values import Values


def _is_open(values: Values, part: Any) -> bool:
    return isinstance(part, slice) and (values.is_unknown(part.start) or values.is_unknown(part.stop))


def _widest(values: Values, part: slice) -> slice:
    """A window of a known length keeps it."""
    start, stop = part.start, part.stop
    if isinstance(start, torch.SymInt) and isinstance(stop, torch.SymInt) and values.is_unknown(start):
        start, stop = None, stop - start
    elif (terms := getattr(stop, "_memplan_sum", None)) and start is not None and terms[0]() is start:
        start, stop = None, terms[1]
    return slice(None if values.is_unknown(start) else start, None if values.is_unknown(stop) else stop, part.step)


def index_openly(values: Values, function: Callable[..., Any], args: Sequence[Any]) -> Any:
    """For `__getitem__` and `__setitem__`. NotImplemented where no slice is such."""
    tensor, index, *written = args
    parts = index if type(index) is tuple else (index,)
    if not tensor.is_meta or not any(_is_open(values, part) for part in parts):
        return NotImplemented
    values.forget(tensor)
    result = function(tensor, tuple(_widest(values, x) if _is_open(values, x) else x for x in parts), *written)
    # A shorter slice of an inner axis has gaps, for which later operators would copy it.
    hides_gaps = not written and not _is_open(values, parts[0]) and result.ndim > 1 and result.is_contiguous()
    return result.clone() if hides_gaps else result
