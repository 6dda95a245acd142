"""Read a PyMC model into a factor graph, leaving the model as it was."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.distribution import PartialObservedRV
from pymc.distributions.transforms import _default_transform
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors

from bayes_pp.expr.nodes import Const
from bayes_pp.expr.tensors import Tensor, assemble, log, require, tensor
from bayes_pp.graph.bounds import with_bounds_absorbed
from bayes_pp.graph.charts import counts_chart
from bayes_pp.graph.compress import compress
from bayes_pp.graph.factors import Factor, Graph, Term, Variable, new_variable, terms_of
from bayes_pp.graph.laws import LAWS, LOG_ROOT_TWO_PI, Law
from bayes_pp.graph.points import random_point

from .stabilise import stabilised
from .supports import Support, transform_chart
from .translate import Translator, leaf_value
from .validate import parameter_constraints, refuse_point_masses, refuse_unless


def read_model(model: pm.Model, observed: Mapping[str, Any] | None = None) -> Graph:
    """The model's factor graph at its current data; `observed` replaces observed values and `pm.Data`.

    Raises ValueError, naming the variable, for data or parameters that its distribution cannot take.
    """
    if not isinstance(model, pm.model.core.BaseModel):
        raise ValueError(f"expected a PyMC model, got {type(model).__name__}")
    graph = with_bounds_absorbed(_Reader(model, observed or {}).graph())
    terms = tuple(compress(graph.terms))
    for term in terms:
        if isinstance(term.expr, Const) and not np.isfinite(term.expr.values).all():
            raise ValueError(
                f"{term.origin}: the data are impossible under the model, whatever its parameters"
            )
    return replace(graph, terms=terms)


def data_of(model: pm.Model) -> dict[str, np.ndarray]:
    """The present value of each `pm.Data`, frozen or not."""
    return {data.name: np.asarray(leaf_value(data)) for data in model.data_vars if data.owner is None}


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, IndexError, NotImplementedError) as error:
        raise ValueError(f"{name}: {error}") from error


def _probe(
    variables: Mapping[str, Variable], rng: np.random.Generator, names: Iterable[str]
) -> dict[str, np.ndarray]:
    """A random state of those of the named variables that have been read."""
    return {name: random_point(variables[name], rng) for name in sorted(names) if name in variables}


class _Reader:
    def __init__(self, model: pm.Model, observed: Mapping[str, Any]) -> None:
        self.model, self.observed = model, observed
        self.variables: dict[str, Variable] = {}
        self.factors: dict[str, Factor] = {}
        self.terms: list[Term] = []
        # Not a method: a cycle through the translator would keep all the uncompressed terms alive.
        self.probe = partial(_probe, self.variables, np.random.default_rng(0))
        self.translate = Translator(self.probe)

    def graph(self) -> Graph:
        model = self.model
        if strangers := set(self.observed) - {x.name for x in (*model.observed_RVs, *model.data_vars)}:
            raise ValueError(f"{', '.join(sorted(strangers))}: not an observed variable or Data of the model")
        for container in model.data_vars:
            if container.name in self.observed:
                values = np.array(self.observed[container.name], ndmin=container.ndim)
                if values.ndim != container.ndim:
                    raise ValueError(
                        f"{container.name}: expected {container.ndim} dimensions, got {values.ndim}"
                    )
                self.translate.known[container] = values
        free = set(model.free_RVs)
        position = {name: i for i, name in enumerate(model.named_vars)}  # parents are defined before children
        for rv in sorted(model.basic_RVs, key=lambda rv: position[rv.name]):
            with _blaming(rv.name):
                (self.read_latent if rv in free else self.read_observed)(rv)
        for potential in model.potentials:
            with _blaming(potential.name):
                self.add(potential.name, self.translate(potential))
                self.factors[potential.name] = Factor(potential.name, "potential", "potential")
        outputs = {}
        for output in (*model.free_RVs, *model.deterministics):
            with _blaming(output.name):
                outputs[output.name] = self.translate(output)
        return Graph(
            self.variables,
            tuple(self.terms),
            self.factors,
            outputs,
            frozenset(name for name in outputs if not model[name].dtype.startswith("float")),
            {name: tuple(dims) for name, dims in model.named_vars_to_dims.items()},
            {dim: labels for dim, labels in model.coords.items() if labels is not None},
        )

    def add(self, name: str, density: Tensor, shape: tuple[int, ...] | None = None) -> None:
        if shape is not None:
            density = density.broadcast_to(np.broadcast_shapes(shape, density.shape))
        self.terms += terms_of(density.expr, density.size, name)

    def plain(self, rv: Any) -> Any:
        return self.translate.unlabelled(rv) if hasattr(rv.type, "dims") else rv

    def declared(self, rv: Any, name: str) -> tuple[str, Law | None, dict[str, Tensor]]:
        """The distribution's name; and its law and checked parameters, if it is one of ours."""
        op = rv.owner.op
        key = getattr(op, "name", None) or type(op).__name__.removesuffix("RV").strip("_")
        law = LAWS.get(key) if type(op).__module__.startswith(("pymc.dist", "pytensor.")) else None
        if law is None or "Custom" in type(op).__name__:
            return (key if law is None else f"custom {key}"), None, {}
        parameters = dict(zip(law.domains, map(self.translate, op.dist_params(rv.owner)), strict=True))
        for parameter, domain in law.domains.items():
            for constraint in parameter_constraints(
                parameter, parameters[parameter], domain, self.variables, self.terms, self.probe
            ):
                self.add(name, constraint)
        return key, law, parameters

    def add_density(
        self, name: str, rv: Any, value: Tensor, law: Law | None, parameters: dict[str, Tensor]
    ) -> None:
        if law is not None:
            self.add(
                name, law.density(value, *parameters.values()), value.shape[: value.ndim - law.event_ndim]
            )
        elif getattr(rv.owner.op, "name", None) == "ZeroSumNormal":
            # PyMC also tests the sums, which the transform guarantees; that would hide the Gaussian.
            sigma = self.translate(rv.owner.op.dist_params(rv.owner)[0])
            freedom = np.prod([1 - 1 / n for n in value.shape[-rv.owner.op.ndim_supp :]])
            self.add(
                name, -0.5 * (value / sigma) ** 2 - freedom * (log(sigma) + LOG_ROOT_TWO_PI), value.shape
            )
        else:
            known = self.translate.known
            parents = [x for x in ancestors(rv.owner.inputs, blockers=known) if x in known and x.owner]
            alone = clone_replace(
                rv, {x: self.translate.stand_in(x, known[x]) for x in parents if x is not rv}
            )
            data = value if value.constant is None else value.constant.astype(rv.dtype)
            [density] = stabilised([pm.logp(alone, self.translate.stand_in(rv, data), warn_rvs=False)])
            self.add(name, self.translate(density))

    def read_latent(self, source: Any) -> None:
        name, rv, translate = source.name, self.plain(source), self.translate
        shape, integer = translate.shape(rv), not rv.dtype.startswith("float")
        incomplete = isinstance(rv.owner.op, PartialObservedRV)
        whole = rv.owner.inputs[0] if incomplete else rv
        key, law, parameters = self.declared(whole, name)
        if law is None and not integer:
            refuse_point_masses(whole, translate.known, incomplete)

        support = Support()
        if law is not None and not incomplete:
            support.bound(*law.support(*parameters.values()))
            support.space, support.transform = (
                law.space,
                _default_transform(rv.owner.op, rv) if law.space else None,
            )
        elif not integer and not incomplete and (default := _default_transform(rv.owner.op, rv)) is not None:
            support.constrain(default, rv.owner, translate)
        natural = support.fixed(shape)
        if (transform := self.model.rvs_to_transforms.get(source)) is not None and not integer:
            support.constrain(transform, rv.owner, translate)
        lower, upper = support.fixed(shape)
        refuse_unless(
            lower <= upper if integer else lower < upper, lower, "its lower bound", "below its upper bound"
        )

        variable = new_variable(name, shape, lower, upper, integer, initial=self.initial(source, shape))
        if support.space:
            of_labels = type(support.transform).__module__.startswith("pymc.dims")
            chart = (
                counts_chart(variable.unknown, shape, parameters["n"])
                if integer
                else transform_chart(
                    variable.unknown, source if of_labels else rv, shape, support.transform, translate
                )
            )
            variable = replace(variable, space=support.space, chart=chart)
        self.variables[name] = variable
        value = translate.known[source] = Tensor(variable.elements, shape)
        for condition in support.conditions(value):
            self.add(name, require(condition))

        narrowed = (
            support.order
            or support.space != (law and law.space)
            or (natural[0] < lower).any()
            or (natural[1] > upper).any()
        )
        normalised = bool(law and law.proper and not narrowed and not incomplete)
        self.factors[name] = Factor(name, "prior", key, value, parameters, normalised)
        if not incomplete:
            self.add_density(name, rv, value, law, parameters)
            return
        seen, missing = translate.known[rv.owner.outputs[0]], np.asarray(translate.value(rv.owner.inputs[1]))
        missing = np.broadcast_to(
            missing.reshape(missing.shape + (1,) * (whole.ndim - missing.ndim)), translate.shape(whole)
        )

        def interleave(parts: list[np.ndarray]) -> np.ndarray:
            layout = np.empty(missing.shape, dtype=int)
            layout[~missing], layout[missing] = parts[0].ravel(), parts[1].ravel()
            return layout

        translate.known[whole] = joined = assemble([seen, value], interleave)
        self.add_density(name, whole, joined, law, parameters)

    def initial(self, rv: Any, shape: tuple[int, ...]) -> np.ndarray | None:
        given = self.model.rvs_to_initial_values.get(rv)
        if given is None or isinstance(given, str) or hasattr(given, "owner"):
            return None
        return np.broadcast_to(np.asarray(given, dtype=float), shape).reshape(-1)

    def read_observed(self, source: Any) -> None:
        name, rv = source.name, self.plain(source)
        given = self.model.rvs_to_values[source]
        if given.owner and type(getattr(given.owner.op, "scalar_op", None)).__name__ == "Cast":
            given = given.owner.inputs[0]  # so that a fractional count is seen, not truncated
        data = np.asarray(
            self.observed[name] if name in self.observed else self.translate.value(given), dtype=float
        )
        refuse_unless(np.isfinite(data), data, "an observation", "finite")
        if not rv.dtype.startswith("float"):
            refuse_unless(data == np.floor(data), data, "an observation", "a whole number")
        self.translate.known[source] = data.astype(rv.dtype, copy=False)
        if isinstance(rv.owner.op, PartialObservedRV):
            return  # its density is read with the missing part
        value = tensor(data)
        key, law, parameters = self.declared(rv, name)
        if law is not None:
            support = Support()
            support.bound(*law.support(*parameters.values()))
            shape = np.broadcast_shapes(data.shape, *[bound.shape for bound in support.lower + support.upper])
            lower, upper = (x.reshape(shape) if x.size > 1 else x[0] for x in support.fixed(shape))
            for good, bound, side in ((lower <= data, lower, "least"), (data <= upper, upper, "most")):
                limit = np.broadcast_to(bound, good.shape).flat[np.argmin(good)] if good.size else 0
                refuse_unless(good, data, "an observation", f"at {side} {limit:g}")
            for condition in support.conditions(value):
                self.add(name, require(condition))
        self.factors[name] = Factor(
            name, "likelihood", key, value, parameters, law is not None and law.proper
        )
        self.add_density(name, rv, value, law, parameters)
