"""Log-densities of the common distributions, written so that their sufficient statistics show.

Keys and parameters follow PyTensor's operations, where a gamma takes its scale. Any other distribution
is read from PyMC's own density, which is as right but slower to read and may hide a conjugacy.
"""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import stats

from bayes_pp.expr.matrices import from_cholesky, inverse, log_determinant
from bayes_pp.expr.operations import LOG_ROOT_TWO_PI
from bayes_pp.expr.tensors import Array, Tensor, apply, gate, lgamma, log, log1p, look_up, require, tensor

from .normals import by_covariance

type Space = Literal["real", "integer", "simplex", "definite", "manifold"]
INF = math.inf


@dataclass(frozen=True)
class Law:
    """A named distribution. Each callable takes the parameters in the order of `domains`.

    Attributes:
        density: the log-density of a value, which comes before the parameters.
        domains: what each parameter may be, as a key of `validate.DOMAINS`.
        support: the lower and the upper bound of a value.
        space: how the elements of one value are constrained jointly, if they are.
        event_ndim: how many axes one value has.
        parameter_ndims: how many axes each parameter has for one value.
        proper: whether the density integrates to one.
        scipy: makes SciPy's frozen distribution, if there is one. It broadcasts if `event_ndim` is 0.
    """

    density: Callable[..., Tensor]
    domains: dict[str, str]
    support: Callable[..., tuple[Array, Array]]
    space: Space | None
    event_ndim: int
    parameter_ndims: tuple[int, ...]
    proper: bool
    scipy: Callable[..., Any] | None


LAWS: dict[str, Law] = {}


def law(
    *domains: str,
    support: Any = (-INF, INF),
    space: Space | None = None,
    event_ndim: int = 0,
    parameter_ndims: tuple[int, ...] | None = None,
    proper: bool = True,
    scipy: Callable[..., Any] | None = None,
) -> Callable[[Callable[..., Tensor]], None]:
    """Enter a log-density in `LAWS`, under its own name."""

    def register(density: Callable[..., Tensor]) -> None:
        names = list(inspect.signature(density).parameters)[1:]
        LAWS[density.__name__] = Law(
            density=density,
            domains=dict(zip(names, domains, strict=True)),
            support=support if callable(support) else lambda *_: support,
            space=space,
            event_ndim=event_ndim,
            parameter_ndims=parameter_ndims or (0,) * len(names),
            proper=proper,
            scipy=scipy,
        )

    return register


def _whole_numbers(n: Any) -> np.ndarray:
    """SciPy draws only from a number of trials that has an integer type."""
    return np.asarray(n).astype(np.int64)


def _log_choose(n: Tensor, k: Tensor) -> Tensor:
    return lgamma(n + 1) - (lgamma(k + 1) + lgamma(n - k + 1))


def _rising(a: Array, n: Array) -> Tensor:
    return apply("log_rising", a, n)


@law(proper=False)
def flat(x: Tensor) -> Tensor:
    return tensor(0.0)


@law(support=(0, INF), proper=False)
def half_flat(x: Tensor) -> Tensor:
    return tensor(0.0)


