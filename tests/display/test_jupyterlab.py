"""Execute, save and reopen a notebook in a JupyterLab that the test serves on loopback."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time

import pytest

nbformat = pytest.importorskip("nbformat")
playwright = pytest.importorskip("playwright.sync_api")
pytest.importorskip("jupyterlab")
CHROMIUM = shutil.which("chromium")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")]

PATIENCE = 240  # seconds, for a loaded machine with a cold compile cache
CELLS = {
    "imports": "import matplotlib.pyplot as plt, numpy as np, pymc as pm, bayes_pp as bp",
    "report": """coin = bp.coin_toss(7, 10)
report = bp.verify(coin, fit={"theta": np.random.default_rng(0).beta(8, 4, (4, 1000))}, random_seed=0)
report.save("report.html")
report""",
    "plot with a semicolon": "report.plot();",
    "plot as the value": "report.plot()",
    "plot and show": "report.plot().show(warn=False)\nplt.show()",
    "interval": "bp.exact(coin)['theta'].interval(0.95)",
    "network": "bp.Network({'雨': {'no': 0.95, 'yes': 0.05}, 'wet': np.eye(2)}, {'wet': '雨'})",
    "derivation": """x = np.linspace(0, 1, 12)
with pm.Model() as line:
    mean = pm.Normal("intercept", 0, 10) + pm.Normal("slope", 0, 10) * pm.Data("weight", x)
    pm.Normal("height", mean, pm.HalfNormal("sigma", 2), observed=np.sin(9 * x))
bp.derive(line)""",
    "animation": "bp.lab.metropolis(lambda x: -x * x, draws=9, random_seed=0).animate(4)",
    "exercise": "bp.lab.exercise('3.1').check(0.345)",
    "sliders": "bp.lab.sliders(lambda chance_of_spam_arriving=1: None, chance_of_spam_arriving=(0, 9))",
}


@pytest.fixture
def address_of(tmp_path):
    """Serves `tmp_path`, with no settings of the user's and nothing that reaches beyond this machine."""
    folders = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    environment = {
        **os.environ,
        **folders,
        "IPYTHONDIR": str(tmp_path / "ipython"),
        "JUPYTER_TOKEN": secrets.token_hex(),
    }
    environment.pop("MPLBACKEND", None)
    settings = tmp_path / "CONFIG/lab/user-settings/@jupyterlab"
    for name, values in {
        "notebook-extension/tracker": {"windowingMode": "none"},  # or cells out of view are not drawn
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    }.items():
        (settings / name).parent.mkdir(parents=True)
        (settings / f"{name}.jupyterlab-settings").write_text(json.dumps(values))
    options = ["--ip=127.0.0.1", "--port=0", "--no-browser", "--allow-root", "--expose-app-in-browser"]
    command = [sys.executable, "-m", "jupyterlab", *options, "--LabApp.extension_manager=readonly"]
    server = subprocess.Popen(command, cwd=tmp_path, env=environment)
    try:
        announced = tmp_path / f"RUNTIME/jpserver-{server.pid}.json"
        deadline = time.monotonic() + PATIENCE
        while not (announced.exists() and announced.stat().st_size):
            assert server.poll() is None and time.monotonic() < deadline, "JupyterLab did not start"
            time.sleep(0.2)
        url = json.loads(announced.read_text())["url"]
        yield lambda name: f"{url}lab/tree/{name}?reset&token={environment['JUPYTER_TOKEN']}"
    finally:
        server.terminate()
        server.wait()


@pytest.fixture
def page():
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": 1366, "height": 900})
        page.set_default_timeout(1000 * PATIENCE)
        yield page
        browser.close()


def open_notebook(page, address):
    page.goto(address)
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
    )
    return {name: page.locator(".jp-Notebook .jp-Cell-outputArea").nth(k) for k, name in enumerate(CELLS)}


def assert_reads_well(output):
    assert "ok" in output["report"].inner_text() and "widget" not in output["report"].inner_text()
    for name in ("plot with a semicolon", "plot as the value", "plot and show", "network", "animation"):
        image = output[name].locator("img")
        assert image.count() == 1, name
        assert image.evaluate("image => image.decode().then(() => image.width)") > 50, name
    assert "np.float64" not in output["interval"].inner_text()
    assert "no: 0.95, yes: 0.05" in output["network"].text_content()
    assert "Right" in output["exercise"].inner_text()

    formulas = output["derivation"].locator("mjx-math")
    formulas.first.wait_for()
    cell = output["derivation"].bounding_box()
    assert not output["derivation"].locator("mjx-merror").count()
    for box in (formula.bounding_box() for formula in formulas.all()):
        assert box["x"] + box["width"] <= cell["x"] + cell["width"]


def assert_the_animation_can_be_stepped(animation):
    animation.get_by_role("button", name="Pause").click()
    paused = animation.locator("img").get_attribute("src")
    animation.get_by_role("button", name="Step").click()
    assert animation.locator("img").get_attribute("src") != paused
    animation.get_by_role("button", name="Back").click()
    assert animation.locator("img").get_attribute("src") == paused


def assert_fits_a_phone(page, report):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(report.as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("img").first.bounding_box()["height"] > 150
    for box in filter(None, (cell.bounding_box() for cell in page.locator("td").all())):
        assert box["x"] + box["width"] <= 390


def test_a_notebook_reads_well_when_run_and_when_reopened_untrusted(tmp_path, address_of, page):
    cells = [nbformat.v4.new_code_cell(source) for source in CELLS.values()]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), tmp_path / "first.ipynb")

    output = open_notebook(page, address_of("first.ipynb"))
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    saved = nbformat.read(tmp_path / "first.ipynb", as_version=4)
    assert not [o for cell in saved.cells for o in cell.outputs if o.output_type in ("error", "stream")]
    label = output["sliders"].locator("label")
    assert label.evaluate("label => label.scrollWidth <= label.clientWidth")
    assert_reads_well(output)
    assert_the_animation_can_be_stepped(output["animation"])

    saved.metadata["edited"] = True  # which voids the signature, as if someone else had sent the file
    nbformat.write(saved, tmp_path / "sent.ipynb")
    output = open_notebook(page, address_of("sent.ipynb"))
    assert not page.evaluate("jupyterapp.shell.currentWidget.content.model.cells.get(1).trusted")
    assert_reads_well(output)
    assert not output["animation"].get_by_role("button").count()

    assert_fits_a_phone(page, tmp_path / "report.html")
