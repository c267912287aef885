"""Tables of plain documents, read as a stream."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from textcontrast.console import log
from textcontrast.data.examples import Reading
from textcontrast.data.files import suffix_of, text_lines
from textcontrast.data.roles import Columns, choose_roles, describe_roles, parse_columns, wanted_names
from textcontrast.data.sources import is_path, open_splits, parts_of
from textcontrast.data.table import MAX_TEXT_CHARACTERS, Table, as_text, as_texts, is_list, known_names, too_long
from textcontrast.errors import InputError


class Document(NamedTuple):
    number: int  # its line or row
    id: str | None
    text: str
    metadata: dict[str, Any]


def read_documents(
    source: Any, columns: Columns = None, encoding: str | None = None, *, lenient: bool = False, metadata: bool = False
) -> Iterator[Document]:
    """One document a row, with its title in front of its text. A row with an empty text is kept."""
    wanted = parse_columns(columns)
    for part in parts_of(source):
        for table in _tables(part, wanted_names(wanted), encoding):
            head = list(islice(table.rows, 1000))
            if not head:
                raise InputError(f"{table.name} has no rows.")
            sample = list(zip_longest(*(cells for _, cells in head)))
            roles = choose_roles(table, sample, wanted, documents=True, lenient=lenient)
            described = {
                "metadata" if metadata and r == "ignored" else r: c for r, c in describe_roles(table, roles).items()
            }
            reading = Reading(table.name, described, notes=table.notes)
            log.info("%s: %s", table.name, "; ".join(reading.lines()))
            parts = roles.get("title", []) + roles["text"]
            hidden = roles["text"] + roles.get("id", [])
            for number, cells in chain(head, table.rows):
                text = " ".join(text for index in parts if index < len(cells) for text in as_texts(cells[index]))
                if len(text) > MAX_TEXT_CHARACTERS:
                    raise too_long(table.where(number))
                ids = [as_text(cells[index]) if index < len(cells) else "" for index in roles.get("id", [])]
                yield Document(
                    number, ids[0] if ids else None, text, _metadata(table, cells, hidden) if metadata else {}
                )
            reading = Reading(table.name, {}, table.unit)
            reading.skip_blank(table.blank, head[0][0], number)
            if reading.skipped:
                log.info("%s: %s", table.name, reading.lines()[1])


def _metadata(table: Table, cells: Sequence[Any], hidden: list[int]) -> dict[str, Any]:
    named = (
        (name, cell) for index, (name, cell) in enumerate(zip(table.header, cells, strict=False)) if index not in hidden
    )
    values = {
        name: as_texts(cell) if is_list(cell) else cell if isinstance(cell, bool) else as_text(cell)
        for name, cell in named
    }
    return {name: value for name, value in values.items() if name and value != ""}


def is_text_table(path: Path, wanted: Collection[str], encoding: str | None) -> bool:
    """Whether a .txt file is a table with a header, as Excel's "Unicode text" is."""
    lines = list(islice(filter(str.strip, text_lines(path, encoding)), 5)) if suffix_of(path) == ".txt" else []
    known = known_names(lines[0].split("\t"), wanted) if lines and "\t" in lines[0] else 0
    return known > 1 or (known == 1 and len({line.count("\t") for line in lines}) == 1)


def _tables(source: Any, wanted: set[str], encoding: str | None) -> list[Table]:
    is_text = is_path(source) and suffix_of(path := Path(source).expanduser()) == ".txt" and path.exists()
    if is_text and not is_text_table(path, wanted, encoding):
        return [Table(str(source), [], ((n, [line]) for n, line in enumerate(text_lines(path, encoding), 1)), "line")]
    return list(open_splits(source, wanted, encoding).values())
