"""`inspect`: how data was read, and what in it deserves a look before training."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from textcontrast.console import counted, printable
from textcontrast.data.examples import Examples, Ids
from textcontrast.model.checkpoint import Checkpoint
from textcontrast.model.fit import vocabulary_advice
from textcontrast.model.tokens import Tokenizer

_SAMPLE_TEXTS = 2000


@dataclass
class Inspection:
    kind: str
    rows: int
    texts: int
    labels: int
    duplicates: int  # pairs, or labelled texts, that repeat an earlier one
    conflicts: int
    lengths: dict[str, dict[str, float]]  # in tokens, by role
    readings: list[dict[str, Any]]
    splits: dict[str, int]
    description: str
    findings: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "description"}

    def __str__(self) -> str:
        lines = [
            self.description,
            *(f"  {name} split: {counted(rows, 'row')}" for name, rows in self.splits.items()),
            "",
        ]
        tallies = (self.texts, "different text"), (self.duplicates, "duplicate"), (self.conflicts, "conflict")
        lines.append(", ".join(counted(*tally) for tally in tallies))
        for role, size in self.lengths.items():
            spread = f"median {size['median']:.0f}, longest {size['longest']:.0f}"
            lines.append(f"{role} tokens: {spread}; {size['cut']:.1%} would be cut")
        return printable("\n".join([*lines, "", *(f"- {finding}" for finding in self.findings or ["Ready to train."])]))


def inspect_examples(examples: Examples, checkpoint: Checkpoint) -> Inspection:
    tokenizer = Tokenizer(checkpoint)
    sides = {"anchor": (examples.queries, "query"), "document": (examples.documents, "document")}
    sides = {"text": sides["anchor"]} if examples.kind == "classes" else sides
    duplicates, conflicting = _repeats(examples)
    own = {"validation": examples.validation, "test": examples.test}
    result = Inspection(
        kind=examples.kind,
        rows=len(examples),
        texts=len(examples.texts),
        labels=len(examples.labels),
        duplicates=duplicates,
        conflicts=len(conflicting),
        lengths={
            name: _lengths(examples, ids, checkpoint.prompts[role], tokenizer) for name, (ids, role) in sides.items()
        },
        readings=[asdict(reading) for reading in examples.readings],
        splits={name: len(split) for name, split in own.items() if split},
        description=examples.describe(),
    )
    findings = result.findings
    if any(reading.skipped for reading in examples.readings):
        findings.append("Some rows were skipped; they are listed above. Fill them in if they matter.")
    if duplicates:
        findings.append(
            "Duplicates never straddle the test split, but weigh more in training. Remove any that are accidents."
        )
    if len(conflicting):
        what = "carry more than one label" if examples.kind == "classes" else "are in pairs that are judged both ways"
        shown = ", ".join(repr(text[:60]) for text in examples.texts_at(conflicting[:3]))
        findings.append(f"Some texts {what}, such as {shown}. Keep the right row of each.")
    if examples.kind == "classes" and (lone := int((np.bincount(examples.links["right"]) == 1).sum())):
        findings.append(f"{counted(lone, 'label')} with a single text can serve only as negatives. Add texts to them.")
    if (share := max(size["cut"] for size in result.lengths.values())) > 0.05:
        findings.append(
            f"Only the first {checkpoint.max_length} tokens of a text are read, and up to {share:.0%} are longer. "
            "If their ends matter, split them or raise --max-length."
        )
    if len(examples.queries) < 150 and not examples.test:
        findings.append("A fifth of this is too small a test for a verdict. Aim for several hundred rows.")
    findings += filter(None, [vocabulary_advice(tokenizer, examples.texts)])
    return result


def _repeats(examples: Examples) -> tuple[int, Ids]:
    """How many links repeat another, and a text from each set of links that disagree."""
    links, groups = examples.links, examples.groups
    left = groups[links["left"]]
    if examples.kind == "classes":
        subject, claim = left, links["right"].astype(float)
    else:
        right = groups[links["right"]]
        subject, claim = np.minimum(left, right) * len(groups) + np.maximum(left, right), links["value"]
    order = np.lexsort((claim, subject))
    again, agrees = np.diff(subject[order]) == 0, np.diff(claim[order]) == 0
    disputed = order[1:][again & ~agrees]
    return int((again & agrees).sum()), left[disputed[np.unique(subject[disputed], return_index=True)[1]]]


def _lengths(examples: Examples, ids: Ids, prompt: str, tokenizer: Tokenizer) -> dict[str, float]:
    """From a sample, and the text with the most characters."""
    texts = examples.texts_at(np.random.default_rng(0).permutation(ids)[:_SAMPLE_TEXTS])
    texts = [text[:20_000] for text in texts] + [max(examples.texts_at(ids), key=len)]
    sizes = np.array([len(body) for body in tokenizer.split([prompt + text for text in texts])]) + tokenizer.specials
    cut = float((sizes[:-1] > tokenizer.checkpoint.max_length).mean())
    return {"median": float(np.median(sizes[:-1])), "longest": int(sizes.max()), "cut": cut}
