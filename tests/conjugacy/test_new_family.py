"""The contributor guide's worked example: one new file, and no other edit."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from judge import assert_matches_pymc
from scipy import integrate, stats

import bayes_pp as bp
from bayes_pp.conjugacy import families
from bayes_pp.conjugacy.family import all_families

GUIDE = Path(__file__).parents[2] / "docs" / "contributing.md"


@pytest.fixture
def new_family(tmp_path, monkeypatch):
    folder = shutil.copytree(families.__path__[0], tmp_path / "families")
    [source] = re.findall(r"```py\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL)
    (folder / "positive_normal.py").write_text(source, encoding="utf-8")
    monkeypatch.setattr(families, "__path__", [str(folder)])
    all_families.cache_clear()
    yield
    sys.modules.pop(f"{families.__name__}.positive_normal", None)
    all_families.cache_clear()


def slope_model(y=(0.4, 0.1)):
    with pm.Model() as model:
        pm.Normal("y", pm.HalfNormal("slope", 1) * [1, 2], 1, observed=y)
    return model


def by_hand(y):
    centre, sd = (y[0] + 2 * y[1]) / 6, 6**-0.5
    return stats.truncnorm(-centre / sd, np.inf, centre, sd)


def test_the_family_is_unknown_without_its_file():
    assert bp.exact(slope_model()).method == "quadrature"
    assert bp.derive(slope_model()).families == {"slope": None}


def test_exact_derive_and_check_know_it(new_family):
    model, truth = slope_model(), by_hand((0.4, 0.1))
    assert not assert_matches_pymc(model).variables
    post = bp.exact(model)
    evidence = integrate.quad(
        lambda b: stats.halfnorm.pdf(b) * stats.norm.pdf([0.4, 0.1], [b, 2 * b]).prod(), 0, 20
    )
    assert post.method == "closed form" and post.log_evidence == pytest.approx(np.log(evidence[0]))
    assert post["slope"].ppf([0.1, 0.9]) == pytest.approx(truth.ppf([0.1, 0.9]), rel=1e-9)
    assert post["slope"].mean() == pytest.approx(truth.mean(), rel=1e-9)

    derivation = bp.derive(model)
    assert "slope | y ~ PositiveNormal(centre=0.1, precision=6)" in str(derivation)
    assert "precision′ = 1 + " in str(derivation) and r"\text{PositiveNormal}" in derivation.latex
    assert bp.check(model, {"slope": truth}).outcome == "right"
    assert "it should be PositiveNormal(centre=0.1, precision=6)" in str(
        bp.check(model, {"slope": stats.expon()})
    )


@pytest.mark.parametrize("y", [(0.4, 0.1), (-2.0, -3.0)], ids=["bulk", "tail"])
def test_gibbs_draws_from_it(new_family, y):
    assert "PositiveNormal draw" in str(bp.gibbs_plan(slope_model(y)))
    draws = (
        bp.gibbs(slope_model(y), draws=5000, random_seed=1, progressbar=False)
        .posterior["slope"]
        .values.ravel()
    )
    assert stats.kstest(draws, by_hand(y).cdf).pvalue > 1e-3  # a lone variable's draws are independent
    assert stats.kstest(1.05 * draws, by_hand(y).cdf).pvalue < 1e-3
