"""`Index` and the server against sentence-transformers (ST), Chroma and flat FAISS."""

import argparse
import http.client
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import workloads
from harness import header, row, run, serve_if_worker, timed


def banking(name):
    return list(dict.fromkeys(entry["text"].strip() for entry in workloads.csv_rows(f"banking77/{name}.csv")))


def median_ms(function, items):
    return 1000 * statistics.median(timed(function, item) for item in items)


def quality(folder, _):
    import pytrec_eval

    import textcontrast as tc

    documents, qrels = workloads.abstracts(), {}
    for line in workloads.data("scifact/qrels/test.tsv").read_text().splitlines()[1:]:
        query, document, grade = line.split()
        qrels.setdefault(query, {})[document] = int(grade)
    queries = {
        entry["_id"]: entry["text"] for entry in workloads.json_rows("scifact/queries.jsonl") if entry["_id"] in qrels
    }
    judge = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut_10"})
    header("SciFact nDCG@10", "semantic", "hybrid", "passages")
    for split in (False, True):
        index, scores = tc.Index(f"{folder}/{split}", workloads.MINILM, split=split), []
        index.add(documents.values(), documents.keys())
        for mode in ("semantic", "hybrid"):
            found = zip(queries, index.search(queries.values(), mode=mode), strict=True)
            results = judge.evaluate({query: {hit.id: hit.score for hit in hits} for query, hits in found})
            scores.append(f"{statistics.mean(result['ndcg_cut_10'] for result in results.values()):.4f}")
        row(f"splitting {'on' if split else 'off'}", *scores, index.info()["passages"])


def query_with_st(folder, count):
    import torch
    from sentence_transformers import SentenceTransformer, util

    model, corpus = (
        SentenceTransformer(workloads.MINILM, device="cpu"),
        torch.from_numpy(np.load(f"{folder}/vectors.npy")),
    )
    queries = banking("test")[:count]
    return {
        "ms": median_ms(lambda text: util.semantic_search(model.encode(text, convert_to_tensor=True), corpus), queries)
    }


def query_with_index(folder):
    import textcontrast as tc

    index, queries = tc.Index(f"{folder}/a.index"), banking("test")[:300]
    ways = {"ms": {}, "filtered": {"where": {"tenth": 3}}, "hybrid": {"mode": "hybrid"}}
    return {name: median_ms(lambda text, o=options: index.search(text, **o), queries) for name, options in ways.items()}


