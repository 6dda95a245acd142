"""What is wrong with a claim, in words."""

from collections.abc import Iterator

import numpy as np

from bayes_pp.display.formula import array

from . import slips
from .correction import Difference, in_other_family
from .distributions import ClaimedLaw, Elementwise
from .judgement import Judgement
from .probes import Unusable
from .ratio import Ratio, ratio

MOST_VALUES_SHOWN = 6
MOST_DIGITS = 16
RATIO_DIGITS = 3
CENTRAL_DEPTH = 2  # below the claim's log density at its median: two sds of a normal
PLAIN_LOG_RATIO = 20  # up to which a ratio of densities is written as a number
SHOWN_LEVELS = [0.05, 0.5, 0.95]

_FAMILIES = {
    "norm": "normal",
    "t": "Student t",
    "gamma": "gamma",
    "invgamma": "inverse gamma",
    "expon": "exponential",
    "lognorm": "log-normal",
    "beta": "beta",
    "pareto": "Pareto",
    "poisson": "Poisson",
    "dirichlet": "Dirichlet",
}


def brief(values: np.ndarray) -> str:
    return array(np.asarray(values), most=MOST_VALUES_SHOWN).written.text.replace("−", "-")


def sentences(judgement: Judgement) -> Iterator[str]:
    """What differs, and then the slip that explains it, if one does."""
    for difference in judgement.differences:
        yield _parameter(judgement, difference)
    if judgement.outcome != "wrong":
        return
    if judgement.right is None:
        yield _quantiles(judgement) or _witness(judgement)
        if family := _true_family(judgement):
            yield family
    if judgement.miscount:
        yield judgement.miscount
    elif judgement.is_rounding:
        yield "The numbers are rounded too coarsely for so narrow a posterior."
    elif judgement.differences:
        yield from slips.explanations(judgement.stated, judgement.differences)


def _parameter(judgement: Judgement, difference: Difference) -> str:
    """Such as "Where the gamma's rate should be 6.125, you gave 3.0625." """
    word, power = slips.textbook_name(difference.family, difference.name)
    owner = f"{_FAMILIES[difference.family]}'s " if difference.family in _FAMILIES else ""
    if difference.family == "beta":
        owner = "parameter "
    values = [x.flat[difference.worst] ** power for x in (difference.true, difference.given)]
    true, given = _told_apart(values[0], values[1], difference.digits)
    sentence = f"Where the {owner}{word}{_which(judgement, difference)} should be {true}, you gave {given}"
    if difference.given.size == 1:
        return f"{sentence}."
    return f"{sentence} ({difference.wrong.sum():,} of {difference.given.size:,} differ)."


def _told_apart(first: float, second: float, digits: int) -> tuple[str, str]:
    """To so many digits, or to two more than it takes to see a difference."""
    enough = (d for d in range(digits, MOST_DIGITS) if f"{first:.{d}g}" != f"{second:.{d}g}")
    needed = next(enough, MOST_DIGITS)
    if needed > digits:
        digits = needed + 2
    return f"{first:.{digits}g}", f"{second:.{digits}g}"


def _which(judgement: Judgement, difference: Difference) -> str:
    """The entry of the parameter that is furthest off."""
    index = np.unravel_index(difference.worst, difference.given.shape)
    if difference.family == "table":
        return f" (entry {index[1]}) of `{judgement.name_of(int(index[0]))}`"
    if not judgement.density.variable.shape or not index:
        return ""
    if isinstance(judgement.stated, Elementwise):
        return f" of `{judgement.name_of(difference.worst)}`"
    return f"[{', '.join(map(str, index))}]"


def _quantiles(judgement: Judgement) -> str | None:
    """For a marginal that was integrated, and so has quantiles but no family."""
    stated, ours = judgement.stated, judgement.density.derived
    if judgement.law is not None or not (isinstance(ours, Elementwise) and isinstance(stated, Elementwise)):
        return None
    i = judgement.worst_element
    true, claimed = (brief(either.at(SHOWN_LEVELS)[:, i]) for either in (ours, stated))
    if true == claimed:
        return None
    return f"The 5%, 50% and 95% points of `{judgement.name_of(i)}` should be {true}; yours are {claimed}."


def _witness(judgement: Judgement) -> str:
    """A point at which anyone can see that the two differ."""
    found = judgement.found
    k = 0 if np.isneginf(found.true[0]) else found.offending[0]
    moved = found.points[k] != found.points[0]
    where = "some points"
    if len(moved) == 1 or moved.sum() == 1:
        where = f"`{judgement.name_of(int(moved.argmax()))}` = {found.points[k, moved.argmax()]:.6g}"
    if np.isneginf(found.true[k]):
        return f"Your distribution has probability at {where}, where the model has none."
    if np.isneginf(found.claimed[k]):
        return f"Your distribution rules out {where}, which the model allows."

    central = found.bulk[found.claimed[found.bulk] > found.claimed[0] - CENTRAL_DEPTH]
    central = np.intersect1d(found.offending, central)
    if central.size:
        k = central[np.abs(found.true - found.claimed)[central].argmax()]
    true, claimed = _ratios(found.true[k] - found.true[0], found.claimed[k] - found.claimed[0])
    shapes = "The shapes differ"
    points = "one point against another"
    if len(moved) == 1:
        shapes = _tails(judgement.stated, found)
        name = judgement.name_of(0)
        points = f"`{name}` = {found.points[k, 0]:.6g} against `{name}` = {found.points[0, 0]:.6g}"
    return f"{shapes}: the odds of {points} are {true} in the model, and {claimed} in yours."


def _ratios(first_log: float, second_log: float) -> tuple[str, str]:
    if max(abs(first_log), abs(second_log)) < PLAIN_LOG_RATIO:
        return _told_apart(np.exp(first_log), np.exp(second_log), RATIO_DIGITS)
    first, second = _told_apart(first_log, second_log, RATIO_DIGITS)
    return f"exp({first})", f"exp({second})"


def _tails(stated: ClaimedLaw, found: Ratio) -> str:
    """How the truth compares with a claim about one number, at the claim's furthest points on either side."""
    yours = f"your {_FAMILIES.get(stated.family, 'distribution')}"
    x = found.points[found.bulk, 0]
    if not stated.discrete and x.size and x.min() < found.points[0, 0] < x.max():
        ends = (found.true - found.claimed)[found.bulk[[x.argmin(), x.argmax()]]]
        if (ends > 0).all():
            return f"The true posterior has heavier tails than {yours}"
        if (ends < 0).all():
            return f"The true posterior has lighter tails than {yours}"
    return f"The true posterior has another shape than {yours}"


def _true_family(judgement: Judgement) -> str | None:
    """Our own answer, or one from a common family, if the model's density confirms it."""
    law, ours = judgement.law, judgement.density.derived
    if law is not None and ours is not None and _is_confirmed(ours, judgement):
        named = law.notation(judgement.trial.state).items()
        written = f"{law.name}({', '.join(f'{name}={brief(values)}' for name, values in named)})"
        return f"In full, it should be {written}."
    fitted = in_other_family(judgement.stated, judgement.density, judgement.found)
    if fitted is None:
        return None
    arguments = [f"{name}={brief(x)}" for name, x in fitted.parameters.items() if name != "loc" or x.any()]
    return f"It is of the {_FAMILIES[fitted.family]} family: `stats.{fitted.family}({', '.join(arguments)})`."


def _is_confirmed(ours: ClaimedLaw, judgement: Judgement) -> bool:
    try:
        return ratio(ours, judgement.density, judgement.found.effort).constant
    except Unusable:
        return False
