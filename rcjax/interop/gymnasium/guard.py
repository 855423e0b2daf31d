"""Holds rcjax's way of running an environment, many copies side by side, to a plain loop over one.

It does so before any work, and again on a copy now and then.
"""

import contextlib
import copy
import hashlib
import itertools
import time
from collections.abc import Iterator, Sequence

import gymnasium
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, RecordEpisodeStatistics

from rcjax._errors import InputError, summarise
from rcjax.interop.gymnasium import (
    constants,
    contents,
    refusals,
    samples,
    seeding,
    spaces,
    time_limits,
    vector_pool,
)
from rcjax.interop.gymnasium.copies import Copies, Maker
from rcjax.interop.gymnasium.pool import Pool
from rcjax.interop.gymnasium.samples import SIDE_BY_SIDE, Sample

# Short episodes are played until they have so many steps, and long ones too if a step is quick.
SHORT, SHORT_TOTAL, LONG, QUICK_SECONDS = 32, 96, 200, 5e-4
# By chance, a number strays further beside another copy in so many episodes once in 10⁸ times.
NOISY, DISTURBED = [Sample(seed, 2) for seed in range(48)], 43

_ONLOOKERS = OrderEnforcing, PassiveEnvChecker, RecordEpisodeStatistics
_SHARED = (
    "its copies disturb each other{}, as when they share a simulator or a global variable; give "
    "each its own (in PyBullet, a BulletClient), and pass a function that makes one"
)
_UNLIKE = (
    "its copies act unlike each other{}; make each the same, with a simulator of its own, no "
    "random draw when it is made, and no variable that changes later, such as a loop's (use "
    "functools.partial)"
)


