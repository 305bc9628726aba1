"""Answers for other applicants, against the truth and against the book's own answers."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayes_onesided as bo
from bayes_onesided.evaluation.values import evaluate

pytestmark = pytest.mark.filterwarnings("error::bayes_onesided.ReliabilityWarning")

PAYOFF = {1: 0.5, 0: -1.0}
POLICIES = {"rule": lambda d: d["a"] > -1, "nobody": 0, "more": lambda d: d.approved | (d.a > -1)}


@pytest.fixture(scope="module")
def new(applicants):
    return applicants(3000, -0.6, seed=5).drop(columns=["y", "z", "approved", "both"])


@pytest.fixture(scope="module")
def world(applicants):
    return applicants(300_000, -0.6, seed=6)


@pytest.fixture(scope="module")
def values(lender, new):
    return lender.evaluate(POLICIES, payoff=PAYOFF, population=new)


def test_values_and_the_status_quo_match_a_shifted_truth(values, world, new):
    table, gain = values.summary(), world.y.map(PAYOFF)
    for name, policy in {"status quo": lambda d: d.approved, **POLICIES}.items():
        truth = ((policy(world) if callable(policy) else policy) * gain).mean()
        assert abs(table["mean"][name] - truth) <= 3 * table["sd"][name] < 0.08
    assert table["approval_rate"]["status quo"] == pytest.approx(world.approved.mean(), abs=0.03)
    assert table["approval_rate"]["rule"] == pytest.approx((new.a > -1).mean(), abs=0.004)
    assert values.swap_set("rule")["count"].sum() == pytest.approx(len(new))


def test_the_book_as_its_own_population_gives_the_usual_answer(lender, known):
    usual, carried = (lender.mean(by="side", population=p).summary() for p in (None, known))
    assert (abs(carried["mean"] - usual["mean"]) < 0.3 * usual["sd"]).all()
    np.testing.assert_allclose(carried["sd"], usual["sd"], rtol=0.25)


def test_what_only_the_new_applicants_have_is_valued_like_a_function(lender, new, values):
    quarter = np.where(new.index % 2, "third", "fourth")
    answer = lender.evaluate(
        {"rule": (new.a > -1).to_numpy()},
        payoff={1: np.full(len(new), 0.5), 0: -1},
        by=quarter,
        population=new,
    )
    whole = evaluate(lender._influence, answer._record.question.ungrouped())
    expected = values.summary()
    merged = bo.PolicyValues(whole).summary()
    np.testing.assert_allclose(merged["mean"], expected["mean"][:2], atol=0.002)
    by_quarter = answer.summary().loc["rule"]
    assert (abs(by_quarter["mean"] - expected["mean"]["rule"]) < 3 * by_quarter["sd"]).all()


def test_a_curve_with_knock_outs_agrees_with_its_own_policy(lender, new):
    options = {"payoff": PAYOFF, "population": new}
    curve = lender.cutoffs(
        "a", higher_is_better=True, at=[-1, 0], eligible=lambda d: d.side == "north", **options
    )
    best = curve.best()
    assert best(new).equals(((new.a >= best.cutoff) & (new.side == "north")).rename("approve"))
    direct = lender.evaluate(best, **options).summary().loc["policy"]
    row = curve.summary().loc[best.cutoff]
    np.testing.assert_allclose(row[["value", "gain"]], direct[["mean", "gain"]].astype(float))


def test_knock_outs_leave_the_status_quo_alone(lender, known):
    north = known.side == "north"
    curve = lender.cutoffs("both", higher_is_better=True, payoff=PAYOFF, at=[0], eligible=north)
    direct = lender.evaluate(north & (known.both >= 0), payoff=PAYOFF).summary().loc["policy"]
    assert curve.summary()["gain"].item() == pytest.approx(direct["gain"])
    assert "eligible and both ≥" in repr(curve)


def test_drift_is_measured_and_shown(values, known, new):
    edges = [-np.inf, *known.a.quantile(np.arange(1, 10) / 10, interpolation="lower"), np.inf]
    old, now = (pd.cut(t.a, edges).value_counts(normalize=True) for t in (known, new))
    row = values.drift().loc["a"]
    assert row["psi"] == pytest.approx(((now - old) * np.log(now / old)).sum())
    assert row["shift"] == pytest.approx(-0.6, abs=0.07)
    assert "psi" in repr(values)


@pytest.mark.parametrize("sign", [1, -1])
def test_flags_and_point_masses_have_their_own_bands(sign, quick_fit):
    def table(flagged, at_limit, seed):
        rng = np.random.default_rng(seed)
        a, used, lot, fate, judgement = rng.standard_normal(1000), *rng.random((4, 1000))
        approved = judgement < 0.7
        return pd.DataFrame(
            {
                "a": a,
                "flag": sign * (np.arange(1000) < flagged),
                "used": sign * np.where(lot < at_limit, 1.0, used.clip(0.2)),
                "y": np.where(approved, fate < expit(1 + a), np.nan),
            }
        )

    old, new = table(940, 0.95, 0), table(500, 0.5, 1)
    fit = quick_fit(
        old,
        10,
        outcome="y",
        covariates=["flag", "used"],
        shadow=["a"],
        priors=bo.Priors(selection=0),
    )
    psi = fit.mean(population=new).drift()["psi"]
    for column in ("flag", "used"):
        before, after = ((t[column] == sign).value_counts(normalize=True) for t in (old, new))
        assert psi[column] == pytest.approx(((after - before) * np.log(after / before)).sum())


def test_predictions_average_over_an_absent_shadow(lender):
    rows, z = pd.DataFrame({"a": [-1.0, 0.0, 1.0]}), np.random.default_rng(0).normal(size=(9999, 1))
    repays = expit(0.8 + 0.8 * rows.a.to_numpy() + 1.2 * z).mean(axis=0)
    good, bad = expit(0.9 + 0.7 * rows.a), expit(-0.3 + 0.7 * rows.a)
    approval = repays * good + (1 - repays) * bad
    for given, truth in {"all": repays, "rejected": repays * (1 - good) / (1 - approval)}.items():
        answer = lender.predict(rows, given=given).summary()
        assert (abs(answer["mean"] - truth) < 3 * answer["sd"]).all() and answer["sd"].max() < 0.07
        np.testing.assert_allclose(answer["approval_probability"], approval, atol=0.03)


def test_doubts_and_refusals(lender, known, new):
    def ask(policy=1, population=new):
        return lender.evaluate(policy, payoff=PAYOFF, population=population)

    with pytest.raises(bo.DataError, match=r"shadow 'z', which policy 'policy' needs"):
        ask(lambda d: d.z > 0)
    with pytest.raises(bo.DataError, match="population has no column 'a'"):
        ask(population=new.drop(columns="a"))
    with pytest.raises(bo.DataError, match="that of the fitted table"):
        ask(known.a > 0)
    with pytest.raises(bo.DataError, match="no rows"):
        ask(population=new[:0])
    with pytest.raises(bo.ReliabilityWarning, match="Only the new applicants have policy"):
        ask(new.index % 2)
    with pytest.raises(bo.ReliabilityWarning, match="outside the fitted range of 'a'"):
        ask(population=new.assign(a=3 * new.a))
    with pytest.warns(bo.ReliabilityWarning, match="outside the fitted range of 'a' in 1 row"):
        lender.predict(pd.DataFrame({"a": [0, 50]}))
