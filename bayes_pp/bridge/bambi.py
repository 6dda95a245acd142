"""Take a Bambi model wherever a PyMC model is wanted. Bambi is optional, and never imported here.

Bambi's fit is not quite one of the PyMC model inside it. That model's intercept belongs to centred predictors
and Bambi shifts its draws afterwards; it also drops the standardised offsets of group effects.
"""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_base import dict_to_dataset
from pytensor.graph.traversal import ancestors

from bayes_pp.graph.labels import by_label

OFFSET_SUFFIX = "_offset"
GROUPS_SUFFIX = "__factor_dim"
ROWS_DIMENSION = "__obs__"  # by which a PyMC model shows that Bambi built it


def as_pymc(model: Any) -> pm.Model:
    """The PyMC model that this is or holds; for None, the one in context."""
    if _is_bambi(model):
        if not model.built:
            model.build()
        return model.backend.model
    if model is not None and not isinstance(model, pm.model.core.BaseModel):
        hint = ": call its to_pymc(evidence)" if hasattr(model, "to_pymc") else ""
        raise ValueError(f"the model must be a PyMC or Bambi model, not a {type(model).__name__}{hint}")
    return pm.modelcontext(model)


def as_pymc_fit(model: Any, fit: Any) -> Any:
    """A DataTree or a dict of draws, as a fit of `as_pymc(model)`."""
    if _is_bambi(model) and isinstance(fit, Mapping) and not isinstance(fit, xr.DataTree):
        posterior = fit if isinstance(fit, xr.Dataset) else _labelled(as_pymc(model), fit)
        fit = xr.DataTree.from_dict({"posterior": posterior})
    if not isinstance(fit, xr.DataTree):
        return fit
    if "posterior" not in fit.children and _is_bambi(model):  # the posterior group by itself
        fit = xr.DataTree.from_dict({"posterior": fit.to_dataset()})
    posterior = fit.children.get("posterior", fit).to_dataset()
    from_bambi = posterior.attrs.get("modeling_interface") == "bambi"
    if not _is_bambi(model):
        if from_bambi and ROWS_DIMENSION in model.coords:
            raise ValueError(
                "this fit was made by Bambi, which shifts the intercept after sampling: pass the Bambi model "
                "itself, not its backend.model"
            )
        return fit

    inner = as_pymc(model)
    # Draws that name their library but not Bambi came straight from the PyMC model, as ADVI's do.
    if from_bambi or "inference_library" not in posterior.attrs:
        posterior = posterior.assign(_centred_intercepts(model, posterior))
    posterior = posterior.assign(_offsets(inner, posterior))
    attrs = {key: value for key, value in posterior.attrs.items() if key != "modeling_interface"}
    converted = fit.copy()
    converted["posterior"] = posterior.drop_attrs(deep=False).assign_attrs({"inference_library": ""} | attrs)
    return converted


def centred_intercepts(model: Any) -> list[str]:
    """The intercepts that mean something else in `as_pymc(model)` than in Bambi's summaries."""
    return [_name(part.component.intercept_term) for part in _centred_parts(model)]


def _labelled(model: pm.Model, arrays: Mapping[str, Any]) -> xr.Dataset:
    """Bare arrays have their axes as in Bambi's fit: in the order of the model's coords, with groups last."""
    order = sorted(model.coords, key=lambda dim: dim.endswith(GROUPS_SUFFIX))
    named = {name: sorted(dims, key=order.index) for name, dims in model.named_vars_to_dims.items()}
    bare = {name: values for name, values in arrays.items() if not isinstance(values, xr.DataArray)}
    labelled = {name: values for name, values in arrays.items() if name not in bare}
    coords = {dim: list(labels) for dim, labels in model.coords.items()}
    return dict_to_dataset(bare, dims=named, coords=coords).assign(labelled)


def _is_bambi(model: Any) -> bool:
    bambi = sys.modules.get("bambi")
    return bambi is not None and isinstance(model, bambi.Model)


def _centred_parts(model: Any) -> list[Any]:
    """The linear predictors whose columns Bambi has centred."""
    if not _is_bambi(model):
        return []
    parts = model.backend.distributional_components.values()
    return [part for part in parts if part.design_matrix_without_intercept is not None]


def _name(term: Any) -> str:
    return term.alias or term.name


def _centred_intercepts(model: Any, posterior: xr.Dataset) -> dict[str, xr.DataArray]:
    """Each intercept plus the sum of its coefficients times the means of their predictors."""
    inner = model.backend.model
    intercepts = {}
    for part in _centred_parts(model):
        name = _name(part.component.intercept_term)
        terms = list(part.component.common_terms.values())
        if not {name, *map(_name, terms)} <= set(posterior):
            continue  # the check of the fit's names says what is missing
        intercept = _draws_of(inner, name, posterior)
        for term in terms:
            coefficients = _draws_of(inner, _name(term), posterior)
            columns = [dim for dim in coefficients.dims if dim not in intercept.dims]
            means = np.reshape(np.mean(term.data, axis=0), [coefficients.sizes[dim] for dim in columns])
            intercept = intercept + (coefficients * xr.DataArray(means, dims=columns)).sum(columns)
        intercepts[name] = intercept
    return intercepts


def _offsets(model: pm.Model, posterior: xr.Dataset) -> dict[str, xr.DataArray]:
    """The standardised group effects that the fit lacks: each effect divided by its scale."""
    offsets = {}
    for offset in model.free_RVs:
        effect = offset.name.removesuffix(OFFSET_SUFFIX)
        if offset.name in posterior or effect not in posterior:
            continue
        others = {variable for variable in model.unobserved_RVs if variable.name != effect}
        [scale] = others.intersection(ancestors([model[effect]], blockers=others)) - {offset}
        if scale.name in posterior:
            offsets[offset.name] = _draws_of(model, effect, posterior) / _draws_of(
                model, scale.name, posterior
            )
    return offsets


def _draws_of(model: pm.Model, name: str, posterior: xr.Dataset) -> xr.DataArray:
    """One variable's draws, under the model's dimensions and labels."""
    axes = [posterior.get_index("chain"), posterior.get_index("draw")]
    axes += [pd.Index(model.coords[dim], name=dim) for dim in model.named_vars_to_dims.get(name, ())]
    return xr.DataArray(by_label(posterior[name], axes, f"the draws of `{name}`"), coords=axes)
