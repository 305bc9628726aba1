"""The user's table, checked: who was approved, and what was seen."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.data import alignment, columns, durations, loan_outcome, sampling
from bayes_onesided.data.book import (
    Funnel,
    read_cell,
    read_decisions,
    read_funnel,
    require_plausible_cell_size,
)
from bayes_onesided.data.durations import Durations
from bayes_onesided.data.outcome import read_outcome
from bayes_onesided.data.period import Period, read_period
from bayes_onesided.data.reader import READER, Reader
from bayes_onesided.data.roles import Roles, attach_role_columns
from bayes_onesided.errors import DataError


@dataclass(frozen=True, eq=False)
class Table:
    """The checked table, with one entry for each applicant. A row with a count of 3 has three.

    Attributes
    ----------
    approved
        What the lender's process decided, so it is False in the test cell.
    outcome
        The outcome, or NaN where it was not seen. With `levels` it is the level's position.
    levels, level_values
        The outcome's levels, and the number that each stands for. Both are empty for an amount.
    weight, total_weight
        The sampling weights scaled to mean 1, and their sum as they were given.
    cluster
        Each entry's cluster, numbered from 0.
    included
        A mask over the user's rows. It leaves out those that are wholly empty or have a count of 0.
    repeats
        The count of each included row.
    funnel
        How far each application went.
    durations
        The loans' follow-up, if `duration=` was given. The outcome is then that at the horizon, in
        the `frame` too, and a running loan's is not seen.
    recorded_outcome
        With `duration=`, the outcome's column as the user gave it.
    rules
        Descriptions of the automatic decisions that were detected, as opposed to declared.
    """

    frame: pd.DataFrame
    roles: Roles
    approved: Bools
    outcome: Floats
    levels: tuple[str, ...]
    level_values: tuple[float, ...]
    weight: Floats
    cluster: Ints
    included: Bools
    reader: Reader
    repeats: Ints
    total_weight: float
    funnel: Funnel
    durations: Durations | None = None
    recorded_outcome: pd.Series | None = None
    rules: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def period(self) -> Period | None:
        """When each application was decided, if the table says."""
        if (name := self.roles.period) is None or name not in self.frame.columns:
            return None
        return read_period(self.reader, self.frame[name])

    @property
    def first_entries(self) -> Ints:
        """The position of the first entry of each included row of the user's table."""
        return self.repeats.cumsum() - self.repeats

    @property
    def user_frame(self) -> pd.DataFrame:
        """The included rows of the user's table, once each whatever their counts."""
        return self.frame if len(self.repeats) == len(self) else self.frame.iloc[self.first_entries]

    @property
    def recorded_frame(self) -> pd.DataFrame:
        """The `user_frame` with the outcomes as given, so that it reads the same again."""
        frame = self.user_frame.copy(deep=False)
        if self.recorded_outcome is not None:
            frame[self.roles.outcome] = self.recorded_outcome.array[self.first_entries]
        return frame

    def column(self, argument: Any, what: str) -> pd.Series:
        """Return a column, given by name or by its values, with one entry for each applicant.

        A Series or an array refers to the user's rows. `what` names the argument in error messages.
        """
        if alignment.is_name(argument):
            return columns.column(self.frame, argument)
        user_index = self.frame.index[self.first_entries]
        if isinstance(argument, pd.Series):
            if (argument := columns.in_pandas(argument)).index.equals(self.frame.index):
                return argument
            if len(argument) == len(self.included) and argument.index[self.included].equals(
                user_index
            ):
                argument = argument[self.included]
            series = alignment.aligned(argument, user_index, what)
        else:
            series = alignment.as_series(argument, what, len(self.included))
            if len(series) == len(self.included):
                series = series[self.included]
            elif len(series) == len(self):
                return series.set_axis(self.frame.index)
            elif len(series) != len(user_index):
                raise alignment.wrong_length(series.shape, what, len(self.included))
        return series.iloc[np.arange(len(user_index)).repeat(self.repeats)].set_axis(
            self.frame.index
        )

    @property
    def representative(self) -> Bools:
        """A mask of the rows whose outcomes the family describes.

        They are the judged approvals that were seen or, if there are none, all seen rows. Where
        loans still run, those that ended early are a biased sample, so only periods in which no
        loan is running count.
        """
        seen = self.funnel.seen
        if self.durations is not None:
            codes = self.period.codes if self.period else np.zeros(len(self), dtype=int)
            seen = seen & (np.bincount(codes, self.durations.running) == 0)[codes]
        judged_approvals = seen & self.approved & ~self.funnel.automatic
        return judged_approvals if judged_approvals.any() else seen

    @property
    def event_codes(self) -> tuple[str, str]:
        """With `event=`, what each of the two `levels` may also be called: the event is "1"."""
        return ("1", "0") if self.level_values[0] > self.level_values[1] else ("0", "1")

    @property
    def targets(self) -> Floats:
        """What payoffs are linear in: the outcome, or an indicator for each level but the first.

        The shape is (target, row), with 0 where the outcome was not seen.
        """
        if self.levels:
            return (self.outcome == np.arange(1, len(self.levels))[:, None]).astype(float)
        return np.where(self.funnel.seen, self.outcome, 0.0)[None]

    @property
    def target_coefficients(self) -> Floats:
        """The coefficients c that give the outcome as a number: y = c[0] + c[1:] @ targets."""
        if self.levels:
            return np.array(
                [self.level_values[0], *np.subtract(self.level_values[1:], self.level_values[0])]
            )
        return np.array([0.0, 1.0])

    @property
    def outcome_name(self) -> str:
        """What a mean of the outcome is called on an axis."""
        name, event = self.roles.outcome, self.roles.event
        return f"{name}" if event is None else f"{name} = {event}"


