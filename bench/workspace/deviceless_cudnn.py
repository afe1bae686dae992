"""Asks real cuDNN 9.8 or later, with no GPU, which engine it ranks first for a convolution, and for its workspace."""

import ctypes
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from convolutions import Convolution


@dataclass(frozen=True)
class Card:
    name: str
    multiprocessors: int
    shared_bytes: int  # the most that a block may opt in to
    threads: int  # for each multiprocessor
    blocks: int  # likewise
    l2_mib: int
    clock_mhz: int
    memory_clock_mhz: int


# By compute capability.
CARDS = {
    75: Card("t4", 40, 65536, 1024, 16, 4, 1590, 5001),
    80: Card("a100", 108, 166912, 2048, 32, 40, 1410, 1593),
    86: Card("a10g", 80, 101376, 1536, 16, 6, 1710, 6251),
    89: Card("l4", 58, 101376, 1536, 24, 48, 2040, 6251),
    90: Card("h200", 132, 232448, 2048, 32, 60, 1980, 3201),
    100: Card("b200", 148, 232448, 2048, 32, 126, 1965, 3996),
    120: Card("rtx5090", 170, 101376, 1536, 24, 96, 2407, 14001),
}


class Question(NamedTuple):
    capability: int
    convolution: Convolution
    direction: str  # one of PASSES
    runtime: str  # "ort" or "torch"
    mode: str  # cuDNN's heuristic, "A" or "B"


class Pick(NamedTuple):
    engine: int
    workspace: int


class Answer(NamedTuple):
    """None where cuDNN has no such engine."""

    usual: Pick | None
    without_tf32: Pick | None


_C_TYPES: dict[str, Any] = {
    "INT64": ctypes.c_int64,
    "BACKEND_DESCRIPTOR": ctypes.c_void_p,
    "FLOAT": ctypes.c_float,
    "DOUBLE": ctypes.c_double,
    "CHAR": ctypes.c_char,
}
_DATA_TYPES = {"float32": "FLOAT", "float16": "HALF", "bfloat16": "BFLOAT16", "float64": "DOUBLE"}
_OPERATIONS = {
    "forward": ("FORWARD", "FORWARD", ("X", "W", "Y")),
    "backward_data": ("BACKWARD_DATA", "BWD_DATA", ("DX", "W", "DY")),
    "backward_filter": ("BACKWARD_FILTER", "BWD_FILTER", ("X", "DW", "DY")),
}
_PART = "BACKEND_DESCRIPTOR"
# Reading a ranking costs by its length, and the first engine nearly always settles it.
_RANKING_LENGTHS = (1, 96)
_NOT_FOR_TORCH = ["DOWN_CONVERT_INPUTS"]


class RefusedError(Exception):
    """cuDNN does not take the description."""


def version_of(wheel: Path) -> str:
    header = (wheel / "include/cudnn_version.h").read_text()
    return ".".join(re.findall(r"#define CUDNN_(?:MAJOR|MINOR|PATCHLEVEL) (\d+)", header))


