"""The share of a policy's loans that have gone bad, by age."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.arrays import ratio
from bayes_onesided._util.checks import Answer
from bayes_onesided._util.display import (
    SAMPLE_DIMS,
    Axes,
    Result,
    data_tree,
    intervals,
    intervals_side_by_side,
    reworded,
)
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.evaluation.values import evaluate_with_checks
from bayes_onesided.loans.default_timing import DefaultTiming
from bayes_onesided.loans.timing import hazards_of
from bayes_onesided.questions.arguments import Arguments
from bayes_onesided.questions.ledgers import COUNT, PAYOFF
from bayes_onesided.questions.policies import STATUS_QUO, Strategy, unpacked
from bayes_onesided.questions.question import Question
from bayes_onesided.questions.referrals import COST, actions_of

_AGES_SHOWN = 6


@dataclass(frozen=True, eq=False, kw_only=True)
class DefaultsByAge(Answer):
    """Draws of the default curves. `whose` says in words which loans they describe."""

    whose: str
    by: Hashable | None
    idata: xr.DataTree


def default_curve(influence: InfluenceFunctions, policy: Any, by: Any) -> DefaultsByAge:
    """Compute the record behind `Fit.default_curve`.

    A curve ends at the policy's bad rate, as `evaluate` has it. The defaults that were seen count
    at their own ages, and the hazards, in the same draw, distribute the rest.
    """
    hazards, posterior = hazards_of(influence, "A default curve"), influence.posterior
    table, durations = influence.spec.table, influence.spec.table.durations
    assert durations is not None
    bad_count = {level: int(i == durations.bad) for i, level in enumerate(table.levels)}
    # The payoff here counts defaults, and a cost is money.
    if isinstance(policy := unpacked(policy), Strategy):
        policy = replace(policy, refer_cost=0)
    policies = {} if policy is None else {"policy": policy}
    question = Question.read(Arguments.of(influence), policies, bad_count, by)
    values = evaluate_with_checks(influence, question, "debiased")
    totals, ledger = values.totals.clipped(), question.ledger
    sides = actions_of(ledger)[-1, :COST].sum(axis=0) * table.weight
    sides[0] *= table.approved & table.funnel.booked
    sides[1] *= ~table.approved * influence.model.rows.booking
    timing = DefaultTiming(influence, hazards)
    loans = (totals.approved + totals.rejected)[:, :, -1, COUNT]
    defaults = totals.approved[:, :, -1, PAYOFF], totals.rejected[:, :, -1, PAYOFF]
    periods = len(hazards.defaults_to_come)
    curves, known = np.full((*loans.shape, periods), np.nan), np.zeros((ledger.groups, periods))
    followed = np.where(durations.running, durations.age, periods * table.funnel.booked)
    for group in np.flatnonzero(np.bincount(ledger.group, sides.sum(axis=0))):
        members = np.flatnonzero(ledger.group == group)
        by_age = sum(
            timing.cumulative(members, weight[members], total[:, group], ledger.groups)
            for weight, total in zip(sides, defaults, strict=True)
        )
        curves[:, group] = ratio(np.asarray(by_age), loans[:, group, None])
        weight = sides[:, members].sum(axis=0)
        known[group] = np.bincount(followed[members], weight, periods + 1)[:0:-1].cumsum()[::-1]
        known[group] /= weight.sum()

    coords = {"age": np.arange(1, periods + 1), "group": question.groups or [0]}
    draws = xr.Dataset(
        {"bad_rate": ((*SAMPLE_DIMS, "group", "age"), posterior.by_chain(curves))}, coords
    )
    fixed = xr.Dataset({"known": (("group", "age"), known)}, coords)
    if question.by is None:
        draws, fixed = (dataset.squeeze("group", drop=True) for dataset in (draws, fixed))
    past = question.names[-1] == STATUS_QUO
    return DefaultsByAge(
        fit=posterior.fingerprint,
        estimator="debiased",
        doubts=values.doubts,
        whose="the loans that were approved" if past else "the policy's loans",
        by=question.by,
        idata=data_tree(posterior=draws, constant_data=fixed),
    )


def brief_summary(summary: pd.DataFrame, by: Hashable | None) -> pd.DataFrame:
    """Return a summary's rows at a few ages or, if it has groups, at the last."""
    last = summary.index.get_level_values("age").max()
    if by is not None:
        return summary[summary.index.isin([last], "age")].droplevel("age").rename_axis(str(by))
    return summary.loc[np.unique(np.ceil(np.linspace(0, last, _AGES_SHOWN + 1)[1:]).astype(int))]


class DefaultCurve(Result[DefaultsByAge]):
    """Draws of the share of loans that have gone bad by each age. Made by `Fit.default_curve`.

    Attributes
    ----------
    idata
        An ArviZ DataTree. `posterior` holds `bad_rate` by `age`, and by `group` if there are any.

    Examples
    --------
    >>> curve = running.default_curve()
    >>> curve.idata["posterior"]["bad_rate"].dims
    ('chain', 'draw', 'age')
    """

    def __init__(self, record: DefaultsByAge) -> None:
        super().__init__(record)
        self.idata = record.idata

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return a row for each age, within each group if there are groups.

        Parameters
        ----------
        prob
            The mass of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            `mean`, `sd`, `lower` and `upper` describe the share that has gone bad. `known` is the
            share of the loans whose fate at that age has been seen. The rest is forecast.
            `bad_rate` and its bounds repeat the share under the names that other summaries use.

        Examples
        --------
        >>> running.default_curve().summary()["mean"].is_monotonic_increasing
        True
        """
        draws, known = self.idata["posterior"].to_dataset(), self.idata["constant_data"]["known"]
        table = intervals(draws["bad_rate"], prob).assign(known=known.to_numpy().ravel())
        return table.join(intervals_side_by_side(draws, ["bad_rate"], prob))

    @reworded
    def plot(self, *, prob: float = 0.9, ax: Axes | None = None) -> Axes:
        """Draw each curve and its band. It is dashed where most of it is forecast.

        Parameters
        ----------
        prob
            The mass of the bands.
        ax
            Where to draw. The default is a new figure.

        Returns
        -------
        Axes

        Examples
        --------
        >>> ax = running.default_curve(by="home").plot()
        """
        from bayes_onesided.loans.plots import default_curves

        return default_curves(self.summary(prob=prob), self._record.by, prob, ax)

    def _display(self) -> tuple[str, pd.DataFrame]:
        when = "each age" if self._record.by is None else "their horizon"
        title = f"Share of {self._record.whose} that go bad by {when}, with 90% intervals"
        table = brief_summary(self.summary(), self._record.by)
        return title, table[["mean", "lower", "upper", "known"]]
