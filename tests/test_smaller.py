"""Matryoshka sizes, and models with fewer layers."""

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import losses
from tiny import judged_pairs, labelled_texts, topic_pairs

import textcontrast as tc
from textcontrast.model.checkpoint import open_checkpoint
from textcontrast.model.network import Network
from textcontrast.model.tokens import Tokenizer
from textcontrast.training import distill
from textcontrast.training.recipe import Recipe

BOLD = {"epochs": 6, "learning_rate": 3e-3, "precision": "float32"}


def test_the_matryoshka_loss_is_that_of_sentence_transformers(tiny, tmp_path):
    pairs = topic_pairs(8)
    pairs = [(anchor, f"{positive} w{n}") for n, (anchor, positive) in enumerate(pairs)]
    run = tc.train(pairs, tmp_path / "m", model=tiny(), holdout=0, dims="8,16", **BOLD)
    model = SentenceTransformer(str(tiny()), device="cpu").eval()
    theirs = losses.MatryoshkaLoss(model, losses.MultipleNegativesRankingLoss(model), [32, 16, 8])
    with torch.no_grad():
        summed = theirs([model.preprocess(list(side)) for side in zip(*pairs, strict=True)], None)
    assert run.history[0]["loss"] == pytest.approx(float(summed) / 3, abs=1e-4)


@pytest.mark.parametrize(
    ("data", "loss"),
    [(topic_pairs(), "triplet"), (judged_pairs("label"), "contrastive"), (judged_pairs("score"), "cosent")],
)
def test_each_size_is_trained_and_scored(tiny, tmp_path, data, loss):
    run = tc.train(data, tmp_path / "m", model=tiny(), dims=[32, 4], loss=loss, **BOLD)
    scores = {(size["label"], size["dimensions"]): next(iter(size["metrics"].values())) for size in run.report.sizes}
    assert list(scores) == [("base", 32), ("base", 4), ("tuned", 32), ("tuned", 4)]
    assert scores["tuned", 4] > scores["base", 4] + 0.1 and run.encoder.dims == [4]


@pytest.mark.parametrize("kind", ["bert", "distilbert", "mpnet"])
def test_a_shallower_model_follows_the_full_one_and_loads_anywhere(tiny, tmp_path, kind):
    run = tc.train(labelled_texts(), tmp_path / "m", model=tiny(kind), layers=1, **BOLD)
    sizes = {size["label"]: (size["layers"], size["metrics"]["ndcg@10"]) for size in run.report.sizes}
    assert [layers for layers, _ in sizes.values()] == [2, 1, 2, 1]
    assert sizes["tuned"][1] > max(sizes["base"][1], 0.9 * sizes["tuned, all layers"][1])
    theirs = SentenceTransformer(str(run.out), device="cpu")
    assert theirs[0].auto_model.config.num_hidden_layers == 1
    np.testing.assert_allclose(theirs.encode("w1 w120"), run.encoder.encode("w1 w120"), atol=1e-5)
    assert not list((tmp_path / "m.run").glob("*.pt")) and not list((tmp_path / "m.run").glob("model.*"))


def test_distilling_resumes_to_the_same_weights(tiny, tmp_path, monkeypatch):
    settings = {"model": tiny(), "layers": 1, "checkpoint_minutes": 0, **BOLD, "epochs": 2}
    expected = tc.train(labelled_texts(120), tmp_path / "whole", **settings)
    calls, distance = iter(range(5)), distill.distance_from

    def failing(targets, vectors):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return distance(targets, vectors)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(distill, "distance_from", failing)
        tc.train(labelled_texts(120), tmp_path / "m", **settings)
    run = tc.train(labelled_texts(120), tmp_path / "m", resume=True, callback=pytest.fail, **settings)
    assert (run.out / "model.safetensors").read_bytes() == (expected.out / "model.safetensors").read_bytes()


def test_a_varied_text_is_never_longer_than_the_longest(tiny):
    network = Network(open_checkpoint(tiny()), torch.device("cpu"))
    tokens = Tokenizer(network.checkpoint)(["w1", "w2 " * 100] * 16)
    imitation = distill.Imitation(network, tokens, Recipe("mnrl", 1, 2, 1.0))
    assert max(step.tokens.lengths.max() for epoch in range(60) for step in imitation.epoch(epoch)) == 64
