"""Models with published posteriors: the BUGS examples, the rat tumours and posteriordb.

    @pytest.mark.parametrize("name", EXAMPLES)
    def test_meets_published(name, reference_data):
        example = EXAMPLES[name]
        draws = bp.gibbs(example.model(reference_data), random_seed=1)
        assert not misses(example.figures(reference_data), draws)

`misses` also takes the result of `bp.exact`.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import stats


@dataclass(frozen=True)
class Figure:
    """One published number."""

    variable: str  # a free variable or a Deterministic
    index: tuple[int, ...]  # from zero
    statistic: str  # "mean", "median" or "sd"
    value: float
    mcse: float  # Monte Carlo standard error of the published value
    rounding: float = 0.0  # half a unit in the last printed place

    def from_draws(self, draws):
        """The same statistic of a DataTree's draws, and its Monte Carlo error."""
        x = draws["posterior"][self.variable].values[(slice(None), slice(None), *self.index)]
        estimate = {"mean": np.mean, "median": np.median, "sd": np.std}[self.statistic](x)
        return float(estimate), float(az.mcse(x, method=self.statistic))

    def from_marginal(self, marginal):
        """The same statistic of a frozen distribution in the variable's shape."""
        methods = {"mean": marginal.mean, "median": partial(marginal.ppf, 0.5), "sd": marginal.std}
        return float(np.asarray(methods[self.statistic]())[self.index])


@dataclass(frozen=True)
class Example:
    model: Callable[[Path], pm.Model]
    figures: Callable[[Path], list[Figure]]


def misses(figures, answer, false_alarm=1e-3):
    """The figures that draws or an exact posterior miss, with one false-alarm rate for the whole list."""
    limit = stats.norm.isf(false_alarm / 2 / len(figures))
    exact = isinstance(answer, Mapping) and not isinstance(answer, xr.DataTree)
    draws = None if exact else answer
    missed = []
    for figure in figures:
        if exact and figure.variable in answer:
            estimate, error = figure.from_marginal(answer[figure.variable]), 0.0
        else:
            if draws is None:  # a Deterministic has no marginal of its own
                draws = answer.sample(40_000, random_seed=1)
            estimate, error = figure.from_draws(draws)
        allowed = figure.rounding + limit * np.hypot(figure.mcse, error)
        if not abs(estimate - figure.value) <= allowed:
            missed.append(f"{figure}: got {estimate:.6g}, allowed ±{allowed:.2g}")
    return missed


def _element(label):
    """Split "theta[3]", counted from one, into ("theta", (2,))."""
    name, _, index = label.rstrip("]").partition("[")
    return name, tuple(int(i) - 1 for i in index.split(",") if i)


def _errors(mean_error, spread, ess):
    """Only the mean's Monte Carlo error is published; the other two follow from it.

    A median's is sqrt(pi/2) spread / sqrt(ESS) near a normal centre. An sd's is sqrt(kurtosis - 1) / 2
    of the mean's, taken at an exponential's kurtosis of 9 because many of these laws are as skewed.
    """
    return {"mean": mean_error, "median": spread * np.sqrt(np.pi / 2 / ess), "sd": np.sqrt(2) * mean_error}


