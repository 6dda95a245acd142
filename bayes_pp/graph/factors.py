"""The factor graph: latent variables, and a log-density that is a sum of terms."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from bayes_pp.expr.algebra import is_op
from bayes_pp.expr.evaluate import State
from bayes_pp.expr.nodes import Const, Expr, Ref, Unknown
from bayes_pp.expr.rows import elements, substitution
from bayes_pp.expr.tensors import Tensor

from .laws import LAWS, Space
from .terms import Term, log_density, rewritten


def user_name(name: str) -> str:
    """The model's name for a variable that may be another one's coordinates, or a piece of it."""
    return name.partition("\0")[0]


@dataclass(frozen=True)
class Transform:
    """A variable as a function of free coordinates.

    Attributes:
        coordinates: the variable that holds them.
        value: the original variable's elements, in terms of the coordinates.
        log_jacobian: the terms that the change adds to the log-density.
        inverse: the coordinates, in terms of the original variable.
    """

    coordinates: Variable
    value: Expr
    log_jacobian: tuple[Term, ...]
    inverse: Expr


@dataclass(frozen=True, eq=False)
class Variable:
    """A latent variable. `lower` and `upper` bound its flattened elements, and have one entry if all agree.

    Beyond "real" and "integer", the space constrains elements jointly: a "simplex" along the last axis,
    positive-"definite" matrices in the last two, or some other "manifold". These have a `transform`.
    """

    unknown: Unknown
    shape: tuple[int, ...]
    lower: np.ndarray
    upper: np.ndarray
    space: Space = "real"
    transform: Callable[[], Transform] | None = None
    initial: np.ndarray | None = None

    @property
    def name(self) -> str:
        return self.unknown.name

    @property
    def size(self) -> int:
        return self.unknown.size

    @property
    def discrete(self) -> bool:
        return self.unknown.integer

    @property
    def elements(self) -> Ref:
        return elements(self.unknown)

    @property
    def states(self) -> float:
        """How many values span the range of all elements; infinite unless they are bounded integers."""
        return float(self.upper.max() - self.lower.min() + 1) if self.space == "integer" else np.inf

    def ranges_over(self, lower: float, upper: float) -> bool:
        return self.space == "real" and bool((self.lower == lower).all() and (self.upper == upper).all())


@dataclass(frozen=True, eq=False)
class Factor:
    """One statement of the model, as the user wrote it.

    `law` is a key of `laws.LAWS`, with `parameters` by name, or else PyMC's name for the distribution.
    `normalised` is True only if the terms are known to integrate to one over the variable's support.
    `custom` says that the user wrote the density, and `imputed` that PyMC made the variable for missing data.
    """

    name: str
    role: Literal["prior", "likelihood", "potential"]
    law: str
    value: Tensor | None = None
    parameters: Mapping[str, Tensor] = field(default_factory=dict)
    normalised: bool = False
    custom: bool = False
    imputed: bool = False

    @property
    def proper(self) -> bool:
        """False for a flat prior. Whether a Potential or a user's own density is proper is not known here."""
        return self.law not in LAWS or LAWS[self.law].proper


