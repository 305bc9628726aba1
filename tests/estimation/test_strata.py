"""A γ for each group: against the truth, separate fits, and a delta-adjusted imputation."""

import re
import warnings

import numpy as np
import pandas as pd
import preliz as pz
import pytest

import bayes_onesided as bo

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

ARMS = ("treated", "control")


@pytest.fixture(scope="module")
def trial():
    return bo.datasets.simulate_trial(2400, random_seed=0)


@pytest.fixture(scope="module")
def fit(trial, quick_fit):
    return quick_fit(trial.data, 150, **trial.roles)


def test_each_arm_gets_its_own_selection_and_the_contrast_loses_its_bias(trial, fit):
    table = fit.selection().summary().xs("posterior", level="source")
    model = fit.idata["posterior"]["selection"].mean(("chain", "draw")).to_series()
    for arm, truth in trial.selection.items():
        assert abs(table.loc[arm, "mean"] - truth) < 3 * table.loc[arm, "sd"] < 0.45
        assert model[arm] == pytest.approx(truth, abs=0.3)
    found = fit.mean(by="arm").compare(" Treated", "control")
    full, seen = (
        y.groupby(trial.data["arm"]).mean() for y in (trial.outcomes, trial.data["improvement"])
    )
    assert found["mean"] == pytest.approx(full["treated"] - full["control"], abs=0.12)
    assert found["complete_case"] == pytest.approx(seen["treated"] - seen["control"])
    assert found["missing_at_random"] > found["upper"]


def test_an_arm_agrees_with_a_fit_of_that_arm_alone(trial, fit, quick_fit):
    roles = {**trial.roles, "selection_by": None, "covariates": ["severity", "age"]}
    alone = quick_fit(trial.data[trial.data["arm"] == "treated"], 150, **roles).mean().summary()
    together = fit.mean(by="arm").summary().xs("treated", level="arm")
    assert together["mean"].tolist() == pytest.approx(alone["mean"].tolist(), abs=0.04)
    assert together["sd"].tolist() == pytest.approx(alone["sd"].tolist(), rel=0.25)


def test_a_shared_selection_is_warned_of_only_where_the_arms_differ(trial, quick_fit):
    alike = bo.datasets.simulate_trial(2400, selection=(0.4, 0.4), random_seed=0)
    for world, expected in ((trial, True), (alike, False)):
        with warnings.catch_warnings(record=True, action="always") as caught:
            quick_fit(world.data, 20, **{**world.roles, "selection_by": None}).mean(by="arm")
        assert any("selection_by='arm'" in str(w.message) for w in caught) == expected


def test_the_grid_agrees_with_imputation_shifted_by_its_deltas(trial, fit):
    grid = bo.sensitivity.selection(fit, contrast=ARMS, grid=[-0.5, 0, 1])
    means, missing = {}, {}
    for arm, rows in trial.data.groupby("arm"):
        x, y = (
            np.c_[np.ones(len(rows)), rows[["severity", "age", "biomarker"]]],
            rows["improvement"],
        )
        coef = np.linalg.lstsq(x[y.notna()], y.dropna())[0]
        means[arm], missing[arm] = y.fillna(pd.Series(x @ coef, y.index)).mean(), y.isna().mean()
    table = grid.summary()
    by_hand = (means["treated"] + missing["treated"] * table["delta_a"]) - (
        means["control"] + missing["control"] * table["delta_b"]
    )
    assert table["mean"].tolist() == pytest.approx(by_hand.tolist(), abs=0.015)
    assert table.loc[(1, -0.5), ["delta_a", "delta_b"]].tolist() == pytest.approx(
        [-0.75, 0.4], abs=0.12
    )
    at = grid.tipping_points().query("what == 'mean' and selection_b == 0")["selection_a"].item()
    assert np.interp(at, [-0.5, 0, 1], table["mean"].xs(0, level=1)) == pytest.approx(0, abs=1e-9)
    assert grid.plot().get_xlabel() == "γ for treated"


