"""What is measured for each shape of data: search, or the scoring of given pairs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from textcontrast.console import counted, log
from textcontrast.data.examples import Examples, Ids
from textcontrast.data.relations import Positives, triplets
from textcontrast.errors import InputError
from textcontrast.evaluation import metrics
from textcontrast.evaluation.intervals import Statistic
from textcontrast.evaluation.scorers import Scores
from textcontrast.search.neighbours import Ranking

S = TypeVar("S", bound=Scores)

_QUERIES_AT_ONCE = 256
_RESULTS_SHOWN = 3
_empty = partial(np.empty, 0)


@dataclass
class Measurement:
    metrics: dict[str, float]
    statistics: dict[str, Statistic]  # the verdict's comes first
    truncated: int
    threshold: float | None = None
    per_item: np.ndarray = field(default_factory=_empty)  # each query's nDCG@10, or each pair's score
    # For each query: its first results, the rank and score of its best answer, and the best score of another text.
    top: list[Ranking] = field(default_factory=list)
    first_right: np.ndarray = field(default_factory=_empty)
    best_right: np.ndarray = field(default_factory=_empty)
    best_wrong: np.ndarray = field(default_factory=_empty)


class Measured(NamedTuple):
    label: str
    model: str
    measurement: Measurement


def contests(measured: list[Measured]) -> list[tuple[Measured, Measured]]:
    """Each later model against the first, and the last against BM25, which ends the list. The verdict's comes first."""
    *models, keywords = measured
    return [(model, models[0]) for model in models[:0:-1]] + [(models[-1], keywords)]


class SearchTask:
    """Each query searches all documents but its own text."""

    metric = "ndcg@10"  # the verdict's

    def __init__(self, examples: Examples, depth: int = metrics.RANKING_DEPTH, quiet: bool = False) -> None:
        self.examples, self._depth = examples, depth
        self.documents = examples.documents
        self._positives = Positives(examples)
        self._document_groups = examples.groups[self.documents]
        asked = examples.distinct(examples.queries)
        self.queries = asked[[len(places) > 0 for places, _ in self.relevant(asked)]]
        if not len(self.queries):
            raise InputError(
                f"{examples.name}: no query has a relevant document other than itself, so there is nothing to score."
            )
        if not quiet and (lost := len(asked) - len(self.queries)):
            log.info("Left out %s with no relevant document", counted(lost, "query", "queries"))
        self.size = {"queries": len(self.queries), "documents": len(self.documents)}
        self._triplets = self._triplet_places() if examples.kind == "pairs" else np.empty((0, 4), np.int64)

    def relevant(self, queries: Ids) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each query, the places of its relevant documents, and their grades."""
        # All of a label's texts are relevant, and there can be very many.
        size = max(1, 10**7 // max(1, len(self.documents))) if self.examples.kind == "classes" else len(queries) + 1
        for start in range(0, len(queries), size):
            block = queries[start : start + size]
            grades = self._positives.between(block, self.documents)
            for query, first, last in zip(block, grades.indptr, grades.indptr[1:], strict=False):
                places = grades.indices[first:last]
                others = self._document_groups[places] != self.examples.groups[query]
                yield places[others], grades.data[first:last][others]

    def results(self, scores: Scores, depth: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each query, the places of the documents found, and their scores."""
        copies = np.bincount(self._document_groups, minlength=len(self.examples.texts))
        for start in range(0, len(self.queries), _QUERIES_AT_ONCE):
            block = slice(start, start + _QUERIES_AT_ONCE)
            own = self.examples.groups[self.queries[block]]
            for group, (places, values) in zip(own, scores.top(block, depth + int(copies[own].max())), strict=True):
                others = self._document_groups[places] != group
                yield places[others][:depth], values[others][:depth]

    def score(self, scorer: Callable[[list[str], list[str]], S]) -> S:
        return scorer(self.examples.texts_at(self.queries), self.examples.texts_at(self.documents))

    def measure(self, scores: Scores, threshold: float | None = None) -> Measurement:
        rows, top = [], []
        gains = np.zeros(len(self.documents))
        answers = np.empty(len(self.queries), np.int64)
        first_right, best_wrong = np.full(len(answers), np.inf), np.full(len(answers), -np.inf)
        found = zip(self.results(scores, self._depth), self.relevant(self.queries), strict=True)
        for at, ((places, figures), (relevant, grades)) in enumerate(found):
            gains[relevant] = grades
            rows.append(metrics.ranking_metrics(gains[places], grades))
            right = gains[places] > 0
            gains[relevant] = 0
            top.append((places[:_RESULTS_SHOWN].copy(), figures[:_RESULTS_SHOWN].copy()))
            answers[at] = relevant[0]
            if right.any():
                first_right[at], answers[at] = right.argmax() + 1, places[right.argmax()]
            if not right.all():
                best_wrong[at] = figures[right.argmin()]
        values = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        if len(self._triplets):
            item, query, positive, negative = self._triplets.T
            wins = scores.pairs(query, positive) > scores.pairs(query, negative)
            values["triplet_accuracy"] = np.bincount(item, wins) / np.bincount(item)
        statistics = {name: Statistic.mean(value) for name, value in values.items()}
        means = {name: statistic.value for name, statistic in statistics.items()}
        ranks = top, first_right, scores.pairs(np.arange(len(answers)), answers), best_wrong
        return Measurement(means, statistics, scores.truncated, None, values[self.metric], *ranks)

    def statistic(self, per_item: np.ndarray, items: np.ndarray) -> Statistic:
        """The verdict's metric over some of the queries."""
        return Statistic.mean(per_item[items])

    def _triplet_places(self) -> np.ndarray:
        """Rows of (which anchor and positive, query, positive, negative)."""
        groups = self.examples.groups
        query, document = np.full((2, len(groups)), -1)
        query[groups[self.queries]] = np.arange(len(self.queries))
        document[self.documents] = np.arange(len(self.documents))
        asked = (triplet for triplet in triplets(self.examples) if query[groups[triplet[0]]] >= 0)
        rows = [
            (item, query[groups[anchor]], document[positive], document[negative])
            for item, (anchor, positive, negatives) in enumerate(asked)
            for negative in negatives
        ]
        return np.array(rows, np.int64).reshape(-1, 4)


