"""The strategy curve, as the user gets them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_onesided._util.checks import warn
from bayes_onesided._util.display import SAMPLE_DIMS, Axes, intervals_side_by_side, reworded
from bayes_onesided.evaluation.cutoffs import CutoffDraws
from bayes_onesided.evaluation.limits import choose
from bayes_onesided.questions.policy_words import baseline_phrase
from bayes_onesided.results.cutoff import LABELS, Cutoff, draw_figure
from bayes_onesided.results.drift import WithDrift

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PANELS = {
    "cutoff": ("value", "approval_rate", "bad_rate"),
    "pair": ("gain", "approval_rate", "referral_rate", "bad_rate"),
}
_ROWS_SHOWN = 11


class StrategyCurve(WithDrift[CutoffDraws]):
    """Draws of what each cut-off on a score would do. Made by `Fit.cutoffs`.

    Attributes
    ----------
    idata
        An ArviZ DataTree. `posterior` holds `value`, `gain`, `approval_rate` and `bad_rate` by
        `cutoff`, and `status_quo_value`, `status_quo_approval_rate` and `status_quo_bad_rate`.
        With `baseline=`, it has the same three for the baseline, such as `baseline_value`.
        With `refer_cost=`, the figures are by `pair`, with the coordinates `cutoff` and
        `refer_cutoff`, and there is a `referral_rate` too.

    Examples
    --------
    >>> curve = fit.cutoffs("new_score", higher_is_better=True, payoff={1: 0.2, 0: -1.0})
    >>> curve.idata["posterior"]["bad_rate"].dims
    ('chain', 'draw', 'cutoff')
    """

    def __init__(self, record: CutoffDraws) -> None:
        super().__init__(record)
        self.idata = record.idata
        self._draws = self.idata["posterior"].to_dataset()
        self._figures = [name for name in LABELS if name in self._draws]

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return a row for each cut-off: each figure's mean, and its `_lower` and `_upper` bound.

        `p_better` is the probability of earning more than the baseline. `unsupported` is the
        share of approvals whose outcomes are extrapolated, as in `PolicyValues.summary`.

        Parameters
        ----------
        prob
            The mass of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            With `value`, `gain`, `approval_rate` and `bad_rate`, indexed by the cut-off. With
            `refer_cost=` it has `referral_rate`, and is indexed by `cutoff` and `refer_cutoff`.

        Examples
        --------
        >>> curve = fit.cutoffs("new_score", higher_is_better=True, payoff={1: 0.2, 0: -1.0})
        >>> list(curve.summary().columns[:3])
        ['value', 'value_lower', 'value_upper']
        """
        draws = self._draws
        table = intervals_side_by_side(draws, self._figures, prob).assign(
            p_better=(draws["gain"] > 0).mean(SAMPLE_DIMS).to_numpy(),
            unsupported=self.idata["constant_data"].dataset["unsupported"].to_numpy(),
        )
        if self._record.dim == "pair":
            ends = {name: draws[name].to_numpy() for name in ("cutoff", "refer_cutoff")}
            table.index = pd.MultiIndex.from_frame(pd.DataFrame(ends))
        return table

    @reworded
    def best(
        self,
        *,
        max_approval_rate: float | None = None,
        min_approval_rate: float | None = None,
        max_referral_rate: float | None = None,
        max_bad_rate: float | None = None,
        probability: float = 0.9,
    ) -> Cutoff:
        """Return the cut-off, or pair, with the greatest mean value among those within the limits.

        Parameters
        ----------
        max_approval_rate, min_approval_rate, max_referral_rate, max_bad_rate
            Limits, as shares from 0 to 1. Approvals include the referrals that end in one.
        probability
            The posterior probability with which each limit must hold.

        Returns
        -------
        Cutoff
            A policy. It keeps any `eligible=` in force, and says which limits bind.

        Examples
        --------
        >>> curve = fit.cutoffs("new_score", higher_is_better=True, payoff={1: 0.2, 0: -1.0})
        >>> bool(curve.best(max_approval_rate=0.5)(book.data).mean() <= 0.5)
        True
        """
        limits = {
            "max_approval_rate": max_approval_rate,
            "min_approval_rate": min_approval_rate,
            "max_referral_rate": max_referral_rate,
            "max_bad_rate": max_bad_rate,
        }
        choice = choose(self._record, limits, probability)
        warn(choice.doubts, self._wording)
        return Cutoff(choice)

    @reworded
    def plot(
        self,
        *,
        var: str | None = None,
        prob: float = 0.9,
        ax: Axes | Sequence[Axes] | None = None,
    ) -> "Axes | Figure":
        """Draw the value, approval rate and bad rate in three panels, or one figure alone.

        With `refer_cost=` there are four maps of means over the pairs: the gain and each rate.

        Parameters
        ----------
        var
            `"value"`, `"gain"`, `"approval_rate"`, `"referral_rate"` or `"bad_rate"`, to draw
            that one alone.
        prob
            The mass of the equal-tailed intervals.
        ax
            Axes for each panel, or one. One without `var` gets the first panel.

        Returns
        -------
        Figure or Axes
            The Figure for several panels, and the Axes for one.

        Examples
        --------
        >>> curve = fit.cutoffs("new_score", higher_is_better=True, payoff={1: 0.2, 0: -1.0})
        >>> ax = curve.plot(var="bad_rate")
        """
        from bayes_onesided.plots.strategy import panels

        record, names = self._record, _PANELS[self._record.dim]
        if var is not None and var not in self._figures:
            raise ValueError(f"var must be one of {self._figures}; got {var!r}.")
        if var is not None or (ax is not None and np.ndim(ax) == 0):  # type: ignore[arg-type]
            return draw_figure(record, var or names[0], prob, ax)  # type: ignore[arg-type]
        canvases = panels(len(names), ax, maps=record.dim == "pair")
        for name, canvas in zip(names, canvases, strict=True):
            draw_figure(record, name, prob, canvas, legend=name == names[0])
        for canvas in canvases[:-1] if ax is None and record.dim == "cutoff" else ():
            canvas.set_xlabel("")
        return canvases[0].figure

    def _display(self) -> tuple[str, pd.DataFrame]:
        table, score = self.summary(), self._record.score
        if self._record.dim == "pair":
            rows = np.argsort(-table["value"].to_numpy(), kind="stable")[:_ROWS_SHOWN]
            title = (
                f"{score.rule('cutoff')}, or else refer if {score.comparison('refer_cutoff')}: "
                f"the best {len(rows)} of {len(table):,} pairs"
            )
        else:
            rows = np.unique(np.linspace(0, len(table) - 1, _ROWS_SHOWN).round().astype(int))
            title = f"{score.rule('cutoff')}: {len(rows)} of {len(table):,} cut-offs"
        shown = ["value", "value_lower", "value_upper", "p_better", *self._figures[2:]]
        title += f", against {baseline_phrase(self._draws.attrs['baseline'])}, with 90% intervals"
        return f"{title}. {score.eligibility}".rstrip(". "), table.iloc[rows][shown]
