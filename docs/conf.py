"""Sphinx's settings. From the top folder, this builds the site and fails on a broken link:

uv run sphinx-build -W -c docs . site
"""

import re
import shutil
import sys
from pathlib import Path

from sphinx.application import Sphinx

sys.path.insert(0, str(Path(__file__).parent))

project = html_title = "rcjax"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "listings"]

# The pages link to each other as plain files do, so the whole checkout is the source.
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/reference/*.md"]
exclude_patterns = [".*", "runs", "site"]
myst_heading_anchors = 4
smartquotes = False  # it would turn --seed into a dash and a word

default_role = "literal"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True
toc_object_entries = False

html_theme = "furo"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_copy_source = html_show_copyright = html_use_index = False
html_show_search_summary = False  # a browser does not let a local file fetch another


def add_sidebar(app: Sphinx, page: str, source: list[str]) -> None:
    """Each row of the README's last table becomes a group of pages."""
    if page != root_doc:
        return
    table = source[0].rpartition("## Documentation")[2]
    for group, links in re.findall(r"^\| (.+?) \| (.*\.md\).*)$", table, re.MULTILINE):
        pages = "\n".join(map("{0[0]} <{0[1]}>".format, re.findall(r"\[(.+?)\]\((.+?)\)", links)))
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {group}\n\n{pages}\n```\n"


def add_index(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_sidebar)
    app.connect("build-finished", add_index)
