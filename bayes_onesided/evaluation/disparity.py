"""How a policy treats groups of applicants: whom it approves, and whom it wrongly declines."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import expit, ndtri

from bayes_onesided._util.arrays import Floats, gram, linear_predictor, ratio, weighted_sums
from bayes_onesided._util.checks import Answer, Doubt
from bayes_onesided._util.display import SAMPLE_DIMS, data_tree
from bayes_onesided.data import columns
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.ledger import Totals, seen_amounts
from bayes_onesided.evaluation.bad_counts import with_bad_count
from bayes_onesided.evaluation.extrapolated import overlap_doubts
from bayes_onesided.evaluation.totals import approval_rates, draw_totals, totals_of
from bayes_onesided.evaluation.values import ValueDraws
from bayes_onesided.questions.ledgers import COUNT, map_ledgers, with_policies
from bayes_onesided.questions.question import Question
from bayes_onesided.questions.referrals import approve_everyone

_TEST_LEVEL = 0.005  # over all groups together, so that false warnings are rare
_MIN_ROWS = 30  # judged rows in a group, for the statistic to be about normal


@dataclass(frozen=True, eq=False, kw_only=True)
class Disparities(Answer):
    """Draws of how a `policy` treats each group of column `by`, against the `reference` group.

    `at_random` is each group's share of good applicants declined, if γ were 0.
    """

    policy: str
    by: Hashable
    reference: Any
    at_random: Floats
    idata: xr.DataTree


def disparity(values: ValueDraws, position: int, reference: Any, bad: Any) -> Disparities:
    """Compute the record behind `PolicyValues.disparity`, for the policy at `position`."""
    question, influence = values.question, values.influence
    name = question.names[position]
    if question.by is None:
        raise DataError("A disparity compares groups. Name them with fit.evaluate(..., by=...).")
    level = influence.spec.table.reader.level
    keys = [level(label) for label in question.groups]
    if level(reference) not in keys:
        raise DataError(
            f"reference={reference!r} is not a group of {question.by!r}. Use one of "
            f"{columns.listing(question.groups)}."
        )
    base = keys.index(level(reference))
    if bad is None and not (question.all_have_payoff or influence.spec.table.levels):
        raise DataError("Some rejects have no payoff, so say which outcomes are bad with bad=.")
    # Being good does not depend on taking up an offer.
    ledger = with_policies(
        question.ledger,
        lambda a: np.stack([a[position], approve_everyone(a[position]) - a[position]]),
    )
    ledger = map_ledgers(ledger, lambda old: replace(old, loans=False))
    ledger, rows = with_bad_count(influence, ledger, bad), influence.model.rows
    targets = rows.targets if ledger.event is None else np.vstack([rows.targets, ledger.event[0]])
    if not seen_amounts(ledger.amounts[-1], rows.seen, targets).any():
        raise DataError(
            "No known outcome counts as bad, so every applicant would be good. Say which outcomes "
            "are bad with bad=."
        )
    totals = draw_totals(influence, ledger, values.estimator).clipped()
    rate, declined = approval_rates(totals)[..., 0], _good_declined(totals)
    figures = {
        "approval_rate": rate,
        "approval_ratio": ratio(rate, rate[:, [base]]),
        "good_declined": declined,
        "good_declined_difference": declined - declined[:, [base]],
    }
    draws = xr.Dataset(
        {
            key: ((*SAMPLE_DIMS, "group"), influence.posterior.by_chain(v))
            for key, v in figures.items()
        },
        coords={"group": question.groups},
    )
    inherited = (doubt for doubt in values.doubts if name in doubt.policies or not doubt.policies)
    return Disparities(
        fit=values.fit,
        estimator=values.estimator,
        doubts=(
            *inherited,
            *overlap_doubts(influence),
            *_doubt_empty_reference(name, reference, rate[:, base]),
            *_doubt_omitted_groups(influence, question),
        ),
        policy=name,
        by=question.by,
        reference=question.groups[base],
        at_random=_good_declined(totals_of(influence.missing_at_random, ledger).clipped())[0],
        idata=data_tree(posterior=draws),
    )


def _doubt_empty_reference(policy: str, reference: Any, rate: Floats) -> Iterator[Doubt]:
    if not rate.all():
        yield Doubt(
            f"Policy {policy!r} approves nobody in the reference group {reference!r}, so there is "
            "no approval_ratio. Compare the approval rates, or choose another reference=."
        )


def _good_declined(totals: Totals) -> Floats:
    """Return the share of good applicants declined, as (draw, group).

    The totals' two policies are the approvals and the declines, and the last quantity is the bad
    count.
    """
    sums = totals.approved + totals.rejected
    good = np.maximum(sums[..., COUNT] - sums[..., -1], 0)
    return ratio(good[..., 1], good.sum(axis=-1))


def _doubt_omitted_groups(influence: InfluenceFunctions, question: Question) -> Iterator[Doubt]:
    """Test each group's indicator as one more term in the model of judged approvals.

    This is the Lagrange multiplier test with a cluster-robust variance and Bonferroni's correction:

        z = Σ g / √(Σ g²),    g = Σ w·(A − p)·d within a cluster

    d is the indicator less its weighted regression on the outcome's terms.
    """
    rows, ledger = influence.model.rows, question.ledger
    chance, weight, terms = (
        expit(rows.approval_logit),
        rows.weight * rows.judged,
        rows.outcome_terms,
    )
    curvature, residual = weight * chance * (1 - chance), weight * (rows.approved - chance)
    information = gram(terms, curvature)
    inverse = np.linalg.inv(information + 1e-2 * np.eye(len(information)))
    critical_value, flagged = -ndtri(_TEST_LEVEL / 2 / ledger.groups), []
    for group, label in enumerate(question.groups):
        member = ledger.group == group
        orthogonal = member - linear_predictor(
            inverse @ weighted_sums(terms, curvature * member), terms
        )
        explained = curvature @ orthogonal**2 <= 0.01 * (curvature @ member)
        if rows.judged @ member >= _MIN_ROWS and not explained:
            gradients = np.bincount(rows.cluster, residual * orthogonal)
            flagged += [label] * bool(
                abs(gradients.sum()) > critical_value * np.linalg.norm(gradients)
            )
    if flagged:
        yield Doubt(
            f"The groups of {question.by!r} tell about past approval beyond the covariates: "
            f"{columns.listing(flagged)} had other chances than applicants who look alike. Their "
            "rejects' outcomes may be misjudged, and with them the share of good applicants "
            "declined. Refit with that column among the covariates. A policy need not use it."
        )
