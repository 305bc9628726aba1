"""Policy values with their influence functions, as a record with its doubts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, ratio
from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.display import figure
from bayes_onesided.data import columns
from bayes_onesided.data.table import Table
from bayes_onesided.evaluation import support
from bayes_onesided.evaluation.question import PAYOFF, Question
from bayes_onesided.evidence.formulas import hidden_influence
from bayes_onesided.evidence.regressions import ALMOST_NEVER
from bayes_onesided.frequentist.methods import Estimators, Weighting
from bayes_onesided.influence.ledger import seen_amounts

_WEAK = 1.0  # the standard error of γ, for one step of the outcome
_STANDARD_ERRORS = 4.0


@dataclass(frozen=True, eq=False, kw_only=True)
class PointValues:
    """`influence` is (policy, cluster), and its standard error is that of `value`."""

    method: str
    names: list[str]
    value: Floats
    influence: Floats
    approval_rate: Floats
    efficiency_bound: Floats
    scores: pd.Series
    selection: pd.Series
    doubts: tuple[Doubt, ...] = ()


def point_values(
    table: Table, question: Question, estimators: Estimators, method: str
) -> PointValues:
    weighting, bound = estimators.weighting(method), np.full(len(question.names), np.nan)
    value, influence = _values(table, question, weighting)
    if method in ("efficient", "ipw-efficient"):
        best = _values(table, question, estimators.weighting("efficient"))[1]
        bound = len(table) * standard_error(best) ** 2
    root, gamma = weighting.root, [0.0, 0.0]
    if root:
        gamma = [root.selection, standard_error(_summed(table, root.selection_influence))[0]]
    kept, added = question.ledger.decisions.swapaxes(0, 1)
    psi = table.targets[0] + _hidden(table, weighting)
    found = PointValues(
        method=method,
        names=question.names,
        value=value,
        influence=influence,
        approval_rate=_mean(table, np.where(table.approved, kept, added)),
        efficiency_bound=bound,
        scores=pd.Series(psi, index=table.frame.index, name="score"),
        selection=pd.Series(gamma, ["estimate", "se"], name="selection") / estimators.step,
    )
    return replace(found, doubts=tuple(_doubts(table, found, added, estimators, weighting)))


def standard_error(influence: Floats) -> Floats:
    return np.sqrt(influence.shape[1] * influence.var(axis=1, ddof=1))


def _hidden(table: Table, weighting: Weighting) -> Floats:
    return hidden_influence(weighting.gap, table.targets[0], weighting.imputed)


def _values(table: Table, question: Question, weighting: Weighting) -> tuple[Floats, Floats]:
    """Return each policy's value and its influence function, the term for η included."""
    (kept, added), payoff = (
        question.ledger.decisions.swapaxes(0, 1),
        question.ledger.amounts[PAYOFF],
    )
    approved = table.approved.astype(float)
    rows = kept * seen_amounts(payoff, approved, table.targets)
    rows += added * seen_amounts(payoff, 1 - approved, _hidden(table, weighting)[None])
    value = _mean(table, rows)
    if weighting.root:
        rows += weighting.root.correction(
            added * payoff[1] * (table.targets[0] - weighting.imputed)
        )
    return value, _summed(table, rows - value[:, None])


def _mean(table: Table, rows: Floats) -> Floats:
    return rows @ table.weight / len(table)


def _summed(table: Table, rows: Floats) -> Floats:
    return np.array([np.bincount(table.cluster, table.weight * row) for row in rows]) / len(table)


def _doubts(
    table: Table, found: PointValues, added: Floats, estimators: Estimators, weighting: Weighting
) -> Iterator[Doubt]:
    """Yield whatever makes a normal interval misleading."""

    def named(flags: Bools) -> str:
        return columns.listing([name for name, bad in zip(found.names, flags, strict=True) if bad])

    rejected = ~table.approved
    unknown = rejected & (estimators.chance < ALMOST_NEVER)
    reach = ratio(_mean(table, added * unknown), found.approval_rate)
    if names := named(reach >= 5 * support.NOTABLE_SHARE):
        yield Doubt(
            f"Poor overlap: over 5% of the approvals of {names} go to applicants like those "
            "the past rule almost never approved, so the standard errors may be far too small."
        )
    if not (root := weighting.root):
        return
    if others := root.other_roots():
        yield Doubt(
            f"The estimating equation has more than one root: γ = "
            f"{figure(found.selection['estimate'])}, which is used, and "
            f"{', '.join(figure(other / estimators.step) for other in others)}. The intervals "
            "ignore the others. Use a shadow that moves the outcome in one direction."
        )
    elif found.selection["se"] * estimators.step > _WEAK:
        yield Doubt(
            f"The shadow says little about γ (standard error {figure(found.selection['se'])}), "
            "so normal intervals are unreliable. Use bo.OneSidedModel, whose intervals hold "
            "with a weak shadow."
        )
    balance = added * root.gap
    limit = _STANDARD_ERRORS * standard_error(_summed(table, balance + root.correction(added)))
    if names := named(np.abs(_mean(table, balance)) > limit + 0.02 * rejected.mean()):
        yield Doubt(
            f"The values of {names} may be biased: among those they would approve, the "
            "weighted past approvals do not stand in for the past rejections. Add whatever "
            "drove approval to the covariates, or allow curves with approval_formula='s(x)'."
        )
