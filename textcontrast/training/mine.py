"""`mine`: the user's pairs, written out with hard negatives."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from textcontrast.console import counted, log
from textcontrast.data.examples import Examples, Ids
from textcontrast.data.load import Reader, with_corpus
from textcontrast.data.relations import given_negatives
from textcontrast.data.roles import Columns
from textcontrast.data.split import remove_overlap
from textcontrast.data.writers import WRITERS, Row
from textcontrast.errors import InputError
from textcontrast.model import DEFAULT_MODEL
from textcontrast.model.checkpoint import ModelName
from textcontrast.model.encoder import Encoder
from textcontrast.storage import check_target, replacing
from textcontrast.training.checks import check_mined
from textcontrast.training.mining import mine_negatives


@dataclass
class Mined:
    out: str
    rows: int
    negatives: int

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        return f"Wrote {counted(self.rows, 'pair')} with {counted(self.negatives, 'new negative')} to {self.out}"


def mine(
    data: Any,
    out: str | os.PathLike[str],
    *,
    model: ModelName | Encoder = DEFAULT_MODEL,
    negatives: int = 3,
    corpus: Any = None,
    columns: Columns = None,
    similar: str | int | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
) -> Mined:
    """Write each pair of `data`'s training split with its hardest `negatives`, as .jsonl, .parquet or .csv."""
    check_mined("negatives", negatives, 1)
    path = check_target(out, tuple(WRITERS), overwrite, inputs=[data, corpus])
    reader = Reader(columns, similar, encoding)
    examples = whole = reader.load(data)
    if examples.kind == "scored_pairs":
        raise InputError(f"{examples.name} has graded scores, and mining needs to know which pairs are positive.")
    if corpus is not None and examples.kind == "classes":
        raise InputError("The negatives of a labelled text are those of the other labels. Leave --corpus out.")
    if examples.kind == "classes":
        log.warning("Pairs do not carry the labels. To train here, keep them: textcontrast train DATA --mine N")
    for split in filter(None, (whole.validation, whole.test)):
        examples = remove_overlap(examples, split)
    examples = with_corpus(examples, corpus, reader)
    if not (examples.links["value"] > 0).any():
        raise InputError(f"{whole.name} has no similar pair to find negatives for.")
    encoder = model if isinstance(model, Encoder) else Encoder(model)
    log.info("Mining with %s", encoder.name)
    mined = mine_negatives(examples, encoder, negatives)
    rows = list(_rows(examples, mined))
    with replacing(path) as partial:
        WRITERS[path.suffix.lower()](partial, rows)
    return Mined(os.fspath(out), len(rows), int((mined >= 0).sum()))


def _rows(examples: Examples, mined: Ids) -> Iterator[Row]:
    """Negatives that came with a row are kept. A labelled text is paired with the next one of its label."""
    links = examples.positive_links
    partners = links["right"]
    if examples.kind == "classes":
        order = np.argsort(partners, kind="stable")
        labels, following = partners[order], np.arange(1, len(order) + 1)
        following = np.where(following == labels.searchsorted(labels, "right"), labels.searchsorted(labels), following)
        partners = links["left"][order[following]][np.argsort(order)]
    given, starts, stops = given_negatives(examples)
    for anchor, partner, start, stop, found in zip(links["left"], partners, starts, stops, mined, strict=True):
        if anchor != partner or examples.kind != "classes":
            others = np.r_[given[start:stop], found[found >= 0]]
            yield examples.texts[anchor], examples.texts[partner], examples.texts_at(others)
