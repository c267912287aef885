"""The texts that the benchmarks run on, from the folder that TEXTCONTRAST_DATA names."""

import csv
import json
import os
import random
from pathlib import Path

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def data(name: str) -> Path:
    if "TEXTCONTRAST_DATA" not in os.environ:
        raise SystemExit("Set TEXTCONTRAST_DATA to the folder of public data sets; see docs/benchmarks.md.")
    return Path(os.environ["TEXTCONTRAST_DATA"]) / name


def csv_rows(name: str) -> list[dict[str, str]]:
    with data(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def json_rows(name: str) -> list[dict[str, str]]:
    with data(name).open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def abstracts() -> dict[str, str]:
    return {row["_id"]: f"{row['title']} {row['text']}" for row in json_rows("scifact/corpus.jsonl")}


def banking_categories(seed: int = 0) -> dict[str, list[str]]:
    """The training texts of each category, shuffled."""
    categories: dict[str, list[str]] = {}
    for row in csv_rows("banking77/train.csv"):
        categories.setdefault(row["category"], []).append(row["text"].strip())
    rng = random.Random(seed)
    return {name: rng.sample(texts, len(texts)) for name, texts in categories.items()}


def banking_texts(each: int | None = None, seed: int = 0, skip: int = 0) -> list[dict[str, str]]:
    categories = banking_categories(seed).items()
    return [{"text": text, "category": name} for name, texts in categories for text in texts[skip:][:each]]


def banking_pairs(count: int) -> list[tuple[str, str]]:
    """Two texts of one category. No text is used twice, so embedding each text once gains nothing here."""
    pairs = [pair for texts in banking_categories().values() for pair in zip(texts[::2], texts[1::2], strict=False)]
    return random.Random(0).sample(pairs, count)


def faq_pairs() -> list[tuple[str, str]]:
    return [(row["question"].strip(), row["answer"].strip()) for row in csv_rows("covid-faq/faq.csv")]


def scifact_pairs(count: int | None = None) -> list[tuple[str, str]]:
    queries, documents = {row["_id"]: row["text"] for row in json_rows("scifact/queries.jsonl")}, abstracts()
    links = [line.split() for line in data("scifact/qrels/train.tsv").read_text().splitlines()[1:]]
    return random.Random(0).sample(
        [(queries[query], documents[document]) for query, document, _ in links], count or len(links)
    )
