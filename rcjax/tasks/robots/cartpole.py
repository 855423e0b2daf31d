"""The cartpole's accelerations from MJX."""

import functools
from collections.abc import Callable
from importlib import metadata
from typing import Any

import jax
import jax.numpy as jnp

from rcjax.engine import caches
from rcjax.engine.digests import code_digest
from rcjax.tasks.robots import scalars

# With a sparse matrix, MJX solves for the accelerations itself, and calls no library.
MODEL = """
<mujoco model="cartpole">
  <option jacobian="sparse"><flag constraint="disable"/></option>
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
_USED = "gravity", "gravity_sign", "cart_mass", "pole_mass", "pole_length"


def _model(template: Any, params: dict[str, jax.Array]) -> Any:
    """The template with traced parameters. Without constraints, no other constant goes stale."""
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


def _forward(state: Any, force: jax.Array, params: Any) -> tuple[Any, ...]:
    import mujoco  # MuJoCo and MJX take seconds to import

    from rcjax.interop.mjx import mjx, portable

    with portable():
        with jax.core.eval_context():
            template = mjx.put_model(mujoco.MjModel.from_xml_string(MODEL))
        data = mjx.make_data(template).replace(
            qpos=state[0::2], qvel=state[1::2], qfrc_applied=jnp.array([force, 0.0])
        )
        return tuple(mjx.forward(_model(template, params), data).qacc)


@functools.cache
def _short() -> Callable[..., Any]:
    """MJX's thousands of operations come down to about a hundred, which fuse into one kernel."""
    number, state = (jax.ShapeDtypeStruct(shape, jnp.float32) for shape in ((), (4,)))
    versions = "-".join(map(metadata.version, ("mujoco", "mujoco-mjx", "jax")))
    folder, code = caches.folder(), code_digest("tasks", "interop")
    kept = folder and folder / "traces" / f"cartpole-{versions}-{code}.json"
    with jax.core.eval_context(), jax.enable_x64(False):
        return scalars.written_out(_forward, state, number, dict.fromkeys(_USED, number), kept=kept)


def accelerations(
    state: jax.Array, force: jax.Array, params: dict[str, jax.Array]
) -> tuple[jax.Array, jax.Array]:
    return _short()(state, force, {name: params[name] for name in _USED})
