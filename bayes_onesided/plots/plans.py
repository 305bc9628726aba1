"""A test cell's loans by band, and what its budget buys."""

import pandas as pd
from matplotlib.axes import Axes

from bayes_onesided._util.checks import percent
from bayes_onesided.plots.style import BLUE, GREY, ORANGE, axes, text


def allocation(table: pd.DataFrame, *, ax: Axes | None) -> Axes:
    """Draw each band's `loans`, and write its `chance` and `rejects` beside them."""
    ax = axes(ax, height=1.2 + 0.35 * len(table))
    bars = ax.barh(range(len(table)), table["loans"], color=BLUE, height=0.6)
    notes = [
        f"{percent(chance)} of {rejects:,.0f} rejects" if rejects else "no rejects"
        for chance, rejects in zip(table["chance"], table["rejects"], strict=True)
    ]
    ax.bar_label(bars, notes, padding=4, color=GREY)
    ax.set_yticks(range(len(table)), [text(label) for label in table.index])
    ax.set(xlim=(0, 1.45 * table["loans"].max()), ylim=(len(table) - 0.5, -0.5))
    ax.set(xlabel="Rejects to approve at random", ylabel=text(table.index.name))
    return ax


def returns(width: pd.Series, designs: pd.DataFrame, *, prob: float, ax: Axes | None) -> Axes:
    """Draw the interval's `width` by cost, and mark the `designs`."""
    ax = axes(ax)
    ax.axhline(designs["width"]["now"], color=GREY, linestyle=":", label="Now")
    ax.axhline(designs["width"]["no test"], color=GREY, linestyle="--", label="No test")
    ax.plot(width.index, width, color=BLUE, label="Other budgets")
    for name, marker, colour in (("even", "s", ORANGE), ("plan", "o", BLUE)):
        row = designs.loc[name]
        ax.plot(row["cost"], row["width"], marker, color=colour, label=name.capitalize())
    ax.set(xscale="log", xlabel="Expected cost of the test")
    ax.set(ylim=(0, 1.08 * designs["width"].max()))
    ax.xaxis.set_major_formatter("{x:,g}")
    ax.set_ylabel(f"Width of the {prob:.0%} interval\nfor the gain per applicant")
    ax.legend(frameon=False, ncols=5, loc="lower left", bbox_to_anchor=(0, 1), columnspacing=1)
    return ax
