"""Showing, saving and loading a report whose names are hostile to every format."""

import errno
import os
import shutil

import h5netcdf
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import bayes_pp as bp

NAME, MARKUP, PLAYERS = (
    "打率",
    "<img src=x onerror=alert(1)>",
    ["鈴木 $a^{$", "</td><script>alert(1)</script>"],
)


@pytest.fixture(scope="module")
def report():
    with pm.Model(coords={"選手": PLAYERS, "pair": [("a", 1)]}) as model:
        pm.Normal(NAME, dims="選手")
        pm.Bernoulli(MARKUP, 0.3, dims="pair")
        step = pm.Slice([model[NAME]])
    return bp.verify(
        model, samplers=["gibbs"], step={"[red]a/b": step}, tune=50, time_limit=None, random_seed=1
    )


def test_text_and_table(report):
    assert report.ok
    assert all(name in repr(report) for name in (f"{NAME}[{PLAYERS[0]}]", MARKUP, "[red]a/b"))
    assert len(report.table) == 2 * 3 and report.table["ess_tail"].notna().all()


def test_the_plot_draws_the_exact_density(report):
    (density, *_) = report.plot(f"{NAME}[{PLAYERS[0]}]").axes
    x, y = density.lines[0].get_data()
    np.testing.assert_allclose(y, np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi))
    with pytest.raises(ValueError, match="no element 'q'"):
        report.plot("q")


def test_netcdf_loads_again_whole(report, tmp_path):
    report.save(tmp_path / "report.nc")
    loaded = bp.load_report(tmp_path / "report.nc")
    assert repr(loaded) == repr(report) and loaded.ok
    pd.testing.assert_frame_equal(loaded.table, report.table)
    for name, draws in report.draws.items():
        xr.testing.assert_equal(loaded.draws[name].posterior[NAME], draws.posterior[NAME])
    assert loaded.to_html() == report.to_html()


def test_other_files_are_refused(report, tmp_path):
    path = tmp_path / "report.nc"
    report.save(path)
    with h5netcdf.File(path, "a") as file:
        file.attrs["bayes_pp_report_format"] = 99
    with pytest.raises(ValueError, match="format 99"):
        bp.load_report(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match="damaged"):
        bp.load_report(path)
    xr.Dataset().to_netcdf(tmp_path / "other.nc")
    with pytest.raises(ValueError, match="not a bayes_pp report"):
        bp.load_report(tmp_path / "other.nc")
    with pytest.raises(ValueError, match=".html or .nc"):
        report.save(tmp_path / "report.pdf")


@pytest.mark.parametrize("name", ["report.html", "report.nc"])
@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_keeps_the_earlier_report(report, tmp_path, monkeypatch, name, fault):
    def fail(descriptor):
        raise fault

    (tmp_path / name).write_text("earlier")
    monkeypatch.setattr(type(report), "html_with_plot", lambda self: "later")  # the plot is slow
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(fault)):
        report.save(tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_the_saved_page_in_a_browser(report, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("no Chromium on PATH")
    path = tmp_path / "report.html"
    report.save(path)
    inks = {}
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as browser:
        for scheme in ("light", "dark"):
            page, events = browser.new_page(color_scheme=scheme, offline=True), []
            page.on("dialog", lambda dialog, events=events: (events.append("dialog"), dialog.dismiss()))
            page.on("request", lambda request, events=events: events.append(request.url))
            page.goto(path.as_uri())
            assert [event for event in events if not event.startswith("data:")] == [path.as_uri()]
            assert all(name in page.inner_text("body") for name in (NAME, MARKUP, *PLAYERS))
            assert page.locator("script").count() == 0 and page.locator("img").count() == 1
            assert page.evaluate("document.images[0].naturalWidth") > 500
            inks[scheme] = page.evaluate("getComputedStyle(document.querySelector('td')).color")
    assert inks == {"light": "rgb(0, 0, 0)", "dark": "rgb(255, 255, 255)"}
