import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_pp as bp


@pytest.mark.parametrize("cap", [0.2, 1.0, 8.0])
def test_a_capped_variable_has_its_mean_however_seldom_it_is_below_the_cap(cap):
    with pm.Model() as model:
        pm.Deterministic("capped", pm.math.minimum(pm.Gamma("x", 20, 2), cap))
    expected = cap * stats.gamma.sf(cap, 20, scale=0.5) + 10 * stats.gamma.cdf(cap, 21, scale=0.5)
    capped = bp.exact(model)["capped"]
    assert capped.mean() == pytest.approx(expected, rel=1e-6)
    assert np.isfinite(capped.std())
