"""The settings that decide what model comes out, and their defaults."""

import math
from dataclasses import dataclass
from typing import Any

from textcontrast.data.examples import Examples
from textcontrast.errors import InputError, require_choice

LOSSES = ("mnrl", "triplet", "contrastive", "cosent")
_ALIASES = {"mnr": "mnrl", "multiple-negatives-ranking": "mnrl", "multiple-negatives": "mnrl"}
_DEFAULT_LOSS = {"labelled_pairs": "contrastive", "scored_pairs": "cosent"}
_DEFAULT_MARGIN = {"triplet": 0.2, "contrastive": 0.5}


@dataclass(frozen=True)
class Recipe:
    loss: str
    epochs: int
    batch_size: int
    learning_rate: float
    seed: int
    scale: float
    margin: float | None
    distance: str
    negatives: str | None  # which of an anchor's negatives count; None is all given ones, else semi-hard
    warmup: float
    weight_decay: float


def choose_recipe(examples: Examples, config: dict[str, Any], **given: Any) -> Recipe:
    """The user's settings, checked, with a default for each that is None."""
    # numpy's numbers, as a sweep gives them, could not be saved with the model.
    given = {name: v.item() if hasattr(v, "item") else v for name, v in given.items() if v is not None}
    loss = str(given.pop("loss", _DEFAULT_LOSS.get(examples.kind, "mnrl"))).lower().replace("_", "-")
    loss = _ALIASES.get(loss, loss)
    require_choice("loss", loss, LOSSES)
    _check_fit(loss, examples, given)
    for name, value in given.items():
        if name not in ("distance", "negatives") and not isinstance(value, int | float):
            raise InputError(f"{name} must be a number, not {value!r}.")
    batch_size = 64 if len(examples) >= 2000 else 32
    steps = max(1, len(examples) // max(1, given.get("batch_size", batch_size)))
    width = config.get("hidden_size") or config.get("dim") or config.get("d_model") or 768
    defaults: dict[str, Any] = {
        "batch_size": batch_size,
        "epochs": min(4, math.ceil(60 / steps)),
        "learning_rate": float(f"{1e-4 * min(1, 384 / width) ** 1.5:.1g}"),
        "scale": 20.0,
        "margin": _DEFAULT_MARGIN.get(loss),
        "distance": "cosine",
        "negatives": None,
    }
    recipe = Recipe(loss=loss, **defaults | given)
    _check_ranges(recipe, examples)
    return recipe


def _check_fit(loss: str, examples: Examples, given: dict[str, Any]) -> None:
    if examples.kind == "scored_pairs" and loss != "cosent":
        raise InputError(f"{loss} loss needs pairs that are similar or not, and these have graded scores. Use cosent.")
    if loss == "cosent" and not examples.judges_pairs:
        raise InputError("cosent loss orders pairs by a score or a yes/no label, and these rows have none. Use mnrl.")
    users = {
        "scale": ("mnrl", "cosent"),
        "margin": _DEFAULT_MARGIN,
        "distance": _DEFAULT_MARGIN,
        "negatives": ("triplet",),
    }
    for name, losses in users.items():
        if name in given and loss not in losses:
            raise InputError(f"{name} is a setting of {' and '.join(losses)} loss, not of {loss}. Give --loss too.")


def _check_ranges(recipe: Recipe, examples: Examples) -> None:
    require_choice("distance", recipe.distance, ("cosine", "euclidean"))
    require_choice("negatives", recipe.negatives, ("all", "semi-hard", "hardest", None))
    smallest_batch = 3 if examples.kind == "classes" else 2
    for name, least in (("epochs", 1), ("batch_size", smallest_batch)):
        value = getattr(recipe, name)
        if not (isinstance(value, int) and value >= least):
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    for name in ("learning_rate", "scale"):
        if not 0 < getattr(recipe, name) < math.inf:
            raise InputError(f"{name} must be above 0, not {getattr(recipe, name)}.")
    for name in ("warmup", "weight_decay"):
        if not 0 <= getattr(recipe, name) <= 1:
            raise InputError(f"{name} must be between 0 and 1, not {getattr(recipe, name)}.")
    if recipe.margin is not None and not 0 < recipe.margin < 2:
        raise InputError(
            f"A margin of {recipe.margin:g} cannot be reached: distances between unit vectors run from 0 to 2. "
            f"Try {_DEFAULT_MARGIN[recipe.loss]}."
        )
