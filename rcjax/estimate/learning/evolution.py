"""The search without gradients: an evolution strategy, in NumPy or in a traced program.

Each generation is drawn in mirrored pairs around a mean, which then moves to a weighted mean of
the better half. The caller scores the members, on the same episodes so that chance mostly cancels.
"""

from typing import Any, NamedTuple, Self

# Of NumPy or of JAX. The members of a generation are its columns.
Array = Any


class Population(NamedTuple):
    """A Gaussian, whose covariance includes that of its `deviations`, if it has any.

    They are the offsets of the latest generations' best members, so the search can follow a
    narrow, slanting valley.
    """

    mean: Array
    deviations: Array

    @property
    def draws(self) -> int:
        """How many normal draws make a member."""
        return sum(self.deviations.shape)

    def members(self, noise: Array, spread: Array) -> Array:
        """Two for each column of `noise`, which has `draws` rows."""
        size, remembered = self.deviations.shape
        offsets = spread * noise[:size]
        if remembered:
            offsets += self.deviations @ noise[size:] / remembered**0.5
        return self.mean[:, None] + noise.__array_namespace__().hstack([offsets, -offsets])

    def after(self, members: Array, fitness: Array) -> Self:
        """A member whose fitness is NaN has lost."""
        xp = fitness.__array_namespace__()
        costs = xp.nan_to_num(-fitness, nan=xp.inf)
        # Sorted first, since XLA may compute an unsorted value twice and round the copies apart.
        members, costs = members[:, xp.argsort(costs, stable=True)], xp.sort(costs)
        # Equals share a rank, so a plateau leaves the mean where it is.
        ranks = ((costs < costs[:, None]).sum(1) + (costs <= costs[:, None]).sum(1) + 1) / 2
        weights = xp.maximum(xp.log((len(fitness) + 1) / 2 / ranks), 1e-6)
        mean = members @ weights / weights.sum()
        if not (remembered := self.deviations.shape[1]):
            return self._replace(mean=mean)
        elite = members[:, : len(fitness) // 5] - self.mean[:, None]
        deviations = xp.hstack([elite, self.deviations])[:, :remembered]
        return self._replace(mean=mean, deviations=deviations)
