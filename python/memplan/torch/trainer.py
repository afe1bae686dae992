"""`watch` for the Hugging Face Trainer: `Trainer(..., callbacks=[WatchCallback()])`."""

import time
from typing import Any

from transformers import TrainerCallback

from memplan._options import FilePath
from memplan.torch._watch import DEFAULT_LOG, describe_batch, is_gpu_busy, log_at


class WatchCallback(TrainerCallback):
    """Records each optimizer step and each evaluation batch."""

    def __init__(self, path: FilePath = DEFAULT_LOG, *, reset_peak: bool = True) -> None:
        self._path, self._reset_peak = path, reset_peak
        self._record: dict[str, object] = {}
        self._began = 0.0
        self._ended: float | None = None  # None where something other than loading came between two steps
        self._hook: Any = None

    def _see_inputs(self, _module: object, arguments: object, keywords: object) -> None:
        self._record.update(describe_batch((arguments, keywords)))

    def on_init_end(self, *_: object, model: Any = None, **__: object) -> None:
        if self._hook is None and model is not None:
            self._hook = model.register_forward_pre_hook(self._see_inputs, with_kwargs=True)

    on_train_begin = on_init_end

    def on_step_begin(self, *_: object, **__: object) -> None:
        self._began = time.perf_counter()
        wait = self._began - (self._ended or self._began)
        self._record = {"wait": wait, "busy": int(is_gpu_busy()), "first": int(self._ended is None)}

    def on_step_end(self, *_: object, train_dataloader: object = None, **__: object) -> None:
        record = {**self._record, "compute": time.perf_counter() - self._began}
        log_at(self._path, train_dataloader).write_step(record, reset_peak=self._reset_peak)
        self._ended = time.perf_counter()

    def on_prediction_step(self, *_: object, eval_dataloader: object = None, **__: object) -> None:
        # The Trainer does not say when an evaluation batch arrives, so these steps have no times.
        record = {"shapes": self._record.get("shapes", ""), "first": 1}
        log_at(self._path, eval_dataloader).write_step(record, reset_peak=self._reset_peak)

    def on_epoch_begin(self, *_: object, **__: object) -> None:
        self._ended = None

    on_evaluate = on_save = on_epoch_begin
