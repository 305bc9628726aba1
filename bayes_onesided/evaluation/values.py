"""The values of policies, and the mean outcome, as records of draws and doubts."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import Floats, ratio
from bayes_onesided._util.checks import Answer, Doubt, percent
from bayes_onesided._util.display import SAMPLE_DIMS, data_tree
from bayes_onesided.data import columns
from bayes_onesided.data.table import Table
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.ledger import Ledger, Totals
from bayes_onesided.evaluation import support
from bayes_onesided.evaluation.bad_counts import bad_levels
from bayes_onesided.evaluation.extrapolated import overlap_doubt, who_is_extrapolated
from bayes_onesided.evaluation.groups import small_group_doubts
from bayes_onesided.evaluation.hindsight import hindsight_doubts
from bayes_onesided.evaluation.totals import (
    approval_rates,
    draw_totals,
    gains,
    per_applicant,
    referral_totals,
    reweighted_book,
    totals_of,
)
from bayes_onesided.questions.arguments import extreme_targets
from bayes_onesided.questions.ledgers import (
    COUNT,
    OUTCOME,
    PAYOFF,
    map_ledgers,
    population_of,
    underwriters_of,
)
from bayes_onesided.questions.population.record import Population
from bayes_onesided.questions.question import Question
from bayes_onesided.questions.referrals import REFER, actions_of


@dataclass(frozen=True, eq=False, kw_only=True)
class ValueDraws(Answer):
    """The answer to a question, for the book or for a `population`.

    `totals` are not yet clipped to their range. `at_random` are the totals where γ is 0.
    """

    influence: InfluenceFunctions
    question: Question
    totals: Totals
    at_random: Totals
    overlap: support.Overlap
    idata: xr.DataTree
    population: Population | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class MeanDraws(Answer):
    """The mean of the `outcome` among all, approved and rejected applicants.

    `at_random` has those means where γ is 0, and `complete_case` each group's mean of the outcomes
    that were seen.
    """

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
) -> ValueDraws:
    """Answer a question. The doubts are those about its policies, as opposed to the fit."""
    posterior = influence.posterior
    if outcome_range is not None:
        extremes = extreme_targets(influence.spec.table, outcome_range)
        ledger = map_ledgers(question.ledger, lambda old: replace(old, extremes=extremes))
        question = replace(question, ledger=ledger)
    unclipped = draw_totals(influence, question.ledger, estimator)
    totals = unclipped.clipped()
    overlap = support.overlap(influence, question.ledger, estimator, per_applicant(totals))
    never_judged = never_judged_share(influence, question.ledger, totals)
    doubts = list(referral_doubts(question.names, never_judged))
    if estimator != "missing_at_random":
        extrapolation = _extrapolation_doubts(influence, question, per_applicant(totals), overlap)
        doubts = [
            *_outside_information_doubts(question, totals),
            *_joined([*extrapolation, *doubts]),
        ]
    overlap = overlap._replace(share=np.maximum(overlap.share, never_judged))
    return ValueDraws(
        fit=posterior.fingerprint,
        estimator=estimator,
        doubts=(*question.doubts, *doubts),
        influence=influence,
        question=question,
        totals=unclipped,
        at_random=totals_of(influence.missing_at_random, question.ledger).clipped(),
        overlap=overlap,
        idata=labelled_draws(influence, question, estimator, unclipped),
        population=population_of(question.ledger),
    )


def evaluate_with_checks(
    influence: InfluenceFunctions,
    question: Question,
    estimator: str,
    outcome_range: tuple[float, float] | None = None,
) -> ValueDraws:
    """Answer the user's own question, and also check it for hindsight and for small groups."""
    values = evaluate(influence, question, estimator, outcome_range)
    doubts = (
        *hindsight_doubts(
            influence, question.names, list(question.ledger.decisions[:, 0]), "policy"
        ),
        *small_group_doubts(influence.spec.table, question),
    )
    return replace(values, doubts=(*values.doubts, *doubts))


def labelled_draws(
    influence: InfluenceFunctions, question: Question, estimator: str, unclipped: Totals
) -> xr.DataTree:
    """Return the draws of each policy's figures, with the γ behind them."""
    totals = unclipped.clipped()
    posterior, pseudo, value = (
        influence.posterior,
        influence.draws(estimator),
        per_applicant(totals),
    )
    figures = {
        "value": value,
        "gain": gains(unclipped, question.ledger, question.baseline_position),
        "approval_rate": approval_rates(totals),
        "approved_outcome": ratio(per_applicant(totals, OUTCOME), per_applicant(totals, COUNT)),
    }
    if len(influence.spec.table.levels) == 2:
        figures["bad_rate"] = bad_rate(influence.spec.table, question, figures["approved_outcome"])
    if underwriters_of(question.ledger):
        referred = referral_totals(pseudo, question.ledger, REFER)
        figures["referral_rate"] = (referred / totals.weight[..., None]).clip(0, 1)
    draws = xr.Dataset({name: question.labelled(v, posterior) for name, v in figures.items()})
    draws["selection_debiased"] = posterior.labelled_selection(pseudo.selection)
    stats = xr.Dataset({"converged": (SAMPLE_DIMS, posterior.by_chain(pseudo.converged.copy()))})
    draws.attrs = {"estimator": estimator, "baseline": question.baseline}
    return data_tree(posterior=draws, sample_stats=stats)


def bad_rate(table: Table, question: Question, mean_outcome: Floats) -> Floats:
    """Restate the mean of an outcome with two levels as the share that is at the bad one."""
    is_bad = bad_levels(table, question.ledger.amounts[PAYOFF], None)
    good, bad = np.array(table.level_values)[np.argsort(is_bad)]
    return np.asarray(np.clip((mean_outcome - good) / (bad - good), 0, 1))


