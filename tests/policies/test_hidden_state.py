"""A policy that keeps its state in Python is refused, and any other is not."""

import collections
import functools
import itertools
import logging
import random

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import rcjax
from rcjax.policies import hidden_state
from tests.policies.test_importing import FREE, OBSERVATIONS, acted
from tests.probes import counter

STEPS = 0
WEIGHTS = np.arange(4, dtype=np.float32)


class Switching:
    calls = 0

    def __call__(self, seen):
        self.calls += 1
        return int(self.calls > 30)


class Differencing:
    last = 0.0

    def act(self, seen):
        change, self.last = seen - self.last, seen
        return (change[0] > 0).astype(int)


def counting_globally(seen):
    global STEPS
    STEPS += 1
    return int(STEPS % 40 == 39)


def delaying():
    late = collections.deque([0] * 8)

    def act(seen):
        late.append((seen[0] > 0).astype(int))
        return late.popleft()

    return act


def in_an_array(seen, clock):
    clock += 1
    return int(clock[0] > 20)


def in_numpy(seen, last):
    last[:] = seen
    return 0


def recurrent_in_part():
    calls = Switching()
    return rcjax.Recurrent(lambda state, seen: (state, calls(seen)), 0.0)


STATEFUL = {
    "attribute": Switching,
    "last observation": lambda: Differencing().act,
    "global": lambda: counting_globally,
    "queue": delaying,
    "array": lambda: functools.partial(in_an_array, clock=np.zeros(1)),
    "copy": lambda: functools.partial(in_numpy, last=np.zeros(1)),
    "iterator": lambda: lambda seen, clock=itertools.count(): int(next(clock) > 20),  # noqa: B008
    "exploring": lambda: random.seed(0) or (lambda seen: int(random.random() < 0.1)),
    "beside a state": recurrent_in_part,
}


@pytest.mark.parametrize("name", STATEFUL)
def test_a_state_in_python_is_refused_with_its_cure(name):
    with pytest.raises(ValueError, match=r"rcjax\.Recurrent"):
        rcjax.evaluate(STATEFUL[name](), counter(horizon=50), jax.random.key(0))


def smoothing():
    past = [0.0]

    def encode(seen):
        past[0] = (past[0] + seen) / 2
        return past[0]

    return encode


@pytest.mark.parametrize(
    ("role", "make"),
    [
        ("encoder", smoothing),
        ("encoder", lambda: lambda seen: seen + random.gauss(0, 1)),
        ("decoder", Switching),
    ],
)
def test_so_is_a_state_in_a_written_encoder_or_decoder(role, make):
    with pytest.raises(ValueError, match=f"the {role} .* keeps a state in Python"):
        rcjax.verify("cartpole-up", "cartpole-up", **{role: make()})


def test_a_state_that_no_action_depends_on_does_no_harm():
    log, cached = [], functools.cache(lambda: 2 * WEIGHTS)

    def logged(seen):
        log.append(seen)
        logging.getLogger(__name__).debug("called")
        return seen * cached()

    np.testing.assert_allclose(acted(logged, FREE), 2 * WEIGHTS * OBSERVATIONS)


@jax.tree_util.register_static
class Unrelated:
    """JAX knows of this class and its state, but no policy uses it."""

    clock = itertools.count()


def test_the_usual_policies_are_traced_only_twice(monkeypatch):
    module = nn.Sequential([nn.Dense(5), nn.relu, nn.Dense(4)])
    weights, key = module.init(jax.random.key(0), WEIGHTS), jax.random.key(0)
    task = rcjax.Task(**vars(FREE) | {"horizon": 9})
    policies = [
        lambda seen: jnp.tanh(seen * WEIGHTS) + jax.random.normal(key, (4,)),
        functools.partial(module.apply, weights),
        jax.jit(lambda seen: module.apply(weights, seen)),
        module.bind(weights),
        nnx.Linear(4, 4, rngs=nnx.Rngs(0)),
        rcjax.import_policy(jnp.sin, FREE),
        lambda seen: jax.pure_callback(lambda x: x, seen, seen, vmap_method="sequential"),
    ]
    program, traces = hidden_state._program, []
    monkeypatch.setattr(hidden_state, "_program", lambda *x: traces.append(1) or program(*x))
    for policy in policies:
        traces.clear()
        rcjax.import_policy(policy, task)
        assert len(traces) == 2, policy
