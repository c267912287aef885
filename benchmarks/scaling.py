"""Time and memory as inputs grow. The large inputs are synthetic, made of words from BANKING77."""

import argparse
import csv
import random
import sys
import tempfile

import workloads
from harness import header, row, run, serve_if_worker, timed


def sentences(seed=0):
    words = [word for entry in workloads.csv_rows("banking77/train.csv") for word in entry["text"].split()]
    rng = random.Random(seed)
    return lambda shortest, longest: " ".join(rng.choices(words, k=rng.randint(shortest, longest)))


def write(path, titles, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(titles)
        writer.writerows(rows)


def ready_to_batch(path):
    from textcontrast.data.load import Reader
    from textcontrast.evaluation.tasks import make_task
    from textcontrast.training.batches import Batches
    from textcontrast.training.parts import divide
    from textcontrast.training.recipe import choose_recipe

    parts = divide(Reader(), path, None, None, None, "anchors", 0)
    make_task(parts.test)
    next(Batches(parts.train, choose_recipe(parts.train, {}, seed=0, warmup=0.1, weight_decay=0.01)).epoch(0))
    return {}


def loading(folder):
    header("load, split, first batch", "seconds", "peak GB")
    text, path = sentences(), f"{folder}/data.csv"
    for count in (100_000, 1_000_000):
        write(path, ("question", "answer"), ((text(5, 15), text(10, 30)) for _ in range(count)))
        result = run(ready_to_batch, path=path)
        row(f"{count:,} pairs", result["wall"], result["peak_gb"])
    for count in (10_000, 100_000):
        write(path, ("text", "label"), ((text(5, 15), "big" if n < count else n % 50) for n in range(count + 1000)))
        result = run(ready_to_batch, path=path)
        row(f"one label on {count:,} texts", result["wall"], result["peak_gb"])


def train_passages(batch_size, memory, folder):
    import textcontrast as tc

    passages = [text for text in workloads.abstracts().values() if len(text) > 1400]
    pairs = [(text[:80], text[80:]) for text in passages[:1024]]
    run = tc.train(pairs, f"{folder}/m", holdout=0, epochs=1, batch_size=batch_size, memory=memory, overwrite=True)
    return {"per_pair": run.report.training["seconds"] / len(pairs)}


def big_batch(folder):
    header("1,024 passages of 256 tokens", "ms a pair", "peak GB")
    for batch_size, memory in ((32, None), (1024, "3GB")) * 2:
        result = run(train_passages, batch_size=batch_size, memory=memory, folder=folder)
        row(
            f"batch {batch_size:,}" + f", --memory {memory}" * bool(memory),
            1000 * result["per_pair"],
            result["peak_gb"],
        )


def embed_command(path):
    from textcontrast.cli import app

    app(["embed", path, "--out", f"{path}.npy", "--overwrite", "--precision", "int8"], standalone_mode=False)
    return {}


def embed_call(path):
    import textcontrast as tc

    with open(path, encoding="utf-8") as file:
        return {"seconds": timed(tc.Encoder(precision="int8").encode, file.read().splitlines())}


def embed(folder):
    header("embed, int8, whole process", "seconds", "peak GB")
    text, path = sentences(), f"{folder}/texts.txt"
    for count in (10_000, 100_000):
        with open(path, "w", encoding="utf-8") as file:
            file.writelines(text(4, 12) + "\n" for _ in range(count))
        for way in (embed_call, embed_command):
            result = run(way, path=path)
            row(f"{count:,} texts, {way.__name__.removeprefix('embed_')}", result["wall"], result["peak_gb"])


if __name__ == "__main__":
    serve_if_worker(ready_to_batch, train_passages, embed_command, embed_call)
    jobs = {job.__name__: job for job in (loading, big_batch, embed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(jobs), help=", ".join(jobs))
    for name in parser.parse_args(sys.argv[1:]).jobs:
        with tempfile.TemporaryDirectory() as scratch:
            jobs[name](scratch)
