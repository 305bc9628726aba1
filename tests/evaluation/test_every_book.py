"""The analyst's calls on loaded fits of every kind of book, against the hidden outcomes."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import bayes_onesided as bo
from bayes_onesided.report.analyses import analysis_sections
from bayes_onesided.report.blocks import Style
from tests.estimation.test_books import OPTIONS, book, rule
from tests.families.cases import CASES

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

BOOKS = {
    "levels": (tuple(OPTIONS), {"weights": "weight", "cluster": "who"}),
    "gaussian": (("automatic", "cell"), {"covariates": ["a", "z"], "shadow": []}),
    "bernoulli": ((), {"counts": "count", "shadow": ["z", "z2"]}),
}


@pytest.mark.parametrize("family", BOOKS)
def test_every_call_finds_the_truth(family, quick_fit, tmp_path):
    kinds, options = BOOKS[family]
    table, roles, _ = book(kinds, 2000, family)
    rows, payoff = np.arange(len(table)), CASES[family].payoff
    table = table.assign(weight=1 + rows % 2, who=rows // 2, count=1 + (rows % 9 == 0))
    table = table.assign(z2=np.sin(rows), side=rows % 3, band=pd.qcut(table.a, 4))
    quick_fit(table, 150, **roles | options, boost=False).save(tmp_path / "fit.nc")
    even = 0 if payoff else table.y.median()
    fit, good = bo.load(tmp_path / "fit.nc"), table.gain >= even
    numeric, payoff = not payoff, payoff or bo.Payoff(intercept=-even)

    new = table[["a", "z", "side", "weight", "count"]][::2].reset_index(drop=True)
    values = fit.evaluate(rule, payoff=payoff, by="side", population=new)
    usual, carried = fit.evaluate(rule, payoff=payoff, by="side").summary(), values.summary()
    assert (abs(carried["mean"] - usual["mean"]) < 2.5 * carried["sd"]).all()
    fair = values.disparity("policy", reference=0)
    truth = 1 - rule(table)[good].groupby(table.side).mean()
    np.testing.assert_allclose(fair.summary()["good_declined"], truth, atol=0.06)
    assert fit.predict(new[:5]).summary()["sd"].gt(0).all()

    bad = (lambda y: y < even) if numeric else list(table.y[~good].unique())
    metrics = fit.score_metrics("z", higher_is_better=True, bad=bad)
    assert metrics.summary()["auc"].item() == pytest.approx(roc_auc_score(good, table.z), abs=0.06)
    plan = fit.plan_test(rule, payoff=payoff, bands="band", volume=3000)
    assert plan.test_chance(table).equals(plan.test_chance())
    sd = plan.forecast()["sd"]  # A small cell may add a little, as its own estimate gets weight.
    assert sd["now"] > sd["even"] >= sd["plan"] and sd["now"] > sd["no test"] > 0.97 * sd["plan"]

    if numeric:
        with pytest.raises(bo.DataError, match="impute"):
            fit.inferred_sample(weight="w")
    else:
        sample, size = fit.inferred_sample(weight="w"), table[options.get("weights", "count")]
        shares = sample.groupby("y")["w"].sum(), size.groupby(table.y).sum()
        np.testing.assert_allclose(*shares, atol=0.05 * size.sum())
        assert sample["w"].sum() == pytest.approx(size.sum())

    if family == "levels":
        review = SimpleNamespace(posterior=fit._posterior, values=values._record, cutoffs=None)
        review.others = [result._record for result in (metrics, plan, fair)]
        sections = list(analysis_sections(review, Style(0.9, 1000, "€")))
        assert len(sections) == 4 and "The expected loss on them is €" in sections[2].blocks[0]
        review.others = [values._record]
        with pytest.raises(TypeError, match="no section for a record of ValueDraws"):
            list(analysis_sections(review, Style(0.9)))
