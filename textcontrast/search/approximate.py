"""The approximate FAISS index: a cache beside the SQLite file, which can always be built again.

It is an inverted file of 8-bit vectors, a quarter of the raw size. Its hits are scored again on the exact vectors.
"""

from __future__ import annotations

import json
import math
import sqlite3
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from textcontrast.console import counted, log
from textcontrast.errors import first_line
from textcontrast.search.neighbours import load_faiss
from textcontrast.search.store import IN_LIST, State, among, as_matrix, stored_vectors, witness
from textcontrast.storage import replacing

EXACT_VALUES = 20_000_000  # 52,000 vectors of 384 dimensions, which take about 5 ms to search exactly
_TUNED_RECALL = 0.99  # real queries lie farther from the stored vectors than these do, and must still reach 0.95
_TUNING_QUERIES = 300
_TRAILER = 1024


@dataclass
class Coverage:
    """What the file holds. It is kept at the file's end, so that the two are replaced together."""

    generation: str
    last: int  # the highest passage key
    version: int
    witness: int | None
    trained_on: int
    removed: int  # the store's count of removed passages at the time of training
    probes: int = 0  # until it is tuned
    recall: float = 0.0
    checksum: str = ""


def cache_path(path: Path) -> Path:
    return path.with_name(path.name + ".faiss")


def is_large(state: State) -> bool:
    return bool(state["passages"] * state["dimension"] > EXACT_VALUES)


def read_coverage(path: Path, db: sqlite3.Connection, state: State) -> Coverage | None:
    """None for a file that is absent, damaged, or made from other vectors."""
    try:
        with path.open("rb") as file:
            file.seek(-_TRAILER, 2)
            coverage = Coverage(**json.loads(file.read()))
    except (OSError, ValueError, TypeError):
        return None
    fits = (coverage.generation, coverage.witness) == (state["generation"], witness(db, coverage.version))
    return coverage if fits else None


def load(path: Path, db: sqlite3.Connection, state: State) -> tuple[Any, Coverage] | None:
    coverage = read_coverage(path, db, state)
    if coverage is None:
        return None
    faiss = load_faiss()
    with path.open("rb") as file:
        # FAISS trusts what it reads, and a damaged file can crash it.
        if _checksum(file.read, file.seek(-_TRAILER, 2) - file.seek(0)) != coverage.checksum:
            return None
        file.seek(0)
        return faiss.read_index(faiss.PyCallbackIOReader(file.read)), coverage


def is_due(coverage: Coverage | None, state: State) -> bool:
    """Newer passages are searched exactly, until there are enough of them to be worth writing the file again."""
    if coverage is None or _is_outgrown(coverage, state):
        return True
    return bool(state["last"] - coverage.last > max(EXACT_VALUES / 10 / state["dimension"], state["passages"] / 32))


def _is_outgrown(coverage: Coverage, state: State) -> bool:
    return bool(
        state["passages"] > 2 * coverage.trained_on or state["removed"] - coverage.removed > coverage.trained_on / 4
    )


def update_unless_busy(path: Path, db: sqlite3.Connection, state: State) -> None:
    from filelock import FileLock, Timeout

    try:
        with FileLock(path.with_name(f".{path.name}.lock"), timeout=0):
            _update(path, db, state)
    except Timeout:
        return
    except (OSError, RuntimeError) as error:  # the documents are safe, and searches stay right without it
        log.warning("The approximate index could not be saved (%s), so searches will be slower", first_line(error))


def _update(path: Path, db: sqlite3.Connection, state: State) -> None:
    loaded = load(path, db, state)
    if loaded and not _is_outgrown(loaded[1], state):
        index, coverage = loaded
    else:
        del loaded
        log.info("Building the approximate index of %s", counted(state["passages"], "passage"))
        index, coverage = (
            _train(db, state),
            Coverage(state["generation"], 0, 0, None, state["passages"], state["removed"]),
        )
    for keys, vectors in stored_vectors(db, coverage.last):
        index.add_with_ids(vectors, keys)
    coverage.last, coverage.version, coverage.witness = state["last"], state["version"], witness(db, state["version"])
    if not coverage.probes:
        coverage.probes, coverage.recall = _tune(index, db)
    faiss = load_faiss()
    with replacing(path) as partial, partial.open("w+b") as file:
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))
        coverage.checksum = _checksum(file.read, file.tell() - file.seek(0))
        file.write(json.dumps(asdict(coverage)).encode().ljust(_TRAILER))


def _checksum(read: Callable[[int], bytes], size: int) -> str:
    digest = xxhash.xxh3_64()
    for start in range(0, size, 1 << 20):
        digest.update(read(min(1 << 20, size - start)))
    return digest.hexdigest()


def _sample(db: sqlite3.Connection, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    keys = np.fromiter(
        (key for (key,) in db.execute("SELECT key FROM passages INDEXED BY passages_by_document")), np.int64
    )
    chosen = np.random.default_rng(seed).permutation(keys)[:count]
    rows = db.execute(f"SELECT key, vector FROM passages WHERE key {IN_LIST}", among(chosen)).fetchall()
    return np.array([key for key, _ in rows]), as_matrix([vector for _, vector in rows])


def _train(db: sqlite3.Connection, state: State) -> Any:
    faiss = load_faiss()
    # More lists make queries quicker and building slower.
    lists = max(round(2 * math.sqrt(state["passages"])), min(2000, state["passages"] // 50))
    index = faiss.index_factory(state["dimension"], f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT)
    index.cp.spherical, index.cp.min_points_per_centroid = True, 1
    index.train(_sample(db, 50 * lists, seed=0)[1])
    return index


def _tune(index: Any, db: sqlite3.Connection) -> tuple[int, float]:
    """The fewest lists to probe for the wanted recall@10, with stored vectors as queries that skip themselves."""
    faiss = load_faiss()
    own, queries = _sample(db, _TUNING_QUERIES, seed=1)
    exact = faiss.ResultHeap(len(queries), 11, keep_max=True)
    for keys, vectors in stored_vectors(db):
        scores, places = faiss.knn(queries, vectors, 11, faiss.METRIC_INNER_PRODUCT)
        exact.add_result(scores, keys[places])
    exact.finalize()

    def recall(probes: int) -> float:
        found = index.search(queries, 21, params=faiss.SearchParametersIVF(nprobe=probes))[1]
        stored = dict(db.execute(f"SELECT key, vector FROM passages WHERE key {IN_LIST}", among(found.ravel())))
        hits = 0
        for query, key, candidates, tenth in zip(queries, own, found.tolist(), exact.D[:, 10], strict=True):
            if others := [stored[other] for other in candidates if other != key and other in stored]:
                hits += min(
                    10, int((as_matrix(others) @ query >= tenth - 1e-6).sum())
                )  # ties are as good as each other
        return hits / 10 / len(queries)

    probes = min(4, index.nlist)
    while (reached := recall(probes)) < _TUNED_RECALL and probes < index.nlist:
        probes = min(index.nlist, math.ceil(probes * 1.4))
    return probes, reached
