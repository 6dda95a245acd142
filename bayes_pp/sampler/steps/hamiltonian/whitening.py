"""A change of variables x = centre + A z, under which the target should be nearly standard normal in z.

It is exact however poor the fit: a poor one only makes the Hamiltonian steps short.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from bayes_pp.native.memory import Memory
from bayes_pp.native.program import Program
from bayes_pp.native.routine import Buffer, Routine


class Whitening(ABC):
    """The routines that pass between x, which lies at `positions` of `values`, and z.

    Attributes:
        colour: sets x from `z`.
        whiten: sets `z` from x.
        pull_back: sets `force`, the log-density's gradient in z, from its `gradient` in x.
        record: notes the present point as number j of those that `fit` may learn from.
        helpers: the routines that the fitting runs, if no step reaches them.
        nanoseconds: about how long `colour` or `pull_back` takes.
    """

    z: Buffer
    gradient: Buffer
    force: Buffer
    colour: Routine
    whiten: Routine
    pull_back: Routine
    record: list[Routine]
    nanoseconds: float

    knows_curvature = True  # whether `fit_here` is good enough for Newton's method

    def __init__(self, program: Program, names: Iterable[str]) -> None:
        self.values = program.values
        self.positions = program.positions(names)
        self.size = size = len(self.positions)
        self.helpers: list[Routine] = []
        self.z = Buffer(size)
        self.gradient = Buffer(size)
        self.force = Buffer(size)

    def log_volume_left_out(self, memory: Memory) -> float:
        """log |det A|, if the density that the step uses does not include it."""
        return 0.0

    @abstractmethod
    def fit_here(self, memory: Memory) -> None:
        """Fit to the density's curvature at the present state."""

    @abstractmethod
    def fit(self, memory: Memory, start: int, stop: int) -> None:
        """Fit to the recorded points from `start` to before `stop`."""