def read_table(
    data: Any,
    roles: Roles,
    levels: Mapping[Hashable, float] | None,
    reader: Reader = READER,
    *,
    detect_event: bool,
) -> Table:
    """Check the user's table.

    `levels` are the family's, or None for a numeric outcome. With `detect_event`, an outcome
    of two values is read as an event all the same.
    """
    user_frame = columns.as_frame(data)
    frame, roles = attach_role_columns(user_frame, roles)
    durations.require_consistent_options(roles)
    for name, _ in reader.special:
        columns.column(frame, name)
    included = _rows_with_content(user_frame, frame, roles)
    repeats = sampling.read_counts(
        reader, frame if included.all() else frame[included], roles.counts
    )
    rows = np.flatnonzero(included).repeat(repeats)
    included[included], repeats = repeats > 0, repeats[repeats > 0]
    whole = included.all() and len(rows) == len(included)
    # `set_axis` gives a copy, which pandas 3 puts off until either table is changed.
    frame = frame.set_axis(frame.index) if whole else frame.take(rows)
    if frame.empty:
        raise DataError("The table has no rows. Pass one row for every applicant.")
    cell = read_cell(reader, frame, roles)
    approved = _read_approval(reader, frame, roles, cell)
    funnel = read_funnel(reader, frame, roles, approved, cell)
    seen, outcome = frame[roles.outcome][funnel.seen], np.full(len(frame), np.nan)
    follow_up, recorded = None, None
    if roles.duration is None:
        outcome[funnel.seen], names, level_values = read_outcome(
            reader, seen, roles.event, levels, detect_event=detect_event
        )
    else:
        ended, roles, bad = loan_outcome.read_loan_outcome(reader, seen, roles, levels)
        outcome[funnel.seen], names, level_values = ended
        recorded = frame[roles.outcome]
        follow_up = _read_follow_up(reader, frame, roles, funnel.booked, outcome, bad)
        funnel = funnel._replace(seen=funnel.booked & ~follow_up.running)
        loan_outcome.require_something_to_learn(roles, follow_up, funnel.seen & approved)
        outlived = funnel.seen & ~follow_up.defaulted & (outcome != 1 - bad)
        frame[roles.outcome] = loan_outcome.with_good(
            recorded, outlived, outcome == 1 - bad, names[1 - bad]
        )
        outcome[outlived] = 1 - bad
    for name in roles.shadow:
        if reader.distinct(frame[name][funnel.seen]) < 2:
            raise DataError(
                f"Shadow column {name!r} is constant among the approved, so it cannot predict "
                "the outcome. Choose a shadow that varies."
            )
    weight = sampling.read_weights(reader, frame, roles.weights)
    cluster = sampling.read_clusters(reader, frame, roles.cluster)
    if roles.cluster is not None:
        sampling.require_usable_clusters(reader, frame[roles.cluster], cluster, weight)
    require_plausible_cell_size(frame, roles, funnel, ~approved, weight, cluster)
    return Table(
        frame=frame,
        roles=roles,
        approved=approved,
        outcome=outcome,
        levels=names,
        level_values=level_values,
        weight=weight / weight.mean(),
        cluster=cluster,
        included=included,
        reader=reader,
        repeats=repeats,
        total_weight=float(weight.sum()),
        funnel=funnel,
        durations=follow_up,
        recorded_outcome=recorded,
    )


def _read_follow_up(
    reader: Reader, frame: pd.DataFrame, roles: Roles, loans: Bools, outcome: Floats, bad: int
) -> Durations:
    """Read the durations, and check them against the periods if there are any."""
    if roles.period is None:
        return durations.read_durations(reader, frame, roles, loans, outcome, bad)
    period = read_period(reader, frame[roles.period])
    follow_up = durations.read_durations(reader, frame, roles, loans, outcome, bad, period.days)
    if reader.edition > 2:
        loan_outcome.require_running_loans(roles, follow_up, loans & ~period.stray, period)
    return follow_up


def _rows_with_content(user_frame: pd.DataFrame, frame: pd.DataFrame, roles: Roles) -> Bools:
    """Mark the rows that are not wholly empty.

    A weight or a cluster that was passed beside the table does not count as content.
    """
    empty = columns.empty_rows(user_frame)
    for name in {roles.outcome, roles.approved} - {None} if empty.any() else ():
        empty &= columns.blanks(frame[name])
    if empty.any() and roles.approved is None:
        raise DataError(
            f"Every column is empty in {columns.row_count(empty)}, first row "
            f"{columns.first_row(frame.index, empty)}. With no outcome in "
            f"{roles.outcome!r} they would count as rejected applicants. Remove them with "
            "dropna(how='all'), or name an approval column with approved=."
        )
    return ~empty


def _read_approval(reader: Reader, frame: pd.DataFrame, roles: Roles, cell: Bools) -> Bools:
    approved = read_decisions(reader, frame, roles) & ~cell
    gaps = f"the missing values in column {roles.outcome!r}"
    source = f"Going by {gaps if roles.approved is None else f'column {roles.approved!r}'}"
    if approved.all():
        raise DataError(
            f"{source}, everybody was approved. Include the rejected applicants and, if their "
            "outcome holds a filler such as 0, name the approval column with approved=."
        )
    if not approved.any():
        raise DataError(f"{source}, nobody was approved. Include the approved applicants.")
    return approved
