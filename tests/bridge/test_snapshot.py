"""A model is read once for as long as it is unchanged, and again after any change."""

import gc
import weakref

import numpy as np
import pymc as pm
import pytest
from pymc.distributions.transforms import Interval

from bayes_pp.bridge.reading.read import read_model


def built():
    arrays = {"covariate": np.arange(3.0), "highest": np.array(5.0), "start": np.array(1.0)}
    with pm.Model(coords={"row": "abc"}) as model:
        limit = Interval(bounds_fn=lambda *_: (0, float(arrays["highest"])))
        slope = pm.Uniform("slope", 0, 9, default_transform=limit, initval=arrays["start"])
        scale = pm.Truncated("scale", pm.Gamma.dist(2, 1), upper=pm.Data("cap", 9.0))
        pm.Normal("y", slope * arrays["covariate"], scale, observed=pm.Data("seen", np.ones(3)), dims="row")
        pm.Potential("penalty", -slope)
    return model, arrays


CHANGES = {
    "data": lambda model, arrays: model.set_data("seen", np.zeros(3)),
    "a bound in data": lambda model, arrays: model.set_data("cap", 4.0),
    "an array in place": lambda model, arrays: arrays["covariate"].fill(7),
    "the end of a transform": lambda model, arrays: arrays["highest"].fill(3),
    "a start": lambda model, arrays: model.set_initval(model["slope"], 2.0),
    "labels": lambda model, arrays: model.set_dim("row", 3, list("xyz")),
    "a statement more": lambda model, arrays: pm.Potential("more", -model["slope"], model=model),
    "a statement less": lambda model, arrays: model.potentials.clear(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_seen(change):
    model, arrays = built()
    graph = read_model(model)
    assert read_model(model) is graph
    CHANGES[change](model, arrays)
    assert read_model(model) is not graph


def test_a_users_function_is_asked_again():
    settings = {"weight": 1.0}
    with pm.Model() as model:
        pm.CustomDist("x", logp=lambda x: -settings["weight"] * x**2)
    assert read_model(model).log_density({"x": np.ones(1)}) == -1
    settings["weight"] = 2.0
    assert read_model(model).log_density({"x": np.ones(1)}) == -2


def test_a_graph_goes_with_its_model():
    with pm.Model() as model:
        pm.ZeroSumNormal("effects", shape=3)
    graph = weakref.ref(read_model(model))
    del model
    gc.collect()
    assert graph() is None
