"""What a report is made of. All text is plain; the template escapes it."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import matplotlib.style
import pandas as pd
from matplotlib.backends.backend_svg import FigureCanvasSVG

from bayesreg.errors import InputError
from bayesreg.plots.canvas import DETACHED
from bayesreg.results.display import cell, plain

# Text stays text, for the browser's own fonts to set, and the same fit gives the same file.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}


@dataclass(frozen=True)
class Element:
    """`kind` names the template's way to show `content`."""

    kind: str
    content: Any
    caption: str = ""


@dataclass(frozen=True)
class Section:
    """One that is `folded` shows only its title, until the reader opens it."""

    title: str
    parts: list[Element] = field(default_factory=list)
    folded: bool = False


def paragraphs(*texts: str) -> list[Element]:
    return [Element("paragraph", text) for text in texts]


def table(frame: pd.DataFrame, caption: str, kind: str = "table") -> Element:
    """A frame as rows of text, the header first."""
    header = [str(frame.index.name or ""), *map(plain, frame.columns)]
    rows = [[plain(name), *map(cell, values)] for name, *values in frame.itertuples(name=None)]
    return Element(kind, [header, *rows], caption)


def figure(plot: Callable[..., Any], *arguments: Any, caption: str) -> Element:
    """A plot as an image, in which nothing can run; or the reason that there is none."""
    svg = io.BytesIO()
    # The user's own style could ask for TeX, or for white text.
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.style.use(["default", _SVG])
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        try:
            drawn = plot(*arguments, ax=DETACHED)
        except InputError as error:
            return Element("paragraph", f"A figure is left out: {error}")
        # Left to itself, savefig would draw the whole figure once more to lay it out.
        FigureCanvasSVG(drawn).figure.set_dpi(72)
        drawn.get_layout_engine().execute(drawn)
        drawn.set_layout_engine(None)
        drawn.savefig(svg, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
    return Element("figure", base64.b64encode(svg.getvalue()).decode(), caption)
