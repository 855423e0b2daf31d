"""What a CPU runs badly is replaced. jaxlib can even wait for ever on a batch of matrices."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rcjax.core import backend
from rcjax.engine import programs, rewriting, stages
from rcjax.estimate.learning import alignment

pytestmark = pytest.mark.skipif(not backend.on_cpu(), reason="only a CPU's programs are rewritten")


@pytest.fixture
def operands(monkeypatch):
    """The shapes that LAPACK is given, read from each program before it can run."""
    found, compile_ = [], programs.Program._compile

    def watched(program):
        compiled = compile_(program)
        calls = re.findall(
            r'"lapack_\w+", operand_layout_constraints=\{\w+\[(.*?)\]', compiled.as_text()
        )
        found.extend(tuple(map(int, each.split(","))) for each in calls)
        assert all(len(shape) == 2 for shape in found)
        return compiled

    monkeypatch.setattr(programs.Program, "_compile", watched)
    return found


def definite(count, size):
    roots = np.random.default_rng(0).normal(size=(count, size, size))
    return np.float32(roots @ roots.mT / size + np.eye(size))


def within_loops(matrix):
    def inverted(_, now):
        return jax.lax.cond(now[0, 0] > 0, jnp.linalg.inv, jnp.negative, now)

    return jax.lax.fori_loop(0, 3, inverted, matrix)


@pytest.mark.parametrize(
    ("ours", "right"),
    [
        (within_loops, np.linalg.inv),
        (jax.grad(lambda a: jnp.linalg.slogdet(a)[1]), np.linalg.inv),
        (jnp.linalg.cholesky, np.linalg.cholesky),
        (jnp.linalg.eigvalsh, np.linalg.eigvalsh),
        (lambda a: jnp.linalg.lstsq(a, jnp.eye(5))[0], np.linalg.inv),
        (lambda a: abs(jnp.linalg.qr(a)[0]), lambda a: abs(np.linalg.qr(a)[0])),
        (lambda a: jnp.linalg.inv(jnp.stack([a, 2 * a]))[1], lambda a: np.linalg.inv(a) / 2),
    ],
    ids=["loops", "gradient", "cholesky", "eigh", "svd", "qr", "a cell's own batch"],
)
def test_each_matrix_goes_to_lapack_alone_and_gets_its_answer(ours, right, operands):
    matrices = definite(8, 5)
    found = stages.apply(lambda cell: ours(cell), [*matrices], label="")
    np.testing.assert_allclose(found, right(matrices), atol=1e-5)
    assert operands


def test_a_sine_that_several_kernels_need_is_computed_once_and_keeps_its_value():
    def moved(angles):
        speed = 2 * jnp.sin(angles)
        return speed + 1, jnp.stack([speed * angles, speed - angles])

    angles = np.float32([0, -0.5, np.pi / 2, 1e4, np.inf])
    plain, ours = (jax.jit(f).lower(angles).compile() for f in (moved, rewriting.for_a_cpu(moved)))
    assert ours.as_text().count(" sine(") == 1
    jax.tree.map(np.testing.assert_array_equal, ours(angles), plain(angles))


@pytest.mark.parametrize("generator", ["threefry2x32", "rbg"])
@pytest.mark.parametrize("by_counter", [True, False])
def test_draws_are_those_of_jax(generator, by_counter):
    def drawn(key):
        narrow = jax.random.bits(key, (3,), jnp.uint8)
        return jax.random.bits(key, (2, 50)), jax.random.uniform(key), narrow

    with jax.threefry_partitionable(by_counter):
        keys, each = jax.random.split(jax.random.key(7, impl=generator), 3), jax.vmap(drawn)
        ours = jax.jit(rewriting.for_a_cpu(each))
        jax.tree.map(np.testing.assert_array_equal, ours(keys), jax.jit(each)(keys))


def test_a_draw_is_no_loop():
    key, draw = jax.random.key(0), lambda key: jax.random.uniform(key, (4,))
    assert "while" not in jax.jit(rewriting.for_a_cpu(draw)).lower(key).as_text()


def test_a_humanoids_observations_are_aligned_on_every_device(operands, monkeypatch):
    monkeypatch.setattr(alignment, "MINIBATCHES", 2)
    size, seed = 47, alignment.Seed.of("humanoid")
    rows = {"features": size, "change": size, "action": 12, "reward": 1}
    steps = {name: seed.generator().normal(size=(count, 200)) for name, count in rows.items()}
    model = alignment.MODEL.init(seed, size + 12, size + 1)
    given = {"model": model, **dict.fromkeys(("source", "target", "continuous", "rewards"), 1.0)}
    cells = [(alignment._start(size, 12, False, index, seed), given) for index in range(8)]
    fits = alignment._fit(alignment._MapsFit(), steps, cells, 3, 0.01, seed)
    assert not any(each.failed for each in fits)
    assert set(operands) == {(size, size)}
