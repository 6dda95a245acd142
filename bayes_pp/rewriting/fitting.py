"""FittedCoordinates new coordinates for one effect to posterior draws.

The data are taken to tell about each element what one normal observation would. Its precision, the
information, is fitted by maximum likelihood; its value, the estimate, by regression on earlier variables.
With no information the coordinates are the non-centred ones, and with much they are the centred ones.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import arviz as az
import numpy as np
from scipy import linalg

from bayes_pp.bridge.coordinates.surgery import Coordinates, EffectDraws, shift_and_stretch

MOST_PREDICTORS = 100  # each costs a multiplication for every element, at every gradient
MOST_DECORRELATED = 200  # elements; the cost of a gradient grows with the square
DRAWS_PER_DIMENSION = 5  # effective draws; with fewer, the noise in a covariance matrix does harm
LEAST_GAIN = 0.3  # in nats: the mutual information of two normal variables with correlation 0.67
SIGNIFICANT = 3.5  # standard errors; the noise in many idle slopes would add up to a false dependence
INDEPENDENT = 1e-7  # the part of a predictor, in its own standard deviations, that must be new
INFORMATIONS = 10.0 ** np.arange(-1, 9)  # tried first, in units of one over the element's variance
REFINEMENTS = (10**0.5, 10**0.25)
ELEMENTS_FOR_ESS = 8


def effective_draws(draws: np.ndarray) -> float:
    """The least effective sample size among a few elements of (draw, element)."""
    chosen = np.unique(np.linspace(0, draws.shape[1] - 1, ELEMENTS_FOR_ESS).astype(int))
    return min(len(draws), *[float(az.ess(draws[None, :, element])) for element in chosen])


class Predictors:
    """Earlier variables, smallest first, as orthonormal columns."""

    def __init__(self, earlier: Mapping[str, np.ndarray], draws: int) -> None:
        by_size = sorted(earlier, key=lambda name: earlier[name].shape[1])
        totals = np.cumsum([earlier[name].shape[1] for name in by_size])
        room = min(MOST_PREDICTORS, draws // DRAWS_PER_DIMENSION)
        self._sizes = {
            n: earlier[n].shape[1] for n, total in zip(by_size, totals, strict=True) if total <= room
        }
        columns = np.hstack([np.empty((draws, 0)), *[earlier[name] for name in self._sizes]])
        self._means = columns.mean(axis=0)
        centred = (columns - self._means) / np.sqrt(draws)
        novelty = abs(np.diag(np.linalg.qr(centred, mode="r")))
        self._kept = novelty > INDEPENDENT * columns.std(axis=0)
        basis, self._triangle = np.linalg.qr(centred[:, self._kept])
        self.basis = basis * np.sqrt(draws)

    def regress(self, responses: np.ndarray, ess: float) -> np.ndarray:
        """The coefficients, as (column, response). If there are many, those that could be noise are zero."""
        centred = responses - responses.mean(axis=0)
        coefficients = self.basis.T @ centred / len(centred)
        if coefficients.size <= ess / DRAWS_PER_DIMENSION:
            return coefficients
        residuals = centred - self.basis @ coefficients
        variances = (self.basis**2).T @ residuals**2 / len(centred) / ess
        return np.where(coefficients**2 > SIGNIFICANT**2 * variances, coefficients, 0.0)

    def by_variable(self, coefficients: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The same linear functions, as an intercept and as slopes on the variables themselves."""
        slopes = np.zeros((len(self._kept), coefficients.shape[1]))
        slopes[self._kept] = linalg.solve_triangular(self._triangle, coefficients)
        parts = np.split(slopes, np.cumsum(list(self._sizes.values()), dtype=int))[:-1]
        return -self._means @ slopes, {
            n: part.T for n, part in zip(self._sizes, parts, strict=True) if part.any()
        }


