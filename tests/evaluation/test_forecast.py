"""A batch's luck and stress are those of its own applicants, whatever their policy knows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayes_onesided as bo

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

ROLES = {"outcome": "good", "approved": "approved", "covariates": ["x"], "boost": False}
ROLES |= {"priors": bo.Priors(selection=0)}
PAYOFF = {1: "margin", 0: "loss"}
POLICIES = {"safe": lambda d: d["s"] > 0.5, "risky": lambda d: d["s"] < -1}
POLICIES |= {"both": lambda d: (d["s"] > 0.5) | (d["s"] < -1)}


def applicants(rows, seed, shift=0.0, lent=1.0):
    """The score `s` is no covariate, and `chance` is that of going bad."""
    rng = np.random.default_rng(seed)
    x, s = rng.normal(shift, size=rows), rng.normal(size=rows)
    chance, amount = expit(-2 - 0.5 * x - 1.5 * s), lent * rng.uniform(0.5, 1.5, rows)
    table = pd.DataFrame({"x": x, "s": s, "chance": chance, "margin": amount, "loss": -5 * amount})
    approved = rng.random(rows) < expit(1 + 0.5 * x)
    return table.assign(
        approved=approved, good=np.where(approved, rng.random(rows) > chance, np.nan)
    )


BOOK = applicants(20_000, 0)


@pytest.fixture(scope="module")
def fit(quick_fit):
    return quick_fit(BOOK, 50, **ROLES)


@pytest.mark.parametrize(
    "population", [None, applicants(20_000, 1, -0.3, 5)], ids=["book", "other"]
)
def test_luck_and_stress_are_right_for_a_score_outside_the_model(fit, population):
    values = fit.evaluate(POLICIES, payoff=PAYOFF, population=population)
    table = BOOK if population is None else population
    for stress in (0.5, 1, 2):
        batch, chance = values.forecast(200, stress=stress), table["chance"]
        draws, chance = batch.idata["posterior"], stress * chance / (1 - chance + stress * chance)
        for name in ("safe", "risky"):
            offered, long_run = POLICIES[name](table), draws.sel(policy=name)
            mean = (offered * table["margin"] * (1 - 6 * chance)).mean()
            square = (offered * table["margin"] ** 2 * (1 + 24 * chance)).mean()
            for figure, truth in (("bad_loans", (offered * chance).mean()), ("value", mean)):
                error = abs(long_run[figure].mean() - 200 * truth)
                assert error < 3 * long_run[figure].std() + 0.02 * abs(200 * truth)
            luck = (batch.idata["predictions"]["value"] - draws["value"]).sel(policy=name)
            assert luck.std() == pytest.approx(np.sqrt(200 * (square - mean**2)), rel=0.1)
        for figure in (draws["value"], draws["bad_loans"]):
            parts = figure.sel(policy=["safe", "risky"]).sum("policy")
            np.testing.assert_allclose(parts, figure.sel(policy="both"), rtol=1e-4)


def test_a_population_s_referrals_are_forecast_as_the_book_s_are(fit):
    strategy = bo.Strategy(approve=POLICIES["safe"], refer=lambda d: d["s"] > -1, refer_cost=0.5)
    book, same = (
        fit.evaluate(strategy, payoff=PAYOFF, population=p).forecast(200, stress=2).summary()
        for p in (None, BOOK)
    )
    shown = ["sd", "loans", "bad_loans"]
    np.testing.assert_allclose(same[shown], book[shown], rtol=0.06)


def test_accounts_that_end_together_have_the_luck_of_fewer_borrowers(quick_fit):
    borrowers = BOOK[:1500].rename_axis("borrower").reset_index()
    luck = []
    for table in (borrowers, borrowers.loc[borrowers.index.repeat(4)]):
        values = quick_fit(table, 25, **ROLES, cluster="borrower").evaluate({}, payoff=PAYOFF)
        draws = values.forecast(400).idata
        luck.append(float((draws["predictions"]["value"] - draws["posterior"]["value"]).std()))
    assert luck[1] / luck[0] == pytest.approx(2, rel=0.06)
