"""The names of variables inside a sentence."""

from collections.abc import Iterable

MOST_NAMED = 6


def named(names: Iterable[str]) -> str:
    """As "`a`, `b` and `c`"; a long list ends with a count of the others."""
    return listed(f"`{name}`" for name in dict.fromkeys(names))


def listed(items: Iterable[str]) -> str:
    """As "a, b and c"."""
    shown = list(items)
    if len(shown) > MOST_NAMED:
        shown[MOST_NAMED - 1 :] = [f"{len(shown) - MOST_NAMED + 1:,} others"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
