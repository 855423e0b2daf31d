"""The code that the docs tell a user to run."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def block(page, words):
    """The page's one block of code that has these words."""
    blocks = re.findall(r"^```\w*\n(.*?)^```$", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)
    [found] = [each for each in blocks if words in each]
    return found


def run(code, **names):
    exec(code, names)
    return names
