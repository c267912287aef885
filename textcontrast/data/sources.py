"""Whatever a user may pass as data, as tables."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from textcontrast.data.files import TABLE_ENDINGS, columns_to_rows, read_file, suffix_of
from textcontrast.data.table import Table, from_records
from textcontrast.errors import InputError, first_line

_SPLIT_NAMES = {"train": ("train",), "validation": ("validation", "valid", "val", "dev"), "test": ("test",)}


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def parts_of(source: Any) -> list[Any]:
    """Several files one by one; any other source, a list of texts included, is a single part."""
    if isinstance(source, list | tuple) and source and all(map(is_path, source)):
        first = source[0]
        if not isinstance(first, str) or suffix_of(Path(first)) in TABLE_ENDINGS or os.path.exists(first):
            return list(source)
    return [source]


def open_splits(source: Any, wanted: Collection[str] = (), encoding: str | None = None) -> dict[str, Table]:
    """The source's tables under `train`, `validation` and `test`. A lone table counts as `train`."""
    name = "the data"
    if is_path(source):
        name, path = str(source), Path(source).expanduser()
        if os.path.isdir(path):
            source = _load_saved(path)
        elif not os.path.exists(path) and isinstance(source, str) and _is_hub_id(source):
            source = _load_from_hub(source)
        else:
            return {"train": read_file(path, wanted, encoding)}
    if not (isinstance(source, Mapping) and source and all(hasattr(part, "column_names") for part in source.values())):
        return {"train": _in_memory(name, source, wanted)}
    if len(source) == 1:
        return {"train": _in_memory(name, next(iter(source.values())), wanted)}
    found = {split: key for split, aliases in _SPLIT_NAMES.items() for key in source if str(key).lower() in aliases}
    if not found:
        raise InputError(f"{name} has the splits {', '.join(source)}, but no train or test. Pass one of them.")
    return {split: _in_memory(f"{name} ({key})", source[key], wanted) for split, key in found.items()}


def _in_memory(name: str, source: Any, wanted: Collection[str]) -> Table:
    records: Iterable[Any]
    if hasattr(source, "itertuples"):  # pandas
        numbered = all(isinstance(column, int) for column in source.columns)
        header = [] if numbered else [str(column) for column in source.columns]
        return Table(name, header, enumerate(source.itertuples(index=False, name=None), 1))
    if hasattr(source, "iter_rows"):  # polars
        records = source.iter_rows(named=True)
    elif hasattr(source, "with_format"):  # datasets, whose batches are far quicker than its rows
        batches = source.with_format("arrow").iter(4096)
        records = _with_label_names((row for batch in batches for row in batch.to_pylist()), source.features or {})
    elif isinstance(source, Mapping):
        records = columns_to_rows(name, source)
    elif isinstance(source, Iterable):
        records = source
    else:
        raise InputError(f"Data must be a path, a Dataset, a DataFrame or a list of rows, not {type(source).__name__}.")
    return from_records(name, enumerate(records, 1), "row", wanted)


def _with_label_names(records: Iterable[dict[str, Any]], features: Mapping[str, Any]) -> Iterable[dict[str, Any]]:
    """A `ClassLabel` number means nothing by itself: 0 is "entailment" in one set and "different" in the next."""
    names = {column: dict(enumerate(kind.names)) for column, kind in features.items() if hasattr(kind, "names")}
    for record in records:
        yield record | {column: words.get(record[column]) for column, words in names.items()}


def _is_hub_id(name: str) -> bool:
    """`owner/name` or `owner/name:config`, unless it looks like a mistyped local path."""
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+(:[\w.-]+)?", name) or suffix_of(Path(name)) in TABLE_ENDINGS:
        return False
    return not os.path.exists(name.split("/")[0])


def _load_saved(folder: Path) -> Any:
    if not any((folder / marker).exists() for marker in ("state.json", "dataset_dict.json")):
        raise InputError(
            f"{folder} is neither a BEIR set nor a saved Dataset. Name the files in it; a model goes after --model."
        )
    import datasets

    return datasets.load_from_disk(str(folder))


def _load_from_hub(name: str) -> Any:
    import datasets

    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    repository, _, config = name.partition(":")
    try:
        return datasets.load_dataset(repository, config or None)
    except Exception as error:  # the Hub, the network and each file format raise their own kinds
        raise InputError(f"{name}: no such file, and no Hub data set could be loaded: {first_line(error)}") from error
