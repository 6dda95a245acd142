"""The common slip that would give a wrong claim's very numbers. One that explains only some is not named."""

from collections.abc import Iterator

import numpy as np

from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.expr.evaluate import State

from .correction import LOCATIONS, Difference, in_family_of, starts_at_loc
from .distributions import ClaimedLaw
from .ratio import NOISE_MARGIN, Ratio
from .truth import derived

MATCH = 2e-3  # relative; loose enough for numbers that were also rounded
UNEXPLAINED = 0.05  # the share of a parameter's error that a slip may leave
COUNT_MATCH = 1e-5
EXACT_MATCH = 1e-12
# A factor explains a claim if it leaves no more than this of the log density's error: as a share of it, and
# also outright, since a very narrow prior dwarfs whatever else is wrong.
UNEXPLAINED_SHARE = 1e-4
UNEXPLAINED_LOG = 0.05
FEWEST_POINTS = 3  # any factor can be made to fit two

# What a textbook calls SciPy's parameters, with the power of SciPy's value that it means.
_TEXTBOOK: dict[str, dict[str, tuple[str, int]]] = {
    "beta": {"a": ("alpha", 1), "b": ("beta", 1)},
    "gamma": {"a": ("shape", 1), "scale": ("rate", -1)},
    "expon": {"scale": ("rate", -1)},
    "invgamma": {"a": ("shape", 1)},
    "norm": {"loc": ("mean", 1), "scale": ("sd", 1)},
    "pareto": {"b": ("shape", 1), "scale": ("minimum", 1)},
    "t": {"loc": ("centre", 1), "df": ("degrees of freedom", 1)},
    "multivariate_normal": {"cov": ("covariance", 1)},
}
# The families whose scale is often written as a rate; for the others it is like an sd.
_WITH_RATE = ("gamma", "expon", "invgamma", "erlang", "laplace", "weibull_min")
_RATE_POWERS = {-1.0: "you passed the rate where the scale, 1 / rate, belongs, or the reverse"}
_SD_POWERS = {
    2.0: "you passed the variance, the square of the scale, where the sd or scale belongs",
    -2.0: "you passed the precision, 1 / variance, where the sd belongs",
    -1.0: "you passed 1 / sd where the sd belongs",
    0.5: "you took a square root too many",
}
_EXPONENTS = ("a", "b", "alpha")  # each stands in the density as x ** (parameter - 1), or the like
_COUNTS = (*_EXPONENTS, "df", "n")


def textbook_name(family: str, name: str) -> tuple[str, int]:
    """The usual word for one of SciPy's parameters, and the power of SciPy's value that it means."""
    return _TEXTBOOK.get(family, {}).get(name, (name, 1))


def explanations(claim: ClaimedLaw, found: list[Difference]) -> list[str]:
    """Sentences on the slips that together give every wrong parameter."""
    if len(found) == 2 and _swapped(*found):
        return ["It looks as if the two parameters are swapped."]
    if hint := _scipy_convention(claim, found):
        return [hint]
    slips = [list(_slips_in(difference)) for difference in found]
    if not all(slips):
        return []
    sentences = [f"It looks as if {', or '.join(own)}." for own in slips]
    if _is_jacobian(claim, found):
        sentences.append("The Jacobian of a log or logit transform, if it is left in, does that too.")
    return sentences


def _gives(guess: np.ndarray, given: np.ndarray, true: np.ndarray) -> bool:
    """Whether a guess matches what was given, and does so far better than the truth does."""
    left = np.abs(guess - given)
    matches = (left <= MATCH * np.abs(guess)).all()
    return bool(matches and left.max() <= UNEXPLAINED * np.abs(true - given).max())


def _swapped(first: Difference, second: Difference) -> bool:
    if first.given.shape != second.given.shape:
        return False
    return _gives(second.true, first.given, first.true) and _gives(first.true, second.given, second.true)


