import os
import traceback

from memplan._errors import MemplanError
from memplan._tracer.callers import is_raise_of_the_module


class UntraceableError(MemplanError):
    """The module's code does something whose memory a trace cannot bound. The message is a clause."""


class DataDependentError(UntraceableError):
    """The data decides a size, or the end of a loop."""


class SecondDerivativeError(Exception):
    """The code differentiates a gradient, which the stand-ins for fused kernels cannot."""


def is_limit_of_tracing(error: BaseException) -> bool:
    """Not the module's own refusal: an operator that cannot run without data, or a slip of the tracer's."""
    if isinstance(error, NotImplementedError):
        return "meta" in str(error).lower()
    is_here = os.path.dirname(traceback.extract_tb(error.__traceback__)[-1].filename) == os.path.dirname(__file__)
    return is_here and isinstance(error, AttributeError | LookupError | TypeError)


def is_deliberate(error: BaseException) -> bool:
    """From a `raise` or an `assert` of the module's. Any other error may come from sizes that are only bounds."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    return last is not None and is_raise_of_the_module(last.tb_frame.f_code, last.tb_lasti)


def summary(error: BaseException) -> str:
    """One line, whatever the error prints."""
    line = str(error).strip().partition("\n")[0][:240]
    return line if isinstance(error, MemplanError) else f"{type(error).__name__}: {line}"
