"""The laws that every call obeys on every book."""

import re
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import bayes_onesided as bo
from case_studies.studies.unkind_books import BOOKS
from tests.contract.calls import CALLS, DRAWS, Case, case

RATES = re.compile(r"^(?!.*(difference|ratio)).*(rate|share|^p_|auc|ks|probability|declined|known)")
EVERY_PAIR = pytest.mark.parametrize(("book", "name"), [(b, n) for b in BOOKS for n in CALLS])


def tables(figures):
    """Yield a call's figures as tables of numbers."""
    for part in figures if isinstance(figures, tuple) else [figures]:
        if isinstance(part, str):
            numbers = re.findall(r"\d[\d,]*\.\d+|(?<=€)[\d,]+", part.partition("The model")[0])
            part = [float(number.replace(",", "")) for number in numbers]
        yield pd.DataFrame(part).select_dtypes(["number", "bool"]).astype(float)


def restyled(table, book):
    """Return the same rows with other labels, dtypes and weights' scale, and junk where unread."""
    rng, loan = np.random.default_rng(1), table["booked"]
    junk = rng.choice([0, 1, 7], len(table))
    if table["y"].dtype == float:  # Some writers of Parquet keep NaN, which Arrow holds as a value.
        table = table.assign(y=pd.arrays.ArrowExtensionArray(pa.array(table["y"].to_numpy())))
    return table.assign(
        weight=table["weight"] / 7,
        score=table["score"].astype("double[pyarrow]"),
        accounts=table["accounts"].astype("Int32"),
        branch=table["branch"].astype(str) + " ",
        cell=table["cell"].map({True: " YES", False: "no "}).astype("category"),
        approved=table["approved"].astype("Int8"),
        decision=table["decision"].str.upper(),
        matured=table["matured"].astype(float).where(loan, junk),
        duration=table["duration"].where(loan, junk),
        unread=rng.random(len(table)),
    ).set_axis(np.arange(len(table))[::-1] // 2)


@cache
def twin(name):
    """Return the case of a restyled table, whose fit has been saved and loaded."""
    original = case(name)
    table = restyled(original.table, original.book)
    with tempfile.TemporaryDirectory() as folder:
        original.book.fit(table, DRAWS).save(path := Path(folder) / "fit.nc")
        fit = bo.load(path)
    return Case(original.book, table, fit, restyled(original.others, original.book))


@EVERY_PAIR
def test_figures_are_possible_or_the_call_is_refused_by_name(book, name):
    if not case(book).can(name):
        with pytest.raises(bo.DataError, match=r"duration=|impute"):
            case(book)[name]
        return
    for table in tables(case(book)[name]):
        table = table.drop(columns=["worst_case", "best_case"], errors="ignore")
        assert table.size and np.isfinite(table.to_numpy()).all(), table
        for column in table.columns.map(str):
            if RATES.search(column):
                assert table[column].between(0, 1 + 1e-9).all(), column
            if column.endswith("lower"):
                assert (table[column] <= table[column.replace("lower", "upper")]).all(), column
    if isinstance(page := case(book)[name], str):
        assert not re.search(r"\b(nan|inf)\b", page)
        assert not re.search(r"[−-]\d+(\.\d+)?%|\d{4}(\.\d+)?%", page.partition("Checks")[0])


@EVERY_PAIR
def test_a_saved_fit_of_the_table_in_another_style_gives_the_same_figures(book, name):
    if case(book).can(name):
        for first, second in zip(tables(case(book)[name]), tables(twin(book)[name]), strict=True):
            np.testing.assert_allclose(second, first, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("book", BOOKS)
def test_the_order_of_rows_and_counts_against_repeats_matter_only_as_the_seed_does(book):
    original = case(book)
    repeated = original.table.iloc[np.arange(len(original.table)).repeat(original.table["count"])]
    shuffled = repeated.sample(frac=1, random_state=0)
    fit = original.book.fit(shuffled, DRAWS, counts=None)
    other = Case(original.book, shuffled, fit, original.others.sample(frac=1, random_state=0))
    for name in ("mean", "evaluate", "evaluate_groups", "evaluate_population", "forecast"):
        first, second = (next(tables(c[name])) for c in (original, other))
        widths = [table["upper"] - table["lower"] for table in (first, second)]
        # These are about four standard errors of a difference between two runs of 2 × DRAWS draws.
        assert (abs(first["mean"] - second["mean"]) <= 4 * first["sd"] / DRAWS**0.5).all(), name
        assert (abs(np.log(widths[0] / widths[1])) <= 5 / (2 * DRAWS) ** 0.5).all(), name
