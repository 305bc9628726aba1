"""The search for a cut-off and a referral band, against one evaluation for each pair."""

import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo
from tests.questions.test_sql import in_sql

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

PAYOFF = {1: "profit_if_repaid", 0: "profit_if_default"}
KNOCK_OUT = "debt_to_income < 0.5"
FIGURES = ["value", "gain", "approval_rate", "referral_rate", "bad_rate"]


def strategy(approved_from, referred_from, score="bureau_score", eligible="TRUE"):
    approve, refer = (
        bo.Rule(f"{eligible} AND {score} >= {point}") for point in (approved_from, referred_from)
    )
    return bo.Strategy(approve=approve, refer=refer, refer_cost=25)


TODAY = strategy(690, 620)


@pytest.fixture(scope="module")
def book():
    """Its cut-off moved, so judged rows stand in for some that a rule declined."""
    return bo.datasets.simulate_book("zones", 3000, cutoffs=(560, 590, 620), random_seed=0)


@pytest.fixture(scope="module")
def fit(book, quick_fit):
    return quick_fit(book.data, 40, **book.roles, boost=False)


@pytest.fixture(scope="module")
def curve(fit):
    options = {"eligible": bo.Rule(KNOCK_OUT), "refer_cost": 25, "baseline": TODAY}
    return fit.cutoffs("new_score", higher_is_better=True, payoff=PAYOFF, **options)


@pytest.mark.parametrize(
    ("score", "eligible", "baseline", "ahead"),
    [
        ("bureau_score", None, TODAY, False),
        ("new_score", KNOCK_OUT, None, False),
        ("new_score", KNOCK_OUT, TODAY, True),
    ],
)
def test_every_pair_has_the_draws_of_its_strategy(fit, book, score, eligible, baseline, ahead):
    options = {"payoff": PAYOFF, "baseline": baseline}
    options["population"] = book.data.query("income < 50000") if ahead else None
    curve = fit.cutoffs(
        score,
        higher_is_better=True,
        at=[585, 620, 680, 690] if score == "bureau_score" else [520, 680, 690, 700],
        eligible=eligible and bo.Rule(eligible),
        refer_cost=25,
        **options,
    )
    pairs = curve.summary().index
    values = fit.evaluate({p: strategy(*p, score, eligible or "TRUE") for p in pairs}, **options)
    assert len(pairs) == 10
    for name in FIGURES:
        expected = values.idata["posterior"][name][..., -10:]
        np.testing.assert_allclose(
            curve.idata["posterior"][name], expected, 1e-6, 1e-6, err_msg=name
        )
    unsupported = values.summary()["unsupported"][-10:]
    np.testing.assert_allclose(curve.summary()["unsupported"], unsupported, atol=1e-6)
    if score == "new_score":  # This case must reach the stand-ins that do not simply add up.
        assert len(curve._record.ladder.ledger([])[1].nearest)


def test_best_is_the_most_valuable_pair_within_the_limits(curve):
    table, draws, free = curve.summary(), curve.idata["posterior"].dataset, curve.best()
    assert free.binding == () and table["value"].max() == pytest.approx(
        free.summary()["mean"]["value"]
    )
    cap = float(free.summary()["mean"]["bad_rate"]) - 0.005
    best = curve.best(max_bad_rate=cap, min_approval_rate=0.05, max_referral_rate=0.1)
    holds = [
        draws["bad_rate"] <= cap,
        draws["approval_rate"] >= 0.05,
        draws["referral_rate"] <= 0.1,
    ]
    allowed = np.all([x.mean(("chain", "draw")) >= 0.9 for x in holds], axis=0)
    assert (best.cutoff, best.refer_cutoff or best.cutoff) == table["value"][allowed].idxmax()
    stated = {"max_bad_rate": cap, "min_approval_rate": 0.05, "max_referral_rate": 0.1}
    for name in stated:
        without = curve.best(**stated | {name: None}).summary()["mean"]["value"]
        assert (name in best.binding) == (without > best.summary()["mean"]["value"]), name
    assert best.summary().loc["bad_rate", "binds"] and "NaN" not in repr(best)
    assert best.plot().get_legend() and len(curve.plot().axes) == 8


