"""A copy of a model, in which effects can be measured on draws and then given new coordinates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import networkx as nx
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pymc.model.fgraph import (
    ModelDeterministic,
    ModelObservedRV,
    fgraph_from_model,
    model_deterministic,
    model_free_rv,
    model_from_fgraph,
)
from pytensor.compile import view_op
from pytensor.graph.replace import clone_replace, vectorize_graph

from bayes_pp.bridge.density import as_plain, interpreted, like, lowered, python_mode

from .effects import Effect, Symbolic, effect_of, free_parents, is_free, rotated, unconstrained


def shift_and_stretch(location: Any, scale: Any, multiplier: Any, information: Any, estimate: Any) -> Any:
    """The mean and standard deviation of x, of arrays or of tensors alike.

    The prior of x is normal with this location and scale. The data count as one normal observation of
    `multiplier * x`, whose value is `estimate` and whose precision is `information`.
    """
    relative_precision = 1 + information * (scale * multiplier) ** 2
    mean = (location + information * scale**2 * multiplier * estimate) / relative_precision
    return mean, scale / relative_precision**0.5


@dataclass(frozen=True)
class Coordinates:
    """New coordinates z of an effect's flattened elements x: x = shift + stretch * z, by `shift_and_stretch`.

    Attributes:
        shape: of the elements.
        information: the precision of the data about each element.
        intercept, slopes: the estimate of each element is a linear function of the variables before it.
            `slopes` has a matrix, with a row for each element, for each of those variables.
        root: if z is still correlated, a Cholesky factor of its covariance, by which NUTS is to see it.
        rotation: an orthogonal matrix by which the elements are multiplied first, if any.
    """

    shape: tuple[int, ...]
    information: np.ndarray
    intercept: np.ndarray
    slopes: Mapping[str, np.ndarray]
    root: np.ndarray | None = None
    rotation: np.ndarray | None = None


@dataclass(frozen=True)
class EffectDraws:
    """An effect's quantities at each draw, as (draw, element). `current` is its present coordinates."""

    shape: tuple[int, ...]
    elements: np.ndarray
    location: np.ndarray
    scale: np.ndarray
    multiplier: np.ndarray
    current: np.ndarray


class Decorrelated(Transform):
    """The variable is `root` times the coordinates, both flattened."""

    name = "decorrelated"

    def __init__(self, root: np.ndarray, shape: tuple[int, ...]) -> None:
        self.root = root
        self.shape = shape
        self.ndim_supp = len(shape)

    def _times(self, matrix: np.ndarray, value: Symbolic) -> Symbolic:
        return pt.dot(matrix, value.ravel()).reshape(self.shape).astype(value.dtype)

    def forward(self, value: Symbolic, *inputs: Any) -> Symbolic:
        return self._times(np.linalg.inv(self.root), value)

    def backward(self, value: Symbolic, *inputs: Any) -> Symbolic:
        return self._times(self.root, value)

    def log_jac_det(self, value: Symbolic, *inputs: Any) -> Symbolic:
        return pt.as_tensor(np.log(np.diag(self.root)).sum())


