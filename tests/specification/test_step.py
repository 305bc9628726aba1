"""A cut-off with exceptions is found where it is, and a steep slope is not taken for one."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayes_onesided as bo
from bayes_onesided.specification.spec import with_covariates

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")


def model(log_odds, **options):
    rng = np.random.default_rng(0)
    score, other, z = rng.standard_normal((3, 3000))
    repaid = rng.random(3000) < expit(1 + 0.7 * score + z)
    approved = rng.random(3000) < expit(log_odds(score) + repaid)
    data = pd.DataFrame({"score": 650 + 50 * score, "other": other, "z": z})
    data["y"] = np.where(approved, repaid, np.nan)
    roles = {"outcome": "y", "covariates": ["other", "score"], "shadow": ["z"]}
    return data, bo.OneSidedModel(data, **roles | options)


def cutoff(score):
    return np.where(score > -0.5, 1.5, -3.0)


@pytest.mark.parametrize("boost", ["auto", True])
def test_the_step_is_found_and_a_loaded_fit_gives_it_to_new_rows(boost, tmp_path):
    data, stepped_model = model(cutoff, boost=boost)
    assert "step(score)" in repr(stepped_model)
    assert ("learned(z)" in repr(stepped_model)) == (boost is True)
    stepped_model.fit(method="laplace", draws=10, random_seed=0).save(tmp_path / "fit.nc")
    learned = bo.load(tmp_path / "fit.nc")._posterior.spec.learned
    assert np.mean((learned.values[0] > 0) == (data["score"] > 625)) > 0.995
    again = learned.for_new_rows(data[:200])
    assert again.shape == (len(learned.names), 200)
    np.testing.assert_allclose(again[0], learned.values[0, :200])


@pytest.mark.parametrize(
    "log_odds", [lambda score: 4 * score, lambda score: np.where(score > -0.5, 0.5, -np.inf)]
)
def test_neither_a_steep_slope_nor_a_rule_without_exceptions_is_a_step(log_odds):
    assert "step(" not in repr(model(log_odds)[1])


def test_a_refit_with_other_covariates_keeps_the_step():
    assert with_covariates(model(cutoff)[1]._spec, ["score"]).learned.names == ("step(score)",)
