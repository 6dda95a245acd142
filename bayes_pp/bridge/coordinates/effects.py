"""Effects: free variables that are made of independent elements, each with a location and a scale."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import FlatRV
from pymc.distributions.multivariate import ZeroSumNormalRV
from pymc.distributions.timeseries import RandomWalkRV
from pymc.distributions.transforms import _default_transform
from pymc.model.fgraph import ModelFreeRV
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.traversal import ancestors
from pytensor.scalar import Mul
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random import basic as laws
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor
from pytensor.xtensor.vectorization import XRV

from bayes_pp.bridge.density import as_plain

type Symbolic = Any

# The last two parameters of each are its location and its scale.
LOCATION_SCALE = {
    laws.NormalRV: (pm.Normal, ("mu", "sigma")),
    laws.StudentTRV: (pm.StudentT, ("nu", "mu", "sigma")),
    laws.LaplaceRV: (pm.Laplace, ("mu", "b")),
    laws.CauchyRV: (pm.Cauchy, ("alpha", "beta")),
    laws.LogisticRV: (pm.Logistic, ("mu", "s")),
}
FLAT_SCALE = 1e30  # stands for an infinite scale in arithmetic; any value would give the same posterior


@dataclass(frozen=True, eq=False)
class Effect:
    """A free variable, written as `restore(elements)`, where the elements are independent given its parents.

    Attributes:
        family: the name of the variable's own distribution in PyMC.
        law: makes the elements' distribution from another location, scale and shape.
        multipliers: what the model multiplies a standardised variable by, as `tau` in `mu + tau * z`.
        alike_from: the flattened elements from this one on are normal with one scale, so that any rotation of
            them is independent too. None if there are no such elements.
    """

    variable: Symbolic
    family: str
    elements: Symbolic
    location: Symbolic
    scale: Symbolic
    law: Callable[..., Symbolic] = pm.Normal.dist
    restore: Callable[[Symbolic], Symbolic] = pt.as_tensor
    multipliers: tuple[Symbolic, ...] = ()
    alike_from: int | None = None

    @property
    def name(self) -> str:
        return self.variable.owner.op.name

    @property
    def multiplier(self) -> Symbolic:
        return pt.mul(*self.multipliers) if self.multipliers else pt.as_tensor(1.0)

    @property
    def scale_names(self) -> list[str]:
        """The free variables that set how widely the elements spread."""
        return [parent.owner.op.name for parent in free_parents(self.scale, *self.multipliers)]


def rotated(effect: Effect, rotation: np.ndarray, shape: tuple[int, ...]) -> Effect:
    """The same variable, whose elements are the flattened ones, of this shape, times an orthogonal matrix."""

    def flat(tensor: Symbolic) -> Symbolic:
        return pt.broadcast_to(tensor, shape).ravel()

    return replace(
        effect,
        elements=flat(effect.elements) @ rotation,
        location=flat(effect.location) @ rotation,
        scale=flat(effect.scale),
        multipliers=tuple(map(flat, effect.multipliers)),
        restore=lambda new: effect.restore(pt.dot(rotation, new).reshape(shape)),
    )


def is_free(tensor: Symbolic) -> bool:
    return tensor.owner is not None and isinstance(tensor.owner.op, ModelFreeRV)


def free_parents(*tensors: Symbolic) -> list[Symbolic]:
    """The free variables that the tensors read directly."""
    free = [tensor for tensor in ancestors(tensors) if is_free(tensor)]
    return [tensor for tensor in ancestors(tensors, blockers=free) if is_free(tensor)]


def unconstrained(variable: Symbolic) -> Symbolic:
    """The coordinates in which NUTS moves a free variable."""
    transform = variable.owner.op.transform
    inputs = variable.owner.inputs[0].owner.inputs
    return as_plain(variable if transform is None else transform.forward(variable, *inputs))


def effect_of(variable: Symbolic, fgraph: FunctionGraph) -> Effect | None:
    """The variable as an effect, or None if it is not one."""
    prior = variable.owner.inputs[0]
    if isinstance(prior.owner.op, XRV):
        return _with_named_axes(variable, prior)
    op = prior.owner.op
    # A transform of the user's own, such as `ordered`, is a constraint that new coordinates would lose.
    if type(variable.owner.op.transform) is not type(_default_transform(op, prior)):
        return None
    if _has_discrete_parent(prior):
        return None
    for kind, read in READERS.items():
        if isinstance(op, kind):
            effect = read(variable, prior.owner)
            return effect and _with_likeness(_with_multipliers(effect, fgraph))
    return None


def _with_named_axes(variable: Symbolic, prior: Symbolic) -> Effect | None:
    """A variable of `pymc.dims`, whose parameters are lined up with it by the names of their axes."""
    op = prior.owner.op
    if variable.owner.op.transform is not None or not isinstance(op.core_op, tuple(LOCATION_SCALE)):
        return None
    if _has_discrete_parent(prior):
        return None
    parameters = [
        parameter.values.dimshuffle(
            [parameter.dims.index(d) if d in parameter.dims else "x" for d in prior.dims]
        )
        for parameter in op.dist_params(prior.owner)
    ]
    return _with_likeness(_from_parameters(variable, op.core_op, parameters))


def _has_discrete_parent(prior: Symbolic) -> bool:
    """Coordinates that follow a discrete parent would make each of its moves drag the effect along."""
    return any(not parent.dtype.startswith("float") for parent in free_parents(prior))


def _location_scale(variable: Symbolic, prior: Any) -> Effect:
    return _from_parameters(variable, prior.op, prior.op.dist_params(prior))


def _from_parameters(variable: Symbolic, op: Any, parameters: Sequence[Symbolic]) -> Effect:
    family, names = next(entry for kind, entry in LOCATION_SCALE.items() if isinstance(op, kind))
    *others, location, scale = parameters

    def law(*new: Symbolic, shape: tuple[int, ...]) -> Symbolic:
        return family.dist(**dict(zip(names, [*others, *new], strict=True)), shape=shape)

    return Effect(variable, family.__name__, as_plain(variable), location, scale, law)


def _flat(variable: Symbolic, prior: Any) -> Effect:
    def law(*_: Symbolic, shape: tuple[int, ...]) -> Symbolic:
        return pm.Flat.dist(shape=shape)

    return Effect(variable, "Flat", variable, pt.as_tensor(0.0), pt.as_tensor(FLAT_SCALE), law)


def _log_normal(variable: Symbolic, prior: Any) -> Effect:
    location, scale = prior.op.dist_params(prior)
    return Effect(variable, "LogNormal", pt.log(variable), location, scale, restore=pt.exp)


def _zero_sum(variable: Symbolic, prior: Any) -> Effect:
    """PyMC's transform is an orthonormal basis of the vectors that sum to zero."""
    scale, _ = prior.op.dist_params(prior)
    restore = variable.owner.op.transform.backward
    return Effect(
        variable, "ZeroSumNormal", unconstrained(variable), pt.as_tensor(0.0), scale, restore=restore
    )


