"""Files that the first release wrote must open whole, and mean what they meant to it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo
from tests.families.cases import Binomial
from tests.storage.format1.read import digest

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

FILES = Path(__file__).parent / "format1"
RECORDED, READ = (json.loads((FILES / f"{name}.json").read_text()) for name in ("said", "read"))


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", RECORDED)
def test_a_fit_has_its_draws_its_table_and_its_priors(name, saved_again, tmp_path):
    fit, recorded = bo.load(FILES / f"{name}.nc", families=[Binomial]), RECORDED[name]
    if saved_again:
        fit.save(tmp_path / "again.nc")
        fit = bo.load(tmp_path / "again.nc", families=[Binomial])
    means = {key: draws.mean().item() for key, draws in fit.idata["stored_posterior"].items()}
    assert means == pytest.approx(recorded["posterior"])
    np.testing.assert_allclose(digest(fit), READ[name], rtol=1e-8)
    assert repr(fit.priors).startswith(recorded["priors"].removesuffix(")"))
    values = fit.evaluate(1, payoff=recorded["payoff"] and dict(recorded["payoff"])).summary()
    assert values.loc["status quo", "missing_at_random"] == pytest.approx(recorded["status quo"])
    assert np.isfinite(values["mean"]).all()


@pytest.mark.parametrize("name", ["text", "labels"])
def test_a_policy_decides_as_it_did(name):
    policy = bo.LearnedPolicy.from_json((FILES / f"{name}-policy.json").read_text())
    for rule in (policy, bo.LearnedPolicy.from_json(policy.to_json())):
        assert rule(pd.DataFrame(RECORDED[name]["rows"])).tolist() == RECORDED[name]["decisions"]


@pytest.mark.parametrize("name", ["text", "labels"])
def test_new_rows_are_read_by_the_rules_of_the_fit(name):
    fit, rows = bo.load(FILES / f"{name}.nc"), pd.DataFrame(RECORDED[name]["rows"]).assign(z=0.0)
    assert fit.predict(rows).summary()["mean"].between(0, 1).all()
    assert fit.learn(payoff={1: 0.2, 0: -1.0}, draws=0)(rows).dtype == bool


def test_a_fit_predicts_as_it_did():
    fit, expected = bo.load(FILES / "first.nc"), json.loads((FILES / "first.json").read_text())
    rows = pd.DataFrame(expected["rows"])
    now, then = fit.predict(rows).summary().to_numpy(), np.array(expected["predictions"])
    # The draws are made again, so both figures agree within their uncertainty.
    chance = fit.predict(rows).idata["posterior"]["approval_probability"]
    assert (np.abs(now[:, -1] - then[:, -1]) < chance.std(("chain", "draw"))).all()
    assert (np.abs(now[:, 0] - then[:, 0]) < then[:, 1]).all()
    means = fit.mean().summary()
    np.testing.assert_allclose(means["mean"], expected["means"], atol=0.5 * means["sd"].max())
