"""The HTML report: one file, with no script and nothing to fetch."""

import base64

import jinja2

from rcjax.results.comparison import Comparison


def render(comparison: Comparison, pictures: dict[str, bytes]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rcjax.results", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["figure"] = lambda value: "–" if value is None else f"{value:.3f}"
    return templates.get_template("report.html").render(
        result=comparison,
        cells=comparison._cell_rows,
        candidates=comparison._candidate_rows,
        replays=comparison._replays,
        pictures={name: base64.b64encode(png).decode() for name, png in pictures.items()},
    )
