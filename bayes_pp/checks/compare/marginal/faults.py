"""Which of an element's statistics explains its error, and that error in words and in its own units.

A large error trips nearly every test: draws that are all too high also fill the outermost bin, as draws that
are spread too widely would. So the statistic that is blamed has to account for how the draws really differ.
"""

import numpy as np
import pandas as pd

from bayes_pp.display.text import counted, number

from .elements import STATISTICS
from .quantiles import LEVELS, LOWER_SHOULDER, MEDIAN, UPPER_SHOULDER, Known
from .scores import FIRST_SHARE, LOCATION, MEAN, SPREAD, Columns

EXPLAINS = 0.5  # a figure accounts for a difference if it has the same sign and this much of its size
HEAVY_TAILS = 2  # an sd of so many widths is four times that of a normal with the same middle
CENTRAL = [LOWER_SHOULDER, MEDIAN, UPPER_SHOULDER]
EXTREME = STATISTICS.index("extreme value")
TAILS = [STATISTICS.index("lower tail"), STATISTICS.index("upper tail")]


def blame(tests: Columns, draws: np.ndarray, reference: Known | np.ndarray, level: float) -> Columns:
    """Each element's summary and the statistic to blame; `level` is that of one element's tests together.

    `p_value` is the least of the element's, corrected for the number of its statistics.
    """
    p = np.minimum(tests["p"] * len(tests["p"]), 1)
    rejects = p < level
    rows = {key: values for key, values in tests.items() if values.ndim == 1}
    rows |= _centres_and_widths(draws, reference, rejects.any(axis=0))
    rows["shift"], rows["stretch"] = _shift_and_stretch(rows)
    blamed = _explanation(rows, tests, rejects)
    own = {key: np.choose(blamed, tests[key]) for key in ("z", "found", "expected", "at")}
    return rows | own | {"statistic": np.array(STATISTICS)[blamed], "p_value": p.min(axis=0)}


@np.errstate(all="ignore")
def _centres_and_widths(draws: np.ndarray, reference: Known | np.ndarray, wanted: np.ndarray) -> Columns:
    """The median, and the start and width of the middle 68%, on both sides; for the wanted elements."""
    columns: Columns = {}
    for prefix, side in (("", draws), ("reference_", reference)):
        quantiles = np.full((len(CENTRAL), len(wanted)), np.nan)
        if isinstance(side, Known):
            quantiles = side.values[CENTRAL]
        elif wanted.any():
            quantiles[:, wanted] = np.quantile(side[..., wanted].astype(float), LEVELS[CENTRAL], axis=(0, 1))
        lower, median, upper = quantiles
        columns |= {f"{prefix}lower": lower, f"{prefix}median": median, f"{prefix}width": upper - lower}
    return columns


@np.errstate(all="ignore")
def _shift_and_stretch(rows: Columns) -> tuple[np.ndarray, np.ndarray]:
    """The change of centre in sds and the log ratio of widths: by quantiles, unless those are too coarse."""
    whole_numbers = (rows["reference_median"] % 1 == 0) & (rows["reference_width"] % 1 == 0)
    coarse = (whole_numbers | (rows["reference_width"] == 0)) & np.isfinite(rows["reference_sd"])
    by_moments = (rows["mean"] - rows["reference_mean"]) / rows["reference_sd"]
    by_quantiles = 2 * (rows["median"] - rows["reference_median"]) / rows["reference_width"]
    ratio = np.where(coarse, rows["sd"] / rows["reference_sd"], rows["width"] / rows["reference_width"])
    return np.where(coarse, by_moments, by_quantiles), np.log(ratio)


def _explanation(rows: Columns, tests: Columns, rejects: np.ndarray) -> np.ndarray:
    z, p = tests["z"], tests["p"]
    shift, stretch = rows["shift"], rows["stretch"]
    centre = np.where(np.abs(z[MEAN]) >= np.abs(z[LOCATION]), MEAN, LOCATION)
    moved = (rejects[MEAN] | rejects[LOCATION]) & (np.sign(np.choose(centre, z)) == np.sign(shift))
    stretched = rejects[SPREAD] & (np.sign(z[SPREAD]) == np.sign(stretch))
    mostly_stretched = stretched & ~(moved & (np.abs(shift) >= EXPLAINS * np.abs(stretch)))

    # A share says no more than what was counted, so one that rejects is always a true account.
    sizes = np.abs(z * rejects)
    share = FIRST_SHARE + sizes[FIRST_SHARE:].argmax(axis=0)
    counts_explain = _only_states_explain(sizes) | _only_a_tail_explains(rows, sizes)
    return np.select(
        [rows["invalid"], counts_explain, mostly_stretched, moved, rejects[FIRST_SHARE:].any(axis=0)],
        [EXTREME, share, SPREAD, centre, share],
        default=p.argmin(axis=0),
    )


