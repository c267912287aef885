"""Look-ups of what is known between texts. What holds for a text holds for its duplicates."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from textcontrast.data.examples import Examples, Ids


class Positives:
    """Direct links in either direction, or shared labels. A label is never expanded to its pairs."""

    def __init__(self, examples: Examples) -> None:
        self._groups = groups = examples.groups
        self._by_label = examples.kind == "classes"
        links = examples.positive_links
        left, right, value = groups[links["left"]], links["right"], links["value"]
        width = len(examples.labels)
        if not self._by_label:
            right, width = groups[right], len(groups)
            left, right, value = np.r_[left, right], np.r_[right, left], np.r_[value, value]
        # A link given twice keeps its highest grade; the matrix would add them up.
        by_grade = np.argsort(-value, kind="stable")
        best = by_grade[np.unique((left * width + right)[by_grade], return_index=True)[1]]
        self._matrix = csr_array((value[best].astype(np.float32), (left[best], right[best])), (len(groups), width))

    def between(self, rows: Ids, columns: Ids) -> csr_array:
        """Grades; a text and its own duplicate may have one, so see `same`."""
        left = self._matrix[self._groups[rows]]
        if not self._by_label:
            # Indexing the columns would walk through all texts, at every step of training.
            wanted, places = np.unique(self._groups[columns], return_inverse=True)
            at = wanted.searchsorted(left.indices).clip(max=len(wanted) - 1)
            matched = csr_array((left.data * (wanted[at] == left.indices), at, left.indptr), (len(rows), len(wanted)))
            matched.eliminate_zeros()
            return matched[:, places]
        shared = left @ self._matrix[self._groups[columns]].T
        shared.data[:] = 1
        return shared

    def of(self, text: int, others: Ids) -> NDArray[np.bool_]:
        """Which of `others` are positives of `text`."""
        matrix, group = self._matrix, self._groups[text]
        linked = matrix.indices[matrix.indptr[group] : matrix.indptr[group + 1]]
        if not self._by_label:
            return np.isin(self._groups[others], linked)
        labels = matrix[self._groups[others]]
        owners = np.repeat(np.arange(len(others)), np.diff(labels.indptr))
        return np.bincount(owners, np.isin(labels.indices, linked), len(others)) > 0

    def same(self, rows: Ids, columns: Ids) -> NDArray[np.bool_]:
        return np.equal.outer(self._groups[rows], self._groups[columns])


def given_negatives(examples: Examples) -> tuple[Ids, Ids, Ids]:
    """All negative texts, and for each positive link where those given with it start and stop."""
    links = examples.links
    # A labelled pair is a row by itself, so there it is the anchor that ties negatives to a positive.
    ties = examples.groups[links["left"]] if examples.judges_pairs else links["row"]
    positive = links["value"] > 0
    order = np.flatnonzero(~positive)[np.argsort(ties[~positive], kind="stable")]
    return (
        links["right"][order],
        ties[order].searchsorted(ties[positive]),
        ties[order].searchsorted(ties[positive], "right"),
    )


def triplets(examples: Examples) -> Iterator[tuple[int, int, Ids]]:
    """Each anchor and positive that came with negatives, and those negatives."""
    negatives, starts, stops = given_negatives(examples)
    positives = examples.positive_links
    for index in np.flatnonzero(stops > starts):
        yield positives["left"][index], positives["right"][index], negatives[starts[index] : stops[index]]
