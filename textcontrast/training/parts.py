"""A run's data: what is trained on, what sets the threshold, and what gives the verdict."""

from dataclasses import dataclass
from typing import Any

from textcontrast.console import counted, log
from textcontrast.data.examples import Examples
from textcontrast.data.load import Reader
from textcontrast.data.split import DEFAULT_HOLDOUT, DEFAULT_HOLDOUT_CAP, SplitBy, hold_out, remove_overlap
from textcontrast.errors import InputError, require_choice
from textcontrast.evaluation.evaluate import with_corpus


@dataclass
class Parts:
    train: Examples
    validation: Examples | None
    test: Examples | None
    overlap: int  # training rows dropped because they held a test text


def divide(reader: Reader, data: Any, test: Any, corpus: Any, holdout: float | None, by: SplitBy, seed: int) -> Parts:
    require_choice("split_by", by, ("anchors", "documents"))
    if holdout is not None and not 0 <= holdout < 1:
        raise InputError(f"holdout is a share from 0 up to 1, such as 0.2, not {holdout}.")
    if seed < 0:
        raise InputError(f"seed must be a whole number of at least 0, not {seed}.")
    whole = train = reader.load(data)
    if by == "documents" and whole.kind == "classes":
        raise InputError("Labelled texts have no documents to split by. Leave --split-by out.")
    validation = None if holdout == 0 else whole.validation
    held, own = None, 0
    if test is not None:
        held = reader.load(test, lenient=True).for_testing
    elif holdout != 0:
        held, validation = (whole.test, validation) if whole.test else (validation, None)

    if held is not None:
        if held.kind == "classes" == whole.kind and corpus is None:
            corpus = whole
        train = remove_overlap(whole, held, by)
        if not len(train):
            raise InputError(f"Every row of {whole.name} is also in the test set. Give --test other data.")
    elif holdout != 0:
        cap = DEFAULT_HOLDOUT_CAP if holdout is None else None
        train, held = hold_out(whole, holdout or DEFAULT_HOLDOUT, seed, by, cap)
        own = len(held)
        log.info("Held out %s for the test", counted(own, "row"))
    elif corpus is not None:
        raise InputError("--corpus is searched by the test, and --holdout 0 leaves none. Give --test too.")
    overlap = max(0, len(whole) - len(train) - own)
    if overlap:
        log.info("Removed %s that overlap the test from training", counted(overlap, "row"))

    if whole.kind != "labelled_pairs" or holdout == 0:
        validation = None
    elif validation is not None:
        train = remove_overlap(train, validation)
    elif len(train.queries) >= 20:
        train, validation = hold_out(train, 0.1, seed + 1, cap=500)
    return Parts(train, validation, held and with_corpus(held, corpus, reader), overlap)
