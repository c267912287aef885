"""`evaluate`: several models and BM25 on one test set."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from textcontrast.console import log
from textcontrast.data.documents import read_documents
from textcontrast.data.examples import Examples, concatenate, with_documents
from textcontrast.data.load import Reader
from textcontrast.data.roles import Columns
from textcontrast.errors import InputError, require_choice
from textcontrast.evaluation.comparison import Comparison
from textcontrast.evaluation.report import PAGE_ENDINGS, Report
from textcontrast.evaluation.scorers import Embedder
from textcontrast.evaluation.tasks import make_task
from textcontrast.model import DEFAULT_MODEL
from textcontrast.model.checkpoint import ModelName
from textcontrast.model.encoder import Encoder, Precision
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
    require_choice("mode", mode, ("semantic", "hybrid"))
    if mode == "hybrid" and test.judges_pairs:
        raise InputError(f"Hybrid mode is a way to search, and {test.kind} are scored without a search. Leave it out.")
    task = make_task(with_corpus(test, corpus, reader))
    models = [models] if isinstance(models, str | os.PathLike | Encoder) else list(models)
    if not models:
        raise InputError("Name at least one model to evaluate.")
    load = partial(
        Encoder,
        precision=precision,
        device=device,
        max_length=max_length,
        pooling=pooling,
        query_prompt=query_prompt,
        document_prompt=document_prompt,
        revision=revision,
    )
    encoders = [model if isinstance(model, Encoder) else load(model) for model in models]
    embedders = dict(zip(_labels(encoders), map(Embedder, encoders), strict=True))
    training = None if test is examples else examples
    result = Comparison(task, embedders, training=training, hybrid=mode == "hybrid").report()
    if report is not None:
        log.info("The report is in %s", result.save(report))
    return result


def with_corpus(test: Examples, corpus: Any, reader: Reader) -> Examples:
    if corpus is None:
        return test
    if test.judges_pairs:
        raise InputError(f"{test.name} holds {test.kind}, which are scored without a search. Leave --corpus out.")
    if test.kind == "classes":
        labelled = reader.load(corpus, lenient=True)
        joined = concatenate([labelled, test])
        queries = joined.links["left"][len(labelled.links) :][np.isin(test.links["left"], test.queries)]
        return replace(joined, queries=queries, documents=labelled.queries, readings=test.readings)
    if isinstance(corpus, Examples):
        return with_documents(test, corpus.texts_at(corpus.documents))
    documents = read_documents(corpus, reader.wanted, reader.encoding, lenient=True)
    return with_documents(test, [document.text for document in documents if document.text])


def _labels(encoders: list[Encoder]) -> list[str]:
    """Short column titles that tell the models apart."""
    names = [Path(encoder.name).name + " int8" * (encoder.precision == "int8") for encoder in encoders]
    return [name if names.count(name) == 1 else f"{name} ({place})" for place, name in enumerate(names, 1)]
