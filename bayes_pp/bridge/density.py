"""PyMC's own joint log-density, on untransformed values. It is compiled only where that matters."""

import copy
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.transforms import _default_transform
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.transforms import IntervalTransform
from pymc.logprob.utils import local_check_parameter_to_ninf_switch, replace_rvs_by_values
from pytensor.compile import SharedVariable
from pytensor.compile.mode import Mode
from pytensor.graph.replace import clone_replace, vectorize_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import graph_inputs
from pytensor.xtensor.type import XTensorType, as_xtensor

from bayes_pp.bridge.reading.rounding import depends_on_compiling
from bayes_pp.bridge.reading.stabilise import stabilised

PYTHON_MODE = Mode(linker="py", optimizer=None)
# A value within the range of a transform comes back from it to about half of its digits, at the worst.
ROUND_TRIP_TOLERANCE = 1e-6
Values = Mapping[str, ArrayLike]
BUILDING = threading.RLock()  # PyTensor's configuration is global, so threads build their functions in turn


@contextmanager
def python_mode() -> Iterator[None]:
    """Keep PyTensor from compiling, also the inner functions of loops and the constants it folds."""
    with BUILDING, pytensor.config.change_flags(mode=PYTHON_MODE, cxx=""):
        yield


def as_plain(variable: Any) -> Any:
    """The ordinary tensor behind a `pymc.dims` variable."""
    return variable.values if isinstance(variable.type, XTensorType) else variable


def like(variable: Any, tensor: Any) -> Any:
    """An ordinary tensor, given the named dimensions of `variable` if that has any."""
    return as_xtensor(tensor, dims=variable.type.dims) if isinstance(variable.type, XTensorType) else tensor


def interpreted(inputs: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., list[np.ndarray]]:
    """A function that walks the graph in Python, quiet about the infinities that densities produce."""
    with python_mode():
        function = pytensor.function(inputs, outputs, mode=PYTHON_MODE, on_unused_input="ignore")

    def run(*arguments: Any) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            return function(*arguments)

    return run


def compiled(inputs: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., list[np.ndarray]]:
    """A function that is compiled as PyMC's samplers compile theirs."""
    with BUILDING:
        return pytensor.function(inputs, outputs, on_unused_input="ignore")  # type: ignore[no-any-return]


def lowered(outputs: Sequence[Any], constant_data: bool = True) -> list[Any]:
    """A copy of the graph in ordinary tensor operations, with today's `pm.Data` as constants or as copies."""
    outputs = [as_plain(output) for output in outputs]
    today = {
        shared: shared.type.make_constant(shared.get_value()) if constant_data else copy.deepcopy(shared)
        for shared in graph_inputs(outputs)
        if isinstance(shared, SharedVariable) and hasattr(shared.type, "shape")
    }
    outputs = clone_replace(outputs, today)
    return list(rewrite_graph(outputs, include=("lower_xtensor", "inline_ofg_expansion")))


def observed_data(model: pm.Model) -> dict[str, np.ndarray]:
    """The data of each observed variable."""
    data = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    arrays = interpreted([], lowered(data))() if data else []
    return {rv.name: np.asarray(array) for rv, array in zip(model.observed_RVs, arrays, strict=True)}


def outside_transform(rv: Any, transform: Any) -> Any | None:
    """True where a value of `rv` is one that its transform cannot produce; None if there is no such value."""
    default = _default_transform(rv.owner.op, rv)
    interval = isinstance(transform, IntervalTransform) or getattr(transform, "name", "") == "interval"
    if transform is None or (type(transform) is type(default) and not interval):
        return None
    image = transform.forward(rv, *rv.owner.inputs)
    if interval:  # a round trip through very wide bounds would lose too many digits
        return pt.isnan(as_plain(image))
    back = as_plain(transform.backward(image, *rv.owner.inputs))
    return ~(pt.abs(back - as_plain(rv)) <= ROUND_TRIP_TOLERANCE * (1 + pt.abs(as_plain(rv))))


def _total(factors: Sequence[Any]) -> np.ndarray:
    """The sum over the first axis. One impossible factor settles it, though the others then be NaN."""
    with np.errstate(invalid="ignore"):
        return np.where(np.isneginf(factors).any(axis=0), -np.inf, np.sum(factors, axis=0))


