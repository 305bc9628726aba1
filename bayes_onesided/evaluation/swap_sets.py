"""The swap sets: the applicants whom a policy moves in and out, against the baseline."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import Floats, ratio
from bayes_onesided.evaluation.totals import (
    draw_totals,
    totals_of,
)
from bayes_onesided.evaluation.values import (
    ValueDraws,
    bad_rate,
)
from bayes_onesided.questions.ledgers import (
    COUNT,
    OUTCOME,
    PAYOFF,
    with_policies,
)
from bayes_onesided.questions.referrals import approve_everyone, joint_approvals


class SwapSets(NamedTuple):
    """Draws of each set's mean `outcome`, and figures with one entry for each set and group.

    `applicants` and `share` are of the applicants in the set, and `payoff` is their mean if
    approved. `bad_rate` has draws too, if the outcome has two levels.
    """

    outcome: xr.DataArray
    applicants: Floats
    share: Floats
    payoff: Floats
    bad_rate: xr.DataArray | None


def four_sets(baseline: Floats, policy: Floats) -> Floats:
    """Return the actions that approve those kept in, swapped out, swapped in and kept out."""
    everyone = approve_everyone(policy)
    old, new = (joint_approvals(actions, everyone) for actions in (baseline, policy))
    both = joint_approvals(old, new)
    return np.stack([both, old - both, new - both, everyone - old - new + both])


def swap_sets(values: ValueDraws, position: int) -> SwapSets:
    """Compute the four swap sets of the policy at `position`."""
    influence, question = values.influence, values.question
    applicants = (values.population or influence.spec).table.total_weight

    base = question.baseline_position
    ledger = with_policies(question.ledger, lambda actions: four_sets(*actions[[base, position]]))
    by_set = replace(question, names=["kept in", "swapped out", "swapped in", "kept out"])
    totals = draw_totals(influence, ledger, values.estimator).clipped()
    sums, at_random = (
        totals.approved + totals.rejected,
        totals_of(influence.missing_at_random, ledger),
    )
    counts = (at_random.approved_offers + at_random.rejected_offers)[0, ..., 0]
    outcome = ratio(sums[..., OUTCOME], sums[..., COUNT])
    payoff = ratio(sums[..., PAYOFF], (totals.approved_offers + totals.rejected_offers)[..., 0])
    payoff[..., -1] *= 1 if question.all_have_payoff else np.nan

    def labelled(draws: Floats) -> xr.DataArray:
        return by_set.labelled(draws, influence.posterior).rename(policy="set")

    table = influence.spec.table
    return SwapSets(
        outcome=labelled(outcome),
        bad_rate=labelled(bad_rate(table, question, outcome)) if len(table.levels) == 2 else None,
        applicants=counts.T.ravel() * applicants / len(ledger.group),
        share=(counts / at_random.weight[0, :, None]).T.ravel(),
        payoff=payoff.mean(axis=0).T.ravel(),
    )
