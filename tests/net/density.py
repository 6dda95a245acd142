"""PyMC's log-density of a model, at many points at once and for any values of its data.

The graph is `model.logp()` with PyMC's own rewrites. It is then given a batch axis and run by NumPy, because
compiling it with Numba would take longer than everything else in the net.
"""

from contextlib import contextmanager
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.compile.mode import Mode
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.utils import rewrite_graph

from .batching import batched, softplus_by_numpy

NUMPY = Mode(linker="py", optimizer=None)
REWRITTEN = (
    Mode(linker="py", optimizer="fast_run")
    .excluding("fusion", "inplace", "BlasOpt")
    .register((in2out(softplus_by_numpy), 100))
)


@contextmanager
def uncompiled():
    with pytensor.config.change_flags(mode=NUMPY, cxx=""), np.errstate(all="ignore"):
        yield


def data_of(model):
    """The values of the model's `pm.Data` and observed variables, by name."""
    data = {variable.name: variable.get_value() for variable in model.data_vars}
    with uncompiled():
        return data | {rv.name: model.rvs_to_values[rv].eval(mode=NUMPY) for rv in model.observed_RVs}


class Density:
    """The density over PyMC's value variables, which are unconstrained unless the transforms were removed."""

    def __init__(self, model, by_factor=False):
        self.model = model
        self.by_factor = by_factor
        self.names = [rv.name for rv in model.free_RVs]
        self.output_names = [variable.name for variable in model.unobserved_RVs]
        self.data = data_of(model)

    def __call__(self, values, data):
        """The log-density at each point, and the free variables and Deterministics there."""
        with np.errstate(all="ignore"):
            results = self._function(*[values[name] for name in self.names], *[data[n] for n in self.data])
        points = len(values[self.names[0]])
        logp, *outputs = [np.broadcast_to(result, (points, *result.shape[1:])) for result in results]
        return logp, dict(zip(self.output_names, outputs, strict=True))

    @cached_property
    def _function(self):
        model = self.model
        values = [model.rvs_to_values[rv] for rv in model.free_RVs]
        held = [*model.data_vars, *[model.rvs_to_values[rv] for rv in model.observed_RVs]]
        given = [pt.tensor(dtype=array.dtype, shape=array.shape) for array in self.data.values()]
        batches = [pt.tensor(dtype=value.dtype, shape=(None, *value.type.shape)) for value in values]
        with uncompiled():
            logp = (
                pt.stack([term.sum() for term in model.logp(sum=False)]) if self.by_factor else model.logp()
            )
            graph = [logp, *model.replace_rvs_by_values(model.unobserved_RVs)]
            graph = clone_replace(graph, dict(zip(held, given, strict=True)))
            checks = in2out(local_check_parameter_to_ninf_switch)
            graph = rewrite_graph(graph, include=("inline_ofg_expansion",), custom_rewrite=checks)
            graph = rewrite_graph(graph, include=("ShapeOpt", "canonicalize", "stabilize"))
            graph = batched(graph, dict(zip(values, batches, strict=True)))
            return pytensor.function([*batches, *given], graph, mode=REWRITTEN, on_unused_input="ignore")


class Simulator:
    """Draws from the prior: of the observed variables, and of the value variables that stand for the rest."""

    def __init__(self, model):
        self.model = model
        self.data = {variable.name: variable for variable in model.data_vars}
        free = [self._unconstrained(rv) for rv in model.free_RVs]
        with uncompiled():
            self._free = pm.compile([], free, mode=NUMPY)
            self._observed = pm.compile([], model.observed_RVs, mode=NUMPY)

    def _unconstrained(self, rv):
        transform = self.model.rvs_to_transforms[rv]
        if transform is None:
            return rv
        return transform.forward(pt.sort(rv) if transform.name == "ordered" else rv, *rv.owner.inputs)

    def observed(self, data, rng):
        [draws] = self._draw(self._observed, data, rng, 1)
        return {rv.name: draw for rv, draw in zip(self.model.observed_RVs, draws, strict=True)}

    def free(self, data, rng, count):
        draws = zip(*self._draw(self._free, data, rng, count), strict=True)
        return {rv.name: np.array(draw) for rv, draw in zip(self.model.free_RVs, draws, strict=True)}

    def _draw(self, function, data, rng, count):
        for name, variable in self.data.items():
            variable.set_value(data.get(name, variable.get_value()))
        for shared in function.get_shared():
            if isinstance(shared.get_value(borrow=True), np.random.Generator):
                shared.set_value(rng.spawn(1)[0], borrow=True)
        with uncompiled():
            return [function() for _ in range(count)]
