"""From the tests of every element to one verdict: what was found, and what could have been."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayes_pp.checks.compare.marginal.elements import Subject, element_tests
from bayes_pp.checks.compare.marginal.quantiles import Known
from bayes_pp.checks.verdict import Verdict
from bayes_pp.display.text import counted, number

from .draws import DIAGNOSTICS, diagnose, r_hat, r_hat_limit
from .marginal import faults
from .result import Comparison
from .series import degrees_of_freedom

# Tests come in groups that share the chance of a false alarm, so that many of one kind cannot drown the rest.
# They are listed from the plainest account of an error to the least plain.
GROUPS = {
    "variable": "elements",
    "correlation": "correlations",
    "deterministic": "elements",
    "quantity": "quantities",
    "widest direction": "directions",
    "narrowest direction": "directions",
    "log density": "log density",
}
SHARE_OF_ELEMENTS = 0.7  # the other groups divide the rest equally
# What people decide on has to be pinned down to the tolerance. The other kinds can only reject.
DECIDED_ON = ("variable", "deterministic", "quantity", "widest direction")

POWER = 0.95  # with which a detectable error is detected
BINNING_EFFICIENCY = 0.98  # the correlation of a normal variable with its binned score
RARE = 0.01  # the most that a reference may put elsewhere if a constant chain is to agree
DIAGNOSED = 12  # ArviZ takes milliseconds for an element, so it sees only the worst by each measure
CONFIRMED_R_HATS = 4  # likewise, where only the worst is wanted
FAR_APART = 1.1  # an R-hat that shortness alone seldom explains
ANY_ERROR = 5  # sds: a run that could miss this much rules nothing out
GROWTHS = 1.05 ** np.arange(250)  # the factors by which a run might be lengthened
MARGIN = 1.35  # on the draws needed, since an ESS is itself uncertain

COLUMNS = ["mean", "reference_mean", "sd", "reference_sd", "statistic", "z", "p_value", "detectable_bias"]


class Decision(NamedTuple):
    verdict: Verdict
    cause: str
    row: pd.Series
    reason: str
    draws_needed: float = math.nan


def decide(
    subjects: Sequence[Subject], correlations: pd.DataFrame, exact: bool, level: float, tolerance: float
) -> Comparison:
    """Make every test, at `level` for all together. `exact` says that reference draws are no sampler's."""
    rows = _tested(subjects, correlations, exact, level)
    rows = rows.iloc[np.lexsort((-rows["z"].abs(), rows["p_value"]))].reset_index(drop=True)
    decided_on = rows.index[rows["kind"].isin(DECIDED_ON)]
    rows["stuck"] = _stuck(rows.loc[decided_on], exact).reindex(rows.index, fill_value=False)
    rows["ess"], rows["reference_ess"] = _effective_sizes(rows)
    rows["detectable_bias"] = _detectable_bias(rows.loc[decided_on])
    _add_diagnostics(rows, decided_on, subjects, exact)

    decision = _rejection(rows, level) or _without_rejection(rows.loc[decided_on], tolerance)
    stored = rows["variable"].notna()
    table = rows[stored].astype({"variable": str, "position": int}).set_index("element")
    joint = rows[~stored].set_index("element")
    return Comparison(
        verdict=decision.verdict,
        reason=decision.reason,
        cause=decision.cause,
        element=decision.row["element"],
        statistic=decision.row["statistic"],
        p_value=float(rows["p_value"].min()),
        detectable_bias=float(rows["detectable_bias"].max()),
        table=table[["variable", "position", *COLUMNS, *DIAGNOSTICS, "reference_r_hat"]],
        joint=None if joint.empty else joint[["kind", *COLUMNS]],
        draws_needed=decision.draws_needed,
    )


def _tested(
    subjects: Sequence[Subject], correlations: pd.DataFrame, exact: bool, level: float
) -> pd.DataFrame:
    """A row for each element, with a p-value that Bonferroni's correction has adjusted for all tests."""
    sizes = Counter[str]()
    for subject in subjects:
        sizes[GROUPS[subject.kind]] += len(subject.labels)
    shares = _shares_of_level([*sizes] if correlations.empty else [*sizes, "correlations"])
    run_length = max(subject.draws[..., 0].size for subject in subjects)

    frames = []
    for index, subject in enumerate(subjects):
        group = GROUPS[subject.kind]
        share = shares[group] / sizes[group]
        tests = element_tests(subject.draws, subject.reference, exact)
        blamed = faults.blame(tests, subject.draws, subject.reference, level * share)
        about = {
            "element": subject.labels,
            "kind": subject.kind,
            "variable": subject.variable,
            "position": np.nan if subject.positions is None else subject.positions,
            "subject": index,
            "column": np.arange(len(subject.labels)),
            "draws": run_length,
            "level": level * share / len(tests["p"]),
            "p_value": np.minimum(blamed["p_value"] / share, 1),
            "sampled": not isinstance(subject.reference, Known),
        }
        frames.append(pd.DataFrame(blamed | about))
    if not correlations.empty:
        adjusted = np.minimum(correlations["p_value"] / shares["correlations"], 1)
        frames.append(correlations.assign(p_value=adjusted, constant=False, reference_constant=False))
    return pd.concat(frames, ignore_index=True)


