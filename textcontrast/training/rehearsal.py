"""Keeping general ability: each step also asks for the base's vectors of a few strings of random words.

They have nothing to do with the user's data, so they hold the rest of the space in place while the task moves its part.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from torch import Tensor

from textcontrast.model.network import Network
from textcontrast.model.packed import to_device
from textcontrast.model.tokens import Tokenizer, Tokens
from textcontrast.training.course import Course, Step, distance_from
from textcontrast.training.recipe import USUAL_STEPS, Recipe
from textcontrast.training.step import embed_rows

_TEXTS_A_STEP = 16
_MOST_TEXTS = 4096
_MOST_WORDS = 25_000
# In proportion to how steep each loss is. The other two are as steep as their scale.
_WEIGHTS = {"triplet": 0.6, "contrastive": 0.2}
_WEIGHT_BY_SCALE = 0.3


class Rehearsal:
    def __init__(self, course: Course, base: Network, tokenizer: Tokenizer, recipe: Recipe) -> None:
        self._course, self._seed = course, recipe.seed
        self.title, self.per_epoch, self.scores = course.title, course.per_epoch, course.scores
        self._count = min(_TEXTS_A_STEP, recipe.batch_size // 2)
        steps = course.per_epoch * recipe.epochs
        # A long run has the steps to learn its task under a firmer hold; a short one would learn less.
        firmness = float(np.clip(np.sqrt(steps / USUAL_STEPS), 1, 3))
        self._weight = firmness * _WEIGHTS.get(recipe.loss, _WEIGHT_BY_SCALE * recipe.scale)
        texts = _random_texts(tokenizer, min(_MOST_TEXTS, self._count * steps), recipe.seed)
        tokens = tokenizer(texts, tokenizer.checkpoint.prompt("query"))
        self._targets, self.tokens = embed_rows(base, tokens), Tokens.join([course.tokens, tokens])

    def epoch(self, number: int, skip: int = 0) -> Iterator[Step]:
        for place, step in enumerate(self._course.epoch(number, skip), number * self.per_epoch + skip):
            chosen = (place * self._count + np.arange(self._count)) % len(self._targets)
            rows = np.r_[step.rows, len(self._course.tokens.lengths) + chosen]
            yield Step(self.tokens, rows, partial(self._loss, step, to_device(chosen, self._targets.device)))

    def _loss(self, step: Step, chosen: Tensor, vectors: Tensor) -> Tensor:
        own, rehearsed = vectors.tensor_split([len(step.rows)])
        return step.loss_of(own) + self._weight * distance_from(self._targets[chosen], rehearsed)


def _random_texts(tokenizer: Tokenizer, count: int, seed: int) -> list[str]:
    """A vocabulary lists its words by frequency, so drawing ranks by Zipf's law gives a natural mix."""
    backend, rng = tokenizer.backend, np.random.default_rng(seed)
    pieces = [(backend.id_to_token(n) or "").lstrip("▁Ġ") for n in range(min(_MOST_WORDS, backend.get_vocab_size()))]
    words = [piece for piece in pieces if len(piece) > 1 and piece.isalnum()] or pieces
    ranks = (len(words) ** rng.random(int(length)) for length in 4 * 9 ** rng.random(count))  # of 4 to 36 words
    return [" ".join(words[int(rank) - 1] for rank in text) for text in ranks]
