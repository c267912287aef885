import json
import os
import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from tiny import sentence, topic_pairs, write_csv

import textcontrast as tc
from textcontrast.bulk import embed_file
from textcontrast.model.checkpoint import open_checkpoint
from textcontrast.model.export import export

DOCS = Path(__file__).parent.parent / "docs"


def test_train_under_torchrun_then_evaluate(tiny, tmp_path, command, torchrun):
    data, out = write_csv(tmp_path / "faq.csv", topic_pairs()), tmp_path / "m"
    flags = ["--out", out, "--model", tiny(), "--learning-rate", 0.003, "--json", "--mine=1"]
    result = torchrun("-m", "textcontrast", "train", data, *flags)
    report = json.loads(result.stdout)
    assert (report["verdict"], report["training"]["processes"], result.stderr.count("anchor: question")) == (
        "better",
        2,
        1,
    )
    assert [entry["model"] for entry in report["results"]] == [str(tiny()), str(out), "BM25"]
    printed = command("evaluate", data, "--model", tiny(), "--model", out).stdout
    assert re.search(r"nDCG@10( +\d\.\d{4}){3}\n", printed) and "Verdict: m is better than" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train absent.csv --out m", "absent.csv: no such file"),
        ("embed mytexts --out v.npy", "mytexts: no such file"),
        ("evaluate faq.csv --corpus corpsu", "corpsu: no such file"),
        ("train empty.csv --out m", "empty.csv has no rows"),
        ("train faq.csv --out faq.csv", "is a file"),
        ("train faq.csv --out m --model ./absent", "no such model folder"),
        ("train faq.csv --out m --model owner/absent", "could not be fetched"),
        ("embed faq.csv --out v.txt", "ends in .npy or .parquet"),
    ],
)
def test_bad_input_exits_2_with_one_line(tmp_path, command, arguments, message):
    tc.Encoder()
    write_csv(tmp_path / "faq.csv", topic_pairs())
    (tmp_path / "empty.csv").touch()
    result = command(*arguments.split(), cwd=tmp_path, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr.splitlines()[-1] and "Traceback" not in result.stderr
    assert len(list(tmp_path.iterdir())) == 2


def test_inspect_counts_and_advises(tmp_path, command):
    rows = [(f"Warum funktioniert meine Kreditkarte seit gestern nicht mehr, Vorgang {n}?", "karte") for n in range(8)]
    rows += [
        (rows[0][0].upper(), "karte"),
        (rows[1][0], "konto"),
        ("Überweisung \x1b[31m " * 200, "konto"),
        ("", "konto"),
    ]
    data = write_csv(tmp_path / "a.csv", rows, ("text", "intent"))
    found = json.loads(command("inspect", data, "--json").stdout)
    assert [found[key] for key in ("kind", "rows", "duplicates", "conflicts")] == ["classes", 11, 1, 1]
    assert found["lengths"]["text"]["cut"] == pytest.approx(0.1)
    assert found["readings"][0]["skipped"] == {"with no text": [13]}
    assert "multilingual" in command("inspect", data).stdout
    assert "Ready to train" in command("inspect", DOCS.parent / "data/helpdesk.csv").stdout


def test_embed_keeps_ids_and_order(tiny, tmp_path, command):
    rows = [("007", "w1 w2"), ("1.10", ""), ("NA", "w3")]
    data, encoder = write_csv(tmp_path / "a.csv", rows, ("ID", "Text")), tc.Encoder(tiny())
    ids, texts = map(list, zip(*rows, strict=True))
    assert command("embed", data, "--out", tmp_path / "v.parquet", "--model", tiny(), "--dim", 8).returncode == 0
    table = pd.read_parquet(tmp_path / "v.parquet")
    assert table["id"].tolist() == ids
    np.testing.assert_allclose(np.stack(table["embedding"]), encoder.encode(texts, dim=8), atol=1e-6)
    embed_file(encoder, data, tmp_path / "v.npy")
    assert [json.loads(line) for line in (tmp_path / "v.ids.jsonl").read_text().splitlines()] == ids
    with pytest.raises(tc.InputError, match="--overwrite"):
        embed_file(encoder, data, tmp_path / "v.npy")
    with pytest.raises(tc.InputError, match="is the input"):
        embed_file(encoder, tmp_path / "v.parquet", tmp_path / "v.parquet", overwrite=True)


def test_embed_picks_up_after_a_kill_and_shares_work_under_torchrun(tiny, tmp_path, torchrun):
    rng = random.Random(0)
    texts = ["text", "", "w1, w2", *(sentence(rng, longest=30) for _ in range(30_000))]
    (data := tmp_path / "texts.txt").write_text("\n".join(texts))
    arguments = ["-m", "textcontrast", "embed", data, "--model", tiny(), "--out"]
    process = subprocess.Popen([sys.executable, *arguments, tmp_path / "v.npy"])
    while len(list(tmp_path.glob("v.npy.parts/*.npz"))) < 2 and process.poll() is None:
        time.sleep(0.005)
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert not (tmp_path / "v.npy").exists()
    encoder, sizes = tc.Encoder(tiny()), []
    expected, encode = encoder.encode(texts), encoder.encode_counting
    encoder.encode_counting = lambda texts, *rest, **options: sizes.append(1) or encode(texts, *rest, **options)
    embed_file(encoder, data, tmp_path / "v.npy")
    assert 0 < len(sizes) <= 6
    torchrun(*arguments, tmp_path / "shared.npy")
    for name in ("v.npy", "shared.npy"):
        np.testing.assert_allclose(np.load(tmp_path / name), expected, atol=1e-6)
    assert not list(tmp_path.glob("*.parts"))


@pytest.mark.parametrize(
    ("kind", "pooling", "precision"),
    [
        ("bert", "mean", "int8"),
        ("roberta", "cls", "float32"),
        ("mpnet", "mean", "float32"),
        ("distilbert", "max", "float32"),
    ],
)
def test_the_documented_example_runs_an_export(tiny, tmp_path, monkeypatch, kind, pooling, precision):
    export(open_checkpoint(tiny(kind), pooling=pooling), tmp_path / "faq-onnx", precision)
    onnx.checker.check_model(tmp_path / "faq-onnx/model.onnx")
    [example] = [
        code
        for code in re.findall(r"```python\n(.*?)```", (DOCS / "embedding.md").read_text(), re.S)
        if "onnxruntime" in code
    ]
    monkeypatch.chdir(tmp_path)
    exec(example, names := {})
    expected = tc.Encoder(tiny(kind), pooling=pooling, precision=precision).encode(names["texts"])
    np.testing.assert_allclose(names["vectors"], expected, atol=1e-5 if precision == "float32" else 1e-2)
    with pytest.raises(tc.InputError, match="already holds"):
        export(open_checkpoint(tiny(kind)), tiny(kind), overwrite=True)
