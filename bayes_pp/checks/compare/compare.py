"""Do these draws come from that distribution? Agrees, disagrees or inconclusive."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayes_pp.display.text import number

from . import draws as chains
from .result import AGREES, DISAGREES, INCONCLUSIVE, Comparison
from .tests import SHARES, STATISTICS, Known, against_draws, against_known

TOLERANCE = 0.2
DIAGNOSED = 12  # ArviZ takes milliseconds for an element, so it sees only the worst by each measure


def compare(
    draws: Any,
    reference: Any,
    *,
    var_names: Sequence[str] | None = None,
    level: float = 0.01,
    tolerance: float = TOLERANCE,
) -> Comparison:
    """Test every element's location, spread and tails, allowing for autocorrelation.

    Args:
        draws: a DataTree, or {name: array of shape (chain, draw, ...)}.
        reference: the result of `exact`, {name: frozen SciPy distribution}, or other draws.
        var_names: the variables to test; by default those in both.
        level: the chance of a false "disagrees", over all elements and statistics together.
        tolerance: "agrees" needs a run in which a bias of this many posterior sds would have been seen.
    """
    if not 0 < level < 1 or not tolerance > 0:
        raise ValueError(f"level must be between 0 and 1 and tolerance positive, not {level} and {tolerance}")
    arrays = chains.as_arrays(draws)
    references = _references(arrays, reference, var_names)
    table = _test(arrays, references)
    tests = len(table) * len(STATISTICS)
    table["p_value"] = np.minimum(table["p_value"] * tests, 1)
    _weigh_evidence(table, level / tests)
    table = table.iloc[np.lexsort((-table["z"].abs(), table["p_value"]))].reset_index(drop=True)
    _add_diagnostics(table, arrays, references)

    verdict, cause, row, reason = _decide(table, level, tolerance)
    columns = ["variable", "position", "mean", "reference_mean", "sd", "reference_sd", "statistic", "z"]
    columns += ["p_value", "detectable_bias", *chains.DIAGNOSTICS]
    return Comparison(
        verdict=verdict,
        reason=reason,
        cause=cause,
        element=row["element"],
        statistic=row["statistic"],
        p_value=float(table["p_value"].min()),
        detectable_bias=float(table["detectable_bias"].max()),
        table=table.set_index("element")[columns],
    )


def r_hat_limit(elements: int) -> float:
    """1.01 for one element, widened so that the worst of many passes as often as one does.

    R-hat less 1 is about proportional to a chi-squared variable, with 7 degrees of freedom for four split
    chains. One element at an ESS of 1,000 exceeds 1.01 with probability 0.015.
    """
    return 1 + 0.01 * special.chdtri(7, 0.015 / elements) / special.chdtri(7, 0.015)


def _references(
    arrays: dict[str, xr.DataArray], reference: Any, var_names: Sequence[str] | None
) -> dict[str, Known | xr.DataArray]:
    if isinstance(reference, xr.DataTree):
        reference = chains.as_arrays(reference, "reference draws")
    elif not isinstance(reference, Mapping):
        raise ValueError(
            "the reference must be an exact posterior, a dict from names to SciPy distributions, or draws"
        )
    elif var_names is None and isinstance(reference, dict) and all(map(_is_law, reference.values())):
        var_names = list(reference)  # typed out by the user, so a name that the draws lack is a slip
    names = [var_names] if isinstance(var_names, str) else var_names or [n for n in arrays if n in reference]
    missing = [name for name in names if name not in arrays or name not in reference]
    if missing or not names:
        raise ValueError(
            f"cannot compare {missing or 'anything'}: the draws hold {list(arrays)} and the reference "
            f"{list(reference)}"
        )

    result: dict[str, Known | xr.DataArray] = {}
    for name in names:
        given, shape = reference[name], arrays[name].shape[2:]
        if 0 in shape:
            continue
        if isinstance(given, Known):
            result[name] = given
        elif _is_law(given):
            result[name] = Known(name, given, shape, getattr(reference, "error", 0.0))
        else:
            other = chains.in_order_of(chains.as_arrays({name: given}, "reference draws")[name], arrays[name])
            if other.shape[2:] != shape:
                raise ValueError(f"{name!r} has shape {shape}, but {other.shape[2:]} in the reference draws")
            result[name] = other
    if not result:
        raise ValueError(f"cannot compare {names}: there are no elements")
    return result


def _is_law(value: Any) -> bool:
    return not isinstance(value, xr.DataArray) and any(hasattr(value, m) for m in ("cdf", "rvs", "owner"))


def _test(arrays: dict[str, xr.DataArray], references: dict[str, Known | xr.DataArray]) -> pd.DataFrame:
    frames = []
    for name, reference in references.items():
        draws = chains.flatten(arrays[name])
        if isinstance(reference, Known):
            columns = against_known(draws, reference)
        else:
            columns = against_draws(draws, chains.flatten(reference))
        labels = {
            "element": chains.element_labels(name, arrays[name]),
            "variable": name,
            "position": np.arange(draws.shape[-1]),
            "statistic": np.array(STATISTICS)[columns["statistic"]],
            "draws": draws[..., 0].size,
            "sampled_reference": not isinstance(reference, Known),
        }
        frames.append(
            pd.DataFrame({"reference_constant": False, "reference_r_hat": np.nan} | columns | labels)
        )
    return pd.concat(frames, ignore_index=True)


def _weigh_evidence(table: pd.DataFrame, level: float) -> None:
    """Add the columns `stuck` and `detectable_bias`, for tests made at this level each."""
    constant = table["constant"] | table["reference_constant"]
    # An element that never moved is taken to mix as the others do.
    moving = table["ess"].dropna()
    typical = moving.median() if len(moving) else table["draws"] * table["constant"]
    ess = table["ess"].fillna(typical)
    reference_ess = table["reference_ess"].where(~table["reference_constant"], ess)

    # Constant draws are expected only if other values are rare, and too rare for this run to have met one.
    as_good_as_constant = (table["elsewhere"] <= 0.01) & (table["elsewhere"] * ess <= -np.log(level))
    # Two samplers in which nothing at all moves are no evidence of a constant.
    frozen = table["sampled_reference"] & (table["constant"].all() | table["reference_constant"].all())
    table["stuck"] = constant & (~as_good_as_constant | frozen)

    error = np.sqrt(1 / ess + 1 / reference_ess) / 0.98  # binning loses 2% of a normal's correlation
    critical = -special.stdtrit(np.maximum(np.minimum(ess, reference_ess) / 4, 1), level / 2)
    # An error that is there, and was not rejected, is plainly one that the run cannot see.
    bias = np.maximum((critical + special.ndtri(0.95)) * error, table["sd_error"].abs())
    table["detectable_bias"] = bias.where(~table["stuck"] & bias.notna(), np.inf)


def _add_diagnostics(
    table: pd.DataFrame, arrays: dict[str, xr.DataArray], references: dict[str, Known | xr.DataArray]
) -> None:
    def draws_of(rows: pd.Index, source: Mapping[str, Any]) -> list[np.ndarray]:
        places = table.loc[rows, ["variable", "position"]].itertuples(index=False)
        return [chains.element_draws(source[name], i) for name, i in places]

    rows = table.index[:DIAGNOSED]
    if len(table) > DIAGNOSED:
        rows = rows.union(table["r_hat"].nlargest(DIAGNOSED).index)
        rows = rows.union(table["ess"].nsmallest(DIAGNOSED).index)
    table[list(chains.DIAGNOSTICS)] = chains.diagnose(draws_of(rows, arrays)).set_index(rows)
    rows = table["reference_r_hat"].dropna().nlargest(DIAGNOSED).index
    r_hats = [chains.r_hat(draws) for draws in draws_of(rows, references)]
    table["reference_r_hat"] = pd.Series(r_hats, index=rows, dtype=float)


def _decide(table: pd.DataFrame, level: float, tolerance: float) -> tuple[str, str, pd.Series, str]:
    """The verdict, its cause, the element that decided it, and the reason in words."""
    worst = table.iloc[0]
    stuck = table[table["stuck"]].head(1)
    frozen = "".join(
        f"The {'' if row.constant else 'reference '}draws of {row.element} never moved."
        for row in stuck.itertuples()
    )
    if worst["p_value"] < level:
        others = int((table["p_value"] < level).sum()) - 1
        more = f"Tests also reject {others:,} other element{'s' * (others > 1)}." * (others > 0)
        reason = " ".join(filter(None, [_fault(worst), more, frozen]))
        return DISAGREES, "stuck" if frozen else "bias", worst, reason
    if frozen:
        return INCONCLUSIVE, "stuck", stuck.iloc[0], frozen

    limit = r_hat_limit(len(table))
    for column, whose in (("r_hat", "The chains"), ("reference_r_hat", "The reference chains")):
        if table[column].max() > limit:
            row = table.loc[table[column].idxmax()]
            reason = f"{whose} differ on {row['element']}: R-hat is {row[column]:.3f}, above {limit:.3f}."
            return INCONCLUSIVE, "r_hat", row, reason

    weakest = table.loc[table["detectable_bias"].idxmax()]
    bias = weakest["detectable_bias"]
    if bias > tolerance:
        hidden = f"a bias of {bias:.2f} sd" if bias < 5 else "any bias"
        reason = f"Too few effective draws of {weakest['element']}: {hidden} could have gone unseen."
        return INCONCLUSIVE, "short", weakest, reason
    reason = f"No difference; a bias of {bias:.2g} sd would have been seen."
    return AGREES, "", worst, reason


def _fault(row: pd.Series) -> str:
    element, statistic, high = row["element"], row["statistic"], row["z"] > 0
    if row["invalid"]:
        return f"{element} has draws that are not numbers."
    if statistic == "extreme value":
        return f"{element} has draws too {'high' if high else 'low'} for the reference to have produced."
    if statistic in SHARES:
        too_many = high != statistic.startswith("upper")
        where = "below its" if statistic == "median" else "in its"
        finding = f"has too {'many' if too_many else 'few'} draws {where} {statistic}"
    elif statistic == "spread":
        finding = f"is spread too {'widely' if high else 'narrowly'}"
    else:
        finding = f"is too {'high' if high else 'low'}"
    moment = "mean" if statistic in ("mean", "location", "median") else "sd"
    mine, theirs = row[moment], row[f"reference_{moment}"]
    if np.isfinite(theirs) and mine != theirs:
        digits = int(np.clip(np.log10(abs(theirs / (mine - theirs)) + 1) + 3, 3, 15))
        finding += f": its {moment} is {number(mine, digits)} against {number(theirs, digits)}"
    return f"{element} {finding} ({abs(row['z']):.1f} standard errors in the {statistic})."
