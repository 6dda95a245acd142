"""A report as NetCDF: a group for each sampler, which ArviZ can read, and the wording as JSON.

Format 2 added fields and groups to format 1 and changed none, so one reader serves both.
"""

import json
import os
from dataclasses import asdict, fields, replace
from numbers import Real
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np
import pandas as pd
import xarray as xr

from bayes_pp.checks.compare.fit import opened
from bayes_pp.checks.compare.result import Comparison
from bayes_pp.checks.verdict import Verdict
from bayes_pp.graph.finding import Finding

from .about import About
from .result import SamplerResult

if TYPE_CHECKING:
    from .report import Report

FORMAT = 2
SAVED_GROUPS = ("posterior", "sample_stats", "observed_data", "constant_data")
TABLE_GROUPS = {"table": "comparison", "joint": "joint_comparison"}  # by field of a Comparison
REFERENCE_GROUP = "reference draws"  # no sampler's group has a space in its name


def encode(report: "Report") -> memoryview:
    groups: dict[str, xr.Dataset] = {}
    for name, result in report.results.items():
        groups |= {f"{_group(name)}/{key}": data for key, data in _datasets(result).items()}
    if report.reference_draws is not None:
        groups[f"{REFERENCE_GROUP}/posterior"] = _storable(report.reference_draws["posterior"].to_dataset())
    wording = _plain(report, "exact", "reference_draws") | {
        "results": {name: _wording(result) for name, result in report.results.items()},
        "findings": [asdict(finding) for finding in report.findings],
        "about": report.about and asdict(report.about),
        "curves": [[name, place, curve.tolist()] for (name, place), curve in report.curves.items()],
    }
    as_json = json.dumps(wording, default=np.generic.item)
    groups["/"] = xr.Dataset(attrs={"bayes_pp_report_format": FORMAT, "report": as_json})
    return xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf")


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The fields of the saved report."""
    tree = opened(path)
    version = tree.attrs.get("bayes_pp_report_format")
    if version is None:
        raise ValueError(f"{path} is not a bayes_pp report")
    if version not in range(1, FORMAT + 1):
        raise ValueError(
            f"{path} has report format {version}, and this bayes_pp reads formats up to {FORMAT}"
        )

    saved = json.loads(tree.attrs["report"])
    return saved | {
        "results": {
            name: _result(entry, _groups(tree, _group(name))) for name, entry in saved["results"].items()
        },
        "findings": tuple(map(_finding, saved.get("findings", ()))),
        "about": About(**saved["about"]) if saved.get("about") else None,
        "reference_draws": _tree(_groups(tree, REFERENCE_GROUP)),
        "curves": {(name, position): np.array(curve) for name, position, curve in saved["curves"]},
    }


def _plain(record: Any, *left_out: str) -> dict[str, Any]:
    return {entry.name: getattr(record, entry.name) for entry in fields(record) if entry.name not in left_out}


def _wording(result: SamplerResult) -> dict[str, Any]:
    comparison = None if result.comparison is None else _plain(result.comparison, *TABLE_GROUPS)
    return _plain(result, "draws") | {"comparison": comparison}


def _datasets(result: SamplerResult) -> dict[str, xr.Dataset]:
    children = {} if result.draws is None else result.draws.children
    datasets = {key: _storable(children[key].to_dataset()) for key in SAVED_GROUPS if key in children}
    for field, key in TABLE_GROUPS.items():
        if (table := getattr(result.comparison, field, None)) is not None:
            columns = table.reset_index().items()
            datasets[key] = xr.Dataset({heading: ("row", _array(column)) for heading, column in columns})
    return datasets


def _result(entry: dict[str, Any], groups: dict[str, xr.Dataset]) -> SamplerResult:
    comparison = entry.get("comparison")
    if comparison is not None:
        tables = {
            field: groups.pop(key).to_dataframe().set_index("element")
            for field, key in TABLE_GROUPS.items()
            if key in groups
        }
        comparison = Comparison(**comparison | tables | {"verdict": Verdict(comparison["verdict"])})
    restored: dict[str, Any] = {"verdict": Verdict(entry["verdict"]), "comparison": comparison}
    return SamplerResult(**entry | restored, draws=_tree(groups))


def _finding(entry: dict[str, Any]) -> Finding:
    finding = Finding(**entry)
    return replace(finding, variables=tuple(finding.variables))


def _group(sampler: str) -> str:
    """A name that is a single step of a path."""
    return sampler.replace(".", "%2E") if sampler in (".", "..") else quote(sampler, safe="")


def _groups(tree: xr.DataTree, name: str) -> dict[str, xr.Dataset]:
    node = tree.children.get(name, xr.DataTree())
    return {key: child.to_dataset() for key, child in node.children.items()}


def _tree(groups: dict[str, xr.Dataset]) -> xr.DataTree | None:
    return xr.DataTree.from_dict(groups) if groups else None


def _array(column: pd.Series | pd.Index) -> np.ndarray:
    """NetCDF holds numbers, times and text, so any other label is stored as its text."""
    values = column.to_numpy()
    return np.array([str(value) for value in values], object) if values.dtype == object else values


def _storable(data: xr.Dataset) -> xr.Dataset:
    """The numbers, labels and attributes, without what NetCDF cannot hold or a file of origin left behind."""
    labels = {dim: _array(data.indexes[dim]) for dim in data.dims if dim in data.indexes}
    variables = {
        name: (variable.dims, variable.to_numpy())
        for name, variable in data.variables.items()
        if name not in data.indexes and variable.dtype.kind in "biuf"
    }
    attrs = {key: value if _is_number(value) else str(value) for key, value in data.attrs.items()}
    return xr.Dataset(variables, labels, attrs)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
