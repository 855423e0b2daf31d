"""A result's figures and its HTML page, which is one file with nothing to fetch.

A verb's `page.py` is its view: `figures(result)` yields each figure with its name, the main one
first. The template, if it has one, is `page.html` beside it.
"""

import base64
import functools
import gc
import html
import importlib
import inspect
import threading
from pathlib import Path
from types import ModuleType

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure

from rcjax.results import files, folder, wording
from rcjax.results.report import player, plots
from rcjax.results.result import Displayed

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
_TEMPLATES.filters.update(figure=wording.share, amount=wording.amount, commas="{:,}".format)
_TEMPLATES.globals.update(wording=wording, parts=_TEMPLATES.get_template("parts.html").module)
# A report turns the process's garbage collector off, so threads take turns.
_REPORTING = threading.Lock()


def plot(result: Displayed) -> Figure:
    _, figure = next(_view(result).figures(result))
    return figure


def write(result: Displayed, place: Path) -> None:
    """Each figure's files, and then the report that embeds them."""
    view = _view(result)
    # Drawing makes many objects, and each full collection that they set off walks all of JAX's.
    with _REPORTING:
        collecting = gc.isenabled()
        gc.disable()
        try:
            pngs = {name: plots.save(figure, place, name) for name, figure in view.figures(result)}
        finally:
            if collecting:
                gc.enable()
    if template := _template(view):
        pictures = {name: _address(png) for name, png in pngs.items()}
        shown = {"pictures": pictures, "player": _player(result)}
        page = template.render(result=result, words=inspect.getmodule(result), **shown)
        files.write(place / folder.REPORT, page)


def in_notebook(result: Displayed) -> str:
    return (
        f'<pre style="white-space: pre-wrap">{html.escape(repr(result))}</pre>'
        f'<img src="{_address(plots.png(plot(result)))}" alt="A plot of the result above" '
        f'style="max-width: min(100%, 52rem)">{_framed(_player(result, rows=1))}'
    )


def _player(result: Displayed, rows: int | None = None) -> Markup:
    """It plays so many rows of the result's recordings, and is empty if there are none."""
    shown = player.rows(getattr(result, "_episodes", []))[:rows]
    return Markup(_TEMPLATES.get_template("player.html").render(rows=shown) if shown else "")


def _framed(content: str) -> str:
    """In a frame of its own, a script runs in every kind of notebook, and cannot reach it."""
    page = f'<!doctype html><body style="font: 15px system-ui; background: #fff">{content}'
    size = "display: block; width: min(100%, 52rem); height: 30rem; border: 0"
    frame = f'<iframe sandbox="allow-scripts" style="{size}" srcdoc="{html.escape(str(page))}">'
    return f"{frame}</iframe>" if content else ""


def _view(result: Displayed) -> ModuleType:
    return importlib.import_module(type(result).__module__.removesuffix("result") + "page")


@functools.cache
def _template(view: ModuleType) -> jinja2.Template | None:
    path = Path(inspect.getfile(view)).with_suffix(".html")
    return _TEMPLATES.from_string(path.read_text("utf-8")) if path.exists() else None


def _address(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
