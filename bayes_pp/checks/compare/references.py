"""What draws are held against: distributions, other draws, or an exact posterior."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayes_pp.checks.compare.marginal.quantiles import Known
from bayes_pp.checks.labelled import frozen_by_label
from bayes_pp.checks.verdict import Verdict
from bayes_pp.display.names import named
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.labels import axes_of
from bayes_pp.posterior.exact import Posterior

from .decision import decide
from .derived import Quantities, can_compute
from .draws import Arrays, as_arrays, element_axes, in_order
from .result import Comparison
from .subjects import Sides
from .symmetry import StandardOrder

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
        order = StandardOrder.of(self.graph, mine, self._names())
        mine = order.applied(mine)
        names, left_out = self._names_to_test(mine, var_names)
        known = {
            name: self._known(name, mine[name])
            for name in names
            if name in self.distributions and name not in order.variables
        }
        one_known_number = not quantities and list(known) == names and self._size(names, mine) == 1
        needed = list(mine) if quantities else names
        theirs = {} if one_known_number else self._joint_draws(mine, needed, tolerance)

        with np.errstate(all="ignore"):
            sides = Sides(mine, order.applied(theirs), self.graph)
            subjects = [sides.subject(name, known.get(name)) for name in names]
            notes = order.notes + sides.notes_on_joint(names)
            for name, subject in zip(names, subjects, strict=True):
                notes += sides.notes_on_part(name, subject)
            if quantities:
                subjects.append(sides.quantities(quantities))
            of_whole_draws, correlations = sides.joint(names)
            comparison = decide(subjects + of_whole_draws, correlations, self.exact, level, tolerance)
        return self._with_left_out(replace(comparison, notes=tuple(notes)), left_out)

    def _in_model_order(self, draws: Arrays, role: str) -> Arrays:
        graph = self.graph
        if graph is None:
            return draws
        return draws | {
            name: in_order(array, axes_of(graph, name, graph.outputs[name].shape), f"the {role} of {name!r}")
            for name, array in draws.items()
            if name in graph.outputs
        }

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
        offered = [
            *mine,
            *(name for name in held if name not in mine and can_compute(self.graph, name, mine)),
        ]
        outputs = self.graph.outputs if self.graph else {}
        empty = [name for name, output in outputs.items() if not output.size]
        left_out: dict[str, str] = {}
        if var_names:
            names = [var_names] if isinstance(var_names, str) else list(dict.fromkeys(var_names))
        else:
            names = [name for name in offered if name in held]
            left_out |= {name: NOT_IN_DRAWS for name in held if name not in offered and name not in empty}
            left_out |= {name: NOT_IN_REFERENCE for name in offered if name not in held}
        missing = [name for name in names if name not in offered or name not in held]
        if missing or not names:
            raise ValueError(
                f"cannot compare {missing or 'anything'}: the draws hold {list(mine)} and the "
                f"reference {held}"
            )
        filled = [name for name in names if self._size([name], mine)]
        if not filled:
            raise ValueError(f"cannot compare {names}: there are no elements")
        return filled, left_out

    def _size(self, names: list[str], mine: Arrays) -> int:
        """The number of elements in these variables."""
        outputs = self.graph.outputs if self.graph else {}
        return sum(
            math.prod(outputs[name].shape if name in outputs else mine[name].shape[2:]) for name in names
        )

    def _joint_draws(self, mine: Arrays, names: list[str], tolerance: float) -> Arrays:
        """The reference's draws, with the elements of the named variables in the order of `mine`."""
        return self._draws | {
            name: in_order(self._draws[name], element_axes(mine[name]), f"the reference draws of {name!r}")
            for name in names
            if name in mine and name in self._draws
        }

    def _known(self, name: str, array: xr.DataArray) -> Known:
        distribution = self.distributions[name]
        labelled = frozen_by_label(distribution, element_axes(array), f"the reference for {name!r}")
        return Known(name, labelled, array.shape[2:], getattr(distribution, "error", 0.0))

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
        super().__init__(posterior, {}, posterior.graph)
        self._posterior = posterior
        # A stream of its own, since the draws under test may have come from the same seed.
        [self._rng] = np.random.default_rng(0 if random_seed is None else random_seed).spawn(1)
        self._marginals: dict[str, Known] = {}

    def _known(self, name: str, array: xr.DataArray) -> Known:
        if name not in self._marginals:
            self._marginals[name] = Known(name, self._posterior[name], array.shape[2:], self._posterior.error)
        return self._marginals[name]

    def _joint_draws(self, mine: Arrays, names: list[str], tolerance: float) -> Arrays:
        free = list(self._posterior)
        run_length = max(math.prod(array.shape[:2]) for array in mine.values())
        ample = AMPLE_EXACT_DRAWS * refinement(tolerance)
        affordable = MOST_EXACT_VALUES / self._size(free, mine)
        count = int(max(min(EXACT_DRAWS_PER_DRAW * run_length, ample, affordable), FEWEST_EXACT_DRAWS))
        if not self._draws or self._draws[free[0]].sizes["draw"] < count:
            self._draws = as_arrays(self._posterior.sample(count, self._rng, var_names=free))
        return self._draws


def refinement(tolerance: float) -> float:
    """How many times more draws this tolerance takes than the default one; at least as many."""
    return max(TOLERANCE / tolerance, 1) ** 2


def check_options(quantities: Quantities | None, level: float, tolerance: float) -> None:
    if not 0 < level < 1 or not tolerance > 0:
        raise ValueError(f"level must be between 0 and 1 and tolerance positive, not {level} and {tolerance}")
    if quantities is not None and not (
        isinstance(quantities, Mapping) and all(map(callable, quantities.values()))
    ):
        raise ValueError('quantities must map names to functions, as in {"gap": lambda v: v["a"] - v["b"]}')