@dataclass(frozen=True)
class FittedCoordinates:
    """The best coordinates of an effect among those with this information about each element."""

    effect: EffectDraws
    predictors: Predictors
    ess: float
    information: np.ndarray
    rotation: np.ndarray | None = None  # by which `effect` has been multiplied already

    @cached_property
    def data_share(self) -> np.ndarray:
        """The share of each element's precision that comes from the data, at each draw."""
        ratio = self.information * (self.effect.scale * self.effect.multiplier) ** 2
        return ratio / (1 + ratio)

    @cached_property
    def _estimate(self) -> tuple[np.ndarray, np.ndarray]:
        """Its mean and coefficients. An element, less the prior's pull, is weight × estimate + noise."""
        effect = self.effect
        pulled = (effect.elements - (1 - self.data_share) * effect.location) * effect.multiplier
        weight = self.data_share.mean(axis=0)
        responses = np.divide(pulled, weight, out=np.zeros_like(pulled), where=weight > 0)
        return responses.mean(axis=0), self.predictors.regress(responses, self.ess)

    @cached_property
    def _standardised(self) -> tuple[np.ndarray, np.ndarray]:
        effect = self.effect
        mean, coefficients = self._estimate
        estimate = mean + self.predictors.basis @ coefficients
        shift, stretch = shift_and_stretch(
            effect.location, effect.scale, effect.multiplier, self.information, estimate
        )
        return (effect.elements - shift) / stretch, stretch

    @property
    def raw(self) -> np.ndarray:
        """The draws in the new coordinates."""
        return self._standardised[0]

    @property
    def stretch(self) -> np.ndarray:
        """Each element's standard deviation given the earlier variables, at each draw."""
        return self._standardised[1]

    @property
    def _optimism(self) -> np.ndarray:
        """Akaike's allowance for the numbers fitted to each element."""
        _, coefficients = self._estimate
        return (2 * (self.information > 0) + np.count_nonzero(coefficients, axis=0)) / self.ess

    @property
    def loss(self) -> np.ndarray:
        """Minus the mean log-density of each element's draws, if its new coordinate is standard normal."""
        return (np.log(self.stretch) + self.raw**2 / 2).mean(axis=0) + self._optimism

    @property
    def gain(self) -> float:
        """How much nearer to independent normals the draws are in the new coordinates, in nats.

        NUTS adapts to the standard deviation of each coordinate, so only what goes beyond that counts.
        """
        spread = np.log(self.raw.std(axis=0)) + np.log(self.stretch).mean(axis=0)
        gains = np.log(self.effect.current.std(axis=0)) - spread - self._optimism
        return (
            float(gains.sum())
            - (0.0 if self.rotation is None else self._matrix_optimism)
            + self._decorrelation
        )

    @property
    def _matrix_optimism(self) -> float:
        return len(self.information) ** 2 / 2 / self.ess

    @property
    def can_fit_a_matrix(self) -> bool:
        return 1 < len(self.information) <= min(MOST_DECORRELATED, self.ess / DRAWS_PER_DIMENSION)

    @cached_property
    def _decorrelation(self) -> float:
        """What removing the correlations among the new coordinates gains, if it is worth doing."""
        if not self.can_fit_a_matrix:
            return 0.0
        gain = -np.linalg.slogdet(np.corrcoef(self.raw.T)).logabsdet / 2 - self._matrix_optimism
        return float(gain) if LEAST_GAIN < gain < np.inf else 0.0

    @property
    def decorrelates(self) -> bool:
        return self._decorrelation > 0

    def coordinates(self) -> Coordinates:
        mean, coefficients = self._estimate
        intercept, slopes = self.predictors.by_variable(coefficients)
        root = np.linalg.cholesky(np.cov(self.raw.T)) if self.decorrelates else None
        return Coordinates(self.effect.shape, self.information, mean + intercept, slopes, root, self.rotation)


def fit_effect(effect: EffectDraws, earlier: Mapping[str, np.ndarray]) -> FittedCoordinates | None:
    """The best coordinates, given the draws of the earlier variables; None if an element never moved."""
    variances = (effect.elements * effect.multiplier).var(axis=0)
    if not (np.isfinite(variances) & (np.ptp(effect.current, axis=0) > 0)).all():
        return None
    predictors = Predictors(earlier, len(effect.elements))
    return _with_best_information(
        FittedCoordinates(effect, predictors, effective_draws(effect.elements), np.zeros(len(variances)))
    )


def along_principal_axes(fit: FittedCoordinates, first: int) -> FittedCoordinates:
    """The fit of the effect's principal components, among the elements from `first` on.

    Data on a random walk, a spline or collinear coefficients tell much about some combinations of the
    elements and nothing about others, so it is the combinations that should be centred or not.
    """
    effect = fit.effect
    residuals = (fit.raw * fit.stretch * effect.multiplier)[:, first:]
    _, axes = np.linalg.eigh(np.atleast_2d(np.cov(residuals.T)))
    rotation = linalg.block_diag(np.eye(first), axes)
    turned = replace(effect, elements=effect.elements @ rotation, location=effect.location @ rotation)
    return _with_best_information(replace(fit, effect=turned, rotation=rotation))


def _with_best_information(fit: FittedCoordinates) -> FittedCoordinates:
    variances = (fit.effect.elements * fit.effect.multiplier).var(axis=0)

    def best_of(candidates: list[np.ndarray]) -> np.ndarray:
        losses = [replace(fit, information=candidate).loss for candidate in candidates]
        return np.choose(np.nanargmin(losses, axis=0), candidates)

    information = best_of([np.zeros(len(variances)), *[factor / variances for factor in INFORMATIONS]])
    for factor in REFINEMENTS:
        information = best_of([information, information * factor, information / factor])
    return replace(fit, information=information)
