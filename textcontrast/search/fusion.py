"""Hybrid search: one ranking from a semantic and a keyword one."""

from typing import Literal, get_args

import numpy as np

from textcontrast.search.neighbours import Ranking, ranked

Mode = Literal["semantic", "hybrid"]
MODES = get_args(Mode)
FUSION_DEPTH = 100


def fuse(semantic: Ranking, keyword: Ranking, k: int) -> Ranking:
    """The mean of the two scores, each scaled to run from 0 to 1 over its own list."""
    places, scores = [], []
    for (found, values), is_keyword in ((semantic, False), (keyword, True)):
        if len(found):
            # A short keyword list holds every match, and all other documents score 0.
            floor = 0 if is_keyword and len(found) < FUSION_DEPTH else values.min()
            places.append(found)
            scores.append((values - floor) / max(values.max() - floor, 1e-9) / 2)
    if not places:
        return semantic
    unique, inverse = np.unique(np.concatenate(places), return_inverse=True)
    return ranked(unique, np.bincount(inverse, np.concatenate(scores)).astype(np.float32), k)
