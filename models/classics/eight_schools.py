"""Coaching effects in eight schools (Rubin 1981), in the centred form whose funnel troubles NUTS."""

import numpy as np
import pymc as pm
from scipy import stats

import bayes_pp as bp

effect = np.array([28, 8, -3, 7, -1, 1, 18, 12])
se = np.array([15, 10, 16, 11, 9, 11, 10, 18])

with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
    mu = pm.Normal("mu", 0, 5)
    tau = pm.HalfCauchy("tau", 5)
    theta = pm.Normal("theta", mu, tau, dims="school")
    pm.Normal("y", theta, se, observed=effect, dims="school")


def school_effects(mu, tau):
    precision = 1 / se**2 + 1 / tau**2
    return stats.norm((effect / se**2 + mu / tau**2) / precision, precision**-0.5)


def overall_effect(tau):
    """With the schools' own effects integrated out."""
    weight = 1 / (se**2 + tau**2)
    precision = 1 / 5**2 + weight.sum()
    return stats.norm(weight @ effect / precision, precision**-0.5)


claims = {"theta": school_effects, "mu": overall_effect}

if __name__ == "__main__":
    print(bp.verify(model, random_seed=1))
