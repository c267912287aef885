"""Running models and BM25 side by side on one task."""

from dataclasses import dataclass, field
from typing import Any

from textcontrast.data.examples import Examples
from textcontrast.evaluation import details
from textcontrast.evaluation.keywords import KeywordScores
from textcontrast.evaluation.leaks import trained_on
from textcontrast.evaluation.report import KEYWORD_BASELINE, Report
from textcontrast.evaluation.scorers import Embedder, HybridScores, Scorer
from textcontrast.evaluation.tasks import Measured, PairTask, Task, contests
from textcontrast.model.encoder import Encoder


@dataclass(frozen=True)
class Comparison:
    task: Task
    models: dict[str, Embedder]
    calibration: PairTask | None = None  # sets the threshold of a model that has none of its own
    training: Examples | None = None  # tells seen answers from unseen ones
    variants: dict[str, Embedder] = field(default_factory=dict)  # listed among the sizes alone
    hybrid: bool = False

    def report(self) -> Report:
        task, keywords = self.task, self.task.score(KeywordScores)
        measured, plain = [], []
        for label, embedder in self.models.items():
            scores, encoder = task.score(embedder), embedder.encoder
            threshold = self._calibrated(embedder) if encoder.threshold is None else encoder.threshold
            plain.append(Measured(label, encoder.name, task.measure(scores, threshold)))
            measured.append(plain[-1])
            if self.hybrid:
                fused = task.measure(HybridScores(scores, keywords))
                measured.append(Measured(f"{label} hybrid", f"{encoder.name} + BM25", fused))
        baseline = task.measure(keywords, self._calibrated(KeywordScores))
        measured.append(Measured(KEYWORD_BASELINE, KEYWORD_BASELINE, baseline))

        report = Report.of(task, measured)
        for label, embedder in self.models.items():
            if count := trained_on(embedder.encoder.checkpoint.root, task):
                report.summary += f" {label} was trained on {count:,} of these anchors, so its scores are too good."
        report.sizes = self._sizes(plain)
        report.seen = details.split_by_seen(task, measured, self.training) if self.training else []
        report.details = {
            "spreads": list(filter(None, (details.score_spread(task, model) for model in plain))),
            **details.biggest_changes(task, *contests(measured)[0]),
            "doubtful": details.doubtful_rows(task, plain[-1]),
        }
        return report

    def _calibrated(self, scorer: Scorer) -> float | None:
        return self.calibration.threshold(self.calibration.score(scorer)) if self.calibration else None

    def _sizes(self, plain: list[Measured]) -> list[dict[str, Any]]:
        """Every model at each Matryoshka size that one of them was trained for."""
        embedders = self.models | self.variants
        dims = sorted({dim for embedder in embedders.values() for dim in embedder.encoder.dims}, reverse=True)
        known = {model.label: model.measurement for model in plain}
        rows = []
        for label, embedder in embedders.items() if dims or self.variants else ():
            scores, encoder = self.task.score(embedder), embedder.encoder
            rows.append(
                _size(label, encoder, encoder.dimension, (known.get(label) or self.task.measure(scores)).metrics)
            )
            for dim in (dim for dim in dims if dim < encoder.dimension):
                rows.append(_size(label, encoder, dim, self.task.measure(scores.shortened(dim)).metrics))
        return rows


def _size(label: str, encoder: Encoder, dim: int, metrics: dict[str, float]) -> dict[str, Any]:
    shape = {"layers": encoder.checkpoint.layers, "precision": encoder.precision, "dimensions": dim}
    return {"label": label, **shape, "metrics": metrics}
