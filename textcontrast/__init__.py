"""Fine-tune a text encoder on your own texts, and see how much better it got."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from textcontrast.errors import InputError, TrainingError

if TYPE_CHECKING:
    from textcontrast.data.load import load_examples
    from textcontrast.evaluation.evaluate import evaluate
    from textcontrast.model.encoder import Encoder
    from textcontrast.search.index import Index
    from textcontrast.training.mine import mine
    from textcontrast.training.train import train

__version__ = "0.1.0"
__all__ = ["Encoder", "Index", "InputError", "TrainingError", "evaluate", "load_examples", "mine", "train"]

# Imported on first use, so that `import textcontrast` and `--help` are instant.
_HOMES = {
    "Encoder": "model.encoder",
    "Index": "search.index",
    "evaluate": "evaluation.evaluate",
    "load_examples": "data.load",
    "mine": "training.mine",
    "train": "training.train",
}


def __getattr__(name: str) -> Any:
    if name == "losses":
        return import_module("textcontrast.losses")
    if name in _HOMES:
        return getattr(import_module(f"textcontrast.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'textcontrast' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "losses"]
