"""What a result has to say, written once and shown as text or as HTML."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import pandas as pd
from markupsafe import Markup

from . import html, text
from .html import Tone

LINE_WIDTH = 110  # characters


class Part(Protocol):
    """A piece of a document. Whatever text it holds stays text in both forms."""

    def as_text(self) -> str: ...

    def as_html(self) -> Markup: ...


@dataclass(frozen=True)
class Paragraph:
    """Sentences. A `small` paragraph is an aside, set in smaller type."""

    content: str
    small: bool = False

    def as_text(self) -> str:
        return textwrap.fill(
            text.printable(self.content), LINE_WIDTH, break_long_words=False, break_on_hyphens=False
        )

    def as_html(self) -> Markup:
        return html.paragraph(html.small(self.content) if self.small else self.content)


@dataclass(frozen=True)
class Code:
    """Lines to be shown exactly as they are."""

    source: str

    def as_text(self) -> str:
        return "\n".join(f"    {text.printable(line)}" for line in self.source.split("\n"))

    def as_html(self) -> Markup:
        return Markup('<pre style="overflow-x:auto">{}</pre>').format(self.source)


@dataclass(frozen=True)
class Badge:
    """A word with a tone, for a cell of a table."""

    word: str
    tone: Tone

    def __str__(self) -> str:
        return self.word

    def __html__(self) -> Markup:
        return html.badge(self.word, self.tone)


@dataclass(frozen=True, eq=False)
class Table:
    """A frame's columns, without its index. `formats` maps a column to the function that writes a cell."""

    frame: pd.DataFrame
    formats: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)

    def as_text(self) -> str:
        return text.table(self.frame, self.formats)

    def as_html(self) -> Markup:
        return html.table(self.frame, self.formats)


@dataclass(frozen=True)
class Picture:
    """An image that text leaves out. `source` gives its data address, and is called only for HTML."""

    source: Callable[[], str]
    description: str

    def as_text(self) -> str:
        return ""

    def as_html(self) -> Markup:
        return html.image(self.source(), self.description)


@dataclass(frozen=True)
class Document:
    """A title over some parts. A document can itself be a part of another."""

    title: str
    parts: Sequence[Part] = ()
    tone: Tone = "plain"

    def as_text(self) -> str:
        pieces = [text.printable(self.title), *[part.as_text() for part in self.parts]]
        return "\n\n".join(piece for piece in pieces if piece)

    def as_html(self) -> Markup:
        return html.card(self.title, *[part.as_html() for part in self.parts], tone=self.tone)


class Displayed(ABC):
    """A result that shows its document in a terminal and in a notebook."""

    @abstractmethod
    def document(self) -> Document: ...

    def __repr__(self) -> str:
        return self.document().as_text()

    def _repr_html_(self) -> str:
        return str(self.document().as_html())
