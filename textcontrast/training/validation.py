"""Scoring a network in mid-training, on as much of the validation part as a budget of tokens allows."""

from dataclasses import replace
from itertools import zip_longest

import numpy as np

from textcontrast.data.examples import Examples, Ids, first_seen
from textcontrast.errors import InputError
from textcontrast.evaluation.keywords import KeywordScores
from textcontrast.evaluation.scorers import VectorScores
from textcontrast.evaluation.tasks import SearchTask, Task, make_task
from textcontrast.model.network import Network
from textcontrast.model.tokens import Tokenizer
from textcontrast.training.inputs import Inputs
from textcontrast.training.step import embed_rows

_MOST_SEARCHED = 20_000  # documents that BM25 picks the distractors from
_FEWEST_ITEMS = 20


class Validation:
    def __init__(self, task: Task, tokenizer: Tokenizer, dims: tuple[int, ...]) -> None:
        self.task, self._dims = task, dims
        inputs = Inputs(task.examples, np.sort(task.queries), np.sort(task.documents), tokenizer)
        self.tokens, self._rows = inputs.tokens, inputs.rows(task.queries, task.documents)

    def score(self, network: Network) -> float:
        """The verdict's metric; with Matryoshka sizes, its mean over them and the full size."""
        vectors = embed_rows(network, self.tokens).cpu().numpy()[self._rows]
        scores = VectorScores(vectors[: len(self.task.queries)], vectors[len(self.task.queries) :])
        sizes = [scores, *map(scores.shortened, self._dims)]
        return float(np.mean([self.task.measure(size).metrics[self.task.metric] for size in sizes]))


def sized_validation(
    examples: Examples, tokenizer: Tokenizer, dims: tuple[int, ...], budget: float
) -> Validation | None:
    """`budget` is the tokens that one scoring may embed. None where the part cannot be scored."""
    query, document = (_mean_length(examples, ids, tokenizer) for ids in (examples.queries, examples.documents))
    # Search spends half of the budget on queries with their answers, and half on distractors.
    items = max(_FEWEST_ITEMS, int(budget / (query + document) / (1 if examples.judges_pairs else 2)))
    try:
        if examples.judges_pairs:
            return Validation(make_task(examples.sample(items)), tokenizer, dims)
        task = SearchTask(replace(examples, queries=_some(examples.queries, items)), depth=10, quiet=True)
    except InputError:  # one label only, or no query with an answer
        return None
    room = max(2 * len(task.queries), int((budget - query * len(task.queries)) / document))
    if room < len(task.documents):
        task = SearchTask(replace(task.examples, documents=_telling_documents(task, room)), depth=10, quiet=True)
    return Validation(task, tokenizer, dims)


def _telling_documents(task: SearchTask, room: int) -> Ids:
    """Each query's answer, then its closest documents by BM25. Random distractors alone would be too easy to beat."""
    examples, pool = task.examples, _some(task.documents, _MOST_SEARCHED)
    answers = task.documents[[places[grades.argmax()] for places, grades in task.relevant(task.queries)]]
    keywords = KeywordScores(examples.texts_at(task.queries), examples.texts_at(pool))
    rankings = [places for places, _ in keywords.top(slice(None), 1 + room // len(task.queries))]
    close = [place for rank in zip_longest(*rankings) for place in rank if place is not None]
    return first_seen(np.r_[answers, pool[close], pool])[:room]


def _mean_length(examples: Examples, ids: Ids, tokenizer: Tokenizer) -> float:
    return float(tokenizer(examples.texts_at(_some(ids, 200))).lengths.mean())


def _some(ids: Ids, count: int) -> Ids:
    return np.random.default_rng(0).permutation(ids)[:count]
