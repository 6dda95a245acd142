"""The targets for the corpus of benchmarks/review."""

import importlib
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture
def corpus(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks" / "review")
    return importlib.import_module("corpus")


def test_nine_in_ten_mistakes_are_named(corpus):
    assert len(corpus.missed(corpus.MISTAKES)) <= 0.1 * len(corpus.MISTAKES)


def test_one_in_twenty_sound_models_gets_a_warning_at_most(corpus):
    models = corpus.sound_models()
    assert len(corpus.warned(models)) <= 0.05 * len(models)
