"""The strategy curve and its best cut-off, as the user gets them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.checks import warn
from bayes_onesided._util.display import (
    SAMPLE_DIMS,
    Axes,
    Displayed,
    format_figure,
    intervals,
    intervals_side_by_side,
    reworded,
)
from bayes_onesided.data import columns
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation import support
from bayes_onesided.evaluation.cutoffs import CutoffDraws, variable_name
from bayes_onesided.evaluation.extrapolated import overlap_doubt
from bayes_onesided.questions.policies import STATUS_QUO
from bayes_onesided.questions.policy_words import baseline_phrase
from bayes_onesided.questions.rounding import format_exactly
from bayes_onesided.questions.scores import CreditScore, eligible_rows
from bayes_onesided.results.drift import WithDrift

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LABELS = {
    "value": "Payoff per applicant",
    "gain": "Gain per applicant",
    "approval_rate": "Approval rate",
    "bad_rate": "Bad rate among the approved",
}
_PANELS = ("value", "approval_rate", "bad_rate")
_ROWS_SHOWN = 11


def _of_baseline(draws: xr.Dataset, name: str) -> xr.DataArray:
    policy = draws.attrs["baseline"]
    baseline = draws[variable_name(policy, "value" if name == "gain" else name)] * (name != "gain")
    return baseline.rename(policy)


class StrategyCurve(WithDrift[CutoffDraws]):
    """Draws of what each cut-off on a score would do. Made by `Fit.cutoffs`.

    Attributes
    ----------
    idata
        An ArviZ DataTree. `posterior` holds `value`, `gain`, `approval_rate` and `bad_rate` by
        `cutoff`, and `status_quo_value`, `status_quo_approval_rate` and `status_quo_bad_rate`.
        With `baseline=`, it has the same three for the baseline, such as `baseline_value`.

    Examples
    --------
    >>> curve = fit.cutoffs("new_score", higher_is_better=True, payoff={1: 0.2, 0: -1.0})
    >>> curve.idata["posterior"]["bad_rate"].dims
    ('chain', 'draw', 'cutoff')
    """

    def __init__(self, record: CutoffDraws) -> None:
        super().__init__(record)
        self.idata, self._score = record.idata, record.score
        self._draws = self.idata["posterior"].to_dataset()
        self._unsupported = self.idata["constant_data"].dataset["unsupported"]
        self._extrapolated = record.extrapolated

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return a row for each cut-off: each figure's mean, and its `_lower` and `_upper` bound.

        `p_better` is the probability of earning more than the baseline. `unsupported` is the
        share of approvals that go to rejected applicants whose past chance was under 2%.

        Parameters
        ----------
        prob
            The mass of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            With `value`, `gain`, `approval_rate` and `bad_rate`, indexed by the cut-off.

        Examples
        --------
        >>> curve = fit.cutoffs("new_score", higher_is_better=True, payoff={1: 0.2, 0: -1.0})
        >>> list(curve.summary().columns[:3])
        ['value', 'value_lower', 'value_upper']
        """
        draws = self._draws
        return intervals_side_by_side(draws, list(_LABELS), prob).assign(
            p_better=(draws["gain"] > 0).mean(SAMPLE_DIMS).to_numpy(),
            unsupported=self._unsupported.to_numpy(),
        )

    @reworded
    def best(
        self,
        *,
        max_approval_rate: float | None = None,
        max_bad_rate: float | None = None,
        probability: float = 0.9,
    ) -> "Cutoff":
        """Return the cut-off with the greatest mean value among those that meet the caps.

        Parameters
        ----------
        max_approval_rate, max_bad_rate
            Caps, as shares from 0 to 1.
        probability
            The posterior probability with which each cap must hold.

        Returns
        -------
        Cutoff
            A policy. It keeps any `eligible=` in force.

        Examples
        --------
        >>> curve = fit.cutoffs("new_score", higher_is_better=True, payoff={1: 0.2, 0: -1.0})
        >>> bool(curve.best(max_approval_rate=0.5)(book.data).mean() <= 0.5)
        True
        """
        if not 0 < probability <= 1:
            raise ValueError(f"probability must lie in (0, 1], such as 0.9; got {probability!r}.")
        draws = self._draws
        stated_caps = {"approval_rate": max_approval_rate, "bad_rate": max_bad_rate}
        caps = {name: cap for name, cap in stated_caps.items() if cap is not None}
        if "bad_rate" in caps and not draws["status_quo_bad_rate"].any():
            raise DataError(
                "No past approval counts as bad, so a cap on the bad rate would mean nothing. "
                "Say which outcomes are bad, with fit.cutoffs(..., bad=...)."
            )
        allowed = np.ones(draws.sizes["cutoff"], dtype=bool)
        for name, cap in caps.items():
            if not 0 <= cap <= 1:
                raise ValueError(f"max_{name} must be a share from 0 to 1; got {cap!r}.")
            met = (draws[name] <= cap).mean(SAMPLE_DIMS).to_numpy() >= probability
            if not (allowed & met).any():
                needed = draws[name].isel(cutoff=allowed).fillna(1)
                least = needed.quantile(probability, SAMPLE_DIMS, method="higher").min().item()
                raise ValueError(
                    f"No cut-off meets max_{name}={cap!r} with probability {probability:g}. The "
                    f"tightest cap that one meets is {np.ceil(least * 1e4) / 1e4:g}. Loosen a cap, "
                    "or lower probability=."
                )
            allowed &= met
        position = int(np.where(allowed, draws["value"].mean(SAMPLE_DIMS), -np.inf).argmax())
        chosen = Cutoff(self._score, draws.isel(cutoff=position), caps)
        share = self._unsupported[position].item()
        if share >= support.WARNING_SHARE:
            message = (
                f"the outcomes of {share:.0%} of this cut-off's approvals are extrapolated. "
                f"{self._extrapolated} For worst-case bounds, pass it to fit.evaluate()."
            )
            warn([overlap_doubt(message)], self._wording)
        return chosen

    @reworded
    def plot(
        self,
        *,
        var: str | None = None,
        prob: float = 0.9,
        ax: Axes | Sequence[Axes] | None = None,
    ) -> "Axes | Figure":
        """Draw the value, approval rate and bad rate in three panels, or one figure alone.

        Parameters
        ----------
        var
            `"value"`, `"gain"`, `"approval_rate"` or `"bad_rate"`, to draw that one alone.
        prob
            The mass of the equal-tailed intervals.
        ax
            Three Axes or one. One without `var` gets the value.

        Returns
        -------
        Figure or Axes
            The Figure for three panels, and the Axes for one.

        Examples
        --------
        >>> curve = fit.cutoffs("new_score", higher_is_better=True, payoff={1: 0.2, 0: -1.0})
        >>> ax = curve.plot(var="bad_rate")
        """
        from bayes_onesided.plots.strategy import curve, panels

        if var is not None and var not in _LABELS:
            raise ValueError(f"var must be one of {list(_LABELS)}; got {var!r}.")
        draws, share = self._draws, self._unsupported

        def draw(name: str, canvas: Any, first: bool) -> Axes:
            return curve(
                draws[name],
                past=_of_baseline(draws, name),
                doubtful=share >= support.NOTABLE_SHARE,
                xlabel=self._score.rule("this cut-off"),
                ylabel=_LABELS[name],
                percent=name.endswith("rate"),
                prob=prob,
                legend=first,
                ax=canvas,
            )

        if var is not None or (ax is not None and np.ndim(ax) == 0):  # type: ignore[arg-type]
            return draw(var or "value", ax, True)
        canvases = panels(len(_PANELS), ax)
        for name, canvas in zip(_PANELS, canvases, strict=True):
            draw(name, canvas, name == _PANELS[0])
        for canvas in canvases[:-1] if ax is None else ():
            canvas.set_xlabel("")
        return canvases[0].figure

    def _display(self) -> tuple[str, pd.DataFrame]:
        table = self.summary()
        rows = np.unique(np.linspace(0, len(table) - 1, _ROWS_SHOWN).round().astype(int))
        shown = ["value", "value_lower", "value_upper", "p_better", "approval_rate", "bad_rate"]
        title = f"{self._score.rule('cutoff')}: {len(rows)} of {len(table):,} cut-offs"
        title += f", against {baseline_phrase(self._draws.attrs['baseline'])}"
        return f"{title}, with 90% intervals. {self._score.eligibility}".rstrip(". "), table.iloc[
            rows
        ][shown]


