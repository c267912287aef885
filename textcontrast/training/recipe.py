"""The settings that decide what model comes out, and their defaults."""

import math
from dataclasses import dataclass, replace
from typing import Any

from textcontrast.data.examples import Examples
from textcontrast.errors import InputError, require_choice
from textcontrast.model.families import FAMILY_NAMES, family_of, layer_names

LOSSES = ("mnrl", "triplet", "contrastive", "cosent")
MOST_MINED = 200
_ALIASES = {"mnr": "mnrl", "multiple-negatives-ranking": "mnrl", "multiple-negatives": "mnrl"}
_DEFAULT_LOSS = {"labelled_pairs": "contrastive", "scored_pairs": "cosent"}
_DEFAULT_MARGIN = {"triplet": 0.2, "contrastive": 0.5}


@dataclass(frozen=True)
class Recipe:
    loss: str
    epochs: int
    batch_size: int
    learning_rate: float
    seed: int = 0
    scale: float = 20.0
    margin: float | None = None
    distance: str = "cosine"
    negatives: str | None = None  # which of an anchor's negatives count; None is all given ones, else semi-hard
    warmup: float = 0.1
    weight_decay: float = 0.01
    dropout: bool = False
    mine: int = 0
    dims: tuple[int, ...] = ()
    layers: int | None = None
    blend: float | None = None  # None lets validation choose
    max_drift: float | None = None  # None is the calibrated bound, for a base that needs one


def choose_recipe(examples: Examples, config: dict[str, Any], guarded: bool = True, **given: Any) -> Recipe:
    """The user's settings, checked, with a default for each that is None. `guarded` says that a blend is chosen."""
    dims = _parse_dims(given.pop("dims", None))
    # numpy's numbers, as a sweep gives them, could not be saved with the model.
    given = {name: v.item() if hasattr(v, "item") else v for name, v in given.items() if v is not None}
    loss = str(given.pop("loss", _DEFAULT_LOSS.get(examples.kind, "mnrl"))).lower().replace("_", "-")
    loss = _ALIASES.get(loss, loss)
    require_choice("loss", loss, LOSSES)
    _check_fit(loss, examples, given)
    for name, value in given.items():
        if name not in ("distance", "negatives") and not isinstance(value, int | float):
            raise InputError(f"{name} must be a number, not {value!r}.")
    defaults: dict[str, Any] = {
        "batch_size": min(128, max(16, 2 ** round(math.log2(max(1, _items(examples)) / 10)))),
        "epochs": min(6, max(1, round(math.sqrt(1e6 / _tokens(examples))))),
        "learning_rate": 1.0,  # it follows from the other two, once they are known to be sound
        "margin": _DEFAULT_MARGIN.get(loss),
    }
    recipe = Recipe(loss=loss, dims=dims, **defaults | given)
    _check_ranges(recipe, examples)
    _check_layers(recipe.layers, config)
    return (
        recipe if "learning_rate" in given else replace(recipe, learning_rate=_rate(recipe, examples, config, guarded))
    )


def _items(examples: Examples) -> int:
    return len(examples.links) if examples.judges_pairs else int((examples.links["value"] > 0).sum())


def _tokens(examples: Examples) -> float:
    """About how many an epoch reads, at four characters a token and 256 tokens a text."""
    links = examples.links[:: len(examples.links) // 1000 + 1]
    texts = examples.texts_at(links["left"]) + (examples.texts_at(links["right"]) if examples.kind != "classes" else [])
    return sum(min(256, 2 + len(text) / 4) for text in texts) * len(examples.links) / len(links)


def _rate(recipe: Recipe, examples: Examples, config: dict[str, Any], guarded: bool) -> float:
    """Bold, because the blend takes the excess back. A long run or a large model travels as far at a lower rate."""
    steps = recipe.epochs * math.ceil(max(1, _items(examples)) / recipe.batch_size)
    width = config.get("hidden_size") or config.get("dim") or config.get("d_model") or 768
    depth = config.get(layer_names(config)[1]) or 12
    rate = 5e-4 * math.sqrt(min(1, recipe.batch_size / 128, 64 / steps))
    rate *= min(1, 384 / width) ** 1.5 * min(1, 6 / depth) ** 0.5
    return float(f"{rate if guarded or recipe.blend or recipe.max_drift else rate / 3:.2g}")


def _parse_dims(dims: Any) -> tuple[int, ...]:
    parts = dims.replace(",", " ").split() if isinstance(dims, str) else dims if hasattr(dims, "__iter__") else [dims]
    sizes = [str(part) for part in parts if part is not None]
    if not all(size.isdecimal() and int(size) > 1 for size in sizes):
        raise InputError(f"dims must be vector sizes such as 256,128,64, not {dims!r}.")
    return tuple(sorted(set(map(int, sizes)), reverse=True))


def _check_fit(loss: str, examples: Examples, given: dict[str, Any]) -> None:
    if examples.kind == "scored_pairs" and loss != "cosent":
        raise InputError(f"{loss} loss needs pairs that are similar or not, and these have graded scores. Use cosent.")
    if loss == "cosent" and not examples.judges_pairs:
        raise InputError("cosent loss orders pairs by a score or a yes/no label, and these rows have none. Use mnrl.")
    if given.get("mine") and examples.judges_pairs and loss in ("contrastive", "cosent"):
        cure = "Give --loss mnrl too" if examples.kind == "labelled_pairs" else "Leave --mine out"
        raise InputError(f"{loss} loss scores the given pairs alone, and has no use for mined negatives. {cure}.")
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
    for name, least in (("epochs", 1), ("batch_size", smallest_batch), ("mine", 0)):
        value = getattr(recipe, name)
        if not (isinstance(value, int) and value >= least):
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if recipe.mine > MOST_MINED:
        raise InputError(f"At most {MOST_MINED} negatives are mined for a pair, not {recipe.mine}.")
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
            f"Try {_DEFAULT_MARGIN[recipe.loss]}."
        )


def _check_layers(layers: int | None, config: dict[str, Any]) -> None:
    if layers is None:
        return
    if not (family := family_of(config)):
        raise InputError(f"--layers takes a {FAMILY_NAMES} model, not {config.get('model_type')}.")
    if not (isinstance(layers, int) and 1 <= layers < len(family.layers)):
        raise InputError(f"layers must be a whole number below the model's own {len(family.layers)}, not {layers}.")
