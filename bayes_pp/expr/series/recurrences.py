"""Linear recurrences, such as running sums, autoregressions and the adjoint of any loop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import spsolve_triangular

from bayes_pp.expr.algebra import ONE, is_number, split_scalars
from bayes_pp.expr.functions import Backend, Function
from bayes_pp.expr.nodes import Const, Expr
from bayes_pp.expr.rows import group_sum, placed, take, whole
from bayes_pp.expr.tensors import Tensor

# A running sum up to this long is written out, which shows that it is linear and takes few more terms.
LONGEST_WRITTEN_OUT = 32


class Links(NamedTuple):
    """Element `targets[k]` of a series gains `coefficients[k]` times element `sources[k]`."""

    targets: np.ndarray
    sources: np.ndarray
    coefficients: Expr


@dataclass(frozen=True)
class Recurrence(Function):
    """The series y = u + A y. Its arguments are u, and then the coefficients of each group of links in A.

    Every link runs forwards, from a source to a later target, or every link runs backwards.
    """

    length: int
    targets: tuple[Const, ...]
    sources: tuple[Const, ...]
    name = "recurrence"

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.length, *[group.size for group in self.targets]

    @property
    def size(self) -> int:
        return self.length

    def links(self, coefficients: Sequence[Expr]) -> list[Links]:
        groups = zip(self.targets, self.sources, coefficients, strict=True)
        return [Links(targets.values, sources.values, values) for targets, sources, values in groups]

    def _ends(self) -> tuple[np.ndarray, np.ndarray]:
        targets = np.concatenate([group.values for group in self.targets])
        sources = np.concatenate([group.values for group in self.sources])
        return targets, sources

    def numpy(self, *arguments: np.ndarray) -> np.ndarray:
        """One triangular system holds all the states, one after another."""
        batch = np.broadcast_shapes(*[argument.shape[:-1] for argument in arguments])
        inputs, *groups = (
            np.broadcast_to(x, (*batch, x.shape[-1])).reshape(-1, x.shape[-1]) for x in arguments
        )
        targets, sources = self._ends()
        first = self.length * np.arange(len(inputs))[:, None]
        places = (first + targets).ravel(), (first + sources).ravel()
        system = scipy.sparse.csc_array((-np.hstack(groups).ravel(), places), (inputs.size, inputs.size))
        system += scipy.sparse.eye_array(inputs.size, format="csc")
        series = spsolve_triangular(system, inputs.ravel(), lower=targets[0] > sources[0], unit_diagonal=True)
        return series.reshape(*batch, self.length)

    def native[Code](self, backend: Backend[Code]) -> Code:
        targets, sources = self._ends()
        order = np.argsort(targets if targets[0] > sources[0] else -targets, kind="stable")
        return backend.kernel(
            self,
            self.name,
            length=self.length,
            count=len(order),
            links=order,
            targets=targets[order],
            sources=sources[order],
        )

    def derivative(self, arguments: Sequence[Expr], result: Expr, cotangent: Expr) -> tuple[Expr | None, ...]:
        """The adjoint is the same recurrence with every link turned round."""
        adjoint = whole(replace(self, targets=self.sources, sources=self.targets), cotangent, *arguments[1:])
        links = self.links(arguments[1:])
        return adjoint, *[take(adjoint, group.targets) * take(result, group.sources) for group in links]

    def repeated(self, times: int) -> Self:
        first = self.length * np.arange(times)[:, None]
        return replace(
            self,
            length=self.length * times,
            targets=tuple(Const(first + group.values) for group in self.targets),
            sources=tuple(Const(first + group.values) for group in self.sources),
        )


def recurrence(inputs: Expr, length: int, links: Sequence[Links]) -> Expr:
    """The series y = u + A y. A number that multiplies all of u stays outside, to be seen as a scale."""
    links = [group for group in links if len(group.targets) and not is_number(group.coefficients, 0)]
    if not links or is_number(inputs, 0):
        return inputs
    targets = tuple(Const(group.targets) for group in links)
    sources = tuple(Const(group.sources) for group in links)
    scale, varying = split_scalars(inputs)
    series = whole(Recurrence(length, targets, sources), varying, *[group.coefficients for group in links])
    return scale * series


def _neighbours(x: Tensor, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The position of each element but the first along an axis, and of the one before it."""
    positions = x.positions()
    return np.delete(positions, 0, axis).ravel(), np.delete(positions, -1, axis).ravel()


def cumulative_sum(x: Tensor, axis: int) -> Tensor:
    if x.shape[axis] > LONGEST_WRITTEN_OUT:
        return Tensor(recurrence(x.expr, x.size, [Links(*_neighbours(x, axis), ONE)]), x.shape)
    later, earlier = np.tril_indices(x.shape[axis])
    targets = x.positions().take(later, axis)
    terms = x.pick(x.positions().take(earlier, axis))
    return Tensor(group_sum(terms.expr, targets, targets.size, x.size), x.shape)


def cumulative_product(x: Tensor, axis: int) -> Tensor:
    later, earlier = _neighbours(x, axis)
    first = x.positions().take(0, axis).ravel()
    inputs = placed(take(x.expr, first), first, x.size)
    return Tensor(recurrence(inputs, x.size, [Links(later, earlier, take(x.expr, later))]), x.shape)
