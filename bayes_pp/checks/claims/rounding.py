"""Whether a claim differs from the truth only because its numbers were rounded when typed."""

from typing import Any

import numpy as np

from bayes_pp.graph.factors import Graph

from .correction import LOCATIONS, Difference
from .distributions import ClaimedLaw, Elementwise, Multivariate

LARGEST_SHIFT = 0.1  # in posterior sds: rounding that moves the posterior further is an error
SHIFT_QUANTILES = 40
SHIFT_DRAWS = 200
MOST_DIGITS = 9  # that anyone types
FEWEST_DIGITS_IN_FUNCTION = 3  # a shorter decimal in a formula, such as 0.5, is meant exactly
FLOAT_ERROR = 1e-14  # relative, of a typed number after a few operations
TIE = 1e-6  # of a last place: a number half-way between two decimals may be rounded either way
# A whole number or a single digit is more often meant exactly, so it has to be this close as well.
WHOLE_NUMBER_GAP = 0.005
ONE_DIGIT_GAP = 0.025
LEAST_COUNT = 10  # below it, being off by one does not look like rounding anyway
LARGEST_MISCOUNT = 2
SCALE_POWERS = (1, -1, 2, -2)  # a scale may have been typed as itself, a rate, a variance or a precision


def shift(claim: ClaimedLaw, right: ClaimedLaw) -> float:
    """The sd of the log of the two densities' ratio: for a change of location, the shift in sds."""
    if isinstance(claim, Elementwise) and isinstance(right, Elementwise):
        points = right.at((np.arange(SHIFT_QUANTILES) + 0.5) / SHIFT_QUANTILES)
        gap = claim.log_each(points) - right.log_each(points)
    else:
        assert isinstance(right, Multivariate)
        points = right.draws(SHIFT_DRAWS, np.random.default_rng(0))
        gap = (claim.log_density(points) - right.log_density(points)) / np.sqrt(points.shape[1])
    return float(np.nan_to_num(gap.std(axis=0), nan=np.inf).max())


def is_rounding(difference: Difference, decimals: np.ndarray) -> bool:
    """Whether each wrong entry is the true one rounded, or is as near as the function's `decimals` allow."""
    name, given, true = difference.name, difference.given, difference.true
    powers = SCALE_POWERS if name == "scale" and given.ndim == 1 else (1,)
    rounded = np.any([_rounds_to(given**k, true**k, name in LOCATIONS) for k in powers], axis=0)
    if given.ndim == 2 and name in ("cov", "shape", "scale"):  # a small entry is rounded like its neighbours
        rounded |= _rounds_to(given, true, True) & ~np.eye(len(given), dtype=bool)
    if name == "p":
        rounded |= _rounds_to(given, true, True) | _rounds_to(1 - given, 1 - true, True)
    miscounted = np.any([_miscounted(given**k, true**k) for k in powers], axis=0)
    within = _within_rounding_of(decimals, given, true, name in LOCATIONS)
    return bool((((rounded | within) & ~miscounted) | ~difference.wrong).all())


def _last_place(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The unit of each number's last digit, or 0 if it has too many to have been typed; and their count."""
    leading = np.floor(np.log10(np.where(values == 0, 1, np.abs(values))))
    place = np.zeros(values.shape)
    digits = np.zeros(values.shape)
    for count in range(MOST_DIGITS, 0, -1):
        unit = 10.0 ** (leading - count + 1)
        fits = np.abs(values / unit - np.round(values / unit)) <= FLOAT_ERROR * 10**count
        place = np.where(fits, unit, place)
        digits = np.where(fits, count, digits)
    return np.minimum(place, 1.0), digits


def _rounds_to(given: np.ndarray, true: np.ndarray, is_location: bool) -> np.ndarray:
    place, digits = _last_place(given)
    gap = np.abs(given - true)
    whole = place == 1
    close = gap <= np.select([whole, digits == 1], [WHOLE_NUMBER_GAP, ONE_DIGIT_GAP], 1.0) * np.abs(true)
    if is_location:  # which may be near zero, so that relative closeness means little
        return (gap <= place / 2 * (1 + TIE)) & (close | ~whole | (gap <= WHOLE_NUMBER_GAP))
    # A whole number that is off by a half comes from n / 2, not from rounding.
    return (gap <= place / 2 * np.where(whole, 1 - TIE, 1 + TIE)) & close


def _miscounted(given: np.ndarray, true: np.ndarray) -> np.ndarray:
    """A scale of 1/10000 looks like 1/10001 rounded, but is a count that is off by one."""
    halves = 2 * np.abs(given - true)
    whole_halves = np.abs(halves - halves.round()) < TIE
    return (
        whole_halves
        & (given >= LEAST_COUNT)
        & (halves.round() >= 1)
        & (halves.round() <= 2 * LARGEST_MISCOUNT)
    )


def _within_rounding_of(
    decimals: np.ndarray, given: np.ndarray, true: np.ndarray, is_location: bool
) -> np.ndarray:
    """Whether rounding these could cause the error: as factors of a parameter, or as terms of a location."""
    errors = _last_place(decimals)[0] / 2
    allowed = (errors / np.abs(decimals)).sum() * np.abs(true)
    if is_location:
        allowed += errors.sum()
    return np.abs(given - true) <= allowed


def rounded_decimals(source: Any, graph: Graph) -> np.ndarray:
    """The decimals written in a claim's function that may be rounded: not those of the model itself."""
    constants = getattr(getattr(source, "__code__", None), "co_consts", ())
    decimals = np.array([x for x in constants if isinstance(x, float) and np.isfinite(x)])
    place, digits = _last_place(decimals)
    eighths = (8 * decimals) % 1 == 0  # are typed exactly
    decimals = decimals[(digits >= FEWEST_DIGITS_IN_FUNCTION) & (place < 1) & ~eighths]
    return np.array([x for x in decimals if not _in_model(x, graph)])


def _in_model(decimal: float, graph: Graph) -> bool:
    """Whether it is one of the data or of the priors' parameters, in any of the forms that a scale takes."""
    forms = np.abs(decimal) ** (1 / np.array(SCALE_POWERS))
    for factor in graph.factors.values():
        for tensor in (factor.value, *factor.parameters.values()):
            values = None if tensor is None else tensor.constant
            if values is not None and np.isclose(np.abs(values)[..., None], forms, FLOAT_ERROR, 0).any():
                return True
    return False
