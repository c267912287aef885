"""The result of an evaluation: as data, as text and as a page."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from textcontrast.console import printable
from textcontrast.evaluation import wording
from textcontrast.evaluation.intervals import compare
from textcontrast.evaluation.page import render
from textcontrast.evaluation.tasks import Measured, Task, contests
from textcontrast.storage import check_target, replacing

KEYWORD_BASELINE = "BM25"
PAGE_ENDINGS = (".html", ".htm")


@dataclass(repr=False)
class Report:
    """Print it for the table and the verdict. `to_dict()` is what report.json and `--json` hold."""

    results: list[dict[str, Any]] = field(default_factory=list)
    verdict: str | None = None  # "better", "worse" or "no clear difference"
    summary: str = "Nothing was held out, so the model was not scored."
    comparisons: list[dict[str, Any]] = field(default_factory=list)  # the verdict's comes first
    seen: list[dict[str, Any]] = field(default_factory=list)
    sizes: list[dict[str, Any]] = field(default_factory=list)
    test: dict[str, Any] | None = None
    training: dict[str, Any] | None = None
    details: dict[str, Any] = field(default_factory=dict)  # the only part that holds users' texts
    history: list[dict[str, Any]] = field(default_factory=list)  # for the page's curve

    @classmethod
    def of(cls, task: Task, measured: list[Measured]) -> Report:
        results = [
            {
                "model": model,
                "label": label,
                "metrics": measurement.metrics,
                "intervals": {name: statistic.interval for name, statistic in measurement.statistics.items()},
                "truncated": measurement.truncated,
                **({} if measurement.threshold is None else {"threshold": measurement.threshold}),
            }
            for label, model, measurement in measured
        ]
        comparisons = [
            {"label": label, "against": rival, "metric": name, **compare(statistic, theirs.statistics[name])}
            for (label, _, ours), (rival, _, theirs) in contests(measured)
            for name, statistic in ours.statistics.items()
            if name in (task.metric, "triplet_accuracy")
        ]
        test = {"data": task.examples.name, "kind": task.examples.kind, **task.size}
        return cls(
            results, comparisons[0]["verdict"], wording.summary(comparisons[0], task.size), comparisons, test=test
        )

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "history"}

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the report as one HTML file, in place of any earlier one."""
        with replacing(target := check_target(path, PAGE_ENDINGS, overwrite=True)) as partial:
            partial.write_text(render(self.to_dict(), self.history, whole_page=True), encoding="utf-8")
        return target

    def _repr_html_(self) -> str:
        return render(self.to_dict(), self.history, whole_page=False)

    def __repr__(self) -> str:
        kept = [wording.choice(self.training)] if self.training else []
        if not self.test:
            return "\n".join([*kept, self.summary])
        rows = [["", *(result["label"] for result in self.results)]]
        for name in self.results[0]["metrics"]:
            rows.append([wording.title_of(name), *(f"{result['metrics'][name]:.4f}" for result in self.results)])
        if "threshold" in self.results[0]:
            rows.append(["threshold", *(f"{result['threshold']:.4f}" for result in self.results)])
        if any(result["truncated"] for result in self.results):
            rows.append(["texts cut", *(f"{result['truncated']:,}" for result in self.results)])
        sizes = [*_aligned(wording.size_table(self.sizes)), ""] if self.sizes else []
        others = [f"  {wording.contest(comparison)}" for comparison in self.comparisons[1:]]
        opening = [*kept, f"Test: {wording.size_of(self.test)}", ""]
        return printable("\n".join([*opening, *_aligned(rows), "", *sizes, f"Verdict: {self.summary}", *others]))


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
