"""Player A has 8 hits in 20 at-bats, in a league whose rates are Beta(2, 5)."""

from scipy import stats

import bayes_pp as bp

model = bp.batting(hits=8, at_bats=20, prior=(2, 5))

claims = {"p": stats.beta(10, 17)}

if __name__ == "__main__":
    print(bp.verify(model, random_seed=1))
