"""The inverse-Wishart family: a power of the determinant of a covariance matrix, and its inverse."""

import math

import numpy as np
from scipy import special, stats

from bayes_pp.conjugacy.elements import ScalarLaw
from bayes_pp.conjugacy.family import Family
from bayes_pp.conjugacy.statistics import INVERSE, LOG_DETERMINANT
from bayes_pp.expr.matrices import transpose
from bayes_pp.expr.tensors import Tensor
from bayes_pp.graph.laws import log_wishart_normaliser
from bayes_pp.native import random as draws
from bayes_pp.native.arrays.dense import factorise


class Entry:
    """Entry (i, j) is entry (i, i), an inverse gamma, times an independent Student's t if i is not j."""

    SCORES = np.linspace(-8, 8, 321)

    def __init__(self, freedom, ij, ii, jj, diagonal):
        self.freedom, self.ij, self.ii, self.jj, self.diagonal = np.broadcast_arrays(
            freedom, ij, ii, jj, diagonal
        )
        self.own = stats.invgamma(self.freedom / 2, scale=self.ii / 2)

    def _by_cases(self, method, x):
        x, freedom, ij, ii, jj = (
            a[..., None] for a in (np.asarray(x), self.freedom, self.ij, self.ii, self.jj)
        )
        own = stats.invgamma.ppf(special.ndtr(self.SCORES), freedom / 2, scale=ii / 2)
        spread = np.sqrt((jj - ij**2 / ii) / ii / (freedom + 1))
        given_own = getattr(stats.t, method)(x, freedom + 1, own * ij / ii, own * spread)
        off = np.average(given_own, axis=-1, weights=np.exp(-(self.SCORES**2) / 2))
        return np.where(self.diagonal, getattr(self.own, method)(x[..., 0]), off)

    def cdf(self, x):
        return self._by_cases("cdf", x)

    def sf(self, x):
        return self._by_cases("sf", x)

    def pdf(self, x):
        return self._by_cases("pdf", x)

    def stats(self, _):
        k = self.freedom - 1
        variance = ((k + 1) * self.ij**2 + (k - 1) * self.ii * self.jj) / (k * (k - 1) ** 2 * (k - 3))
        return self.ij / (k - 1), variance

    def support(self):
        return np.where(self.diagonal, 0.0, -np.inf), np.full(self.ij.shape, np.inf)

    def rough_ppf(self, q):
        mean, variance = self.stats("mv")
        return np.where(self.diagonal, self.own.ppf(q), mean + np.sqrt(variance) * special.ndtri(q))


class InverseWishart(Family):
    name = "InverseWishart"
    parameter_names = ("nu", "scale")
    kernel = r"|<x>|^{-(<nu> + d + 1) / 2} e^{-\operatorname{tr}(<scale> <x>^{-1}) / 2}"
    statistics = {LOG_DETERMINANT: 0, INVERSE: 0}
    event_ndim = 2
    parameter_ndims = (0, 2)
    precision_statistic = INVERSE
    element_law = ScalarLaw("InverseWishart entry", Entry)

    def supports(self, variable):
        return variable.space == "definite"

    def parameters(self, variable, /, *totals):
        exponent, linear = (Tensor(total, variable.shape) for total in totals)
        return (-2 * exponent[..., 0, 0] - variable.shape[-1] - 1).expr, (-linear - transpose(linear)).expr

    def must_be_positive(self, variable, /, *parameters):
        return (parameters[0] - variable.shape[-1] + 1,)

    def log_normaliser(self, variable, /, *parameters):
        return log_wishart_normaliser(*map(Tensor, parameters, self.parameter_shapes(variable))).expr

    def distribution(self, nu, scale):
        return stats.invwishart(float(nu), scale)

    def element_parameters(self, nu, scale):
        order = scale.shape[-1]
        own = np.diagonal(scale, axis1=-2, axis2=-1)
        return nu[..., None, None] - order + 1, scale, own[..., None], own[..., None, :], np.eye(order)

    def student(self, nu, scale):
        freedom = nu[..., None, None] - scale.shape[-1] + 1
        return freedom, scale / freedom

    @staticmethod
    def draw(rng, x, width, work, nu, scale):
        """x = B Bᵀ, where B Aᵀ = L, scale = L Lᵀ, and A is Bartlett's triangle."""
        d = int(math.sqrt(width) + 0.5)
        for i in range(width):
            work[i] = scale[i]
        check = factorise(work, d)
        for j in range(d):
            for i in range(j):
                work[i * d + j] = 0.0
            for k in range(j):
                normal = draws.normal(rng)
                for i in range(d):
                    work[i * d + j] -= normal * work[i * d + k]
            chi = math.sqrt(draws.gamma(rng, (nu[0] - j) / 2, 0.5))
            for i in range(d):
                work[i * d + j] /= chi
        for i in range(d):
            for j in range(d):
                x[i * d + j] = 0.0
                for k in range(d):
                    x[i * d + j] += work[i * d + k] * work[j * d + k]
                check += x[i * d + j]
        return check
