"""How far training has moved a model from what it knew about everyday sentences."""

from importlib.resources import files

import numpy as np

from textcontrast.evaluation.metrics import spearman
from textcontrast.model.network import Network
from textcontrast.model.tokens import Tokenizer
from textcontrast.training.step import embed_rows

DRIFT_BOUND = 0.025  # calibrated to cost under a point on the STS-B dev set
_GROUP = 4  # sentences on a line of the probe, each farther from the first
# The share of lines on which the paraphrase beats the changed detail: 0.64 to 0.83 for sentence models, under 0.3 for
# plain BERT, DistilBERT and RoBERTa.
_LEAST_SKILL = 0.4


class Probe:
    """Drift is 1 minus the rank correlation between the base's similarities and the tuned model's."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        lines = (files(__package__) / "probe.txt").read_text(encoding="utf-8").splitlines()[1:]
        sentences = [sentence for line in lines for sentence in line.split(" | ")]
        self.tokens = tokenizer(sentences, tokenizer.checkpoint.prompt("query"))
        self._base = np.empty(0)

    def remember(self, network: Network) -> bool:
        """Take the network as the base. Returns whether it has any sense of similarity to lose."""
        self._base = self._similarities(network)
        return bool((self._base[:, 0] > self._base[:, 1]).mean() >= _LEAST_SKILL)

    def drift(self, network: Network) -> float:
        return max(0.0, 1 - spearman(self._base.ravel(), self._similarities(network).ravel()))

    def _similarities(self, network: Network) -> np.ndarray:
        """Of each two sentences on a line."""
        groups = embed_rows(network, self.tokens).cpu().numpy().reshape(-1, _GROUP, network.dimension)
        first, second = np.triu_indices(_GROUP, 1)
        return (groups[:, first] * groups[:, second]).sum(2)
