"""Which shape a table has, and which column plays which role."""

import pandas as pd
import pytest
from tiny import write_csv

import textcontrast as tc
from textcontrast.data.relations import triplets

COLUMNS = {
    "ask": [f"How does thing number {n} work?" for n in range(12)],
    "reply": [f"Thing number {n} works by itself, once it has been switched on." for n in range(12)],
    "other": [f"Nothing to do with item {n} at all." for n in range(12)],
    "count": list(range(1, 13)),
    "code": [f"TK-{n * 37}" for n in range(12)],
    "topic": ["billing", "cards", "login"] * 4,
    "two topics": ["billing", "cards"] * 6,
    "binary": [1, 0] * 6,
    "words": ["Yes", "no", "YES", "No"] * 3,
    "grade": [f"{n % 5},5" for n in range(12)],
    "three": [2, 0, 1] * 4,
    "phrases": ["tech support", "billing issue"] * 6,
    "chinese": ["技术", "销售", "售后"] * 4,
    "name": [f"Blue kettle{n}" for n in range(12)],
    "percent": [90, 15, 40] * 4,
    "ones": [1] * 12,
}


def load(tmp_path, header, contents, **options):
    rows = zip(*(COLUMNS[name] for name in contents.split(",")), strict=True)
    return tc.load_examples(write_csv(tmp_path / "a.csv", rows, header and header.split(","), delimiter=";"), **options)


@pytest.mark.parametrize(
    ("header", "contents", "kind", "anchor"),
    [
        ("id,Answer,QUESTION", "count,reply,ask", "pairs", "QUESTION"),
        ("question,answer,category", "ask,reply,two topics", "pairs", "question"),
        ("question,answer,label", "ask,reply,topic", "pairs", "question"),
        ("question,answer,label", "ask,reply,ones", "pairs", "question"),
        ("question,answer,published", "ask,reply,binary", "pairs", "question"),
        ("question,resolution,category", "ask,reply,topic", "pairs", "question"),
        ("question,answer,score", "ask,reply,ones", "pairs", "question"),
        ("query,passage,relevant", "ask,reply,binary", "labelled_pairs", "query"),
        ("text,query", "reply,ask", "pairs", "query"),
        ("ticket,Frage,Antwort", "code,ask,reply", "pairs", "Frage"),
        (None, "count,ask,reply", "pairs", "column 2"),
        (None, "ask,reply,other", "pairs", "column 1"),
        ("sentence1,sentence2,label", "ask,reply,words", "labelled_pairs", "sentence1"),
        ("sentence1,sentence2,gold", "ask,reply,binary", "labelled_pairs", "sentence1"),
        (None, "binary,ask,reply", "labelled_pairs", "column 2"),
        ("Score,Sentence 1,Sentence 2", "grade,ask,reply", "scored_pairs", "Sentence 1"),
        ("sentence1,sentence2,label", "ask,reply,grade", "scored_pairs", "sentence1"),
        (None, "ask,reply,grade", "scored_pairs", "column 1"),
        ("Nachricht,Kategorie", "ask,phrases", "classes", "Nachricht"),
        ("内容,类别", "ask,chinese", "classes", "内容"),
        (",0,1", "count,ask,reply", "pairs", "0"),
        ("intent,text", "topic,ask", "classes", "text"),
        ("question,category", "ask,topic", "classes", "question"),
        ("id,text,label", "code,ask,three", "classes", "text"),
        (None, "ask,topic", "classes", "column 1"),
    ],
)
def test_shape_and_roles(tmp_path, header, contents, kind, anchor):
    examples = load(tmp_path, header, contents)
    roles = examples.readings[0].columns
    assert (examples.kind, len(examples), roles.get("anchor") or roles["text"]) == (kind, 12, [anchor])
    assert examples.texts[0] == COLUMNS["ask"][0]