class Cudnn:
    """A process can load one version only. `wheel` is the folder nvidia/cudnn of the Python package."""

    def __init__(self, wheel: Path) -> None:
        header = (wheel / "include/cudnn_graph.h").read_text()
        pairs = re.findall(r"CUDNN_(\w+)\s*(?:CUDNN_DEPRECATED_ENUM\s*)?=\s*(\d+)", header)
        self._enum = {name: int(value) for name, value in pairs}
        self._library = ctypes.CDLL(str(wheel / "lib/libcudnn.so.9"), ctypes.RTLD_GLOBAL)
        self._made: list[ctypes.c_void_p] = []
        self._devices = {capability: self._device(capability) for capability in CARDS}
        self._made.clear()

    def _make(self, kind: str, **attributes: tuple[str, Any]) -> ctypes.c_void_p:
        descriptor = ctypes.c_void_p()
        self._library.cudnnBackendCreateDescriptor(self._enum[f"BACKEND_{kind}_DESCRIPTOR"], ctypes.byref(descriptor))
        self._made.append(descriptor)
        for name, (type_name, value) in attributes.items():
            values = value if isinstance(value, list | bytes) else [value]
            array = (_C_TYPES.get(type_name, ctypes.c_int) * len(values))(*values)
            keys = self._enum["ATTR_" + name], self._enum["TYPE_" + type_name]
            self._library.cudnnBackendSetAttribute(descriptor, *keys, ctypes.c_int64(len(values)), array)
        if attributes and self._library.cudnnBackendFinalize(descriptor):
            raise RefusedError(kind)
        return descriptor

    def _get(self, descriptor: ctypes.c_void_p, name: str, type_name: str, room: list[Any]) -> list[Any]:
        array, count = (_C_TYPES.get(type_name, ctypes.c_int) * len(room))(*room), ctypes.c_int64()
        keys = self._enum["ATTR_" + name], self._enum["TYPE_" + type_name]
        self._library.cudnnBackendGetAttribute(descriptor, *keys, ctypes.c_int64(len(room)), ctypes.byref(count), array)
        return list(array[: count.value])

    def _device(self, capability: int) -> ctypes.c_void_p:
        card = CARDS[capability]
        properties = {
            "deviceVer": 10 * capability,
            "deviceName": card.name,
            "multiProcessorCount": card.multiprocessors,
            "maxSharedMemoryPerBlockOptin": card.shared_bytes,
            "reservedSharedMemoryPerBlock": 1024 * (capability >= 80),
            "maxThreadsPerSM": card.threads,
            "maxCtasPerSM": card.blocks,
            "l2CacheSize": card.l2_mib << 20,
            "smClockRateKHz": card.clock_mhz * 1000,
            "memClockRateKHz": card.memory_clock_mhz * 1000,
            "warpSize": 32,
            "maxSharedMemoryPerBlock": 49152,
            "oversizedSharedMemoryPerBlock": 0,
            "maxRegistersPerSM": 65536,
            "regsPerBlock": 65536,
            "maxThreadsPerBlock": 1024,
            "maxBlockSize": [1024, 1024, 64],
            "maxGridSize": [2**31 - 1, 65535, 65535],
            "totalGlobalMem": 16 << 30,
            "memoryBusWidth": 384,
            "supportCoopLaunch": 1,
            "pciDeviceId": 0,
            "cudaDeviceId": 0,
            "isTccDriver": 0,
            "driverVer": 13000,
        }
        text = json.dumps(properties).encode() + b"\0"
        return self._make("DEVICEPROP", DEVICEPROP_JSON_REPRESENTATION=("CHAR", text))

    def _tensor(self, number: int, shape: list[int], convolution: Convolution) -> ctypes.c_void_p:
        strides, step = [0] * len(shape), 1
        for axis in reversed([0, *range(2, len(shape)), 1] if convolution.channels_last else range(len(shape))):
            strides[axis], step = step, step * shape[axis]
        return self._make(
            "TENSOR",
            TENSOR_UNIQUE_ID=("INT64", number),
            TENSOR_DATA_TYPE=("DATA_TYPE", self._enum["DATA_" + _DATA_TYPES[convolution.dtype]]),
            TENSOR_DIMENSIONS=("INT64", shape),
            TENSOR_STRIDES=("INT64", strides),
            TENSOR_BYTE_ALIGNMENT=("INT64", 32),
        )

    def _operation(self, question: Question) -> ctypes.c_void_p:
        convolution = question.convolution

        def widened(values: Any, neutral: int) -> list[int]:
            """A line runs as an image: one row under PyTorch, and one column under ONNX Runtime."""
            if len(convolution.strides) > 1:
                return list(values)
            return [*values, neutral] if question.runtime == "ort" else [*values[:-1], neutral, values[-1]]

        padding = convolution.padding()
        scalar = "DOUBLE" if convolution.dtype == "float64" else "FLOAT"
        settings = self._make(
            "CONVOLUTION",
            CONVOLUTION_COMP_TYPE=("DATA_TYPE", self._enum["DATA_" + scalar]),
            CONVOLUTION_CONV_MODE=("CONVOLUTION_MODE", self._enum["CROSS_CORRELATION"]),
            CONVOLUTION_SPATIAL_DIMS=("INT64", max(len(padding), 2)),
            CONVOLUTION_PRE_PADDINGS=("INT64", widened([total // 2 for total in padding], 0)),
            CONVOLUTION_POST_PADDINGS=("INT64", widened([total - total // 2 for total in padding], 0)),
            CONVOLUTION_DILATIONS=("INT64", widened(convolution.dilations, 1)),
            CONVOLUTION_FILTER_STRIDES=("INT64", widened(convolution.strides, 1)),
        )
        kind, prefix, names = _OPERATIONS[question.direction]
        parts: dict[str, tuple[str, Any]] = {"CONV_DESC": (_PART, settings), "ALPHA": (scalar, 1), "BETA": (scalar, 0)}
        for number, shape in enumerate((convolution.input, convolution.filter, convolution.output)):
            parts[names[number]] = _PART, self._tensor(number + 1, widened(shape, 1), convolution)
        attributes = {f"OPERATION_CONVOLUTION_{prefix}_{name}": part for name, part in parts.items()}
        return self._make(f"OPERATION_CONVOLUTION_{kind}", **attributes)

    def _ranking(self, heuristic: ctypes.c_void_p, unwanted: list[str], length: int) -> Iterator[Pick]:
        notes = {self._enum["NUMERICAL_NOTE_" + name] for name in unwanted}
        room = [self._make("ENGINECFG") for _ in range(length)]
        for config in map(ctypes.c_void_p, self._get(heuristic, "ENGINEHEUR_RESULTS", _PART, room)):
            engine = self._make("ENGINE")
            self._get(config, "ENGINECFG_ENGINE", _PART, [engine])
            if notes.intersection(self._get(engine, "ENGINE_NUMERICAL_NOTE", "NUMERICAL_NOTE", [0] * 16)):
                continue
            if size := self._get(config, "ENGINECFG_WORKSPACE_SIZE", "INT64", [0]):
                yield Pick(self._get(engine, "ENGINE_GLOBAL_INDEX", "INT64", [0])[0], size[0])

    def _first(self, heuristic: ctypes.c_void_p, unwanted: list[str]) -> Pick | None:
        return next((pick for length in _RANKING_LENGTHS for pick in self._ranking(heuristic, unwanted, length)), None)

    def _heuristic(self, question: Question, mode: str) -> ctypes.c_void_p:
        graph = self._make("OPERATIONGRAPH", OPERATIONGRAPH_OPS=(_PART, self._operation(question)))
        return self._make(
            "ENGINEHEUR",
            ENGINEHEUR_OPERATION_GRAPH=(_PART, graph),
            ENGINEHEUR_MODE=("HEUR_MODE", self._enum["HEUR_MODE_" + mode]),
            ENGINEHEUR_DEVICEPROP=(_PART, self._devices[question.capability]),
        )

    def _destroy_made(self) -> None:
        while self._made:
            self._library.cudnnBackendDestroyDescriptor(self._made.pop())

    def least_workspace(self, question: Question) -> int | None:
        """Among the engines that PyTorch tries in turn where memory is short: the ranked ones, then the fall-backs."""
        try:
            heuristics = [self._heuristic(question, mode) for mode in (question.mode, "FALLBACK")]
            picks = (pick for each in heuristics for pick in self._ranking(each, _NOT_FOR_TORCH, _RANKING_LENGTHS[-1]))
            return min((pick.workspace for pick in picks), default=None)
        except RefusedError:
            return None
        finally:
            self._destroy_made()

    def answer(self, question: Question) -> Answer:
        try:
            heuristic = self._heuristic(question, question.mode)
            unwanted = _NOT_FOR_TORCH if question.runtime == "torch" else []
            usual = self._first(heuristic, unwanted)
            # Only ONNX Runtime is planned without TF32. Where no engine is left then, it takes the usual one.
            if question.runtime == "torch" or question.convolution.dtype != "float32":
                return Answer(usual, None)
            return Answer(usual, self._first(heuristic, ["TENSOR_CORE"]) or usual)
        except RefusedError:
            return Answer(None, None)
        finally:
            self._destroy_made()
