import numpy as np
import pymc as pm
import pytest
from scipy import stats

from bayes_pp import lab
from bayes_pp.lab.course.catalogue import EXERCISES

YEAR = np.arange(2011, 2019)
DEGREES = np.array([13.0, 13.5, 13.4, 14.0, 14.1, 14.6, 14.7, 15.2])


def lake(first_year=0, intercept_sd=10):
    with pm.Model() as model:
        line = pm.Normal("intercept", 0, intercept_sd) + pm.Normal("slope", 0, 10) * (YEAR - first_year)
        pm.Normal("y", line, pm.HalfNormal("noise", 1), observed=DEGREES)
    return model


def value_of(source):
    names = {"np": np, "pm": pm, "stats": stats, "year": YEAR, "degrees": DEGREES}
    exec(source if "\n" in source else f"answer = {source}", names)
    return names["answer"]


WRONG = {
    "1.1": stats.beta(5, 15),
    "1.2": 7,
    "2.1": stats.gamma(10, 4),
    "2.2": stats.norm(1.5, 0.45**0.5),
    "3.1": 0.33,
    "3.2": {"T": 1},
    "4.1": lambda to, given: 0,
    "4.2": 2.4,
    "5.1": np.full((3, 3), 0.33),
    "5.2": "fixed",
    "6.1": lambda theta: 2 * np.log(theta) + 4 * np.log(1 - theta),
    "6.2": [4, 5, 5, 6],
    "7.1": stats.beta(12, 35),
    "7.2": [4, 5, 5, 6],
    "8.1": lambda observed, rng: {"theta": rng.gamma(2, 1, size=100)},
    "8.2": 1,
    "9.1": 2500,
    "9.2": lake(first_year=1000),
}


@pytest.mark.parametrize("number", EXERCISES)
def test_the_solution_is_accepted_and_a_wrong_answer_gets_a_reason(number):
    exercise = lab.exercise(number)
    assert exercise.check(value_of(exercise.solution().answer))
    feedback = exercise.check(WRONG[number])
    assert not feedback and "could not be used" not in feedback.reason


@pytest.mark.parametrize(
    ("number", "answer"),
    [
        ("3.1", 0.345),
        ("3.1", 0.34),
        ("3.1", "10/29"),
        ("3.1", 34.5),
        ("1.2", 6.0),
        ("2.2", stats.t(7, 1.5, 0.567)),
        ("3.2", {"F": 0, "M": 1}),
        ("4.1", lambda to, given: 5 - np.log(to)),
        ("4.2", 12),
        ("4.2", 50),
        ("5.1", [[0.33, 0.66, 0], [0, 0.33, 0.66], [0.66, 0, 0.33]]),
        ("7.2", [0, 0, 10, 10]),
        ("9.2", lake(first_year=2011)),
        ("9.2", lake(intercept_sd=1000)),
    ],
)
def test_other_right_answers_are_accepted(number, answer):
    assert lab.exercise(number).check(answer)


@pytest.mark.parametrize("number", EXERCISES)
def test_an_answer_of_the_wrong_kind_is_told_what_kind_is_wanted(number):
    for answer in (object(), lambda: 1 / 0):
        assert lab.exercise(number).form in lab.exercise(number).check(answer).reason


def test_sliders_have_room_for_their_labels_and_call_the_function():
    pytest.importorskip("ipywidgets")
    seen = []
    slider = lab.sliders(
        lambda chance_of_spam=2: seen.append(chance_of_spam), chance_of_spam=(0, 9)
    ).children[0]
    slider.value = 7
    assert (slider.description, slider.style.description_width, seen) == ("chance of spam", "initial", [2, 7])