def _scipy_convention(claim: ClaimedLaw, found: list[Difference]) -> str | None:
    """Where SciPy's arguments are not the textbook's."""
    by_name = {difference.name: difference for difference in found}
    if claim.family == "uniform" and list(by_name) == ["scale"]:
        width = by_name["scale"]
        if _gives(claim.parameters["loc"] + width.true, width.given, width.true):
            return "SciPy's second argument is the width of the interval, not its upper end."
    shift = by_name.get("loc")
    scale_was_left_out = (claim.parameters.get("scale", np.zeros(1)) == 1).all()
    if shift is None or shift.true.any() or not scale_was_left_out or not starts_at_loc(claim):
        return None
    place = list(claim.parameters).index("loc")
    ordinal = ("first", "second", "third", "fourth", "fifth")[place]
    advice = "scale=1 / rate" if textbook_name(claim.family, "scale")[1] == -1 else "scale=..."
    return (
        f"SciPy takes the {ordinal} argument of `stats.{claim.family}` as `loc`, a shift of the whole "
        f"distribution, and not as a rate or scale. Give the scale by name, as `{advice}`."
    )


def _slips_in(difference: Difference) -> Iterator[str]:
    name, given, true = difference.name, difference.given, difference.true
    if name in LOCATIONS:
        return
    word, power = textbook_name(difference.family, name)
    if name == "scale" and given.ndim == 1:
        powers = _RATE_POWERS if difference.family in _WITH_RATE else _SD_POWERS
        yield from (slip for k, slip in powers.items() if _gives(true**k, given, true))
    if name in ("cov", "scale", "shape") and given.ndim == 2:
        identity = np.eye(len(given))
        left = np.abs(given @ true - identity).max()
        if left <= min(MATCH, UNEXPLAINED * np.abs(np.linalg.solve(true, given) - identity).max()):
            yield f"you passed the inverse of the {word} matrix"

    given = given[difference.wrong] ** power
    true = true[difference.wrong] ** power
    if _gives(2 * true, given, true):
        yield f"your {word} is twice what it should be"
    if _gives(true / 2, given, true):
        yield f"your {word} is half what it should be"
    if name in _COUNTS or word == "rate":
        if _off_by(1, given, true):
            yield f"a miscount made your {word} one too large"
        if _off_by(-1, given, true):
            yield f"a miscount made your {word} one too small"
            if name in _EXPONENTS and difference.family != "invgamma":
                yield "you read the exponent in the density as the parameter"


def _off_by(count: int, given: np.ndarray, true: np.ndarray) -> bool:
    return np.allclose(given, true + count, rtol=0, atol=COUNT_MATCH)


def _is_jacobian(claim: ClaimedLaw, found: list[Difference]) -> bool:
    """Whether every exponent is one too large, and nothing else is wrong."""
    exponents = [name for name in claim.parameters if name in _EXPONENTS]
    if claim.family not in ("beta", "gamma", "dirichlet") or [d.name for d in found] != exponents:
        return False
    return all(_off_by(1, difference.given, difference.true) for difference in found)


def miscounted_factor(found: Ratio, name: str) -> str | None:
    """Whether the claim is the model's density with one factor left out, or counted twice."""
    gap = (found.true - found.claimed)[found.bulk]
    if len(np.unique(gap)) < FEWEST_POINTS or np.ptp(gap) < NOISE_MARGIN * found.noise:
        return None
    allowed = min(UNEXPLAINED_SHARE * np.ptp(gap), UNEXPLAINED_LOG)
    for factor, values in found.factors.items():
        which = "the prior" if factor == name else f"the factor of `{factor}`"
        for sign, how in ((1, "was left out"), (-1, "was counted twice")):
            if factor and np.ptp(gap - sign * values[found.bulk]) < allowed:
                return f"Your distribution is what results if {which} {how}."
    return None


def only_the_data(claim: ClaimedLaw, law: Conditional | None, state: State) -> str | None:
    """Whether the parameters are what the data alone add to the prior's."""
    parameters = in_family_of(claim, derived(law.without_prior(), state)) if law else None
    if parameters and all(np.allclose(x, claim.parameters[n], EXACT_MATCH, 0) for n, x in parameters.items()):
        return "Your parameters are what the data alone contribute, as if the prior was left out."
    return None
