"""Addition and maximum of two n-bit numbers, at constant depth. The top bit comes first."""

from rcjax._errors import whole_number
from rcjax.representation.circuits.circuit import Builder, Circuit, Wire
from rcjax.tasks.bits import MAX_BITS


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
