"""Which column plays which role, whether it is given by name or by its values."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import pandas as pd

from bayes_onesided.data import columns
from bayes_onesided.data.alignment import aligned, is_name
from bayes_onesided.errors import DataError


class Role(NamedTuple):
    """What is allowed for a role that one column plays.

    `what` is how messages speak of it. A `shared` column may also be a covariate or a shadow.
    With `partial`, a Series need not have every row.
    """

    what: str
    shared: bool = False
    partial: bool = False


# The fields of `Roles` that take one column: its name, a Series or an array.
ONE_COLUMN = {
    "outcome": Role("the outcome", partial=True),
    "approved": Role("the approval"),
    "weights": Role("the weights"),
    "counts": Role("the counts"),
    "cluster": Role("the cluster", shared=True),
    "automatic": Role("the automatic decisions"),
    "test_cell": Role("the test cell"),
    "test_chance": Role("the test chance", shared=True, partial=True),
    "booked": Role("the booked offers", partial=True),
    "matured": Role("the matured loans", partial=True),
    "selection_by": Role("the groups of selection_by", shared=True),
    "period": Role("the period"),
    "instrument": Role("the instrument", partial=True),
    "duration": Role("the duration", partial=True),
    "horizon": Role("the horizon", shared=True, partial=True),
}


@dataclass(frozen=True)
class Roles:
    """Which column plays which role. In a `Table`, each column is a name in its frame.

    The fields are the arguments of `OneSidedModel`, except that `common_test_chance` and
    `common_horizon` hold those two options when they are one number for every row. Saved files use
    the fields' names as keys, so they must not be renamed.
    """

    outcome: Hashable
    approved: Hashable | None = None
    covariates: tuple[Hashable, ...] = ()
    shadow: tuple[Hashable, ...] = ()
    event: Hashable | None = None
    weights: Hashable | None = None
    cluster: Hashable | None = None
    counts: Hashable | None = None
    approved_as: tuple[Hashable, ...] = ()
    automatic: Hashable | None = None
    test_cell: Hashable | None = None
    test_chance: Hashable | None = None
    booked: Hashable | None = None
    matured: Hashable | None = None
    common_test_chance: float | None = None
    selection_by: Hashable | None = None
    period: Hashable | None = None
    duration: Hashable | None = None
    horizon: Hashable | None = None
    common_horizon: float | None = None
    bad: Hashable | None = None
    instrument: Hashable | None = None

    @classmethod
    def of(cls, *, covariates: Any, shadow: Any, approved_as: Any, **other_roles: Any) -> "Roles":
        """Return the roles from a public call's arguments, where one name may stand for a list."""
        return cls(
            covariates=columns.as_names(covariates),
            shadow=columns.as_names(shadow),
            approved_as=columns.as_names(approved_as),
            **other_roles,
        )

    @property
    def modelled(self) -> tuple[Hashable, ...]:
        """The covariates and then the shadows."""
        return self.covariates + self.shadow

    @property
    def after_the_decision(self) -> tuple[Hashable, ...]:
        """The columns that a new applicant cannot have."""
        names = (
            self.outcome,
            self.approved,
            self.test_cell,
            self.booked,
            self.matured,
            self.duration,
        )
        return tuple(name for name in names if name is not None)


def attach_role_columns(frame: pd.DataFrame, roles: Roles) -> tuple[pd.DataFrame, Roles]:
    """Add a column for each role that was given by its values, and return the roles as names.

    The user's frame is not changed. The column of `selection_by` joins the covariates.
    """
    frame, names = frame.copy(deep=False), dict[str, Any]()
    for field in ("test_chance", "horizon"):  # One number may stand for every row's.
        argument = getattr(roles, field)
        if isinstance(argument, Real) and (
            isinstance(argument, float) or argument not in frame.columns
        ):
            names |= {field: None, f"common_{field}": float(argument)}
    roles = replace(roles, bad=columns.as_python(roles.bad), **names)
    for field, role in ONE_COLUMN.items():
        if is_name(argument := getattr(roles, field)):
            continue
        series = aligned(argument, frame.index, role.what, partial=role.partial)
        name = series.name
        if name is None or name not in frame.columns or not series.equals(frame[name]):
            name = _free_name(frame, name, field)
            frame[name] = series.array
        names[field] = name
    named_roles = replace(roles, **names)
    if (group_column := named_roles.selection_by) is not None:
        if group_column in named_roles.shadow:
            raise DataError(
                f"Column {group_column!r} is given as a shadow and as selection_by=. A shadow must "
                "have played no part in approval, so list it in covariates= instead."
            )
        # Groups that differ in γ may differ in their level of approval, and of the outcome, too.
        named_roles = replace(
            named_roles, covariates=tuple(dict.fromkeys([*named_roles.covariates, group_column]))
        )
    _require_distinct(frame, named_roles)
    return frame, named_roles


def _free_name(frame: pd.DataFrame, series_name: Hashable, field: str) -> Hashable:
    """Return a column name that is not taken: the Series' name if possible, else the role's."""
    name = (
        series_name if isinstance(series_name, str) and series_name not in frame.columns else field
    )
    while name in frame.columns:
        name += "_"
    depth = frame.columns.nlevels
    return name if depth == 1 else (name, *[""] * (depth - 1))


def _require_distinct(frame: pd.DataFrame, roles: Roles) -> None:
    """Refuse a column that is absent, or that has two roles that cannot be shared."""
    assignments = [(getattr(roles, field), role) for field, role in ONE_COLUMN.items()]
    assignments += [(name, Role("a covariate")) for name in roles.covariates]
    assignments += [(name, Role("a shadow")) for name in roles.shadow]
    taken: dict[Hashable, str] = {}
    for name, role in assignments:
        if name is None:
            continue
        columns.column(frame, name)
        if name in taken:
            raise DataError(
                f"Column {name!r} is given as {taken[name]} and again as {role.what}. "
                "Give each column one role."
            )
        if not role.shared:
            taken[name] = role.what
