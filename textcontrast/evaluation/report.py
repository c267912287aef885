"""The result of an evaluation, as data and as text."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from textcontrast.console import counted, printable
from textcontrast.evaluation.intervals import compare, interval
from textcontrast.evaluation.tasks import Measurement, Task

KEYWORD_BASELINE = "BM25"
_TITLES = {
    "ndcg@10": "nDCG@10",
    "mrr@10": "MRR@10",
    "map": "MAP",
    "f1": "F1",
    "spearman": "Spearman",
    "pearson": "Pearson",
}


def title_of(metric: str) -> str:
    return _TITLES.get(metric, metric.replace("_", " "))


@dataclass(repr=False)
class Report:
    """Print it for the table and the verdict. `to_dict()` is what report.json and `--json` hold."""

    results: list[dict[str, Any]] = field(default_factory=list)
    verdict: str | None = None  # "better", "worse" or "no clear difference"
    summary: str = "Nothing was held out, so the model was not scored."
    comparisons: list[dict[str, Any]] = field(default_factory=list)  # the verdict's comes first
    test: dict[str, Any] | None = None
    training: dict[str, Any] | None = None

    @classmethod
    def of(cls, task: Task, measured: list[tuple[str, str, Measurement]]) -> Report:
        """`measured` holds (label, model, measurement), with BM25 last.

        The verdict sets the last model against the first, or a lone model against BM25.
        """
        results = [
            {
                "model": model,
                "label": label,
                "metrics": measurement.metrics,
                "intervals": {
                    name: interval(statistic.resampled) for name, statistic in measurement.statistics.items()
                },
                "truncated": measurement.truncated,
                **({} if measurement.threshold is None else {"threshold": measurement.threshold}),
            }
            for label, model, measurement in measured
        ]
        *models, keywords = measured
        contests = [(model, models[0]) for model in models[:0:-1]] + [(models[-1], keywords)]
        comparisons = [
            {"label": label, "against": rival, "metric": name, **compare(statistic, theirs.statistics[name])}
            for (label, _, ours), (rival, _, theirs) in contests
            for name, statistic in ours.statistics.items()
        ]
        test = {"data": task.examples.name, "kind": task.examples.kind, **task.size}
        return cls(results, comparisons[0]["verdict"], _summary(comparisons[0], task.size), comparisons, test)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        if not self.test:
            return self.summary
        rows = [["", *(result["label"] for result in self.results)]]
        for name in self.results[0]["metrics"]:
            rows.append([title_of(name), *(f"{result['metrics'][name]:.4f}" for result in self.results)])
        if "threshold" in self.results[0]:
            rows.append(["threshold", *(f"{result['threshold']:.4f}" for result in self.results)])
        if any(result["truncated"] for result in self.results):
            rows.append(["texts cut", *(f"{result['truncated']:,}" for result in self.results)])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
        size = " over ".join(
            f"{self.test[unit]:,} {unit}" for unit in ("queries", "documents", "pairs") if unit in self.test
        )
        others = [f"  {c['label']} against {c['against']}: {c['verdict']}, {_figures(c)}" for c in self.comparisons[1:]]
        return printable("\n".join([f"Test: {size}", "", *table, "", f"Verdict: {self.summary}", *others]))


def _figures(comparison: dict[str, Any]) -> str:
    bounds = " (95% interval {:+.3f} to {:+.3f})".format(*comparison["interval"]) if comparison["interval"] else ""
    return f"{title_of(comparison['metric'])} {comparison['difference']:+.3f}{bounds}"


def _summary(comparison: dict[str, Any], size: dict[str, int]) -> str:
    label, rival, verdict = comparison["label"], comparison["against"], comparison["verdict"]
    if verdict != "no clear difference":
        return f"{label} is {verdict} than {rival}: {_figures(comparison)}."
    items = (
        counted(size["anchors"], "different anchor")
        if "pairs" in size
        else counted(size["queries"], "query", "queries")
    )
    advice = f" With {items}, the test set is too small to tell: add rows." if comparison["too_small"] else ""
    return f"no clear difference between {label} and {rival}: {_figures(comparison)}.{advice}"
