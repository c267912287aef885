"""Ways to score queries against documents. Tasks treat them all alike."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from textcontrast.console import progress
from textcontrast.model.checkpoint import Role
from textcontrast.model.encoder import Encoder, unit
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

    def shortened(self, dim: int) -> "VectorScores":
        return VectorScores(unit(self.queries[:, :dim]), unit(self.documents[:, :dim]), self.truncated)

    def top(self, queries: slice, k: int) -> list[Ranking]:
        return nearest(self.queries[queries], self.documents, k)

    def pairs(self, queries: np.ndarray, documents: np.ndarray) -> np.ndarray:
        parts = (slice(start, start + 8192) for start in range(0, len(queries), 8192))
        return np.concatenate([(self.queries[queries[p]] * self.documents[documents[p]]).sum(1) for p in parts])


class Embedder:
    """An encoder as a `Scorer`. It embeds no text twice, and so counts a text as cut only the first time."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self._known: list[tuple[str, Sequence[str], np.ndarray]] = []  # a prompt, texts, and their vectors

    def __call__(self, queries: Sequence[str], documents: Sequence[str]) -> VectorScores:
        title = f"Embedding with {self.encoder.name.rsplit('/')[-1]}"
        with progress(title, len(queries) + len(documents), "texts") as bar:
            stored, truncated = self._vectors(documents, "document", bar)
            asked, cut = self._vectors(queries, "query", bar)
        return VectorScores(asked, stored, cut + truncated)

    def _vectors(self, texts: Sequence[str], role: Role, bar: Any) -> tuple[np.ndarray, int]:
        prompt, missing = self.encoder.checkpoint.prompt(role), np.arange(len(texts))
        vectors = np.empty((len(texts), self.encoder.dimension), np.float32)
        for _, earlier, known in (entry for entry in self._known if entry[0] == prompt):
            rows = {text: row for row, text in enumerate(earlier)}
            places = np.array([rows.get(texts[place], -1) for place in missing.tolist()], np.int64)
            vectors[missing[places >= 0]], missing = known[places[places >= 0]], missing[places < 0]
        bar.update(len(texts) - len(missing))
        new = [texts[place] for place in missing.tolist()]
        fresh, truncated = self.encoder.encode_counting(new, role, bar=bar)
        self._known.append((prompt, new, fresh))
        if len(new) == len(texts):
            return fresh, truncated
        vectors[missing] = fresh
        return vectors, truncated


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
