import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest

import rcjax
from tests.probes import aim, quiz

OPTIONS = {"preset": "quick", "progress": False}
NAMES = {"observation_names": ["x"], "action_names": ["reach"]}


def exact(x):
    return 1 + x


def gain_and_offset(result, role):
    found = result.matrices[role]
    return found["matrix"][0][0], found["offset"][0]


def lifting():
    """A servo holds a load of 1 kg at 1 m, if its target makes up for the sag of 0.1 m."""
    model = """
    <mujoco><option timestep="0.02" gravity="0 0 -10"/>
      <worldbody><body>
        <joint name="lift" type="slide" damping="20"/>
        <inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>
      </body></worldbody>
      <actuator><position joint="lift" kp="100" ctrlrange="-3 3"/></actuator>
    </mujoco>"""
    return rcjax.mjcf_task(
        model, reward=lambda state, *_: jnp.exp(-4 * (state.qpos[0] - 1) ** 2), horizon=200
    )


def test_a_weak_motor_is_repaired_with_no_expert_and_no_change_of_the_sensors(tmp_path):
    source = dataclasses.replace(aim(slope=0.5, threshold=None), **NAMES)
    target, policy = rcjax.make_task(source, "act.scale=0.75"), lambda x: 1 + x / 2
    result = rcjax.transfer(policy, source, target, out=tmp_path / "run", **OPTIONS)
    assert [row["space"] for row in result.adapters] == [
        *("identity", "diagonal", "affine", "mlp:32x32")
    ]
    assert (result.smallest, result.expert_runs["total"]) == ("diagonal", 0)
    assert (result.threshold, result.threshold_source) == (pytest.approx(0.95), "policy")
    assert gain_and_offset(result, "encoder") == (1, 0)
    assert gain_and_offset(result, "decoder") == pytest.approx((4 / 3, 0), abs=0.1)
    # With its whole strength, the motor then overshoots by a third of a mean action of 1.
    assert result.adapted_source_return == pytest.approx(2 / 3, abs=0.03)
    assert "The encoder changes nothing.\nThe decoder is gain *" in str(result)
    assert "\n  reach   1.3" in str(result)
    assert rcjax.load(tmp_path / "run") == result

    rcjax.export(tmp_path / "run", tmp_path / "repaired.onnx", policy=policy)
    session = onnxruntime.InferenceSession(tmp_path / "repaired.onnx")
    [actions] = session.run(None, {"observation": np.float32([[-1], [0.5]])})
    assert 0.75 * actions[:, 0] == pytest.approx([0.5, 1.25], abs=0.04)


@pytest.mark.slow
def test_a_biased_sensor_is_corrected_with_no_search():
    source = dataclasses.replace(aim(threshold=0.99), observation_space=rcjax.Box([-2.0], [2.0]))
    target = rcjax.make_task(source, "obs.bias=0.3")
    result = rcjax.transfer(exact, source, target, ladder="diagonal", **OPTIONS)
    assert gain_and_offset(result, "encoder") == pytest.approx((1, -0.3), abs=0.01)
    assert (result.smallest, result.adapters[0]["runs"]["total"]) == ("diagonal", 0)


@pytest.mark.slow
def test_gains_and_offsets_reverse_a_sign_between_two_tasks():
    target = aim(slope=-1.0, threshold=0.95)
    result = rcjax.transfer(exact, aim(), target, ladder="diagonal", **OPTIONS)
    assert result.smallest == "diagonal"
    assert result.adapted_source_return == pytest.approx(0, abs=0.06)


def tank(leak):
    """Near its goal of 1, it looks the same if both the level and the pump are turned over."""

    def reset(key, params):
        level = jax.random.uniform(key, (1,), minval=0.4, maxval=1.6)
        return level, level

    def step(key, level, pump, params):
        level = jnp.maximum(level + 0.1 * (2 * pump - params["leak"] * jnp.sqrt(level)), 0.0)
        return level, level, jnp.exp(-5 * jnp.abs(level[0] - 1)), level[0] > 2

    spaces = {"observation_space": rcjax.Box([0], [2.5]), "action_space": rcjax.Box([0], [1])}
    return rcjax.Task(
        reset=reset, step=step, params={"leak": leak}, horizon=100, threshold=85, **spaces
    )


@pytest.mark.slow
def test_a_mirror_image_that_only_just_succeeds_gives_way_to_a_better_repair():
    def controller(level):
        return jnp.clip(0.25 + 1.5 * (1 - level), 0, 1)

    result = rcjax.transfer(controller, tank(0.5), tank(1.2), ladder="diagonal,affine", **OPTIONS)
    # The mirror image returns 88, and 0.35 more of the pump gives 97.
    assert result.adapters[0]["return"] > 96
    assert gain_and_offset(result, "encoder")[0] > 0
    assert gain_and_offset(result, "decoder")[0] > 0
    assert "No search was needed for the larger adapters (affine)" in str(result)


@pytest.mark.long
def test_a_costly_task_is_repaired_for_its_load():
    source, hold = lifting(), lambda seen: 1.1 - seen[1:] / 20
    target = rcjax.make_task(source, "sim.payload=4")
    result = rcjax.transfer(hold, source, target, **OPTIONS)
    assert result.adapters[0]["gap"] > 0.3
    assert (result.smallest, result.expert_runs["total"]) == ("diagonal", 0)
    gain, offset = gain_and_offset(result, "decoder")
    # The load now sags by 0.5 m.
    assert gain * 1.1 + offset == pytest.approx(1.5, abs=0.12)


def test_the_default_ladder_has_no_gains_for_discrete_sets():
    result = rcjax.transfer(lambda cue: cue, quiz(), quiz(), **OPTIONS)
    assert [row["space"] for row in result.adapters] == ["identity", "affine", "mlp:32x32"]


def test_gains_and_offsets_need_equal_shapes():
    with pytest.raises(ValueError, match="the diagonal encoder needs equal observation shapes"):
        rcjax.transfer(exact, aim(), "pendulum", ladder="diagonal")
