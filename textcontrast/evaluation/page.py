"""The report as HTML that needs no other file, and holds no script."""

from functools import cache
from typing import Any

import jinja2

from textcontrast.console import printable
from textcontrast.evaluation import charts, wording

_SIDES = {"labelled_pairs": ("similar", "dissimilar"), "scored_pairs": ("high score", "low score")}


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,  # users' texts stay text
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html", globals={"words": wording, "charts": charts})


def render(report: dict[str, Any], history: list[dict[str, Any]], whole_page: bool) -> str:
    """Without `whole_page`, a fragment whose styles reach nothing around it."""
    selection = (report["training"] or {}).get("selection")
    curves = [charts.loss_chart(history)] if history else []
    if selection and selection["validation"]:
        curves.append(charts.validation_chart(selection, wording.title_of(selection["validation"]["metric"])))
    sides = _SIDES.get((report["test"] or {}).get("kind", ""), ("best right answer", "best wrong answer"))
    page = _template().render(report, selection=selection, curves=curves, sides=sides, whole_page=whole_page)
    return printable(page).encode(errors="replace").decode()
