"""The `bayes-pp` command. Everything heavy is imported late, so that `--help` answers at once."""

import argparse
import io
import runpy
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bayes_pp as bp
from bayes_pp.bridge.interrupts import interruptible

if TYPE_CHECKING:
    from bayes_pp.checks.verify.report.report import Report

OK = 0
WRONG = 1
ERROR = 2
INCONCLUSIVE = 3
INTERRUPTED = 130  # as a shell reports Ctrl-C
GRAVEST_FIRST = (INTERRUPTED, WRONG, ERROR, INCONCLUSIVE, OK)
STATUS = {"ok": OK, "disagrees": WRONG, "invalid": WRONG, "failed": ERROR, "inconclusive": INCONCLUSIVE}
EPILOG = "Exit status: 0 ok, 1 a wrong sampler, claim or model, 2 an error, 3 inconclusive, 130 interrupted."
PASSED_TO_REVIEW = ("fit", "time_limit", "random_seed")
PASSED_TO_VERIFY = (
    "tolerance",
    "samplers",
    "draws",
    "tune",
    "chains",
    "cores",
    "time_limit",
    "nuts_sampler",
    "target_accept",
    "random_seed",
)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a narrow console must not lose a finished report
    try:
        return options.command(options)
    except KeyboardInterrupt:
        print("bayes-pp: interrupted", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:  # uncaught, it would exit with 1, which means a disagreement
        if options.traceback:
            traceback.print_exc()
        print(f"bayes-pp: {_explain(error, getattr(options, 'file', None))}", file=sys.stderr)
        return ERROR


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "bayes-pp", description="A second opinion on a PyMC model.", epilog=EPILOG
    )
    parser.add_argument("--version", action="version", version=f"bayes-pp {version('bayes-pp')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, function: Callable[[argparse.Namespace], int], summary: str) -> Any:
        own = commands.add_parser(name, help=summary, description=summary, epilog=EPILOG)
        own.add_argument("--traceback", action="store_true", help="show where an error arose")
        own.set_defaults(command=function)
        return own

    verify = command("verify", _verify, "judge a fit or the samplers on a file's model, and check its claims")
    review = command("review", _review, "look for mistakes in a file's model itself")
    derive = command(
        "derive", _derive, "print the posterior and conditionals of a file's model, step by step"
    )
    demo = command("demo", _demo, "verify a coin, the spam network and Efron and Morris's 18 batters")
    for own in (verify, review, derive):
        own.add_argument("file", type=Path, metavar="FILE.py", help="a Python file that defines `model`")
    for own in (verify, review, demo):
        own.add_argument("--html", type=Path, metavar="PATH", help="save as one self-contained page")
    for own in (verify, review):
        own.add_argument("--seed", "--random-seed", dest="random_seed", type=int, metavar="N")
        own.add_argument("--time-limit", type=float, metavar="SECONDS", help="for each sampler (default 60)")
    _add_verify_options(verify)
    review.add_argument("--fit", type=Path, metavar="DRAWS.nc", help="use these draws, and sample nothing")
    derive.add_argument("--latex", action="store_true", help="print LaTeX for pasting")
    return parser


def _add_verify_options(verify: argparse.ArgumentParser) -> None:
    add = verify.add_argument
    add("--fit", type=Path, action="append", metavar="DRAWS.nc", help="judge these draws; may be repeated")
    add("--netcdf", type=Path, metavar="PATH", help="save the report with its draws")
    add("--tolerance", type=float, metavar="SDS", help="the error that a run must detect (default 0.2)")
    add("--samplers", type=lambda names: names.split(","), help="default gibbs,nuts,metropolis")
    add("--draws", type=int, metavar="N", help="for each chain, at first (default 1000)")
    add("--tune", type=int, metavar="N", help="for each chain (default: as in pm.sample)")
    add("--chains", type=int, metavar="N", help="default 4")
    add("--cores", type=int, metavar="N", help="threads for Gibbs and nutpie")
    add("--nuts-sampler", choices=["pymc", "nutpie"], help="default: as in pm.sample")
    add("--target-accept", type=float, metavar="P", help="for NUTS (default 0.8)")


def _verify(options: argparse.Namespace) -> int:
    fits = options.fit or []
    _check_destinations([options.html, options.netcdf], sources=[options.file, *fits])
    arguments = _given(options, PASSED_TO_VERIFY)
    if fits:
        arguments["fit"] = _named_fits(fits)
    statuses = []
    cards = []
    with interruptible():
        defined = _load(options.file)
        if isinstance(defined.get("claims"), Mapping):  # a file may use that name for its data, too
            checked = bp.check(_pymc_model(defined), defined["claims"])
            print(checked, end="\n\n", flush=True)
            statuses.append(_status_of_claims(checked))
            cards.append(checked._repr_html_())
        verify = bp.verify  # its imports take seconds

    step = defined.get("step")
    if not fits and _is_step(step):
        arguments["step"] = step
    if _are_quantities(defined.get("quantities")):
        arguments["quantities"] = defined["quantities"]
    report = verify(defined["model"], **arguments)
    print(report, flush=True)
    with interruptible():
        if options.netcdf:
            report.to_netcdf(options.netcdf)
        if options.html:
            _save_page(options.html, {options.file.name: [*cards, _card(report)]})
    return min([*statuses, _status(report)], key=GRAVEST_FIRST.index)


@interruptible()
def _review(options: argparse.Namespace) -> int:
    from bayes_pp.checks.review.review import review

    fits = [options.fit] if options.fit else []
    _check_destinations([options.html], sources=[options.file, *fits])
    _require_files(fits)
    result = review(_load(options.file)["model"], **_given(options, PASSED_TO_REVIEW))
    print(result, flush=True)
    if options.html:
        _save_page(options.html, {options.file.name: [result.document().as_html()]})
    if any(finding.severity != "note" for finding in result.findings):
        return WRONG
    return OK if result.ok else INCONCLUSIVE


@interruptible()
def _derive(options: argparse.Namespace) -> int:
    derivation = bp.derive(_pymc_model(_load(options.file)))
    print(derivation.latex if options.latex else derivation)
    return OK


def _demo(options: argparse.Namespace) -> int:
    _check_destinations([options.html])
    with interruptible():
        from bayes_pp.builders.efron_morris import AT_BATS, HITS

        verify = bp.verify
        examples = {
            "A coin: 7 heads in 10 tosses": bp.coin_toss(heads=7, tosses=10),
            "The spam network: mail went to the spam folder": bp.spam_network().to_pymc({"F": 1}),
            "Efron and Morris's 18 batters": bp.batting(HITS, AT_BATS),
        }
    reports = {}
    for title, model in examples.items():
        print(title, "=" * len(title), sep="\n", flush=True)
        reports[title] = verify(model, random_seed=1, time_limit=None)  # the clock decides nothing
        print(reports[title], end="\n\n", flush=True)
        if reports[title].interrupted:
            break
    if options.html:
        with interruptible():
            _save_page(options.html, {title: [_card(report)] for title, report in reports.items()})
    return min(map(_status, reports.values()), key=GRAVEST_FIRST.index)


def _given(options: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    """Those of the options that were set, so that the function's own defaults hold for the rest."""
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def _require_files(paths: Sequence[Path]) -> None:
    for path in paths:
        if not path.is_file():
            raise ValueError(f"there is no file {path}")


def _named_fits(paths: list[Path]) -> dict[str, Path]:
    """One file is "the fit"; several go by their names."""
    _require_files(paths)
    return {"fit": paths[0]} if len(paths) == 1 else {str(path): path for path in paths}


def _is_step(candidate: Any) -> bool:
    """A step method or its class, or a collection of them. A file may use that name for a number, too."""
    if isinstance(candidate, Mapping):
        candidate = list(candidate.values())
    if isinstance(candidate, list | tuple):
        return any(map(_is_step, candidate))
    return callable(getattr(candidate, "step", None))


def _are_quantities(candidate: Any) -> bool:
    """A file may use that name for its data, too."""
    return isinstance(candidate, dict) and all(map(callable, candidate.values()))


def _status(report: "Report") -> int:
    return INTERRUPTED if report.interrupted else STATUS[report.outcome]


def _status_of_claims(checked: Any) -> int:
    if checked.ok:
        return OK
    return WRONG if checked.outcome == "wrong" else INCONCLUSIVE


def _card(report: "Report") -> str:
    return report.document(with_plots=True).as_html()


def _load(path: Path) -> dict[str, Any]:
    """Run the file as an import would, so that its `if __name__ == "__main__"` block stays out."""
    _require_files([path])
    sys.path.insert(0, str(path.resolve().parent))  # for the modules beside it
    try:
        defined = runpy.run_path(str(path), run_name="__bayes_pp_model__")
    except SystemExit as stop:  # its status would pass for a verdict
        raise ValueError(f"{path} called exit({stop.code!r}) while loading") from None
    if defined.get("model") is None:
        raise ValueError(f"{path} must define `model`, a PyMC model")
    _pymc_model(defined)  # refuses anything else
    return defined


def _pymc_model(defined: dict[str, Any]) -> Any:
    from bayes_pp.bridge.bambi import as_pymc

    return as_pymc(defined["model"])


def _check_destinations(paths: Sequence[Path | None], sources: Sequence[Path] = ()) -> None:
    """Refuse before sampling what could not be saved after it."""
    targets = [path.expanduser().resolve() for path in paths if path]
    for target in targets:
        if target.is_dir() or not target.parent.is_dir():
            raise ValueError(f"cannot save to {target}: it must name a file in an existing folder")
        if targets.count(target) > 1 or target in [source.resolve() for source in sources]:
            raise ValueError(f"cannot save to {target}: this command already uses that file")


def _save_page(path: Path, sections: dict[str, list[str]]) -> None:
    from markupsafe import Markup

    from bayes_pp.display.files import replace_file

    from .display import html

    parts = [part for title, cards in sections.items() for part in (html.heading(title), *map(Markup, cards))]
    replace_file(path, html.page("bayes_pp", *parts).encode())


def _explain(error: Exception, file: Path | None) -> str:
    """The first paragraph of the error, with the line of the user's file that led to it."""
    from bayes_pp.display.text import printable

    message = printable(" ".join(str(error).strip().split("\n\n")[0].split("\nApply node")[0].split()))
    if not isinstance(error, ValueError | OSError):
        message = f"{type(error).__name__}: {message}"
    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)
    ]
    return f"{file}, line {lines[-1]}: {message}" if lines else message
