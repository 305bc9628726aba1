"""The values of policies, as the user gets them."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.checks import warn
from bayes_onesided._util.display import (
    SAMPLE_DIMS,
    Axes,
    gain_table,
    intervals,
    intervals_side_by_side,
    reworded,
)
from bayes_onesided.evaluation import support
from bayes_onesided.evaluation.disparity import disparity
from bayes_onesided.evaluation.forecast import forecast
from bayes_onesided.evaluation.swap_sets import swap_sets
from bayes_onesided.evaluation.totals import gains, per_applicant
from bayes_onesided.evaluation.values import ValueDraws
from bayes_onesided.questions.policy_words import baseline_phrase
from bayes_onesided.results.disparity import Disparity
from bayes_onesided.results.drift import WithDrift
from bayes_onesided.results.forecast import Forecast
from bayes_onesided.results.groups import name_group_level, title_legend

RECOMMEND_PROBABILITY = 0.9  # the chance of a gain from which a policy is recommended
_BAD_RATE = ["bad_rate", "bad_rate_lower", "bad_rate_upper"]


class PolicyValues(WithDrift[ValueDraws]):
    """Draws of what each policy earns per applicant. Made by `Fit.evaluate`.

    Attributes
    ----------
    idata
        An ArviZ DataTree. `posterior` holds `value`, `gain` over the baseline, `approval_rate`,
        `approved_outcome`, and any `bad_rate` and `referral_rate`, by `policy` (and `group`), and
        `selection_debiased`, the γ behind each draw. `sample_stats` says in which draws the
        approval model `converged`.

    Examples
    --------
    >>> values = fit.evaluate({"everyone": 1}, payoff={1: 0.2, 0: -1.0})
    >>> values.idata["posterior"]["gain"].dims
    ('chain', 'draw', 'policy')
    """

    def __init__(self, record: ValueDraws) -> None:
        super().__init__(record)
        self.idata, self._question = record.idata, record.question
        self._draws = self.idata["posterior"].to_dataset()

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return a row for each policy, the status quo included.

        `mean`, `sd`, `lower` and `upper` describe the value. `gain` is its mean less the
        baseline's, with its own interval, and `p_better` the probability that the gain is positive.
        `missing_at_random` is the usual estimate, which takes γ to be 0. If a `bo.Strategy` refers
        anybody there is a `referral_rate`, and `approval_rate` includes the approved referrals.
        An outcome with two levels gives the `bad_rate` of the policy's loans, with its interval.

        `unsupported` is the share of a policy's approvals whose outcomes are extrapolated, since
        like applicants had under a 2% chance of a loan with a known outcome, and the test cell has
        few of them. From 1% on, `flag` says so, and for a bounded outcome `worst_case` and
        `best_case` give the value if they all turn out badly or well.

        Parameters
        ----------
        prob
            The mass of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            A row for each policy and, with `by=`, each group.

        Examples
        --------
        >>> values = fit.evaluate({"everyone": 1}, payoff={1: 0.2, 0: -1.0})
        >>> round(float(values.summary().loc["everyone", "approval_rate"]), 2)
        1.0
        """
        draws, label = self._draws, self._question.labelled
        table, overlap = gain_table(draws, prob), self._record.overlap
        figures = {
            "approval_rate": draws["approval_rate"].mean(SAMPLE_DIMS),
            **{name: draws[name].mean(SAMPLE_DIMS) for name in draws if name == "referral_rate"},
            "approved_outcome": draws["approved_outcome"].mean(SAMPLE_DIMS, skipna=False),
            "missing_at_random": label(per_applicant(self._record.at_random)[0]),
            "unsupported": label(overlap.share),
        }
        for name, values in figures.items():
            table[name] = values.to_numpy().ravel()
        if "bad_rate" in draws:
            table[_BAD_RATE] = intervals_side_by_side(draws, ["bad_rate"], prob).to_numpy()
        flagged = table["unsupported"] >= support.NOTABLE_SHARE
        if flagged.any():
            table["worst_case"] = label(overlap.worst).to_numpy().ravel()
            table["best_case"] = label(overlap.best).to_numpy().ravel()
            table["flag"] = np.where(flagged, "poor overlap", "")
        return name_group_level(table, self._question.by)

    @reworded
    def compare(
        self, a: str, b: str | None = None, *, prob: float = 0.9
    ) -> pd.Series | pd.DataFrame:
        """Return the paired difference `a` − `b`, as a Series or, with `by`, a row a group.

        `p_better` is the probability that `a` earns more. `expected_loss` is the mean amount
        per applicant that choosing `a` forgoes, counting 0 where `a` is better.

        Parameters
        ----------
        a, b
            The names of two policies. The default for `b` is the baseline.
        prob
            The mass of the equal-tailed intervals.

        Returns
        -------
        Series or DataFrame
            `mean`, `sd`, `lower`, `upper`, `p_better` and `expected_loss`.

        Examples
        --------
        >>> values = fit.evaluate({"everyone": 1}, payoff={1: 0.2, 0: -1.0})
        >>> bool(values.compare("everyone")["mean"] < 0)
        True
        """
        record, b = self._record, self._question.baseline if b is None else b
        over_b = gains(record.totals, self._question.ledger, self._position(b))
        by_policy = self._question.labelled(over_b, record.influence.posterior)
        difference = by_policy.isel(policy=self._position(a), drop=True)
        table = intervals(difference.rename(f"{a} − {b}"), prob)
        table["p_better"] = (difference > 0).mean(SAMPLE_DIMS).to_numpy()
        table["expected_loss"] = (-difference).clip(min=0).mean(SAMPLE_DIMS).to_numpy()
        return (
            table.iloc[0]
            if self._question.by is None
            else name_group_level(table, self._question.by)
        )

    @reworded
    def swap_set(self, name: str, *, prob: float = 0.9) -> pd.DataFrame:
        """Return who a policy moves in and out, against the baseline.

        Each of the four sets has its `count` of applicants, their `share`, the `mean` of their
        outcome with its interval, and their mean `payoff` if approved. An outcome with two levels
        also gives their `bad_rate`, with its interval.

        Parameters
        ----------
        name
            The name of a policy.
        prob
            The mass of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            A row for each set and, with `by=`, each group.

        Examples
        --------
        >>> values = fit.evaluate({"everyone": 1}, payoff={1: 0.2, 0: -1.0})
        >>> list(values.swap_set("everyone").index)
        ['kept in', 'swapped out', 'swapped in', 'kept out']
        """
        sets = swap_sets(self._record, self._position(name))
        table = intervals(sets.outcome, prob)
        table.insert(0, "count", sets.applicants)
        table.insert(1, "share", sets.share)
        table["payoff"] = sets.payoff
        if sets.bad_rate is not None:
            table[_BAD_RATE] = intervals(sets.bad_rate, prob)[["mean", "lower", "upper"]].to_numpy()
        return name_group_level(table, self._question.by)

    @reworded
    def forecast(self, volume: float, *, stress: float = 1, bad: Any = None) -> Forecast:
        """Return what each policy will bring in one batch of applications, such as a quarter's.

        A value's interval is for the long run. One batch also has the luck of who applies and who
        defaults. Every policy decides the same applicants, who are like those of the book or of
        `population=`, and come in clusters if those do. Any groups of `by=` are taken together.

        Parameters
        ----------
        volume
            The number of applications in the batch.
        stress
            Multiplies every applicant's odds of a bad outcome, as 1.5 might in a downturn.
        bad
            The outcomes that are bad, as in `Fit.cutoffs`. The default is the same too.

        Returns
        -------
        Forecast
            Totals of profit, gain, loans and bad loans, with `summary()` and `plot()`.

        Examples
        --------
        >>> values = fit.evaluate({"everyone": 1}, payoff={1: 0.2, 0: -1.0})
        >>> usual, worse = (values.forecast(1000, stress=s).summary() for s in (1, 1.5))
        >>> bool((worse["bad_loans"] > usual["bad_loans"]).all())
        True
        """
        return Forecast(*forecast(self._record, volume, [stress], bad))

    @reworded
    def disparity(self, policy: str, *, reference: Any, bad: Any = None) -> Disparity:
        """Return how a policy treats each group of `by=`, against a reference group.

        The column of `by=` need not be a covariate. A warning says if it tells about past
        approvals beyond the covariates, since the groups' outcomes may then be misjudged.

        Parameters
        ----------
        policy
            The name of one of the policies, or `"status quo"`.
        reference
            The group that the others are compared with.
        bad
            The outcomes that are not good, as in `Fit.cutoffs`. The default is the same too.

        Returns
        -------
        Disparity
            For each group, its approval rate over the reference's, and the share of its good
            applicants whom the policy declines, past rejects included.

        Examples
        --------
        >>> values = fit.evaluate({"coin": 0.5}, payoff={1: 0.2, 0: -1.0}, by="home")
        >>> values.disparity("coin", reference="own").summary()["approval_ratio"].round(2).tolist()
        [1.0, 1.0, 1.0]
        """
        record = disparity(self._record, self._position(policy), reference, bad)
        warn((d for d in record.doubts if d not in self._record.doubts), self._wording)
        return Disparity(record)

    @reworded
    def plot(self, *, var: str = "value", prob: float = 0.9, ax: Axes | None = None) -> Axes:
        """Draw each policy's interval.

        Parameters
        ----------
        var
            `"value"`, `"gain"`, `"approval_rate"`, `"approved_outcome"` or any `"bad_rate"`.
        prob
            The mass of the equal-tailed intervals.
        ax
            Where to draw. The default is a new figure.

        Returns
        -------
        Axes

        Examples
        --------
        >>> values = fit.evaluate({"everyone": 1}, payoff={1: 0.2, 0: -1.0})
        >>> ax = values.plot(var="gain")
        """
        from bayes_onesided.plots.forest import forest

        outcome = self._record.influence.spec.table.outcome_name
        labels = {
            "value": "Payoff per applicant",
            "gain": f"Gain per applicant over {baseline_phrase(self._question.baseline)}",
            "approval_rate": "Share of applicants approved",
            "approved_outcome": f"Mean of {outcome} among those approved",
            **({"bad_rate": "Bad rate among the approved"} if "bad_rate" in self._draws else {}),
        }
        if var not in labels:
            raise ValueError(f"var must be one of {list(labels)}; got {var!r}.")
        draws, by = self._draws[var], self._question.by
        ax = forest(
            draws,
            row="policy",
            hue=None if by is None else "group",
            xlabel=labels[var],
            prob=prob,
            reference=float(draws.isel(policy=self._question.baseline_position).mean())
            if by is None
            else None,
            ax=ax,
        )
        return title_legend(ax, by)

    def _position(self, name: str) -> int:
        if str(name) not in self._question.names:
            raise KeyError(f"No policy is named {name!r}. Use one of {self._question.names!r}.")
        return self._question.names.index(str(name))

    def _display(self) -> tuple[str, pd.DataFrame]:
        hidden = ["sd", "gain_lower", "gain_upper", "approved_outcome", *_BAD_RATE]
        table = self.summary().drop(columns=hidden, errors="ignore")
        shown = table if "flag" in table else table.drop(columns="unsupported")
        gains = f", and gain over {baseline_phrase(self._question.baseline)}" * bool(
            self._question.baseline_position
        )
        return f"Value per applicant{gains}, with 90% intervals ({self._record.estimator})", shown
