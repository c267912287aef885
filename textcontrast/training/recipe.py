"""The settings that decide what model comes out, and their defaults."""

import math
from dataclasses import dataclass, replace
from typing import Any

from textcontrast.data.examples import Examples
from textcontrast.errors import InputError, require_choice
from textcontrast.model.families import layer_names
from textcontrast.training import checks

LOSSES = ("mnrl", "triplet", "contrastive", "cosent")
USUAL_STEPS = 64  # the defaults are scaled for a run that is longer
_ALIASES = {"mnr": "mnrl", "multiple-negatives-ranking": "mnrl", "multiple-negatives": "mnrl"}
_DEFAULT_LOSS = {"labelled_pairs": "contrastive", "scored_pairs": "cosent"}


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


def choose_recipe(examples: Examples, config: dict[str, Any], held_out: bool = True, **given: Any) -> Recipe:
    """The user's settings, checked, with a default for each that is None."""
    dims = _parse_dims(given.pop("dims", None))
    # numpy's numbers, as a sweep gives them, could not be saved with the model.
    given = {name: v.item() if hasattr(v, "item") else v for name, v in given.items() if v is not None}
    loss = str(given.pop("loss", _DEFAULT_LOSS.get(examples.kind, "mnrl"))).lower().replace("_", "-")
    loss = _ALIASES.get(loss, loss)
    require_choice("loss", loss, LOSSES)
    checks.check_fit(loss, examples, given)
    for name, value in given.items():
        if name not in ("distance", "negatives") and not isinstance(value, int | float):
            raise InputError(f"{name} must be a number, not {value!r}.")
    passes = max(1, round(math.sqrt(1e6 / _tokens(examples))))
    defaults: dict[str, Any] = {
        "batch_size": min(128, max(16, 2 ** round(math.log2(max(1, _items(examples)) / 10)))),
        # A labelled text is anchor and positive at once, which halves what an epoch costs.
        "epochs": min(6, 2 * passes) if examples.kind == "classes" else min(4, passes),
        "learning_rate": 1.0,  # it follows from the other two, once they are known to be sound
        "margin": checks.MARGINS.get(loss),
    }
    recipe = Recipe(loss=loss, dims=dims, **defaults | given)
    checks.check_ranges(recipe, examples)
    checks.check_layers(recipe.layers, config)
    return (
        recipe if "learning_rate" in given else replace(recipe, learning_rate=_rate(recipe, examples, config, held_out))
    )


def _items(examples: Examples) -> int:
    return len(examples.links) if examples.judges_pairs else len(examples.positive_links)


def _tokens(examples: Examples) -> float:
    """About how many an epoch reads, at four characters a token and 256 tokens a text."""
    links = examples.links[:: len(examples.links) // 1000 + 1]
    texts = examples.texts_at(links["left"]) + (examples.texts_at(links["right"]) if examples.kind != "classes" else [])
    return sum(min(256, 2 + len(text) / 4) for text in texts) * len(examples.links) / len(links)


def _rate(recipe: Recipe, examples: Examples, config: dict[str, Any], held_out: bool) -> float:
    """Bold where a blend will be chosen, which takes the excess back. A longer run travels as far at a lower rate."""
    steps = recipe.epochs * math.ceil(max(1, _items(examples)) / recipe.batch_size)
    rate = 5e-4 * math.sqrt(min(1, recipe.batch_size / 128, USUAL_STEPS / steps)) * rate_scale(config)
    chosen = recipe.blend is None and (held_out or (recipe.max_drift or 1) < 1)
    return float(f"{rate if chosen else rate / 3:.2g}")


def rate_scale(config: dict[str, Any]) -> float:
    """1 for a model of MiniLM's size, and less for a wider or deeper one."""
    width = config.get("hidden_size") or config.get("dim") or config.get("d_model") or 768
    return float(min(1, 384 / width) ** 1.5 * min(1, 6 / (config.get(layer_names(config)[1]) or 12)) ** 0.5)


def _parse_dims(dims: Any) -> tuple[int, ...]:
    parts = dims.replace(",", " ").split() if isinstance(dims, str) else dims if hasattr(dims, "__iter__") else [dims]
    sizes = [str(part) for part in parts if part is not None]
    if not all(size.isdecimal() and int(size) > 1 for size in sizes):
        raise InputError(f"dims must be vector sizes such as 256,128,64, not {dims!r}.")
    return tuple(sorted(set(map(int, sizes)), reverse=True))
