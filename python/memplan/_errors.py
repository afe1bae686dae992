from typing import Any


class MemplanError(Exception):
    """The base of memplan's exceptions. A model that does not fit is a result, not an exception."""


class BadInputError(MemplanError, ValueError):
    """A file or an argument is at fault. The message gives the cause and the remedy."""


class UndecidedError(MemplanError):
    """No sound answer is known: an unknown operator, a size with no bound, a time limit."""

    def __init__(self, reason: str, json: dict[str, Any] | None = None) -> None:
        super().__init__(reason)
        self.json = json or {}  # whatever figures the engine did reach


class EngineError(MemplanError):
    """The `memplan` program is missing, or ended without an answer."""


class SessionError(MemplanError):
    """An ONNX Runtime session cannot be set up as the plan assumes."""


class MemplanWarning(UserWarning):
    """What the command prints as a warning."""
