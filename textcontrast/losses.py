"""The losses, as pure functions of scores.

`similarity` and `distances` are [anchors, candidates] matrices. `positive` and `negative` are boolean matrices of
the same shape: an entry that is neither plays no part. No loss reads a value back from the device.
"""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

Distance = Literal["cosine", "euclidean"]
Mining = Literal["all", "semi-hard", "hardest"]


def cosine_similarity(anchors: Tensor, candidates: Tensor) -> Tensor:
    return functional.normalize(anchors, dim=-1) @ functional.normalize(candidates, dim=-1).T


def distance(similarity: Tensor, kind: Distance = "cosine") -> Tensor:
    """The distance between unit vectors of this cosine similarity. Both kinds run from 0 to 2."""
    # The root's slope is infinite at 0, where two texts have the same vector.
    return 1 - similarity if kind == "cosine" else (2 - 2 * similarity).clamp(min=1e-12).sqrt()


def multiple_negatives_ranking(
    similarity: Tensor, positive: Tensor | None = None, negative: Tensor | None = None, scale: float = 20.0
) -> Tensor:
    """-log(e^(scale·s⁺) / (e^(scale·s⁺) + Σ e^(scale·s⁻))), averaged over each anchor's positives, then anchors.

    By default the diagonal is positive and all else negative.
    """
    positive, negative = _masks(similarity, positive, negative)
    logits = scale * similarity
    against = logits.masked_fill(~negative, torch.finfo(logits.dtype).min / 2).logsumexp(1, keepdim=True)
    terms = -functional.logsigmoid(logits - against)
    return _mean(_mean(terms, positive, dim=1), positive.any(1))


def triplet(
    distances: Tensor,
    positive: Tensor | None = None,
    negative: Tensor | None = None,
    margin: float = 0.2,
    mining: Mining = "all",
) -> Tensor:
    """The mean of max(d(a,p) - d(a,n) + margin, 0).

    For each positive, n is every negative ("all"), the closest one ("hardest"), or the closest that is farther
    than the positive, and the farthest if there is none ("semi-hard").
    """
    positive, negative = _masks(distances, positive, negative)
    count = negative.sum(1, keepdim=True)
    # Sorted negatives spare us the [anchors, candidates, candidates] cube of all triplets.
    ordered = distances.masked_fill(~negative, torch.inf).sort(1).values
    finite = ordered.nan_to_num(posinf=0.0, nan=torch.nan)
    if mining == "all":
        violating = torch.searchsorted(ordered, distances + margin)
        sums = violating * (distances + margin) - functional.pad(finite.cumsum(1), (1, 0)).gather(1, violating)
        return (sums * positive).sum() / (count * positive).sum().clamp(min=1)
    if mining == "hardest":
        chosen = finite[:, :1]
    else:
        farther = torch.searchsorted(ordered, distances.contiguous(), right=True)
        chosen = finite.gather(1, farther.minimum(count - 1).clamp(min=0))
    return _mean((distances - chosen + margin).relu(), positive & (count > 0))


def contrastive(distances: Tensor, similar: Tensor, margin: float = 0.5, counted: Tensor | None = None) -> Tensor:
    """The mean of ½(y·d² + (1 - y)·max(margin - d, 0)²) over pairs of any shape, or over those `counted`."""
    terms = 0.5 * torch.where(similar.bool(), distances, (margin - distances).relu()) ** 2
    return terms.mean() if counted is None else _mean(terms, counted)


def cosent(similarity: Tensor, scores: Tensor, scale: float = 20.0) -> Tensor:
    """log(1 + Σ e^(scale·(sᵢ - sⱼ))) over all pairs i that are scored lower than a pair j. Both inputs are 1-D."""
    gaps = scale * (similarity[:, None] - similarity[None, :])
    misordered = gaps.masked_fill(scores[:, None] >= scores[None, :], -torch.inf)
    return functional.pad(misordered.flatten(), (1, 0)).logsumexp(0)


def _masks(scores: Tensor, positive: Tensor | None, negative: Tensor | None) -> tuple[Tensor, Tensor]:
    if positive is None:
        positive = torch.eye(*scores.shape, dtype=torch.bool, device=scores.device)
    return positive, ~positive if negative is None else negative & ~positive


def _mean(values: Tensor, mask: Tensor, dim: int | None = None) -> Tensor:
    return (values * mask).sum(dim) / mask.sum(dim).clamp(min=1)
