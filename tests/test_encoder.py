import json
import pickle
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from tiny import sentence

import textcontrast as tc
from textcontrast.model.graph import quantise_weight
from textcontrast.model.network import TorchEngine
from textcontrast.model.runtime import OnnxEngine
from textcontrast.model.tokens import plan_blocks

TEXTS = [
    "Where is my card?",
    "",
    "  spaced   out \n",
    "Größe ändern",
    "我的卡在哪里？ Где карта 🙂",
    "a <pad> [PAD] b",
    "The parcel came late, and wet. " * 120,
]
SENTENCES = [sentence(random.Random(seed)) for seed in range(200)]


def lowest_cosine(ours, theirs):
    return (ours * theirs / np.linalg.norm(theirs, axis=1, keepdims=True)).sum(1).min()


def with_torch(encoder):
    encoder._engine = TorchEngine(encoder.checkpoint, "cpu")
    return encoder


@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "sentence-transformers/all-mpnet-base-v2",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "intfloat/e5-small-v2",
        "google-bert/bert-base-uncased",
        "distilbert/distilbert-base-uncased",
        "FacebookAI/roberta-base",
    ],
)
def test_real_models_match_sentence_transformers(name):
    encoder = tc.Encoder(name, device="cpu")
    theirs = SentenceTransformer(str(encoder.checkpoint.root), device="cpu").encode(TEXTS, batch_size=1)
    assert isinstance(encoder._engine, OnnxEngine)
    assert lowest_cosine(encoder.encode(TEXTS), theirs) >= 0.9999
    assert encoder.truncated == 1
    assert lowest_cosine(with_torch(encoder).encode(TEXTS), theirs) >= 0.9999
    assert [encoder.checkpoint.prompt(role) for role in ("query", "document")] == (
        ["query: ", "passage: "] if "e5" in name else ["", ""]
    )


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", "mpnet", "modernbert", "deberta-v2"])
def test_random_models_match_sentence_transformers(tiny, kind):
    theirs = SentenceTransformer(str(tiny(kind)), device="cpu").encode(TEXTS + SENTENCES)
    assert lowest_cosine(tc.Encoder(tiny(kind)).encode(TEXTS + SENTENCES), theirs) >= 0.99999


@pytest.mark.parametrize("include_prompt", [True, False])
@pytest.mark.parametrize(
    "pooling", ["mean", "cls", "max", "lasttoken", "weightedmean", ("cls", "mean_sqrt_len_tokens")]
)
def test_declared_pooling_layers_and_prompts(tiny, tmp_path, pooling, include_prompt):
    pool = modules.Pooling(32, pooling, include_prompt=include_prompt)
    stack = [
        modules.Transformer(str(tiny()), max_seq_length=20),
        pool,
        modules.Dense(pool.get_embedding_dimension(), 7),
    ]
    theirs = SentenceTransformer(
        modules=stack, prompts={"query": "w1 w2: ", "document": "w3: "}, default_prompt_name="document"
    )
    theirs.save(str(tmp_path), create_model_card=False)
    ours = tc.Encoder(tmp_path)
    for role, encode in (("query", theirs.encode_query), ("document", theirs.encode_document), (None, theirs.encode)):
        assert lowest_cosine(ours.encode(TEXTS, role), encode(TEXTS)) >= 0.99999


def test_a_dot_product_model_is_not_normalised(tiny, tmp_path):
    theirs = SentenceTransformer(str(tiny()), similarity_fn_name="dot")
    theirs.save(str(tmp_path), create_model_card=False)
    np.testing.assert_allclose(tc.Encoder(tmp_path).encode(TEXTS), theirs.encode(TEXTS), atol=1e-5)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def change_weights(folder, change):
    save_file(change(load_file(folder / "model.safetensors")), folder / "changed")
    (folder / "changed").replace(folder / "model.safetensors")


