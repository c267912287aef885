"""The metrics, on plain arrays. The ranking ones agree with trec_eval."""

import numpy as np

RANKING_DEPTH = 1000
_DISCOUNTS = 1 / np.log2(np.arange(2, 12))


def ranking_metrics(gains: np.ndarray, relevant: np.ndarray) -> dict[str, float]:
    """For one query: `gains` are the grades of its results in order, `relevant` those of all its relevant documents."""
    hits = np.flatnonzero(gains > 0) + 1
    first = hits[0] if len(hits) else np.inf
    top, ideal = gains[:10], np.sort(relevant)[::-1][:10]
    return {
        "ndcg@10": top @ _DISCOUNTS[: len(top)] / (ideal @ _DISCOUNTS[: len(ideal)]),
        "mrr@10": (first <= 10) / first,
        "map": (np.arange(1, len(hits) + 1) / hits).sum() / len(relevant),
        **{f"recall@{k}": np.searchsorted(hits, k, "right") / len(relevant) for k in (5, 10, 100)},
        "accuracy@1": float(first == 1),
    }


def levels_of(values: np.ndarray) -> np.ndarray:
    """Each value's place among the distinct ones. With these, a bootstrap sorts once and not for every sample."""
    return np.unique(values, return_inverse=True)[1]


def _cuts(levels: np.ndarray, similar: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the highest level down: how many pairs reach it, and how many similar ones."""
    return np.bincount(levels)[::-1].cumsum(), np.bincount(levels, similar)[::-1].cumsum()


def average_precision(levels: np.ndarray, similar: np.ndarray) -> float:
    taken, hits = _cuts(levels, similar)
    return float((np.diff(hits, prepend=0) * hits / taken).sum() / max(hits[-1], 1))


def best_threshold(scores: np.ndarray, similar: np.ndarray) -> float:
    """The most accurate one, halfway between two scores."""
    distinct, levels = np.unique(scores.astype(np.float64), return_inverse=True)
    taken, hits = _cuts(levels, similar)
    gains = np.r_[0, 2 * hits - taken]  # right answers, over those of calling every pair dissimilar
    edges = np.r_[distinct[-1] + 2e-4, distinct[::-1], distinct[0] - 2e-4]
    best = gains.argmax()
    return float(edges[best] + edges[best + 1]) / 2


def accuracy(decided: np.ndarray, similar: np.ndarray) -> float:
    return float((decided == similar).mean())


def f1(decided: np.ndarray, similar: np.ndarray) -> float:
    return float(2 * (decided & similar).sum() / max(decided.sum() + similar.sum(), 1))


def pearson(first: np.ndarray, second: np.ndarray) -> float:
    """0 where one side is constant."""
    first, second = first - first.mean(dtype=np.float64), second - second.mean(dtype=np.float64)
    spread = np.sqrt((first * first).sum() * (second * second).sum())
    return float((first * second).sum() / spread) if spread > 0 else 0.0


def spearman(first: np.ndarray, second: np.ndarray) -> float:
    return rank_correlation(levels_of(first), levels_of(second))


def rank_correlation(first_levels: np.ndarray, second_levels: np.ndarray) -> float:
    return pearson(ranks(first_levels), ranks(second_levels))


def ranks(levels: np.ndarray) -> np.ndarray:
    counts = np.bincount(levels)
    return (np.cumsum(counts) - (counts - 1) / 2)[levels]
