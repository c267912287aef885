"""Checkpoints of a run in progress, and the signals that ask for one."""

import io
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from textcontrast.console import log
from textcontrast.errors import InputError, first_line
from textcontrast.machine import process_count, process_rank
from textcontrast.storage import replacing
from textcontrast.training import processes


class Checkpoints:
    """`identity` holds all that must be the same for a run to go on."""

    def __init__(self, path: Path, identity: dict[str, Any], minutes: float, resume: bool) -> None:
        self._path, self._identity, self._seconds, self._resume = path, identity, 60 * minutes, resume
        self._last = time.monotonic()
        if process_rank() == 0 and path.exists() and not resume:
            aside = path.replace(path.with_suffix(".old.pt"))
            log.info("Starting afresh; an interrupted run's checkpoint is now %s", aside)

    def load(self) -> dict[str, Any] | None:
        self._last = time.monotonic()
        content = processes.from_first(self._path.read_bytes() if process_rank() == 0 and self._path.exists() else None)
        if content is None:
            if self._resume:
                log.info("There is no checkpoint to resume; starting from the beginning")
            return None
        try:
            state = torch.load(io.BytesIO(content), "cpu", weights_only=True)
        except Exception as error:  # zip, pickle and torch each raise their own kinds
            raise InputError(f"{self._path} is damaged ({first_line(error)}). Train without --resume.") from error
        if changed := [name for name, value in self._identity.items() if state["identity"].get(name) != value]:
            raise InputError(
                f"Cannot resume: {', '.join(changed)} changed since the checkpoint. Undo that, or drop --resume."
            )
        return dict(state)

    @property
    def due(self) -> bool:
        return time.monotonic() - self._last >= self._seconds

    def save(self, state: dict[str, Any]) -> None:
        if process_rank() == 0:
            try:
                with replacing(self._path) as partial, partial.open("wb") as file:
                    torch.save(state | {"identity": self._identity}, file)
            except (OSError, RuntimeError) as error:  # the run itself can still succeed
                log.warning("No checkpoint could be written (%s). Is the disk full?", first_line(error))
        self._last = time.monotonic()


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM, so that the step can finish and be saved. A second one acts at once."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread() or process_count() > 1:
        yield received  # several processes would have to agree on the step; they rely on timed checkpoints
        return

    def defer(number: int, _: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    before = {number: signal.signal(number, defer) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if received:
        log.warning("Stopped. Run the same command with --resume to go on.")
        raise KeyboardInterrupt if received[0] == signal.SIGINT else SystemExit(128 + received[0])
