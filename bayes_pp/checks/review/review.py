"""Review a model: first its structure, and then, if it defines a posterior, what that shows."""

from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bayes_pp.bridge.bambi import as_pymc, as_pymc_fit
from bayes_pp.bridge.interrupts import interruptible, stop_if_interrupted
from bayes_pp.bridge.mistakes import in_likelihood
from bayes_pp.bridge.reading.read import read_model
from bayes_pp.checks.compare.draws import as_arrays, evenly_spaced, flatten, r_hat
from bayes_pp.checks.compare.fit import opened, read_fit
from bayes_pp.conjugacy.collapse import Improper
from bayes_pp.expr.evaluate import State
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.finding import Finding, InvalidModel
from bayes_pp.graph.labels import draws_tree
from bayes_pp.posterior.errors import NoExactPosterior
from bayes_pp.posterior.exact import Posterior
from bayes_pp.posterior.modes.start_states import NoStart
from bayes_pp.posterior.modes.survey import survey_modes
from bayes_pp.posterior.plan import make_plan
from bayes_pp.posterior.propriety.findings import improper_findings
from bayes_pp.posterior.quadrature.rules import dimension_of, work_of
from bayes_pp.rewriting.funnels import funnels
from bayes_pp.sampler.gibbs import sampler_of
from bayes_pp.sampler.options import Options

from .conflict import Conflicts
from .information import prior_driven_findings, unidentified_findings
from .priors import has_fixed_prior
from .result import Review, gravest_first
from .structure import broadcast_findings, cast_findings, plain_graphs, unused_findings, unused_variables
from .support import support_findings
from .surface import ProfileDensity

CHAINS = 2
DRAWS = 500  # of each chain
MOST_DRAWS = 2000  # that are read from a fit
# Beyond these, sampling is quicker than integrating, even with compiling.
MOST_EXACT_DIMENSIONS = 2
MOST_EXACT_WORK = 2e7
TIME_LIMIT = 60.0
NO_POSTERIOR = "Only the model's structure was checked. The rest needs a posterior: mend the errors first."
MOST_R_HAT = 1.2  # the checks need only the rough place and spread of the posterior
MOST_ELEMENTS_DIAGNOSED = 20  # of each variable


@interruptible()
def review(
    model: Any = None, fit: Any = None, *, random_seed: Any = 0, time_limit: float | None = TIME_LIMIT
) -> Review:
    """Look for mistakes in the model itself. A broken model gives findings of severity "error".

    Args:
        model: a PyMC or Bambi model; by default the one in context.
        fit: posterior draws that you already have, as a DataTree, a NetCDF path or a dict of arrays. Without
            them, the posterior is found exactly or by a short run of `gibbs`.
        random_seed: for those draws.
        time_limit: seconds of sampling.

    Example:
        >>> for finding in bp.review(model).findings:
        ...     print(finding.code, finding.variables, finding.message)
    """
    if time_limit is not None and not time_limit > 0:
        raise ValueError(f"time_limit must be a positive number of seconds or None, not {time_limit!r}")
    pymc_model = as_pymc(model)
    try:
        graph = read_model(pymc_model)
    except InvalidModel as invalid:
        return Review(invalid.findings, NO_POSTERIOR)
    draws = None if fit is None else read_fit(as_pymc_fit(model, opened(fit)), graph)
    findings = structural_findings(pymc_model, graph)
    if any(finding.severity == "error" for finding in findings):
        return Review(tuple(findings), NO_POSTERIOR)
    if not graph.variables:
        return Review(tuple(findings), "The model has no free variable.")
    rng = np.random.default_rng(random_seed)
    try:
        draws = _draw(pymc_model, graph, rng, time_limit) if draws is None else draws
    except (Improper, NoStart) as fault:
        code = "improper" if isinstance(fault, Improper) else "support"
        named = tuple(name for name in graph.factors if f"`{name}`" in str(fault)) or tuple(graph.variables)
        return Review((Finding(code, "error", named, str(fault)), *findings), NO_POSTERIOR)
    except (TimeoutError, ValueError) as failure:
        stop_if_interrupted()
        return Review(tuple(findings), f"Only the structure was checked, since sampling failed: {failure}")
    doubt = _doubt(graph, draws)
    return Review(tuple(gravest_first(findings + posterior_findings(pymc_model, graph, draws))), doubt)


