"""A sampler's error, as a report quotes it."""


def one_line(error: BaseException) -> str:
    """The kind of the error and the first line of its message."""
    first_line = str(error).strip().partition("\n")[0].rstrip(".:")
    return f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__
