"""The default recipe, validation, the blend and the guard on general ability."""

import random
from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from scipy.stats import spearmanr
from tiny import judged_pairs, labelled_texts, sentence, topic_pairs

import textcontrast as tc
from textcontrast.data.load import Reader
from textcontrast.model.checkpoint import open_checkpoint
from textcontrast.model.tokens import Tokenizer
from textcontrast.training import drift, validation
from textcontrast.training.parts import divide
from textcontrast.training.recipe import choose_recipe

BOLD = {"epochs": 6, "learning_rate": 3e-3, "precision": "float32"}
MINILM = {"hidden_size": 384, "num_hidden_layers": 6}


def weights(folder):
    return load_file(folder / "model.safetensors")


def probe_drift(base, tuned):
    def similarities(model, lines):
        encoder = tc.Encoder(model)
        return [a @ b for line in lines for a, b in combinations(encoder.encode(line), 2)]

    return max(1 - spearmanr(similarities(base, part), similarities(tuned, part))[0] for part in drift.probe_lines())


def test_a_given_blend_is_that_mix_of_base_and_last_step(tiny, tmp_path):
    plain, mixed = (
        tc.train(topic_pairs(64), tmp_path / f"m{blend}", model=tiny(), holdout=0, blend=blend, **BOLD)
        for blend in (None, 0.3)
    )
    base, tuned = weights(tiny()), weights(plain.out)
    torch.testing.assert_close(weights(mixed.out), {name: 0.7 * base[name] + 0.3 * tuned[name] for name in tuned})
    assert plain.report.training["selection"] is None and "not guarded" in str(plain.report)


def test_validation_does_not_disturb_training_and_its_best_trial_is_saved(tiny, tmp_path):
    data = topic_pairs(2000)
    run = tc.train(data, tmp_path / "m", model=tiny(), dropout=True, **BOLD)
    rest = divide(Reader(), data, None, None, None, "anchors", 0).train
    undisturbed = tc.train(rest, tmp_path / "n", model=tiny(), holdout=0, dropout=True, **BOLD)
    assert run.history == undisturbed.history
    chosen = run.report.training["selection"]
    assert len({trial["step"] for trial in chosen["trials"]}) == 4
    assert chosen["score"] > max(trial["score"] for trial in chosen["trials"]) - 0.02 > chosen["trials"][0]["score"]
    held = divide(Reader(), data, None, None, None, "anchors", 0).validation
    assert tc.evaluate(held, run.out).results[0]["metrics"]["ndcg@10"] == pytest.approx(chosen["score"], abs=0.01)


def test_the_saved_model_is_within_the_bound_and_its_drift_is_the_reported_one(tiny, tmp_path):
    run = tc.train(topic_pairs(), tmp_path / "m", model=tiny(), max_drift=0.02, **BOLD)
    chosen = run.report.training["selection"]
    measured = probe_drift(tiny(), run.out)
    assert 0 < chosen["blend"] < 1 and 0 < measured <= 0.02 and chosen["drift"] == pytest.approx(measured, abs=1e-3)


def test_a_base_that_knows_similarity_is_bounded_and_a_plain_one_is_not(tmp_path):
    for model, bound in (
        ("sentence-transformers/all-MiniLM-L6-v2", drift.DRIFT_BOUND),
        ("distilbert/distilbert-base-uncased", None),
    ):
        run = tc.train(topic_pairs(8), tmp_path / str(bound), model=model, epochs=1)
        assert run.report.training["selection"]["max_drift"] == bound


def test_without_a_gain_on_validation_the_base_weights_are_kept(tiny, tmp_path):
    rng = random.Random(0)
    texts = [sentence(rng, longest=30) for _ in range(100)]
    run = tc.train([(text, f"{text} w2") for text in texts], tmp_path / "m", model=tiny(), epochs=1, learning_rate=1e-9)
    torch.testing.assert_close(weights(run.out), weights(tiny()), atol=0, rtol=0)
    assert "Kept the base weights: validation showed no gain" in str(run.report)
    assert run.report.verdict == "no clear difference"


