"""The training texts as tokens, and the part of the vocabulary that they use."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from textcontrast.data.examples import Examples, Ids
from textcontrast.model.network import Network
from textcontrast.model.tokens import Tokenizer, Tokens


class Inputs:
    """Each text is tokenized once, or once a role where the two prompts differ."""

    def __init__(self, examples: Examples, anchors: Ids, candidates: Ids, tokenizer: Tokenizer) -> None:
        query, document = tokenizer.checkpoint.prompt("query"), tokenizer.checkpoint.prompt("document")
        if query == document:
            self._anchors = self._candidates = np.union1d(anchors, candidates)
            self._offset = 0
            self.tokens = tokenizer(examples.texts_at(self._anchors), query)
        else:
            self._anchors, self._candidates, self._offset = anchors, candidates, len(anchors)
            parts = [tokenizer(examples.texts_at(anchors), query), tokenizer(examples.texts_at(candidates), document)]
            self.tokens = Tokens.join(parts)

    def rows(self, anchors: Ids, candidates: Ids) -> Ids:
        """The rows of `tokens` for these anchors, followed by those for these candidates."""
        return np.r_[self._anchors.searchsorted(anchors), self._offset + self._candidates.searchsorted(candidates)]


class _UsedRows(nn.Module):
    def __init__(self, table: nn.Embedding, used: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(table.weight.detach()[used])
        self._places = torch.zeros(len(table.weight), dtype=torch.int64, device=used.device)
        self._places[used] = torch.arange(len(used), device=used.device)
        padding = table.padding_idx
        self._padding = int(self._places[padding]) if padding is not None and padding in used else None

    def forward(self, ids: Tensor) -> Tensor:
        return functional.embedding(self._places[ids], self.weight, self._padding)


@contextmanager
def used_rows_only(network: Network, texts: list[Tokens]) -> Iterator[None]:
    """Train just the vocabulary rows that occur. The others get no gradient and no decay, so nothing changes."""
    model = network.transformer
    table = model.get_input_embeddings()
    if (
        type(table) is not nn.Embedding
        or sum(module is table for _, module in model.named_modules(remove_duplicate=False)) > 1
    ):
        yield
        return
    occurs = np.zeros(len(table.weight), bool)
    for tokens in texts:
        occurs[tokens.ids] = occurs[tokens.padding] = True
    used = torch.from_numpy(np.flatnonzero(occurs)).to(network.device)
    model.set_input_embeddings(rows := _UsedRows(table, used))
    try:
        yield
    finally:
        with torch.no_grad():
            table.weight[used] = rows.weight
        model.set_input_embeddings(table)
