"""The SQLite file behind an index: its format, and its transactions."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np

from textcontrast.errors import InputError

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"TxCo")

# Keys are never used twice, so a search cache can tell what is new by its key, and what is gone by its absence.
_SCHEMA = """
CREATE TABLE state (json TEXT NOT NULL);
CREATE TABLE writes (version INTEGER PRIMARY KEY, witness INTEGER NOT NULL);
CREATE TABLE documents (
    key INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, source TEXT, metadata TEXT NOT NULL,
    text TEXT NOT NULL);
CREATE TABLE passages (
    key INTEGER PRIMARY KEY AUTOINCREMENT, document INTEGER NOT NULL, start INTEGER NOT NULL, stop INTEGER NOT NULL,
    vector BLOB NOT NULL);
CREATE INDEX passages_by_document ON passages (document);
CREATE TABLE fields (name TEXT, value, document INTEGER, PRIMARY KEY (name, value, document)) WITHOUT ROWID;
CREATE TABLE blocks (block INTEGER PRIMARY KEY, lengths BLOB NOT NULL);
CREATE TABLE postings (block INTEGER, term INTEGER, entries BLOB NOT NULL, PRIMARY KEY (block, term)) WITHOUT ROWID
"""

State = dict[str, Any]


class Store:
    """One connection writes and another reads, so a search never waits for a write."""

    def __init__(self, path: Path, initial: State | None = None) -> None:
        """`initial` is the state to create the file with, if it is absent or empty."""
        self.path = path
        self._read_lock, self._write_lock = RLock(), RLock()
        with self._translating():
            if not is_blank(path):
                with closing(self._connect(untouched=True)) as untouched:  # this way leaves no files beside it
                    self._check(untouched)
            elif initial is None:
                raise InputError(
                    f"{path}: no such index. Name the index first. `index add`, or `Index` with a model, creates one."
                )
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
            self._read_only = path.exists() and not os.access(path.parent, os.W_OK)
            self._stamp = self._file_stamp()
            self._writer = self._connect()
            if initial is not None:
                self._create(initial)
            self._check(self._writer)
            if not self._read_only:
                self._writer.execute("PRAGMA journal_mode = WAL")
            self._writer.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA busy_timeout = 500")
            self._writer.execute(f"PRAGMA journal_size_limit = {16 << 20}")
            self._reader = self._connect()

    def close(self) -> None:
        with self._write_lock, self._read_lock:
            self._reader.close()
            self._writer.close()

    @contextmanager
    def reading(self, *, slow: bool = False) -> Iterator[tuple[sqlite3.Connection, State]]:
        """One consistent view. A `slow` one borrows the writer's connection, to keep the reader's free."""
        with self._write_lock if slow else self._read_lock, self._translating():
            if not slow and self._stamp != (stamp := self._file_stamp()):
                self._reader.close()
                self._stamp = stamp
                self._reader = self._connect()
            db = self._writer if slow else self._reader
            db.execute("BEGIN")
            try:
                yield db, _state(db)
            finally:
                db.rollback()

    @contextmanager
    def writing(self) -> Iterator[tuple[sqlite3.Connection, State]]:
        """All of the block's changes, those to the state included, reach the disk, or none do."""
        db = self._writer
        with self._write_lock, self._translating():
            _begin_writing(db)
            try:
                yield db, (state := _state(db))
                db.execute("UPDATE state SET json = ?", [json.dumps(state | {"version": state["version"] + 1})])
                db.execute("INSERT INTO writes VALUES (?, random())", [state["version"] + 1])
                db.commit()
            finally:
                db.rollback()

    def _file_stamp(self) -> int | None:
        """In a read-only folder with no writer at work, SQLite can only open the file as one that never changes."""
        return self.path.stat().st_mtime_ns if self._read_only and not Path(f"{self.path}-wal").exists() else None

    def _connect(self, *, untouched: bool = False) -> sqlite3.Connection:
        address = f"{self.path.as_uri()}?immutable={int(untouched or self._stamp is not None)}"
        return sqlite3.connect(address, uri=True, timeout=60, isolation_level=None, check_same_thread=False)

    def _create(self, state: State) -> None:
        db = self._writer
        db.execute("PRAGMA page_size = 8192")  # five common vectors to a page; the default wastes a quarter
        _begin_writing(db)
        if not db.execute("SELECT 1 FROM sqlite_master").fetchone():  # another process may have been quicker
            for statement in _SCHEMA.split(";"):
                db.execute(statement)
            db.execute("INSERT INTO state VALUES (?)", [json.dumps(state)])
            db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        db.commit()

    def _check(self, db: sqlite3.Connection) -> None:
        db.execute("PRAGMA writable_schema = ON")  # reads the header even while the file's length lags behind it
        [(owner,)], [(version,)] = db.execute("PRAGMA application_id"), db.execute("PRAGMA user_version")
        db.execute("PRAGMA writable_schema = OFF")
        if owner != _APPLICATION_ID:
            raise InputError(f"{self.path} is not a textcontrast index. Name another file.")
        if version > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer textcontrast. Upgrade to open it.")

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except UnicodeEncodeError as error:
            raise InputError(f"{error.object[:60]!a} holds half of a surrogate pair, which is not text.") from error
        except sqlite3.Error as error:
            cause = getattr(error, "sqlite_errorname", "")
            if cause.startswith(("SQLITE_FULL", "SQLITE_IOERR")) and not self.path.is_dir():
                raise OSError(f"{self.path} is unchanged: {error}. Is the disk full?") from error
            if cause == "SQLITE_NOTADB" or self.path.is_dir():
                raise InputError(f"{self.path} is not a textcontrast index. Name another file.") from error
            raise InputError(f"{self.path} cannot be used: {error}.") from error


def is_blank(path: Path) -> bool:
    return not path.exists() or (path.is_file() and path.stat().st_size == 0)


def _state(db: sqlite3.Connection) -> State:
    return dict(json.loads(db.execute("SELECT json FROM state").fetchone()[0]))


def witness(db: sqlite3.Connection, version: int) -> int | None:
    """A random number for each write. It tells this file from a restored copy that has since gone its own way."""
    return next((value for (value,) in db.execute("SELECT witness FROM writes WHERE version = ?", [version])), None)


def _begin_writing(db: sqlite3.Connection) -> None:
    """Wait for another process's write, in short turns so that Ctrl-C is heard."""
    while True:
        try:
            db.execute("BEGIN IMMEDIATE")
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise


def among(values: Any) -> list[str]:
    """The parameter for `IN_LIST`, which has no limit on its length."""
    return [json.dumps(values.tolist() if isinstance(values, np.ndarray) else list(values))]


IN_LIST = "IN (SELECT value FROM json_each(?))"


def as_matrix(blobs: Any) -> np.ndarray:
    return np.frombuffer(b"".join(blobs), "<f4").reshape(len(blobs), -1)


def stored_vectors(db: sqlite3.Connection, after: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Passage keys above `after`, and their vectors, a slab at a time."""
    cursor = db.execute("SELECT key, vector FROM passages WHERE key > ? ORDER BY key", [after])
    while rows := cursor.fetchmany(16384):
        keys, blobs = zip(*rows, strict=True)
        yield np.array(keys, np.int64), as_matrix(blobs)
