"""A seeded family of multimodal models whose weights are known without the code under test.

Each kind is a function of a random generator. The weights come from algebra, from enumeration, or from a
fine grid over a density that is written here in NumPy.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import signal, special, stats

PER_KIND = 8


@dataclass(frozen=True)
class Case:
    """`region` takes draws of `variables`, each shaped (draw, ...), and numbers them like `weights`."""

    model: pm.Model
    variables: tuple[str, ...]
    region: Callable[..., np.ndarray]
    weights: np.ndarray


KINDS = {}


def kind(build):
    KINDS[build.__name__] = build
    return build


def case(name):
    """The model with a name such as "frequency-3"."""
    kind_name, number = name.split("-")
    return KINDS[kind_name](np.random.default_rng([int(number), *kind_name.encode()]), int(number))


def names(first=0):
    return [f"{name}-{number}" for name in KINDS for number in range(first, first + PER_KIND)]


def on_line(model, variable, grid, log_density):
    """A case whose regions lie between the valleys of one variable's marginal density."""
    chances = special.softmax(log_density)
    peaks = signal.find_peaks(chances, height=chances.max() * 1e-6, prominence=chances.max() * 1e-6)[0]
    cuts = [grid[a + chances[a:b].argmin()] for a, b in itertools.pairwise(peaks)]
    weights = np.bincount(np.searchsorted(cuts, grid), chances)
    return Case(model, (variable,), lambda x: np.searchsorted(cuts, x), weights)


def log_normal(x, mean, sd):
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd)


def normal_components(model, weights, means, sds):
    """A case whose posterior is a mixture of separate normals in `x`, with independent elements."""

    def region(x):
        return (np.log(weights) + log_normal(x[:, None], means, sds).sum(-1)).argmax(1)

    return Case(model, ("x",), region, weights)


@kind
def peaks(rng, number):
    """Up to ten peaks in up to 50 dimensions, with widths that differ a hundredfold, under a wide prior."""
    dimension = [1, 2, 3, 5, 10, 20, 35, 50][number % 8]
    count = rng.integers(2, 11)
    centres = rng.normal(0, 10, (count, dimension))
    centres[:, 0] = rng.permutation(np.linspace(-40, 40, count)) + rng.uniform(-1, 1, count)
    sds = rng.permutation(np.geomspace(0.01, 1, count))[:, None] * np.ones(dimension)
    weights = rng.dirichlet(np.full(count, 2.0))
    log_heights = np.log(weights) - log_normal(centres, 0, np.hypot(30, sds)).sum(1)
    with pm.Model() as model:
        x = pm.Normal("x", 0, 30, shape=dimension)
        pm.Potential("peaks", pt.logsumexp(log_heights + pm.logp(pm.Normal.dist(centres, sds), x).sum(1)))
    shrinkage = 30**2 / (30**2 + sds**2)
    return normal_components(model, weights, centres * shrinkage, sds * np.sqrt(shrinkage))


@kind
def mixture_prior(rng, number):
    """A vector with a mixture of correlated normals as its prior, seen once through noise."""
    dimension = [2, 3, 4, 6, 8, 12, 16, 24][number % 8]
    count = rng.integers(2, 6)
    centres = rng.normal(0, 5 / np.sqrt(dimension), (count, dimension))
    centres[:, 0] = np.linspace(-6, 6, count)
    roots = rng.normal(0, 1 / np.sqrt(dimension), (count, dimension, dimension))
    covariances = (roots @ roots.mT + 0.1 * np.eye(dimension)) * rng.choice([0.02, 0.3], (count, 1, 1)) ** 2
    y = rng.normal(0, 2, dimension)
    with pm.Model() as model:
        parts = [pm.MvNormal.dist(mean, cov) for mean, cov in zip(centres, covariances, strict=True)]
        pm.Normal("y", pm.Mixture("x", np.full(count, 1 / count), parts), 5, observed=y)
    noise = 25 * np.eye(dimension)
    evidence = [
        stats.multivariate_normal(m, c + noise).logpdf(y) for m, c in zip(centres, covariances, strict=True)
    ]
    return Case(
        model, ("x",), lambda x: np.abs(x[:, :1] - centres[:, 0]).argmin(1), special.softmax(evidence)
    )


