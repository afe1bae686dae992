#!/usr/bin/env python3
"""Runs a model through ONNX Runtime's C API, and prints the bytes that it held. ort_accuracy.py starts it.

The Python API cannot replace the arena, which is the only way to see each request.
"""

import argparse
import ctypes
import json
import os
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int64, c_size_t, c_void_p
from typing import Any

import numpy
import onnx

# Places in the OrtApi table, which only grows at its end.
FUNCTIONS = {
    "GetErrorMessage": 2,
    "CreateEnv": 3,
    "CreateSession": 7,
    "Run": 9,
    "CreateSessionOptions": 10,
    "DisableMemPattern": 17,
    "SetIntraOpNumThreads": 24,
    "CreateTensorWithDataAsOrtValue": 49,
    "CreateMemoryInfo": 68,
    "ReleaseValue": 96,
    "AddSessionConfigEntry": 130,
    "RegisterAllocator": 176,
    "SessionOptionsAppendExecutionProvider_CUDA_V2": 204,
    "CreateCUDAProviderOptions": 205,
    "UpdateCUDAProviderOptions": 206,
}
API_VERSION = 22
ALLOCATOR_VERSION = 18  # the first with Reserve
FATAL_ONLY = 4


class Api:
    def __init__(self, library: str) -> None:
        runtime = ctypes.CDLL(library)
        runtime.OrtGetApiBase.restype = POINTER(c_void_p)
        base = runtime.OrtGetApiBase()
        self.table = CFUNCTYPE(POINTER(c_void_p), ctypes.c_uint32)(base[0])(API_VERSION)
        self.version = CFUNCTYPE(c_char_p)(base[1])().decode()

    def function(self, name: str, result: Any) -> Any:
        return CFUNCTYPE(result)(self.table[FUNCTIONS[name]])

    def call(self, name: str, *arguments: Any) -> None:
        native = [a.encode() if isinstance(a, str) else c_int64(a) if isinstance(a, int) else a for a in arguments]
        if status := self.function(name, c_void_p)(*native):
            raise SystemExit(self.function("GetErrorMessage", c_char_p)(c_void_p(status)).decode())

    def create(self, name: str, *arguments: Any) -> c_void_p:
        handle = c_void_p()
        self.call(name, *arguments, byref(handle))
        return handle


class DeviceMemory:
    def __init__(self) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")

    def allocate(self, size: int) -> int | None:
        address = c_void_p()
        self.driver.cuMemAlloc_v2(byref(address), c_size_t(size))
        return address.value

    def free(self, address: int) -> None:
        self.driver.cuMemFree_v2(c_void_p(address))

    def held(self) -> int:
        free, total = c_size_t(), c_size_t()
        self.driver.cuMemGetInfo_v2(byref(free), byref(total))
        return total.value - free.value


class HostMemory:
    ALIGNMENT = 256  # kernels also read this far past the end

    def __init__(self) -> None:
        self.blocks: dict[int, tuple[int, Any]] = {}
        self.total = 0

    def allocate(self, size: int) -> int | None:
        block = numpy.empty(size + 2 * self.ALIGNMENT, numpy.uint8)
        address = int(block.ctypes.data + -block.ctypes.data % self.ALIGNMENT)
        self.blocks[address] = size, block
        self.total += size
        return address

    def free(self, address: int) -> None:
        self.total -= self.blocks.pop(address)[0]

    def held(self) -> int:
        return self.total


class CountingAllocator:
    """An OrtAllocator that takes the arena's place, and notes the most that was held."""

    def __init__(self, memory: DeviceMemory | HostMemory, info: c_void_p) -> None:
        self.memory = memory
        self.peak = 0
        allocate = CFUNCTYPE(c_void_p, c_void_p, c_size_t)(self.allocate)
        free = CFUNCTYPE(None, c_void_p, c_void_p)(self.free)
        self.callbacks = (allocate, free, CFUNCTYPE(c_void_p, c_void_p)(lambda _: info.value), allocate)
        self.table = (c_void_p * 16)(ALLOCATOR_VERSION, *(ctypes.cast(f, c_void_p) for f in self.callbacks))

    def allocate(self, _: int, size: int) -> int | None:
        return self.memory.allocate(size) if size else None

    def free(self, _: int, address: int | None) -> None:
        self.peak = max(self.peak, self.memory.held())
        if address:
            self.memory.free(address)


