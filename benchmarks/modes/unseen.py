"""Multimodal models that were written without sight of the search for modes.

Each weight comes from algebra, enumeration or a fine grid, on a density that is written here in NumPy.
"""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from family import Case, kind, log_normal, on_line
from scipy import special, stats


def ordered_by_bits(size):
    """Every vector of zeros and ones, and a function that gives a vector's place among them."""
    return np.array(list(itertools.product([0, 1], repeat=size))), lambda x: x @ 2 ** np.arange(size)[::-1]


@kind
def laboratories(rng, number):
    """Laboratories that disagree, each with Cauchy errors of its own width, in units far from one."""
    count = 2 + number % 4
    unit = 10.0 ** rng.integers(-4, 5)
    readings = (np.arange(count) + rng.uniform(-0.3, 0.3, count)) * 40 * unit + 1000 * unit
    widths = unit * 10 ** rng.uniform(-2, 0) * rng.uniform(1, 3, count)
    grid = np.unique(
        np.concatenate(
            [r + w * np.sinh(np.linspace(-14, 14, 20001)) for r, w in zip(readings, widths, strict=True)]
        )
    )
    log_density = log_normal(grid, 0, 3000 * unit) + stats.cauchy.logpdf(readings, grid[:, None], widths).sum(
        1
    )
    cuts = (readings[1:] + readings[:-1]) / 2
    weights = np.bincount(
        np.searchsorted(cuts, grid), special.softmax(log_density + np.log(np.gradient(grid)))
    )
    with pm.Model() as model:
        value = pm.Normal("value", 0, 3000 * unit)
        pm.Cauchy("y", value, widths, observed=readings)
    return Case(model, ("value",), lambda x: np.searchsorted(cuts, x), weights)


@kind
def ranges(rng, number):
    """A position from its distances to beacons that lie in one plane: it may be on either side of it."""
    size = [2, 2, 3, 3, 5, 10, 20, 50][number % 8]
    normal = stats.ortho_group.rvs(size, random_state=rng)[0]
    beacons = rng.normal(0, 10, (2 * size, size))
    beacons -= np.outer(beacons @ normal, normal)
    height = rng.uniform(8, 15)
    position = rng.normal(0, 3, size)
    position += (height - position @ normal) * normal
    noise = 0.01
    y = np.linalg.norm(beacons - position, axis=1) + rng.normal(0, noise, len(beacons))
    # The likelihood is the same at the two mirror images, so the prior alone weighs them.
    log_odds = rng.uniform(-2, 2)
    with pm.Model() as model:
        x = pm.Normal("x", normal * log_odds * 20**2 / (2 * height), 20, shape=size)
        pm.Normal("y", pt.sqrt(((beacons - x) ** 2).sum(axis=1)), noise, observed=y)
    return Case(model, ("x",), lambda x: (x @ normal > 0).astype(int), special.softmax([0, log_odds]))


@kind
def phase_wraps(rng, number):
    """A distance that is known only up to a whole number of wavelengths, beside a rough direct reading."""
    wavelength = 10 ** rng.uniform(-3, 1)
    distance = wavelength * rng.uniform(50, 500)
    rough_sd = wavelength * rng.uniform(0.6, 1.6)
    rough = distance + rough_sd * rng.normal()
    noise = 10 ** rng.uniform(-2.3, -1)
    angle = 2 * np.pi * distance / wavelength
    y = np.array([np.cos(angle), np.sin(angle)]) + rng.normal(0, noise, 2)
    with pm.Model() as model:
        d = pm.Exponential("d", 1 / (300 * wavelength))
        turn = 2 * np.pi * d / wavelength
        pm.Normal("phase", pt.stack([pt.cos(turn), pt.sin(turn)]), noise, observed=y)
        pm.Normal("rough", d, rough_sd, observed=rough)
    grid = rough + rough_sd * np.linspace(-7, 7, 400_001)
    turns = 2 * np.pi * grid / wavelength
    log_density = log_normal(y[0], np.cos(turns), noise) + log_normal(y[1], np.sin(turns), noise)
    log_density += log_normal(rough, grid, rough_sd) - grid / (300 * wavelength)
    # The valleys underflow, so the regions are cut half a wavelength from each peak.
    offset = np.arctan2(y[1], y[0]) / (2 * np.pi)
    first = np.round(grid[0] / wavelength - offset)
    last = np.round(grid[-1] / wavelength - offset)

    def region(d):
        return (np.clip(np.round(d / wavelength - offset), first, last) - first).astype(int)

    return Case(model, ("d",), region, np.bincount(region(grid), special.softmax(log_density)))


@kind
def cubic_calibration(rng, number):
    """An instrument whose response is a cubic, so that one reading has three causes, with offsets by day."""
    days = [1, 2, 5, 10, 20, 30, 40, 49][number % 8]
    roots = np.sort(rng.uniform(-1, 1, 3) + [-4, 0, 4]) * rng.uniform(0.5, 2)
    y = rng.normal(0, 0.3, days)
    centre = rng.normal(0, 2)
    with pm.Model() as model:
        x = pm.StudentT("x", nu=3, mu=centre, sigma=8)
        offsets = pm.Normal("offsets", 0, 0.2, shape=days)
        pm.Normal("y", (x - roots[0]) * (x - roots[1]) * (x - roots[2]) + offsets, 0.2, observed=y)
    grid = np.linspace(-12, 12, 1_000_001)
    response = np.prod(grid[:, None] - roots, axis=1)
    log_density = stats.t.logpdf(grid, 3, centre, 8) + log_normal(y.mean(), response, (0.08 / days) ** 0.5)
    cuts = (roots[1:] + roots[:-1]) / 2
    weights = np.bincount(np.searchsorted(cuts, grid), special.softmax(log_density))
    return Case(model, ("x",), lambda x: np.searchsorted(cuts, x), weights)


