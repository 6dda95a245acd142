"""Try each public function on one model.

A first look is cheap and raises some false alarms. Every alarm is judged again with far more points and
draws, on a density that is built from that very model and checked against the one that PyMC compiles.
"""

import re
import signal
import traceback
import warnings
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import arviz as az
import numpy as np

import bayes_pp as bp

from .brute_force import Unreliable, brute_force
from .cases import build
from .claims import some_claim
from .density import Density
from .judging import QUADRATURE_ERROR, STANDARD_ERRORS, draw_faults, elements, posterior_faults

HANG = 60  # CPU seconds; a call on so small a model that takes longer has hung
SECOND_EFFORT = 8
# A long run makes about 100,000 tests of draws. With 20 batches, chance passes 4 standard errors in one
# test of 1,300, and then 7 in a run with another seed in one of a million.
FIRST_RUN = {"draws": 500, "tune": 300, "chains": 2}, 4.0
SECOND_RUN = {"draws": 3000}, 7.0
MOST_R_HAT = 1.01
LEAST_ESS = 400


@dataclass
class Result:
    """`unjudged` means that there was an answer, but no reliable brute force to hold it against."""

    outcome: Literal["answered", "declined", "wrong", "unjudged", "slow"]
    detail: str = ""
    call: str = ""  # source code that shows it, given `model`


class OutOfTime(BaseException):
    pass


@contextmanager
def time_limit(seconds):
    def stop(_, frame):
        # To break into a compilation would leave Numba unusable for the next model.
        if not any("/numba/" in caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame)):
            raise OutOfTime(seconds)

    previous = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds, 0.1)  # and again, until it takes effect
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


def is_refusal(error):
    """Whether the library raised this on purpose, with a reason."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    on_purpose = "bayes_pp" in last.filename and last.line.startswith("raise")
    return isinstance(error, ValueError) and on_purpose and bool(str(error))


def confirm_density(model, density, data, prior_draws):
    """PyMC's default backend rewrites more than ours does, which can change a rounded result."""
    graph = [model.logp(), *model.replace_rvs_by_values(model.unobserved_RVs)]
    compiled = model.compile_fn(graph, inputs=model.value_vars, on_unused_input="ignore")
    logp, outputs = density(prior_draws, data)
    for i in np.flatnonzero(np.isfinite(logp)):
        point = {model.rvs_to_values[rv].name: prior_draws[rv.name][i] for rv in model.free_RVs}
        for ours, theirs in zip([logp, *outputs.values()], compiled(point), strict=True):
            if not np.allclose(ours[i], theirs, rtol=1e-6, atol=1e-9, equal_nan=True):
                raise Unreliable("PyMC's values depend on its backend")


