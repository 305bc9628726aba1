"""A decision tree as boxes, growing from left to right so that long labels have room."""

import textwrap
from itertools import count
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from bayes_onesided.plots.style import BLUE, GREY, ORANGE, axes, text

_BRANCH_WIDTH = 22  # characters


class Box(NamedTuple):
    """A question and its labelled `branches`, or a leaf that does or does not `approve`."""

    lines: list[str]
    branches: tuple[tuple[str, "Box"], ...] = ()
    approve: bool | None = None


def draw_tree(root: Box, *, ax: Axes | None = None) -> Axes:
    """Draw the tree, with a row for each leaf."""
    depth, leaves, lines = _extent(root)
    row_height = max(0.85, 0.1 + 0.3 * lines)
    canvas = axes(ax, width=1.9 + 2.9 * depth, height=0.2 + row_height * leaves)
    rows = count()

    def place(box: Box, x: int) -> float:
        child_ys = [place(child, x + 1) for _, child in box.branches]
        y = sum(child_ys) / len(child_ys) if child_ys else next(rows)
        for (label, _), child_y in zip(box.branches, child_ys, strict=True):
            canvas.plot([x, x, x + 1], [y, child_y, child_y], color=GREY, linewidth=1, zorder=1)
            canvas.annotate(
                _branch_label(label),
                (x + 0.45, child_y),
                xytext=(0, 2 if child_y < y else -3),
                textcoords="offset points",
                ha="center",
                va="bottom" if child_y < y else "top",
                fontsize=9,
            )
        colour = {None: GREY, True: BLUE, False: ORANGE}[box.approve]
        tint = [1 - 0.2 * (1 - channel) for channel in to_rgba(colour)[:3]]
        canvas.text(
            x,
            y,
            "\n".join(text(line, 20) for line in box.lines),
            ha="center",
            va="center",
            fontsize=9,
            bbox={"boxstyle": "round,pad=0.4", "facecolor": tint, "edgecolor": colour},
        )
        return y

    place(root, 0)
    canvas.set(xlim=(-0.33, depth + 0.33), ylim=(leaves - 0.5, -0.5))
    canvas.set_axis_off()
    return canvas


def _branch_label(label: str) -> str:
    return text(textwrap.shorten(label, 5 * _BRANCH_WIDTH, placeholder=" …"), _BRANCH_WIDTH)


def _extent(box: Box) -> tuple[int, int, int]:
    """Return the depth, the number of leaves, and the most lines in a branch's label."""
    if not box.branches:
        return 0, 1, 0
    depths, leaves, lines = zip(*(_extent(child) for _, child in box.branches), strict=True)
    label_lines = (_branch_label(label).count("\n") + 1 for label, _ in box.branches)
    return 1 + max(depths), sum(leaves), max(*lines, *label_lines)
