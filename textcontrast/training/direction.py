"""A look at the labels before any time is spent on them."""

from textcontrast.data.examples import Examples
from textcontrast.errors import InputError
from textcontrast.evaluation.metrics import spearman
from textcontrast.evaluation.scorers import Embedder
from textcontrast.evaluation.tasks import PairTask
from textcontrast.model.encoder import Encoder


def check_direction(examples: Examples, base: Encoder) -> None:
    """Some sets use 0 for "similar", or give distances. Training on them as read would turn the model inside out."""
    if len(examples) < 20:
        return
    task = PairTask(examples.sample(200))
    chance = 2.5 / len(task.truth) ** 0.5
    if spearman(task.measure(task.score(Embedder(base))).per_item, task.truth) < -max(0.35, chance):
        turned, kept = ("0", "1") if examples.kind == "labelled_pairs" else ("low", "high")
        raise InputError(
            f"{examples.name}: the pairs marked as far apart are the most alike, so the marks look reversed. "
            f"Say which means similar, as in --similar {turned}; --similar {kept} keeps them as read."
        )
