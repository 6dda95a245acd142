"""Why a posterior cannot be had exactly."""


class NoExactPosterior(ValueError):
    """The model has no posterior that can be computed without sampling; the message says why."""


class ImproperPosterior(NoExactPosterior):
    """The tails show a density with no finite integral, which no other method could integrate either."""
