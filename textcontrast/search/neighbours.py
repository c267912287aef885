"""Exact nearest neighbours by inner product."""

import os
import sys
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textcontrast.machine import cores

Ranking = tuple[NDArray[np.int64], NDArray[np.float32]]  # places and their scores, best first


@cache
def load_faiss() -> Any:
    # On macOS, faiss and torch each bring an OpenMP runtime, and the two crash when both start threads.
    if sys.platform == "darwin":
        os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
    import faiss

    faiss.omp_set_num_threads(1 if sys.platform == "darwin" else min(faiss.omp_get_max_threads(), cores()))
    return faiss


def ranked(places: np.ndarray, scores: np.ndarray, k: int) -> Ranking:
    """The best k. Of two that tie, the later comes first, as in trec_eval."""
    if len(scores) > k:
        close = scores >= np.partition(scores, -k)[-k]
        places, scores = places[close], scores[close]
    order = np.lexsort((-places, -scores))[:k]
    return places[order].astype(np.int64), scores[order]


def nearest(queries: np.ndarray, documents: np.ndarray, k: int) -> list[Ranking]:
    faiss = load_faiss()
    k = min(k, len(documents))  # FAISS pads a longer list with -1
    scores, places = faiss.knn(queries, documents, k, faiss.METRIC_INNER_PRODUCT)
    return [ranked(found, values, k) for found, values in zip(places, scores, strict=True)]
