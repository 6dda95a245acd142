"""Rotate the coefficients of a wide linear regression, so that their precision is diagonal.

With X = U S Vᵀ and β = V u, the residuals turned by Uᵀ each read one element of u. A normal prior with the
same scale for all of β is unchanged by the rotation. A density then costs p operations in place of p³.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayes_pp.expr.algebra import ONE, add, split_power, split_scalars
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import take
from bayes_pp.graph.compress import compress
from bayes_pp.graph.designs import Block, design_of
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.graph.terms import Term, terms_of

SUFFIX = "\0rotated"
# Fewer coefficients are factorised about as quickly as they are turned back. For more, the decomposition
# and the matrix V take too long and too much room.
FEWEST_COEFFICIENTS = 32
MOST_COEFFICIENTS = 3000
# Every other coefficient of the regression, such as an intercept, comes to enter all the turned rows.
MOST_OTHER_COLUMNS = 24
MOST_ENTRIES = 20_000_000


@dataclass(frozen=True)
class _SumOfSquares:
    """sign × `scale` × ‖own + Σ others‖², where only the first block reads the variable."""

    sign: float
    scale: Expr
    own: Block
    others: list[Block]
    origin: str

    @property
    def is_isotropic(self) -> bool:
        """Whether its matrix is a multiple of the identity, but for signs."""
        matrix = np.abs(self.own.matrix)
        return len(matrix) == self.own.width and np.array_equal(matrix, matrix[0, 0] * np.eye(len(matrix)))

    def turned(self, basis: np.ndarray, own_rows: Expr) -> list[Term]:
        """The same sum, with rows along an orthonormal basis in which the first block has these values."""
        along = add(self.own.scale * own_rows, *[x.times(basis.T @ x.matrix) for x in self.others])
        terms = self._terms(along, basis.shape[1])
        if len(basis) > basis.shape[1]:
            across = add(*[x.times(x.matrix - basis @ (basis.T @ x.matrix)) for x in self.others])
            terms += compress(self._terms(across, len(basis)))
        return terms

    def _terms(self, residuals: Expr, rows: int) -> list[Term]:
        return terms_of(self.scale * residuals**2, np.full(rows, self.sign), self.origin)


def in_rotated_coordinates(graph: Graph) -> Graph:
    """The same posterior and evidence, with such coefficients rotated and the outputs rewritten.

    A new variable has the old one's name and `SUFFIX`, and no factor of its own.
    """
    for variable in list(graph.variables.values()):
        if (
            variable.ranges_over(-np.inf, np.inf)
            and FEWEST_COEFFICIENTS <= variable.size <= MOST_COEFFICIENTS
        ):
            graph = _rotated(graph, variable) or graph
    return graph


def _rotated(graph: Graph, old: Variable) -> Graph | None:
    touching = graph.touching([old.name])
    sums = [_as_sum_of_squares(term, old) for term in touching]
    priors = [x for x in sums if x is not None and x.is_isotropic]
    regressions = [x for x in sums if x is not None and not x.is_isotropic]
    if len(regressions) != 1 or len(priors) != len(sums) - 1:
        return None
    [regression] = regressions
    matrix = regression.own.matrix
    if (np.count_nonzero(matrix, axis=1) <= 1).all():  # the effects of groups are diagonal as they are
        return None
    left, singular_values, right = np.linalg.svd(matrix, full_matrices=len(matrix) < old.size)
    new = replace(old, unknown=replace(old.unknown, name=old.name + SUFFIX), initial=None)

    terms = regression.turned(left, singular_values * take(new.elements, np.arange(len(singular_values))))
    for prior in priors:
        length = abs(prior.own.matrix[0, 0])
        terms += prior.turned(prior.own.matrix / length @ right.T, length * new.elements)
    kept = [term for term in graph.terms if term not in touching]
    value = Block(right.T, ONE, new.unknown).times(right.T)
    variables = [new if v is old else v for v in graph.variables.values()]
    graph = replace(graph, terms=(*kept, *terms)).substituted({old.name: value})
    return replace(graph, variables={v.name: v for v in variables})


def _as_sum_of_squares(term: Term, variable: Variable) -> _SumOfSquares | None:
    scale, square = split_scalars(term.expr)
    sign = float(np.sign(term.weight[0]))
    if variable.name in scale.variables or not (sign * term.weight > 0).all():
        return None
    residuals, exponent = split_power(square)
    if exponent != 2 or term.rows * variable.size > MOST_ENTRIES:
        return None
    blocks = design_of(residuals, term.rows, variable.size + MOST_OTHER_COLUMNS) or []
    roots = np.sqrt(sign * term.weight)[:, None]
    blocks = [block._replace(matrix=roots * block.matrix) for block in blocks]
    own = [block for block in blocks if block.unknown == variable.unknown]
    if len(own) != 1 or any(
        variable.name in x.scale.variables or not np.isfinite(x.matrix).all() for x in blocks
    ):
        return None
    return _SumOfSquares(sign, scale, own[0], [block for block in blocks if block is not own[0]], term.origin)
