"""What a page is made of. Every string in a block is plain text, which the template escapes."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.checks import require_positive
from bayes_onesided._util.display import format_figure, tail_quantiles
from bayes_onesided._util.wording import Wording

PRICES = (
    "Take-up and defaults are those at the prices and terms on record, and other prices would "
    "change both."
)


class Grid(NamedTuple):
    """A table. The first cell of each row is its name. A `dense` one is in small type."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    dense: bool = False


class Picture(NamedTuple):
    """A plot. `draw` takes no arguments, and makes a figure of its own."""

    draw: Callable[[], Any]
    caption: str

    def source(self, words: Wording) -> str:
        """Return the plot as an SVG data URI, in which nothing can run or load.

        The figure is closed, so that a notebook does not show it.
        """
        import matplotlib.pyplot as plt

        # A fixed salt and no date make the same report the same file.
        with plt.ioff(), plt.rc_context({"svg.hashsalt": "report", "svg.fonttype": "path"}):
            canvas, buffer = self.draw().figure, BytesIO()
            try:
                words.reword_plot(canvas)
                no_metadata = {"Date": None, "Creator": None}
                canvas.savefig(buffer, format="svg", bbox_inches="tight", metadata=no_metadata)
            finally:
                plt.close(canvas)
        return f"data:image/svg+xml;base64,{b64encode(buffer.getvalue()).decode()}"


class Section(NamedTuple):
    """A heading over paragraphs, lists, tables and plots."""

    title: str
    blocks: Sequence[str | list[str] | Grid | Picture]


class Style(NamedTuple):
    """How the page writes figures.

    Intervals have mass `prob`. Amounts are in `currency`, for `volume` applications or, if that is
    None, for one applicant.
    """

    prob: float
    volume: float | None = None
    currency: str = ""

    @classmethod
    def of(cls, prob: float, volume: Any, currency: Any) -> "Style":
        """Check the user's arguments."""
        tail_quantiles(prob)
        if volume is not None:
            require_positive(volume, "volume", "a number of applications")
        if not isinstance(currency, str | None):
            raise TypeError(f"currency must be text, such as '€' or 'USD'; got {currency!r}.")
        return cls(prob, volume, (currency or "").strip())

    @property
    def per_applicant(self) -> "Style":
        """The same style, for one applicant."""
        return Style(self.prob, None, self.currency)

    @property
    def per(self) -> str:
        """The words that say how many applicants an amount is for."""
        return f"on {self.volume:,.0f} applications" if self.volume else "per applicant"

    @property
    def interval(self) -> str:
        return f"{self.prob:.0%} interval"

    def money(self, value: float, error: float) -> str:
        """Write an amount per applicant as the page shows it, no finer than its `error` allows."""
        value, error = value * (self.volume or 1), error * (self.volume or 1)
        if not np.isfinite(value):
            return "–"
        if error >= 100:
            value = round(value, int(1 - np.floor(np.log10(error))))
        written = amount(value, error)
        sign, size = "−" * written.startswith("−"), written.lstrip("−")
        if self.currency.isalpha():
            return f"{sign}{size}\N{NO-BREAK SPACE}{self.currency}"
        joiner = "\N{WORD JOINER}" if sign and self.currency else ""  # or a line may end at "−"
        return f"{sign}{joiner}{self.currency}{size}"

    def between(self, lower: float, upper: float, error: float) -> str:
        return f"{self.money(lower, error)} to {self.money(upper, error)}"


def amount(value: float, error: float = 0.0) -> str:
    """Write a number to the second digit of its standard `error`, with a true minus sign."""
    if not np.isfinite(value):
        return "–"
    if not error > 0:
        return format_figure(value).replace("-", "−")
    digits = int(np.clip(1 - np.floor(np.log10(error)), 0, 8))
    return f"{value:z,.{digits}f}".replace("-", "−")


def format_span(lower: float, upper: float, error: float) -> str:
    return f"{amount(lower, error)} to {amount(upper, error)}"


def rate_cell(draws: Floats, style: Style) -> str:
    """Write a rate's mean, with its interval below it."""
    if not np.isfinite(draws).all():
        return "–"
    low, high = np.quantile(draws, tail_quantiles(style.prob))
    return f"{draws.mean():.1%}\n{low:.1%} to {high:.1%}"


def format_chance(probability: float) -> str:
    """Write a probability without claiming certainty."""
    return (
        "over 99%"
        if probability > 0.99
        else "under 1%"
        if probability < 0.01
        else f"{probability:.0%}"
    )


def quoted(name: Any) -> str:
    return f"“{name}”"
