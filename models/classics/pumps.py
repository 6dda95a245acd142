"""Failure rates of ten power-plant pumps, with the data and priors of the BUGS example."""

import numpy as np
import pymc as pm
from scipy import stats

import bayes_pp as bp

thousand_hours = np.array([94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5])
failures = np.array([5, 1, 5, 14, 3, 19, 1, 1, 4, 22])

with pm.Model(coords={"pump": range(1, 11)}) as model:
    t = pm.Data("t", thousand_hours, dims="pump")
    alpha = pm.Exponential("alpha", 1)
    beta = pm.Gamma("beta", 0.1, 1)
    theta = pm.Gamma("theta", alpha, beta, dims="pump")
    pm.Poisson("y", theta * t, observed=failures, dims="pump")

claims = {
    "theta": lambda alpha, beta: stats.gamma(alpha + failures, scale=1 / (beta + thousand_hours)),
    "beta": lambda alpha, theta: stats.gamma(0.1 + 10 * alpha, scale=1 / (1 + theta.sum())),
}

if __name__ == "__main__":
    print(bp.verify(model, random_seed=1))
