"""The search through a bottleneck: a policy with fewer actions than task 1 needs.

It can still drive task 1, if the encoder and the decoder agree on a code. Gradients through the
policy do not find one, and so it is made by three fits, which use none:

1. `channels` finds observations that move the policy's action.
2. The teacher's actions are clustered, and the decoder lays the policy's actions along a path
   through the centres. With more actions than one, each has a path for its share of task 1's.
3. The encoder learns to ask for the point of the path that is nearest to the teacher's action.
"""

import dataclasses
import itertools
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rcjax.core.learners.train_state import Schedule
from rcjax.core.networks.coordinates import OneHot
from rcjax.core.networks.function_spaces import FunctionSpace
from rcjax.core.networks.maps import TABLE_LOGIT, Map
from rcjax.core.networks.modules import Custom
from rcjax.core.networks.perceptrons import Perceptron
from rcjax.core.networks.policies import Policy, as_taken
from rcjax.core.networks.wrapped import Adapter, Wrapped
from rcjax.core.seeds import Seed
from rcjax.estimate.learning.imitation import Imitation, ImitationCell
from rcjax.estimate.learning.recording import record
from rcjax.estimate.prepare import Prepared
from rcjax.estimate.search import gradients
from rcjax.estimate.search.attempts import Attempt, Proposals, Search, pooled
from rcjax.estimate.search.channels import Channel, Steps, Wire

# Restarts take turns with these centres and gains. Few centres blur the teacher, and many are hard
# to aim at. A path cannot hold a teacher's small corrections, so a gain makes them larger.
TURNS = ((12, 3), (8, 30), (8, 1), (8, 3), (12, 10), (8, 10))
# So many of the best experts are quantised, each with every gain.
QUANTISED = 2
POINTS, EXAMPLES = 128, 2048
# A unit of the decoder turns over within this share of a path.
TURN = 1 / 12
RIDGE = 1e-5
# The encoder's labels jump, so it takes so many times an imitation's iterations, epochs and rate.
ITERATIONS, EPOCHS, RATE = 6, 3, 2
LOG_STD = -2.5


class Code(NamedTuple):
    """For each path, the policy's `observations` and `actions`, and the actions that they mean.

    Each is `[paths, size, points]`. A word takes a point from each path, and is their sum.
    """

    observations: Any
    actions: Any
    meanings: Any


class CodeCell(ImitationCell[Wrapped]):
    code: Code
    gain: Any


@dataclasses.dataclass(frozen=True)
class Encoding(Imitation):
    """An absolute error picks one arm of a path, where a squared one would aim between two."""

    def labels(self, cell: Any, inputs: jax.Array) -> jax.Array:
        """The observations that lead to the nearest meanings."""
        observations, _, meanings = cell.code
        wanted = as_taken(cell.environment.actions, cell.gain * super().labels(cell, inputs))
        distances = ((meanings[..., None] - wanted[:, None]) ** 2).sum(1)
        return jnp.take_along_axis(observations, distances.argmin(1)[:, None], 2).sum(0)

    def loss(self, student: Any, inputs: jax.Array, labels: jax.Array) -> jax.Array:
        return abs(student.adapter.encoder(inputs) - labels).sum(0).mean()


def can_code(problem: Prepared) -> bool:
    spaces = problem.encoder, problem.decoder
    perceptrons = all(isinstance(each, Perceptron) for each in spaces)
    return perceptrons and not isinstance(problem.task2.observations, OneHot)


def bends(space: FunctionSpace) -> bool:
    """Whether the function space may hold maps that are not affine."""
    return isinstance(space, Custom) or (isinstance(space, Perceptron) and bool(space.hidden))


