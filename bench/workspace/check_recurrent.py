"""Holds the built bound for recurrent layers against cuDNN 8.9. Exits 1 if any layer is above it.

cuDNN 9 gives these sizes only with a device. Version 8.9 works them out from the descriptors, so a blank handle serves.
"""

import argparse
import ctypes
import random
import statistics
import sys
from typing import Any

from convolutions import MOST_ELEMENTS, log_uniform
from probe import probe

# The numbers of cuDNN's enumerations.
_CELL_BY_GATES = {1: 1, 4: 2, 3: 3}
_TYPE_AND_MATH = {"float32": (0, 0), "float16": (2, 1)}
_STANDARD_ALGORITHM, _DOUBLE_BIAS, _LINEAR_INPUT, _FLOAT, _PADDED_IO, _SEQUENCE_MAJOR = 0, 2, 0, 0, 1, 0
_HANDLE_BYTES = 1 << 14
# The ratio says little where the fixed part is most of the workspace.
LARGE_WORKSPACE_BYTES = 256 << 20


def _random_layer(rng: random.Random) -> dict[str, Any]:
    while True:
        ranges = {"steps": (1, 20_000), "batch": (1, 2048), "inputs": (1, 4096), "hidden": (8, 2048)}
        layer = {name: log_uniform(rng, *ends) for name, ends in ranges.items()}
        if layer["steps"] * layer["batch"] * max(layer["inputs"], 2 * layer["hidden"]) <= MOST_ELEMENTS:
            choices: dict[str, list[Any]] = {
                "dtype": list(_TYPE_AND_MATH),
                "gates": list(_CELL_BY_GATES),
                "directions": [1, 2],
                "layers": [1, 1, 2, 3, 6],
                "trains": [False, True],
            }
            return layer | {name: rng.choice(values) for name, values in choices.items()}


def _workspace(cudnn: ctypes.CDLL, layer: dict[str, Any]) -> int:
    network, data, size, reserve = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t()
    data_type, math = _TYPE_AND_MATH[layer["dtype"]]
    cell = _STANDARD_ALGORITHM, _CELL_BY_GATES[layer["gates"]], _DOUBLE_BIAS, layer["directions"] - 1, _LINEAR_INPUT
    sizes = layer["inputs"], layer["hidden"], layer["hidden"], layer["layers"]
    shape = layer["steps"], layer["batch"], layer["inputs"]
    lengths = (ctypes.c_int * layer["batch"])(*[layer["steps"]] * layer["batch"])
    handle = ctypes.create_string_buffer(_HANDLE_BYTES)
    statuses = [
        cudnn.cudnnCreateRNNDescriptor(ctypes.byref(network)),
        cudnn.cudnnSetRNNDescriptor_v8(network, *cell, data_type, _FLOAT, math, *sizes, None, _PADDED_IO),
        cudnn.cudnnCreateRNNDataDescriptor(ctypes.byref(data)),
        cudnn.cudnnSetRNNDataDescriptor(data, data_type, _SEQUENCE_MAJOR, *shape, lengths, None),
        cudnn.cudnnGetRNNTempSpaceSizes(handle, network, layer["trains"], data, *map(ctypes.byref, (size, reserve))),
        cudnn.cudnnDestroyRNNDataDescriptor(data),
        cudnn.cudnnDestroyRNNDescriptor(network),
    ]
    if any(statuses):
        sys.exit(f"cuDNN gave the statuses {statuses} for {layer}")
    return size.value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="libcudnn.so.8, with cuBLAS 12 on LD_LIBRARY_PATH")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    cudnn, rng = ctypes.CDLL(options.library, ctypes.RTLD_GLOBAL), random.Random(options.seed)
    layers = [_random_layer(rng) for _ in range(options.count)]
    bounds = [answer["envelope"] for answer in probe(rows=layers)]
    pairs = [(bound, _workspace(cudnn, layer)) for bound, layer in zip(bounds, layers, strict=True)]
    covered = sum(bound >= real for bound, real in pairs)
    ratios = [bound / real for bound, real in pairs if real >= LARGE_WORKSPACE_BYTES]
    print(f"{covered} of {len(pairs)} covered; a median of {statistics.median(ratios):.2f} times cuDNN's size")
    print(f"from {min(ratios):.2f} to {max(ratios):.2f} times, where that is {LARGE_WORKSPACE_BYTES >> 20} MiB or more")
    sys.exit(0 if covered == len(pairs) else 1)


if __name__ == "__main__":
    main()
