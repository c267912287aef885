"""The chosen loss, applied to a batch's vectors."""

from typing import Any, cast

import torch
from torch import Tensor

from textcontrast import losses
from textcontrast.model.packed import to_device
from textcontrast.training.batches import Batch
from textcontrast.training.recipe import Recipe


def batch_loss(recipe: Recipe, batch: Batch, anchors: Tensor, candidates: Tensor) -> Tensor:
    def tensor(array: Any) -> Tensor:
        return to_device(array, anchors.device)

    kind, margin = cast(losses.Distance, recipe.distance), recipe.margin or 0.0
    if batch.values is not None:
        similarity = torch.cosine_similarity(anchors, candidates)
        if recipe.loss == "cosent":
            return losses.cosent(similarity, tensor(batch.values), recipe.scale)
        return losses.contrastive(losses.distance(similarity, kind), tensor(batch.values), margin)

    assert batch.negative is not None and batch.given is not None
    similarity, positive = losses.cosine_similarity(anchors, candidates), tensor(batch.positive)
    if recipe.loss == "mnrl":
        return losses.multiple_negatives_ranking(similarity, positive, tensor(batch.negative), recipe.scale)

    # An anchor that came with negatives uses those alone, unless the user asks for mining.
    has_given = batch.given.any(1, keepdims=True) & (recipe.negatives is None)
    negative = tensor(batch.given | (batch.negative & ~has_given))
    distances = losses.distance(similarity, kind)
    if recipe.loss == "triplet":
        mining = recipe.negatives or ("all" if has_given.all() else "semi-hard")
        return losses.triplet(distances, positive, negative, margin, cast(losses.Mining, mining))
    # With fewer negatives than positives, drawing all texts to one point would pay.
    return losses.contrastive(distances, positive, margin, positive | negative)
