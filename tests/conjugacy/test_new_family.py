"""A new family is one file and no other edit: the contributor guide's example, and a family of matrices."""

import re
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from judge import assert_matches_pymc
from scipy import integrate, special, stats

import bayes_pp as bp
from bayes_pp.conjugacy import families
from bayes_pp.conjugacy.family import all_families

GUIDE = Path(__file__).parents[2] / "docs" / "contributing.md"


@contextmanager
def family_file(folder, name, source):
    """The families' folder with one more file in it."""
    shutil.copytree(families.__path__[0], folder)
    (folder / f"{name}.py").write_text(source, encoding="utf-8")
    with mock.patch.object(families, "__path__", [str(folder)]):
        all_families.cache_clear()
        yield
    sys.modules.pop(f"{families.__name__}.{name}", None)
    all_families.cache_clear()


@pytest.fixture
def new_family(tmp_path):
    [source] = re.findall(r"```py\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL)
    with family_file(tmp_path / "families", "positive_normal", source):
        yield


@pytest.fixture
def inverse_wishart(tmp_path):
    source = Path(__file__).with_name("inverse_wishart.py").read_text(encoding="utf-8")
    with family_file(tmp_path / "families", "inverse_wishart", source):
        yield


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


# The normal-inverse-Wishart model, with the posterior of Gelman and others (2013), section 3.6.
NU, KAPPA, PSI = 7, 2, np.array([[2.0, 0.6, 0], [0.6, 1, -0.2], [0, -0.2, 3]])
ROWS = np.random.default_rng(0).normal(size=(9, 3)) @ [[1, 0.5, 0], [0, 1, -1], [0, 0, 1]] + [1, 0, -2]
N, AVERAGE = len(ROWS), ROWS.mean(axis=0)
PSI_N = PSI + (N - 1) * np.cov(ROWS.T) + KAPPA * N / (KAPPA + N) * np.outer(AVERAGE, AVERAGE)
COVARIANCE = stats.invwishart(NU + N, PSI_N)
MEAN = stats.t(NU + N - 2, N * AVERAGE / (KAPPA + N), np.sqrt(np.diag(PSI_N) / (KAPPA + N) / (NU + N - 2)))


def log_normaliser(nu, scale):
    return nu / 2 * (3 * np.log(2) - np.linalg.slogdet(scale)[1]) + special.multigammaln(nu / 2, 3)


def covariance_model():
    """PyMC has no inverse-Wishart. Its kernel is the likelihood of nu + 4 rows whose scatter is PSI."""
    with pm.Model() as model:
        S = pm.CustomDist(
            "S",
            PSI,
            logp=lambda x, _: pt.constant((NU + 4) * 3 / 2 * np.log(2 * np.pi) - log_normaliser(NU, PSI)),
            signature="(n,n)->(n,n)",
            transform=pm.distributions.transforms.CholeskyCovTransform(3),
            initval=PSI,
        )
        prior_rows = np.vstack([np.linalg.cholesky(PSI).T, np.zeros((NU + 1, 3))])
        pm.MvNormal("prior", np.zeros(3), S, observed=prior_rows)
        pm.MvNormal("y", pm.MvNormal("mu", np.zeros(3), S / KAPPA), S, observed=ROWS)
    return model


def test_exact_knows_a_new_family_of_matrices(inverse_wishart):
    post = bp.exact(covariance_model())
    assert post.method == "closed form"
    assert post["S"].mean() == pytest.approx(COVARIANCE.mean())
    assert post["S"].var() == pytest.approx(COVARIANCE.var())
    assert post["mu"].ppf(0.1) == pytest.approx(MEAN.ppf(0.1))
    evidence = log_normaliser(NU + N, PSI_N) - log_normaliser(NU, PSI)
    evidence += 1.5 * (np.log(KAPPA / (KAPPA + N)) - N * np.log(2 * np.pi))
    assert post.log_evidence == pytest.approx(evidence)
    below = (COVARIANCE.rvs(40_000, random_state=0) < post["S"].ppf(0.2)).mean(axis=0)
    assert below == pytest.approx(0.2, abs=4 * np.sqrt(0.2 * 0.8 / 40_000))


@pytest.mark.parametrize("source", ["exact", "gibbs"])
def test_draws_come_from_a_new_family_of_matrices(inverse_wishart, source):
    model = covariance_model()
    if source == "exact":
        draws = bp.exact(model).sample(4000, random_seed=1)
    else:
        assert "InverseWishart draw" in str(bp.gibbs_plan(model))
        draws = bp.gibbs(model, draws=5000, random_seed=1, progressbar=False).isel(draw=slice(None, None, 5))
    ours = draws.posterior["S"].values.reshape(-1, 9)
    theirs = COVARIANCE.rvs(20_000, random_state=0).reshape(-1, 9)
    assert stats.ks_2samp(ours, theirs).pvalue.min() > 1e-3 / 6
    assert stats.ks_2samp(1.1 * ours, theirs).pvalue.min() < 1e-3 / 6


def test_derive_and_check_know_a_new_family_of_matrices(inverse_wishart):
    model = covariance_model()
    derivation = bp.derive(model)
    assert derivation.closed_form and derivation.families["S"] == "InverseWishart"
    assert f"S | prior, y ~ InverseWishart(nu={NU + N}," in str(derivation)
    assert f"[[{PSI_N[0, 0]:.6g}, {PSI_N[0, 1]:.6g}," in str(derivation)
    assert bp.check(model, {"S": COVARIANCE}).outcome == "right"
    wrong = bp.check(model, {"S": stats.wishart(NU + N, PSI_N)})
    assert wrong.outcome == "wrong" and f"InverseWishart(nu={NU + N}," in str(wrong)
