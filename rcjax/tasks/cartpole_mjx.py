"""The cartpole's accelerations from MJX."""

import functools

import jax
import jax.numpy as jnp
import mujoco

from rcjax.tasks.physics.libraries import mjx

MODEL = """
<mujoco model="cartpole">
  <option><flag constraint="disable"/></option>
  <worldbody>
    <body name="cart">
      <joint type="slide" axis="1 0 0"/>
      <inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>
      <body name="pole">
        <joint type="hinge" axis="0 1 0"/>
        <inertial pos="0 0 0.5" mass="1" diaginertia="1 1 1"/>
      </body>
    </body>
  </worldbody>
</mujoco>
"""
POLE = 2


@functools.cache
def _template() -> mjx.Model:
    with jax.ensure_compile_time_eval():
        return mjx.put_model(mujoco.MjModel.from_xml_string(MODEL), impl="jax")


def _model(params: dict[str, jax.Array]) -> mjx.Model:
    """The template with traced parameters. Without constraints, no other constant goes stale."""
    template = _template()
    cart, pole, length = params["cart_mass"], params["pole_mass"], params["pole_length"]
    return template.tree_replace(
        {
            "opt.gravity": jnp.array([0.0, 0.0, -params["gravity_sign"] * params["gravity"]]),
            "body_mass": jnp.array([0.0, cart, pole]),
            "body_subtreemass": jnp.array([cart + pole, cart + pole, pole]),
            "body_ipos": template.body_ipos.at[POLE, 2].set(length / 2),
            "body_inertia": template.body_inertia.at[POLE].set(pole * length**2 / 12),
        }
    )


def accelerations(
    state: jax.Array, force: jax.Array, params: dict[str, jax.Array]
) -> tuple[jax.Array, jax.Array]:
    model = _model(params)
    data = mjx.make_data(model).replace(
        qpos=state[0::2], qvel=state[1::2], qfrc_applied=jnp.array([force, 0.0])
    )
    linear, angular = mjx.forward(model, data).qacc
    return linear, angular