# The BUGS examples, as printed in the MultiBUGS edition (github.com/MultiBUGS/MultiBUGS-txt, ed6a62ca600a).
# Columns: node, mean, median, sd, MC error, 2.5%, 97.5%.
PUMPS = """
    alpha      0.6919   0.6512   0.2684   0.003669  0.2855    1.307
    beta       0.921    0.817    0.5429   0.007195  0.1887    2.26
    theta[1]   0.05969  0.05622  0.02497  1.867E-4  0.021     0.118
    theta[2]   0.1021   0.08147  0.08085  5.59E-4   0.008151  0.3108
    theta[3]   0.08897  0.0837   0.03733  2.725E-4  0.03157   0.1759
    theta[4]   0.1157   0.1133   0.03     2.161E-4  0.06379   0.1811
    theta[5]   0.6      0.545    0.3157   0.002078  0.1488    1.355
    theta[6]   0.6084   0.5983   0.1367   0.001007  0.3746    0.9052
    theta[7]   0.8904   0.7064   0.7174   0.005323  0.07356   2.773
    theta[8]   0.8946   0.7058   0.7322   0.005269  0.07106   2.793
    theta[9]   1.588    1.463    0.7679   0.006662  0.4715    3.428
    theta[10]  1.995    1.964    0.4259   0.002895  1.252     2.924
"""
DYES = """
    sigma2_btw   2314.0  1375.0  6182.0  32.59   0.01288  10320.0
    sigma2_with  2994.0  2766.0  1083.0  14.05   1550.0   5679.0
    theta        1527.0  1527.0  22.05   0.1253  1483.0   1571.0
"""
RATS = """
    alpha0  106.6  106.6  3.66    0.0304    99.36  113.7
    beta_c  6.186  6.186  0.1089  9.952E-4  5.972  6.401
    sigma   6.093  6.064  0.4643  0.005058  5.269  7.088
"""
# The source prints 6.576 for beta_c, which these data do not give; that row is 60,000 draws of JAGS 4.3.1.
# Its predicted weights follow that slope, so only their sds are tested.
RATS_MISSING = """
    weight[26,2]  204.7  204.6  8.698   0.07901   187.7  221.8
    weight[26,3]  250.1  250.2  10.27   0.1201    230.0  270.4
    weight[26,4]  295.7  295.6  12.6    0.1632    270.9  320.6
    weight[26,5]  341.1  341.1  15.41   0.2119    310.6  371.8
    beta_c        6.546  6.545  0.1487  0.001530  6.257  6.843
"""
SURGICAL_INDEPENDENT = """
    p[1]   0.02059  0.01439  0.02002   1.338E-4  5.563E-4  0.07399
    p[2]   0.1265   0.1247   0.02712   1.805E-4  0.07787   0.1837
    p[3]   0.07435  0.07208  0.0237    1.648E-4  0.03474   0.1274
    p[4]   0.05782  0.0575   0.008108  5.243E-5  0.04304   0.07463
    p[5]   0.04224  0.04077  0.01382   9.507E-5  0.01957   0.07304
    p[6]   0.07053  0.06906  0.01813   1.309E-4  0.03945   0.1104
    p[7]   0.06663  0.06445  0.02024   1.427E-4  0.03287   0.1114
    p[8]   0.1478   0.1467   0.02426   1.638E-4  0.1034    0.1988
    p[9]   0.07173  0.07024  0.01781   1.276E-4  0.04118   0.1105
    p[10]  0.09062  0.08795  0.02854   1.989E-4  0.04316   0.1543
    p[11]  0.1162   0.1153   0.02004   1.473E-4  0.07966   0.1581
    p[12]  0.06897  0.06828  0.01324   9.687E-5  0.04535   0.09723
"""
SURGICAL_RANDOM = """
    p[1]   0.05298  0.05224  0.01956   2.329E-4  0.01785  0.09385
    p[2]   0.1031   0.1007   0.02177   2.08E-4   0.06719  0.1511
    p[3]   0.07048  0.06921  0.01747   1.34E-4   0.03968  0.109
    p[4]   0.05918  0.05892  0.007908  6.766E-5  0.04444  0.07532
    p[5]   0.05152  0.05083  0.01327   1.558E-4  0.02742  0.07889
    p[6]   0.06895  0.06804  0.01471   1.077E-4  0.04248  0.1004
    p[7]   0.0668   0.0657   0.01597   1.271E-4  0.0386   0.1017
    p[8]   0.1231   0.1218   0.0223    2.659E-4  0.08342  0.1703
    p[9]   0.0698   0.06891  0.01451   1.181E-4  0.04407  0.1007
    p[10]  0.0784   0.07658  0.01988   1.453E-4  0.04463  0.1225
    p[11]  0.1023   0.101    0.01762   1.752E-4  0.07186  0.1403
    p[12]  0.06838  0.06786  0.01174   9.719E-5  0.04695  0.09286
"""
SEEDS = """
    alpha0   -0.5484  -0.5498  0.2143  0.002605  -0.9729  -0.1128
    alpha1   0.06001  0.07041  0.3478  0.004114  -0.6584  0.7215
    alpha12  -0.8343  -0.8288  0.4845  0.005889  -1.824   0.1046
    alpha2   1.36     1.357    0.3077  0.004021  0.7455   1.988
    sigma    0.3543   0.3425   0.1491  0.003213  0.09024  0.6808
"""
EYES = """
    P[1]    0.5982  0.602  0.09059  0.001471  0.4146  0.7621
    P[2]    0.4018  0.398  0.09059  0.001471  0.238   0.5857
    lam[1]  536.8   536.8  0.9863   0.01973   535.0   538.9
    lam[2]  548.8   548.9  1.403    0.03244   545.7   551.2
    sigma   3.829   3.686  0.7176   0.02037   2.942   5.863
"""


