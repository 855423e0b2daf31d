"""MuJoCo's Newton constraint solver, for constraints whose cost is quadratic piece by piece.

MJX's line search is a loop that a batch always runs to its limit, inside a loop of unknown length.
Along a line this cost has a slope that is linear between known points, so its least value can be
found exactly, with no loop.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from rcjax.tasks.robots.algebra import matmul, matvec, solve

# The search takes the square of the number of constraints.
MAX_CONSTRAINTS = 512
# Up to so many iterations are all run. With more, a GPU waits after each for the host to see if
# all worlds are done: most need under five and a few over twelve, so no small count would do.
MAX_FIXED_ITERATIONS = 8


def suits(m: Any, d: Any) -> bool:
    cones = m.opt.cone != mujoco.mjtCone.mjCONE_PYRAMIDAL and (d._impl.contact.dim > 1).any()
    newton = m.opt.solver == mujoco.mjtSolver.mjSOL_NEWTON
    return bool(newton and not cones and not m._impl.ncap and d._impl.nefc <= MAX_CONSTRAINTS)


class _Problem(NamedTuple):
    """A constraint's force opposes its `error` with `stiffness`, within `low` and `high`."""

    mass: jax.Array
    smooth_force: jax.Array
    jacobian: jax.Array
    reference: jax.Array
    stiffness: jax.Array
    low: Any
    high: Any

    def error(self, qacc: jax.Array) -> jax.Array:
        return matvec(self.jacobian, qacc) - self.reference

    def force(self, error: jax.Array) -> jax.Array:
        return jnp.clip(-self.stiffness * error, self.low, self.high)

    def piece(self, error: jax.Array) -> jax.Array:
        """0 where the force is within its bounds, and else the side on which it is held."""
        pull = -self.stiffness * error
        return (pull >= self.high) * 1 - (pull <= self.low)

    def cost(self, qacc: jax.Array, smooth: jax.Array) -> jax.Array:
        error, change = self.error(qacc), qacc - smooth
        force = self.force(error)
        gauss = (change * matvec(self.mass, change)).sum() / 2
        return gauss - (force * (error + force / self.stiffness / 2)).sum()


def solved(m: Any, d: Any) -> Any:
    """Takes the place of `mjx.solve`."""
    rows = d._impl
    equality, friction = (np.arange(rows.nefc) < end for end in (rows.ne, rows.ne + rows.nf))
    low: Any = np.where(equality, -np.inf, 0)
    high: Any = np.full(rows.nefc, np.inf)
    if rows.nf:
        rubs, loss = friction & ~equality, rows.efc_frictionloss
        low, high = jnp.where(rubs, -loss, low), jnp.where(rubs, loss, high)
    problem = _Problem(rows.M, d.qfrc_smooth, rows.efc_J, rows.efc_aref, rows.efc_D, low, high)
    negligible = m.opt.tolerance * jnp.trace(rows.M)

    qacc = d.qacc_smooth
    if not m.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_WARMSTART.value:
        costs = jax.vmap(problem.cost, (0, None))(jnp.stack([d.qacc_warmstart, qacc]), qacc)
        qacc = jnp.where(costs[0] < costs[1], d.qacc_warmstart, qacc)

    def iterate(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        qacc, left, was_last = carry
        better, gain, last = _improved(problem, qacc, two_sided=bool(rows.nf))
        # In float32 the gain may never be negligible. One more iteration mends the rounding.
        goes_on = (gain >= negligible) & ~(last & was_last)
        return jnp.where(left > 0, better, qacc), jnp.where(goes_on, left - 1, 0), last

    diverged = jnp.isnan(qacc[0])
    carry = qacc, jnp.where(diverged, 0, m.opt.iterations), diverged
    if m.opt.iterations <= MAX_FIXED_ITERATIONS:
        qacc = jax.lax.fori_loop(0, m.opt.iterations, lambda _, now: iterate(now), carry)[0]
    else:
        qacc = jax.lax.while_loop(lambda now: now[1] > 0, iterate, carry)[0]
    force = problem.force(problem.error(qacc))
    generalised = matvec(rows.efc_J.T, force)
    return d.tree_replace({"qacc": qacc, "qfrc_constraint": generalised, "_impl.efc_force": force})


def _improved(problem: _Problem, qacc: jax.Array, *, two_sided: bool) -> tuple[Any, ...]:
    """One iteration, about how much it lowers the cost, and whether it is the last needed."""
    mass, jacobian, stiffness = problem.mass, problem.jacobian, problem.stiffness
    error, unbalanced = problem.error(qacc), matvec(mass, qacc) - problem.smooth_force
    piece = problem.piece(error)
    gradient = unbalanced - matvec(jacobian.T, problem.force(error))
    direction = -solve(mass + matmul(jacobian.T * stiffness * (piece == 0), jacobian), gradient)

    rate = matvec(jacobian, direction)
    first = (direction * unbalanced).sum()
    second = (direction * matvec(mass, direction)).sum()
    bounds = jnp.stack([problem.low, problem.high] if two_sided else [problem.low])
    kinks = (-(bounds / stiffness + error) / rate).ravel()
    kinks = jnp.where((kinks > 0) & (kinks < np.inf), kinks, 0)
    slopes = first + kinks * second - matvec(problem.force(error + kinks[:, None] * rate), rate)
    start = jnp.where(slopes <= 0, kinks, 0).max()
    end = jnp.where(kinks > start, kinks, np.inf).min()

    # The least value lies between these two kinks, where each force is linear or constant.
    inside = error + (start + jnp.minimum(end, start + 1)) / 2 * rate
    reached = problem.piece(inside)
    force = jnp.where(reached == 0, -stiffness * error, problem.force(inside))
    curvature = second + (stiffness * (reached == 0) * rate**2).sum()
    length = ((force * rate).sum() - first) / jnp.maximum(curvature, mujoco.mjMINVAL)
    length = jnp.clip(length, start, end)
    gain = -length * (gradient * direction).sum() / 2
    return qacc + length * direction, gain, (reached == piece).all()
