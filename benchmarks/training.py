"""Whole training runs, from loading the model to saving it, against sentence-transformers' (ST) trainer."""

import argparse
import tempfile
from functools import cache

import workloads
from harness import forward_gflop, header, matmul_peak, row, run, serve_if_worker, timed

WORK = {
    "banking77": (lambda: workloads.banking_pairs(1024), 64),
    "covid-faq": (workloads.faq_pairs, 32),
    "scifact": (lambda: workloads.scifact_pairs(192), 32),
}
# We run with dropout, as ST does. ST without attention dropout is that recipe on its engine;
# the last lines add all that can make it faster.
PEERS = {
    "ST defaults": {},
    "ST cached loss": {"cached": True},
    "ST no attention dropout": {"dropout": "hidden"},
    "ST no dropout, length groups": {"dropout": "none", "grouped": True},
    "ST no dropout, length groups, bf16": {"dropout": "none", "grouped": True, "bf16": True},
}


def ours(work, model, device, precision, count):
    import transformers

    import textcontrast as tc
    import textcontrast.training.tune

    pairs, batch_size = WORK[work][0]()[:count], WORK[work][1]
    train, runs = tc.train, []
    assert transformers.BertModel and textcontrast.training.tune  # imports are not timed, for either side
    with tempfile.TemporaryDirectory() as folder:
        settings = {"holdout": 0, "epochs": 1, "batch_size": batch_size, "device": device, "precision": precision}
        seconds = timed(lambda: runs.append(train(pairs, f"{folder}/m", model=model, dropout=True, **settings)))
        tokenizer = runs[0].encoder.tokenizer
    work_done = 3 * forward_gflop(tokenizer.checkpoint.config, tokenizer([t for pair in pairs for t in pair]).lengths)
    return {
        "rate": len(pairs) / seconds,
        "gflops": work_done / seconds,
        "precision": runs[0].report.training["precision"],
    }


def theirs(work, model, device, count, cached=False, dropout="all", grouped=False, bf16=False):
    import sentence_transformers as st
    import torch
    import transformers
    from datasets import Dataset
    from sentence_transformers.sentence_transformer import losses

    pairs, batch_size = WORK[work][0]()[:count], WORK[work][1]
    assert transformers.BertModel
    config = {} if dropout == "all" else {"attention_probs_dropout_prob": 0.0}
    config |= {"hidden_dropout_prob": 0.0} if dropout == "none" else {}
    options = {}
    if grouped:
        pairs.sort(key=lambda pair: len(pair[0]) + len(pair[1]))
        options["batch_sampler"] = lambda dataset, **_: st.DefaultBatchSampler(
            torch.utils.data.SequentialSampler(dataset), batch_size, drop_last=False
        )

    def train(folder):
        encoder = st.SentenceTransformer(model, device=device, config_kwargs=config)
        loss = (losses.CachedMultipleNegativesRankingLoss if cached else losses.MultipleNegativesRankingLoss)(encoder)
        arguments = st.SentenceTransformerTrainingArguments(
            folder,
            num_train_epochs=1,
            per_device_train_batch_size=batch_size,
            bf16=bf16,
            use_cpu=device == "cpu",
            save_strategy="no",
            report_to="none",
            **options,
        )
        dataset = Dataset.from_list([{"anchor": anchor, "positive": positive} for anchor, positive in pairs])
        st.SentenceTransformerTrainer(encoder, arguments, dataset, loss=loss).train()
        encoder.save(folder, create_model_card=False)

    with tempfile.TemporaryDirectory() as folder:
        return {"rate": len(pairs) / timed(train, folder)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", default=list(WORK))
    parser.add_argument("--model", default=workloads.MINILM)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--pairs", type=int, help="use only this many of each set")
    parser.add_argument("--defaults-only", action="store_true", help="leave out ST's other settings")
    flags = parser.parse_args()
    peak = cache(lambda dtype: run(matmul_peak, dtype=dtype, device=flags.device)["gflops"])
    header("work", "trainer", "pairs/s", "against ST defaults", "peak GB", "share of matmul peak")
    for work in flags.work:
        shared = {"work": work, "model": flags.model, "device": flags.device, "count": flags.pairs}
        results = {}
        for name, settings in list(PEERS.items())[: 1 if flags.defaults_only else None]:
            results[name] = result = run(theirs, **shared, **settings)
            row(work, name, result["rate"], result["rate"] / results["ST defaults"]["rate"], result["peak_gb"], "")
        for precision in ("auto", "float32"):
            result = run(ours, precision=precision, **shared)
            used, speedup = result["precision"], result["rate"] / results["ST defaults"]["rate"]
            share = f"{result['gflops'] / peak(used):.0%} of {peak(used):.0f} GFLOP/s"
            row(work, f"textcontrast, {used}", result["rate"], speedup, result["peak_gb"], share)
            if used == "float32":
                break


if __name__ == "__main__":
    serve_if_worker(ours, theirs, matmul_peak)
    main()
