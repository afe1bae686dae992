"""What a module keeps in its attributes from one call to the next."""

from collections import deque
from typing import Any

_Container = dict[Any, Any] | list[Any] | deque[Any]


class ModuleState:
    """The attributes as they are now, and the items of those that are lists or dicts."""

    def __init__(self, module: Any) -> None:
        self._copies: list[tuple[str, _Container, _Container]] = []
        for name, part in module.named_modules():
            self._copies.append(("", vars(part), vars(part).copy()))
            for key, value in vars(part).items():
                if isinstance(value, dict | list | deque) and "_hooks" not in key:
                    is_of_pytorch = key in ("_parameters", "_buffers", "_modules")
                    self._copies.append(("" if is_of_pytorch else f"{name}.{key}".lstrip("."), value, value.copy()))

    def grown(self) -> dict[str, _Container]:
        """The module's own lists and dicts that are longer now, by name."""
        return {name: now for name, now, before in self._copies if name and len(now) > len(before)}

    def restore(self) -> None:
        for _, now, before in self._copies:
            now.clear()
            if isinstance(now, dict):
                now.update(before)
            else:
                now.extend(before)
