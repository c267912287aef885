"""A report's figures in words, for the terminal and the page alike."""

from typing import Any

from textcontrast.console import counted

_TITLES = {
    "ndcg@10": "nDCG@10",
    "mrr@10": "MRR@10",
    "map": "MAP",
    "f1": "F1",
    "spearman": "Spearman",
    "pearson": "Pearson",
}


def title_of(metric: str) -> str:
    return _TITLES.get(metric, metric.replace("_", " "))


def size_of(test: dict[str, Any]) -> str:
    return " over ".join(f"{test[unit]:,} {unit}" for unit in ("queries", "documents", "pairs") if unit in test)


def difference(comparison: dict[str, Any]) -> str:
    bounds = " (95% interval {:+.3f} to {:+.3f})".format(*comparison["interval"]) if comparison["interval"] else ""
    return f"{comparison['difference']:+.3f}{bounds}"


def contest(comparison: dict[str, Any]) -> str:
    figures = f"{title_of(comparison['metric'])} {difference(comparison)}"
    return f"{comparison['label']} against {comparison['against']}: {comparison['verdict']}, {figures}"


def summary(comparison: dict[str, Any], size: dict[str, int]) -> str:
    label, rival, verdict = comparison["label"], comparison["against"], comparison["verdict"]
    figures = f"{title_of(comparison['metric'])} {difference(comparison)}"
    if verdict != "no clear difference":
        return f"{label} is {verdict} than {rival}: {figures}."
    items = (
        counted(size["anchors"], "different anchor")
        if "pairs" in size
        else counted(size["queries"], "query", "queries")
    )
    advice = f" With {items}, the test set is too small to tell: add rows." if comparison["too_small"] else ""
    return f"no clear difference between {label} and {rival}: {figures}.{advice}"


def choice(training: dict[str, Any]) -> str:
    """Which weights were kept, and why."""
    selection = training["selection"]
    if not selection:
        return "Kept the last step's weights. Nothing was held out, so general ability was not guarded."
    student = ""
    if "student_drift" in selection:
        depth = counted(training["layers"], "layer")
        student = (
            f" That was distilled to {depth} and saved, with an unbounded drift of {selection['student_drift']:.3f}."
        )
    if not selection["blend"]:
        reason = "validation showed no gain" if selection["validation"] else "every blend drifted too far"
        blocked = selection["max_drift"] and all(trial["blend"] < 1 for trial in selection["trials"])
        return f"Kept the base weights: {reason}.{' --max-drift 1 lifts the bound on drift.' * bool(blocked)}{student}"
    mix = f", blended {selection['blend']:.0%} tuned to {1 - selection['blend']:.0%} base" * (selection["blend"] < 1)
    limit = f"bound {selection['max_drift']:g}" if selection["max_drift"] else "no bound"
    drift = f"Drift on everyday sentences: {selection['drift']:.3f} ({limit})."
    return f"Kept step {selection['step']} of {training['steps']}{mix}. {drift}{student}"


def size_table(sizes: list[dict[str, Any]]) -> list[list[str]]:
    names = [name for place, name in enumerate(sizes[0]["metrics"]) if not place or name == "accuracy@1"]
    shape = ("label", "layers", "precision", "dimensions")
    rows = [[*(str(size[key] or "") for key in shape), *(f"{size['metrics'][n]:.4f}" for n in names)] for size in sizes]
    return [["size", *shape[1:], *map(title_of, names)], *rows]
