"""From a table and its roles to `Examples`."""

import ast
import re
from array import array
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from textcontrast.data.examples import LINK, Examples, Kind, Reading, from_links
from textcontrast.data.names import is_missing, label_key, means_similar, to_number
from textcontrast.data.roles import Roles, Wanted, choose_roles, describe_roles
from textcontrast.data.table import MAX_TEXT_CHARACTERS, Table, as_text, as_texts, too_long
from textcontrast.errors import InputError, require_choice

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED})[\s,]*)*+\]")


class NoRowsError(InputError):
    pass


def read_columns(table: Table) -> tuple[list[int], list[Sequence[Any]]]:
    """The row numbers, and the cells column by column."""
    numbers, rows = [], []
    for number, cells in table.rows:
        numbers.append(number)
        rows.append(tuple(cells))  # the garbage collector stops tracking tuples of strings, but never lists
    if not rows:
        raise NoRowsError(f"{table.name} has no rows.")
    columns: list[Sequence[Any]] = list(zip_longest(*rows))
    return numbers, columns + [[None] * len(rows)] * (len(table.header) - len(columns))


def build_examples(table: Table, wanted: Wanted, similar: str | None, lenient: bool) -> Examples:
    numbers, columns = read_columns(table)
    roles = choose_roles(table, columns, wanted, lenient=lenient)
    reading = Reading(table.name, describe_roles(table, roles), table.unit, notes=table.notes)
    kind = _kind(roles)
    [first] = roles.get("anchor") or roles["text"]
    anchors = columns[first]
    partners = _texts_by_row(columns, roles["label" if kind == "classes" else "positive"])
    negatives = _texts_by_row(columns, roles.get("negative", []))
    judged = [as_text(cell) for index in roles.get("score", roles.get("label", [])) for cell in columns[index]]
    judged = judged if kind != "classes" else []
    # A file joined from several repeats its header.
    repeated = [row for row, cell in enumerate(anchors) if table.header and _repeats(table, columns, row, cell, first)]
    for row in repeated if judged else ():
        judged[row] = ""
    values = _values(kind, judged, similar, reading, lambda row: table.where(numbers[row]))

    texts: dict[str, int] = {}
    labels: dict[str, int] = {}
    flat = array("d")
    rows, headers = 0, set(repeated)
    for row, number in enumerate(numbers):
        own, others, opposites = as_texts(anchors[row]), partners(row), negatives(row)
        value = values.get(judged[row]) if judged else 1.0
        if row in headers or not own or not others or value is None:
            reason = "repeating the header" if row in headers else "with no text" if not own else None
            reason = reason or ("with no positive" if kind != "classes" and not others else "with no label or score")
            reading.skipped.setdefault(reason, []).append(number)
            continue
        if max(map(len, own + others + opposites)) > MAX_TEXT_CHARACTERS:
            raise too_long(table.where(number))
        for anchor in own:
            left = texts.setdefault(anchor, len(texts))
            for other in others:
                if kind == "classes":
                    flat.extend((left, labels.setdefault(label_key(other), len(labels)), value, rows))
                else:
                    flat.extend((left, texts.setdefault(other, len(texts)), value, rows))
            for other in opposites:
                flat.extend((left, texts.setdefault(other, len(texts)), 0, rows))
        rows += 1
    reading.skip_blank(table.blank, numbers[0], numbers[-1])
    if not rows:
        raise NoRowsError(f"{table.name} has no usable rows: {'; '.join(reading.lines())}.")
    links = np.empty(len(flat) // 4, LINK)
    for offset, name in enumerate(("left", "right", "value", "row")):
        links[name] = np.frombuffer(flat)[offset::4]
    return from_links(kind, list(texts), links, rows, reading, list(labels))


def _kind(roles: Roles) -> Kind:
    if "anchor" not in roles:
        return "classes"
    if "negative" in roles and ("score" in roles or "label" in roles):
        raise InputError("Negatives cannot be combined with a score or label. Leave one out of --columns.")
    return "scored_pairs" if "score" in roles else "labelled_pairs" if "label" in roles else "pairs"


def _repeats(table: Table, columns: list[Sequence[Any]], row: int, cell: Any, first: int) -> bool:
    if not isinstance(cell, str) or cell.strip(" \ufeff") != table.header[first]:
        return False
    return all(
        as_text(column[row]).lstrip("\ufeff") == name for column, name in zip(columns, table.header, strict=False)
    )


def _texts_by_row(columns: list[Sequence[Any]], indexes: list[int]) -> Callable[[int], list[str]]:
    chosen = [_with_lists(columns[index]) for index in indexes]
    if len(chosen) == 1:
        return lambda row: as_texts(chosen[0][row])
    return lambda row: [text for column in chosen for text in as_texts(column[row])]


def _with_lists(column: Sequence[Any]) -> Sequence[Any]:
    """Undo what a CSV file does to a column of lists: `['one', 'two']`, or from numpy `['one' 'two']`."""
    if not all(isinstance(cell, str | None) and (not cell or _LIST.fullmatch(cell.strip())) for cell in column):
        return column
    try:
        return [[ast.literal_eval(item) for item in re.findall(_QUOTED, cell or "")] for cell in column]
    except (SyntaxError, ValueError):
        return column


def _values(
    kind: Kind, cells: list[str], similar: str | None, reading: Reading, where: Callable[[int], str]
) -> dict[str, float]:
    """The number that each spelling of a score or label stands for. How they were read goes into the notes."""
    spellings = [cell for cell in dict.fromkeys(cells) if not is_missing(cell)]
    if not spellings:
        return {}
    values: dict[str, float] = {}
    if kind == "scored_pairs":
        for cell in spellings:
            if (number := to_number(cell)) is None:
                raise InputError(f"{where(cells.index(cell))}: the score {cell[:40]!r} is not a number. Mend it.")
            values[cell] = number
        require_choice("For scores, similar", similar, ("high", "low", None))
        span = f"{min(values.values()):g} to {max(values.values()):g}"
        reading.notes.append(f"scores run from {span}; {similar or 'high'} means similar")
        values = {cell: -number for cell, number in values.items()} if similar == "low" else values
        return values
    if {"-1", "0", "1"} <= set(map(label_key, spellings)):  # beside 0 and 1, -1 marks an unlabelled pair
        spellings = [cell for cell in spellings if label_key(cell) != "-1"]
    for cell in spellings:
        verdict = means_similar(label_key(cell)) if similar is None else label_key(cell) == label_key(similar)
        if verdict is None:
            raise InputError(
                f"{where(cells.index(cell))}: does the label {cell[:40]!r} mean similar or not? Mend it, or name the "
                "label that does with --similar. To ignore the column, give --columns ignore=COLUMN."
            )
        values[cell] = float(verdict)
    yes, no = (", ".join(cell for cell in values if values[cell] == side) or "none" for side in (1, 0))
    if similar is not None and not any(values.values()):
        raise InputError(f"{reading.source}: no label is {similar!r}, as --similar says. The labels are {no[:200]}.")
    reading.notes.append(f"similar: {yes}; dissimilar: {no[:200]}")
    return values