def structural_findings(model: pm.Model, graph: Graph) -> list[Finding]:
    """The findings that need no posterior. After an error, the posterior is not worth looking at."""
    plain = plain_graphs(model, graph)
    with np.errstate(all="ignore"):
        return gravest_first(
            [
                *broadcast_findings(graph, plain),
                *improper_findings(graph),
                *support_findings(graph),
                *cast_findings(plain),
                *unused_findings(graph),
            ]
        )


def posterior_findings(model: pm.Model, graph: Graph, draws: xr.DataTree) -> list[Finding]:
    """The findings from posterior draws of every free variable, in the model's order. No sampler is run."""
    arrays = as_arrays(draws)
    state = {}
    for name in graph.variables:
        values = np.concatenate(flatten(arrays[name]), dtype=float)
        state[name] = values[evenly_spaced(len(values), MOST_DRAWS)]
    survey = survey_modes(graph)
    with np.errstate(all="ignore"):
        findings = [*_on_priors(model, graph, survey.canonical(state)), *survey.findings()]
        stop_if_interrupted()
        return gravest_first(findings + funnels(model, state))


def _on_priors(model: pm.Model, graph: Graph, draws: State) -> list[Finding]:
    if all(factor.role == "prior" for factor in graph.factors.values()):
        return []
    fixed = [name for name, v in graph.variables.items() if v.size and has_fixed_prior(graph, name)]
    used = graph.without(unused_variables(graph))
    conflicts = Conflicts(model, used, draws, [name for name in fixed if name in used.variables])
    discrete = [name for name in conflicts.fixed if graph.variables[name].discrete]
    in_conflict = list(conflicts.in_posterior(discrete))
    unidentified = []
    if len(discrete) < len(conflicts.fixed):
        surface = ProfileDensity(used, draws, conflicts.fixed)
        in_conflict += conflicts.findings(surface)
        # A prior that overrules the data also seems to pin a direction.
        ridges = unidentified_findings(used, draws, surface)
        unidentified = [ridge for ridge in ridges if _variables(in_conflict).isdisjoint(ridge.variables)]
    eligible = in_likelihood(model) - _variables(unidentified)
    others = [name for name in fixed if name in eligible]
    return [*in_conflict, *unidentified, *prior_driven_findings(model, graph, draws, others)]


def _variables(findings: list[Finding]) -> set[str]:
    return {name for finding in findings for name in finding.variables}


def _doubt(graph: Graph, draws: xr.DataTree) -> str:
    """Why the draws may not show the posterior. Chains may differ in their labels and signs."""
    arrays = {name: flatten(array) for name, array in as_arrays(draws).items() if name in graph.variables}
    for name, values in arrays.items():
        if not np.isfinite(values).all():
            raise ValueError(f"the draws of `{name}` are not all finite")
    canonical = survey_modes(graph).canonical({k: np.concatenate(x, dtype=float) for k, x in arrays.items()})
    for name, values in arrays.items():
        chains = canonical[name].reshape(values.shape)
        elements = evenly_spaced(values.shape[-1], MOST_ELEMENTS_DIAGNOSED)
        worst = np.fmax.reduce([r_hat(chains[..., k]) for k in elements], initial=1.0)
        if worst > MOST_R_HAT:
            return (
                f"The chains disagree about `{name}` (R-hat {worst:.2f}), so the checks that need the "
                "posterior are in doubt. Pass a longer run as the fit."
            )
    return ""


def _draw(model: pm.Model, graph: Graph, rng: np.random.Generator, time_limit: float | None) -> xr.DataTree:
    with suppress(NoExactPosterior), np.errstate(all="ignore"):
        rest = make_plan(graph).rest
        if dimension_of(rest) <= MOST_EXACT_DIMENSIONS and work_of(rest) <= MOST_EXACT_WORK:
            return Posterior(model, graph).sample(MOST_DRAWS, rng)
    options = Options(DRAWS, tune=None, chains=CHAINS, random_seed=rng, time_limit=time_limit)
    return draws_tree(
        graph, sampler_of(graph, True).sample(list(graph.variables), options, log_density=False).draws
    )
