"""Benchmarks against a closed form."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import bayes_onesided as bo

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")


@pytest.fixture(scope="module")
def world(quick_fit):
    """Approval is at random given `income`, and `noise` tells nothing."""
    rng, n = np.random.default_rng(0), 8000
    income, noise, z = rng.standard_normal((3, n))
    repaid = rng.random(n) < expit(1 + income + z)
    approved = rng.random(n) < expit(0.5 + income)
    data = pd.DataFrame({"income": income, "noise": noise, "z": z})
    data["repaid"] = np.where(approved, repaid, np.nan)
    fit = quick_fit(data, 50, outcome="repaid", covariates=["income", "noise"], shadow=["z"])
    return fit, bo.sensitivity.benchmarks(fit), data.assign(repaid=repaid, approved=approved)


def test_a_benchmark_is_the_log_odds_ratio_that_hiding_the_column_leaves(world):
    _, benchmarks, data = world
    rates = data.groupby([pd.qcut(data["z"], 8), "approved"], observed=True)["repaid"].mean()
    exact = logit(rates).unstack().diff(axis=1)[True].mean()
    table = benchmarks.summary()
    assert table.index.tolist() == ["income", "noise"]
    assert table.loc["income", "mean"] == pytest.approx(exact, abs=0.15)
    assert table.loc["noise", ["mean", "shadow"]].abs().max() < 0.05


def test_benchmarks_become_a_prior_and_marks_on_the_curve(world, tmp_path):
    fit, benchmarks, _ = world
    strongest = benchmarks.summary()["mean"].iloc[0]
    ends = benchmarks.priors(times=2).selection.value([-1.645, 1.645])
    assert ends == pytest.approx([0, 2 * strongest], abs=0.01)
    assert "as strong as income" in [
        t.get_text() for t in benchmarks.plot().get_legend().get_texts()
    ]
    page = fit.report(tmp_path / "page.html", sensitivity=[benchmarks]).read_text(encoding="utf-8")
    assert "Selection as strong as" in page
    with pytest.raises(bo.DataError, match="'z' is not a covariate"):
        bo.sensitivity.benchmarks(fit, covariates=[["income", "z"]])
