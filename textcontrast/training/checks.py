"""A look at the labels before any time is spent on them."""

from functools import partial

from textcontrast.data.examples import Examples
from textcontrast.errors import InputError
from textcontrast.evaluation.metrics import spearman
from textcontrast.evaluation.scorers import embed
from textcontrast.evaluation.tasks import PairTask
from textcontrast.model.encoder import Encoder


def check_direction(examples: Examples, base: Encoder) -> None:
    """Some sets use 0 for "similar". Training on them as read would turn the model inside out."""
    if len(examples) < 50:
        return
    task = PairTask(examples.sample(200))
    if spearman(task.measure(task.score(partial(embed, base))).per_item, task.truth) < -0.35:
        raise InputError(
            f"{examples.name}: the pairs marked dissimilar are far more alike than those marked similar, so the labels "
            "look reversed. Name the label of similar pairs, as in --similar 0; --similar 1 keeps them as read."
        )
