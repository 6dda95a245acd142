"""The limits of a scale with the normal variables integrated out, so that they spread as it does."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayes_pp.conjugacy.collapse import Improper, collapse
from bayes_pp.conjugacy.conditionals.gaussian import Gaussian
from bayes_pp.conjugacy.conditionals.least_squares import by_qr
from bayes_pp.conjugacy.normal.quadratic import affine_form, products
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.cost import batches
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.incidence import TooLarge
from bayes_pp.expr.nodes import Const, Expr
from bayes_pp.expr.rows import rebuild
from bayes_pp.graph.compress import compress
from bayes_pp.graph.coordinates.transforms import coordinates_at, in_coordinates
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.terms import Term, log_density, terms_of
from bayes_pp.posterior.rounding import guarded

DECADES = 10.0 ** np.arange(31)
DECADES_OF_PROOF = 4
SHARP_DECADES = 2  # the first of those; the later ones may be blurred by rounding, and need only agree
LEAST_FALL = 1e-4  # in log mass for each decade; a Gamma(0.001) tail falls by 0.002
STEADY = 0.05  # how far the rises of successive decades may differ, if they follow a power law
MOST_COST = 2e7  # of one solve, as there is one for each decade


class ScaleMarginal:
    """The density of one positive number, with the real variables integrated out and the others held.

    Terms that are not normal are replaced by ones that keep their linear predictors near the present values.
    That changes the mass by no more than a constant factor where the predictors are free to be there.
    Raises Declined if the integral cannot be taken.
    """

    def __init__(self, graph: Graph, state: State, name: str) -> None:
        self.name = name
        on_manifold = [
            other for other, v in graph.variables.items() if v.space == "manifold" and not v.discrete
        ]
        graph, transforms = in_coordinates(replace(graph, outputs={}), on_manifold)
        state = {**state, **coordinates_at(transforms.values(), state)}
        real = [v for v in graph.variables.values() if v.ranges_over(-np.inf, np.inf) and v.size]
        if not real:
            raise Declined("there is nothing to integrate out")
        block = frozenset(v.name for v in real)
        graph = graph.given({k: state[k] for k in graph.variables if k != name and k not in block})
        try:
            terms = compress(part for term in graph.terms for part in _as_normal(term, block, state))
            graph = replace(graph, terms=tuple(terms))
            law = by_qr(graph, replace(Gaussian.of(real, graph.touching(block)), guarded=True), state)
            self._cost = law.solution.function.cost
            if self._cost > MOST_COST:
                raise Declined("the normal block is too large")
            self._terms = guarded(collapse(graph, law), [law]).touching([name])
        except (Improper, TooLarge) as error:
            raise Declined(str(error)) from error

    def diverges(self, values: np.ndarray) -> bool:
        """Whether the mass in each decade ends as a power law that does not fall, as far as it is known."""
        log_mass = np.log(values)
        for rows in batches(len(values), self._cost):
            log_mass[rows] += log_density(self._terms, {self.name: values[rows, None]}, unknown=np.nan)
        rises = np.diff(log_mass)
        last = rises[~np.isnan(rises)][-DECADES_OF_PROOF:]
        return bool(
            len(last) == DECADES_OF_PROOF
            and np.ptp(last) < STEADY
            and last[:SHARP_DECADES].min() > -LEAST_FALL
        )


def _as_normal(term: Term, block: frozenset[str], state: State) -> Iterator[Term]:
    found = products(term, block)
    if found is not None and all(product.square for product in found):
        yield term
        return
    value = Evaluator(state)
    fixed: dict[Expr, Expr] = {}
    predictors = []

    def fix(node: Expr) -> Expr:
        if block.isdisjoint(node.variables):
            return node
        if node not in fixed:
            if affine_form(node, node.size, block):
                predictors.append(node)
                fixed[node] = Const(value(node))
            else:
                fixed[node] = rebuild(node, [fix(child) for child in node.children])
        return fixed[node]

    rest = fix(term.expr)
    if not block.isdisjoint(rest.variables):
        raise Declined("an index depends on the scale")
    yield from terms_of(rest, term.weight, term.origin)
    for predictor in predictors:
        yield from terms_of(-0.5 * (predictor - fixed[predictor]) ** 2, predictor.size, term.origin)
