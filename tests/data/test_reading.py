"""Codes, text, decisions, counts and roles given by value are read rightly, or named."""

import unicodedata
import warnings
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bayes_onesided as bo
from bayes_onesided.data import extremes

PAYOFF = {1: 0.5, 0: -1.0}


@pytest.fixture
def model(loans, loan_roles):
    """Make a model of the loans with some columns changed. An unexpected warning fails the test."""

    def make(changes=None, **roles):
        return bo.OneSidedModel(loans.assign(**changes or {}), **loan_roles | roles)

    with warnings.catch_warnings():
        warnings.simplefilter("error", bo.ReliabilityWarning)
        yield make


def assert_same_arrays(first_model, second_model):
    for name in ("covariates", "shadow", "approval", "approved", "encoded", "weight", "cluster"):
        np.testing.assert_allclose(
            getattr(first_model._spec.rows, name), getattr(second_model._spec.rows, name)
        )


def cycle(*cells):
    return np.resize(np.array(cells, dtype=object), 800)


@pytest.mark.parametrize(
    ("code", "dtype"), [(999999999, float), (999999999, "float32"), (-1, float), ("NoHit", object)]
)
def test_a_declared_code_is_read_like_a_gap(code, dtype, model, loans):
    rows, income = loans.index % 20 == 0, loans.income.round().astype(dtype)
    coded = model({"income": income.mask(rows, code)}, special=[code])
    assert_same_arrays(coded, model({"income": income.mask(rows)}))
    assert f"special code {code} kept, with an indicator: 40" in repr(coded)


def test_each_code_has_its_indicator_in_new_rows_and_saved_fits(
    loans, loan_roles, quick_fit, tmp_path
):
    income = loans.income.mask(loans.index % 10 == 0, -1).mask(loans.index % 10 == 1, -2)
    table, special = loans.assign(income=income), {"income": [-1, -2, -3]}
    quick_fit(table, 20, **loan_roles, special=special).save(tmp_path / "fit.nc")
    fit = bo.load(tmp_path / "fit.nc")
    terms = fit.idata["posterior"]["outcome_term"].to_numpy().tolist()
    assert {"income[-1]", "income[-2]"} <= set(terms) and "income[-3]" not in terms
    pd.testing.assert_frame_equal(fit.predict(table[:3]).summary(), fit.predict().summary()[:3])
    with pytest.raises(bo.DataError, match="code that no row had in fitting, first -3"):
        fit.predict(table[:1].assign(income=-3))
    with pytest.raises(bo.DataError, match=r"'income'.*special code in 160 rows"):
        fit.evaluate(1, payoff={1: "income", 0: -1})


def test_the_frequentist_estimators_take_the_new_options(loans, loan_roles):
    rows, ask = loans.index % 10 == 0, {"policies": 1, "payoff": PAYOFF, "method": "dr"}
    table = loans.assign(
        income=loans.income.mask(rows, 99999), approved=loans.approved + 1, n=1 + loans.index % 2
    )
    estimates = bo.frequentist.estimate(
        table, **loan_roles, **ask, special=[99999], approved_as=2, counts=table.n.to_numpy()
    )
    clean = loans.assign(income=loans.income.mask(rows)).loc[table.index.repeat(table.n)]
    expected = bo.frequentist.estimate(clean, **loan_roles, **ask)
    pd.testing.assert_frame_equal(estimates.summary(), expected.summary())


@pytest.mark.parametrize("rows", [2, 4, 40, 200])
@pytest.mark.parametrize("code", [999999999, -99999999, 12345678])
def test_the_fence_holds_against_an_undeclared_code(code, rows, model, loans):
    with pytest.warns(bo.ReliabilityWarning, match=rf"special=\{{'income': \[{code}\]"):
        spoiled = model({"income": loans.income.mask(loans.index < rows, code)})
    low, high = spoiled._spec.encoders[0].fences
    assert -40_000 < low < high < 120_000


