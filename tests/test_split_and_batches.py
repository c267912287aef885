import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from tiny import labelled_texts, topic_pairs

import textcontrast as tc
from textcontrast.data.load import Reader
from textcontrast.data.split import hold_out
from textcontrast.training.batches import Batches
from textcontrast.training.parts import divide
from textcontrast.training.recipe import choose_recipe

# Few texts in several spellings, so that duplicates, reversed pairs and shared answers abound.
texts = st.builds(str.format, st.sampled_from(["text {}", "TEXT  {}", "Text {}?"]), st.integers(0, 25))
rows = st.lists(
    st.fixed_dictionaries({"query": texts, "pos": texts, "neg": st.lists(texts, max_size=2)}), min_size=12, max_size=30
)


def number(text):
    return int(text.split()[1].rstrip("?"))


def numbers(examples, ids):
    return [number(text) for text in examples.texts_at(ids)]


def batches_of(examples, **settings):
    return Batches(examples, choose_recipe(examples, {}, seed=0, warmup=0.1, weight_decay=0, **settings))


@given(rows, st.sampled_from(["anchors", "documents"]), st.integers(0, 9))
def test_nothing_held_out_is_left_in_training(rows, by, seed):
    examples = tc.load_examples(rows)
    try:
        train, test = hold_out(examples, 0.2, seed, by)
    except tc.InputError:
        assume(False)
    trained = set(numbers(train, np.r_[train.links["left"], train.links["right"]]))
    held = set(numbers(test, test.queries))
    assert held and not held & trained
    assert test.documents.tolist() == examples.documents.tolist()
    if by == "documents":
        assert all(any(number(r["query"]) == q and number(r["pos"]) not in trained for r in rows) for q in held)


@given(rows)
def test_masks_follow_direct_links_in_both_directions(rows):
    linked = {frozenset((number(row["query"]), number(row["pos"]))) for row in rows}
    assume(sum(len(link) == 2 for link in linked) > 3)
    examples = tc.load_examples(rows)
    batches = list(batches_of(examples, batch_size=5).epoch(0))
    for batch in batches:
        for i, anchor in enumerate(numbers(examples, batch.anchors)):
            for j, candidate in enumerate(numbers(examples, batch.candidates)):
                known, other = frozenset((anchor, candidate)) in linked, anchor != candidate
                assert (batch.positive[i, j], batch.negative[i, j]) == (known and other, not known and other)
    sizes = [len(batch.anchors) for batch in batches]
    assert sum(sizes) == len(rows) and max(sizes) <= 5 and max(sizes) - min(sizes) <= 1
    met = {text for batch in batches for text in examples.texts_at(batch.candidates)}
    assert met == {text for row in rows for text in [row["pos"], *row["neg"]]}


def test_overlap_with_a_test_file_is_removed_and_counted():
    train = [("Lost card", "Block it"), ("Call us", "LOST  CARD?"), ("New PIN", "Block it"), ("Fees", "None at all")]
    parts = divide(Reader(), train, [("lost card", "Block it")], None, None, "anchors", 0)
    assert (list(parts.train.pairs()), parts.overlap) == (train[2:], 2)
    parts = divide(Reader(), train, [("lost card", "Block it")], None, None, "documents", 0)
    assert list(parts.train.pairs()) == train[3:]


def test_the_default_holdout_has_a_cap_and_a_given_one_has_none():
    pairs = tc.load_examples([(f"question {n}", f"answer {n}") for n in range(12_000)])
    sizes = [len(divide(Reader(), pairs, None, None, share, "anchors", 0).test) for share in (None, 0.2)]
    assert sizes == [2000, 2400]


def test_classes_are_split_evenly_and_searched_over_the_training_texts():
    train, test = hold_out(tc.load_examples([*labelled_texts(240), {"text": "alone", "label": "rare"}]), 0.2, 0)
    assert np.bincount(train.links["right"]).tolist() == [24] * 8 + [1]
    assert set(test.documents) == set(train.queries) and not set(test.queries) & set(train.queries)


def test_texts_find_positives_among_very_many_labels():
    examples = tc.load_examples([{"text": f"text {n}", "label": n % 500} for n in range(2500)])
    assert np.mean([batch.positive.any(1).mean() for batch in batches_of(examples).epoch(0)]) > 0.95


def test_a_huge_class_is_never_expanded():
    examples = tc.load_examples([{"text": f"text {n}", "label": int(n < 100_000)} for n in range(100_100)])
    assert len(examples.links) == 100_100
    assert next(examples.pairs()) == ("text 0", "text 1")
    assert next(batches_of(examples).epoch(0)).positive.shape == (128, 128)


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (topic_pairs(), {"loss": "triplet", "margin": 5}, "cannot be reached"),
        (topic_pairs(), {"loss": "cosent"}, "these rows have none"),
        (topic_pairs(), {"margin": 0.3}, "not of mnrl"),
        (topic_pairs(), {"loss": "softmax"}, "must be one of"),
        (topic_pairs(), {"batch_size": 1}, "at least 2"),
        ([{"query": f"question {n}", "answer": "the same"} for n in range(9)], {}, "nothing to learn"),
        ([("a b", "c d", 0.5), ("e f", "g h", 1.5)], {"loss": "mnrl"}, "Use cosent"),
    ],
)
def test_settings_that_make_no_sense_say_why(data, settings, message):
    with pytest.raises(tc.InputError, match=message):
        batches_of(tc.load_examples(data), **settings)


def test_a_corpus_does_not_turn_training_texts_into_queries():
    rows = labelled_texts(300)
    parts = divide(Reader(), rows[:200], None, rows[200:], None, "anchors", 0)
    asked, trained = (set(part.texts_at(part.queries)) for part in (parts.test, parts.train))
    assert len(asked) == 40 and not asked & trained


def test_dissimilar_pairs_are_their_anchors_negatives_under_a_ranking_loss():
    rows = [(f"query {n}", f"passage {n} {k}", int(k == 0)) for n in range(4) for k in range(3)]
    [batch] = batches_of(tc.load_examples(rows), loss="mnrl").epoch(0)
    assert batch.given.sum(1).tolist() == [2] * 4
