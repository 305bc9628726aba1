"""The values of policies, and the mean outcome, as records of draws and doubts."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.arrays import Floats, ratio
from bayes_onesided._util.checks import Answer, Doubt
from bayes_onesided._util.display import SAMPLE, intervals, tree
from bayes_onesided.data import columns
from bayes_onesided.evaluation import support
from bayes_onesided.evaluation.arguments import extreme_targets
from bayes_onesided.evaluation.groups import small_groups
from bayes_onesided.evaluation.hindsight import hindsight
from bayes_onesided.evaluation.population.record import Population
from bayes_onesided.evaluation.population.totals import (
    each,
    in_book,
    population_of,
    referral_totals,
    totals_of,
    underwriters_of,
)
from bayes_onesided.evaluation.question import (
    COUNT,
    OUTCOME,
    PAYOFF,
    Question,
    approval_rates,
    draw_totals,
    per_applicant,
)
from bayes_onesided.evaluation.referrals import REFER, acting, actions_of, everyone, in_common
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.influence.ledger import Ledger, Totals


@dataclass(frozen=True, eq=False, kw_only=True)
class Values(Answer):
    """A question's `totals`, not yet held in range, and those `at_random`, where γ is 0.

    With a `population`, all of them are for those applicants.
    """

    influence: InfluenceFunctions
    question: Question
    totals: Totals
    at_random: Totals
    overlap: support.Overlap
    idata: xr.DataTree
    population: Population | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Means(Answer):
    """The mean of the `outcome` among all, approved and rejected applicants."""

    outcome: str
    by: Hashable | None
    at_random: Floats
    complete_case: Floats
    idata: xr.DataTree
    population: Population | None = None


def evaluate(
    influence: InfluenceFunctions,
    question: Question,
    estimator: str = "debiased",
    outcome_range: tuple[float, float] | None = None,
) -> Values:
    """Answer a question. The doubts are those about its policies, as opposed to the fit."""
    posterior = influence.posterior
    if outcome_range is not None:
        extremes = extreme_targets(influence.spec.table, outcome_range)
        ledger = each(question.ledger, lambda one: replace(one, extremes=extremes))
        question = replace(question, ledger=ledger)
    raw = draw_totals(influence, question.ledger, estimator)
    totals = raw.held()
    overlap = support.overlap(influence, question.ledger, estimator, per_applicant(totals))
    unknown = unjudged(influence, question.ledger, totals)
    doubts = [] if estimator == "missing_at_random" else [*policy_doubts(question, totals, overlap)]
    doubts += referral_doubts(question.names, unknown)
    overlap = overlap._replace(share=np.maximum(overlap.share, unknown))
    return Values(
        fit=posterior.fingerprint,
        estimator=estimator,
        doubts=(*question.doubts, *doubts),
        influence=influence,
        question=question,
        totals=raw,
        at_random=totals_of(influence.at_random, question.ledger).held(),
        overlap=overlap,
        idata=labelled_draws(influence, question, estimator, totals),
        population=population_of(question.ledger),
    )


def examined(
    influence: InfluenceFunctions,
    question: Question,
    estimator: str,
    outcome_range: tuple[float, float] | None = None,
) -> Values:
    """Answer the user's own question, whose policies and groups may deserve doubts of their own."""
    values = evaluate(influence, question, estimator, outcome_range)
    doubts = (
        *hindsight(influence, question.names, list(question.ledger.decisions[:, 0]), "policy"),
        *small_groups(influence.spec.table, question),
    )
    return replace(values, doubts=(*values.doubts, *doubts))


def labelled_draws(
    influence: InfluenceFunctions, question: Question, estimator: str, totals: Totals
) -> xr.DataTree:
    """Return the draws of each policy's figures, with the γ behind them."""
    posterior, pseudo, value = (
        influence.posterior,
        influence.pseudo_outcome(estimator),
        per_applicant(totals),
    )
    named = {
        "value": value,
        "gain": value - value[..., [question.base]],
        "approval_rate": approval_rates(totals),
        "approved_outcome": ratio(per_applicant(totals, OUTCOME), per_applicant(totals, COUNT)),
    }
    if underwriters_of(question.ledger):
        referred = referral_totals(pseudo, question.ledger, REFER)
        named["referral_rate"] = (referred / totals.weight[..., None]).clip(0, 1)
    draws = xr.Dataset({name: question.labelled(v, posterior) for name, v in named.items()})
    draws["selection_debiased"] = posterior.labelled_selection(pseudo.selection)
    stats = xr.Dataset({"converged": (SAMPLE, posterior.by_chain(pseudo.converged.copy()))})
    draws.attrs = {"estimator": estimator, "baseline": question.baseline}
    return tree(posterior=draws, sample_stats=stats)


def mean(influence: InfluenceFunctions, question: Question, estimator: str) -> Means:
    """Answer `Question.mean`."""
    return means(examined(influence, question, estimator))


def means(values: Values) -> Means:
    """Restate the answer to `Question.mean`."""
    influence, question = values.influence, values.question
    found = mean_draws(influence, question, values.totals.held())
    draws = values.idata["posterior"].dataset[["selection_debiased"]].drop_attrs()
    return Means(
        fit=values.fit,
        estimator=values.estimator,
        doubts=values.doubts,
        outcome=influence.spec.table.outcome_name,
        by=question.by,
        population=values.population,
        at_random=mean_outcomes(values.at_random)[0].T.ravel(),
        complete_case=_seen_means(influence, question.ledger),
        idata=tree(
            posterior=xr.Dataset({"mean": found, **draws}),
            sample_stats=values.idata["sample_stats"].to_dataset(),
        ),
    )


