"""`Index`: documents on disk, searched by meaning."""

from __future__ import annotations

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, overload
from uuid import uuid4

import numpy as np

from textcontrast.console import counted, log, progress
from textcontrast.errors import InputError, require_choice
from textcontrast.model.checkpoint import ModelName
from textcontrast.model.encoder import Encoder
from textcontrast.search import approximate, writing
from textcontrast.search.binding import bind, find_model
from textcontrast.search.filters import Where, field_names
from textcontrast.search.fusion import MODES, Mode
from textcontrast.search.records import Document, Hit, Record, as_id, as_ids, checked_vectors, make_records
from textcontrast.search.searcher import Match, Searcher
from textcontrast.search.store import IN_LIST, State, Store, among, is_blank

if TYPE_CHECKING:
    from textcontrast.data.roles import Columns
    from textcontrast.search.ingest import Ingested


class Index:
    """Opens the index at `path`, or creates it when a `model`, or the `dimension` of your own vectors, is given.

    `split=False` makes a new index embed only the beginning of each long document. Threads may share an Index.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        model: ModelName | Encoder | None = None,
        *,
        dimension: int | None = None,
        split: bool | None = None,
        device: str | None = None,
        **model_options: Any,
    ) -> None:
        self.path = Path(os.path.realpath(Path(path).expanduser()))
        self._device, self._searcher = device, Searcher(self.path)
        self._loading, self._repaired = Lock(), False
        self._encoder: tuple[str, Encoder] | None = None  # with the generation of vectors that it made
        blank = is_blank(self.path)
        if model is not None and not isinstance(model, Encoder) and (blank or model_options):
            model = Encoder(model, device=device, **model_options)
        elif model_options:
            raise InputError(f"{', '.join(model_options)} can be set only together with a model's name.")
        initial = None
        if blank and (isinstance(model, Encoder) or (dimension or 0) > 0):
            counts = dict.fromkeys(("version", "documents", "passages", "removed", "last"), 0)
            initial = counts | {"generation": uuid4().hex, "model": None, "dimension": dimension, "normalise": True}
            initial |= {"split": split is not False} | (self._made_by(model) if isinstance(model, Encoder) else {})
        self._store = Store(self.path, initial)
        state = self._state()
        for name, value in (("dimension", dimension), ("split", split)):
            if value is not None and value != state[name]:
                raise InputError(f"{path} was made with {name}={state[name]}, not {value}.")
        if model is not None:
            self._model(state, model)

    def __len__(self) -> int:
        return int(self._state()["documents"])

    def __contains__(self, id: str | int) -> bool:
        return self.get(id) is not None

    def __repr__(self) -> str:
        return f"Index({str(self.path)!r})"

    def __enter__(self) -> Index:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.close()

    @property
    def encoder(self) -> Encoder:
        return self._model(self._state())

    def add(
        self,
        texts: str | Iterable[str],
        ids: Any = None,
        metadata: Mapping[str, Any] | Iterable[Mapping[str, Any] | None] | None = None,
        *,
        vectors: Any = None,
    ) -> list[str]:
        """Insert or replace, all or nothing, and on disk when it returns. Returns the ids."""
        records = make_records(texts, ids, metadata)
        if vectors is not None and ids is None:
            raise InputError("Give ids together with vectors: documents are otherwise told apart by their text alone.")
        with progress("Indexing", None, "passages") as bar:
            self.put(records, bar, vectors)
        self.maintain()
        return [record.id for record in records]

    def add_files(
        self, paths: Any, *, prune: bool = False, columns: Columns = None, encoding: str | None = None
    ) -> Ingested:
        """Add tables, documents and folders of documents. `prune` drops what these paths no longer hold."""
        from textcontrast.search.ingest import ingest

        return ingest(self, paths, prune, columns, encoding)

    def remove(self, ids: Any) -> int:
        """Returns how many documents were removed; unknown ids are passed over."""
        names = as_ids(ids)
        with self._store.writing() as (db, state):
            count = writing.delete(db, state, names)
        self.maintain()
        return count

    def get(self, id: str | int) -> Document | None:
        with self._store.reading() as (db, _):
            row = db.execute("SELECT id, text, metadata, source FROM documents WHERE id = ?", [as_id(id)]).fetchone()
        return row and Document(row[0], row[1], json.loads(row[2]), row[3])

    def sources(self) -> dict[str, str | None]:
        """Every document's id, and the file that it came from."""
        with self._store.reading() as (db, _):
            return dict(db.execute("SELECT id, source FROM documents"))

    @overload
    def search(self, query: str, k: int = ..., where: Where | None = ..., mode: Mode = ...) -> list[Hit]: ...  # type: ignore[overload-overlap]
    @overload
    def search(
        self, query: Iterable[str], k: int = ..., where: Where | None = ..., mode: Mode = ...
    ) -> list[list[Hit]]: ...
    @overload
    def search(self, query: np.ndarray, k: int = ..., where: Where | None = ..., mode: Mode = ...) -> Any: ...
    def search(self, query: Any, k: int = 10, where: Where | None = None, mode: Mode = "semantic") -> Any:
        """The k best documents for a text or a vector; for several, a list of such lists."""
        require_choice("mode", mode, MODES)
        if not isinstance(k, int | np.integer) or k < 1:
            raise InputError(f"k must be a whole number of at least 1, not {k!r}.")
        if not isinstance(query, Iterable):
            raise InputError(f"A query is a text or a vector, not {query!r:.40}.")
        queries: Any = [query] if isinstance(query, str) else query if isinstance(query, np.ndarray) else list(query)
        if not len(queries):
            return []
        are_texts = isinstance(queries[0], str)
        if mode == "hybrid" and not are_texts:
            raise InputError("Hybrid search needs the query's text, not a vector.")
        hits = None
        while hits is None:
            hits = self._search(queries, are_texts, int(k), where, mode)
        return hits[0] if isinstance(query, str) or (not are_texts and np.ndim(queries[0]) == 0) else hits

    def reembed(self, model: ModelName | Encoder, *, split: bool | None = None, **model_options: Any) -> None:
        """Embed every document anew. Until that is done, searches use the old model and its vectors."""
        encoder = model if isinstance(model, Encoder) else Encoder(model, device=self._device, **model_options)
        with self._store.writing() as (db, state), progress("Embedding", None, "passages") as bar:
            state |= self._made_by(encoder) | {"split": state["split"] if split is None else split}
            writing.embed_anew(db, state, encoder, bar)
        self._encoder = state["generation"], encoder
        self.maintain()

    def info(self) -> dict[str, Any]:
        with self._store.reading() as (db, state):
            large = approximate.is_large(state)
            coverage = approximate.read_coverage(approximate.cache_path(self.path), db, state) if large else None
            fields = field_names(db)
        model = state["model"] or {}
        search = (
            {"search": "approximate", "probes": coverage.probes, "recall@10": coverage.recall}
            if coverage
            else {"search": "exact"}
        )
        facts = {name: state[name] for name in ("documents", "passages", "dimension", "split")} | {"fields": fields}
        return (
            facts
            | {"model": model.get("name"), "precision": model.get("precision"), "fingerprint": model.get("fingerprint")}
            | search
        )

    def put(self, records: Sequence[Record], bar: Any, vectors: Any = None) -> Counter[str]:
        """One transaction of `add`, for callers that make several and then call `maintain`."""
        with self._store.writing() as (db, state):
            fresh, tally = writing.put(db, state, records, always=vectors is not None)
            if vectors is not None and records:
                matrix = checked_vectors(vectors, state["dimension"], state["normalise"])
                if len(matrix) != len(records):
                    raise InputError(
                        f"There are {len(records)} texts and {len(matrix)} vectors. Give one for each text."
                    )
                places = [(key, (0, len(records[position].text))) for position, key in fresh]
                writing.put_passages(db, state, places, (matrix[position] for position, _ in fresh))
            elif fresh:
                keys, texts = [key for _, key in fresh], [records[position].text for position, _ in fresh]
                encoder = self._model(state)
                if cut := writing.embed_documents(db, state, encoder, keys, texts, bar):
                    log.info("%s cut to %d tokens", counted(cut, "text"), encoder.max_length)
        return tally

    def maintain(self, *, repair: bool = False) -> None:
        """Bring the approximate index up to date, if one is due and no other process is at it."""
        cache = approximate.cache_path(self.path)
        with self._store.reading(slow=True) as (db, state):
            if not approximate.is_large(state):
                return
            if repair or approximate.is_due(approximate.read_coverage(cache, db, state), state):
                approximate.update_unless_busy(cache, db, state)

    def _search(self, queries: Any, are_texts: bool, k: int, where: Where | None, mode: Mode) -> list[list[Hit]] | None:
        """None if the index got another model while the queries were being embedded."""
        generation = None
        if are_texts:
            generation = (state := self._state())["generation"]
            vectors = self._model(state).encode(queries, "query")
        with self._store.reading() as (db, state):
            if not are_texts:
                vectors = checked_vectors(queries, state["dimension"], state["normalise"])
            elif generation != state["generation"]:
                return None
            self._searcher.follow(db, state)
            if mode == "hybrid":
                matches = self._searcher.hybrid(db, queries, vectors, k, where)
            else:
                matches = self._searcher.semantic(db, vectors, k, where)
            hits = [_hits(db, found) for found in matches]
        if not self._repaired and self._searcher.is_damaged(state):
            self._repaired = True
            self.maintain(repair=True)
        return hits

    def _state(self) -> State:
        with self._store.reading() as (_, state):
            return state

    def _made_by(self, encoder: Encoder) -> State:
        return {
            "model": bind(encoder, self.path),
            "dimension": encoder.dimension,
            "normalise": encoder.checkpoint.unit_length,
        }

    def _model(self, state: State, given: ModelName | Encoder | None = None) -> Encoder:
        if state["model"] is None:
            raise InputError(
                f"{self.path} holds your own vectors and has no model. Pass vectors, or re-embed it with one."
            )
        with self._loading:
            if not self._encoder or self._encoder[0] != state["generation"]:
                self._encoder = state["generation"], find_model(state["model"], self.path, given, self._device)
            return self._encoder[1]


def _hits(db: sqlite3.Connection, matches: list[Match]) -> list[Hit]:
    query = f"SELECT key, id, text, metadata, source FROM documents WHERE key {IN_LIST}"
    rows = {row[0]: row[1:] for row in db.execute(query, among(match.document for match in matches))}
    hits = []
    for match in matches:
        name, text, metadata, source = rows[match.document]
        fields = {} if metadata == "{}" else json.loads(metadata)
        hits.append(Hit(name, text, fields, source, match.score, text[match.start : match.stop].strip()))
    return hits
