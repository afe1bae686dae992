#!/usr/bin/env python3
"""Sets up ONNX Runtime's real CUDA provider on the stand-in device, and runs a command there.

    tests/stand_in/stand_in.py                    download and build, once
    tests/stand_in/stand_in.py --capacity 4294967296 build/memplan validate MODEL ...

Needs pip, g++, nm and readelf. Everything goes into $MEMPLAN_STAND_IN_CACHE, or ~/.cache/memplan/stand-in.
"""

import argparse
import fcntl
import hashlib
import mmap
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
ENVELOPE = SOURCES.parents[1] / "cost_models/kernels/convolution_envelope.tsv"
DEFAULT_VERSION = "1.30.0"
DRIVER = "libcuda.so.1"
CUDNN = "libcudnn.so.9"
NVML = "libnvidia-ml.so.1"
ORT_HEADERS = "onnxruntime-cpp=1.24.2=*cpu"
HEADER_PACKAGES = {
    "12": ["nvidia-cuda-runtime-cu12==12.9.*", "nvidia-cuda-nvcc-cu12==12.9.*"],
    "13": ["nvidia-cuda-runtime==13.0.*", "nvidia-cuda-crt==13.0.*"],
}
# The provider looks these up by name as it loads, and crashes if one is missing.
DRIVER_LOOKUPS = """cuGetErrorName cuFuncSetAttribute cuFuncSetCacheConfig cuDeviceGetAttribute cuLinkComplete
    cuModuleUnload cuLinkDestroy cuModuleLoadData cuLinkCreate_v2 cuModuleGetFunction cuLinkAddFile_v2
    cuLinkAddData_v2 cuLaunchCooperativeKernel cuLaunchKernel"""


class UnavailableError(RuntimeError):
    """The provider cannot be downloaded on this machine."""


