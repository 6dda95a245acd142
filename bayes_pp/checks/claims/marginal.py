"""Each element's marginal, from the machinery of `exact`, where collapsing alone does not reach it."""

from dataclasses import replace

import numpy as np

from bayes_pp.expr.evaluate import State
from bayes_pp.graph.factors import Graph
from bayes_pp.posterior.joint import Joint
from bayes_pp.posterior.plan import restricted

from .laws import Elementwise, Stated, by_methods
from .probes import Density
from .truth import differences, in_the_way

LEVELS = np.array([0.001, 0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99, 0.999])


def exact_marginal(graph: Graph, name: str, given: State) -> tuple[Density, float]:
    """The product of the elements' marginals, and how far its distribution function may be off.

    Raises NoExactPosterior if they cannot be integrated.
    """
    variable, part = graph.variables[name], [name, *in_the_way(graph, name, given)]
    fixed = graph.given(given)
    marginal = Joint.of(
        replace(restricted(fixed, part), outputs={n: fixed.outputs[n] for n in part})
    ).marginals[name]
    function = marginal.pmf if variable.discrete else marginal.pdf

    def pointwise(points: np.ndarray) -> dict[str, np.ndarray]:
        return {"": np.log(function(points.reshape(-1, *variable.shape)))}

    density = Density(variable, lambda points: differences(pointwise, points, len(points)), accuracy=1e-7)
    density = replace(density, reference=by_methods(marginal, variable.shape))
    if not marginal.error:
        return density, 0.0
    # Quadrature vouches for probabilities, to 1e-4 sd, and less well for densities.
    tolerance = 1e-4 + 4 * marginal.error

    def confirms(claim: Stated) -> bool:
        assert isinstance(claim, Elementwise)
        points = claim.at(list(LEVELS))
        shaped = points.reshape(-1, *variable.shape)
        if variable.discrete:
            gap = function(shaped).reshape(points.shape) - np.exp(claim.log_each(points))
            below = marginal.cdf(shaped).reshape(points.shape) - LEVELS[:, None]
            return bool((np.abs(gap) <= tolerance).all() and (below >= -tolerance).all())
        return bool((np.abs(marginal.cdf(shaped).reshape(points.shape) - LEVELS[:, None]) <= tolerance).all())

    return replace(density, confirms=confirms), tolerance
