import math

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import average_precision_score, f1_score

from textcontrast.evaluation import metrics
from textcontrast.evaluation.intervals import Statistic, compare
from textcontrast.evaluation.keywords import KeywordScores
from textcontrast.search.neighbours import nearest

TREC_NAMES = {"ndcg@10": "ndcg_cut_10", "map": "map", "accuracy@1": "P_1"} | {
    f"recall@{k}": f"recall_{k}" for k in (5, 10, 100)
}
generators = st.integers(0, 10_000).map(np.random.default_rng)


@given(generators, st.integers(1, 150))
def test_search_and_metrics_equal_trec_eval_with_ties_and_grades(rng, size):
    query, documents = (rng.integers(-2, 3, (count, 3)).astype(np.float32) for count in (1, size))
    grades = rng.integers(1, 4, size) * (rng.random(size) < 0.2)
    grades[rng.integers(size)] = 2
    [(places, _)] = nearest(query, documents, 1000)
    ours = metrics.ranking_metrics(grades[places], grades[grades > 0])

    names = [f"d{number:03}" for number in range(size)]
    judge = pytrec_eval.RelevanceEvaluator(
        {"q": dict(zip(names, grades.tolist(), strict=True))}, {*TREC_NAMES.values(), "recip_rank"}
    )
    expected = judge.evaluate({"q": dict(zip(names, (documents @ query[0]).tolist(), strict=True))})["q"]
    reciprocal = expected["recip_rank"] * (expected["recip_rank"] >= 0.1)
    assert ours == pytest.approx({name: expected[trec] for name, trec in TREC_NAMES.items()} | {"mrr@10": reciprocal})


@given(generators)
def test_pair_metrics_equal_scipy_and_sklearn(rng):
    scores, grades, labels = (
        rng.integers(9, size=40) / 8,
        rng.integers(5, size=40).astype(float),
        rng.integers(2, size=40),
    )
    assert metrics.spearman(scores, grades) == pytest.approx(stats.spearmanr(scores, grades)[0])
    assert metrics.pearson(scores, grades) == pytest.approx(stats.pearsonr(scores, grades)[0])
    assert metrics.average_precision(metrics.levels_of(scores), labels) == pytest.approx(
        average_precision_score(labels, scores)
    )
    decided = scores >= metrics.best_threshold(scores, labels)
    best = max(((scores >= cut) == labels).mean() for cut in [*scores, 2])
    assert metrics.accuracy(decided, labels > 0) == pytest.approx(best)
    assert metrics.f1(decided, labels > 0) == pytest.approx(f1_score(labels, decided))


@pytest.mark.parametrize(
    ("size", "gain", "noise", "verdict", "too_small"),
    [
        (500, 0.05, 0.2, "better", False),
        (500, -0.05, 0.2, "worse", False),
        (50, 0.01, 0.2, "no clear difference", True),
        (5, 0.5, 0.01, "no clear difference", True),
        (2000, 0.0, 0.1, "no clear difference", False),
    ],
)
def test_the_verdict_comes_from_a_paired_interval(size, gain, noise, verdict, too_small):
    rng = np.random.default_rng(0)
    base, change = 10 * rng.random(size), rng.normal(0, noise, size)  # unpaired, this spread would hide any gain
    change += gain - change.mean()
    result = compare(Statistic.mean(base + change), Statistic.mean(base))
    assert (result["verdict"], result["too_small"]) == (verdict, too_small)
    if size < 30:
        assert result["interval"] is None
    else:
        assert np.ptp(result["interval"]) == pytest.approx(2 * 1.96 * change.std() / math.sqrt(size), rel=0.2)


def search(documents, query):
    return KeywordScores([query], documents).top(slice(None), 100)[0]


@given(
    st.lists(st.lists(st.sampled_from("bcdfg"), max_size=8), min_size=1, max_size=8), st.lists(st.sampled_from("bcdz"))
)
def test_bm25_equals_the_formula(documents, query):
    average = np.mean([len(document) for document in documents])
    expected = {}
    for place, document in enumerate(documents):
        for word in (word for word in query if word in document):
            spread, count = sum(word in other for other in documents), document.count(word)
            rarity = math.log(1 + (len(documents) - spread + 0.5) / (spread + 0.5))
            expected[place] = expected.get(place, 0) + rarity * count / (
                count + 1.2 * (0.25 + 0.75 * len(document) / average)
            )
    places, scores = search([" ".join(document) for document in documents], " ".join(query))
    assert dict(zip(places.tolist(), scores.tolist(), strict=True)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("query", "found"), [("信用卡丢了", [0]), ("STRASSE", [2]), ("payments", [3]), ("किताब", [4]), ('"x" OR (', [])]
)
def test_bm25_finds_words_in_any_script(query, found):
    documents = ["我的信用卡在哪里", "今天天气很好", "Die Straße ist gesperrt", "One payment", "मेरी किताब", "कब"]
    assert search(documents, query)[0].tolist() == found


def test_a_cluster_is_drawn_whole():
    statistic = Statistic.by_cluster(np.array([7, 3, 7, 5, 3, 7]), sorted)
    assert (statistic.size, statistic.of(np.array([2, 0, 2]))) == (3, [0, 0, 1, 2, 2, 4, 5, 5])
