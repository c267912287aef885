"""From `Examples` to batches. An epoch's batches depend on the seed and the epoch alone."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from textcontrast.console import log
from textcontrast.data.examples import Examples, Ids
from textcontrast.data.relations import Positives, given_negatives
from textcontrast.errors import InputError
from textcontrast.training.recipe import Recipe

Mask = NDArray[np.bool_]


@dataclass
class Batch:
    """Texts by id. With `values` they are pairs, one to one; otherwise each anchor meets every candidate."""

    anchors: Ids
    candidates: Ids
    values: NDArray[np.float32] | None = None
    positive: Mask | None = None
    negative: Mask | None = None  # what may be pushed away: no known positive, and not the anchor itself
    given: Mask | None = None  # the negatives that came with the anchor's row


class Batches:
    def __init__(self, examples: Examples, recipe: Recipe) -> None:
        self._examples, self._recipe = examples, recipe
        self._pairwise = examples.judges_pairs and recipe.loss in ("contrastive", "cosent")
        self._links = links = examples.links if self._pairwise else examples.positive_links
        self._check_signal()
        if examples.judges_pairs and not self._pairwise:
            log.info("With %s loss, a dissimilar pair counts only if its anchor also has a similar one", recipe.loss)
        if not self._pairwise:
            self._positives = Positives(examples)
            self._negatives, self._starts, stops = given_negatives(examples)
            self._available = stops - self._starts
            # A row's negatives are shared out among its positives, so that an epoch's cost stays linear.
            sharers = np.bincount(self._starts, self._available > 0).astype(np.int64)[self._starts]
            self._quota = -(-self._available // np.maximum(sharers, 1))
        self.mined = np.empty((len(links), 0), np.int64)  # more negatives for each link, filled up with -1
        # Even batches: a last one of a few pairs would give a noisy step.
        self.per_epoch = max(1, min(-(-len(links) // recipe.batch_size), len(links) // 2))

    @property
    def anchors(self) -> Ids:
        return np.unique(self._links["left"])

    @property
    def candidates(self) -> Ids:
        linked = self.anchors if self._examples.kind == "classes" else self._examples.links["right"]
        return np.union1d(linked, self.mined[self.mined >= 0])

    def epoch(self, number: int, skip: int = 0) -> Iterator[Batch]:
        rng = np.random.default_rng([self._recipe.seed, number])
        order = rng.permutation(len(self._links))
        if self._examples.kind == "classes":
            order = self._in_runs(order, rng)
        turns = rng.integers(1 << 30, size=len(order))
        for chosen in np.array_split(order, self.per_epoch)[skip:]:
            yield self._batch(chosen, turns[chosen])

    def _in_runs(self, order: Ids, rng: np.random.Generator) -> Ids:
        """Texts in short runs of one label, so that each finds positives in its batch however many labels there are."""
        order = order[np.argsort(self._links["right"][order], kind="stable")]
        labels = self._links["right"][order]
        first, sizes = np.searchsorted(labels, labels), np.bincount(labels)[labels]
        runs = np.maximum(1, sizes // (4 if self._recipe.batch_size >= 16 else 2))
        run = first + (np.arange(len(order)) - first) % runs
        return order[np.argsort(rng.permutation(len(order))[run], kind="stable")]

    def _batch(self, chosen: Ids, turns: Ids) -> Batch:
        links = self._links[chosen]
        anchors = links["left"]
        if self._pairwise:
            return Batch(anchors, links["right"], values=links["value"].astype(np.float32))
        quota = self._quota[chosen]
        owners = np.repeat(np.arange(len(chosen)), quota)
        offsets = (turns[owners] + np.arange(len(owners))) % self._available[chosen][owners]
        negatives = self._negatives[self._starts[chosen][owners] + offsets]
        mined = self.mined[chosen]
        owners, negatives = np.r_[owners, (mined >= 0).nonzero()[0]], np.r_[negatives, mined[mined >= 0]]
        partners = anchors if self._examples.kind == "classes" else links["right"]
        candidates, places = np.unique(np.r_[negatives, partners], return_inverse=True)
        own = self._positives.same(anchors, candidates)
        positive = (self._positives.between(anchors, candidates).toarray() > 0) & ~own
        negative = ~positive & ~own
        given = np.zeros_like(negative)
        given[owners, places[: len(negatives)]] = True
        return Batch(anchors, candidates, positive=positive, negative=negative, given=given & negative)

    def _check_signal(self) -> None:
        """Data that could only ever give a loss of zero."""
        examples, links = self._examples, self._links
        problem = None
        if self._pairwise:
            problem = "every pair has the same label or score" if len(np.unique(links["value"])) < 2 else None
        elif examples.kind == "classes":
            sizes = np.bincount(links["right"])
            problem = "it takes two labels, one with two texts" if (sizes > 0).sum() < 2 or sizes.max() < 2 else None
        elif not (examples.keys[links["left"]] != examples.keys[links["right"]]).any():
            problem = "no anchor has a positive other than itself"
        elif len(links) == len(examples.links) and min(len(examples.distinct(links[s])) for s in ("left", "right")) < 2:
            problem = "it takes two different anchors and two different positives"
        if problem:
            raise InputError(f"{examples.name} leaves nothing to learn from: {problem}. Add rows, or hold fewer out.")
