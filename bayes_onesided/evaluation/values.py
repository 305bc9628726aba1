"""The values of policies, and the mean outcome, as the user gets them."""

from concurrent.futures import Executor
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.display import SAMPLE, Displayed, intervals, tree
from bayes_onesided.data import columns
from bayes_onesided.errors import warn
from bayes_onesided.evaluation import support
from bayes_onesided.evaluation.inputs import STATUS_QUO
from bayes_onesided.evaluation.question import (
    COUNT,
    OUTCOME,
    PAYOFF,
    Question,
    draw_totals,
    per_applicant,
    point_totals,
    ratio,
    value_draws,
)
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.influence.estimators import Influence
from bayes_onesided.influence.totals import Totals

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class PolicyValues(Displayed):
    """Draws of what each policy earns per applicant. Made by `Fit.evaluate`.

    Attributes
    ----------
    idata
        An ArviZ DataTree. `posterior` holds `value`, `gain` over the status quo, `approval_rate`
        and `approved_outcome` by `policy` (and `group`), and `selection_debiased`, the γ behind
        each draw. `sample_stats` says which draws' steps `converged`.
    """

    def __init__(
        self,
        posterior: Posterior,
        question: Question,
        estimator: str,
        *,
        outcome_range: tuple[float, float] | None = None,
        executor: Executor | None = None,
    ) -> None:
        self._posterior, self._question, self._estimator = posterior, question, estimator
        self._overlap = support.overlap(posterior, question, outcome_range)
        self._totals = draw_totals(posterior, question.ledger, estimator, executor)
        self._at_random = point_totals(
            posterior, question.ledger, Influence.of(posterior).at_random
        )
        self.idata = value_draws(posterior, question, estimator, self._totals)
        self._draws = self.idata["posterior"].to_dataset()

    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return a row for each policy, the status quo included.

        `mean`, `sd`, `lower` and `upper` describe the value. `gain` is its mean less the status
        quo's, with its own interval, and `p_better` the probability that the gain is positive.
        `missing_at_random` is the usual estimate, which takes γ to be 0.

        `unsupported` is the share of a policy's approvals that go to rejected applicants whose
        past chance of approval was under 2%. From 1% on, `flag` says so, and for a bounded
        outcome `worst_case` and `best_case` give the value if they all turn out badly or well.
        """
        draws, label = self._draws, self._question.labelled
        table, gain = intervals(draws["value"], prob), intervals(draws["gain"], prob)
        table[["gain", "gain_lower", "gain_upper"]] = gain[["mean", "lower", "upper"]]
        figures = {
            "p_better": (draws["gain"] > 0).mean(SAMPLE),
            "approval_rate": draws["approval_rate"].mean(SAMPLE),
            "approved_outcome": draws["approved_outcome"].mean(SAMPLE, skipna=False),
            "missing_at_random": label(per_applicant(self._at_random)[0]),
            "unsupported": label(self._overlap.share),
        }
        for name, values in figures.items():
            table[name] = values.to_numpy().ravel()
        flagged = table["unsupported"] >= support.NOTABLE_SHARE
        if flagged.any():
            table["worst_case"] = label(self._overlap.worst).to_numpy().ravel()
            table["best_case"] = label(self._overlap.best).to_numpy().ravel()
            table["flag"] = np.where(flagged, "poor overlap", "")
        return self._named(table)

    def compare(
        self, a: str, b: str = STATUS_QUO, *, prob: float = 0.9
    ) -> pd.Series | pd.DataFrame:
        """Return the paired difference `a` − `b`, as a Series or, with `by`, a row a group.

        `p_better` is the probability that `a` earns more. `expected_loss` is the mean amount
        per applicant that choosing `a` forgoes, counting 0 where `a` is better.
        """
        value = self._draws["value"]
        difference = value.isel(policy=self._position(a), drop=True) - value.isel(
            policy=self._position(b), drop=True
        )
        table = intervals(difference.rename(f"{a} − {b}"), prob)
        table["p_better"] = (difference > 0).mean(SAMPLE).to_numpy()
        table["expected_loss"] = (-difference).clip(min=0).mean(SAMPLE).to_numpy()
        return table.iloc[0] if self._question.by is None else self._named(table)

    def swap_set(self, name: str, *, prob: float = 0.9) -> pd.DataFrame:
        """Return who a policy moves in and out, against the status quo.

        Each of the four sets has its `count` of applicants, their `share`, the `mean` of their
        outcome with its interval, and their mean `payoff` if approved.
        """
        question, position = self._question, self._position(name)
        both = np.stack(
            [question.ledger.decisions[position], 1 - question.ledger.decisions[position]]
        )
        ledger = replace(question.ledger, decisions=both)
        sets = Question(
            ["kept in", "swapped out", "swapped in", "kept out"],
            ledger,
            question.by,
            question.groups,
        )

        def by_set(totals: Totals) -> Floats:
            return np.concatenate([totals.kept, totals.added], axis=2)

        sums = by_set(draw_totals(self._posterior, ledger, self._estimator))
        point = point_totals(self._posterior, ledger, Influence.of(self._posterior).at_random)
        counts = by_set(point)[0, ..., COUNT]
        outcome, payoff = (ratio(sums[..., q], sums[..., COUNT]) for q in (OUTCOME, PAYOFF))
        table = intervals(sets.labelled(outcome, self._posterior).rename(policy="set"), prob)
        table.insert(0, "count", counts.T.ravel())
        table.insert(1, "share", (counts / point.weight[0, :, None]).T.ravel())
        table["payoff"] = payoff.mean(axis=0).T.ravel()
        return self._named(table)

    def plot(self, *, var: str = "value", prob: float = 0.9, ax: "Axes | None" = None) -> "Axes":
        """Draw each policy's interval for `var`, one of the variables by policy in `idata`."""
        from bayes_onesided.plots.forest import forest

        outcome = self._posterior.spec.table.outcome_name
        labels = {
            "value": "Payoff per applicant",
            "gain": "Gain per applicant over the status quo",
            "approval_rate": "Share of applicants approved",
            "approved_outcome": f"Mean of {outcome} among those approved",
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
            reference=float(draws.isel(policy=0).mean()) if by is None else None,
            ax=ax,
        )
        return _title_legend(ax, by)

    def _warn(self) -> None:
        """Warn of what is wrong with these policies, as opposed to the fit."""
        if self._estimator == "missing_at_random":
            return
        if names := support.outside_information(self._question, self._totals):
            warn(
                f"The values of {columns.listing(names)} may be biased: among those they would "
                "approve, the weighted past approvals do not stand in for the past rejections. "
                "The policy, payoff or grouping may use something outside the model that drove "
                "approval, such as an old score: add it to the covariates. If a policy uses "
                "the approval column, pass it as a function. See also fit.diagnose()."
            )
        thin = self._overlap.share.max(axis=0) >= 5 * support.NOTABLE_SHARE
        if names := [name for name, bad in zip(self._question.names, thin, strict=True) if bad]:
            warn(
                f"Poor overlap: over 5% of the approvals of {columns.listing(names)} go to "
                "applicants like those the past rule almost never approved, so their outcomes "
                "are extrapolated. See the worst-case bounds in summary()."
            )

    def _position(self, name: str) -> int:
        if str(name) not in self._question.names:
            raise KeyError(f"No policy is named {name!r}. Use one of {self._question.names!r}.")
        return self._question.names.index(str(name))

    def _named(self, table: pd.DataFrame) -> pd.DataFrame:
        by = self._question.by
        return table.rename_axis([by if name == "group" else name for name in table.index.names])

    def _display(self) -> tuple[str, pd.DataFrame]:
        table = self.summary().drop(columns=["sd", "gain_lower", "gain_upper", "approved_outcome"])
        shown = table if "flag" in table else table.drop(columns="unsupported")
        return f"Value per applicant, with 90% intervals ({self._estimator})", shown


