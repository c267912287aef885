"""What the loop trains on: steps of texts, each with a loss over their vectors."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, Protocol

from torch import Tensor

from textcontrast.model.tokens import Ids, Tokens
from textcontrast.training.batches import Batch, Batches
from textcontrast.training.inputs import Inputs
from textcontrast.training.objective import batch_loss
from textcontrast.training.recipe import Recipe


class Step(NamedTuple):
    tokens: Tokens
    rows: Ids
    loss_of: Callable[[Tensor], Tensor]


class Course(Protocol):
    title: str
    tokens: Tokens  # no step holds another word, or a longer text
    per_epoch: int
    scores: int  # how many a step's loss computes

    def epoch(self, number: int, skip: int = 0) -> Iterator[Step]: ...


def distance_from(targets: Tensor, vectors: Tensor) -> Tensor:
    """The loss of unit vectors that should equal these."""
    return (1 - (targets * vectors).sum(1)).mean()


class Contrast:
    """The recipe's loss on batches of the user's examples."""

    title = "Training"

    def __init__(self, inputs: Inputs, batches: Batches, recipe: Recipe) -> None:
        self._inputs, self._batches, self._recipe = inputs, batches, recipe
        self.tokens, self.per_epoch = inputs.tokens, batches.per_epoch
        first = next(batches.epoch(0))
        self.scores = len(first.anchors) * len(first.candidates) * (1 + len(recipe.dims))
        embedded = list(set(inputs.rows(first.anchors, first.candidates).tolist()))
        self.work = int(self.tokens.lengths[embedded].sum()) * self.per_epoch * recipe.epochs  # about this many tokens

    def epoch(self, number: int, skip: int = 0) -> Iterator[Step]:
        for batch in self._batches.epoch(number, skip):
            yield Step(self.tokens, self._inputs.rows(batch.anchors, batch.candidates), partial(self._loss, batch))

    def _loss(self, batch: Batch, vectors: Tensor) -> Tensor:
        """Matryoshka training (Kusupati et al. 2022) is the same loss on each prefix of the vectors."""
        sides = vectors.tensor_split([len(batch.anchors)])
        terms = [batch_loss(self._recipe, batch, *(s[:, :dim] for s in sides)) for dim in (None, *self._recipe.dims)]
        return sum(terms[1:], terms[0]) / len(terms)
