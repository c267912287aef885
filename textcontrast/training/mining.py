"""Hard negatives: texts that a model ranks high for an anchor, and that are not its answer."""

import numpy as np

from textcontrast.console import counted, log, progress
from textcontrast.data.examples import Examples, Ids
from textcontrast.data.relations import Positives, given_negatives
from textcontrast.evaluation.scorers import Embedder
from textcontrast.model.encoder import Encoder
from textcontrast.search.neighbours import nearest

# A candidate that scores more than this share of the positive is often an unlabelled answer (NV-Retriever).
_CEILING = 0.95
_DEPTHS = (64, 512, 4096)
_MOST_SEARCHED = 200_000  # for each anchor, so that time grows with the data and not with its square
_ANCHORS_AT_ONCE = 512


def mine_negatives(examples: Examples, encoder: Encoder, count: int) -> Ids:
    """For each positive link, the ids of its `count` hardest negatives, filled up with -1."""
    links, by_label = examples.positive_links, examples.kind == "classes"
    anchors, places = np.unique(links["left"], return_inverse=True)
    pool = np.sort(examples.distinct(examples.documents))
    partners = np.setdiff1d(links["right"], pool) if not by_label else pool[:0]
    scores = Embedder(encoder)(examples.texts_at(anchors), examples.texts_at(np.r_[pool, partners]))
    if by_label:  # another label is a known negative, so only a near copy of the text is in doubt
        positive = np.linalg.norm(scores.queries, axis=1)[places] ** 2
    else:
        where = np.zeros(len(examples.texts), np.int64)
        where[np.r_[pool, partners]] = np.arange(len(scores.documents))
        positive = scores.pairs(places, where[links["right"]])
    ceilings = positive - (1 - _CEILING) * np.abs(positive)

    positives, (given, starts, stops) = Positives(examples), given_negatives(examples)
    mined = np.full((len(links), count), -1)

    def search(pending: Ids, texts: Ids, vectors: np.ndarray, depth: int) -> None:
        found = nearest(scores.queries[places[pending]], vectors, depth)
        for link, (ranking, values) in zip(pending, found, strict=True):
            candidates = texts[ranking[values < ceilings[link]]]
            known = np.r_[links["left"][link], given[starts[link] : stops[link]]]
            usable = ~np.isin(examples.groups[candidates], examples.groups[known])
            hardest = candidates[usable & ~positives.of(links["left"][link], candidates)][:count]
            mined[link, : len(hardest)] = hardest

    shards = -(-len(pool) // _MOST_SEARCHED)
    with progress("Mining", len(links), "pairs") as bar:
        for shard in range(shards):
            vectors = np.ascontiguousarray(scores.documents[: len(pool)][shard::shards])
            own = np.arange(len(links))[shard::shards]
            for block in np.array_split(own, len(own) // _ANCHORS_AT_ONCE + 1):
                # Most anchors are done near the top; only those whose positive ranks low are searched deeper.
                for depth in _DEPTHS:
                    if len(pending := block[mined[block, -1] < 0]):
                        search(pending, pool[shard::shards], vectors, depth + count)
                bar.update(len(block))
    if short := int((mined[:, -1] < 0).sum()):
        log.info(
            "%s got fewer than %d negatives: the rest rank too low, or may be positives", counted(short, "pair"), count
        )
    return mined
