"""Bootstrap intervals, and the verdict that follows from one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

RESAMPLES = 1000
FEWEST_FOR_A_VERDICT = 30  # below this, a bootstrap interval is too narrow to trust
_TOO_WIDE = 0.03  # an interval that reaches this far on both sides of its centre could hide a useful gain


@dataclass
class Statistic:
    """A figure that can be computed on any sample of the test's items."""

    size: int
    of: Callable[[np.ndarray], float]
    error: float | None = None  # the standard error, where a formula gives it

    @classmethod
    def mean(cls, values: np.ndarray) -> "Statistic":
        return cls(len(values), lambda items: float(values[items].mean()), values.std() / len(values) ** 0.5)

    @classmethod
    def by_cluster(cls, clusters: np.ndarray, of: Callable[[np.ndarray], float]) -> "Statistic":
        """Items of one cluster, such as the pairs of one query, are not independent and so are drawn together."""
        order, sizes = np.argsort(clusters, kind="stable"), np.unique(clusters, return_counts=True)[1]
        if len(sizes) == len(clusters):
            return cls(len(sizes), lambda drawn: of(order[drawn]))
        ends = np.cumsum(sizes)

        def members(drawn: np.ndarray) -> np.ndarray:
            counts = sizes[drawn]
            return order[np.repeat(ends[drawn] - np.cumsum(counts), counts) + np.arange(counts.sum())]

        return cls(len(sizes), lambda drawn: of(members(drawn)))

    @cached_property
    def value(self) -> float:
        return self.of(np.arange(self.size))

    @cached_property
    def resampled(self) -> np.ndarray:
        # The fixed seed gives every model the same samples, which is what makes a comparison paired.
        rng = np.random.default_rng(0)
        return np.array([self.of(rng.integers(self.size, size=self.size)) for _ in range(RESAMPLES)])

    @property
    def interval(self) -> list[float]:
        if self.error is None or self.size < RESAMPLES:
            return interval(self.resampled)
        # A mean of so many is normal, and the bootstrap would only find the same bounds slowly.
        return np.clip([self.value - 1.96 * self.error, self.value + 1.96 * self.error], 0, 1).tolist()

    def to_dict(self) -> dict[str, Any]:
        return {"value": self.value, "interval": self.interval if self.size >= FEWEST_FOR_A_VERDICT else None}


def interval(samples: np.ndarray) -> list[float]:
    return [float(bound) for bound in np.percentile(samples, [2.5, 97.5])]


def compare(candidate: Statistic, baseline: Statistic) -> dict[str, Any]:
    low, high = interval(candidate.resampled - baseline.resampled)
    enough = candidate.size >= FEWEST_FOR_A_VERDICT
    verdict = "better" if enough and low > 0 else "worse" if enough and high < 0 else "no clear difference"
    return {
        "difference": candidate.value - baseline.value,
        "interval": [low, high] if enough else None,
        "verdict": verdict,
        "too_small": verdict == "no clear difference" and (not enough or (high - low) / 2 > _TOO_WIDE),
    }
