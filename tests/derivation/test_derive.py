"""What a derivation says is held against algebra done by hand, and against PyMC's density."""

import re

import numpy as np
import pymc as pm
import pytest
from derivation.printed import evaluate, sides_of
from judge import possible_states, pymc_density
from matplotlib.mathtext import MathTextParser
from zoo import ZOO

import bayes_pp as bp
from bayes_pp.bridge.reading.read import read_model
from bayes_pp.conjugacy.family import all_families
from bayes_pp.derivation.conditional import conditional_section
from bayes_pp.derivation.model import Writer
from bayes_pp.display.formula import symbol

NAMES = ["平均", "a_b_c", "sigma_y", "θ", "50% & $x$", "a^b~c\\d", "<b>{x}#1", "sub::mu", "x\x1b[31m"]
WITH_SCALAR_FAMILIES = [
    "beta_with_several_children",
    "gamma_with_several_children",
    "normal_inverse_gamma",
    "regression",
    "random_slopes",
    "beta_binomial_hierarchy",
    "count_hierarchy",
    "labelled_mixture",
    "change_point",
    "change_in_mean",
    "missing_values",
    "latent_bounds",
    "labelled_dimensions",
    "nested_indices",
]


def said(model):
    return " ".join(str(bp.derive(model)).split())


def test_a_coin_step_by_step():
    text = said(bp.coin_toss(heads=8, tosses=20, prior=(2, 5)))
    steps = [
        "p(theta) ∝ theta^(2 − 1) (1 − theta)^(5 − 1)",
        "∝ theta^8·(1 − theta)^12",
        "alpha′ = 2 + y = 2 + 8 = 10",
        "beta′ = 5 + 20 − y = 5 + 12 = 17",
        "theta | y ~ Beta(alpha=10, beta=17)",
        "95% interval 0.20226 to 0.55667",
    ]
    places = [text.index(step) for step in steps]
    assert places == sorted(places)


def test_mistakes_made_in_public_are_not_made_here():
    with pm.Model() as model:
        pm.Normal("one", 0, tau=pm.Gamma("tau", 2, 3), observed=1)
        pm.Binomial("heads", 10, pm.Beta("p", 10, 10), observed=5)
        pm.Binomial("more", 12, pm.Beta("q", 1, 1), observed=8)
        pm.Poisson("counts", pm.Gamma("rate", 1, 1), observed=[2, 3, 4])
        b = pm.Normal("b", 0, 1)
        pm.Normal("first", b, 1, observed=1)
        pm.Normal("second", 2 * b, 1, observed=4)
        pm.Normal("wide", pm.Normal("mu", 0, 200**0.5), 200**0.5, observed=6)
    text = said(model)
    for result in (
        "Gamma(shape=2.5, rate=3.5)",
        "Beta(alpha=15, beta=15) mean 0.5, sd 0.0898",
        "Beta(alpha=9, beta=5)",
        "shape′ = 1 + Σ_i counts[i] = 1 + 9 = 10",
        "Gamma(shape=10, rate=4)",
        "Normal(mean=1.5, precision=6)",
        "mean 3, sd 10,",
    ):
        assert result in text


def test_normal_inverse_gamma_has_student_marginals():
    derivation = bp.derive(bp.normal_mean_variance([1, 2, 3], prior=(0, 1, 2, 2)))
    assert derivation.closed_form and derivation.families == {"sigma2": "InverseGamma", "mu": "Normal"}
    assert "sigma2 | y ~ InverseGamma(shape=3.5, scale=4.5)" in str(derivation)
    assert f"StudentT(df=7, centre=1.5, scale={(0.45 * 5 / 7) ** 0.5:.6g})" in str(derivation)


def test_a_regression_shows_its_matrices():
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 1) + pm.Normal("b", 0, 1) * np.array([1.0, 2, 3])
        pm.Normal("y", mean, 1, observed=[2, 3, 5])
    text = said(model)
    assert "[[3, 6], [6, 14]] = [[4, 6], [6, 15]]" in text and "h = (10, 23)" in text
    assert f"b {32 / 24:.6g} {(4 / 24) ** 0.5:.6g}" in text


