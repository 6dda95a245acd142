"""A daily rate of events, from three days' counts."""

from scipy import stats

import bayes_pp as bp

model = bp.poisson_rate([2, 3, 4], prior=(1, 1))

claims = {"rate": stats.gamma(1 + 9, scale=1 / (1 + 3))}

if __name__ == "__main__":
    print(bp.verify(model, random_seed=1))
