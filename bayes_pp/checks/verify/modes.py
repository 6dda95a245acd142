"""Whether draws have missed a mode that is known to hold much of the posterior."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bayes_pp.checks.compare.result import Comparison
from bayes_pp.checks.verdict import Verdict
from bayes_pp.graph.factors import Graph
from bayes_pp.posterior.modes.result import LEAST_REPORTED_WEIGHT, Mode
from bayes_pp.posterior.modes.survey import survey_modes

from .states import some_states

MISSED_MODE = "mode"  # the cause of such a comparison
ASSIGNED_DRAWS = (200, 4000)  # sorted into modes at first, and if one is not met; each costs an evaluation
FEWEST_EXPECTED = 7  # independent draws in a mode; a right sampler then misses it once in a thousand runs
LEAST_WORTH = 15  # credited to chains that are stuck apart, so that missing most of the mass always counts
ALMOST_ALL = 0.99


def with_missed_modes(comparison: Comparison, draws: xr.DataTree, graph: Graph) -> Comparison:
    """The comparison, overruled if the draws never visit a heavy mode, whatever other samplers do."""
    mode = _heaviest_missed(draws, graph)
    if mode is None:
        return comparison
    share = f"over {ALMOST_ALL:.0%}" if mode.weight > ALMOST_ALL else f"{mode.weight:.0%}"
    reason = f"The draws never reach the mode with {mode.description}, which holds {share} of the posterior."
    if comparison.verdict == Verdict.DISAGREES:
        return replace(comparison, cause=MISSED_MODE, reason=f"{reason} {comparison.reason}")

    sizes = draws["posterior"].sizes
    ess = np.fmax(comparison.table["ess_bulk"].min(), LEAST_WORTH)
    if mode.weight * min(ess, sizes["chain"] * sizes["draw"], ASSIGNED_DRAWS[-1]) >= FEWEST_EXPECTED:
        return replace(comparison, verdict=Verdict.DISAGREES, cause=MISSED_MODE, reason=reason)
    reason += " The run is too short to tell whether that is by chance."
    return replace(comparison, verdict=Verdict.INCONCLUSIVE, cause=MISSED_MODE, reason=reason)


def _heaviest_missed(draws: xr.DataTree, graph: Graph) -> Mode | None:
    survey = survey_modes(graph)
    unvisited = {
        number: mode
        for number, mode in enumerate(survey.modes)
        if mode.weight - 2 * mode.error >= LEAST_REPORTED_WEIGHT
    }
    for most in ASSIGNED_DRAWS:
        if not unvisited:
            break
        states = some_states(draws, graph, most)
        if not all(map(len, states.values())):
            return None  # the draws are not even numbers, which the comparison says
        visited = survey.assign(states)
        unvisited = {number: mode for number, mode in unvisited.items() if number not in visited}
    return next(iter(unvisited.values()), None)
