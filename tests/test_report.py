"""The report's details, and its page."""

import json
import random

import numpy as np
import pytest
from selectolax.lexbor import LexborHTMLParser
from tiny import judged_pairs, labelled_texts, sentence, topic_pairs, write_csv

import textcontrast as tc
from textcontrast.evaluation.intervals import Statistic, interval

BOLD = {"epochs": 6, "learning_rate": 3e-3}
MARKUP = "<script>alert(1)</script><img src=x> {{ 7*7 }} $a$ \x1b[2J"


def test_users_texts_stay_text_and_the_page_needs_no_other_file(tiny, tmp_path):
    data = [(f"{anchor} {MARKUP}", f"{positive} {MARKUP}") for anchor, positive in topic_pairs()]
    run = tc.train(data, tmp_path / "<b>m", model=tiny(), dims=[8], max_length=8, **BOLD)
    for html in ((tmp_path / "<b>m.run/report.html").read_text(), run.report._repr_html_()):
        page = LexborHTMLParser(html)
        assert not page.css("script, img, link, iframe, [src], [href]") and "\x1b" not in html
        assert MARKUP[:50] in page.text() and run.report.summary in page.text()
        assert len(page.css("svg")) == 4


@pytest.mark.parametrize("data", [labelled_texts(), judged_pairs("label"), judged_pairs("score"), topic_pairs(3)])
def test_evaluate_writes_a_page_for_every_shape(tiny, tmp_path, data):
    report = tc.evaluate(data, [tiny(), tiny("mpnet")], report=tmp_path / "new/r.html")
    assert report.summary in LexborHTMLParser((tmp_path / "new/r.html").read_text()).text()
    assert all(result["intervals"].keys() == result["metrics"].keys() for result in report.results)
    json.dumps(report.to_dict(), allow_nan=False)


def test_the_report_flag(tiny, tmp_path, command):
    data = write_csv(tmp_path / "faq.csv", topic_pairs(40))
    assert command("evaluate", data, "--model", tiny(), "--report", tmp_path / "r.html").returncode == 0
    assert "Verdict" in (tmp_path / "r.html").read_text()
    assert "ends in .html" in command("evaluate", data, "--report", data).stderr


def test_seen_and_unseen_answers_are_scored_apart(tiny, tmp_path):
    data, test = topic_pairs(topics=6), topic_pairs(72, seed=1)
    report = tc.train(data, tmp_path / "m", model=tiny(), test=test, **BOLD).report
    trained, answers = {positive for _, positive in data}, sorted({positive for _, positive in test})
    encoder = tc.Encoder(tmp_path / "m")
    for part in report.seen:
        pairs = list(dict.fromkeys(pair for pair in test if (pair[1] in trained) == part["seen"]))
        scores = encoder.similarity([anchor for anchor, _ in pairs], answers)
        ranks = np.array(
            [(row > row[answers.index(pair[1])]).sum() + 1 for row, pair in zip(scores, pairs, strict=True)]
        )
        assert part["items"] == len(pairs)
        assert part["results"][1]["value"] == pytest.approx(np.mean((ranks <= 10) / np.log2(ranks + 1)), abs=1e-6)
    assert [part["seen"] for part in report.seen] == [True, False]


def test_thresholds_and_biggest_changes_match_a_naive_count(tiny):
    pairs, models = list(dict(topic_pairs(60)).items()), [tiny(), tiny("mpnet")]
    details, answers = tc.evaluate(pairs, models).details, sorted({positive for _, positive in pairs})
    right = np.array([[answer == positive for answer in answers] for _, positive in pairs])
    ndcg = []
    for model, spread in zip(models, details["spreads"], strict=True):
        scores = tc.Encoder(model).similarity([anchor for anchor, _ in pairs], answers)
        assert spread["positives_kept"] == np.mean(scores[right] >= spread["threshold"])
        assert spread["negatives_kept"] == np.mean(np.where(right, -1, scores).max(1) >= spread["threshold"])
        ranks = (scores > scores[right][:, None]).sum(1) + 1
        ndcg.append((ranks <= 10) / np.log2(ranks + 1))
    for name, extreme in (("gained", np.max), ("lost", np.min)):
        before, after = details[name][0]["models"]
        assert after["value"] - before["value"] == pytest.approx(extreme(ndcg[1] - ndcg[0]))


def test_planted_wrong_labels_are_found(tiny, tmp_path):
    rng = random.Random(1)
    rows = [{"text": sentence(rng, n % 8, 4) + f" {n}", "label": f"class_{n % 8}"} for n in range(480)]
    for row in rows[:5]:
        row["label"] = "class_7"
    details = tc.train(rows, tmp_path / "m", model=tiny(), **BOLD).report.details
    listed = " ".join(item["query"] for item in details["doubtful"] + details["doubtful_in_training"])
    assert sum(f"{row['text']} [class_7]" in listed for row in rows[:5]) >= 4


def test_a_large_means_interval_is_the_bootstraps():
    statistic = Statistic.mean(np.random.default_rng(0).random(3000) ** 3)
    assert statistic.interval == pytest.approx(interval(statistic.resampled), abs=1e-3)


def test_a_model_tested_on_its_training_rows_is_given_away(tiny, tmp_path):
    data = list(dict(topic_pairs(100)).items())
    run = tc.train(data, tmp_path / "m", model=tiny(), epochs=1)
    assert "was trained on" not in run.report.summary
    assert f"m was trained on {run.report.training['rows']} of these" in tc.evaluate(data, run.out).summary
