"""The paper's Proposition 3: reach a goal on one side of a square grid, among random obstacles."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError, one_of, whole_number
from rcjax.core.spaces import Box, Discrete
from rcjax.core.task import Task
from rcjax.tasks import sketches
from rcjax.tasks.frames import Frame

GOALS = ("north", "east", "south", "west")
MOVES = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]], np.float32)
CLOCKWISE = np.array([[0, 1], [-1, 0]])
MAX_SIZE = 21


def navigation(*, goal: str = "north", size: int = 5, obstacles: int = 1) -> Task:
    """State and observation list the (x, y) of the robot, of the goal and of each obstacle.

    The actions are steps north, east, south and west. Reaching the goal pays 1. That, or hitting
    an obstacle, ends the episode.
    """
    turns = GOALS.index(one_of("goal", str(goal).lower(), GOALS))
    if whole_number("size", size, low=3, high=MAX_SIZE) % 2 == 0:
        raise InputError(f"size must be odd, so that each side has a middle, not {size}")
    # An obstacle rules out at most nine cells for the next.
    whole_number("obstacles", obstacles, low=0, high=1 + (size**2 - 2) // 9)
    edge = size // 2
    things = ["robot", "goal", *(f"obstacle {index + 1}" for index in range(obstacles))]
    return Task(
        reset=functools.partial(_reset, edge, obstacles),
        step=functools.partial(_step, edge),
        params={"goal": edge * MOVES[turns]},
        observation_space=Box(np.full((2 + obstacles, 2), -edge), edge),
        action_space=Discrete(len(MOVES)),
        horizon=4 * size,
        threshold=1.0,
        observation_names=[f"{thing} {axis}" for thing in things for axis in "xy"],
        action_names=GOALS,
        _scene=sketches.Sketch(functools.partial(_drawing, edge), (len(things), 2), 0.4, False),
        _frame=Frame(
            family="navigation",
            rotation=np.linalg.matrix_power(CLOCKWISE, turns),
            shift=np.zeros(2),
            actions=(np.arange(len(MOVES)) - turns) % len(MOVES),
        ),
    )


def _drawing(edge: int, places: np.ndarray, actions: np.ndarray, params: dict) -> sketches.Parts:
    """North is up."""
    for x, y in itertools.product(range(-edge, edge + 1), repeat=2):
        yield sketches.box((x, 0.3, y), (0.46, 0.02, 0.46), sketches.GREY)
    robot, goal, *obstacles = places.transpose(1, 2, 0)
    for (x, y), colour in ((goal, sketches.GREEN), *((each, sketches.RED) for each in obstacles)):
        yield sketches.box((x, 0.2, y), (0.46, 0.05, 0.46), colour)
    yield sketches.ball((robot[0], -0.2, robot[1]), 0.3, sketches.BLUE)


def _reset(edge: int, obstacles: int, key: jax.Array, params: dict) -> tuple[jax.Array, jax.Array]:
    """Obstacles never touch, not even at a corner, so there is always a way to the goal."""
    cells = jnp.asarray(np.mgrid[-edge : edge + 1, -edge : edge + 1].reshape(2, -1).T, jnp.float32)

    def draw(chance: jax.Array, allowed: jax.Array) -> tuple[jax.Array, jax.Array]:
        """One of the allowed cells, and every cell's distance from it in king's moves."""
        cell = cells[(allowed.cumsum() <= chance * (allowed.sum() - 1e-3)).sum()]
        return cell, abs(cells - cell).max(1)

    chances, placed = jax.random.uniform(key, (1 + obstacles,)), []
    free = roomy = (cells != params["goal"]).any(1)
    for chance in chances[1:]:
        obstacle, distances = draw(chance, roomy)
        free, roomy = free & (distances > 0), roomy & (distances > 1)
        placed.append(obstacle)
    places = jnp.stack([draw(chances[0], free)[0], params["goal"], *placed])
    return places, places


def _step(
    edge: int, key: jax.Array, places: jax.Array, action: jax.Array, params: dict
) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array]:
    robot = jnp.clip(places[0] + jnp.asarray(MOVES)[action], -edge, edge)
    met = (places[1:] == robot).all(1)
    places = places.at[0].set(robot)
    return places, places, met[0], met.any()
