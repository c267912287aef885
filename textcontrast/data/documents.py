"""Tables of plain documents, read as a stream."""

from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from textcontrast.console import log
from textcontrast.data.examples import Reading
from textcontrast.data.files import suffix_of, text_lines
from textcontrast.data.roles import Columns, choose_roles, describe_roles, parse_columns, wanted_names
from textcontrast.data.sources import is_path, open_splits, parts_of
from textcontrast.data.table import MAX_TEXT_CHARACTERS, Table, as_text, as_texts, known_names, too_long
from textcontrast.errors import InputError


class Document(NamedTuple):
    number: int  # its line or row
    id: str | None
    text: str


def read_documents(
    source: Any, columns: Columns = None, encoding: str | None = None, *, lenient: bool = False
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
            reading = Reading(table.name, describe_roles(table, roles), notes=table.notes)
            log.info("%s: %s", table.name, "; ".join(reading.lines()))
            parts = roles.get("title", []) + roles["text"]
            for number, cells in chain(head, table.rows):
                text = " ".join(text for index in parts if index < len(cells) for text in as_texts(cells[index]))
                if len(text) > MAX_TEXT_CHARACTERS:
                    raise too_long(table.where(number))
                ids = [as_text(cells[index]) if index < len(cells) else "" for index in roles.get("id", [])]
                yield Document(number, ids[0] if ids else None, text)


def _tables(source: Any, wanted: set[str], encoding: str | None) -> list[Table]:
    if is_path(source) and suffix_of(path := Path(source).expanduser()) == ".txt" and path.exists():
        # A text a line, unless it is a table with a header, as Excel's "Unicode text" is.
        lines = text_lines(path, encoding)
        first = next(lines, "")
        if not ("\t" in first and known_names(first.split("\t"), wanted)):
            rows = ((number, [line]) for number, line in enumerate(chain([first] if first else [], lines), 1))
            return [Table(str(source), [], rows, "line")]
    return list(open_splits(source, wanted, encoding).values())
