"""A mixture of Student t distributions that follows a posterior, fitted by adaptive importance sampling.

The method is that of Cappé, Douc, Guillin, Marin and Robert (2008), started from Laplace's approximation.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from .newton import LogDensityOfPoints, Modes, possible

MOST_ROUNDS = 8
STOP_REFITTING_AT = 0.6  # effective draws for each draw; a component that reaches it is left as it is
LEAST_EFFICIENCY = 0.1  # of the weights that a refit uses, which are flattened until they reach it
LEAST_WEIGHT = 1e-4  # a lighter component would not be visited once in a default run
WORSE = 0.8  # a fall in efficiency to this share is more than noise
SHRINKAGE = 4.0
FLATTENINGS = 0.7 ** np.arange(30)  # powers of the weights, tried in turn

# From points (n, d) to their symmetric copies (copy, n, d), of which the first is the points themselves.
type Copies = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class TMixture:
    """Component k is `centres[k] + roots[k] @ t`, for a standard multivariate t."""

    centres: np.ndarray
    roots: np.ndarray
    log_weights: np.ndarray

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, kept: np.ndarray | slice) -> TMixture:
        return TMixture(self.centres[kept], self.roots[kept], self.log_weights[kept])

    @property
    def dimension(self) -> int:
        return self.centres.shape[1]

    @property
    def freedom(self) -> float:
        """Tails heavier than a normal's, by about the same amount in any dimension."""
        return 3.0 + 2 * self.dimension

    @property
    def weights(self) -> np.ndarray:
        return special.softmax(self.log_weights)

    @cached_property
    def whiteners(self) -> np.ndarray:
        return np.linalg.inv(self.roots)

    @cached_property
    def log_heights(self) -> np.ndarray:
        """Each component's weighted density at its centre, up to a constant."""
        return self.log_weights - np.linalg.slogdet(self.roots)[1]

    def log_parts(self, points: np.ndarray) -> np.ndarray:
        """Each component's weighted density at the points, shaped (point, component)."""
        squares = [
            (((points - c) @ w.T) ** 2).sum(axis=1) for c, w in zip(self.centres, self.whiteners, strict=True)
        ]
        tails = np.log1p(np.column_stack(squares) / self.freedom)
        return self.log_heights - (self.freedom + self.dimension) / 2 * tails

    def standard_draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        radii = np.sqrt(self.freedom / rng.chisquare(self.freedom, (count, 1)))
        return radii * rng.standard_normal((count, self.dimension))

    def with_copies(self, copies: Copies) -> TMixture:
        """The components, followed by each symmetric image of them all."""
        step = 1e-3  # the maps are linear but for rounding, so the size hardly matters
        tips = self.centres[:, None] + step * self.roots.mT
        centres = copies(self.centres)
        images = copies(tips.reshape(-1, self.dimension)).reshape(-1, *self.roots.shape)
        roots = (images - centres[:, :, None]).mT / step
        roots[0] = self.roots
        return TMixture(
            np.concatenate(centres), np.concatenate(roots), np.tile(self.log_weights, len(centres))
        )


@dataclass(frozen=True)
class MixtureFit:
    """A mixture whose weights estimate the masses; `efficiencies` says how well each component fits."""

    mixture: TMixture
    efficiencies: np.ndarray
    draws: int

    @property
    def relative_errors(self) -> np.ndarray:
        """The standard error of each component's mass, as a share of it."""
        return np.sqrt((1 / self.efficiencies - 1).clip(0) / self.draws)


