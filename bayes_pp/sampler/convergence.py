"""Say so if a run has not converged. `verify` is the thorough test; this one costs next to nothing."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import arviz as az
import numpy as np

from .sweep import evenly_spaced

HIGHEST_R_HAT = 1.01  # as for `pm.sample`
FEWEST_DRAWS = 100  # in each chain; R-hat says little about fewer
# A plain R-hat on some of the draws and elements picks out those that ArviZ is asked about.
SCREENED_DRAWS = 500
SCREENED_ELEMENTS = 200
SUSPECT_R_HAT = 1.008


class RHat(NamedTuple):
    value: float
    name: str


def worst_r_hat(draws: Mapping[str, np.ndarray]) -> RHat:
    """It is 1 if nothing is suspect, or if the run is too short to tell."""
    judged = {
        name: values for name, values in draws.items() if values.size and values.shape[1] >= FEWEST_DRAWS
    }
    return max((RHat(_worst_r_hat(values), name) for name, values in judged.items()), default=RHat(1.0, ""))


def complaints(r_hat: RHat, diverging: np.ndarray) -> Iterator[str]:
    if diverging.any():
        yield (
            f"{diverging.sum():,} of {diverging.size:,} draws followed a divergence, where a Hamiltonian "
            "step lost its accuracy. The sampler may visit a narrow part of the posterior too seldom."
        )
    if r_hat.value > HIGHEST_R_HAT:
        yield (
            f"The chains have not converged: the R-hat of `{r_hat.name}` is {r_hat.value:.3f}, and should be "
            f"below {HIGHEST_R_HAT}. Take more draws, or raise `thin`."
        )


def _worst_r_hat(values: np.ndarray) -> float:
    chains, length = values.shape[:2]
    values = values.reshape(chains, length, -1)
    elements = evenly_spaced(np.arange(values.shape[2]), SCREENED_ELEMENTS)
    some = values[:, :: max(length // SCREENED_DRAWS, 1), elements]
    halves = some[:, : some.shape[1] // 2 * 2].reshape(2 * chains, -1, len(elements))
    with np.errstate(all="ignore"):
        screened = np.sqrt(1 + halves.mean(axis=1).var(axis=0, ddof=1) / halves.var(axis=1).mean(axis=0))
    screened = np.where(np.isnan(screened), 1.0, screened)  # a constant
    if screened.max() < SUSPECT_R_HAT:
        return 1.0
    worst = values[:, : length // 2 * 2, elements[screened.argmax()]]
    with np.errstate(all="ignore"):
        r_hat = float(az.rhat(worst if chains > 1 else worst.reshape(2, -1)))
    return np.inf if np.isnan(r_hat) else r_hat
