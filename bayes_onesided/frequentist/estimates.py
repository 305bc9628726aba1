"""Policy values with confidence intervals, as the user gets them."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.display import Displayed, figure, tails
from bayes_onesided.data import columns
from bayes_onesided.data.table import Table
from bayes_onesided.errors import warn
from bayes_onesided.evaluation import support
from bayes_onesided.evaluation.inputs import STATUS_QUO
from bayes_onesided.evaluation.question import PAYOFF, Question, ratio
from bayes_onesided.frequentist.methods import Estimators, Weighting
from bayes_onesided.influence.tile import hidden_scores
from bayes_onesided.influence.totals import seen_amounts

_WEAK = 1.0  # the standard error of γ, for one step of the outcome
_STANDARD_ERRORS = 4.0


class Estimates(Displayed):
    """What each policy earns per applicant, by one estimator. Made by `estimate`.

    Attributes
    ----------
    method
        The estimator's name.
    scores
        ψ for each row: an unbiased stand-in for its outcome, whether seen or not. Any policy of
        the modelled columns is worth the mean of π·ψ, and a payoff aY + c has the score aψ + c.
    selection
        γ's `estimate` and standard error `se`, in the outcome's own units. Both are 0 for `"dr"`.
    """

    def __init__(
        self, table: Table, question: Question, estimators: Estimators, method: str
    ) -> None:
        self.method, self._table, self._names = method, table, question.names
        self._decisions, self._payoff = question.ledger.decisions, question.ledger.amounts[PAYOFF]
        self._weighting = weighting = estimators.weighting(method)
        self._value, self._influence = self._values(weighting)
        self._bound = np.full(len(self._names), np.nan)
        if method in ("efficient", "ipw-efficient"):
            best = self._values(estimators.weighting("efficient"))[1]
            self._bound = len(table) * self._se(best) ** 2
        self.scores = pd.Series(
            table.targets[0] + self._hidden(weighting), index=table.frame.index, name="score"
        )
        root = weighting.root
        gamma = [root.selection, float(self._se(root.influence[-1:])[0])] if root else [0.0, 0.0]
        self.selection = pd.Series(gamma, ["estimate", "se"], name="selection") / estimators.step

    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return a row for each policy, the status quo included.

        `estimate`, `se`, `lower` and `upper` describe the value, and `gain` is the value less the
        status quo's. `efficiency_bound` estimates the least n·se² that any regular estimator can
        reach; it is NaN unless the method solves the efficient score.
        """
        table = self._intervals(self._value, self._influence, prob)
        gain = self._intervals(
            self._value - self._value[0], self._influence - self._influence[0], prob
        )
        table[["gain", "gain_lower", "gain_upper"]] = gain[["estimate", "lower", "upper"]]
        table["approval_rate"] = self._approval_rate
        table["efficiency_bound"] = self._bound
        return table.set_axis(pd.Index(self._names, name="policy"))

    def compare(self, a: str, b: str = STATUS_QUO, *, prob: float = 0.9) -> pd.Series:
        """Return the paired difference `a` − `b`, with the two-sided `p_value` of no difference."""
        for name in (a, b):
            if str(name) not in self._names:
                raise KeyError(f"No policy is named {name!r}. Use one of {self._names!r}.")
        contrast = np.array([[(n == str(a)) - (n == str(b)) for n in self._names]])
        row = self._intervals(contrast @ self._value, contrast @ self._influence, prob).iloc[0]
        row["p_value"] = 2 * ndtr(-abs(row["estimate"]) / row["se"]) if row["se"] else 1.0
        return row.rename(f"{a} − {b}")

    @property
    def _sides(self) -> Floats:
        """The decisions for those who were approved, and for those who were rejected."""
        return self._decisions.swapaxes(0, 1)

    @property
    def _approval_rate(self) -> Floats:
        kept, added = self._sides
        return self._mean(np.where(self._table.approved, kept, added))

    def _hidden(self, weighting: Weighting) -> Floats:
        return hidden_scores(weighting.gap, self._table.targets, [weighting.imputed])[0]

    def _values(self, weighting: Weighting) -> tuple[Floats, Floats]:
        """Return each policy's value and its influence function, the term for η included."""
        table, (kept, added) = self._table, self._sides
        approved = table.approved.astype(float)
        rows = kept * seen_amounts(self._payoff, approved, table.targets)
        rows += added * seen_amounts(self._payoff, 1 - approved, self._hidden(weighting)[None])
        value = self._mean(rows)
        if weighting.root:
            factor = added * self._payoff[1] * (table.targets[0] - weighting.imputed)
            rows += weighting.root.correction(factor)
        return value, rows - value[:, None]

    def _mean(self, rows: Floats) -> Floats:
        return rows @ self._table.weight / len(self._table)

    def _se(self, influence: Floats) -> Floats:
        table = self._table
        sums = np.array([np.bincount(table.cluster, table.weight * row) for row in influence])
        return np.sqrt(sums.shape[1] * sums.var(axis=1, ddof=1)) / len(table)

    def _intervals(self, value: Floats, influence: Floats, prob: float) -> pd.DataFrame:
        se = self._se(influence)
        lower, upper = value + np.outer(ndtri(tails(prob)), se)
        return pd.DataFrame({"estimate": value, "se": se, "lower": lower, "upper": upper})

    def _warn(self, estimators: Estimators) -> None:
        """Warn of whatever makes a normal interval misleading."""
        added, rejected = self._sides[1], ~self._table.approved
        unknown = rejected & (estimators.chance < support.ALMOST_NEVER)
        reach = ratio(self._mean(added * unknown), self._approval_rate)
        if names := self._named(reach >= 5 * support.NOTABLE_SHARE):
            warn(
                f"Poor overlap: over 5% of the approvals of {names} go to applicants like those "
                "the past rule almost never approved, so the standard errors may be far too small."
            )
        if not (root := self._weighting.root):
            return
        if others := root.other_roots():
            warn(
                f"The estimating equation has more than one root: γ = "
                f"{figure(self.selection['estimate'])}, which is used, and "
                f"{', '.join(figure(other / estimators.step) for other in others)}. The intervals "
                "ignore the others. Use a shadow that moves the outcome in one direction."
            )
        elif self.selection["se"] * estimators.step > _WEAK:
            warn(
                f"The shadow says little about γ (standard error {figure(self.selection['se'])}), "
                "so normal intervals are unreliable. Use bo.OneSidedModel, whose intervals hold "
                "with a weak shadow."
            )
        balance = added * root.gap
        limit = _STANDARD_ERRORS * self._se(balance + root.correction(added))
        if names := self._named(np.abs(self._mean(balance)) > limit + 0.02 * rejected.mean()):
            warn(
                f"The values of {names} may be biased: among those they would approve, the "
                "weighted past approvals do not stand in for the past rejections. Add whatever "
                "drove approval to the covariates, or allow curves with approval_formula='s(x)'."
            )

    def _named(self, flags: np.ndarray) -> str:
        return columns.listing([name for name, bad in zip(self._names, flags, strict=True) if bad])

    def _display(self) -> tuple[str, pd.DataFrame]:
        table = self.summary().drop(columns=["gain_lower", "gain_upper"]).dropna(axis=1)
        return f"Value per applicant, with 90% confidence intervals ({self.method})", table