class PairTask:
    """Each pair's similarity is set against its label or score."""

    def __init__(self, examples: Examples) -> None:
        self.examples = examples
        self.queries, self._left = np.unique(examples.links["left"], return_inverse=True)
        self.documents, self._right = np.unique(examples.links["right"], return_inverse=True)
        self.metric = "spearman" if examples.kind == "scored_pairs" else "average_precision"
        self.truth = examples.links["value"]
        self._anchors = examples.keys[examples.links["left"]]
        self.size = {"pairs": len(self.truth), "anchors": len(np.unique(self._anchors))}

    def score(self, scorer: Callable[[list[str], list[str]], S]) -> S:
        return scorer(self.examples.texts_at(self.queries), self.examples.texts_at(self.documents))

    def threshold(self, scores: Scores) -> float:
        return metrics.best_threshold(scores.pairs(self._left, self._right), self.truth)

    def measure(self, scores: Scores, threshold: float | None = None) -> Measurement:
        """Without a `threshold` from other data, each fifth of the pairs is decided by that of the other four."""
        similarity, truth = scores.pairs(self._left, self._right), self.truth
        others: dict[str, Callable[[np.ndarray], float]]
        if self.examples.kind == "scored_pairs":
            others, threshold = {"pearson": lambda items: metrics.pearson(similarity[items], truth[items])}, None
        else:
            thresholds = self._cross_fitted(similarity) if threshold is None else np.array([threshold])
            decided, threshold = similarity >= thresholds, float(np.median(thresholds))
            others = {
                "accuracy": lambda items: metrics.accuracy(decided[items], truth[items] > 0),
                "f1": lambda items: metrics.f1(decided[items], truth[items] > 0),
            }
        statistics = {self.metric: self.statistic(similarity, np.arange(len(truth)))}
        statistics |= {name: Statistic.by_cluster(self._anchors, of) for name, of in others.items()}
        figures = {name: statistic.value for name, statistic in statistics.items()}
        return Measurement(figures, statistics, scores.truncated, threshold, similarity)

    def statistic(self, per_item: np.ndarray, items: np.ndarray) -> Statistic:
        """The verdict's metric over some of the pairs."""
        formula = metrics.rank_correlation if self.examples.kind == "scored_pairs" else metrics.average_precision
        similarity, truth = metrics.levels_of(per_item[items]), metrics.levels_of(self.truth[items])
        return Statistic.by_cluster(self._anchors[items], lambda drawn: formula(similarity[drawn], truth[drawn]))

    def _cross_fitted(self, similarity: np.ndarray) -> np.ndarray:
        folds = np.random.default_rng(0).permutation(len(similarity)) % 5
        rest = [folds != fold if len(folds) > 1 else folds == 0 for fold in range(5)]
        return np.array([metrics.best_threshold(similarity[part], self.truth[part]) for part in rest])[folds]


Task = SearchTask | PairTask


def make_task(examples: Examples) -> Task:
    if examples.judges_pairs and len(np.unique(examples.links["value"])) < 2:
        raise InputError(
            f"{examples.name}: every test pair has the same label or score, so nothing can be ranked. Add rows."
        )
    return PairTask(examples) if examples.judges_pairs else SearchTask(examples)