class LogDensity:
    """The joint log-density of a model as it stands now: priors, likelihood and Potentials, no Jacobian.

    Values are `{name: array}` on the variables' own scale. Every free variable must be given. An observed
    variable may be, and then replaces the data. The density is `-inf` at impossible values, at invalid
    parameters, and outside the range of a constraining transform such as `ordered`.

    Attributes:
        free, observed, potentials: names of the factors of each kind.
        data: the model's observed values.
        dtypes: of every free and observed variable.
    """

    def __init__(self, model: pm.Model) -> None:
        rvs = model.free_RVs + model.observed_RVs
        self.free = [rv.name for rv in model.free_RVs]
        self.observed = [rv.name for rv in model.observed_RVs]
        self.potentials = [potential.name for potential in model.potentials]
        self.data = observed_data(model)
        self.dtypes = {rv.name: np.dtype(rv.dtype) for rv in rvs}
        self._inputs = [as_plain(rv).type() for rv in rvs]

        values = {rv: like(rv, tensor) for rv, tensor in zip(rvs, self._inputs, strict=True)}
        terms = transformed_conditional_logp(rvs, rvs_to_values=values, rvs_to_transforms={}) if rvs else []
        terms = [as_plain(term) for term in terms]
        for i, rv in enumerate(model.free_RVs):
            outside = outside_transform(rv, model.rvs_to_transforms[rv])
            if outside is not None:
                [outside] = replace_rvs_by_values([outside], rvs_to_values=values)
                terms[i] = pt.switch(outside.any(), -np.inf, terms[i])
        if model.potentials:
            terms += replace_rvs_by_values(model.potentials, rvs_to_values=values)
        checks_to_values = in2out(local_check_parameter_to_ninf_switch)
        self._must_compile = depends_on_compiling([*rvs, *model.potentials])
        terms = stabilised(lowered(terms, constant_data=not self._must_compile))
        terms = rewrite_graph(terms, include=(), custom_rewrite=checks_to_values)
        # Without the stabilising rewrites, log(1 - sigmoid(40)) would be -inf.
        with python_mode():
            self._terms = terms if self._must_compile else rewrite_graph(terms, include=("stabilize",))

    def __call__(self, values: Values) -> float:
        """The joint log-density at one point."""
        return float(_total(list(self.factors(values).values())))

    def factors(self, values: Values) -> dict[str, float]:
        """The log-density of each variable given its parents, and each Potential, at one point."""
        return {name: float(term.sum()) for name, term in self.pointwise(values).items()}

    def pointwise(self, values: Values) -> dict[str, np.ndarray]:
        """As `factors`, with one term for each element (for each row of a multivariate variable)."""
        return self._named(self._one(*self._arguments(values)))

    def many(self, values: Values) -> np.ndarray:
        """The joint log-density at many points. Every array in `values` has one more axis in front."""
        terms = self.pointwise_many(values).values()
        return _total([term.sum(axis=tuple(range(1, term.ndim))) for term in terms])

    def pointwise_many(self, values: Values) -> dict[str, np.ndarray]:
        """As `pointwise`, at many points: far quicker than a loop."""
        arguments = self._arguments(values)
        batched = tuple(name in values for name in self.dtypes)
        count = max(len(argument) for argument, many in zip(arguments, batched, strict=True) if many)
        if batched not in self._vectorised:
            self._vectorised[batched] = self._vectorise(batched)
        terms = self._vectorised[batched](*arguments)
        # A term that involves none of the given variables comes back once.
        shapes = [term.shape[term.ndim - one.ndim :] for term, one in zip(terms, self._terms, strict=True)]
        return self._named([np.broadcast_to(t, (count, *s)) for t, s in zip(terms, shapes, strict=True)])

    @cached_property
    def _one(self) -> Callable[..., list[np.ndarray]]:
        return self._function(self._inputs, self._terms)

    @cached_property
    def _vectorised(self) -> dict[tuple[bool, ...], Callable[..., list[np.ndarray]]]:
        return {}

    def _vectorise(self, batched: tuple[bool, ...]) -> Callable[..., list[np.ndarray]]:
        inputs = [
            pt.tensor(dtype=one.dtype, shape=(None, *one.type.shape)) if many else one
            for one, many in zip(self._inputs, batched, strict=True)
        ]
        return self._function(
            inputs, vectorize_graph(self._terms, dict(zip(self._inputs, inputs, strict=True)))
        )

    def _function(self, inputs: Sequence[Any], terms: Sequence[Any]) -> Callable[..., list[np.ndarray]]:
        return (compiled if self._must_compile else interpreted)(inputs, terms)

    def _arguments(self, values: Values) -> list[np.ndarray]:
        given = {**self.data, **values}
        if missing := [name for name in self.free if name not in given]:
            raise ValueError(f"No value was given for {', '.join(map(repr, missing))}.")
        arguments = []
        for name, dtype in self.dtypes.items():
            value = np.asarray(given[name])
            if dtype.kind != "f" and value.dtype.kind == "f" and np.any(value != np.floor(value)):
                raise ValueError(f"{name!r} is discrete, and was given a value that is not a whole number.")
            arguments.append(value.astype(dtype, copy=False))
        return arguments

    def _named(self, terms: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        return dict(zip([*self.dtypes, *self.potentials], map(np.asarray, terms), strict=True))

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("_one", "_vectorised")}
