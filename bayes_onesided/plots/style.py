"""What all plots share: colours, axes and labels."""

import textwrap
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, GREY = "#CC79A7", "#56B4E9", "#666666"
COLOURS = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, GREY)
DASHES = ("-", "--", "-.", ":")


def axes(ax: Axes | None, *, width: float = 7.0, height: float = 4.0) -> Axes:
    """Return the user's axes, or new ones, without the top and right spines."""
    if ax is None:
        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def text(value: Any, width: int = 28) -> str:
    """Wrap a user's label, and keep matplotlib from reading its dollar signs as maths."""
    return textwrap.fill(str(value), width).replace("$", r"\$")


def line_style(position: int) -> dict[str, Any]:
    """Return a colour and a dash pattern, so that lines differ in print too."""
    return {
        "color": COLOURS[position % len(COLOURS)],
        "linestyle": DASHES[position % len(DASHES)],
    }