class Guard:
    """An environment that has passed.

    Attributes:
        live: the pool to run it in.
        digest: of all that can be seen of it. Equal digests do not make two environments one.
        seconds: of a step.
        repeats: whether an episode follows from its seed and its actions.
        kind: the class of the environment inside its wrappers.
        constants: what that class and the modules of its methods hold, which all copies share.
        installed: what its code reads from installed modules, which other kinds share too.
    """

    def __init__(self, given: gymnasium.Env | Maker, horizon: int | None, own: bool) -> None:
        """`own` says that it is Gymnasium's own, as it is registered."""
        self._copies = Copies(given)
        first = self._copies[0]
        self.name = first.spec.id if first.spec else type(first.unwrapped).__name__
        self._seeding: seeding.Seeding | None = None
        self._samples: list[Sample] = []
        self._records: list[np.ndarray] = []
        self._alike: list[np.ndarray] = []
        self._numbers: dict[str, str] | None = None
        spaces.observations(first.observation_space)
        spaces.actions(first.action_space)
        refusals.running_statistics(first)
        try:
            made = _described(first)
            installed = constants.installed(first)
            self._limit = time_limits.limit(self._copies[1], horizon)
            self._sample()
            self._shared = seeding.shared(first, self._copies[1])
            self.repeats = self._agrees()
            self._refuse_shared_state()
            if self.repeats:
                self.live, lasting = self._quickest(own), self._lasting()
            else:
                self.live = self._diagnosed()
                lasting = contents.alike(made, _described(self._copies.fresh()))
        except InputError as error:
            raise InputError(f"the environment {self.name}: {error}") from error
        except (Exception, SystemExit) as error:
            raise InputError(f"the environment {self.name} raised {summarise(error)}") from error
        self.kind = type(first.unwrapped)
        # What has changed meanwhile is a counter.
        self.installed = dict(installed.items() & constants.installed(first).items())
        of_class = f"{contents.label(first.unwrapped)}.__class__"
        shared = [each for each in contents.parts(first) if each[0].startswith(of_class)]
        self.constants = dict(contents.numbers(shared).items() & lasting.items())
        known = [each.tolist() for each in self._records[:SIDE_BY_SIDE]] if self.repeats else None
        text = repr((sorted(lasting.items()), known, self._limit, gymnasium.__version__))
        self.digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()

    def _ready(self, environment: gymnasium.Env) -> gymnasium.Env:
        environment = self._limit.applied(environment)
        if self._seeding:
            return seeding.Seeded(environment, self._seeding, self._shared)
        return environment

    def _played(self, environment: gymnasium.Env, some: Sequence[Sample]) -> list[np.ndarray]:
        return [each.played(environment, self._limit.horizon) for each in some]

    def _interleaved(self, live: Pool, some: Sequence[Sample]) -> list[np.ndarray]:
        return samples.interleaved(live, self._copies[0].action_space, some)

    def _supply(self) -> Iterator[gymnasium.Env]:
        for index in itertools.count():
            environment = self._copies[index]
            if self._numbers is not None and index >= SIDE_BY_SIDE and index.bit_count() == 1:
                self._inspect_fresh(environment)
            yield self._ready(time_limits.bare(self._limit.applied(environment)))

    def _sample(self) -> None:
        plain = self._ready(self._copies[0])
        paces: list[float] = []
        while len(paces) < SIDE_BY_SIDE or sum(map(len, self._records)) < SHORT_TOTAL:
            self._samples.append(Sample(len(paces), SHORT))
            began = time.perf_counter()
            self._records += self._played(plain, self._samples[-1:])
            paces.append((time.perf_counter() - began) / len(self._records[-1]))
        self.seconds = min(paces)
        if self.seconds < QUICK_SECONDS and self._limit.horizon > SHORT:
            self._samples += (longer := [Sample(len(paces) + n, LONG) for n in range(SIDE_BY_SIDE)])
            self._records += self._played(plain, longer)

    def _agrees(self) -> bool:
        """Whether, as it is or with its other generators seeded, a pool gives the plain loop's."""
        first, unseeded = self._copies[0], self._records
        refusals.not_finite(self._samples, unseeded)
        repeats = samples.first_unequal(unseeded, self._played(first, self._samples)) is None
        # Copies of a generator that no reset seeds would all draw the same numbers.
        as_it_is = repeats and not seeding.has_others(first)
        ways: list[seeding.Seeding | None] = [None, "quick"] if as_it_is else ["quick"]
        if repeats:
            ways.append("exact")
        for way in ways:
            self._seeding = way
            if not repeats:
                self._records = self._played(self._ready(first), self._samples)
                refusals.not_finite(self._samples, self._records)
            live = Pool(self._supply(), self._limit, inspect=self._inspect)
            found = self._interleaved(live, self._samples)
            self._unequal = samples.first_unequal(found, self._records)
            if self._unequal is None:
                self.live = live
                return True
        return False

    def _refuse_shared_state(self) -> None:
        """That which follows another copy's episode, as a counter or a cache does not.

        Random actions may never show its effect, as on a reward that only a good policy earns.
        """
        playing, seen = self._ready(self._copies[0]), []
        for index in (0, 1, 0):
            self._played(playing, [self._samples[index]])
            seen.append(contents.numbers(contents.parts(self._copies[1])))
        for path in contents.differences(seen[0], seen[1]):
            if seen[0].get(path) == seen[2].get(path):
                raise InputError(_SHARED.format(f" through {path}"))

    def _quickest(self, own: bool) -> Pool:
        if own and not self._seeding and vector_pool.fits(self._copies[0]):
            live = vector_pool.VectorPool(time_limits.bare(self._copies.fresh()), self._limit)
            if samples.first_unequal(self._interleaved(live, self._samples), self._records) is None:
                return live
        return self.live

    def _diagnosed(self) -> Pool:
        """Refuses it, unless all that differs is noise that rcjax cannot seed."""
        self._seeding = "quick"
        some = [self._samples[self._unequal or 0]]
        one, other = self._fresh(), self._fresh()
        [first, again], [second] = self._played(one, 2 * some), self._played(other, some)
        if samples.equal(first, second):
            if not samples.equal(first, *self._played(samples.Beside(self._fresh(), other), some)):
                raise InputError(_SHARED.format(""))
            alone = [again, self._records[self._unequal or 0]]
            for index in range(SIDE_BY_SIDE):
                if not samples.equal(first, *self._played(self._fresh(), some)):
                    raise InputError(_UNLIKE.format(""))
                used = self._ready(self._copies[index])
                self._refuse_carry_over(used, some)
                alone += self._played(used, some)
                alone += self._interleaved(Pool(iter([used]), self._limit), some)
            if all(samples.equal(first, each) for each in alone):  # only company changes it
                raise InputError(_SHARED.format(""))
        elif samples.equal(first, again) and samples.equal(second, *self._played(other, some)):
            raise InputError(_UNLIKE.format(""))
        else:
            idle = self._copies.fresh()
            before = contents.numbers(contents.parts(idle))
            self._played(other, some)
            if changed := contents.differences(before, contents.numbers(contents.parts(idle))):
                raise InputError(_SHARED.format(f" through {changed[0]}"))
        plain, repeated, beside = (
            self._played(each, NOISY) for each in (one, one, samples.Beside(one, other))
        )
        trios = [*zip(plain, repeated, beside, strict=True)]
        if np.sum([_distance(a, c) > _distance(a, b) for a, b, c in trios], 0).max() >= DISTURBED:
            raise InputError(_SHARED.format(""))
        starts_repeat = all(samples.equal(a[0], b[0]) for a, b, _ in trios)
        return Pool(self._supply(), self._limit, starts_repeat)

    def _fresh(self) -> gymnasium.Env:
        return self._ready(self._copies.fresh())

    def _lasting(self) -> dict[str, str]:
        """Without counters, clocks and logs, which differ between copies and between runs.

        It also notes the numbers that each copy has of its own, and has alike.
        """
        described, numbers = [], []
        for is_used in (True, False):
            each = self._copies[1] if is_used else self._copies.fresh()
            numbers.append(self._own_numbers(each))
            described.append(_described(each))
            # An engine may act otherwise when it is new, so a fresh copy's episode is kept too.
            self._alike = self._played(self._ready(each), [self._samples[0], self._samples[-1]])[:1]
        self._numbers = contents.alike(*numbers)
        return contents.alike(*described)

    def _own_numbers(self, environment: gymnasium.Env) -> dict[str, str]:
        self._ready(environment).reset(seed=0)  # an episode that was under way is no part of it
        found = contents.parts(environment, self._shared)
        return contents.numbers([each for each in found if ".__class__" not in each[0]])

    def _inspect_fresh(self, environment: gymnasium.Env) -> None:
        """Copies are made long after the task."""
        found, known = self._own_numbers(environment), self._numbers or {}
        if changed := [path for path in known if found.get(path, known[path]) != known[path]]:
            raise InputError(_UNLIKE.format(f" in {changed[0]}"))
        if not self._acts_alike(self._ready(environment)):
            raise InputError(_UNLIKE.format(""))

    def _inspect(self, used: gymnasium.Env) -> None:
        if not self._acts_alike(used):
            self._inspect_fresh(self._copies.fresh())
            self._refuse_carry_over(used, self._samples[:1])

    def _acts_alike(self, environment: gymnasium.Env) -> bool:
        [record] = self._played(environment, self._samples[:1])
        return any(samples.equal(record, each) for each in (self._records[0], *self._alike))

    def _refuse_carry_over(self, used: gymnasium.Env, some: Sequence[Sample]) -> None:
        """If a fresh copy acts otherwise once it is given what a used one holds.

        What a physics engine keeps of its last contacts makes episodes differ too, but harmlessly.
        """
        fresh, untouched = self._fresh(), self._fresh()
        for each in (used, fresh, untouched):
            each.reset(seed=0)
        given = _handed_on(*(e.env if isinstance(e, seeding.Seeded) else e for e in (used, fresh)))
        [changed], [unchanged] = self._played(fresh, some), self._played(untouched, some)
        if given and not samples.equal(changed, unchanged):
            raise InputError(
                f"an episode depends on the past of its copy, through {' or '.join(given[:4])}, so "
                "each copy would go its own way; freeze that, or set it in reset"
            )


def _described(environment: gymnasium.Env) -> dict[str, str]:
    return contents.description(contents.parts(environment))


def _handed_on(used: gymnasium.Env, fresh: gymnasium.Env) -> list[str]:
    """The attributes in which they differed. `fresh` gets a copy of each that has one."""
    changed = contents.differences(_described(used), _described(fresh))
    given = []
    for old, new in zip(contents.layers(used)[::-1], contents.layers(fresh)[::-1], strict=False):
        for name, value in vars(old).items():
            path = f"{contents.label(old)}.{name}"
            within = (each == path or each.startswith((f"{path}.", f"{path}[")) for each in changed)
            if any(within) and not isinstance(old, _ONLOOKERS):
                with contextlib.suppress(Exception):  # it is the engine's
                    vars(new)[name] = copy.deepcopy(value, {id(old): new})
                    given.append(path)
    return given


def _distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each column, and for its changes from step to step, in which a random start cancels."""
    apart = first[: len(second)] - second[: len(first)]
    return np.r_[np.abs(apart).mean(0), np.abs(np.diff(apart, axis=0)).mean(0)]
