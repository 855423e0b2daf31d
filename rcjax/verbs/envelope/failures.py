"""The failing point nearest to the nominal task. Each option counts in shares of its range."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from rcjax.estimate import verdict
from rcjax.tasks.axes import Axis
from rcjax.tasks.variation import Point
from rcjax.verbs.envelope.judge import Judge, Outcome

# So many searches start, and the best goes on alone through the second half of the generations.
CHAINS, GENERATIONS = 4, 12
CORNERS, CONFIRMED = 32, 4
# An option that makes up less than this share of the distance may have no part in the failure.
SLIGHT = 0.2


def nearest(
    judge: Judge,
    axes: Sequence[Axis],
    scanned: dict[Point, Outcome],
    sampled: dict[Point, Outcome],
    *,
    floor: float,
    population: int,
) -> Outcome | None:
    """On new episodes. It is low enough for `transfer` to see a gap, if any point is."""
    space = _Space(axes, judge.seed.child("search").generator())
    worst = sorted(sampled, key=lambda point: sampled[point].lead)
    corners = [*dict.fromkeys(map(space.corner, worst))][:CORNERS]
    known = sampled | dict(zip(corners, judge.once(corners, "search"), strict=True)) | scanned
    known.pop(tuple(space.named), None)

    @functools.cache
    def misses(point: Point, margin: float) -> bool:
        own = known[point]
        lower = own.threshold - margin * max(0.0, own.threshold - floor)
        return dataclasses.replace(own, threshold=lower).clearly_fails

    def failing(points: Iterable[Point]) -> list[Point]:
        return sorted((x for x in points if misses(x, margin)), key=space.distance)

    margin = verdict.MARGIN if any(misses(x, verdict.MARGIN) for x in known) else 0.0
    # A point that moves every option is far away, though it may lead to a nearer failure.
    chains = failing(scanned)[:1]
    chains += failing(x for x in known if x not in scanned)[: CHAINS - len(chains)]
    for generation in range(GENERATIONS if chains else 0):
        if last := 2 * generation >= GENERATIONS:
            chains = failing(chains)[:1]
        broods = [space.nearer(each, population // len(chains), tidy=last) for each in chains]
        new = [*dict.fromkeys(point for each in broods for point in each if point not in known)]
        known |= zip(new, judge.once(new, "search"), strict=True)
        chains = [failing([each, *brood])[0] for each, brood in zip(chains, broods, strict=True)]

    # Where no failure was clear at once, the lowest returns may prove to be.
    unsolved = (point for point, earned in known.items() if not earned.solved)
    lowest = sorted(unsolved, key=lambda point: known[point].lead)
    for point in dict.fromkeys(failing(known)[:CONFIRMED] + lowest[:CONFIRMED]):
        if (earned := judge.fully(point, "confirmation")).clearly_fails:
            return earned
    return None


def early_end(
    axes: Sequence[Axis], named: Outcome, failure: Outcome, tried: Sequence[Outcome]
) -> Outcome | None:
    """The nearest failure among those `tried` whose episodes mostly end early, unlike the `named`.

    None if episodes end early at the nearest `failure` itself, which then shows that.
    """

    def excess(outcome: Outcome) -> float:
        return outcome.measures[1].mean() - named.measures[1].mean()

    ending = [each for each in tried if not each.solved and excess(each) > 0.5]
    if not ending or not excess(failure) <= 0:
        return None
    space = _Space(axes, named.seed.generator())
    return min(ending, key=lambda each: space.distance(each.point))


class _Space:
    def __init__(self, axes: Sequence[Axis], generator: np.random.Generator) -> None:
        self._axes, self._generator = axes, generator
        self.named = [axis.named for axis in axes]
        self._widths = np.array([axis.width for axis in axes])

    def distance(self, point: Point) -> float:
        return math.hypot(*self._offset(point))

    def corner(self, point: Point) -> Point:
        """That towards which it lies."""
        return self._point(2 * np.sign(self._offset(point)))

    def nearer(self, point: Point, count: int, *, tidy: bool) -> list[Point]:
        """Up to `count` neighbours. To `tidy` it, more have options back at nominal."""
        offset = self._offset(point)
        offsets = np.array([*self._neighbours(offset, count)])
        if tidy:
            offsets[1::2] *= abs(offsets[1::2]) > SLIGHT * np.linalg.norm(offset)
            offsets = np.vstack([offsets, offset * (1 - np.eye(len(offset)))])
        points = map(self._point, offsets)
        return [each for each in points if 0 < self.distance(each) < self.distance(point)]

    def _neighbours(self, offset: np.ndarray, count: int) -> Iterator[np.ndarray]:
        """Of three kinds: some options move back, or all do, or they trade with each other."""
        random, radius, size = self._generator, np.linalg.norm(offset), len(offset)
        for _ in range(count):
            kind, scale = random.random(), 10 ** random.uniform(-1.7, 0)
            if kind < 0.4:
                chosen = random.random(size) < random.uniform(0.1, 0.6)
                chosen[random.choice(np.flatnonzero(offset))] |= not offset[chosen].any()
                yield offset * (1 - chosen * min(1, 3 * scale))
            elif kind < 0.55:
                yield offset * (1 - scale / 2)
            else:
                free = (offset != 0) | (random.random(size) < 1 / size / np.count_nonzero(offset))
                turn = free * random.normal(size=size) / free.sum() ** 0.5
                turned = offset + scale**0.5 * radius * turn / 2
                yield turned * radius * (1 - scale * random.random() / 6) / np.linalg.norm(turned)

    def _offset(self, point: Point) -> np.ndarray:
        return np.subtract(point, self.named) / self._widths

    def _point(self, offset: np.ndarray) -> Point:
        values = (self.named + offset * self._widths).tolist()
        return tuple(axis.nearest(x) for axis, x in zip(self._axes, values, strict=True))
