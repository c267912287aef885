"""A stream of rows under a header, and how that header is found."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from statistics import median
from typing import Any

from textcontrast.data.names import plain, role_of, to_number
from textcontrast.errors import InputError

MAX_TEXT_CHARACTERS = 1_000_000
HEADER_SEARCH_ROWS = 50

Row = tuple[int, Sequence[Any]]  # its line or row number, and its cells


@dataclass
class Table:
    name: str
    header: list[str]  # empty when there is none
    rows: Iterator[Row]
    unit: str = "row"  # what the numbers in `rows` count
    notes: list[str] = field(default_factory=list)
    blank: list[int] = field(default_factory=list)  # empty rows passed over so far

    def where(self, number: int) -> str:
        return f"{self.name}, {self.unit} {number}"


def as_text(cell: Any) -> str:
    """A cell's text without surrounding space; empty for a missing value."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, Mapping):
        return " ".join(filter(None, (as_text(cell.get(key)) for key in ("title", "text"))))
    if isinstance(cell, bytes):
        return cell.decode(errors="replace").strip()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    text = str(cell)
    return "" if text in ("None", "nan", "<NA>", "NaT") else text


def is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0


def as_texts(cell: Any) -> list[str]:
    """The texts of a cell that may hold one, none or a list."""
    items = cell if not isinstance(cell, str) and is_list(cell) else (cell,)
    return [text for item in items if (text := as_text(item))]


def too_long(where: str) -> InputError:
    return InputError(f"{where}: a text is over the limit of {MAX_TEXT_CHARACTERS:,} characters. Split it up.")


def known_names(cells: Iterable[Any], wanted: Collection[str]) -> int:
    """How many different cells name a role, or a column that the user asked for."""
    return len({plain(c) for c in cells if isinstance(c, str) and len(c) < 100 and (role_of(c) or plain(c) in wanted)})


def from_records(name: str, records: Iterable[tuple[int, Any]], unit: str, wanted: Collection[str] = ()) -> Table:
    """A table of dicts, sequences or bare texts. With dicts, the header grows as new keys appear."""
    records = iter(records)
    first = next(records, None)
    if first is None:
        return Table(name, [], iter(()), unit)
    named = isinstance(first[1], Mapping)
    keys = list(first[1]) if named else []
    header = [str(key) for key in keys]

    def rows() -> Iterator[Row]:
        seen = set(keys)
        for number, record in chain([first], records):
            if record is None:
                yield number, ()
            elif isinstance(record, Mapping) != named:
                raise InputError(f"{name}, {unit} {number}: rows with and without column names are mixed.")
            elif not named:
                yield number, record if is_list(record) else (record,)
            else:
                if not seen.issuperset(record):
                    keys.extend(key for key in record if key not in seen)
                    seen.update(record)
                    header[:] = map(str, keys)
                yield number, [record.get(key) for key in keys]

    if not named and is_list(first[1]) and known_names(first[1], wanted) == len(first[1]) > 1:
        return Table(name, [as_text(cell) for cell in first[1]], islice(rows(), 1, None), unit)
    return Table(name, header, rows(), unit)


def from_grid(name: str, grid: Iterable[Row], unit: str, wanted: Collection[str] = ()) -> Table:
    """A table from a sheet of cells, which may have titles above its header, or no header."""
    blank: list[int] = []

    def filled_rows() -> Iterator[Row]:
        for row in grid:
            if any(map(as_text, row[1])):
                yield row
            else:
                blank.append(row[0])

    filled = filled_rows()
    head = list(islice(filled, HEADER_SEARCH_ROWS))
    start, has_header = _find_start([[as_text(cell) for cell in cells] for _, cells in head], wanted)
    header = [as_text(cell) for cell in head[start][1]] if has_header else []
    table = Table(name, header, chain(head[start + has_header :], filled), unit, blank=blank)
    if head and not has_header:
        table.notes.append(f"no header was found, so {unit} {head[start][0]} is data")
    if start:
        table.notes.append(f"what stands above {unit} {head[start][0]} was taken for a title")
    return table


def _find_start(rows: list[list[str]], wanted: Collection[str]) -> tuple[int, bool]:
    """The first row of the table proper, and whether it is a header."""
    if not rows:
        return 0, False
    for index, row in enumerate(rows):
        if known_names(row, wanted) >= 2:
            return index, True
    widths = [sum(map(bool, row)) for row in rows]
    start = next(index for index, width in enumerate(widths) if width > median(widths) / 2)
    first, body = rows[start], rows[start + 1 :]
    if not all(len(cell) <= 40 and len(cell.split()) <= 4 and not cell.endswith(("?", "!", "。")) for cell in first):
        return start, False
    columns = [[row[i] for row in body if i < len(row) and row[i]] for i in range(len(first))]
    recurs = any(name in column for name, column in zip(first, columns, strict=True))
    numbered = first == ["", *map(str, range(len(first) - 1))]  # as pandas heads columns that have no names
    if numbered or (known_names(first, wanted) and not recurs):
        return start, True
    if recurs or any(to_number(cell) is not None for cell in first):
        return start, False
    return start, any(_stands_out(name, column) for name, column in zip(first, columns, strict=True) if name and column)


def _stands_out(name: str, column: list[str]) -> bool:
    """Whether a cell is unlike those below it: a word above numbers, or above far longer texts."""
    if all(to_number(cell) is not None for cell in column):
        return True
    return len(name.split()) <= 2 and median(map(len, column)) > 2.5 * len(name)
