"""Reading each application's path through the lending funnel.

An application is decided by a rule or by judgement. If rejected, it may enter the test cell. An
offer may be booked, and a booked loan may have an outcome by now.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.data import columns
from bayes_onesided.data.reader import Reader
from bayes_onesided.data.roles import ONE_COLUMN, Roles
from bayes_onesided.errors import DataError

# A test cell whose size is this many standard errors from its expectation is refused. Chance alone
# almost never goes so far.
_MAX_CELL_SIZE_Z = 4.5


class Funnel(NamedTuple):
    """How far each application went. Every field has one entry for each row.

    Attributes
    ----------
    automatic
        A rule made the decision, with no judgement.
    cell
        The row was rejected, and a lottery then put it in the test cell.
    test_chance
        The chance of entering the test cell if rejected. It is NaN for an approved row for which
        the table does not give one.
    booked
        The row became a loan.
    seen
        The row's outcome is known.
    """

    automatic: Bools
    cell: Bools
    test_chance: Floats
    booked: Bools
    seen: Bools


def read_decisions(reader: Reader, frame: pd.DataFrame, roles: Roles) -> Bools:
    """Mark the rows that the table calls approved or, if it does not say, that have an outcome."""
    if roles.approved is None:
        if roles.approved_as:
            raise DataError("approved_as names labels of a column. Name the column with approved=.")
        return ~columns.blanks(frame[roles.outcome])
    series, approving = frame[roles.approved], roles.approved_as
    if not approving:
        remedy = ", or name the labels that mean approved with approved_as="
        return reader.flags(series, "the approval", remedy)
    codes, labels = reader.factorize(series)
    columns.refuse_gaps(series, codes < 0, "Give every row its decision.", "the approval")
    wanted = {reader.level(label) for label in approving}
    approved = np.array([reader.level(label) in wanted for label in labels])[codes]
    if not approved.any():
        raise DataError(
            f"approved_as has {columns.listing(list(approving))}, but column {series.name!r} has "
            f"only {columns.listing(labels)}. Name one or more of those."
        )
    return approved


def read_loans(
    reader: Reader, frame: pd.DataFrame, roles: Roles, offered: Bools
) -> tuple[Bools, Bools]:
    """Return two masks: the offers that became loans, and the loans whose outcomes are read."""
    booked = read_flags(reader, frame, roles, "booked", offered, default=True)
    if roles.duration is not None:
        return booked, booked & ~columns.blanks(frame[roles.outcome])
    return booked, read_flags(reader, frame, roles, "matured", booked, default=True)


def read_cell(reader: Reader, frame: pd.DataFrame, roles: Roles) -> Bools:
    """Mark the rejects whom a lottery then approved."""
    has_chance = roles.test_chance is not None or roles.common_test_chance is not None
    if (roles.test_cell is not None) != has_chance:
        raise DataError(
            "test_cell= and test_chance= go together. The first marks the rejects whom a lottery "
            "approved, and the second is a reject's chance in that lottery, such as 0.03."
        )
    return read_flags(reader, frame, roles, "test_cell")


def read_funnel(
    reader: Reader, frame: pd.DataFrame, roles: Roles, approved: Bools, cell: Bools
) -> Funnel:
    """Read each application's path, and refuse a table whose columns contradict each other."""
    for option in ("booked", "matured", "duration"):
        if getattr(roles, option) is not None and roles.approved is None:
            raise DataError(
                f"With {option}=, an approved applicant may have no outcome, so the blanks in "
                f"column {roles.outcome!r} cannot tell who was rejected. Name the decisions with "
                "approved=."
            )
    offered = approved | cell
    booked, seen = read_loans(reader, frame, roles, offered)
    if roles.booked is not None:
        series = frame[roles.booked]
        booked_rejects = read_flags(
            reader, frame, roles, "booked", ~offered & ~columns.blanks(series)
        )
        if booked_rejects.any():
            raise DataError(
                f"Column {roles.booked!r} (the booked offers) says yes for a rejected applicant in "
                f"{columns.row_count(booked_rejects)}, first "
                f"{columns.describe_first_cell(series, booked_rejects)}. If a lottery approved "
                "them, mark them with test_cell=. If a person overrode the rejection, record them "
                "as approved."
            )
    _require_outcomes(reader, frame[roles.outcome], roles, seen, approved)
    automatic = read_flags(reader, frame, roles, "automatic")
    return Funnel(automatic, cell, _read_chance(reader, frame, roles, approved, cell), booked, seen)


def require_plausible_cell_size(
    frame: pd.DataFrame,
    roles: Roles,
    funnel: Funnel,
    rejected: Bools,
    weight: Floats,
    cluster: Ints,
) -> None:
    """Refuse a test cell whose size is too far from what the stated chances would give.

    The weighted count is compared with its expectation. The variance treats the rows of a cluster
    as perfectly correlated, which is the worst case.
    """
    if roles.test_cell is None:
        return
    weight, chance = weight * rejected, np.nan_to_num(funnel.test_chance)
    residuals = np.bincount(cluster, weight * (funnel.cell - chance))
    variance = np.sum(np.bincount(cluster, weight * np.sqrt(chance * (1 - chance))) ** 2)
    if abs(residuals.sum()) > _MAX_CELL_SIZE_Z * np.sqrt(variance) + 2 * weight.max():
        observed, expected = weight @ funnel.cell, weight @ chance
        where = f", first at row {columns.first_row(frame.index, funnel.cell)}" * bool(observed)
        raise DataError(
            f"Column {roles.test_cell!r} (the test cell) marks {observed:,.0f} of "
            f"{weight.sum():,.0f} rejects{where}, but test_chance would give about "
            f"{expected:,.0f}. It must be a reject's chance in the lottery, as a fraction: here "
            f"about {observed / weight.sum():.2g}. If only some rejects took part, give a column "
            "with 0 for the others. If the table holds only a sample of the rejects, pass "
            "weights=."
        )


