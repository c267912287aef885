"""Telling when a model is tested on what it was trained on.

The record lies beside the model and not in it: even hashes would let others check a guess at the user's texts.
"""

from pathlib import Path

import numpy as np

from textcontrast.data.examples import Examples
from textcontrast.evaluation.tasks import Task
from textcontrast.storage import replacing

RECORD = "anchors.npy"


def run_folder(model: Path) -> Path:
    return model.parent / f"{model.name}.run"


def record_anchors(model: Path, trained: Examples) -> None:
    with replacing(run_folder(model) / RECORD) as partial, partial.open("wb") as file:
        np.save(file, trained.keys[trained.queries])


def trained_on(model: Path, task: Task) -> int:
    """How many of the task's queries the model is known to have been trained on."""
    record = run_folder(model) / RECORD
    return int(np.isin(task.examples.keys[task.queries], np.load(record)).sum()) if record.exists() else 0
