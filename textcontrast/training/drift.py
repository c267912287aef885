"""How far training has moved a model from what it knew about everyday sentences."""

from importlib.resources import files

import numpy as np

from textcontrast.evaluation.metrics import spearman
from textcontrast.model.network import Network
from textcontrast.model.tokens import Tokenizer
from textcontrast.training.step import embed_rows

DRIFT_BOUND = 0.018  # calibrated to cost about a point at most on the STS-B dev set
_GROUP = 4  # sentences on a line of the probe, each farther from the first
# The share of short lines on which the paraphrase beats the changed detail: 0.64 to 0.83 for sentence models,
# and under 0.3 for plain BERT, DistilBERT and RoBERTa.
_LEAST_SKILL = 0.4


def probe_lines() -> list[list[list[str]]]:
    parts = (files(__package__) / "probe.txt").read_text(encoding="utf-8").split("\n\n")
    return [[line.split(" | ") for line in part.splitlines() if not line.startswith("#")] for part in parts]


class Probe:
    """Drift is 1 minus the rank correlation between the base's similarities and the tuned model's.

    Training harms texts of its own length most, so short and long sentences are measured apart, and the worse counts.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        short, long = probe_lines()
        self.tokens = tokenizer([text for line in short + long for text in line], tokenizer.checkpoint.prompt("query"))
        self._short, self._long = slice(len(short)), slice(len(short), None)
        self._base = np.empty(0)

    def remember(self, network: Network) -> bool:
        """Take the network as the base. Returns whether it has any sense of similarity to lose."""
        self._base = self._similarities(network)
        paraphrase, changed = self._base[self._short, :2].T
        return bool((paraphrase > changed).mean() >= _LEAST_SKILL)

    def drift(self, network: Network) -> float:
        now = self._similarities(network)
        kept = min(spearman(self._base[part].ravel(), now[part].ravel()) for part in (self._short, self._long))
        return max(0.0, 1 - kept)

    def _similarities(self, network: Network) -> np.ndarray:
        """Of each two sentences on a line."""
        groups = embed_rows(network, self.tokens).cpu().numpy().reshape(-1, _GROUP, network.dimension)
        first, second = np.triu_indices(_GROUP, 1)
        return (groups[:, first] * groups[:, second]).sum(2)
