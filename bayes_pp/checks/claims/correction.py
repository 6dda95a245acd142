"""The distribution that a wrong claim should have stated. The true density has to confirm each proposal."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import optimize, stats

from bayes_pp.expr.rows import full

from .density import TrueDensity
from .distributions import PERIODIC, ClaimedLaw, Elementwise, Parameters, univariate
from .probes import Unusable
from .ratio import Ratio, ratio

LOCATIONS = ("loc", "mean")
MOST_FITTED = 24  # numbers
MOST_FIT_STEPS = 60
FIT_TOLERANCE = 1e-15  # so that the fitted distribution is right to the last digits
IMPOSSIBLE_RESIDUAL = 1e100
SAME = 1e-9  # relative; what a user's linear solve may lose
SAME_LOCATION = 1e-8  # in units of the scale
SAME_LARGE_LOCATION = 1e-14  # relative
SAME_SMALL_ENTRY = 1e-12  # relative to the largest entry of its vector or matrix


def corrected(claim: ClaimedLaw, density: TrueDensity, found: Ratio) -> ClaimedLaw | None:
    """The member of the claim's family that is right, if there is one."""
    return _first_confirmed(_in_same_family(claim, density, found), density, found)


def in_other_family(claim: ClaimedLaw, density: TrueDensity, found: Ratio) -> ClaimedLaw | None:
    """The right distribution of a single continuous number, if it is of a common family."""
    if not isinstance(claim, Elementwise) or claim.size > 1 or claim.discrete or density.confirms:
        return None
    starts = [start for start in _common_families(claim, density) if start.family != claim.family]
    return _first_confirmed((fit for start in starts for fit in _fitted(start, found)), density, found)


def _first_confirmed(
    proposals: Iterable[ClaimedLaw], density: TrueDensity, found: Ratio
) -> ClaimedLaw | None:
    for proposal in proposals:
        try:
            if ratio(proposal, density, found.effort).constant and _mends(proposal, found):
                return proposal
        except Unusable:
            continue
    return None


def _mends(proposal: ClaimedLaw, found: Ratio) -> bool:
    """Whether it also does better at the point that told most against the claim."""
    worst = found.offending[0]
    at_anchor, at_worst = proposal.log_density(found.points[[0, worst]])
    if not np.isfinite([at_anchor, found.true[0]]).all():
        return bool(np.isneginf(at_anchor) == np.isneginf(found.true[0]))
    true = found.true[worst] - found.true[0] + at_anchor
    return bool(at_worst == true or abs(at_worst - true) < abs(found.true[worst] - found.claimed[worst]))


def _in_same_family(claim: ClaimedLaw, density: TrueDensity, found: Ratio) -> Iterator[ClaimedLaw]:
    if claim.rebuilt is None:
        return
    if (parameters := in_family_of(claim, density.derived)) is not None:
        yield claim.rebuilt(parameters)
    if not isinstance(claim, Elementwise) or claim.family == "table":
        return
    if claim.family == "uniform":
        lower, upper = (full(end, claim.size) for end in (density.variable.lower, density.variable.upper))
        yield claim.rebuilt({"loc": lower, "scale": upper - lower})
    yield from _fitted(claim, found)
    if starts_at_loc(claim) and claim.parameters["loc"].any():
        yield from _fitted(claim.rebuilt(claim.parameters | {"loc": np.zeros(claim.size)}), found)


def starts_at_loc(claim: ClaimedLaw) -> bool:
    """Whether it is a family of positive numbers, which SciPy's `loc` moves away from zero."""
    family = getattr(stats, claim.family, None)
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete) or claim.family == "uniform":
        return False
    return bool(np.all(family.support(**claim.parameters)[0] == claim.parameters["loc"]))


def in_family_of(claim: ClaimedLaw, other: ClaimedLaw | None) -> Parameters | None:
    """The parameters of `other`, if it belongs to the claim's family."""
    if other is None:
        return None
    shapes = [{name: value.shape for name, value in either.parameters.items()} for either in (claim, other)]
    if other.family == claim.family and shapes[0] == shapes[1]:
        return other.parameters
    if claim.family == "bernoulli" and isinstance(other, Elementwise):
        return claim.parameters | {"p": np.exp(other.log_each(np.ones((1, other.size))))[0]}
    if claim.family == "multivariate_normal" and other.family == "norm":
        return {"mean": other.parameters["loc"], "cov": np.diag(other.parameters["scale"] ** 2)}
    return None


