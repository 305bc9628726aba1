"""Policy values with confidence intervals, as the user gets them."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.display import Result, reworded, tail_quantiles
from bayes_onesided.frequentist.values import PointValues, standard_error
from bayes_onesided.questions.policies import STATUS_QUO


class Estimates(Result[PointValues]):
    """What each policy earns per applicant, by one estimator. Made by `estimate`.

    Attributes
    ----------
    method
        The estimator's name.
    scores
        Each row's pseudo-outcome ψ, which takes the place of its outcome, whether seen or not. Any
        policy of the modelled columns is worth the mean of π·ψ, and a payoff aY + c has the
        pseudo-outcome aψ + c.
    selection
        γ's `estimate` and standard error `se`, in the outcome's own units. Both are 0 for `"dr"`.
    """

    def __init__(self, record: PointValues) -> None:
        super().__init__(record)
        self.method, self.selection = record.method, record.selection
        self.scores = record.pseudo_outcomes
        self._names, self._value, self._influence = record.names, record.value, record.influence

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return a row for each policy, the status quo included.

        `estimate`, `se`, `lower` and `upper` describe the value, and `gain` is the value less the
        status quo's. `efficiency_bound` estimates the least n·se² that any regular estimator can
        reach; it is NaN unless the method solves the efficient score.

        Parameters
        ----------
        prob
            The mass of each interval.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> world = bo.datasets.simulate("strong", 1000, random_seed=0)
        >>> estimates = bo.frequentist.estimate(world.data, **world.roles, policies=world.policies)
        >>> gains = estimates.summary(prob=0.95)["gain"]
        """
        table = self._intervals(self._value, self._influence, prob)
        gain = self._intervals(
            self._value - self._value[0], self._influence - self._influence[0], prob
        )
        table[["gain", "gain_lower", "gain_upper"]] = gain[["estimate", "lower", "upper"]]
        table["approval_rate"] = self._record.approval_rate
        table["efficiency_bound"] = self._record.efficiency_bound
        return table.set_axis(pd.Index(self._names, name="policy"))

    @reworded
    def compare(self, a: str, b: str = STATUS_QUO, *, prob: float = 0.9) -> pd.Series:
        """Return the paired difference `a` − `b`, with the two-sided `p_value` of no difference.

        Parameters
        ----------
        a, b
            The names of two policies. `b` is by default the status quo.
        prob
            The mass of each interval.

        Returns
        -------
        pandas.Series

        Examples
        --------
        >>> world = bo.datasets.simulate("strong", 1000, random_seed=0)
        >>> estimates = bo.frequentist.estimate(world.data, **world.roles, policies=world.policies)
        >>> list(estimates.compare("rule").index)
        ['estimate', 'se', 'lower', 'upper', 'p_value']
        """
        for name in (a, b):
            if str(name) not in self._names:
                raise KeyError(f"No policy is named {name!r}. Use one of {self._names!r}.")
        contrast = np.array([[(n == str(a)) - (n == str(b)) for n in self._names]])
        row = self._intervals(contrast @ self._value, contrast @ self._influence, prob).iloc[0]
        row["p_value"] = 2 * ndtr(-abs(row["estimate"]) / row["se"]) if row["se"] else 1.0
        return row.rename(f"{a} − {b}")

    def _intervals(self, value: Floats, influence: Floats, prob: float) -> pd.DataFrame:
        se = standard_error(influence)
        lower, upper = value + np.outer(ndtri(tail_quantiles(prob)), se)
        return pd.DataFrame({"estimate": value, "se": se, "lower": lower, "upper": upper})

    def _display(self) -> tuple[str, pd.DataFrame]:
        table = self.summary().drop(columns=["gain_lower", "gain_upper"]).dropna(axis=1)
        return f"Value per applicant, with 90% confidence intervals ({self.method})", table
