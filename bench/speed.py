#!/usr/bin/env python3
"""Time and memory, each beside a peer in the same run.

bench/speed.py plan        the whole plan, beside ONNX Runtime's symbolic_shape_infer
bench/speed.py large       convolutional models on large cards
bench/speed.py scaling     Grounding DINO, beside ten copies of it in one graph
bench/speed.py check       50 models on one device, beside a plan for each
bench/speed.py buckets CSV a list of widths and heights, beside equal-count and aspect-ratio buckets
bench/speed.py diagnose    a snapshot of a million events, beside Python's pickle.load
bench/speed.py logs        logs of 1 GB
"""

import csv
import itertools
import json
import pickle
import random
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from timing import MEMPLAN, ROOT, ZOO, measure

Size = tuple[int, int]
# It reads some weights, so the absent ones become zeros; and it says when it has finished.
PEER = """import sys, onnx
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference as Inference
model = onnx.load(sys.argv[1], load_external_data=False)
for tensor in [*model.graph.initializer, *(a.t for node in model.graph.node for a in node.attribute)]:
    if tensor.external_data:
        tensor.raw_data = bytes(int({entry.key: entry.value for entry in tensor.external_data}["length"]))
        tensor.data_location = 0
        del tensor.external_data[:]
try:
    Inference.infer_shapes(model, auto_merge=True, guess_output_rank=True)
    print("complete")
except Exception as error:
    print(f"{type(error).__name__}: {str(error)[:60]}")"""


def plan(scratch: Path) -> None:
    for name in ("detr", "swin", "grounding_dino"):
        model = ROOT / f"models_zoo/{name}.onnx"
        ours = measure(MEMPLAN, model, *ZOO[name], "--vram", "15G")
        # Where it gives up, the peer writes a file into the current folder.
        peer = measure("env", "-C", scratch, sys.executable, "-c", PEER, model, repeats=1)
        print(
            f"| {name} | {ours} | {peer} | {peer.seconds / ours.seconds:.0f} times | {peer.output.strip()} |",
            flush=True,
        )


def large(_scratch: Path) -> None:
    for name, budget in ("resnet50", "80G"), ("detr", "141G"):
        cost = measure(MEMPLAN, ROOT / f"models_zoo/{name}.onnx", *ZOO[name], "--vram", budget, repeats=3)
        print(f"| {name} at {budget} | {cost} |", flush=True)


def scaling(scratch: Path) -> None:
    model = onnx.load(ROOT / "models_zoo/grounding_dino.onnx", load_external_data=False)
    nodes = list(model.graph.node)
    outputs, computed = list(model.graph.output), {name for node in nodes for name in node.output}
    for copy in range(1, 11):
        if copy in (1, 10):
            onnx.save(model, scratch / "model.onnx")
            cost = measure(MEMPLAN, scratch / "model.onnx", *ZOO["grounding_dino"], "--vram", "80G", repeats=3)
            print(f"| {len(model.graph.node):,} nodes | {cost} |", flush=True)
        for node in nodes:
            twin = model.graph.node.add()
            twin.CopyFrom(node)
            for names in (twin.input, twin.output):
                names[:] = [f"{name}#{copy}" if name in computed else name for name in names]
            # An attribute that no operator reads keeps the runtime from merging the copies.
            if node.op_type != "Constant":
                twin.attribute.append(onnx.helper.make_attribute("copy", copy))
        model.graph.output.extend(
            onnx.helper.make_empty_tensor_value_info(f"{output.name}#{copy}") for output in outputs
        )