@pytest.mark.parametrize(
    ("header", "contents", "message", "cure", "kind"),
    [
        (
            "question,context,answer",
            "ask,other,reply",
            '"positive=context" or',
            {"columns": "positive=answer"},
            "pairs",
        ),
        (
            "eins,zwei,drei",
            "ask,reply,other",
            "anchor=zwei,positive=drei",
            {"columns": {"anchor": 1, "positive": "ZWEI"}},
            "pairs",
        ),
        (None, "ask,reply,percent", "score=3", {"columns": "score=3"}, "scored_pairs"),
        ("query,passage,label", "ask,reply,three", "ignore=label", {"columns": "ignore=label"}, "pairs"),
        ("Product,Blurb,Price", "name,reply,grade", "ignore=Price", {"columns": "ignore=Price"}, "pairs"),
        ("text1,text2,label", "ask,reply,topic", "holds billing, cards", {"columns": "ignore=label"}, "pairs"),
        ("premise,hypothesis,label", "ask,reply,three", "score=label", {"columns": "score=label"}, "scored_pairs"),
        ("sentence1,sentence2,label", "ask,reply,two topics", "--similar", {"similar": "cards"}, "labelled_pairs"),
        (
            "id,title,text",
            "count,ask,reply",
            "Training needs pairs",
            {"columns": "anchor=title,positive=text"},
            "pairs",
        ),
    ],
)
def test_an_ambiguity_is_an_error_whose_cure_works(tmp_path, header, contents, message, cure, kind):
    with pytest.raises(tc.InputError, match=message):
        load(tmp_path, header, contents)
    assert load(tmp_path, header, contents, **cure).kind == kind


def test_values_are_read_as_meant(tmp_path):
    assert load(tmp_path, "s1,s2,score", "ask,reply,grade").links["value"][:2].tolist() == [0.5, 1.5]
    assert load(tmp_path, "s1,s2,label", "ask,reply,words").links["value"][:4].tolist() == [1, 0, 1, 0]
    assert load(tmp_path, "s1,s2,label", "ask,reply,binary", similar=0).links["value"][:2].tolist() == [0, 1]
    assert tc.load_examples([{"text": t, "label": c} for t, c in [("a", "Cards"), ("b", "cards ")]]).labels == ["cards"]


def test_ragged_negatives_in_every_spelling(tmp_path):
    lists = [{"query": "q1", "pos": ["p1", "p2"], "neg": ["n1", "n2"]}, {"query": "q2", "pos": ["p3"], "neg": []}]
    numbered = [{"anchor": "q2", "positive": "p3"}] + [
        {"anchor": "q1", "positive": positive, "negative_1": "n1", "negative_2": "n2"} for positive in ("p1", "p2")
    ]
    pd.DataFrame(lists).to_csv(tmp_path / "lists.csv")
    (tmp_path / "numpy.csv").write_text((tmp_path / "lists.csv").read_text().replace("', '", "' '"))
    for source in (lists, numbered, pd.DataFrame(numbered), *tmp_path.iterdir()):
        examples = tc.load_examples(source)
        assert sorted(examples.pairs()) == [("q1", "p1"), ("q1", "p2"), ("q2", "p3")]
        assert [examples.texts_at(negatives) for _, _, negatives in triplets(examples)] == [["n1", "n2"]] * 2


def test_one_stray_label_does_not_turn_judged_pairs_into_plain_ones():
    rows = [{"question": f"question {n}", "answer": f"answer {n}", "label": n % 2} for n in range(20)]
    assert len(tc.load_examples([*rows, rows[0] | {"label": "n/a"}]).readings[0].skipped) == 1
    with pytest.raises(tc.InputError, match="row 21: does the label 'unsure'"):
        tc.load_examples([*rows, rows[0] | {"label": "unsure"}])
    with pytest.raises(tc.InputError, match="the column answer is empty"):
        tc.load_examples([row | {"answer": ""} for row in rows])


def test_distances_and_withheld_labels(tmp_path):
    assert load(tmp_path, "s1,s2,score", "ask,reply,grade", similar="low").links["value"][:2].tolist() == [-0.5, -1.5]
    rows = [{"text1": f"a {n}", "text2": f"b {n}", "label": n % 3 - 1} for n in range(6)]
    assert tc.load_examples(rows).links["value"].tolist() == [0, 1, 0, 1]


def test_alternating_and_rarely_filled_columns_in_a_long_file():
    rows = [(f"first text {n}", f"second text {n}", n % 2) for n in range(8000)]
    assert tc.load_examples(rows).kind == "labelled_pairs"
    rows = [{"query": f"query {n}", "pos": f"answer {n}", "neg": "wrong" * (n == 12_345)} for n in range(30_000)]
    assert "wrong" in tc.load_examples(rows).texts
