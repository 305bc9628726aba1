"""From a fit's draws to a plan for the next test cell."""

from collections.abc import Hashable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.arrays import Floats, ratio
from bayes_onesided._util.checks import Answer
from bayes_onesided._util.display import SAMPLE, tree
from bayes_onesided.data import columns
from bayes_onesided.data.alignment import as_series, is_name
from bayes_onesided.data.reader import Reader
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.hindsight import hindsight
from bayes_onesided.evaluation.inputs import read_groups, read_payoff, read_policy
from bayes_onesided.evaluation.question import PAYOFF, Question, draw_totals, make_ledger
from bayes_onesided.evaluation.values import in_and_out
from bayes_onesided.influence.estimators import Influence
from bayes_onesided.influence.ledger import Ledger, Totals
from bayes_onesided.scorecards.inferred import level_chances
from bayes_onesided.scorecards.planning.design import Prospect, worth

MOST_BANDS = 50
_LEAST_CHARGE = 0.01  # in SDs of an offer's payoff, so that no band is free


class Bands(NamedTuple):
    """A column of labels. `positions` has each label's band, and `own` the book's labels."""

    name: Hashable
    positions: dict[str | None, int]
    own: pd.Series
    reader: Reader

    def of(self, data: Any) -> tuple[pd.Index, np.ndarray]:
        """Return the index and the bands of a table, or of a column of labels."""
        if data is None or isinstance(data, pd.Series):
            series = self.own if data is None else data
        elif hasattr(data, "columns"):
            series = columns.column(columns.as_frame(data), self.name)
        else:
            series = as_series(data, "the bands", len(self.own))
        codes, labels = self.reader.factorize(series)
        band = np.array([self.positions.get(key, -1) for key in [*labels, None]])[codes]
        cause = "a band that the plan does not have"
        columns.refuse_unknown(series.rename(self.name), band < 0, list(self.positions), cause)
        return series.index, band


@dataclass(frozen=True, eq=False)
class Request:
    """The user's arguments. Decisions are for `volume` applications, and hold for `horizon`."""

    question: Question
    bands: Bands
    volume: float
    budget: float | None
    horizon: float

    @classmethod
    def read(
        cls,
        table: Table,
        policy: Any,
        payoff: Any,
        bands: Any,
        volume: Any,
        budget: Any,
        horizon: Any,
    ) -> "Request":
        volume = _positive(volume, "volume", "a number of applications")
        horizon = (
            volume if horizon is None else _positive(horizon, "horizon", "a number of applications")
        )
        budget = None if budget is None else _positive(budget, "budget", "an expected loss")
        series = table.column(bands, "bands=")
        series = series.rename("band" if series.name is None else series.name)
        group, labels = read_groups(bands if is_name(bands) else series, table, "bands=")
        if len(labels) > MOST_BANDS:
            raise DataError(
                f"Column {series.name!r} has {len(labels)} values, and bands= takes at most "
                f"{MOST_BANDS}. Cut it into fewer, for instance with pd.qcut."
            )
        decisions = read_policy(policy, table, "policy")
        if not decisions[1, ~table.approved].any():
            raise DataError(
                "The policy approves none of the past rejects, so a test among them would not "
                "change its value. Plan for a policy that reaches further than the status quo."
            )
        codes, keys = table.reader.factorize(series)
        first = np.unique(codes, return_index=True)[1]
        positions = {[*keys, None][codes[row]]: int(group[row]) for row in first}
        ledger = make_ledger(table, decisions[None], read_payoff(payoff, table), group)
        name = policy if isinstance(policy, str) else "policy"
        own = series.iloc[table.own_rows].copy()
        question = Question([name], ledger, series.name, labels)
        return cls(
            question, Bands(series.name, positions, own, table.reader), volume, budget, horizon
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Planned(Answer):
    """`designs` has the loans, cost, SD and worth of each way to go on. `curve` is by budget."""

    bands: Bands
    volume: float
    horizon: float
    designs: pd.DataFrame
    curve: pd.DataFrame
    idata: xr.DataTree


def plan_test(influence: Influence, request: Request, executor: Executor | None) -> Planned:
    """Do the work of `Fit.plan_test`."""
    posterior, question = influence.posterior, request.question
    ledger = in_and_out(question.ledger, 0)
    totals = draw_totals(influence, ledger, "debiased", executor)
    whole = Totals(*(part.sum(axis=1, keepdims=True) for part in totals)).held()
    gain = (whole.added[:, 0, 0, PAYOFF] - whole.kept[:, 0, 1, PAYOFF]) / whole.weight[:, 0]
    earned, offers = totals.held().added[..., PAYOFF], totals.added_offers[..., 0]
    payoff = ratio(earned.sum(axis=2), offers.sum(axis=2))
    means = np.nan_to_num(ratio(earned, offers)).swapaxes(1, 2).reshape(len(gain), -1)

    share, noise = _rejects(influence, ledger)
    growth = 1 + request.volume / influence.spec.table.applicants
    # A band that may make money is charged for the chance that it does not, and earns no credit.
    loss = np.maximum(-np.nan_to_num(payoff), 0).mean(axis=0)
    prospect = Prospect(
        request.volume * share,
        noise,
        np.maximum(loss, _LEAST_CHARGE * np.sqrt(noise.max(axis=0))),
        _with_more_rows(influence, np.c_[gain, means], growth),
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
        doubts=(*hindsight(influence, question.names, [ledger.decisions[0, 0]], "policy"),),
        bands=request.bands,
        volume=request.volume,
        horizon=request.horizon,
        designs=pd.DataFrame.from_dict(designs, orient="index").rename_axis("design"),
        curve=curve,
        idata=tree(
            posterior=xr.Dataset(draws, coords),
            constant_data=xr.Dataset({k: ("band", v) for k, v in by_band.items()}, coords),
        ),
    )


def _positive(given: Any, name: str, meaning: str) -> float:
    number = isinstance(given, int | float | np.number) and not isinstance(given, bool)
    if not (number and 0 < given < np.inf):
        raise ValueError(f"{name} must be {meaning} above 0; got {given!r}.")
    return float(given)


def _rejects(influence: Influence, ledger: Ledger) -> tuple[Floats, Floats]:
    """Return, as (2, band), the rejects' share of applicants and the variance of an offer."""
    model, slopes = influence.model, ledger.amounts[PAYOFF, 1:]
    rows, scorer = model.rows, influence.scorer("debiased")
    if influence.spec.table.levels:
        chances = level_chances(scorer)[1:]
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


def _with_more_rows(influence: Influence, draws: Floats, growth: float) -> Floats:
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
