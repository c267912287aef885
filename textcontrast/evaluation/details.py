"""What lies behind a report's figures: which items moved, how scores are spread, and which rows look wrong."""

from dataclasses import replace
from typing import Any

import numpy as np

from textcontrast.data.examples import Examples, first_seen
from textcontrast.errors import InputError
from textcontrast.evaluation import metrics
from textcontrast.evaluation.intervals import compare
from textcontrast.evaluation.scorers import Scorer
from textcontrast.evaluation.tasks import Measured, Measurement, PairTask, SearchTask, Task, contests

_LISTED = 10
_AUDITED = 10_000
_EXCERPT = 300
_BINS = 30
_DOUBTFUL_GAP = 0.6  # between a pair's rank by similarity and its rank by label, as shares of all pairs


def split_by_seen(task: Task, models: list[Measured], training: Examples) -> list[dict[str, Any]]:
    """The verdict, apart for the items whose answer occurs in training and for the others."""
    seen = _seen(task, training)
    parts = []
    for known in (True, False):
        items = np.flatnonzero(seen == known)
        if not len(items) or (isinstance(task, PairTask) and len(np.unique(task.truth[items])) < 2):
            continue
        statistics = {model.label: task.statistic(model.measurement.per_item, items) for model in models}
        results = [{"label": label, **statistic.to_dict()} for label, statistic in statistics.items()]
        contest = compare(*(statistics[model.label] for model in contests(models)[0]))
        parts.append({"seen": known, "items": len(items), "results": results, **contest})
    return parts


def _seen(task: Task, training: Examples) -> np.ndarray:
    examples = task.examples
    trained = training.links if training.judges_pairs else training.positive_links
    if examples.kind == "classes":
        names = {training.labels[label] for label in np.unique(trained["right"])} if training.labels else set()
        known = np.array([label in names for label in examples.labels])
        return np.isin(task.queries, examples.links["left"][known[examples.links["right"]]])
    texts = trained["left"] if training.kind == "classes" else np.r_[trained["left"], trained["right"]]
    if isinstance(task, PairTask):
        return np.isin(examples.keys[examples.links["right"]], training.keys[texts])
    known = np.isin(examples.keys[task.documents], training.keys[texts])
    return np.array([known[places].any() for places, _ in task.relevant(task.queries)])


def score_spread(task: Task, model: Measured) -> dict[str, Any] | None:
    """Histograms of right and wrong matches' scores, and the threshold that parts them best."""
    measurement = model.measurement
    if isinstance(task, PairTask):
        scores, right = measurement.per_item, task.examples.similar
    else:
        scores = np.r_[measurement.best_right, measurement.best_wrong]
        right = np.arange(len(scores)) < len(measurement.best_right)
        scores, right = scores[np.isfinite(scores)], right[np.isfinite(scores)]
    if right.all() or not right.any():
        return None
    threshold = metrics.best_threshold(scores, right) if measurement.threshold is None else measurement.threshold
    edges = np.histogram_bin_edges(scores.astype(np.float64), _BINS)
    return {
        "label": model.label,
        "edges": edges.round(4).tolist(),
        "positives": np.histogram(scores[right], edges)[0].tolist(),
        "negatives": np.histogram(scores[~right], edges)[0].tolist(),
        "threshold": threshold,
        "positives_kept": float((scores[right] >= threshold).mean()),
        "negatives_kept": float((scores[~right] >= threshold).mean()),
    }


def biggest_changes(task: Task, after: Measured, before: Measured) -> dict[str, list[dict[str, Any]]]:
    """The items that gained most and those that lost most, with what each model made of them."""
    first, second = (_merit(task, model.measurement) for model in (before, after))
    order = np.argsort(second - first, kind="stable")
    ends = {"gained": [i for i in order[::-1][:_LISTED] if second[i] > first[i]]}
    ends["lost"] = [i for i in order[:_LISTED] if second[i] < first[i]]
    return {name: [_describe(task, item, [before, after]) for item in items] for name, items in ends.items()}


def doubtful_rows(task: Task, model: Measured) -> list[dict[str, Any]]:
    """The rows that the model contradicts most firmly."""
    measurement = model.measurement
    if isinstance(task, PairTask):
        doubt = -_merit(task, measurement) - _DOUBTFUL_GAP
    else:
        # Among few documents, the top ten are no test.
        late = measurement.first_right > min(10, max(1, len(task.documents) // 4))
        doubt = np.where(late, measurement.best_wrong - measurement.best_right, 0)
    return [_describe(task, item, [model]) for item in np.argsort(-doubt, kind="stable")[:_LISTED] if doubt[item] > 0]


def audit(examples: Examples, label: str, scorer: Scorer) -> list[dict[str, Any]]:
    """The doubtful rows among a sample of training data: those that a model rejects even after it was taught them."""
    sample = examples.sample(_AUDITED)
    documents = sample.queries if sample.kind == "classes" else first_seen(sample.links["right"])
    try:
        task = PairTask(sample) if sample.judges_pairs else SearchTask(replace(sample, documents=documents), 20, True)
    except InputError:  # the sample kept no text together with its answer
        return []
    return doubtful_rows(task, Measured(label, label, task.measure(task.score(scorer))))


def _merit(task: Task, measurement: Measurement) -> np.ndarray:
    if isinstance(task, SearchTask):
        return measurement.per_item
    found, marked = (metrics.ranks(metrics.levels_of(values)) for values in (measurement.per_item, task.truth))
    return -np.abs(found - marked) / len(marked)


def _describe(task: Task, item: int, models: list[Measured]) -> dict[str, Any]:
    examples = task.examples
    outcomes = [{"label": model.label, "value": float(model.measurement.per_item[item])} for model in models]
    if isinstance(task, PairTask):
        link = examples.links[item]
        query, expected = (_shown(examples, link[side]) for side in ("left", "right"))
        return {"query": query, "expected": expected, "marked": float(link["value"]), "models": outcomes}
    [(relevant, grades)] = task.relevant(task.queries[item : item + 1])
    for outcome, model in zip(outcomes, models, strict=True):
        outcome["returned"] = [
            {"text": _shown(examples, task.documents[place]), "score": float(score), "right": place in relevant}
            for place, score in zip(*model.measurement.top[item], strict=True)
        ]
    expected = "" if examples.kind == "classes" else _shown(examples, task.documents[relevant[grades.argmax()]])
    return {"query": _shown(examples, task.queries[item]), "expected": expected, "models": outcomes}


def _shown(examples: Examples, text: int) -> str:
    """An excerpt, and for a labelled text its labels."""
    excerpt = examples.texts[text][:_EXCERPT] + "…" * (len(examples.texts[text]) > _EXCERPT)
    if examples.kind != "classes":
        return excerpt
    labels = np.unique(examples.links["right"][examples.links["left"] == text])
    return f"{excerpt} [{', '.join(examples.labels[label][:60] for label in labels[:5])}]"
