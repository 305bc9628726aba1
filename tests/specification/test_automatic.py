"""Rules that the table shows are modelled, and a rule that it cannot show is refused."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayes_onesided as bo

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

ROLES = {"outcome": "y", "approved": "approved", "covariates": ["score", "x"]}


def book(by_rule, rows=1500):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((rows, 3)), columns=["score", "x", "history"])
    y, automatic = rng.random(rows) < expit(1 + table.sum(axis=1) / 2), by_rule(table, rng)
    approved = automatic | (rng.random(rows) < expit(-1 + 1.5 * y))
    return table.assign(y=(1.0 * y).where(approved), approved=approved, automatic=automatic)


def test_a_rule_that_was_found_is_modelled_but_does_not_settle_selection(quick_fit, tmp_path):
    table = book(lambda d, _: d.score > 0.5)
    table["automatic"] = table.score > table.score[~table.approved].max()
    options = [{}, {"automatic": "automatic"}]
    known = bo.Priors(selection=1.5)
    detected, declared = (quick_fit(table, 20, **ROLES, **o, priors=known) for o in options)
    detected.save(tmp_path / "fit.nc")
    for fit in (detected, bo.load(tmp_path / "fit.nc")):
        pd.testing.assert_frame_equal(fit.mean().summary(), declared.mean().summary())
        assert "everybody with 'score' over" in repr(fit)
    guessed_sd, declared_sd = (
        quick_fit(table, **ROLES, **o).idata["posterior"]["selection"].std() for o in options
    )
    assert guessed_sd > 1.5 * declared_sd


def test_a_column_worked_out_from_the_decisions_gives_no_rule():
    table = book(lambda d, _: d.score > np.inf, 6000)
    desks = table.approved.groupby(table.index % 10)
    table["x"] = (desks.transform("sum") - table.approved) / 599 + table.index % 10 / 10
    assert "rules found" not in repr(bo.OneSidedModel(table, **ROLES, boost=False))


@pytest.mark.parametrize("boost", ["auto", False])
def test_a_cut_off_with_exceptions_gets_a_step_on_a_short_table(boost):
    table = book(lambda d, rng: rng.random(len(d)) < np.where(d.score > 0, 0.9, 0))
    table["approved"] &= (table.score > 0) | (table.index % 5 == 0)
    assert "step(score)" in repr(bo.OneSidedModel(table, **ROLES, boost=boost))


def test_a_rule_on_a_missing_column_is_refused():
    with pytest.raises(bo.DataError, match=r"'automatic' marks.*hardly\s+tell.*covariates="):
        bo.OneSidedModel(book(lambda d, _: d.history > 0.5), **ROLES, automatic="automatic")


@pytest.mark.parametrize(
    "by_rule",
    [
        lambda d, _: d.score > np.linspace(0, 1, len(d)),
        lambda d, rng: (d.score > 0.5) & (rng.random(len(d)) < 0.7),
        lambda d, _: d.score + d.x > 0.5,
    ],
    ids=["moved", "overridden", "two columns"],
)
def test_a_rule_that_the_covariates_show_only_roughly_is_taken(by_rule):
    assert "by rule" in repr(bo.OneSidedModel(book(by_rule), **ROLES, automatic="automatic"))
