"""`mine`: the user's pairs, written out with hard negatives."""

import csv
import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from textcontrast.console import counted
from textcontrast.data.examples import Examples, Ids
from textcontrast.data.load import Reader
from textcontrast.data.relations import given_negatives
from textcontrast.data.roles import Columns
from textcontrast.data.split import remove_overlap
from textcontrast.errors import InputError
from textcontrast.evaluation.evaluate import with_corpus
from textcontrast.model import DEFAULT_MODEL
from textcontrast.model.checkpoint import ModelName
from textcontrast.model.encoder import Encoder
from textcontrast.storage import check_target, replacing
from textcontrast.training.mining import mine_negatives
from textcontrast.training.recipe import MOST_MINED

Row = tuple[str, str, list[str]]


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
    if not (isinstance(negatives, int) and 1 <= negatives <= MOST_MINED):
        raise InputError(f"negatives must be a whole number from 1 to {MOST_MINED}, not {negatives!r}.")
    path = check_target(out, tuple(_WRITERS), overwrite, inputs=[data, corpus])
    reader = Reader(columns, similar, encoding)
    examples = whole = reader.load(data)
    if examples.kind == "scored_pairs":
        raise InputError(f"{examples.name} has graded scores, and mining needs to know which pairs are positive.")
    if corpus is not None and examples.kind == "classes":
        raise InputError("The negatives of a labelled text are those of the other labels. Leave --corpus out.")
    for split in filter(None, (whole.validation, whole.test)):
        examples = remove_overlap(examples, split)
    examples = with_corpus(examples, corpus, reader)
    if not (examples.links["value"] > 0).any():
        raise InputError(f"{whole.name} has no similar pair to find negatives for.")
    mined = mine_negatives(examples, model if isinstance(model, Encoder) else Encoder(model), negatives)
    rows = list(_rows(examples, mined))
    with replacing(path) as partial:
        _WRITERS[path.suffix.lower()](partial, rows)
    return Mined(os.fspath(out), len(rows), int((mined >= 0).sum()))


def _rows(examples: Examples, mined: Ids) -> Iterator[Row]:
    """Negatives that came with a row are kept. A labelled text is paired with the next one of its label."""
    links = examples.links[examples.links["value"] > 0]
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


def _records(rows: list[Row]) -> list[dict[str, Any]]:
    return [dict(zip(("anchor", "positive", "negatives"), row, strict=True)) for row in rows]


def _write_lines(path: Path, rows: list[Row]) -> None:
    # A lone surrogate comes out as its JSON escape.
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in _records(rows))


def _write_parquet(path: Path, rows: list[Row]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.Table.from_pylist(_records(rows)), path)


def _write_csv(path: Path, rows: list[Row]) -> None:
    """A spreadsheet runs a cell that opens like a formula. After a space, which our readers drop, it is text."""
    width = max((len(others) for _, _, others in rows), default=0)
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(["anchor", "positive", *(f"negative_{number + 1}" for number in range(width))])
        for anchor, positive, others in rows:
            cells = [anchor, positive, *others, *[""] * (width - len(others))]
            writer.writerow(f" {cell}" if cell.startswith(("=", "+", "-", "@")) else cell for cell in cells)


_WRITERS = {".jsonl": _write_lines, ".parquet": _write_parquet, ".csv": _write_csv}
