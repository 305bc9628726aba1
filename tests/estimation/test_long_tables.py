"""What saves time and memory on a long table, or on a second question, changes no answer."""

import numpy as np
import pytest

import bayes_onesided as bo
from bayes_onesided._util import arrays, parallel
from bayes_onesided.data.design import matrix
from bayes_onesided.estimation import rare_events, solve
from bayes_onesided.evidence import balance
from bayes_onesided.nuisance import extrapolation
from bayes_onesided.regression import links

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

PAYOFF = {1: 0.2, 0: -1.0}
POLICIES = {
    "new": bo.Rule("new_score >= 650"),
    "band": bo.Strategy(
        approve=bo.Rule("bureau_score >= 700"), refer=bo.Rule("bureau_score >= 560")
    ),
}


def fitted(selection=None, **options):
    book = bo.datasets.simulate_book("zones", 5000, test_chance=0.1, random_seed=0, **options)
    model = bo.OneSidedModel(
        book.data, **book.roles, boost=False, priors=bo.Priors(selection=selection)
    )
    return model.fit(method="laplace", draws=30, random_seed=0, progressbar=False)


def values(fit, policies=POLICIES, **options):
    return fit.evaluate(policies, payoff=PAYOFF, **options).idata["posterior"]["value"]


@pytest.fixture(scope="module", params=[{"shadow": True}, {"horizon": 12, "take_up": 0.8}])
def options(request):
    return request.param


def test_single_precision_gives_the_same_draws(options, monkeypatch, tmp_path):
    expected = values(whole := fitted(**options))
    monkeypatch.setattr(matrix, "_MAX_DOUBLE_ROWS", 1000)
    monkeypatch.setattr(arrays, "_CAST_ROWS", 700)
    monkeypatch.setattr(rare_events, "_BLOCK_CELLS", 1)
    fitted(**options).save(tmp_path / "fit.nc")
    fit = bo.load(tmp_path / "fit.nc")
    rows = fit._influence.model.rows
    assert rows.covariates.dtype == np.float32 and rows.approval is rows.covariates
    np.testing.assert_allclose(values(fit), expected, atol=1e-6)
    np.testing.assert_allclose(*(f.predict().summary()["mean"] for f in (fit, whole)), atol=1e-5)


def test_blocks_of_rows_give_the_same_evidence_and_draws(options, monkeypatch):
    """Searches stop at slightly different points, which would deal out any random noise anew.

    So draws are compared at a fixed γ, and by an estimator with no noise for rare events.
    """

    def answers():
        readings = fitted(**options).selection().summary()[["mean", "lower", "upper"]]
        return readings, values(fitted(1.0, **options), estimator="eif")

    readings, draws = answers()
    for module in (arrays, links, balance, extrapolation, solve):
        monkeypatch.setattr(module, "LONG_BLOCK", 1500)
    monkeypatch.setattr(links, "_PILOT_ROWS", 2000)
    readings_by_blocks, draws_by_blocks = answers()
    np.testing.assert_allclose(readings_by_blocks, readings, atol=0.02)
    assert (abs(draws_by_blocks - draws) < 0.05 * draws.std(["chain", "draw"])).all()


def test_an_answer_depends_neither_on_what_was_asked_before_nor_on_the_cores(monkeypatch):
    monkeypatch.setattr(parallel, "cores", lambda: 1)
    first = values(fitted(horizon=12))
    monkeypatch.setattr(parallel, "cores", lambda: 3)
    fit = fitted(horizon=12)
    fit.mean(), values(fit, {"refer all": bo.Strategy(refer=True, refer_cost=1)})
    np.testing.assert_allclose(values(fit), first, rtol=1e-10)
