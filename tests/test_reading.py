"""Files as people save them, and sources of every kind."""

import gzip
import json

import datasets
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import write_csv

import textcontrast as tc
from textcontrast.data.table import MAX_TEXT_CHARACTERS

PAIRS = [
    ("Wie ändere ich die Größe?", "Öffnen Sie das Menü, dann „Größe“; es kostet 2,50 €."),
    ("NA", "That is the code for North America."),
    ("007", "It means that the lock has jammed."),
    ('"Held" orders, what are they?', 'An order is "held" until it is paid.'),
    ("true", "First line of the answer.\nSecond line, with a comma."),
    ("None", "Nothing is charged for a return."),
]
FRAME = pd.DataFrame(PAIRS, columns=["question", "answer"])


def read(path, text, **options):
    path.write_text(text, encoding="utf-8")
    return tc.load_examples(path, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("header", [("question", "answer"), (" QUERY", "Passage "), ("Frage", "Antwort"), None])
def test_separators_encodings_and_headers(tmp_path, encoding, separator, header):
    path = write_csv(tmp_path / "faq[1].csv", PAIRS, header, encoding, delimiter=separator)
    assert list(tc.load_examples(path).pairs()) == PAIRS


WRITERS = {
    "a.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "b.jsonl.gz": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "lines.json": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "records.JSON": lambda path: FRAME.to_json(path, orient="records", indent=2),
    "pandas.json": FRAME.to_json,
    "wrapped.json": lambda path: FRAME.to_json(path, orient="table"),
    "columns.json": lambda path: path.write_text(json.dumps(FRAME.to_dict("list"))),
    "index.csv.gz": FRAME.to_csv,
    "a.parquet": FRAME.to_parquet,
    "titled.xlsx": lambda path: FRAME.to_excel(path, startrow=3, startcol=1),
    "saved": lambda path: datasets.Dataset.from_pandas(FRAME).save_to_disk(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_file_formats(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert list(tc.load_examples(tmp_path / name).pairs()) == PAIRS


@pytest.mark.parametrize(
    "source",
    [
        PAIRS,
        FRAME,
        pd.DataFrame(PAIRS),
        FRAME[["answer", "question"]].to_dict("records"),
        FRAME.to_dict("list"),
        datasets.Dataset.from_pandas(FRAME),
    ],
)
def test_sources_in_memory(source):
    assert list(tc.load_examples(source).pairs()) == PAIRS


texts = st.text(st.sampled_from(list('ab ,;"\n\\é中')), min_size=1, max_size=12).map(lambda text: f"x{text}".strip())


@given(st.lists(st.tuples(texts, texts), min_size=1, max_size=6), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_comes_back(tmp_path, pairs, separator):
    assert list(tc.load_examples(write_csv(tmp_path / "any.csv", pairs, delimiter=separator)).pairs()) == pairs


def test_several_files_and_own_splits(tmp_path):
    first, second = write_csv(tmp_path / "a.csv", PAIRS[:2]), write_csv(tmp_path / "b.tsv", PAIRS[2:], delimiter="\t")
    assert list(tc.load_examples([first, str(second)]).pairs()) == PAIRS
    parts = {"train": FRAME[:3], "dev": FRAME[3:4], "test": FRAME[4:]}
    examples = tc.load_examples(datasets.DatasetDict({k: datasets.Dataset.from_pandas(v) for k, v in parts.items()}))
    assert [list(part.pairs()) for part in (examples, examples.validation, examples.test)] == [
        PAIRS[:3],
        PAIRS[3:4],
        PAIRS[4:],
    ]


def test_only_a_hub_id_reaches_the_hub(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(
        datasets, "load_dataset", lambda *name: asked.append(name) or {"train": datasets.Dataset.from_pandas(FRAME)}
    )
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private").mkdir()
    assert list(tc.load_examples("owner/set:pairs").pairs()) == PAIRS
    for typo in ("private/custmers", "data/faq.csv", "faq"):
        with pytest.raises(tc.InputError, match="no such file"):
            tc.load_examples(typo)
    assert asked == [("owner/set", "pairs")]


def test_class_label_numbers_are_read_by_their_names():
    rows = datasets.Dataset.from_dict({"sentence1": ["a b", "c d"], "sentence2": ["e f", "g h"], "label": [0, 1]})
    rows = rows.cast_column("label", datasets.ClassLabel(names=["entailment", "not_entailment"]))
    assert list(tc.load_examples(rows).pairs()) == [("a b", "e f")]


def test_skipped_rows_are_counted_with_their_lines(tmp_path, capsys):
    text = 'Export of May\n\nquestion,answer\nq one,"two\nlines"\n,\nq two,\nquestion,answer\nq three,fine\n\n'
    examples = read(tmp_path / "a.csv", text)
    assert list(examples.pairs()) == [("q one", "two\nlines"), ("q three", "fine")]
    assert examples.readings[0].skipped == {"left blank": [6], "with no positive": [7], "repeating the header": [8]}
    said = capsys.readouterr().err
    assert "anchor: question; positive: answer" in said and "1 row with no positive (line 7)" in said


def test_stray_quotes_swallow_no_rows(tmp_path):
    pairs = [('"Open only', "first"), ('closes here"', "second"), ('"Both" sides', "third"), ('"across', 'the tab"')]
    examples = read(tmp_path / "a.tsv", "query\tpositive\n" + "".join(f"{a}\t{b}\n" for a, b in pairs))
    assert list(examples.pairs()) == pairs


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "has no rows"),
        ("a.csv", b"question,answer\n", "has no rows"),
        ("a.csv", b"question,answer\nq one,a one\nq two,yes, it does\n", "line 3: 3 cells"),
        ("a.csv", b"question,answer\nq one," + b"x" * (MAX_TEXT_CHARACTERS + 1), "line 2: a text is over the limit"),
        ("a.csv", b"sentence1,sentence2,score\na b,c d,1.5\ne f,g h,high\n", "line 3: the score 'high'"),
        ("a.csv", b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9, "not a text file"),
        ("a.jsonl", b'{"query": "a", "pos": "b"}\n{"query": "c", "pos": \n', "line 2: not valid JSON"),
        ("a.json", b"[" * 100_000, "nested too deeply"),
        ("a.jsonl.gz", gzip.compress(b'{"query": "a", "pos": "b"}\n' * 99)[:-20], "cannot be read"),
        ("a.json", b'{"reset": ["a b", "c d"], "ship": ["e f", "g h"]}', "one object with the keys reset, ship"),
        ("a.parquet", b"nothing", "cannot be read as Parquet"),
        ("a.xlsx", b"nothing", "cannot be read as a workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_name_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(tc.InputError, match=message) as error:
        tc.load_examples(tmp_path / name)
    assert name in str(error.value)


def test_utf8_after_a_long_ascii_start(tmp_path, monkeypatch):
    monkeypatch.setattr("textcontrast.data.files._ENCODING_SAMPLE_BYTES", 20)
    assert list(read(tmp_path / "a.csv", "question,answer\nwhat size is it,Größe\n").pairs()) == [
        ("what size is it", "Größe")
    ]


def test_files_as_typed(public_data):
    expected = [tuple(pair) for pair in json.loads((public_data / "as-typed/expected.json").read_bytes())]
    for path in (public_data / "as-typed").iterdir():
        assert list(tc.load_examples(path).pairs()) == expected, path


@pytest.mark.parametrize(
    ("name", "kind", "rows"),
    [
        ("as-found/sts-test.csv", "scored_pairs", 1379),
        ("as-found/msr-para-test.tsv", "labelled_pairs", 1725),
        ("covid-faq/faq.csv", "pairs", 213),
        ("paws/dev.tsv", "labelled_pairs", 8000),
        ("stsb/en-train.csv", "scored_pairs", 5749),
        ("banking77/train.csv", "classes", 10003),
        ("scifact", "retrieval", 919),
    ],
)
def test_public_sets_need_no_flags(public_data, name, kind, rows):
    examples = tc.load_examples(public_data / name)
    assert (examples.kind, len(examples)) == (kind, rows)


def test_a_merged_answer_belongs_to_each_of_its_questions(tmp_path):
    book = openpyxl.Workbook()
    rows = [["Our FAQ"], ["question", "answer"], [], ["Cost?", "Two euros."], ["Price?"], ["Open?", "Daily."], []]
    for row in [*rows, ["Closed?"], ["Unanswered?"]]:
        book.active.append(row)
    for cells in ("A1:B1", "A2:A3", "B2:B3", "B4:B5", "A6:A7", "B6:B8", "D4:E500"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "faq.xlsx")
    expected = [("Cost?", "Two euros."), ("Price?", "Two euros."), ("Open?", "Daily."), ("Closed?", "Daily.")]
    assert list(tc.load_examples(tmp_path / "faq.xlsx").pairs()) == expected


def test_an_ods_workbook(tmp_path):
    FRAME.to_excel(tmp_path / "faq.ods", index=False, engine="odf")
    assert list(tc.load_examples(tmp_path / "faq.ods").pairs()) == PAIRS


@pytest.mark.parametrize(
    "qrels",
    [
        "query-id\tcorpus-id\tscore\nq\t007\t2\n\nq\tb\t1\n",
        "q\t007\t2\nq\tb\t1",
        "q 0 007 2\nq 0 b 1\n",
        "qid docid rel\nq 007 2\nq b 1\n",
        'Our judgements\n"Score";"corpus-id";"query-id";"round"\n"2";"007";"q";"1"\n"1";"b";"q";"1"\n',
        "```csv\nquery-id,corpus-id,score\nq,007,2\nq,b,1\n```\n",
    ],
)
def test_beir_judgements_as_saved(tmp_path, qrels):
    (tmp_path / "qrels").mkdir()
    (tmp_path / "qrels/train.tsv").write_text(qrels)
    (tmp_path / "queries.jsonl").write_text('{"_id": "q", "text": "Cost?"}')
    (tmp_path / "corpus.jsonl").write_text('{"_id": "007", "text": "Two euros."}\n{"_id": "b", "text": "Little."}')
    examples = tc.load_examples(tmp_path)
    assert list(examples.pairs()) == [("Cost?", "Two euros."), ("Cost?", "Little.")]
    assert examples.links["value"].tolist() == [2, 1]
