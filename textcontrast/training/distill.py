"""A shallower model that learns to give the tuned one's vectors."""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from textcontrast.model.network import Network
from textcontrast.model.tokens import Ids, Tokens
from textcontrast.training.course import Step, distance_from
from textcontrast.training.recipe import Recipe, rate_scale
from textcontrast.training.step import embed_rows

_BATCH_TEXTS = 32
_RATE = 3e-4
_AMPLE_STEPS = 400
_MOST_EPOCHS = 20
_SPLICED = 0.5
_SWAPPED = 0.1


def student_of(teacher: Network, layers: int) -> Network:
    student, depth = copy.deepcopy(teacher), teacher.checkpoint.layers or 0
    student.keep_layers([number * depth // layers for number in range(layers)])
    return student


class Imitation:
    """The user's texts, changed anew each time: a student that met only the originals would learn them by heart."""

    title = "Distilling"
    scores = 0

    def __init__(self, teacher: Network, tokens: Tokens, recipe: Recipe) -> None:
        self._teacher, self.tokens, self._seed = teacher, tokens, recipe.seed
        self.per_epoch = -(-len(tokens.lengths) // _BATCH_TEXTS)
        epochs = max(recipe.epochs, min(_MOST_EPOCHS, math.ceil(_AMPLE_STEPS / self.per_epoch)))
        self.recipe = replace(
            recipe, layers=None, epochs=epochs, learning_rate=_RATE * rate_scale(teacher.checkpoint.config)
        )

    def epoch(self, number: int, skip: int = 0) -> Iterator[Step]:
        order = np.random.default_rng([self._seed, number]).permutation(len(self.tokens.lengths))
        for step, rows in list(enumerate(np.array_split(order, self.per_epoch)))[skip:]:
            tokens = self._varied(rows, np.random.default_rng([self._seed, number, step]))
            yield Step(tokens, np.arange(len(rows)), partial(distance_from, embed_rows(self._teacher, tokens)))

    def _varied(self, rows: Ids, rng: np.random.Generator) -> Tokens:
        """Some texts end as another one does, and some words give way to random ones from the data."""
        texts = []
        for row in rows:
            text = self.tokens.row(row)
            if rng.random() < _SPLICED:
                other, cut = self.tokens.row(int(rng.integers(len(self.tokens.lengths)))), rng.random()
                text = np.r_[text[: max(1, int(cut * len(text)))], other[max(1, int(cut * len(other))) :]]
            swapped = rng.random(len(text)) < _SWAPPED
            swapped[[0, -1]] = False
            texts.append(np.where(swapped, rng.choice(self.tokens.ids, len(text)), text))
        lengths = np.array([len(text) for text in texts])
        unpooled = np.minimum(self.tokens.unpooled[rows], lengths - 1)
        return Tokens(np.concatenate(texts), lengths, unpooled, 0, self.tokens.padding)
