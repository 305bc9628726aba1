"""Referrals to the underwriters, restated as ordinary decisions.

A judged row earns what it did earn, A·payoff. A row that a rule decided earns the fitted mean
μ(x) = p(x)·E[payoff | x, approved by judgement], which is corrected in one of two ways. With J
marking the judged rows, a policy that refers with chance r earns

    Σ r·[J·A·payoff + (1 − J)·μ + J·w·(A·payoff − μ) + (1 − J)·b·(ψ − m)]

Where similar rows were judged, w is the number of ruled rows for each of them, and b is 0.
Elsewhere w is 0 and b is p(x): the pseudo-outcome ψ is then what approving the row would bring, as
its own loan or a test cell shows it, and m is the judged rows' fitted mean of that. Every term is
an ordinary decision, either on ψ or on the fitted means.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.memo import memoised
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.ledger import Ledger
from bayes_onesided.questions.sides import column_ranks
from bayes_onesided.questions.terms import SharedTerms
from bayes_onesided.questions.timing import TimingDoubt
from bayes_onesided.regression.links import Link

APPROVE, REFER, COST = range(3)
_MAX_TREE_ROWS, _LEAVES = 50_000, 32
# A leaf needs this many judged rows, and this share, for their weighted residuals to be steady.
_MIN_JUDGED, _MIN_SHARE = 20, 0.02


class Underwriters(NamedTuple):
    """How the judged rows stand in for those that a rule decided.

    `ruled` marks the latter as (side, row), and `weight` is w for each side. Rows that share a
    `leaf` had similar chances of being judged. `never_judged` marks the ruled rows in leaves where
    almost nobody was judged. `chance` is p(x) at the posterior's centre. `terms`, `links` and
    `seed` are for the regressions that give the fitted means. `fixed_stand_ins` take the place of
    `stand_ins`, for a ledger whose policies are only parts of others.
    """

    judged: Bools
    ruled: Bools
    leaf: Ints
    weight: Floats
    never_judged: Bools
    chance: Floats
    terms: SharedTerms
    links: list[Link]
    seed: int
    fixed_stand_ins: Floats | None = None

    @classmethod
    def of(cls, influence: InfluenceFunctions, terms: SharedTerms | None) -> "Underwriters":
        """Group the book's rows into leaves. `terms` are those shared with any population."""
        model, rows = influence.model, influence.model.rows
        judged = rows.judged > 0
        if not (rows.approval_weight.any() and rows.judged_reject.any()):
            raise DataError(
                "A bo.Strategy refers applicants, but the table has no judged approvals and "
                "rejections to show what underwriters would do. Leave out refer= and refer_cost=, "
                "or see that automatic= marks only the rows that a rule decided."
            )
        ruled = np.stack([rows.approved > 0, rows.approved == 0]) & ~judged
        leaf = _decider_leaves(influence)
        judged_weight, *ruled_weights = (
            np.bincount(leaf, rows.weight * kind) for kind in (judged, *ruled)
        )
        enough_judged = np.bincount(leaf, judged) >= _MIN_JUDGED
        enough_judged &= judged_weight >= _MIN_SHARE * np.bincount(leaf, rows.weight)
        return cls(
            judged=judged,
            ruled=ruled,
            leaf=leaf,
            weight=(ruled_weights / np.where(enough_judged, judged_weight, np.inf))[:, leaf]
            * judged,
            never_judged=~judged & ~enough_judged[leaf],
            chance=expit(rows.approval_logit),
            terms=terms or SharedTerms(rows.outcome_terms, [], model.mean_precision),
            links=model.links,
            seed=int(influence.posterior.rng("verdicts").integers(2**63)),
        )

    def stand_ins(self, refer: Floats) -> Floats:
        """Return r·J·w as (policy, row), where the policy refers some ruled rows of the leaf."""
        used = [
            [np.bincount(self.leaf, r != 0) > 0 for r in policy] for policy in refer * self.ruled
        ]
        return np.asarray((refer * self.weight * np.array(used)[..., self.leaf]).sum(axis=1))

    def decisions(self, refer: Floats) -> tuple[Floats, Floats]:
        """Restate referrals as decisions on ψ, and on the fitted means.

        `refer` and both results are (policy, side, row). In the module's formula, `by_judged` is
        r·J·w, `on_ruled` is r·(1 − J), and `by_pseudo_outcome` is r·(1 − J)·b.
        """
        by_judged = self.stand_ins(refer) if self.fixed_stand_ins is None else self.fixed_stand_ins
        on_ruled = (refer * self.ruled).sum(axis=1)
        by_pseudo_outcome = on_ruled * self.never_judged * self.chance
        return (
            np.stack(
                [refer[:, 0] * self.judged + by_judged + by_pseudo_outcome, by_pseudo_outcome],
                axis=1,
            ),
            np.stack([on_ruled - by_judged - by_pseudo_outcome, -by_pseudo_outcome], axis=1),
        )


