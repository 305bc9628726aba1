"""The strategy curve: what each cut-off on a score would earn, approve and let through."""

from collections.abc import Hashable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import Floats, ratio
from bayes_onesided._util.checks import Answer, Doubt
from bayes_onesided._util.display import (
    SAMPLE_DIMS,
    data_tree,
)
from bayes_onesided.data.alignment import is_name
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.ledger import Ledger, Totals
from bayes_onesided.evaluation import support
from bayes_onesided.evaluation.bad_counts import with_bad_count
from bayes_onesided.evaluation.extrapolated import who_is_extrapolated
from bayes_onesided.evaluation.hindsight import hindsight_doubts
from bayes_onesided.evaluation.totals import draw_totals, reweighted_book
from bayes_onesided.evaluation.values import never_judged_share, referral_doubts
from bayes_onesided.questions.arguments import Arguments, Groups
from bayes_onesided.questions.ledgers import PAYOFF, PopulationLedger
from bayes_onesided.questions.policies import STATUS_QUO
from bayes_onesided.questions.policy_words import describe_eligibility
from bayes_onesided.questions.population.record import Population
from bayes_onesided.questions.referrals import APPROVE, COST, REFER, actions_of
from bayes_onesided.questions.rounding import format_exactly, roundest_between
from bayes_onesided.questions.scores import CreditScore, read_score

_DEFAULT_CUTOFFS, _MAX_CUTOFFS = 100, 1000


@dataclass(frozen=True, eq=False, kw_only=True)
class CutoffDraws(Answer):
    """Draws of each cut-off's figures on a `score`, for the book or for a `population`.

    `extrapolated` is a sentence that names those whose outcomes are, if any cut-off takes them.
    """

    idata: xr.DataTree
    score: CreditScore
    extrapolated: str
    population: Population | None = None


def variable_name(policy: str, name: str) -> str:
    """Return what a curve's `idata` calls a figure of the status quo or of the baseline."""
    return f"{policy.replace(' ', '_')}_{name}"


def cutoffs(
    influence: InfluenceFunctions,
    arguments: Arguments,
    score: Any,
    *,
    higher_is_better: bool,
    payoff: Any,
    bad: Any,
    at: Sequence[float] | None,
    eligible: Any,
    baseline: Any,
    estimator: str,
) -> CutoffDraws:
    """Compute the strategy curve of `Fit.cutoffs`.

    The cut-offs part the rows into bands. One pass gives each band's totals, and a cut-off's totals
    are the cumulative sum over the bands that it approves.
    """
    if not isinstance(higher_is_better, bool | np.bool_):
        raise TypeError(f"higher_is_better must be True or False; got {higher_is_better!r}.")
    if callable(score):
        raise DataError("The score must be a column, a Series or an array, not a function.")
    posterior, sign = influence.posterior, 1.0 if higher_is_better else -1.0
    book, table = arguments.book, arguments.tables[-1]
    name = score if is_name(score) else getattr(score, "name", None)
    ranking = CreditScore("score" if name is None else name, bool(higher_is_better), book.reader)
    scores = arguments.read(score, partial(read_score, ranking), f"the score {ranking.name!r}")
    allowed = [
        d[None] for d in arguments.decisions(1 if eligible is None else eligible, "eligible")
    ]
    if not allowed[-1].any():
        raise DataError("Nobody is eligible. Give eligible= as true for those who may be approved.")
    if eligible is not None:
        stored = eligible if callable(eligible) else deepcopy(eligible)
        ranking = ranking._replace(
            eligible=stored, eligibility=describe_eligibility(book, allowed[0][0])
        )
    named = arguments.baseline_actions(baseline)
    # If all are eligible, their past approvals are the status quo, which saves a policy's work.
    named = named | {STATUS_QUO: allowed} if eligible is None else {"eligible": allowed} | named

    # Risk rises down the ranking, whichever way the score runs.
    risks = [-sign * values for values in scores]
    limits = (
        _percentile_limits(risks[-1], table.weight)
        if at is None
        else np.unique(-sign * _read_at(at))
    )
    present, band = np.unique(np.searchsorted(limits, np.concatenate(risks)), return_inverse=True)
    policies, bands = [*named.values()], np.split(band, [len(book)])[: len(risks)]
    ledger = arguments.ledger(policies, arguments.payoff(payoff, policies), Groups(bands, []))
    totals = draw_totals(influence, with_bad_count(influence, ledger, bad), estimator)
    reached = np.searchsorted(present, np.arange(len(limits)), side="right")

    def cumulated(by_band: Floats) -> Floats:
        """Add up (draw, band, ...) over the bands that each cut-off approves."""
        return np.insert(by_band.cumsum(axis=1), 0, 0.0, axis=1)[:, reached]

    overall, base = totals.merged(), [policy for policy in named if policy != "eligible"][-1]
    totals = Totals(*(cumulated(total[:, :, :1]) for total in totals))
    by_cutoff = _figures(totals.clipped(), overall.weight)
    policy_totals = {policy: overall.policy(i) for i, policy in enumerate(named)}
    past = policy_totals[STATUS_QUO]
    no_rejects = {name: 0 * x for name, x in past._asdict().items() if name.startswith("rejected")}
    policy_totals[STATUS_QUO] = past._replace(**no_rejects)
    by_policy = {
        policy: _figures(of_policy.clipped(), overall.weight)
        for policy, of_policy in policy_totals.items()
        if policy != "eligible"
    }
    adds, removes, approves = _changes_by_band(ledger, None if base == STATUS_QUO else -1)
    beyond = approves.sum(axis=1, keepdims=True) - cumulated(approves)
    flags = (x[..., None, None] > 0.5 for x in (cumulated(adds), cumulated(removes) + beyond))
    by_cutoff["gain"] = totals.over(policy_totals[base], *flags)[:, :, 0, PAYOFF] / overall.weight

    unsupported_weight, eligible_weight = cumulated(
        np.stack(_unsupported_by_band(influence, ledger, estimator))
    )
    points = -sign * limits + 0.0
    doubts = (
        *arguments.doubts,
        *(
            ()
            if estimator == "missing_at_random"
            else _imbalance_doubts(ranking.name, points, totals)
        ),
        *hindsight_doubts(influence, [str(ranking.name)], scores[:1], "score"),
        *referral_doubts(list(named), never_judged_share(influence, ledger, overall)),
    )
    draws: dict[str, Any] = {
        k: ((*SAMPLE_DIMS, "cutoff"), posterior.by_chain(v)) for k, v in by_cutoff.items()
    }
    for policy, figures in by_policy.items():
        draws |= {
            variable_name(policy, k): (SAMPLE_DIMS, posterior.by_chain(v[:, 0]))
            for k, v in figures.items()
        }
    coords, unsupported = (
        {"cutoff": points},
        np.nan_to_num(ratio(unsupported_weight, eligible_weight)),
    )
    idata = data_tree(
        posterior=xr.Dataset(draws, coords, {"estimator": estimator, "baseline": base}).sortby(
            "cutoff"
        ),
        constant_data=xr.Dataset({"unsupported": ("cutoff", unsupported)}, coords).sortby("cutoff"),
    )
    return CutoffDraws(
        fit=posterior.fingerprint,
        estimator=estimator,
        doubts=doubts,
        idata=idata,
        score=ranking,
        extrapolated=who_is_extrapolated(influence) if unsupported.max() > 0 else "",
        population=arguments.population,
    )


