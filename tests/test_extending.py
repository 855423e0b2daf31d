"""Every block of docs/extending.md runs as it is written, and does what the page says."""

import re

import pytest

from tests import documented


@pytest.fixture(scope="module")
def page():
    text = (documented.DOCS / "extending.md").read_text()
    blocks = re.findall(r"^```python\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    return documented.run("\n".join(blocks))


def test_the_rule_reaches_its_alpha_and_balances_the_pole(page):
    assert page["state"].alpha == pytest.approx(0.01)
    assert page["rule_scores"].policy_score > 0.95


def test_the_learner_balances_the_pole(page):
    assert page["learner_scores"].policy_score > 0.95
