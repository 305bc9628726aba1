"""The strategy curve against one evaluation for each cut-off, and against the hidden outcomes."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo

PAYOFF = {1: 0.5, 0: -1.0}


def fitted(data, **roles):
    model = bo.OneSidedModel(data, **roles)
    return model.fit(method="laplace", draws=100, chains=2, random_seed=1, progressbar=False)


@pytest.fixture(scope="module")
def loans():
    return bo.datasets.simulate("binary", 3000, random_seed=2)


@pytest.fixture(scope="module")
def data(loans):
    rng, table = np.random.default_rng(0), loans.data
    return table.assign(
        score=600 + 50 * (table["a"] + table["z"]),
        risk=-600 - 50 * (table["a"] + table["z"]),
        grade=table["z"].round().clip(-2, 2),
        old=table["approved"] + rng.normal(0, 0.3, len(table)),
        patchy=table["z"].mask(table.index == 7),
        flat=1,
        weight=rng.integers(1, 4, len(table)),
        who=np.arange(len(table)) // 2,
    )


@pytest.fixture(scope="module")
def fit(data, loans):
    return fitted(data, **loans.roles, weights="weight", cluster="who")


@pytest.fixture(scope="module")
def curve(fit):
    return fit.cutoffs("score", higher_is_better=True, payoff=PAYOFF)


def test_each_point_is_the_value_of_that_policy_draw_by_draw(fit, data, curve):
    draws = curve.idata["posterior"].to_dataset().isel(cutoff=[0, 17, 60, -5])
    policies = {str(c): data["score"] >= c for c in draws["cutoff"].values}
    theirs = fit.evaluate(policies, payoff=PAYOFF).idata["posterior"].to_dataset()
    theirs["bad_rate"] = (1 - theirs["approved_outcome"]).clip(0, 1)
    for name in ("value", "gain", "approval_rate", "bad_rate"):
        np.testing.assert_allclose(draws[name], theirs[name][..., 1:], atol=1e-6)
        if name != "gain":
            np.testing.assert_allclose(draws[f"status_quo_{name}"], theirs[name][..., 0], atol=1e-6)


def test_the_points_are_round_and_cover_the_percentiles(curve):
    table = curve.summary()
    assert table["approval_rate"].iloc[0] == pytest.approx(1)
    assert table["approval_rate"].diff().abs().max() < 0.025
    assert table.index.is_monotonic_increasing
    np.testing.assert_array_equal(table.index, np.round(table.index, 1))


def test_a_reversed_score_gives_the_mirror_image(fit, curve):
    mirrored = fit.cutoffs("risk", higher_is_better=False, payoff=PAYOFF).summary()
    np.testing.assert_allclose(
        mirrored.reset_index()[::-1] * np.r_[-1, np.ones(14)], curve.summary().reset_index()
    )


def test_tied_scores_are_approved_at_the_cutoff(fit, data):
    table = fit.cutoffs("grade", higher_is_better=False, payoff=PAYOFF).summary()
    assert table.index.tolist() == [-2, -1, 0, 1, 2]
    expected = [np.average(data["grade"] <= c, weights=data["weight"]) for c in table.index]
    np.testing.assert_allclose(table["approval_rate"], expected, atol=0.004)


def test_chosen_cutoffs_may_approve_nobody_or_the_same_people(fit):
    chosen = fit.cutoffs("grade", higher_is_better=True, payoff=PAYOFF, at=[9, 0.2, 0.7])
    table = chosen.summary()
    assert table.loc[9, ["value", "approval_rate"]].tolist() == [0, 0]
    assert np.isnan(table.loc[9, "bad_rate"])
    pd.testing.assert_series_equal(table.loc[0.2], table.loc[0.7], check_names=False)


def test_bad_may_be_named(fit, curve):
    good = fit.cutoffs("score", higher_is_better=True, payoff=PAYOFF, bad="yes").summary()
    np.testing.assert_allclose(good["bad_rate"], 1 - curve.summary()["bad_rate"], atol=1e-6)
    harmless = fit.cutoffs("score", higher_is_better=True, payoff={1: 1, 0: 0})
    np.testing.assert_allclose(harmless.summary()["bad_rate"], curve.summary()["bad_rate"])


def test_bad_follows_the_outcomes_labels(loans, data):
    repaid = data["y"].map({1: "Good", 0: "Bad"})
    options = {"higher_is_better": True, "at": [-9, 0]}
    fit = fitted(data.assign(y=repaid), **loans.roles, event="bad")
    for bad in ("BAD", 1, None):
        curve = fit.cutoffs("z", payoff={"good": 1, "bad": -1}, bad=bad, **options)
        assert curve.summary()["bad_rate"].iloc[0] == pytest.approx(
            1 - loans.outcomes.mean(), abs=0.04
        )
    three = repaid.mask((repaid == "Bad") & (data.index % 2 == 0), "Late")
    levels = {"Good": 1, "Late": 0.1, "Bad": 0}
    fit = fitted(data.assign(y=three), **loans.roles, family=bo.families.Levels(levels))
    late, lost, either = (
        fit.cutoffs("z", payoff={"good": 1, "late": 0, "bad": -1}, bad=bad, **options).summary()[
            "bad_rate"
        ]
        for bad in ("late", None, ["late", "bad"])
    )
    np.testing.assert_allclose(late + lost, either, atol=1e-6)
    np.testing.assert_allclose(late, lost, atol=0.04)


@pytest.mark.parametrize(("bad", "below"), [(None, 0), (lambda y: y < -1, -1)])
def test_the_bad_rate_of_a_numeric_outcome_counts_the_rejected(bad, below):
    case = bo.datasets.simulate("strong", 8000, random_seed=3)
    points, score = [-9, -1, 0], case.data["z"]
    curve = fitted(case.data, **case.roles).cutoffs("z", higher_is_better=True, at=points, bad=bad)
    truth = [(case.outcomes[score >= c] < below).mean() for c in points]
    np.testing.assert_allclose(curve.summary()["bad_rate"], truth, atol=0.025)
    past = curve.idata["posterior"]["status_quo_bad_rate"].mean().item()
    assert past == pytest.approx((case.data["y"].dropna() < below).mean(), abs=0.003)
    assert truth[0] - past > 0.08


def test_best_is_the_most_valuable_cutoff_that_meets_the_caps(fit, data, curve):
    table, draws = curve.summary(), curve.idata["posterior"]
    assert curve.best().cutoff == table["value"].idxmax()
    best = curve.best(max_approval_rate=0.6, max_bad_rate=0.17, probability=0.95)
    chances = [
        (draws[name] <= cap).mean(("chain", "draw")).values
        for name, cap in (("approval_rate", 0.6), ("bad_rate", 0.17))
    ]
    assert best.cutoff == table["value"][np.minimum(*chances) >= 0.95].idxmax()
    assert best.cutoff > curve.best(max_bad_rate=0.17, probability=0.5).cutoff
    assert best.summary()["p_within_cap"].min() >= 0.95
    np.testing.assert_array_equal(best(data), data["score"] >= best.cutoff)
    again = fit.evaluate({"new": best}, payoff=PAYOFF).summary().loc["new", "mean"]
    assert best.summary().loc["value", "mean"] == pytest.approx(again)
    assert f"score ≥ {best.cutoff:g}" in repr(best)
    assert "NaN" not in repr(best)


def test_a_cap_that_cannot_be_met_says_which_can(fit):
    curve = fit.cutoffs("grade", higher_is_better=True, payoff=PAYOFF)
    with pytest.raises(ValueError, match="No cut-off meets max_bad_rate") as refusal:
        curve.best(max_bad_rate=0.001)
    tightest = float(str(refusal.value).split("meets is ")[1].split(". ")[0])
    assert curve.best(max_bad_rate=tightest).cutoff == 2
    with pytest.raises(ValueError, match="from 0 to 1"):
        curve.best(max_approval_rate=60)


def test_only_a_score_that_drove_approval_from_outside_the_model_warns(fit, recwarn):
    fit.cutoffs("score", higher_is_better=True, payoff=PAYOFF)
    assert not recwarn
    with pytest.warns(bo.ReliabilityWarning, match="If 'old' or the payoff drove approval"):
        fit.cutoffs("old", higher_is_better=True, payoff=PAYOFF)


@pytest.mark.filterwarnings("ignore:The strategy curve may be biased")
def test_poor_overlap_is_marked(loans):
    full = loans.data.assign(y=loans.outcomes).drop(columns="approved")
    strict = bo.datasets.hide_outcomes(
        full, outcome="y", selection=1, effects={"a": 4}, random_seed=0
    )
    curve = fitted(strict.data, **loans.roles).cutoffs(
        "a", higher_is_better=True, payoff={0: 1, 1: 1}
    )
    share = curve.summary()["unsupported"]
    assert share.iloc[0] > 0.05
    assert share.iloc[-1] == 0
    with pytest.warns(bo.ReliabilityWarning, match="Poor overlap"):
        curve.best()
    assert "Poor overlap" in curve.plot(var="gain").get_legend_handles_labels()[1]
    plt.close("all")


@pytest.mark.parametrize(
    ("score", "options", "error", "message"),
    [
        ("y", {}, bo.DataError, "cannot be a score"),
        ("scor", {}, bo.DataError, "Did you mean 'score'"),
        ("patchy", {}, bo.DataError, "empty in 1 row, first at row 7"),
        ("flat", {}, bo.DataError, "constant"),
        (np.arange(10), {}, bo.DataError, "length of the score"),
        ("score", {"eligible": 0}, bo.DataError, "Nobody is eligible"),
        ("score", {"higher_is_better": "no"}, TypeError, "True or False"),
        ("score", {"bad": "late"}, bo.DataError, "does not name levels"),
        ("score", {"at": range(1001)}, ValueError, "1,000"),
    ],
)
def test_bad_input_is_refused(fit, score, options, error, message):
    with pytest.raises(error, match=message):
        fit.cutoffs(score, **{"higher_is_better": True, "payoff": PAYOFF} | options)
