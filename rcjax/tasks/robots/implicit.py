"""MuJoCo's `implicitfast`: the acceleration that allows for how forces change with velocity.

MJX's own keeps the damping of a servo that is saturated, and leaves out that of a muscle and the
spin of a loose body.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcjax.interop.mjx import mjx
from rcjax.tasks.robots import tree
from rcjax.tasks.robots.algebra import matmul, matvec, skew, solve

# A tendon's total force is scaled back to its limit, and may be rounded to just within it.
NEAR_LIMIT = 1e-5


def acceleration(m: Any, d: Any) -> jax.Array:
    """`d` is after the forward pass."""
    dampers = m.tree_replace({"opt.disableflags": m.opt.disableflags | mjx.DisableBit.ACTUATION})
    along = d.tree_replace({"_impl.ten_J": _along_one_branch(m, d._impl.ten_J)})
    slopes = mjx.deriv_smooth_vel(dampers, along)
    moments = _along_one_branch(m, d._impl.actuator_moment)
    matrix = d._impl.M - m.opt.timestep * matmul(moments.T * _actuators_slopes(m, d), moments)
    if slopes is not None:
        matrix -= m.opt.timestep * slopes
    force = d.qfrc_smooth + d.qfrc_constraint
    qacc = solve(matrix, force)

    bodies, dofs = _loose_bodies(m)
    if len(bodies):  # their blocks stand alone, and are not symmetric
        block = dofs[:, :, None], dofs[:, None]
        inertias = (d._impl.M - np.eye(m.nv) * m.dof_armature)[block]
        spin = jax.vmap(_spin_slopes)(inertias, d.xmat[bodies], d.qvel[dofs[:, 3:]])
        qacc = qacc.at[dofs].set(
            jax.vmap(solve)(matrix[block] + m.opt.timestep * spin, force[dofs])
        )
    return qacc


def _actuators_slopes(m: Any, d: Any) -> jax.Array:
    """The slope of each force against its actuator's velocity. It is 0 at any limit."""

    def forces(velocities: jax.Array) -> jax.Array:
        moving = d.tree_replace({"_impl.actuator_velocity": velocities})
        return mjx.fwd_actuation(m, moving).actuator_force

    slopes = jax.jvp(forces, [d._impl.actuator_velocity], [1 + 0 * d._impl.actuator_velocity])[1]
    kind, driven = m.actuator_trntype[:, None], m.actuator_trnid[:, :1]
    on_joint = np.isin(kind, [mjx.TrnType.JOINT, mjx.TrnType.JOINTINPARENT]) & (
        driven == np.arange(m.njnt)
    )
    on_tendon = (kind == mjx.TrnType.TENDON) & (driven == np.arange(m.ntendon))
    held = _at_limit(d.qfrc_actuator[m.jnt_dofadr], m.jnt_actfrcrange, 0)
    slopes *= ~(on_joint & m.jnt_actfrclimited.astype(bool) & held).any(1)
    held = _at_limit(matvec(on_tendon.T, d.actuator_force), m.tendon_actfrcrange, NEAR_LIMIT)
    return slopes * ~(on_tendon & m.tendon_actfrclimited.astype(bool) & held).any(1)


def _at_limit(forces: jax.Array, ranges: jax.Array, slack: float) -> jax.Array:
    low, high = ranges.T
    return (forces <= low + slack * abs(low)) | (forces >= high - slack * abs(high))


def _along_one_branch(m: Any, rows: jax.Array) -> jax.Array:
    """MuJoCo leaves out a tendon or an actuator that joins two branches of the tree."""
    above = tree.descent(m.dof_parentid)
    apart, moves = ~(above | above.T), rows != 0
    if not apart.any():
        return rows
    joins = (moves[:, :, None] & moves[:, None] & apart).any((1, 2))
    return jnp.where(joins[:, None], 0, rows)


def _loose_bodies(m: Any) -> tuple[np.ndarray, np.ndarray]:
    """The free bodies that carry no other joint, and the six degrees of freedom of each."""
    free = np.flatnonzero(m.jnt_type == mjx.JointType.FREE)
    roots = m.body_rootid[m.jnt_bodyid]
    alone = free[(roots[free, None] == roots).sum(1) == 1]
    return m.jnt_bodyid[alone], m.jnt_dofadr[alone, None] + np.arange(6)


def _spin_slopes(inertia: jax.Array, turn: jax.Array, spin: jax.Array) -> jax.Array:
    """The slopes of a loose body's centrifugal force and gyroscopic torque in its velocity."""
    swing, rotation = inertia[:3, 3:], inertia[3:, 3:]
    force = matmul(skew(matvec(turn, spin)), swing) - matmul(skew(matvec(swing, spin)), turn)
    torque = matmul(skew(spin), rotation) - skew(matvec(rotation, spin))
    return jnp.pad(jnp.concatenate([force, torque]), ((0, 0), (3, 0)))
