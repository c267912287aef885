"""Each step's loss and rate: to the progress bar, the callback and history.jsonl."""

import json
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import Tensor

from textcontrast.console import duration, log
from textcontrast.errors import TrainingError
from textcontrast.machine import process_rank

Callback = Callable[[dict[str, Any]], object]

_TIMED_STEPS = 3


class History:
    def __init__(self, path: Path | None, callback: Callback | None) -> None:
        self.steps: list[dict[str, Any]] = []
        self._path, self._callback = path, callback
        self._waiting: list[tuple[dict[str, Any], Tensor]] = []
        self._clock: list[float] = []

    def start(self, steps: list[dict[str, Any]], total: int) -> None:
        """`steps` are those that a checkpoint holds; any later lines belong to lost work."""
        self.steps = steps
        self._write(steps, "w")
        self._total, self._clock = total, []

    def add(self, record: dict[str, Any], loss: Tensor) -> None:
        self._forecast(record["step"])
        self._waiting.append((record, loss))
        # Reading a loss waits for the GPU, so there it is done for many steps at once.
        if loss.device.type == "cpu" or len(self._waiting) >= 20:
            self.flush()

    def flush(self) -> None:
        records = [record | {"loss": float(loss)} for record, loss in self._waiting]
        self._waiting = []
        for record in records:
            if not math.isfinite(record["loss"]):
                cause = (
                    "The model's weights may be damaged"
                    if record["step"] == 1
                    else "The learning rate is likely too high"
                )
                raise TrainingError(
                    f"The loss became {record['loss']} at step {record['step']}, so nothing was saved. {cause}; "
                    "lower --learning-rate or --scale, or try --precision float32."
                )
        self.steps += records
        self._write(records, "a")
        for record in records if self._callback and process_rank() == 0 else ():
            assert self._callback
            self._callback(dict(record))

    @property
    def recent_loss(self) -> float:
        recent = self.steps[-10:]
        return sum(record["loss"] for record in recent) / len(recent) if recent else math.nan

    def _forecast(self, step: int) -> None:
        """Said once, from a few steps after the first, which also warms up."""
        if len(self._clock) > _TIMED_STEPS:
            return
        self._clock.append(time.monotonic())
        seconds = (self._clock[-1] - self._clock[0]) / _TIMED_STEPS * (self._total - step)
        if len(self._clock) > _TIMED_STEPS and step < self._total:
            log.info("Expected time: about %s for the steps; validation and the test come on top", duration(seconds))

    def _write(self, records: list[dict[str, Any]], mode: str) -> None:
        if self._path and process_rank() == 0:
            with self._path.open(mode) as file:
                file.writelines(json.dumps(record) + "\n" for record in records)
