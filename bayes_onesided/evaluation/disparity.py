"""How a policy treats groups of applicants: whom it approves, and whom it wrongly declines."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit, ndtri

from bayes_onesided._util.arrays import Floats, combine, gram, ratio, summed
from bayes_onesided._util.checks import Answer, Doubt
from bayes_onesided._util.display import SAMPLE, Axes, Result, side_by_side, tree
from bayes_onesided.data import columns
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.bad_counts import with_bad
from bayes_onesided.evaluation.groups import by_name
from bayes_onesided.evaluation.population.totals import each, totals_of
from bayes_onesided.evaluation.question import COUNT, Question, approval_rates, draw_totals
from bayes_onesided.evaluation.referrals import everyone
from bayes_onesided.evaluation.support import unsupported_share
from bayes_onesided.evaluation.values import Values, with_policies
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.influence.ledger import Totals, seen_amounts

_FALSE_ALARMS = 0.005
_LEAST_ROWS = 30
_LABELS = {
    "approval_rate": "Approval rate",
    "approval_ratio": "Approval rate over the reference's",
    "good_declined": "Share of good applicants declined",
    "good_declined_difference": "Share of good applicants declined, less the reference's",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Disparities(Answer):
    """`at_random` is each group's share of good applicants declined, if γ were 0."""

    policy: str
    by: Hashable
    reference: Any
    at_random: Floats
    idata: xr.DataTree


def disparity(values: Values, position: int, reference: Any, bad: Any) -> Disparities:
    """Do the work of `PolicyValues.disparity`."""
    question, influence = values.question, values.influence
    name = question.names[position]
    if question.by is None:
        raise DataError("A disparity compares groups. Name them with fit.evaluate(..., by=...).")
    level = influence.spec.table.reader.level
    keys = [level(label) for label in question.groups]
    if level(reference) not in keys:
        raise DataError(
            f"reference={reference!r} is not a group of {question.by!r}. Use one of "
            f"{columns.listing(question.groups)}."
        )
    base = keys.index(level(reference))
    if bad is None and not (question.priced or influence.spec.table.levels):
        raise DataError("Some rejects have no payoff, so say which outcomes are bad with bad=.")
    # Being good does not depend on taking up an offer.
    ledger = with_policies(
        question.ledger, lambda a: np.stack([a[position], everyone(a[position]) - a[position]])
    )
    ledger = each(ledger, lambda one: replace(one, loans=False))
    ledger, rows = with_bad(influence, ledger, bad), influence.model.rows
    targets = rows.targets if ledger.event is None else np.vstack([rows.targets, ledger.event[0]])
    if not seen_amounts(ledger.amounts[-1], rows.seen, targets).any():
        raise DataError(
            "No known outcome counts as bad, so every applicant would be good. Say which outcomes "
            "are bad with bad=."
        )
    totals = draw_totals(influence, ledger, values.estimator).held()
    rate, declined = approval_rates(totals)[..., 0], _good_declined(totals)
    named = {
        "approval_rate": rate,
        "approval_ratio": ratio(rate, rate[:, [base]]),
        "good_declined": declined,
        "good_declined_difference": declined - declined[:, [base]],
    }
    draws = xr.Dataset(
        {key: ((*SAMPLE, "group"), influence.posterior.by_chain(v)) for key, v in named.items()},
        coords={"group": question.groups},
    )
    inherited = (doubt for doubt in values.doubts if name in doubt.policies or not doubt.policies)
    return Disparities(
        fit=values.fit,
        estimator=values.estimator,
        doubts=(
            *inherited,
            *unsupported_share(influence),
            *_no_ratio(name, reference, rate[:, base]),
            *_drove_approval(influence, question),
        ),
        policy=name,
        by=question.by,
        reference=question.groups[base],
        at_random=_good_declined(totals_of(influence.at_random, ledger).held())[0],
        idata=tree(posterior=draws),
    )


def _no_ratio(policy: str, reference: Any, rate: Floats) -> Iterator[Doubt]:
    if not rate.all():
        yield Doubt(
            f"Policy {policy!r} approves nobody in the reference group {reference!r}, so there is "
            "no approval_ratio. Compare the approval rates, or choose another reference=."
        )


def _good_declined(totals: Totals) -> Floats:
    sums = totals.kept + totals.added
    good = np.maximum(sums[..., COUNT] - sums[..., -1], 0)
    return ratio(good[..., 1], good.sum(axis=-1))


