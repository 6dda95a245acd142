"""Showing, saving and loading a report whose names are hostile to every format."""

import errno
import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

import h5netcdf
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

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
    pd.testing.assert_frame_equal(loaded.table, report.table, check_dtype=False)
    for name, draws in report.draws.items():
        xr.testing.assert_equal(loaded.draws[name].posterior[NAME], draws.posterior[NAME])
    assert loaded.to_html() == report.to_html()


def test_the_saved_report_says_when_and_on_what_it_was_made(report, tmp_path):
    report.save(tmp_path / "report.nc")
    about = bp.load_report(tmp_path / "report.nc").about
    assert about.seed == 1 and about.versions["pymc"] == pm.__version__
    assert 0 <= (datetime.now(UTC) - datetime.fromisoformat(about.date)).total_seconds() < 3600
    assert about.model.to_numpy().tolist() == [
        [NAME, "free", "normal", "2"],
        [MARKUP, "free", "bernoulli", "1"],
    ]


def test_the_shortest_run_is_saved_too(tmp_path):
    tiny = bp.verify(bp.coin_toss(7, 10), samplers=["gibbs"], draws=1, tune=0, chains=1, time_limit=1e-4)
    tiny.save(tmp_path / "report.nc")
    assert repr(bp.load_report(tmp_path / "report.nc")) == repr(tiny) and "<img" in tiny.to_html()


def test_the_seed_of_an_unseeded_report_repeats_it():
    first = bp.verify(bp.coin_toss(7, 10), samplers=["gibbs"], time_limit=None)
    again = bp.verify(bp.coin_toss(7, 10), samplers=["gibbs"], time_limit=None, random_seed=first.about.seed)
    xr.testing.assert_equal(first.draws["gibbs"], again.draws["gibbs"])


def test_a_report_of_format_1_opens_whole(tmp_path):
    """The file was written by release 0.1.0, for 7 and 3 hits in 10 under Beta(2, 2) priors."""
    old = bp.load_report(Path(__file__).parent / "data" / "format-1.nc")
    assert old.ok and old.verdicts == {"gibbs": "agrees", "nuts": "agrees"} and old.method == "closed form"
    assert old.results["nuts"].reason == "No difference; a bias of 0.17 sd would have been seen."
    assert old.table.loc[("nuts", "p[Ann]"), "reference_mean"] == pytest.approx(9 / 14)
    assert old.summary.loc["nuts", "ess_bulk"] == pytest.approx(1028.885, abs=1e-3)
    posterior = old.draws["nuts"].posterior
    np.testing.assert_allclose(posterior["gap"], posterior["p"].sel(player="Ann") - posterior["p"][..., 1])
    x, density = old.plot("p[Ann]").axes[0].lines[0].get_data()
    np.testing.assert_allclose(density, stats.beta(9, 5).pdf(x), atol=1e-9)
    old.save(tmp_path / "again.nc")
    assert bp.load_report(tmp_path / "again.nc").to_html() == old.to_html()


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
    monkeypatch.setattr(type(report), "panels", lambda self: [])  # the plots are slow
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
            assert page.locator("script").count() == 0 and page.locator("img").count() == 3
            page.set_viewport_size({"width": 390, "height": 800})
            box = page.locator("img").first.bounding_box()
            assert box["x"] + box["width"] <= 390 and box["width"] > 300 and box["height"] > 300
            inks[scheme] = page.evaluate("getComputedStyle(document.querySelector('td')).color")
    assert inks == {"light": "rgb(0, 0, 0)", "dark": "rgb(255, 255, 255)"}
