"""The law of a linear function of normal blocks: normal, or Student's t once their scale is averaged over."""

from collections.abc import Sequence

import numpy as np

from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.conjugacy.conditionals.conjugate import Conjugate
from bayes_pp.conjugacy.conditionals.gaussian import Gaussian
from bayes_pp.conjugacy.normal.quadratic import affine_form
from bayes_pp.conjugacy.normal.scaling import Scaling, scaling, scaling_of_noise
from bayes_pp.conjugacy.normal.solvers import SparseRows
from bayes_pp.expr.algebra import ONE, ZERO, is_number
from bayes_pp.expr.evaluate import Evaluator, State, scatter_add
from bayes_pp.expr.nodes import Expr
from bayes_pp.graph.factors import Variable, user_name

from .elements import NORMAL, STUDENT, ElementLaws, ParameterArrays
from .statistics import LINEAR, Declined, Form, FormPart


class _Projection:
    """A x: the part of a linear form that reads one normal block."""

    def __init__(self, law: Gaussian, form: Form, size: int) -> None:
        self.parts = [part for part in form.parts if part.name in law.spans]
        keys = []
        for part in self.parts:
            row, element = part.positions(size)
            keys.append(row * law.size + law.spans[part.name].start + element)
        distinct, self.slot = np.unique(np.concatenate(keys), return_inverse=True)
        self.rows = SparseRows(size, *np.divmod(distinct, law.size))
        self.original = law
        self.law = law.covering(self.rows.column[self.rows.left], self.rows.column[self.rows.right])
        self.cost = self.law.cost + len(self.rows.left)

    def moments(self, value: Evaluator) -> ParameterArrays:
        pieces = [value.rows(part.coefficient, part.count(self.rows.size)) for part in self.parts]
        batch = np.broadcast_shapes(*[piece.shape[:-1] for piece in pieces])
        joined = np.concatenate([np.broadcast_to(x, (*batch, x.shape[-1])) for x in pieces], axis=-1)
        entries = scatter_add(joined, self.slot, len(self.rows.row))
        solved = self.law.solve(value.state)
        return self.rows.times(entries, solved.mean), solved.variances_of(self.rows, entries)


class LinearForm:
    """A linear form in independent normal blocks, plus independent noise of standard deviation `noise`."""

    def __init__(self, form: Form, size: int, laws: Sequence[Conditional], noise: Expr = ZERO) -> None:
        block = frozenset(name for law in laws for name in law.names)
        if not block.isdisjoint(noise.variables.union(*[law.parents for law in laws])):
            raise Declined("its normal variables depend on each other")
        read = {part.name for part in form.parts}
        self._reads = form.rest.variables.union(*[part.coefficient.variables for part in form.parts])
        self._size = size
        self._rest = form.rest
        self._noise = noise
        self._projections = [
            _Projection(law.as_gaussian(), form, size) for law in laws if not read.isdisjoint(law.names)
        ]
        self._cost = size + sum(projection.cost for projection in self._projections)

    @classmethod
    def of(cls, expr: Expr, size: int, laws: Sequence[Conditional], noise: Expr = ZERO) -> "LinearForm":
        """Raises Declined if the expression is no such form."""
        form = affine_form(expr, size, frozenset(name for law in laws for name in law.names))
        if form is None:
            raise Declined("it is not linear in the normal variables")
        return cls(form, size, laws, noise)

    @classmethod
    def of_block(cls, law: Conditional) -> "LinearForm":
        """The block's own elements, end to end."""
        every = np.arange(law.size)
        parts = [
            FormPart(LINEAR, v.name, v.elements.index, ONE, every[law.spans[v.name]]) for v in law.variables
        ]
        return cls(Form(ZERO, parts), law.size, [law])

    def normal(self) -> ElementLaws:
        """The law of each row, given the parents of the blocks."""
        return ElementLaws(self._size, NORMAL, self._mean_and_sd, self._cost)

    def student(self, scale: Conditional) -> ElementLaws:
        """The law of each row, averaged over the conditional of a parent that only sets its spread."""
        if not isinstance(scale, Conjugate) or scale.family.precision_statistic is None:
            raise Declined(f"{scale.origin} is not a scale")
        statistic, owner = self._scaling(scale.variable)
        if statistic != scale.family.precision_statistic:
            raise _not_scaled(scale.variable)

        def compute(state: State, elements: np.ndarray) -> ParameterArrays:
            by_element = np.broadcast_arrays(*scale.family.student(*scale.values(state)))
            freedom, typical = (x.reshape(-1, scale.size) for x in by_element)
            mean, sd = self._mean_and_sd({**state, scale.variable.name: typical}, elements)
            return freedom[:, owner[elements]], mean, sd

        return ElementLaws(self._size, STUDENT, compute, self._cost)

    def _mean_and_sd(self, state: State, elements: np.ndarray) -> ParameterArrays:
        value = Evaluator(state)
        mean = value.rows(self._rest, self._size)
        variance = value.rows(self._noise, self._size) ** 2
        for projection in self._projections:
            own_mean, own_variance = projection.moments(value)
            mean = mean + own_mean
            variance = variance + own_variance
        return mean[..., elements], np.sqrt(np.maximum(variance[..., elements], 0))

    def _scaling(self, scale: Variable) -> Scaling:
        """How each row is scaled; every source of its variance must be scaled alike."""
        if scale.name in self._reads:
            raise _not_scaled(scale)
        # For each source: its scaling, the rows that it reaches, and its element in each.
        sources = [
            (scaling(p.original.quadratic, scale), p.rows.row, p.rows.column) for p in self._projections
        ]
        if not is_number(self._noise, 0):
            every = np.arange(self._size)
            sources.append((scaling_of_noise(self._noise, self._size, scale), every, every))
        owner = np.zeros(self._size, dtype=np.int64)  # any will do for a row that has no variance
        statistics = set()
        reads = []
        for scaled, row, element in sources:
            if scaled is None:
                raise _not_scaled(scale)
            statistics.add(scaled.statistic)
            owner[row] = scaled.owner[element]
            reads.append((row, scaled.owner[element]))
        agreed = all(np.array_equal(owner[row], read) for row, read in reads)
        if len(statistics) != 1 or not agreed:
            raise _not_scaled(scale)
        return Scaling(min(statistics), owner)


def _not_scaled(scale: Variable) -> Declined:
    return Declined(f"it is not simply scaled by {user_name(scale.name)}")
