"""Mean and variance both unknown, under a normal-inverse-gamma prior."""

from scipy import stats

import bayes_pp as bp

model = bp.normal_mean_variance([1, 2, 3], prior=(0, 1, 2, 2))

claims = {
    "sigma2": stats.invgamma(3.5, scale=4.5),
    "mu": lambda sigma2: stats.norm(1.5, (sigma2 / 4) ** 0.5),
}

if __name__ == "__main__":
    print(bp.verify(model, random_seed=1))
