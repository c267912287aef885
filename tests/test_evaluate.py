import json
import random

import numpy as np
import pytest
import pytrec_eval
from tiny import judged_pairs, labelled_texts, sentence, topic_pairs

import textcontrast as tc


def trec_ndcg(encoder, queries, documents, qrels):
    """All three are dicts by id."""
    scores = encoder.similarity(queries.values(), documents.values(), "query", "document").tolist()
    run = {
        query: {name: s for (name, document), s in zip(documents.items(), row, strict=True) if document != text}
        for (query, text), row in zip(queries.items(), scores, strict=True)
    }
    return np.mean(
        [m["ndcg_cut_10"] for m in pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut_10"}).evaluate(run).values()]
    )


def ndcg(report):
    return report.results[0]["metrics"]["ndcg@10"]


def test_a_beir_folder_with_grades_scores_as_in_trec_eval(tiny, tmp_path):
    rng = random.Random(0)
    documents = {str(n): sentence(rng, n) for n in range(40)} | {"empty": ""}
    queries = {str(n): sentence(rng, n) for n in range(15)} | {"15": documents["3"]}
    qrels = {q: {d: rng.randint(0, 3) for d in rng.sample(sorted(set(documents) - {"3"}), 6)} for q in queries}
    (tmp_path / "qrels").mkdir()
    for name, texts in (("corpus", documents), ("queries", queries)):
        (tmp_path / f"{name}.jsonl").write_text(
            "\n".join(json.dumps({"_id": i, "title": "", "text": t}) for i, t in texts.items())
        )
    lines = [f"{query}\t{document}\t{grade}" for query, judged in qrels.items() for document, grade in judged.items()]
    (tmp_path / "qrels/test.tsv").write_text("\n".join(["query-id\tcorpus-id\tscore", *lines]))
    (tmp_path / "qrels/train.tsv").write_text("0\t1\t1\n")
    encoder = tc.Encoder(tiny(), query_prompt="w1 ", document_prompt="w2 ")
    report = tc.evaluate(tmp_path, encoder)
    assert (report.test["queries"], report.test["documents"]) == (16, 41)
    assert ndcg(report) == pytest.approx(trec_ndcg(encoder, queries, documents, qrels))


def test_pairs_are_searched_among_positives_negatives_and_the_corpus(tiny):
    rows = [(anchor, positive, f"w{n} w1") for n, (anchor, positive) in enumerate(topic_pairs(40))]
    extra, encoder = ["w5 w6 w7", rows[0][0]], tc.Encoder(tiny())
    report = tc.evaluate(rows, [encoder], corpus=extra)
    documents = {text: text for text in [*extra, *(text for row in rows for text in row[1:])]}
    assert ndcg(report) == pytest.approx(
        trec_ndcg(encoder, {r[0]: r[0] for r in rows}, documents, {r[0]: {r[1]: 1} for r in rows})
    )
    a, p, n = (encoder.encode(column) for column in zip(*rows, strict=True))
    assert report.results[0]["metrics"]["triplet_accuracy"] == pytest.approx(((a * p).sum(1) > (a * n).sum(1)).mean())
    assert [result["model"] for result in report.results] == [str(tiny()), "BM25"]


@pytest.mark.parametrize("with_corpus", [False, True])
def test_labelled_texts_search_each_other_or_the_corpus_alone(tiny, with_corpus):
    rows, encoder = labelled_texts(90), tc.Encoder(tiny())
    test, corpus = rows[:30], rows[25:] if with_corpus else rows[:30]
    qrels = {q["text"]: {d["text"]: 1 for d in corpus if d["label"] == q["label"] and d != q} for q in test}
    expected = trec_ndcg(encoder, *({row["text"]: row["text"] for row in part} for part in (test, corpus)), qrels)
    assert ndcg(tc.evaluate(test, encoder, corpus=corpus if with_corpus else None)) == pytest.approx(expected)


def test_a_duplicate_of_the_answer_is_relevant_too(tiny):
    report = tc.evaluate([("w1 w2", "w1 w2 w3"), ("w7 w8", "w7 w8 w9")], tiny(), corpus=["W1  w2 W3"])
    assert ndcg(report) == 1 and "too small" in str(report)


def test_the_threshold_is_never_fitted_to_the_pairs_that_it_decides(tiny):
    rng = random.Random(0)
    trials = [
        [row | {"label": n % 2} for n, row in enumerate(rng.sample(judged_pairs("label"), 14))] for _ in range(12)
    ]
    # The labels are noise: a threshold fitted to them would score about 0.67.
    assert np.mean([tc.evaluate(rows, tiny()).results[0]["metrics"]["accuracy"] for rows in trials]) < 0.56


def test_known_figure_of_the_default_model(public_data):
    report = tc.evaluate(public_data / "stsb/en-test.csv")
    assert report.results[0]["metrics"]["spearman"] == pytest.approx(0.8203, abs=1e-4)


def test_many_pairs_of_few_anchors_are_too_small_a_test(tiny):
    rows = [(f"w{n % 4} " * 9, f"w{n % 4} " * 9 + f"w{n}" if n % 3 else f"w{n} w9", int(n % 3 > 0)) for n in range(200)]
    report = tc.evaluate(rows, tiny())
    assert report.comparisons[0]["too_small"] and "4 different anchors" in report.summary
