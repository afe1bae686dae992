"""Answers the engine's questions about one model: a line of JSON for each, over a socket."""

import contextlib
import functools
import gc
import json
import logging
import os
import socket
import sys
import warnings
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

from memplan._errors import BadInputError, MemplanError

Json = dict[str, Any]
_NEEDS = {"torch": "PyTorch", "numpy": "NumPy", "transformers": "Transformers"}


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """What libraries say about shapes and changes that the user did not ask for would only confuse."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)


def serve(connection: socket.socket, answer: Callable[[Json], Json]) -> None:
    """Until the engine closes the connection."""
    with connection.makefile("rb") as questions, contextlib.suppress(ConnectionError):
        for line in questions:
            try:
                with _quietly():
                    reply = answer(json.loads(line))
            except MemplanError as error:
                reply = {"bad_input" if isinstance(error, BadInputError) else "undecided": str(error)}
            connection.sendall(json.dumps(reply, separators=(",", ":")).encode() + b"\n")


def _require(*packages: str) -> None:
    for package in packages:
        try:
            import_module(package)
        except ImportError as error:
            raise BadInputError(
                f"this model needs {_NEEDS[package]}, which {sys.executable} cannot import; "
                "install it with: pip install 'memplan[transformers]'"
            ) from error


def _load_named(model: Json, job: Any, wanted: set[str]) -> Any:
    if model["kind"] == "factory":
        return import_module("memplan._tracer.subject").subject_of_factory(model["name"], model["folder"], job, wanted)
    _require("transformers")
    load = import_module("memplan._tracer.checkpoint").subject_of_checkpoint
    return load(model["name"], job, wanted, trusts_code=model["trusts_code"])


def _choose_device(allocator_settings: str | None) -> None:
    """Before PyTorch is imported. Only a real run has settings: a trace must take nothing of a GPU that is in use."""
    if allocator_settings is None:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    else:
        os.environ.pop("PYTORCH_CUDA_ALLOC_CONF", None)
        os.environ["PYTORCH_ALLOC_CONF"] = allocator_settings


def main(descriptor: int) -> None:
    """For an engine that starts this process, and names the model."""

    @functools.cache
    def service() -> Any:
        _require("torch", "numpy")
        return import_module("memplan._tracer.service").Service(_load_named)

    def answer(question: Json) -> Json:
        if question["ask"] == "describe":
            _choose_device(question["allocator"])
            runs_own_code = question["model"]["kind"] == "factory" or question["model"]["trusts_code"]
            if question["allocator"] is None and not runs_own_code:
                sys.modules["bitsandbytes"] = None  # type: ignore[assignment]  # PEFT would import it, for a second
        return dict(service().answer(question))

    gc.disable()  # imports take a third less time
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    with socket.socket(fileno=descriptor) as connection:
        serve(connection, answer)
    sys.stdout.flush()
    os._exit(0)  # taking PyTorch apart would take a second
