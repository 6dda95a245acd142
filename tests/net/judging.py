"""Hold an answer against the brute force. Each function yields a sentence for each difference."""

import re

import numpy as np

from .brute_force import Unreliable

STANDARD_ERRORS = 6  # a true answer lies further off about once in 500 tests, and is then judged again
QUADRATURE_ERROR = 5e-4  # `exact` promises 1e-4 standard deviations, as an estimate
ROUNDING = 1e-7  # PyMC's own density loses digits to large log-gamma terms
LAST_DIGITS = 1e-11
BESIDE = 1e-11  # relative; beyond rounding, and yet with no continuous mass in between
LEVELS = [0.04, 0.45, 0.9]
# With any of these a moment may truly be infinite, which no finite set of points can tell.
HEAVY_TAILS = re.compile(r"Cauchy|StudentT|InverseGamma|Pareto|Flat|Geometric|exp\(|\*\* -|1 / v|1 / \(")


def elements(truth, names):
    """The name, flat index and values of the first and last element of each variable."""
    for name in names:
        size = truth.values[name][0, 0].size
        for index in sorted({0, size - 1}):
            values = truth.element(name, index)
            if np.isfinite(values).all():
                yield name, index, values


def thresholds(truth, values):
    """Quantiles. Where one is an atom, the points on each side of it."""
    points = []
    for point in np.unique(truth.quantiles(values, LEVELS)):
        nudge = BESIDE * abs(point) + 1e-100
        if np.count_nonzero(values == point) > 1 or truth.enumerated:
            points.append(point - nudge)
        # Only whole numbers are sure to be computed to the last bit on both sides.
        points.append(point if point == np.round(point) else point + nudge)
    return np.array(points)


def differs(what, got, expected, slack):
    estimate, error = expected
    if not np.isfinite(estimate):
        raise Unreliable(f"{what} overflows")
    if not abs(got - estimate) <= STANDARD_ERRORS * error + slack:
        yield f"{what} is {got:.9g}; brute force gives {estimate:.9g} ± {error:.1g}"


def moment_faults(marginal, label, values, truth, tolerance):
    extent = np.ptp(values[truth.weights > 0])
    if extent == 0:  # the brute force has dropped the states of negligible mass that would give it a spread
        return
    mean = truth.mean(values)
    variance = truth.mean((values - mean[0]) ** 2)
    rounding = LAST_DIGITS * (abs(mean[0]) + extent)
    slack = tolerance * np.sqrt(variance[0]) + rounding
    yield from differs(f"the mean of {label}", marginal.mean(), mean, slack)
    slack = 4 * tolerance * variance[0] + rounding * (extent + rounding)
    yield from differs(f"the variance of {label}", marginal.var(), variance, slack)


def probability_faults(marginal, label, values, truth, tolerance):
    points = thresholds(truth, values)
    for point, below, above in zip(points, marginal.cdf(points), marginal.sf(points), strict=True):
        chance, error = truth.probability(values <= point)
        yield from differs(f"cdf({point:.12g}) of {label}", below, (chance, error), tolerance)
        yield from differs(f"sf({point:.12g}) of {label}", above, (1 - chance, error), tolerance)


def posterior_faults(posterior, marginals, truth, source):
    """Of the evidence, and of the moments and probabilities of these marginals."""
    tolerance = ROUNDING if truth.enumerated and posterior.method != "quadrature" else QUADRATURE_ERROR
    if "Flat(" not in source:
        evidence = truth.log_evidence()
        slack = tolerance + ROUNDING * abs(evidence[0])
        yield from differs("the log evidence", posterior.log_evidence, evidence, slack)
    heavy_tails = bool(HEAVY_TAILS.search(source))
    for name, index, values in elements(truth, marginals):
        if 0 < np.ptp(values) <= LAST_DIGITS * np.abs(values).min():
            continue  # a constant but for rounding, such as the sum of a simplex
        marginal, label = marginals[name], name
        if marginal.shape:
            marginal, label = marginal[np.unravel_index(index, marginal.shape)], f"{name}[{index}]"
        if np.isfinite(marginal.var()) or not heavy_tails:
            yield from moment_faults(marginal, label, values, truth, tolerance)
        yield from probability_faults(marginal, label, values, truth, tolerance)


def draw_faults(draws, truth, standard_errors, batches=20):
    """Of the share of draws, shaped (chain, draw, ...), below each threshold; errors are by batch means."""
    for name, index, values in elements(truth, draws):
        series = draws[name].reshape(*draws[name].shape[:2], -1)[..., index]
        for point in thresholds(truth, values):
            chance, error = truth.probability(values <= point)
            below = series <= point
            means = below.reshape(batches, -1).mean(axis=1)
            # The last term keeps the normal approximation safe where few draws are expected.
            independent = max(chance * (1 - chance), 0) / below.size + 4 / below.size**2
            spread = np.sqrt(max(means.var(ddof=1) / batches, independent) + error**2)
            if not abs(below.mean() - chance) <= standard_errors * spread:
                yield (
                    f"{below.mean():.4f} ± {spread:.1g} of the draws of {name}[{index}] "
                    f"are at most {point:.12g}; brute force gives {chance:.4f}"
                )