def test_other_weight_files(tiny, tmp_path):
    folder, expected = shutil.copytree(tiny(), tmp_path / "m"), tc.Encoder(tiny()).encode(TEXTS)
    change_weights(folder, lambda weights: {f"bert.{name}": w.bfloat16() for name, w in weights.items()})
    assert lowest_cosine(tc.Encoder(folder).encode(TEXTS), expected) > 0.999
    torch.save(load_file(tiny() / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    assert lowest_cosine(tc.Encoder(folder).encode(TEXTS), expected) > 0.99999


def test_the_tokenizer_config_wins_over_tokenizer_json(tiny, tmp_path):
    folder = shutil.copytree(tiny(), tmp_path / "m")
    edit(folder / "tokenizer_config.json", tokenizer_class="BertTokenizer", do_lower_case=False)
    assert lowest_cosine(tc.Encoder(folder).encode(TEXTS), SentenceTransformer(str(folder)).encode(TEXTS)) > 0.99999


DAMAGE = {
    "lacks": lambda folder: change_weights(folder, lambda weights: dict(list(weights.items())[:-9])),
    "no tokenizer files": lambda folder: (folder / "tokenizer.json").unlink(),
    "never run": lambda folder: edit(folder / "config.json", auto_map={"AutoModel": "code.Model"}),
    "only Transformer": lambda folder: (folder / "modules.json").write_text('[{"type": "their.Module", "path": ""}]'),
    "newer textcontrast": lambda folder: (folder / "textcontrast.json").write_text('{"format_version": 2}'),
    "damaged|cannot be loaded": lambda folder: (folder / "model.safetensors").write_bytes(b"junk" * 9),
    "no such model folder": shutil.rmtree,
}


@pytest.mark.parametrize("kind", ["bert", "modernbert"])
@pytest.mark.parametrize("message", DAMAGE)
def test_models_that_cannot_be_run_faithfully_are_refused(tiny, tmp_path, kind, message):
    DAMAGE[message](folder := shutil.copytree(tiny(kind), tmp_path / "m"))
    with pytest.raises(tc.InputError, match=message):
        tc.Encoder(folder)


def test_max_length_stays_inside_the_position_table(tiny):
    assert tc.Encoder(tiny(), max_length=66).encode("w1 " * 99).shape == (32,)
    with pytest.raises(tc.InputError, match="between 3 and 64"):
        tc.Encoder(tiny("roberta"), max_length=65)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_a_vector_does_not_depend_on_its_batch(precision):
    encoder = tc.Encoder(precision=precision, device="cpu")
    together = encoder.encode(SENTENCES + TEXTS)
    np.testing.assert_allclose(together[:30], [encoder.encode(text) for text in SENTENCES[:30]], atol=1e-6)
    assert (together * tc.Encoder().encode(SENTENCES + TEXTS)).sum(1).mean() > 0.99


@given(st.integers(0, 10_000))
def test_int8_weights_cannot_overflow_the_sums_of_avx2(seed):
    weight = np.random.default_rng(seed).standard_t(3, (20, 16)).astype(np.float32)
    levels, step = quantise_weight(weight)
    assert 255 * np.abs(levels.astype(int).reshape(20, -1, 2).sum(2)).max() < 2**15
    assert (np.abs(levels * step[:, None] - weight) <= 0.501 * step[:, None]).all()


def test_any_iterable_in_input_order(tiny, monkeypatch):
    encoder, texts = tc.Encoder(tiny()), SENTENCES[:20] + SENTENCES[:5]
    expected = np.array([encoder.encode(text) for text in texts])
    monkeypatch.setattr("textcontrast.model.encoder._SLAB_TEXTS", 7)
    column = datasets.Dataset.from_dict({"text": texts})["text"]
    for source in (iter(texts), np.array(texts), pd.Series(texts, index=range(25, 0, -1)), column):
        np.testing.assert_allclose(encoder.encode(source), expected, atol=1e-6)
    assert encoder.encode([]).shape == (0, 32) and expected.dtype == np.float32
    assert np.isfinite(encoder.encode(["half \ud83d an emoji", "fine"])).all()
    np.testing.assert_allclose(encoder.similarity(texts[:2], texts), expected[:2] @ expected.T, atol=1e-6)
    for missing in (None, float("nan")):
        with pytest.raises(tc.InputError, match="position 1"):
            encoder.encode(["a", missing])


def test_repeated_texts_are_embedded_once(tiny, monkeypatch):
    encoder, seen, run = tc.Encoder(tiny(), device="cpu"), [], OnnxEngine.__call__
    monkeypatch.setattr(
        OnnxEngine, "__call__", lambda self, block, alone: seen.append(len(block.ids)) or run(self, block, alone)
    )
    for _ in range(2):
        encoder.encode(["w1", "w2"] * 50)
    assert seen == [2, 2]


def test_dim_and_long_mean(tiny):
    encoder = tc.Encoder(tiny(), max_length=7, query_prompt="w9 ")
    short = encoder.encode("w1 w2")[:8]
    np.testing.assert_allclose(encoder.encode("w1 w2", dim=8), short / np.linalg.norm(short), atol=1e-6)
    windows = encoder.encode(["w1 w2 w3", "w4 w5 w6 w7", "w8"], "query")
    mean = 6 * windows[0] + 7 * windows[1]
    found = encoder.encode(["w1 w2 w3 w4 w5 w6 w7", "w8", ""], "query", long="mean")
    np.testing.assert_allclose(found[:2], [mean / np.linalg.norm(mean), windows[2]], atol=1e-6)
    assert encoder.truncated == 0


@given(st.lists(st.sampled_from(["w1 ", "w23", " " * 90, "x" * 120, "é", ", "]), max_size=200).map("".join))
def test_reading_only_the_start_of_a_text_gives_the_same_tokens(tiny, text):
    tokenizer = tc.Encoder(tiny(), max_length=12).tokenizer
    tokens, expected = tokenizer([text]), tokenizer.standalone().encode(text)
    assert (tokens.ids.tolist(), tokens.truncated) == (expected.ids, len(tokenizer.split([text])[0]) > 10)


@given(st.lists(st.integers(1, 60), max_size=80), st.integers(10, 300), st.sampled_from([0, 0.25, 1e6]))
def test_blocks_cover_every_text_within_their_limits(lengths, budget, padding):
    lengths = np.array(lengths, np.int64)
    blocks = list(plan_blocks(lengths, budget, padding))
    assert sorted(row for block in blocks for row in block) == list(range(len(lengths)))
    assert all(
        (len(b) == 1 or lengths[b].sum() <= budget) and lengths[b[-1]] <= lengths[b[0]] * (1 + padding) for b in blocks
    )


def test_threads_pickles_and_worker_processes(tiny):
    encoder = tc.Encoder(tiny(), max_length=9)
    expected = encoder.encode(SENTENCES)
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_allclose(list(pool.map(encoder.encode, SENTENCES)), expected, atol=1e-6)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(encoder)).encode(SENTENCES), expected)
    mapped = datasets.Dataset.from_dict({"text": SENTENCES}).map(
        lambda rows: {"v": encoder.encode(rows["text"])}, batched=True, num_proc=2
    )
    np.testing.assert_allclose(mapped["v"][:], expected, atol=1e-6)


def test_a_cached_model_needs_no_network_and_no_torch():
    tc.Encoder()
    script = """
import sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sys.exit(event))
import textcontrast as tc
assert "numpy" not in sys.modules
print(tc.Encoder(device="cpu").encode("hello").shape, {"torch", "transformers"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "(384,) set()"
