"""The mean of three weighings on a scale whose error has a known sd of 2."""

from scipy import stats

import bayes_pp as bp

model = bp.normal_mean([99, 102, 105], sigma=2, prior=(100, 4))

# Precisions add, and weight the means.
precision = 1 / 4**2 + 3 / 2**2
claims = {"mu": stats.norm((100 / 4**2 + 3 * 102 / 2**2) / precision, precision**-0.5)}

if __name__ == "__main__":
    print(bp.verify(model, random_seed=1))