def _multivariate_normal(variable: Symbolic, prior: Any) -> Effect:
    """Each element is a component less its regression on the components before it."""
    location, covariance = prior.op.dist_params(prior)
    root = pt.linalg.cholesky(covariance)
    scale = pt.diagonal(root, axis1=-2, axis2=-1)
    unit_root = root / scale[..., None, :]
    elements = location + pt.linalg.solve_triangular(unit_root, variable - location, lower=True, b_ndim=1)

    def restore(new: Symbolic) -> Symbolic:
        return location + (unit_root * (new - location)[..., None, :]).sum(axis=-1)

    return Effect(variable, "MvNormal", elements, location, scale, restore=restore)


def _random_walk(variable: Symbolic, prior: Any) -> Effect | None:
    """The elements are the first value and the steps."""
    parts = prior.inputs[:2]
    if variable.ndim != 1 or not all(isinstance(part.owner.op, laws.NormalRV) for part in parts):
        return None
    steps = prior.inputs[2]
    location, scale = (
        pt.concatenate([pt.broadcast_to(first, (1,)), pt.broadcast_to(later, (steps,))])
        for first, later in zip(*[part.owner.op.dist_params(part.owner) for part in parts], strict=True)
    )
    alike_from = 1 if _is_one_number(parts[1].owner.op.dist_params(parts[1].owner)[1]) else None
    elements = pt.concatenate([variable[:1], variable[1:] - variable[:-1]])
    return Effect(
        variable, "GaussianRandomWalk", elements, location, scale, restore=pt.cumsum, alike_from=alike_from
    )


READERS: dict[Any, Callable[[Symbolic, Any], Effect | None]] = {
    FlatRV: _flat,
    tuple(LOCATION_SCALE): _location_scale,
    laws.LogNormalRV: _log_normal,
    ZeroSumNormalRV: _zero_sum,
    laws.MvNormalRV: _multivariate_normal,
    RandomWalkRV: _random_walk,
}


def _is_one_number(tensor: Symbolic) -> bool:
    return all(tensor.type.broadcastable)


def _with_likeness(effect: Effect) -> Effect:
    normal = effect.family in ("Normal", "LogNormal", "ZeroSumNormal")
    one_scale = all(map(_is_one_number, [effect.scale, *effect.multipliers]))
    return replace(effect, alike_from=0) if normal and one_scale else effect


def _with_multipliers(effect: Effect, fgraph: FunctionGraph) -> Effect:
    """Recognise an effect that the user has written in the non-centred form."""
    if effect.elements is not effect.variable or effect.family == "Flat":
        return effect
    if free_parents(effect.location, effect.scale):
        return effect
    return replace(effect, multipliers=tuple(_multipliers(effect.variable, fgraph, elementwise=True)))


def _multipliers(tensor: Symbolic, fgraph: FunctionGraph, elementwise: bool) -> Iterator[Symbolic]:
    """The random factors of the first product that the tensor enters.

    Only a single number multiplies every element alike once they have been indexed or rearranged.
    """
    for node, position in fgraph.clients[tensor]:
        if isinstance(node.op, Elemwise) and isinstance(node.op.scalar_op, Mul):
            others = [
                factor for i, factor in enumerate(node.inputs) if i != position and free_parents(factor)
            ]
            found = [factor if elementwise else factor.squeeze() for factor in others]
            if not elementwise and any(factor.ndim for factor in found):
                continue
            found += _multipliers(node.outputs[0], fgraph, elementwise)
        elif isinstance(node.op, DimShuffle | Subtensor | AdvancedSubtensor) and position == 0:
            found = list(_multipliers(node.outputs[0], fgraph, elementwise=False))
        else:
            continue
        if found:
            yield from found
            return
