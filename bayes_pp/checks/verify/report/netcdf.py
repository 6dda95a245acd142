"""A report as NetCDF: a group for each sampler, which ArviZ can read, and the wording as JSON."""

import json
import os
from dataclasses import fields
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np
import xarray as xr

from bayes_pp.checks.compare.result import Comparison

from .sampler import SamplerResult

if TYPE_CHECKING:
    from .report import Report

FORMAT = 1


def encode(report: "Report") -> memoryview:
    groups, samplers = {}, {}
    for name, result in report.results.items():
        samplers[name] = _plain(result, "draws", "comparison")
        for group, node in ({} if result.draws is None else result.draws.children).items():
            groups[f"{_group(name)}/{group}"] = _storable(node.to_dataset())
        if result.comparison:
            samplers[name]["comparison"] = _plain(result.comparison, "table")
            table = result.comparison.table.reset_index().rename_axis("row")
            groups[f"{_group(name)}/comparison"] = xr.Dataset(
                {key: ("row", _array(table[key])) for key in table}
            )
    wording = _plain(report, "results", "exact", "curves") | {
        "results": samplers,
        "curves": [
            [name, int(position), curve.tolist()] for (name, position), curve in report.curves.items()
        ],
    }
    groups["/"] = xr.Dataset(attrs={"bayes_pp_report_format": FORMAT, "report": json.dumps(wording)})
    return xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf")


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The fields of the saved report."""
    try:
        tree = xr.load_datatree(path, engine="h5netcdf")
    except (FileNotFoundError, PermissionError):
        raise
    except OSError as error:
        raise ValueError(f"{path} is not a NetCDF file, or is damaged") from error
    version = tree.attrs.get("bayes_pp_report_format")
    if version is None:
        raise ValueError(f"{path} is not a bayes_pp report")
    if version != FORMAT:
        raise ValueError(f"{path} has report format {version}, and this bayes_pp reads format {FORMAT}")

    saved = json.loads(tree.attrs["report"])
    for name, entry in saved["results"].items():
        node = tree.children.get(_group(name), xr.DataTree())
        groups = {group: child.to_dataset() for group, child in node.children.items()}
        comparison = entry.pop("comparison", None)
        if comparison:
            table = groups.pop("comparison").to_dataframe().set_index("element")
            comparison = Comparison(**comparison, table=table)
        draws = xr.DataTree.from_dict(groups) if groups else None
        saved["results"][name] = SamplerResult(**entry, comparison=comparison, draws=draws)
    return saved | {
        "curves": {(name, position): np.array(curve) for name, position, curve in saved["curves"]}
    }


def _plain(record: Any, *left_out: str) -> dict[str, Any]:
    return {entry.name: getattr(record, entry.name) for entry in fields(record) if entry.name not in left_out}


def _group(sampler: str) -> str:
    return quote(sampler, safe="")


def _array(column: Any) -> np.ndarray:
    """NetCDF holds numbers, times and text, so any other label is stored as its text."""
    values = column.to_numpy()
    return np.array([str(value) for value in values], object) if values.dtype == object else values


def _storable(data: xr.Dataset) -> xr.Dataset:
    labels = {dim: _array(data.indexes[dim]) for dim in data.dims if dim in data.indexes}
    return data.drop_vars(list(data.coords)).assign_coords(labels)
