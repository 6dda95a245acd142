"""Integrate over the hyperprior: by quadrature where that works, and otherwise by importance sampling."""

from functools import cached_property

import numpy as np
from scipy import special, stats

from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.posterior.errors import ImproperPosterior, NoExactPosterior
from bayes_pp.posterior.marginals.base import Marginal
from bayes_pp.posterior.modes.newton import maximise
from bayes_pp.posterior.plan import collapse_all_but
from bayes_pp.posterior.quadrature.rules import QuadratureRule
from bayes_pp.posterior.quadrature.tails import require_proper, trace_ridges
from bayes_pp.posterior.solution import Solution
from bayes_pp.posterior.surface import Surface

from .estimate import Estimate
from .groups import Groups
from .hierarchy import for_groups
from .optimum import ROUGH_ITERATIONS, spherical_roots

PROPOSAL_DF = 5  # of the Student's t proposal, whose tails are then heavier than a usual posterior's
ROUNDS = (11, 11, 13, 15)  # log₂ of the number of Sobol points in each
ENOUGH_EFFECTIVE = 3_000  # draws, for an error under 0.02 sd
LEAST_EFFECTIVE = 1_000  # accepted in the last round
TO_REFIT = 3  # effective draws for each dimension, without which their covariance is not used
NEGLIGIBLE_DROP = 25  # a point this far below the heaviest, in logs, is dropped
OFF_THE_EDGE = 1e-12  # keeps a Sobol point from mapping to infinity


class Integrator:
    def __init__(self, estimate: Estimate) -> None:
        self._estimate = estimate
        self._hierarchy = estimate.hierarchy

    def posterior_of(self, groups: Groups) -> tuple[Solution, Marginal]:
        """The posterior of the fitted groups, or of new ones, whose data leave the hyperparameters alone."""
        kept = () if groups is self._hierarchy.groups else self._hierarchy.hyperparameters
        try:
            return self._with_marginal(Solution.of(self._hierarchy.graph, kept), groups)
        except ImproperPosterior:
            raise
        except (NoExactPosterior, Declined):
            pass
        try:
            return self._with_marginal(self._sampled, groups)
        except Declined as reason:
            raise NoExactPosterior(str(reason)) from None

    def _with_marginal(self, solution: Solution, groups: Groups) -> tuple[Solution, Marginal]:
        if groups is not self._hierarchy.groups:
            solution = for_groups(solution, groups)
        return solution, solution.marginal(groups.tensor)

    @cached_property
    def _sampled(self) -> Solution:
        graph = self._hierarchy.graph
        plan = collapse_all_but(graph, self._hierarchy.hyperparameters)
        surface = Surface(plan.rest, {})
        starts = np.zeros((2, surface.dimension))
        if not self._estimate.pooled and surface.dimension == len(self._estimate.point):
            starts[0] = self._estimate.point
        found = maximise(
            surface, starts, spherical_roots(starts, 0.5), surface.widest, iterations=ROUGH_ITERATIONS
        )
        mode = found[found.log_densities.argmax()[None]]
        if any(factor.role == "potential" or not factor.proper for factor in graph.factors.values()):
            require_proper(surface, mode, trace_ridges(surface, mode))
        return Solution(plan, _importance_rule(surface, mode.points[0], mode.roots[0]))


def _importance_rule(surface: Surface, centre: np.ndarray, root: np.ndarray) -> QuadratureRule:
    """The proposal is a Student's t, refitted in each round. `error` is that of as many independent draws."""
    for seed, power in enumerate(ROUNDS):
        z, log_proposal = _student_points(surface.dimension, power, seed)
        points = centre + z @ root.T
        log_weights = surface(points) - log_proposal
        kept = log_weights > np.nanmax(log_weights) - NEGLIGIBLE_DROP
        weights = special.softmax(log_weights[kept])
        effective = 1 / (weights @ weights)
        if effective > (ENOUGH_EFFECTIVE if power < ROUNDS[-1] else LEAST_EFFECTIVE):
            nodes = surface.nodes(points[kept], log_weights[kept])
            return QuadratureRule(surface, nodes, np.nan, error=effective**-0.5)
        if effective > TO_REFIT * surface.dimension:
            centre = weights @ points[kept]
            root = root @ np.linalg.cholesky(np.atleast_2d(np.cov(z[kept].T, aweights=weights)))
    raise NoExactPosterior(
        f"importance sampling over {surface.names} reached only {effective:.0f} effective draws"
    )


def _student_points(dimension: int, power: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Sobol points of a standard multivariate t, and its log-density at each, up to a constant."""
    uniform = (
        stats.qmc.Sobol(dimension + 1, rng=seed).random_base2(power).clip(OFF_THE_EDGE, 1 - OFF_THE_EDGE)
    )
    z = special.ndtri(uniform[:, 1:]) * np.sqrt(PROPOSAL_DF / stats.chi2.ppf(uniform[:, :1], PROPOSAL_DF))
    return z, -(PROPOSAL_DF + dimension) / 2 * np.log1p((z**2).sum(axis=1) / PROPOSAL_DF)
