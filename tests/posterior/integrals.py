"""Reference answers by brute force: Simpson's rule on a dense grid of a density written out with SciPy."""

import numpy as np
from scipy import integrate, interpolate

LEVELS = np.array([0.001, 0.025, 0.25, 0.5, 0.75, 0.975, 0.999])


class Brute:
    """`axes` are even grids; `log_density` takes one broadcastable array for each."""

    def __init__(self, log_density, *axes):
        self.axes, self.mesh = axes, np.meshgrid(*axes, indexing="ij", sparse=True)
        with np.errstate(all="ignore"):
            logs = np.nan_to_num(log_density(*self.mesh), nan=-np.inf, neginf=-np.inf)
        self.density = np.exp(logs - logs.max())
        total = self._integral(self.density)
        self.density /= total
        self.log_evidence = logs.max() + np.log(total)

    def _integral(self, values, keep=None):
        for axis in reversed(range(len(self.axes))):
            if axis != keep:
                values = integrate.simpson(values, x=self.axes[axis], axis=axis)
        return values

    def expect(self, function):
        return self._integral(self.density * function(*self.mesh))

    def moments(self, mean, variance=lambda *_: 0):
        centre = self.expect(mean)
        return centre, np.sqrt(self.expect(lambda *x: (mean(*x) - centre) ** 2 + variance(*x)))

    def quantiles(self, axis):
        cdf = interpolate.CubicSpline(self.axes[axis], self._integral(self.density, axis)).antiderivative()
        return np.array(
            [cdf.solve(level * cdf(self.axes[axis][-1]), extrapolate=False)[0] for level in LEVELS]
        )

    def assert_axis(self, marginal, axis, transform=lambda x: x):
        """Mean, sd and quantiles of a rising function of one axis, to the promised 1e-4 sd."""
        mean, sd = self.moments(lambda *x: transform(x[axis]))
        np.testing.assert_allclose([marginal.mean(), marginal.std()], [mean, sd], rtol=0, atol=1e-4 * sd)
        quantiles = transform(self.quantiles(axis))
        np.testing.assert_allclose(marginal.cdf(quantiles), LEVELS, rtol=0, atol=2e-5)
        np.testing.assert_allclose(marginal.ppf(LEVELS), quantiles, rtol=0, atol=1e-4 * sd)

    def assert_mixture(self, marginal, law):
        """Against the average of a SciPy distribution whose parameters are functions of the axes."""
        frozen = law(*self.mesh)
        mean, sd = self.moments(lambda *_: frozen.mean(), lambda *_: frozen.var())
        np.testing.assert_allclose([marginal.mean(), marginal.std()], [mean, sd], rtol=0, atol=1e-4 * sd)
        for level in (0.025, 0.6):
            x = marginal.ppf(level)
            below, density = (self._integral(self.density * f(x)) for f in (frozen.cdf, frozen.pdf))
            assert abs(below - level) / density < 1e-4 * sd
            np.testing.assert_allclose(marginal.pdf(x), density, rtol=1e-3)
