"""One file of any format that we read, as a `Table`."""

import gzip
import io
import json
import zlib
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from textcontrast.console import log
from textcontrast.data.delimited import read_delimited
from textcontrast.data.table import HEADER_SEARCH_ROWS, Table, from_grid, from_records, is_list, known_names
from textcontrast.errors import InputError, first_line

TABLE_ENDINGS = (
    ".csv",
    ".tsv",
    ".txt",
    ".json",
    ".jsonl",
    ".ndjson",
    ".parquet",
    ".pq",
    ".xlsx",
    ".xlsm",
    ".xls",
    ".ods",
)
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_ENCODING_SAMPLE_BYTES = 8 << 20
# Numbers keep their spelling, so that an id such as 1.10 stays itself.
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_file(path: Path, wanted: Collection[str] = (), encoding: str | None = None) -> Table:
    """`wanted` holds column names that the user asked for, which help to find the header."""
    if not path.exists():
        raise InputError(f"{path}: no such file.")
    suffix = suffix_of(path)
    if suffix in (".parquet", ".pq"):
        return _read_parquet(path)
    if suffix in _WORKBOOKS:
        return _read_workbook(path, wanted)
    lines = text_lines(path, encoding)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _read_json(str(path), lines, wanted)
    return read_delimited(str(path), lines, wanted)


def _encoding(path: Path, sample: bytes) -> str:
    import chardet

    eras = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_MAC
    name = chardet.detect(sample, max_bytes=len(sample) + 1, encoding_era=eras)["encoding"]
    if name is None:
        raise InputError(f"{path} is not a text file. Save it as CSV, JSON Lines, Parquet or xlsx.")
    if not name.lower().startswith(("ascii", "utf")):
        log.info("%s: read as %s; if letters look wrong, give --encoding", path, name)
    return "utf-8" if name == "ascii" else name


def text_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as binary:
            encoding = encoding or _encoding(path, binary.read(_ENCODING_SAMPLE_BYTES))
            binary.seek(0)
            yield from io.TextIOWrapper(binary, encoding)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{path} cannot be read as {encoding}. Save it as UTF-8, or give --encoding.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {first_line(error)}") from error


def _parse_json(name: str, text: str, line: int) -> Any:
    try:
        return _JSON.decode(text)
    except json.JSONDecodeError as error:
        where = line + min(error.lineno - 1, text.rstrip().count("\n"))
        raise InputError(f"{name}, line {where}: not valid JSON ({error.msg}). Mend or remove it.") from error
    except RecursionError as error:
        raise InputError(f"{name}, line {line}: the JSON is nested too deeply. Use flat rows.") from error


def _read_json(name: str, lines: Iterator[str], wanted: Collection[str]) -> Table:
    """JSON Lines or one JSON document, told apart by content because the endings get mixed up."""
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    first = next(numbered, None)
    if first is None:
        return from_records(name, (), "line")
    try:
        document = _parse_json(name, first[1], first[0])
    except InputError:
        document = _parse_json(name, first[1] + "".join(lines), first[0])
    else:
        if second := next(numbered, None):
            records = ((n, _parse_json(name, line, n)) for n, line in chain([first, second], numbered))
            return from_records(name, records, "line", wanted)
    return from_records(name, enumerate(_rows_of(name, document, wanted), 1), "row", wanted)


def _rows_of(name: str, document: Any, wanted: Collection[str]) -> list[Any]:
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        raise InputError(f"{name} holds no rows. Save a list of objects, or one object a line.")
    by_row = all(isinstance(column, dict) and not any(map(is_list, column.values())) for column in document.values())
    if document and by_row:  # as pandas saves by default
        keys = dict.fromkeys(key for column in document.values() for key in column)
        return [{title: column.get(key) for title, column in document.items()} for key in keys]
    nested = [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(nested) == 1 and known_names(document, ()) < 2:  # {"data": [...]}
        return nested[0]
    if not known_names(document, wanted):  # its keys might be labels, splits or questions as well as columns
        shown = ", ".join(list(document)[:5])[:100]
        raise InputError(
            f"{name} is one object with the keys {shown}. Save a list of rows, or name columns with --columns."
        )
    return columns_to_rows(name, document)


def columns_to_rows(name: str, columns: Any) -> list[dict[Any, Any]]:
    """The rows of a dict of columns; any other dict is one row."""
    if not all(map(is_list, columns.values())):
        return [dict(columns)]
    if len({len(column) for column in columns.values()}) > 1:
        raise InputError(f"{name}: the columns {', '.join(map(str, columns))} differ in length.")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _read_parquet(path: Path) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def records() -> Iterator[Any]:
        try:
            with path.open("rb") as file:
                for batch in pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False).iter_batches(4096):
                    yield from batch.to_pylist()
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path} cannot be read as Parquet: {first_line(error)}") from error

    return from_records(str(path), enumerate(records(), 1), "row")


def _read_workbook(path: Path, wanted: Collection[str]) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        sheets = {title: _sheet_rows(book, title) for title in book.sheet_names}
    except (CalamineError, OSError) as error:
        raise InputError(f"{path} cannot be read as a workbook: {first_line(error)}") from error
    sheets = {title: rows for title, rows in sheets.items() if rows} or {"": []}
    headed = (t for t, rows in sheets.items() if any(known_names(r, wanted) >= 2 for r in rows[:HEADER_SEARCH_ROWS]))
    chosen = next(headed, max(sheets, key=lambda title: len(sheets[title])))
    table = from_grid(str(path), enumerate(sheets[chosen], 1), "row", wanted)
    if others := [title for title in sheets if title != chosen]:
        table.notes.append(f"read sheet {chosen!r} alone; save {', '.join(map(repr, others))} as files to add them")
    return table


def _sheet_rows(book: Any, title: str) -> list[list[Any]]:
    """A cell merged down several rows, as one answer beside its questions is, belongs to each of them."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(title, load_merged_cells=True)
        merges = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # in an ods file
        sheet, merges = book.get_sheet_by_name(title, load_merged_cells=False), []
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, column), (bottom, _) in merges:
        for row in rows[top + 1 : bottom + 1]:
            if column < len(row) and any(cell != "" for cell in row):  # else it only makes the row above taller
                row[column] = rows[top][column]
    return rows
