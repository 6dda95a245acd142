"""Integrate over more hyperparameters than a grid can hold, by importance sampling on Sobol points."""

import numpy as np
from scipy import special, stats

from bayes_pp.posterior.errors import NoExactPosterior
from bayes_pp.posterior.quadrature.newton import climb
from bayes_pp.posterior.quadrature.rules import Rule
from bayes_pp.posterior.quadrature.surface import Surface
from bayes_pp.posterior.quadrature.tails import require_proper, trace_ridges

FREEDOM, ROUNDS = 5, (11, 11, 13, 15)  # of Student's t, and log₂ of the number of points
LEAST_EFFECTIVE, ENOUGH_EFFECTIVE = 1_000, 3_000


def importance_rule(surface: Surface, start: np.ndarray, surely_proper: bool) -> Rule:
    """The proposal is a Student's t, refitted in each round. `error` is that of as many independent draws."""
    d = surface.dimension
    starts = np.stack([start, np.zeros(d)])
    found = climb(surface, starts, np.tile(0.5 * np.eye(d), (2, 1, 1)), surface.widest, iterations=200)
    mode = found.only(found.heights.argmax()[None])
    if not surely_proper:
        require_proper(surface, mode, trace_ridges(surface, mode))
    centre, frame, effective = mode.points[0], mode.frames[0], 0.0
    for seed, power in enumerate(ROUNDS):
        shares = stats.qmc.Sobol(d + 1, rng=seed).random_base2(power).clip(1e-12, 1 - 1e-12)
        z = special.ndtri(shares[:, 1:]) * np.sqrt(FREEDOM / stats.chi2.ppf(shares[:, :1], FREEDOM))
        points = centre + z @ frame.T
        log_weights = surface(points) + (FREEDOM + d) / 2 * np.log1p((z**2).sum(axis=1) / FREEDOM)
        kept = log_weights > np.nanmax(log_weights) - 25
        weights = special.softmax(log_weights[kept])
        effective = 1 / (weights @ weights)
        if effective > (ENOUGH_EFFECTIVE if power < ROUNDS[-1] else LEAST_EFFECTIVE):
            return Rule(
                surface, surface.nodes(points[kept], log_weights[kept]), np.nan, error=effective**-0.5
            )
        if effective > 3 * d:
            centre = weights @ points[kept]
            frame = frame @ np.linalg.cholesky(np.atleast_2d(np.cov(z[kept].T, aweights=weights)))
    raise NoExactPosterior(
        f"importance sampling over {surface.names} reached only {effective:.0f} effective draws"
    )
