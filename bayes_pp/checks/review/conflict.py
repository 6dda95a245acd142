"""Priors that the data contradict.

A noise scale or a slope can absorb a conflict, and leave the posterior inside the prior. So the priors are
switched off, to see where the data alone would put each variable.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pymc as pm

from bayes_pp.expr.evaluate import State
from bayes_pp.graph.factors import Graph, Variable, new_variable
from bayes_pp.graph.finding import Finding, Severity
from bayes_pp.graph.labels import element_names
from bayes_pp.graph.terms import log_density

from .mixups import parameter_mixup
from .priors import PriorQuantiles, prior_quantiles
from .result import figure
from .support import parameters_in_range
from .surface import Maximum, ProfileDensity

LEAST_PRIOR_FALL = 6.0  # in log-density from its peak: less than a value out of its reach must have
LEAST_GAIN = 4.5  # in log-density from switching priors off: three standard errors
MOST_SUSPECTS = 8
NORMAL_DRAWS = 400
INTERVAL = (0.07, 0.93)  # the estimate within 1.5 standard errors, all of which must be out of reach
BOUND_INTERVAL = (0.0005, 0.9995)  # the same for a hard bound, which has no tail to spare
LEAST_CURVATURE = 1e-14  # in units of the posterior; below this the data say nothing
NEAR_BOUND = 0.5  # posterior sds between a bound and the nearest draw
MOVED = 3.0  # standard errors by which another variable must differ, to be named as hiding the conflict
HARMLESS_SHIFT = 0.5  # posterior sds
HARMLESS_DISTANCE = 2.0  # widths of the prior's central 95%, which for a normal is 8 sds
MOST_ELEMENTS = 0.6  # the share of a large variable that must be out of reach, all on one side
TIED = 0.99  # the correlation that an uncentred predictor causes
FEWEST_ORDERED_VALUES = 10  # a discrete variable with fewer is a label, and a rare label is no conflict


@dataclass(frozen=True)
class DataEstimate:
    """Where the data put the variables when some priors are off: a maximum, and normal draws about it."""

    best: State
    draws: State

    @classmethod
    def of(cls, surface: ProfileDensity, maximum: Maximum, switches: np.ndarray) -> "DataEstimate | None":
        curvature = surface.curvature(maximum.point, switches)
        if curvature is None:
            return None
        values, vectors = curvature
        noise = np.random.default_rng(0).standard_normal((NORMAL_DRAWS, len(values)))
        points = maximum.point + noise / np.sqrt(np.maximum(np.abs(values), LEAST_CURVATURE)) @ vectors.T
        best = {name: np.atleast_2d(x)[0] for name, x in surface.state(maximum.point[None]).items()}
        return cls(best, surface.state(points))


@dataclass(frozen=True)
class Conflicts:
    """`fixed` names the variables whose priors the user's own numbers set."""

    model: pm.Model
    graph: Graph
    draws: State
    fixed: Collection[str]

    def findings(self, surface: ProfileDensity) -> list[Finding]:
        """A wrong prior can push another variable against a bound, and a bound can push one into a tail."""
        in_tails = self._in_tails(surface)
        at_bounds = list(self._at_bounds(surface, off=_blamed(in_tails)))
        if at_bounds:
            surface = self._without_bounds(dict.fromkeys(_blamed(at_bounds), (-np.inf, np.inf)))
            in_tails = self._in_tails(surface)
        large = [name for name in surface.fixed if name not in surface.separate + _blamed(at_bounds)]
        return [*in_tails, *at_bounds, *self._as_a_whole(surface, large)]

    def _in_tails(self, surface: ProfileDensity) -> list[Finding]:
        if not surface.separate:
            return []
        base = surface.maximum(surface.switches())
        peaks = surface.log_priors(surface.maximum(surface.switches(rest=False)).point)
        without_priors = surface.maximum(surface.switches(off=surface.separate), base.point)
        falls = {
            name: peaks[name] - value for name, value in surface.log_priors(without_priors.point).items()
        }
        suspects = [name for name in sorted(falls, key=lambda k: -falls[k]) if falls[name] > LEAST_PRIOR_FALL]

        def without(off: list[str]) -> Iterator[Finding]:
            switches = surface.switches(off)
            maximum = surface.maximum(switches, base.point)
            gain = maximum.log_density + sum(peaks[name] for name in off) - base.log_density
            if gain > LEAST_GAIN and (estimate := DataEstimate.of(surface, maximum, switches)):
                yield from filter(None, (self._out_of_reach(name, estimate) for name in off))

        if not suspects:
            return []
        findings = list(without(suspects))
        if findings or len(suspects) == 1:
            return findings
        # Together they may be unidentified, so that the data put none of them anywhere.
        return [finding for name in suspects[:MOST_SUSPECTS] for finding in without([name])]

    def _as_a_whole(self, surface: ProfileDensity, names: list[str]) -> Iterator[Finding]:
        """For variables too large to move element by element: whether the data shift them out of reach."""
        for name in names:
            switches = surface.switches(off=[name])
            estimate = DataEstimate.of(surface, surface.maximum(switches), switches)
            if estimate and (finding := self._out_of_reach(name, estimate, MOST_ELEMENTS)):
                yield finding

    def in_posterior(self, names: list[str]) -> Iterator[Finding]:
        """For discrete variables: whether the posterior itself has most elements out of reach."""
        posterior = DataEstimate({name: np.median(x, axis=0) for name, x in self.draws.items()}, self.draws)
        ordered = [name for name in names if self.graph.variables[name].states > FEWEST_ORDERED_VALUES]
        return filter(None, (self._out_of_reach(name, posterior, MOST_ELEMENTS) for name in ordered))

    def _out_of_reach(self, name: str, estimate: DataEstimate, least_share: float = 0.0) -> Finding | None:
        prior = prior_quantiles(self.model, self.graph, name, estimate.best)
        if prior is None:
            return None
        least, greatest = prior.reach(*_declared_bounds(self.graph, name))
        low, high = np.quantile(estimate.draws[name], INTERVAL, axis=0)
        excess = np.maximum(least - high, low - greatest) / (prior.greatest - prior.least)
        outside = (excess > 0) & np.isfinite(excess)
        if max((outside & (high < least)).mean(), (outside & (low > greatest)).mean()) <= least_share:
            return None
        k = int(np.where(outside, excess, 0).argmax())
        return self._tail_finding(name, k, int(outside.sum()), prior, estimate)

    def _tail_finding(
        self, name: str, k: int, count: int, prior: PriorQuantiles, estimate: DataEstimate
    ) -> Finding:
        value = estimate.best[name][k]
        message = (
            f"The prior of `{self._label(name, k)}` puts 95% of its probability between "
            f"{figure(prior.low[k])} and {figure(prior.high[k])}, but the data put it near {figure(value)}."
        )
        if count > 1:
            message += f" In all, {count:,} elements of `{name}` are out of their prior's reach."
        advice = [
            parameter_mixup(self.graph.factors[name], k, estimate.best),
            self._centring_advice(name, k, estimate),
            f"Check the units of the data, or widen the prior of `{name}` to cover {figure(value)}.",
        ]
        harmless = self._is_harmless(name, prior, estimate)
        message += (
            " The data are many, so the prior hardly moves it." if harmless else self._hiding(name, estimate)
        )
        severity: Severity = "note" if harmless else "warning"
        return Finding("prior-conflict", severity, (name,), message, " ".join(filter(None, advice)))

    def _is_harmless(self, name: str, prior: PriorQuantiles, estimate: DataEstimate) -> bool:
        """Whether the prior is not far off, and the posterior is where it would be without it."""
        best = estimate.best[name]
        shift = np.abs(np.median(self.draws[name], axis=0) - best) / self.draws[name].std(axis=0)
        distance = np.abs(best - prior.median) / (prior.high - prior.low)
        return (
            estimate.draws is not self.draws
            and shift.max() < HARMLESS_SHIFT
            and distance.max() < HARMLESS_DISTANCE
        )

    def _label(self, name: str, k: int) -> str:
        return element_names(self.graph, name, np.array([k]))[0]

    def _others(self, name: str, estimate: DataEstimate) -> list[str]:
        return [other for other in self.fixed if other != name and estimate.draws[other].ndim > 1]

    def _hiding(self, name: str, estimate: DataEstimate) -> str:
        """The other variable that the conflict has pushed farthest."""
        pushed = []
        for other in self._others(name, estimate):
            now = np.median(self.draws[other], axis=0)
            errors = np.abs(now - estimate.best[other]) / np.hypot(
                self.draws[other].std(axis=0), estimate.draws[other].std(axis=0)
            )
            k = int(np.nan_to_num(errors).argmax())
            if errors[k] > MOVED:
                pushed.append((errors[k], self._label(other, k), now[k], estimate.best[other][k]))
        if not pushed:
            return ""
        _, label, now, otherwise = max(pushed)
        return (
            f" To hide the gap, `{label}` has moved to {figure(now)}; it would otherwise be near "
            f"{figure(otherwise)}."
        )

    def _centring_advice(self, name: str, k: int, estimate: DataEstimate) -> str:
        own = estimate.draws[name][:, k]
        for other in self.fixed:
            if estimate.draws[other].ndim == 1:
                continue
            correlations = np.abs(np.corrcoef(own, estimate.draws[other].T)[0, 1:])
            if other == name:
                correlations[k] = 0
            if (correlations > TIED).any():
                label = self._label(other, int(np.nanargmax(correlations)))
                return (
                    f"It is tied closely to `{label}`, as an intercept is to the slope of a predictor that "
                    "is far from zero. If so, centre the predictor by subtracting its mean."
                )
        return ""

    def _at_bounds(self, surface: ProfileDensity, off: list[str]) -> Iterator[Finding]:
        """Priors with a bound that the data would cross, when the priors in `off` are left out."""
        widened = {
            name: ends
            for name in surface.separate
            if name not in off and (ends := self._widened(self.graph.variables[name]))
        }
        if not widened:
            return
        bounded = surface.maximum(surface.switches([*off, *widened]))
        surface = self._without_bounds(widened)
        switches = surface.switches(off)
        maximum = surface.maximum(switches)
        if maximum.log_density - bounded.log_density < LEAST_GAIN:
            return
        estimate = DataEstimate.of(surface, maximum, switches)
        if estimate is None or not parameters_in_range(self.graph, estimate.best):
            return
        for name in widened:
            variable = self.graph.variables[name]
            low, high = np.quantile(estimate.draws[name], BOUND_INTERVAL, axis=0)
            excess = np.maximum(variable.lower - high, low - variable.upper)
            if (excess > 0).any():
                yield self._bound_finding(variable, int(np.nanargmax(excess)), estimate)

    def _bound_finding(self, variable: Variable, k: int, estimate: DataEstimate) -> Finding:
        name = variable.name
        value = estimate.best[name][k]
        bound = np.clip(estimate.best[name], variable.lower, variable.upper)[k]
        message = (
            f"The prior of `{self._label(name, k)}` allows nothing {'above' if value > bound else 'below'} "
            f"{figure(bound)}, but the data put it near {figure(value)}.{self._hiding(name, estimate)}"
        )
        advice = f"Unless the bound is certain, give `{name}` a prior that allows such values."
        return Finding("prior-conflict", "warning", (name,), message, advice)

    def _widened(self, variable: Variable) -> tuple[float, float] | None:
        """The variable's range without the bounds that its draws reach and that only its prior sets."""
        if variable.space != "real" or variable.elements.bounds != _declared_bounds(
            self.graph, variable.name
        ):
            return None
        lower, upper = variable.elements.bounds
        open_below = self._could_cross(variable, variable.lower, -1)
        open_above = self._could_cross(variable, variable.upper, 1)
        if not (open_below or open_above):
            return None
        return -np.inf if open_below else lower, np.inf if open_above else upper

    def _could_cross(self, variable: Variable, bound: np.ndarray, outwards: int) -> bool:
        draws = self.draws[variable.name]
        sd = draws.std(axis=0)
        near = np.abs(draws - bound).min(axis=0) < NEAR_BOUND * sd
        if not near.any():
            return False
        state = {name: x[-1] for name, x in self.draws.items()}
        state[variable.name] = np.where(near, bound + outwards * sd, draws[-1])
        others = [term for term in self.graph.touching([variable.name]) if term.origin != variable.name]
        return bool(np.isfinite(log_density(others, state))) and parameters_in_range(self.graph, state)

    def _without_bounds(self, ranges: dict[str, tuple[float, float]]) -> ProfileDensity:
        """The surface with these variables' priors replaced by flat ones over the new ranges."""
        graph = self.graph
        wider = {
            name: new_variable(name, graph.variables[name].shape, np.array([lower]), np.array([upper]), False)
            for name, (lower, upper) in ranges.items()
        }
        flat = graph.without(ranges).substituted({name: v.elements for name, v in wider.items()})
        return ProfileDensity(replace(flat, variables={**graph.variables, **wider}), self.draws, self.fixed)


def _blamed(findings: list[Finding]) -> list[str]:
    return [finding.variables[0] for finding in findings]


def _declared_bounds(graph: Graph, name: str) -> tuple[float, float]:
    """Those of the prior alone, which the data may have narrowed since."""
    value = graph.factors[name].value
    assert value is not None
    return value.expr.bounds
