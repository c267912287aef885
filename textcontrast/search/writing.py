"""Changes to a store, each inside a transaction that the caller holds."""

import json
import sqlite3
from collections import Counter
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from textcontrast.model.encoder import Encoder, slabs
from textcontrast.search import postings
from textcontrast.search.filters import field_values
from textcontrast.search.passages import Span, split_passages
from textcontrast.search.records import Record
from textcontrast.search.store import IN_LIST, State, among


def put(
    db: sqlite3.Connection, state: State, records: Sequence[Record], always: bool
) -> tuple[list[tuple[int, int]], Counter[str]]:
    """Insert or replace. Returns the (position, key) of each document that now needs passages, and a tally.

    A document whose text is unchanged keeps its passages, unless `always`.
    """
    positions = {record.id: position for position, record in enumerate(records)}
    tally: Counter[str] = Counter()
    outdated = []
    for key, *stored in db.execute(
        f"SELECT key, id, source, metadata, text FROM documents WHERE id {IN_LIST}", among(positions)
    ).fetchall():
        old, new = Record(*stored), records[positions[stored[0]]]
        tally["unchanged" if old == new and not always else "replaced"] += 1
        if always or old.text != new.text:
            outdated.append(old.id)
            continue
        del positions[old.id]
        if old != new:
            db.executemany(_DELETE_FIELD, _fields(key, old.metadata))
            db.executemany(_INSERT_FIELD, _fields(key, new.metadata))
            db.execute("UPDATE documents SET source = ?, metadata = ? WHERE key = ?", [new.source, new.metadata, key])
    delete(db, state, outdated)
    first = _next_key(db, "documents")
    fresh = [(position, key) for key, position in enumerate(positions.values(), first)]
    db.executemany("INSERT INTO documents VALUES (?, ?, ?, ?, ?)", ((key, *records[p]) for p, key in fresh))
    db.executemany(_INSERT_FIELD, (field for p, key in fresh for field in _fields(key, records[p].metadata)))
    if state["model"]:  # without one, no text can be searched for
        postings.add(db, ((key, records[p].text) for p, key in fresh))
    state["documents"] += len(fresh)
    tally["added"] = len(fresh) - len(outdated)
    return fresh, tally


def delete(db: sqlite3.Connection, state: State, ids: Sequence[str]) -> int:
    rows = db.execute(f"SELECT key, metadata FROM documents WHERE id {IN_LIST}", among(ids)).fetchall()
    keys = among(key for key, _ in rows)
    db.executemany(_DELETE_FIELD, (field for row in rows for field in _fields(*row)))
    db.execute(f"DELETE FROM documents WHERE key {IN_LIST}", keys)
    postings.remove(db, (key for key, _ in rows))
    passages = db.execute(f"DELETE FROM passages WHERE document {IN_LIST}", keys).rowcount
    state["documents"] -= len(rows)
    state["passages"] -= passages
    state["removed"] += passages
    return len(rows)


def put_passages(db: sqlite3.Connection, state: State, places: Sequence[tuple[int, Span]], vectors: Any) -> None:
    """`places` holds each passage's document key and span."""
    rows = ((key, *span, vector.data) for (key, span), vector in zip(places, vectors, strict=True))
    db.executemany("INSERT INTO passages (document, start, stop, vector) VALUES (?, ?, ?, ?)", rows)
    state["passages"] += len(places)
    state["last"] = _next_key(db, "passages") - 1


def embed_anew(db: sqlite3.Connection, state: State, encoder: Encoder, bar: Any) -> None:
    db.execute("DELETE FROM passages")
    postings.clear(db)
    state |= {"generation": uuid4().hex, "passages": 0, "removed": 0}
    cursor = db.execute("SELECT key, text FROM documents ORDER BY key")
    while rows := cursor.fetchmany(2048):
        embed_documents(db, state, encoder, [key for key, _ in rows], [text for _, text in rows], bar)
        postings.add(db, rows)


def embed_documents(
    db: sqlite3.Connection, state: State, encoder: Encoder, keys: Sequence[int], texts: list[str], bar: Any
) -> int:
    """Returns how many passages were cut, which happens only with splitting off."""
    truncated = 0
    for slab in slabs(texts):
        part = texts[slab]
        spans = split_passages(part, encoder.tokenizer) if state["split"] else [[(0, len(text))] for text in part]
        passages = [text[start:stop] for text, own in zip(part, spans, strict=True) for start, stop in own]
        vectors, cut = encoder.encode_counting(passages, "document", bar=bar)
        put_passages(
            db, state, [(key, span) for key, own in zip(keys[slab], spans, strict=True) for span in own], vectors
        )
        truncated += cut
    return truncated


_INSERT_FIELD = "INSERT OR IGNORE INTO fields VALUES (?, ?, ?)"
_DELETE_FIELD = "DELETE FROM fields WHERE name = ? AND value = ? AND document = ?"


def _fields(key: int, metadata: str) -> list[tuple[str, Any, int]]:
    return [] if metadata == "{}" else [(name, value, key) for name, value in field_values(json.loads(metadata))]


def _next_key(db: sqlite3.Connection, table: str) -> int:
    return int(
        db.execute("SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence WHERE name = ?", [table]).fetchone()[0]
    )
