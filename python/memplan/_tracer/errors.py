import os
import traceback

from memplan._errors import MemplanError


class UntraceableError(MemplanError):
    """The module's code does something whose memory a trace cannot bound. The message is a clause."""


def is_limit_of_tracing(error: BaseException) -> bool:
    """Not the module's own refusal: an operator that cannot run without data, or a slip of the tracer's."""
    if isinstance(error, NotImplementedError):
        return "meta" in str(error).lower()
    is_here = os.path.dirname(traceback.extract_tb(error.__traceback__)[-1].filename) == os.path.dirname(__file__)
    return is_here and isinstance(error, AttributeError | KeyError)


def summary(error: BaseException) -> str:
    """One line, whatever the error prints."""
    line = str(error).strip().partition("\n")[0][:240]
    return line if isinstance(error, MemplanError) else f"{type(error).__name__}: {line}"
