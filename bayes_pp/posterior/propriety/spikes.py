"""Spikes of infinite mass where a scale shrinks onto tied values, or onto data that a model fits exactly."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayes_pp.conjugacy.collapse import candidates
from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.conjugacy.order import CollapseSequence, greedy_collapses
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.display.names import listed
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.incidence import dependencies
from bayes_pp.graph.factors import Factor, Graph, Variable
from bayes_pp.graph.finding import Finding
from bayes_pp.graph.labels import element_names

from .paths import STRETCHES, Path, diverges, toward_end
from .scales import DECADES, ScaleMarginal

MOST_SCALE_ELEMENTS = 50  # tried for each variable
MOST_LOCATIONS = 8  # variables tried as the centre of a spike
# The noise, relative to the data, between which an exact fit shows: above rounding, and below any real noise.
LEAST_NOISE = 1e-13
MOST_NOISE = 1e-4

ROUNDED_DATA = (
    "If the data were rounded, model that: give each value the probability of its interval, with "
    "`pm.logcdf` in a Potential. Or keep `{}` away from 0 with a prior such as LogNormal."
)


def spike_findings(graph: Graph, state: State) -> Iterator[Finding]:
    for factor in graph.factors.values():
        data = factor.value.constant if factor.role == "likelihood" and factor.value else None
        if data is None or data.size < 2:
            continue
        parents = [graph.variables[name] for name in graph.parents(factor.name)]
        for scale in parents:
            if scale.ranges_over(0, scale.upper.max()) and _may_be_scale(factor, scale):
                finding = _exact_fit(graph, state, factor, scale) or _tie(
                    graph, state, factor, scale, parents
                )
                if finding:
                    yield finding


def _may_be_scale(factor: Factor, variable: Variable) -> bool:
    """Only a density can grow without bound, and the laws that we do not know by name may be densities."""
    if not factor.parameters:
        return True
    spread = factor.parameters.get("sigma") or factor.parameters.get("scale")
    return spread is not None and variable.name in spread.expr.variables


def _exact_fit(graph: Graph, state: State, factor: Factor, scale: Variable) -> Finding | None:
    if factor.law != "normal" or scale.size != 1:
        return None
    values = np.concatenate([1 / DECADES[:0:-1], DECADES])
    values = values[values < scale.upper]
    sigma = Evaluator({**state, scale.name: values[:, None]})(factor.parameters["sigma"].expr).max(axis=-1)
    noise = sigma / (np.abs(_data(factor)).max() or 1.0)
    shrinking = np.argsort(-noise)
    values = values[shrinking][(noise[shrinking] > LEAST_NOISE) & (noise[shrinking] < MOST_NOISE)]
    try:
        if not (values.size and ScaleMarginal(graph, state, scale.name).diverges(values)):
            return None
    except Declined:
        return None
    message = (
        f"The model can fit every value of `{factor.name}` exactly, so the density has a spike of infinite "
        f"mass where `{scale.name}` leaves no noise."
    )
    advice = "Check that the outcome is not also among the predictors. " + ROUNDED_DATA.format(scale.name)
    return Finding("improper", "warning", (scale.name, factor.name), message, advice)


def _tie(
    graph: Graph, state: State, factor: Factor, scale: Variable, parents: list[Variable]
) -> Finding | None:
    data = _data(factor)
    if len(np.unique(data)) == len(data):
        return None
    locations = [v for v in parents if v is not scale and v.space == "real"][:MOST_LOCATIONS]
    summed = _with_labels_summed(graph, parents)
    row, element = _reads(factor, scale)
    ties = [(k, tied) for k in np.unique(element) if len(tied := _commonest(data, row[element == k])) > 1]
    for k, tied in ties[:MOST_SCALE_ELEMENTS]:
        if any(
            diverges(summed, state, path) for path in _spike_paths(factor, scale, k, locations, state, tied)
        ):
            (name,) = element_names(graph, scale.name, np.array([k]))
            message = (
                f"`{factor.name}` has the value {data[tied[0]]:.6g} in {len(tied)} rows "
                f"({listed(map(str, tied))}, counting from 0). The density has a spike of infinite mass "
                f"where `{name}` leaves them no noise. Away from that spike the posterior can still be used."
            )
            return Finding(
                "improper", "warning", (scale.name, factor.name), message, ROUNDED_DATA.format(scale.name)
            )
    return None


def _spike_paths(
    factor: Factor, scale: Variable, k: int, locations: list[Variable], state: State, tied: np.ndarray
) -> Iterator[Path]:
    """Element k of the scale goes to 0, or as a precision to infinity; a location may join the tie."""
    # The location must stay within one standard deviation of the value, which is this power of the scale.
    for upper, power in ((False, 1.0), (True, -0.5)):
        path = toward_end(scale, state[scale.name], np.array([k]), upper)
        yield path
        for location in locations:
            for points in _centred(factor, location, state, tied):
                yield Path({**path.points, location.name: points}, (1 + power) * path.log_volume)


def _centred(factor: Factor, location: Variable, state: State, tied: np.ndarray) -> Iterator[np.ndarray]:
    """The location at each stage, with its nearest element on the tied value or on its logarithm."""
    row, element = _reads(factor, location)
    read = np.unique(element[row == tied[0]])
    x = state[location.name]
    value = _data(factor)[tied[0]]
    for centre in (value, np.log(value)):
        if read.size and np.isfinite(centre):
            points = np.tile(x, (len(STRETCHES), 1))
            points[:, read[np.abs(x[read] - centre).argmin()]] = centre
            yield points


def _with_labels_summed(graph: Graph, parents: list[Variable]) -> Graph:
    labels = {v.name: v for v in parents if v.states < np.inf}

    def choices(order: CollapseSequence) -> Iterator[Conditional]:
        return candidates(
            replace(order.rest, variables={k: v for k, v in labels.items() if k in order.rest.variables})
        )

    return greedy_collapses(graph, choices).rest


def _data(factor: Factor) -> np.ndarray:
    assert factor.value is not None and factor.value.constant is not None
    return np.ravel(factor.value.constant)


def _reads(factor: Factor, variable: Variable) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of a row of the data and an element of the variable that it may depend on."""
    assert factor.value is not None
    rows = factor.value.size
    if not factor.parameters:
        return np.divmod(
            np.arange(rows * min(variable.size, MOST_SCALE_ELEMENTS)), min(variable.size, MOST_SCALE_ELEMENTS)
        )
    exprs = [t.broadcast_to(factor.value.shape).expr for t in factor.parameters.values()]
    row, element = zip(
        *[dependencies(expr, rows, variable.name, variable.size) for expr in exprs], strict=True
    )
    return np.concatenate(row), np.concatenate(element)


def _commonest(data: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Those of the rows that hold their commonest value."""
    rows = np.unique(rows)
    values, counts = np.unique(data[rows], return_counts=True)
    return rows[data[rows] == values[counts.argmax()]]
