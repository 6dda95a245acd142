"""How many planted mistakes `review` names, and how many sound models it warns about.

    python benchmarks/review/corpus.py [planted | unseen | sound | PART OF A NAME ...]

A `funnel` on a sound model is shown but not counted, since it is fair wherever NUTS diverges.
"""

import sys
import time
import warnings

import unseen  # noqa: F401
from planted import MISTAKES
from sound import sound_models

import bayes_pp as bp


def reviewed(name, build):
    model = build()
    began = time.process_time()
    review = bp.review(model)
    found = "; ".join(f"{f.code} {' '.join(f.variables)}" for f in review.findings)
    print(f"{name:50} {time.process_time() - began:5.1f} s  {found}", flush=True)
    return review.findings


def is_named(mistake, findings):
    return any(f.code == mistake.code and not mistake.variables.isdisjoint(f.variables) for f in findings)


def missed(mistakes):
    return [
        name for name, mistake in mistakes.items() if not is_named(mistake, reviewed(name, mistake.build))
    ]


def warned(models):
    def is_alarm(finding):
        return finding.severity != "note" and finding.code != "funnel"

    return [name for name, build in models.items() if any(map(is_alarm, reviewed(name, build)))]


def chosen(models, group, words):
    return {k: v for k, v in models.items() if not words or group in words or any(w in k for w in words)}


def main(words):
    mistakes = chosen(MISTAKES, "planted", words)
    misses = missed(mistakes)
    print(f"\nNamed {len(mistakes) - len(misses)} of {len(mistakes)} mistakes. Missed: {misses}\n")
    models = chosen(sound_models(), "sound", words)
    alarms = warned(models)
    print(f"\nWarned of {len(alarms)} of {len(models)} sound models: {alarms}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(sys.argv[1:])