def test_reasons_name_the_factor_in_the_way():
    with pm.Model() as model:
        pm.Bernoulli("voted", logit_p=pm.Normal("b") * pm.Data("age", [1.0, 2]), observed=[0, 1])
    derivation = bp.derive(model)
    assert derivation.families == {"b": None} and not derivation.closed_form
    assert "the factor of voted" in said(model) and "age[i]" in str(derivation)


def test_an_improper_posterior_is_called_so():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("a") + pm.Flat("b"), 1, observed=1)
    assert "improper" in said(model) and not bp.derive(model).closed_form


def test_long_data_appear_as_sums():
    counts = np.random.default_rng(0).poisson(3, 100_000)
    text = said(bp.poisson_rate(counts, prior=(0.5, 1))).partition("Model")[2]
    assert f"Gamma(shape={counts.sum() + 0.5}, rate=100001)" in text and len(text) < 800


def test_a_variable_named_like_a_parameter_is_told_apart():
    text = said(bp.poisson_rate([2, 3, 4], prior=(1, 1)))
    assert "exp(−b′·rate)" in text and "b′ = 1 + 3 = 4" in text and "rate′" not in text
    assert "b′ is the Gamma's own rate parameter" in text


def test_terms_are_defined_before_they_are_used():
    terms, _, rest = said(bp.coin_toss(heads=7, tosses=10)).partition("Model")
    assert "kernel A density without" in terms and "kernel" in rest
    assert "precision" not in terms


@pytest.mark.parametrize("name", sorted(ZOO.keys() - set(WITH_SCALAR_FAMILIES)))
def test_every_other_model_has_a_section_for_each_variable(name):
    derivation = bp.derive(ZOO[name]())
    assert derivation.latex.count("{") == derivation.latex.count("}")
    titles = [section.title.text for section in derivation.sections]
    assert all({f"Posterior of {x}", f"Full conditional of {x}"} & set(titles) for x in derivation.families)


@pytest.mark.parametrize("name", WITH_SCALAR_FAMILIES)
def test_printed_parameters_give_pymcs_density(name):
    """Every side of every printed equation for a parameter is read back, and must give PyMC's conditional."""
    model = ZOO[name]()
    graph, derivation = read_model(model), bp.derive(model)
    assert derivation.latex.count("{") == derivation.latex.count("}")
    here, there = possible_states(graph, np.random.default_rng(0), 2)
    families = {family.name: family for family in all_families() if not family.event_ndim}
    writer, density = Writer(model, graph), None
    for x, variable in graph.variables.items():
        if (family := families.get(derivation.families[x])) is None:
            continue
        section = conditional_section(writer, [x])[0].text()
        values = {c.name: c.values.reshape(c.shape) for c in writer.legend.used.values()}
        values |= {n: here[n].reshape(v.shape) for n, v in graph.variables.items()}
        parameters = {}
        for label, sides in reversed(re.findall(r"(\w+′) = (.*)", section)):
            readings = [
                [
                    evaluate(side, values | {"j": j} | {p: v[j] for p, v in parameters.items()})
                    for j in range(variable.size)
                ]
                for side in sides_of(sides)
            ]
            np.testing.assert_allclose(
                readings, np.tile(readings[0], (len(readings), 1)), rtol=1e-4, atol=1e-4
            )
            parameters[label] = np.array(readings[0])
        law = family.distribution(*reversed(parameters.values()))
        density = density or pymc_density(model, graph)
        change = density(here | {x: there[x]}) - density(here)
        assert (law.logpdf(there[x]) - law.logpdf(here[x])).sum() == pytest.approx(change, rel=1e-4, abs=1e-4)
    assert density, "no variable was checked"


@pytest.mark.parametrize("name", NAMES)
def test_any_name_is_set_as_text(name):
    with pm.Model(coords={"group": [name, "b"]}) as model:
        pm.Poisson(name + "y", pm.Gamma(name, 2, 1, dims="group"), observed=[1, 2])
    derivation = bp.derive(model)
    latex = derivation.latex
    assert "\x1b" not in str(derivation) + latex and "<b>" not in derivation._repr_latex_()
    assert not re.search(r"(?<!\\)[$%#]", latex)
    assert all(not re.search(r"[_^&\\~]", inside) for inside in re.findall(r"\\text\{([^}]*)\}", latex))
    if name.isascii() and "$" not in name:  # which matplotlib, unlike LaTeX, cannot escape
        MathTextParser("path").parse(f"${symbol(name, [symbol('j')]).latex}$")
