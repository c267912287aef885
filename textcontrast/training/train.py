"""`train`: from a user's data to a saved model and a verdict."""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textcontrast.console import log
from textcontrast.data.examples import Examples
from textcontrast.data.load import Reader
from textcontrast.data.roles import Columns
from textcontrast.data.split import SplitBy
from textcontrast.errors import InputError, require_choice
from textcontrast.evaluation.comparison import Comparison
from textcontrast.evaluation.details import audit
from textcontrast.evaluation.leaks import record_anchors
from textcontrast.evaluation.report import Report
from textcontrast.evaluation.scorers import Embedder
from textcontrast.evaluation.tasks import PairTask, Task, make_task
from textcontrast.machine import parse_size, process_count, process_rank
from textcontrast.model import DEFAULT_MODEL
from textcontrast.model.checkpoint import ModelName, write_facts
from textcontrast.model.encoder import Encoder, checkpoint_of
from textcontrast.model.graph import can_build
from textcontrast.storage import write_json
from textcontrast.training.batches import Batches
from textcontrast.training.direction import check_direction
from textcontrast.training.output import Output
from textcontrast.training.parts import Parts, divide
from textcontrast.training.recipe import choose_recipe

if TYPE_CHECKING:
    from textcontrast.training.history import Callback


@dataclass(repr=False)
class Run:
    out: Path
    report: Report
    history: list[dict[str, Any]]
    device: str | None = None

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.out, device=self.device)

    def __repr__(self) -> str:
        return f"Run(out={str(self.out)!r}, verdict={self.report.verdict!r})"


def train(
    data: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    model: ModelName | Encoder = DEFAULT_MODEL,
    test: Any = None,
    corpus: Any = None,
    holdout: float | None = None,
    split_by: SplitBy = "anchors",
    columns: Columns = None,
    similar: str | int | None = None,
    encoding: str | None = None,
    loss: str | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    mine: int = 0,
    dims: str | Sequence[int] | None = None,
    layers: int | None = None,
    blend: float | None = None,
    max_drift: float | None = None,
    scale: float | None = None,
    margin: float | None = None,
    distance: str | None = None,
    negatives: str | None = None,
    warmup: float = 0.1,
    weight_decay: float = 0.01,
    dropout: bool = False,
    max_length: int | None = None,
    pooling: str | None = None,
    query_prompt: str | None = None,
    document_prompt: str | None = None,
    revision: str | None = None,
    device: str | None = None,
    precision: str = "auto",
    memory: str | int | None = None,
    overwrite: bool = False,
    resume: bool = False,
    checkpoint_minutes: float = 5.0,
    callback: Callback | None = None,
) -> Run:
    """Fine-tune `model` on `data`, save it in `out`, and score base, tuned and BM25 on held-out data.

    Each keyword is the same-named flag of `textcontrast train`, whose `--help` explains it. `callback` receives
    each step's `step`, `epoch`, `loss` and `learning_rate`. Without `out`, a temporary folder is used.
    """
    require_choice("precision", precision, ("auto", "float32", "bfloat16", "float16"))
    first = process_rank() == 0
    with ExitStack() as stack:
        if not first:  # one process speaks for all
            stack.callback(log.setLevel, log.level)
            log.setLevel(logging.ERROR)
        if out is None and process_count() > 1:
            raise InputError("Training with several processes needs `out`.")
        output = Output(Path(tempfile.mkdtemp(prefix="textcontrast-")) / "model" if out is None else out, overwrite)
        if first:
            output.check()
        limit = parse_size(memory)
        parts = divide(Reader(columns, similar, encoding), data, test, corpus, holdout, split_by, seed, blend is None)
        task = make_task(parts.test) if parts.test else None
        opening = {"revision": revision, "max_length": max_length, "pooling": pooling}
        base = checkpoint_of(model, **opening, query_prompt=query_prompt, document_prompt=document_prompt)
        recipe = choose_recipe(
            parts.train,
            base.config,
            parts.held_out,
            loss=loss,
            epochs=epochs,
            batch_size=batch_size,
            learning_rate=learning_rate,
            seed=seed,
            mine=mine,
            dims=dims,
            layers=layers,
            blend=blend,
            max_drift=max_drift,
            scale=scale,
            margin=margin,
            distance=distance,
            negatives=negatives,
            warmup=warmup,
            weight_decay=weight_decay,
            dropout=dropout,
        )
        batches = Batches(parts.train, recipe)
        if parts.train.judges_pairs and similar is None:
            check_direction(parts.train, Encoder.of(base, device))
        if first:
            stack.enter_context(output.claimed())

        from textcontrast.training.tune import Execution, tune  # torch takes seconds, so bad input fails before it

        execution = Execution(device, precision, limit, resume, checkpoint_minutes, callback)
        training, history = tune(base, parts, batches, recipe, execution, output)
        if not first:
            return Run(output.folder, Report(summary="The first process has the report."), history, device)

        facts: dict[str, Any] = {"training": training | {"overlap_removed": parts.overlap}}
        if calibration := _calibration(parts):
            scores = calibration.score(Embedder(Encoder(output.staging, device=device)))
            facts["threshold"] = calibration.threshold(scores)
        before = Encoder.of(base, device) if task else None  # opened now, as the tuned model may be about to replace it
        write_facts(output.staging, base, facts)
        output.publish()
        record_anchors(output.folder, parts.train)
        log.info("Saved the model in %s", output.name)

        report = _judge(task, before, parts.train, calibration, output, device) if task and before else Report()
        report.training, report.history = facts["training"], history
        write_json(output.run / "report.json", report.to_dict())
        log.info("The report is in %s", report.save(output.run / "report.html"))
        return Run(output.folder, report, history, device)


def _judge(
    task: Task, base: Encoder, trained: Examples, calibration: PairTask | None, output: Output, device: str | None
) -> Report:
    tuned, variants = Embedder(Encoder(output.name, device=device)), {}
    if output.teacher.exists():
        variants["tuned, all layers"] = Embedder(Encoder(output.teacher, device=device))
        if can_build(tuned.encoder.checkpoint):
            variants["tuned, int8"] = Embedder(Encoder(output.name, precision="int8"))
    calibration = calibration if isinstance(task, PairTask) else None
    report = Comparison(task, {"base": Embedder(base), "tuned": tuned}, calibration, trained, variants).report()
    report.details["doubtful_in_training"] = audit(trained, "tuned", tuned)
    return report


def _calibration(parts: Parts) -> PairTask | None:
    """The pairs that a threshold is chosen on: never the test, and the training pairs only for want of others."""
    if parts.train.kind != "labelled_pairs":
        return None
    return PairTask(parts.validation or parts.train.sample(2000))
