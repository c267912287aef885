"""BM25 keyword search, with Lucene's formula."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import Stemmer
import xxhash
from numpy.typing import NDArray
from scipy.sparse import csr_array

from textcontrast.search.neighbours import Ranking, ranked

Terms = NDArray[np.uint64]  # hashed, so that no vocabulary has to be kept

K1, B = 1.2, 0.75
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # parts of words that \w leaves out
_RUN = re.compile(f"[{_UNSPACED}]+")
_WORD = re.compile(f"[\\w{_MARKS}]+")


class _Hashes(dict[str, int]):
    def __init__(self) -> None:
        self._stemmer = Stemmer.Stemmer("english", 0)

    def __missing__(self, word: str) -> int:
        self[word] = xxhash.xxh3_64_intdigest(self._stemmer.stemWord(word).encode())
        return self[word]


def terms_of(texts: Iterable[str]) -> list[Terms]:
    """Words without English endings; in scripts written without spaces, characters and their pairs."""
    hashes = _Hashes()
    result = []
    for text in texts:
        text = unicodedata.normalize("NFKC", text).casefold().replace("_", " ")
        runs = [] if text.isascii() else _RUN.findall(text)
        words = _WORD.findall(_RUN.sub(" ", text) if runs else text)
        for run in runs:
            words += [*run, *(run[i : i + 2] for i in range(len(run) - 1))]
        result.append(np.fromiter(map(hashes.__getitem__, words), np.uint64, len(words)))
    return result


class BM25:
    """A score is the inner product of a row of `counts(queries)` and a row of `weights`."""

    def __init__(self, documents: Sequence[Terms]) -> None:
        # A last, largest entry gives every unknown term a place to be compared with.
        self._vocabulary = np.unique(np.concatenate([*documents, np.array([2**64 - 1], np.uint64)]))
        self.weights = weights = self.counts(documents)
        lengths = np.fromiter(map(len, documents), np.float32, len(documents))
        spread = np.bincount(weights.indices, minlength=len(self._vocabulary))
        rarity = np.log1p((len(documents) - spread + 0.5) / (spread + 0.5)).astype(np.float32)
        damping = K1 * (1 - B + B * lengths / max(lengths.sum() / max(len(lengths), 1), 1e-9))
        weights.data *= rarity[weights.indices] / (weights.data + np.repeat(damping, np.diff(weights.indptr)))
        self._postings = weights.T.tocsr()

    def counts(self, texts: Sequence[Terms]) -> csr_array:
        terms = np.concatenate([*texts, np.empty(0, np.uint64)])
        rows = np.repeat(np.arange(len(texts)), [len(text) for text in texts])
        columns = np.searchsorted(self._vocabulary, terms)
        known = self._vocabulary[columns] == terms
        ones = np.ones(known.sum(), np.float32)
        return csr_array((ones, (rows[known], columns[known])), (len(texts), len(self._vocabulary)))

    def search(self, counts: csr_array, k: int, allowed: NDArray[np.bool_] | None = None) -> list[Ranking]:
        """Only documents that share a term with the query are hits."""
        rankings = []
        for start in range(0, counts.shape[0], 32):
            scores = counts[start : start + 32] @ self._postings
            for first, last in zip(scores.indptr, scores.indptr[1:], strict=False):
                places, values = scores.indices[first:last], scores.data[first:last]
                keep = slice(None) if allowed is None else allowed[places]
                rankings.append(ranked(places[keep], values[keep], k))
        return rankings