def _bugs_figures(table, folder, skip=()):
    """`skip` lists the (variable, statistic) pairs that the published run did not settle."""
    rows = [
        (_element(label), *map(float, rest)) for label, *rest in map(str.split, table.strip().split("\n"))
    ]
    # A heavy tail hides slow mixing of the centre, so medians get the run's least effective size.
    ess = min((sd / mcse) ** 2 for _, _, _, sd, mcse, _, _ in rows)
    figures = []
    for (name, index), mean, median, sd, mcse, low, high in rows:
        errors = _errors(mcse, (high - low) / 3.92, ess)
        for statistic, value in {"mean": mean, "median": median, "sd": sd}.items():
            rounding = 0.5 * 10.0 ** (Decimal(str(value)).adjusted() - 3)  # BUGS prints four digits
            if (name, statistic) not in skip:
                figures.append(Figure(name, index, statistic, value, errors[statistic], rounding))
    return figures


def _table(folder, name):
    return pd.read_csv(folder / "tables" / f"{name}.csv")


def pumps(folder):
    data = _table(folder, "pumps")
    with pm.Model(coords={"pump": data.pump}) as model:
        alpha = pm.Exponential("alpha", 1)
        beta = pm.Gamma("beta", 0.1, 1)
        theta = pm.Gamma("theta", alpha, beta, dims="pump")
        pm.Poisson("failures", theta * data.thousand_hours.values, observed=data.failures, dims="pump")
    return model


def dyes(folder):
    data = _table(folder, "dyes")
    batch, batches = pd.factorize(data.batch)
    with pm.Model(coords={"batch": batches}) as model:
        theta = pm.Normal("theta", 0, tau=1e-10)
        tau_with = pm.Gamma("tau_with", 0.001, 0.001)
        tau_btw = pm.Gamma("tau_btw", 0.001, 0.001)
        pm.Deterministic("sigma2_with", 1 / tau_with)
        pm.Deterministic("sigma2_btw", 1 / tau_btw)
        mu = pm.Normal("mu", theta, tau=tau_btw, dims="batch")
        pm.Normal("yield_g", mu[batch], tau=tau_with, observed=data.yield_g)
    return model


def rats(folder, missing=False):
    data = _table(folder, "rats_growth").pivot(index="rat", columns="day", values="weight")
    weight = data.to_numpy(dtype=float, copy=True)
    if missing:
        for dropped, first_rat in enumerate([6, 11, 21, 26], start=1):
            weight[first_rat - 1 :, -dropped] = np.nan
    with pm.Model(coords={"rat": data.index, "day": data.columns}) as model:
        alpha_c = pm.Normal("alpha_c", 0, tau=1e-6)
        beta_c = pm.Normal("beta_c", 0, tau=1e-6)
        tau_a = pm.Gamma("tau_a", 0.001, 0.001)
        tau_b = pm.Gamma("tau_b", 0.001, 0.001)
        tau_c = pm.Gamma("tau_c", 0.001, 0.001)
        a = pm.Normal("a", alpha_c, tau=tau_a, dims="rat")
        b = pm.Normal("b", beta_c, tau=tau_b, dims="rat")
        pm.Deterministic("alpha0", alpha_c - 22 * beta_c)
        pm.Deterministic("sigma", 1 / pm.math.sqrt(tau_c))
        growth = a[:, None] + b[:, None] * (data.columns.values - 22)
        pm.Normal("weight", growth, tau=tau_c, observed=weight, dims=("rat", "day"))
    return model


def surgical_independent(folder):
    data = _table(folder, "surgical")
    with pm.Model(coords={"hospital": data.hospital}) as model:
        p = pm.Beta("p", 1, 1, dims="hospital")
        pm.Binomial("deaths", data.operations.values, p, observed=data.deaths, dims="hospital")
    return model


def surgical_random(folder):
    data = _table(folder, "surgical")
    with pm.Model(coords={"hospital": data.hospital}) as model:
        mu = pm.Normal("mu", 0, tau=1e-6)
        tau = pm.Gamma("tau", 0.001, 0.001)
        b = pm.Normal("b", mu, tau=tau, dims="hospital")
        p = pm.Deterministic("p", pm.math.invlogit(b), dims="hospital")
        pm.Binomial("deaths", data.operations.values, p, observed=data.deaths, dims="hospital")
    return model


