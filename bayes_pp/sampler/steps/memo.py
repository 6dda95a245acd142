"""Spare a step from computing again what it knew at the end of its last move."""

from __future__ import annotations

from collections.abc import Iterable

from bayes_pp.native.kernel import Callee, Floats, Integers, kernel
from bayes_pp.native.memory import Memory
from bayes_pp.native.pointers import call
from bayes_pp.native.program import Program
from bayes_pp.native.routine import Buffer, Routine


class Memo:
    """The result of a routine, kept in `value` for as long as the variables that it reads stay the same."""

    def __init__(self, program: Program, compute: Routine, reads: Iterable[str]) -> None:
        positions = program.positions(reads)
        self.value = Buffer(1)
        self._seen = Buffer(len(positions) + 1)
        self._arguments = {
            "compute": compute,
            "values": program.values,
            "positions": positions,
            "seen": self._seen,
            "count": len(positions),
            "value": self.value,
        }

    def recalling(self) -> Routine:
        """A routine that gives the result, and computes it only if it must."""
        return _memoised(**self._arguments, move=self._arguments["compute"], moves=0)

    def across(self, move: Routine) -> Routine:
        """A routine that brings `value` up to date and runs `move`, which must then keep it up to date."""
        return _memoised(**self._arguments, move=move, moves=1)

    def forget(self, memory: Memory) -> None:
        memory[self._seen][-1] = False


@kernel
def _memoised(
    j: int,
    compute: Callee,
    values: Floats,
    positions: Integers,
    seen: Floats,
    count: int,
    value: Floats,
    move: Callee,
    moves: int,
) -> float:
    changed = not seen[count]
    for i in range(count):
        changed |= values[positions[i]] != seen[i]
    if changed:
        value[0] = call(compute, 0)
    result = call(move, j) if moves else value[0]
    if changed or moves:
        for i in range(count):
            seen[i] = values[positions[i]]
        seen[count] = True
    return result
