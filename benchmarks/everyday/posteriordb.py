"""The posteriors of posteriordb (Magnusson and others 2025), from the folder BAYES_PP_REFERENCE_DATA."""

import os
import runpy
from pathlib import Path

from cases import CASES, Case


def register(folder):
    suite = runpy.run_path(str(folder / "models.py"))["SUITE"]
    for name, build in suite.items():
        # "name+latent" spells the posterior "name" with discrete states.
        posterior = name.partition("+")[0]
        reference = folder / "reference" / f"{posterior}.json"
        CASES[name.partition("-")[2]] = Case(
            "posteriordb", build, suite[posterior], reference if reference.exists() else None
        )


if "BAYES_PP_REFERENCE_DATA" in os.environ:
    register(Path(os.environ["BAYES_PP_REFERENCE_DATA"]) / "posteriordb")