def seeds(folder):
    data = _table(folder, "seeds")
    x1, x2 = data.x1_seed73.values, data.x2_cucumber.values
    with pm.Model(coords={"plate": data.plate}) as model:
        alpha0, alpha1, alpha2, alpha12 = (pm.Normal(f"alpha{k}", 0, tau=1e-6) for k in (0, 1, 2, 12))
        sigma = pm.Uniform("sigma", 0, 10)
        b = pm.Normal("b", 0, sigma, dims="plate")
        logit = alpha0 + alpha1 * x1 + alpha2 * x2 + alpha12 * x1 * x2 + b
        pm.Binomial("germinated", data.seeds.values, logit_p=logit, observed=data.germinated, dims="plate")
    return model


def eyes(folder):
    data = _table(folder, "eyes")
    known = np.ma.masked_invalid(data.fixed_group.values - 1)  # two labels are data, the rest missing
    with pm.Model() as model:
        P = pm.Dirichlet("P", np.ones(2))
        lower = pm.Normal("lower", 0, tau=1e-6, initval=535)
        theta = pm.Uniform("theta", 0, 1000, initval=5)
        tau = pm.Gamma("tau", 0.001, 0.001)
        lam = pm.Deterministic("lam", pm.math.stack([lower, lower + theta]))
        pm.Deterministic("sigma", 1 / pm.math.sqrt(tau))
        T = pm.Categorical("T", P, observed=np.ma.array(known.filled(0).astype(int), mask=known.mask))
        pm.Normal("wavelength", lam[T], tau=tau, observed=data.wavelength)
    return model


def rat_tumours(folder):
    """Gelman et al., Bayesian Data Analysis, 3rd edition, section 5.3."""
    data = _table(folder, "rat_tumours")
    with pm.Model(coords={"experiment": data.experiment}) as model:
        alpha = pm.HalfFlat("alpha")
        beta = pm.HalfFlat("beta")
        pm.Potential("hyperprior", -2.5 * pm.math.log(alpha + beta))
        pm.Deterministic("log_odds", pm.math.log(alpha / beta))
        pm.Deterministic("log_size", pm.math.log(alpha + beta))
        theta = pm.Beta("theta", alpha, beta, dims="experiment")
        pm.Binomial("tumours", data.rats.values, theta, observed=data.tumours, dims="experiment")
    return model


# The mode of the density of (log_odds, log_size), to two decimals, as the PyMC example gallery has it.
RAT_TUMOUR_MODE = (-1.79, 2.74)


def _rat_tumour_figures(folder):
    """Grid values that come with the reference data. The means of alpha and beta are infinite."""
    return [
        Figure("theta", (70,), "mean", 0.21086, 0.0, 5e-6),
        Figure("theta", (70,), "sd", 0.07526, 0.0, 5e-6),
        Figure("log_odds", (), "mean", -1.7843, 0.0, 5e-5),
        Figure("log_size", (), "mean", 2.7556, 0.0, 5e-5),
    ]


def _posteriordb_figures(name, folder):
    reference = json.loads((folder / "posteriordb" / "reference" / f"{name}.json").read_text())
    figures = []
    for label, row in reference["parameters"].items():
        errors = _errors(
            row["mcse_mean"], (row["q95"] - row["q05"]) / 3.29, (row["sd"] / row["mcse_mean"]) ** 2
        )
        for statistic, column in {"mean": "mean", "median": "q50", "sd": "sd"}.items():
            figures.append(Figure(*_element(label), statistic, row[column], errors[statistic]))
    return figures


def _data(folder, name):
    columns = json.loads((folder / "posteriordb" / "data" / f"{name}.json").read_text())
    return {key: np.array(value) for key, value in columns.items()}


def _flat_regression(y, *predictors, half_cauchy=None):
    X = np.column_stack([np.ones(len(y)), *predictors])
    with pm.Model() as model:
        beta = pm.Flat("beta", shape=X.shape[1])
        sigma = pm.HalfCauchy("sigma", half_cauchy) if half_cauchy else pm.HalfFlat("sigma")
        pm.Normal("y", X @ beta, sigma, observed=y)
    return model


def eight_schools(folder):
    d = _data(folder, "eight_schools")
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 5)
        tau = pm.HalfCauchy("tau", 5)
        z = pm.Normal("z", 0, 1, shape=8)
        theta = pm.Deterministic("theta", mu + tau * z)
        pm.Normal("y", theta, d["sigma"], observed=d["y"])
    return model


def kidscore_momiq(folder):
    d = _data(folder, "kidiq")
    return _flat_regression(d["kid_score"], d["mom_iq"], half_cauchy=2.5)


def kidscore_interaction(folder):
    d = _data(folder, "kidiq")
    school, iq = d["mom_hs"], d["mom_iq"]
    return _flat_regression(d["kid_score"], school, iq, school * iq, half_cauchy=2.5)


