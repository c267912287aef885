"""`evaluate`: several models and BM25 on one test set."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from textcontrast.console import log
from textcontrast.data.load import Reader, with_corpus
from textcontrast.data.roles import Columns
from textcontrast.errors import InputError, require_choice
from textcontrast.evaluation.comparison import Comparison
from textcontrast.evaluation.report import KEYWORD_BASELINE, PAGE_ENDINGS, Report
from textcontrast.evaluation.scorers import Embedder
from textcontrast.evaluation.tasks import make_task
from textcontrast.model import DEFAULT_MODEL
from textcontrast.model.checkpoint import ModelName
from textcontrast.model.encoder import Encoder, Precision, checkpoint_of
from textcontrast.search.fusion import MODES
from textcontrast.storage import check_target


def evaluate(
    data: Any,
    models: ModelName | Encoder | Sequence[ModelName | Encoder] = DEFAULT_MODEL,
    *,
    corpus: Any = None,
    mode: str = "semantic",
    report: str | os.PathLike[str] | None = None,
    columns: Columns = None,
    similar: str | int | None = None,
    encoding: str | None = None,
    precision: Precision = "float32",
    device: str | None = None,
    max_length: int | None = None,
    pooling: str | None = None,
    query_prompt: str | None = None,
    document_prompt: str | None = None,
    revision: str | None = None,
) -> Report:
    """Score models on `data`, or on its test split where it has one. The verdict sets the last against the first.

    `corpus` adds documents to search among; for labelled texts it is searched in their place.
    `mode="hybrid"` also scores each model fused with BM25. `report` names an HTML file to write.
    """
    if report is not None:
        check_target(report, PAGE_ENDINGS, overwrite=True, inputs=[data, corpus])
    reader = Reader(columns, similar, encoding)
    examples = reader.load(data)
    test = examples.for_testing
    if corpus is None and test is not examples and test.kind == "classes":
        corpus = examples
    require_choice("mode", mode, MODES)
    if mode == "hybrid" and test.judges_pairs:
        raise InputError(f"Hybrid mode is a way to search, and {test.kind} are scored without a search. Leave it out.")
    task = make_task(with_corpus(test, corpus, reader))
    models = [models] if isinstance(models, str | os.PathLike | Encoder) else list(models)
    if not models:
        raise InputError("Name at least one model to evaluate.")
    opening = {"revision": revision, "max_length": max_length, "pooling": pooling}
    opening |= {"query_prompt": query_prompt, "document_prompt": document_prompt}
    encoders = []
    for model in models:
        checkpoint = checkpoint_of(model, **opening)
        encoders.append(model if isinstance(model, Encoder) else Encoder.of(checkpoint, device, precision))
    embedders = dict(zip(_labels(encoders), map(Embedder, encoders), strict=True))
    training = None if test is examples else examples
    result = Comparison(task, embedders, training=training, hybrid=mode == "hybrid").report()
    if report is not None:
        log.info("The report is in %s", result.save(report))
    return result


def _labels(encoders: list[Encoder]) -> list[str]:
    """Short column titles that tell the models apart."""
    names = [Path(encoder.name).name + " int8" * (encoder.precision == "int8") for encoder in encoders]
    taken = [*names, KEYWORD_BASELINE]
    return [name if taken.count(name) == 1 else f"{name} ({place})" for place, name in enumerate(names, 1)]
