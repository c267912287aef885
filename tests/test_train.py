import json
import random
import shutil

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from tiny import judged_pairs, labelled_texts, sentence, topic_pairs
from transformers import AutoModel, AutoTokenizer

import textcontrast as tc
from textcontrast.training import course, loop

QUICK = {"holdout": 0, "epochs": 1, "learning_rate": 1e-3}


def weights(run):
    return (run.out / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (topic_pairs(), {}),
        (topic_pairs(), {"loss": "triplet"}),
        (topic_pairs(), {"loss": "triplet", "distance": "euclidean", "negatives": "hardest"}),
        (topic_pairs(), {"loss": "contrastive"}),
        (labelled_texts(), {}),
        (labelled_texts(), {"loss": "triplet"}),
        (labelled_texts(), {"loss": "contrastive"}),
        (judged_pairs("label"), {}),
        (judged_pairs("label"), {"loss": "cosent"}),
        (judged_pairs("score"), {}),
    ],
)
def test_every_shape_and_loss_learns(tiny, tmp_path, data, settings):
    run = tc.train(data, tmp_path / "m", model=tiny(), epochs=8, learning_rate=3e-3, **settings)
    assert run.report.verdict == "better"
    assert [result["label"] for result in run.report.results] == ["base", "tuned", "BM25"]
    assert json.loads((tmp_path / "m.run/report.json").read_text()) == run.report.to_dict()
    assert run.encoder.threshold == run.report.results[1].get("threshold")


def test_a_test_set_is_scored_as_evaluate_scores_it(tiny, tmp_path):
    test = topic_pairs(40, seed=1)
    run = tc.train(topic_pairs() + test[:3], tmp_path / "m", model=tiny(), test=test, **QUICK)
    expected = tc.evaluate(test, [tiny(), tmp_path / "m"])
    assert [r["metrics"] for r in run.report.results] == [r["metrics"] for r in expected.results]
    assert run.report.training["overlap_removed"] >= 3


