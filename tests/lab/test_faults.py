import itertools

import numpy as np
import pytest
from scipy import special

from bayes_pp import lab
from bayes_pp.bridge.density import LogDensity

GRIDS = {
    "no fault": {"mu": np.linspace(-4, 6, 2001)},
    "missed mode": {"mu": np.linspace(-7, 7, 2001)},
    "label switching": dict.fromkeys("ab", np.linspace(-16, 16, 161)),
    "frozen node": dict.fromkeys(["a", "b", "either"], np.arange(2)),
    "rate for scale": {"rate": np.linspace(0, 12, 2001)},
    "missing Jacobian": {"theta": np.linspace(0, 1, 2001)},
}


@pytest.mark.parametrize("name", GRIDS)
def test_each_exact_answer_follows_pymcs_density(name):
    model, exact = lab.FAULTS[name].problem()
    points = dict(zip(GRIDS[name], np.transpose(list(itertools.product(*GRIDS[name].values()))), strict=True))
    weights = special.softmax(LogDensity(model).many(points))
    for variable, law in exact.items():
        moments = [weights @ points[variable], weights @ points[variable] ** 2]
        assert moments == pytest.approx([law.mean(), law.var() + law.mean() ** 2], abs=1e-5)


def test_r_hat_and_ess_miss_what_an_exact_answer_catches():
    faults = ["missed mode", "frozen node", "missing Hastings term", "missing Jacobian", "rate for scale"]
    result = lab.fault_table(faults, random_seed=1)
    assert (result.table.to_numpy() == ["silent", "silent", "n/a", "caught", "caught"]).all()
    assert "missing Jacobian" in repr(result) and "caught" in result._repr_html_()


def test_the_correct_sampler_is_acquitted_and_bad_steps_are_not():
    table = lab.fault_table(["no fault", "tiny steps", "huge steps"], random_seed=1).table
    assert table.loc["no fault"].tolist() == ["silent", "silent", "n/a", "silent", "silent"]
    assert table.ESS.tolist() == ["silent", "caught", "caught"]


@pytest.mark.slow
def test_the_funnel_and_label_switching():
    table = lab.fault_table(["funnel", "label switching"], random_seed=1).table
    assert table.divergences.tolist() == ["caught", "n/a"]
    assert table.calibrate.tolist() == ["caught", "caught"]


def test_an_unknown_fault_lists_the_known_ones():
    with pytest.raises(ValueError, match="tiny steps"):
        lab.diagnose("gremlins")
