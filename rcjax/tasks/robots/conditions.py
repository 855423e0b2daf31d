"""What the `sim.*` options do to a model's numbers, in any engine.

The options are traced, so they vmap and can be drawn from ranges without building a model for each
value. Under a range of a task's own option the arrays have one more axis, so all here broadcast.
"""

from types import ModuleType
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from flax import struct

Arrays = dict[str, Any]

# Those that are neutral at 0 add up, and the others multiply.
NEUTRAL = {"payload": 0.0, "mass": 1.0, "friction": 1.0, "motor": 1.0, "damping": 1.0, "slope": 0.0}
# The arrays on which an option is a factor, as MJX names them. It leaves entries with a 0 alone.
SCALED: dict[str, Arrays] = {
    "friction": {
        "geom_friction": np.array([1, 0, 0]),
        "flex_friction": np.array([1, 0, 0]),
        "pair_friction": np.array([1, 1, 0, 0, 0]),
        "opt__o_friction": np.array([1, 1, 0, 0, 0]),
    },
    "damping": {"dof_damping": 1, "dof_dampingpoly": 1},
    "motor": {"actuator_forcerange": 1, "jnt_actfrcrange": 1, "tendon_actfrcrange": 1},
}
# Which entries of these are forces depends on each actuator's kind.
GAINS = "actuator_gainprm", "actuator_biasprm"
INVERSE_WEIGHTS = "body_invweight0", "dof_invweight0", "tendon_invweight0"
CHANGED = (
    *(name for each in SCALED.values() for name in each),
    *(*GAINS, "body_mass", "body_inertia", "body_gravcomp", "opt__gravity"),
)


class Physics(struct.PyTreeNode):
    """A model, as it lies in a task's params.

    Attributes:
        arrays: the engine's own. The C engine has only a digest, and applies the `settings` itself.
        settings: the options that have been applied.
        facts: what the options need to know of the model; see `facts.py`.
        lacks: the options that do not fit the model, each with the reason.
    """

    arrays: Arrays
    settings: Arrays
    facts: Arrays
    lacks: tuple[tuple[str, str], ...] = struct.field(pytree_node=False)

    def changed(self, option: str, amount: Any, numpy: ModuleType = jnp) -> Self:
        old = self.settings[option]
        settings = self.settings | {option: old * amount if NEUTRAL[option] else old + amount}
        if "digest" in self.arrays:
            new = {}
        elif option == "slope":
            new = {"opt__gravity": tilted(self.arrays["opt__gravity"], amount, numpy)}
        elif option in SCALED:
            new = self._scaled(option, amount)
        else:
            new = self._weighed(settings) | self._inverse_weights(settings)
        return self.replace(arrays=self.arrays | new, settings=settings)

    def _scaled(self, option: str, factor: Any) -> Arrays:
        gains = {name: self.facts[name] for name in GAINS if option == "motor"}
        return {
            name: self.arrays[name] * (factor * mask + (1 - mask))
            for name, mask in (SCALED[option] | gains).items()
            if name in self.arrays
        }

    def _weighed(self, settings: Arrays) -> Arrays:
        """Inertias follow. What drives the robot was made for its old masses, and stays."""

        def factors(settings: Arrays) -> Any:
            return (
                settings["mass"][..., None] + settings["payload"][..., None] * self.facts["per_kg"]
            )

        arrays, growth = self.arrays, factors(settings) / factors(self.settings)
        return {
            "body_mass": arrays["body_mass"] * growth,
            "body_inertia": arrays["body_inertia"] * growth[..., None],
            "body_gravcomp": arrays["body_gravcomp"] / growth,
        }

    def _inverse_weights(self, settings: Arrays) -> Arrays:
        """What `mj_setConst` derives from the masses. It sets the stiffness of contacts."""
        facts = self.facts
        if "inertias" not in facts:
            return {}
        weights = jnp.stack(jnp.broadcast_arrays(1, settings["mass"] - 1, settings["payload"]), -1)
        inverse = jnp.linalg.inv(jnp.einsum("...k,...kij->...ij", weights, facts["inertias"]))
        found = {
            name: jnp.einsum("...wri,...ij,...wrj->...w", facts[name], inverse, facts[name])
            for name in INVERSE_WEIGHTS
            if name in self.arrays
        }
        bodies = found["body_invweight0"]
        return found | {
            "body_invweight0": bodies.reshape(*bodies.shape[:-1], -1, 2),
            "body_subtreemass": jnp.einsum("...k,...kb->...b", weights, facts["subtrees"]),
        }


def tilted(gravity: Any, degrees: Any, numpy: ModuleType = jnp) -> Any:
    """Gravity, as it acts on ground that rises by so many degrees along x."""
    x, y, z = numpy.moveaxis(gravity, -1, 0)
    cosine, sine = numpy.cos(numpy.radians(degrees)), numpy.sin(numpy.radians(degrees))
    return numpy.stack([cosine * x + sine * z, y, cosine * z - sine * x], -1)
