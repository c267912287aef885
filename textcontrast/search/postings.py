"""An index's keywords. They are kept in the store, so that a query reads only the postings of its own terms.

Documents are grouped in blocks of consecutive keys, and a write touches only its own blocks. A removed document is
just marked in its block's lengths, which does not depend on cutting its text into the same terms again.
"""

import sqlite3
from collections.abc import Iterable
from itertools import groupby, pairwise

import numpy as np

from textcontrast.search.bm25 import terms_of, weigh
from textcontrast.search.neighbours import Ranking, ranked

_BLOCK = 4096
_ABSENT = -1  # in place of a length
_ENTRY = np.dtype([("slot", "<u2"), ("count", "<u2")])


def add(db: sqlite3.Connection, documents: Iterable[tuple[int, str]]) -> None:
    """`documents` are new keys in rising order, each with its text."""
    for block, members in groupby(documents, lambda document: document[0] // _BLOCK):
        keys, texts = zip(*members, strict=True)
        terms, slots, lengths = terms_of(texts), np.array(keys) % _BLOCK, _read_lengths(db, block)
        lengths[slots] = [len(own) for own in terms]
        vocabulary, columns = np.unique(np.concatenate(terms), return_inverse=True)
        cells, counts = np.unique(columns * _BLOCK + np.repeat(slots, lengths[slots]), return_counts=True)
        entries = np.empty(len(cells), _ENTRY)
        entries["slot"], entries["count"] = cells % _BLOCK, counts.clip(max=2**16 - 1)
        bounds = (cells.searchsorted(np.arange(len(vocabulary) + 1) * _BLOCK) * _ENTRY.itemsize).tolist()
        packed = entries.tobytes()
        db.executemany(
            "INSERT INTO postings VALUES (?, ?, ?) "
            "ON CONFLICT (block, term) DO UPDATE SET entries = CAST(entries || excluded.entries AS BLOB)",
            ((block, term, packed[a:b]) for term, (a, b) in zip(vocabulary.tolist(), pairwise(bounds), strict=True)),
        )
        db.execute("REPLACE INTO blocks VALUES (?, ?)", [block, lengths.tobytes()])


def remove(db: sqlite3.Connection, keys: Iterable[int]) -> None:
    for block, members in groupby(sorted(keys), lambda key: key // _BLOCK):
        lengths = _read_lengths(db, block)
        before = int((lengths != _ABSENT).sum())
        lengths[[key % _BLOCK for key in members]] = _ABSENT
        present = lengths != _ABSENT
        if present.any():
            db.execute("REPLACE INTO blocks VALUES (?, ?)", [block, lengths.tobytes()])
        else:
            db.execute("DELETE FROM blocks WHERE block = ?", [block])
        if int(present.sum()).bit_length() < before.bit_length():  # once for each halving
            _sweep(db, block, present)


def clear(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM postings")
    db.execute("DELETE FROM blocks")


class Keywords:
    """BM25 search of the store, until its next write."""

    def __init__(self, db: sqlite3.Connection) -> None:
        blocks = [block for (block,) in db.execute("SELECT block FROM blocks")]
        lengths = np.full((max(blocks, default=0) + 1, _BLOCK), _ABSENT, np.int32)
        for block in blocks:
            lengths[block] = _read_lengths(db, block)
        self._lengths = lengths.ravel()  # by key
        present = self._lengths[self._lengths != _ABSENT]
        self._documents, self._terms = len(present), int(present.sum(dtype=np.int64))

    def search(self, db: sqlite3.Connection, text: str, k: int, allowed: np.ndarray | None) -> Ranking:
        """Only documents that share a term with the query are hits."""
        scores = np.zeros(len(self._lengths), np.float32)
        terms, repeats = np.unique(terms_of([text])[0], return_counts=True)
        for term, repeat in zip(terms.tolist(), repeats.tolist(), strict=True):
            query = "SELECT block, entries FROM postings WHERE block IN (SELECT block FROM blocks) AND term = ?"
            if rows := db.execute(query, [term]).fetchall():
                blocks, parts = zip(*rows, strict=True)
                entries = np.frombuffer(b"".join(parts), _ENTRY)
                keys = np.repeat(blocks, [len(part) // _ENTRY.itemsize for part in parts]) * _BLOCK + entries["slot"]
                present = self._lengths[keys] != _ABSENT
                keys, counts = keys[present], entries["count"][present]
                scores[keys] += repeat * weigh(counts, self._lengths[keys], len(keys), self._documents, self._terms)
        found = np.flatnonzero(scores) if allowed is None else allowed[scores[allowed] > 0]
        return ranked(found, scores[found], k)


def _read_lengths(db: sqlite3.Connection, block: int) -> np.ndarray:
    row = db.execute("SELECT lengths FROM blocks WHERE block = ?", [block]).fetchone()
    return np.frombuffer(row[0], "<i4").copy() if row else np.full(_BLOCK, _ABSENT, "<i4")


def _sweep(db: sqlite3.Connection, block: int, present: np.ndarray) -> None:
    """Drop the entries of removed documents."""
    rows = db.execute("SELECT term, entries FROM postings WHERE block = ?", [block]).fetchall() if present.any() else []
    db.execute("DELETE FROM postings WHERE block = ?", [block])
    for term, packed in rows:
        entries = np.frombuffer(packed, _ENTRY)
        if kept := entries[present[entries["slot"]]].tobytes():
            db.execute("INSERT INTO postings VALUES (?, ?, ?)", [block, term, kept])
