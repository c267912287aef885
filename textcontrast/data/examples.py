"""The one data model: unique texts, and what is known between them."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Literal

import numpy as np
import xxhash
from numpy.typing import NDArray

from textcontrast.console import counted
from textcontrast.errors import InputError

Kind = Literal["pairs", "classes", "labelled_pairs", "scored_pairs", "retrieval"]
Ids = NDArray[np.int64]

# `left` is a text. `right` is another text or, for classes, a label. `value` is a grade or a score, and 0 for a
# negative. Links that share a `row` were given together, as the parts of a triplet are.
LINK = np.dtype([("left", np.int64), ("right", np.int64), ("value", np.float64), ("row", np.int64)])


def duplicate_keys(texts: Sequence[str]) -> NDArray[np.uint64]:
    """Equal for texts that differ only in letter case, spacing, Unicode form or closing punctuation."""

    def key(text: str) -> int:
        folded = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
        return xxhash.xxh3_64_intdigest((folded.rstrip(" .?!。") or folded).encode(errors="replace"))

    return np.fromiter(map(key, texts), np.uint64, len(texts))


@dataclass
class Reading:
    """How one table was read."""

    source: str
    columns: dict[str, list[str]]
    unit: str = "row"
    skipped: dict[str, list[int]] = field(default_factory=dict)  # line or row numbers, by reason
    notes: list[str] = field(default_factory=list)

    def skip_blank(self, numbers: list[int], first: int, last: int) -> None:
        if among_rows := [number for number in numbers if first < number < last]:
            self.skipped["left blank"] = among_rows

    def lines(self) -> list[str]:
        lines = ["; ".join(f"{role}: {', '.join(names)}" for role, names in self.columns.items())]
        for reason, numbers in self.skipped.items():
            listed = ", ".join(map(str, numbers[:10])) + (", ..." if len(numbers) > 10 else "")
            unit = self.unit + "s" * (len(numbers) > 1)
            lines.append(f"skipped {counted(len(numbers), 'row')} {reason} ({unit} {listed})")
        return lines + self.notes


@dataclass(eq=False, repr=False)
class Examples:
    """What `train` and `evaluate` read. `load_examples` makes one."""

    kind: Kind
    texts: list[str]
    keys: NDArray[np.uint64]  # `duplicate_keys` of the texts
    links: NDArray[np.void]  # of dtype LINK
    queries: Ids  # the texts to search with
    documents: Ids  # the texts to search among; of two that tie, the later ranks first
    rows: int
    labels: list[str] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    validation: Examples | None = None  # the source's own splits
    test: Examples | None = None

    def __len__(self) -> int:
        return self.rows

    def __repr__(self) -> str:
        return f"Examples({self.kind}, {counted(self.rows, 'row')}, {counted(len(self.texts), 'text')})"

    @property
    def name(self) -> str:
        return ", ".join(reading.source for reading in self.readings)

    @property
    def judges_pairs(self) -> bool:
        """Whether each row is scored by itself, with no search."""
        return self.kind in ("labelled_pairs", "scored_pairs")

    @property
    def for_testing(self) -> Examples:
        return self.test or self.validation or self

    @property
    def positive_links(self) -> NDArray[np.void]:
        return self.links[self.links["value"] > 0]

    @property
    def similar(self) -> NDArray[np.bool_]:
        """Which links count as similar: of scored pairs, those in the upper half of the scale."""
        value = self.links["value"]
        return value > ((value.min() + value.max()) / 2 if self.kind == "scored_pairs" else 0)

    @cached_property
    def groups(self) -> Ids:
        """For each text, the first of its duplicates."""
        _, first, inverse = np.unique(self.keys, return_index=True, return_inverse=True)
        return first[inverse]

    def distinct(self, ids: Ids) -> Ids:
        """`ids` in their order, without duplicates."""
        return ids[np.sort(np.unique(self.keys[ids], return_index=True)[1])]

    def texts_at(self, ids: Ids) -> list[str]:
        return [self.texts[i] for i in ids.tolist()]

    def pairs(self) -> Iterator[tuple[str, str]]:
        """Each (anchor, positive): every two texts of a class, and scored pairs in the upper half of the scale."""
        left, right = self.links["left"], self.links["right"]
        if self.kind == "classes":
            order = np.argsort(right, kind="stable")
            for members in np.split(left[order], np.flatnonzero(np.diff(right[order])) + 1):
                yield from combinations(dict.fromkeys(self.texts_at(members)), 2)
            return
        for anchor, other in zip(left[self.similar], right[self.similar], strict=True):
            yield self.texts[anchor], self.texts[other]

    def select(self, keep: NDArray[np.bool_]) -> Examples:
        """These links alone, over the same texts and documents."""
        links = self.links[keep]
        queries = self.queries[np.isin(self.queries, links["left"])]
        rows = len(links) if self.kind == "retrieval" else len(np.unique(links["row"]))
        return replace(self, links=links, queries=queries, rows=rows, validation=None, test=None)

    def sample(self, count: int) -> Examples:
        """At most this many links, always the same ones."""
        return self.select(np.random.default_rng(0).permutation(len(self.links)) < count)

    def describe(self) -> str:
        classes = f" ({counted(len(self.labels), 'label')})" if self.labels else ""
        lines = [f"{self.name}: {counted(self.rows, 'row')}, read as {self.kind.replace('_', ' ')}{classes}"]
        return "\n  ".join(lines + list(dict.fromkeys(line for reading in self.readings for line in reading.lines())))


def first_seen(ids: Ids) -> Ids:
    return ids[np.sort(np.unique(ids, return_index=True)[1])]


def from_links(
    kind: Kind, texts: list[str], links: NDArray[np.void], rows: int, reading: Reading, labels: Sequence[str] = ()
) -> Examples:
    queries = first_seen(links["left"])
    documents = queries if kind == "classes" else first_seen(links["right"])
    return Examples(kind, texts, duplicate_keys(texts), links, queries, documents, rows, list(labels), [reading])


def concatenate(parts: Sequence[Examples]) -> Examples:
    """One set from several. The first part's texts keep their ids, and links keep their order."""
    if len(parts) == 1:
        return parts[0]
    if odd := next((part for part in parts if part.kind != parts[0].kind), None):
        raise InputError(f"{parts[0].name} holds {parts[0].kind} and {odd.name} holds {odd.kind}. Use one shape.")
    texts: dict[str, int] = {}
    labels: dict[str, int] = {}
    links, queries, documents = [], [], []
    keys = np.empty(sum(len(part.texts) for part in parts), np.uint64)
    rows = 0
    for part in parts:
        ids = np.array([texts.setdefault(text, len(texts)) for text in part.texts], np.int64)
        label_ids = np.array([labels.setdefault(label, len(labels)) for label in part.labels], np.int64)
        keys[ids] = part.keys
        moved = part.links.copy()
        moved["left"] = ids[moved["left"]]
        moved["right"] = (label_ids if part.kind == "classes" else ids)[moved["right"]]
        moved["row"] += rows
        rows = int(moved["row"].max(initial=rows)) + 1
        links.append(moved)
        queries.append(ids[part.queries])
        documents.append(ids[part.documents])
    return Examples(
        kind=parts[0].kind,
        texts=list(texts),
        keys=keys[: len(texts)],
        links=np.concatenate(links),
        queries=first_seen(np.concatenate(queries)),
        documents=first_seen(np.concatenate(documents)),
        rows=sum(map(len, parts)),
        labels=list(labels),
        readings=[reading for part in parts for reading in part.readings],
    )


def with_documents(examples: Examples, documents: Sequence[str]) -> Examples:
    """The same examples, with more texts to search among."""
    texts = list(dict.fromkeys(documents))
    none = np.empty(0, np.int64)
    extra = Examples(examples.kind, texts, duplicate_keys(texts), np.empty(0, LINK), none, np.arange(len(texts)), 0)
    return concatenate([examples, extra])
