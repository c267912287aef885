"""A model as one ONNX file and its tokenizer, for programs that have neither torch nor this package."""

import json
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from textcontrast.errors import InputError, require_choice
from textcontrast.model.checkpoint import FORMAT_VERSION, Checkpoint
from textcontrast.model.graph import SUPPORTED, Graph, can_build
from textcontrast.model.runtime import start_session
from textcontrast.model.tokens import Tokenizer
from textcontrast.storage import replacing

_FILES = ("model.onnx", "tokenizer.json", "export.json")
_LOWEST_COSINE = {"float32": 0.9999, "int8": 0.97}
_PROBES = ["Where is my parcel?", "Größe ändern, 你好", "The invoice was paid twice, so one payment goes back. " * 12]


def export(
    checkpoint: Checkpoint, out: str | os.PathLike[str], precision: str = "float32", overwrite: bool = False
) -> dict[str, Any]:
    """Returns what export.json holds. Nothing is written unless the file's vectors match the model's."""
    require_choice("precision", precision, _LOWEST_COSINE)
    folder = Path(out).expanduser()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out {out} is a file. Name a folder.")
    exported = (folder / "export.json").exists()
    if any((folder / name).exists() for name in _FILES) and not (overwrite and exported):
        raise InputError(f"--out {out} already holds a model. Name another folder{', or give --overwrite' * exported}.")
    if not can_build(checkpoint):
        raise InputError(f"{checkpoint.name} cannot be exported: that takes {SUPPORTED}.")
    if precision == "float32" and (checkpoint.folder / "model.safetensors").stat().st_size > 2e9:
        raise InputError(f"{checkpoint.name} is over the 2 GB that one ONNX file holds. Try --precision int8.")
    graph = Graph(checkpoint, precision == "int8", standalone=True)
    tokenizer = Tokenizer(checkpoint).standalone()
    encodings = tokenizer.encode_batch(_PROBES)
    feed = {"input_ids": [e.ids for e in encodings], "attention_mask": [e.attention_mask for e in encodings]}
    cosine = _lowest_cosine(checkpoint, start_session(graph, 1).run(None, feed)[0])
    if not cosine >= _LOWEST_COSINE[precision]:
        raise InputError(
            f"In {precision}, the export of {checkpoint.name} matches it at a cosine of only {cosine:.4f}."
        )
    facts = {
        "format_version": FORMAT_VERSION,
        "model": checkpoint.public_name,
        "precision": precision,
        "dimension": graph.dimension,
        "max_length": checkpoint.max_length,
        "prompts": checkpoint.prompts,
        "checked_cosine": round(cosine, 6),
    }
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        contents = (graph.model, tokenizer.to_str().encode(), json.dumps(facts, indent=2).encode())
        for name, content in zip(_FILES, contents, strict=True):
            stack.enter_context(replacing(folder / name)).write_bytes(content)
    return facts


def _lowest_cosine(checkpoint: Checkpoint, vectors: np.ndarray) -> float:
    """Against the stock forward pass in transformers, which shares no code with the graph."""
    import torch

    from textcontrast.model.network import Network

    network = Network(checkpoint, torch.device("cpu"))
    network.packed = None
    with torch.no_grad():
        expected = network(Tokenizer(checkpoint)(_PROBES).block(np.arange(len(_PROBES))))
    return float(torch.cosine_similarity(expected, torch.from_numpy(vectors)).min())