def check(scratch: Path) -> None:
    names = itertools.islice(itertools.cycle(ZOO), 50)
    # Each has its own batch, so that no two ask the same.
    models = [(ROOT / f"models_zoo/{name}.onnx", ZOO[name], 1 + i // len(ZOO)) for i, name in enumerate(names)]
    text = '[device]\nvram = "2000G"\n'
    for i, (model, flags, batch) in enumerate(models):
        values = {
            key: [value for flag, value in itertools.pairwise(flags) if flag == f"--{key}"] for key in ("res", "dim")
        }
        text += f'[[model]]\nname = "m{i}"\npath = "{model}"\nbatch = {batch}\n'
        text += "".join(f'res = "{value}"\n' for value in values["res"])
        text += "".join('dim.{} = "{}"\n'.format(*value.split("=")) for value in values["dim"])
    (scratch / "memplan.toml").write_text(text)
    together = measure(MEMPLAN, "check", scratch / "memplan.toml", repeats=3)
    apart = sum(measure(MEMPLAN, model, *flags, "--batch", batch, repeats=1).seconds for model, flags, batch in models)
    print(f"| {len(models)} models | {together} | {apart:.1f} s |", flush=True)


def padding_by(sizes: list[Size], key: Callable[[Size], float], step: int) -> float:
    """With eight groups of equally many samples, in the order of `key`."""
    ordered = sorted(sizes, key=key)
    groups = [ordered[i * len(sizes) // 8 : (i + 1) * len(sizes) // 8] for i in range(8)]
    sides = [[-(-max(side) // step) * step for side in zip(*group, strict=True)] for group in groups]
    padded = sum(len(group) * height * width for group, (height, width) in zip(groups, sides, strict=True))
    return padded / sum(height * width for height, width in sizes) - 1


def buckets(scratch: Path, path: str) -> None:
    sizes = [(int(row["height"]), int(row["width"])) for row in csv.DictReader(Path(path).read_text().splitlines())]
    rows = random.Random(0).choices(sizes, k=1_000_000)
    (scratch / "million.csv").write_text("height,width\n" + "".join(f"{height},{width}\n" for height, width in rows))
    for file, samples, step in ((path, sizes, 32), (path, sizes, 1), (scratch / "million.csv", rows, 32)):
        flags = "--sizes", file, "--res", f"{step}..1024:{step}", "--buckets", 8, "--vram", "15G", "--json"
        cost = measure(MEMPLAN, "buckets", ROOT / "models_zoo/resnet50.onnx", *flags, repeats=3)
        answer = json.loads(cost.output)
        ours = answer["padded_elements"] / answer["elements"] - 1
        by_area, by_ratio = (
            padding_by(samples, lambda s: s[0] * s[1], step),
            padding_by(samples, lambda s: s[0] / s[1], step),
        )
        print(
            (
                f"| {len(samples):,} | {step} | {cost} | {answer['gap']:.3%} | {ours:.1%} | {by_area:.1%} | "
                f"{by_ratio:.1%} |"
            ),
            flush=True,
        )


def diagnose(scratch: Path) -> None:
    frames = [{"filename": f"/job/part{i}.py", "line": i, "name": "forward"} for i in range(20)]
    segments = [{"device": 0, "address": i << 30, "total_size": 1 << 28, "stream": 0, "blocks": []} for i in range(100)]
    for count in (250_000, 1_000_000):
        draw = random.Random(0)
        events: list[object] = []
        while len(events) < count:
            sizes = list(enumerate(draw.randrange(1 << 27) + 1 for _ in range(100)))
            for action in ("alloc", "free_completed"):
                events += [
                    {
                        "action": action,
                        "addr": i << 30,
                        "size": size,
                        "stream": 0,
                        "time_us": len(events),
                        "frames": list(frames),
                    }
                    for i, size in sizes
                ]
        (scratch / "snapshot").write_bytes(pickle.dumps({"segments": segments, "device_traces": [events]}))
        peer = measure(
            sys.executable,
            "-c",
            "import pickle, sys; pickle.load(open(sys.argv[1], 'rb'))",
            scratch / "snapshot",
            repeats=1,
        )
        print(f"| {count:,} | {measure(MEMPLAN, 'diagnose', scratch / 'snapshot', repeats=3)} | {peer} |", flush=True)


def logs(scratch: Path) -> None:
    failure = "[rank1]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"
    progress = "[rank{rank}]: 2025-03-04 09:15:02,140 INFO step {step} loss 0.25 lr 3e-4 memory 14320 MiB\n"
    watched = '{{"step": {step}, "shapes": "8x3x640x480", "wait": 0.001, "compute": 0.125, "allocated": {step}, '
    watched += '"peak": 2000000000, "reserved": 2200000000, "host": 3000000000}}\n'
    for name, first, line, last in (
        ("eight ranks, and a failure at the end", "", progress, failure),
        ("one line", "", "step {step} of rank {rank} has a loss of 0.25, ", failure),
        ("a watch log", '{"format": "memplan-watch", "version": 1}\n', watched, ""),
    ):
        block = "".join(line.format(rank=step % 8, step=step) for step in range(100_000))
        with (scratch / "log").open("w") as log:
            log.writelines([first, *[block] * (10**9 // len(block) + 1), last])
        print(f"| {name} | {measure(MEMPLAN, 'diagnose', scratch / 'log', repeats=1)} |", flush=True)


if __name__ == "__main__":
    benchmarks: dict[str, Callable[..., None]] = {
        f.__name__: f for f in (plan, large, scaling, check, buckets, diagnose, logs)
    }
    if len(sys.argv) < 2 or sys.argv[1] not in benchmarks:
        sys.exit(__doc__)
    with TemporaryDirectory() as folder:
        benchmarks[sys.argv[1]](Path(folder), *sys.argv[2:])