def coded(
    search: Search,
    problem: Prepared,
    depth: int,
    attempts: Sequence[Attempt],
    channels: Sequence[Channel],
) -> Proposals:
    """Adapters with a code, for each attempt that is given its policy's channel."""
    narrow = [(x, channel) for x, channel in zip(attempts, channels, strict=True) if channel]
    if not (narrow and problem.first.train_experts().ranked):
        return [[] for _ in attempts]
    effort, cells = problem.effort, []
    restarts = max(1, effort.restarts * depth // 3)
    iterations = ITERATIONS * depth * effort.imitation_iterations
    # Among discrete actions a code only pairs them off, which one short run learns.
    if is_discrete := isinstance(problem.task1.actions, OneHot):
        restarts, iterations = 1, effort.imitation_iterations
    rate = Schedule.decaying(RATE * effort.imitation.learning_rate, iterations)
    recorded: dict[int, np.ndarray] = {}
    for (attempt, channel), restart in itertools.product(narrow, range(restarts)):
        seed = attempt.seed.child("code", depth, restart)
        turn = restart + depth - 1
        teacher = gradients.teacher(problem, attempt.policy, turn)
        centres, factor = TURNS[turn % len(TURNS)]
        gain = np.float32(1 if is_discrete else factor)
        if id(teacher) not in recorded:
            recorded[id(teacher)] = _actions_of(teacher, problem)
        code = _code(channel, _as_rows(gain * recorded[id(teacher)], problem), centres, seed)
        blank = problem.random_adapter(seed)
        start = blank.replace(
            encoder=blank.encoder.rescaled(0.0, code.observations.mean(2).sum(0)[:, None]),
            decoder=_decoder(blank.decoder, code, seed),
            log_std=np.full_like(blank.log_std, LOG_STD),
        )
        student = Wrapped(attempt.policy, start)
        cells.append(CodeCell(problem.task1, student, teacher, rate, seed, code, gain))
    encoding = Encoding(**vars(effort.imitation) | {"epochs": EPOCHS * effort.imitation.epochs})
    reports = search.train(encoding, cells, iterations, "Fitting a code")
    learnt = [
        [*map(cell.student.adapter.with_parameters, run[-1:])]
        for cell, run in zip(cells, reports, strict=True)
    ]
    found = iter(pooled(learnt, len(narrow)))
    return [next(found) if channel else [] for channel in channels]


def quantised(problem: Prepared) -> list[Adapter]:
    """Task 1's experts, each moved to the nearest of a few centres of its own actions.

    The problem's encoder is in the experts' function space, and its outputs choose a centre.
    """
    seed, choice, found = problem.seed("quantised"), problem.task2.observations, []
    blank = problem.random_adapter(seed)
    for expert in problem.first.train_networks().ranked[:QUANTISED]:
        actions = _actions_of(expert.policy, problem)
        for gain in sorted({gain for _, gain in TURNS}):
            centres = _path(_as_rows(gain * actions, problem), choice.size, seed)
            # The nearest centre c to an action a has the largest c·a - c·c/2, which is affine in a.
            scaled = centres.T * choice.size / (centres.var(1).sum() + RIDGE)
            offsets = -(scaled * centres.T).sum(1, keepdims=True) / 2
            encoder = expert.policy.folded().then(gain * scaled, offsets).replace(target=choice)
            found.append(blank.made_of(encoder, blank.decoder.affine(centres)))
    return [*filter(None, found)]


def _actions_of(teacher: Policy, problem: Prepared) -> np.ndarray:
    """A column for each step that it takes in task 1."""
    [steps] = record([(problem.task1, teacher)], problem.seed("teacher"), explores=False)
    return np.hstack(steps["action"])


def _as_rows(actions: Any, problem: Prepared) -> np.ndarray:
    """As task 1 takes them."""
    return np.nan_to_num(np.asarray(as_taken(problem.task1.actions, actions), np.float64).T)


def _code(channel: Wire | Steps, taught: np.ndarray, centres: int, seed: Seed) -> Code:
    if isinstance(channel, Steps):
        meanings = _path(taught, channel.count, seed)
        parts = channel.observations, channel.actions, meanings
        # Every code has as many points, and so all share one program.
        return Code(*(each[None, :, np.arange(POINTS) % each.shape[1]] for each in parts))
    signal, paths = np.linspace(-1, 1, POINTS), []
    entries = seed.generator().permutation(taught.shape[1])
    for axis, own in enumerate(np.array_split(entries, channel.width)):
        corners = _path(taught * np.isin(np.arange(len(entries)), own), centres, seed)
        lengths = np.append(0, np.linalg.norm(np.diff(corners), axis=0).cumsum())
        along = (signal + 1) / 2 * lengths[-1]
        meanings = np.array([np.interp(along, lengths, row) for row in corners])
        observations = channel.origin / channel.width + channel.sending[:, [axis]] * signal
        moved = np.linalg.pinv(channel.reading)[:, [axis]] * signal
        paths.append((observations, channel.action / channel.width + moved, meanings))
    return Code(*map(np.array, zip(*paths, strict=True)))


def _path(actions: np.ndarray, count: int, seed: Seed) -> np.ndarray:
    """So many centres of these rows, as columns, in the order of a short path through them."""
    centres = np.unique(actions, axis=0)
    if len(centres) > count:
        with warnings.catch_warnings(action="ignore"):  # an empty cluster only wastes a centre
            from scipy.cluster import vq  # slow to import

            centres = vq.kmeans2(actions, count, 20, minit="++", seed=seed.generator())[0]
    centres = np.resize(centres, (count, actions.shape[1]))
    distances = np.linalg.norm(centres[:, None] - centres, axis=2)

    def greedy(start: int) -> list[int]:
        path = [start]
        while rest := [at for at in range(count) if at not in path]:
            path.append(rest[distances[path[-1], rest].argmin()])
        return path

    paths = map(greedy, range(count))
    return centres[min(paths, key=lambda path: distances[path[:-1], path[1:]].sum())].T


def _decoder(blank: Map, code: Code, seed: Seed) -> Map:
    """Its units turn over one after another along the paths, and least squares adds them up."""
    space, weights, generator = blank.space, dict(blank.weights), seed.generator()
    assert isinstance(space, Perceptron)
    paths = np.arange(len(code.actions))[:, None]
    points = generator.integers(POINTS, size=(len(paths), EXAMPLES))
    actions, meanings = (each[paths, :, points].sum(0).T for each in code[1:])
    units = actions
    for depth, width in enumerate(space.hidden):
        kernel, bias = np.eye(width, len(units)), np.zeros((width, 1))
        if depth == 0:
            kernel, bias = _turning(code.actions, width, min(space.hidden))
        weights[f"hidden{depth}"] = {"kernel": kernel, "bias": bias}
        units = np.tanh(kernel @ units + bias)
    inputs = np.vstack([units, actions, np.ones(EXAMPLES)])
    if "skip" not in weights:
        inputs[len(units) : -1] = 0
    gram = inputs @ inputs.T / EXAMPLES + RIDGE * np.eye(len(inputs))
    solution = np.linalg.solve(gram, inputs @ meanings.T / EXAMPLES).T
    kernel, skip, bias = np.hsplit(solution, [len(units), -1])
    weights["output"] = {"kernel": kernel, "bias": bias}
    if "skip" in weights:
        weights["skip"] = {"kernel": skip}
    decoder = blank.replace(weights=jax.tree.map(np.float32, weights))
    return decoder.rescaled(TABLE_LOGIT if isinstance(blank.target, OneHot) else 1.0)


def _turning(actions: np.ndarray, width: int, passed: int) -> tuple[np.ndarray, np.ndarray]:
    """A first layer. Its first `passed` units, which reach the last layer, cover every path."""
    units, stride = np.arange(width), round(TURN * POINTS) | 1
    paths, firsts = units % len(actions), (units % passed) * (POINTS - stride) // passed
    start, end = actions[paths, :, firsts], actions[paths, :, firsts + stride]
    others = actions.mean(2).sum(0) - actions.mean(2)[paths]
    kernel = 2 * (end - start) / (((end - start) ** 2).sum(1, keepdims=True) + 1e-12)
    return kernel, -(kernel * ((start + end) / 2 + others)).sum(1, keepdims=True)
