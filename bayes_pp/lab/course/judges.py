"""How each exercise's answer is judged. The truth is computed by the library, as the lesson would."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
from scipy import special, stats

from bayes_pp.builders.batting import batting
from bayes_pp.builders.pairs import coin_toss
from bayes_pp.builders.spam import spam_network
from bayes_pp.checks.calibration.calibrate import calibrate
from bayes_pp.checks.calibration.geweke import geweke
from bayes_pp.checks.claims.check import check
from bayes_pp.checks.compare.compare import compare
from bayes_pp.checks.review.review import review
from bayes_pp.checks.verdict import Verdict
from bayes_pp.display.document import Displayed, Folded
from bayes_pp.empirical.fit import empirical_bayes
from bayes_pp.lab.diagnosis import R_HAT_LIMIT
from bayes_pp.lab.finite import FiniteChain
from bayes_pp.lab.samplers import metropolis, metropolis_hastings
from bayes_pp.lab.targets import two_modes
from bayes_pp.lab.transitions import gibbs_chain
from bayes_pp.networks.network import Network
from bayes_pp.posterior.exact import exact

from .exercise import Feedback, as_number, rounds_to

SEED = 1  # so that the same answer always gets the same feedback
ROUNDED_ROW = 0.011  # three thirds written as 0.33 fall short of 1 by this
LAKE_SLOPE = 0.299  # degrees a year, by least squares
LAKE_ERROR = 0.023  # its standard error
LONG_RUN: dict[str, Any] = {"chains": 4, "draws": 10_000, "random_seed": SEED}


def posterior_of(name: str, model: Callable[[], pm.Model], hint: str) -> Callable[[Any], Feedback]:
    """The judge of a SciPy distribution that is claimed to be the posterior of `name`."""

    def judge(claim: Any) -> Feedback:
        result = check(model(), claim if isinstance(claim, Mapping) else {name: claim})
        if result.ok:
            return Feedback(True, f"That is the posterior of `{name}`.")
        return Feedback(False, f"That is not the posterior of `{name}`. {hint}", [_full_check(result)])

    return judge


def _full_check(result: Displayed) -> Folded:
    """Folded away, since it often tells the answer."""
    return Folded("Show the full check, which may give the answer away", [result.document()], in_text=False)


def _sampling(result: Any, hint: str) -> Feedback:
    """From the result of a check of a sampler."""
    if result.verdict == Verdict.AGREES:
        return Feedback(True, "The draws follow the right distribution.")
    if result.verdict == Verdict.INCONCLUSIVE:
        return Feedback(False, f"The chains move too slowly for their draws to be judged. {hint}")
    return Feedback(False, f"The draws do not follow the right distribution. {hint}", [_full_check(result)])


def heads_in_a_row(answer: Any) -> Feedback:
    heads = as_number(answer)

    def sure_after(count: float) -> float:
        return float(exact(coin_toss(count, count))["theta"].sf(0.5))

    found = f"After {heads:g} heads you are {sure_after(heads):.2%} sure."
    if sure_after(heads) < 0.99:
        return Feedback(False, f"{found} That is short of 99%.")
    if sure_after(heads - 1) >= 0.99:
        return Feedback(False, f"{found} Fewer would do.")
    return Feedback(True, f"{found} One fewer leaves you at {sure_after(heads - 1):.2%}.")


def friend_without_spam(answer: Any) -> Feedback:
    chance = as_number(answer)
    truth = spam_network().query("T", {"F": 1, "M": 0})[1]
    if rounds_to(chance, truth) or rounds_to(chance / 100, truth):
        return Feedback(True, f"The chance is {truth:.4f}, or {truth:.1%}.")
    return Feedback(
        False,
        f"It is not {chance:.4g}. Without spam the folder fills in two ways, with your friend's mail and "
        "without it. What share of their total is the first?",
    )


def screens_off(known: Mapping[str, int]) -> Feedback:
    spam = spam_network()
    tables = {node: spam.table(node) for node in spam.nodes}
    network = Network(tables | {"L": [[0.95, 0.05], [0.40, 0.60]]}, parents={"L": ["F"]})
    if {"T", "L"} & set(known):
        return Feedback(False, "Observe a node other than `T` and `L`.")
    noticed, unnoticed = (network.query("T", {**known, "L": state})[1] for state in (1, 0))
    found = f"The chance that your friend wrote is {noticed:.4f} if L=1, and {unnoticed:.4f} if L=0."
    if np.isclose(noticed, unnoticed):
        return Feedback(True, f"{found} So `L` adds nothing.")
    return Feedback(False, f"{found} So `L` still tells you something. By what path does it reach `T`?")


def hastings_term(log_proposal: Callable[[float, float], float]) -> Feedback:
    def propose(x: float, rng: np.random.Generator) -> float:
        return x * np.exp(rng.normal())

    run = metropolis_hastings(lambda x: 2 * np.log(x) - x, propose, log_proposal, start=1, **LONG_RUN)
    hint = "Look up the log-normal density: there is a factor in front of its exponential."
    return _sampling(compare(run.draws, {"x": stats.gamma(3)}), hint)


def step_between_modes(answer: Any) -> Feedback:
    def log_density(x: float) -> float:  # that of the target below, in a form that is quick to call
        return np.logaddexp(np.log(0.3) - (x + 10) ** 2 / 2, np.log(0.7) - (x - 10) ** 2 / 2)

    run = metropolis(log_density, as_number(answer), start=10, **LONG_RUN)
    left = (run.draws["x"] < 0).mean()
    hint = (
        f"{run.acceptance:.0%} of the proposals were accepted, and {left:.0%} of the draws are in the left "
        "mode, which should hold 30%. How far must one step carry the chain?"
    )
    return _sampling(compare(run.draws, {"x": two_modes(distance=20)}), hint)


def unbalanced_chain(matrix: Any) -> Feedback:
    rows = np.asarray(matrix, dtype=float)
    totals = rows.sum(axis=-1, keepdims=True)
    chain = FiniteChain(rows / totals if np.allclose(totals, 1, atol=ROUNDED_ROW) else rows, [1, 1, 1])
    if not chain.keeps_target:
        return Feedback(
            False, "It does not keep the three states equally likely. Each column must sum to 1 too."
        )
    if not chain.irreducible:
        return Feedback(False, "It is not ergodic: some state cannot be reached from another.")
    if chain.period > 1:
        return Feedback(
            False, f"It is not ergodic: it can return to a state only every {chain.period} steps."
        )
    if chain.detailed_balance:
        return Feedback(False, "It has detailed balance. Send more probability round one way than the other.")
    return Feedback(True, "It keeps its target and is ergodic, without detailed balance.")


def balanced_scan(scan: str) -> Feedback:
    chain = gibbs_chain(spam_network(), evidence={"F": 1}, scan=scan)
    balance = "holds" if chain.detailed_balance else "fails"
    return Feedback(
        chain.detailed_balance,
        f"Detailed balance {balance}, and the spectral gap is {chain.spectral_gap:.3f}.",
    )


def jacobian(log_density: Callable[[float], float]) -> Feedback:
    run = metropolis(lambda log_odds: log_density(special.expit(log_odds)), 2, **LONG_RUN)
    result = compare({"theta": special.expit(run.draws["x"])}, {"theta": stats.beta(3, 5)})
    return _sampling(result, "Multiplying a density by a factor adds that factor's log to the log-density.")


def dispersed_starts(starts: Sequence[float]) -> Feedback:
    if len(starts) < 2:
        return Feedback(False, "R-hat compares chains, so give at least two starts.")
    r_hat = metropolis(two_modes(), 1, starts=starts, random_seed=SEED).summary().r_hat["x"]
    if r_hat > R_HAT_LIMIT:
        return Feedback(True, f"R-hat is {r_hat:.3f}: the chains settle in different modes, and it notices.")
    return Feedback(False, f"R-hat is {r_hat:.3f}: all the chains settle in the same mode, so they agree.")


def spread_hits(hits: Sequence[int]) -> Feedback:
    if len(hits) != 4 or sum(hits) != 20:
        return Feedback(False, f"Give four players 20 hits in all, not {len(hits)} players {sum(hits)} hits.")
    if set(hits) == {0, 10}:
        return Feedback(
            True, "They could not differ more, so much so that no Beta distribution fits them best."
        )
    found = f"The variance of these hits is {np.var(hits):g}, and chance alone gives 2.5."
    if empirical_bayes(batting(hits, 10)).pooled:
        return Feedback(False, f"{found} The fit still gives all four the same rate.")
    return Feedback(True, f"{found} The fit tells the players apart.")


def _one_line() -> pm.Model:
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("theta", 2, 1), observed=[3, 1])
    return model


def uses_the_data(sampler: Callable[..., Any]) -> Feedback:
    # A calibration would count a sampler's error as a failed run, and not show it.
    sampler({"y": np.array([3, 1])}, np.random.default_rng(SEED))
    result = calibrate(_one_line(), sampler, random_seed=SEED, progressbar=False)
    return _sampling(result, 'Draw from the posterior given `observed["y"]`, which holds two counts.')


def power_on_the_log_scale(answer: Any) -> Feedback:
    power = as_number(answer)

    def step(
        state: Mapping[str, Any], observed: Mapping[str, Any], rng: np.random.Generator
    ) -> dict[str, Any]:
        old = state["theta"]
        new = old * np.exp(rng.normal())
        log_ratio = (power + observed["y"].sum()) * np.log(new / old) - 3 * (new - old)
        return {"theta": new if np.log(rng.random()) < log_ratio else old}

    result = geweke(_one_line(), step, random_seed=SEED, progressbar=False)
    return _sampling(result, "The prior gives the power 1. What does walking on the logarithm add?")


def sd_of_a_precision(answer: Any) -> Feedback:
    sd = as_number(answer)
    found = f"A standard deviation of {sd:g} is a precision of {sd**-2:.2g}."
    if sd > 0 and rounds_to(sd, 0.0004**-0.5):
        return Feedback(True, found)
    return Feedback(False, f"{found} A precision is one over the variance.")


def mended_lake(model: pm.Model) -> Feedback:
    result = review(model)
    if not result.ok:
        return Feedback(False, "The review still finds a mistake.", [_full_check(result)])
    slope = exact(model)["slope"].mean()
    if abs(slope - LAKE_SLOPE) > LAKE_ERROR:
        return Feedback(
            False, f"The review finds nothing, but the slope of {slope:.3f} does not follow the data."
        )
    return Feedback(True, f"The lake warms by {slope:.2f} degrees a year, and the review finds no mistake.")
