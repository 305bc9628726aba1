"""From a fit's draws to a plan for the next test cell."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.arrays import Floats, ratio
from bayes_onesided._util.checks import Answer, Doubt, require_positive
from bayes_onesided._util.display import SAMPLE_DIMS, data_tree
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.ledger import Ledger
from bayes_onesided.evaluation.hindsight import hindsight_doubts
from bayes_onesided.evaluation.totals import draw_totals, per_applicant, reweighted_book
from bayes_onesided.prediction.unseen import UnseenLaw
from bayes_onesided.questions.arguments import Arguments, Groups
from bayes_onesided.questions.ledgers import PAYOFF, with_policies
from bayes_onesided.questions.policy_words import baseline_phrase
from bayes_onesided.questions.question import Question
from bayes_onesided.questions.referrals import APPROVE, actions_of, approve_everyone
from bayes_onesided.scorecards.planning.bands import Bands
from bayes_onesided.scorecards.planning.design import LotteryDesign, value_of_information

_MIN_OFFER_COST = 0.01  # This floor, in SDs of an offer's payoff, keeps any band from being free.


@dataclass(frozen=True, eq=False)
class PlanRequest:
    """The arguments of `Fit.plan_test`, checked.

    The test runs on `volume` applications, and the decision that follows holds for `horizon`
    applications. `eligible` says how far each row may enter the lottery.
    """

    question: Question
    bands: Bands
    volume: float
    budget: float | None
    horizon: float
    eligible: Floats

    @classmethod
    def read(
        cls,
        arguments: Arguments,
        policy: Any,
        baseline: Any,
        payoff: Any,
        bands: Any,
        eligible: Any,
        volume: Any,
        budget: Any,
        horizon: Any,
    ) -> "PlanRequest":
        volume = require_positive(volume, "volume", "a number of applications")
        horizon = (
            volume
            if horizon is None
            else require_positive(horizon, "horizon", "a number of applications")
        )
        budget = None if budget is None else require_positive(budget, "budget", "an expected loss")
        table, name = arguments.book, policy if isinstance(policy, str) else "policy"
        lottery, group, labels = Bands.read(bands, eligible, table, arguments.doubts)
        allowed = lottery.book_eligible.repeat(table.repeats)
        baseline_name, baseline_actions = list(arguments.baseline_actions(baseline).items())[-1]
        policies = [baseline_actions, arguments.actions(policy, "policy")]
        amounts = arguments.payoff(payoff, [*policies, [np.stack([allowed, allowed])[None]]])
        ledger = arguments.ledger(policies, amounts, Groups([group], labels))
        question = Question(
            [baseline_name, name], ledger, lottery.name, labels, doubts=(*arguments.doubts,)
        )
        return cls(question, lottery, volume, budget, horizon, allowed)


@dataclass(frozen=True, eq=False, kw_only=True)
class PlanRecord(Answer):
    """The record behind `Plan`.

    `designs` has the loans, cost, SD and worth of deciding now, of waiting with no test, of an even
    test and of the plan. `curve` has the same figures for the best allocation of each budget.
    """

    bands: Bands
    baseline: str
    volume: float
    horizon: float
    designs: pd.DataFrame
    curve: pd.DataFrame
    idata: xr.DataTree


def plan_test(influence: InfluenceFunctions, request: PlanRequest) -> PlanRecord:
    """Return the allocation of a test's budget and its forecast, for `Fit.plan_test`.

    Without a budget, the one whose worth most exceeds its cost is chosen.
    """
    posterior, question = influence.posterior, request.question
    table, policy_ledger = influence.spec.table, question.ledger
    baseline_decisions, policy_decisions = reweighted_book(
        influence.missing_at_random, policy_ledger
    )[1].decisions
    differs = np.abs(policy_decisions[1] - baseline_decisions[1])
    if not (differs * request.eligible)[~table.approved].any():
        raise DataError(
            "The policy approves none of the past rejects who are eligible, beyond those of "
            f"{baseline_phrase(question.baseline)}, so a test would not change its gain. Plan for "
            "a policy that reaches further. Referrals of a kind that underwriters have judged "
            "need no test."
        )
    # Two auxiliary policies split the eligible by whether the gain turns on their outcomes.
    subset_actions = (np.stack([differs, 1 - differs]) * request.eligible)[:, None, None]
    subset_actions = subset_actions * approve_everyone(actions_of(policy_ledger)[0])
    subset_ledger = replace(policy_ledger, decisions=subset_actions[:, APPROVE])
    joint_ledger = with_policies(policy_ledger, lambda actions: np.r_[subset_actions, actions])
    totals = draw_totals(influence, joint_ledger, "debiased")
    overall_totals = totals.merged().clipped()
    gain = np.diff(per_applicant(overall_totals)[:, 0, 2:])[:, 0]
    earned, offers = totals.clipped().rejected[..., :2, PAYOFF], totals.rejected_offers[..., :2, 0]
    payoff = ratio(earned.sum(axis=2), offers.sum(axis=2))
    subset_means = np.nan_to_num(ratio(earned, offers)).swapaxes(1, 2).reshape(len(gain), -1)

    reject_share, payoff_variance = _reject_shares_and_variances(influence, subset_ledger)
    # Growth is measured in seen outcomes. The weights only say what share of applicants have one.
    growth = 1 + request.volume * table.weight[influence.model.rows.seen > 0].mean() / len(table)
    # A band that may make money is charged for the chance that it does not, and earns no credit.
    loss = np.maximum(-np.nan_to_num(payoff), 0).mean(axis=0)
    design = LotteryDesign(
        request.volume * reject_share,
        payoff_variance,
        np.maximum(loss, _MIN_OFFER_COST * np.sqrt(payoff_variance.max(axis=0))),
        _covariance_after_growth(influence, np.c_[gain, subset_means], growth),
        request.volume,
        1 - 1 / growth,
    )

    def design_figures(chances: Floats) -> dict[str, float]:
        variance = design.variance(chances)
        return {
            "loans": float(chances @ design.sizes),
            "cost": design.cost(chances),
            "sd": np.sqrt(variance),
            "worth": request.horizon * value_of_information(gain.mean(), gain.var(), variance),
        }

    curve = pd.DataFrame([design_figures(design.best(budget)) for budget in design.budgets()])
    budget = request.budget or curve["cost"][(curve["worth"] - curve["cost"]).idxmax()]
    chances = design.best(budget)
    designs = {
        "now": {"loans": 0.0, "cost": 0.0, "sd": gain.std(), "worth": 0.0},
        "no test": design_figures(0 * chances),
        "even": design_figures(design.even(budget)),
        "plan": design_figures(chances),
    }
    by_band = {
        "rejects": design.sizes,
        "policy_approves": ratio(design.rejects[0], design.sizes),
        "chance": chances,
        "loans": chances * design.sizes,
        "cost": chances * design.sizes * design.offer_cost,
    }
    coords = {"band": question.groups}
    draws = {
        "gain": (SAMPLE_DIMS, posterior.by_chain(gain)),
        "payoff": ((*SAMPLE_DIMS, "band"), posterior.by_chain(payoff)),
        "test_payoff": (SAMPLE_DIMS, posterior.by_chain(np.nan_to_num(payoff) @ by_band["loans"])),
    }
    return PlanRecord(
        fit=posterior.fingerprint,
        estimator="debiased",
        doubts=(
            *question.doubts,
            *hindsight_doubts(
                influence, question.names[1:], [policy_ledger.decisions[1, 0]], "policy"
            ),
            *_knock_out_doubts(
                table,
                np.maximum(baseline_decisions[1], policy_decisions[1]),
                chances[subset_ledger.group] * request.eligible,
            ),
        ),
        bands=request.bands,
        baseline=question.baseline,
        volume=request.volume,
        horizon=request.horizon,
        designs=pd.DataFrame.from_dict(designs, orient="index").rename_axis("design"),
        curve=curve,
        idata=data_tree(
            posterior=xr.Dataset(draws, coords),
            constant_data=xr.Dataset({k: ("band", v) for k, v in by_band.items()}, coords),
        ),
    )


def _knock_out_doubts(table: Table, approves: Floats, chance: Floats) -> Iterator[Doubt]:
    """Yield a doubt if the lottery reaches rejects left out by the last test and both policies."""
    never_tested = ~table.approved & (table.funnel.test_chance == 0) & table.funnel.cell.any()
    if not approves[never_tested].any() and (offered := never_tested & (chance > 0)).any():
        yield Doubt(
            f"The plan's lottery takes in rejects like {offered.sum():,} whom the last test left "
            "out and the policy declines. If they are knock-outs, pass eligible=."
        )


def _reject_shares_and_variances(
    influence: InfluenceFunctions, ledger: Ledger
) -> tuple[Floats, Floats]:
    """Return the rejects' share of applicants and an offer's payoff variance, as (2, band)."""
    model, slopes = influence.model, ledger.amounts[PAYOFF, 1:]
    rows = model.rows
    if influence.spec.table.levels:
        chances = UnseenLaw(influence).level_chances()[1:]
        variance = (chances * slopes**2).sum(axis=0) - (chances * slopes).sum(axis=0) ** 2
    else:
        variance = slopes[0] ** 2 * model.link.dispersion * model.link.unit**2
    weights = ledger.decisions[:, 1] * rows.weight * (1 - rows.approved)
    size, total = (
        np.stack([np.bincount(ledger.group, weight * values, ledger.groups) for weight in weights])
        for values in (1.0, variance * rows.booking)
    )
    if not total[0].any():
        raise DataError(
            "Among the rejects whom the policy approves, the payoff is the same whatever the "
            "outcome, so a test has nothing to find out."
        )
    offer_variance = np.maximum(np.nan_to_num(ratio(total, size)), 1e-6 * total.sum() / size.sum())
    return size / len(rows), offer_variance


def _covariance_after_growth(influence: InfluenceFunctions, draws: Floats, growth: float) -> Floats:
    """Return the covariance of `draws`, (draw, quantity), once the book has grown with no new test.

    The draws are regressed on γ, with slopes B. The residual variance falls with the size of the
    book, but the part due to γ falls only as far as the book tells of γ:

        Σ = Bᵀ Var(γ under the evidence to the power `growth`) B + Var(residuals) / growth
    """
    selection_now, selection_later = (
        np.reshape(scenario.posterior.draws.selection, (len(draws), -1))
        for scenario in (influence, influence.under(influence.spec.priors, power=growth))
    )
    selection_now, selection_later, draws = (
        x - x.mean(axis=0) for x in (selection_now, selection_later, draws)
    )
    slopes = np.zeros((selection_now.shape[1], draws.shape[1]))
    if np.ptp(selection_now, axis=0).any():
        slopes = np.linalg.lstsq(selection_now, draws)[0]
    due_to_selection, residuals = selection_later @ slopes, draws - selection_now @ slopes
    return (due_to_selection.T @ due_to_selection + residuals.T @ residuals / growth) / len(draws)
