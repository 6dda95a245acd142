"""Functions of whole arrays: what each must answer, and what compiled code offers them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from bayes_pp.display.formula import Formula, call

from .operations import Interval, NoDerivative

if TYPE_CHECKING:
    from bayes_pp.expr.series.loops import Loop

    from .nodes import Expr

# A factorisation or a solve costs about this many row-by-row operations for each number that it reads.
COST_PER_INPUT = 5


class Backend[Code](Protocol):
    """The ways in which compiled code can compute a function. `native.arrays.backend` provides them."""

    def kernel(self, function: Function, name: str, spare: int = 0, **constants: int | np.ndarray) -> Code:
        """Run the kernel of this name on the arguments, which have `spare` numbers of room after them."""

    def loop(self, function: Loop) -> Code:
        """Compile the loop's step, and run it again and again."""

    def sparse_solve(self, pattern: Any) -> Code:
        """Solve a Gaussian block whose precision has this `native.arrays.cholesky.Pattern`."""

    def selected_inverse(self, pattern: Any) -> Code:
        """Solve likewise, and find the entries of the inverse that lie within the pattern."""

    def callback(self, function: Function, compute: Callable[..., np.ndarray]) -> Code:
        """Call Python with the arguments of one state. This is the slow way."""


class Function(ABC):
    """A function of flat arrays. Equal functions must compute the same, so that their results are shared.

    Attributes:
        name: how a formula writes it.
        smooth: whether it is known to have no kink and no jump.
        nanoseconds_per_operation: what one unit of its `cost` takes in compiled code.
    """

    name = "f"
    smooth = True
    nanoseconds_per_operation = 0.15

    @property
    @abstractmethod
    def sizes(self) -> tuple[int, ...]:
        """The length of each argument."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The length of the result."""

    @abstractmethod
    def numpy(self, *arguments: np.ndarray) -> np.ndarray:
        """The result at many states: elements lie along the last axis, and the axes before it broadcast."""

    def native[Code](self, backend: Backend[Code]) -> Code:
        """Its compiled form."""
        return backend.callback(self, self.numpy)

    def derivative(self, arguments: Sequence[Expr], result: Expr, cotangent: Expr) -> tuple[Expr | None, ...]:
        """The gradient of Σ cotangent × result in each argument, with `sizes` rows; None where it is zero."""
        raise NoDerivative(f"{self.name} has no derivative")

    def repeated(self, times: int) -> Function | None:
        """The function of so many sets of arguments at once, each argument end to end, if there is one."""
        return None

    def notation(self, arguments: Sequence[Formula]) -> Formula:
        """The function applied to arguments that are written in their `shapes`."""
        return call(self.name, *arguments)

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        """The shape in which a formula shows each argument."""
        return tuple((size,) for size in self.sizes)

    @property
    def bounds(self) -> Interval:
        """An interval that holds every element of the result."""
        return -np.inf, np.inf

    @property
    def cost(self) -> float:
        """About how many row-by-row operations one evaluation is worth."""
        return COST_PER_INPUT * sum(self.sizes)
