import gzip
import json
import pickle

import pytest
from conftest import ROOT

MIB, GIB = 2**20, 2**30


class Job:
    """Writes a snapshot of a job whose every block has a segment of its own."""

    def __init__(self):
        self.events, self.marks, self.segments, self.alive = [], [], {}, set()

    def log(self, action, address, size, line=1):
        frames = [
            {"filename": "/x/torch/nn/modules/linear.py", "line": 9, "name": "forward"},
            {"filename": "/x/train.py", "line": line, "name": "main"},
        ]
        self.events.append(
            {
                "action": action,
                "addr": address,
                "size": size,
                "stream": 0,
                "time_us": len(self.events),
                "frames": frames,
            }
        )

    def allocate(self, size, line=1):
        address = next((a for a, bytes_ in self.segments.items() if bytes_ == size and a not in self.alive), None)
        if address is None:
            address = (len(self.segments) + 1) << 36
            self.segments[address] = size
            self.log("segment_alloc", address, size)
        self.alive.add(address)
        self.log("alloc", address, size, line)
        return address

    def step(self, size, keeps=0):
        address = self.allocate(size)
        if keeps:
            self.allocate(keeps, line=40)
        self.alive.remove(address)
        self.log("free_completed", address, size)
        self.marks.append(
            {"name": "Optimizer.step#SGD.step", "stage": "END", "device": 0, "time_us": len(self.events) - 1}
        )

    def snapshot(self, skip=0):
        segments = [
            {
                "device": 0,
                "address": a,
                "total_size": size,
                "stream": 0,
                "blocks": [{"size": size, "state": "active_allocated" if a in self.alive else "inactive"}],
            }
            for a, size in self.segments.items()
        ]
        return {"segments": segments, "device_traces": [self.events[skip:]], "external_annotations": self.marks}


@pytest.fixture
def diagnose(memplan, tmp_path):
    def run(content, *flags):
        (tmp_path / "evidence").write_bytes(content.encode() if isinstance(content, str) else content)
        return memplan.json("diagnose", tmp_path / "evidence", *flags)

    return run


def job_of(sizes, keeps=0):
    job = Job()
    job.allocate(100 * MIB)
    for size in sizes:
        job.step(size * MIB, keeps * MIB)
    return job


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_steady_job_is_no_leak(diagnose, protocol):
    result = diagnose(pickle.dumps(job_of([200] * 20).snapshot(), protocol))
    assert (result["cause"], result["peak_allocated_bytes"], result["peak_reserved_bytes"]) == (
        "none",
        300 * MIB,
        300 * MIB,
    )


def test_growing_inputs_are_cache_and_the_fixes_are_replayed(diagnose):
    result = diagnose(gzip.compress(pickle.dumps(job_of(range(100, 300, 20)).snapshot())))
    assert (result["cause"], result["peak_reserved_bytes"]) == ("cache", 2000 * MIB)
    assert result["replay"] == {"starts_empty": True, "reservations": 11, "reproduced": 11}
    fixes = {fix["change"]: fix["reserved_bytes"] for fix in result["fixes"]}
    assert fixes["run the largest batch first"] == fixes["expandable_segments:True"] == 380 * MIB


@pytest.mark.parametrize("skip", [0, 15])
def test_a_leak_has_its_rate_its_line_and_its_end(diagnose, skip):
    result = diagnose(pickle.dumps(job_of([200] * 20, keeps=30).snapshot(skip)), "--vram", "1200M")
    assert (result["cause"], result["site"], result["growth_bytes_per_step"]) == (
        "retained",
        "train.py:40 in main",
        30 * MIB,
    )
    assert result["peak_allocated_bytes"] == 900 * MIB
    assert result["dies_at_step"] == (31 if skip == 0 else 28)


def test_an_unknown_allocator_option_leaves_the_others_in_force(diagnose):
    def doubts_and_replay(config):
        snapshot = {**job_of([100, 120, 140]).snapshot(), "allocator_settings": {"PYTORCH_CUDA_ALLOC_CONF": config}}
        result = diagnose(pickle.dumps(snapshot))
        return result["doubts"], result["replay"]

    _, rounded = doubts_and_replay("roundup_power2_divisions:2")
    assert rounded != doubts_and_replay("")[1]
    doubts, replay = doubts_and_replay("of_tomorrow:[a:1,b:2],roundup_power2_divisions:2")
    assert replay == rounded
    assert any("of_tomorrow" in doubt for doubt in doubts)