@kind
def outliers(rng, number):
    """Clusters of data, of which any one may be the signal and the rest outliers."""
    places = rng.permutation(np.linspace(-60, 60, 7))[: rng.integers(2, 5)] + rng.normal(0, 2)
    sd = rng.choice([0.05, 0.3, 1])
    y = (places[:, None] + sd * standardised(rng.normal(size=(len(places), 6)))).ravel()
    with pm.Model() as model:
        t = pm.Normal("t", 0, 50)
        pm.Mixture("y", [0.6, 0.4], [pm.Normal.dist(t, sd), pm.Normal.dist(0, 150)], observed=y)
    grid = np.linspace(-100, 100, 80_001)
    rows = np.logaddexp(np.log(0.6) + log_normal(y, grid[:, None], sd), np.log(0.4) + log_normal(y, 0, 150))
    return on_line(model, "t", grid, rows.sum(1) + log_normal(grid, 0, 50))


def standardised(values):
    return (values - values.mean(-1, keepdims=True)) / values.std(-1, keepdims=True)


@kind
def two_regressions(rng, number):
    """Half of the rows follow one plane and half another, far off; the model calls one half outliers."""
    dimension = [2, 2, 3, 4, 5, 6, 8, 10][number % 8]
    rows = 6 * dimension
    X = np.column_stack([np.ones(rows), rng.normal(size=(rows, dimension - 1))])
    slopes = rng.normal(0, 1, dimension - 1)
    noise = rng.normal(0, 0.5, rows)
    halves = [X @ [level, *slopes] + noise for level in (rng.uniform(-30, -15), rng.uniform(15, 30))]
    with pm.Model() as model:
        mean = np.vstack([X, X]) @ pm.Normal("b", 0, 20, shape=dimension)
        parts = [pm.Normal.dist(mean, 0.5), pm.Normal.dist(0, 1000)]
        pm.Mixture("y", [0.5, 0.5], parts, observed=np.concatenate(halves))
    # A row is hardly ever taken for an outlier in its own half, and that chance is the same in both.
    law = stats.multivariate_normal(cov=400 * X @ X.T + 0.25 * np.eye(rows))
    evidence = [law.logpdf(own) + log_normal(other, 0, 1000).sum() for own, other in (halves, halves[::-1])]
    return Case(model, ("b",), lambda b: (b[:, 0] > 0).astype(int), special.softmax(evidence))


@kind
def heavy_tails(rng, number):
    """A Cauchy location with data in distant pairs, and other effects that are added to it."""
    y = (rng.uniform(-5, 5, (3, 1)) + [[-300], [20], [330]] + rng.normal(0, 0.3, (3, 3))).ravel()
    others = [0, 1, 2, 4, 8, 12, 20, 30][number % 8]
    with pm.Model() as model:
        t = pm.Normal("t", 0, 400)
        pm.Cauchy("y", t, 0.5, observed=y)
        if others:  # they have no data, so the marginal of t stays as it is
            pm.StudentT("u", nu=5, mu=t, sigma=1, shape=others)
    grid = np.linspace(-500, 500, 100_001)
    log_density = -np.log1p(((y - grid[:, None]) / 0.5) ** 2).sum(1) + log_normal(grid, 0, 400)
    cuts = [-140, 170]
    weights = np.bincount(np.searchsorted(cuts, grid), special.softmax(log_density))
    return Case(model, ("t",), lambda t: np.searchsorted(cuts, t), weights)