def texts(folder, _):
    import textcontrast as tc
    from textcontrast.search.passages import split_passages

    encoder, documents = tc.Encoder(), list(workloads.abstracts().values())[:150]
    spans = split_passages(documents, encoder.tokenizer)
    passages = [text[start:stop] for text, own in zip(documents, spans, strict=True) for start, stop in own]
    header("passages/s", "encode", "Index.add", "share")
    for name, added, encoded in (("abstracts", documents, passages), ("short texts", *[banking("train")[:2500]] * 2)):
        turns = [
            (timed(encoder.encode, encoded), timed(tc.Index(f"{folder}/{name}{n}", encoder).add, added))
            for n in range(3)
        ]
        rates = len(encoded) / np.min(turns, axis=0)
        row(name, *map(float, rates), f"{rates[1] / rates[0]:.0%}")

    corpus = banking("train")
    np.save(f"{folder}/vectors.npy", vectors := encoder.encode(corpus))
    with tc.Index(f"{folder}/a.index", encoder) as index:
        index.add(corpus, range(len(corpus)), [{"tenth": n % 10} for n in range(len(corpus))], vectors=vectors)
    turns = [(run(query_with_st, folder=folder, count=300), run(query_with_index, folder=folder)) for _ in range(2)]
    theirs, ours = (min(results, key=lambda result: result["ms"]) for results in zip(*turns, strict=True))
    header(f"{len(corpus):,} documents", "ST", "textcontrast", "ratio")
    row("text query, ms", theirs["ms"], ours["ms"], theirs["ms"] / ours["ms"])
    row("filtered; hybrid", "", f"{ours['filtered']:.2f}; {ours['hybrid']:.2f}", "")
    command = [sys.executable, "-m", "textcontrast"]
    theirs = min(run(query_with_st, folder=folder, count=1)["wall"] for _ in range(2))
    ours = min(timed(subprocess.check_output, [*command, "search", f"{folder}/a.index", "lost card"]) for _ in range(2))
    row("cold start, s", theirs, ours, theirs / ours)

    header("clients on loopback", "queries/s", "errors")
    with subprocess.Popen(
        [*command, "serve", f"{folder}/a.index", "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            port = int(re.search(r":(\d+)", server.stderr.readline())[1])
            for clients, seconds in ((1, 10), (16, 30)):
                with ThreadPoolExecutor(clients) as pool:
                    codes = [
                        c
                        for part in pool.map(keep_asking, [port] * clients, [seconds] * clients, range(clients))
                        for c in part
                    ]
                row(clients, len(codes) / seconds, sum(code != 200 for code in codes))
        finally:
            server.kill()


def keep_asking(port, seconds, seed):
    connection, queries, codes = http.client.HTTPConnection("127.0.0.1", port), banking("test"), []
    end = time.monotonic() + seconds
    for number in np.random.default_rng(seed).integers(len(queries), size=100_000):
        connection.request(
            "POST", "/api/search", json.dumps({"query": queries[number]}), {"Content-Type": "application/json"}
        )
        response = connection.getresponse()
        response.read()
        codes.append(response.status)
        if time.monotonic() > end:
            break
    return codes


def recall_and_time(search, folder):
    queries, exact = np.load(f"{folder}/queries.npy"), np.load(f"{folder}/exact.npy")
    hits = [len(set(map(int, search(query))) & set(best)) for query, best in zip(queries, exact.tolist(), strict=True)]
    return {"recall": statistics.mean(hits) / 10, "ms": median_ms(search, queries)}


def with_chroma(folder):
    import chromadb

    vectors = np.load(f"{folder}/vectors.npy")
    client = chromadb.PersistentClient(f"{folder}/chroma", chromadb.Settings(anonymized_telemetry=False))
    collection = client.create_collection("bench", configuration={"hnsw": {"space": "cosine"}}, embedding_function=None)
    started, size = time.perf_counter(), client.get_max_batch_size()
    for start in range(0, len(vectors), size):
        ids = [str(n) for n in range(start, min(start + size, len(vectors)))]
        collection.add(ids, vectors[start : start + size], documents=ids)
    added = time.perf_counter() - started
    return {"add": added} | recall_and_time(lambda query: collection.query(query, n_results=10)["ids"][0], folder)


def add_vectors(folder):
    import textcontrast as tc

    vectors, started = np.load(f"{folder}/vectors.npy", "r"), time.perf_counter()
    with tc.Index(f"{folder}/a.index", dimension=vectors.shape[1]) as index:
        index.add(map(str, range(len(vectors))), range(len(vectors)), vectors=vectors)
    return {"add": time.perf_counter() - started}


def search_vectors(folder):
    import textcontrast as tc

    started, index = time.perf_counter(), tc.Index(f"{folder}/a.index")
    index.search(query := np.ones(384))
    opened = time.perf_counter() - started
    result = recall_and_time(lambda query: [hit.id for hit in index.search(query)], folder)
    one = timed(index.add, "one more", -1, vectors=query) + timed(index.search, query)
    return result | {"open": opened, "one": one, "probes": index.info().get("probes")}


def search_flat(folder):
    import faiss

    vectors, queries = np.load(f"{folder}/vectors.npy", "r"), np.load(f"{folder}/queries.npy")
    (index := faiss.IndexFlatIP(vectors.shape[1])).add(vectors)
    np.save(f"{folder}/exact.npy", index.search(queries, 10)[1])
    return {"ms": median_ms(lambda query: index.search(query[None], 10), queries[:20]), "recall": 1.0, "add": ""}


def compare_vectors(title, folder, chroma=None):
    results = {"flat FAISS": run(search_flat, folder=folder)}
    if chroma:
        results["Chroma"] = run(with_chroma, chroma, folder=folder)
    ours = results["textcontrast"] = run(add_vectors, folder=folder) | run(search_vectors, folder=folder)
    header(title, "add, s", "query, ms", "recall@10", "peak GB")
    for name, result in results.items():
        row(name, result["add"], result["ms"], f"{result['recall']:.3f}", result["peak_gb"])
    print(
        f"\nOpen and first query {ours['open']:.2f} s; add one and query {ours['one']:.3f} s; {ours['probes']} probes"
    )


def sentence_vectors(folder, flags):
    """Real embeddings of 100,500 short texts. They take minutes to make, so they are kept in the temporary folder."""
    kept = Path(tempfile.gettempdir(), f"textcontrast-bench-{os.getuid()}.npy")
    if not kept.exists():
        import textcontrast as tc

        pool = banking("train") + banking("test")
        pool += [
            text
            for name in ("stsb/en-train.csv", "paws/dev.tsv")
            for text in tc.load_examples(workloads.data(name)).texts
        ]
        pool += [
            part for text in workloads.abstracts().values() for part in re.split(r"[.;,] ", text) if len(part) > 25
        ]
        pool = list(dict.fromkeys(" ".join(text.lower().split()[:14]) for text in pool))
        chosen = np.random.default_rng(0).choice(len(pool), 100_500, replace=False)
        np.save(kept, tc.Encoder(precision="int8").encode(pool[n] for n in chosen))
    vectors = np.load(kept)
    np.save(f"{folder}/queries.npy", vectors[:500])
    np.save(f"{folder}/vectors.npy", vectors[500:])
    compare_vectors("100,000 sentence vectors", folder, flags.chroma)


def million(folder, _):
    """Synthetic: 5,000 overlapping clusters in 48 dimensions, turned into 384 and given noise there."""
    rng = np.random.default_rng(0)
    centres, turn = rng.standard_normal((5000, 48), np.float32), rng.standard_normal((48, 384), np.float32) / 7

    def sample(count):
        points = centres[rng.integers(len(centres), size=count)] + 0.7 * rng.standard_normal((count, 48), np.float32)
        points = points @ turn + 0.4 * rng.standard_normal((count, 384), np.float32)
        return points / np.linalg.norm(points, axis=1, keepdims=True)

    np.save(f"{folder}/queries.npy", sample(500))
    np.save(f"{folder}/vectors.npy", np.concatenate([sample(100_000) for _ in range(10)]))
    compare_vectors("1,000,000 synthetic vectors (1.54 GB)", folder)


if __name__ == "__main__":
    serve_if_worker(query_with_st, query_with_index, with_chroma, add_vectors, search_vectors, search_flat)
    jobs = {job.__name__: job for job in (quality, texts, sentence_vectors, million)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(jobs), help=", ".join(jobs))
    parser.add_argument("--chroma", metavar="PYTHON", help="an environment with chromadb")
    flags = parser.parse_args()
    for name in flags.jobs:
        with tempfile.TemporaryDirectory() as scratch:
            jobs[name](scratch, flags)
