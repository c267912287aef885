import json

import pytest
from tiny import write_csv

import textcontrast as tc

PDF = b"""%PDF-1.4
1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj
2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj
3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R
/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj
4 0 obj<</Length 26>>stream
BT /F 9 Tf (w4 w44) Tj ET
endstream endobj
trailer<</Root 1 0 R>>
startxref
0
%%EOF"""
HTML = """<title>The title</title><nav>menu</nav><script>f()</script><h1>w3<a href="#top">¶</a></h1>
<p>a &lt;b&gt;\n <i>it</i>alic<br>next<pre>if a:\n  <b>b</b></pre>"""


@pytest.fixture
def docs(tmp_path):
    files = {"a.txt": "w1 Größe für 5 €".encode("cp1252"), "sub/b.MD": b"# w2", "c.html": HTML.encode(), "d.pdf": PDF}
    files |= {"broken.pdf": b"junk", "logo.png": b"x", ".git/notes.txt": b"private"}
    for name, content in files.items():
        (path := tmp_path / "docs" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return tmp_path / "docs"


def test_a_folder_is_read_updated_and_pruned(tiny, tmp_path, docs):
    index = tc.Index(tmp_path / "a.index", tiny())
    index.add("w9", "mine")
    result = index.add_files(docs)
    assert (result.added, list(result.unreadable), result.passed_over) == (4, ["docs/broken.pdf"], {".png": 1})
    texts = [index.get(f"docs/{name}").text for name in ("a.txt", "sub/b.MD", "c.html", "d.pdf")]
    assert texts == ["w1 Größe für 5 €", "# w2", "w3\na <b> italic\nnext\n\nif a:\n  b", "w4 w44"]

    (docs / "a.txt").write_text("w5")
    (docs / "d.pdf").write_text("damaged since")
    (docs / "sub/b.MD").unlink()
    embedded, encode = [], index.encoder.encode_counting
    index.encoder.encode_counting = lambda texts, *rest, **options: (
        embedded.extend(texts) or encode(texts, *rest, **options)
    )
    result = index.add_files(docs)
    assert (result.replaced, result.unchanged, result.outdated, embedded) == (1, 1, 1, ["w5"])
    assert index.add_files(docs / "a.txt", prune=True).removed == 0
    assert index.add_files(docs, prune=True).removed == 1
    assert sorted(index.sources()) == ["docs/a.txt", "docs/c.html", "docs/d.pdf", "mine"]


def test_tables_bring_ids_and_metadata_and_never_replace_each_others_rows(tiny, tmp_path):
    index, header = tc.Index(tmp_path / "a.index", tiny()), ("id", "text", "year")
    table = write_csv(tmp_path / "a.csv", [("007", "w1", 2019), ("8", "w2", 2021), ("9", "w3", 2022)], header)
    index.add_files(table)
    write_csv(table, [("007", "w1", 2024), ("8", "w2", 2021)], header)
    assert index.add_files(table, prune=True).removed == 1
    assert [(h.id, h.metadata, h.source) for h in index.search("w2", where={"year": {"gt": 2021}})] == [
        ("007", {"year": "2024"}, "a.csv")
    ]
    with pytest.raises(tc.InputError, match="already belongs"):
        index.add_files(write_csv(tmp_path / "b.csv", [("8", "w7", 2000)], header))
    assert index.get(8).text == "w2"


def test_the_commands(tiny, tmp_path, docs, command):
    (docs / "e.txt").write_text("w77 \x1b[2J [bold]plain" + " w77" * 30)

    def run(*arguments):
        result = command(*arguments, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return result.stdout

    assert "Not read: docs/broken.pdf" in run("index", "add", "a.index", "docs", "--model", tiny())
    assert "w77 \\x1b[2J [bold]plain" in run("search", "a.index", "w77", "--mode", "hybrid", "-k", 2)
    assert run("index", "remove", "a.index", "./docs/e.txt") == "Removed 1 document\n"
    run("index", "reembed", "a.index", "--model", tiny("mpnet"))
    facts = json.loads(run("index", "info", "a.index", "--json"))
    assert (facts["documents"], facts["model"], facts["search"]) == (4, str(tiny("mpnet")), "exact")
    hits = json.loads(run("search", "a.index", "w1", "--where", "title=The title", "--json"))["hits"]
    assert [hit["source"] for hit in hits] == ["docs/c.html"]
    refused = command("serve", tmp_path / "a.index", "--host", "0.0.0.0")
    assert refused.returncode == 2 and "API_KEY" in refused.stderr


def test_a_row_without_text_is_never_a_hit(tiny, tmp_path):
    (tmp_path / "a.csv").write_text("id,text\n1,w1 w2\n2,\n")
    index = tc.Index(tmp_path / "a.index", tiny())
    index.add_files(tmp_path / "a.csv")
    assert [hit.id for hit in index.search("w3")] == ["1"]
