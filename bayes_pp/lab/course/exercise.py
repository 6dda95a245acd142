"""An exercise that says why an answer is wrong, and keeps its solution until it is asked for."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from bayes_pp.bridge.interrupts import interruptible, stop_if_interrupted
from bayes_pp.display.document import Code, Displayed, Document, Paragraph, Part

# In units of the second significant figure: half for rounding to it, and a little for rounding twice.
ALLOWED_ERROR = 0.6


@dataclass(frozen=True, repr=False)
class Feedback(Displayed):
    """Whether an answer is right, which is also its truth value, with the reason and any evidence."""

    right: bool
    reason: str
    evidence: Sequence[Part] = ()

    def __bool__(self) -> bool:
        return self.right

    def document(self) -> Document:
        parts = [Paragraph(self.reason), *self.evidence]
        return Document("Right", parts, "good") if self.right else Document("Not yet", parts, "unsure")


@dataclass(frozen=True, repr=False)
class WorkedAnswer(Displayed):
    """`answer` is Python: what to pass to `check`, or statements that define it under the name "answer"."""

    explanation: str
    answer: str

    def document(self) -> Document:
        return Document("Solution", [Paragraph(self.explanation), Code(self.answer)])


@dataclass(frozen=True, repr=False)
class Exercise(Displayed):
    """`form` says what kind of thing an answer is, and `judge` takes one."""

    form: str
    judge: Callable[[Any], Feedback]
    worked: WorkedAnswer

    @interruptible()
    def check(self, answer: Any) -> Feedback:
        """Whether the answer is right, and if not, why."""
        try:
            return self.judge(answer)
        except Exception as error:  # an answer may be a function, and fail in any way
            stop_if_interrupted()
            return Feedback(
                False, f"The answer should be {self.form}. This one could not be used:", [Code(str(error))]
            )

    def solution(self) -> WorkedAnswer:
        return self.worked

    def document(self) -> Document:
        usage = f"Give `.check(...)` {self.form}. If you are stuck, `.solution()` shows one answer."
        return Document("Exercise", [Paragraph(usage)])


def as_number(answer: Any) -> float:
    """A number, or text such as "10/29"."""
    return float(Fraction(answer) if isinstance(answer, str) else answer)


def rounds_to(answer: float, truth: float) -> bool:
    """Whether an answer is right to two significant figures or more."""
    second_figure = 10 ** (math.floor(math.log10(abs(truth))) - 1)
    return abs(answer - truth) <= ALLOWED_ERROR * second_figure