@kind
def prior_conflict(rng, number):
    """Either the mean is far out in its prior, or the noise is large."""
    rows = rng.integers(8, 30)
    y = 0.05 * standardised(rng.normal(size=rows))
    grid = np.linspace(-10, 30, 16_001)

    def log_density(level):  # with an inverse gamma variance integrated out
        squares = ((y + level - grid[:, None]) ** 2).sum(1)
        return log_normal(grid, 0, 1) - (1 + rows / 2) * np.log(0.01 + squares / 2)

    levels = np.linspace(7, 22, 61)
    shares = [special.softmax(log_density(level))[grid > 0.8 * level].sum() for level in levels]
    level = np.interp(-rng.uniform(-1.5, 1.5), -special.logit(np.clip(shares, 1e-12, 1 - 1e-12)), levels)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), pt.sqrt(pm.InverseGamma("variance", 1, 0.01)), observed=y + level)
    return on_line(model, "mu", grid, log_density(level))


@kind
def signs(rng, number):
    """Up to three elements are seen only through their squares, and their priors lean to one side."""
    dimension = [1, 2, 3, 5, 10, 20, 30, 50][number % 8]
    squared = min(dimension, 3)
    means = rng.uniform(-0.6, 0.6, dimension)
    y = rng.uniform(4, 16, squared)
    with pm.Model() as model:
        x = pm.Normal("x", means, 2, shape=dimension)
        pm.Normal("y", x[:squared] ** 2, 0.3, observed=y)
        if dimension > squared:
            pm.Poisson("counts", pt.exp(x[squared:]), observed=rng.poisson(5, dimension - squared))
    grid = np.linspace(-6, 6, 24_000)[:, None]
    chances = special.softmax(log_normal(grid, means[:squared], 2) + log_normal(y, grid**2, 0.3), axis=0)
    positive = chances[grid[:, 0] > 0].sum(0)
    patterns = np.array(list(itertools.product((0, 1), repeat=squared)))
    weights = np.where(patterns, positive, 1 - positive).prod(1)
    return Case(model, ("x",), lambda x: (x[:, :squared] > 0) @ 2 ** np.arange(squared)[::-1], weights)


@kind
def swapped_rates(rng, number):
    """Absorption and elimination can trade places; only their priors differ."""
    times = np.linspace(0.25, 12, 16)
    centres = np.log([0.6, 0.4]) + rng.normal(0, 0.15, 2)

    def curve(first, second, exp):
        return (exp(-second * times) - exp(-first * times)) / (first - second)

    y = 10 * curve(rng.uniform(1.2, 2), rng.uniform(0.1, 0.2), np.exp) + rng.normal(0, 0.1, 16)
    with pm.Model() as model:
        rates = pm.LogNormal("rates", centres, 1)
        pm.Normal("y", pm.Normal("dose", 10, 5) * curve(rates[0], rates[1], pt.exp), 0.1, observed=y)
    first, second = np.meshgrid(np.linspace(-3, 1.5, 700), np.linspace(-3.001, 1.5007, 701))
    shape = curve(np.exp(first)[..., None], np.exp(second)[..., None], np.exp)
    log_density = linear_evidence(shape[..., None], y - 10 * shape, 5, 0.1)
    chances = special.softmax(
        log_density + log_normal(first, centres[0], 1) + log_normal(second, centres[1], 1)
    )
    weights = np.bincount((first > second).ravel(), chances.ravel())
    return Case(model, ("rates",), lambda rates: (rates[:, 0] > rates[:, 1]).astype(int), weights)


def linear_evidence(X, y, prior_sd, noise_sd):
    """log p(y), up to a constant, for y = X b + noise with independent normal b; X may be a stack."""
    precision = X.mT @ X / noise_sd**2 + np.eye(X.shape[-1]) / prior_sd**2
    shift = np.vecmat(y, X) / noise_sd**2
    fitted = np.vecdot(shift, np.linalg.solve(precision, shift[..., None])[..., 0])
    log_determinant = np.linalg.slogdet(precision * prior_sd**2)[1]
    return (fitted - np.vecdot(y, y) / noise_sd**2 - log_determinant) / 2


