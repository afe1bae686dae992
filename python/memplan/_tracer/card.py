"""The card that a trace is for. Its tensors are on the meta device, which the module's code sees as CUDA."""

import contextlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch.utils import checkpoint

AMPERE = 80
_NEWEST = 1000
# Of each generation's fastest card. Transformers gathers experts' weights for more tokens on a faster one.
_MOST_BYTES_PER_SECOND = {8: 2.1e12, 9: 4.9e12, 10: 8e12}
_BUS_BITS = 4096


class Card:
    """It notes which other cards would have given the same trace."""

    def __init__(self, capability: int) -> None:
        self._capability = capability
        self.alike = [0, _NEWEST]  # the least and the greatest compute capability

    def is_at_least(self, capability: int) -> bool:
        if self._capability >= capability:
            self.alike[0] = max(self.alike[0], capability)
        else:
            self.alike[1] = min(self.alike[1], capability - 1)
        return self._capability >= capability

    def _major_and_minor(self, *_: object) -> tuple[int, int]:
        """Code that asks mostly tells generations apart."""
        major, minor = divmod(self._capability, 10)
        self.is_at_least(10 * major)
        self.is_at_least(10 * major + 10)
        return major, minor

    def _properties(self, *_: object) -> Any:
        major, minor = self._major_and_minor()
        clock_kilohertz = _MOST_BYTES_PER_SECOND.get(major, 1.8e12) / (2e3 * _BUS_BITS / 8)
        return SimpleNamespace(major=major, minor=minor, memory_clock_rate=clock_kilohertz, memory_bus_width=_BUS_BITS)

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """Answers what code asks of torch.cuda once it has seen a CUDA tensor. No driver is touched."""
        set_up_autocast = torch.autocast.__init__

        def autocast(context: Any, device_type: str, *args: Any, **kwargs: Any) -> None:
            with mock.patch.object(torch.cuda, "is_available", lambda: True):
                set_up_autocast(context, "cuda" if device_type == "meta" else device_type, *args, **kwargs)

        answers: dict[str, Any] = {
            "get_device_capability": self._major_and_minor,
            "get_device_properties": self._properties,
            "is_bf16_supported": lambda *_, **__: True,
            "is_current_stream_capturing": lambda: False,
            "current_device": lambda: 0,
            "synchronize": lambda *_: None,
        }
        with (
            mock.patch.multiple(torch.cuda, **answers),
            mock.patch.object(torch.autocast, "__init__", autocast),
            mock.patch.multiple(checkpoint, get_device_states=lambda *_: ([], []), set_device_states=mock.Mock()),
            # A checkpoint compares its tensors' devices, and sees CUDA at one time and the meta device at another.
            mock.patch.dict(checkpoint._allowed_determinism_checks_to_fns, default=lambda _: None),
        ):
            yield
