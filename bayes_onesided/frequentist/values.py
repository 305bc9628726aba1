"""Policy values with their influence functions, as a record with its doubts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, ratio
from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.display import format_figure
from bayes_onesided.data import columns
from bayes_onesided.data.table import Table
from bayes_onesided.estimation.ledger import seen_amounts
from bayes_onesided.evaluation import support
from bayes_onesided.frequentist.methods import Estimators, PseudoOutcomeTerms
from bayes_onesided.influence.formulas import augmented_ipw
from bayes_onesided.nuisance.extrapolation import ALMOST_NEVER
from bayes_onesided.questions.ledgers import PAYOFF
from bayes_onesided.questions.question import Question

# Above this standard error of γ, for one unit of the scaled outcome, the shadow counts as weak.
_MAX_SELECTION_SE = 1.0
# An imbalance must pass this many standard errors, so that chance seldom raises a warning.
_MAX_IMBALANCE_SES = 4.0


@dataclass(frozen=True, eq=False, kw_only=True)
class PointValues:
    """One estimator's policy values, with the status quo first.

    `value`, `approval_rate` and `efficiency_bound` have an entry for each policy in `names`.
    `influence` is each cluster's contribution to the error in `value`, as (policy, cluster).
    `pseudo_outcomes` is each row's ψ, and `selection` holds γ's estimate and standard error.
    """

    method: str
    names: list[str]
    value: Floats
    influence: Floats
    approval_rate: Floats
    efficiency_bound: Floats
    pseudo_outcomes: pd.Series
    selection: pd.Series
    doubts: tuple[Doubt, ...] = ()


def point_values(
    table: Table, question: Question, estimators: Estimators, method: str
) -> PointValues:
    """Return each policy's value, the weighted mean of π·ψ, with its influence function.

    The efficiency bound Υ(π) of Theorem 5.2 is estimated as n times the efficient estimator's
    variance.
    """
    terms, bound = estimators.pseudo_outcome_terms(method), np.full(len(question.names), np.nan)
    value, influence = _values_and_influence(table, question, terms)
    if method in ("efficient", "ipw-efficient"):
        efficient_influence = _values_and_influence(
            table, question, estimators.pseudo_outcome_terms("efficient")
        )[1]
        bound = len(table) * standard_error(efficient_influence) ** 2
    root, gamma = terms.root, [0.0, 0.0]
    if root:
        gamma = [
            root.selection,
            standard_error(_cluster_totals(table, root.selection_influence))[0],
        ]
    if_approved, if_rejected = question.ledger.decisions.swapaxes(0, 1)
    psi = table.targets[0] + _rejected_part(table, terms)
    values = PointValues(
        method=method,
        names=question.names,
        value=value,
        influence=influence,
        approval_rate=_weighted_mean(table, np.where(table.approved, if_approved, if_rejected)),
        efficiency_bound=bound,
        pseudo_outcomes=pd.Series(psi, index=table.frame.index, name="score"),
        selection=pd.Series(gamma, ["estimate", "se"], name="selection") / estimators.scale,
    )
    return replace(values, doubts=tuple(_doubts(table, values, if_rejected, estimators, terms)))


def standard_error(influence: Floats) -> Floats:
    """Return √(G·s²), where s² is the sample variance of the G clusters' contributions.

    `influence` is (quantity, cluster), and the result has an entry for each quantity.
    """
    return np.sqrt(influence.shape[1] * influence.var(axis=1, ddof=1))


def _rejected_part(table: Table, terms: PseudoOutcomeTerms) -> Floats:
    """Return the rejected part of the pseudo-outcome, ψ − A·Y = (A/φ − 1)·(A·Y − m)."""
    rejected = 1.0 - table.approved
    return augmented_ipw(rejected, terms.imbalance + rejected, table.targets[0], terms.imputed)


def _values_and_influence(
    table: Table, question: Question, terms: PseudoOutcomeTerms
) -> tuple[Floats, Floats]:
    """Return each policy's value and its influence function, the term for η included."""
    (if_approved, if_rejected), payoff = (
        question.ledger.decisions.swapaxes(0, 1),
        question.ledger.amounts[PAYOFF],
    )
    approved = table.approved.astype(float)
    row_values = if_approved * seen_amounts(payoff, approved, table.targets)
    row_values += if_rejected * seen_amounts(
        payoff, 1 - approved, _rejected_part(table, terms)[None]
    )
    value = _weighted_mean(table, row_values)
    if terms.root:
        row_values += terms.root.nuisance_correction(
            if_rejected * payoff[1] * (table.targets[0] - terms.imputed)
        )
    return value, _cluster_totals(table, row_values - value[:, None])


def _weighted_mean(table: Table, row_values: Floats) -> Floats:
    return row_values @ table.weight / len(table)


def _cluster_totals(table: Table, row_values: Floats) -> Floats:
    """Return each cluster's weighted total over n: (quantity, row) in, (quantity, cluster) out."""
    return np.array([np.bincount(table.cluster, table.weight * row) for row in row_values]) / len(
        table
    )


def _doubts(
    table: Table,
    values: PointValues,
    if_rejected: Floats,
    estimators: Estimators,
    terms: PseudoOutcomeTerms,
) -> Iterator[Doubt]:
    """Yield whatever makes a normal interval misleading."""

    def policy_names(flags: Bools) -> str:
        return columns.listing(
            [name for name, flagged in zip(values.names, flags, strict=True) if flagged]
        )

    rejected = ~table.approved
    no_overlap = rejected & (estimators.approval_probability < ALMOST_NEVER)
    no_overlap_share = ratio(_weighted_mean(table, if_rejected * no_overlap), values.approval_rate)
    if names := policy_names(no_overlap_share >= 5 * support.NOTABLE_SHARE):
        yield Doubt(
            f"Poor overlap: over 5% of the approvals of {names} go to applicants like those "
            "the past rule almost never approved, so the standard errors may be far too small."
        )
    if not (root := terms.root):
        return
    if other_roots := root.other_roots():
        yield Doubt(
            f"The estimating equation has more than one root: γ = "
            f"{format_figure(values.selection['estimate'])}, which is used, and "
            f"{', '.join(format_figure(other / estimators.scale) for other in other_roots)}. "
            "The intervals ignore the others. Use a shadow that moves the outcome in one direction."
        )
    elif values.selection["se"] * estimators.scale > _MAX_SELECTION_SE:
        yield Doubt(
            "The shadow says little about γ (standard error "
            f"{format_figure(values.selection['se'])}), so normal intervals are unreliable. Use "
            "bo.OneSidedModel, whose intervals hold with a weak shadow."
        )
    imbalance = if_rejected * root.imbalance
    limit = _MAX_IMBALANCE_SES * standard_error(
        _cluster_totals(table, imbalance + root.nuisance_correction(if_rejected))
    )
    if names := policy_names(
        np.abs(_weighted_mean(table, imbalance)) > limit + 0.02 * rejected.mean()
    ):
        yield Doubt(
            f"The values of {names} may be biased: among those they would approve, the "
            "weighted past approvals do not stand in for the past rejections. Add whatever "
            "drove approval to the covariates, or allow curves with approval_formula='s(x)'."
        )
