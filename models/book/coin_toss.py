"""Seven heads in ten tosses, under a uniform prior."""

from scipy import stats

import bayes_pp as bp

model = bp.coin_toss(heads=7, tosses=10, prior=(1, 1))

claims = {"theta": stats.beta(1 + 7, 1 + 3)}

if __name__ == "__main__":
    print(bp.verify(model, random_seed=1))
