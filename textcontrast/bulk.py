"""Embedding a file of any size, in flat memory and in parts that outlive a kill."""

import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from textcontrast.console import counted, log, progress
from textcontrast.data.documents import read_documents
from textcontrast.data.parting import in_parts
from textcontrast.data.roles import Columns
from textcontrast.errors import InputError
from textcontrast.machine import process_count, process_rank
from textcontrast.model.checkpoint import Role
from textcontrast.model.encoder import Encoder, Long
from textcontrast.storage import check_target, replacing

_PART_ROWS = 4096
_PART_CHARACTERS = 1_000_000


@dataclass
class Embedded:
    out: str
    rows: int
    dimension: int
    truncated: int

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        cut = f"; {counted(self.truncated, 'text')} cut (--long mean reads all of a text)" * bool(self.truncated)
        return f"Wrote {counted(self.rows, 'vector')} of {self.dimension} dimensions to {self.out}{cut}"


def embed_file(
    encoder: Encoder,
    data: Any,
    out: str | os.PathLike[str],
    *,
    role: Role = None,
    dim: int | None = None,
    long: Long = "cut",
    columns: Columns = None,
    encoding: str | None = None,
    overwrite: bool = False,
) -> Embedded | None:
    """Write a vector for each row, in input order. Under torchrun only the first process returns a result."""
    path = Path(out).expanduser()
    folder = path.with_name(path.name + ".parts")
    if process_rank() == 0:
        check_target(out, (".npy", ".parquet"), overwrite, [data])
        if path.suffix.lower() == ".npy":
            check_target(_ids_path(path), (".jsonl",), overwrite, [data])
    folder.mkdir(parents=True, exist_ok=True)
    settings = [encoder.fingerprint, encoder.precision, encoder.checkpoint.prompt(role), dim, long]
    files, rows, named = [], 0, False
    if process_count() > 1:
        (folder / f"process-{process_rank()}").touch()
    try:
        with progress("Embedding", None, "texts") as bar:
            documents = read_documents(data, columns, encoding)
            for number, part in enumerate(in_parts(documents, _PART_ROWS, _PART_CHARACTERS, lambda d: len(d.text))):
                # A part's name says all that went into it, so one left by other data or settings is never taken.
                files.append(folder / f"{xxhash.xxh3_128_hexdigest(json.dumps([settings, part]).encode())}.npz")
                rows, named = rows + len(part), named or any(document.id is not None for document in part)
                if number % process_count() != process_rank() or files[-1].exists():
                    bar.update(len(part))
                    continue
                vectors, cut = encoder.encode_counting((d.text for d in part), role, dim=dim, long=long, bar=bar)
                keys = json.dumps([[document.number, document.id] for document in part]).encode()
                with replacing(files[-1]) as partial, partial.open("wb") as file:
                    np.savez(file, vectors=vectors, truncated=cut, keys=np.frombuffer(keys, np.uint8))
    finally:
        if process_count() == 1 and not any(folder.iterdir()):
            folder.rmdir()
    if process_rank() != 0:
        return None
    _wait_for(files, folder)
    result = Embedded(os.fspath(out), rows, dim or encoder.dimension, 0)
    with replacing(path) as partial:
        if path.suffix.lower() == ".npy":
            _write_npy(partial, _ids_path(path), named, result, _saved(files, result))
        else:
            _write_parquet(partial, result, _saved(files, result))
    shutil.rmtree(folder)
    return result


def _wait_for(files: list[Path], folder: Path) -> None:
    """torchrun ends this process if another one fails, so only an unshared folder could keep it waiting."""
    deadline = time.monotonic() + 120
    while not all(file.exists() for file in files):
        if time.monotonic() > deadline and len(list(folder.glob("process-*"))) < process_count():
            raise InputError(f"Not every process has written to {folder}. Put --out on a disk that all nodes share.")
        time.sleep(0.2)


def _ids_path(path: Path) -> Path:
    return path.with_suffix(".ids.jsonl")


Saved = Iterator[tuple[np.ndarray, tuple[int, ...], tuple[str | None, ...]]]  # vectors, row numbers and ids


def _saved(files: list[Path], result: Embedded) -> Saved:
    for file in files:
        with np.load(file) as part:
            result.truncated += int(part["truncated"])
            numbers, ids = zip(*json.loads(part["keys"].tobytes()), strict=True)
            yield part["vectors"], numbers, ids


def _write_npy(partial: Path, ids_path: Path, named: bool, result: Embedded, parts: Saved) -> None:
    with ExitStack() as stack:
        ids_file = stack.enter_context(stack.enter_context(replacing(ids_path)).open("w")) if named else None
        file = stack.enter_context(partial.open("wb"))
        header = {"descr": "<f4", "fortran_order": False, "shape": (result.rows, result.dimension)}
        np.lib.format.write_array_header_1_0(file, header)
        for vectors, _, ids in parts:
            file.write(vectors.data)
            if ids_file:
                ids_file.writelines(json.dumps(name) + "\n" for name in ids)
    if named:
        log.info("The ids are in %s, a line a row", ids_path)
    else:
        ids_path.unlink(missing_ok=True)  # it belongs to the vectors that are being replaced


def _write_parquet(partial: Path, result: Embedded, parts: Saved) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema({"id": pa.string(), "embedding": pa.list_(pa.float32(), result.dimension)})
    with pq.ParquetWriter(partial, schema, use_dictionary=False, compression="none") as writer:
        for vectors, numbers, ids in parts:
            names = [str(number) if name is None else name for number, name in zip(numbers, ids, strict=True)]
            embeddings = pa.FixedSizeListArray.from_arrays(vectors.ravel(), result.dimension)
            writer.write_table(pa.table([names, embeddings], schema=schema))
