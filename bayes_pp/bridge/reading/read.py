"""Read a PyMC model into a factor graph, leaving the model as it was."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal
from weakref import WeakKeyDictionary

import numpy as np
import pymc as pm
from pymc.distributions.distribution import PartialObservedRV
from pytensor.graph.traversal import ancestors
from pytensor.scalar import Cast

from bayes_pp.bridge.reading.rules.base import ShapeMismatch, is_float
from bayes_pp.bridge.snapshot import Snapshot
from bayes_pp.expr.nodes import Const
from bayes_pp.expr.tensors import Shape, Tensor, assemble, require, tensor
from bayes_pp.graph.bounds import with_bounds_absorbed
from bayes_pp.graph.compress import compress
from bayes_pp.graph.coordinates.transforms import counts_transform
from bayes_pp.graph.factors import Factor, Graph, Variable, new_variable
from bayes_pp.graph.finding import Finding, InvalidModel, OutOfSupport
from bayes_pp.graph.points import random_point
from bayes_pp.graph.terms import Term, terms_of

from . import shapes
from .distributions import (
    Distribution,
    density_of,
    draws_within,
    is_users_own,
    recognise,
    zero_sum_conditions,
)
from .point_masses import refuse_point_masses
from .rounding import is_scalar_op
from .supports import Support, manifold_transform
from .translate import Translator, leaf_value
from .validate import check_observations, parameter_constraints, refuse_unless

IMPOSSIBLE = "the data are impossible under the model, whatever its parameters"

_remembered: WeakKeyDictionary[pm.Model, tuple[Snapshot, Graph]] = WeakKeyDictionary()


def read_model(model: pm.Model, observed: Mapping[str, Any] | None = None) -> Graph:
    """The model's factor graph at its current data; `observed` replaces observed values and `pm.Data`.

    Raises InvalidModel, with a finding for each statement that is at fault: "broadcast" where PyMC refuses
    its shapes, "support" for data or parameters that it cannot take, and "unreadable" for anything else.
    For as long as a model and its data are unchanged, every call gives the same Graph.
    """
    _require_model(model)
    if observed:
        return _read(model, observed)
    remembered = _remembered.get(model)
    if remembered is None or not remembered[0].matches(model):
        remembered = _remembered[model] = Snapshot(model), _read(model, {})
    return remembered[1]


def _require_model(model: Any) -> None:
    if not isinstance(model, pm.model.core.BaseModel):
        raise ValueError(f"expected a PyMC model, got {type(model).__name__}")


def _read(model: pm.Model, observed: Mapping[str, Any]) -> Graph:
    reader = _Reader(model, observed)
    reader.read()
    if reader.findings:
        raise InvalidModel(reader.findings)
    graph = with_bounds_absorbed(reader.graph())
    del reader  # it holds every intermediate column of the data
    terms = tuple(compress(graph.terms))
    if impossible := dict.fromkeys(term.origin for term in terms if _is_impossible(term)):
        raise InvalidModel(OutOfSupport(IMPOSSIBLE).finding(name) for name in impossible)
    return replace(graph, terms=terms)


def require_matching_shapes(model: pm.Model) -> None:
    """Raise InvalidModel if PyMC refuses the model's shapes. Its data may be mere placeholders."""
    _require_model(model)
    reader = _Reader(model, {})
    reader.read()
    if findings := [finding for finding in reader.findings if finding.code == "broadcast"]:
        raise InvalidModel(findings)


def data_of(model: pm.Model) -> dict[str, np.ndarray]:
    """The present value of each `pm.Data`, frozen or not."""
    return {data.name: np.asarray(leaf_value(data)) for data in model.data_vars if data.owner is None}


def _is_impossible(term: Term) -> bool:
    return isinstance(term.expr, Const) and not np.isfinite(term.expr.values).all()


def _probe(
    variables: Mapping[str, Variable], rng: np.random.Generator, names: Iterable[str]
) -> dict[str, np.ndarray]:
    """A random state of those of the named variables that have been read."""
    return {name: random_point(variables[name], rng) for name in sorted(names) if name in variables}


