"""What draws are held against, and which numbers are worth testing against it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_pp.checks.labelled import frozen_by_label
from bayes_pp.checks.verdict import Verdict
from bayes_pp.display.names import named
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.labels import axes_of, element_names
from bayes_pp.posterior.exact import Posterior

from . import derived
from .decision import decide
from .dependence import Elements, correlations, directions
from .derived import Quantities, are_joint, can_compute
from .draws import Arrays, as_arrays, element_axes, element_labels, flatten, in_order
from .elements import Kind, Subject
from .quantiles import Known, precision
from .result import Comparison

LEVEL = 0.01
TOLERANCE = 0.2

# The exact posterior's own draws, for all that its marginals do not answer.
EXACT_DRAWS_PER_DRAW = 5  # so that their error adds a tenth to that of independent draws, and less to others
FEWEST_EXACT_DRAWS = 4000
AMPLE_EXACT_DRAWS = 40_000  # at the default tolerance
MOST_EXACT_VALUES = 20_000_000

NOT_IN_DRAWS = "not in the draws"
NOT_IN_REFERENCE = "not in the reference"


class Reference:
    """Each variable's distribution, or joint draws of it, or both. `graph` is their model."""

    exact = False

    def __init__(self, distributions: Mapping[str, Any], draws: Arrays, graph: Graph | None = None) -> None:
        self.distributions = distributions
        self.graph = graph
        self._draws = self._in_model_order(draws, "reference draws")

    def judge(
        self,
        draws: Any,
        *,
        var_names: Sequence[str] | str | None = None,
        quantities: Quantities | None = None,
        level: float = LEVEL,
        tolerance: float = TOLERANCE,
    ) -> Comparison:
        """As `compare`."""
        check_options(quantities, level, tolerance)
        mine = self._in_model_order(as_arrays(draws), "draws")
        names, left_out = self._names_to_test(mine, var_names)
        with np.errstate(all="ignore"):
            theirs = self._joint_draws(mine, names, bool(quantities), tolerance)
            subjects = [self._subject(name, mine, theirs) for name in names]
            notes = [self._note_on_part(name, subject) for name, subject in zip(names, subjects, strict=True)]
            subjects += self._quantities(quantities or {}, mine, theirs)
            wholes, pairs = self._joint_tests(names, mine, theirs)
            comparison = decide(subjects + wholes, pairs, self.exact, level, tolerance)
        return self._with_left_out(replace(comparison, notes=tuple(filter(None, notes))), left_out)

    def _in_model_order(self, draws: Arrays, role: str) -> Arrays:
        graph = self.graph
        if graph is None:
            return draws
        return draws | {
            name: in_order(array, axes_of(graph, name, graph.outputs[name].shape), f"the {role} of {name!r}")
            for name, array in draws.items()
            if name in graph.outputs
        }

    def _is_deterministic(self, name: str) -> bool:
        return self.graph is not None and name in self.graph.outputs and name not in self.graph.variables

    def _names(self) -> list[str]:
        """All that the reference holds or can compute."""
        held = [*self.distributions, *self._draws]
        outputs = self.graph.outputs if self.graph else {}
        computable = [name for name, output in outputs.items() if output.expr.variables <= set(held)]
        return list(dict.fromkeys([*held, *computable]))

    def _names_to_test(
        self, mine: Arrays, var_names: Sequence[str] | str | None
    ) -> tuple[list[str], dict[str, str]]:
        """Those names, and why each other one is left out."""
        held = self._names()
        offered = [*mine, *(name for name in held if name not in mine and self._can_compute(name, mine))]
        left_out: dict[str, str] = {}
        if var_names:
            names = [var_names] if isinstance(var_names, str) else list(dict.fromkeys(var_names))
        else:
            names = [name for name in offered if name in held]
            left_out |= {name: NOT_IN_DRAWS for name in held if name not in offered}
            left_out |= {name: NOT_IN_REFERENCE for name in offered if name not in held}
        missing = [name for name in names if name not in offered or name not in held]
        if missing or not names:
            raise ValueError(
                f"cannot compare {missing or 'anything'}: the draws hold {list(mine)} and the "
                f"reference {held}"
            )
        filled = [name for name in names if self._size(name, mine)]
        if not filled:
            raise ValueError(f"cannot compare {names}: there are no elements")
        return filled, left_out

    def _can_compute(self, name: str, draws: Arrays) -> bool:
        return (
            self.graph is not None and self._is_deterministic(name) and can_compute(self.graph, name, draws)
        )

    def _size(self, name: str, mine: Arrays) -> int:
        if self.graph is not None and name in self.graph.outputs:
            return self.graph.outputs[name].size
        return math.prod(mine[name].shape[2:])

    def _joint_draws(self, mine: Arrays, names: list[str], for_quantities: bool, tolerance: float) -> Arrays:
        """The reference's draws, with their elements in the order of `mine`."""
        return self._draws | {
            name: in_order(array, element_axes(mine[name]), f"the reference draws of {name!r}")
            for name, array in self._draws.items()
            if name in mine and (name in names or for_quantities)
        }

    def _known(self, name: str, array: xr.DataArray) -> Known:
        distribution = self.distributions[name]
        labelled = frozen_by_label(distribution, element_axes(array), f"the reference for {name!r}")
        return Known(name, labelled, array.shape[2:], getattr(distribution, "error", 0.0))

    def _subject(self, name: str, mine: Arrays, theirs: Arrays) -> Subject:
        if self._is_deterministic(name):
            return self._deterministic(name, mine, theirs)
        positions = np.arange(self._size(name, mine))
        labels = element_labels(name, mine[name], positions)
        if name in self.distributions:
            return Subject(
                "variable", labels, flatten(mine[name]), self._known(name, mine[name]), name, positions
            )
        return Subject("variable", labels, flatten(mine[name]), flatten(theirs[name]), name, positions)

    def _deterministic(self, name: str, mine: Arrays, theirs: Arrays) -> Subject:
        """As it is stored, or else as the model defines it."""
        graph = self.graph
        assert graph is not None
        positions = derived.elements_to_test(graph, name, mine)

        def values(side: Arrays) -> np.ndarray:
            if name in side:
                return flatten(side[name])[..., positions]
            return derived.deterministic(graph, name, positions, side)

        subject = _function(
            "deterministic", element_names(graph, name, positions), values(mine), values(theirs)
        )
        return replace(subject, variable=name, positions=positions) if name in mine else subject

    def _note_on_part(self, name: str, subject: Subject) -> str:
        size = self.graph.outputs[name].size if self.graph and self._is_deterministic(name) else 0
        if len(subject.labels) >= size:
            return ""
        return f"Of the {size:,} elements of the Deterministic `{name}`, {len(subject.labels)} were tested."

    def _quantities(self, quantities: Quantities, mine: Arrays, theirs: Arrays) -> list[Subject]:
        if not quantities:
            return []
        if not theirs:
            raise ValueError(
                "quantities need a reference that says how the variables go together: a model, an exact "
                "posterior or other draws"
            )
        shared = [name for name in mine if name in self._names()]
        sides = [{name: side[name] for name in shared if name in side} for side in (mine, theirs)]
        if any(len({array.shape[:2] for array in side.values()}) != 1 for side in sides):
            raise ValueError("quantities need the same chains and the same number of draws of every variable")
        found, expected = (derived.quantities_at(quantities, side, self.graph) for side in sides)
        return [_function("quantity", list(map(str, quantities)), found, expected)]

    def _joint_tests(
        self, names: list[str], mine: Arrays, theirs: Arrays
    ) -> tuple[list[Subject], pd.DataFrame]:
        """The log density and the directions, which are yet to be tested; and the tested correlations."""
        drawn = [
            name for name in names if name in mine and name in theirs and not self._is_deterministic(name)
        ]
        if not (drawn and are_joint(mine, drawn) and are_joint(theirs, drawn)):
            return [], pd.DataFrame()
        elements = Elements.of(mine, theirs, drawn)
        if len(elements.labels) < 2:
            return [], pd.DataFrame()
        subjects = directions(elements)
        if np.array_equal(elements.draws, elements.reference):  # a run held against itself, for its length
            return subjects, pd.DataFrame()
        graph = self.graph
        if graph is not None and all(name in drawn for name, v in graph.variables.items() if v.size):
            kind = precision(*[side[name].to_numpy() for side in (mine, theirs) for name in drawn])
            found, expected = (derived.log_density(graph, side, kind) for side in (mine, theirs))
            subjects.append(_function("log density", ["log density"], found, expected))
        return subjects, correlations(elements)

    def _with_left_out(self, comparison: Comparison, left_out: dict[str, str]) -> Comparison:
        """Name what was not compared. Draws do not agree if a variable seems to be misnamed."""
        sentences = [comparison.reason]
        by_reason = {why: [name for name in left_out if left_out[name] == why] for why in left_out.values()}
        sentences += [f"Left out, as {why}: {named(names)}." for why, names in by_reason.items()]
        comparison = replace(comparison, reason=" ".join(sentences), left_out=left_out)
        lacks_variable = any(name in self.distributions for name in by_reason.get(NOT_IN_DRAWS, ()))
        if not (comparison.ok and lacks_variable and NOT_IN_REFERENCE in by_reason):
            return comparison
        advice = "If a variable is misnamed, rename it; to judge only the rest, list them in var_names."
        reason = " ".join(["No error found in what both sides have.", *sentences[1:], advice])
        return replace(comparison, verdict=Verdict.INCONCLUSIVE, cause="missing", reason=reason)


