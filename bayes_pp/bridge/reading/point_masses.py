"""Refuse a continuous latent variable that has a point mass."""

from collections.abc import Collection
from typing import Any

from pymc.distributions.distribution import DiracDeltaRV
from pymc.distributions.mixture import _HurdleRV
from pytensor import scalar as ps
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from bayes_pp.graph.finding import OutOfSupport

from .distributions import draws_within, is_users_own
from .rounding import ROUNDING, is_scalar_op

FLATTENING = (ps.Clip, ps.Maximum, ps.Minimum, *ROUNDING)


def _has_point_mass(op: Any) -> bool:
    """Also for a `CustomDist` that clips or rounds a draw."""
    # Which class a censored variable of `pymc.dims` has depends on PyMC's version.
    if isinstance(op, _HurdleRV | DiracDeltaRV) or type(op).__name__.endswith("CensoredRV"):
        return True
    if not is_users_own(op):
        return False
    inner = [x for x in ancestors(getattr(op, "inner_outputs", [])) if x.owner]
    flattened = [x for x in inner if is_scalar_op(x.owner, FLATTENING)]
    flattens_a_draw = any(isinstance(x.type, RandomType) for x in ancestors(flattened))
    return flattens_a_draw or any(_has_point_mass(x.owner.op) for x in inner)


def refuse_point_masses(rv: Any, known: Collection[Any], missing: bool) -> None:
    """Integrals and samplers alike would pass over the point, and answer for another model."""
    if not any(map(_has_point_mass, draws_within(rv, known))):
        return
    remedy = (
        "leave out the rows that are missing"
        if missing
        else "write it as a Deterministic, such as a clipped variable or an indicator times a variable"
    )
    raise OutOfSupport(
        f"it is continuous and unobserved but has a point mass, which no density can hold; {remedy}"
    )