class _Reader:
    """Reads the statements in order. A fault becomes a finding, and reading goes on with the next."""

    def __init__(self, model: pm.Model, replaced: Mapping[str, Any]) -> None:
        self.model = model
        self.replaced = replaced
        self.rvs = set(model.basic_RVs)
        self.variables: dict[str, Variable] = {}
        self.factors: dict[str, Factor] = {}
        self.terms: list[Term] = []
        self.outputs: dict[str, Tensor] = {}
        self.findings: list[Finding] = []
        self.failed: set[Any] = set()
        # Not a method: a cycle through the translator would keep all the uncompressed terms alive.
        self.probe = partial(_probe, self.variables, np.random.default_rng(0))
        self.translate = Translator(self.probe)
        self._replace_data()

    def _replace_data(self) -> None:
        model = self.model
        if strangers := set(self.replaced) - {x.name for x in (*model.observed_RVs, *model.data_vars)}:
            raise ValueError(f"{', '.join(sorted(strangers))}: not an observed variable or Data of the model")
        for data in model.data_vars:
            if data.name in self.replaced:
                values = np.array(self.replaced[data.name], ndmin=data.ndim)
                if values.ndim != data.ndim:
                    raise ValueError(f"{data.name}: expected {data.ndim} dimensions, got {values.ndim}")
                self.translate.known[data] = values

    def read(self) -> None:
        model = self.model
        free = set(model.free_RVs)
        position = {name: i for i, name in enumerate(model.named_vars)}  # parents are defined before children
        for rv in sorted(model.basic_RVs, key=lambda rv: position[rv.name]):
            self._attempt(self._read_latent if rv in free else self._read_observed, rv)
        for potential in model.potentials:
            self._attempt(self._read_potential, potential)
        if not self.findings:  # an output would only repeat the fault of a statement that uses it
            for output in (*model.free_RVs, *model.deterministics):
                self._attempt(self._read_output, output)

    def graph(self) -> Graph:
        model = self.model
        known = self.translate.known
        observed_data = set(ancestors([model.rvs_to_values[rv] for rv in model.observed_RVs]))
        constants = {x.name: self.translate.value(x) for x in model.data_vars if x not in observed_data}
        return Graph(
            variables=self.variables,
            terms=tuple(self.terms),
            factors=self.factors,
            outputs=self.outputs,
            integer_outputs=frozenset(name for name in self.outputs if not is_float(model[name])),
            dims={name: tuple(dims) for name, dims in model.named_vars_to_dims.items()},
            coords={dim: labels for dim, labels in model.coords.items() if labels is not None},
            observed_data={rv.name: np.asarray(known[rv]) for rv in model.observed_RVs},
            constant_data={name: data for name, data in constants.items() if isinstance(data, np.ndarray)},
        )

    def _attempt(self, read: Callable[[Any], None], statement: Any) -> None:
        if self.failed and any(
            x in self.failed for x in ancestors([statement], blockers=self.translate.known)
        ):
            return
        self.translate.stretched.clear()
        try:
            read(statement)
        except (ValueError, IndexError, NotImplementedError) as error:
            self.findings += self._explain(statement, error)
            if statement not in self.translate.known:
                self.failed.add(statement)

    def _explain(self, statement: Any, error: Exception) -> list[Finding]:
        name = statement.name
        if isinstance(error, InvalidModel):
            return list(error.findings)
        if isinstance(error, OutOfSupport):
            return [error.finding(name)]
        if statement in self.rvs and (finding := self._misfit_of_parameters(statement)):
            return [finding]
        if isinstance(error, ShapeMismatch):
            return [shapes.mismatch(name, shapes.COMBINED, *error.shapes)]
        code = "support" if isinstance(error, IndexError) else "unreadable"
        return [Finding(code, "error", (name,), f"{name}: {error}")]

    def _misfit_of_parameters(self, source: Any) -> Finding | None:
        """The finding, if a parameter's shape does not fit the variable's and PyMC refuses that."""
        translate = self.translate
        try:
            rv = self._plain(source)
            shape = translate.shape(source)
            misfits = [x for x in shapes.parameter_shapes(rv, translate) if not shapes.fits_into(x, shape)]
        except (ValueError, IndexError, NotImplementedError):  # a parameter is at fault by itself
            return None
        if not misfits or not shapes.pymc_refuses(source, shape, self.rvs, translate):
            return None
        what = shapes.OBSERVED if source in self.model.observed_RVs else shapes.DECLARED
        return shapes.mismatch(source.name, what, shape, shapes.most_alike(misfits, shape))

    def _refuse_stretching(self, statement: Any, shape: Shape | None) -> None:
        stretched = self.translate.stretched
        if (
            stretched
            and not self.replaced
            and shapes.pymc_refuses(statement, shape, self.rvs, self.translate)
        ):
            raise InvalidModel([shapes.mismatch(statement.name, shapes.COMBINED, *stretched[0])])

    def _checked_shape(self, source: Any, distribution: Distribution, shape: Shape) -> Shape:
        """The shape over which one of our laws is summed, given that of its value."""
        rv, law = distribution.rv, distribution.law
        assert law is not None
        batch = shape[: len(shape) - law.event_ndim]
        if self.replaced:  # the model's own sizes do not apply
            return batch
        declared = self.translate.inferred_shape(rv)[: len(batch)]
        parameters = distribution.parameters.values()
        batches = [x.shape[: x.ndim - n] for x, n in zip(parameters, law.parameter_ndims, strict=True)]
        if not all(shapes.fits_into(x, declared) for x in batches) and (
            finding := self._misfit_of_parameters(source)
        ):
            raise InvalidModel([finding])
        if not shapes.fits_into(batch, declared) and shapes.pymc_refuses(
            source, shape, self.rvs, self.translate
        ):
            raise InvalidModel([shapes.mismatch(source.name, shapes.SIZED, shape, declared)])
        variables = [
            self.model.rvs_to_values[source] if source is rv else rv,
            *rv.owner.op.dist_params(rv.owner),
        ]
        for variable, own in zip(variables, [batch, *batches], strict=True):
            self.translate.note_stretching(variable.type.shape[: len(own)], own, declared)
        return declared

    def _add(self, name: str, density: Tensor) -> None:
        self.terms += terms_of(density.expr, density.size, name)

    def _plain(self, rv: Any) -> Any:
        return self.translate.unlabelled(rv) if hasattr(rv.type, "dims") else rv

    def _distribution(self, name: str, rv: Any) -> Distribution:
        """The distribution, with its parameters checked as far as the data allow and constrained beyond."""
        distribution = recognise(rv, self.translate)
        if distribution.law is None:
            return distribution
        for parameter, domain in distribution.law.domains.items():
            value = distribution.parameters[parameter]
            for term in parameter_constraints(
                parameter, value, domain, self.variables, self.terms, self.probe
            ):
                self._add(name, term)
        return distribution

    def _factor(
        self,
        name: str,
        role: Literal["prior", "likelihood"],
        distribution: Distribution,
        value: Tensor,
        **traits: bool,
    ) -> Factor:
        custom = any(map(is_users_own, draws_within(distribution.rv, self.rvs)))
        return Factor(name, role, distribution.key, value, distribution.parameters, custom=custom, **traits)

    def _add_density(self, name: str, distribution: Distribution, value: Tensor, batch: Shape) -> None:
        density = density_of(distribution, value, self.translate)
        self._add(name, density.broadcast_to(np.broadcast_shapes(batch, density.shape)))

    def _read_potential(self, potential: Any) -> None:
        self._add(potential.name, self.translate(potential))
        self.factors[potential.name] = Factor(potential.name, "potential", "potential")
        self._refuse_stretching(potential, None)

    def _read_output(self, output: Any) -> None:
        self.outputs[output.name] = self.translate.stored(output)

    def _read_observed(self, source: Any) -> None:
        name = source.name
        rv = self._plain(source)
        data = self._observations(source)
        with np.errstate(invalid="ignore"):
            self.translate.known[source] = data.astype(rv.dtype, copy=False)
        if isinstance(rv.owner.op, PartialObservedRV):
            return  # its density is read with the missing part
        distribution = self._distribution(name, rv)
        law = distribution.law
        batch = self._checked_shape(source, distribution, data.shape) if law else ()
        self._refuse_stretching(source, data.shape)

        value = tensor(data)
        for condition in check_observations(data, distribution, whole_numbers=not is_float(rv)):
            self._add(name, require(condition))
        for term in zero_sum_conditions(rv, value):
            if not np.isfinite(np.asarray(term.constant)).all():
                raise OutOfSupport("the observations of a ZeroSumNormal must sum to zero, and these do not")
        proper = law is not None and law.proper
        self.factors[name] = self._factor(name, "likelihood", distribution, value, normalised=proper)
        self._add_density(name, distribution, value, batch)
        self._refuse_stretching(source, data.shape)

    def _observations(self, source: Any) -> np.ndarray:
        if source.name in self.replaced:
            return np.asarray(self.replaced[source.name], dtype=float)
        given = self.model.rvs_to_values[source]
        if is_scalar_op(given.owner, Cast):
            given = given.owner.inputs[0]  # so that a fractional count is seen, not truncated
        return np.asarray(self.translate.value(given), dtype=float)

    def _read_latent(self, source: Any) -> None:
        rv = self._plain(source)
        if isinstance(rv.owner.op, PartialObservedRV):
            self._read_missing_part(source)
            return
        name = source.name
        shape = self.translate.shape(rv)
        distribution = self._distribution(name, rv)
        law = distribution.law
        batch = self._checked_shape(source, distribution, shape) if law else ()
        if law is None and is_float(rv):
            refuse_point_masses(rv, self.translate.known, missing=False)

        natural = Support.of(distribution, self.translate)
        support = self._with_transform(natural, source, rv)
        value = self._declare(source, distribution, support, shape)
        # PyMC splits a variable of independent elements in two, and keeps the whole as a Deterministic.
        whole = name.removesuffix("_unobserved")
        imputed = whole != name and f"{whole}_observed" in self.model.named_vars
        normalised = law is not None and law.proper and not support.narrower_than(natural, shape)
        self.factors[name] = self._factor(
            name, "prior", distribution, value, normalised=normalised, imputed=imputed
        )
        self._add_density(name, distribution, value, batch)
        self._refuse_stretching(source, shape)

    def _read_missing_part(self, source: Any) -> None:
        """The missing elements of a vector that is partly observed, with the density of the whole vector."""
        name = source.name
        translate = self.translate
        whole, mask = source.owner.inputs[:2]
        distribution = self._distribution(name, whole)
        if distribution.law is None and is_float(whole):
            refuse_point_masses(whole, translate.known, missing=True)
        support = self._with_transform(Support(), source, source)
        value = self._declare(source, distribution, support, translate.shape(source))
        self.factors[name] = self._factor(name, "prior", distribution, value, imputed=True)

        missing = np.asarray(translate.value(mask))
        missing = missing.reshape(missing.shape + (1,) * (whole.ndim - missing.ndim))
        missing = np.broadcast_to(missing, translate.shape(whole))

        def interleave(parts: list[np.ndarray]) -> np.ndarray:
            layout = np.empty(missing.shape, dtype=int)
            layout[~missing] = parts[0].ravel()
            layout[missing] = parts[1].ravel()
            return layout

        joined = assemble([translate.known[source.owner.outputs[0]], value], interleave)
        translate.known[whole] = joined
        for condition in Support.of_law(distribution).all_conditions(joined):
            self._add(name, require(condition))
        for term in zero_sum_conditions(whole, joined):
            self._add(name, term)
        self._add_density(name, distribution, joined, ())

    def _with_transform(self, support: Support, source: Any, rv: Any) -> Support:
        transform = self.model.rvs_to_transforms.get(source)
        if transform is None or not is_float(rv):
            return support
        return support.constrained(transform, rv.owner, self.translate)

    def _declare(self, source: Any, distribution: Distribution, support: Support, shape: Shape) -> Tensor:
        """Enter a latent variable, with the terms that keep it in its support, and give its elements."""
        name = source.name
        integer = not is_float(source)
        lower, upper = support.fixed(shape)
        has_room = lower <= upper if integer else lower < upper
        refuse_unless(has_room, lower, "its lower bound", "below its upper bound")
        variable = new_variable(name, shape, lower, upper, integer, initial=self._initial(source, shape))
        if support.space and integer:
            coordinates = counts_transform(variable.unknown, shape, distribution.parameters["n"])
            variable = replace(variable, space=support.space, transform=coordinates)
        elif support.space:
            takes_labels = type(support.pymc_transform).__module__.startswith("pymc.dims")
            rv = source if takes_labels else self._plain(source)
            coordinates = manifold_transform(
                variable.unknown, rv, shape, support.pymc_transform, self.translate
            )
            variable = replace(variable, space=support.space, transform=coordinates)
        self.variables[name] = variable
        value = Tensor(variable.elements, shape)
        self.translate.known[source] = value
        for condition in support.conditions(value):
            self._add(name, require(condition))
        return value

    def _initial(self, rv: Any, shape: Shape) -> np.ndarray | None:
        given = self.model.rvs_to_initial_values.get(rv)
        if given is None or isinstance(given, str) or hasattr(given, "owner"):
            return None
        return np.broadcast_to(np.asarray(given, dtype=float), shape).reshape(-1)