def _seen_means(influence: InfluenceFunctions, ledger: Ledger) -> Floats:
    """Return the plain mean of the outcomes that were seen, in each group of the fitted table."""
    rows, terms = influence.model.rows, influence.model.outcome_terms
    weight, outcome = rows.weight * rows.seen, terms[0] + terms[1:] @ rows.targets
    return ratio(*(np.bincount(ledger.group, weight * x, ledger.groups) for x in (outcome, 1.0)))


def mean_draws(influence: InfluenceFunctions, question: Question, totals: Totals) -> xr.DataArray:
    sides = replace(question, names=["all", "approved", "rejected"])
    return sides.labelled(mean_outcomes(totals), influence.posterior).rename(policy="applicants")


def mean_outcomes(totals: Totals) -> Floats:
    """Return the mean of all, approved and rejected applicants, as (draw, group, 3)."""
    kept, added = totals.kept[:, :, 1], totals.added[:, :, 1]
    sums = np.stack([kept + added, kept, added], axis=2)
    return ratio(sums[..., OUTCOME], sums[..., COUNT])


def with_policies(ledger: Ledger, change: Callable[[Floats], Floats]) -> Ledger:
    """Return a ledger of other policies, given a function of (policy, action, side, row)."""
    return each(ledger, partial(acting, change=change))


def swap_sets(values: Values, position: int, prob: float) -> pd.DataFrame:
    """Describe who one of the policies moves in and out, against the baseline."""
    influence, question = values.influence, values.question
    applicants = (values.population or influence.spec).table.applicants

    def sets(actions: Floats) -> Floats:
        old, new = (in_common(actions[i], everyone(actions[i])) for i in (question.base, position))
        both = in_common(old, new)
        return np.stack([both, old - both, new - both, everyone(old) - old - new + both])

    ledger = with_policies(question.ledger, sets)
    named = replace(question, names=["kept in", "swapped out", "swapped in", "kept out"])
    totals = draw_totals(influence, ledger, values.estimator).held()
    sums, point = totals.kept + totals.added, totals_of(influence.at_random, ledger)
    counts = (point.kept_offers + point.added_offers)[0, ..., 0]
    outcome, payoff = (ratio(sums[..., q], sums[..., COUNT]) for q in (OUTCOME, PAYOFF))
    payoff[..., -1] *= 1 if question.priced else np.nan
    table = intervals(named.labelled(outcome, influence.posterior).rename(policy="set"), prob)
    table.insert(0, "count", counts.T.ravel() * applicants / len(ledger.group))
    table.insert(1, "share", (counts / point.weight[0, :, None]).T.ravel())
    return table.assign(payoff=payoff.mean(axis=0).T.ravel())


def unjudged(influence: InfluenceFunctions, ledger: Ledger, totals: Totals) -> Floats:
    """Return, as (group, policy), the referrals of a kind never judged, over all approvals."""
    offers = (totals.kept_offers + totals.added_offers)[..., 0].mean(axis=0)
    if not (underwriters := underwriters_of(ledger)):
        return 0 * offers
    weight = in_book(influence.at_random, ledger)[0].rows.weight * underwriters.alone
    group = ledger.group * (len(offers) > 1)  # The totals may have merged the ledger's groups.
    referred = (actions_of(ledger)[:, REFER] * underwriters.ruled).sum(axis=1) * weight
    found = np.transpose([np.bincount(group, r, len(offers)) for r in referred])
    return np.nan_to_num(ratio(found, np.maximum(offers, found)))


def referral_doubts(policies: list[str], share: Floats) -> Iterator[Doubt]:
    far = share.max(axis=0) >= support.NOTABLE_SHARE
    if names := [name for name, bad in zip(policies, far, strict=True) if bad]:
        yield Doubt(
            f"Poor overlap: the referrals of {columns.listing(names)} include applicants of a kind "
            "that underwriters almost never judged, so their verdicts and outcomes are "
            "extrapolated. A test cell cannot show whom underwriters would take: refer some of "
            "those applicants at random first.",
            tuple(names),
            mild=True,
        )


def policy_doubts(question: Question, totals: Totals, overlap: support.Overlap) -> Iterator[Doubt]:
    if names := support.outside_information(question.names, totals):
        yield Doubt(
            f"The values of {columns.listing(names)} may be biased: among those they would "
            "approve, the weighted past approvals do not stand in for the past rejections. "
            "The policy, payoff or grouping may use something outside the model that drove "
            "approval, such as an old score: add it to the covariates. If a policy uses "
            "the approval column, pass it as a function. See also fit.diagnose().",
            tuple(names),
        )
    thin = overlap.share.max(axis=0) >= 5 * support.NOTABLE_SHARE
    if names := [name for name, bad in zip(question.names, thin, strict=True) if bad]:
        yield Doubt(
            f"Poor overlap: over 5% of the approvals of {columns.listing(names)} go to "
            "applicants like those the past rule almost never approved, so their outcomes "
            "are extrapolated. See the worst-case bounds in summary().",
            tuple(names),
            mild=True,
        )
