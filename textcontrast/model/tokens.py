"""Texts to token ids, and token ids to blocks of similar length. Training and both engines share this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer as Backend
from tokenizers import normalizers

from textcontrast.errors import InputError, first_line
from textcontrast.model.checkpoint import Checkpoint

Ids = NDArray[np.int64]

_TEXTS_PER_CALL = 2048
_CHARACTERS_PER_TOKEN = 6  # a first guess at how much of a long text can matter
_SPARE_TOKENS = 8  # cutting a text can change its last few tokens


class Block(NamedTuple):
    """Texts that go through the network together, shortest first."""

    ids: Ids  # [texts, longest], padded on the right
    lengths: Ids
    unpooled: Ids  # leading tokens of each text that pooling leaves out


@dataclass
class Tokens:
    ids: NDArray[np.int32]  # all texts, end to end
    lengths: Ids
    unpooled: Ids
    truncated: int  # how many texts were cut
    padding: int

    def __post_init__(self) -> None:
        self._starts = np.cumsum(self.lengths) - self.lengths

    @classmethod
    def join(cls, parts: list["Tokens"]) -> "Tokens":
        ids, lengths, unpooled = (
            np.concatenate(a) for a in zip(*((p.ids, p.lengths, p.unpooled) for p in parts), strict=True)
        )
        return cls(ids, lengths, unpooled, sum(part.truncated for part in parts), parts[0].padding)

    def row(self, row: int) -> NDArray[np.int32]:
        return self.ids[self._starts[row] : self._starts[row] + self.lengths[row]]

    def block(self, rows: Ids) -> Block:
        lengths = self.lengths[rows]
        steps = np.arange(lengths.max())
        ids = self.ids.take(self._starts[rows, None] + steps, mode="clip").astype(np.int64)
        return Block(np.where(steps < lengths[:, None], ids, self.padding), lengths, self.unpooled[rows])


def plan_blocks(lengths: Ids, budget: int, padding: float) -> Iterator[Ids]:
    """Positions in `lengths`, shortest first, in blocks of one text or at most `budget` tokens.

    A block's longest text is at most `1 + padding` times its shortest.
    """
    order = np.argsort(lengths, kind="stable")
    ordered = lengths[order]
    ends = np.cumsum(ordered)
    start = 0
    while start < len(order):
        before = ends[start] - ordered[start]
        stop = int(np.searchsorted(ordered, ordered[start] * (1 + padding), "right"))
        room = ends[stop - 1] - before
        share = room / -(-room // budget)  # even blocks, with no small one left over
        even, full = np.searchsorted(ends, before + share) + 1, np.searchsorted(ends, before + budget, "right")
        stop = max(start + 1, min(stop, int(even), int(full)))
        yield order[start:stop]
        start = stop


class Tokenizer:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.backend = backend = load_backend(checkpoint)
        backend.no_padding()
        backend.no_truncation()
        if checkpoint.lower_case:
            backend.normalizer = normalizers.Sequence(list(filter(None, [normalizers.Lowercase(), backend.normalizer])))
        probe = backend.encode("a")
        body = [index for index, special in enumerate(probe.special_tokens_mask) if not special]
        self._opening, self._closing = probe.ids[: body[0]], probe.ids[body[-1] + 1 :]
        self.specials = len(self._opening) + len(self._closing)
        self.room = checkpoint.max_length - self.specials
        self._keep_end = checkpoint.tokenizer_config.get("truncation_side") == "left"
        self._padding = checkpoint.config.get("pad_token_id") or 0

    def __call__(self, texts: Sequence[str], prompt: str = "") -> Tokens:
        """Each text behind its prompt, cut to the model's length."""
        parts = []
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            bodies = self._beginnings([prompt + text for text in texts[start : start + _TEXTS_PER_CALL]])
            kept = [body[-self.room :] if self._keep_end else body[: self.room] for body in bodies]
            parts.append(self._pack(kept, prompt, sum(len(body) > self.room for body in bodies)))
        return parts[0] if len(parts) == 1 else Tokens.join(parts or [self._pack([], prompt, 0)])

    def windows(self, texts: Sequence[str], prompt: str = "") -> tuple[Tokens, Ids]:
        """Whole texts in even windows that fit, each behind the prompt, and the text that each window is from."""
        [lead] = self.split([prompt.rstrip()])
        room = max(1, self.room - len(lead))
        windows, owners = [], []
        for owner, body in enumerate(self.split([prompt + text for text in texts])):
            rest = len(body) - len(lead)
            count = max(1, -(-rest // room))
            edges = [len(lead) + rest * part // count for part in range(count + 1)]
            windows += [body[: len(lead)] + body[edges[part] : edges[part + 1]] for part in range(count)]
            owners += [owner] * count
        return self._pack([window[: self.room] for window in windows], prompt, 0), np.array(owners, np.int64)

    def split(self, texts: Sequence[str]) -> list[list[int]]:
        """All of each text's tokens, without the special ones."""
        # One lone surrogate would fail the whole batch.
        texts = [text if text.isascii() else text.encode(errors="replace").decode() for text in texts]
        if len(texts) == 1:  # spares a single query the thread pool
            return [self.backend.encode(texts[0], add_special_tokens=False).ids]
        return [encoding.ids for encoding in self.backend.encode_batch_fast(texts, add_special_tokens=False)]

    def standalone(self) -> Backend:
        """A copy that cuts and pads by itself."""
        backend = Backend.from_str(self.backend.to_str())
        backend.enable_truncation(self.checkpoint.max_length, direction="left" if self._keep_end else "right")
        backend.enable_padding(pad_id=self._padding, pad_token=backend.id_to_token(self._padding))
        return backend

    def _beginnings(self, texts: list[str]) -> list[list[int]]:
        """Enough of each text's tokens to fill the model, without reading a huge text to its end."""
        if self._keep_end:
            return self.split(texts)
        bodies: list[list[int]] = [[]] * len(texts)
        pending = list(range(len(texts)))
        enough = self.room + _SPARE_TOKENS
        characters = enough * _CHARACTERS_PER_TOKEN
        while pending:
            for index, body in zip(pending, self.split([_cut(texts[i], characters) for i in pending]), strict=True):
                bodies[index] = body
            pending = [index for index in pending if len(texts[index]) > characters and len(bodies[index]) < enough]
            characters *= 4
        return bodies

    def _pack(self, bodies: list[list[int]], prompt: str, truncated: int) -> Tokens:
        rows = [self._opening + body + self._closing or [self._padding] for body in bodies]
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        unpooled = 0 if self.checkpoint.pool_prompt or not prompt else len(self._opening + self.split([prompt])[0])
        ids = np.fromiter(chain.from_iterable(rows), np.int32)
        return Tokens(ids, lengths, np.minimum(unpooled, lengths - 1), truncated, self._padding)


def _cut(text: str, characters: int) -> str:
    """At a space if one is near, because half a word can give quite other tokens."""
    if len(text) <= characters:
        return text
    space = text.rfind(" ", max(0, characters - 200), characters)
    return text[: space if space > 0 else characters]


def load_backend(checkpoint: Checkpoint) -> Backend:
    """The pipeline that AutoTokenizer would build. It is slow to import, so tokenizer.json serves where equal."""
    file = checkpoint.folder / "tokenizer.json"
    try:
        if file.exists() and _is_as_declared(backend := Backend.from_file(str(file)), checkpoint):
            return backend
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(checkpoint.folder, local_files_only=True, trust_remote_code=False)
        return tokenizer.backend_tokenizer
    except Exception as error:  # the tokenizers library raises plain Exception
        raise InputError(f"{checkpoint.name}: its tokenizer cannot be loaded: {first_line(error)}") from error


def _is_as_declared(backend: Backend, checkpoint: Checkpoint) -> bool:
    declared = checkpoint.tokenizer_config
    kind = (
        declared.get("tokenizer_class")
        or checkpoint.config.get("tokenizer_class")
        or checkpoint.config.get("model_type")
    )
    kind = str(kind).lower().removesuffix("fast").removesuffix("tokenizer").replace("-", "")
    normalizer, splitter = backend.normalizer, backend.pre_tokenizer
    if kind in ("bert", "distilbert", "mpnet"):
        return (
            isinstance(normalizer, normalizers.BertNormalizer)
            and normalizer.lowercase == declared.get("do_lower_case", True)
            and normalizer.strip_accents == declared.get("strip_accents")
            and normalizer.handle_chinese_chars == declared.get("tokenize_chinese_chars", True)
        )
    if kind == "roberta":
        return getattr(splitter, "add_prefix_space", None) == declared.get("add_prefix_space", False)
    if kind == "xlmroberta":
        return isinstance(normalizer, normalizers.Precompiled) and "WhitespaceSplit" in str(splitter)
    return kind in ("pretrained", "tokenizersbackend")