@dataclass(frozen=True, eq=False)
class Graph:
    """A model, or what is left of one.

    Attributes:
        variables: the latent variables, parents before children.
        terms: what adds up to the log-density.
        factors: the model's statements, by name.
        outputs: the model's free variables and Deterministics. They may read collapsed variables.
        integer_outputs: those of the outputs that are whole numbers.
        dims, coords: the names of each variable's axes, and the labels along each named axis.
        observed_data, constant_data: the observations and the other `pm.Data`, as PyMC reports them.
    """

    variables: Mapping[str, Variable]
    terms: tuple[Term, ...]
    factors: Mapping[str, Factor]
    outputs: Mapping[str, Tensor]
    integer_outputs: frozenset[str]
    dims: Mapping[str, tuple[str | None, ...]]
    coords: Mapping[str, Any]
    observed_data: Mapping[str, np.ndarray] = field(default_factory=dict)
    constant_data: Mapping[str, np.ndarray] = field(default_factory=dict)

    def touching(self, names: Iterable[str]) -> list[Term]:
        """The terms that read any of these variables."""
        wanted = frozenset(names)
        return [term for term in self.terms if not wanted.isdisjoint(term.expr.variables)]

    def blanket(self, names: Iterable[str]) -> list[str]:
        """The other variables that share a term with these."""
        wanted = frozenset(names)
        near = frozenset().union(*[term.expr.variables for term in self.touching(wanted)]) - wanted
        return [name for name in self.variables if name in near]

    def groups(
        self, variables: Iterable[Variable], fit: Callable[[tuple[Variable, ...]], bool] = lambda _: True
    ) -> list[tuple[Variable, ...]]:
        """Join variables that share a term, for as long as they fit in one group."""
        group_of: dict[str, tuple[Variable, ...]] = {v.name: (v,) for v in variables}
        place = {name: i for i, name in enumerate(group_of)}
        for term in self.terms:
            met = {group_of[name][0].name for name in term.expr.variables if name in group_of}
            if len(met) < 2:
                continue
            joined = tuple(v for name in sorted(met, key=place.__getitem__) for v in group_of[name])
            if fit(joined):
                group_of.update({v.name: joined for v in joined})
        return list(dict.fromkeys(group_of.values()))

    def components(self) -> list[frozenset[str]]:
        """The sets of variables that no term links with each other."""
        return [frozenset(v.name for v in group) for group in self.groups(self.variables.values())]

    def linked_to(self, name: str, given: Iterable[str] = ()) -> list[str]:
        """The other variables that a chain of terms links with this one, without passing through `given`."""
        found = {name}
        closed = set(given)
        while new := set(self.blanket(found)) - closed:
            found |= new
        return [other for other in self.variables if other in found and other != name]

    def parents(self, *names: str) -> list[str]:
        """The other variables that the named priors, likelihoods or Potentials read."""
        origins = {user_name(name) for name in names}
        read = frozenset().union(*[term.expr.variables for term in self.terms if term.origin in origins])
        return [other for other in self.variables if other in read and other not in names]

    def childless(self) -> list[str]:
        """The variables that enter no term but their own prior."""
        read_by_others = {
            name for term in self.terms for name in term.expr.variables if user_name(name) != term.origin
        }
        return [name for name in self.variables if name not in read_by_others]

    def removable(self) -> list[str]:
        """The childless variables that integrate to one, so that `without` leaves the others' posterior."""
        # A requirement that a prior puts on its parents alone would be lost with it.
        restricting = {
            term.origin
            for term in self.terms
            if is_op(term.expr, "require") and term.origin not in term.expr.variables
        }
        normalised = {name for name, factor in self.factors.items() if factor.normalised}
        return [name for name in self.childless() if name in normalised and name not in restricting]

    def predictions(self) -> list[str]:
        """The removable variables that have parents: missing data, and new values that the model predicts."""
        return [name for name in self.removable() if self.parents(name)]

    def without(self, names: Collection[str]) -> Graph:
        """The graph less some childless variables and their priors."""
        return replace(
            self,
            variables={name: v for name, v in self.variables.items() if name not in names},
            terms=tuple(term for term in self.terms if term.origin not in names),
        )

    def restricted(self, names: Collection[str]) -> Graph:
        """The graph of some whole components, with the constant terms of their own priors."""

        def belongs(term: Term) -> bool:
            return not term.expr.variables.isdisjoint(names) if term.expr.variables else term.origin in names

        return replace(
            self,
            variables={name: v for name, v in self.variables.items() if name in names},
            terms=tuple(filter(belongs, self.terms)),
            outputs={},
        )

    def log_density(self, state: State) -> np.ndarray:
        """The joint log-density at states within the variables' supports, as PyMC's `jacobian=False`."""
        return log_density(self.terms, state)

    def given(self, values: Mapping[str, np.ndarray]) -> Graph:
        """The graph with some variables fixed."""
        return self.substituted({name: Const(np.asarray(value, float)) for name, value in values.items()})

    def substituted(self, values: Mapping[str, Expr]) -> Graph:
        """The graph with expressions in place of some variables."""
        variables = {name: v for name, v in self.variables.items() if name not in values}
        return replace(self.rewritten(substitution(values)), variables=variables)

    def rewritten(self, write: Callable[[Expr], Expr]) -> Graph:
        """The graph with a function applied to the expression of every term and output."""
        outputs = {name: Tensor(write(output.expr), output.shape) for name, output in self.outputs.items()}
        return replace(self, terms=rewritten(self.terms, write), outputs=outputs)


def normalising_terms(terms: Iterable[Term], names: Iterable[str]) -> list[Term]:
    """The terms of these variables' priors that do not read the variable itself, such as −log σ."""
    priors = set(map(user_name, names))
    return [term for term in terms if term.origin in priors.difference(map(user_name, term.expr.variables))]


def new_variable(
    name: str,
    shape: tuple[int, ...],
    lower: np.ndarray,
    upper: np.ndarray,
    integer: bool,
    initial: np.ndarray | None = None,
) -> Variable:
    """A variable that only its bounds constrain."""
    if integer:
        lower = np.ceil(lower)
        upper = np.floor(upper)
    low = float(lower.min(initial=np.inf))
    high = float(upper.max(initial=-np.inf))
    unknown = Unknown(name, math.prod(shape), low, high, integer)
    space: Space = "integer" if integer else "real"
    return Variable(unknown, shape, _one_if_equal(lower), _one_if_equal(upper), space, initial=initial)


def _one_if_equal(bounds: np.ndarray) -> np.ndarray:
    return bounds[:1] if bounds.size and (bounds == bounds[0]).all() else bounds
