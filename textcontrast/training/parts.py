"""A run's data: what is trained on, what chooses the checkpoint and the threshold, and what gives the verdict."""

from dataclasses import dataclass, replace
from typing import Any

from textcontrast.console import counted, log
from textcontrast.data.examples import Examples, first_seen
from textcontrast.data.load import Reader, with_corpus
from textcontrast.data.split import DEFAULT_HOLDOUT, DEFAULT_HOLDOUT_CAP, SplitBy, hold_out, remove_overlap
from textcontrast.errors import InputError, require_choice

_FEWEST_TO_VALIDATE = 50
_AMPLE_VALIDATION = 30
_VALIDATION_CAP = 500


@dataclass
class Parts:
    train: Examples
    validation: Examples | None
    test: Examples | None
    overlap: int  # training rows dropped because they held a test text
    held_out: bool  # false with holdout=0, which asks for plain training


def divide(
    reader: Reader,
    data: Any,
    test: Any,
    corpus: Any,
    holdout: float | None,
    by: SplitBy,
    seed: int,
    validate: bool = True,
) -> Parts:
    """Without `validate`, no rows are spent on a validation part unless a threshold needs it."""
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
        if holdout:
            raise InputError(f"{held.name} is the test, so no share is held out. Leave --holdout out, or give 0.")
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

    if validation is not None:
        train, validation = _own_validation(train, validation, held, by, reader)
    if validation is None and holdout != 0 and (validate or train.kind == "labelled_pairs"):
        train, validation = _held_validation(train, by, seed)
    if validation is not None:
        log.info("Validating on %s, which are not trained on", counted(len(validation), "other row"))
    if train.kind not in ("retrieval", "classes"):  # a held-out row's answer must not be mined as a negative
        train = replace(train, documents=first_seen(train.links["right"]))
    return Parts(train, validation, held and with_corpus(held, corpus, reader), overlap, holdout != 0)


def _own_validation(
    train: Examples, validation: Examples, test: Examples | None, by: SplitBy, reader: Reader
) -> tuple[Examples, Examples | None]:
    validation = remove_overlap(validation, test, by) if test else validation
    rest = remove_overlap(train, validation, by)
    if not len(validation) or not len(rest):
        return train, None
    return rest, with_corpus(validation, rest if rest.kind == "classes" else None, reader)


def _held_validation(train: Examples, by: SplitBy, seed: int) -> tuple[Examples, Examples | None]:
    """A tenth of the anchors; of a small set, up to a fifth."""
    anchors = len(train.distinct(train.queries))
    if anchors < _FEWEST_TO_VALIDATE:
        return train, None
    try:
        return hold_out(train, min(0.2, max(0.1, _AMPLE_VALIDATION / anchors)), seed + 1, by, _VALIDATION_CAP)
    except InputError:  # too few documents, or texts a label
        return train, None
