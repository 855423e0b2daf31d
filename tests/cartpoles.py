"""The built-in cartpole with continuous actions, written again in MuJoCo and in Gymnasium."""

import math

import gymnasium
import jax.numpy as jnp

import rcjax

ANGLE_LIMIT, TRACK_LIMIT = math.radians(24), 2.4
MODEL = """
<mujoco>
  <option timestep="0.02" gravity="0 0 -{gravity}"/>
  <worldbody><body>
    <joint name="slide" type="slide" axis="1 0 0"/>
    <inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>
    <body>
      <joint axis="0 1 0"/>
      <inertial pos="0 0 0.5" mass="0.1" diaginertia="0.00833 0.00833 0.00833"/>
    </body>
  </body></worldbody>
  <actuator><motor joint="slide" gear="10" ctrlrange="-1 1"/></actuator>
</mujoco>
"""


def in_equations(gravity=9.8):
    return rcjax.make_task(f"cartpole-up,actions=continuous,gravity={gravity}")


def in_mujoco(gravity=9.8):
    def fallen(state, params):
        return (jnp.abs(state.qpos) > jnp.array([TRACK_LIMIT, ANGLE_LIMIT])).any()

    return rcjax.mjcf_task(
        MODEL.format(gravity=gravity),
        reward=lambda state, action, params: 1.0 - fallen(state, params),
        terminated=fallen,
        spread=0.05,
        horizon=200,
        threshold=200,
    )


def in_gymnasium(gravity=9.8):
    """Gymnasium's own, which pushes left or right, and fails at 12°."""
    environment = gymnasium.make("CartPole-v1", max_episode_steps=200)
    environment.unwrapped.gravity = gravity
    return rcjax.environment_task(environment, threshold=200)
