"""Where in the module's code a question to the tracer comes from."""

import dis
import functools
import os
import sys
from types import CodeType, FrameType, ModuleType
from typing import NamedTuple

import torch

_LIBRARIES = tuple(os.path.dirname(file) + os.sep for file in (torch.__file__, __file__))
_OF_TABLES = {*dir(dict), *dir(set), "dict", "set", "frozenset", "Counter", "OrderedDict", "defaultdict"}


class Place(NamedTuple):
    file: str
    line: int
    instruction: int

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"


def _instruction(frame: FrameType) -> int:
    """The same before and after the interpreter has specialised a call."""
    code, offset = frame.f_code.co_code, frame.f_lasti
    while dis.opname[code[offset]] == "CACHE":
        offset -= 2
    return offset + 4 * (dis.opname[code[offset]] == "PRECALL")


def _calling_frame() -> FrameType:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    return frame


def calling_place() -> Place:
    frame = _calling_frame()
    return Place(frame.f_code.co_filename, frame.f_lineno, _instruction(frame))


def calling_file() -> ModuleType | None:
    return sys.modules.get(_calling_frame().f_globals.get("__name__", ""))


@functools.cache
def _names_a_table(code: CodeType, line: int) -> bool:
    spans = [range(start, end) for start, end, own in code.co_lines() if own == line]
    return any(
        each.opcode in dis.hasname and each.argval in _OF_TABLES and any(each.offset in span for span in spans)
        for each in dis.get_instructions(code)
    )


def calls_a_cached_function(frame: FrameType) -> bool:
    """For a frame that hashes something. Other calls that do are those of dicts and sets."""
    is_call = "CALL" in dis.opname[frame.f_code.co_code[_instruction(frame)]]
    return is_call and not _names_a_table(frame.f_code, frame.f_lineno)


def is_raise_of_the_module(code: CodeType, offset: int) -> bool:
    is_library = code.co_filename.startswith(_LIBRARIES) and code.co_name != "_assert"
    return not is_library and dis.opname[code.co_code[offset]] == "RAISE_VARARGS"
