"""Finding documents in a store. What it keeps in memory follows the store by itself."""

import json
import math
import sqlite3
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from textcontrast.search import approximate
from textcontrast.search.filters import Where, to_sql
from textcontrast.search.fusion import FUSION_DEPTH, fuse
from textcontrast.search.neighbours import load_faiss
from textcontrast.search.postings import Keywords
from textcontrast.search.store import IN_LIST, State, among, as_matrix, stored_vectors


class Match(NamedTuple):
    document: int
    score: float
    start: int
    stop: int


class _Allowed(NamedTuple):
    documents: np.ndarray
    passages: int
    selector: Any
    bits: np.ndarray  # FAISS only borrows them


class Searcher:
    """To be used inside `Store.reading`, whose lock also keeps FAISS from being changed during a search."""

    def __init__(self, path: Path) -> None:
        self._cache = approximate.cache_path(path)
        self._seen: tuple[Any, ...] = ()
        self._origin: tuple[Any, ...] = ()
        self._clustered: tuple[Any, approximate.Coverage] | None = None

    def is_damaged(self, state: State) -> bool:
        """Whether the store is large enough for an approximate index, and none could be loaded."""
        return approximate.is_large(state) and self._clustered is None

    def follow(self, db: sqlite3.Connection, state: State) -> None:
        """Load what is new. Removed passages stay in FAISS, and are dropped from its results, until they are many."""
        stamp = self._cache.stat().st_mtime_ns if approximate.is_large(state) and self._cache.exists() else None
        if self._seen == (state["version"], stamp):
            return
        if self._origin[:2] != (state["generation"], stamp) or (
            not self._clustered and state["removed"] - self._origin[2] > state["passages"] / 4
        ):
            self._clustered = None  # freed before the next is loaded
            self._clustered = approximate.load(self._cache, db, state) if stamp else None
            self._last = self._clustered[1].last if self._clustered else 0
            self._recent = load_faiss().index_factory(
                state["dimension"], "IDMap,Flat", load_faiss().METRIC_INNER_PRODUCT
            )
            self._origin = state["generation"], stamp, state["removed"]
        for keys, vectors in stored_vectors(db, self._last):
            self._recent.add_with_ids(vectors, keys)
            self._last = int(keys[-1])
        self._passages, self._documents = state["passages"], state["documents"]
        self._filters: dict[str, _Allowed] = {}
        self._keywords: Keywords | None = None
        self._seen = state["version"], stamp

    def semantic(self, db: sqlite3.Connection, queries: np.ndarray, k: int, where: Where | None) -> list[list[Match]]:
        allowed = self._allowed(db, where)
        k = min(k, self._documents if allowed is None else len(allowed.documents))
        results: list[list[Match]] = [[] for _ in queries]
        pending = list(range(len(queries))) if k else []
        depth = math.ceil(k * min(4, self._passages / max(1, self._documents)))
        effort = 1.0 if allowed is None else 2 * self._passages / max(1, allowed.passages)
        # Passages of one document, removed ones and filters all thin out the hits, so dig deeper until k are left.
        while pending:
            found, complete = self._candidates(queries[pending], depth, effort, allowed)
            for number, keys in zip(pending, found, strict=True):
                rows = db.execute(f"{_PASSAGES} WHERE key {IN_LIST}", among(keys)).fetchall()
                results[number] = _best_passages(rows, queries[number])[:k]
            pending = [] if complete else [number for number in pending if len(results[number]) < k]
            depth, effort = depth * 4, effort * 2
        return results

    def _candidates(
        self, queries: np.ndarray, depth: int, effort: float, allowed: _Allowed | None
    ) -> tuple[np.ndarray, bool]:
        """The keys of each query's closest passages, and whether nothing more is to be had."""
        faiss, selector = load_faiss(), allowed.selector if allowed else None
        sources, total, everywhere = [], self._recent.ntotal, True
        if self._recent.ntotal:
            sources.append((self._recent, faiss.SearchParameters(sel=selector)))
        if self._clustered:
            index, coverage = self._clustered
            probes = min(index.nlist, math.ceil(coverage.probes * effort))
            sources.append((index, faiss.SearchParametersIVF(sel=selector, nprobe=probes)))
            depth, total, everywhere = 2 * depth, total + index.ntotal, probes == index.nlist  # 8 bits blur the order
        depth = min(depth, total)
        scores, keys = map(
            np.hstack, zip(*(index.search(queries, depth, params=p) for index, p in sources), strict=True)
        )
        if len(sources) > 1:
            keys = np.take_along_axis(keys, np.argsort(-scores, axis=1)[:, :depth], axis=1)
        return keys, everywhere and depth == total

    def hybrid(
        self, db: sqlite3.Connection, texts: list[str], queries: np.ndarray, k: int, where: Where | None
    ) -> list[list[Match]]:
        depth, results = max(k, FUSION_DEPTH), []
        self._keywords = self._keywords or Keywords(db)
        allowed = self._allowed(db, where)
        for text, query, matches in zip(texts, queries, self.semantic(db, queries, depth, where), strict=True):
            keyword = self._keywords.search(db, text, depth, allowed.documents if allowed else None)
            semantic = (
                np.array([m.document for m in matches], np.int64),
                np.array([m.score for m in matches], np.float32),
            )
            documents, scores = fuse(semantic, keyword, k)
            rows = db.execute(f"{_PASSAGES} WHERE document {IN_LIST}", among(documents)).fetchall()
            best = {match.document: match for match in _best_passages(rows, query)}
            results.append(
                [best[d]._replace(score=s) for d, s in zip(documents.tolist(), scores.tolist(), strict=True)]
            )
        return results

    def _allowed(self, db: sqlite3.Connection, where: Where | None) -> _Allowed | None:
        if where is None or where == {}:
            return None
        query, parameters = to_sql(where)
        name = json.dumps([query, parameters])
        if name not in self._filters:
            rows = db.execute(f"SELECT key, document FROM passages WHERE document IN ({query})", parameters).fetchall()
            passages, documents = np.array(rows, np.int64).reshape(-1, 2).T
            wanted = np.zeros(max(self._last, int(passages.max(initial=0))) + 1, bool)
            wanted[passages] = True
            bits = np.packbits(wanted, bitorder="little")
            self._filters = dict(list(self._filters.items())[-15:])
            self._filters[name] = _Allowed(
                np.unique(documents), len(passages), load_faiss().IDSelectorBitmap(bits), bits
            )
        return self._filters[name]


_PASSAGES = "SELECT document, start, stop, vector FROM passages"


def _best_passages(rows: list[Any], query: np.ndarray) -> list[Match]:
    """Each document's best passage by its exact vector, best first."""
    if not rows:
        return []
    scores = (as_matrix([row[3] for row in rows]) @ query).tolist()
    best: dict[int, Match] = {}
    for score, (document, start, stop, _) in sorted(zip(scores, rows, strict=True), key=lambda pair: -pair[0]):
        if document not in best:
            best[document] = Match(document, score, start, stop)
    return list(best.values())
