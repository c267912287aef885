"""The default recipe against the one that sentence-transformers (ST) documents: quality, general ability and time."""

import argparse
import statistics
import sys
import tempfile

import workloads
from harness import header, row, run, serve_if_worker, timed

import textcontrast as tc

SETS = {"banking77-20": (20, range(3)), "banking77": (None, [0]), "scifact": (None, [0])}
HELPDESK = "data/helpdesk.csv"
# Each of these must gain, or lose nothing.
OTHERS = {
    "covid-faq": lambda: {"data": workloads.data("covid-faq/faq.csv")},
    "xquad-de": lambda: {"data": workloads.data("xquad/de.jsonl")},
    "e5": lambda: {"data": HELPDESK, "model": "intfloat/e5-small-v2"},
    "multilingual": lambda: {"data": HELPDESK, "model": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"},
    "distilbert": lambda: {"data": HELPDESK, "model": "distilbert/distilbert-base-uncased"},
    "stsb": lambda: {"data": tc.load_examples(workloads.data("stsb/en-train.csv")).sample(3000)},
    "paws": lambda: {"data": tc.load_examples(workloads.data("paws/dev.tsv")).sample(3000)},
    "nli": lambda: {"data": workloads.data("nli-triplets/train.jsonl")},
    "helpdesk": lambda: {"data": HELPDESK},
    "helpdesk-mined": lambda: {"data": HELPDESK, "mine": 2},
    "smaller": lambda: sources("banking77-20", 0) | {"layers": 3, "dims": [128, 64]},
}


def sources(name, seed):
    if name == "scifact":
        return {"data": workloads.data("scifact")}
    return {"data": workloads.banking_texts(SETS[name][0], seed), "test": workloads.data("banking77/test.csv")}


def general_ability(model, split="test"):
    return tc.evaluate(workloads.data(f"stsb/en-{split}.csv"), model).results[0]["metrics"]["spearman"]


def ours(name, seed, out):
    import transformers

    assert transformers.BertModel  # imports and the final test are not timed, for either side
    settings = OTHERS[name]() if name in OTHERS else sources(name, seed)
    report = tc.train(out=out, seed=seed, **settings).report
    split = "dev" if name in OTHERS else "test"  # the other sets are there to check the rule and its bound on
    general = [general_ability(model, split) for model in (settings.get("model", workloads.MINILM), out)]
    return report.to_dict() | {"general": general, "text": str(report)}


def theirs(name, seed, out, rate):
    import sentence_transformers as st
    import transformers
    from datasets import Dataset
    from sentence_transformers.sentence_transformer import losses

    assert transformers.BertModel
    if name == "scifact":
        pairs = workloads.scifact_pairs()
    else:  # each text is an anchor once, with another of its category as the positive
        groups = [texts[: SETS[name][0]] for texts in workloads.banking_categories(seed).values()]
        pairs = [pair for texts in groups for pair in zip(texts, texts[1:] + texts[:1], strict=True)]

    def train():
        encoder = st.SentenceTransformer(workloads.MINILM, device="cpu")
        recipe = {"num_train_epochs": 1, "per_device_train_batch_size": 16, "learning_rate": rate, "warmup_steps": 0.1}
        quiet = {"use_cpu": True, "save_strategy": "no", "report_to": "none"}
        arguments = st.SentenceTransformerTrainingArguments(
            out, seed=seed, batch_sampler="no_duplicates", **recipe, **quiet
        )
        dataset = Dataset.from_list([{"anchor": anchor, "positive": positive} for anchor, positive in pairs])
        loss = losses.MultipleNegativesRankingLoss(encoder)
        st.SentenceTransformerTrainer(encoder, arguments, dataset, loss=loss).train()
        encoder.save(out, create_model_card=False)

    seconds, given = timed(train), sources(name, seed)
    report = (
        tc.evaluate(given["test"], out, corpus=given["data"]) if "test" in given else tc.evaluate(given["data"], out)
    )
    return {"metrics": report.results[0]["metrics"], "general": general_ability(out), "seconds": seconds}


def against_st(name, folder):
    lines = {}
    for seed in SETS[name][1]:
        result = run(ours, name=name, seed=seed, out=f"{folder}/{name}-{seed}")
        training, (base, tuned, _) = result["training"], result["results"]
        print(
            result["text"].splitlines()[0],
            f"Rate {training['learning_rate']}; validation took {training['selection']['seconds']} s.",
            flush=True,
        )
        print(f"textcontrast: {tuned['metrics']}, {result['general']}, {training['seconds']} s", file=sys.stderr)
        lines.setdefault("base", []).append((base["metrics"], result["general"][0], 0))
        lines.setdefault("textcontrast", []).append((tuned["metrics"], result["general"][1], training["seconds"]))
        rates = {"ST's recipe": 2e-5} | ({} if seed else {"ST at our rate": training["learning_rate"]})
        for title, rate in rates.items():
            peer = run(theirs, name=name, seed=seed, out=f"{folder}/st", rate=rate)
            lines.setdefault(title, []).append((peer["metrics"], peer["general"], peer["seconds"]))
            print(f"{title}: {peer}", file=sys.stderr, flush=True)
    header(name, "nDCG@10", "by seed", "accuracy@1", "STS-B", "seconds")
    for title, runs in lines.items():
        columns = zip(*((m["ndcg@10"], m["accuracy@1"], general, seconds) for m, general, seconds in runs), strict=True)
        ndcg, accuracy, general, seconds = map(statistics.mean, columns)
        seeds = ", ".join(f"{100 * metrics['ndcg@10']:.1f}" for metrics, _, _ in runs)
        row(title, f"{100 * ndcg:.2f}", seeds, f"{100 * accuracy:.2f}", f"{100 * general:.2f}", round(seconds))


def alone(name, folder):
    result = run(ours, name=name, seed=0, out=f"{folder}/{name}")
    training = result["training"]
    print(f"\n## {name}\n\n{result['text']}\nSTS-B dev: {' to '.join(f'{value:.4f}' for value in result['general'])}.")
    print(f"{training['seconds']} s, of which validation {training['selection']['seconds']}.", flush=True)


if __name__ == "__main__":
    serve_if_worker(ours, theirs)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=[*SETS, *OTHERS], help=", ".join([*SETS, *OTHERS]))
    parser.add_argument("--keep", help="a folder to leave the models and their reports in")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for chosen in flags.sets:
            (against_st if chosen in SETS else alone)(chosen, flags.keep or scratch)
