"""What each shortcut that changes the mathematics does to quality."""

import argparse
import logging
import statistics
import tempfile
from unittest.mock import patch

import torch
import workloads
from harness import header, row

import textcontrast as tc
from textcontrast.model import packed


def fresh_mask(self, like):
    return torch.nn.functional.dropout(torch.ones_like(like), self._rate)


SETTINGS = {"holdout": 0, "epochs": 1, "batch_size": 32, "learning_rate": 1e-4, "dropout": True}
# Each line adds one shortcut. The first is the stock forward pass of transformers.
VARIANTS = {
    "stock, float32": ("float32", lambda: patch("textcontrast.model.network.family_of", lambda _: None)),
    "no attention dropout": ("float32", lambda: patch.object(packed._Dropout, "mask", fresh_mask)),
    "masks sliced from a pool": ("float32", lambda: patch.dict({})),
    "bfloat16 products": ("bfloat16", lambda: patch.dict({})),
}


def training():
    train, test = workloads.banking_texts(20), workloads.banking_texts(15, skip=20)
    header("BANKING77, 20 texts a class, one epoch", "nDCG@10 by seed", "mean")
    for name, (precision, change) in VARIANTS.items():
        scores = []
        for seed in range(3):
            with tempfile.TemporaryDirectory() as folder, change():
                run = tc.train(train, f"{folder}/m", seed=seed, precision=precision, **SETTINGS)
                scores.append(tc.evaluate(test, run.encoder, corpus=train).results[0]["metrics"]["ndcg@10"])
        row(name, ", ".join(f"{score:.4f}" for score in scores), f"{statistics.mean(scores):.4f}")


def int8():
    header("int8", "value")
    for name, metric in (("stsb/en-test.csv", "spearman"), ("scifact", "ndcg@10")):
        report = tc.evaluate(workloads.data(name), precision="int8")
        row(f"{name} {metric}", f"{report.results[0]['metrics'][metric]:.4f}")


if __name__ == "__main__":
    logging.getLogger("textcontrast").setLevel(logging.WARNING)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["training", "int8"])
    {"training": training, "int8": int8}[parser.parse_args().job]()
