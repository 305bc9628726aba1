"""One contract for every source of evidence, which a new source can meet in one class."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayes_onesided as bo
from bayes_onesided.evidence import nodes
from bayes_onesided.evidence.source import Source, Statistic
from bayes_onesided.inference.sampling import regress_and_scan

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

SELECTION = 1.2
ROLES = {"outcome": "y", "approved": "approved", "covariates": ["a"], "boost": False}
EVERY = {"shadow": ["z"], "automatic": "auto", "test_cell": "cell", "test_chance": 0.2}
EVERY |= {"instrument": "nudge"}


def book(seed, rows=4000):
    """Return a table that has every source."""
    rng = np.random.default_rng(seed)
    a, z = rng.normal(size=(2, rows))
    y = rng.random(rows) < expit(0.4 + 0.5 * a + 1.3 * z)
    judgement, lottery, nudge = *rng.random((2, rows)), rng.normal(size=rows)
    approved = (a > 0.6) | (judgement < expit(-0.5 + 0.5 * a + nudge + SELECTION * y))
    cell = ~approved & (lottery < 0.2)
    table = pd.DataFrame({"a": a, "z": z, "approved": approved, "auto": a > 0.6, "cell": cell})
    return table.assign(y=np.where(approved | cell, y, np.nan), nudge=nudge)


@cache
def scanned(seed):
    formulas = {"outcome_formula": "a + z", "approval_formula": "a"}
    return regress_and_scan(bo.OneSidedModel(book(seed), **ROLES, **EVERY, **formulas)._spec)[1][0]


@pytest.mark.parametrize("kind", nodes.SOURCES)
class TestEverySource:
    def test_its_statistic_is_standard_normal_at_the_truth(self, kind):
        scans = map(scanned, range(25))
        t = [scan.statistic(scan.find(kind), np.array([SELECTION]))[0] for scan in scans]
        assert abs(np.mean(t)) < 0.6 and 0.6 < np.std(t) < 1.4

    def test_it_speaks_against_a_wrong_value(self, kind):
        scan = scanned(0)
        evidence = scan.log_evidence(SELECTION + np.array([0, 3]), [scan.find(kind)])
        assert evidence[0] > evidence[1] + 2

    def test_it_is_absent_from_a_book_that_lacks_it(self, kind):
        table = book(0).query("not auto")
        spec = bo.OneSidedModel(table.assign(y=table.y.where(table.approved)), **ROLES)._spec
        assert kind.of(spec, regress_and_scan(spec)[0]) is None

    def test_it_says_nothing_when_fully_tempered_and_advises_if_it_may_give_way(self, kind):
        scan = scanned(0)
        silent = replace(scan.find(kind), tempering=0.0)
        assert np.ptp(scan.log_evidence(np.linspace(-2, 2, 5), [silent])) < 1e-12
        assert kind.name and (kind.advice or kind is nodes.SOURCES[-1])


def test_a_new_source_takes_one_class(monkeypatch, quick_fit, tmp_path):
    table = book(1)

    class Census(Source):
        """The mean outcome of all applicants is known from elsewhere."""

        name = "census"

        @classmethod
        def of(cls, spec, model):
            return cls()

        def statistic(self, at):
            def error(targets, odds):
                return at.responses_at(targets, odds)[0] - expit(truth)

            return Statistic(at.expectation(error).sum(), at.influence(error))

    table = table.query("not auto")
    truth = 0.4 + 0.5 * table.a.to_numpy() + 1.3 * table.z.to_numpy()
    table = table.assign(y=table.y.where(table.approved))
    monkeypatch.setattr(nodes, "SOURCES", [*nodes.SOURCES, Census])
    fit = quick_fit(table, **ROLES)
    fit.save(tmp_path / "fit.nc")
    row = bo.load(tmp_path / "fit.nc").selection().summary().loc["census"]
    assert abs(row["mean"] - SELECTION) < 3 * row["sd"] < 1
    assert fit.mean().summary().loc["all", "mean"] == pytest.approx(expit(truth).mean(), abs=0.02)
    assert "the census can tell of γ" in fit.diagnose().loc["shadow relevance", "advice"]
