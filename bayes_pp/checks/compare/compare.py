"""Do these draws come from that distribution? Agrees, disagrees or inconclusive."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from bayes_pp.bridge import standalone
from bayes_pp.bridge.interrupts import interruptible
from bayes_pp.posterior.exact import Posterior

from .derived import Quantities
from .draws import as_arrays
from .fit import opened
from .model_reference import TIME_LIMIT, ModelReference
from .references import LEVEL, TOLERANCE, DrawsReference, ExactReference, Reference
from .result import Comparison


@interruptible()
def compare(
    draws: Any,
    reference: Any,
    *,
    var_names: Sequence[str] | str | None = None,
    quantities: Quantities | None = None,
    level: float = LEVEL,
    tolerance: float = TOLERANCE,
    time_limit: float | None = TIME_LIMIT,
    random_seed: int | np.random.Generator | None = None,
) -> Comparison:
    """Test draws against a reference: each element's location, spread and tails, and how they go together.

    Args:
        draws: a DataTree, the path of a NetCDF file, or {name: array of shape (chain, draw, ...)}.
        reference: a PyMC or Bambi model, the result of `exact`, {name: frozen SciPy distribution}, or other
            draws. For a model it is the exact posterior, or else a long run of our own sampler.
        var_names: the variables to test; by default all that both sides have.
        quantities: {name: function}, each from one draw, given as {variable: value}, to a number.
        level: the chance of a false "disagrees", over all tests together.
        tolerance: "agrees" needs a run in which an error of this many posterior sds would have been seen.
        time_limit: seconds for our sampler, where the reference is a model without an exact posterior.
        random_seed: for the reference's own draws.

    Raises:
        ValueError: if the draws belong to another model or to other data.
    """
    draws = opened(draws)
    reference = opened(reference)
    if isinstance(reference, dict) and all(map(_is_distribution, reference.values())):
        var_names = var_names or list(reference)  # typed out by the user, so a name the draws lack is a slip
    prepared = _prepared(reference, time_limit, random_seed)
    return prepared.judge(draws, var_names=var_names, quantities=quantities, level=level, tolerance=tolerance)


def _prepared(reference: Any, time_limit: float | None, random_seed: Any) -> Reference | ModelReference:
    if isinstance(reference, Reference | ModelReference):
        return reference
    if isinstance(reference, Posterior):
        return ExactReference(reference, random_seed)
    if isinstance(reference, xr.DataTree | xr.Dataset):
        return DrawsReference(reference)
    if isinstance(reference, Mapping):
        distributions = {name: value for name, value in reference.items() if _is_distribution(value)}
        arrays = {name: value for name, value in reference.items() if name not in distributions}
        return Reference(distributions, as_arrays(arrays, "reference draws"))
    # A PyMC model has `free_RVs`, a Bambi model a `formula`, and a network is told of its `to_pymc`.
    if not any(hasattr(reference, name) for name in ("free_RVs", "formula", "to_pymc")):
        raise ValueError(
            "the reference must be a model, an exact posterior, a dict from names to SciPy distributions, or "
            f"draws, not {type(reference).__name__}"
        )
    return ModelReference(reference, random_seed=random_seed, time_limit=time_limit)


def _is_distribution(value: Any) -> bool:
    if isinstance(value, xr.DataArray):
        return False
    return hasattr(value, "cdf") or hasattr(value, "rvs") or standalone.is_distribution(value)