def fit_mixture(log_density: LogDensityOfPoints, modes: Modes, copies: Copies, draws: int) -> MixtureFit:
    """Each round takes so many draws from each component that is still worth improving."""
    rng = np.random.default_rng(0)
    trial = TMixture(modes.points.copy(), modes.roots.copy(), modes.log_masses)
    best = TMixture(modes.points.copy(), modes.roots.copy(), trial.log_weights)  # the two share their weights
    efficiencies = np.zeros(len(modes))
    pending = np.ones(len(modes), dtype=bool)
    for round_number in range(MOST_ROUNDS):
        proposal = copy.deepcopy(trial).with_copies(copies)
        for k in np.flatnonzero(pending).tolist():
            standard = proposal.standard_draws(draws, rng)
            ratios = _log_ratios(log_density, proposal, k, standard)
            if np.isinf(ratios).all():  # every draw was impossible
                trial.roots[k] /= SHRINKAGE
                trial.log_weights[k] -= trial.dimension * np.log(SHRINKAGE)
                continue
            efficiency = _efficiency(ratios)
            if efficiencies[k] > LEAST_EFFICIENCY and efficiency < WORSE * efficiencies[k]:
                # The last refit followed noise.
                trial.centres[k], trial.roots[k] = best.centres[k], best.roots[k]
                pending[k] = False
                continue
            best.centres[k], best.roots[k] = trial.centres[k], trial.roots[k]
            best.log_weights[k] = special.logsumexp(ratios) - np.log(draws)
            efficiencies[k] = efficiency
            if efficiency < STOP_REFITTING_AT:
                shift, stretch = _moments(standard, ratios)
                trial.centres[k] += trial.roots[k] @ shift
                trial.roots[k] = trial.roots[k] @ stretch
        # A poor fit may have missed most of a mode's mass, so it is given up only when far lighter.
        pending &= best.weights / np.maximum(efficiencies, 1 / draws) ** 2 > LEAST_WEIGHT
        if round_number and (efficiencies[pending] >= STOP_REFITTING_AT).all():
            break
    order = np.argsort(-best.log_weights)
    order = order[best.weights[order] > LEAST_WEIGHT]
    kept = replace(best[order], log_weights=special.log_softmax(best.log_weights[order]))
    return MixtureFit(kept, np.maximum(efficiencies[order], 1 / draws), draws)


def _log_ratios(
    log_density: LogDensityOfPoints, mixture: TMixture, k: int, standard: np.ndarray
) -> np.ndarray:
    """At draws from a component: its share of the density, over its own density. Their mean is its mass."""
    points = mixture.centres[k] + standard @ mixture.roots[k].T
    log_mixture = special.logsumexp(mixture.log_parts(points), axis=1) + _log_normaliser(mixture)
    return possible(log_density(points)) + mixture.log_weights[k] - log_mixture


def _log_normaliser(mixture: TMixture) -> float:
    """What `log_parts` leaves out, relative to the constant that Laplace's approximation leaves out."""
    half = mixture.freedom / 2
    return (
        special.gammaln(half + mixture.dimension / 2)
        - special.gammaln(half)
        - mixture.dimension / 2 * np.log(half)
    )


def _efficiency(log_weights: np.ndarray) -> float:
    weights = special.softmax(log_weights)
    return float(1 / (weights @ weights) / len(weights))


def _moments(standard: np.ndarray, log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean and a root of the covariance, shrunk to 0 and I by as much as is noise."""
    count, dimension = standard.shape
    for power in FLATTENINGS:
        if (efficiency := _efficiency(power * log_weights)) >= LEAST_EFFICIENCY:
            break
    weights = special.softmax(power * log_weights)
    effective = efficiency * count

    def shrunk(estimate: np.ndarray, variance: float) -> np.ndarray:
        noise = estimate.size * variance / effective
        return estimate * max(0.0, 1 - noise / max((estimate**2).sum(), noise))

    mean = weights @ standard
    deviations = standard - mean
    excess = (weights * deviations.T) @ deviations - np.eye(dimension)
    diagonal = np.diag(excess)
    change = np.diag(shrunk(diagonal, 2.0)) + shrunk(excess - np.diag(diagonal), 1.0)
    variances, axes = np.linalg.eigh(np.eye(dimension) + change)
    # A few effective draws can look like none of the spread, so one refit shrinks an axis at most threefold.
    return shrunk(mean, 1.0), (axes * np.sqrt(variances.clip(1 / 9))) @ axes.T
