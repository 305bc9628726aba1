"""What comes of referring applicants to the underwriters.

A judged row earns what it did earn, A·payoff. A row that a rule decided earns the guess
μ(x) = p(x)·E[payoff | x, approved by judgement], which is corrected in one of two ways. With J
marking the judged rows, a policy that refers with chance r earns

    Σ r·[J·A·payoff + (1 − J)·μ + J·w·(A·payoff − μ) + (1 − J)·b·(ψ − m)]

Where like rows were judged, w is the number of ruled rows for each of them, and b is 0. Elsewhere
w is 0 and b is p(x): ψ is then what approving the row would bring, as its own loan or a test cell
shows it, and m is the judged rows' guess of that. Every term is an ordinary decision, either on ψ
or on the guesses.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.population.lines import Terms
from bayes_onesided.evaluation.sides import column_ranks
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.influence.ledger import Ledger
from bayes_onesided.regression.links import Link

APPROVE, REFER, COST = range(3)
_MOST_ROWS, _LEAVES = 50_000, 32
_LEAST_JUDGED, _LEAST_SHARE = 20, 0.02  # of a leaf's rows, for their residuals to speak for it


class Underwriters(NamedTuple):
    """How the judged rows speak for those that a rule decided.

    `ruled` marks the latter as (side, row), and `weight` is w for each side. Rows that share a
    `leaf` had like chances of being judged. Ruled rows are `alone` if next to none like them was.
    `chance` is p(x) at the posterior's centre.
    """

    judged: Bools
    ruled: Bools
    leaf: Ints
    weight: Floats
    alone: Bools
    chance: Floats
    terms: Terms
    links: list[Link]
    seed: int

    @classmethod
    def of(cls, influence: InfluenceFunctions, terms: Terms | None) -> "Underwriters":
        """Sort the book's rows. `terms` are those that it shares with another population."""
        model, rows = influence.model, influence.model.rows
        judged, rng = rows.judged > 0, influence.posterior.rng("referrals")
        if not (rows.approval_weight.any() and rows.turned_down.any()):
            raise DataError(
                "A bo.Strategy refers applicants, but the table has no judged approvals and "
                "rejections to show what underwriters would do. Leave out refer=, or see that "
                "automatic= marks only the rows that a rule decided."
            )
        ruled = np.stack([rows.approved > 0, rows.approved == 0]) & ~judged
        leaf = _leaves(influence, ruled[0] + 2 * ruled[1], rng)
        own, *others = (np.bincount(leaf, rows.weight * kind) for kind in (judged, *ruled))
        backed = np.bincount(leaf, judged) >= _LEAST_JUDGED
        backed &= own >= _LEAST_SHARE * np.bincount(leaf, rows.weight)
        return cls(
            judged=judged,
            ruled=ruled,
            leaf=leaf,
            weight=(others / np.where(backed, own, np.inf))[:, leaf] * judged,
            alone=~judged & ~backed[leaf],
            chance=expit(rows.logit),
            terms=terms or Terms(rows.outcome_terms, [], model.precision),
            links=model.links,
            seed=int(rng.integers(2**63)),
        )

    def decisions(self, refer: Floats) -> tuple[Floats, Floats]:
        """Turn referrals into decisions on ψ and on the guesses, as (policy, side, row)."""
        # Judged rows stand in only where the policy refers some of the ruled rows like them.
        used = [[np.bincount(self.leaf, r != 0) > 0 for r in each] for each in refer * self.ruled]
        lent = (refer * self.weight * np.array(used)[..., self.leaf]).sum(axis=1)
        own = (refer * self.ruled).sum(axis=1)
        borrowed = own * self.alone * self.chance
        return (
            np.stack([refer[:, 0] * self.judged + lent + borrowed, borrowed], axis=1),
            np.stack([own - lent - borrowed, -borrowed], axis=1),
        )


def _leaves(influence: InfluenceFunctions, kind: Ints, rng: np.random.Generator) -> Ints:
    """Part the rows by a tree that tells from the covariates who decided them."""
    from sklearn.tree import DecisionTreeClassifier

    table = influence.spec.table
    if not (kind.any() and table.roles.covariates):
        return np.zeros(len(table), dtype=int)
    x, some = column_ranks(table.frame, list(table.roles.covariates)), rng.permutation(len(table))
    some = some[:_MOST_ROWS]
    # A split must gain a log likelihood of about 10, which chance seldom gives.
    tree = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=_LEAVES,
        min_impurity_decrease=15 / len(some),
        random_state=0,
    )
    return tree.fit(x[some], kind[some]).apply(x)


@dataclass(frozen=True, eq=False, kw_only=True)
class Choices(Ledger):
    """A ledger whose policies may also refer. Its `decisions` are those made at once.

    `referrals` is (policy, 2, side, row): the chance of a referral, and that times its cost.
    """

    referrals: Floats | None = None
    underwriters: Underwriters | None = None


def actions_of(ledger: Ledger) -> Floats:
    """Return (policy, action, side, row): `APPROVE`, and any `REFER` and `COST`."""
    if not isinstance(ledger, Choices) or ledger.referrals is None:
        return ledger.decisions[:, None]
    return np.concatenate([ledger.decisions[:, None], ledger.referrals], axis=1)


def acting(ledger: Ledger, change: Callable[[Floats], Floats]) -> Ledger:
    """Return the ledger with other policies, which are worked out from its `actions_of`."""
    actions = change(actions_of(ledger))
    referrals = {"referrals": actions[:, REFER:]} if actions.shape[1] > 1 else {}
    return replace(ledger, decisions=actions[:, APPROVE], **referrals)  # type: ignore[arg-type]


def in_common(one: Floats, other: Floats) -> Floats:
    """Return the actions that approve whom both do. An underwriter gives both the same verdict."""
    both = one * other
    if both.shape[-3] > 1:
        offers = (x[..., :COST, :, :].sum(axis=-3) for x in (one, other))
        both[..., REFER, :, :] = np.multiply(*offers) - both[..., APPROVE, :, :]
        both[..., COST, :, :] = 0.0
    return both


def everyone(like: Floats) -> Floats:
    """Return the actions, as (action, side, row), that approve every applicant at once."""
    return np.broadcast_to(np.eye(len(like))[APPROVE, :, None, None], like.shape)
