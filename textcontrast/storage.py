"""Writes that either happen whole or not at all."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from textcontrast.errors import InputError, first_line


def sync(path: Path) -> None:
    """Force a file, or a folder's list of names, onto the disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file that takes the place of `path` if the block succeeds."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        sync(partial)
        partial.replace(path)
        sync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def check_target(
    out: str | os.PathLike[str], endings: tuple[str, ...], overwrite: bool, inputs: Iterable[Any] = ()
) -> Path:
    """Refuse, before any work is done, a file that could not or must not be written. Makes its folder."""
    path = Path(out).expanduser()
    if not path.name.lower().endswith(endings) or path.is_dir():
        raise InputError(f"{out} must be a file that ends in {' or '.join(endings)}.")
    sources = (part for source in inputs for part in (source if isinstance(source, list | tuple) else [source]))
    if path.exists():
        if any(isinstance(s, str | os.PathLike) and os.path.exists(s) and path.samefile(s) for s in sources):
            raise InputError(f"{out} is the input file. Give another name.")
        if not overwrite:
            raise InputError(f"{out} already exists. Give --overwrite, or another name.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"{out} cannot be written: {first_line(error)}") from error
    return path


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_text(json.dumps(value, indent=2) + "\n")
