"""Metropolis at many step sizes, each held against the exact answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from matplotlib.figure import Figure

from bayes_pp.bridge.interrupts import interruptible
from bayes_pp.checks.compare.compare import compare
from bayes_pp.checks.verdict import Verdict
from bayes_pp.display.document import Badge, Displayed, Document, Paragraph, Table
from bayes_pp.display.plots.lab import sweep_figure
from bayes_pp.posterior.exact import exact as exact_posterior

from .run import ABOUT_DIAGNOSTICS, Run
from .samplers import chain_starts, metropolis
from .targets import as_target

STEPS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
QUANTILES = np.linspace(0.01, 0.99, 50)  # where the draws' CDF is held against the exact one
LEGEND = (
    "`acceptance` is the share of proposals that were accepted. `error` is the most by which the share of "
    "draws below any value differs from the exact probability."
)


@dataclass(frozen=True, repr=False, eq=False)
class Sweep(Displayed):
    """`table` has a row for each step size, and `runs[step]` is the run itself.

    `ess` and `r_hat` are those of the worst coordinate. `error` is the largest difference between the draws'
    CDF and the exact one, so missing a mode that holds 30% of the probability gives about 0.3.
    """

    table: pd.DataFrame
    runs: dict[float, Run]

    def plot(self) -> Figure:
        """Acceptance, ESS and error against the step size."""
        return sweep_figure(self.table)

    def document(self) -> Document:
        table = Table(
            self.table.reset_index(), {"verdict": lambda word: Badge(str(word), Verdict(word).tone)}
        )
        return Document(
            "Metropolis at each step size", [table, Paragraph(f"{LEGEND} {ABOUT_DIAGNOSTICS}", small=True)]
        )


@interruptible()
def step_sweep(target: Any, steps: Sequence[float] = STEPS, exact: Any = None, **options: Any) -> Sweep:
    """Run `metropolis` at each step size, by default with four chains from one start.

    `exact` is a frozen SciPy distribution, or {name: distribution}. It is not needed if the target is itself
    a univariate distribution, or a model that `bp.exact` solves. The options are those of `metropolis`.
    """
    if len(steps) == 0:
        raise ValueError("steps is empty.")
    if "starts" not in options:
        options.setdefault("chains", 4)
    first = chain_starts(options.get("start"), options.get("chains"), options.get("starts"))[0]
    log_p = as_target(target, first, options.get("names"))
    reference = _reference(target, exact, list(log_p.shapes))

    runs = {float(step): metropolis(log_p, step, **options) for step in sorted(steps)}
    rows = []
    for run in runs.values():
        summary = run.summary()
        verdict = compare(run.draws, reference).verdict
        error = max(
            _cdf_error(draws, reference[name]) for name, draws in run.draws.items() if name in reference
        )
        rows.append((run.acceptance, summary.ess.min(), summary.r_hat.max(), error, verdict))
    columns = ["acceptance", "ess", "r_hat", "error", "verdict"]
    return Sweep(pd.DataFrame(rows, pd.Index(list(runs), name="step"), columns), runs)


def _reference(target: Any, exact: Any, names: list[str]) -> Mapping[str, Any]:
    if exact is None and isinstance(target, pm.model.core.BaseModel):
        return exact_posterior(target)
    exact = target if exact is None else exact
    if isinstance(exact, Mapping):
        return exact
    if len(names) == 1 and hasattr(exact, "ppf"):
        return {names[0]: exact}
    raise ValueError(f"The error needs the exact answer: pass exact={{{names[0]!r}: a SciPy distribution}}.")


def _cdf_error(draws: np.ndarray, law: Any) -> float:
    draws = draws.reshape(-1, *draws.shape[2:])
    points = [law.ppf(q) for q in QUANTILES]
    return max(float(np.max(np.abs((draws <= x).mean(axis=0) - law.cdf(x)))) for x in points)
