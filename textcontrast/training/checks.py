"""Settings that make no sense, each refused with its cure."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from textcontrast.data.examples import Examples
from textcontrast.errors import InputError, require_choice
from textcontrast.model.families import FAMILY_NAMES, family_of

if TYPE_CHECKING:
    from textcontrast.training.recipe import Recipe

MARGINS = {"triplet": 0.2, "contrastive": 0.5}  # the losses that have one, with its default
_MOST_MINED = 200


def check_mined(name: str, count: object, least: int) -> None:
    if not (type(count) is int and least <= count <= _MOST_MINED):
        raise InputError(f"{name} must be a whole number of at least {least} and at most {_MOST_MINED}, not {count!r}.")


def check_fit(loss: str, examples: Examples, given: dict[str, Any]) -> None:
    if examples.kind == "scored_pairs" and loss != "cosent":
        raise InputError(f"{loss} loss needs pairs that are similar or not, and these have graded scores. Use cosent.")
    if loss == "cosent" and not examples.judges_pairs:
        raise InputError("cosent loss orders pairs by a score or a yes/no label, and these rows have none. Use mnrl.")
    if given.get("mine") and examples.judges_pairs and loss in ("contrastive", "cosent"):
        cure = "Give --loss mnrl too" if examples.kind == "labelled_pairs" else "Leave --mine out"
        raise InputError(f"{loss} loss scores the given pairs alone, and has no use for mined negatives. {cure}.")
    if str(given.get("negatives")).isdigit():
        raise InputError(f"To add that many hard negatives to each pair, give --mine {given['negatives']}.")
    users = {
        "scale": ("mnrl", "cosent"),
        "margin": MARGINS,
        "distance": MARGINS,
        "negatives": ("triplet",),
    }
    for name, losses in users.items():
        if name in given and loss not in losses:
            raise InputError(f"{name} is a setting of {' and '.join(losses)} loss, not of {loss}. Give --loss too.")


def check_ranges(recipe: Recipe, examples: Examples) -> None:
    require_choice("distance", recipe.distance, ("cosine", "euclidean"))
    require_choice("negatives", recipe.negatives, ("all", "semi-hard", "hardest", None))
    smallest_batch = 3 if examples.kind == "classes" else 2
    for name, least in (("epochs", 1), ("batch_size", smallest_batch)):
        value = getattr(recipe, name)
        if not (type(value) is int and value >= least):
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    check_mined("mine", recipe.mine, 0)
    for name in ("learning_rate", "scale"):
        if not 0 < getattr(recipe, name) < math.inf:
            raise InputError(f"{name} must be above 0, not {getattr(recipe, name)}.")
    for name in ("warmup", "weight_decay"):
        if not 0 <= getattr(recipe, name) <= 1:
            raise InputError(f"{name} must be between 0 and 1, not {getattr(recipe, name)}.")
    for name in ("blend", "max_drift"):
        if (value := getattr(recipe, name)) is not None and not 0 < value <= 1:
            raise InputError(f"{name} must be above 0 and at most 1, not {value}.")
    if recipe.blend and recipe.max_drift:
        raise InputError("--blend fixes the blend, and --max-drift lets it be chosen. Give one of them.")
    if recipe.margin is not None and not 0 < recipe.margin < 2:
        raise InputError(
            f"A margin of {recipe.margin:g} cannot be reached: distances between unit vectors run from 0 to 2. "
            f"Try {MARGINS[recipe.loss]}."
        )


def check_layers(layers: int | None, config: dict[str, Any]) -> None:
    if layers is None:
        return
    if not (family := family_of(config)):
        raise InputError(f"--layers takes a {FAMILY_NAMES} model, not {config.get('model_type')}.")
    if not (type(layers) is int and 1 <= layers < len(family.layers)):
        raise InputError(f"layers must be a whole number below the model's own {len(family.layers)}, not {layers}.")