class Cutoff(Displayed):
    """A policy that approves by one cut-off on a score. Made by `StrategyCurve.best`.

    Attributes
    ----------
    cutoff
        The worst score that is approved.

    Examples
    --------
    >>> curve = fit.cutoffs("new_score", higher_is_better=True, payoff={1: 0.2, 0: -1.0})
    >>> bool(curve.best().cutoff in curve.summary().index)
    True
    """

    def __init__(self, score: CreditScore, draws: xr.Dataset, caps: dict[str, float]) -> None:
        self.cutoff: float = draws["cutoff"].item()
        self._score, self._draws, self._caps = score, draws, caps

    def __call__(self, data: Any) -> pd.Series:
        """Decide each row of a table.

        Parameters
        ----------
        data
            A table with the score, and whatever `eligible=` reads.

        Returns
        -------
        Series
            True for each row to approve, or a probability if `eligible=` gives one.

        Examples
        --------
        >>> curve = fit.cutoffs("new_score", higher_is_better=True, payoff={1: 0.2, 0: -1.0})
        >>> len(curve.best()(book.data))
        3000
        """
        frame = columns.as_frame(data)
        score = self._score.read(frame)
        approve = score >= self.cutoff if self._score.higher_is_better else score <= self.cutoff
        allowed = eligible_rows(self._score.eligible, frame, self._score.reader)
        chance = approve * (allowed > 0 if np.isin(allowed, (0, 1)).all() else allowed)
        return pd.Series(chance, index=frame.index, name="approve")

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return each figure's interval, the baseline's mean, and the chance of meeting a cap.

        Parameters
        ----------
        prob
            The mass of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            A row for each figure.

        Examples
        --------
        >>> curve = fit.cutoffs("new_score", higher_is_better=True, payoff={1: 0.2, 0: -1.0})
        >>> list(curve.best().summary().index)
        ['value', 'gain', 'approval_rate', 'bad_rate']
        """
        draws = self._draws
        table = pd.concat([intervals(draws[name], prob) for name in _LABELS])
        for past in dict.fromkeys([STATUS_QUO, draws.attrs["baseline"]]):
            means = {name: draws[variable_name(past, name)].mean().item() for name in _PANELS}
            gain = means["value"] - _of_baseline(draws, "value").mean().item()
            table[past] = pd.Series(means | {"gain": gain})
        if self._caps:
            table["cap"] = pd.Series(self._caps)
            within_cap = {
                name: (draws[name] <= cap).mean().item() for name, cap in self._caps.items()
            }
            table["p_within_cap"] = pd.Series(within_cap)
        return table

    def _display(self) -> tuple[str, pd.DataFrame]:
        rule = self._score.rule(format_exactly(self.cutoff))
        table = self.summary().drop(columns="sd").map(format_figure, na_action="ignore")
        return f"{rule}, with 90% intervals. {self._score.eligibility}".rstrip(". "), table.astype(
            object
        ).fillna("")

    def _policy_description(self) -> str:
        return f"{self._score.rule(format_exactly(self.cutoff))}. {self._score.eligibility}".strip()
