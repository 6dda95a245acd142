import os
import runpy
import subprocess
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pytest

import bayes_pp as bp
from bayes_pp.cli import main

ROOT = Path(__file__).parents[2]
BOOK = ROOT / "models" / "book"
COIN = "import bayes_pp as bp\nfrom scipy import stats\nmodel = bp.coin_toss(7, 10)\n"
QUICK = ["--samplers", "metropolis", "--seed", "1", "--time-limit", "inf", "--tune", "300"]


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])

    def run(source, *options, command="verify"):
        (tmp_path / "m.py").write_text(source)
        return main([command, str(tmp_path / "m.py"), *map(str, options)]), *capsys.readouterr()

    return run


def test_help_does_not_import_pymc():
    command = [sys.executable, "-X", "importtime", "-c", "from bayes_pp.cli import main; main(['--help'])"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "verify" in done.stdout and "bayes_pp" in done.stderr
    assert not any(package in done.stderr for package in ("pymc", "pytensor", "numpy"))


def test_ok_with_a_right_claim_and_saved_reports(run, tmp_path):
    source = COIN + "claims = {'theta': stats.beta(8, 4)}\nif __name__ == '__main__': raise SystemExit(9)"
    status, out, err = run(source, *QUICK, "--html", tmp_path / "r.html", "--netcdf", tmp_path / "r.nc")
    assert (status, err) == (0, "") and "ok: metropolis agrees" in out
    assert "data:image/png" in (tmp_path / "r.html").read_text() and bp.load_report(tmp_path / "r.nc").ok


def test_a_wrong_claim_is_a_disagreement(run):
    status, out, _ = run(COIN + "claims = {'theta': stats.beta(7, 3)}", *QUICK)
    assert status == 1 and "wrong" in out


def test_a_files_biased_step_is_a_disagreement(run):
    source = (
        "import pymc as pm\nwith pm.Model() as model:\n    x = pm.Categorical('x', [0.6, 0.3, 0.1])\n"
        "    step = pm.CategoricalGibbsMetropolis([x], proposal='proportional')"
    )
    status, out, _ = run(source, *QUICK)
    assert status == 1 and "custom disagrees" in out


def test_fits_from_files(run, tmp_path):
    for name, (a, b) in {"right": (8, 4), "wrong": (7, 3)}.items():
        draws = np.random.default_rng(1).beta(a, b, size=(4, 1000))
        az.from_dict({"posterior": {"theta": draws}}).to_netcdf(tmp_path / f"{name}.nc")
    right, wrong = tmp_path / "right.nc", tmp_path / "wrong.nc"
    status, out, _ = run(COIN, "--fit", right)
    assert status == 0 and out.startswith("ok: the fit agrees")
    status, out, _ = run(COIN, "--fit", right, "--fit", wrong)
    assert status == 1 and "wrong.nc disagrees" in out
    status, _, err = run(COIN, "--fit", right, "--netcdf", right)
    assert status == 2 and "already uses" in err
    status, _, err = run("import bayes_pp as bp\nmodel = bp.poisson_rate([1, 2])", "--fit", right)
    assert status == 2 and "another model" in err


def test_gibbs_alone_is_inconclusive(run):
    assert run(COIN + "claims = [3, 1]\nstep = 'daily'", "--samplers", "gibbs", "--seed", "1")[0] == 3


@pytest.mark.parametrize(
    "source, options, message",
    [
        ("import bayes_pp as bp\nmodel = bp.coin_toss(12, 10)", [], "line 2: heads cannot exceed tosses"),
        ("import bayes_pp as bp\nmodel = bp.spam_network(as_printed=True)", [], "1.05"),
        ("x = 1", [], "must define `model`"),
        ("model = 1", [], "int"),
        ("model = (", [], "SyntaxError"),
        ("raise SystemExit(0)", [], "exit(0)"),
        (COIN, ["--html", "no/such/folder/r.html"], "existing folder"),
        (COIN, ["--draws", "0"], "draws must be"),
    ],
)
def test_errors_take_one_line(run, source, options, message):
    status, out, err = run(source, *options)
    assert (status, out) == (2, "") and message in err and err.count("\n") == 1


def test_a_missing_file_and_a_report_over_the_model(run, tmp_path, capsys):
    assert run(COIN, "--html", tmp_path / "m.py")[0] == 2 and (tmp_path / "m.py").read_text() == COIN
    assert main(["verify", str(tmp_path / "none.py")]) == 2 and "no file" in capsys.readouterr().err


def test_an_interrupt(run):
    assert run("raise KeyboardInterrupt") == (130, "", "bayes-pp: interrupted\n")


def test_review(run, tmp_path):
    status, out, _ = run(COIN, command="review")
    assert status == 0 and "No mistake was found" in out
    source = (
        "import pymc as pm\nwith pm.Model() as model:\n    pm.Normal('spare')\n"
        "    pm.Normal('y', pm.Normal('a'), observed=[0.3, -0.1])"
    )
    status, out, _ = run(source, "--html", tmp_path / "r.html", command="review")
    assert status == 1 and "unused" in out and "spare" in (tmp_path / "r.html").read_text()


def test_derive(run):
    status, out, _ = run(COIN, command="derive")
    assert status == 0 and "Beta(alpha=8, beta=4)" in out
    status, out, _ = run(COIN, "--latex", command="derive")
    assert status == 0 and r"\theta" in out


@pytest.mark.parametrize("path", sorted(BOOK.glob("*.py")), ids=lambda path: path.stem)
def test_the_claims_of_the_book_are_right(path):
    defined = runpy.run_path(path)
    assert bp.check(defined["model"], defined["claims"]).ok


def test_under_spawn_without_a_c_compiler_or_a_display(tmp_path):
    script = tmp_path / "unguarded.py"
    script.write_text(
        "import multiprocessing, sys\nmultiprocessing.set_start_method('spawn')\n"
        "from bayes_pp.cli import main\nsys.exit(main(sys.argv[1:]))"
    )
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    environment |= {"PATH": str(tmp_path), "MPLBACKEND": "TkAgg", "PYTHONIOENCODING": "ascii"}
    options = ["--cores", "2", "--seed", "1", "--time-limit", "inf", "--html", tmp_path / "r.html"]
    command = [sys.executable, script, "verify", BOOK / "coin_toss.py", *options]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "gibbs, nuts and metropolis agree" in done.stdout and (tmp_path / "r.html").exists()


@pytest.mark.slow
def test_the_demo_from_a_wheel_and_a_git_url():
    subprocess.run([ROOT / ".ci" / "installed-demo"], check=True)
