"""BM25: what a text's terms are, and Lucene's formula for their weight. Stored indexes depend on the terms."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import Stemmer
import xxhash
from numpy.typing import ArrayLike, NDArray

Terms = NDArray[np.int64]  # hashed, so that no vocabulary has to be kept

K1, B = 1.2, 0.75
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # parts of words that \w leaves out
_RUN = re.compile(f"[{_UNSPACED}]+")
_WORD = re.compile(f"[\\w{_MARKS}]+")


class _Hashes(dict[str, int]):
    def __init__(self) -> None:
        self._stemmer = Stemmer.Stemmer("english", 0)

    def __missing__(self, word: str) -> int:
        self[word] = xxhash.xxh3_64_intdigest(self._stemmer.stemWord(word).encode()) >> 1  # SQLite's are signed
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
        result.append(np.fromiter(map(hashes.__getitem__, words), np.int64, len(words)))
    return result


def weigh(counts: np.ndarray, lengths: np.ndarray, spread: ArrayLike, documents: int, terms: float) -> np.ndarray:
    """What a term scores in documents of these lengths. It is in `spread` of all `documents`, which hold `terms`."""
    rarity = np.log((documents + 1) / np.add(spread, 0.5))
    damping = K1 * (1 - B + B * lengths * (documents / max(terms, 1)))
    return (rarity * counts / (counts + damping)).astype(np.float32)