def test_the_seed_decides_the_model_and_the_callers_random_state_is_kept(tiny, tmp_path):
    model, state = tiny(), torch.get_rng_state()
    runs = [tc.train(topic_pairs(64), tmp_path / f"m{n}", model=model, seed=n // 2, **QUICK) for n in np.arange(3)]
    assert weights(runs[0]) == weights(runs[1]) != weights(runs[2])
    assert torch.equal(state, torch.get_rng_state())
    assert (runs[0].report.results, runs[0].report.verdict) == ([], None)


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", "mpnet", "modernbert"])
def test_a_saved_model_gives_the_same_vectors_everywhere(tiny, tmp_path, kind):
    data = [(f"secret {anchor}", positive) for anchor, positive in topic_pairs(40)]
    run = tc.train(data, tmp_path / "m", model=tiny(kind), query_prompt="w1: ", max_length=12, **QUICK)
    texts = ["w3 w4", "", "w5 " * 40]
    ours = run.encoder.encode(texts, "query")
    assert not np.allclose(run.encoder.encode(texts[0]), tc.Encoder(tiny(kind)).encode(texts[0]), atol=1e-4)
    np.testing.assert_allclose(SentenceTransformer(str(run.out)).encode_query(texts), ours, atol=1e-5)
    padded = AutoTokenizer.from_pretrained(run.out)(
        [f"w1: {t}" for t in texts], padding=True, truncation=True, return_tensors="pt"
    )
    mask = padded["attention_mask"]
    hidden = AutoModel.from_pretrained(run.out)(input_ids=padded["input_ids"], attention_mask=mask)[0].detach()
    np.testing.assert_allclose(torch.nn.functional.normalize((hidden * mask[..., None]).sum(1)), ours, atol=1e-5)
    contents = b"".join(file.read_bytes() for file in run.out.rglob("*") if file.is_file())
    assert b"secret" not in contents and str(tmp_path.parent).encode() not in contents


def test_dense_layers_are_trained_and_saved(tiny, tmp_path):
    base = SentenceTransformer(
        modules=[modules.Transformer(str(tiny())), modules.Pooling(32, "cls"), modules.Dense(32, 8)]
    )
    base.save(str(tmp_path / "base"), create_model_card=False)
    run = tc.train(topic_pairs(40), tmp_path / "m", model=tmp_path / "base", **QUICK)
    tuned = SentenceTransformer(str(run.out))
    assert not torch.equal(tuned[2].linear.weight, base[2].linear.weight)
    np.testing.assert_allclose(tuned.encode("w1 w2"), run.encoder.encode("w1 w2"), atol=1e-5)


def test_history_and_callback(tiny, tmp_path):
    seen = []
    tc.train(topic_pairs(100), tmp_path / "m", model=tiny(), batch_size=10, warmup=0.2, callback=seen.append, **QUICK)
    assert seen == [json.loads(line) for line in (tmp_path / "m.run/history.jsonl").read_text().splitlines()]
    assert [step["learning_rate"] * 1000 for step in seen] == pytest.approx([0.5, *(n / 9 for n in range(9, 0, -1))])


def test_out_is_checked_first_and_only_our_own_model_is_replaced(tiny, tmp_path):
    def train(out, **options):
        return tc.train(topic_pairs(40), out, **{"model": tiny()} | QUICK | options)

    first = weights(train(tmp_path / "m"))
    (tmp_path / "file").write_text("mine")
    theirs = shutil.copytree(tiny(), tmp_path / "theirs")
    for out, overwrite, message in [
        ("m", False, "--overwrite"),
        ("file", True, "is a file"),
        ("file/m", True, "cannot be"),
        (theirs, True, "did not write"),
    ]:
        with pytest.raises(tc.InputError, match=message):
            train(tmp_path / out, overwrite=overwrite, callback=pytest.fail)
    run = train(tmp_path / "m", overwrite=True, model=tmp_path / "m", test=topic_pairs(40, seed=1))
    assert weights(run) != first and run.report.results[0]["metrics"] != run.report.results[1]["metrics"]
    (tmp_path / "m/notes.txt").write_text("mine")
    with pytest.raises(tc.InputError, match=r"notes\.txt"):
        train(tmp_path / "m", overwrite=True)


def test_a_diverging_run_saves_nothing(tiny, tmp_path):
    with pytest.raises(tc.TrainingError, match="learning rate is likely too high"):
        tc.train(topic_pairs(), tmp_path / "m", model=tiny(), learning_rate=1e30)
    assert not (tmp_path / "m").exists()


def test_a_collapsed_model_is_not_saved(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(
        course, "batch_loss", lambda recipe, batch, anchors, candidates: torch.cat([anchors, candidates]).std(0).sum()
    )
    with pytest.raises(tc.TrainingError, match="same vector"):
        tc.train(
            topic_pairs(),
            tmp_path / "m",
            model=tiny(hidden_dropout_prob=0.0),
            holdout=0,
            epochs=12,
            learning_rate=0.05,
            precision="float32",
        )


def test_running_out_of_memory_leads_to_smaller_chunks(tiny, tmp_path, monkeypatch):
    compute = loop.compute_gradients

    def small_device(network, tokens, rows, loss_of, chunking, seed):
        if chunking.block_tokens > 200:
            raise torch.OutOfMemoryError
        return compute(network, tokens, rows, loss_of, chunking, seed)

    monkeypatch.setattr(loop, "compute_gradients", small_device)
    assert len(tc.train(topic_pairs(64), tmp_path / "m", model=tiny(), **QUICK).history) == 4


def test_too_little_memory_is_refused(tiny, tmp_path):
    with pytest.raises(tc.InputError, match="Raise --memory"):
        tc.train(topic_pairs(64), tmp_path / "m", model=tiny(), memory="50MB", **QUICK)


def test_reversed_labels_are_caught(tiny, tmp_path):
    rng = random.Random(0)
    texts = [sentence(rng) for _ in range(80)]
    rows = [(text, sentence(rng) if n % 2 else f"{text} w1", n % 2) for n, text in enumerate(texts)]
    with pytest.raises(tc.InputError, match="--similar 0"):
        tc.train(rows, tmp_path / "m", model=tiny(), **QUICK)
    assert tc.train(rows, tmp_path / "m", model=tiny(), similar=0, **QUICK).encoder.threshold > 0


def test_contrastive_loss_keeps_labels_apart(tiny, tmp_path):
    rng = random.Random(0)
    noise = [{"text": sentence(rng, longest=20), "label": f"class_{n % 8}"} for n in range(320)]
    run = tc.train(noise, tmp_path / "m", model=tiny(), loss="contrastive", **QUICK | {"epochs": 4, "batch_size": 64})
    vectors = run.encoder.encode(row["text"] for row in noise)
    assert (vectors @ vectors.T).mean() < 0.75  # where labels say nothing, the loss is least at a similarity near 0.56
