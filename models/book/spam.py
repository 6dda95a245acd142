"""Mail went to the spam folder (F). Was it spam (M), or did a friend write (T)?"""

from scipy import stats

import bayes_pp as bp

model = bp.spam_network().to_pymc({"F": 1})

# Bayes' theorem, with P(F=1) = 0.10225.
claims = {
    "T": stats.bernoulli(0.05 * (0.9 * 0.10 + 0.1 * 0.55) / 0.10225),
    "M": stats.bernoulli(0.1 * (0.95 * 0.91 + 0.05 * 0.55) / 0.10225),
}

if __name__ == "__main__":
    print(bp.verify(model, random_seed=1))
