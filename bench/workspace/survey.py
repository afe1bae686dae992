"""What the runtimes would ask of cuDNN for a list of convolutions, and its answers, which are kept on disk."""

import argparse
import gc
import multiprocessing
import pickle
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from convolutions import PASSES, Convolution
from deviceless_cudnn import CARDS, Answer, Cudnn, Question, version_of
from probe import ROOT

CACHE = Path(tempfile.gettempdir()) / "memplan-cudnn-answers"
# What check.py takes by default.
CHECKED_SHAPES, CHECKED_SEED = 2, 2


def questions_about(convolution: Convolution, capability: int) -> list[Question]:
    """PyTorch uses mode A. ONNX Runtime uses mode B unless told otherwise, and has no backward pass."""
    # Before compute capability 8.0, neither runtime gives bfloat16 to cuDNN.
    if convolution.dtype == "bfloat16" and capability < 80:
        return []
    inference = "backward_data" if convolution.transposed else "forward"
    under_ort = [Question(capability, convolution, inference, "ort", mode) for mode in "AB"]
    even = replace(convolution, uneven_padding=False)
    return under_ort + [Question(capability, even, direction, "torch", "A") for direction in PASSES]


def _ask(wheel: Path, questions: list[Question]) -> list[Answer]:
    cudnn = Cudnn(wheel)
    return [cudnn.answer(question) for question in questions]


def answers(wheel: Path, questions: Iterable[Question]) -> dict[Question, Answer]:
    questions = list(questions)
    found: dict[Question, Answer] = {}
    CACHE.mkdir(mode=0o700, exist_ok=True)
    for capability in sorted({question.capability for question in questions}):
        path = CACHE / f"{version_of(wheel)}-{capability}.pickle"
        known = pickle.loads(path.read_bytes()) if path.exists() else {}
        wanted = dict.fromkeys(question for question in questions if question.capability == capability)
        if missing := [question for question in wanted if question not in known]:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                known.update(zip(missing, pool.submit(_ask, wheel, missing).result(), strict=True))
            path.write_bytes(pickle.dumps(known))
        found |= {question: known[question] for question in wanted}
    return found


class Need(NamedTuple):
    """The workspace of the engine that a runtime would take."""

    question: Question
    tf32: bool
    workspace: int

    def row(self, **more: object) -> dict[str, Any]:
        """For the probe."""
        convolution = self.question.convolution
        return {
            "dtype": convolution.dtype,
            "input": convolution.input,
            "filter": convolution.filter,
            "output": convolution.output,
            "groups": convolution.groups,
            "stride": max(convolution.strides),
            "dilation": max(convolution.dilations),
            "channels_last": convolution.channels_last,
            "uneven": convolution.uneven_padding,
            "pass": PASSES.index(self.question.direction),
            "capabilities": [self.question.capability],
            "tf32": self.tf32,
            "heuristic_b": self.question.mode == "B",
            **more,
        }


def survey(
    wheels: list[Path], convolutions: list[Convolution], keep: Callable[[Question], bool] | None = None
) -> list[Need]:
    """The versions of cuDNN take the convolutions in turn. A question for which it has no engine is left out."""
    gc.disable()  # a million answers hold no cycles, and scanning them takes longer than reading them
    needs = []
    for turn, wheel in enumerate(wheels):
        share = convolutions[turn :: len(wheels)]
        questions = [question for each in share for card in CARDS for question in questions_about(each, card)]
        for question, answer in answers(wheel, filter(keep, questions)).items():
            picks = (True, answer.usual), (False, answer.without_tf32)
            needs += [Need(question, tf32, pick.workspace) for tf32, pick in picks if pick]
    return needs


def parse_options(description: str | None, *, count: int, shapes: int, seed: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("wheels", nargs="+", type=Path, help="for each version, its package's folder nvidia/cudnn")
    parser.add_argument("--count", type=int, default=count, help="of random convolutions")
    parser.add_argument("--models", nargs="+", type=Path, default=sorted(ROOT.glob("models_zoo/*.onnx")))
    parser.add_argument("--shapes", type=int, default=shapes, help="at which the models' layers are taken")
    parser.add_argument("--seed", type=int, default=seed)
    return parser.parse_args()
