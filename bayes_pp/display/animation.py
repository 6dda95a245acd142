"""Pictures in sequence: a GIF wherever images show, and a player with controls where scripts run."""

import io
import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from markupsafe import Markup
from PIL import Image

from . import html
from .document import Displayed, Document, Paragraph
from .files import replace_file
from .text import counted

FRAME_MILLISECONDS = 400
COLOURS = 32  # enough for lines on white, in a third of the bytes

# The controls are made by the script, so a page that strips scripts shows no dead buttons.
_PLAYER = Markup("""
for (const player of document.querySelectorAll(".bayes-pp-player:not([data-ready])")) {
  player.dataset.ready = "";
  const {frames, milliseconds} = JSON.parse(player.querySelector("script").textContent);
  const image = player.querySelector("img");
  const bar = player.appendChild(document.createElement("div"));
  bar.style.cssText = "display:flex;gap:.4em;align-items:center;max-width:32em;margin-top:.4em";
  const add = (tag, properties) => bar.appendChild(Object.assign(document.createElement(tag), properties));
  let timer = null;
  const show = (index) => {
    slider.value = (index + frames.length) % frames.length;
    image.src = frames[slider.valueAsNumber];
  };
  const pause = () => {
    clearInterval(timer);
    timer = null;
    toggle.textContent = "Play";
  };
  const play = () => {
    timer = setInterval(() => (player.isConnected ? show(slider.valueAsNumber + 1) : pause()), milliseconds);
    toggle.textContent = "Pause";
  };
  const step = (by) => {
    pause();
    show(slider.valueAsNumber + by);
  };
  const toggle = add("button", {onclick: () => (timer ? pause() : play()), style: "min-width:4.5em"});
  add("button", {textContent: "Back", onclick: () => step(-1)});
  add("button", {textContent: "Step", onclick: () => step(1)});
  const slider = add("input", {type: "range", max: frames.length - 1, oninput: () => step(0)});
  slider.ariaLabel = "frame";
  slider.style.cssText = "flex:1;min-width:0";
  show(0);
  play();
}
""")


@dataclass(frozen=True, repr=False)
class Animation(Displayed):
    """`frames` are PNG files. The last stands in where HTML is not shown."""

    title: str
    frames: tuple[bytes, ...]

    @cached_property
    def gif(self) -> bytes:
        first, *rest = self._images
        return _saved(
            first, format="GIF", save_all=True, append_images=rest, duration=FRAME_MILLISECONDS, loop=0
        )

    @property
    def last_frame(self) -> bytes:
        return self.frames[-1]

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the GIF."""
        return replace_file(path, self.gif)

    def document(self) -> Document:
        note = f"{counted(len(self.frames), 'frame')}. `.save('walk.gif')` writes them as a GIF."
        return Document(self.title, [_Player(self), Paragraph(note, small=True)])

    def _repr_png_(self) -> bytes:
        return self.last_frame

    @cached_property
    def _images(self) -> list[Image.Image]:
        """With one palette for all, so that the colours do not flicker."""
        images = [Image.open(io.BytesIO(frame)).convert("RGB") for frame in self.frames]
        palette = images[-1].quantize(COLOURS, method=Image.Quantize.FASTOCTREE)
        return [image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images]


@dataclass(frozen=True)
class _Player:
    animation: Animation

    def as_text(self) -> str:
        return ""

    def as_html(self) -> Markup:
        images = self.animation._images
        gif = html.image(
            html.data_address("image/gif", self.animation.gif), self.animation.title, images[0].width
        )
        frames = [html.data_address("image/png", _saved(image, format="PNG")) for image in images]
        settings = Markup(json.dumps({"frames": frames, "milliseconds": FRAME_MILLISECONDS}))
        return Markup(
            '<div class="bayes-pp-player">{}<script type="application/json">{}</script></div>'
            "<script>{}</script>"
        ).format(gif, settings, _PLAYER)


def _saved(image: Image.Image, **options: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, **options)
    return buffer.getvalue()
