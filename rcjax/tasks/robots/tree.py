"""MJX's passes over the tree of bodies, for all bodies at once.

MJX walks the tree level by level and number by number, which is most of its program. Here a sum
along the tree is a product with a constant mask. Each function fills the same fields as MJX's.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from rcjax.tasks.robots.algebra import cross, matmul, matvec, skew
from rcjax.tasks.robots.model import BALL, FREE, HINGE, SLIDE


def _table(function: Callable[..., None], size: int) -> np.ndarray:
    """The coefficients of one of MuJoCo's products of two vectors."""
    table, units = np.zeros((size, size, size)), np.eye(size)
    for left, right in np.ndindex(size, size):
        function(table[left, right], units[left], units[right])
    return table.transpose(2, 0, 1)


_QUATERNIONS = _table(mujoco.mju_mulQuat, 4)
# A vector v turns to q v q*.
_ROTATIONS = np.einsum("ikb,kaj,b->ijab", _QUATERNIONS, _QUATERNIONS, [1, -1, -1, -1])[1:, 1:]
# The cross product of two motions, each of which has its angular part first.
_MOTIONS = np.kron([[[1, 0], [0, 0]], [[0, 1], [1, 0]]], _table(mujoco.mju_cross, 3))


def kinematics(m: Any, d: Any) -> Any:
    """A frame follows from the one before it. Each body has one, and each joint one more."""
    joints, free = m.nbody + np.arange(m.njnt), m.jnt_type == FREE
    last = np.where(m.body_jntnum, m.nbody + m.body_jntadr + m.body_jntnum - 1, range(m.nbody))
    first = m.body_jntadr[m.jnt_bodyid] == np.arange(m.njnt)
    before = np.where(free, 0, np.where(first, m.jnt_bodyid, joints - 1))
    parents = np.concatenate([last[m.body_parentid], before])

    places, turns = m.body_pos, m.body_quat
    if m.nmocap:
        bodies = np.flatnonzero(m.body_mocapid >= 0)
        places = places.at[bodies].set(d.mocap_pos[m.body_mocapid[bodies]])
        turns = turns.at[bodies].set(_unit(d.mocap_quat[m.body_mocapid[bodies]]))
    shifts, twists = _joint_motions(m, d.qpos)
    turns = jnp.concatenate([turns, twists])
    local = _frames(jnp.concatenate([places, shifts]), turns)
    frames = _chained(matmul, local, parents)
    quaternions = _chained(lambda a, b: _bilinear(_QUATERNIONS, a, b), turns, parents)

    poses = {"xpos": frames[last, :3, 3], "xmat": frames[last, :3, :3], "xquat": quaternions[last]}
    for prefix, owners, position, rotation in (
        ("xi", np.arange(m.nbody), m.body_ipos, m.body_iquat),
        ("geom_x", m.geom_bodyid, m.geom_pos, m.geom_quat),
        ("site_x", m.site_bodyid, m.site_pos, m.site_quat),
    ):
        placed = matmul(frames[last[owners]], _frames(position, rotation))
        poses |= {f"{prefix}pos": placed[:, :3, 3], f"{prefix}mat": placed[:, :3, :3]}
    hung = frames[np.where(free, joints, before)]
    anchors = hung[:, :3, 3] + matvec(hung[:, :3, :3], m.jnt_pos * ~free[:, None])
    return d.replace(**poses, xanchor=anchors, xaxis=matvec(frames[before, :3, :3], m.jnt_axis))