@kind
def frequency(rng, number):
    """A sinusoid seen at nearly regular times, so that it has aliases. Odd numbers spell it with a phase."""
    times = np.arange(rng.integers(20, 60)) + 0.0
    times += rng.normal(0, 0.008, len(times))
    y = 1.5 * np.sin(rng.uniform(0.6, 2.5) * times + rng.uniform(0, 6)) + rng.normal(0, 0.7, len(times))
    with pm.Model() as model:
        omega = pm.Uniform("omega", 0.1, 15)
        if number % 2:  # the same prior, in polar coordinates
            amplitude = pm.Weibull("amplitude", 2, 2 * np.sqrt(2))
            mean = amplitude * pt.sin(omega * times + pm.Uniform("phase", -np.pi, np.pi))
        else:
            mean = pm.Normal("a", 0, 2) * pt.sin(omega * times) + pm.Normal("b", 0, 2) * pt.cos(omega * times)
        pm.Normal("y", mean, 0.7, observed=y)
    grid = np.linspace(0.1, 15, 30_001)
    angles = grid[:, None] * times
    return on_line(
        model, "omega", grid, linear_evidence(np.stack([np.sin(angles), np.cos(angles)], -1), y, 2, 0.7)
    )


@kind
def narrow_peak(rng, number):
    """A spectral line at an unknown place, among several of like strength; each basin is about 1% wide."""
    channels = np.linspace(0, 1000, 400)
    places = rng.choice(np.arange(50, 1000, 100), rng.integers(2, 5), replace=False) + rng.uniform(-20, 20)
    y = rng.normal(0, 0.05, 400) + 2.5 * np.exp(-(((channels - places[:, None]) / 3) ** 2) / 2).sum(0)
    terms = [0, 1, 2, 3][number % 4]
    basis = np.cos(np.pi * channels[:, None] / 1000 * np.arange(terms))
    with pm.Model() as model:
        line = pt.exp(-(((channels - pm.Uniform("place", 0, 1000)) / 3) ** 2) / 2)
        background = basis @ pm.Normal("background", 0, 3, shape=terms) if terms else 0
        pm.Normal("y", pm.Normal("height", 0, 3) * line + background, 0.5, observed=y)
    grid = np.linspace(0, 1000, 5001)
    lines = np.exp(-(((channels - grid[:, None]) / 3) ** 2) / 2)[..., None]
    X = np.concatenate([lines, np.broadcast_to(basis, (len(grid), *basis.shape))], axis=-1)
    return on_line(model, "place", grid, linear_evidence(X, y, 3, 0.5))


@kind
def gaps(rng, number):
    """A regression whose first coefficient may not lie near zero."""
    dimension = [1, 1, 2, 3, 5, 10, 20, 40][number % 8]
    X = rng.normal(size=(dimension + 5, dimension))
    y = rng.normal(0, 2, dimension + 5)
    covariance = np.linalg.inv(X.T @ X / 4 + np.eye(dimension))
    law = stats.norm((covariance @ X.T @ y / 4)[0], np.sqrt(covariance[0, 0]))
    low, high = law.ppf(rng.uniform(1e-3, 1e-2)), law.isf(rng.uniform(1e-3, 1e-2))
    with pm.Model() as model:
        b = pm.Normal("b", shape=dimension, initval=np.full(dimension, high + 0.1))
        pm.Potential("gap", pt.switch((b[0] > low) & (b[0] < high), -np.inf, 0))
        pm.Normal("y", X @ b, 2, observed=y)
    weights = np.array([law.cdf(low), law.sf(high)])
    return Case(model, ("b",), lambda b: (b[:, 0] >= high).astype(int), weights / weights.sum())