def test_of_several_devices_the_fullest_counts(diagnose):
    snapshot = job_of([200]).snapshot()
    snapshot["segments"].append({"device": 3, "address": 0, "total_size": GIB, "stream": 7, "blocks": []})
    assert diagnose(pickle.dumps(snapshot))["device"] == 3


@pytest.mark.parametrize(
    ("case", "cause"), [("grounding_dino", "cache"), ("detr_evaluation", "retained"), ("text_cnn", "large_tensor")]
)
def test_the_examples_as_real_pytorch_recorded_them(memplan, case, cause):
    assert memplan.json("diagnose", ROOT / f"examples/{case}/snapshot.pickle.gz")["cause"] == cause


def test_nothing_in_a_pickle_runs(memplan, tmp_path):
    class Toucher:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    (tmp_path / "objects").write_bytes(pickle.dumps({"segments": [Toucher()]}))
    assert "nothing in it was run" in memplan("diagnose", tmp_path / "objects", status=2).stderr
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (pickle.dumps(job_of([200]).snapshot())[:200], "cut short"),
        (gzip.compress(b"x" * 999)[:20], "gzip"),
        (pickle.dumps({"weights": [1.5]}), "no memory snapshot"),
        (b"PK\x03\x04", "checkpoint"),
        (b"epoch 1, loss 0.3", "no out-of-memory message"),
    ],
    ids=range(6),
)
def test_other_files_are_refused(memplan, tmp_path, content, words):
    (tmp_path / "file").write_bytes(content)
    assert words in memplan("diagnose", tmp_path / "file", status=2).stderr


LEAD = "RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB"
NEW = (
    " GPU 0 has a total capacity of 16.00 GiB of which 1.00 GiB is free. Process 7 has 15.00 GiB "
    "memory in use. Of the allocated memory 8.00 GiB is allocated by PyTorch, and 6.00 GiB is "
    "reserved by PyTorch but unallocated."
)


