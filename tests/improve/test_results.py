"""What users see: tables, trees, recommendations, displays and plots."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from bayes_onesided import ReliabilityWarning
from bayes_onesided.datasets.environments import pomdp
from bayes_onesided.improve import proxy_effect
from tests.improve.helpers import fitted, mean, model

matplotlib.use("Agg")
STEPS = pomdp("clinic").sample(8_000, random_seed=1)
STEPS = STEPS.assign(
    action=STEPS["action"].map({0: "<b>Wait", 1: "Treat $_$"}),
    reading=STEPS["reading"].map({0: "Calm", 1: "Fever"}),
    time=STEPS["time"] + 1,
)


@pytest.fixture(scope="module")
def fit():
    return fitted(STEPS, draws=200)


def test_the_summary_matches_the_draws(fit):
    draws = fit.idata.posterior.sel(time=2, observation="reading=Fever", action="Treat $_$")
    row = fit.summary(prob=0.5).loc[(2, "reading=Fever", "Treat $_$")]
    advantage = draws["advantage"]
    expected = [
        draws["q"].mean(),
        draws["v"].mean(),
        advantage.quantile(0.25),
        (advantage > 0).mean(),
    ]
    assert_allclose(row[["q", "v", "lower", "p_positive"]], expected)


def test_trees_suit_arviz_and_netcdf(fit, tmp_path):
    import arviz as az

    assert fit.idata.posterior["q"].dims == ("chain", "draw", "time", "observation", "action")
    assert len(az.summary(fit.idata, var_names=["q"], kind="stats")) == 12
    fit.idata.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    assert_allclose(xr.load_datatree(tmp_path / "fit.nc").posterior["q"], fit.idata.posterior["q"])


def test_new_rows_get_their_cell_and_the_users_own_actions(fit):
    rows = pd.DataFrame({"time": [3, 1], "reading": [" fever", "CALM"]}, index=["x", "y"])
    q = fit.predict(rows).posterior["q"].mean(("chain", "draw"))
    assert_allclose(q.sel(row="x"), mean(fit)[2, 1])
    better = fit.improve()
    pd.testing.assert_series_equal(
        better.recommend(rows), pd.Series(["Treat $_$", None], rows.index, "string", "action")
    )
    assert better.rules().loc[(3, "reading=Fever"), "action"] == "Treat $_$"
    changed = (better.recommend(STEPS) != STEPS["action"]).sum() / len(STEPS)
    assert_allclose(better.summary()["share_overridden"], better.step * changed, atol=0.01)


def test_mixing_follows_the_policy_as_often_as_the_step_says():
    better = fitted(pomdp("clinic").enumerate()).improve(method="bound")
    rows = pd.DataFrame({"time": 0, "reading": np.ones(200_000)})
    followed = better.recommend(rows, mixed=True, random_seed=1).notna().mean()
    assert_allclose(followed, better.step, rtol=0.15)
    assert "from 0 to 1 (as logged)" in repr(better)


def test_displays_keep_text_as_text(fit):
    roles = {"outcome": "reward", "action": "action", "z": "incumbent_view", "w": "reading"}
    effect = proxy_effect(STEPS, **roles, draws=20, random_seed=1)
    for result in (model(STEPS), effect):
        assert "<b>Wait" in repr(result)
        assert "&lt;b&gt;Wait" in result._repr_html_()
    assert "12 of 12" in repr(fit)
    assert set(fit.diagnose()["verdict"]) == {"ok", "untestable"}


def test_plots_draw_on_the_given_axes(fit):
    import matplotlib.pyplot as plt

    curves = fitted(pomdp("clinic", continuous=True).sample(1_000, random_seed=1))
    for result, label in ((fit, "advantage"), (fit.improve(), "step"), (curves, "reading")):
        figure, ax = plt.subplots()
        assert result.plot(ax=ax) is ax
        assert ax.get_xlabel().startswith(label)
        figure.canvas.draw()
        plt.close(figure)


def test_the_checks_show_their_advice_in_full():
    with pytest.warns(ReliabilityWarning):
        checks = fitted(STEPS.iloc[:60], draws=20).diagnose()
    advice = max(checks["advice"], key=len)
    assert len(advice) > pd.get_option("display.max_colwidth")
    assert advice in " ".join(repr(checks).split())
    assert advice.split()[-1] in checks._repr_html_()


def test_editing_the_draws_in_place_changes_no_answer():
    fit = fitted(STEPS)
    roles = {"outcome": "reward", "action": "action", "z": "incumbent_view", "w": "reading"}
    effect = proxy_effect(STEPS, **roles, draws=20, random_seed=1)
    for result in (fit, fit.improve(), effect):
        before = result.summary()
        for draws in result.idata.posterior.data_vars.values():
            draws.to_numpy()[:] = -7
        pd.testing.assert_frame_equal(result.summary(), before)
    pd.testing.assert_frame_equal(fit.improve().summary(), fitted(STEPS).improve().summary())
