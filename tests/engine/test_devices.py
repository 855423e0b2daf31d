import jax
import numpy as np
import pytest

from rcjax.core import backend
from rcjax.engine import compiler


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="these options are a CPU's")
def test_an_option_that_xla_does_not_know_costs_none_of_the_others(monkeypatch):
    wanted = compiler._ON_CPU
    monkeypatch.setattr(compiler, "_ON_CPU", compiler._ON_CPU | {"xla_cpu_no_such_option": True})
    assert compiler.options.__wrapped__() == wanted


@pytest.mark.parametrize("columns", [40, 1000])
def test_products_keep_all_of_float32_whatever_the_caller_has_set(columns):
    generator = np.random.default_rng(0)
    left, right = (np.float32(generator.normal(size=(4, 32, size))) for size in (32, columns))
    with jax.default_matmul_precision("BF16_BF16_F32"), backend.numerics():
        found = jax.jit(jax.numpy.matmul, compiler_options=compiler.options())(left, right)
    np.testing.assert_allclose(found, np.float64(left) @ np.float64(right), atol=2e-5)
