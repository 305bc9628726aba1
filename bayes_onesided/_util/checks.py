"""Checks and doubts, and the one place where a doubt becomes a warning."""

import textwrap
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.display import format_figure
from bayes_onesided._util.wording import LENDING, Wording
from bayes_onesided.errors import ReliabilityWarning

type Verdict = Literal["ok", "warn", "fail", "untestable"]


@dataclass(frozen=True, eq=False)
class Check:
    """`measure` says what `figure` is. `evidence` is what the check's plot draws, if it has one."""

    measure: str
    figure: float
    verdict: Verdict
    advice: str
    evidence: xr.Dataset | None = None


@dataclass(frozen=True)
class Doubt:
    """A reason not to trust an answer, or only the values of some `policies` in it.

    `check` names the row of `Fit.diagnose` that raised it, if one did. A `mild` doubt is worth
    knowing, but the interval already allows for it. Doubts that share a `cause` warn once.
    """

    message: str
    policies: tuple[str, ...] = ()
    check: str = ""
    mild: bool = False
    cause: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Answer:
    """What every record of a fit carries. `fit` is the fingerprint of the fit that made it."""

    fit: str
    estimator: str
    doubts: tuple[Doubt, ...]


def distinct(doubts: Iterable[Doubt]) -> list[Doubt]:
    """Return each doubt once, and only the first of those that share a cause."""
    first: dict[Doubt | str, Doubt] = {}
    for doubt in doubts:
        first.setdefault(doubt.cause or doubt, doubt)
    return list(first.values())


def warn(doubts: Iterable[Doubt], words: Wording = LENDING) -> None:
    """Warn of each doubt, and once of all failed checks, at the user's line and not at ours."""
    doubts = distinct(doubts)
    messages = [doubt.message for doubt in doubts if not doubt.check]
    if failed := [doubt.message for doubt in doubts if doubt.check]:
        messages.append("\n".join([*failed, "See fit.diagnose() for all the checks."]))
    ours = (str(Path(__file__).parents[1] / "_")[:-1],)
    for message in messages:
        warnings.warn(words.reword(message), ReliabilityWarning, skip_file_prefixes=ours)


def require_positive(value: Any, name: str, meaning: str) -> float:
    """Check an argument that must be a number above 0."""
    number = isinstance(value, int | float | np.number) and not isinstance(value, bool)
    if not (number and 0 < value < np.inf):
        raise ValueError(f"{name} must be {meaning} above 0; got {value!r}.")
    return float(value)


def grade(figure: float, *, warn: float, fail: float) -> Verdict:
    """Return the verdict on a figure that gets worse in the direction from `warn` to `fail`."""
    sign = 1 if fail > warn else -1
    return (
        "fail" if sign * figure > sign * fail else "warn" if sign * figure > sign * warn else "ok"
    )


def percent(share: float) -> str:
    """Write a share, with a decimal only where it is small."""
    return f"{share:.1%}" if 0 < share < 0.095 else f"{share:.0%}"


class Checks(pd.DataFrame):
    """A DataFrame that shows its advice in full. Whatever is derived from it is a plain one."""

    def __repr__(self) -> str:
        if set(self.columns) - {"measure"} != {"figure", "verdict", "advice"}:
            return super().__repr__()
        lines = []
        for label, row in self.iterrows():
            name = "{} [time: {}]".format(*label) if isinstance(label, tuple) else label
            measure = f": {row.measure}" if "measure" in row else ""
            value = f"{measure} = {format_figure(row.figure)}" if pd.notna(row.figure) else ""
            lines.append(f"{row.verdict:<12}{name}{value}")
            lines += textwrap.wrap(
                row.advice, 99, initial_indent=" " * 12, subsequent_indent=" " * 12
            )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            table = self.to_html(float_format=format_figure, na_rep="", border=0, justify="left")
        left = table.replace("<td>", '<td style="text-align:left">')
        return f'<div class="tex2jax_ignore">{left}</div>'
