import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from bayes_pp.bridge.interrupts import interruptible, stop_if_interrupted, until_interrupted


def plain():
    signal.raise_signal(signal.SIGINT)


def swallowed():
    with suppress(BaseException):
        plain()


def disguised():
    swallowed()
    raise SystemError("returned a result with an exception set")


@pytest.mark.parametrize("press", [plain, swallowed, disguised])
def test_a_press_is_an_interruption_whatever_became_of_it(press):
    with pytest.raises(KeyboardInterrupt):
        interruptible()(press)()
    with until_interrupted() as outcome:
        press()
    assert outcome.interrupted
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler

    with until_interrupted() as later:
        stop_if_interrupted()
    assert not later.interrupted


def test_an_inner_call_does_not_keep_the_press_to_itself():
    finished = []
    with until_interrupted() as outer:
        with until_interrupted():
            disguised()
        finished.append("inner")
    assert outer.interrupted and not finished


def test_an_error_without_a_press_stays_an_error():
    with pytest.raises(SystemError), until_interrupted():
        raise SystemError


def test_a_programs_own_handler_still_decides():
    presses = []
    signal.signal(signal.SIGINT, lambda number, frame: presses.append(number))
    with until_interrupted() as outcome:
        plain()
    assert presses == [signal.SIGINT] and not outcome.interrupted


def test_the_guard_works_outside_the_main_thread():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(interruptible()(lambda: 3)).result() == 3
