"""Tasks whose episodes end early, at rates and in ways that are known."""

import jax
import jax.numpy as jnp
import numpy as np

import rcjax

LINE = rcjax.Box([-np.inf], [np.inf])
STICK = """
<mujoco><option timestep="0.02"/><worldbody>
  <geom type="plane" size="3 3 0.1" contype="0"/>
  <body pos="0 0 0.1">
    <joint name="foot" axis="0 1 0"/>
    <geom type="capsule" fromto="0 0 0 0 0 1" size="0.06" mass="1" rgba="1 0 0 1" contype="0"/>
  </body>
</worldbody><actuator><motor joint="foot" ctrlrange="-5 5"/></actuator></mujoco>
"""


def ledge(gain=1.0, heat=1.0, threshold=None):
    """It ends after the first of two steps if gain·|x| is over 1, so 1 - 1/gain of episodes do.

    Each step pays 1. For a policy that acts x, the mean `power` is heat/2.
    """

    def reset(key, params):
        x = jax.random.uniform(key, (1,), minval=-1.0, maxval=1.0)
        return x, x

    return rcjax.Task(
        reset=reset,
        step=lambda key, x, action, params: (x, x, 1.0, params["gain"] * jnp.abs(x[0]) > 1),
        metrics=lambda x, action, params: {"power": params["heat"] * jnp.abs(action[0])},
        params={"gain": gain, "heat": heat},
        observation_space=LINE,
        action_space=LINE,
        horizon=2,
        threshold=threshold,
    )


def stick():
    """A red stick that stands on a hinge, 0.1 m above the floor, until it lies flat."""
    return rcjax.mjcf_task(
        STICK,
        reward=lambda state, action, params: 1.0,
        terminated=lambda state, params: jnp.abs(state.qpos[0]) > np.pi / 2,
        start=lambda key, params: (np.array([0.05]), np.zeros(1)),
        horizon=100,
        threshold=100,
        physics="c",
    )


def ball():
    """It falls freely from rest."""
    body = '<body><freejoint/><geom size="0.1"/><site name="centre"/></body>'
    motor = '<actuator><motor site="centre" gear="0" ctrlrange="0 1"/></actuator>'
    model = f"<mujoco><worldbody>{body}</worldbody>{motor}</mujoco>"
    return rcjax.mjcf_task(model, reward=lambda *_: 0.0, spread=0, physics="c")


def upright(seen):
    return -20 * seen[:1] - 3 * seen[1:]


def balance(seen):
    """For `cartpole-up`."""
    return jnp.where(seen @ jnp.array([0.1, 0.5, 5.0, 1.0]) > 0, 2, 1)