class ModelCopy:
    """A model's graph, with draws of its free variables, each with one axis of draws in front.

    Attributes:
        effects: by name.
        order: the continuous free variables. New coordinates may read only those that come before.
    """

    def __init__(self, model: pm.Model, draws: Mapping[str, np.ndarray]) -> None:
        self._initial_values = {rv.name: value for rv, value in model.rvs_to_initial_values.items()}
        self._names = set(model.named_vars)
        # PyMC will not copy a model that has initial values, so it is shown a twin without them.
        twin = object.__new__(type(model))
        vars(twin).update(vars(model), rvs_to_initial_values=dict.fromkeys(model.rvs_to_initial_values))
        self._fgraph, _ = fgraph_from_model(twin)
        self._free = {output.owner.op.name: output for output in self._fgraph.outputs if is_free(output)}
        with python_mode():
            shapes = model.eval_rv_shapes()
        self._draws = {
            name: np.reshape(draws[name], (len(draws[name]), *shapes[name])) for name in self._free
        }
        found = [effect_of(variable, self._fgraph) for variable in self._free.values()]
        self.effects = {effect.name: effect for effect in found if effect and self._draws[effect.name].size}
        self.order = self._ordered()

    def _ordered(self) -> list[str]:
        """Parents and multipliers come first, and otherwise small variables before large ones."""
        before = nx.DiGraph()
        before.add_nodes_from(self._free)
        for name, variable in self._free.items():
            before.add_edges_from((p.owner.op.name, name) for p in free_parents(variable.owner.inputs[0]))
        for name in sorted(self.effects, key=lambda name: -self._draws[name].size):
            effect = self.effects[name]
            parents = [parent.owner.op.name for parent in free_parents(*effect.multipliers)]
            if any(nx.has_path(before, name, parent) for parent in parents) or not self._scaled(effect):
                self.effects[name] = replace(effect, multipliers=())
            else:
                before.add_edges_from((parent, name) for parent in parents)
        order = nx.lexicographical_topological_sort(before, key=self._precedence)
        return [
            name for name in order if self._free[name].dtype.startswith("float") and self._draws[name].size
        ]

    def _precedence(self, name: str) -> tuple[bool, int, float]:
        """Of two effects of one size, the one whose scale is less certain comes first.

        An effect's width depends on the scales of those after it, which its coordinates do not follow.
        """
        scales = self.effects[name].scale_names if name in self.effects else []
        draws = [self._draws[scale].ravel() for scale in scales]
        variation = max([values.std() / np.abs(values).mean() for values in draws], default=np.inf)
        return name in self.effects, self._draws[name].size, -variation

    def _scaled(self, effect: Effect) -> bool:
        """Whether the multipliers are scales: continuous, positive, and no more than one for each element."""
        if not effect.multipliers:
            return False
        if any(parent.dtype != effect.variable.dtype for parent in free_parents(*effect.multipliers)):
            return False
        multiplier, elements = self._evaluate([effect.multiplier, effect.elements])
        one_each = np.broadcast_shapes(multiplier.shape[1:], elements.shape[1:]) == elements.shape[1:]
        return one_each and bool((multiplier > 0).all())

    def _evaluate(self, tensors: Sequence[Symbolic]) -> list[np.ndarray]:
        """The tensors at each draw."""
        ones = {name: pt.tensor(dtype=v.dtype, shape=self.shape_of(name)) for name, v in self._free.items()}
        many = {one: pt.tensor(dtype=one.dtype, shape=(None, *one.type.shape)) for one in ones.values()}
        given = {self._free[name]: like(self._free[name], one) for name, one in ones.items()}
        for output in self._fgraph.outputs:
            if isinstance(output.owner.op, ModelObservedRV):
                given[output] = output.owner.inputs[1]
        with python_mode():
            batched = vectorize_graph(lowered(clone_replace(list(tensors), given)), many)
        draws = [self._draws[name].astype(one.dtype) for name, one in ones.items()]
        arrays = interpreted(list(many.values()), batched)(*draws)
        shapes = [
            array.shape[array.ndim - tensor.ndim :] for array, tensor in zip(arrays, tensors, strict=True)
        ]
        return [np.broadcast_to(a, (len(draws[0]), *shape)) for a, shape in zip(arrays, shapes, strict=True)]

    def draws_of(self, name: str) -> EffectDraws:
        effect = self.effects[name]
        parts = pt.broadcast_arrays(effect.elements, effect.location, effect.scale, effect.multiplier)
        arrays = self._evaluate([*parts, unconstrained(effect.variable)])
        return EffectDraws(
            arrays[0].shape[1:], *[array.reshape(len(array), -1).astype(float) for array in arrays]
        )

    def _predictor(self, name: str) -> Symbolic:
        """A variable as the data see it, which is how later coordinates read it."""
        effect = self.effects.get(name)
        return (as_plain(self._free[name]) if effect is None else effect.elements * effect.multiplier).ravel()

    def effects_in_order(self) -> Iterator[tuple[Effect, dict[str, np.ndarray]]]:
        """Each effect, with the draws of the variables before it as (draw, element)."""
        earlier: dict[str, np.ndarray] = {}
        predictors = self._evaluate([self._predictor(name) for name in self.order]) if self.effects else []
        for name, draws in zip(self.order, predictors, strict=False):
            if name in self.effects:
                yield self.effects[name], dict(earlier)
            earlier[name] = draws

    def shape_of(self, name: str) -> tuple[int, ...]:
        return self._draws[name].shape[1:]

    def unused_name(self, name: str) -> str:
        """The name of an effect's new coordinates."""
        name += "_raw"
        return self.unused_name(name) if name in self._names else name

    def rewritten(self, changes: Mapping[str, Coordinates]) -> pm.Model:
        """The model with these effects in new coordinates. This uses the copy up."""
        # Later effects go first, so that what they read of earlier ones is replaced in its turn.
        for name in reversed(self.order):
            if name in changes:
                self._replace(self.effects[name], changes[name])
        # PyMC would give one tensor two names if a Deterministic were another named tensor as it stands.
        for node in [node for node in self._fgraph.apply_nodes if isinstance(node.op, ModelDeterministic)]:
            self._fgraph.change_node_input(node, 0, view_op(node.inputs[0]))
        model = model_from_fgraph(self._fgraph, mutate_fgraph=True)
        for rv in model.free_RVs:
            value = self._initial_values.get(rv.name)
            if not isinstance(value, pt.TensorVariable):  # that would belong to the user's graph
                model.set_initval(rv, value)
        return model

    def _replace(self, effect: Effect, new: Coordinates) -> None:
        shape = new.shape
        if new.rotation is not None:
            effect = rotated(effect, new.rotation, shape)
            shape = (len(new.rotation),)
        estimate = pt.as_tensor(new.intercept)
        for name, slopes in new.slopes.items():
            estimate += pt.dot(slopes, self._predictor(name))
        shift, stretch = shift_and_stretch(
            effect.location,
            effect.scale,
            effect.multiplier,
            new.information.reshape(shape),
            estimate.reshape(shape),
        )
        prior = effect.law((effect.location - shift) / stretch, effect.scale / stretch, shape=shape)
        name = self.unused_name(effect.name)
        self._names.add(name)
        transform = None if new.root is None else Decorrelated(new.root, shape)
        value = prior.type(name=name if transform is None else f"{name}_{transform.name}__")
        dims = effect.variable.owner.op.dims
        same_elements = new.rotation is None and shape == self.shape_of(effect.name)
        raw = model_free_rv(prior, value, transform, name, *(dims if same_elements else ()))
        restored = like(effect.variable, effect.restore(shift + stretch * raw).astype(effect.variable.dtype))
        self._fgraph.replace(
            effect.variable, model_deterministic(restored, effect.name, *dims), import_missing=True
        )
