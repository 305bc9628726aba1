"""Tables as users have them give a clean table's result, or an error that names the column."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bayes_onesided as bo


def spelled(series, no, yes):
    variants = np.array([[no, f" {no.upper()}"], [yes, f"{yes.title()}  "]], dtype=object)
    cells = variants[series.fillna(0).astype(int), np.arange(len(series)) % 2]
    return pd.Series(cells, index=series.index).where(series.notna())


def with_empty_rows(d):
    blank = pd.DataFrame(np.nan, index=[-1, -2], columns=d.columns).assign(home=[" ", None])
    return pd.concat([d.iloc[:5], blank, d.iloc[5:]])


SAME = {
    "words": lambda d: d.assign(
        approved=spelled(d.approved, "rejected", "approved"), repaid=spelled(d.repaid, "no", "yes")
    ),
    "true and false": lambda d: d.assign(approved=spelled(d.approved, "false", "true")),
    "booleans": lambda d: d.astype({"approved": bool, "repaid": "boolean"}),
    "nullable": lambda d: d.convert_dtypes(),
    "arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda d: d.astype({"home": "category", "approved": "category"}),
    "objects": lambda d: d.astype(object),
    "case and spaces": lambda d: d.assign(
        home=d.home.where(d.index % 2 == 0, " " + d.home.str.upper())
    ),
    "text index": lambda d: d.set_axis([f"id {i}" for i in d.index]),
    "repeated index": lambda d: d.set_axis(d.index // 3),
    "two-level index": lambda d: d.set_index([d.index // 3, d.index % 3]),
    "filler of zero": lambda d: d.assign(repaid=d.repaid.fillna(0)),
    "filler of minus infinity": lambda d: d.assign(repaid=d.repaid.fillna(-np.inf)),
    "filler of text": lambda d: d.assign(repaid=spelled(d.repaid, "no", "yes").fillna("n/a")),
    "empty rows": with_empty_rows,
    "polars": pl.from_pandas,
}


@pytest.mark.parametrize("change", SAME.values(), ids=SAME)
def test_messy_tables_give_the_clean_result(
    change, loans, loan_roles, loan_fit, quick_fit, tmp_path
):
    table = change(loans)
    before = table.clone() if isinstance(table, pl.DataFrame) else table.copy()
    fit = quick_fit(table, **loan_roles)
    ask = {"policies": {"rule": lambda d: d["income"] > 38_000}, "payoff": {1: "amount", 0: -900}}
    expected = loan_fit.evaluate(**ask).summary()
    pd.testing.assert_frame_equal(fit.evaluate(**ask).summary(), expected)
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bo.load(tmp_path / "fit.nc").evaluate(**ask).summary(), expected)
    assert table.equals(before)


def test_left_out_rows_are_stated(loans, loan_roles):
    assert "2 rows left out" in repr(bo.OneSidedModel(with_empty_rows(loans), **loan_roles))


def test_approval_defaults_to_having_an_outcome(loans, loan_roles, loan_fit, quick_fit):
    fit = quick_fit(loans, **loan_roles | {"approved": None})
    pd.testing.assert_frame_equal(fit.mean().summary(), loan_fit.mean().summary())


def test_odd_column_names(loans, loan_fit, quick_fit):
    names = {"income": "revenu (€) / année", "home": 7, "tenure": "class", "repaid": "<b>"}
    fit = quick_fit(
        loans.rename(columns=names),
        outcome="<b>",
        covariates=["revenu (€) / année", 7],
        shadow="class",
        outcome_formula="s(`revenu (€) / année`) + `7` + s(`class`)",
    )
    np.testing.assert_allclose(fit.mean().summary(), loan_fit.mean().summary())
    assert "<b>," not in fit._repr_html_() and "&lt;b&gt;" in fit._repr_html_()


def test_labels_need_the_event(loans, loan_roles, loan_fit, quick_fit):
    table = loans.assign(repaid=spelled(loans.repaid, "bad", "good"))
    with pytest.raises(bo.DataError, match=r"'repaid'.*event="):
        bo.OneSidedModel(table, **loan_roles)
    values = quick_fit(table, **loan_roles, event="Good").evaluate(1, payoff={"good": 1, "BAD": -3})
    pd.testing.assert_frame_equal(
        values.summary(), loan_fit.evaluate(1, payoff={1: 1, 0: -3}).summary()
    )


def at(name, row, value):
    return lambda d: d.assign(**{name: d[name].astype(object).mask(d.index == row, value)})


REFUSED = [
    (None, {"covariates": ["incme"]}, "no column 'incme'. Did you mean 'income'"),
    (None, {"shadow": ["income"]}, "'income' is given as a covariate and again as a shadow"),
    (None, {"approval_formula": "income + tenure"}, "'tenure' is in approval_formula"),
    (None, {"outcome_formula": "income"}, "'tenure' is not in outcome_formula"),
    (None, {"outcome_formula": "tenure + amount"}, "'amount' is in a formula"),
    (None, {"outcome_formula": "tenure + open('x')"}, "Cannot use"),
    (None, {"cluster": "home"}, "'home'.*only 3 values"),
    (
        lambda d: d.assign(approved=d.approved.mask(d.index < 50, 1)),
        {},
        "'repaid' is empty.*biases",
    ),
    (lambda d: d.assign(approved=0), {}, "'approved', nobody"),
    (lambda d: d.assign(approved=1), {}, "'approved', everybody"),
    (at("approved", 3, "maybe"), {}, "'approved'.*'maybe' at row 3"),
    (at("approved", 3, None), {}, "'approved'.*is empty"),
    (lambda d: d.assign(repaid=1), {}, "'repaid' is constant"),
    (lambda d: d.assign(tenure=2), {}, "'tenure' is constant"),
    (at("income", 4, np.inf), {}, "'income' is infinite.*row 4"),
    (
        lambda d: d.assign(income=d.income.map("{:,.0f}".format)),
        {},
        "'income' holds numbers stored",
    ),
    (
        lambda d: d.assign(tenure=d.tenure.map("{:.1f}%".format)),
        {},
        "'tenure' holds numbers stored",
    ),
    (at("income", 4, "1,200"), {}, "'income' holds numbers stored"),
    (
        lambda d: d.assign(home=[f"A{i}" for i in d.index]),
        {},
        "'home' has (\\S+) different labels in \\1 .*an ID",
    ),
    (lambda d: d.assign(home=pd.Timestamp("2020-01-01")), {}, "'home' holds dates"),
    (lambda d: d.assign(amount=0), {"weights": "amount"}, "'amount'.*must be positive"),
    (
        None,
        {
            "outcome_formula": "s(income) * s(tenure) * C(amount) * home",
            "covariates": ["income", "amount", "home"],
        },
        "limit is 1,500",
    ),
    (lambda d: d.iloc[:0], {}, "no rows"),
    (lambda d: pd.concat([d, d.income], axis=1), {}, "Two columns are named 'income'"),
    (lambda d: d.to_numpy(), {}, "Expected a pandas or Polars"),
    (with_empty_rows, {"approved": None}, "Every column is empty in 2 rows"),
]


@pytest.mark.parametrize(("change", "roles", "message"), REFUSED, ids=[r[2] for r in REFUSED])
def test_bad_tables_are_refused(change, roles, message, loans, loan_roles):
    with pytest.raises(bo.DataError, match=message):
        bo.OneSidedModel(change(loans) if change else loans, **loan_roles | roles)


@pytest.mark.parametrize("filler", [np.nan, 0.0])
def test_a_column_that_reveals_approval_warns_once(filler, loans, loan_roles):
    table = loans.assign(income=loans.income.where(loans.approved == 1, filler))
    with pytest.warns(bo.ReliabilityWarning, match="'income' is (empty|constant)") as caught:
        bo.OneSidedModel(table, **loan_roles)
    assert len(caught) == 1 and caught[0].filename == __file__


def test_missing_covariates_keep_their_rows(loans, loan_roles, quick_fit):
    gaps = loans.index % 9 == 0
    table = loans.assign(income=loans.income.mask(gaps), home=loans.home.mask(gaps[::-1]))
    fit = quick_fit(table, **loan_roles)
    assert "800 applicants" in repr(fit)
    assert repr(fit).count("89 missing values kept") == 2
    assert fit.predict(table[gaps]).summary().notna().all(axis=None)


def test_wide_integers_and_string_views_are_read(loans, loan_roles):
    def model(table, **roles):
        return bo.OneSidedModel(table, **loan_roles | roles)._spec

    clean = model(loans, covariates=["amount", "home"])
    wide = pl.from_pandas(loans).cast({"amount": pl.Int128})
    wide = wide.with_columns(who=pl.int_range(len(loans)).cast(pl.Int128) * 2**50 * 2**50)
    view = loans.assign(home=pd.arrays.ArrowExtensionArray(pa.array(loans.home, pa.string_view())))
    for table in wide, view:
        actual = model(table, covariates=["amount", "home"])
        np.testing.assert_array_equal(actual.matrices[0], clean.matrices[0])
    assert len(np.unique(model(loans, cluster=wide["who"]).table.cluster)) == len(loans)
    assert clean.table.column(view.home, "by=").tolist() == loans.home.tolist()
    assert str(view.home.dtype) == "string_view[pyarrow]"


def test_counts_that_pass_the_limit_of_cells_are_refused(loans, loan_roles):
    table = loans.join(pd.DataFrame(np.zeros((len(loans), 200)))).assign(count=5000)
    with pytest.raises(bo.DataError, match=r"'count'.*600,000,000 cells"):
        bo.OneSidedModel(table, **loan_roles, counts="count")
