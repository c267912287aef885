"""BEIR folders: corpus.jsonl, queries.jsonl and qrels/{train,dev,test}.tsv."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from textcontrast.data.examples import LINK, Examples, Reading, duplicate_keys, first_seen
from textcontrast.data.files import read_file
from textcontrast.data.names import plain, to_number
from textcontrast.data.sources import is_path
from textcontrast.data.table import MAX_TEXT_CHARACTERS, as_text, too_long
from textcontrast.errors import InputError

_QRELS = {"train": "train.tsv", "validation": "dev.tsv", "test": "test.tsv"}
_QREL_COLUMNS = tuple(map(plain, ("query-id", "corpus-id", "score")))


def is_beir(source: Any) -> bool:
    return is_path(source) and os.path.isdir(Path(source).expanduser() / "qrels")


def read_beir(folder: Path, encoding: str | None) -> dict[str, Examples]:
    qrels = {split: path for split, name in _QRELS.items() if (path := folder / "qrels" / name).exists()}
    if not qrels:
        raise InputError(f"{folder / 'qrels'} holds none of {', '.join(_QRELS.values())}.")
    numbers: dict[str, int] = {}
    documents = _read_texts(folder / "corpus.jsonl", numbers, encoding)
    queries = _read_texts(folder / "queries.jsonl", numbers, encoding)
    texts = list(numbers)
    keys = duplicate_keys(texts)
    # trec_eval breaks ties by id, descending.
    corpus = first_seen(np.array([documents[name] for name in sorted(documents)], np.int64))
    splits = {}
    for split, path in qrels.items():
        reading = Reading(str(path), {"anchor": ["queries.jsonl"], "positive": ["corpus.jsonl"]}, "line")
        links = _read_qrels(path, queries, documents, reading, encoding)
        splits[split] = Examples(
            "retrieval", texts, keys, links, first_seen(links["left"]), corpus, len(links), readings=[reading]
        )
    return splits


def _read_texts(path: Path, numbers: dict[str, int], encoding: str | None) -> dict[str, int]:
    """Each id's place in `numbers`, which gains the texts that it lacks."""
    zipped = path.with_name(path.name + ".gz")
    table = read_file(zipped if zipped.exists() and not path.exists() else path, encoding=encoding)
    found: dict[str, int] = {}
    names: list[str] = []
    for line, cells in table.rows:
        if len(names) != len(table.header):
            names = [plain(name) for name in table.header]
        record = dict(zip(names, cells, strict=False))
        name, text = as_text(record.get("id")), as_text(record)
        if not name or "text" not in record:
            raise InputError(f'{table.where(line)}: a BEIR row needs "_id" and "text".')
        if len(text) > MAX_TEXT_CHARACTERS:
            raise too_long(table.where(line))
        number = numbers.setdefault(text, len(numbers))
        if found.setdefault(name, number) != number:
            raise InputError(f"{table.where(line)}: the id {name!r} was already used for another text.")
    return found


def _read_qrels(
    path: Path, queries: dict[str, int], documents: dict[str, int], reading: Reading, encoding: str | None
) -> np.ndarray:
    table = read_file(path, _QREL_COLUMNS, encoding)
    names = [plain(name) for name in table.header]
    named = [names.index(name) for name in _QREL_COLUMNS if name in names]
    links = []
    for count, (line, row) in enumerate(table.rows):
        row = [row[place] for place in named if place < len(row)] if len(named) == 3 else row
        cells = [*filter(None, map(as_text, row))] if len(row) > 1 else "".join(row).split()
        grade = to_number(cells[-1]) if cells else None
        if grade is None and not count and not table.header:  # a header with other names
            continue
        if grade is None or len(cells) not in (3, 4):  # TREC's form has a fourth, unused column
            raise InputError(f"{table.where(line)}: expected a query id, a document id and a grade.")
        if cells[0] in queries and cells[-2] in documents:
            links.append((queries[cells[0]], documents[cells[-2]], max(grade, 0), queries[cells[0]]))
        else:
            reading.skipped.setdefault("with an unknown id", []).append(line)
    if not links:
        raise InputError(f"{path} has no row whose ids are in queries.jsonl and corpus.jsonl.")
    return np.array(links, LINK)
