"""The models of the gallery and of the other benchmarks, in which no mistake was planted."""

import importlib
import runpy
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / "benchmarks"), str(ROOT / "benchmarks" / "everyday")]
EVERYDAY = ("mixed", "nonlinear", "posteriordb", "regressions", "series", "simulated", "smooth")


def sound_models():
    """A function that builds each model, by name."""
    for module in EVERYDAY:
        importlib.import_module(module)
    everyday = importlib.import_module("cases").CASES
    gallery = sorted(ROOT.glob("models/*/*.py"))
    return (
        {f"gallery/{path.stem}": lambda path=path: runpy.run_path(str(path))["model"] for path in gallery}
        | {
            f"gibbs/{k}": lambda case=case: case().model
            for k, case in importlib.import_module("gibbs_cases").CASES.items()
        }
        | {f"everyday/{k}": case.build for k, case in everyday.items() if case.group != "simulated-large"}
    )
