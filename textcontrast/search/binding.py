"""The tie between an index and the one model whose vectors it holds."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from textcontrast.errors import InputError
from textcontrast.model.checkpoint import ModelName, fingerprint, open_checkpoint
from textcontrast.model.encoder import Encoder

Binding = dict[str, Any]


def bind(encoder: Encoder, index: Path) -> Binding:
    """What an index stores to find this model again, and to know it when found."""
    checkpoint = encoder.checkpoint
    local = Path(checkpoint.name).expanduser().is_dir()
    near = os.path.relpath(checkpoint.root, index.parent) if checkpoint.root.drive == index.drive else checkpoint.root
    return {
        "name": checkpoint.name,
        "folders": [Path(near).as_posix(), str(checkpoint.root)] if local else [],
        "revision": None if local else checkpoint.root.name,  # the commit, which no later upload changes
        "precision": encoder.precision,
        "max_length": checkpoint.max_length,
        "pooling": list(checkpoint.pooling),
        "prompts": checkpoint.prompts,
        "fingerprint": encoder.fingerprint,
    }


def find_model(binding: Binding, index: Path, given: ModelName | Encoder | None, device: str | None) -> Encoder:
    """The model that the user points to, else the first that matches where it was last seen."""
    cure = f"To embed the index with another model, run: textcontrast index reembed {index.name} --model MODEL"
    if isinstance(given, Encoder):
        if (given.fingerprint, given.precision) == (binding["fingerprint"], binding["precision"]):
            return given
        raise InputError(f"{index} was made with {binding['name']}, and {given!r} gives other vectors. {cure}")
    folders = [folder for name in binding["folders"] if (folder := index.parent / name).is_dir()]
    candidates = [given] if given is not None else folders if binding["folders"] else [binding["name"]]
    for name in candidates:
        checkpoint = open_checkpoint(name, revision=binding["revision"] if name == binding["name"] else None)
        settings = {
            "max_length": binding["max_length"],
            "pooling": tuple(binding["pooling"]),
            "prompts": binding["prompts"],
        }
        if fingerprint(checkpoint := replace(checkpoint, **settings)) == binding["fingerprint"]:
            return Encoder.of(checkpoint, device, binding["precision"])
    problem = (
        f"{given} is another model" if given else "it has changed since" if candidates else "it is no longer there"
    )
    raise InputError(f"{index} was made with {binding['name']}, and {problem}. Point --model to that model. {cure}")
