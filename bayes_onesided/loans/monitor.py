"""New loans' defaults so far, beside what the fit expects of their columns and ages."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import gammainc

from bayes_onesided._util.arrays import Bools, Ints, evenly_spaced
from bayes_onesided._util.checks import Answer, Doubt
from bayes_onesided._util.display import (
    SAMPLE_DIMS,
    Axes,
    Result,
    data_tree,
    reworded,
    tail_quantiles,
)
from bayes_onesided.data import columns
from bayes_onesided.data.roles import Roles
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.loans.dispersion import Counts, design_effect_of_book
from bayes_onesided.loans.odd_rows import with_stand_ins
from bayes_onesided.loans.timing import hazards_of
from bayes_onesided.loans.watched import Watched, watch_new_loans
from bayes_onesided.questions.groups import group_name, read_groups
from bayes_onesided.questions.population.drift import out_of_range
from bayes_onesided.questions.tables import NewTable, read_new_table

ALL, SET_ASIDE = "all", "set aside"
_SIDES = ("would have been approved", "would have been rejected")
_FALSE_ALARM_RATE = 0.05  # of sound vintages, at most, over all the rows together
# Enough for the spread of the expectations: loans in all the groups and in each, and draws.
_SAMPLE_LOANS, _MIN_SAMPLE_LOANS, _MAX_DRAWS = 600, 20, 1000
_MAX_DRAWN = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class MonitorDraws(Answer):
    """The defaults that were observed, and draws of those expected, by group and age.

    `segments` are the groups of `by=`. `as_of` is the date of a back-test's fit, if it is one.
    """

    idata: xr.DataTree
    by: Hashable | None = None
    segments: tuple[Any, ...] = ()
    as_of: str | None = None


class NewLoans(NamedTuple):
    """A table of loans. The `odd` ones have a cell that the model cannot read."""

    table: NewTable
    watched: Watched
    rejected: Bools
    odd: Bools
    doubts: tuple[Doubt, ...]


def monitor(influence: InfluenceFunctions, data: Any, judged: Any, by: Any) -> MonitorDraws:
    """Compute the record behind `Fit.monitor`."""
    new = read_new_loans(influence, data, judged)
    sides = dict(zip(_SIDES, (~new.rejected, new.rejected), strict=True))
    (codes, labels), name = read_groups(by, new.table), group_name(by, new.table)
    if {ALL, SET_ASIDE, *_SIDES} & set(labels):
        labels = [f"{name} = {label}" for label in labels]
    segments = {label: codes == i for i, label in enumerate(labels)}
    idata = compare(influence, new.watched, sides, segments, new.odd, new.table.present)
    return MonitorDraws(
        fit=influence.posterior.fingerprint,
        estimator="debiased",
        doubts=new.doubts,
        idata=idata,
        by=name,
        segments=tuple(label for label, rows in segments.items() if (rows & ~new.odd).any()),
    )


def read_new_loans(influence: InfluenceFunctions, data: Any, judged: Any) -> NewLoans:
    """Read a table of loans. The record's frame holds the user's own cells, the odd ones too."""
    hazards, spec = hazards_of(influence, "Monitoring"), influence.spec
    frame = columns.as_frame(data)
    readable, odd_cells = with_stand_ins(frame, spec)
    table = read_new_table(readable, spec.table, "loans")
    watched, rejected = watch_new_loans(influence, hazards, table, judged)
    entries = np.flatnonzero(table.included).repeat(table.repeats)
    odd, examples = np.zeros(len(table), dtype=bool), []
    for name, cells in odd_cells.items():
        if (among_loans := cells & table.included).any():
            odd |= among_loans[entries]
            examples.append(
                f"column {name!r} has {columns.describe_first_cell(frame[name], among_loans)}"
            )
    if odd.all():
        raise DataError(
            f"The model can read none of the loans: {', and '.join(examples)}. Give the columns as "
            "the fitted table had them."
        )
    doubts = [*table.notes, *out_of_range(spec, table.frame[~odd])]
    if odd.any():
        doubts.append(
            Doubt(
                f"{odd.sum():,} of the {len(odd):,} loans were set aside, since the model cannot "
                f"read them: {', and '.join(examples)}. Their defaults are shown apart, and raise "
                "no alarm. Correct those cells, or fit again on a table that has such loans.",
                mild=True,
            )
        )
        assert table.durations is not None
        # A stand-in for an odd duration must not hide a default.
        hidden = odd_cells.get(table.roles.duration, np.zeros(len(frame), bool))[entries]
        watched = replace(watched, defaulted=watched.defaulted | (table.durations.late & hidden))
    return NewLoans(
        replace(table, frame=frame.iloc[entries]), watched, rejected, odd, tuple(doubts)
    )


def compare(
    influence: InfluenceFunctions,
    watched: Watched,
    parts: dict[str, Bools],
    segments: dict[Any, Bools],
    odd: Bools,
    roles: Roles,
) -> xr.DataTree:
    """Return the defaults that were seen and those expected, for all loans and for each group.

    The `parts` divide the loans, and so do any `segments`. The `odd` loans are only counted. The
    defaults that are expected by an age are the discrete-time hazards summed over the periods that
    each loan was watched. Given that sum, their number is about Poisson or, if the `roles` have
    weights or clusters, quasi-Poisson.
    """
    hazards, posterior = hazards_of(influence, "Monitoring"), influence.posterior
    draws, last = (
        evenly_spaced(len(posterior.draws), _MAX_DRAWS),
        max(1, int(np.ceil(watched.exit.max()))),
    )
    coef, weight = posterior.follow_up_draws[draws], watched.weight
    gamma = posterior.draws.selection[draws] * (2 * hazards.bad - 1)
    by_loan = watched.expected_by_loan(hazards, gamma.mean(axis=0))
    groups: dict[Any, Ints] = {ALL: np.flatnonzero(~odd)}
    means = {}
    for division in (parts, segments):
        count = max(_SAMPLE_LOANS // max(len(division), 1), _MIN_SAMPLE_LOANS)
        for name, members in division.items():
            if len(rows := np.flatnonzero(members & ~odd)):
                spread = watched.spread(hazards, coef, gamma, rows, count)
                groups[name], means[name] = rows, (weight[rows] @ by_loan[rows] * spread)[:, :last]
    means[ALL] = np.sum([means[name] for name in parts if name in means], axis=0)
    counts = Counts(watched.defaulted, by_loan.sum(axis=1), weight, watched.cluster)
    in_book, clustered = design_effect_of_book(influence.spec, hazards), roles.cluster is not None
    expected, predicted = np.full((2, len(draws), len(groups) + odd.any(), last), np.nan)
    dispersion = np.full(expected.shape[:2], np.nan)
    for i, (name, rows) in enumerate(groups.items()):
        rng = posterior.rng("monitor")  # A group that holds every loan then agrees with them all.
        dispersion[:, i] = counts.take(rows).dispersion(in_book, clustered, len(draws), rng)
        expected[:, i], scale = means[name], dispersion[:, i, None]
        predicted[:, i] = scale * rng.poisson(means[name] / scale)
    groups |= {SET_ASIDE: np.flatnonzero(odd)} if odd.any() else {}
    age, kind = np.ceil(watched.exit).astype(int), int if roles.weights is None else float
    seen = [
        np.bincount(age[r], (weight * watched.defaulted)[r], last + 1)[1:] for r in groups.values()
    ]
    sizes = np.array([weight[rows].sum() for rows in groups.values()]).round(9).astype(kind)

    def so_far(name: str, by_period: Any) -> xr.Dataset:
        dims = (*SAMPLE_DIMS, "group", "age")[-by_period.ndim :]
        coords = {"group": pd.Index(list(groups), tupleize_cols=False), "age": range(1, last + 1)}
        return xr.Dataset({name: (dims, by_period.cumsum(axis=-1))}, coords)

    return data_tree(
        posterior=so_far("expected", expected[None]).assign(
            dispersion=((*SAMPLE_DIMS, "group"), dispersion[None])
        ),
        predictions=so_far("defaults", predicted[None]),
        observed_data=so_far("defaults", np.array(seen, kind)).assign(loans=("group", sizes)),
    )


class Monitor(Result[MonitorDraws]):
    """Loans' defaults, against their predictive range. Made by `Fit.monitor` and `Fit.backtest`.

    Attributes
    ----------
    idata
        An ArviZ DataTree, by `group` and `age`. `observed_data` holds the `defaults` up to each
        age, `predictions` holds draws of them, and `posterior` holds the number `expected`,
        with the `dispersion`: the ratio of the count's variance to its mean.
    alarm
        Whether some row of `summary()` has more defaults than chance explains.

    Examples
    --------
    >>> running.monitor(running_book.data).alarm
    False
    """

    def __init__(self, record: MonitorDraws) -> None:
        super().__init__(record)
        self.idata = record.idata
        self.alarm = bool(self.summary()["alarm"].any())

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return a row for all the loans, and one for each group of them.

        The groups are those that the old process would and would not make, and then the segments
        of `by=`. A back-test has those that were running at its date, and those made later.

        Parameters
        ----------
        prob
            The share of sound vintages that each range should hold.

        Returns
        -------
        DataFrame
            The `loans`, their `defaults`, and the number `expected`, from `lower` to `upper`.
            `p_value` is the chance of as many defaults or more. The rows share a 5% chance of a
            false `alarm`. With `weights=`, every count is weighted. Loans that the model cannot
            read are only counted, in a last row named "set aside".

        Examples
        --------
        >>> list(running.monitor(running_book.data).summary().columns[:3])
        ['loans', 'defaults', 'expected']
        """
        by_age = self._by_age(prob)
        table = by_age.xs(by_age.index[-1][1], level="age").copy()
        table.insert(0, "loans", self.idata["observed_data"]["loans"].to_numpy())
        expected = self.idata["posterior"]["expected"].to_numpy()[0, ..., -1]
        scale, seen = (
            self.idata["posterior"]["dispersion"].to_numpy()[0],
            table["defaults"].to_numpy(),
        )
        # This is Poisson's upper tail, for a count that need not be whole.
        tail = gammainc(seen / scale, expected / scale).mean(axis=0)
        table["p_value"] = np.where((seen > 0) | table["expected"].isna(), tail, 1)
        return table.assign(alarm=table["p_value"] < _FALSE_ALARM_RATE / table["p_value"].count())

    @reworded
    def plot(self, *, prob: float = 0.9, ax: Axes | None = None) -> Axes:
        """Draw each group's defaults by age, over the range that was expected of it.

        With `by=` it draws the segments: of more than four, those that are furthest over.

        Parameters
        ----------
        prob
            The mass of the ranges.
        ax
            Where to draw. The default is a new figure.

        Returns
        -------
        Axes

        Examples
        --------
        >>> ax = running.monitor(running_book.data).plot()
        """
        from bayes_onesided.loans.plots import defaults_so_far

        p_values, segments = self.summary()["p_value"].dropna(), self._record.segments
        shown = p_values.iloc[-len(segments) :] if segments else p_values.iloc[1:]
        table = self._by_age(prob)
        is_shown = table.index.isin(shown.nsmallest(_MAX_DRAWN).index, level="group")
        return defaults_so_far(table[is_shown], self._record.by, prob, ax)

    def _by_age(self, prob: float) -> pd.DataFrame:
        expected_draws = self.idata["predictions"].dataset["defaults"]
        lower, upper = expected_draws.quantile(
            tail_quantiles(prob), dim=SAMPLE_DIMS, skipna=False
        ).drop_vars("quantile")
        named = {
            "defaults": self.idata["observed_data"].dataset["defaults"],
            "expected": self.idata["posterior"].dataset["expected"].mean(SAMPLE_DIMS, skipna=False),
        }
        return xr.Dataset(named | {"lower": lower, "upper": upper}).to_dataframe(["group", "age"])

    def _display(self) -> tuple[str, pd.DataFrame]:
        verdict = "More loans have defaulted than the fit expected" if self.alarm else "No alarm"
        if (as_of := self._record.as_of) is None:
            return f"{verdict}. Defaults so far, with 90% ranges", self.summary()
        return (
            f"{verdict}. Defaults after {as_of}, with the 90% ranges of a fit on that day. "
            "This tests only loans that were made, and not what is said of rejected applicants",
            self.summary(),
        )
