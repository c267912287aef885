"""Metadata filters, as SQL over the `fields` table."""

import json
import math
import re
import sqlite3
from collections.abc import Iterator, Mapping
from typing import Any

from textcontrast.errors import InputError

Where = Mapping[str, Any]

_COMPARISONS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}
_NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?")
_SELECT = "SELECT document FROM fields WHERE name = ?"
MAX_CONDITIONS = 50


def _comparable(value: Any) -> str | float:
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, str) or (isinstance(value, int | float) and math.isfinite(value) and abs(value) < 2**63):
        return value
    if isinstance(value, int):
        return str(value)
    raise InputError(f"A filter compares texts, numbers and booleans, not {value!r:.60}.")


def field_values(metadata: Mapping[str, Any]) -> Iterator[tuple[str, str | float]]:
    """What filters can match. Tables give numbers as text, so a number is findable both as text and as a number."""
    for name, value in metadata.items():
        for item in value if isinstance(value, list) else (value,):
            if isinstance(item, str | int | float):
                yield name, (item := _comparable(item))
                if not isinstance(item, str):
                    yield name, str(item)
                elif _NUMBER.fullmatch(item):
                    yield name, float(item)


def field_names(db: sqlite3.Connection) -> list[str]:
    """The first hundred. Each takes one look-up, where DISTINCT would read every value."""
    names = [name for (name,) in db.execute("SELECT name FROM fields ORDER BY name LIMIT 1")]
    while 0 < len(names) < 100:
        if not (row := db.execute("SELECT name FROM fields WHERE name > ? ORDER BY name", names[-1:]).fetchone()):
            break
        names.append(row[0])
    return names


def to_sql(where: Where) -> tuple[str, list[Any]]:
    """A query for the keys of the documents that meet every condition. Users' words are only ever parameters."""
    if not isinstance(where, Mapping) or len(where) > MAX_CONDITIONS:
        raise InputError(f'where must be a dict of at most {MAX_CONDITIONS} fields, as in {{"lang": "en"}}.')
    queries = []
    parameters: list[Any] = []
    for name, condition in where.items():
        if not isinstance(condition, Mapping):
            condition = {"in": condition if isinstance(condition, list | tuple | set) else [condition]}
        bounds, limits = [], []
        for word, value in condition.items():
            operator = _COMPARISONS.get(str(word).lstrip("$"), word)
            if word in ("in", "$in") and isinstance(value, list | tuple | set):
                queries.append(f"{_SELECT} AND value IN (SELECT value FROM json_each(?))")
                parameters += [str(name), json.dumps([_comparable(item) for item in value])]
            elif operator in _COMPARISONS.values():
                limits.append(_comparable(value))
                # SQLite sorts every number below every text, and a range must not cross from one to the other.
                bounds.append(f"value {operator} ? AND value {'>=' if isinstance(limits[-1], str) else '<'} ''")
            else:
                raise InputError(f"The filter on {name!r} has {word!r}; use a value, a list, or gt, gte, lt and lte.")
        if bounds or not condition:
            queries.append(" AND ".join([_SELECT, *bounds]))
            parameters += [str(name), *limits]
    return " INTERSECT ".join(queries), parameters


def parse_conditions(conditions: list[str]) -> dict[str, Any]:
    """From the command line's `lang=en` and `year>=2020`. Repeating `lang=` allows either value."""
    where: dict[str, Any] = {}
    for condition in conditions:
        match = re.fullmatch(r"\s*([^<>=!]+?)\s*(>=|<=|==|[<>=])\s*(.*?)\s*", condition, re.S)
        if not match:
            raise InputError(f"--where takes NAME=VALUE, or a comparison such as 'year>=2020', not {condition!r}.")
        name, operator, value = match.groups()
        if operator in ("=", "=="):
            decimal = [float(value)] if "." in value and _NUMBER.fullmatch(value) else []  # 9.50 is 9.5
            where.setdefault(name, {}).setdefault("in", []).extend([value, *decimal])
        else:
            where.setdefault(name, {})[operator] = float(value) if _NUMBER.fullmatch(value) else value
    return where
