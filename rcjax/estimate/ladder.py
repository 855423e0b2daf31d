"""C against the size of the adapter. Each rung holds the adapters of those below it."""

import itertools
from collections.abc import Callable, Iterable
from typing import TypeVar

from rcjax._errors import InputError
from rcjax.core.networks.function_spaces import Identity, holds, without_memory
from rcjax.engine import progress
from rcjax.estimate.problem import Choice, Problem

MAX_RUNGS = 12

P = TypeVar("P", bound=Problem)
T = TypeVar("T")


def rungs(
    ladder: str | Iterable[Choice],
    encoder: Choice,
    decoder: Choice,
    problem_in: Callable[[Choice, Choice], Problem],
) -> list[tuple[str, Problem]]:
    """Each rung's name and problem. A rung sets whichever of H and G is not given."""
    if encoder is not None and decoder is not None:
        raise InputError(
            "with both an encoder and a decoder given, a ladder has nothing to vary; leave one "
            "of them out"
        )
    if isinstance(ladder, str):
        ladder = [part for part in ladder.split(",") if part.strip()]
    choices = list(ladder) if isinstance(ladder, Iterable) else []
    if not 1 <= len(choices) <= MAX_RUNGS:
        raise InputError(
            f"a ladder has 1 to {MAX_RUNGS} function spaces, as in identity,affine,mlp:32"
        )
    problems = [
        problem_in(
            each if encoder is None else encoder,
            without_memory(each) if decoder is None else decoder,
        )
        for each in choices
    ]
    spaces = [each.encoder if encoder is None else each.decoder for each in problems]
    for lower, upper in itertools.pairwise(spaces):
        # On a discrete set every radius holds the identity alone, yet the other map may grow.
        radii = isinstance(lower, Identity) and isinstance(upper, Identity) and lower != upper
        if holds(lower, upper) and not radii:
            raise InputError(
                f"the ladder has {upper.name} after {lower.name}; list each function space once, "
                "from the smallest to the largest"
            )
    return [(space.name, problem) for space, problem in zip(spaces, problems, strict=True)]


def announce(rung: Problem) -> None:
    progress.announce(f"Trying {rung.encoder.name} encoders and {rung.decoder.name} decoders")


def climb(problems: list[P], at: Callable[[P, T | None], T]) -> list[T]:
    """`at(rung, below)` for each. `below` is what it gave for the highest rung that this holds."""
    found: list[T] = []
    for upper in problems:
        held = [
            each
            for lower, each in zip(problems, found, strict=False)
            if holds(upper.encoder, lower.encoder) and holds(upper.decoder, lower.decoder)
        ]
        found.append(at(upper, held[-1] if held else None))
    return found
