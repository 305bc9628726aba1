"""The plan for a test cell, as the user gets it."""

from typing import Any

import pandas as pd
from scipy.special import ndtri

from bayes_onesided._util.display import (
    Axes,
    Result,
    format_figure,
    intervals_side_by_side,
    reworded,
    tail_quantiles,
)
from bayes_onesided.questions.policy_words import baseline_phrase
from bayes_onesided.scorecards.planning.plan import PlanRecord


class Plan(Result[PlanRecord]):
    """How many rejects to approve at random, and what that will bring. Made by `Fit.plan_test`.

    Attributes
    ----------
    chances
        A reject's chance in the lottery, by band.
    cost
        The expected loss on the test's loans, in the payoff's units. A band is charged for the
        chance that it loses money, and gets no credit for the chance that it earns some.
    worth
        How much more the decision between the policy and the baseline is expected to earn over
        the horizon with the test, than after the same wait without one.
    idata
        An ArviZ DataTree. `posterior` holds the policy's `gain` per applicant, the mean `payoff`
        of an offer to a reject by `band`, and `test_payoff`, what the test's loans earn in all.

    Examples
    --------
    >>> bands = pd.qcut(book.data["bureau_score"], 5, labels=False)
    >>> plan = fit.plan_test(1, payoff={1: 0.2, 0: -1.0}, bands=bands, volume=5000, budget=20)
    >>> round(plan.cost)
    20
    """

    def __init__(self, record: PlanRecord) -> None:
        super().__init__(record)
        self.idata, designs = record.idata, record.designs
        self._draws = self.idata["posterior"].to_dataset()
        self._bands = self.idata["constant_data"].to_dataset().to_dataframe()
        self.chances: pd.Series = self._bands["chance"].rename_axis([record.bands.name])
        self.cost = float(designs.loc["plan", "cost"])
        self.worth = float(designs.loc["plan", "worth"] - designs.loc["no test", "worth"])

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return a row for each band.

        Parameters
        ----------
        prob
            The mass of the payoff's interval.

        Returns
        -------
        DataFrame
            The `rejects` to expect, the share of them that the `policy_approves` and the baseline
            does not, or the reverse, their `chance` in the lottery, the `loans` that it offers,
            their `cost`, and the mean `payoff` of one offer with its interval.

        Examples
        --------
        >>> bands = pd.qcut(book.data["bureau_score"], 5, labels=False)
        >>> plan = fit.plan_test(1, payoff={1: 0.2, 0: -1.0}, bands=bands, volume=5000, budget=20)
        >>> list(plan.summary().columns[:5])
        ['rejects', 'policy_approves', 'chance', 'loans', 'cost']
        """
        table = self._bands.join(intervals_side_by_side(self._draws, ["payoff"], prob))
        return table.rename_axis([self._record.bands.name])

    @reworded
    def forecast(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return the interval to expect for the policy's gain, with this test and without it.

        The forecast is for a refit on the book and the test's applications together, once the
        test's loans have matured.

        Parameters
        ----------
        prob
            The mass of the intervals.

        Returns
        -------
        DataFrame
            Rows for `now`, for the coming applications with `no test`, for the same budget spread
            at one `even` chance, and for the `plan`. Each has its `loans` and `cost`, and the `sd`
            and `width` to expect for the gain per applicant. `lower` and `upper` put that width
            around today's mean, although the test will move it. `worth` is what deciding then,
            and not now, is expected to earn over the horizon.

        Examples
        --------
        >>> bands = pd.qcut(book.data["bureau_score"], 5, labels=False)
        >>> plan = fit.plan_test(1, payoff={1: 0.2, 0: -1.0}, bands=bands, volume=5000, budget=20)
        >>> width = plan.forecast()["width"]
        >>> bool(width["plan"] < width["no test"] < width["now"])
        True
        """
        table, mean = self._record.designs, float(self._draws["gain"].mean())
        half_width = ndtri(tail_quantiles(prob)[1]) * table["sd"]
        table = table.assign(width=2 * half_width, lower=mean - half_width, upper=mean + half_width)
        return table[["loans", "cost", "sd", "width", "lower", "upper", "worth"]]

    @reworded
    def test_chance(self, data: Any = None) -> pd.Series:
        """Return each applicant's chance in the lottery if rejected, for `test_chance=`.

        Parameters
        ----------
        data
            A table with the column of `bands`, or with the one that they were cut from, and with
            whatever `eligible=` reads. Without `eligible=`, the labels alone will do. The default
            is the fitted table.

        Returns
        -------
        Series
            A chance for each row, with the index of `data`.

        Examples
        --------
        >>> bands = pd.qcut(book.data["bureau_score"], 5, labels=False)
        >>> plan = fit.plan_test(1, payoff={1: 0.2, 0: -1.0}, bands=bands, volume=5000, budget=20)
        >>> chance = plan.test_chance(bands)
        >>> drawn = np.random.default_rng(0).random(len(chance)) < chance
        """
        return self._record.bands.chances(data, self._bands["chance"].to_numpy())

    @reworded
    def plot(self, *, var: str = "loans", prob: float = 0.9, ax: Axes | None = None) -> Axes:
        """Draw the plan, or what other budgets would buy.

        Parameters
        ----------
        var
            `"loans"` for the offers in each band, or `"width"` for the width of the gain's
            interval against the budget.
        prob
            The mass of that interval.
        ax
            Where to draw. The default is a new figure.

        Returns
        -------
        Axes

        Examples
        --------
        >>> bands = pd.qcut(book.data["bureau_score"], 5, labels=False)
        >>> plan = fit.plan_test(1, payoff={1: 0.2, 0: -1.0}, bands=bands, volume=5000, budget=20)
        >>> ax = plan.plot(var="width")
        """
        from bayes_onesided.plots.plans import allocation, returns

        if var == "loans":
            return allocation(self.summary(), ax=ax)
        if var != "width":
            raise ValueError(f"var must be 'loans' or 'width'; got {var!r}.")
        width = 2 * ndtri(tail_quantiles(prob)[1]) * self._record.curve.set_index("cost")["sd"]
        return returns(width, self.forecast(prob=prob), prob=prob, ax=ax)

    def _parts(self) -> list[Any]:
        shown = self.summary()[["rejects", "policy_approves", "chance", "loans", "cost", "payoff"]]
        return [self._display(), ("The lottery in each band:", shown)]

    def _display(self) -> tuple[str, dict[str, str]]:
        record, width = self._record, self.forecast()["width"].map(format_figure)
        verdict = "more" if self.worth > self.cost else "less"
        return f"A test cell for the next {record.volume:,.0f} applications", {
            "loans": f"{record.designs.loc['plan', 'loans']:,.0f} rejects approved at random",
            "to settle": f"the policy's gain over {baseline_phrase(record.baseline)}",
            "expected cost": format_figure(self.cost),
            "90% interval": (
                f"{width['plan']} wide for the gain per applicant, against {width['now']} now, "
                f"{width['no test']} with no test and {width['even']} with an even one"
            ),
            "worth": (
                f"{format_figure(round(self.worth, 6))} from a better decision on "
                f"{record.horizon:,.0f} applications, which is {verdict} than the cost"
            ),
        }