def test_limits_that_cannot_be_met_together_say_how_far_one_must_give(fit, curve):
    with pytest.raises(ValueError, match="together with min_approval_rate") as refusal:
        curve.best(min_approval_rate=0.8, max_bad_rate=0.02)
    tightest = float(str(refusal.value).split("meets is ")[1].split(". ")[0])
    assert curve.best(min_approval_rate=0.8, max_bad_rate=tightest).binding
    with pytest.raises(ValueError, match=r"tightest floor that one meets is 0\.\d"):
        curve.best(min_approval_rate=1)
    with pytest.raises(bo.DataError, match="refer_cost="):
        fit.cutoffs("new_score", higher_is_better=True, payoff=PAYOFF).best(max_referral_rate=0.1)
    with pytest.raises(ValueError, match="from 1 to 100 finite"):
        fit.cutoffs("new_score", higher_is_better=True, payoff=PAYOFF, refer_cost=0, at=range(101))


def test_a_chosen_band_is_one_policy_in_evaluate_in_python_and_in_sql(fit, book, curve):
    best = curve.best(min_approval_rate=0.66, max_bad_rate=0.135)
    assert best.refer_cutoff < best.cutoff
    again = fit.evaluate({"best": best}, payoff=PAYOFF, baseline=TODAY).summary().loc["best"]
    np.testing.assert_allclose(
        again[["mean", *FIGURES[1:]]].astype(float), best.summary()["mean"], 1e-6
    )
    data = book.data[["new_score", "debt_to_income"]]
    score, eligible = data["new_score"], data["debt_to_income"] < 0.5
    steps = [~eligible, score >= best.cutoff, score >= best.refer_cutoff]
    expected = np.select(steps, ["reject", "approve", "refer"], "reject").tolist()
    assert [best.decide(data).tolist(), *in_sql(best, data)] == [expected] * 3
    unscored = pd.DataFrame({"new_score": np.nan, "debt_to_income": [0.9, 0.1]})
    assert in_sql(best, unscored) == [["reject", ""]] * 2
    assert best.decide(unscored[:1]).item() == "reject"
    with pytest.raises(bo.DataError, match="must say yes or no"):
        fit.cutoffs("new_score", higher_is_better=True, payoff=PAYOFF, eligible=best)


def test_a_score_that_is_no_column_is_never_taken_for_one(fit, book):
    risk = -book.data["new_score"]  # It keeps the column's name.
    options = {"higher_is_better": False, "payoff": PAYOFF, "at": [-700, -650, -600]}
    best = fit.cutoffs(risk, **options, refer_cost=25).best()
    again = fit.evaluate({"best": best}, payoff=PAYOFF).summary()["mean"]["best"]
    assert again == pytest.approx(best.summary()["mean"]["value"])
    with pytest.raises(TypeError, match="score is an array"):
        best.to_sql()
    named = fit.cutoffs(risk.rename("risk"), **options, refer_cost=25).best()
    assert in_sql(named, table := risk.to_frame("risk")) == [named.decide(table).tolist()] * 2
    with pytest.raises(TypeError, match="eligible= is a function"):
        fit.cutoffs("income", **options, eligible=lambda d: d["amount"] > 0).best().to_sql()


def test_the_gain_s_lower_bound_allows_for_the_search(fit, curve):
    best, gain = curve.best(), curve.idata["posterior"]["gain"].to_numpy().reshape(80, -1)
    value = curve.idata["posterior"]["value"].to_numpy().reshape(80, -1)
    errors = [g[v.argmax()] - gain[:, v.argmax()].mean() for g, v in zip(gain, value, strict=True)]
    assert best.optimism == pytest.approx(np.mean(errors)) and best.optimism > 0
    plain = curve.summary().loc[(best.cutoff, best.refer_cutoff or best.cutoff), "gain_lower"]
    assert best.summary().loc["gain", "lower"] == pytest.approx(plain - best.optimism)
    alone = fit.cutoffs("new_score", higher_is_better=True, payoff=PAYOFF, at=[650])
    assert alone.best().optimism == pytest.approx(0, abs=1e-9)