class Trial:
    """One model, and the brute force that its answers are held against.

    A first look at `exact`, `update` or `check` is given up after `patience` CPU seconds.
    """

    def __init__(self, case, patience=HANG):
        self.case = case
        self.patience = patience
        self.source = case.source()

    def _brute_force(self, density, data, effort, starts=None):
        case = self.case
        starts = starts or case.prior_draws
        rng = np.random.default_rng([3, case.seed, effort])
        try:
            return brute_force(density, data, case.structure.supports, starts, rng, effort)
        except Unreliable as reason:
            return reason

    @cached_property
    def first_truth(self):
        return self._brute_force(self.case.family.density, self.case.data, 1)

    @cached_property
    def own_density(self):
        return Density(self.case.model)

    @cached_property
    def second_truth(self):
        return self._brute_force(self.own_density, self.own_density.data, SECOND_EFFORT)

    def truth(self, second):
        truth = self.second_truth if second else self.first_truth
        if isinstance(truth, Unreliable):
            raise truth
        return truth

    def _confirm_mass(self):
        """A lattice can miss a narrow peak. It has, if it finds more mass when it starts from our draws."""
        with suppress(ValueError), time_limit(HANG):
            options = {"random_seed": self.case.seed, "cores": 1, "progressbar": False}
            posterior = bp.gibbs(self.case.model, **options).posterior
            starts = {name: np.concatenate(posterior[name].values) for name in self.case.prior_draws}
            guided = self._brute_force(self.own_density, self.own_density.data, SECOND_EFFORT, starts)
            if not isinstance(guided, Unreliable):
                (more, error), (less, other_error) = guided.log_evidence(), self.truth(True).log_evidence()
                if more - less > STANDARD_ERRORS * np.hypot(error, other_error) + QUADRATURE_ERROR:
                    raise Unreliable("the lattice has missed some mass")

    def time_limit(self, second):
        return time_limit(HANG if second else self.patience)

    def run(self, function):
        """The result of "exact", "update", "check" or "gibbs"; None if it does not apply to this model."""
        attempt = getattr(self, f"_{function}")
        self.call = ""
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                result = attempt(second=False)
                if result and result.outcome == "wrong":
                    result = attempt(second=True)
                if result and result.outcome == "wrong":
                    confirm_density(
                        self.case.model, self.own_density, self.own_density.data, self.case.prior_draws
                    )
                    self._confirm_mass()
        except Unreliable as reason:
            result = Result("unjudged", str(reason))
        except OutOfTime as error:
            [seconds] = error.args
            result = Result("wrong" if seconds >= HANG else "slow", f"no answer after {seconds} CPU seconds")
        except Exception as error:
            result = self._failure(error)
        if result:
            result.call = self.call
        return result

    def _failure(self, error):
        frames = [
            frame for frame in traceback.extract_tb(error.__traceback__) if "/bayes_pp/" in frame.filename
        ]
        if not frames:
            raise error  # a fault of the net itself
        name = type(error).__name__
        if not is_refusal(error):
            place = f"{frames[-1].filename.rpartition('/bayes_pp/')[2]}:{frames[-1].lineno}"
            return Result("wrong", f"crash at {place}: {name}: {error}")
        if (
            name == "ImproperPosterior"
            and "Flat(" not in self.source
            and not isinstance(self.first_truth, Unreliable)
        ):
            return Result("wrong", f"a proper posterior is called improper: {error}")
        return Result("declined", f"{name}: {error}")

    @staticmethod
    def _verdict(faults, note=""):
        faults = list(faults)
        return Result("wrong", "; ".join(faults[:3])) if faults else Result("answered", note)

    def _judge_posterior(self, posterior, names, second):
        truth = self.truth(second)
        marginals = {}
        with self.time_limit(second):
            for name in names:
                with suppress(bp.NoExactPosterior):  # a Deterministic may be declined alone
                    marginals[name] = posterior[name]
            # After an update, what has an element for each row could stand for the new rows or for all.
            marginals = {n: m for n, m in marginals.items() if m.shape == truth.values[n].shape[2:]}
            faults = list(posterior_faults(posterior, marginals, truth, self.source))
        return self._verdict(faults, f"{len(marginals)} of {len(names)} marginals")

    def _exact(self, second):
        self.call = "post = bp.exact(model)\nprint(post)"
        with self.time_limit(second):
            posterior = bp.exact(self.case.model)
        return self._judge_posterior(posterior, self.case.family.density.output_names, second)

    def _update(self, second):
        """A fit of the first rows, updated with the others, must be the posterior of all of them."""
        case, structure = self.case, self.case.structure
        split = max([1 + case.seed % (structure.rows - 1), *[row + 2 for row in structure.missing.values()]])
        if split >= structure.rows:
            return None
        words = re.findall(r"\w+", " ".join(structure.statements))
        later = {
            name: case.values[name][split:]
            for name in [*structure.columns, *structure.observed]
            if name in words
        }
        later = {
            f"{name}_observed" if name in structure.missing else name: rows for name, rows in later.items()
        }
        first_rows = case.source(slice(split))
        listed = {name: rows.tolist() for name, rows in later.items()}
        self.call = (
            f"print(bp.exact(model))\n\n{first_rows}post = bp.exact(model).update({listed})\nprint(post)"
        )
        earlier = build(first_rows)
        with self.time_limit(second):
            posterior = bp.exact(earlier).update(later)
        names = [name for name in case.family.density.output_names if name not in structure.by_row]
        return self._judge_posterior(posterior, names, second)

    def _check(self, second):
        claim = some_claim(self.case, self.truth(second))
        if claim is None:
            return None
        self.call = f"print(bp.check(model, {{{claim.name!r}: {claim.text}}}))"
        with self.time_limit(second):
            result = bp.check(self.case.model, {claim.name: claim.law})
        kind = "right" if claim.right else "wrong"
        if result.outcome == "undecided":
            return Result("declined", f"a {kind} claim is undecided")
        if result.ok != claim.right:
            return Result("wrong", f"a {kind} claim is judged thus: " + re.sub(r"\s+", " ", str(result)))
        return Result("answered", f"a {kind} claim")

    def _gibbs(self, second):
        options, standard_errors = SECOND_RUN if second else FIRST_RUN
        options = options | {"random_seed": 2 * self.case.seed + second, "cores": 1, "progressbar": False}
        self.call = f"draws = bp.gibbs(model, **{options})\nprint(az.summary(draws))"
        with time_limit(HANG):
            posterior = bp.gibbs(self.case.model, **options).posterior
        draws = {name: posterior[name].values for name in self.case.family.density.output_names}
        result = self._verdict(draw_faults(draws, self.truth(second=False), standard_errors))
        if not second or result.outcome != "wrong":
            return result
        if self._shows_trouble(draws, posterior.attrs):
            return Result("declined", "the draws are off, and the run shows that it has not converged")
        return self._verdict(draw_faults(draws, self.truth(second=True), standard_errors))

    def _shows_trouble(self, draws, attrs):
        if attrs.get("convergence_warnings"):
            return True
        for name, index, _ in elements(self.first_truth, self.case.family.density.names):
            series = draws[name].reshape(*draws[name].shape[:2], -1)[..., index].astype(float)
            if az.rhat(series) > MOST_R_HAT or az.ess(series) < LEAST_ESS:
                return True
        return False


FUNCTIONS = ("exact", "update", "check", "gibbs")