class DrawsReference(Reference):
    """Another sampler's draws. With the model's `graph`, its log density and Deterministics are tested."""

    def __init__(self, draws: Any, graph: Graph | None = None) -> None:
        super().__init__({}, as_arrays(draws, "reference draws"), graph)


class ExactReference(Reference):
    """An exact posterior: its marginals for the free variables, and its own draws for the rest.

    Both are kept, so that one of these serves many runs. Without a seed the draws are the same every time.
    """

    exact = True

    def __init__(self, posterior: Posterior, random_seed: int | np.random.Generator | None = None) -> None:
        super().__init__(posterior, {}, posterior._graph)
        self._posterior = posterior
        # A stream of its own, since the draws under test may have come from the same seed.
        [self._rng] = np.random.default_rng(0 if random_seed is None else random_seed).spawn(1)
        self._marginals: dict[str, Known] = {}

    def _known(self, name: str, array: xr.DataArray) -> Known:
        if name not in self._marginals:
            self._marginals[name] = Known(name, self._posterior[name], array.shape[2:], self._posterior.error)
        return self._marginals[name]

    def _joint_draws(self, mine: Arrays, names: list[str], for_quantities: bool, tolerance: float) -> Arrays:
        if (
            not for_quantities
            and names[0] in self._posterior
            and sum(self._size(n, mine) for n in names) == 1
        ):
            return {}
        free = list(self._posterior)
        run_length = max(math.prod(array.shape[:2]) for array in mine.values())
        ample = AMPLE_EXACT_DRAWS * max(TOLERANCE / tolerance, 1) ** 2
        affordable = MOST_EXACT_VALUES / sum(self._size(name, mine) for name in free)
        count = int(max(min(EXACT_DRAWS_PER_DRAW * run_length, ample, affordable), FEWEST_EXACT_DRAWS))
        if not self._draws or self._draws[free[0]].sizes["draw"] < count:
            drawn = as_arrays(self._posterior.sample(count, self._rng))
            self._draws = {name: drawn[name] for name in free}
        return self._draws


def _function(kind: Kind, labels: list[str], draws: np.ndarray, reference: np.ndarray) -> Subject:
    """A function of the draws. Where the reference too leaves it undefined, that counts as one more value."""
    undefined = np.isnan(reference).any(axis=(0, 1))
    if undefined.any():
        draws, reference = (
            np.where(np.isnan(side) & undefined, -np.inf, side) for side in (draws, reference)
        )
    return Subject(kind, labels, draws, reference)


def check_options(quantities: Quantities | None, level: float, tolerance: float) -> None:
    if not 0 < level < 1 or not tolerance > 0:
        raise ValueError(f"level must be between 0 and 1 and tolerance positive, not {level} and {tolerance}")
    if quantities is not None and not (
        isinstance(quantities, Mapping) and all(map(callable, quantities.values()))
    ):
        raise ValueError('quantities must map names to functions, as in {"gap": lambda v: v["a"] - v["b"]}')
