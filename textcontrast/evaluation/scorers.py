"""Ways to score queries against documents. Tasks treat them all alike."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from textcontrast.console import progress
from textcontrast.model.encoder import Encoder
from textcontrast.search.bm25 import BM25, terms_of
from textcontrast.search.fusion import FUSION_DEPTH, fuse
from textcontrast.search.neighbours import Ranking, nearest


class Scores(Protocol):
    """Queries and documents are given by their places in the lists that the scorer was called with."""

    truncated: int

    def top(self, queries: slice, k: int) -> list[Ranking]: ...
    def pairs(self, queries: np.ndarray, documents: np.ndarray) -> np.ndarray: ...


Scorer = Callable[[Sequence[str], Sequence[str]], Scores]


class VectorScores:
    def __init__(self, queries: np.ndarray, documents: np.ndarray, truncated: int = 0) -> None:
        self.queries, self.documents, self.truncated = queries, documents, truncated

    def top(self, queries: slice, k: int) -> list[Ranking]:
        return nearest(self.queries[queries], self.documents, k)

    def pairs(self, queries: np.ndarray, documents: np.ndarray) -> np.ndarray:
        parts = (slice(start, start + 8192) for start in range(0, len(queries), 8192))
        return np.concatenate([(self.queries[queries[p]] * self.documents[documents[p]]).sum(1) for p in parts])


def embed(encoder: Encoder, queries: Sequence[str], documents: Sequence[str]) -> VectorScores:
    with progress(f"Embedding with {encoder.name.rsplit('/')[-1]}", len(queries) + len(documents), "texts") as bar:
        if encoder.checkpoint.prompt("query") == encoder.checkpoint.prompt("document"):
            vectors, truncated = encoder.encode_counting([*queries, *documents], "query", bar=bar)
            return VectorScores(vectors[: len(queries)], vectors[len(queries) :], truncated)
        asked, cut = encoder.encode_counting(queries, "query", bar=bar)
        stored, truncated = encoder.encode_counting(documents, "document", bar=bar)
    return VectorScores(asked, stored, cut + truncated)


class KeywordScores:
    truncated = 0

    def __init__(self, queries: Sequence[str], documents: Sequence[str]) -> None:
        self._index = BM25(terms_of(documents))
        self._counts = self._index.counts(terms_of(queries))

    def top(self, queries: slice, k: int) -> list[Ranking]:
        return self._index.search(self._counts[queries], k)

    def pairs(self, queries: np.ndarray, documents: np.ndarray) -> np.ndarray:
        return (self._counts[queries] * self._index.weights[documents]).sum(1)


class HybridScores:
    """Fused as `Index.search` fuses them. Only rankings are fused, so a given pair keeps its semantic score."""

    def __init__(self, semantic: Scores, keyword: Scores) -> None:
        self._parts = semantic, keyword
        self.truncated = semantic.truncated

    def top(self, queries: slice, k: int) -> list[Ranking]:
        lists = zip(*(part.top(queries, FUSION_DEPTH) for part in self._parts), strict=True)
        return [fuse(semantic, keyword, k) for semantic, keyword in lists]

    def pairs(self, queries: np.ndarray, documents: np.ndarray) -> np.ndarray:
        return self._parts[0].pairs(queries, documents)