class MeanOutcome(Displayed):
    """Draws of the mean outcome among all, approved and rejected applicants. Made by `Fit.mean`.

    Attributes
    ----------
    idata
        An ArviZ DataTree whose `posterior` holds `mean`, by `applicants` (and `group`).
    """

    def __init__(self, values: PolicyValues) -> None:
        self._values = values
        asked = values._question
        question = Question(["all", "approved", "rejected"], asked.ledger, asked.by, asked.groups)

        def means(totals: Totals) -> Floats:
            kept, added = totals.kept[:, :, 1], totals.added[:, :, 1]
            sums = np.stack([kept + added, kept, added], axis=2)
            return ratio(sums[..., OUTCOME], sums[..., COUNT])

        draws = question.labelled(means(values._totals), values._posterior)
        self._at_random = means(values._at_random)[0].T.ravel()
        self.idata = tree(
            posterior=xr.Dataset(
                {
                    "mean": draws.rename(policy="applicants"),
                    "selection_debiased": values.idata["posterior"]["selection_debiased"],
                }
            ),
            sample_stats=values.idata["sample_stats"].to_dataset(),
        )
        self._draws = self.idata["posterior"].to_dataset()

    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return each mean's interval, beside the figure if outcomes were missing at random."""
        table = intervals(self._draws["mean"], prob)
        return self._values._named(table.assign(missing_at_random=self._at_random))

    def plot(self, *, prob: float = 0.9, ax: "Axes | None" = None) -> "Axes":
        """Draw the three intervals."""
        from bayes_onesided.plots.forest import forest

        by = self._values._question.by
        ax = forest(
            self._draws["mean"],
            row="applicants",
            hue=None if by is None else "group",
            xlabel=self._title,
            prob=prob,
            ax=ax,
        )
        return _title_legend(ax, by)

    @property
    def _title(self) -> str:
        return f"Mean of {self._values._posterior.spec.table.outcome_name}"

    def _display(self) -> tuple[str, pd.DataFrame]:
        return f"{self._title}, with 90% intervals", self.summary()


def _title_legend(ax: "Axes", by: object) -> "Axes":
    from bayes_onesided.plots.style import text

    if legend := ax.get_legend():
        legend.set_title(text(by))
    return ax
