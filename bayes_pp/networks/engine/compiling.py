"""The decorator that compiles the engine's functions."""

from pathlib import Path

from bayes_pp.conjugacy.elimination import order
from bayes_pp.native.dispatchers import cached_jit

jit = cached_jit([*Path(__file__).parent.glob("*.py"), Path(order.__file__)])