@pytest.mark.parametrize(
    "message",
    [
        LEAD + " (GPU 0; 16.00 GiB total capacity; 8.00 GiB already allocated; 1.00 GiB free; 6.00 GiB cached)",
        LEAD
        + (
            " (GPU 0; 16.00 GiB total capacity; 8.00 GiB already allocated; 1024.00 MiB free; 15.00 GiB "
            "allowed; 14.00 GiB reserved in total by PyTorch)"
        ),
        LEAD + "." + NEW,
        (LEAD + "." + NEW).replace("capacity", "capacty").replace("CUDA", "XPU").replace(" 0 ", "  "),
        (LEAD + "." + NEW).replace("and 6", "with 1.00 GiB allocated in private pools (e.g., CUDA Graphs), and 6"),
        "step 1\n" * 999
        + "\x1b[31m"
        + (LEAD + "." + NEW).replace(" i", "\r\n i").replace("loc", "lo\nc")
        + "\x1b[0m\nexit 1",
        json.dumps({"log": LEAD + "." + NEW.replace(" GiB", "\nGiB")}),
    ],
    ids=range(7),
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_every_wording_gives_the_same_figures(diagnose, message, encoding):
    result = diagnose(message.encode(encoding))
    assert (result["cause"], result["peak_allocated_bytes"], result["peak_reserved_bytes"]) == (
        "fragmentation",
        8 * GIB,
        14 * GIB,
    )


@pytest.mark.parametrize(
    ("message", "cause", "largest"),
    [
        (
            (
                "Allocation on device 0 would exceed allowed memory. (out of memory)\nCurrently allocated : "
                "3.00 GiB\nRequested : 6.00 GiB\nDevice limit : 8.00 GiB\nFree (according to CUDA): 0 "
                "bytes\nPyTorch limit (set by user-supplied memory fraction)\n : 17179869184.00 GiB"
            ),
            "large_tensor",
            6 * GIB,
        ),
        ("CUDA out of memory. Tried to allocate more than 1EB memory.", "corrupt_size", None),
        (
            (
                "while running Conv node. Name:'c1' Status Message: Failed to allocate memory for requested "
                "buffer of size 4294967296"
            ),
            "large_tensor",
            4 * GIB,
        ),
        ("Available memory of 0 is smaller than requested bytes of 1048576", "limit", MIB),
        ("[TRT] Requested amount of GPU memory (2147483648 bytes) could not be allocated.", "large_tensor", 2 * GIB),
        ("RuntimeError: CUDA error: out of memory", "none", None),
        ("DefaultCPUAllocator: can't allocate memory: you tried to allocate 8589934592 bytes.", "host_memory", 8 * GIB),
    ],
    ids=range(7),
)
def test_other_messages_from_standard_input(memplan, message, cause, largest):
    result = memplan.json("diagnose", input=message)
    assert result["cause"] == cause
    assert (result["failed_request_bytes"] or [None])[-1] == (largest and pytest.approx(largest, rel=0.001))


def test_a_memory_summary(diagnose):
    rows = {"Allocated memory": (1000, 2000), "GPU reserved memory": (9000, 9000), "Non-releasable memory": (40, 700)}
    table = "| PyTorch CUDA memory summary, device ID 1 |\n| CUDA OOMs: 0 | cudaMalloc retries: 0 |\n"
    table += "".join(f"| {name} | {now} MiB | {peak} MiB | 0 B | 0 B |\n" for name, (now, peak) in rows.items())
    result = diagnose(table)
    assert (result["cause"], result["device"], result["peak_allocated_bytes"]) == ("cache", 1, 2000 * MIB)


def test_a_failed_request_is_matched_to_a_tensor(diagnose, write_model):
    model = write_model(
        "g (float[batch, 3, height, width] x) => (float y) { y = Conv<pads=[1,1,1,1]>(x, w) }",
        weights={"w": [64, 3, 3, 3]},
    )
    match = diagnose("CUDA out of memory. Tried to allocate 7.91 GiB", "--model", model, "--res", "100..8000")[
        "matches"
    ][0]
    assert (match["tensor"], match["shape"]) == ("y", [1, 64, 4320, 7680])


def test_a_watch_log_that_was_cut_shows_the_leak(diagnose):
    lines = [{"format": "memplan-watch", "version": 1}]
    lines += [
        {"step": i, "allocated": i * 10 * MIB, "peak": (i * 10 + 500) * MIB, "reserved": GIB, "capacity": 1000 * MIB}
        for i in range(1, 31)
    ]
    result = diagnose("".join(json.dumps(line) + "\n" for line in lines) + '{"step": 31, "allo')
    assert (result["cause"], result["growth_bytes_per_step"], result["dies_at_step"]) == ("retained", 10 * MIB, 51)


def test_stated_times_give_the_workers_and_the_cache(memplan):
    flags = [
        "--load-time",
        "1.2s",
        "--step-time",
        "200ms",
        "--workers",
        2,
        "--cores",
        4,
        "--batch-bytes",
        "20M",
        "--batches",
        1000,
        "--ram",
        "64G",
    ]
    result = memplan.json("diagnose", *flags)
    loader = result["loader"]
    assert (result["cause"], loader["workers_needed"], loader["cores_allow"], loader["faster_gpu_speedup"]) == (
        "loader",
        6,
        False,
        1,
    )
    assert loader["idle_share"] == pytest.approx(2 / 3)
    assert loader["cache"] == {"bytes": 20_000 * MIB, "fits": True, "speedup": pytest.approx(3)}
    assert loader["choices"][2] == {"workers": 2, "batches_per_second": pytest.approx(1 / 0.6), "host_bytes": 160 * MIB}


def test_a_failure_ends_the_step_after_the_last_line_and_tiny_waits_are_no_cause(diagnose):
    lines = [{"format": "memplan-watch", "version": 1}]
    for step in range(1, 10):
        lines.append({"step": step, "allocated": step * GIB, "reserved": 9 * GIB, "wait": 1e-4, "compute": 1e-4})
    result = diagnose("\n".join(map(json.dumps, [*lines, {"failures": 1}])))
    assert (result["cause"], result["dies_at_step"], result["others"]) == ("retained", 10, [])