def _joint_motions(m: Any, qpos: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The shift and the turn of each joint's frame in the one before it."""
    free, ball, slide, hinge = (m.jnt_type[:, None] == k for k in (FREE, BALL, SLIDE, HINGE))
    at = m.jnt_qposadr[:, None]
    moved = (qpos - m.qpos0)[at]
    half = moved * hinge / 2
    turns = jnp.concatenate([jnp.cos(half), jnp.sin(half) * m.jnt_axis], 1)
    if (free | ball).any():
        turns = jnp.where(free | ball, _unit(qpos[(at + 3 * free + range(4)) % m.nq]), turns)
    about = m.jnt_pos - matvec(_matrices(turns), m.jnt_pos)
    shifts = jnp.where(slide, moved * m.jnt_axis, about)
    return jnp.where(free, qpos[(at + range(3)) % m.nq], shifts) if free.any() else shifts, turns


def _chained(product: Callable[..., jax.Array], parts: jax.Array, parents: np.ndarray) -> jax.Array:
    """Each part times all before it. A round doubles the reach; part 0 changes nothing."""
    while parents.any():
        parts, parents = product(parts[parents], parts), parents[parents]
    return parts


def dynamics(m: Any, d: Any) -> Any:
    """MJX's `com_pos`, `crb`, `com_vel` and `rne`."""
    below = descent(m.body_parentid).T
    moves = below[m.dof_bodyid].T  # whether each body moves with each degree of freedom

    masses = m.body_mass[:, None]
    held = _sums(below, masses)
    centres = _sums(below, masses * d.xipos) / jnp.maximum(held, mujoco.mjMINVAL)
    centres = jnp.where(held < mujoco.mjMINVAL, d.xipos, centres)
    offsets = d.xipos - centres[m.body_rootid]
    turning = jnp.concatenate([d.ximat, skew(offsets)], 2)
    sliding = jnp.broadcast_to(np.eye(3, 6, 3), turning.shape)
    principal = jnp.concatenate([turning, sliding], 1)
    weights = jnp.concatenate([m.body_inertia, masses, masses, masses], 1)
    inertias = matmul(principal * weights[:, None], principal.mT)

    kinds = m.jnt_type[m.dof_jntid]
    nth = np.arange(m.nv) - m.jnt_dofadr[m.dof_jntid]
    floating = (kinds == FREE) & (nth < 3)
    axes = d.xaxis[m.dof_jntid]
    if (spherical := np.isin(kinds, (FREE, BALL))).any():
        own = jnp.where(floating[:, None], np.eye(3)[nth % 3], d.xmat[m.dof_bodyid, :, nth % 3])
        axes = jnp.where(spherical[:, None], own, axes)
    slides = (floating | (kinds == SLIDE))[:, None]
    arms = centres[m.body_rootid[m.dof_bodyid]] - d.xanchor[m.dof_jntid]
    cdof = jnp.concatenate([axes * ~slides, jnp.where(slides, axes, cross(axes, arms))], 1)

    above = descent(m.dof_parentid)
    pairs = matmul(matvec(_sums(moves.T, inertias), cdof), cdof.T)
    mass = pairs * above + (pairs * np.tril(above, -1)).T + np.eye(m.nv) * m.dof_armature

    # The three axes of a ball turn together, so none of them moves another.
    group = 2 * m.dof_jntid + floating
    motions = cdof * d.qvel[:, None]
    cvel = _sums(moves, motions)
    cdof_dot = _bilinear(_MOTIONS, _sums(above & (group != group[:, None]), motions), cdof)
    cacc = _sums(moves, cdof_dot * d.qvel[:, None])
    if not m.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_GRAVITY.value:
        cacc -= jnp.pad(m.opt.gravity, (3, 0))
    forces = matvec(inertias, cacc) - _bilinear(_MOTIONS.T, cvel, matvec(inertias, cvel))

    packed = inertias[:, [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]], masses * offsets, masses
    return d.tree_replace(
        {
            "subtree_com": centres,
            "cdof": cdof,
            "cvel": cvel,
            "cdof_dot": cdof_dot,
            "qfrc_bias": (cdof * _sums(moves.T, forces)).sum(1),
            "_impl.cinert": jnp.concatenate(packed, 1),
            "_impl.M": mass,
        }
    )


def descent(parents: np.ndarray) -> np.ndarray:
    """Whether each row is the column, or descends from it. Parents come before their children."""
    mask = np.eye(len(parents), dtype=bool)
    for child, parent in enumerate(parents):
        mask[child] |= mask[parent] & (parent >= 0)
    return mask


def _sums(mask: np.ndarray, values: jax.Array) -> jax.Array:
    return (np.expand_dims(mask, [*range(2, values.ndim + 1)]) * values).sum(1)


def _bilinear(table: np.ndarray, left: jax.Array, right: jax.Array) -> jax.Array:
    pairs = jnp.expand_dims(left[:, :, None] * right[:, None], [*range(1, table.ndim - 1)])
    return (table * pairs).sum((-2, -1))


def _matrices(quaternions: jax.Array) -> jax.Array:
    return _bilinear(_ROTATIONS, quaternions, quaternions)


def _frames(positions: jax.Array, quaternions: jax.Array) -> jax.Array:
    upper = jnp.concatenate([_matrices(quaternions), positions[:, :, None]], 2)
    return jnp.concatenate([upper, jnp.broadcast_to(np.eye(1, 4, 3), (len(upper), 1, 4))], 1)


def _unit(quaternions: jax.Array) -> jax.Array:
    return quaternions / jnp.linalg.norm(quaternions, axis=-1, keepdims=True)