@kind
def signal_or_noise(rng, number):
    """Effects whose scale has a prior with two humps, a hundredfold apart; both keep some mass."""
    groups = [4, 8, 12, 16, 24, 32, 40, 49][number % 8]
    y = rng.normal(size=groups)
    y *= np.sqrt(1.45 / np.mean(y**2))
    humps = np.log([0.01, 1.0])
    grid = np.linspace(-8, 3, 20001)
    evidence = log_normal(y, 0, np.sqrt(1 + np.exp(2 * grid))[:, None]).sum(1)
    each = special.logsumexp(log_normal(grid, humps[:, None], 0.15) + evidence, axis=1)
    shares = special.softmax(np.array([0, rng.uniform(-1.5, 1.5)]) - each)
    with pm.Model() as model:
        log_scale = pm.NormalMixture("log_scale", shares, humps, 0.15)
        pm.Normal("y", pm.Normal("effects", 0, pt.exp(log_scale), shape=groups), 1, observed=y)
    prior = special.logsumexp(np.log(shares)[:, None] + log_normal(grid, humps[:, None], 0.15), axis=0)
    return on_line(model, "log_scale", grid, prior + evidence)


@kind
def rival_sets(rng, number):
    """Variable selection, where one predictor is nearly the sum of two others and of another three."""
    size = 6 + number % 4
    rows = 60
    X = rng.normal(size=(rows, size))
    X[:, 2] = X[:, 0] - X[:, 1] + 0.01 * rng.normal(size=rows)
    X[:, 5] = X[:, 0] - X[:, 3] - X[:, 4] + 0.01 * rng.normal(size=rows)
    y = 2 * X[:, 0] + rng.normal(0, 0.3, rows)
    chances = np.full(size, 0.5)
    chances[0] = 10 ** rng.uniform(-3, -2)
    chances[3:6] = 0.9
    with pm.Model() as model:
        chosen = pm.Bernoulli("chosen", chances)
        pm.Normal("y", X @ (chosen * pm.Normal("b", 0, 2, shape=size)), 0.3, observed=y)
    sets, _ = ordered_by_bits(size)
    log_masses = [
        stats.multivariate_normal(cov=4 * (X * s) @ X.T + 0.09 * np.eye(rows)).logpdf(y)
        + stats.bernoulli.logpmf(s, chances).sum()
        for s in sets
    ]

    def region(chosen):
        return np.where(chosen[:, 0] == 1, 0, np.where(chosen[:, 1] & chosen[:, 2], 1, 2))

    return Case(model, ("chosen",), region, np.bincount(region(sets), special.softmax(log_masses)))


@kind
def parity_checks(rng, number):
    """A noisy word of a linear code: the valid words differ in many bits at once."""
    message_bits = 2 + number % 2
    length = [7, 8, 10, 12, 15, 20, 30, 40][number % 8]
    parities = rng.integers(2, size=(length - message_bits, message_bits))
    messages, place = ordered_by_bits(message_bits)
    words = np.hstack([messages, messages @ parities.T % 2])
    noise = np.sqrt(length) / 2
    y = words[0] + rng.normal(0, noise, length)
    with pm.Model() as model:
        bits = pm.Bernoulli("bits", 0.5, shape=length, initval=words[0])
        valid = pt.eq(parities @ bits[:message_bits] % 2, bits[message_bits:]).all()
        pm.Potential("valid", pt.switch(valid, 0, -np.inf))
        pm.Normal("y", bits, noise, observed=y)
    weights = special.softmax(log_normal(y, words, noise).sum(1))
    return Case(model, ("bits",), lambda bits: place(bits[:, :message_bits]), weights)


@kind
def population_regimes(rng, number):
    """An unseen count whose rate is one of several, far apart, with detection to match."""
    regimes = 2 + number % 4
    rates = 8 * np.cumprod(rng.uniform(3, 7, regimes))
    detection = rng.uniform(4, 7, regimes) / rates
    shares = rng.dirichlet(np.full(regimes, 3))
    sites = [1, 1, 2, 3, 5, 8, 12, 20][number % 8]
    y = rng.poisson(5.5, sites)
    # A thinned Poisson count is Poisson. The prior makes up for most of the difference in fit.
    evidence = stats.poisson.logpmf(y[:, None], rates * detection).sum(0)
    shares = special.softmax(np.log(shares) - 0.8 * evidence)
    with pm.Model() as model:
        regime = pm.Categorical("regime", shares)
        counts = pm.Poisson("counts", pt.as_tensor(rates)[regime], shape=sites)
        pm.Binomial("y", counts, pt.as_tensor(detection)[regime], observed=y)
    return Case(model, ("regime",), lambda regime: regime, special.softmax(np.log(shares) + evidence))
