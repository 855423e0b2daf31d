"""An exported graph in onnxruntime, held to the JAX policy on sample observations."""

import jax
import numpy as np

from rcjax.networks.coordinates import Coordinates, OneHot
from rcjax.policy_io import onnx_check, samples
from rcjax.policy_io.stateful import Stateful

# A share of the largest action. Rounding in float32 stays far below it.
TOLERANCE = 1e-3
# The states on which a graph with memory is tried are those after up to so many steps.
STEPS = 8


def largest_error(policy: Stateful, saved: bytes) -> tuple[float, bool]:
    """And whether it is allowed. Where the policy jumps, rounding may take either side."""
    step, target = jax.jit(jax.vmap(policy)), policy.act._target
    inputs = policy.newest(_samples(policy.act._source))
    if policy.size and len(inputs) < samples.COUNT:
        inputs = np.resize(inputs, samples.COUNT)
    states = np.zeros((len(inputs), policy.size), np.float32)
    for age in range(STEPS * bool(policy.size)):
        later = step(states, np.roll(inputs, age + 1, 0))[0]
        states = np.where(np.arange(len(inputs))[:, None] % (STEPS + 1) > age, later, states)

    rows = np.r_[: len(inputs), 0]  # the first is also run alone
    found = [onnx_check.outputs(saved, inputs[at], states[at]) for at in (rows[:-1], rows[-1:])]
    given = [np.concatenate(each).reshape(len(rows), -1) for each in zip(*found, strict=True)]
    following, wanted = (np.reshape(x, (len(inputs), -1))[rows] for x in step(states, inputs))
    errors, allowed = onnx_check.differences(given[0], wanted).max(1), np.zeros(len(rows))
    if not isinstance(target, OneHot):
        sizes = np.nan_to_num(abs(wanted), posinf=0).max(1)
        usual = max(sizes[: samples.COUNT].max(), min(1, abs(target.colouring).max()))
        allowed = TOLERANCE * np.maximum(sizes, usual)
    if policy.size:  # a state holds the action, so it can agree only where that does
        apart = onnx_check.differences(given[1], following).max(1)
        sizes = np.nan_to_num(abs(following), posinf=0).max(1, initial=1)
        if (off := (errors <= allowed) & (apart > TOLERANCE * sizes)).any():
            return float(apart[off].max()), False
    for nearby in samples.nudged(inputs) if inputs.dtype.kind == "f" else ():
        if (errors > allowed).any():
            other = np.reshape(step(states, nearby)[1], (len(inputs), -1))[rows]
            errors = np.minimum(errors, onnx_check.differences(given[0], other).max(1))
    return float(errors.max()), bool((errors <= allowed).all())


def _samples(space: Coordinates) -> np.ndarray:
    """From the middle of what the task shows to far beyond it, and then zeros and whole numbers."""
    if isinstance(space, OneHot):
        return space.start + np.arange(space.size, dtype=np.int64)
    offsets = samples.offsets((space.size,)) @ space.colouring.T
    found = np.vstack([space.centre.T + offsets, samples.corners(space.size)])
    return found.reshape(-1, *space.shape).astype(np.float32)
