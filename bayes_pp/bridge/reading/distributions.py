"""Recognise PyMC's distributions, and read their log-densities."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.distributions.multivariate import ZeroSumNormalRV
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.linalg.inverse import MatrixInverse
from pytensor.tensor.math import Dot

from bayes_pp.expr.matrices import is_lower_triangular
from bayes_pp.expr.operations import LOG_ROOT_TWO_PI
from bayes_pp.expr.tensors import Tensor, apply, log, require
from bayes_pp.graph import normals
from bayes_pp.graph.laws import LAWS, Law

from .shapes import unpadded
from .stabilise import stabilised
from .translate import Translator, is_random

# How far from zero PyMC lets the mean of a ZeroSumNormal be.
ZERO_SUM_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Distribution:
    """A random variable with plain tensors. Only if it has a `law` of ours are its `parameters` read."""

    rv: Any
    key: str
    law: Law | None
    parameters: dict[str, Tensor]


def is_users_own(op: Any) -> bool:
    """Whether this random operation is a `CustomDist`, or comes from outside PyMC and PyTensor."""
    is_theirs = type(op).__module__.startswith(("pymc.", "pytensor."))
    return isinstance(op, CustomDistRV | CustomSymbolicDistRV) or not is_theirs


def draws_within(rv: Any, known: Collection[Any]) -> list[Any]:
    """The random operation of a variable, and those of its components, as in a mixture."""
    parts = [rv, *[x for x in ancestors(rv.owner.inputs, blockers=known) if x.owner and x not in known]]
    return [x.owner.op for x in parts if is_random(x.owner.op)]


def recognise(rv: Any, translate: Translator) -> Distribution:
    op = rv.owner.op
    key = getattr(op, "name", None) or type(op).__name__.removesuffix("RV").strip("_")
    if key not in LAWS:
        return Distribution(rv, key, None, {})
    if is_users_own(op):
        return Distribution(rv, f"custom {key}", None, {})
    law = LAWS[key]
    parameters = dict(zip(law.domains, map(translate, op.dist_params(rv.owner)), strict=True))
    return Distribution(rv, key, law, parameters)


def density_of(distribution: Distribution, value: Tensor, translate: Translator) -> Tensor:
    """The log-density of a value, before it is broadcast to the variable's shape."""
    rv = distribution.rv
    if distribution.key == "multivariate_normal":
        return _multivariate_normal(distribution, value, translate)
    if distribution.law is not None:
        return distribution.law.density(value, *distribution.parameters.values())
    if isinstance(rv.owner.op, ZeroSumNormalRV):
        return _zero_sum_normal(rv, value, translate)
    return _from_pymc(rv, value, translate)


def _multivariate_normal(distribution: Distribution, value: Tensor, translate: Translator) -> Tensor:
    """PyMC turns `tau` and `chol` into a covariance, which loses their sparsity and half of their digits."""
    deviation = value - distribution.parameters["mu"]
    rv = distribution.rv
    node = unpadded(rv.owner.op.dist_params(rv.owner)[1]).owner
    op = node and getattr(node.op, "core_op", node.op)
    if isinstance(op, MatrixInverse):
        return normals.by_precision(deviation, translate(node.inputs[0]))
    if isinstance(op, Dot) and _are_transposes(*node.inputs):
        factor = translate(node.inputs[0])
        if is_lower_triangular(factor):
            return normals.by_factor(deviation, factor)
    return normals.by_covariance(deviation, distribution.parameters["cov"])


def _are_transposes(first: Any, second: Any) -> bool:
    node = second.owner
    return bool(node and isinstance(node.op, DimShuffle) and node.op.is_matrix_transpose) and (
        node.inputs[0] is first
    )


def _zero_sum_normal(rv: Any, value: Tensor, translate: Translator) -> Tensor:
    """Without PyMC's test of the sums, which would hide the Gaussian; `zero_sum_conditions` has it."""
    sigma = translate(rv.owner.op.dist_params(rv.owner)[0])
    free_share = np.prod([1 - 1 / n for n in value.shape[-rv.owner.op.ndim_supp :]])
    density = -0.5 * (value / sigma) ** 2 - free_share * (log(sigma) + LOG_ROOT_TWO_PI)
    return density.sum(*range(-rv.owner.op.ndim_supp, 0))


def zero_sum_conditions(rv: Any, value: Tensor) -> list[Tensor]:
    """The terms that keep the sums at zero, for a value that no transform keeps there."""
    if not isinstance(rv.owner.op, ZeroSumNormalRV):
        return []
    means = [value.sum(axis) / value.shape[axis] for axis in range(-rv.owner.op.ndim_supp, 0)]
    return [require(apply("abs", mean) <= ZERO_SUM_TOLERANCE) for mean in means]


def _from_pymc(rv: Any, value: Tensor, translate: Translator) -> Tensor:
    known = translate.known
    parents = [x for x in ancestors(rv.owner.inputs, blockers=known) if x in known and x.owner]
    alone = clone_replace(rv, {x: translate.stand_in(x, known[x]) for x in parents})
    data = value if value.constant is None else value.constant.astype(rv.dtype)
    [density] = stabilised([pm.logp(alone, translate.stand_in(rv, data), warn_rvs=False)])
    return translate(density)
