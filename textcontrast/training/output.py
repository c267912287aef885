"""Where a run writes: the model folder, which appears whole or not at all, and OUT.run beside it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from textcontrast.errors import InputError, first_line
from textcontrast.evaluation.leaks import RECORD, run_folder
from textcontrast.model.checkpoint import FACTS_FILE, read_json
from textcontrast.storage import sync

_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")
_SPENT = ["report.json", "report.html", RECORD]
_SPENT += [f"checkpoint{whose}{age}.pt" for whose in ("", ".student") for age in ("", ".old")]


class Output:
    def __init__(self, out: str | os.PathLike[str], overwrite: bool) -> None:
        self.name = os.fspath(out)
        self.folder = Path(os.path.realpath(Path(out).expanduser()))
        if not self.name.strip() or self.folder in (Path.cwd(), *Path.cwd().parents):
            raise InputError(f"--out {self.name!r} holds the current folder. Name a new one, such as models/tuned.")
        self.run = run_folder(self.folder)
        self.staging, self._previous = self.run / "model.partial", self.run / "model.previous"
        self.teacher = self.run / "model.teacher"  # the full model that a shallower one learns from
        self.checkpoints = self.run / "checkpoint.pt", self.run / "checkpoint.student.pt"
        self._overwrite = overwrite

    def check(self) -> None:
        """Refuse an `out` that could not, or must not, be replaced."""
        try:
            if not os.path.lexists(self.folder):
                return
            if not self.folder.is_dir():
                raise InputError(f"--out {self.name} is a file. Name a folder.")
            if os.path.ismount(self.folder):
                raise InputError(f"--out {self.name} is a mount point, which cannot be replaced. Name a folder in it.")
            present = [f.relative_to(self.folder).as_posix() for f in self.folder.rglob("*") if not f.is_dir()]
        except OSError as error:
            raise InputError(f"--out {self.name} cannot be used: {first_line(error)}") from error
        present = [name for name in present if os.path.basename(name) not in _LITTER]
        ours = {FACTS_FILE, *read_json(self.folder / FACTS_FILE).get("files", ())}
        if foreign := sorted(set(present) - ours):
            raise InputError(
                f"--out {self.name} holds files that textcontrast did not write, such as {foreign[0]}, and is never "
                "replaced. Move them, or name another folder."
            )
        if present and not self._overwrite:
            raise InputError(f"--out {self.name} already holds a model. Give --overwrite, or name another folder.")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the output against other runs, and mend what a killed one left."""
        lock = FileLock(self.run / ".lock")
        try:
            self.run.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=0)
        except Timeout as error:
            raise InputError(f"Another run is writing to {self.name}. Wait for it, or name another folder.") from error
        except OSError as error:
            raise InputError(f"--out {self.name} cannot be written: {first_line(error)}") from error
        try:
            self._tidy()
            self.check()
            yield
        finally:
            self._tidy()
            lock.release()

    def publish(self) -> None:
        """Move the staged model into place."""
        for path in [*self.staging.rglob("*"), self.staging]:
            sync(path)
        try:
            self.check()  # something may have been put there during training
            if self.folder.exists():
                self.folder.rename(self._previous)
            self.staging.rename(self.folder)
        except (InputError, OSError) as error:
            kept = self.staging.rename(self.run / f"model.{os.getpid()}")
            raise InputError(f"The trained model is in {kept}, and could not be moved on: {error}") from error
        sync(self.folder.parent)
        for spent in _SPENT:
            (self.run / spent).unlink(missing_ok=True)

    def _tidy(self) -> None:
        if self._previous.exists() and not self.folder.exists():
            self._previous.rename(self.folder)
        for leftover in (self.staging, self._previous, self.teacher):
            shutil.rmtree(leftover, ignore_errors=True)
