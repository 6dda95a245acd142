"""The course's exercises, by lesson and number. The questions themselves are in the notebooks."""

import pymc as pm

from bayes_pp.builders.batting import batting
from bayes_pp.builders.pairs import coin_toss, normal_mean_variance

from . import judges
from .exercise import Exercise, WorkedAnswer

DISTRIBUTION = "a SciPy distribution with its parameters, such as `stats.beta(2, 3)`"


def _calls() -> pm.Model:
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("lambda", 1, 1), observed=[2, 3, 4])
    return model


EXERCISES = {
    "1.1": Exercise(
        DISTRIBUTION,
        judges.posterior_of(
            "theta", lambda: coin_toss(2, 12, prior=(3, 3)), "What does each parameter count?"
        ),
        WorkedAnswer("The second parameter counts tails, not tosses.", "stats.beta(3 + 2, 3 + 10)"),
    ),
    "1.2": Exercise(
        "a whole number",
        judges.heads_in_a_row,
        WorkedAnswer(
            "After n heads the posterior is Beta(n + 1, 1), which leaves (1/2)^(n + 1) below one half.", "6"
        ),
    ),
    "2.1": Exercise(
        DISTRIBUTION,
        judges.posterior_of("lambda", _calls, "SciPy's gamma takes a scale, where the formula has a rate."),
        WorkedAnswer("The 4 is a rate, and the scale is one over the rate.", "stats.gamma(10, scale=1 / 4)"),
    ),
    "2.2": Exercise(
        DISTRIBUTION,
        judges.posterior_of(
            "mu",
            lambda: normal_mean_variance([1, 2, 3], prior=(0, 1, 2, 2)),
            "Which distribution did your first course use for a mean when the variance was unknown?",
        ),
        WorkedAnswer(
            "Doubt about the variance makes far values likelier. The result is Student's t, with 2 aₙ "
            "degrees of freedom, the centre mₙ and the squared scale bₙ / (aₙ kₙ).",
            "stats.t(7, 1.5, np.sqrt(4.5 / (3.5 * 4)))",
        ),
    ),
    "3.1": Exercise(
        "a number",
        judges.friend_without_spam,
        WorkedAnswer(
            "Divide by the probability of all the ways to fill the folder without spam.",
            "0.05 * 0.10 / (0.05 * 0.10 + 0.95 * 0.01)",
        ),
    ),
    "3.2": Exercise(
        'a node with its state, such as `{"M": 1}`',
        judges.screens_off,
        WorkedAnswer("The only path from `T` to `L` runs through `F`.", '{"F": 1}'),
    ),
    "4.1": Exercise(
        "a function of `to` and `given` that returns a number",
        judges.hastings_term,
        WorkedAnswer(
            "The log-normal density has the factor 1 / `to`. Without it the proposal looks symmetric, and "
            "the chain samples Gamma(2) in place of Gamma(3).",
            "lambda to, given: -(np.log(to / given) ** 2) / 2 - np.log(to)",
        ),
    ),
    "4.2": Exercise(
        "a positive number",
        judges.step_between_modes,
        WorkedAnswer("Take a step about as long as the distance between the modes.", "20"),
    ),
    "5.1": Exercise(
        "three rows of three probabilities, each row summing to 1",
        judges.unbalanced_chain,
        WorkedAnswer(
            "The cycle has period 3. Let the chain rest sometimes.",
            "[[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]]",
        ),
    ),
    "5.2": Exercise(
        "the name of a scan",
        judges.balanced_scan,
        WorkedAnswer(
            "Choose the variable at random. The spectral gap is smaller, partly because a step now updates "
            "one variable and not two.",
            '"random"',
        ),
    ),
    "6.1": Exercise(
        "a function of `theta` that returns a number",
        judges.jacobian,
        WorkedAnswer(
            "Add log θ + log(1 − θ), the log of the Jacobian.",
            "lambda theta: 3 * np.log(theta) + 5 * np.log(1 - theta)",
        ),
    ),
    "6.2": Exercise(
        "a list of numbers, one for each chain",
        judges.dispersed_starts,
        WorkedAnswer(
            "Start the chains further apart than you believe the posterior to be wide.", "[-20, -10, 10, 20]"
        ),
    ),
    "7.1": Exercise(
        DISTRIBUTION,
        judges.posterior_of("p", lambda: batting(18, 60, prior=(2, 5)), "The first 20 at-bats still count."),
        WorkedAnswer(
            "The new at-bats update the old posterior, Beta(10, 17).", "stats.beta(10 + 10, 17 + 30)"
        ),
    ),
    "7.2": Exercise(
        "a list of four whole numbers from 0 to 10",
        judges.spread_hits,
        WorkedAnswer(
            "The hits must vary by more than the binomial variance, 10 × 0.5 × 0.5.", "[2, 4, 6, 8]"
        ),
    ),
    "8.1": Exercise(
        'a function of `observed` and `rng` that returns `{"theta": draws}`',
        judges.uses_the_data,
        WorkedAnswer(
            "The truth was drawn from the prior, so it is typical of draws from the prior. But it fits its "
            "own data better than they do, and the log likelihood shows that. The posterior is Gamma(2 + Σy, "
            "1 + 2).",
            'lambda observed, rng: {"theta": rng.gamma(2 + observed["y"].sum(), 1 / 3, size=100)}',
        ),
    ),
    "8.2": Exercise(
        "a number",
        judges.power_on_the_log_scale,
        WorkedAnswer("The prior gives the power 1, and the Jacobian of the logarithm adds another.", "2"),
    ),
    "9.1": Exercise(
        "a positive number",
        judges.sd_of_a_precision,
        WorkedAnswer(
            "The variance is 1 / 0.0004 = 2500, and the standard deviation is its square root.", "50"
        ),
    ),
    "9.2": Exercise(
        "a PyMC model with a variable called `slope`",
        judges.mended_lake,
        WorkedAnswer(
            "Count the years from their mean, so that the intercept is the temperature in the middle of the "
            "data. A far wider prior for the intercept would work too.",
            "with pm.Model() as answer:\n"
            '    line = pm.Normal("intercept", 0, 10) + pm.Normal("slope", 0, 10) * (year - year.mean())\n'
            '    pm.Normal("y", line, pm.HalfNormal("noise", 1), observed=degrees)',
        ),
    ),
}


def exercise(number: str) -> Exercise:
    """An exercise of the course, such as "3.1". It has `.check(answer)` and `.solution()`."""
    if str(number) not in EXERCISES:
        raise ValueError(f"There is no exercise {number!r}. Choose from: {', '.join(EXERCISES)}.")
    return EXERCISES[str(number)]
