"""The geometry of the report's line charts. A plotting library would take longer to load than a small run takes."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

WIDTH, HEIGHT = 400, 200
_MOST_POINTS = 300


class Series(NamedTuple):
    name: str
    style: str  # a class of the page's style sheet
    x: Any
    y: Any


@dataclass
class Chart:
    title: str
    axis: str
    series: list[Series]

    def layout(self) -> dict[str, Any]:
        """Points and ticks, in a box of WIDTH by HEIGHT with its origin at the top left."""
        xs, ys = (_ticks(np.concatenate([getattr(line, side) for line in self.series])) for side in "xy")

        def across(values: Any) -> Any:
            return np.interp(values, xs[[0, -1]], [0, WIDTH]).round(1).tolist()

        def down(values: Any) -> Any:
            return np.interp(values, ys[[0, -1]], [HEIGHT, 0]).round(1).tolist()

        return {
            "lines": [(line, list(zip(across(line.x), down(line.y), strict=True))) for line in self.series],
            "x": list(zip(xs.tolist(), across(xs), strict=True)),
            "y": list(zip(ys.tolist(), down(ys), strict=True)),
        }


def _ticks(values: np.ndarray) -> np.ndarray:
    """Round numbers that enclose the values."""
    low, high = float(values.min()), float(values.max())
    span = max(high - low, 1e-3)
    power = 10 ** math.floor(math.log10(span / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if span / (power * factor) <= 5)
    first = math.floor(low / step)
    return (np.arange(first, max(first + 1, math.ceil(high / step)) + 1) * step).round(10)


def loss_chart(history: list[dict[str, Any]]) -> Chart:
    steps = np.array([[record["step"], record["loss"]] for record in history])
    means = np.array([part.mean(0) for part in np.array_split(steps, min(len(steps), _MOST_POINTS))])
    return Chart("Training loss", "step", [Series("loss", "main", *means.T)])


def validation_chart(selection: dict[str, Any], metric: str) -> Chart:
    """The line joins each checkpoint's first trial; smaller blends are dots."""
    trials = selection["trials"]
    firsts = list({trial["step"]: trial for trial in reversed(trials)}.values())[::-1]
    groups = [("checkpoints", "main", firsts), ("blends tried", "dots", trials), ("saved", "dots saved", [selection])]
    series = [
        Series(name, style, *([t[key] for t in some] for key in ("step", "score"))) for name, style, some in groups
    ]
    return Chart(f"Validation {metric}", "step", series)


def spread_chart(spread: dict[str, Any], names: tuple[str, str]) -> Chart:
    edges = np.repeat(spread["edges"], 2)
    series = [
        Series(name, side, edges, np.r_[0, np.repeat(spread[side], 2), 0])
        for name, side in zip(names, ("positives", "negatives"), strict=True)
    ]
    top = max(spread["positives"] + spread["negatives"])
    return Chart(
        spread["label"], "similarity", [*series, Series("threshold", "rule", [spread["threshold"]] * 2, [0, top])]
    )
