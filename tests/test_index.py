import itertools
import random
import resource
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import xxhash
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from tiny import sentence

import textcontrast as tc
from textcontrast.evaluation.keywords import KeywordScores
from textcontrast.evaluation.scorers import Embedder, HybridScores
from textcontrast.search import approximate, postings
from textcontrast.search.bm25 import terms_of
from textcontrast.search.filters import parse_conditions
from textcontrast.search.passages import split_passages

FILTERS = [
    (None, lambda fields: True),
    ({"n": 1}, lambda fields: fields["n"] == 1),
    ({"n": [0, 3], "tags": "a"}, lambda fields: fields["n"] in (0, 3) and "a" in fields["tags"]),
    ({"n": {"gt": 0, "$lte": 2}}, lambda fields: 0 < fields["n"] <= 2),
]
ids = st.integers(0, 15).map(str)
fields = st.fixed_dictionaries({"n": st.integers(0, 3), "tags": st.lists(st.sampled_from("ab"), max_size=2)})


def unit_vectors(seed, count, width=8):
    vectors = np.random.default_rng(seed).normal(size=(count, width))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


class IndexAgainstADict(RuleBasedStateMachine):
    """One handle writes and another reads."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.writer, self.reader = (tc.Index(self.folder / "a.index", dimension=8) for _ in range(2))
        self.expected = {}

    @rule(documents=st.dictionaries(ids, fields, min_size=1, max_size=6), seed=st.integers(0, 10**6))
    def add(self, documents, seed):
        vectors = unit_vectors([seed, *map(int, documents)], len(documents))
        self.writer.add([f"text {seed}"] * len(documents), documents.keys(), documents.values(), vectors=3 * vectors)
        self.expected |= {
            name: (f"text {seed}", documents[name], v) for name, v in zip(documents, vectors, strict=True)
        }

    @rule(names=st.sets(ids, max_size=5))
    def remove(self, names):
        assert self.writer.remove(names) == sum(self.expected.pop(name, None) is not None for name in names)

    @rule()
    def fail_halfway(self):
        with pytest.raises(tc.InputError, match="position 1"):
            self.writer.add(["a", "b"], ["0", "1"], vectors=[[1] * 8, [np.nan] * 8])

    @rule()
    def reopen(self):
        self.writer.close()
        self.writer = tc.Index(self.folder / "a.index")

    @invariant()
    def agrees(self):
        assert len(self.reader) == len(self.expected)
        [query] = unit_vectors(len(self.expected), 1)
        for where, keep in FILTERS:
            best = sorted((e for e in self.expected.items() if keep(e[1][1])), key=lambda e: -e[1][2] @ query)[:3]
            hits = self.reader.search(query, k=3, where=where)
            assert [(h.id, h.text, h.metadata) for h in hits] == [(name, text, data) for name, (text, data, _) in best]
            assert [hit.score for hit in hits] == pytest.approx([entry[2] @ query for _, entry in best], abs=1e-5)

    def teardown(self):
        self.writer.close()
        self.reader.close()
        shutil.rmtree(self.folder)


TestIndexAgainstADict = IndexAgainstADict.TestCase
TestIndexAgainstADict.settings = settings(max_examples=15, stateful_step_count=25)


@pytest.mark.parametrize(
    ("where", "found"),
    [
        ({"year": 2020}, "ab"),
        ({"year": "2020"}, "ab"),
        ({"year": {">=": 1000}}, "ab"),
        ({"day": {"lt": "2021-01-01"}}, "a"),
        ({"open": True}, "a"),
        ({"code": "1.1"}, ""),
        ({"it's; --": "x' OR '1"}, "c"),
        ({"year": []}, ""),
        (parse_conditions(["year=2020", "year=999", "year < 2000.5"]), "c"),
    ],
)
def test_filters(tmp_path, where, found):
    index = tc.Index(tmp_path / "a", dimension=8)
    metadata = [
        {"year": np.int64(2020), "day": "2020-05-01", "open": True},
        {"year": "2020", "day": "2021-05-01", "open": 1, "code": "1.10"},
        {"year": "999", "day": 7, "it's; --": "x' OR '1"},
    ]
    index.add(list("abc"), list("abc"), metadata, vectors=unit_vectors(0, 3))
    assert "".join(sorted(hit.id for hit in index.search(np.ones(8), where=where))) == found


@given(
    st.lists(st.sampled_from(["w1 ", "w2. ", "\n\n", "\n", "中文", "unbroken" * 3, "  "]), max_size=120).map("".join)
)
def test_passages_lose_nothing_and_fit(tiny, text):
    tokenizer = tc.Encoder(tiny(), max_length=20, document_prompt="w1 w2 ").tokenizer
    passages = [text[start:stop] for start, stop in split_passages([text], tokenizer)[0]]
    assert "".join(passages) == text
    assert tokenizer(passages, "w1 w2 ").truncated == 0


def test_a_hit_is_a_document_with_its_best_passage(tiny, tmp_path):
    paragraphs = [f"w{n} " * 45 + "w0." for n in range(1, 30)]
    index = tc.Index(tmp_path / "a", tiny())
    index.add(["\n\n".join(paragraphs), "w150", "w160"], ["long", "short", 7])
    hits = index.search(paragraphs[20], k=3)
    assert (hits[0].passage, hits[0].score) == (paragraphs[20], pytest.approx(1))
    assert sorted(hit.id for hit in hits) == ["7", "long", "short"]
    assert [row[0].id for row in index.search(["w160", "w150"], k=1)] == ["7", "short"]


def test_hybrid_search_ranks_as_evaluation_does(tiny, tmp_path):
    rng = random.Random(0)
    texts, queries = list({sentence(rng) for _ in range(300)}), [sentence(rng) for _ in range(5)] + ["unheard"]
    index = tc.Index(tmp_path / "a", tiny(), query_prompt="w1 ", document_prompt="w2 ")
    index.add(["w101 gone"], ["old"])
    index.search("w101", mode="hybrid")
    index.add(texts, range(len(texts)), [{"odd": n % 2} for n in range(len(texts))])
    index.remove("old")
    expected = HybridScores(Embedder(index.encoder)(queries, texts), KeywordScores(queries, texts)).top(slice(None), 5)
    for hits, (_, scores) in zip(index.search(queries, 5, mode="hybrid"), expected, strict=True):
        assert [hit.score for hit in hits] == pytest.approx(scores, abs=1e-4)
    assert [hit.metadata for hit in index.search("w101", where={"odd": 1}, mode="hybrid")] == [{"odd": 1}] * 10


@settings(max_examples=40)
@given(st.lists(st.dictionaries(ids, st.none() | st.text("bcd 好", max_size=12), max_size=12), min_size=1, max_size=8))
def test_stored_keywords_equal_those_built_from_the_texts_that_are_left(changes):
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        patch.setattr(postings, "_BLOCK", 8)
        tc.Index(f"{folder}/a", dimension=8).close()
        with closing(sqlite3.connect(f"{folder}/a")) as db:
            left, keys = {}, itertools.count(1)
            for change in changes:
                postings.remove(db, [left.pop(name)[0] for name in change if name in left])
                new = {name: (next(keys), text) for name, text in change.items() if text is not None}
                postings.add(db, new.values())
                left |= new
                known, texts = [key for key, _ in left.values()], [text for _, text in left.values()]
                [(places, expected)] = KeywordScores(["b c b cd 好"], texts).top(slice(None), 99)
                found, scores = postings.Keywords(db).search(db, "b c b cd 好", 99, None)
                wanted = {known[place]: score for place, score in zip(places, expected, strict=True)}
                assert dict(zip(found, scores, strict=True)) == pytest.approx(wanted, rel=1e-5)
            postings.remove(db, known)
            assert not db.execute("SELECT 1 FROM postings UNION SELECT 1 FROM blocks").fetchall()


def test_stored_terms_stay_what_they_were():
    assert terms_of(["Running cards"])[0].tolist() == [xxhash.xxh3_64_intdigest(w) >> 1 for w in (b"run", b"card")]


def test_own_vectors_get_keywords_together_with_a_model(tiny, tmp_path):
    index = tc.Index(tmp_path / "a", dimension=8)
    index.add([f"w{n} w7" for n in range(10, 60)], range(10, 60), {"Shelf": 1, "a": 2}, vectors=unit_vectors(0, 50))
    index.reembed(tiny())
    assert [(hit.id, hit.score >= 0.5) for hit in index.search("w31", 1, mode="hybrid")] == [("31", True)]
    assert index.info()["fields"] == ["Shelf", "a"]


def test_an_index_answers_only_with_its_own_model(tiny, tmp_path):
    shutil.copytree(tiny(), tmp_path / "here/model")
    with tc.Index(tmp_path / "here/a.index", tmp_path / "here/model", max_length=9) as index:
        index.add(["w1", "w2 w3"], ["one", "two"])
    home = (tmp_path / "here").rename(tmp_path / "moved")
    reader = tc.Index(home / "a.index")
    assert reader.search("w2 w3")[0].score == pytest.approx(1)
    (home / "model").rename(tmp_path / "elsewhere")
    with pytest.raises(tc.InputError, match="no longer there"):
        tc.Index(home / "a.index").search("w1")
    assert tc.Index(home / "a.index", tmp_path / "elsewhere").search("w1")[0].id == "one"
    shutil.copytree(tiny("mpnet"), home / "model")
    with pytest.raises(tc.InputError, match="has changed"):
        tc.Index(home / "a.index").add("w5")
    with pytest.raises(tc.InputError, match="another model"):
        tc.Index(home / "a.index", tiny("mpnet"))
    tc.Index(home / "a.index").reembed(tiny("mpnet"))
    assert reader.search("w1")[1].score == pytest.approx(tc.Encoder(tiny("mpnet")).similarity("w1", "w2 w3").item())


def test_foreign_and_newer_files_are_refused_untouched(tmp_path):
    (tmp_path / "notes").write_text("mine " * 100)
    tc.Index(tmp_path / "newer", dimension=8).close()
    for name, script in (
        ("theirs", "PRAGMA journal_mode = WAL; CREATE TABLE t (x)"),
        ("newer", "PRAGMA user_version = 2"),
    ):
        with closing(sqlite3.connect(tmp_path / name)) as db:
            db.executescript(script)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for name, message in (
        ("notes", "not a textcontrast"),
        ("theirs", "not a textcontrast"),
        (".", "not a textcontrast"),
        ("newer", "Upgrade"),
    ):
        with pytest.raises(tc.InputError, match=message):
            tc.Index(tmp_path / name, dimension=8)
    with pytest.raises(tc.InputError, match="no such index"):
        tc.Index(tmp_path / "absent")
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_large_index_turns_approximate_and_keeps_its_recall(tmp_path, monkeypatch):
    monkeypatch.setattr(approximate, "EXACT_VALUES", 16 * 2000)
    vectors = unit_vectors(0, 40, 16)[np.arange(6100) % 40] + 0.7 * unit_vectors(1, 6100, 16)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    queries, path, cache = vectors[6000:], tmp_path / "a", tmp_path / "a.faiss"
    index = tc.Index(path, dimension=16)

    def add(numbers):
        index.add([""] * len(numbers), numbers, [{"n": n} for n in numbers], vectors=vectors[numbers])

    def recall(numbers, **options):
        exact = np.array(numbers)[np.argsort(-queries @ vectors[numbers].T)[:, :10]]
        found = tc.Index(path).search(queries, **options)
        assert all(len(hits) == 10 and {int(hit.id) for hit in hits} <= set(numbers) for hits in found)
        return (
            np.mean([len({int(hit.id) for hit in hits} & set(best)) for hits, best in zip(found, exact, strict=True)])
            / 10
        )

    add(range(1000))
    assert index.info()["search"] == "exact"
    add(range(1000, 5000))
    add(range(5000, 5900))
    written = cache.stat().st_mtime_ns
    add(range(5900, 6000))
    index.remove(range(500))
    assert index.info()["search"] == "approximate" and recall(range(500, 6000)) >= 0.95
    assert recall(range(5880, 5910), where={"n": {"gte": 5880, "lt": 5910}}) == 1
    assert cache.stat().st_mtime_ns == written
    cache.write_bytes(b"\xff" * 200 + cache.read_bytes()[200:])
    assert recall(range(500, 6000)) == 1
    assert cache.read_bytes()[0] != 0xFF and recall(range(500, 6000)) >= 0.95


WRITER = """
import itertools, sys, numpy, textcontrast as tc
from textcontrast.search import approximate
approximate.EXACT_VALUES = 8 * 400
index = tc.Index(sys.argv[1], dimension=8)
for batch in range(len(index) // 50, 2000):
    ids = range(50 * batch, 50 * batch + 50)
    index.add(["x" * 500] * 50, ids, {"batch": batch}, vectors=numpy.random.default_rng(batch).normal(size=(50, 8)))
    print(batch + 1, flush=True)
"""


def test_killed_writers_lose_nothing_while_readers_go_on(tmp_path):
    path, rng = tmp_path / "a", random.Random(0)
    reader = tc.Index(path, dimension=8)

    def read(_):
        assert len(reader) % 50 == 0
        assert len(reader.search(np.ones(8), 60, {"batch": 0})) == 50

    for _ in range(6):
        with subprocess.Popen([sys.executable, "-c", WRITER, path], stdout=subprocess.PIPE) as writer:
            lines = [writer.stdout.readline() for _ in range(rng.randint(1, 5))]
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(read, range(rng.randint(1, 20))))
            writer.kill()
            acknowledged = int((lines + writer.stdout.readlines())[-1])
        reader.close()
        reader = tc.Index(path)
        assert len(reader) in (50 * acknowledged, 50 * acknowledged + 50)
        assert len(reader.search(np.ones(8), 60, {"batch": acknowledged - 1})) == 50
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_full_disk_leaves_the_index_as_it_was(tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", WRITER, tmp_path / "a"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)),
    )
    assert "Is the disk full?" in result.stderr
    assert len(tc.Index(tmp_path / "a")) == 50 * int(result.stdout.split()[-1])


def test_an_encoder_whose_files_were_replaced_is_not_bound(tiny, tmp_path):
    encoder = tc.Encoder(shutil.copytree(tiny(), tmp_path / "m"))
    shutil.rmtree(tmp_path / "m")
    shutil.copytree(tiny("mpnet"), tmp_path / "m")
    with pytest.raises(tc.InputError, match="Open it anew"):
        tc.Index(tmp_path / "a", encoder)


def test_a_reader_in_a_read_only_folder_sees_later_writes(tmp_path, monkeypatch):
    def add(name):
        with tc.Index(tmp_path / "a", dimension=8) as writer:
            writer.add(name, name, vectors=np.ones(8))

    add("first")
    with monkeypatch.context() as patch:
        patch.setattr("os.access", lambda *_: False)
        reader = tc.Index(tmp_path / "a")
    assert len(reader) == 1
    add("second")
    assert len(reader.search(np.ones(8))) == 2


def test_exact_search_of_thousands_equals_brute_force(tmp_path):
    vectors, index = unit_vectors(0, 3000, 384), tc.Index(tmp_path / "a", dimension=384)
    index.add([""] * 3000, range(3000), [{"n": n % 3} for n in range(3000)], vectors=vectors)
    for query in unit_vectors(1, 5, 384):
        best = np.argsort(-vectors @ query)
        assert [int(hit.id) for hit in index.search(query)] == best[:10].tolist()
        assert [int(hit.id) for hit in index.search(query, where={"n": 1})] == best[best % 3 == 1][:10].tolist()


def test_threads_search_one_index_while_another_adds(tmp_path):
    vectors = np.random.default_rng(0).standard_normal((600, 16))
    index = tc.Index(tmp_path / "a.index", dimension=16)
    index.add("first", 0, vectors=vectors[0])

    def add():
        for start in range(1, 600, 10):
            ids = range(start, min(start + 10, 600))
            index.add(map(str, ids), ids, vectors=vectors[ids])

    with ThreadPoolExecutor(4) as pool:
        writer = pool.submit(add)
        found = set(pool.map(lambda _: index.search(vectors[0], k=3)[0].id, range(400)))
        writer.result()
    assert found == {"0"} and len(index) == 600
