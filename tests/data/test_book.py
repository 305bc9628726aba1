"""Tables that contradict what is declared of them are refused, and doubtful ones warned of."""

import warnings

import numpy as np
import pytest

import bayes_onesided as bo
from tests.estimation.test_books import OPTIONS, book

TABLE, ROLES, _ = book(OPTIONS, 3000)
IN_CELL, REJECT = TABLE.cell.idxmax(), (~TABLE.approved & ~TABLE.cell).idxmax()
LOAN = (TABLE.booked & TABLE.matured).idxmax()


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        (
            (IN_CELL, "chance", 0),
            {},
            f"'chance'.* is 0 for 1 row of the test cell, first at row {IN_CELL}",
        ),
        ((REJECT, "chance", 3), {}, f"'chance'.*at row {REJECT}.*not percentages"),
        ((REJECT, "chance", np.nan), {}, f"'chance'.*empty.*row {REJECT}"),
        (None, {"test_chance": 0.03}, "'cell'.*would give about.*here about 0.1"),
        (None, {"test_chance": 0}, "cannot have drawn the test cell"),
        (None, {"test_chance": None}, "go together"),
        ((REJECT, "booked", True), {}, f"'booked'.*rejected applicant.*row {REJECT}.*test_cell="),
        ((LOAN, "y", np.nan), {}, f"'y' is empty for 1 of.*row {LOAN}.*'matured'"),
        ((LOAN, "y", np.nan), {"booked": None, "matured": None}, "pass booked=.*or matured="),
        (None, {"approved": None}, "booked=.*approved="),
        (None, {"automatic": "a"}, "one role"),
    ],
)
def test_a_contradiction_is_refused_with_its_column_row_and_remedy(cell, options, message):
    table = TABLE.copy()
    if cell:
        table.loc[cell[:2]] = cell[2]
    with pytest.raises(bo.DataError, match=message):
        bo.OneSidedModel(table, **ROLES | options)


@pytest.mark.parametrize("dated", [False, True])
def test_marking_only_early_defaults_as_matured_is_warned_of(dated):
    table, roles, _ = book(["matured"], 5000)
    month = np.random.default_rng(0).integers(24, size=5000)
    table = table.assign(month=month) if dated else table
    with pytest.warns(bo.ReliabilityWarning, match="'matured'.*by their age alone"):
        bo.OneSidedModel(table.assign(matured=(month < 14) | (table.y == 0)), **roles)
    with warnings.catch_warnings(action="error"):
        bo.OneSidedModel(table.assign(matured=month < 14), **roles)
        bo.OneSidedModel(table.assign(matured=month < 14 - 4 * table.a), **roles)
