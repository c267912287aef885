"""Every feature through each interface that has it, on a small input and on one ten times the usual size.

The usual size is taken as 1,000 rows. The texts are Wikipedia sentences from PAWS's test file, which no other benchmark
times; rows past its end are made by joining halves of two sentences.
"""

import argparse
import csv
import json
import logging
import random
import re
import statistics
import subprocess
import sys
import tempfile
import urllib.request
from functools import partial
from pathlib import Path

import workloads
from harness import header, row, timed

import textcontrast as tc

QUERY = "Where was the album recorded?"
TEXT_WORDS = 8  # short texts keep the model's share small, so that any slow code around it shows


def write_inputs(folder, count):
    rng = random.Random(count)
    lines = workloads.data("paws/test.tsv").read_text(encoding="utf-8").splitlines()[1:]
    words = [line.split("\t")[-2].split() for line in lines]
    texts = {}
    while len(texts) < count:
        texts[" ".join(rng.choice(words)[: TEXT_WORDS // 2] + rng.choice(words)[-TEXT_WORDS // 2 :])] = None
    pairs = [(" ".join(rng.sample(text.split(), 4)), text) for text in texts]
    judged = [(query, text if n % 2 else pairs[n - 1][1], n % 2) for n, (query, text) in enumerate(pairs)]
    tables = {
        "pairs": [("question", "answer"), *pairs],
        "labelled": [("sentence1", "sentence2", "label"), *judged],
        "scored": [("sentence1", "sentence2", "score"), *((a, b, 3 * alike + rng.random()) for a, b, alike in judged)],
        "documents": [("id", "text", "shelf"), *((n, text, n % 50) for n, text in enumerate(texts))],
    }
    for name, rows in tables.items():
        with open(folder / f"{name}.csv", "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    return list(texts)


def command(*arguments):
    launch = [sys.executable, "-m", "textcontrast", *map(str, arguments)]
    return partial(timed, subprocess.run, launch, check=True, capture_output=True)


def call(function, *arguments, **options):
    return partial(timed, function, *arguments, **options)


def median(measure):
    return lambda: statistics.median(measure() for _ in range(30))


def post(address, route, **body):
    request = urllib.request.Request(address + route, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        response.read()


def with_st(job, pairs):
    """sentence-transformers' own tool for a job, from loading the model on. Its imports are not timed."""
    from datasets import Dataset
    from sentence_transformers import SentenceTransformer, util
    from sentence_transformers.sentence_transformer.evaluation import InformationRetrievalEvaluator

    with open(pairs, newline="", encoding="utf-8") as file:
        data = Dataset.from_list(list(csv.DictReader(file)))
    queries, answers = ({str(n): text for n, text in enumerate(data[name])} for name in ("question", "answer"))
    jobs = {
        "embed": lambda model: model.encode(list(answers.values())),
        "mine": lambda model: util.mine_hard_negatives(
            data, model, num_negatives=3, relative_margin=0.05, use_faiss=True, verbose=False
        ),
        "evaluate": InformationRetrievalEvaluator(queries, answers, {name: {name} for name in queries}),
    }
    return timed(lambda: jobs[job](SentenceTransformer(workloads.MINILM, device="cpu")))


def training(folder, _):
    pairs, out = folder / "pairs.csv", folder / "out"
    tc.train([("a", "b"), ("c", "d")], out, holdout=0)  # so that no call is charged for the imports
    once = {"epochs": 1, "holdout": 0, "overwrite": True}
    for loss, data in (("mnrl", "pairs"), ("triplet", "pairs"), ("contrastive", "labelled"), ("cosent", "scored")):
        yield f"one epoch, {loss}", "Python", call(tc.train, folder / f"{data}.csv", out, loss=loss, **once)
    whole = command("train", pairs, "--out", out, "--overwrite", "--epochs=1")
    yield "one epoch, with validation and test", "command", whole


def judging(folder, _):
    pairs, reports = folder / "pairs.csv", []
    yield "load", "Python", call(tc.load_examples, pairs)
    yield "inspect", "command", command("inspect", pairs)
    yield "mine", "Python", call(tc.mine, pairs, folder / "a.jsonl")
    yield "mine", "command", command("mine", pairs, "--out", folder / "b.jsonl")
    yield "mine", "ST", partial(with_st, "mine", pairs)
    yield "evaluate pairs", "Python", call(lambda: reports.append(tc.evaluate(pairs)))
    yield "evaluate pairs", "command", command("evaluate", pairs)
    yield "evaluate pairs", "ST", partial(with_st, "evaluate", pairs)
    yield "evaluate pairs: the report page", "Python", call(lambda: reports[0].save(folder / "report.html"))
    yield "evaluate scored pairs", "command", command("evaluate", folder / "scored.csv", "--report", folder / "r.html")


def searching(folder, texts):
    documents, path = folder / "documents.csv", folder / "a.index"
    yield "embed", "Python", call(lambda: tc.Encoder().encode(texts))
    yield "embed", "command", command("embed", documents, "--out", folder / "vectors.npy")
    yield "embed", "ST", partial(with_st, "embed", folder / "pairs.csv")
    yield "index", "command", command("index", "add", path, documents)
    index = tc.Index(folder / "b.index", model=workloads.MINILM)
    yield "index", "Python", call(index.add_files, [documents])
    yield "index again, unchanged", "command", command("index", "add", path, documents)
    launch = [sys.executable, "-m", "textcontrast", "serve", str(path), "--port=0"]
    with subprocess.Popen(launch, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[0] for line in server.stderr if (found := re.search(r"http://[\d.:]+", line)))
            slices = [texts[start : start + 1000] for start in range(0, len(texts), 1000)]
            yield "embed", "HTTP", call(lambda: [post(address, "/v1/embeddings", input=part) for part in slices])
            for name, options, flags in (
                ("search", {}, []),
                ("filtered search", {"where": {"shelf": "7"}}, ["--where", "shelf=7"]),
                ("hybrid search", {"mode": "hybrid"}, ["--mode", "hybrid"]),
            ):
                yield name, "Python", median(call(index.search, QUERY, **options))
                yield name, "command", command("search", path, QUERY, *flags)
                yield name, "HTTP", median(call(post, address, "/api/search", query=QUERY, **options))
            yield (
                "add one, then hybrid search",
                "Python",
                call(lambda: (index.add(QUERY), index.search(QUERY, mode="hybrid"))),
            )
        finally:
            server.terminate()


if __name__ == "__main__":
    groups = {group.__name__: group for group in (training, judging, searching)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(groups), help=", ".join(groups))
    parser.add_argument("--rows", type=int, nargs=2, default=[200, 10_000], help="the small and the large size")
    parser.add_argument("--only", default="", help="a pattern that a feature's name must hold")
    flags = parser.parse_args()
    logging.getLogger("textcontrast").setLevel(logging.ERROR)
    header("feature", "interface", *(f"{count:,} rows, seconds" for count in flags.rows))
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        inputs = [(Path(f), write_inputs(Path(f), n)) for f, n in zip((first, second), flags.rows, strict=True)]
        for name in flags.groups:
            for (feature, interface, small), (_, _, large) in zip(*(groups[name](*i) for i in inputs), strict=True):
                if re.search(flags.only, feature):
                    row(feature, interface, small(), large())