def strings(texts: list[str]) -> Any:
    return (c_char_p * len(texts))(*(text.encode() for text in texts))


def run(api: Api, session: c_void_p, graph: onnx.GraphProto, dims: dict[str, int]) -> None:
    host = api.create("CreateMemoryInfo", "Cpu", 0, 0, 0)
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    arrays, feeds = [], []
    for value in inputs:
        tensor = value.type.tensor_type
        shape = [dims[dim.dim_param] if dim.dim_param else dim.dim_value for dim in tensor.shape.dim]
        array = numpy.full(
            shape, "token_type" not in value.name, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        )
        arrays.append(array)
        layout = (c_int64 * len(shape))(*shape), len(shape), tensor.elem_type
        feeds.append(api.create("CreateTensorWithDataAsOrtValue", host, array.ctypes.data, array.nbytes, *layout))
    results = (c_void_p * len(graph.output))()
    fed = strings([value.name for value in inputs]), (c_void_p * len(feeds))(*feeds), len(feeds)
    api.call("Run", session, None, *fed, strings([value.name for value in graph.output]), len(results), results)
    for handle in [*feeds, *map(c_void_p, results)]:
        api.function("ReleaseValue", None)(handle)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library")
    parser.add_argument("model")
    parser.add_argument("shapes", type=json.loads, help="a JSON list with the dimensions of each run")
    parser.add_argument("--cpu", action="store_true", help="the CPU provider, with one thread; needs --no-arena")
    parser.add_argument("--no-arena", action="store_true")
    parser.add_argument("--no-pattern", action="store_true")
    parser.add_argument("--weights-outside", action="store_true")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="an option of the provider")
    arguments = parser.parse_args()

    api = Api(arguments.library)
    environment = api.create("CreateEnv", FATAL_ONLY, "probe")
    options = api.create("CreateSessionOptions")
    api.call("SetIntraOpNumThreads", options, 1)
    memory = HostMemory() if arguments.cpu else DeviceMemory()
    allocator = CountingAllocator(memory, api.create("CreateMemoryInfo", "Cpu" if arguments.cpu else "Cuda", 0, 0, 0))
    if arguments.no_arena:
        api.call("RegisterAllocator", environment, allocator.table)
        api.call("AddSessionConfigEntry", options, "session.use_env_allocators", "1")
    if arguments.no_pattern:
        api.call("DisableMemPattern", options)
    if arguments.weights_outside:
        api.call("AddSessionConfigEntry", options, "session.use_device_allocator_for_initializers", "1")
    if not arguments.cpu:
        cuda = api.create("CreateCUDAProviderOptions")
        chosen = dict(setting.split("=") for setting in arguments.set)
        api.call("UpdateCUDAProviderOptions", cuda, strings([*chosen]), strings([*chosen.values()]), len(chosen))
        api.call("SessionOptionsAppendExecutionProvider_CUDA_V2", options, cuda)
    session = api.create("CreateSession", environment, arguments.model, options)

    graph = onnx.load(arguments.model, load_external_data=False).graph
    report: dict[str, Any] = {"version": api.version, "loaded": memory.held(), "peak": [], "held": []}
    for dims in arguments.shapes:
        allocator.peak = 0
        run(api, session, graph, dims)
        report["peak"].append(allocator.peak)
        report["held"].append(memory.held())
    print(json.dumps(report), flush=True)
    os._exit(0)  # the runtime's exit handlers would call the allocator after Python has gone


if __name__ == "__main__":
    main()
