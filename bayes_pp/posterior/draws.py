"""Draw a collapsed block from its conditional, at many states at once."""

import numpy as np
from scipy import special, stats

from bayes_pp.conjugacy.conditional import Finite
from bayes_pp.conjugacy.conditionals.gaussian import Gaussian
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.posterior.quadrature.rules import draw_index

from .linked import Linked
from .plan import Law
from .squares import Squares

TINY = np.finfo(float).tiny


def cost_of_law(law: Law) -> float:
    if isinstance(law, Gaussian):
        return law.stacked.size if isinstance(law, Squares) else law.pattern.length
    return law.cost if isinstance(law, Linked) else law.variable.size


def logits_of(law: Finite, state: State) -> np.ndarray:
    size, states = law.variable.size, len(law.support)
    logits = Evaluator(state).rows(law.logits, size * states).reshape(-1, size, states)
    return np.where(np.isnan(logits), -np.inf, logits)


def draw_law(law: Law, state: State, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    if isinstance(law, Linked):
        return law.draw(state, count, rng)
    if isinstance(law, Squares):
        triangle = law.triangle(state)
        x = triangle.mean + np.matvec(triangle.root, rng.standard_normal((count, law.pattern.size)))
        return {name: x[:, span] for name, span in law.spans.items()}
    if isinstance(law, Gaussian):
        factors, shift = law.factorised(state)
        x = factors.solve(shift, rng.standard_normal((count, law.pattern.size)))
        return {name: x[:, span] for name, span in law.spans.items()}
    variable = law.variable
    if isinstance(law, Finite):
        logits = np.broadcast_to(logits_of(law, state), (count, variable.size, len(law.support)))
        return {variable.name: law.support[draw_index(logits, rng)]}
    parameters, shape = law.values(state), (count, *variable.shape)
    if law.family.event_ndim == 0:
        x = law.family.distribution(*parameters).rvs(shape, random_state=rng)
    elif law.family.event_ndim == 1:  # in logs, since small concentrations underflow all their gammas
        x = special.softmax(stats.loggamma.rvs(parameters[0], size=shape, random_state=rng), axis=-1)
    else:  # Bartlett's decomposition
        nu, order = parameters[0], shape[-1]
        chi = np.sqrt(rng.chisquare(nu[..., None] - np.arange(order), shape[:-1]))
        bartlett = np.tril(rng.standard_normal(shape), -1) + chi[..., None] * np.eye(order)
        root = np.linalg.cholesky(np.linalg.inv(parameters[1])) @ bartlett
        x = root @ root.mT
    if variable.unknown.low == 0:
        x = np.maximum(x, TINY)
    return {variable.name: x.reshape(count, variable.size)}
