"""HTML reports: each one file, with no script and nothing to fetch."""

import base64
from typing import Any

import jinja2


def render(template: str, pictures: dict[str, bytes], **values: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rcjax.results", "pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["figure"] = lambda value: "–" if value is None else f"{value:.3f}"
    encoded = {name: base64.b64encode(png).decode() for name, png in pictures.items()}
    return templates.get_template(template).render(pictures=encoded, **values)
