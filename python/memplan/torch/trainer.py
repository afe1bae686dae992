"""`watch` for the Hugging Face Trainer: `Trainer(..., callbacks=[WatchCallback()])`."""

import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from transformers import TrainerCallback

from memplan._options import FilePath
from memplan.torch._watch import DEFAULT_LOG, describe_batch, is_gpu_busy, log_at


class _LoadingClock:
    """Times the DataLoader inside Accelerate's wrapper.

    The time between two steps would not do: other callbacks run in it, and nothing tells when they have ended.
    """

    def __init__(self, wrapper: object) -> None:
        self.seconds: float | None = None  # since it was last set to 0; None until a batch has come this way
        self._loader: Any = getattr(wrapper, "base_dataloader", None)
        if self._loader is not None:
            self._loader.__iter__ = self._iterate  # Accelerate calls it by name

    def _iterate(self) -> Iterator[object]:
        return self._time(iter(self._loader))

    def _time(self, batches: Iterator[object]) -> Iterator[object]:
        asked = time.perf_counter()
        for batch in batches:
            self.seconds = (self.seconds or 0) + time.perf_counter() - asked
            yield batch
            del batch
            asked = time.perf_counter()

    def stop(self) -> None:
        if self._loader is not None:
            vars(self._loader).pop("__iter__", None)


class WatchCallback(TrainerCallback):
    """Records each optimizer step and each evaluation batch."""

    def __init__(self, path: FilePath = DEFAULT_LOG, *, reset_peak: bool = True) -> None:
        self._path, self._reset_peak = path, reset_peak
        self._hook: Any = None
        self._clock = _LoadingClock(None)
        self._largest_batch: dict[str, Any] = {}
        self._seconds: dict[str, float] = defaultdict(float)  # since the last step, by the log's keys
        self._activity = "compute"  # the last that ended
        self._marked = time.perf_counter()
        self._flags = {"busy": 0, "first": 1}

    def _see_inputs(self, _module: object, arguments: object, keywords: object) -> None:
        batch = describe_batch((arguments, keywords))
        if batch["bytes"] >= self._largest_batch.get("bytes", 0):
            self._largest_batch = batch

    def _end(self, activity: str) -> None:
        now = time.perf_counter()
        self._seconds[activity] += now - self._marked
        self._activity, self._marked = activity, now

    def _write_step(self, loader: object, record: dict[str, Any]) -> None:
        log_at(self._path, loader).write_step({**self._largest_batch, **record}, reset_peak=self._reset_peak)
        self._largest_batch = {}

    def on_init_end(self, *_: object, model: Any = None, **__: object) -> None:
        if self._hook is None and model is not None:
            self._hook = model.register_forward_pre_hook(self._see_inputs, with_kwargs=True)

    def on_train_begin(self, *_: object, model: Any = None, train_dataloader: object = None, **__: object) -> None:
        self.on_init_end(model=model)
        self._clock = _LoadingClock(train_dataloader)
        self._seconds.clear()
        self._activity, self._marked = "compute", time.perf_counter()

    def on_train_end(self, *_: object, **__: object) -> None:
        self._clock.stop()

    def on_epoch_begin(self, *_: object, **__: object) -> None:
        self._end(self._activity)
        self._activity, self._flags["first"] = "compute", 1

    def on_step_begin(self, *_: object, **__: object) -> None:
        if self._clock.seconds is None:
            # The loader could not be timed, and only a gap with nothing else in it is a wait.
            self._flags["first"] |= self._activity != "compute"
            self._end("wait")
        else:
            # The rest of the gap is the end of what came before: the callbacks that run after this one.
            self._marked += self._clock.seconds
            self._seconds["wait"], self._clock.seconds = self._clock.seconds, 0
            self._end(self._activity)
        self._flags["busy"] = int(is_gpu_busy())

    def on_step_end(self, *_: object, train_dataloader: object = None, **__: object) -> None:
        self._end("compute")
        self._write_step(train_dataloader, {**self._seconds, **self._flags})
        self._seconds.clear()
        self._flags["first"] = 0
        self._marked = time.perf_counter()

    def on_prediction_step(self, *_: object, eval_dataloader: object = None, **__: object) -> None:
        # The Trainer does not say when an evaluation batch arrives, so its time is not split.
        self._end("evaluation")
        self._write_step(eval_dataloader, {"first": 1})

    def on_log(self, *_: object, **__: object) -> None:
        # An evaluation logs its metrics before it ends.
        self._end("evaluation" if self._activity == "evaluation" else "logging")

    def on_evaluate(self, *_: object, **__: object) -> None:
        self._end("evaluation")

    def on_save(self, *_: object, **__: object) -> None:
        self._end("saving")