@pytest.mark.parametrize("data", [topic_pairs(), labelled_texts(), judged_pairs("label"), judged_pairs("score")])
def test_training_validation_and_test_share_no_anchor(data):
    parts = divide(Reader(), data, None, None, None, "anchors", 0)
    train, held, test = (set(p.texts_at(p.queries)) for p in (parts.train, parts.validation, parts.test))
    assert len(held) >= 20 and not train & held and not train & test and not held & test
    assert not (held | test) & set(parts.train.texts_at(parts.train.documents))


def test_validation_on_a_big_corpus_stays_within_its_budget(tiny):
    rng = random.Random(0)
    examples = tc.load_examples([(f"{sentence(rng)} q{n}", f"{sentence(rng, longest=50)} d{n}") for n in range(5000)])
    held = divide(Reader(), examples, None, None, None, "anchors", 0).validation
    sized = validation.sized_validation(held, Tokenizer(open_checkpoint(tiny())), (), budget=8000)
    assert 6000 < len(sized.tokens.ids) < 9000 and sized.task.size["documents"] > 1.5 * sized.task.size["queries"] > 50


@given(st.integers(4, 5000), st.integers(1, 300))
def test_the_rule_is_gentler_on_larger_models_and_without_a_blend(rows, words):
    examples = tc.load_examples([(f"q {n}", f"{n}" + " word" * words) for n in range(rows)])
    small, large = (choose_recipe(examples, c) for c in (MINILM, {"hidden_size": 1024, "num_hidden_layers": 24}))
    assert 1 <= small.epochs <= 6 and 16 <= small.batch_size <= 128
    assert large.learning_rate < choose_recipe(examples, MINILM, False).learning_rate < small.learning_rate <= 5e-4


def test_given_settings_are_obeyed():
    settings = {"epochs": 9, "batch_size": np.int64(7), "learning_rate": 0.01}
    recipe = choose_recipe(tc.load_examples(topic_pairs()), MINILM, **settings)
    assert {name: getattr(recipe, name) for name in settings} == settings


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"blend": 0}, "above 0"),
        ({"blend": 0.5, "max_drift": 0.1}, "one of them"),
        ({"dims": "big"}, "such as 256"),
        ({"dims": [64]}, "cannot exceed"),
        ({"layers": 2}, "below the model's own 2"),
        ({"mine": -1}, "at least 0"),
        ({"mine": True}, "whole number"),
        ({"negatives": "3"}, "--mine 3"),
    ],
)
def test_settings_out_of_range_say_why(tiny, tmp_path, settings, message):
    with pytest.raises(tc.InputError, match=message):
        tc.train(topic_pairs(), tmp_path / "m", model=tiny(), **settings)


def test_rehearsal_holds_unrelated_texts_in_place(tiny, tmp_path):
    rng = random.Random(0)
    unrelated = [" ".join(rng.choices([f"w{n}" for n in range(12, 50)], k=8)) for _ in range(50)]
    kept = []
    for bound in (1, 0.99):  # a bound that never binds still brings the rehearsal
        run = tc.train(topic_pairs(), tmp_path / f"m{bound}", model=tiny(), holdout=0, max_drift=bound, **BOLD)
        assert run.report.training["selection"]["blend"] == 1
        kept.append((run.encoder.encode(unrelated) * tc.Encoder(tiny()).encode(unrelated)).sum(1).mean())
    assert 1 - kept[1] < (1 - kept[0]) / 2


def test_a_test_that_is_the_sources_own_validation_split_leaves_another_one():
    data = tc.load_examples(topic_pairs())
    data.validation = tc.load_examples(topic_pairs(60, seed=1))
    parts = divide(Reader(), data, data.validation, None, None, "anchors", 0)
    assert not set(parts.validation.texts_at(parts.validation.queries)) & set(data.validation.texts)


def test_settings_that_cannot_apply_are_refused(tiny):
    with pytest.raises(tc.InputError, match="Leave --holdout out"):
        tc.train(topic_pairs(), model=tiny(), test=topic_pairs(40, seed=1), holdout=0.3)
    for job in (tc.train, tc.evaluate):
        with pytest.raises(tc.InputError, match="already open"):
            job(topic_pairs(), max_length=8, **{"model" if job is tc.train else "models": tc.Encoder(tiny())})