def _only_states_explain(sizes: np.ndarray) -> np.ndarray:
    """Whether a test that ignores the order of the values finds far more than a change of centre or width."""
    return sizes[:FIRST_SHARE].max(axis=0) < EXPLAINS * sizes[EXTREME + 1 :].max(axis=0, initial=0)


def _only_a_tail_explains(rows: Columns, sizes: np.ndarray) -> np.ndarray:
    """Whether a tail is further off than the centre or width, and the other side has hardly moved."""
    lower = rows["lower"] - rows["reference_lower"]
    upper = lower + rows["width"] - rows["reference_width"]
    moves = np.abs([lower, upper])
    one_sided = moves.min(axis=0) < EXPLAINS * moves.max(axis=0)
    return one_sided & (sizes[TAILS].max(axis=0) > sizes[:FIRST_SHARE].max(axis=0))


def sentence(row: pd.Series) -> str:
    """What is wrong with a rejected row."""
    subject = _subject(row)
    if row["invalid"]:
        return f"{subject} has draws that are not numbers."
    if row["statistic"] == "extreme value":
        side = "high" if row["z"] > 0 else "low"
        return f"{subject} has a draw of {number(row['at'])}, too {side} for the reference to have produced."
    return f"{subject} {_difference(row)} ({abs(row['z']):.1f} standard errors)."


def _subject(row: pd.Series) -> str:
    match row["kind"]:
        case "log density":
            return "The log density of the model, which measures how probable each draw is as a whole,"
        case "widest direction" | "narrowest direction":
            return f"The combination `{row['element']}`, the {row['kind']} of the posterior,"
        case "correlation":
            return f"The correlation between {row['between']}"
    return f"`{row['element']}`"


def _difference(row: pd.Series) -> str:
    statistic = row["statistic"]
    if statistic == "correlation":
        return f"is {_against(row['mean'], row['reference_mean'])}"
    if statistic in ("mean", "location"):
        return f"is too {'high' if row['z'] > 0 else 'low'}: {_centre(row)}"
    if statistic == "spread":
        return f"is spread too {'widely' if row['z'] > 0 else 'narrowly'}: {_width(row)}"
    if statistic.startswith("upper"):
        return _share(f"above {number(row['at'])}", 1 - row["found"], 1 - row["expected"])
    if statistic == "set of values":
        where = f"one of {counted(int(row['at']), 'particular value')}"
    elif statistic == "single value":
        where = number(int(row["at"]))
    else:
        where = f"at or below {number(row['at'])}"
    return _share(where, row["found"], row["expected"])


def _share(where: str, found: float, expected: float) -> str:
    how = "often" if found > expected else "seldom"
    return f"is {where} too {how}: the share of such draws is {_against(100 * found, 100 * expected, '%')}"


@np.errstate(all="ignore")
def _centre(row: pd.Series) -> str:
    in_sds = np.divide(row["mean"] - row["reference_mean"], row["reference_sd"])
    means = f"its mean is {_against(row['mean'], row['reference_mean'])}"
    if row["reference_sd"] == 0:
        return means
    if _moments_tell(row, in_sds, row["shift"]) or (row["statistic"] == "mean" and np.isfinite(in_sds)):
        return f"{means}, a difference of {number(abs(in_sds), 2)} posterior standard deviations"
    return f"its median is {_against(row['median'], row['reference_median'])}"


@np.errstate(all="ignore")
def _width(row: pd.Series) -> str:
    if row["sd"] == 0 or _moments_tell(
        row, np.log(np.divide(row["sd"], row["reference_sd"])), row["stretch"]
    ):
        return f"its standard deviation is {_against(row['sd'], row['reference_sd'])}"
    return f"the middle 68% of its draws span {_against(row['width'], row['reference_width'])}"


def _moments_tell(row: pd.Series, by_moments: float, by_quantiles: float) -> bool:
    """Whether means and sds show the difference, which they do not where a few far draws dominate them."""
    heavy_tails = row["reference_sd"] > HEAVY_TAILS * row["reference_width"] > 0
    return not heavy_tails and np.divide(by_moments, by_quantiles) >= EXPLAINS


def _against(found: float, expected: float, unit: str = "") -> str:
    """Both numbers, with digits enough to tell them apart."""
    with np.errstate(all="ignore"):
        shared_digits = np.log10(1 + np.abs(np.divide(expected, found - expected)))
    digits = int(np.clip(np.nan_to_num(shared_digits) + 2, 3, 15))
    mine, theirs = (f"{number(float(value), digits)}{unit}" for value in (found, expected))
    return f"{mine} where the reference has {theirs}"
