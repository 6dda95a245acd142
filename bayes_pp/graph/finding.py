"""Something that is wrong with a model, or worth knowing about it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

type Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Finding:
    """One observation about a model.

    Attributes:
        code: the kind of finding, such as "broadcast" or "prior-conflict".
        severity: "error", "warning" or "note".
        variables: the names, in the user's model, of the variables concerned.
        message: what was found, with its evidence.
        advice: what to change.
    """

    code: str
    severity: Severity
    variables: tuple[str, ...]
    message: str
    advice: str = ""

    def __str__(self) -> str:
        return f"{self.message} {self.advice}".strip()


class InvalidModel(ValueError):
    """The model defines no posterior as it is written. `findings` lists every fault that was found."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = tuple(findings)
        super().__init__(self.findings)

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))


class OutOfSupport(ValueError):
    """A statement has data or parameters that its distribution cannot take. The message is a clause."""

    def finding(self, name: str) -> Finding:
        return Finding("support", "error", (name,), f"{name}: {self}")
