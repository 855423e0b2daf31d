"""`mjx.forward` and `mjx.step`, put together from MJX's stages so that the program is small."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcjax.interop.mjx import mjx
from rcjax.tasks.robots import implicit, newton, tree
from rcjax.tasks.robots.algebra import cross, matvec, solve

_EXPLICIT = mjx.DisableBit.EULERDAMP
# How far into the step each stage of RK4 looks, and its weight.
_RK4 = np.array([[0, 1 / 2, 1 / 2, 1], [1 / 6, 1 / 3, 1 / 3, 1 / 6]], np.float32)
# A capsule that leans less than this is upright, as far as float32 can tell.
UPRIGHT = 1e-6


def forward(m: Any, d: Any) -> Any:
    d = tree.dynamics(m, tree.kinematics(m, d))
    if m.nsensor:
        d = mjx.camlight(m, d)
    d = mjx.tendon_armature(m, mjx.tendon(m, d))
    d = mjx.make_constraint(m, _along_capsules(m, mjx.collision(m, d)))
    d = mjx.sensor_pos(m, mjx.transmission(m, d))
    velocities = {"actuator_velocity": d._impl.actuator_moment, "ten_velocity": d._impl.ten_J}
    d = d.tree_replace({f"_impl.{name}": matvec(each, d.qvel) for name, each in velocities.items()})
    d = mjx.sensor_vel(m, mjx.tendon_bias(m, mjx.passive(m, d)))
    d = mjx.fwd_actuation(m, d)
    force = d.qfrc_passive - d.qfrc_bias + d.qfrc_actuator
    qacc = solve(d._impl.M, force)
    d = d.replace(qfrc_smooth=force, qacc_smooth=qacc, qacc=qacc)
    if d._impl.nefc:
        d = newton.solved(m, d) if newton.suits(m, d) else mjx.solve(m, mjx.factor_m(m, d))
    return mjx.sensor_acc(m, d)


def _along_capsules(m: Any, d: Any) -> Any:
    """MuJoCo lays the friction pyramid along a capsule on a plane. MJX does not, if it is steep."""
    contact, kinds = d._impl.contact, [mjx.GeomType.PLANE, mjx.GeomType.CAPSULE]
    if not (d._impl.ncon and np.isin(kinds, m.geom_type).all()):
        return d
    normal, axis = contact.frame[:, 0], d.geom_xmat[contact.geom[:, 1], :, 2]
    # An upright capsule has no direction. The x axis then serves, or on a wall that faces it, y.
    along = jnp.zeros_like(normal)
    for hint in (jnp.eye(1, 3, 1), jnp.eye(1, 3), axis):
        flat = cross(normal, cross(hint, normal))
        length = jnp.linalg.norm(flat, axis=1, keepdims=True)
        along = jnp.where(length < UPRIGHT, along, flat / length)
    turned = jnp.stack([normal, along, cross(normal, along)], 1)
    concerned = (jnp.asarray(m.geom_type)[contact.geom] == np.array(kinds)).all(1)
    frame = jnp.where(concerned[:, None, None], turned, contact.frame)
    return d.tree_replace({"_impl.contact.frame": frame})


def step(m: Any, d: Any, *, senses_late: bool) -> Any:
    """Only the time, the state, the warm start and the sensors are those after the step."""
    if m.opt.integrator == mjx.IntegratorType.RK4:
        return _runge_kutta(m, d, senses_late)
    d = forward(m, d)
    qacc = d.qacc
    if m.opt.integrator == mjx.IntegratorType.IMPLICITFAST:
        qacc = implicit.acceleration(m, d)
    elif not m.opt.disableflags & _EXPLICIT:
        damped = d._impl.M + np.eye(m.nv) * m.opt.timestep * m.dof_damping
        qacc = solve(damped, d.qfrc_smooth + d.qfrc_constraint)
    return _advanced(m, d, qacc=qacc).replace(qacc_warmstart=d.qacc)


def _advanced(m: Any, d: Any, **rates: jax.Array) -> Any:
    """The velocity moves first, and then the position."""
    explicit = m.tree_replace({"opt.disableflags": m.opt.disableflags | _EXPLICIT})
    return mjx.euler(explicit, d.replace(**rates))


def _runge_kutta(m: Any, d: Any, senses_late: bool) -> Any:
    """As a loop, so that the forward pass is compiled once and not four times."""
    seconds, still = m.opt.timestep, 0 * d.qvel
    starts = m.jnt_dofadr + 3 * (m.jnt_type == mjx.JointType.FREE)
    spins = starts[np.isin(m.jnt_type, [mjx.JointType.FREE, mjx.JointType.BALL]), None] + range(3)

    def stage(rates: tuple[jax.Array, ...], reach: jax.Array) -> tuple[Any, Any]:
        qvel, qacc, act_dot = (reach * each for each in rates)
        there = d.replace(
            qpos=_advanced(m, d, qvel=qvel, qacc=still).qpos,
            qvel=d.qvel + seconds * qacc,
            act=d.act + seconds * act_dot,
            time=d.time + seconds * reach,
        )
        there = forward(m, there)
        speeds = there.qvel
        if spins.size:
            speeds = speeds.at[spins].set(_turning_rate(seconds * qvel[spins], speeds[spins]))
        rates = speeds, there.qacc, there.act_dot + 0 * d.act
        return rates, (rates, there.sensordata, there.actuator_length)

    last, (rates, sensors, lengths) = jax.lax.scan(stage, (still, still, 0 * d.act), _RK4[0])
    qvel, qacc, act_dot = (matvec(each.T, jnp.asarray(_RK4[1])) for each in rates)
    moved = _advanced(m, d, qvel=qvel, qacc=still, act_dot=act_dot, actuator_length=lengths[0])
    sensed = sensors[-1 if senses_late else 0]
    return moved.replace(qvel=d.qvel + seconds * qacc, qacc_warmstart=last[1], sensordata=sensed)


def _turning_rate(turn: jax.Array, spin: jax.Array) -> jax.Array:
    """How fast a rotation vector changes. The series is exact in float32 up to a radian."""
    squared, once = (turn**2).sum(-1, keepdims=True), cross(turn, spin)
    factor = jnp.polyval(np.array([1 / 1209600, 1 / 30240, 1 / 720, 1 / 12]), squared)
    return spin + once / 2 + factor * cross(turn, once)
