"""Beyond a rule's edge, outcomes follow its index, with a doubt that grows with the distance."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import bayes_onesided as bo

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

ROLES = {"outcome": "y", "approved": "approved", "covariates": ["score", "flag"], "boost": False}


def book(approve, rows=4000, cell=0.0, drop=0.0):
    """Return a table whose log odds are linear in the score, less a `drop` under 0."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"score": rng.standard_normal(rows), "flag": rng.random(rows) < 0.1})
    table["chance"] = expit(1 + 0.8 * table.score - drop * (table.score < 0))
    table["approved"] = approve(table, rng)
    table["cell"] = ~table.approved & (rng.random(rows) < cell)
    y = (1.0 * (rng.random(rows) < table.chance)).where(table.approved | table.cell)
    return table.assign(y=y, automatic=True)


def log_odds(fit, scores, flag=False):
    rows = pd.DataFrame({"score": scores, "flag": flag})
    draws = fit.predict(rows, given="rejected").idata["posterior"]["outcome"]
    return logit(draws.to_numpy().reshape(-1, len(rows)))


@pytest.mark.parametrize("judged", [False, True], ids=["a rule", "judged with almost no chance"])
def test_the_doubt_is_what_the_priors_state_and_the_trend_holds_the_truth(judged, quick_fit):
    table = book(lambda d, rng: d.score + judged * rng.logistic(0, 0.15, len(d)) > 0)
    if judged:  # One exception keeps the lowest scores from being taken for a rule.
        table.loc[table.score.idxmin(), ["approved", "y"]] = True, 0.0
    roles = ROLES | ({} if judged else {"automatic": "automatic"})
    trusted, doubted = (
        quick_fit(table, 300, **roles, priors=bo.Priors(selection=0, extrapolation_scale=scale))
        for scale in (0, 0.3)
    )
    scores = np.array([-1.5, -2.0])
    distance = (-scores - judged * 0.15 * logit(0.98)) / table.score[table.approved].std()
    added = log_odds(doubted, scores).var(axis=0) - log_odds(trusted, scores).var(axis=0)
    np.testing.assert_allclose(np.sqrt(added), 0.3 * np.hypot(0.5, distance), rtol=0.25)
    drawn = log_odds(trusted, scores)
    assert (np.abs(drawn.mean(axis=0) - (1 + 0.8 * scores)) < 2 * drawn.std(axis=0)).all()
    far = (table.score < -1.5).rename("far")
    narrow, wide = (f.mean(by=far).summary().loc[("rejected", True)] for f in (trusted, doubted))
    assert wide["sd"] > 1.5 * narrow["sd"]


def test_a_knock_out_gets_the_risk_of_like_applicants_and_adds_its_doubt(quick_fit):
    table = book(lambda d, _: (d.score > -1) & ~d.flag)
    fit = quick_fit(table, 400, **ROLES, automatic="automatic")
    difference = log_odds(fit, [0.5, -2.0], True) - log_odds(fit, [0.5, -2.0], False)
    np.testing.assert_allclose(difference.mean(axis=0), 0, atol=0.1)
    np.testing.assert_allclose(difference.std(axis=0), 0.2 * np.hypot(0.5, 4), rtol=0.1)


def test_three_lucky_loans_do_not_speak_for_the_rejects_who_share_their_column(quick_fit):
    table = book(lambda d, _: d.score > 0)
    table["arrears"] = np.where(table.score < -0.5, np.ceil(-2 * table.score), 0)
    lucky = table.copy()
    lucky.loc[table.index[table.y == 1][:3], "arrears"] = 1
    roles = ROLES | {"covariates": ["score", "arrears"], "automatic": "automatic"}
    plain, bent = (quick_fit(t, **roles).mean().summary().loc["rejected"] for t in (table, lucky))
    assert bent["mean"] == pytest.approx(plain["mean"], abs=0.01)


def test_test_loans_overrule_the_trend_and_the_doubt_fades(quick_fit):
    table = book(lambda d, _: d.score > 0, cell=0.3, drop=1.0)
    fit = quick_fit(table, **ROLES, automatic="automatic", test_cell="cell", test_chance=0.3)
    rejects = fit.mean().summary().loc["rejected"]
    assert abs(rejects["mean"] - table.chance[~table.approved].mean()) < 2 * rejects["sd"]
    assert rejects["sd"] < 1.3 * table.y[table.cell].sem()


def test_the_scale_is_checked_shown_saved_and_studied(quick_fit, tmp_path):
    with pytest.raises(ValueError, match="extrapolation_scale must be 0 or more"):
        bo.Priors(extrapolation_scale=-1)
    table, priors = book(lambda d, _: d.score > 0, 1500), bo.Priors(extrapolation_scale=1.5)
    fit = quick_fit(table, 50, **ROLES, automatic="automatic", priors=priors)
    fit.save(tmp_path / "fit.nc")
    assert bo.load(tmp_path / "fit.nc").priors == priors and "extrapolation scale 1.5" in repr(fit)
    study = bo.sensitivity.priors(fit, {"usual": bo.Priors()}).summary()
    wide, usual = (study["upper"] - study["lower"]).xs("rejected", level=-1)
    assert wide > 1.5 * usual


def test_a_column_that_nearly_determines_a_number_is_followed_past_the_loans(quick_fit):
    table = book(lambda d, _: d.score > 0, 2000)
    rng = np.random.default_rng(1)
    table["income"] = table.score + 0.4 * rng.standard_normal(len(table))
    truth = table.income + 0.2 * rng.standard_normal(len(table))
    roles = ROLES | {"covariates": ["score", "income"], "automatic": "automatic"}
    fit = quick_fit(table.assign(y=truth.where(table.approved)), 400, **roles)
    rejects = fit.mean().summary().loc["rejected", "mean"]
    assert rejects == pytest.approx(truth[~table.approved].mean(), abs=0.1)
