"""What a column's content looks like."""

import random
import re
from collections.abc import Sequence
from itertools import islice, pairwise
from statistics import mean
from typing import Any

from textcontrast.data.names import is_missing, label_key, means_similar, plain, to_number
from textcontrast.data.table import as_texts

_SAMPLE_ROWS = 2000
_UNSPACED = "[\u0e00-\u0e7f\u3040-\u9fff]"
_CODE = r"[!-~]*[\d/@][!-~]*|[\d\s:./T+-]+"  # ids, links, addresses and dates
_BOOKKEEPING = r"|unnamed\d*|index(level\d+)?|idx|no|nr|row|.*id\d?|url|link|source|lang|language|split|date|author"


class Column:
    """Judged from a sample of its cells. `name` is empty in a table without a header."""

    def __init__(self, index: int, name: str, cells: Sequence[Any]) -> None:
        self.index, self.name, self.cells = index, name, cells
        self.sample = sample = _sample(cells)
        self.values = {label_key(text) for text in sample}
        # Scripts without spaces have about two characters to a word.
        self.words = mean([max(len(text.split()), len(re.findall(_UNSPACED, text)) / 2) for text in sample] or [0])

        numbers = [number for text in sample if (number := to_number(text)) is not None]
        self.numeric = len(numbers) > 0.9 * len(sample)
        self.fractional = self.numeric and not all(number.is_integer() for number in numbers)
        counts_rows = len(numbers) > 2 and all(a < b for a, b in pairwise(numbers))
        self.rating = self.fractional or (self.numeric and not counts_rows and max(map(abs, numbers)) <= 10)

        # A few stray values must not hide a label column: they are reported with their lines later.
        verdicts = [means_similar(label_key(text)) for text in sample if not is_missing(text)]
        mostly_known = verdicts.count(None) <= 0.1 * len(verdicts)
        self.yes_no = True in verdicts and False in verdicts and mostly_known and len(set(numbers)) <= 2

        variety = len(self.values) / max(1, len(sample))
        self.category = (self.words < 2 and variety <= 0.6) or (bool(name) and self.words <= 3 and variety <= 0.25)
        self.bookkeeping = bool(name and re.fullmatch(_BOOKKEEPING, plain(name)))
        codes = sum(bool(re.fullmatch(_CODE, text)) for text in sample)
        self.prose = not (self.numeric or self.category or self.bookkeeping) and codes < 0.9 * len(sample)

    def __str__(self) -> str:
        return self.name or str(self.index + 1)


def _sample(cells: Sequence[Any]) -> list[str]:
    """Drawn at random, since files are often sorted or alternate. A column that is rarely filled is searched."""
    rows = sorted(random.Random(0).sample(range(len(cells)), min(len(cells), _SAMPLE_ROWS)))
    drawn = [text[:200] for row in rows for text in as_texts(cells[row])[:1]]
    return drawn or list(islice((text[:200] for cell in cells for text in as_texts(cell)[:1]), 10))
