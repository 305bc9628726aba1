"""A policy may be a function or a column, and a payoff is read only where a loan is made."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

PAYOFF = {1: "profit_if_repaid", 0: "profit_if_default"}
BOOK = bo.datasets.simulate_book(
    "zones", 2500, test_chance=0.15, take_up=0.8, young=0.2, random_seed=0
)
ROLES = BOOK.roles | {"weights": "w", "test_chance": "chance"}
TABLE = BOOK.data.assign(
    w=np.random.default_rng(0).uniform(0.5, 1.5, 2500),
    chance=np.where(BOOK.data["approved"], np.nan, 0.15),
    new_score=BOOK.data["new_score"] // 10 * 10,
)
POLICIES = {
    "plain": lambda d: d["new_score"] >= 640,
    "looser": lambda d: d["approved"] | (d["new_score"] >= 640),
    "tighter": lambda d: d["approved"] & (d["new_score"] >= 640),
    "two cut-offs": lambda d: d["new_score"] >= np.where(d["approved"], 620, 660),
    "same rate": lambda d: d["new_score"] >= d["new_score"].quantile(1 - d["approved"].mean()),
}
REFERRING = bo.Strategy(
    approve=lambda d: d["bureau_score"] >= 720, refer=lambda d: d["bureau_score"] >= 560
)


class Asked(NamedTuple):
    policy: object
    folder: object
    payoff: object = PAYOFF

    def values(self, fit, **options):
        return fit.evaluate({"p": self.policy}, payoff=self.payoff, **options)


def page(fit, asked):
    path = fit.report(asked.folder / "page.html", values=asked.values(fit), sensitivity=[])
    text = path.read_text().partition("Who is swapped")[0]
    return [float(x) for x in re.findall(r"\d+\.\d+", re.sub("<[^>]+>", " ", text))]


def curve(fit, asked):
    options = {"payoff": asked.payoff, "eligible": asked.policy, "at": [600, 660]}
    return fit.cutoffs("bureau_score", higher_is_better=True, **options).summary()


WITH_POLICY = {
    "evaluate": lambda fit, asked: asked.values(fit).summary(),
    "cutoffs": curve,
    "plan_test": lambda fit, asked: fit.plan_test(
        asked.policy, payoff=asked.payoff, bands="home", volume=5000, budget=20_000
    ).forecast(),
    "diagnose": lambda fit, asked: fit.diagnose(policies=asked.policy, payoff=asked.payoff),
    "report": page,
    "forecast": lambda fit, asked: asked.values(fit).forecast(500, stress=1.5).summary(),
    "baseline": lambda fit, asked: fit.evaluate(
        POLICIES["tighter"], payoff=asked.payoff, baseline=asked.policy
    ).summary(),
    "swap_set": lambda fit, asked: asked.values(fit).swap_set("p").drop(columns="count")[:3],
    "disparity": lambda fit, asked: (
        asked.values(fit, by="home").disparity("p", reference="own").summary()
    ),
    "sensitivity": lambda fit, asked: bo.sensitivity.selection(
        fit, policies=asked.policy, payoff=asked.payoff, grid=[0, 1]
    ).summary(),
}


def assert_same(one, other):
    one, other = (x.select_dtypes("number") if hasattr(x, "columns") else x for x in (one, other))
    assert np.size(one) > 0
    np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-6)


@pytest.fixture(scope="module")
def fit(quick_fit):
    return quick_fit(TABLE, 30, **ROLES)


@pytest.mark.parametrize("call", WITH_POLICY)
def test_the_form_of_a_policy_does_not_matter(call, fit, tmp_path):
    policy = POLICIES["looser"]
    assert_same(*(WITH_POLICY[call](fit, Asked(p, tmp_path)) for p in (policy, policy(TABLE))))


@pytest.mark.parametrize("name", POLICIES)
def test_each_kind_of_policy_has_one_value(name, fit):
    policy, series = POLICIES[name], pd.Series(POLICIES[name](TABLE))
    forms = [policy, series.sample(frac=1, random_state=0), series.tolist(), lambda d: series * 1.0]
    table = fit.evaluate(dict(enumerate(forms)), payoff=PAYOFF).summary()[1:]
    assert table["gain"].iloc[0] != 0
    assert_same(table, table.iloc[[0] * len(forms)])


def test_the_form_of_a_strategy_s_parts_does_not_matter(fit):
    columns = bo.Strategy(approve=REFERRING.approve(TABLE), refer=REFERRING.refer(TABLE).tolist())
    table = fit.evaluate({"functions": REFERRING, "columns": columns}, payoff=PAYOFF).summary()
    assert_same(table[1:2], table[2:])


@pytest.mark.parametrize("call", [call for call in WITH_POLICY if call != "plan_test"])
@pytest.mark.parametrize("filler", [0, np.nan])
def test_a_payoff_is_not_read_where_no_loan_is_made(call, filler, fit, tmp_path):
    loan = (TABLE["approved"] | TABLE["test_cell"]) & (TABLE["booked"] == 1)
    granted = {level: TABLE[name].where(loan, filler) for level, name in PAYOFF.items()}
    asked = Asked(POLICIES["tighter"], tmp_path)
    assert_same(
        WITH_POLICY[call](fit, asked._replace(payoff=granted)), WITH_POLICY[call](fit, asked)
    )
