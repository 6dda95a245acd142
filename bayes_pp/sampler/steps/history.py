"""What tuning remembers of the chain's path."""

from __future__ import annotations

import numpy as np

from bayes_pp.native.kernel import Floats, Integers, kernel
from bayes_pp.native.memory import Memory
from bayes_pp.native.routine import Buffer


class History:
    """The latest values of some numbers. `record` writes them to row j, in a ring of `length` rows."""

    def __init__(self, source: Buffer, positions: np.ndarray, length: int) -> None:
        self._rows = Buffer(length * len(positions))
        self.length = length
        self.record = _record(
            source=source, positions=positions, width=len(positions), rows=self._rows, length=length
        )

    def between(self, memory: Memory, start: int, stop: int) -> np.ndarray:
        """The rows from `start` to before `stop`, or as many of the last of them as are still held."""
        numbers = np.arange(max(start, stop - self.length), stop)
        return memory[self._rows].reshape(self.length, -1)[numbers % self.length]


@kernel
def _record(j: int, source: Floats, positions: Integers, width: int, rows: Floats, length: int) -> float:
    first = j % length * width
    for i in range(width):
        rows[first + i] = source[positions[i]]
    return 0.0