def blr(data, folder):
    d = _data(folder, data)
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 10, shape=5)
        sigma = pm.HalfNormal("sigma", 10)
        pm.Normal("y", pm.math.dot(d["X"], beta), sigma, observed=d["y"])
    return model


def earn_height(folder):
    d = _data(folder, "earnings")
    return _flat_regression(d["earn"], d["height"])


def logearn_height_male(folder):
    d = _data(folder, "earnings")
    return _flat_regression(np.log(d["earn"]), d["height"], d["male"])


def logmesquite(folder):
    d = _data(folder, "mesquite")
    logs = [np.log(d[key]) for key in ("diam1", "diam2", "canopy_height", "total_height", "density")]
    return _flat_regression(np.log(d["weight"]), *logs, d["group"])


def nes(folder):
    d = _data(folder, "nes2000")
    ages = [d["age_discrete"] == k for k in (2, 3, 4)]
    predictors = d["real_ideo"], d["race_adj"], *ages, d["educ1"], d["gender"], d["income"]
    return _flat_regression(d["partyid7"], *predictors)


def autoregression(folder):
    y = _data(folder, "arK")["y"]
    lags = np.column_stack([y[5 - k : -k] for k in range(1, 6)])
    with pm.Model() as model:
        alpha = pm.Normal("alpha", 0, 10)
        beta = pm.Normal("beta", 0, 10, shape=5)
        sigma = pm.HalfCauchy("sigma", 2.5)
        pm.Normal("y", alpha + lags @ beta, sigma, observed=y[5:])
    return model


def gauss_mix(folder):
    y = _data(folder, "low_dim_gauss_mix")["y"]
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 2, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
        sigma = pm.HalfNormal("sigma", 2, shape=2)
        theta = pm.Beta("theta", 5, 5)
        pm.NormalMixture("y", w=pm.math.stack([theta, 1 - theta]), mu=mu, sigma=sigma, observed=y)
    return model


def kilpisjarvi(folder):
    d = _data(folder, "kilpisjarvi_mod")
    with pm.Model() as model:
        alpha = pm.Normal("alpha", d["pmualpha"], d["psalpha"])
        beta = pm.Normal("beta", d["pmubeta"], d["psbeta"])
        sigma = pm.HalfFlat("sigma")
        pm.Normal("y", alpha + beta * d["x"], sigma, observed=d["y"])
    return model


# The published chain made rare visits to a one-component state, which move all but the medians.
_EYES_UNSETTLED = [(name, statistic) for name in ("P", "lam", "sigma") for statistic in ("mean", "sd")]

BUGS = {
    "pumps": Example(pumps, partial(_bugs_figures, PUMPS)),
    "dyes": Example(dyes, partial(_bugs_figures, DYES, skip=[("sigma2_btw", "sd")])),  # a heavy tail
    "rats": Example(rats, partial(_bugs_figures, RATS)),
    "rats_missing": Example(
        partial(rats, missing=True),
        partial(_bugs_figures, RATS_MISSING, skip=[("weight", "mean"), ("weight", "median")]),
    ),
    "surgical_independent": Example(surgical_independent, partial(_bugs_figures, SURGICAL_INDEPENDENT)),
    "surgical_random": Example(surgical_random, partial(_bugs_figures, SURGICAL_RANDOM)),
    "seeds": Example(seeds, partial(_bugs_figures, SEEDS)),
    "eyes": Example(eyes, partial(_bugs_figures, EYES, skip=_EYES_UNSETTLED)),
}
POSTERIORDB = {
    name: Example(model, partial(_posteriordb_figures, name))
    for name, model in {
        "arK-arK": autoregression,
        "earnings-earn_height": earn_height,
        "earnings-logearn_height_male": logearn_height_male,
        "eight_schools-eight_schools_noncentered": eight_schools,
        "kidiq-kidscore_interaction": kidscore_interaction,
        "kidiq-kidscore_momiq": kidscore_momiq,
        "kilpisjarvi_mod-kilpisjarvi": kilpisjarvi,
        "low_dim_gauss_mix-low_dim_gauss_mix": gauss_mix,
        "mesquite-logmesquite": logmesquite,
        "nes2000-nes": nes,
        "sblrc-blr": partial(blr, "sblrc"),
        "sblri-blr": partial(blr, "sblri"),
    }.items()
}
EXAMPLES = {**BUGS, "rat_tumours": Example(rat_tumours, _rat_tumour_figures), **POSTERIORDB}
