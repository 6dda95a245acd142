"""Where the chains start: around the modes that the survey found, or else in the better part of the prior."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bayes_pp.graph.coordinates.transforms import coordinates_at
from bayes_pp.graph.factors import Graph
from bayes_pp.posterior.modes.result import Approximation, Survey
from bayes_pp.posterior.modes.start_states import prior_location, random_state, repaired, within_support
from bayes_pp.sampler.planning.plan import Plan

type Values = Mapping[str, np.ndarray]

# In free coordinates. A wide start can overflow a link, so a narrower one is taken if it is far better.
SPREADS = (2.0, 0.5, 0.1)
FAR_BETTER = 100.0  # in log-density, for each row of the model
OVERDISPERSION = 1.5  # of a start, in standard deviations of its mode
DEEPEST_START = 5.0  # in log-density below its mode, for each dimension
LEAST_STARTING_WEIGHT = 0.02  # of a mode in which some chain starts


class Start(NamedTuple):
    """A state of the plan's graph, and whether its discrete variables should first be fitted to the rest."""

    state: dict[str, np.ndarray]
    labels_follow: bool


def starting_states(
    model: Graph, plan: Plan, survey: Survey, initvals: Sequence[Values], rngs: Sequence[np.random.Generator]
) -> list[Start]:
    """One for each chain. `initvals` come first, then the modes found, then the model's initial values."""
    starts = []
    for chain, (values, rng) in enumerate(zip(initvals, rngs, strict=True)):
        given = _in_plan(plan, _checked(model, values))
        if survey.approximation is not None:
            located = _in_plan(plan, _near_a_mode(survey.approximation, chain, rng))
            if given:  # labels must fit the user's values, which may be those of another copy of the mode
                located = {name: x for name, x in located.items() if not plan.model.variables[name].discrete}
        else:
            initial = {name: v.initial for name, v in model.variables.items() if v.initial is not None}
            located = _in_plan(plan, survey.starts[chain % len(survey.starts)]) if survey.starts else {}
            given = _in_plan(plan, _checked(model, initial)) | located | given
        state = located
        if not plan.graph.variables.keys() <= located.keys():
            state = _random_start(plan.graph, located | given, rng)
        follow = _labels_should_follow(plan.graph, located | given)
        starts.append(Start(repaired(plan.graph, state, given, rng), follow))
    return starts


def _labels_should_follow(graph: Graph, known: Values) -> bool:
    """Whether to fit the discrete variables to the continuous start, before the first sweep does the reverse.

    It pays if the user or the priors tell a mixture's components apart. Otherwise random labels are safer:
    they put every component among the data, where a random start might leave one empty.
    """
    discrete = {name for name, variable in graph.variables.items() if variable.discrete}
    located = (
        name in known or np.ptp(prior_location(graph, name)) > 0 for name in graph.variables.keys() - discrete
    )
    return bool(discrete) and discrete.isdisjoint(known) and any(located)


def _checked(model: Graph, initvals: Values) -> dict[str, np.ndarray]:
    """Starting values, flat and within their supports."""
    if strangers := set(initvals) - set(model.variables):
        raise ValueError(f"initvals: {', '.join(sorted(strangers))} is not a free variable of the model")
    values = {}
    for name, value in initvals.items():
        variable = model.variables[name]
        try:
            shaped = value if value is variable.initial else np.broadcast_to(value, variable.shape)
        except ValueError as error:
            raise ValueError(
                f"initvals: the value for {name} does not have its shape, {variable.shape}"
            ) from error
        values[name] = shaped.astype(float).ravel()
        if not within_support(variable, values[name]):
            raise ValueError(f"the starting value of {name} is outside its support")
    return values


def _in_plan(plan: Plan, values: Values) -> dict[str, np.ndarray]:
    """The plan holds some variables by their coordinates."""
    transforms = [
        transform for transform in plan.transforms.values() if transform.inverse.variables <= values.keys()
    ]
    plain = {name: value for name, value in values.items() if name not in plan.transforms}
    return plain | coordinates_at(transforms, values)


def _near_a_mode(approximation: Approximation, chain: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The chains take the heavy modes in turn, so that R-hat shows it if they cannot pass between them."""
    mixture = approximation.mixture[: approximation.found_count]
    heavy = max(1, int(np.count_nonzero(mixture.weights > LEAST_STARTING_WEIGHT)))
    centre, root = mixture.centres[chain % heavy], mixture.roots[chain % heavy]
    # Far from normal, a draw can lie very low; it is then pulled in.
    shares = np.array([OVERDISPERSION, 1.0, 0.3, 0.1, 0.0])
    points = centre + shares[:, None] * (root @ rng.standard_normal(mixture.dimension))
    heights = np.nan_to_num(approximation.reduced.target.surface(points), nan=-np.inf)
    chosen = np.argmax(heights >= heights.max() - DEEPEST_START * (1 + mixture.dimension))
    return {name: x[0] for name, x in approximation.reduced.completed(points[[chosen]], rng).items()}


def _random_start(graph: Graph, known: Values, rng: np.random.Generator) -> dict[str, np.ndarray]:
    states = [random_state(graph, rng, spread) | dict(known) for spread in SPREADS]
    heights = graph.log_density(
        {name: np.stack([state[name] for state in states]) for name in graph.variables}
    )
    rows = sum(term.rows for term in graph.terms)
    return states[int(np.argmax(heights >= heights.max() - FAR_BETTER * rows))]