def _common_families(claim: Elementwise, density: TrueDensity) -> list[Elementwise]:
    """Those with the variable's range, each with about the claim's centre and width."""
    low, centre, high = claim.at(stats.norm.cdf([-1, 0, 1]))[:, 0]
    sd = (high - low) / 2
    shape = (centre / sd) ** 2
    starts = []
    if density.variable.ranges_over(-np.inf, np.inf):
        starts = [(stats.norm, {}, centre, sd), (stats.t, {"df": 5.0}, centre, sd)]
    elif density.variable.ranges_over(0, np.inf) and centre > 0:
        starts = [
            (stats.gamma, {"a": shape}, 0.0, centre / shape),
            (stats.invgamma, {"a": shape}, 0.0, centre * shape),
            (stats.lognorm, {"s": sd / centre}, 0.0, centre),
        ]
    return [
        univariate(
            family, {name: np.array([x]) for name, x in (shapes | {"loc": loc, "scale": scale}).items()}
        )
        for family, shapes, loc, scale in starts
    ]


def _fitted(start: Elementwise, found: Ratio) -> Iterator[Elementwise]:
    """By least squares on the log density, if there are points enough."""
    rebuilt = start.rebuilt
    free = _free_parameters(start)
    points = found.points[found.bulk]
    unknowns = len(free) * start.size
    if rebuilt is None or not 0 < unknowns <= min(MOST_FITTED, len(np.unique(points, axis=0)) - 1):
        return

    def moved(steps: np.ndarray) -> Elementwise:
        parameters = dict(start.parameters)
        for name, step in zip(free, steps.reshape(len(free), -1), strict=True):
            if name == "loc":
                parameters[name] = start.parameters["loc"] + step * start.parameters["scale"]
            else:
                parameters[name] = start.parameters[name] * np.exp(step)
        return rebuilt(parameters)

    def residuals(steps: np.ndarray) -> np.ndarray:
        gap = moved(steps).log_density(points) - found.true[found.bulk]
        worst = IMPOSSIBLE_RESIDUAL
        return np.nan_to_num(gap - gap.mean(), nan=worst).clip(-worst, worst)

    tolerances = dict.fromkeys(("xtol", "ftol", "gtol"), FIT_TOLERANCE)
    fit = optimize.least_squares(
        residuals, np.zeros(unknowns), jac="3-point", max_nfev=MOST_FIT_STEPS, **tolerances
    )
    yield moved(fit.x)


def _free_parameters(start: Elementwise) -> list[str]:
    """Those that move neither the ends of the support nor the length of a turn."""
    if start.family in PERIODIC:
        return [name for name in start.parameters if name != "scale"]
    family = getattr(stats, start.family, None)
    if family is None:
        return []
    ends = family.support(**start.parameters)

    def keeps_ends(name: str) -> bool:
        nudged = start.parameters | {name: start.parameters[name] * 0.99 + 0.001}
        return np.allclose(family.support(**nudged), ends, rtol=SAME, atol=0)

    return list(filter(keeps_ends, start.parameters))


@dataclass(frozen=True, eq=False)
class Difference:
    """One parameter, by SciPy's name, as the user gave it and as it should be, which is known to `digits`."""

    family: str
    name: str
    given: np.ndarray
    true: np.ndarray
    digits: int = 6

    @property
    def wrong(self) -> np.ndarray:
        return ~np.isclose(self.given, self.true, rtol=SAME, atol=0)

    @property
    def worst(self) -> int:
        gap = np.abs(self.given - self.true)
        if self.name not in LOCATIONS:
            gap /= np.abs(self.true)
        return int(np.where(self.wrong, gap, -1).argmax())


def differences(claim: ClaimedLaw, right: ClaimedLaw) -> list[Difference]:
    """The parameters that differ by more than rounding error."""
    scale = np.abs(right.parameters.get("scale", 0.0))

    found = []
    for name, given in claim.parameters.items():
        true = right.parameters[name]
        size = np.abs(true)
        if name == "loc" and given.shape == np.shape(scale):
            noise = SAME_LOCATION * scale + SAME_LARGE_LOCATION * size
            true = np.where(size <= noise, 0.0, true)
        else:
            noise = SAME_SMALL_ENTRY * size.max()
        found.append(
            Difference(claim.family, name, given, np.where(np.abs(given - true) <= noise, given, true))
        )
    return [difference for difference in found if difference.wrong.any()]
