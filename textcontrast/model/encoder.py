"""`Encoder`: texts in, vectors out."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property, partial
from threading import Lock
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from textcontrast.console import counted, log, progress
from textcontrast.data.parting import in_parts
from textcontrast.errors import InputError, require_choice
from textcontrast.machine import has_nvidia_driver
from textcontrast.model import DEFAULT_MODEL
from textcontrast.model.checkpoint import Checkpoint, ModelName, Role, fingerprint, open_checkpoint
from textcontrast.model.graph import SUPPORTED, can_build
from textcontrast.model.runtime import OnnxEngine
from textcontrast.model.tokens import Block, Tokenizer, Tokens, plan_blocks

Vectors = NDArray[np.float32]
Precision = Literal["float32", "int8"]
Long = Literal["cut", "mean"]

# Texts are tokenized and sorted by length this many at a time, which keeps memory flat.
_SLAB_TEXTS = 16_384
_SLAB_CHARACTERS = 8_000_000


class Engine(Protocol):
    workers: int
    block_tokens: int
    padding: float
    dimension: int

    def __call__(self, block: Block, alone: bool) -> np.ndarray:
        """`alone` says that no other block runs beside this one."""


class Encoder:
    """A text encoder from a folder or a Hugging Face Hub id. It can be shared by threads, and pickled."""

    def __init__(
        self,
        model: ModelName = DEFAULT_MODEL,
        *,
        precision: Precision = "float32",
        device: str | None = None,
        max_length: int | None = None,
        pooling: str | None = None,
        query_prompt: str | None = None,
        document_prompt: str | None = None,
        revision: str | None = None,
    ) -> None:
        checkpoint = open_checkpoint(
            model,
            revision=revision,
            max_length=max_length,
            pooling=pooling,
            query_prompt=query_prompt,
            document_prompt=document_prompt,
        )
        self.__setstate__((checkpoint, precision, device))

    @classmethod
    def of(cls, checkpoint: Checkpoint, device: str | None = None, precision: Precision = "float32") -> "Encoder":
        encoder = cls.__new__(cls)
        encoder.__setstate__((checkpoint, precision, device))
        return encoder

    def __getstate__(self) -> tuple[Any, ...]:
        # The stamp makes caches keyed on a pickle, as that of `datasets.map` is, notice a retrained model.
        return self.checkpoint, self.precision, self._device, self._stamp

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.checkpoint: Checkpoint = state[0]
        self.precision: Precision = state[1]
        self._device: str | None = state[2]
        self._stamp = _stamp(self.checkpoint)
        if state[3:] and state[3] != self._stamp:
            raise InputError(f"{self.name} has changed since this Encoder was pickled. Open it anew.")
        self.truncated = 0  # texts cut to `max_length` so far
        self._counting = Lock()
        self.tokenizer = Tokenizer(self.checkpoint)
        self._engine = _start_engine(self.checkpoint, self.precision, self._device)

    def __repr__(self) -> str:
        return f"Encoder({self.name!r}, precision={self.precision!r}, max_length={self.max_length})"

    @property
    def name(self) -> str:
        return self.checkpoint.name

    @property
    def max_length(self) -> int:
        return self.checkpoint.max_length

    @property
    def threshold(self) -> float | None:
        """For a model trained on labelled pairs, the similarity from which a pair counts as similar."""
        return self.checkpoint.facts.get("threshold")

    @property
    def dims(self) -> list[int]:
        """The shorter sizes that the model was trained for; `encode` takes one as `dim`."""
        return list(self.checkpoint.facts.get("training", {}).get("dims", ()))

    @property
    def dimension(self) -> int:
        return self._engine.dimension

    @cached_property
    def fingerprint(self) -> str:
        """Read from the model's files, so they must still be the ones that were loaded."""
        if not self.checkpoint.folder.is_dir() or _stamp(self.checkpoint) != self._stamp:
            raise InputError(f"{self.name} has changed since this Encoder was opened. Open it anew.")
        return fingerprint(self.checkpoint)

    def encode(
        self, texts: str | Iterable[str], role: Role = None, *, dim: int | None = None, long: Long = "cut"
    ) -> Vectors:
        """Vectors of unit length as [texts, dimension], in input order; one string gives [dimension].

        `role` applies the model's prompt, and `dim` keeps that many leading values. A text over `max_length`
        tokens is cut, or with `long="mean"` embedded in windows that are averaged.
        """
        if isinstance(texts, str):
            return self.encode([texts], role, dim=dim, long=long)[0]
        vectors, truncated = self.encode_counting(texts, role, dim=dim, long=long)
        with self._counting:
            first, self.truncated = not self.truncated, self.truncated + truncated
        if truncated and (first or len(vectors) >= 1000):  # a server's every query should not fill the log
            log.info(
                "%s cut to %d tokens; long='mean' reads all of a text", counted(truncated, "text"), self.max_length
            )
        return vectors

    def similarity(
        self, texts_a: str | Iterable[str], texts_b: str | Iterable[str], role_a: Role = None, role_b: Role = None
    ) -> Vectors:
        """The cosine matrix [texts_a, texts_b]; dot products for a model that declares them."""
        return np.atleast_2d(self.encode(texts_a, role_a)) @ np.atleast_2d(self.encode(texts_b, role_b)).T

    def encode_counting(
        self, texts: Iterable[str], role: Role, *, dim: int | None = None, long: Long = "cut", bar: Any = None
    ) -> tuple[Vectors, int]:
        """The vectors and how many different texts were cut, for callers that report it themselves."""
        require_choice("long", long, ("cut", "mean"))
        prompt = self.checkpoint.prompt(role)
        if dim is not None and not (isinstance(dim, int | np.integer) and 1 <= dim <= self.dimension):
            raise InputError(f"dim must be a whole number between 1 and {self.dimension}, not {dim!r}.")
        unique, places = _unique(texts)
        vectors = np.empty((len(unique), dim or self.dimension), np.float32)
        truncated = 0
        with ExitStack() as stack:
            if bar is None and len(unique) > 64:
                bar = stack.enter_context(progress("Embedding", len(places), "texts"))
            if bar is not None:
                bar.update(len(places) - len(unique))
            for slab in slabs(unique):
                if long == "cut":
                    tokens = self.tokenizer(unique[slab], prompt)
                    vectors[slab] = self._embed(tokens, bar, np.ones(len(tokens.lengths), np.int64))[:, :dim]
                else:
                    tokens, owners = self.tokenizer.windows(unique[slab], prompt)
                    opens = np.diff(owners, prepend=-1)
                    weights = (tokens.lengths / np.bincount(owners, tokens.lengths)[owners])[:, None]
                    weighted = self._embed(tokens, bar, opens)[:, :dim] * weights
                    vectors[slab] = np.add.reduceat(weighted, opens.nonzero()[0])
                truncated += tokens.truncated
        if self.checkpoint.unit_length and (dim or long == "mean"):
            unit(vectors, out=vectors)
        return vectors if len(unique) == len(places) else vectors[places], truncated

    def _embed(self, tokens: Tokens, bar: Any, counts: np.ndarray) -> Vectors:
        """`counts` says how far each row moves the bar."""
        engine = self._engine
        vectors = np.empty((len(tokens.lengths), self.dimension), np.float32)
        blocks = list(plan_blocks(tokens.lengths, engine.block_tokens, engine.padding))[::-1]
        alone = engine.workers == 1 or len(blocks) == 1

        def run(rows: np.ndarray) -> int:
            vectors[rows] = engine(tokens.block(rows), alone)
            return int(counts[rows].sum())

        with ExitStack() as stack:
            results: Iterable[int] = map(run, blocks)
            if not alone:
                pool = ThreadPoolExecutor(engine.workers)
                stack.callback(partial(pool.shutdown, cancel_futures=True))  # so that Ctrl-C acts at once
                results = pool.map(run, blocks)
            for count in results:
                if bar is not None:
                    bar.update(count)
        if not np.isfinite(vectors).all():
            raise InputError(f"{self.name} gives vectors that are not finite: its weights are damaged.")
        return vectors