def test_groups_have_their_own_priors_and_a_small_one_keeps_its_own(trial, quick_fit, tmp_path):
    data = trial.data.assign(arm=trial.data["arm"].mask(trial.data.index < 20, "pilot"))
    priors = bo.Priors(selection={"Control": 0, "pilot": pz.Normal(1, 0.2)})
    small = quick_fit(data, 50, **trial.roles, priors=priors)
    with pytest.warns(bo.ReliabilityWarning, match="'pilot' has too few"):
        answer = small.mean(by="arm").summary()
    table = small.selection().summary().xs("posterior", level="source")
    assert table.loc["pilot", ["mean", "sd"]].tolist() == pytest.approx([1, 0.2], abs=0.01)
    assert table.loc["control", ["lower", "upper"]].tolist() == [0, 0]
    small.save(tmp_path / "fit.nc")
    loaded = bo.load(tmp_path / "fit.nc")
    assert (loaded.priors, repr(loaded)) == (priors, repr(small))
    pd.testing.assert_frame_equal(loaded.mean(by="arm").summary(), answer)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"priors": bo.Priors(selection={"placebo": 0})}, "'placebo'.*'control'"),
        ({"priors": bo.Priors(selection={"control": 0}), "selection_by": None}, "selection_by="),
        ({"selection_by": "age"}, "from 2 to 20 groups"),
        ({"selection_by": "biomarker"}, "as a shadow and as selection_by"),
    ],
)
def test_what_cannot_work_is_refused_by_name(trial, change, cause):
    with pytest.raises(bo.DataError, match=cause):
        bo.OneSidedModel(trial.data, **{**trial.roles, **change})


def test_groups_work_with_a_real_book_and_every_call(quick_fit, tmp_path):
    book = bo.datasets.simulate_book(n=2400, test_chance=0.1, take_up=0.9, random_seed=0)
    roles = {**book.roles, "covariates": ["bureau_score", "new_score"], "selection_by": "home"}
    fit, payoff = quick_fit(book.data, 30, **roles), {1: 0.15, 0: -0.6}
    truth = book.true_value(book.policies["new score"], payoff=payoff)
    for estimator, population in (("debiased", None), ("eif", None), ("debiased", book.data)):
        values = fit.evaluate(
            book.policies, payoff=payoff, estimator=estimator, population=population
        )
        assert values.summary()["mean"].iloc[1] == pytest.approx(truth, abs=0.015)
    assert fit.predict(book.data.head(50)).summary()["mean"].between(0, 1).all()
    assert fit.inferred_sample()["weight"].sum() == pytest.approx(2400)
    assert fit.learn(payoff=payoff, draws=2, depth=1)(book.data).mean() > 0.3
    assert "prior^0.8" in bo.sensitivity.power_scale(fit, powers=[0.8]).summary()
    page = fit.report(tmp_path / "page.html", values=values).read_text(encoding="utf-8")
    assert "for home “own”" in page


@pytest.mark.parametrize(
    "family", [bo.families.Binned(bins=3), bo.families.Gaussian(varying_scale=True)]
)
def test_other_families_and_weights_take_groups(trial, family, quick_fit):
    data = trial.data.assign(weight=2.0)
    other = quick_fit(data, 20, **trial.roles, family=family, weights="weight")
    drawn = other.idata["posterior"]["selection"].mean(("chain", "draw")).to_series()
    assert drawn["treated"] - drawn["control"] == pytest.approx(0.9, abs=0.45)


def test_nuts_agrees_with_the_fast_path_on_groups_and_named_priors(trial):
    priors = bo.Priors(coefficients={"outcome_coef[mean, age]": pz.Normal(0.03, 0.001)})
    formulas = {"outcome_formula": "arm + age + biomarker", "approval_formula": "arm + age"}
    model = bo.OneSidedModel(trial.data.head(800), **trial.roles, **formulas, priors=priors)
    slow, fast = (
        model.fit(method=method, draws=200, random_seed=0, progressbar=False).idata["posterior"]
        for method in ("nuts", "laplace")
    )
    for figure, tolerance in (("mean", 0.08), ("std", 0.04)):
        one, other = (getattr(x["selection"], figure)(("chain", "draw")) for x in (slow, fast))
        assert one.data == pytest.approx(other.data, abs=tolerance)
    one, other = (x["outcome_coef"].sel(outcome_term="age").mean().item() for x in (slow, fast))
    assert one == pytest.approx(other, abs=3e-4)
    assert 0.02 < one < 0.03


def test_the_wording_of_missing_data_reaches_all_that_the_user_reads(fit, tmp_path):
    means, values = fit.mean(by="arm"), fit.evaluate({"all": 1})
    results = means, values, fit.selection(), bo.sensitivity.selection(fit, grid=[0, 1])
    texts = [repr(fit), repr(fit.diagnose()), repr(fit.predict())]
    for result in results:
        figure = result.plot().figure
        figure.canvas.draw()
        texts += [repr(result), result._repr_html_()]
        texts += [text.get_text() for text in figure.findobj(lambda x: hasattr(x, "get_text"))]
    page = fit.report(tmp_path / "page.html", values=values, sensitivity=[]).read_text("utf-8")
    texts.append(re.sub("<[^>]*>", "", page))
    with pytest.raises(bo.DataError) as caught:
        fit.evaluate({"half": 2})
    lending = re.findall(
        r"(?i)\w*(?:applica|approv|polic|reject|loan)\w*", " ".join([*texts, str(caught.value)])
    )
    assert lending == []
    assert means.summary().index.names[0] == "applicants"
