"""Documents on their way into and out of an index."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xxhash

from textcontrast.errors import InputError

MAX_DOCUMENT_CHARACTERS = 20_000_000


@dataclass
class Document:
    id: str
    text: str
    metadata: dict[str, Any]
    source: str | None  # the file that it came from


@dataclass
class Hit(Document):
    score: float
    passage: str  # the part of `text` that matches best

    def brief(self) -> dict[str, Any]:
        """All but the whole text, which can be long."""
        return {name: value for name, value in vars(self).items() if name != "text"}


class Record(NamedTuple):
    id: str
    source: str | None
    metadata: str  # as JSON
    text: str


def as_id(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | np.integer) or value == "" or "\0" in str(value):
        raise InputError(f"An id is a text or a whole number, not {value!r:.40}.")
    return str(value)


def as_ids(ids: Any) -> list[str]:
    return [as_id(value) for value in ([ids] if isinstance(ids, str) or not isinstance(ids, Iterable) else ids)]


def content_id(text: str, metadata: str) -> str:
    """For a document without an id, so that adding it twice stores it once."""
    return xxhash.xxh3_128_hexdigest(f"{metadata}{text}".encode(errors="replace"))[:20]


def as_json(metadata: Mapping[str, Any] | None) -> str:
    if metadata is not None and not isinstance(metadata, Mapping):
        raise InputError(f"A document's metadata is a dict, not {metadata!r:.40}.")
    if not metadata:
        return "{}"
    try:
        return json.dumps(dict(metadata), allow_nan=False, default=_plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"The metadata {metadata!r:.80} cannot be stored as JSON: {error}.") from error


def _plain(value: Any) -> Any:
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


def make_records(texts: Any, ids: Any, metadata: Any) -> list[Record]:
    metadata = metadata.to_dict("records") if hasattr(metadata, "itertuples") else metadata
    if hasattr(texts, "columns") or hasattr(texts, "column_names") or isinstance(texts, Mapping):
        raise InputError(f"add takes texts, not a whole {type(texts).__name__}. Pass one column, or use add_files.")
    texts = [texts] if isinstance(texts, str) else list(texts)
    columns = {
        "ids": [None] * len(texts) if ids is None else as_ids(ids),
        "metadata": [metadata] * len(texts) if metadata is None or isinstance(metadata, Mapping) else list(metadata),
    }
    for name, column in columns.items():
        if len(column) != len(texts):
            raise InputError(f"There are {len(texts)} texts and {len(column)} {name}. Give one for each text.")
    records = []
    seen: dict[str, Record] = {}
    for position, (text, name, fields) in enumerate(zip(texts, *columns.values(), strict=True)):
        if not isinstance(text, str):
            raise InputError(f"The text at position {position} is {text!r:.40}, not a string. Remove or fill it.")
        if len(text) > MAX_DOCUMENT_CHARACTERS:
            raise InputError(
                f"The text at position {position} is over the limit of {MAX_DOCUMENT_CHARACTERS:,} characters."
            )
        fields = as_json(fields)
        records.append(record := Record(name or content_id(text, fields), None, fields, text))
        if seen.setdefault(record.id, record) != record:
            raise InputError(f"The id {record.id!r} is given to two different documents. Make the ids unique.")
    return records


def checked_vectors(vectors: Any, dimension: int, normalise: bool) -> np.ndarray:
    try:
        matrix = np.array(vectors, np.float32, ndmin=2, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"Expected texts, or vectors of {dimension} numbers: {error}.") from error
    if matrix.shape[1:] != (dimension,):
        raise InputError(f"This index holds vectors of {dimension} numbers, and these have the shape {matrix.shape}.")
    lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    if not (usable := np.isfinite(lengths) & (lengths > 0)).all():
        raise InputError(f"The vector at position {usable.argmin()} is zero, or holds NaN or infinity.")
    if normalise:
        matrix /= lengths[:, None]
    return matrix
