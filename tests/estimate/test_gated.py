import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rcjax
from rcjax.core.seeds import Seed
from rcjax.estimate.candidates import gates
from tests import cartpoles, probes

IDENTITY = {"encoder": "identity", "decoder": "identity", "progress": False}


def seen_from(low, high):
    """`aim`, whose x is drawn from [low, high]."""
    task = probes.aim(threshold=0.95)

    def reset(key, params):
        x = jax.random.uniform(key, (1,), minval=params["low"], maxval=params["high"])
        return x, x

    return dataclasses.replace(task, reset=reset, params={**task.params, "low": low, "high": high})


@pytest.mark.slow
def test_a_gate_gives_up_where_only_task_1_goes(tmp_path):
    # Task 2 never sees x above 0. There the worst action is 0, which misses by 1 + x.
    tasks = seen_from(0.2, 1.0), seen_from(-1.0, 0.0)
    result = rcjax.compare(*tasks, **IDENTITY, preset="quick", seeds=1, out=tmp_path)
    gated = [row["audited_gap"] for row in result._candidates if row["origin"] == "gated"]
    assert max(filter(None, gated)) == result.complexity == 1
    assert result.exhaustive
    assert result.bounds == (1, 1)


@pytest.mark.parametrize("task", [probes.aim(), probes.counter()], ids=["continuous", "discrete"])
def test_a_gated_policy_acts_as_its_policy_until_the_gate_opens(task):
    environment, policy = probes.ready(task)
    policy = jax.tree.map(lambda leaf: leaf + 0.3 * (np.ndim(leaf) == 2), policy).replace(
        mask=policy.mask
    )
    gate, features = (
        gates.new_gate(environment.observations, Seed.of()),
        jnp.linspace(-1, 1, 9)[None],
    )
    fallback = np.eye(environment.actions.size, dtype=np.float32)[:, -1:]
    shut, opened = (gates.gated(policy, gate, level, fallback) for level in (99.0, -99.0))
    np.testing.assert_allclose(shut.act(features), policy.act(features), atol=1e-5)
    assert (opened.act(features) == fallback).all()


@pytest.mark.long
@pytest.mark.parametrize(("gravity", "least"), [(12, 0.7), (10.3, 0.1)])
def test_a_probe_tells_gravities_apart_and_is_stored_whole(gravity, least, tmp_path):
    heavier = f"cartpole-up,gravity={gravity}"
    result = rcjax.compare(heavier, "cartpole-up", **IDENTITY, seeds=1, out=tmp_path)
    assert (result.verdict, result.hardest) == ("does-not-reduce", "gated")
    assert least < result.bounds[0] <= result.complexity
    policy = rcjax.load_policy(tmp_path, adapted=False)
    again = rcjax.verify(heavier, "cartpole-up", policies=policy, progress=False)
    assert again.gap == pytest.approx(result.complexity, abs=0.02)


@pytest.mark.long
@pytest.mark.parametrize(
    "make", [cartpoles.in_equations, cartpoles.in_mujoco, cartpoles.in_gymnasium]
)
def test_the_verdict_does_not_depend_on_how_the_task_is_written(make):
    result = rcjax.compare(make(12), make(9.8), **IDENTITY, preset="quick")
    assert result.verdict == "does-not-reduce"
    assert {"search", "gated"} <= {row["origin"] for row in result._candidates}
    assert result.hardest in ("search", "gated")
