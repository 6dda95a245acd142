"""Tumours in 71 groups of rats (Tarone 1982), with the hyperprior of Bayesian Data Analysis."""

import numpy as np
import pymc as pm
from scipy import stats

import bayes_pp as bp

tumours = np.array([
    0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1,
    5, 2, 5, 2, 7, 7, 3, 3, 2, 9, 10, 4, 4, 4, 4, 4, 4, 4, 10, 4, 4, 4, 5, 11, 12, 5, 5, 6, 5, 6, 6, 6,
    6, 16, 15, 15, 9, 4,
])  # fmt: skip
rats = np.array([
    20, 20, 20, 20, 20, 20, 20, 19, 19, 19, 19, 18, 18, 17, 20, 20, 20, 20, 19, 19, 18, 18, 27, 25, 24,
    23, 20, 20, 20, 20, 20, 20, 10, 49, 19, 46, 17, 49, 47, 20, 20, 13, 48, 50, 20, 20, 20, 20, 20, 20,
    20, 48, 19, 19, 19, 22, 46, 49, 20, 20, 23, 19, 22, 20, 20, 20, 52, 46, 47, 24, 14,
])  # fmt: skip

with pm.Model(coords={"experiment": range(1, 72)}) as model:
    alpha = pm.HalfFlat("alpha")
    beta = pm.HalfFlat("beta")
    pm.Potential("hyperprior", -2.5 * pm.math.log(alpha + beta))
    theta = pm.Beta("theta", alpha, beta, dims="experiment")
    pm.Binomial("y", rats, theta, observed=tumours, dims="experiment")

claims = {"theta": lambda alpha, beta: stats.beta(alpha + tumours, beta + rats - tumours)}

if __name__ == "__main__":
    print(bp.verify(model, random_seed=1))