def test_a_negative_code_among_amounts_is_named(model, loans):
    with pytest.warns(bo.ReliabilityWarning, match="'income' has -1 in 80 rows"):
        model({"income": loans.income.mask(loans.index % 10 == 0, -1)})


@pytest.mark.parametrize("seed", range(5))
def test_honest_columns_have_no_codes(seed):
    rng = np.random.default_rng(seed)
    for values in (
        rng.lognormal(0, 2, 2000),
        rng.poisson(0.3, 2000),
        rng.normal(5, 4, 2000).round(),
        rng.choice([1, 2, 3, 100], 2000),
        rng.choice([12, 36, 60, 360], 2000),
        rng.integers(0, 100, 2000),
        (rng.random(2000) < 0.05) * rng.uniform(500, 900, 2000),
    ):
        assert not extremes.likely_codes(values.astype(float)).any()


@pytest.mark.parametrize(("noise", "code"), [(1, 9999999), (1, 5432), (0, -999)])
def test_a_wild_outcome_is_named(noise, code, model, loans):
    row = loans.repaid.first_valid_index()
    outcome = (loans.repaid + noise * loans.tenure).mask(loans.index == row, code)
    with pytest.warns(bo.ReliabilityWarning, match=rf"wild value in 1 row, first {code}.0 at row"):
        model({"repaid": outcome})


DAYS = pd.date_range("2023-01-01", periods=40)
DISGUISED = {
    "dates": [DAYS.strftime(f) for f in ("%Y-%m-%d", "%d.%m.%Y", "%d%b%Y", "%B %d, %Y", "%x %X")],
    "amounts": [
        [f.format(1000 + 50 * i) for i in range(40)]
        for f in ("USD {:,}", "{} kr", "{}k", "₹{}", "{} months")
    ],
}


@pytest.mark.parametrize(("kind", "cells"), [(k, c) for k, v in DISGUISED.items() for c in v])
def test_dates_and_amounts_as_text_are_refused_unless_declared_a_category(kind, cells, model):
    with pytest.raises(bo.DataError, match=f"'home' holds {kind} stored as text.* at row 0"):
        model({"home": cycle(*cells)})
    assert "pool(home)" in repr(model({"home": pd.Categorical(cycle(*cells))}))


def test_a_few_dates_are_levels_with_a_warning(model):
    with pytest.warns(bo.ReliabilityWarning, match="dates stored as text"):
        assert "C(home)" in repr(model({"home": cycle("2020-01-01", "2020-02-01")}))


@pytest.mark.parametrize(
    "cells",
    [
        ["0", "1", "2", "3", "4", "5+"],
        ["<1", *"123456789", "10 or more"],
        ["36 months", "60 months"],
        [f"2020-{month:02}" for month in range(1, 13)],
    ],
)
def test_bands_and_periods_are_categories(cells, model):
    assert set(model({"home": cycle(*cells)})._spec.encoders[1].levels) == set(cells)


def test_the_dirty_cell_is_named(model, loans):
    with pytest.raises(bo.DataError, match="1 row, first '#DIV/0!' at row 77"):
        model({"income": loans.income.astype(str).mask(loans.index == 77, "#DIV/0!")})


@pytest.mark.parametrize("dtype", [object, str])
def test_blank_strings_among_numbers_are_gaps(dtype, model, loans):
    rows = loans.index % 9 == 0
    blanked = model({"income": loans.income.astype(dtype).mask(rows, " ")})
    assert_same_arrays(blanked, model({"income": loans.income.mask(rows)}))


def test_labels_that_differ_in_case_merge_with_a_warning(model):
    with pytest.warns(bo.ReliabilityWarning, match="'AAA', 'Aaa'.*To keep them apart"):
        merged = model({"home": cycle("AAA", "Aaa", "B")})
    assert_same_arrays(merged, model({"home": cycle("AAA", "AAA", "B")}))