@dataclass(frozen=True)
class StandIn:
    packages: Path  # holds the onnxruntime package
    libraries: Path  # the stand-ins for the CUDA libraries

    @property
    def ort_library(self) -> Path:
        return next((self.packages / "onnxruntime/capi").glob("libonnxruntime.so*"))

    def environment(self, **settings: int | str) -> dict[str, str]:
        """For a process that is to see the device; capacity=N sets STAND_IN_CAPACITY, and so on."""
        chosen = {f"STAND_IN_{name.upper()}": str(value) for name, value in {"envelope": ENVELOPE, **settings}.items()}
        paths = {"LD_LIBRARY_PATH": str(self.libraries), "PYTHONPATH": str(self.packages)}
        return {**os.environ, **paths, **chosen, "ORT_DISABLE_TELEMETRY": "1"}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def make_once(folder: Path, make: Callable[[Path], None]) -> Path:
    """The folder appears whole or not at all."""
    if not folder.exists():
        draft = folder.with_name(folder.name + ".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        make(draft)
        draft.rename(folder)
    return folder


def install(requirements: list[str], target: Path) -> None:
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--only-binary=:all:"]
    result = subprocess.run([*command, "--target", str(target), *requirements], capture_output=True, text=True)
    if result.returncode != 0:
        raise UnavailableError(f"pip could not install {' '.join(requirements)}: {result.stderr.strip()[-300:]}")


def wanted_symbols(provider: Path) -> dict[str, set[str]]:
    """What the provider needs of each CUDA library, by soname."""
    needed = re.findall(r"\[(lib(?:cu|nv)\S+)\]", output_of("readelf", "-d", provider))
    wanted: dict[str, set[str]] = {library: set() for library in [DRIVER, CUDNN, NVML, *needed]}
    for name, library in re.findall(r" U (_*cu\w+)(?:@(\S+))?", output_of("nm", "-D", "-u", provider)):
        wanted[library or DRIVER].add(name)
    wanted[DRIVER].update(DRIVER_LOOKUPS.split())
    with provider.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
        wanted[CUDNN].update(name.decode() for name in re.findall(rb"(cudnn[A-Z]\w+)\0", image))
    return wanted


def stub(name: str) -> str:
    """Weak, so that a function of the sources takes its place."""
    if "Create" in name and name.startswith(("cudnnCreate", "cublas")):  # the handle is the first argument
        return f'extern "C" [[gnu::weak]] int {name}(void** out) {{ static long handle; *out = &handle; return 0; }}\n'
    return f'extern "C" [[gnu::weak]] int {name}() {{ return 0; }}\n'


def build_library(soname: str, symbols: set[str], includes: list[Path], folder: Path) -> None:
    stem = soname.removeprefix("lib").split(".")[0]
    stubs, versions = folder / f"{stem}_stubs.cpp", folder / f"{stem}.map"
    stubs.write_text("".join(map(stub, sorted(symbols))))
    versions.write_text(soname.replace("-", "_") + " { global: cu*; __cuda*; nvml*; *stand_in*; local: *; };\n")
    inputs = [stubs, *SOURCES.glob(f"{stem}.cpp"), *([] if soname == DRIVER else [folder / DRIVER])]
    flags = ["-std=c++20", "-O1", "-shared", "-fPIC", *(f"-I{include}" for include in includes)]
    linking = f"-Wl,-soname,{soname},--version-script,{versions},-rpath,$ORIGIN"
    output_of("g++", *flags, *inputs, linking, "-o", folder / soname)
    (folder / f"lib{stem}.so").symlink_to(soname)


def build_libraries(provider: Path, cache: Path, folder: Path) -> None:
    wanted = wanted_symbols(provider)
    major = next(soname for soname in wanted if soname.startswith("libcudart")).split(".")[-1]
    headers = make_once(cache / f"cuda-{major}-headers", lambda draft: install(HEADER_PACKAGES[major], draft))
    for soname, symbols in wanted.items():  # the driver comes first, as the others link to it
        build_library(soname, symbols, sorted(headers.glob("nvidia/*/include")), folder)


@contextmanager
def locked_cache() -> Iterator[Path]:
    default_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "memplan/stand-in"
    cache = Path(os.environ.get("MEMPLAN_STAND_IN_CACHE") or default_cache).resolve()
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield cache


def ort_headers() -> Path:
    """The folder of onnxruntime_cxx_api.h, which the wheel lacks. Raises UnavailableError where it cannot be had."""
    installed = Path(os.environ.get("ONNXRUNTIME_INCLUDE_DIR") or "/usr/include/onnxruntime")
    if (installed / "onnxruntime_cxx_api.h").exists():
        return installed

    def download(folder: Path) -> None:
        command = ["micromamba", "create", "-qy", "--no-deps", "-c", "conda-forge", "-p", folder / "env", ORT_HEADERS]
        if not shutil.which("micromamba") or subprocess.run(command, capture_output=True).returncode != 0:
            raise UnavailableError("no ONNX Runtime headers: set ONNXRUNTIME_INCLUDE_DIR, or install micromamba")

    with locked_cache() as cache:
        return next(make_once(cache / "ort-headers", download).rglob("onnxruntime_cxx_api.h")).parent


def set_up(version: str = DEFAULT_VERSION) -> StandIn:
    """Raises UnavailableError where the packages cannot be had."""
    sources = [path for path in sorted(SOURCES.iterdir()) if path.suffix in (".h", ".cpp", ".py")]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    with locked_cache() as cache:
        name = f"onnxruntime-{version}-{sys.implementation.cache_tag}"
        packages = make_once(cache / name, lambda draft: install([f"onnxruntime-gpu=={version}"], draft))
        provider = packages / "onnxruntime/capi/libonnxruntime_providers_cuda.so"
        libraries = make_once(cache / f"cuda-{version}-{digest}", lambda draft: build_libraries(provider, cache, draft))
    return StandIn(packages, libraries)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--version", default=DEFAULT_VERSION, help="of onnxruntime-gpu")
    parser.add_argument("--capacity", type=int, help="of the device, in bytes")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    try:
        stand_in = set_up(arguments.version)
    except UnavailableError as error:
        sys.exit(f"stand_in.py: {error}")
    if arguments.command:
        settings = {} if arguments.capacity is None else {"capacity": arguments.capacity}
        os.execvpe(arguments.command[0], arguments.command, stand_in.environment(**settings))


if __name__ == "__main__":
    main()
