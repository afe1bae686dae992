from memplan._errors import MemplanError


class UntraceableError(MemplanError):
    """The module's code does something whose memory a trace cannot bound. The message is a clause."""


def summary(error: BaseException) -> str:
    """One line, whatever the error prints."""
    line = str(error).strip().partition("\n")[0][:240]
    return line if isinstance(error, MemplanError) else f"{type(error).__name__}: {line}"
