import numpy as np
import pymc as pm
import pytest

from bayes_pp.bridge.reading.read import read_model
from bayes_pp.empirical import optimum
from bayes_pp.posterior.surface import Surface


def test_a_scan_finds_the_maximum_that_newtons_method_stops_short_of(monkeypatch):
    with pm.Model() as model:
        x = pm.Flat("x")
        pm.Potential("two peaks", pm.math.logaddexp(-(x**2), 3 - (x - 9) ** 2))
    monkeypatch.setattr(optimum, "CHEAP", 0)  # so that the only start is at the lower peak
    optimiser = optimum.Optimiser(Surface(read_model(model), {}, jacobian=False))
    with np.errstate(all="ignore"):
        assert optimiser.maximum(is_pooled=lambda point: False).points.item() == pytest.approx(0, abs=1e-4)
        assert optimiser.maximum(is_pooled=lambda point: True).points.item() == pytest.approx(9, abs=1e-4)
