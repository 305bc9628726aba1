"""The figures that a credit committee asks for first: who is approved, swapped, and bad."""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, ratio
from bayes_onesided.evaluation.bad_counts import bad_levels, with_bad
from bayes_onesided.evaluation.question import COUNT, PAYOFF, draw_totals
from bayes_onesided.evaluation.values import Values

_DRAWS = 400


@dataclass(frozen=True, eq=False)
class Swaps:
    """Arrays run over (draw, policy), the status quo first. Shares are of all applicants.

    A policy `tightens` if it approves nobody who was rejected. `bad` is the level that counts as
    bad, or None if the outcome has other than two.
    """

    tightens: Bools
    bad: str | None
    bad_rate: Floats
    share_in: Floats
    bad_rate_in: Floats
    share_out: Floats
    bad_rate_out: Floats


def swaps(values: Values, executor: Executor | None) -> Swaps:
    """Count the bad loans of each policy, for a question without groups."""
    influence, ledger = values.influence.thinned(_DRAWS), values.question.ledger
    table, payoff, bad = influence.spec.table, ledger.amounts[PAYOFF], None
    if len(table.levels) == 2:
        bad = table.levels[bad_levels(table, payoff, None).argmax()]
    found = draw_totals(influence, with_bad(influence, ledger, bad), values.estimator, executor)
    totals = found.held()
    kept, added = totals.kept[:, 0], totals.added[:, 0]
    offers = totals.kept_offers[:, 0, :, 0]

    def bad_rate(sums: Floats) -> Floats:
        loans = sums[..., COUNT]
        return ratio(sums[..., -1], np.where(loans > 1e-6, loans, 0)).clip(0, 1)

    return Swaps(
        tightens=~ledger.decisions[:, 1, ~table.approved].any(axis=1),
        bad=bad,
        bad_rate=bad_rate(kept + added),
        share_in=totals.added_offers[:, 0, :, 0] / totals.weight,
        bad_rate_in=bad_rate(added),
        share_out=(offers[:, :1] - offers) / totals.weight,
        bad_rate_out=bad_rate(kept[:, :1] - kept),
    )