def _shares_of_level(groups: list[str]) -> dict[str, float]:
    if groups == ["elements"]:
        return {"elements": 1.0}
    return dict.fromkeys(groups, (1 - SHARE_OF_ELEMENTS) / (len(groups) - 1)) | {
        "elements": SHARE_OF_ELEMENTS
    }


def _effective_sizes(rows: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Of both sides. An element that never moved is taken to mix as the others do."""
    moving = rows["ess"].dropna()
    typical = moving.median() if len(moving) else rows["draws"].where(rows["constant"])
    ess = rows["ess"].fillna(typical)
    return ess, rows["reference_ess"].mask(rows["reference_constant"], ess)


def _stuck(rows: pd.DataFrame, exact: bool) -> pd.Series:
    """Constant draws are expected only if other values are rare, too rare for this run to have met one."""
    ess, _ = _effective_sizes(rows)
    expected = (rows["elsewhere"] <= RARE) & (rows["elsewhere"] * ess <= -np.log(rows["level"]))
    if exact:
        return rows["constant"] & ~rows["reference_constant"] & ~expected
    # Two samplers in which nothing at all moves are no evidence of a constant.
    if rows["constant"].all() or rows["reference_constant"].all():
        expected &= ~rows["sampled"].astype(bool)
    return (rows["constant"] | rows["reference_constant"]) & ~expected


def _detectable_bias(rows: pd.DataFrame) -> pd.Series:
    bias = _detectable(rows["ess"], rows["reference_ess"], rows["level"])
    # An error that is there, and was not rejected, is plainly one that the run cannot see.
    bias = np.maximum(bias, rows["sd_error"].abs())
    return bias.where(~rows["stuck"] & bias.notna(), np.inf)


def _detectable[T: (pd.Series, np.ndarray)](ess: T, reference_ess: T, level: pd.Series | float) -> T:
    """The shift, in sds, that a test at this level finds with probability `POWER` in a normal variable."""
    error = np.sqrt(1 / ess + 1 / reference_ess) / BINNING_EFFICIENCY
    critical = -special.stdtrit(degrees_of_freedom(np.minimum(ess, reference_ess)), level / 2)
    return (critical + special.ndtri(POWER)) * error


def _add_diagnostics(
    rows: pd.DataFrame, decided_on: pd.Index, subjects: Sequence[Subject], exact: bool
) -> None:
    """Replace our quick R-hats by ArviZ's diagnostics, for the rows that are worst by each measure."""

    def series(index: pd.Index, side: str) -> list[np.ndarray]:
        places = zip(rows["subject"][index], rows["column"][index], strict=True)
        return [getattr(subjects[int(subject)], side)[..., int(column)] for subject, column in places]

    def r_hats(index: pd.Index, column: str, side: str) -> pd.Series:
        worst = rows.loc[index, column].dropna().nlargest(CONFIRMED_R_HATS).index
        return pd.Series(map(r_hat, series(worst, side)), index=worst, dtype=float)

    stored = rows[rows["variable"].notna()]
    worst = stored.index[:DIAGNOSED]
    worst = worst.union(stored["r_hat"].nlargest(DIAGNOSED).index)
    worst = worst.union(stored["ess"].nsmallest(DIAGNOSED).index)
    of_computed = r_hats(decided_on.difference(stored.index), "r_hat", "draws")
    rows["reference_r_hat"] = np.nan if exact else r_hats(decided_on, "reference_r_hat", "reference")
    rows[list(DIAGNOSTICS)] = diagnose(series(worst, "draws")).set_index(worst).astype(float)
    rows.loc[of_computed.index, "r_hat"] = of_computed


def _rejection(rows: pd.DataFrame, level: float) -> Decision | None:
    """The plainest of the errors that were found, and the worst in a number that people decide on."""
    rejected = rows[rows["p_value"] < level]
    if rejected.empty:
        return None
    of_sizes = rejected.get("of_sizes", pd.Series(False, rejected.index)).eq(True)
    plainest = rejected.index[np.lexsort((of_sizes, rejected["kind"].map(list(GROUPS).index)))[0]]
    kinds = ["quantity"]
    if rows.loc[plainest, "kind"] == "correlation":  # which has no units, so show what it does to a sum
        kinds += ["deterministic", "widest direction", "narrowest direction"]
    consequences = [index for kind in kinds for index in rejected.index[rejected["kind"] == kind]]
    told = list(dict.fromkeys([plainest, *consequences[:1]]))
    sentences = [faults.sentence(rows.loc[index]) for index in told]
    if len(rejected) > len(told):
        sentences.append(f"The tests also reject {counted(len(rejected) - len(told), 'other number')}.")
    stuck = rows[rows["stuck"]]
    if stuck.empty:
        return Decision(Verdict.DISAGREES, "bias", rows.loc[plainest], " ".join(sentences))
    sentences.append(_never_moved(stuck.iloc[0]))
    return Decision(Verdict.DISAGREES, "stuck", rows.loc[plainest], " ".join(sentences))


def _never_moved(row: pd.Series) -> str:
    return f"The {'draws' if row['constant'] else 'reference draws'} of `{row['element']}` never moved."


def _without_rejection(rows: pd.DataFrame, tolerance: float) -> Decision:
    if rows["stuck"].any():
        row = rows[rows["stuck"]].iloc[0]
        return Decision(Verdict.INCONCLUSIVE, "stuck", row, _never_moved(row))
    weakest = rows.loc[rows["detectable_bias"].idxmax()]
    too_short = weakest["detectable_bias"] > tolerance
    limit = FAR_APART if too_short else r_hat_limit(len(rows))
    for column, whose in (("r_hat", "The chains"), ("reference_r_hat", "The reference's chains")):
        if rows[column].max() > limit:
            row = rows.loc[rows[column].idxmax()]
            reason = (
                f"{whose} disagree with each other about `{row['element']}`: R-hat, which is near 1 when "
                f"they match, is {row[column]:.3f}."
            )
            if not too_short:
                return Decision(Verdict.INCONCLUSIVE, "r_hat", row, f"{reason} A longer run may settle it.")
            short = _too_short(weakest, tolerance)
            return short._replace(cause="r_hat", row=row, reason=f"{reason} {short.reason}")
    if too_short:
        return _too_short(weakest, tolerance)
    reason = (
        f"No error found. This run would have detected an error of {weakest['detectable_bias']:.2g} "
        "posterior standard deviations."
    )
    return Decision(Verdict.AGREES, "", rows.iloc[0], reason)


def _too_short(row: pd.Series, tolerance: float) -> Decision:
    """What the run can rule out, and how much longer it would have to be."""
    bias = row["detectable_bias"]
    reference_is_weaker = row["reference_ess"] < row["ess"] / 2
    name = f"the combination `{row['element']}`" if "direction" in row["kind"] else f"`{row['element']}`"
    whose = "reference" if reference_is_weaker else "run"
    sentences = [f"No error found, but the {whose} is too short to be sure."]
    if bias < ANY_ERROR:
        size = f"{bias:.2g} posterior standard deviations"
        own_units = f" (in its own units, {number(bias * row['sd'], 2)})"
        sentences.append(
            f"In {name} it rules out only errors above {size}{own_units}; agreeing takes {tolerance:g}."
        )
    else:
        sentences.append(f"It rules out no error in {name}.")

    growth, of_both = _growth_needed(row, tolerance)
    if math.isnan(growth):
        return Decision(Verdict.INCONCLUSIVE, "short", row, " ".join(sentences))
    more = _rounded_up((growth - 1) * row["draws"])
    advice = f"About {more:,} more draws, over all chains, should settle it"
    if of_both:
        advice += f", with a reference {number(growth, 2)} times as long"
    cause = "reference" if reference_is_weaker else "short"
    return Decision(
        Verdict.INCONCLUSIVE, cause, row, " ".join([*sentences, f"{advice}."]), row["draws"] + more
    )


def _growth_needed(row: pd.Series, tolerance: float) -> tuple[float, bool]:
    """The factor by which to lengthen the run, NaN if it cannot be told; and whether the reference too."""

    def first_enough(reference_ess: np.ndarray) -> float:
        bias = _detectable(row["ess"] * GROWTHS, reference_ess, row["level"])
        seen = abs(row["sd_error"]) / np.sqrt(GROWTHS)
        return MARGIN * GROWTHS[np.maximum(bias, seen) <= tolerance].min(initial=np.inf)

    alone = first_enough(np.full(len(GROWTHS), row["reference_ess"]))
    together = first_enough(row["reference_ess"] * GROWTHS)
    if math.isinf(together):
        return math.nan, False
    return (alone, False) if alone <= 2 * together else (together, True)


def _rounded_up(count: float) -> int:
    """To two significant digits."""
    unit = 10 ** max(math.floor(math.log10(count)) - 1, 0)
    return math.ceil(count / unit) * unit
