"""From a fit's draws to a plan for the next test cell."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.arrays import Floats, ratio
from bayes_onesided._util.checks import Answer, Doubt, positive
from bayes_onesided._util.display import SAMPLE, tree
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.arguments import Arguments, Groups
from bayes_onesided.evaluation.hindsight import hindsight
from bayes_onesided.evaluation.population.totals import in_book
from bayes_onesided.evaluation.question import PAYOFF, Question, draw_totals, per_applicant, versus
from bayes_onesided.evaluation.referrals import APPROVE, actions_of, everyone
from bayes_onesided.evaluation.support import unsupported_share
from bayes_onesided.evaluation.unseen import Unseen
from bayes_onesided.evaluation.values import with_policies
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.influence.ledger import Ledger
from bayes_onesided.scorecards.planning.bands import Bands
from bayes_onesided.scorecards.planning.design import Prospect, worth

_LEAST_CHARGE = 0.01  # in SDs of an offer's payoff, so that no band is free


@dataclass(frozen=True, eq=False)
class Request:
    """The user's arguments. Decisions are for `volume` applications, and hold for `horizon`."""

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
    ) -> "Request":
        volume = positive(volume, "volume", "a number of applications")
        horizon = (
            volume if horizon is None else positive(horizon, "horizon", "a number of applications")
        )
        budget = None if budget is None else positive(budget, "budget", "an expected loss")
        table, name = arguments.book, policy if isinstance(policy, str) else "policy"
        lottery, group, labels = Bands.read(bands, eligible, table, arguments.doubts)
        allowed = lottery.allowed.repeat(table.repeats)
        base, old = list(arguments.against(baseline).items())[-1]
        policies = [old, arguments.actions(policy, "policy")]
        amounts = arguments.payoff(payoff, [*policies, [np.stack([allowed, allowed])[None]]])
        ledger = arguments.ledger(policies, amounts, Groups([group], labels))
        question = Question([base, name], ledger, lottery.name, labels, doubts=(*arguments.doubts,))
        return cls(question, lottery, volume, budget, horizon, allowed)


@dataclass(frozen=True, eq=False, kw_only=True)
class Planned(Answer):
    """`designs` has the loans, cost, SD and worth of each way to go on. `curve` is by budget."""

    bands: Bands
    baseline: str
    volume: float
    horizon: float
    designs: pd.DataFrame
    curve: pd.DataFrame
    idata: xr.DataTree


def plan_test(influence: InfluenceFunctions, request: Request) -> Planned:
    """Do the work of `Fit.plan_test`."""
    posterior, question = influence.posterior, request.question
    table, asked = influence.spec.table, question.ledger
    old, new = in_book(influence.at_random, asked)[1].decisions
    differs = np.abs(new[1] - old[1])
    if not (differs * request.eligible)[~table.approved].any():
        raise DataError(
            "The policy approves none of the past rejects who are eligible, beyond those of "
            f"{versus(question.baseline)}, so a test would not change its gain. Plan for a policy "
            "that reaches further. Referrals of a kind that underwriters have judged need no test."
        )
    # Two more policies part the eligible, by whether the gain turns on their outcomes.
    parted = (np.stack([differs, 1 - differs]) * request.eligible)[:, None, None]
    parted = parted * everyone(actions_of(asked)[0])
    ledger = replace(asked, decisions=parted[:, APPROVE])
    both = with_policies(asked, lambda actions: np.r_[parted, actions])
    totals = draw_totals(influence, both, "debiased")
    whole = totals.merged().held()
    gain = np.diff(per_applicant(whole)[:, 0, 2:])[:, 0]
    earned, offers = totals.held().added[..., :2, PAYOFF], totals.added_offers[..., :2, 0]
    payoff = ratio(earned.sum(axis=2), offers.sum(axis=2))
    means = np.nan_to_num(ratio(earned, offers)).swapaxes(1, 2).reshape(len(gain), -1)

    share, noise = _rejects(influence, ledger)
    # The book grows as its known outcomes do. Weights only say how common those are.
    growth = 1 + request.volume * table.weight[influence.model.rows.seen > 0].mean() / len(table)
    # A band that may make money is charged for the chance that it does not, and earns no credit.
    loss = np.maximum(-np.nan_to_num(payoff), 0).mean(axis=0)
    prospect = Prospect(
        request.volume * share,
        noise,
        np.maximum(loss, _LEAST_CHARGE * np.sqrt(noise.max(axis=0))),
        _with_more_rows(influence, np.c_[gain, means], growth),
        request.volume,
        1 - 1 / growth,
    )

    def figures(chances: Floats) -> dict[str, float]:
        variance = prospect.variance(chances)
        return {
            "loans": float(chances @ prospect.sizes),
            "cost": prospect.cost(chances),
            "sd": np.sqrt(variance),
            "worth": request.horizon * worth(gain.mean(), gain.var(), variance),
        }

    curve = pd.DataFrame([figures(prospect.best(budget)) for budget in prospect.budgets()])
    budget = request.budget or curve["cost"][(curve["worth"] - curve["cost"]).idxmax()]
    chances = prospect.best(budget)
    designs = {
        "now": {"loans": 0.0, "cost": 0.0, "sd": gain.std(), "worth": 0.0},
        "no test": figures(0 * chances),
        "even": figures(prospect.even(budget)),
        "plan": figures(chances),
    }
    by_band = {
        "rejects": prospect.sizes,
        "policy_approves": ratio(prospect.rejects[0], prospect.sizes),
        "chance": chances,
        "loans": chances * prospect.sizes,
        "cost": chances * prospect.sizes * prospect.charge,
    }
    coords = {"band": question.groups}
    draws = {
        "gain": (SAMPLE, posterior.by_chain(gain)),
        "payoff": ((*SAMPLE, "band"), posterior.by_chain(payoff)),
        "test_payoff": (SAMPLE, posterior.by_chain(np.nan_to_num(payoff) @ by_band["loans"])),
    }
    return Planned(
        fit=posterior.fingerprint,
        estimator="debiased",
        doubts=(
            *question.doubts,
            *unsupported_share(influence),
            *hindsight(influence, question.names[1:], [asked.decisions[1, 0]], "policy"),
            *_knock_outs(
                table, np.maximum(old[1], new[1]), chances[ledger.group] * request.eligible
            ),
        ),
        bands=request.bands,
        baseline=question.baseline,
        volume=request.volume,
        horizon=request.horizon,
        designs=pd.DataFrame.from_dict(designs, orient="index").rename_axis("design"),
        curve=curve,
        idata=tree(
            posterior=xr.Dataset(draws, coords),
            constant_data=xr.Dataset({k: ("band", v) for k, v in by_band.items()}, coords),
        ),
    )


