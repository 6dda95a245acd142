"""What every step of a sweep answers: how it is described, compiled and tuned, and what it reports."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bayes_pp.expr.nodes import Expr
from bayes_pp.graph.factors import Transform, Variable, user_name
from bayes_pp.native.jit import inlined
from bayes_pp.native.kernel import Callee, Floats, kernel
from bayes_pp.native.memory import Memory
from bayes_pp.native.pointers import call
from bayes_pp.native.program import Program
from bayes_pp.native.routine import Buffer, Place, Routine

# The entries of a chain's clock. Tuning lasts while the sweep's number is below TUNING_ENDS.
NEXT_SWEEP, TUNING_ENDS, WINDOW_START, PASSES, THIN, FAILED = CLOCK_ENTRIES = range(6)
NANOSECONDS_PER_DRAW = 12  # of one element from a conjugate family


@inlined
def nan_unless_finite(value: float) -> float:
    """What a routine gives back: 0 if all is well, and NaN if it ended at an impossible state."""
    return 0 * value


class Window(NamedTuple):
    """The sweeps of tuning that have just been made. After the `last` window, no adjustment can be tried."""

    start: int
    stop: int
    last: bool


@dataclass(frozen=True)
class Context:
    """What a step is compiled for.

    Attributes:
        program: holds the value of each variable and, for those with `transforms`, their coordinates too.
        other_nanoseconds: about how long a sweep's direct draws take, which a step may weigh its effort by.
        work: the nanoseconds that a chain's continuous steps have taken, by estimate and not by the clock.
    """

    program: Program
    transforms: Mapping[str, Transform]
    other_nanoseconds: float
    clock: Buffer = field(default_factory=lambda: Buffer(len(CLOCK_ENTRIES), dtype=np.int64))
    work: Buffer = field(default_factory=lambda: Buffer(1))

    def metered(self, routine: Routine, nanoseconds: float) -> Routine:
        """The same routine, which adds its estimated time to `work` whenever it runs."""
        return _metered(routine=routine, nanoseconds=float(nanoseconds), work=self.work)


@kernel
def _metered(j: int, routine: Callee, nanoseconds: float, work: Floats) -> float:
    work[0] += nanoseconds
    return call(routine, j)


class Tuner(ABC):
    """Adjusts a step. All that it learns is kept in the chain's memory, so one serves every chain.

    Attributes:
        recorders: routines to run after each sweep of tuning, such as to note the state.
        helpers: the routines that its methods run, if the step's own routine does not reach them.
    """

    recorders: Sequence[Routine] = ()
    helpers: Sequence[Routine] = ()

    @abstractmethod
    def start(self, memory: Memory, tuning: bool) -> None:
        """Get ready at the starting point. It may move the chain only if there is to be tuning."""

    @abstractmethod
    def tune(self, memory: Memory, window: Window) -> None:
        """Learn from a window of tuning."""


@dataclass
class CompiledStep:
    """`routine` takes the sweep's number, moves the state, and gives NaN if it could not.

    Attributes:
        counters: places of whole numbers that only grow, by the name of the statistic that they count.
        log_density: gives an expression for the graph's log-density after the step, if that is at hand.
    """

    routine: Routine
    tuners: list[Tuner] = field(default_factory=list)
    counters: Mapping[str, Place] = field(default_factory=dict)
    log_density: Callable[[], Expr] | None = None


@dataclass(frozen=True, eq=False)
class Step(ABC):
    """An update of some variables that leaves the posterior unchanged. `reason` says why it was chosen."""

    variables: tuple[Variable, ...]
    reason: str

    @property
    @abstractmethod
    def description(self) -> str: ...

    @abstractmethod
    def compile(self, context: Context) -> CompiledStep: ...

    @property
    def transforms(self) -> Mapping[str, Transform]:
        """The variables that it moves in free coordinates. No other step may set them directly."""
        return {}

    @property
    def exact(self) -> bool:
        """Whether it draws from the conditional, so that the variables' old values do not matter."""
        return False

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    @property
    def label(self) -> str:
        return listed(self.variables)


def listed(variables: Iterable[Variable]) -> str:
    return ", ".join(user_name(variable.name) for variable in variables)
