"""A knock-out rule that was in force in the past, in a learned policy and in the report."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayes_onesided as bo

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

PAYOFF = {1: 0.3, 0: -1.0}
RNG = np.random.default_rng(0)
X, CLEAN = RNG.normal(size=2500), RNG.random(2500) > 0.1
GOOD = RNG.random(2500) < expit(2 + 0.7 * X)
APPROVED = CLEAN & (RNG.random(2500) < expit(X + 0.8 * GOOD))
CELL = CLEAN & ~APPROVED & (RNG.random(2500) < 0.4)
TABLE = pd.DataFrame({"x": X, "clean": CLEAN, "approved": APPROVED, "cell": CELL})


@pytest.fixture(scope="module")
def fit(quick_fit):
    return quick_fit(
        TABLE.assign(good=np.where(APPROVED | CELL, GOOD, np.nan)),
        outcome="good",
        approved="approved",
        covariates=["x", "clean"],
        automatic=~CLEAN,
        test_cell="cell",
        test_chance=0.4 * CLEAN,
    )


@pytest.mark.parametrize("eligible", ["clean", lambda d: d["clean"]])
def test_a_rule_is_learned_among_those_who_pass(fit, eligible):
    approves = fit.learn(payoff=PAYOFF, features=["x"], draws=0, eligible=eligible)(TABLE)
    assert not approves[~CLEAN].any() and approves[CLEAN].mean() > 0.5


@pytest.mark.parametrize("eligible", [APPROVED | (X > 0), lambda d: d["approved"] | d["clean"]])
def test_eligibility_cannot_read_the_past_decision(fit, eligible):
    with pytest.raises(bo.DataError, match="cannot depend on the past decision"):
        fit.learn(payoff=PAYOFF, features=["x"], draws=0, eligible=eligible)


def test_the_report_s_range_for_the_rejected_spans_their_interval(fit, tmp_path):
    values = fit.evaluate(lambda d: d["clean"] & (d["x"] > -1), payoff=PAYOFF)
    page = fit.report(tmp_path / "page.html", values=values, sensitivity=[]).read_text()
    low, high = map(float, re.search(r"anywhere from ([\d.]+)% to ([\d.]+)%", page).groups())
    rejected = 100 * (1 - fit.mean().summary().loc["rejected", ["upper", "lower"]])
    assert low <= rejected.iloc[0] + 0.5 and high >= rejected.iloc[1] - 0.5
