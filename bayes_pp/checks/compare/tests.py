"""Until `verify` uses `ExactReference`."""

from .quantiles import Known as Known
