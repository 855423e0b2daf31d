"""The paper's circuits: addition and maximum at constant depth, and those of the two MDPs.

A number's top bit comes first. A model takes a state and then an action; the others take a state.
"""

import inspect
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from rcjax._errors import InputError, one_of, suggest, whole_number
from rcjax.representation.circuits.circuit import Builder, Circuit, Wire
from rcjax.tasks.bits import MAX_BITS, BitsMDP, Majority, Parity, to_bits

MAX_TABLE_BITS = 15


def addition(*, n: int) -> Circuit:
    """A carry reaches a place if a lower one makes it, and every place between passes it on."""
    builder, pairs = _two_numbers(n)
    makes, passes = [*map(builder.all, pairs)], [*map(builder.any, pairs)]
    carries = [
        builder.any(builder.all([*passes[top:low], makes[low]]) for low in range(top, n))
        for top in range(n + 1)
    ]
    digits = (builder.differ(builder.differ(*pairs[i]), carries[i + 1]) for i in range(n))
    return builder.finish([carries[0], *digits])


def maximum(*, n: int) -> Circuit:
    """The first is greater if it leads at some place, and trails at none above that."""
    builder, pairs = _two_numbers(n)
    keeps_up = [builder.any([first, builder.negated(second)]) for first, second in pairs]
    greater = builder.any(
        builder.all([*keeps_up[:place], first, builder.negated(second)])
        for place, (first, second) in enumerate(pairs)
    )
    return builder.finish(builder.choose(greater, *pair) for pair in pairs)


def _two_numbers(n: int) -> tuple[Builder, list[tuple[Wire, Wire]]]:
    builder = Builder(2 * whole_number("n", n, low=1, high=MAX_BITS))
    return builder, [(place, n + place) for place in range(n)]


def reward(mdp: BitsMDP) -> Circuit:
    builder = Builder(len(mdp.goal))
    return builder.finish([builder.equals(builder.inputs, mdp.goal)])


def parity_model(mdp: Parity) -> Circuit:
    n, width = mdp.n, mdp.index_bits
    builder = Builder(n + 2 * width)
    indices = builder.inputs[n : n + width], builder.inputs[n + width :]
    flips = (
        builder.differ(*(builder.equals(index, place) for index in indices))
        for place in to_bits(np.arange(n), width)
    )
    return builder.finish(builder.differ(bit, flip) for bit, flip in enumerate(flips))


def majority_model(mdp: Majority) -> Circuit:
    width = mdp.control_bits
    builder = Builder(width + mdp.n + 1)
    control, (*bits, flips) = builder.inputs[:width], builder.inputs[width:]
    if (dnf := mdp.condition) is not None:
        terms = zip(dnf.variables, dnf.wanted, strict=True)
        holds = builder.any(builder.equals([bits[i] for i in term], row) for term, row in terms)
        flips = builder.all([flips, holds])
    controls = to_bits(np.arange(mdp.n + 1), width)
    successor = builder.table(control, controls, controls[mdp.successor])
    following = [builder.choose(flips, *pair) for pair in zip(control, successor, strict=True)]
    for bit, turn in zip(bits, controls[1:], strict=True):
        following.append(builder.differ(bit, builder.all([flips, builder.equals(control, turn)])))
    return builder.finish(following)


def value(mdp: BitsMDP) -> Circuit:
    """V* at the first step, by a term for each state. Control bits must be 0, as at the start."""
    if mdp.n > MAX_TABLE_BITS:
        raise InputError(f"a value's circuit has up to 2^n gates, so n is at most {MAX_TABLE_BITS}")
    states = to_bits(np.arange(2**mdp.n), len(mdp.goal))
    values = np.asarray(jax.jit(jax.vmap(lambda state: mdp.value(state, mdp.horizon)))(states))
    builder, images = Builder(len(mdp.goal)), to_bits(values, mdp.horizon.bit_length())
    return builder.finish(builder.table(builder.inputs, states, images))


def parity_from(value: Circuit) -> Circuit:
    """The goal can be reached just from states of even weight."""
    builder = Builder(value.inputs)
    return builder.finish([builder.negated(builder.any(builder.apply(value, builder.inputs)))])


def free_bits(mdp: Majority) -> list[int]:
    """Bits that can differ from the goal while the condition holds: all, or else ⌊n/2⌋ of them."""
    if mdp.condition is None:
        return [*range(mdp.n)]
    if not mdp.condition(mdp.target):
        raise InputError("the condition fails at the goal, so nothing reduces; use reachable=True")
    return np.setdiff1d(np.arange(mdp.n), mdp.condition.variables)[: mdp.n // 2].tolist()


def majority_from(value: Circuit, mdp: Majority) -> Circuit:
    """The input says which free bits are wrong. They are n + 1 - V* in number."""
    free, width = free_bits(mdp), mdp.control_bits
    builder = Builder(len(free))
    state: list[Wire] = [builder.constant(0)] * width + [*map(builder.constant, mdp.target)]
    for wire, place in enumerate(free):
        state[width + place] = builder.literal(wire, 1 - mdp.target[place])
    # In b bits, n + 1 - V is -V: the complement of V, plus 1.
    complement = map(builder.negated, builder.apply(value, state)[-width:])
    one = map(builder.constant, to_bits(np.array(1), width))
    count = builder.apply(addition(n=width), [*complement, *one])
    return builder.finish([count[-len(free).bit_length()]])


# What takes the options, and what makes a circuit of its result.
CIRCUITS: dict[str, tuple[Callable[..., Any], Callable[[Any], Circuit]]] = {
    "addition": (addition, lambda made: made),
    "maximum": (maximum, lambda made: made),
    "parity-model": (Parity, parity_model),
    "parity-reward": (Parity, reward),
    "parity-value": (Parity, value),
    "parity-reduction": (Parity, lambda mdp: parity_from(value(mdp))),
    "majority-model": (Majority, majority_model),
    "majority-reward": (Majority, reward),
    "majority-value": (Majority, value),
    "majority-reduction": (Majority, lambda mdp: majority_from(value(mdp), mdp)),
}


def circuit(name: str, *, n: int, **options: Any) -> Circuit:
    """Build one of the Boolean circuits from the paper on representation complexity.

    Example:
        >>> rcjax.circuit("addition", n=2).inputs
        4

    Args:
        name: `"addition"` or `"maximum"`; or `"parity-"` or `"majority-"` with `"model"`,
            `"reward"`, `"value"` or `"reduction"`.
        n: the number of bits.
        options: the other options of the `majority` task.
    """
    subject, build = CIRCUITS[one_of("circuit", name, CIRCUITS)]
    known = inspect.signature(subject).parameters
    if key := min(options.keys() - known.keys(), default=None):
        raise InputError(f"{name} has no option {key!r}; {suggest(key, known)}")
    return build(subject(n=n, **options))