def test_unicode_spellings_are_one_level(model):
    town = "Orléans"
    spellings = cycle(town, unicodedata.normalize("NFD", town), f"\ufeff{town}", "Lyon")
    assert_same_arrays(model({"home": spellings}), model({"home": cycle(town, town, town, "Lyon")}))


@pytest.mark.parametrize(
    ("no", "yes"),
    [
        ("Decline", "Approve"),
        ("denied", "ACCEPTED"),
        ("F", "T"),
        (np.float16(0), np.float16(1)),
        (Decimal("0.000"), Decimal("1.000")),
    ],
)
def test_the_usual_words_for_a_decision(no, yes, model, loans):
    assert_same_arrays(model({"approved": np.where(loans.approved, yes, no)}), model())


def test_other_words_need_approved_as(model, loans):
    status = {"approved": np.where(loans.approved, cycle("Auto", "Manual"), cycle("KO", "Cut"))}
    named = model(status, approved_as=["auto", "Manual"])
    assert_same_arrays(named, model())
    assert "'KO'" in repr(named)
    with pytest.raises(bo.DataError, match="approved_as="):
        model(status)
    with pytest.raises(bo.DataError, match="approved_as has 'OK'"):
        model(status, approved_as="OK")
    with pytest.warns(bo.ReliabilityWarning, match="approved_as has 'Manul'"):
        model(status, approved_as=["Auto", "Manul"])


@dataclass(frozen=True)
class OwnCoin(bo.families.Bernoulli):
    @property
    def levels(self):
        return {0: 0.0, 1: 1.0}


@pytest.mark.parametrize("family", [OwnCoin(), bo.families.Levels({"good": 1, "bad": 0})])
def test_event_goes_with_any_family_of_two_levels(family, loans, loan_roles, loan_fit, quick_fit):
    table = loans.assign(repaid=loans.repaid.map({1: "good", 0: "bad"}))
    fit = quick_fit(table, **loan_roles, event="good", family=family)
    actual, expected = (f.evaluate(1, payoff=PAYOFF).summary()["mean"] for f in (fit, loan_fit))
    np.testing.assert_allclose(actual, expected, atol=0.03)


def test_a_level_that_only_rejects_have_is_named(model, loans):
    rows = loans.index[loans.approved == 0]
    with pytest.warns(bo.ReliabilityWarning, match=r"nobody was approved with 'boat' \(12 rows"):
        model({"home": loans.home.mask(loans.index.isin(rows[:12]), "boat")})
    assert "'boat' (1 row)" in repr(
        model({"home": loans.home.mask(loans.index == rows[0], "boat")})
    )


def test_a_gap_that_only_a_reject_has_is_named(loans, loan_roles):
    table = loans.assign(income=loans.income.mask(loans.index == loans.approved.idxmin()))
    with pytest.raises(bo.DataError, match=r"'income' has an empty cell \(1 row"):
        bo.frequentist.estimate(table, **loan_roles, policies=1, payoff=PAYOFF)


@pytest.mark.parametrize("term", ["income**2", "income^3", "income*income", "log(`income`)**2"])
def test_a_power_is_not_dropped(term, model):
    with pytest.raises(bo.DataError, match=r"write I\(.*income.*\*\*[23]\)"):
        model(approval_formula=f"income + {term}")


def test_a_power_of_a_sum_still_crosses_its_terms(model):
    crossed = model(approval_formula="(income + home)**2")
    assert_same_arrays(crossed, model(approval_formula="income * home"))