def _drove_approval(influence: InfluenceFunctions, question: Question) -> Iterator[Doubt]:
    """Test each group's indicator as one more term in the model of judged approvals."""
    rows, ledger = influence.model.rows, question.ledger
    chance, weight, terms = expit(rows.logit), rows.weight * rows.judged, rows.outcome_terms
    curvature, residual = weight * chance * (1 - chance), weight * (rows.approved - chance)
    information = gram(terms, curvature)
    inverse = np.linalg.inv(information + 1e-2 * np.eye(len(information)))
    limit, found = -ndtri(_FALSE_ALARMS / 2 / ledger.groups), []
    for group, label in enumerate(question.groups):
        member = ledger.group == group
        beyond = member - combine(inverse @ summed(terms, curvature * member), terms)
        explained = curvature @ beyond**2 <= 0.01 * (curvature @ member)
        if rows.judged @ member >= _LEAST_ROWS and not explained:
            parts = np.bincount(rows.cluster, residual * beyond)
            found += [label] * bool(abs(parts.sum()) > limit * np.linalg.norm(parts))
    if found:
        yield Doubt(
            f"The groups of {question.by!r} tell about past approval beyond the covariates: "
            f"{columns.listing(found)} had other chances than applicants who look alike. Their "
            "rejects' outcomes may be misjudged, and with them the share of good applicants "
            "declined. Refit with that column among the covariates. A policy need not use it."
        )


class Disparity(Result[Disparities]):
    """Draws of how a policy treats each group. Made by `PolicyValues.disparity`.

    Attributes
    ----------
    idata
        An ArviZ DataTree whose `posterior` holds `approval_rate`, `approval_ratio`,
        `good_declined` and `good_declined_difference`, by `group`.

    Examples
    --------
    >>> values = fit.evaluate({"coin": 0.5}, payoff={1: 0.2, 0: -1.0}, by="home")
    >>> values.disparity("coin", reference="own").idata["posterior"]["good_declined"].dims
    ('chain', 'draw', 'group')
    """

    def __init__(self, record: Disparities) -> None:
        super().__init__(record)
        self.idata, self._draws = record.idata, record.idata["posterior"].to_dataset()

    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return a row for each group, with each figure's mean and its interval.

        Parameters
        ----------
        prob
            The mass of the intervals, whose ends are the `_lower` and `_upper` columns.

        Returns
        -------
        DataFrame
            `approval_ratio` is the group's `approval_rate` over the reference's. `good_declined`
            is the share of its good applicants whom the policy declines, and
            `good_declined_difference` is that less the reference's. `missing_at_random` is the
            usual estimate of `good_declined`, which takes γ to be 0.

        Examples
        --------
        >>> values = fit.evaluate({"coin": 0.5}, payoff={1: 0.2, 0: -1.0}, by="home")
        >>> values.disparity("coin", reference="own").summary()["good_declined"].round(2).tolist()
        [0.5, 0.5, 0.5]
        """
        table = side_by_side(self._draws, list(_LABELS), prob)
        return by_name(table.assign(missing_at_random=self._record.at_random), self._record.by)

    def plot(
        self, *, var: str = "good_declined", prob: float = 0.9, ax: Axes | None = None
    ) -> Axes:
        """Draw each group's interval, with a line at the reference group's mean.

        Parameters
        ----------
        var
            One of the variables in `idata`.
        prob
            The mass of the intervals.
        ax
            Where to draw. The default is a new figure.

        Returns
        -------
        Axes

        Examples
        --------
        >>> values = fit.evaluate({"coin": 0.5}, payoff={1: 0.2, 0: -1.0}, by="home")
        >>> ax = values.disparity("status quo", reference="own").plot(var="approval_ratio")
        """
        from bayes_onesided.plots.forest import forest
        from bayes_onesided.plots.style import text

        if var not in _LABELS:
            raise ValueError(f"var must be one of {list(_LABELS)}; got {var!r}.")
        draws, record = self._draws[var], self._record
        line = float(draws.sel(group=record.reference).mean())
        ax = forest(draws, row="group", xlabel=_LABELS[var], prob=prob, reference=line, ax=ax)
        ax.set_ylabel(text(record.by))
        return ax

    def _display(self) -> tuple[str, pd.DataFrame]:
        record = self._record
        ends = ("", "_lower", "_upper")
        shown = [name + end for name in ("approval_ratio", "good_declined") for end in ends]
        title = f"How {record.policy!r} treats each group, against {record.reference!r}"
        return f"{title}, with 90% intervals", self.summary()[["approval_rate", *shown]]
