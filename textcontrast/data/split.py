"""Holding data out of training, with nothing of it left behind."""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from textcontrast.data.examples import Examples, Ids, first_seen
from textcontrast.errors import InputError

SplitBy = Literal["anchors", "documents"]

DEFAULT_HOLDOUT = 0.2
DEFAULT_HOLDOUT_CAP = 2000  # anchors: enough to tell a gain of about one point


def hold_out(
    examples: Examples, share: float, seed: int, by: SplitBy = "anchors", cap: int | None = None
) -> tuple[Examples, Examples]:
    """A training part and a test part. The test part keeps all documents; for classes, the training texts."""
    rng = np.random.default_rng(seed)
    links, keys = examples.links, examples.keys
    usable = links if examples.judges_pairs else examples.positive_links
    anchors = examples.distinct(usable["left"])
    count = min(max(1, round(share * len(anchors))), cap or len(anchors))
    documents = np.empty(0, np.int64)
    if examples.kind == "classes":
        held = _from_each_class(examples, rng)[:count]
    elif by == "documents":
        documents = rng.permutation(examples.distinct(usable["right"]))
        documents = documents[: max(1, round(len(documents) * count / max(1, len(anchors))))]
        held = usable["left"][np.isin(keys[usable["right"]], keys[documents])]
    else:
        held = rng.permutation(anchors)[:count]
    train = _without(examples, keys[np.r_[held, documents]])
    if not len(held) or not len(train):
        raise InputError(
            f"{examples.name} has too few different {'texts a label' if examples.kind == 'classes' else by} to hold "
            "some out for the test. Add rows, give --test, or train on everything with --holdout 0."
        )
    is_held = np.isin(keys[links["left"]], keys[held])
    if examples.judges_pairs:
        return train, examples.select(is_held)
    test = replace(examples.select(is_held), links=links)
    return train, replace(test, documents=train.queries) if examples.kind == "classes" else test


def remove_overlap(train: Examples, test: Examples, by: SplitBy = "anchors") -> Examples:
    """`train` without the rows that hold an anchor of `test`, or with `by="documents"` one of its positives."""
    ids = test.queries
    if by == "documents":
        ids = np.r_[ids, test.links["right"][(test.links["value"] > 0) | test.judges_pairs]]
    return _without(train, test.keys[ids])


def _without(examples: Examples, keys: NDArray[np.uint64]) -> Examples:
    banned = np.isin(examples.keys, keys)
    links = examples.links
    keep = ~banned[links["left"]]
    if examples.kind != "classes":
        keep &= ~banned[links["right"]]
    if not examples.judges_pairs:  # negatives whose row has lost its positives teach nothing
        keep &= np.isin(links["row"], links["row"][keep & (links["value"] > 0)])
    return replace(examples.select(keep), documents=examples.documents[~banned[examples.documents]])


def _from_each_class(examples: Examples, rng: np.random.Generator) -> Ids:
    """Texts in an order whose every beginning is a stratified sample. Each class keeps one text back."""
    links = rng.permutation(examples.links)
    links = links[np.unique(examples.keys[links["left"]], return_index=True)[1]]
    links = rng.permutation(links)
    links = links[np.argsort(links["right"], kind="stable")]
    labels = links["right"]
    rank = np.arange(len(links)) - np.searchsorted(labels, labels)
    size = np.bincount(labels)[labels]
    order = np.argsort((rank + rng.random(len(links))) / size)
    return first_seen(links["left"][order][(rank < size - 1)[order]])
