"""The BM25 baseline: every query against every document, in memory."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from textcontrast.search.bm25 import Terms, terms_of, weigh
from textcontrast.search.neighbours import Ranking, ranked


class KeywordScores:
    """A `Scorer`. A score is the inner product of a query's term counts and a document's weights."""

    truncated = 0

    def __init__(self, queries: Sequence[str], documents: Sequence[str]) -> None:
        counts = _count_terms(terms_of([*queries, *documents]))
        self._counts, self._weights = counts[: len(queries)], counts[len(queries) :]
        found, lengths = self._weights, self._weights.sum(1)
        spread = np.bincount(found.indices)[found.indices]
        found.data = weigh(found.data, np.repeat(lengths, np.diff(found.indptr)), spread, len(lengths), lengths.sum())
        self._postings = found.T.tocsr()

    def top(self, queries: slice, k: int) -> list[Ranking]:
        """Only documents that share a term with the query are hits."""
        counts, rankings = self._counts[queries], []
        for start in range(0, counts.shape[0], 32):
            scores = counts[start : start + 32] @ self._postings
            for first, last in zip(scores.indptr, scores.indptr[1:], strict=False):
                rankings.append(ranked(scores.indices[first:last], scores.data[first:last], k))
        return rankings

    def pairs(self, queries: np.ndarray, documents: np.ndarray) -> np.ndarray:
        return (self._counts[queries] * self._weights[documents]).sum(1)


def _count_terms(texts: list[Terms]) -> csr_array:
    vocabulary, columns = np.unique(np.concatenate(texts), return_inverse=True)
    rows = np.repeat(np.arange(len(texts)), [len(text) for text in texts])
    return csr_array((np.ones(len(rows), np.float32), (rows, columns)), (len(texts), len(vocabulary) + 1))
