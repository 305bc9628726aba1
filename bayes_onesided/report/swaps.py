"""The figures that a credit committee asks for first: who is approved, swapped, and bad."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, ratio
from bayes_onesided.estimation.ledger import Ledger
from bayes_onesided.evaluation.bad_counts import bad_levels, with_bad_count
from bayes_onesided.evaluation.swap_sets import four_sets
from bayes_onesided.evaluation.totals import approval_rates, draw_totals, reweighted_book
from bayes_onesided.evaluation.values import ValueDraws
from bayes_onesided.questions.ledgers import COUNT, OUTCOME, PAYOFF, map_ledgers, with_policies


@dataclass(frozen=True, eq=False)
class Swaps:
    """Each policy's bad rate, and its swap sets against the baseline, as (draw, policy).

    The swap-in set is approved by the policy alone, and the swap-out set by the baseline alone.
    Shares are of all applicants. `gain_is_observed`, (policy,), is true if the gain turns on no
    outcome of the rejected. `bad_levels` are the levels that count as bad, and `bad` is that level
    if the outcome has only two.
    """

    gain_is_observed: Bools
    bad_levels: list[str]
    bad: str | None
    bad_rate: Floats
    share_in: Floats
    bad_rate_in: Floats
    share_out: Floats
    bad_rate_out: Floats


def swaps(values: ValueDraws, bad: Any = None) -> Swaps:
    """Return each policy's bad rate and swap sets, for a question without groups.

    `bad` is the user's argument.
    """
    influence, ledger = values.influence, values.question.ledger
    table, base, levels = influence.spec.table, [values.question.baseline_position], []
    if table.levels:
        levels = np.array(table.levels)[bad_levels(table, ledger.amounts[PAYOFF], bad)].tolist()

    def with_swap_sets(actions: Floats) -> Floats:
        sets = np.stack([four_sets(actions[base[0]], policy)[1:3] for policy in actions], axis=1)
        return np.concatenate([actions, *sets])

    def counts_only(ledger: Ledger) -> Ledger:
        """Set the outcome's and the payoff's amounts to 0, which costs nothing to add up."""
        amounts = ledger.amounts.copy()
        amounts[[OUTCOME, PAYOFF]] = 0.0
        return replace(ledger, amounts=amounts)

    joint_ledger = with_bad_count(influence, with_policies(ledger, with_swap_sets), bad)
    totals = draw_totals(
        influence, map_ledgers(joint_ledger, counts_only), values.estimator
    ).clipped()
    sums, sums_out, sums_in = np.split((totals.approved + totals.rejected)[:, 0], 3, axis=1)
    _, share_out, share_in = np.split(approval_rates(totals)[:, 0], 3, axis=1)
    reject_decisions = reweighted_book(influence.missing_at_random, ledger)[1].decisions[
        :, 1, ~table.approved
    ]

    def bad_rate(sums: Floats) -> Floats:
        loans = sums[..., COUNT]
        return ratio(sums[..., -1], np.where(loans > 1e-6, loans, 0)).clip(0, 1)

    return Swaps(
        gain_is_observed=(reject_decisions == reject_decisions[base]).all(axis=1),
        bad_levels=levels,
        bad=levels[0] if len(table.levels) == 2 else None,
        bad_rate=bad_rate(sums),
        share_in=share_in,
        bad_rate_in=bad_rate(sums_in),
        share_out=share_out,
        bad_rate_out=bad_rate(sums_out),
    )
