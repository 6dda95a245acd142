"""What went wrong in a claim: the parameters that it should have had, and the slip that explains them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import optimize, stats

from .laws import Elementwise, Parameters, Stated
from .probes import Density, Ratio, Unusable, ratio

MOST_FITTED = 24
LOCATIONS = ("loc", "mean")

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
_OTHER_POWERS = {
    -1.0: "you passed the rate where the scale, 1 / rate, belongs, or the reverse",
    2.0: "you passed the variance, the square of the scale, where the sd or scale belongs",
    -2.0: "you passed the precision where the sd belongs",
    0.5: "you took a square root too many",
}


def corrected(claim: Stated, density: Density, found: Ratio) -> Stated | None:
    """The member of the claim's family that the model's density confirms, if there is one."""
    for parameters in _proposals(claim, density, found):
        assert claim.rebuilt is not None
        try:
            candidate = claim.rebuilt(parameters)
            if ratio(candidate, density, found.thorough).constant and _mends(candidate, found):
                return candidate
        except (Unusable, ValueError):
            continue
    return None


def _mends(candidate: Stated, found: Ratio) -> bool:
    """Whether it also does better at the probe that told most against the claim."""
    k = found.offending[0]
    first, there = candidate.log_density(found.points[[0, k]])
    if not np.isfinite([first, found.true[0]]).all():
        return bool(np.isneginf(first) == np.isneginf(found.true[0]))
    true = found.true[k] - found.true[0] + first
    return bool(there == true or abs(there - true) < abs(found.true[k] - found.claimed[k]))


def _proposals(claim: Stated, density: Density, found: Ratio) -> Iterator[Parameters]:
    if claim.rebuilt is None:
        return
    if (ours := in_family_of(claim, density.reference)) is not None:
        yield ours
    if isinstance(claim, Elementwise) and claim.family != "table":
        yield from _fitted(claim, found)


def in_family_of(claim: Stated, other: Stated | None) -> Parameters | None:
    """The parameters of `other`, if it belongs to the claim's family."""
    if other is None:
        return None
    shapes = [{name: value.shape for name, value in law.parameters.items()} for law in (claim, other)]
    if other.family == claim.family and shapes[0] == shapes[1]:
        return other.parameters
    if claim.family == "bernoulli" and isinstance(other, Elementwise):
        return claim.parameters | {"p": np.exp(other.log_each(np.ones((1, other.size))))[0]}
    if claim.family == "multivariate_normal" and other.family == "norm":
        return {"mean": other.parameters["loc"], "cov": np.diag(other.parameters["scale"] ** 2)}
    return None


def _fitted(claim: Elementwise, found: Ratio) -> Iterator[Parameters]:
    """Least squares on the log-density, for the parameters that do not move the ends of the support."""
    if (family := getattr(stats, claim.family, None)) is None or claim.rebuilt is None:
        return
    start, rebuilt = claim.parameters, claim.rebuilt
    ends = family.support(**start)
    free = [
        name
        for name, value in start.items()
        if np.allclose(family.support(**start | {name: value * 0.99 + 0.001}), ends, rtol=1e-9, atol=0)
    ]
    points, true = found.points[found.bulk], found.true[found.bulk]
    if not 0 < len(free) * claim.size <= min(MOST_FITTED, len(np.unique(points, axis=0)) - 1):
        return

    def parameters(step: np.ndarray) -> Parameters:
        moves = zip(free, step.reshape(len(free), -1), strict=True)
        return start | {
            n: start[n] + x * start["scale"] if n == "loc" else start[n] * np.exp(x) for n, x in moves
        }

    def residuals(step: np.ndarray) -> np.ndarray:
        gap = rebuilt(parameters(step)).log_density(points) - true
        return np.nan_to_num(gap - gap.mean(), nan=1e100, posinf=1e100, neginf=-1e100)

    tight = dict.fromkeys(("xtol", "ftol", "gtol"), 1e-15)
    fit = optimize.least_squares(
        residuals, np.zeros(len(free) * claim.size), jac="3-point", max_nfev=60, **tight
    )
    yield parameters(fit.x)