def _changes_by_band(ledger: Ledger, baseline: int | None) -> Floats:
    """Count the rows that eligibility adds to a baseline, that it removes, and that it approves.

    Each count is (side, band). A referral may end either way, and None is the status quo.
    """
    counts = np.zeros((3, 2, ledger.groups))
    for rows in (ledger, *([ledger.new] if isinstance(ledger, PopulationLedger) else [])):
        actions = actions_of(rows)
        approved = np.array([[1], [0]]) if baseline is None else actions[baseline, APPROVE]
        referred = baseline is not None and actions[baseline, REFER:COST].any()
        eligible = actions[0, APPROVE]
        for count, marked in zip(
            counts, (eligible > approved, eligible < approved, approved > 0), strict=True
        ):
            marked = np.broadcast_to(marked | referred, eligible.shape)
            count += [np.bincount(rows.group, side, ledger.groups) for side in marked]
    return counts


def _unsupported_by_band(
    influence: InfluenceFunctions, ledger: Ledger, estimator: str
) -> tuple[Floats, Floats]:
    """Return each band's weight of eligible applicants without support, and of all eligible."""
    rows = reweighted_book(influence.draws(estimator), ledger)[0].rows
    weight = rows.weight * np.where(rows.approved, *ledger.decisions[0])
    unsupported = weight * support.unsupported_rows(influence)
    return np.bincount(ledger.group, unsupported, ledger.groups), np.bincount(
        ledger.group, weight, ledger.groups
    )


def _read_at(at: Sequence[float]) -> Floats:
    points = np.asarray(at, dtype=float).ravel()
    if not 0 < len(points) <= _MAX_CUTOFFS or not np.isfinite(points).all():
        raise ValueError(f"at must hold from 1 to {_MAX_CUTOFFS:,} finite cut-offs.")
    return points


def _percentile_limits(risk: Floats, weight: Floats) -> Floats:
    """Return a round number near each percentile. The last approves everybody."""
    distinct, position = np.unique(risk, return_inverse=True)
    if len(distinct) <= _DEFAULT_CUTOFFS:
        return distinct
    share = np.bincount(position, weight).cumsum() / weight.sum()
    windows = (np.arange(1, _DEFAULT_CUTOFFS)[:, None] + [-0.3, 0.3]) / _DEFAULT_CUTOFFS
    low, high = np.searchsorted(share, windows).T
    above = np.append(distinct, distinct[-1] + (distinct[-1] - distinct[0]) / _DEFAULT_CUTOFFS)
    ends = zip(above[np.append(low, -2)], above[np.append(high + 1, -1)], strict=True)
    return np.unique([roundest_between(float(start), float(end)) for start, end in ends])


def _figures(totals: Totals, weight: Floats) -> dict[str, Floats]:
    count, _, payoff, bad = np.moveaxis((totals.approved + totals.rejected)[:, :, 0], -1, 0)
    return {
        "value": payoff / weight,
        "approval_rate": (totals.approved_offers + totals.rejected_offers)[:, :, 0, 0] / weight,
        "bad_rate": np.clip(ratio(bad, count), 0, 1),
    }


def _imbalance_doubts(score: Hashable, points: Floats, totals: Totals) -> Iterator[Doubt]:
    as_policies = Totals(*(total.swapaxes(1, 2) for total in totals))
    if biased := support.outside_information(
        [format_exactly(p) for p in points.tolist()], as_policies
    ):
        yield Doubt(
            f"The strategy curve may be biased: at {len(biased):,} cut-offs, from {biased[0]} to "
            f"{biased[-1]}, the weighted past approvals do not stand in for the past rejections. "
            f"If {score!r} or the payoff drove approval, it must be among the covariates; if it "
            "is, overlap may be poor. See also fit.diagnose()."
        )
