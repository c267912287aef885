"""Draws docs/speed.svg from the summary table of docs/benchmarks.md, so that the two cannot disagree."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"

if __name__ == "__main__":
    summary = (DOCS / "benchmarks.md").read_text(encoding="utf-8").split("## Summary")[1].split("\n## ")[0]
    jobs, *ratios = zip(*re.findall(r"\| (.+?) \| ([\d.]+)x \| ([\d.]+)x \|", summary), strict=True)
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 11}
    figure, axes = plt.subplots(figsize=(8, 0.55 * len(jobs) + 1), layout="constrained")
    sides = zip(
        (-0.2, 0.2), ("against its defaults", "against its fastest settings"), ("#1d5fbf", "#9db8de"), strict=True
    )
    for (offset, label, colour), values in zip(sides, ratios, strict=True):
        bars = axes.barh(
            [n + offset for n in range(len(jobs))], list(map(float, values)), 0.4, label=label, color=colour
        )
        axes.bar_label(bars, [f"{value}x" for value in values], padding=3)
    axes.axvline(1, color="grey", linewidth=1, zorder=0)
    axes.set_yticks(range(len(jobs)), jobs)
    axes.set(xticks=[], title="Times as fast as sentence-transformers")
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})
