"""The `bayes-pp` command. Everything heavy is imported late, so that `--help` answers at once."""

import argparse
import io
import runpy
import sys
import traceback
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import bayes_pp as bp

OK, DISAGREES, ERROR, INCONCLUSIVE, INTERRUPTED = 0, 1, 2, 3, 130
STATUS = {"ok": OK, "disagrees": DISAGREES, "failed": ERROR, "inconclusive": INCONCLUSIVE}
GRAVEST_FIRST = (INTERRUPTED, DISAGREES, ERROR, INCONCLUSIVE, OK)
SAMPLING_OPTIONS = (
    *("samplers", "draws", "tune", "chains", "cores"),
    *("time_limit", "nuts_sampler", "target_accept", "random_seed"),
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
        prog="bayes-pp",
        description="A second opinion on a PyMC model.",
        epilog="Exit status: 0 ok, 1 a disagreement or a wrong claim, 2 an error, 3 inconclusive.",
    )
    parser.add_argument("--version", action="version", version=f"bayes-pp {version('bayes-pp')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    verify, derive, demo = (
        commands.add_parser(name, help=summary, description=summary, epilog=parser.epilog)
        for name, summary in (
            ("verify", "judge the samplers on a file's model, and check the file's claims"),
            ("derive", "print the posterior and full conditionals of a file's model, step by step"),
            ("demo", "verify a coin, the spam network and Efron and Morris's 18 batters"),
        )
    )
    for command in (verify, derive):
        command.add_argument("file", type=Path, metavar="FILE.py", help="a Python file that defines `model`")
    for command in (verify, demo):
        command.add_argument("--html", type=Path, metavar="PATH", help="save as one self-contained page")
    verify.add_argument("--netcdf", type=Path, metavar="PATH", help="save the report with its draws")
    verify.add_argument(
        "--samplers", type=lambda names: names.split(","), help="default gibbs,nuts,metropolis"
    )
    verify.add_argument("--draws", type=int, metavar="N", help="for each chain, at first (default 1000)")
    verify.add_argument("--tune", type=int, metavar="N", help="for each chain (default 1000)")
    verify.add_argument("--chains", type=int, metavar="N", help="default 4")
    verify.add_argument("--cores", type=int, metavar="N", help="threads for Gibbs and nutpie")
    verify.add_argument("--time-limit", type=float, metavar="SECONDS", help="for each sampler (default 60)")
    verify.add_argument("--nuts-sampler", choices=["pymc", "nutpie"], help="default pymc")
    verify.add_argument("--target-accept", type=float, metavar="P", help="for NUTS (default 0.8)")
    verify.add_argument("--seed", "--random-seed", dest="random_seed", type=int, metavar="N")
    derive.add_argument("--latex", action="store_true", help="print LaTeX for pasting")
    for command, function in ((verify, _verify), (derive, _derive), (demo, _demo)):
        command.add_argument("--traceback", action="store_true", help="show where an error arose")
        command.set_defaults(command=function)
    return parser


def _verify(options: argparse.Namespace) -> int:
    _check_destinations(options.html, options.netcdf, source=options.file)
    defined = _load(options.file)
    statuses, cards = [], []
    if defined.get("claims") is not None:
        checked = bp.check(defined["model"], defined["claims"])
        print(checked, end="\n\n", flush=True)
        statuses.append(OK if checked.ok else DISAGREES if checked.outcome == "wrong" else INCONCLUSIVE)
        cards.append(checked._repr_html_())
    given = {name: getattr(options, name) for name in SAMPLING_OPTIONS if getattr(options, name) is not None}
    step = defined.get("step")
    if isinstance(step, int | float):  # a common name for a number, too
        step = None
    report = bp.verify(defined["model"], step=step, **given)
    print(report, flush=True)
    if options.netcdf:
        report.to_netcdf(options.netcdf)
    if options.html:
        _save_page(options.html, {options.file.name: [*cards, report.html_with_plot()]})
    return min([*statuses, _status(report)], key=GRAVEST_FIRST.index)


def _derive(options: argparse.Namespace) -> int:
    derivation = bp.derive(_load(options.file)["model"])
    print(derivation.latex if options.latex else derivation)
    return OK


def _demo(options: argparse.Namespace) -> int:
    from bayes_pp.builders.efron_morris import AT_BATS, HITS

    _check_destinations(options.html)
    examples = {
        "A coin: 7 heads in 10 tosses": bp.coin_toss(heads=7, tosses=10),
        "The spam network: mail went to the spam folder": bp.spam_network().to_pymc({"F": 1}),
        "Efron and Morris's 18 batters": bp.batting(HITS, AT_BATS),
    }
    reports = {}
    for title, model in examples.items():
        print(title, "=" * len(title), sep="\n", flush=True)
        report = reports[title] = bp.verify(
            model, random_seed=1, time_limit=None
        )  # the clock decides nothing
        print(report, end="\n\n", flush=True)
        if report.interrupted:
            break
    if options.html:
        _save_page(options.html, {title: [report.html_with_plot()] for title, report in reports.items()})
    return min(map(_status, reports.values()), key=GRAVEST_FIRST.index)


def _status(report: Any) -> int:
    return INTERRUPTED if report.interrupted else STATUS[report.outcome]


def _load(path: Path) -> dict[str, Any]:
    """Run the file as an import would, so that its `if __name__ == "__main__"` block stays out."""
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    sys.path.insert(0, str(path.resolve().parent))  # for the modules beside it
    try:
        defined = runpy.run_path(str(path), run_name="__bayes_pp_model__")
    except SystemExit as stop:  # its status would pass for a verdict
        raise ValueError(f"{path} called exit({stop.code!r}) while loading") from None
    import pymc as pm

    if not isinstance(defined.get("model"), pm.model.core.BaseModel):
        found = f"a {type(defined['model']).__name__}" if "model" in defined else "missing"
        raise ValueError(f"{path} must define `model`, a PyMC model, but it is {found}")
    return defined


def _check_destinations(*paths: Path | None, source: Path | None = None) -> None:
    """Refuse before sampling what could not be saved after it."""
    targets = [path.expanduser().resolve() for path in paths if path]
    for target in targets:
        if target.is_dir() or not target.parent.is_dir():
            raise ValueError(f"cannot save to {target}: it must name a file in an existing folder")
        if targets.count(target) > 1 or (source and target == source.resolve()):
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