def read_flags(
    reader: Reader,
    frame: pd.DataFrame,
    roles: Roles,
    option: str,
    among: Bools | None = None,
    *,
    default: bool = False,
) -> Bools:
    """Read the yes/no column of the role `option`, on the rows that `among` marks.

    Other rows are False, whatever they hold. If the role has no column, the marked rows get
    `default`.
    """
    among = np.ones(len(frame), dtype=bool) if among is None else among
    name: Hashable | None = getattr(roles, option)
    if name is None:
        return among & default
    flags = np.zeros(len(frame), dtype=bool)
    if among.any():
        flags[among] = reader.flags(frame[name][among], ONE_COLUMN[option].what)
    return flags


def _read_chance(
    reader: Reader, frame: pd.DataFrame, roles: Roles, approved: Bools, cell: Bools
) -> Floats:
    """Return each row's chance of entering the test cell if rejected, or NaN if it is not known."""
    if (common := roles.common_test_chance) is not None:
        if not 0 <= common <= 1 or (common == 0 and cell.any()):
            where = f", whose first row is {columns.first_row(frame.index, cell)}" * bool(
                cell.any()
            )
            raise DataError(
                f"test_chance is {common:g}, which cannot have drawn the test cell in column "
                f"{roles.test_cell!r}{where}. Give a fraction above 0 and up to 1, such as 0.03 "
                "for 3%."
            )
        return np.full(len(frame), common)
    if roles.test_chance is None:
        return np.zeros(len(frame))
    series = frame[roles.test_chance]
    chance = np.full(len(frame), np.nan)
    chance[~approved] = reader.numbers(series[~approved])
    remedy = "Give every reject its chance, which is 0 if it could not enter the lottery."
    columns.refuse_gaps(series, np.isnan(chance) & ~approved, remedy, "the test chance")
    if (outside := (chance < 0) | (chance > 1)).any():
        raise DataError(
            f"Column {series.name!r} (the test chance) is outside 0 to 1 in "
            f"{columns.row_count(outside)}, first {columns.describe_first_cell(series, outside)}. "
            "Give fractions, not percentages."
        )
    if (impossible := cell & (chance == 0)).any():
        raise DataError(
            f"Column {series.name!r} (the test chance) is 0 for {columns.row_count(impossible)} "
            f"of the test cell, first at row {columns.first_row(series.index, impossible)}. Give "
            "them the chance that they had. If they were picked by hand, record them as approved "
            "and outside the cell."
        )
    # An approval may say what its chance would have been. Any other entry there is a filler:
    # one that no reject could have had, or a 0 or a 1 throughout.
    stated = pd.to_numeric(series[approved].astype(object), errors="coerce").to_numpy(dtype=float)
    possible = (np.nanmin(chance) <= stated) & (stated <= np.nanmax(chance))
    if set(np.unique(stated[possible])) not in ({0}, {1}):
        chance[approved] = np.where(possible, stated, np.nan)
    return chance


def _require_outcomes(
    reader: Reader, outcome: pd.Series, roles: Roles, seen: Bools, approved: Bools
) -> None:
    """Refuse outcomes that are missing where they should be seen, or that do not vary."""
    seen_outcomes = outcome[seen]
    if (gaps := columns.blanks(seen_outcomes)).any():
        who = "approved applicants" if (seen == approved).all() else "loans that should have one"
        remedies = [
            "If those offers were not taken up, pass booked=."
            if roles.booked is None
            else f"If those offers were not taken up, say so in column {roles.booked!r}.",
            "If the loans are still running, pass duration= and horizon=, or matured=."
            if roles.matured is None
            else f"If the loans are still running, say so in column {roles.matured!r}.",
        ]
        raise DataError(
            f"Column {roles.outcome!r} is empty for {gaps.sum():,} of {len(seen_outcomes):,} "
            f"{who}, first at row {columns.first_row(seen_outcomes.index, gaps)}. Dropping them, "
            f"or recoding them as rejected or repaid, biases the answer. {' '.join(remedies)}"
        )
    if roles.duration is not None:  # A loan's age may tell what its empty outcome does not.
        return
    if not (seen & approved).any():
        raise DataError(
            f"No approved applicant has a booked and matured loan, so column {roles.outcome!r} has "
            "nothing to learn from. Check that yes means booked, and matured, in those columns."
        )
    if reader.distinct(seen_outcomes) < 2:
        raise DataError(
            f"Column {roles.outcome!r} is constant: it is "
            f"{columns.as_python(seen_outcomes.iloc[0])!r} for every approved applicant, so there "
            "is nothing to learn. Use an outcome that varies."
        )
