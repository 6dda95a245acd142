"""What a result has to say, written once and shown as text or as HTML."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import pandas as pd
from markupsafe import Markup

from . import html, text
from .html import Tone

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LINE_WIDTH = 110  # characters
PIXELS_PER_INCH = 96  # as CSS defines them


class Part(Protocol):
    """A piece of a document. Whatever text it holds stays text in both forms."""

    def as_text(self) -> str: ...

    def as_html(self) -> Markup: ...


@dataclass(frozen=True)
class Paragraph:
    """Sentences, in which `backticks` mark names. A `small` one is an aside, and a `label` leads in bold."""

    content: str
    small: bool = False
    label: str = ""

    def as_text(self) -> str:
        return _wrapped(f"{self.label}: {self.content}" if self.label else self.content)

    def as_html(self) -> Markup:
        content = html.prose(self.content)
        if self.label:
            content = html.join([html.strong(html.prose(self.label)), ": ", content])
        return html.paragraph(html.small(content) if self.small else content)


@dataclass(frozen=True)
class Bullets:
    """A list of sentences, in which `backticks` mark names."""

    items: Sequence[str]

    def as_text(self) -> str:
        return "\n".join(_wrapped(item, bullet="- ") for item in self.items)

    def as_html(self) -> Markup:
        return html.bullets(map(html.prose, self.items))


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
class Plot:
    """A figure that text leaves out. `draw` is called only for HTML, and leaves nothing behind in pyplot."""

    draw: Callable[[], "Figure"]
    description: str

    def as_text(self) -> str:
        return ""

    def as_html(self) -> Markup:
        from bayes_pp.display.plots.figures import off_screen, png  # matplotlib is slow to import

        figure = off_screen(self.draw)
        source = html.data_address("image/png", png(figure))
        return html.image(source, self.description, figure.get_figwidth() * PIXELS_PER_INCH)


@dataclass(frozen=True)
class Folded:
    """Parts that HTML hides until the reader opens them. Text shows them, if `in_text`."""

    summary: str
    parts: Sequence[Part]
    in_text: bool = True

    def as_text(self) -> str:
        return _joined(part.as_text() for part in self.parts) if self.in_text else ""

    def as_html(self) -> Markup:
        return html.folded(self.summary, *[part.as_html() for part in self.parts])


@dataclass(frozen=True)
class Document:
    """A title over some parts. A document can itself be a part of another."""

    title: str
    parts: Sequence[Part] = ()
    tone: Tone = "plain"

    def as_text(self) -> str:
        return _joined([text.printable(self.title), *[part.as_text() for part in self.parts]])

    def as_html(self) -> Markup:
        return html.card(html.prose(self.title), *[part.as_html() for part in self.parts], tone=self.tone)


class Displayed(ABC):
    """A result that shows its document in a terminal and in a notebook."""

    @abstractmethod
    def document(self) -> Document: ...

    def __repr__(self) -> str:
        return self.document().as_text()

    def _repr_html_(self) -> str:
        return str(self.document().as_html())


def _wrapped(sentences: str, bullet: str = "") -> str:
    return textwrap.fill(
        text.printable(sentences),
        LINE_WIDTH,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _joined(blocks: Iterable[str]) -> str:
    return "\n\n".join(block for block in blocks if block)
