"""Long documents, split at natural boundaries to a model's length."""

import re
from bisect import bisect_left
from collections.abc import Sequence

from textcontrast.model.tokens import Tokenizer

Span = tuple[int, int]

# The best kind of boundary that lies in the later part of a full passage wins.
_BOUNDARIES = [re.compile(pattern) for pattern in (r"\n[ \t]*\n\s*", r"[.!?][\"')\]]?\s+|[。！？]", r"\n\s*", r"\s+")]
_SHORTEST_SHARE = 0.6
_SPARE_TOKENS = 2  # a passage by itself can take a token or two more than it did inside its document


def split_passages(texts: Sequence[str], tokenizer: Tokenizer) -> list[list[Span]]:
    """For each text, spans that join up to the whole of it."""
    room = max(1, tokenizer.room - len(tokenizer.split([tokenizer.checkpoint.prompt("document")])[0]))
    spans = [[(0, len(text))] for text in texts]
    doubtful = [index for index, text in enumerate(texts) if len(text.encode()) >= room]  # a token is a byte or more
    encodings = tokenizer.backend.encode_batch([texts[index] for index in doubtful], add_special_tokens=False)
    for index, encoding in zip(doubtful, encodings, strict=True):
        if len(encoding) > room:
            spans[index] = _spans(texts[index], [start for start, _ in encoding.offsets], max(1, room - _SPARE_TOKENS))
    return spans


def _spans(text: str, starts: list[int], room: int) -> list[Span]:
    cuts, token = [0], 0
    while len(starts) - token > room:
        earliest, latest = starts[token + int(room * _SHORTEST_SHARE)], starts[token + room]
        found = ([match.end() for match in boundary.finditer(text, earliest, latest)] for boundary in _BOUNDARIES)
        cuts.append(max(next(filter(None, found), [latest])[-1], cuts[-1] + 1))
        token = bisect_left(starts, cuts[-1])
    return [(start, stop) for start, stop in zip(cuts, [*cuts[1:], len(text)], strict=True) if start < stop]
