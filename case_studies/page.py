"""Writes a case study as a Markdown page, with its figures beside it."""

import argparse
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from PIL import Image

DOCS = Path(__file__).resolve().parents[1] / "docs" / "case-studies"


def command_line(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, help="the folder for the page and its figures")
    return parser


def code(name):
    """A name from the data, which Markdown then leaves as it is."""
    return "`" + " ".join(str(name).replace("`", "'").split()) + "`"


def listed(items):
    """The items in a sentence: "a, b and c"."""
    *most, last = list(items) or ["none"]
    return f"{', '.join(most)} and {last}" if most else last


def judged(gain, error, better="better", worse="worse"):
    """What a difference amounts to, beside its standard error."""
    side = better if gain > 0 else worse
    if abs(gain) > 2 * error:
        return f"clearly {side}"
    return f"{side}, but by no more than chance could explain" if gain else "no different"


def _cell(value):
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value + 0.0:.3g}"
    return str(value).replace("|", r"\|")


class Page:
    def __init__(self, name, title, folder=None):
        self.name, self.folder = name, folder or DOCS
        self.folder.mkdir(parents=True, exist_ok=True)
        self.blocks = [f"# {title}", f"`python case_studies/{name}.py` writes this page."]

    def heading(self, title):
        self.blocks.append(f"## {title}")

    def say(self, text):
        words = " ".join(text.split())
        self.blocks.append(
            textwrap.fill(words, 100, break_long_words=False, break_on_hyphens=False)
        )

    def table(self, frame, corner=""):
        rows = [[corner, *frame.columns], ["---"] + ["--:"] * frame.shape[1]]
        rows += frame.itertuples(name=None)
        self.blocks.append("\n".join("| " + " | ".join(map(_cell, row)) + " |" for row in rows))

    def figure(self, figure, name, description):
        path = self.folder / f"{self.name}-{name}.png"
        figure.savefig(path, dpi=110)
        plt.close(figure)
        # A palette makes the file a third of the size.
        with Image.open(path) as image:
            small = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
        small.save(path, optimize=True)
        self.blocks.append(f"![{description}]({path.name})")

    def save(self):
        path = self.folder / f"{self.name}.md"
        path.write_text("\n\n".join(self.blocks) + "\n", encoding="utf-8")
        print(f"Wrote {path}")
