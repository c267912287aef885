"""Taking a stream in parts of bounded size, which keeps memory flat."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")


def in_parts(items: Iterable[T], most: int, characters: int, size: Callable[[Any], int] = len) -> Iterator[list[T]]:
    """A part ends at `most` items, or once their sizes reach `characters`."""
    part: list[T] = []
    total = 0
    for item in items:
        part.append(item)
        total += size(item)
        if len(part) == most or total >= characters:
            yield part
            part, total = [], 0
    if part:
        yield part
