"""Claims for `check` that the brute force knows to be right, or to be wrong."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from .judging import LEVELS

EXACTLY = 1e-11  # `check` tells apart whatever floating point can, so a right claim must be this close
PLAINLY = 0.03  # a claim that misplaces this much probability is wrong
MOST_VALUES = 400  # in a table of probabilities


@dataclass
class Claim:
    name: str
    law: object | Callable
    right: bool
    text: str  # as source code where it can be, and otherwise in words


def table(values, chances):
    return stats.rv_discrete(values=(values, chances))


def discrete_marginal(name, truth, right):
    values = truth.element(name, 0).astype(int)
    atoms, which = np.unique(values, return_inverse=True)
    chances = np.bincount(which.ravel(), truth.weights.ravel()) / len(values)
    atoms, chances = atoms[chances > 1e-18], chances[chances > 1e-18]
    if len(atoms) > MOST_VALUES or (right and not truth.enumerated):
        return None
    if not right:
        # The likeliest value, or the one beside it, takes a fifth of all the mass.
        target = atoms[chances.argmax()] + (chances.max() > 0.6)
        atoms, which = np.unique([*atoms, target], return_inverse=True)
        chances = np.bincount(which, [*0.8 * chances, 0.2])
    text = f"stats.rv_discrete(values=({atoms.tolist()}, {chances.tolist()}))"
    return Claim(name, table(atoms, chances), right, text)


def matched_laws(mean, variance):
    """The source of each conjugate family's member with these moments."""
    yield f"stats.norm({mean}, {variance**0.5})"
    if mean > 0:
        ratio = mean**2 / variance
        yield f"stats.gamma({ratio}, scale={variance / mean})"
        yield f"stats.invgamma({ratio + 2}, scale={mean * (ratio + 1)})"
    if variance < mean * (1 - mean):
        total = mean * (1 - mean) / variance - 1
        yield f"stats.beta({mean * total}, {(1 - mean) * total})"


def continuous_marginal(name, truth, right):
    """A family that has the posterior's first four moments is right; one with other quantiles is wrong."""
    values = truth.element(name, 0)
    mean, error = truth.mean(values)
    variance, _ = truth.mean((values - mean) ** 2)
    if not 0 < variance < np.inf:
        return None
    sd = np.sqrt(variance)
    shape = np.array([truth.mean(((values - mean) / sd) ** k)[0] for k in (3, 4)]) - [0, 3]
    points = truth.quantiles(values, LEVELS)
    chances, errors = np.transpose([truth.probability(values <= point) for point in points])
    shifted = f"stats.norm({points[2]}, {(points[2] - points[1]) / 3})"
    for text in [*matched_laws(float(mean), float(variance)), shifted]:
        law = eval(text)
        if right and error < EXACTLY * sd and np.allclose(law.stats("sk"), shape, rtol=0, atol=EXACTLY):
            return Claim(name, law, True, text)
        if not right and (abs(law.cdf(points) - chances) > PLAINLY + 6 * errors).any():
            return Claim(name, law, False, text)
    return None


def full_conditional(name, case):
    """A finite variable's probabilities given all the others."""
    support = np.array(case.structure.supports[name])
    density = case.family.natural_density

    def conditional(**given):
        points = {
            other: np.repeat([given[other]], len(support), axis=0) for other in density.names if other != name
        }
        factors, _ = density(points | {name: support}, case.data)
        factors = np.where(np.isnan(factors), -np.inf, factors)
        # A huge factor that does not involve the variable would swamp the digits of those that do.
        return table(support, special.softmax((factors - factors.max(axis=0)).sum(axis=1)))

    return Claim(name, conditional, True, f"full_conditional({name!r}, Case.of({case.seed})).law")


def claim_about(name, case, truth, right):
    supports = case.structure.supports
    if name not in supports:
        return continuous_marginal(name, truth, right)
    marginal = discrete_marginal(name, truth, right)
    if marginal is None and right and supports[name] is not None:
        return full_conditional(name, case)
    return marginal


def some_claim(case, truth):
    """A claim about a scalar variable: two times in three a right one, if any is known."""
    rng = np.random.default_rng([2, case.seed])
    scalars = [name for name in case.family.density.names if truth.values[name].ndim == 2]
    names = [scalars[i] for i in rng.permutation(len(scalars))]
    for right in [True, False] if rng.random() < 2 / 3 else [False]:
        for name in names:
            if claim := claim_about(name, case, truth, right):
                return claim
    return None
