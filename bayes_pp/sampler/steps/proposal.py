"""Fit the axes and the shape of a joint proposal. Axes are the rows of an upper triangular matrix."""

from collections.abc import Callable

import numpy as np

DIFFERENCE_STEP = 0.1  # of a standard deviation
TRIAL_MODES = np.linspace(-1, 1, 11)  # in standard deviations from the mean
SKEW_PENALTY = 15  # log-likelihood for a mode one standard deviation out: a skew must beat the noise


def fitted_axes(draws: np.ndarray, axes: np.ndarray) -> np.ndarray | None:
    """Axes along which the draws are uncorrelated and of unit variance, or None if they have not spread.

    The correlations along the old axes are shrunk towards zero while the draws are few.
    """
    n, d = draws.shape
    along = np.linalg.solve(axes.T, (draws - draws.mean(axis=0)).T)
    covariance = along @ along.T / (n + 2 * d)
    covariance.flat[:: d + 1] *= (n + 2 * d) / n
    return _turned(axes, covariance)


def curvature_axes(
    log_density: Callable[[np.ndarray], np.ndarray], centre: np.ndarray, axes: np.ndarray
) -> np.ndarray:
    """Axes from second differences at the centre; the old ones if the density is not concave there."""
    d = len(axes)
    i, j = np.tril_indices(d)
    steps = DIFFERENCE_STEP * (axes[i] + axes[j] * (i != j)[:, None])
    values = log_density(np.concatenate([centre + steps, centre - steps, [centre]]))
    bends = np.zeros((d, d))
    bends[i, j] = bends[j, i] = (2 * values[-1] - values[:-1].reshape(2, -1).sum(axis=0)) / DIFFERENCE_STEP**2
    own = np.diag(bends)
    precision = (bends - own - own[:, None]) / 2
    np.fill_diagonal(precision, own)
    if not (np.isfinite(precision).all() and np.linalg.eigvalsh(precision)[0] > 0):
        return axes
    turned = _turned(axes, np.linalg.inv(precision))
    return axes if turned is None else turned


def _turned(axes: np.ndarray, covariance: np.ndarray) -> np.ndarray | None:
    try:
        turned = np.linalg.cholesky(covariance).T @ axes
    except np.linalg.LinAlgError:
        return None
    return turned if np.isfinite(turned).all() and turned.diagonal().all() else None


def two_piece_normal(z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row of standardised draws, the likeliest mode and the scales below and above it."""
    n = z.shape[1]
    gaps = z - TRIAL_MODES[:, None, None]
    under = np.minimum(gaps, 0)
    squares_below = np.vecdot(under, under)
    squares_above = np.vecdot(gaps, gaps) - squares_below
    a = np.cbrt((squares_below + 1) / n)
    b = np.cbrt((squares_above + 1) / n)
    loss = 1.5 * n * np.log(a + b) + SKEW_PENALTY * TRIAL_MODES[:, None] ** 2
    best = loss.argmin(axis=0), np.arange(len(z))
    root = np.sqrt(a[best] + b[best])
    return TRIAL_MODES[best[0]], a[best] * root, b[best] * root