def checkpoint_of(model: ModelName | Encoder, **settings: Any) -> Checkpoint:
    if not isinstance(model, Encoder):
        return open_checkpoint(model, **settings)
    if given := [name for name, value in settings.items() if value is not None]:
        raise InputError(f"{given[0]} cannot change an Encoder that is already open. Give it to Encoder() instead.")
    return model.checkpoint


def unit(vectors: Vectors, out: Vectors | None = None) -> Vectors:
    return np.divide(vectors, np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-12)[:, None], out=out)


def _stamp(checkpoint: Checkpoint) -> list[tuple[int, int]]:
    files = sorted(file for file in checkpoint.folder.iterdir() if file.suffix in (".safetensors", ".bin"))
    return [(file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def _start_engine(checkpoint: Checkpoint, precision: Precision, device: str | None) -> Engine:
    require_choice("precision", precision, ("float32", "int8"))
    if device is None and precision == "float32" and has_nvidia_driver():
        import torch

        device = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else None
    if device in (None, "cpu") and can_build(checkpoint):
        return OnnxEngine(checkpoint, int8=precision == "int8")
    if precision == "int8":
        raise InputError(f"int8 takes a CPU and {SUPPORTED}. Use float32 for {checkpoint.name}.")
    from textcontrast.model.network import TorchEngine

    return TorchEngine(checkpoint, device or "cpu")


def _unique(texts: Iterable[str]) -> tuple[list[str], list[int]]:
    if hasattr(texts, "columns") or hasattr(texts, "column_names") or isinstance(texts, dict):
        raise InputError(f"encode takes texts, not a whole {type(texts).__name__}. Pass one column of it.")
    if not isinstance(texts, Iterable):
        raise InputError(f"encode takes a string or an iterable of strings, not {texts!r:.40}.")
    numbers: dict[str, int] = {}
    places = []
    for position, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"The text at position {position} is {text!r:.40}, not a string. Remove or fill it.")
        places.append(numbers.setdefault(text, len(numbers)))
    return list(numbers), places


def slabs(texts: list[str]) -> Iterator[slice]:
    stop = 0
    for part in in_parts(texts, _SLAB_TEXTS, _SLAB_CHARACTERS):
        yield slice(stop, stop := stop + len(part))
