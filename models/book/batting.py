"""Efron and Morris's 18 batters, with the league's Beta distribution learned from them."""

from scipy import stats

import bayes_pp as bp
from bayes_pp.builders.efron_morris import AT_BATS, HITS

model = bp.batting(HITS, AT_BATS)

hits = HITS.to_numpy()
claims = {
    "p": lambda mean, concentration: stats.beta(
        mean * concentration + hits, (1 - mean) * concentration + AT_BATS - hits
    )
}

if __name__ == "__main__":
    print(bp.verify(model, random_seed=1))