@memoised
def _decider_leaves(influence: InfluenceFunctions) -> Ints:
    """Return each row's leaf in a tree that predicts who decided it from the covariates."""
    from sklearn.tree import DecisionTreeClassifier

    table, rows, rng = (
        influence.spec.table,
        influence.model.rows,
        influence.posterior.rng("referrals"),
    )
    decider = np.where(rows.judged, 0, np.where(rows.approved, 1, 2))
    if not (decider.any() and table.roles.covariates):
        return np.zeros(len(table), dtype=int)
    x, sample = column_ranks(table.frame, list(table.roles.covariates)), rng.permutation(len(table))
    sample = sample[:_MAX_TREE_ROWS]
    # A split must gain a log likelihood of about 10, which chance seldom gives.
    tree = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=_LEAVES,
        min_impurity_decrease=15 / len(sample),
        random_state=0,
    )
    return tree.fit(x[sample], decider[sample]).apply(x)


@dataclass(frozen=True, eq=False, kw_only=True)
class ReferralLedger(Ledger):
    """A ledger whose policies may also refer. Its `decisions` are those made at once.

    `referrals` is (policy, 2, side, row): the chance of a referral, and that times its cost.
    `timing` is the doubt about a payoff that depends on when loans end.
    """

    referrals: Floats | None = None
    underwriters: Underwriters | None = None
    timing: TimingDoubt | None = None


def actions_of(ledger: Ledger) -> Floats:
    """Return (policy, action, side, row): `APPROVE`, and any `REFER` and `COST`."""
    if not isinstance(ledger, ReferralLedger) or ledger.referrals is None:
        return ledger.decisions[:, None]
    return np.concatenate([ledger.decisions[:, None], ledger.referrals], axis=1)


def with_actions(ledger: Ledger, change: Callable[[Floats], Floats]) -> Ledger:
    """Return the ledger with other policies, which are worked out from its `actions_of`."""
    actions = change(actions_of(ledger))
    referrals = {"referrals": actions[:, REFER:]} if actions.shape[1] > 1 else {}
    return replace(ledger, decisions=actions[:, APPROVE], **referrals)  # type: ignore[arg-type]


def joint_approvals(first: Floats, second: Floats) -> Floats:
    """Return the actions that approve those whom both policies approve.

    An underwriter gives the same verdict under both, and the result has no referral costs.
    """
    both = first * second
    if both.shape[-3] > 1:
        offers = (x[..., :COST, :, :].sum(axis=-3) for x in (first, second))
        both[..., REFER, :, :] = np.multiply(*offers) - both[..., APPROVE, :, :]
        both[..., COST, :, :] = 0.0
    return both


def approve_everyone(like: Floats) -> Floats:
    """Return the actions, as (action, side, row), that approve every applicant at once."""
    return np.broadcast_to(np.eye(len(like))[APPROVE, :, None, None], like.shape)
