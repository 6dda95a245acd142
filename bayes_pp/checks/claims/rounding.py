"""Whether a claim differs from the truth only because its numbers were rounded when typed."""

from collections.abc import Iterator
from types import FunctionType

import numpy as np

from bayes_pp.expr.evaluate import State

from .laws import Elementwise, Joint, Stated
from .reading import Claim
from .slips import LOCATIONS, Difference

LARGEST_SHIFT = 0.1  # in posterior sds: rounding that moves the posterior further is an error
MOST_DIGITS = 9


def shift(claim: Stated, right: Stated) -> float:
    """The sd of the log of the two densities' ratio: for a change of location, the shift in sds."""
    if isinstance(claim, Elementwise) and isinstance(right, Elementwise):
        points = right.at(list((np.arange(40) + 0.5) / 40))
        gap = claim.log_each(points) - right.log_each(points)
    else:
        assert isinstance(right, Joint)
        points = right.draws(200, np.random.default_rng(0))
        gap = (claim.log_density(points) - right.log_density(points)) / np.sqrt(points.shape[1])
    return float(np.nan_to_num(gap.std(axis=0), nan=np.inf).max())


def _last_place(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The unit of each number's last digit, or 0 if it has too many to have been typed; and their count."""
    leading = np.floor(np.log10(np.abs(values) + (values == 0)))
    place, digits = np.zeros(values.shape), np.zeros(values.shape)
    for count in range(MOST_DIGITS, 0, -1):
        unit = 10.0 ** (leading - count + 1)
        fits = np.abs(values / unit - np.round(values / unit)) <= 1e-14 * 10**count
        place, digits = np.where(fits, unit, place), np.where(fits, count, digits)
    return np.minimum(place, 1.0), digits


def _rounds_to(given: np.ndarray, true: np.ndarray, location: bool) -> np.ndarray:
    place, digits = _last_place(given)
    gap, whole = np.abs(given - true), place == 1
    # A whole number or a single digit is more often meant exactly, so it has to be close as well.
    close = gap <= np.where(whole, 0.005, np.where(digits == 1, 0.025, 1.0)) * np.abs(true)
    if location:
        return (gap <= place / 2 * (1 + 1e-6)) & (close | ~whole | (gap <= 0.005))
    return (gap <= place / 2 * np.where(whole, 1 - 1e-6, 1 + 1e-6)) & close


def _miscounted(given: np.ndarray, true: np.ndarray) -> np.ndarray:
    """A scale of 1/10000 looks like 1/10001 rounded, but is a count that is off by one."""
    halves = 2 * np.stack([given, true])
    whole = (np.abs(halves - halves.round()) < 1e-9 * np.abs(halves)).all(axis=0)
    return whole & (given >= 10) & (np.abs(given - true) > 0.25) & (np.abs(given - true) < 2.25)


def is_rounding(difference: Difference, leeway: np.ndarray | float) -> bool:
    """A scale may have been typed as itself, a rate, a variance or a precision."""
    given, true, name = difference.given, difference.true, difference.name
    powers = (1, -1, 2, -2) if name == "scale" and given.ndim == 1 else (1,)
    rounded = np.any([_rounds_to(given**k, true**k, name in LOCATIONS) for k in powers], axis=0)
    if given.ndim == 2 and name in ("cov", "shape", "scale"):  # a small entry is rounded like its neighbours
        rounded |= _rounds_to(given, true, True) & ~np.eye(len(given), dtype=bool)
    if name in ("p", "alpha"):
        rounded |= (name == "p") & (_rounds_to(given, true, True) | _rounds_to(1 - given, 1 - true, True))
    rounded |= np.abs(given - true) <= leeway
    for k in powers[1::2]:
        rounded &= ~_miscounted(given**k, true**k)
    return bool((rounded | ~difference.wrong).all())


def leeway(claim: Claim, state: State, law: Stated) -> dict[str, np.ndarray]:
    """How far each parameter could move if the decimals typed inside the user's function were unrounded."""
    total = {name: np.zeros(value.shape) for name, value in law.parameters.items()}
    for variant in _with_next_digit(claim.source) if isinstance(claim.source, FunctionType) else ():
        try:
            moved = claim.at(state, variant).parameters
        except Exception:  # the function may rely on the very number
            continue
        for name in total.keys() & moved.keys():
            total[name] += np.abs(moved[name] - law.parameters[name]) * 1.01
    return total


def _with_next_digit(function: FunctionType) -> Iterator[FunctionType]:
    """The function with each constant of three or more digits, in turn, larger by half its last place."""
    constants = function.__code__.co_consts
    for k, constant in enumerate(constants):
        if isinstance(constant, float):
            place, digits = _last_place(np.array(constant))
            if digits >= 3 and 0 < place < 1 and (8 * constant) % 1:  # eighths are typed exactly
                changed = (*constants[:k], constant + float(place) / 2, *constants[k + 1 :])
                code = function.__code__.replace(co_consts=changed)
                variant = FunctionType(
                    code, function.__globals__, None, function.__defaults__, function.__closure__
                )
                variant.__kwdefaults__ = function.__kwdefaults__
                yield variant
