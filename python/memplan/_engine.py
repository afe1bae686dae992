"""Runs the `memplan` program, which does all the planning."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from memplan._errors import BadInputError, EngineError, MemplanWarning, UndecidedError

SCHEMA = 1
BAD_INPUT, UNDECIDED = 2, 3

Serve = Callable[[socket.socket], None]


def find_engine() -> Path:
    """$MEMPLAN, else the wheel's program, else the build of the checkout that this file is in."""
    if chosen := os.environ.get("MEMPLAN"):
        if not os.path.isfile(chosen):
            raise EngineError(f"MEMPLAN is set to {chosen!r}, which is no file; unset it, or name the memplan program")
        return Path(chosen).absolute()
    package = Path(__file__).resolve().parent
    candidates = [package / "engine/bin/memplan"]
    if package.parent.name == "python" and (package.parent.parent / "CMakeLists.txt").is_file():
        candidates.append(package.parent.parent / "build/memplan")
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    raise EngineError(f"the memplan program is not at {candidates[-1]}; install or build it again, or set MEMPLAN")


def engine_environment() -> dict[str, str]:
    """The ONNX Runtime that the engine finds, and the PyTorch that it traces with, should be this Python's."""
    path = os.pathsep.join(folder for folder in sys.path if folder and os.path.abspath(folder) != os.getcwd())
    return {"MEMPLAN_PYTHON": sys.executable, **os.environ, "PYTHONPATH": path}


def _messages(stderr: str, kind: str) -> list[str]:
    prefix = f"memplan: {kind}: "
    return [line.removeprefix(prefix) for line in stderr.splitlines() if line.startswith(prefix)]


def _run(arguments: list[str], tracer: socket.socket | None = None) -> subprocess.CompletedProcess[str]:
    with tracer or contextlib.nullcontext():
        return subprocess.run(
            arguments,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            env=engine_environment() | ({"MEMPLAN_TRACER_SOCKET": str(tracer.fileno())} if tracer else {}),
            pass_fds=[tracer.fileno()] if tracer else [],
            check=False,
        )


def _run_and_serve(arguments: list[str], serve: Serve) -> subprocess.CompletedProcess[str]:
    """The module's code runs on the caller's thread."""
    ours, theirs = socket.socketpair()
    with ThreadPoolExecutor(1) as pool, ours:
        running = pool.submit(_run, arguments, theirs)
        serve(ours)
    return running.result()


def run_engine(command: str, files: list[str], flags: list[str], serve: Serve | None = None) -> dict[str, Any]:
    """The answer of `memplan COMMAND --json`. The main command's name is empty. `serve` has the model."""
    engine = find_engine()
    arguments = [str(engine), *([command] if command else []), "--json", *files, *flags]
    try:
        done = _run_and_serve(arguments, serve) if serve else _run(arguments)
    except ValueError as error:
        raise BadInputError(f"an argument cannot be passed on ({error})") from error
    except OSError as error:
        raise EngineError(f"{engine} does not start ({error.strerror})") from error
    for message in _messages(done.stderr, "warning"):
        warnings.warn(message, MemplanWarning, stacklevel=5 if serve else 4)  # at the caller of plan(), shapes(), ...
    if done.returncode == BAD_INPUT:
        raise BadInputError("; ".join(_messages(done.stderr, "error")) or done.stderr.strip())
    try:
        answer = json.loads(done.stdout) if 0 <= done.returncode <= UNDECIDED else None
    except ValueError:
        answer = None
    if not isinstance(answer, dict):
        ending = f"was killed by signal {-done.returncode}" if done.returncode < 0 else f"exited with {done.returncode}"
        raise EngineError(f"{engine} {ending} and gave no answer. {done.stderr.strip()[-500:]}".strip())
    if answer.get("schema") != SCHEMA:
        raise EngineError(f"{engine} answers in schema {answer.get('schema')}, but this package reads schema {SCHEMA}")
    if done.returncode == UNDECIDED:
        reason = answer.get("reason") or "; ".join(_messages(done.stderr, "undecided"))
        raise UndecidedError(reason or "there is no sound answer; the exception's json has the details", answer)
    return answer
