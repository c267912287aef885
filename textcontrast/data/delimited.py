"""CSV, TSV and their relatives."""

import csv
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice

from textcontrast.data.table import HEADER_SEARCH_ROWS, MAX_TEXT_CHARACTERS, Row, Table, as_text, from_grid, known_names
from textcontrast.errors import InputError

SEPARATORS = "\t;,|"
_ONE_COLUMN = "\x1f"


def read_delimited(name: str, lines: Iterator[str], wanted: Collection[str]) -> Table:
    # Room for a text past our own limit, which is then refused with its line number.
    csv.field_size_limit(max(csv.field_size_limit(), 16 * MAX_TEXT_CHARACTERS))
    head = list(islice(lines, 2 * HEADER_SEARCH_ROWS))
    separator = _separator([line[:5000] for line in head if line.strip()], wanted)
    table = from_grid(name, _records(chain(head, lines), separator), "line", wanted)
    table.rows = _within_width(table, table.rows, separator)
    return table


def _separator(lines: list[str], wanted: Collection[str]) -> str:
    """The one that splits some line into column names; without such a line, the one that fits the content."""
    for line in lines:
        for separator in SEPARATORS:
            if known_names(line.split(separator), wanted) >= 2:
                return separator
    if not lines:
        return ","
    if sum("\t" in line.strip() for line in lines) > len(lines) / 2:
        return "\t"
    in_first = [separator for separator in SEPARATORS if separator in lines[0]]
    if len(in_first) == 1 and known_names(lines[0].split(in_first[0]), wanted):
        return in_first[0]
    if not in_first and known_names([lines[0].strip()], wanted):
        return _ONE_COLUMN

    import clevercsv

    dialect = clevercsv.Detector().detect("".join(lines)[:30_000].replace("\0", ""), delimiters=SEPARATORS)
    return dialect.delimiter if dialect and dialect.delimiter else _ONE_COLUMN


def _records(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Rows by the CSV rules, except that a quote which only belongs to the text never swallows the next rows."""
    numbered = enumerate(lines, 1)
    pending: deque[tuple[int, str]] = deque()
    narrowest = 0

    def continued(taken: list[tuple[int, str]]) -> Iterator[str]:
        yield taken[0][1]
        while following := pending.popleft() if pending else next(numbered, None):
            taken.append(following)
            yield following[1]

    while current := pending.popleft() if pending else next(numbered, None):
        number, line = current
        cells: list[str] | None = None
        # Markdown's rule under a header, and the fence that closes a table copied from a chat.
        if (separator == "|" and not line.strip("|-: \n")) or line.strip() == "```":
            continue
        if '"' in line:
            taken = [current]
            try:
                cells = next(csv.reader(continued(taken), delimiter=separator, skipinitialspace=True, strict=True))
            except csv.Error:
                cells = None
            # Texts hardly ever hold tabs, so lines that each have a whole row's tabs are whole rows.
            if cells and separator == "\t" and (len(taken) > 1 or len(cells) < narrowest):
                cells = None if all(text.count("\t") + 1 >= max(narrowest, 2) for _, text in taken) else cells
            if cells is None:
                pending.extendleft(reversed(taken[1:]))
        if cells is None:
            cells = line.rstrip("\n").split(separator)
        if len(cells) > 1 and not 0 < narrowest <= len(cells):
            narrowest = len(cells)
        yield number, cells


def _within_width(table: Table, rows: Iterator[Row], separator: str) -> Iterator[Row]:
    """Stop at a row with too many cells: an unquoted separator has cut one of its texts in two."""
    head = list(islice(rows, HEADER_SEARCH_ROWS))
    widths = [len(cells) for _, cells in head]
    width = len(table.header) or max(sorted(set(widths)), key=widths.count, default=0)
    noted = False
    for number, cells in chain(head, rows):
        if len(cells) > width and any(map(as_text, cells[width:])):
            if table.header or separator != "\t":
                raise InputError(
                    f"{table.where(number)}: {len(cells)} cells where the table has {width} columns. "
                    f"Put double quotes around a text that holds {separator!r}."
                )
            if not noted:
                table.notes.append(f"cells past column {width} are ignored (first on line {number})")
                noted = True
        yield number, cells[:width]
