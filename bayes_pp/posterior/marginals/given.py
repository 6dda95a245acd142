"""Each element's law given the remainder, for collapsed variables and for linear forms in them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bayes_pp.conjugacy.conditional import Conjugate
from bayes_pp.conjugacy.conditionals.gaussian import Gaussian
from bayes_pp.conjugacy.statistics import Declined, Form, decompose
from bayes_pp.expr.algebra import ZERO
from bayes_pp.expr.evaluate import Evaluator, State, scatter_add
from bayes_pp.expr.incidence import join
from bayes_pp.expr.matrices import each_matrix
from bayes_pp.expr.nodes import Const, Expr
from bayes_pp.expr.rows import full, group_sum, take
from bayes_pp.native.cholesky import Factorisation, Pattern
from bayes_pp.posterior.quadrature.surface import batches, cost_of
from bayes_pp.posterior.squares import Squares

from .kernels import BETA, NORMAL, POINT, STUDENT, WISHART_ENTRY, Kernel, family_kernel

type Arrays = tuple[np.ndarray, ...]
MOST_REMEMBERED = 8_000_000


@dataclass(frozen=True)
class Given:
    """`compute(state, elements)` gives the kernel's parameters; they broadcast to (states, elements).

    `overhead` is the work for each state that does not shrink with the number of elements asked for.
    """

    size: int
    kernel: Kernel
    compute: Callable[[State, np.ndarray], Arrays]
    overhead: float = 0.0
    within: "tuple[Given, int] | None" = None  # a larger one, and the place where this one starts in it
    _kept: list[tuple[State, Arrays]] = field(default_factory=list, init=False)

    def part(self, span: slice) -> "Given":
        """Some of the elements. The parts of a block share its work at the latest large states."""

        def compute(state: State, elements: np.ndarray) -> Arrays:
            return self.compute(state, span.start + elements)

        return Given(span.stop - span.start, self.kernel, compute, self.overhead, (self, span.start))

    def _remembered(self, state: State) -> Arrays:
        for known, parameters in self._kept:
            if known is state:
                return parameters
        self._kept[:] = [*self._kept[-2:], (state, self.parameters(state))]
        return self._kept[-1][1]

    def parameters(self, state: State, elements: np.ndarray | None = None) -> Arrays:
        elements = np.arange(self.size) if elements is None else elements
        count = max([len(x) for x in state.values()], default=1)
        if self.within and count > 300 and count * self.within[0].size <= MOST_REMEMBERED:
            return tuple(x[:, self.within[1] + elements] for x in self.within[0]._remembered(state))
        parts = []
        for rows in batches(count, self.overhead + len(elements)):
            computed = self.compute({name: x[rows] for name, x in state.items()}, elements)
            parts.append([np.broadcast_to(x, (rows.stop - rows.start, len(elements))) for x in computed])
        return tuple(parts[0]) if len(parts) == 1 else tuple(map(np.concatenate, zip(*parts, strict=True)))


def of_exprs(kernel: Kernel, size: int, exprs: Sequence[Expr]) -> Given:
    def compute(state: State, elements: np.ndarray) -> Arrays:
        value = Evaluator(state)
        if 4 * len(elements) < size:
            return tuple(value(take(expr, elements)) for expr in exprs)
        return tuple(value.rows(expr, size)[..., elements] for expr in exprs)

    return Given(size, kernel, compute, min(cost_of(exprs) / 4, 1e4))


def of_function(expr: Expr, size: int) -> Given:
    return of_exprs(replace(POINT, lower=expr.bounds[0], upper=expr.bounds[1]), size, [expr])


def of_conjugate(law: Conjugate) -> Given:
    size, shape = law.variable.size, law.variable.shape
    if not law.family.event_ndim:
        return of_exprs(family_kernel(law.family), size, law.parameters)

    def dirichlet(state: State, elements: np.ndarray) -> Arrays:
        (a,) = law.values(state)
        before, after = np.cumsum(a, axis=-1), np.cumsum(a[..., ::-1], axis=-1)[..., ::-1]
        others = np.zeros(a.shape)  # added up, since total − a cancels when one entry dominates
        others[..., 1:] += before[..., :-1]
        others[..., :-1] += after[..., 1:]
        return flat(elements, a, others)

    def wishart(state: State, elements: np.ndarray) -> Arrays:
        nu, inverse_scale = law.values(state)
        v = each_matrix(np.linalg.inv, inverse_scale)
        diagonal = np.diagonal(v, axis1=-2, axis2=-1)
        root = np.where(np.eye(shape[-1]), v, np.sqrt(diagonal[..., None] * diagonal[..., None, :]))
        return flat(elements, *np.broadcast_arrays(nu[..., None, None], v, root))

    def flat(elements: np.ndarray, *arrays: np.ndarray) -> Arrays:
        return tuple(x.reshape(-1, size)[:, elements] for x in arrays)

    return (
        Given(size, BETA, dirichlet, size)
        if law.family.event_ndim == 1
        else Given(size, WISHART_ENTRY, wishart, size)
    )


def is_normal(law: object) -> bool:
    return isinstance(law, Gaussian) or (isinstance(law, Conjugate) and law.family.name == "Normal")


def as_gaussian(law: Conjugate | Gaussian) -> Gaussian:
    if isinstance(law, Gaussian):
        return law
    every, (mean, precision) = np.arange(law.variable.size), law.parameters
    pattern = Pattern(len(every), every, every)
    entries = group_sum(precision, pattern.position(every, every), len(every), pattern.length)
    return Gaussian(law.variables, pattern, entries, mean * precision)


class _Projection:
    """The mean and variance of the part of a linear form that reads one normal block."""

    def __init__(self, law: Gaussian, form: Form, size: int) -> None:
        self.law, self.size = law, size
        self.parts = [(part, part.count(size)) for part in form.parts if part.name in law.spans]
        row = np.concatenate([np.arange(size) if p.rows is None else p.rows for p, _ in self.parts])
        column = np.concatenate(
            [
                law.spans[p.name].start + full(Evaluator({})(p.index), n).astype(np.int64)
                for p, n in self.parts
            ]
        )
        keys, self.slot = np.unique(row * law.pattern.size + column, return_inverse=True)
        self.row, self.column = np.divmod(keys, law.pattern.size)
        self.left, self.right = join(self.row, self.row, size)
        self.pattern, self.moved = law.pattern, None
        i, j = self.column[self.left], self.column[self.right]
        if (i != j).any() and len(law.pattern.pivots):  # covariances are found only within the pattern
            old, every = law.pattern, np.arange(law.pattern.size)
            a, b = (old.rest[k] for k in np.tril_indices(len(old.rest), -1))
            a, b = np.concatenate([every, old.pivot_of, a]), np.concatenate([every, old.other, b])
            self.pattern = Pattern(old.size, np.concatenate([a, i]), np.concatenate([b, j]))
            self.moved = old.position(a, b), self.pattern.position(a, b)
        self.entries = self.pattern.position(i, j)
        self.cost = 3 * self.pattern.length + len(i)
        if isinstance(law, Squares):
            self.cost = law.stacked.size + len(keys) * law.pattern.size

    def __call__(self, value: Evaluator) -> Arrays:
        pieces = [value.rows(part.coefficient, count) for part, count in self.parts]
        batch = np.broadcast_shapes(*[piece.shape[:-1] for piece in pieces])
        joined = np.concatenate([np.broadcast_to(x, (*batch, x.shape[-1])) for x in pieces], axis=-1)
        a = scatter_add(joined, self.slot, len(self.row))
        if isinstance(self.law, Squares):
            triangle = self.law.triangle(value.state)
            roots = scatter_add(a[..., None, :] * triangle.root.mT[..., self.column], self.row, self.size)
            return scatter_add(a * triangle.mean[..., self.column], self.row, self.size), (roots**2).sum(
                axis=-2
            )
        if self.moved is None:
            factors, shift = self.law.factorised(value.state)
        else:
            old, shift = (
                value.rows(self.law.precision, self.law.pattern.length),
                value.rows(self.law.shift, self.pattern.size),
            )
            precision = np.zeros((*old.shape[:-1], self.pattern.length))
            precision[..., self.moved[1]] = old[..., self.moved[0]]
            factors = Factorisation(self.pattern, precision)
        mean = scatter_add(a * factors.solve(shift)[..., self.column], self.row, self.size)
        products = a[..., self.left] * a[..., self.right] * factors.covariances()[..., self.entries]
        return mean, scatter_add(products, self.row[self.left], self.size)


def of_linear(expr: Expr, size: int, laws: Sequence[Conjugate | Gaussian], noise: Expr = ZERO) -> Given:
    """A linear form in independent normal blocks, plus independent noise of standard deviation `noise`."""
    block = frozenset(v.name for law in laws for v in law.variables)
    form = decompose(expr, size, block)
    if form is None or not form.affine or not all(isinstance(part.index, Const) for part in form.parts):
        raise Declined("it is not linear in the normal variables")
    if not block.isdisjoint(noise.variables.union(*[law.parents for law in laws])):
        raise Declined("its normal variables depend on each other")
    read = {part.name for part in form.parts}
    projections = [
        _Projection(as_gaussian(law), form, size) for law in laws if read & {v.name for v in law.variables}
    ]

    def compute(state: State, elements: np.ndarray) -> Arrays:
        value = Evaluator(state)
        mean, variance = value.rows(form.rest, size), value.rows(noise, size) ** 2
        for projection in projections:
            own_mean, own_variance = projection(value)
            mean, variance = mean + own_mean, variance + own_variance
        return mean[..., elements], np.sqrt(np.maximum(variance[..., elements], 1e-300))

    return Given(size, NORMAL, compute, size + sum(projection.cost for projection in projections))


def over_scale(normal: Given, scale: Conjugate, example: Mapping[str, np.ndarray]) -> Given:
    """Student's t: a normal whose variance is inversely proportional to a gamma variable, averaged over it.

    That proportion is tested at the `example` state, which also shows which gamma each element reads.
    """
    name, k, count = scale.variable.name, getattr(scale.family, "k", None), scale.variable.size
    if scale.family.name == "Wishart":
        return _over_matrix(normal, scale, example)
    if k is None:
        raise Declined(f"{name} is not a scale")
    ratios = 2 + np.arange(count) * (2 / count)
    states = {key: np.tile(x, (2, 1)) for key, x in example.items()} | {
        name: np.stack([ratios**0, ratios ** (-1 / k)])
    }
    mean, sd = normal.parameters(states)
    ratio = (sd[1] / sd[0]) ** 2
    owner = np.nan_to_num(np.rint((ratio - 2) * count / 2)).clip(0, count - 1).astype(int)
    if not (_same_centre(mean, sd) and np.allclose(ratio, ratios[owner], rtol=1e-7, atol=0)):
        raise Declined(f"it is not simply scaled by {name}")

    def compute(state: State, elements: np.ndarray) -> Arrays:
        shape, rate = (Evaluator(state).rows(p, count) for p in scale.parameters)
        mean, sd = normal.compute({**state, name: (shape / rate) ** (1 / k)}, elements)
        return 2 * shape[..., owner[elements]], mean, sd

    return Given(normal.size, STUDENT, compute, normal.overhead)


def _same_centre(mean: np.ndarray, sd: np.ndarray) -> bool:
    return bool((np.abs(mean[1] - mean[0]) <= 1e-9 * (np.abs(mean[0]) + sd[0])).all())


def _over_matrix(normal: Given, scale: Conjugate, example: Mapping[str, np.ndarray]) -> Given:
    """The same, where each variance is a multiple of a diagonal entry of a Wishart matrix's inverse."""
    name, order = scale.variable.name, scale.variable.shape[-1]
    if scale.variable.size != order**2:
        raise Declined(f"{name} holds several matrices")
    roots = np.random.default_rng(0).normal(size=(2, order, 3 * order))
    covariances = roots @ roots.mT
    states = {key: np.tile(x, (2, 1)) for key, x in example.items()}
    mean, sd = normal.parameters(states | {name: np.linalg.inv(covariances).reshape(2, -1)})
    ratios = np.diag(covariances[1]) / np.diag(covariances[0])
    if not (
        _same_centre(mean, sd)
        and np.isclose((sd[1] / sd[0])[:, None] ** 2, ratios, 1e-7, 0).any(axis=1).all()
    ):
        raise Declined(f"it is not simply scaled by {name}")

    def compute(state: State, elements: np.ndarray) -> Arrays:
        nu, inverse_scale = scale.values(state)
        freedom = np.reshape(nu - order + 1, (-1, 1))
        typical = freedom * np.linalg.inv(inverse_scale).reshape(-1, order**2)
        return freedom, *normal.compute({**state, name: typical}, elements)

    return Given(normal.size, STUDENT, compute, normal.overhead)