@law(
    "real",
    "real",
    support=lambda lower, upper: (lower, upper),
    scipy=lambda lower, upper: stats.uniform(lower, upper - lower),
)
def uniform(x: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    return -log(upper - lower)


def _gaussian(x: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    return -0.5 * (x - mu) ** 2 / sigma**2 - log(sigma) - LOG_ROOT_TWO_PI


@law("real", "positive", scipy=stats.norm)
def normal(x: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    return _gaussian(x, mu, sigma)


@law("real", "positive", support=lambda mu, _: (mu, INF), scipy=stats.halfnorm)
def halfnormal(x: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    return _gaussian(x, mu, sigma) + math.log(2)


@law("real", "positive", support=(0, INF), scipy=lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)))
def lognormal(x: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    return _gaussian(log(x), mu, sigma) - log(x)


@law("positive", "real", "positive", scipy=stats.t)
def t(x: Tensor, nu: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    spread = log1p(((x - mu) / sigma) ** 2 / nu)
    return _rising(nu / 2, 0.5) - 0.5 * log(nu * math.pi) - log(sigma) - (nu + 1) / 2 * spread


@law("real", "positive", scipy=stats.cauchy)
def cauchy(x: Tensor, location: Tensor, scale: Tensor) -> Tensor:
    return -log(math.pi * scale) - log1p(((x - location) / scale) ** 2)


@law("positive", support=(0, INF), scipy=lambda scale: stats.halfcauchy(scale=scale))
def halfcauchy(x: Tensor, scale: Tensor) -> Tensor:
    return -log(math.pi / 2 * scale) - log1p((x / scale) ** 2)


@law("real", "positive", scipy=stats.laplace)
def laplace(x: Tensor, mu: Tensor, scale: Tensor) -> Tensor:
    return -log(2 * scale) - apply("abs", x - mu) / scale


@law("positive", support=(0, INF), scipy=lambda scale: stats.expon(scale=scale))
def exponential(x: Tensor, scale: Tensor) -> Tensor:
    return -log(scale) - x / scale


def _power_of(x: Tensor, a: Tensor) -> Tensor:
    """log x^(a − 1). For a latent x the two parts stay apart, since a − 1 + 1 loses a tiny a."""
    return gate(a - 1, log(x)) if x.constant is not None else -log(x) + apply("gate", a, log(x))


@law("positive", "positive", support=(0, INF), scipy=lambda shape, scale: stats.gamma(shape, scale=scale))
def gamma(x: Tensor, shape: Tensor, scale: Tensor) -> Tensor:
    return _power_of(x, shape) - x / scale - shape * log(scale) - lgamma(shape)


@law("positive", "positive", support=(0, INF), scipy=lambda shape, scale: stats.invgamma(shape, scale=scale))
def invgamma(x: Tensor, shape: Tensor, scale: Tensor) -> Tensor:
    return _power_of(x, -shape) - scale / x + shape * log(scale) - lgamma(shape)


@law(
    "positive",
    "positive",
    support=lambda _, minimum: (minimum, INF),
    scipy=lambda shape, minimum: stats.pareto(shape, scale=minimum),
)
def pareto(x: Tensor, shape: Tensor, minimum: Tensor) -> Tensor:
    return _power_of(x, -shape) + log(shape) + shape * log(minimum)


@law("positive", "positive", support=(0, 1), scipy=stats.beta)
def beta(x: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
    return _power_of(x, alpha) + _power_of(1 - x, beta) + _rising(alpha, beta) - lgamma(beta)


@law("probability", support=(0, 1), scipy=stats.bernoulli)
def bernoulli(x: Tensor, p: Tensor) -> Tensor:
    return gate(x, log(p)) + gate(1 - x, log1p(-p))


@law(
    "count", "probability", support=lambda n, _: (0, n), scipy=lambda n, p: stats.binom(_whole_numbers(n), p)
)
def binomial(x: Tensor, n: Tensor, p: Tensor) -> Tensor:
    return _log_choose(n, x) + gate(x, log(p)) + gate(n - x, log1p(-p))


@law(
    "count",
    "positive",
    "positive",
    support=lambda n, *_: (0, n),
    scipy=lambda n, alpha, beta: stats.betabinom(_whole_numbers(n), alpha, beta),
)
def beta_binomial(x: Tensor, n: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
    return _log_choose(n, x) + _rising(alpha, x) + _rising(beta, n - x) - _rising(alpha + beta, n)


@law("probability", support=(1, INF), scipy=stats.geom)
def geometric(x: Tensor, p: Tensor) -> Tensor:
    return log(p) + gate(x - 1, log1p(-p))


@law("positive", "probability", support=(0, INF), scipy=stats.nbinom)
def negative_binomial(x: Tensor, n: Tensor, p: Tensor) -> Tensor:
    return _rising(n, x) - lgamma(x + 1) + gate(n, log(p)) + gate(x, log1p(-p))


@law("non-negative", support=(0, INF), scipy=stats.poisson)
def poisson(x: Tensor, mu: Tensor) -> Tensor:
    return gate(x, log(mu)) - mu - lgamma(x + 1)


@law(
    "real",
    "real",
    support=lambda lower, upper: (lower, upper),
    scipy=lambda lower, upper: stats.randint(_whole_numbers(lower), _whole_numbers(upper) + 1),
)
def discrete_uniform(x: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    return -log(upper - lower + 1)


@law("probabilities", support=lambda p: (0, p.shape[-1] - 1), parameter_ndims=(1,))
def categorical(x: Tensor, p: Tensor) -> Tensor:
    state = apply("minimum", apply("maximum", x, 0), p.shape[-1] - 1)
    return log(look_up(p, state + p.positions()[..., 0]))


@law(
    "count",
    "probabilities",
    support=lambda n, _: (0, n[..., None]),
    space="manifold",
    event_ndim=1,
    parameter_ndims=(0, 1),
)
def multinomial(x: Tensor, n: Tensor, p: Tensor) -> Tensor:
    return lgamma(n + 1) + (gate(x, log(p)) - lgamma(x + 1)).sum() + require(apply("eq", x.sum(), n))


@law(
    "count",
    "positive",
    support=lambda n, _: (0, n[..., None]),
    space="manifold",
    event_ndim=1,
    parameter_ndims=(0, 1),
)
def dirichlet_multinomial(x: Tensor, n: Tensor, a: Tensor) -> Tensor:
    per_class = _rising(a, x) - lgamma(x + 1)
    return lgamma(n + 1) + per_class.sum() - _rising(a.sum(), n) + require(apply("eq", x.sum(), n))


@law("positive", support=(0, 1), space="simplex", event_ndim=1, parameter_ndims=(1,), scipy=stats.dirichlet)
def dirichlet(x: Tensor, a: Tensor) -> Tensor:
    return (_power_of(x, a) - lgamma(a)).sum() + lgamma(a.sum())


@law("real", "definite", event_ndim=1, parameter_ndims=(1, 2), scipy=stats.multivariate_normal)
def multivariate_normal(x: Tensor, mu: Tensor, cov: Tensor) -> Tensor:
    return by_covariance(x - mu, cov)


def log_wishart_normaliser(nu: Tensor, inverse_scale: Tensor) -> Tensor:
    order = inverse_scale.shape[-1]
    log_gamma = lgamma((nu[..., None] - np.arange(order)) / 2).sum() + order * (order - 1) / 4 * math.log(
        math.pi
    )
    return nu / 2 * (order * math.log(2) - log_determinant(inverse_scale)) + log_gamma


@law(
    "positive",
    "real",
    space="definite",
    event_ndim=2,
    parameter_ndims=(0, 2),
    scipy=lambda nu, factor: stats.wishart(float(nu), factor @ factor.T),
)
def wishart(x: Tensor, nu: Tensor, scale_factor: Tensor) -> Tensor:
    inverse_scale = inverse(from_cholesky(scale_factor))
    kernel = (nu - x.shape[-1] - 1) / 2 * log_determinant(x) - 0.5 * (inverse_scale * x).sum(-2, -1)
    return kernel - log_wishart_normaliser(nu, inverse_scale)