def _knock_outs(table: Table, approves: Floats, chance: Floats) -> Iterator[Doubt]:
    barred = ~table.approved & (table.course.chance == 0) & table.course.cell.any()
    if not approves[barred].any() and (offered := barred & (chance > 0)).any():
        yield Doubt(
            f"The plan's lottery takes in rejects like {offered.sum():,} whom the last test left "
            "out and the policy declines. If they are knock-outs, pass eligible=."
        )


def _rejects(influence: InfluenceFunctions, ledger: Ledger) -> tuple[Floats, Floats]:
    """Return, as (2, band), the rejects' share of applicants and the variance of an offer."""
    model, slopes = influence.model, ledger.amounts[PAYOFF, 1:]
    rows = model.rows
    if influence.spec.table.levels:
        chances = Unseen(influence).level_chances()[1:]
        variance = (chances * slopes**2).sum(axis=0) - (chances * slopes).sum(axis=0) ** 2
    else:
        variance = slopes[0] ** 2 * model.link.noise * model.link.unit**2
    weights = ledger.decisions[:, 1] * rows.weight * (1 - rows.approved)
    size, total = (
        np.stack([np.bincount(ledger.group, weight * each, ledger.groups) for weight in weights])
        for each in (1.0, variance * rows.booking)
    )
    if not total[0].any():
        raise DataError(
            "Among the rejects whom the policy approves, the payoff is the same whatever the "
            "outcome, so a test has nothing to find out."
        )
    noise = np.maximum(np.nan_to_num(ratio(total, size)), 1e-6 * total.sum() / size.sum())
    return size / len(rows), noise


def _with_more_rows(influence: InfluenceFunctions, draws: Floats, growth: float) -> Floats:
    """Return the draws' covariance once the book has grown by this factor, with no new test.

    Noise falls as the book grows. What is due to γ falls only as far as the book tells of γ.
    """
    before, after = (
        np.reshape(each.posterior.draws.selection, (len(draws), -1))
        for each in (influence, influence.under(influence.spec.priors, power=growth))
    )
    before, after, draws = (x - x.mean(axis=0) for x in (before, after, draws))
    slopes = np.zeros((before.shape[1], draws.shape[1]))
    if np.ptp(before, axis=0).any():
        slopes = np.linalg.lstsq(before, draws)[0]
    kept, left = after @ slopes, draws - before @ slopes
    return (kept.T @ kept + left.T @ left / growth) / len(draws)