def mean(influence: InfluenceFunctions, question: Question, estimator: str) -> MeanDraws:
    """Answer `Question.mean`."""
    values = evaluate_with_checks(influence, question, estimator)
    mean_by_side = labelled_means(influence, question, values.totals.clipped())
    draws = values.idata["posterior"].dataset[["selection_debiased"]].drop_attrs()
    return MeanDraws(
        fit=values.fit,
        estimator=values.estimator,
        doubts=values.doubts,
        outcome=influence.spec.table.outcome_name,
        by=question.by,
        population=values.population,
        at_random=mean_outcomes(values.at_random)[0].T.ravel(),
        complete_case=_complete_case_means(influence, question.ledger),
        idata=data_tree(
            posterior=xr.Dataset({"mean": mean_by_side, **draws}),
            sample_stats=values.idata["sample_stats"].to_dataset(),
        ),
    )


def _complete_case_means(influence: InfluenceFunctions, ledger: Ledger) -> Floats:
    """Return the plain mean of the outcomes that were seen, in each group of the fitted table."""
    rows, terms = influence.model.rows, influence.model.outcome_terms
    weight, outcome = rows.weight * rows.seen, terms[0] + terms[1:] @ rows.targets
    return ratio(*(np.bincount(ledger.group, weight * x, ledger.groups) for x in (outcome, 1.0)))


def labelled_means(
    influence: InfluenceFunctions, question: Question, totals: Totals
) -> xr.DataArray:
    """Return `mean_outcomes` as labelled draws."""
    sides = replace(question, names=["all", "approved", "rejected"])
    return sides.labelled(mean_outcomes(totals), influence.posterior).rename(policy="applicants")


def mean_outcomes(totals: Totals) -> Floats:
    """Return the mean of all, approved and rejected applicants, as (draw, group, 3)."""
    approved_part, rejected_part = totals.approved[:, :, 1], totals.rejected[:, :, 1]
    sums = np.stack([approved_part + rejected_part, approved_part, rejected_part], axis=2)
    return ratio(sums[..., OUTCOME], sums[..., COUNT])


def never_judged_share(influence: InfluenceFunctions, ledger: Ledger, totals: Totals) -> Floats:
    """Return the referrals of a kind almost never judged, as a share of all approvals.

    The result is (group, policy).
    """
    offers = (totals.approved_offers + totals.rejected_offers)[..., 0].mean(axis=0)
    if not (underwriters := underwriters_of(ledger)):
        return 0 * offers
    weight = (
        reweighted_book(influence.missing_at_random, ledger)[0].rows.weight
        * underwriters.never_judged
    )
    group = ledger.group * (len(offers) > 1)  # The totals may have merged the ledger's groups.
    referred = (actions_of(ledger)[:, REFER] * underwriters.ruled).sum(axis=1) * weight
    by_group = np.transpose([np.bincount(group, r, len(offers)) for r in referred])
    return np.nan_to_num(ratio(by_group, np.maximum(offers, by_group)))


def referral_doubts(policies: list[str], share: Floats) -> Iterator[Doubt]:
    flagged = share.max(axis=0) >= support.NOTABLE_SHARE
    if names := [name for name, is_flagged in zip(policies, flagged, strict=True) if is_flagged]:
        yield overlap_doubt(
            f"the referrals of {columns.listing(names)} include applicants of a kind "
            "that underwriters almost never judged, so their verdicts and outcomes are "
            "extrapolated. A test cell cannot show whom underwriters would take: refer some of "
            "those applicants at random first.",
            tuple(names),
        )


def _outside_information_doubts(question: Question, totals: Totals) -> Iterator[Doubt]:
    if names := support.outside_information(question.names, totals):
        yield Doubt(
            f"The values of {columns.listing(names)} may be biased: among those they would "
            "approve, the weighted past approvals do not stand in for the past rejections. "
            "The policy, payoff or grouping may use something outside the model that drove "
            "approval, such as an old score: add it to the covariates. If a policy uses "
            "the approval column, pass it as a function. See also fit.diagnose().",
            tuple(names),
        )


def _extrapolation_doubts(
    influence: InfluenceFunctions, question: Question, values: Floats, overlap: support.Overlap
) -> Iterator[Doubt]:
    """Name the policies with many extrapolated approvals, whose bounds pass their intervals."""
    low, high = np.quantile(values, [0.05, 0.95], axis=0)
    harmless = (low <= overlap.worst) & (overlap.best <= high)
    share = np.where(harmless, 0.0, overlap.share).max(axis=0)
    if not len(flagged := np.flatnonzero(share >= support.WARNING_SHARE)):
        return
    names = [question.names[i] for i in flagged]
    decisions = reweighted_book(influence.missing_at_random, question.ledger)[1].decisions[flagged]
    if_approved, if_rejected = decisions.any(axis=0)
    approved = np.where(influence.model.rows.approved, if_approved, if_rejected)
    how_many = "up to " * bool(np.ptp(overlap.share[:, flagged])) + percent(share.max())
    whose = f"the approvals of {columns.listing(names)}"
    yield overlap_doubt(
        f"the outcomes of {how_many} of {whose}{' in a group' * (len(overlap.share) > 1)} are "
        f"extrapolated. {who_is_extrapolated(influence, approved)} For worst-case bounds, see "
        "the summary of fit.evaluate().",
        tuple(names),
    )


def _joined(doubts: list[Doubt]) -> list[Doubt]:
    """Make one doubt of those about overlap, so that none is lost when one cause warns once."""
    if len(doubts) < 2:
        return doubts
    policies = tuple(dict.fromkeys(name for doubt in doubts for name in doubt.policies))
    return [replace(doubts[0], message=" ".join(d.message for d in doubts), policies=policies)]
