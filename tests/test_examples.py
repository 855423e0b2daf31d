"""The example in each public name's docstring."""

import doctest
import inspect
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rcjax


def example(name):
    names = {"rcjax": rcjax, "jax": jax, "jnp": jnp, "np": np, "Path": Path}
    text = inspect.getdoc(getattr(rcjax, name))
    return doctest.DocTestParser().get_doctest(text, names, name, None, None)


def test_every_public_name_has_one():
    assert [name for name in rcjax.__all__ if not example(name).examples] == []


@pytest.mark.long
@pytest.mark.parametrize("name", rcjax.__all__)
def test_it_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert doctest.DocTestRunner().run(example(name)).failed == 0