@dataclass(frozen=True, eq=False)
class Difference:
    """One parameter, by SciPy's name, as the user gave it and as it should be."""

    family: str
    name: str
    given: np.ndarray
    true: np.ndarray
    digits: int = 6

    @property
    def wrong(self) -> np.ndarray:
        return ~np.isclose(self.given, self.true, rtol=1e-9, atol=0)

    def text(self, label: str = "") -> str:
        """Such as "rate should be 6.125, you gave 3.0625"; `label` says of which element."""
        word, power = _TEXTBOOK.get(self.family, {}).get(self.name, (self.name, 1))
        true, given = (float(x.flat[self.worst]) ** power for x in (self.true, self.given))
        digits = next((d for d in range(self.digits, 16) if f"{true:.{d}g}" != f"{given:.{d}g}"), 16)
        digits += 2 * (digits > self.digits)
        count = int(self.wrong.sum())
        others = f" ({count:,} of {self.given.size:,} differ)" if self.given.size > 1 else ""
        return f"{word}{label} should be {true:.{digits}g}, you gave {given:.{digits}g}{others}"

    @property
    def worst(self) -> int:
        gap = np.abs(self.given - self.true) / (1 if self.name in LOCATIONS else np.abs(self.true))
        return int(np.where(self.wrong, gap, -1).argmax())


def differences(claim: Stated, right: Stated) -> list[Difference]:
    """The parameters that differ by more than rounding error."""
    every = [Difference(claim.family, n, claim.parameters[n], right.parameters[n]) for n in claim.parameters]
    spread = np.abs(right.parameters.get("scale", 0.0))

    def matters(d: Difference) -> bool:
        if d.name == "loc" and d.given.shape == np.shape(spread):
            return bool((np.abs(d.given - d.true) > 1e-8 * spread + 1e-14 * np.abs(d.true)).any())
        return bool((d.wrong & (np.abs(d.given - d.true) > 1e-12 * np.abs(d.true).max())).any())

    return [d for d in every if matters(d)]


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    """Loose enough for numbers that were also rounded."""
    return bool(np.allclose(a, b, rtol=2e-3, atol=0))


def explanations(found: list[Difference]) -> Iterator[str]:
    """The common slips that would give these very parameters."""
    alike = len(found) == 2 and found[0].given.shape == found[1].given.shape
    if alike and _swapped(*found):
        yield "the two parameters are swapped"
        return
    for d in found:
        word, power = _TEXTBOOK.get(d.family, {}).get(d.name, (d.name, 1))
        given, true = d.given[d.wrong] ** power, d.true[d.wrong] ** power
        if d.name in LOCATIONS or not given.size:
            continue
        guesses = {
            f"your {word} is twice what it should be": _same(given, 2 * true),
            f"your {word} is half what it should be": _same(given, true / 2),
        }
        if d.name == "scale" and d.given.ndim == 1:
            guesses |= {text: _same(d.given, d.true**k) for k, text in _OTHER_POWERS.items()}
        if d.name in ("cov", "scale", "shape") and d.given.ndim == 2:
            inverse = np.allclose(d.given @ d.true, np.eye(len(d.given)), atol=2e-3)
            guesses[f"you passed the inverse of the {word} matrix"] = inverse
        yield from (text for text, holds in guesses.items() if holds and not _same(given, true))
        if np.allclose(given, true + 1, rtol=0, atol=1e-5):
            jacobian = ", or the Jacobian of a transform left in" * (
                d.family in ("beta", "gamma", "dirichlet")
            )
            yield f"{word} is one too large: a miscount{jacobian}"
        if np.allclose(given, true - 1, rtol=0, atol=1e-5):
            yield f"{word} is one too small: a miscount, or an exponent read as the parameter"


def _swapped(a: Difference, b: Difference) -> bool:
    return _same(a.given, b.true) and _same(b.given, a.true) and not _same(a.given, a.true)


def miscounted_factor(found: Ratio, name: str) -> str | None:
    """Whether the claim is the model's density with one factor left out, or counted twice."""
    gap = (found.true - found.claimed)[found.bulk]
    if len(np.unique(gap)) < 3 or np.ptp(gap) < 10 * found.noise:
        return None
    for factor, values in found.factors.items():
        which = "the prior" if factor == name else f"the factor of {factor}"
        for sign, how in ((1, "was left out"), (-1, "was counted twice")):
            if factor and np.ptp(gap - sign * values[found.bulk]) < 1e-4 * np.ptp(gap):
                return f"{which} {how}"
    return None