@kind
def selection(rng, number):
    """Either of two nearly equal predictors explains the data. Three spellings of spike and slab."""
    count = [4, 6, 8, 10, 12, 5, 7, 9][number % 8]
    X = rng.normal(size=(80, count))
    X[:, 1] = X[:, 0] + rng.normal(0, 0.03, 80)
    y = 3 * X[:, 0] + X[:, 2] + rng.normal(size=80)
    spike = 0.0 if number % 3 == 0 else 0.005
    with pm.Model() as model:
        if number % 3 == 0:
            b = pm.Deterministic(
                "b", pm.Bernoulli("z", 0.2, shape=count) * pm.Normal("raw", 0, 5, shape=count)
            )
        elif number % 3 == 1:
            b = pm.Normal("b", 0, pt.switch(pm.Bernoulli("z", 0.2, shape=count), 5, spike))
        else:
            b = pm.NormalMixture("b", [0.8, 0.2], 0, [spike, 5], shape=count)
        pm.Normal("y", X @ b, 1, observed=y)
    subsets = np.array(list(itertools.product((0, 1), repeat=count)))
    evidence = linear_evidence(X * np.where(subsets, 5, spike)[:, None], y, 1, 1)
    chances = special.softmax(evidence + stats.bernoulli(0.2).logpmf(subsets).sum(1))
    # A coefficient from the slab is this small in under 1% of draws.
    return Case(
        model,
        ("b",),
        lambda b: (np.abs(b[:, :2]) > 0.025) @ [1, 2],
        np.bincount(subsets[:, :2] @ [1, 2], chances),
    )


@kind
def fixed_margins(rng, number):
    """A table of counts whose row and column totals are known."""
    rows, columns = [(2, 2), (2, 3), (3, 3), (2, 4)][number % 4]
    rates = rng.uniform(1, 6, (rows, columns))
    start = rng.poisson(3, (rows, columns)) + 1
    with pm.Model() as model:
        k = pm.Poisson("k", rates, initval=start)
        fits = pt.eq(k.sum(0), start.sum(0)).all() & pt.eq(k.sum(1), start.sum(1)).all()
        pm.Potential("margins", pt.switch(fits, 0, -np.inf))
    free = np.array(list(itertools.product(range(start.sum(0).max() + 1), repeat=(rows - 1) * (columns - 1))))
    tables = free.reshape(-1, rows - 1, columns - 1)
    tables = np.concatenate([tables, start.sum(1)[:-1, None] - tables.sum(2, keepdims=True)], axis=2)
    tables = np.concatenate([tables, start.sum(0) - tables.sum(1, keepdims=True)], axis=1)
    chances = special.softmax(stats.poisson.logpmf(tables, rates).sum((1, 2)))
    return Case(model, ("k",), lambda k: k[:, 0, 0].astype(int), np.bincount(tables[:, 0, 0], chances))


@kind
def count_regimes(rng, number):
    """A switch sets the rate of an unseen count, of which a few are reported."""
    rates = np.array([rng.uniform(2, 6), rng.uniform(100, 400)])
    chance = rng.uniform(0.05, 0.5)
    with pm.Model() as model:
        z = pm.Bernoulli("z", chance)
        pm.Binomial("y", pm.Poisson("n", pt.switch(z, rates[1], rates[0])), 0.01, observed=1)
    weights = [1 - chance, chance] * stats.poisson.pmf(1, 0.01 * rates)
    return Case(model, ("z",), lambda z: z.astype(int), weights / weights.sum())


@kind
def mixture_fits(rng, number):
    """Two exchangeable components for three clusters, of which the middle one joins either side."""
    y = (
        np.array([[-4], [rng.uniform(-0.01, 0.01)], [4]]) + 0.3 * standardised(rng.normal(size=(3, 20)))
    ).ravel()
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 10, shape=2)
        if number % 2:
            pm.Normal("y", mu[pm.Categorical("z", [0.5, 0.5], shape=60)], 1, observed=y)
        else:
            pm.NormalMixture("y", [0.5, 0.5], mu, 1, observed=y)

    def region(mu):
        return 2 * (mu[:, 0] > mu[:, 1]) + (mu.sum(1) > 0)

    grid = np.linspace(-6, 6, 300)
    pairs = np.array(list(itertools.product(grid, grid + 1e-3)))
    rows = special.logsumexp(log_normal(y[:, None, None], pairs, 1), axis=-1)
    chances = special.softmax(rows.sum(0) + log_normal(pairs, 0, 10).sum(1))
    return Case(model, ("mu",), region, np.bincount(region(pairs), chances))
