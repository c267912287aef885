import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sentence_transformers.sentence_transformer import losses as theirs

from textcontrast import losses


@st.composite
def batches(draw):
    generator = torch.Generator().manual_seed(draw(st.integers(0, 10_000)))
    shape = draw(st.integers(1, 6)), draw(st.integers(1, 7))
    role = torch.randint(4, shape, generator=generator)
    return torch.rand(shape, generator=generator, dtype=torch.float64).requires_grad_(), role == 0, role > 1


def mean(values):
    return sum(values) / len(values) if values else 0.0


def rows_of(scores, positive, negative):
    return [(row[p].tolist(), row[n].tolist()) for row, p, n in zip(scores, positive, negative, strict=True)]


def check(loss, expected, scores):
    assert loss.item() == pytest.approx(expected, abs=1e-9)
    assert torch.autograd.grad(loss, scores)[0].isfinite().all()


@given(batches())
def test_ranking_loss_equals_a_loop(batch):
    per_anchor = [
        mean([-math.log(math.exp(20 * p) / sum(math.exp(20 * s) for s in [p, *negatives])) for p in positives])
        for positives, negatives in rows_of(*batch)
        if positives
    ]
    check(losses.multiple_negatives_ranking(*batch), mean(per_anchor), batch[0])


@given(batches(), st.sampled_from(["all", "hardest", "semi-hard"]))
def test_triplet_loss_equals_a_loop(batch, mining):
    terms = []
    for positives, negatives in rows_of(*batch):
        for p in positives if negatives else ():
            semi_hard = min((n for n in negatives if n > p), default=max(negatives))
            chosen = {"all": negatives, "hardest": [min(negatives)], "semi-hard": [semi_hard]}[mining]
            terms += [max(p - n + 0.3, 0) for n in chosen]
    check(losses.triplet(*batch, margin=0.3, mining=mining), mean(terms), batch[0])


@given(batches())
def test_pair_losses_equal_a_loop(batch):
    scores, similar = batch[0].flatten(), batch[1].flatten()
    pairs = list(zip(scores.tolist(), similar.tolist(), strict=True))
    expected = mean([0.5 * (y * d**2 + (1 - y) * max(0.5 - d, 0) ** 2) for d, y in pairs])
    check(losses.contrastive(scores, similar), expected, batch[0])
    expected = math.log1p(sum(math.exp(20 * (s - t)) for s, y in pairs for t, z in pairs if y < z))
    check(losses.cosent(scores, similar.double()), expected, batch[0])


class Passthrough(torch.nn.Module):
    def __getitem__(self, index):
        return self

    def forward(self, features):
        return features


def test_losses_equal_those_of_sentence_transformers():
    torch.manual_seed(0)
    a, p, n = torch.nn.functional.normalize(torch.randn(3, 8, 5), dim=-1)
    labels, scores, model = torch.arange(8) % 2, torch.rand(8), Passthrough()
    similarity, eye = losses.cosine_similarity(a, torch.cat([p, n])), torch.eye(8, 16, dtype=torch.bool)

    def same(ours, loss, vectors, targets=None):
        torch.testing.assert_close(ours, loss([{"sentence_embedding": v} for v in vectors], targets))

    same(losses.multiple_negatives_ranking(similarity), theirs.MultipleNegativesRankingLoss(model), (a, p, n))
    same(losses.cosent(similarity.diagonal(), scores), theirs.CoSENTLoss(model), (a, p), scores)
    for kind, name in (("cosine", "COSINE"), ("euclidean", "EUCLIDEAN")):
        distances = losses.distance(similarity, kind)
        peer = theirs.TripletLoss(model, getattr(theirs.TripletDistanceMetric, name), 0.2)
        same(losses.triplet(distances, eye, eye.roll(8, 1)), peer, (a, p, n))
        metric = getattr(theirs.SiameseDistanceMetric, name.replace("COSINE", "COSINE_DISTANCE"))
        same(
            losses.contrastive(distances.diagonal(), labels, 1.5),
            theirs.ContrastiveLoss(model, metric, 1.5),
            (a, p),
            labels,
        )


def test_equal_vectors_have_a_finite_euclidean_gradient():
    similarity = torch.ones(1, requires_grad=True)
    losses.distance(similarity, "euclidean").backward()
    assert similarity.grad.isfinite().all()
