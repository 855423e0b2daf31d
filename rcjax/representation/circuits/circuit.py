"""Boolean circuits of AND, OR and NOT gates, with unbounded fan-in."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from rcjax._errors import InputError

# A wire is the number of an input, or of a gate; the gates follow the inputs.
Wire = int
Gate = tuple[str, tuple[Wire, ...]]
ROWS_AT_ONCE = 4096


@dataclasses.dataclass(frozen=True, repr=False)
class Circuit:
    """A Boolean circuit, as `circuit` makes it.

    Call it on an array of bits, `[…, inputs]`, to get the bits `[…, len(outputs)]`.

    Example:
        >>> rcjax.circuit("addition", n=2)([[1, 0, 1, 1]]).astype(int).tolist()  # 2 + 3
        [[1, 0, 1]]

    Attributes:
        inputs: how many bits it takes.
        gates: each is `"and"`, `"or"` or `"not"`, with the numbers of its wires. The inputs have
            the first numbers, and the gates those that follow.
        outputs: the numbers of the wires that carry its result.
    """

    inputs: int
    gates: tuple[Gate, ...]
    outputs: tuple[Wire, ...]

    @property
    def size(self) -> int:
        """The number of vertices, inputs included."""
        return self.inputs + len(self.gates)

    @property
    def depth(self) -> int:
        """The most gates on a path, NOT gates included."""
        depths = [0] * self.inputs
        for _, wires in self.gates:
            depths.append(1 + max((depths[wire] for wire in wires), default=-1))
        return max(depths[wire] for wire in self.outputs)

    def __call__(self, bits: ArrayLike) -> np.ndarray:
        given = np.asarray(bits)
        if given.shape[-1:] != (self.inputs,) or not np.isin(given, (0, 1)).all():
            raise InputError(f"this circuit takes rows of {self.inputs} bits, each 0 or 1")
        rows = given.reshape(-1, self.inputs).astype(bool)
        parts = np.split(rows, range(ROWS_AT_ONCE, len(rows), ROWS_AT_ONCE))
        outputs = np.concatenate([*map(self._evaluate, parts)])
        return outputs.reshape(*given.shape[:-1], len(self.outputs))

    def __repr__(self) -> str:
        ends = f"{self.inputs} inputs, {len(self.outputs)} outputs"
        return f"Circuit({ends}, size {self.size:,}, depth {self.depth})"

    def _evaluate(self, rows: np.ndarray) -> np.ndarray:
        """Eight rows to a byte."""
        values = np.empty((self.size, -(-len(rows) // 8)), np.uint8)
        values[: self.inputs] = np.packbits(rows.T, axis=1)
        for wire, (kind, wires) in enumerate(self.gates, self.inputs):
            operation = np.bitwise_and if kind == "and" else np.bitwise_or
            joined = operation.reduce(values[[*wires]])
            values[wire] = ~joined if kind == "not" else joined
        return np.unpackbits(values[[*self.outputs]], axis=1, count=len(rows)).T.astype(int)


class Builder:
    """Adds gates, each distinct one once."""

    def __init__(self, inputs: int) -> None:
        self.inputs = [*range(inputs)]
        self._gates: dict[Gate, Wire] = {}

    def all(self, wires: Iterable[Wire]) -> Wire:
        return self._gate("and", wires)

    def any(self, wires: Iterable[Wire]) -> Wire:
        return self._gate("or", wires)

    def negated(self, wire: Wire) -> Wire:
        return self._gate("not", [wire])

    def constant(self, bit: int) -> Wire:
        return self.all([]) if bit else self.any([])

    def literal(self, wire: Wire, wanted: int) -> Wire:
        return wire if wanted else self.negated(wire)

    def equals(self, wires: Sequence[Wire], bits: Iterable[int]) -> Wire:
        return self.all(self.literal(*pair) for pair in zip(wires, bits, strict=True))

    def choose(self, condition: Wire, if_true: Wire, if_false: Wire) -> Wire:
        otherwise = self.all([self.negated(condition), if_false])
        return self.any([self.all([condition, if_true]), otherwise])

    def differ(self, first: Wire, second: Wire) -> Wire:
        return self.choose(first, self.negated(second), second)

    def table(self, wires: Sequence[Wire], rows: np.ndarray, images: np.ndarray) -> list[Wire]:
        """The function that takes each row of bits to its image, and all else to zeros."""
        terms = {index: self.equals(wires, rows[index]) for index in np.flatnonzero(images.any(1))}
        return [self.any(terms[index] for index in np.flatnonzero(bit)) for bit in images.T]

    def apply(self, circuit: Circuit, wires: Sequence[Wire]) -> list[Wire]:
        own = [*wires]
        for kind, operands in circuit.gates:
            own.append(self._gate(kind, (own[each] for each in operands)))
        return [own[each] for each in circuit.outputs]

    def finish(self, outputs: Iterable[Wire]) -> Circuit:
        outputs = tuple(outputs)  # a generator may still add gates
        return Circuit(len(self.inputs), tuple(self._gates), outputs)

    def _gate(self, kind: str, wires: Iterable[Wire]) -> Wire:
        gate = kind, tuple(sorted({*wires}))
        return self._gates.setdefault(gate, len(self.inputs) + len(self._gates))
