"""The best cut-off, with any referral band, as the user gets it."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.display import (
    SAMPLE_DIMS,
    Axes,
    Result,
    format_figure,
    intervals,
    reworded,
)
from bayes_onesided.data import columns
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.cutoffs import CutoffDraws, variable_name
from bayes_onesided.evaluation.limits import Choice
from bayes_onesided.evaluation.support import NOTABLE_SHARE
from bayes_onesided.questions.export import APPROVED, REFERRED, REJECTED, export
from bayes_onesided.questions.policies import STATUS_QUO, Strategy
from bayes_onesided.questions.rounding import format_exactly
from bayes_onesided.questions.scores import ScoreRange, if_eligible

LABELS = {
    "value": "Payoff per applicant",
    "gain": "Gain per applicant",
    "approval_rate": "Approval rate",
    "referral_rate": "Referral rate",
    "bad_rate": "Bad rate among the approved",
}


def of_baseline(draws: xr.Dataset, name: str) -> xr.DataArray:
    """Return the baseline's draws of a figure."""
    policy = draws.attrs["baseline"]
    baseline = draws[variable_name(policy, "value" if name == "gain" else name)] * (name != "gain")
    return baseline.rename(policy)


class Cutoff(Result[Choice]):
    """A policy that approves by a cut-off on a score, and may refer a band short of it.

    Made by `StrategyCurve.best`. Pass it to `Fit.evaluate`, or to `Fit.report` as `cutoffs=`.
    It keeps the fit's rows for that report, so hand on its `to_sql()`, and not the object.

    Attributes
    ----------
    cutoff
        The worst score that is approved at once.
    refer_cutoff
        The worst score that is referred, or None if nobody is.
    binding
        The names of the limits that kept out a better choice, such as `("max_bad_rate",)`.
    optimism
        How far being chosen among many is expected to flatter the gain per applicant. `summary`
        takes it off the gain's lower bound. Every other figure is as `Fit.evaluate` gives it.

    Examples
    --------
    >>> curve = fit.cutoffs("new_score", higher_is_better=True, payoff={1: 0.2, 0: -1.0})
    >>> curve.best(max_approval_rate=0.2).binding
    ('max_approval_rate',)
    """

    def __init__(self, record: Choice) -> None:
        super().__init__(record)
        policy, self._draws = record.policy, record.draws
        self._approved: ScoreRange = policy.approve if isinstance(policy, Strategy) else policy
        self._referred: ScoreRange | None = policy.refer if isinstance(policy, Strategy) else None
        self.cutoff: float = self._approved.worst
        self.refer_cutoff: float | None = self._referred.worst if self._referred else None
        self.binding: tuple[str, ...] = tuple(limit.option for limit in record.binding)
        self.optimism: float = record.optimism

    def __call__(self, data: Any) -> pd.Series:
        """Say whom to approve at once. For the referrals too, see `decide`.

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
        chance = self._approved(frame)
        return pd.Series(
            chance > 0 if np.isin(chance, (0, 1)).all() else chance, frame.index, name="approve"
        )

    @reworded
    def decide(self, data: Any) -> pd.Series:
        """Return `"approve"`, `"refer"` or `"reject"` for each row, as `to_sql` does.

        Parameters
        ----------
        data
            A table with the score, and whatever `eligible=` reads.

        Returns
        -------
        Series

        Examples
        --------
        >>> curve = fit.cutoffs("new_score", higher_is_better=True, payoff={1: 0.2, 0: -1.0})
        >>> sorted(curve.best().decide(book.data).unique())
        ['approve', 'reject']
        """
        frame = columns.as_frame(data)
        approve = self._approved(frame)
        refer = self._referred(frame) if self._referred else 0 * approve
        if not np.isin([approve, refer], (0, 1)).all():
            raise DataError("This policy's eligible= gives chances, so it has no fixed decisions.")
        decision = np.select([approve > 0, refer > 0], [APPROVED, REFERRED], REJECTED)
        return pd.Series(decision, frame.index, name="decision")

    @reworded
    def to_sql(self, dialect: str | None = None) -> str:
        """Return a `CASE` expression that gives `'approve'`, `'refer'` or `'reject'`.

        It gives NULL for an eligible applicant whose score is a gap or a special code. The score
        must have a name, and any `eligible=` must be a `bo.Rule` or a column's name.

        Parameters
        ----------
        dialect
            As in `Rule.to_sql`.

        Returns
        -------
        str

        Examples
        --------
        >>> curve = fit.cutoffs("new_score", higher_is_better=True, payoff={1: 0.2, 0: -1.0})
        >>> '"new_score"' in curve.best().to_sql("postgres")
        True
        """
        return export(self, dialect)

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return each figure's interval, the baseline's mean, and the chance of meeting a limit.

        Parameters
        ----------
        prob
            The mass of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            A row for each figure. The gain's lower bound allows for the search, by the `optimism`.
            With limits it has `cap` and `p_within_cap`, or `floor` and `p_within_floor`, and
            says whether a limit on that figure `binds`.

        Examples
        --------
        >>> curve = fit.cutoffs("new_score", higher_is_better=True, payoff={1: 0.2, 0: -1.0})
        >>> list(curve.best().summary().index)
        ['value', 'gain', 'approval_rate', 'bad_rate']
        """
        draws, choice = self._draws, self._record
        table = pd.concat([intervals(draws[name], prob) for name in LABELS if name in draws])
        table.loc["gain", "lower"] -= choice.optimism
        for past in dict.fromkeys([STATUS_QUO, draws.attrs["baseline"]]):
            names = {name: variable_name(past, name) for name in table.index}
            means = {name: draws[key].mean().item() for name, key in names.items() if key in draws}
            gain = means["value"] - of_baseline(draws, "value").mean().item()
            table[past] = pd.Series(means | {"gain": gain})
        for limit in choice.limits:
            kind, values = "cap" if limit.is_cap else "floor", draws[limit.figure].to_numpy()
            table.loc[limit.figure, kind] = limit.share
            table.loc[limit.figure, f"p_within_{kind}"] = limit.chance(values.ravel()).item()
        if choice.limits:
            table["binds"] = table.index.isin([limit.figure for limit in choice.binding])
        return table

    @reworded
    def plot(self, *, prob: float = 0.9, ax: Axes | None = None) -> Axes:
        """Draw the gain of every candidate, with this one marked and those that break a limit.

        Parameters
        ----------
        prob
            The mass of the interval around a curve. A map of pairs shows means alone.
        ax
            Where to draw. The default is a new figure.

        Returns
        -------
        Axes

        Examples
        --------
        >>> curve = fit.cutoffs("new_score", higher_is_better=True, payoff={1: 0.2, 0: -1.0})
        >>> ax = curve.best(max_approval_rate=0.4).plot()
        """
        from bayes_onesided.plots.strategy import Marks

        marks = Marks(self._record.position, ~self._record.allowed)
        return draw_figure(self._record.curve, "gain", prob, ax, marks=marks)

    def _as_policy(self) -> ScoreRange | Strategy:
        return self._record.policy

    def _sql_decision(self, writer: Any) -> Any:
        short = self._referred.sql(writer, REFERRED, REJECTED) if self._referred else REJECTED
        decision = self._approved.sql(writer, APPROVED, short)
        return if_eligible(self._approved.score.eligible, decision, writer)

    def _display(self) -> tuple[str, pd.DataFrame]:
        score, table = self._approved.score, self.summary().drop(columns="sd")
        rule = score.rule(format_exactly(self.cutoff))
        if self.refer_cutoff is not None:
            rule += f", or else refer if {score.comparison(format_exactly(self.refer_cutoff))}"
        shown = table.select_dtypes(float).map(format_figure, na_action="ignore").astype(object)
        if "binds" in table:
            shown["binds"] = np.where(table["binds"], "yes", "")
        return f"{rule}, with 90% intervals. {score.eligibility}".rstrip(". "), shown.fillna("")


def draw_figure(
    record: CutoffDraws,
    name: str,
    prob: float,
    ax: Axes | None,
    *,
    legend: bool = True,
    marks: Any = None,
) -> Axes:
    """Draw one figure of every candidate: a curve over cut-offs, or a map over pairs of them."""
    from bayes_onesided.plots.strategy import curve, pair_map

    draws, score = record.idata["posterior"].to_dataset(), record.score
    options: dict[str, Any] = {
        "doubtful": record.idata["constant_data"].dataset["unsupported"] >= NOTABLE_SHARE,
        "xlabel": score.rule("this cut-off"),
        "label": LABELS[name],
        "percent": name.endswith("rate"),
        "legend": legend,
        "marks": marks,
        "ax": ax,
    }
    if record.dim == "cutoff":
        return curve(draws[name], past=of_baseline(draws, name), prob=prob, **options)
    ylabel = f"Or else refer if {score.comparison('this cut-off')}"
    return pair_map(draws[name].mean(SAMPLE_DIMS), ylabel=ylabel, **options)