def test_the_widest_term_is_named(model, loans):
    wide = {
        "home": "h" + (loans.index % 40).astype(str),
        "income": "i" + (loans.index // 20).astype(str),
    }
    with pytest.raises(bo.DataError, match=r"widest term is 'pool\(home\):pool\(income\)'"):
        model(wide, approval_formula="home * income")


def test_a_lazy_table_is_told_how_to_become_a_real_one(loans, loan_roles):
    with pytest.raises(bo.DataError, match=r"polars LazyFrame.*\.collect\(\)"):
        bo.OneSidedModel(pl.from_pandas(loans).lazy(), **loan_roles)


def test_a_series_or_an_array_stands_for_a_column(model, loans, loan_roles):
    person, before = loans.index // 2, loans[["income", "home", "tenure"]]
    table = before.copy()
    by_values = bo.OneSidedModel(
        table,
        outcome=loans.repaid.dropna().sample(frac=1, random_state=0),
        approved=pl.Series(loans.approved == 1),
        covariates=np.array(["income", "home"]),
        shadow="tenure",
        weights=loans.amount.tolist(),
        cluster=person,
    )
    assert_same_arrays(by_values, model({"person": person}, weights="amount", cluster="person"))
    assert by_values._spec.table.total_weight == loans.amount.sum() and table.equals(before)
    assert model(outcome=loans.repaid)._spec.table.roles.outcome == "repaid"
    with pytest.raises(bo.DataError, match="length of the weights is wrong"):
        model(weights=np.ones(5))


@pytest.fixture(scope="module")
def grouped(loans):
    coarse = loans.assign(income=loans.income.round(-4) // 20_000, tenure=loans.tenure.round())
    names = ["income", "home", "tenure", "approved", "repaid"]
    return coarse.groupby(names, dropna=False).size().rename("n").reset_index()


def test_counts_give_the_ungrouped_answer(grouped, loan_roles, quick_fit, tmp_path):
    table = grouped.assign(n=grouped.n.mask(grouped.index == 3, 0), gain=grouped.index % 3 / 2)
    quick_fit(table, 20, **loan_roles, counts="n").save(tmp_path / "fit.nc")
    raw = quick_fit(table.loc[table.index.repeat(table.n)], 20, **loan_roles)
    fit, rule = bo.load(tmp_path / "fit.nc"), table.tenure > 5
    actual = fit.evaluate(
        {"a": rule[::-1], "b": lambda d: d.tenure > 5},
        payoff={1: table.gain.to_numpy(), 0: -1},
        by="home",
    )
    policies = dict.fromkeys("ab", lambda d: d.tenure > 5)
    expected = raw.evaluate(policies, payoff={1: "gain", 0: -1}, by="home")
    pd.testing.assert_frame_equal(actual.summary(), expected.summary())
    assert f"{table.n.sum()} applicants" in repr(fit) and "a count of 0" in repr(fit)


def test_counts_and_weights_are_told_apart(grouped, loan_roles, model):
    with pytest.warns(bo.ReliabilityWarning, match="pass counts='n'"):
        bo.OneSidedModel(grouped, **loan_roles, weights="n")
    with pytest.raises(bo.DataError, match="whole number"):
        model({"n": 1.5}, counts="n")
    with pytest.raises(bo.DataError, match="limit is 5,000,000"):
        model({"n": 10**9}, counts="n")


def test_a_giant_cluster_is_refused_and_a_large_one_named(model, loans):
    with pytest.raises(bo.DataError, match="98% of the applicants in one cluster, first -1"):
        model(cluster=np.where(loans.index < 16, loans.index, -1))
    with pytest.warns(bo.ReliabilityWarning, match="25% of the applicants in one cluster"):
        model(cluster=np.where(loans.index < 600, loans.index, -1))


@pytest.mark.parametrize("kind", [pa.float64(), pa.float32()])
def test_an_arrow_nan_is_a_gap(loans, loan_roles, kind):
    cells = pa.array(loans["repaid"].to_numpy(), from_pandas=False).cast(kind)
    outcome = pd.Series(pd.arrays.ArrowExtensionArray(cells), name="repaid")
    arrow, roles = loans.assign(repaid=outcome), loan_roles | {"approved": None}
    for table, given in ((arrow, "repaid"), (loans.drop(columns="repaid"), outcome)):
        read = bo.OneSidedModel(table, **roles | {"outcome": given})._spec.table
        np.testing.assert_array_equal(read.approved, loans["approved"])
        assert len(read.levels) == 2
    assert not arrow["repaid"].isna().any()
