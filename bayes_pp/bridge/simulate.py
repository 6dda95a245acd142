"""A PyMC model as a simulator, and the models that it does not simulate correctly."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.logprob.utils import replace_rvs_by_values
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.type import RandomType

from bayes_pp.bridge.reading.read import require_matching_shapes
from bayes_pp.bridge.samplers.points import Point, to_constrained
from bayes_pp.bridge.samplers.starts import Starts

from .density import Values, as_plain, interpreted, like, lowered, observed_data, outside_transform

TRIAL_DRAWS = 2000  # a constraint that cuts off less of the prior than these can see cannot move a verdict


class CannotSimulate(ValueError):
    """Forward sampling would not draw from the joint law that the model's density defines."""


def seeded(inputs: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., list[np.ndarray]]:
    """`f(rng, *inputs)`, whose randomness comes from `rng` and not from the model's own generators."""
    outputs = lowered(outputs)
    own = [v for v in graph_inputs(outputs) if isinstance(v.type, RandomType)]
    fresh = [v.type() for v in own]
    function = interpreted([*fresh, *inputs], clone_replace(outputs, dict(zip(own, fresh, strict=True))))
    return lambda rng, *arguments: function(*rng.spawn(len(fresh)), *arguments)


class Simulator:
    """Draws parameters and data from a model, with nothing compiled."""

    def __init__(self, model: pm.Model) -> None:
        self._free = list(model.free_RVs)
        self._observed = list(model.observed_RVs)
        self._joint = seeded([], self._free + self._observed)
        self._given_parameters: Callable[..., list[np.ndarray]] | None = None

    def joint(self, rng: np.random.Generator) -> tuple[Point, Point]:
        """Parameters from the prior, and data given them."""
        arrays = self._joint(rng)
        split = len(self._free)
        return _named(self._free, arrays[:split]), _named(self._observed, arrays[split:])

    def data(self, parameters: Values, rng: np.random.Generator) -> Point:
        """Data given the parameters."""
        if self._given_parameters is None:
            inputs = [as_plain(rv).type() for rv in self._free]
            values = {rv: like(rv, tensor) for rv, tensor in zip(self._free, inputs, strict=True)}
            self._given_parameters = seeded(
                inputs, replace_rvs_by_values(self._observed, rvs_to_values=values)
            )
        arguments = [np.asarray(parameters[rv.name], dtype=rv.dtype) for rv in self._free]
        return _named(self._observed, self._given_parameters(rng, *arguments))


def _named(rvs: Sequence[Any], arrays: Sequence[np.ndarray]) -> Point:
    return {rv.name: np.array(array) for rv, array in zip(rvs, arrays, strict=True)}


def starting_point(model: pm.Model) -> Point:
    """Where PyMC would start, on the free variables' own scale."""
    return to_constrained(model, compiled=False)(Starts(model).initial_point)


def tied_variables(model: pm.Model) -> list[str]:
    """The free variables whose elements are bound by an equation, as those of a simplex are."""
    point = Starts(model).initial_point
    values = to_constrained(model, compiled=False)(point)
    return [
        rv.name for rv in model.free_RVs if point[model.rvs_to_values[rv].name].size < values[rv.name].size
    ]


def require_simulable(model: pm.Model) -> None:
    """Raise `CannotSimulate`, naming the variable, unless forward sampling follows the model's density."""
    if not isinstance(model, pm.model.core.BaseModel):
        raise ValueError(f"Expected a PyMC model, got {type(model).__name__}.")
    if not model.free_RVs:
        raise ValueError("The model has no free variable, so there is no posterior to test.")
    require_matching_shapes(model)
    if model.potentials:
        raise CannotSimulate(
            f"PyMC's simulator ignores the Potential {model.potentials[0].name!r}, so it would draw from a "
            "different model. Write that term as a prior or an observed variable."
        )
    rng = np.random.default_rng(0)
    data = observed_data(model)
    for rv in model.observed_RVs:
        if isinstance(rv.owner.op, MinibatchRandomVariable):
            raise CannotSimulate(
                f"The likelihood of {rv.name!r} is rescaled by total_size; its draws are not."
            )
    try:
        _, simulated = Simulator(model).joint(rng)
    except NotImplementedError:
        _name_the_improper(model, rng)
        raise
    except ValueError:  # an extreme draw from a vague prior; replicates count those for themselves
        simulated = data
    for name, values in simulated.items():
        if values.shape != data[name].shape:
            raise CannotSimulate(
                f"{name!r} is simulated in shape {values.shape} but its data have shape {data[name].shape}. "
                "Give it the shape or dims of its data."
            )
    for rv in model.free_RVs:
        _refuse_constraint(rv, model.rvs_to_transforms[rv], rng)


def _name_the_improper(model: pm.Model, rng: np.random.Generator) -> None:
    for rv in [rv for rv in model.named_vars.values() if rv in model.basic_RVs]:  # parents come first
        try:
            seeded([], [rv])(rng)
        except NotImplementedError as error:
            raise CannotSimulate(
                f"{rv.name!r} cannot be simulated: it is improper, or has no random method ({error})."
            ) from error


def _refuse_constraint(rv: Any, transform: Any, rng: np.random.Generator) -> None:
    outside = outside_transform(rv, transform)
    if outside is None:
        return
    draw = seeded([], [outside.any()])
    if any(draw(rng)[0] for _ in range(TRIAL_DRAWS)):
        raise CannotSimulate(
            f"The transform of {rv.name!r} constrains it, and PyMC's simulator ignores transforms, so it "
            "would draw from a different prior. Build the constraint into the prior (ordered values, say, "
            "as a cumulative sum of positive gaps)."
        )
