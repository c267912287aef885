import json
import random

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from tiny import judged_pairs, labelled_texts, sentence, topic_pairs, write_csv

import textcontrast as tc
from textcontrast.data.load import Reader
from textcontrast.training import mining, tune
from textcontrast.training.parts import divide


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@given(st.integers(0, 1000), st.integers(1, 4))
@example(seed=558, count=1)
def test_mining_equals_a_naive_search(tiny, seed, count):
    rng, encoder = random.Random(seed), tc.Encoder(tiny())
    texts = list({sentence(rng): None for _ in range(150)})
    pairs = [(rng.choice(texts[:30]), rng.choice(texts[20:])) for _ in range(200)]
    examples = tc.load_examples(pairs)
    pool = examples.texts_at(examples.documents)
    scores = encoder.similarity([anchor for anchor, _ in pairs], pool)
    for (anchor, positive), row, found in zip(
        pairs, scores, mining.mine_negatives(examples, encoder, count), strict=True
    ):
        known = {anchor} | {text for pair in pairs if anchor in pair for text in pair}
        others = sorted((s for text, s in zip(pool, row, strict=True) if text not in known), reverse=True)
        mined = [row[pool.index(text)] for text in examples.texts_at(found[found >= 0])]
        # A score within rounding of the ceiling may fall on either side of it.
        ceilings = 0.95 * row[pool.index(positive)] + np.array([0, -1e-6, 1e-6])
        assert mined in [pytest.approx([s for s in others if s < ceiling][:count], abs=1e-4) for ceiling in ceilings]


def test_a_pool_past_the_limit_is_shared_out(tiny, monkeypatch):
    monkeypatch.setattr(mining, "_MOST_SEARCHED", 100)
    rows = labelled_texts(400)
    examples, label = tc.load_examples(rows), {row["text"]: row["label"] for row in rows}
    mined = mining.mine_negatives(examples, tc.Encoder(tiny()), 2)
    assert (mined >= 0).mean() > 0.9
    for anchor, found in zip(examples.texts_at(examples.links["left"]), mined, strict=True):
        assert all(label[text] != label[anchor] for text in examples.texts_at(found[found >= 0]))


@pytest.mark.parametrize("ending", ["jsonl", "parquet", "csv"])
def test_the_file_reads_back_with_given_and_new_negatives(tiny, tmp_path, ending):
    rng = random.Random(0)
    rows = [
        {"query": f"=w{n}, ü", "pos": f"w{n} ü {sentence(rng, longest=2)}", "neg": [f"w199 {n}"]} for n in range(30)
    ]
    result = tc.mine(rows, tmp_path / f"out.{ending}", model=tiny(), negatives=2)
    back = tc.load_examples(result.out)
    assert list(back.pairs()) == [(row["query"], row["pos"]) for row in rows]
    assert (back.links["value"] == 0).sum() == 30 + result.negatives > 50
    assert b'"=w' not in (tmp_path / f"out.{ending}").read_bytes() or ending != "csv"


def test_labelled_texts_are_paired_within_their_label(tiny, tmp_path):
    rows = [*labelled_texts(80), {"text": "alone", "label": "rare"}]
    label = {row["text"]: row["label"] for row in rows}
    tc.mine(rows, tmp_path / "out.jsonl", model=tiny())
    written = read(tmp_path / "out.jsonl")
    assert len(written) == 80
    for row in written:
        assert row["anchor"] != row["positive"] and label[row["anchor"]] == label[row["positive"]]
        assert all(label[text] != label[row["anchor"]] for text in row["negatives"])


@pytest.mark.parametrize("by", ["anchors", "documents"])
def test_training_mines_nothing_that_is_held_out(tiny, tmp_path, monkeypatch, by):
    rng = random.Random(0)
    data = [(text, f"{text} w{n}") for n, text in enumerate(sentence(rng, longest=20) for _ in range(120))]
    trained, course = set(), tune.Contrast

    def spy(inputs, batches, recipe):
        trained.update(np.concatenate([batch.candidates for batch in batches.epoch(0)]))
        assert np.mean([batch.given.sum(1).mean() for batch in batches.epoch(0)]) > 1.5
        return course(inputs, batches, recipe)

    monkeypatch.setattr(tune, "Contrast", spy)
    tc.train(data, tmp_path / "m", model=tiny(), mine=2, epochs=1, split_by=by)
    parts = divide(Reader(), data, None, None, None, by, 0)
    assert trained == set(parts.train.links["right"])


def test_the_command_and_its_refusals(tiny, tmp_path, command):
    data = write_csv(tmp_path / "faq.csv", topic_pairs(40))
    done = command("mine", data, "--out", tmp_path / "t.jsonl", "--model", tiny(), "--json")
    assert json.loads(done.stdout)["rows"] == len(read(tmp_path / "t.jsonl")) == 40
    for source, out, message in [
        (data, data, "is the input"),
        (data, tmp_path / "t.jsonl", "--overwrite"),
        (data, tmp_path / "t.txt", "ends in"),
        (judged_pairs("score"), tmp_path / "u.csv", "graded scores"),
    ]:
        with pytest.raises(tc.InputError, match=message):
            tc.mine(source, out, model=tiny())
    with pytest.raises(tc.InputError, match="--loss mnrl"):
        tc.train(judged_pairs("label"), model=tiny(), mine=1)
