"""On every book, a chosen band is one policy: in the search, in `evaluate`, and in SQL."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

import bayes_onesided as bo
from case_studies.studies.unkind_books import BOOKS
from tests.contract.calls import case, strategy


def in_sqlite(policy, table):
    with closing(sqlite3.connect(":memory:")) as connection:
        table[["new_score", "accounts"]].to_sql("t", connection, index=False)
        return [
            d for (d,) in connection.execute(f"SELECT {policy.to_sql(dialect='sqlite')} FROM t")
        ]


@pytest.mark.parametrize("book", BOOKS)
def test_a_band_has_the_figures_and_the_decisions_of_its_strategy(book):
    c = case(book)
    rules = [bo.Rule(f"accounts <> 3 AND new_score >= {point}") for point in (1, -1.5)]
    widest = bo.Strategy(approve=rules[0], refer=rules[1], refer_cost=20)
    values = c.evaluate({"widest": widest, "best": c.band}, baseline=strategy(20)).summary()
    names = ["gain", "gain_lower", "gain_upper", "approval_rate", "referral_rate"]
    pairs = [(1, -1.5), (c.band.cutoff, c.band.refer_cutoff or c.band.cutoff)]
    np.testing.assert_allclose(
        c.bands.summary().loc[pairs, names], values.loc[["widest", "best"], names], 1e-5, 1e-6
    )
    assert in_sqlite(c.band, c.others) == c.band.decide(c.others).tolist()
    expected = np.select([rule(c.others) for rule in rules], ["approve", "refer"], "reject")
    assert in_sqlite(widest, c.others) == expected.tolist()
