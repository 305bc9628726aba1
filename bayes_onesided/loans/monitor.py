"""New loans' defaults so far, beside what the fit expects of their columns and ages."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit
from scipy.stats import poisson

from bayes_onesided._util.arrays import Bools, Floats, Ints, blocks, evenly_spaced
from bayes_onesided._util.checks import Answer
from bayes_onesided._util.display import (
    SAMPLE_DIMS,
    Axes,
    Result,
    data_tree,
    reworded,
    tail_quantiles,
)
from bayes_onesided.data import columns, sampling
from bayes_onesided.data.alignment import aligned, is_name
from bayes_onesided.data.book import read_decisions, read_flags
from bayes_onesided.data.durations import Durations, read_durations
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.followup.fitting import Hazards
from bayes_onesided.followup.hazards import Loans
from bayes_onesided.loans.timing import hazards_of, new_horizon, systematic_sample
from bayes_onesided.prediction.unseen import UnseenLaw
from bayes_onesided.questions.population.drift import out_of_range
from bayes_onesided.specification.likelihood import Features
from bayes_onesided.specification.spec import Specification

ALL = "all"
_GROUPS = ("would have been approved", "would have been rejected")
_FALSE_ALARM_RATE = 0.05  # of sound vintages, at most, over all the rows together
_SAMPLE_LOANS, _MAX_DRAWS = 300, 1000  # enough for the spread of each group's expectation


@dataclass(frozen=True, eq=False, kw_only=True)
class MonitorDraws(Answer):
    """The defaults that were observed, and draws of those expected, by group and age."""

    idata: xr.DataTree


def monitor(influence: InfluenceFunctions, data: Any, judged: Any) -> MonitorDraws:
    """Compute the record behind `Fit.monitor`.

    The defaults that are expected by an age are the discrete-time hazards summed over the periods
    that each loan was at risk. Given that sum, their number is about Poisson.
    """
    hazards, posterior = hazards_of(influence, "Monitoring"), influence.posterior
    spec, count = influence.spec, len(posterior.draws)
    frame, is_judged, in_cell = _read_loans(spec.table, data, judged)
    durations, features = _read_history(spec.table, frame, hazards), spec.features(frame)
    rejected = in_cell | (
        UnseenLaw(influence).approval(features, evenly_spaced(count, 12)).mean(axis=0) < 0.5
    )
    flags = ~is_judged, ~is_judged & rejected
    loans = hazards.design.loans(_at_average_vintage(spec, features), *flags, durations.horizon)
    # If underwriters approved all the book's loans, γ says how other loans differ from them.
    only_judged_in_book = spec.likelihood.judged and not hazards.design.has_loan_term[0]
    p_rejected = expit(-spec.likelihood.approval_logit(posterior.draws.coef.mean(axis=0), features))
    new = _MonitoredLoans(
        hazards,
        loans,
        durations.age,
        np.where(is_judged, in_cell, only_judged_in_book * p_rejected),
        features.stratum,
    )

    draws, last = evenly_spaced(count, _MAX_DRAWS), max(1, int(durations.age.max()))
    coef, gamma = (
        posterior.follow_up_draws[draws],
        posterior.draws.selection[draws] * (2 * hazards.bad - 1),
    )
    sides = zip(_GROUPS, (~rejected, rejected), strict=True)
    groups = {name: np.flatnonzero(side) for name, side in sides if side.any()}
    means = np.stack(
        [new.expected_draws(coef, gamma, rows)[:, :last] for rows in groups.values()], axis=1
    )
    ages = (durations.age[rows[durations.defaulted[rows]]] for rows in groups.values())
    seen = np.array([np.bincount(age, minlength=last + 1)[1:] for age in ages])

    def so_far(name: str, by_period: Any) -> xr.Dataset:
        totals = np.concatenate([by_period.sum(axis=-2, keepdims=True), by_period], axis=-2).cumsum(
            axis=-1
        )
        dims = (*SAMPLE_DIMS, "group", "age")[-totals.ndim :]
        return xr.Dataset(
            {name: (dims, totals)}, {"group": [ALL, *groups], "age": range(1, last + 1)}
        )

    sizes = [len(frame), *map(len, groups.values())]
    idata = data_tree(
        posterior=so_far("expected", means[None]),
        predictions=so_far("defaults", posterior.rng("monitor").poisson(means[None])),
        observed_data=so_far("defaults", seen).assign(loans=("group", sizes)),
    )
    doubts = tuple(out_of_range(spec, frame))
    return MonitorDraws(fit=posterior.fingerprint, estimator="debiased", doubts=doubts, idata=idata)


def _at_average_vintage(spec: Specification, new: Features) -> Features:
    """Give loans the book's average vintage. Decisions rested on that, and not on the youngest."""
    assert spec.table.durations is not None
    timed, covariates = spec.designs.covariates.period_columns, new.covariates.copy()
    exposure = spec.table.weight * spec.table.durations.age
    covariates[timed] = (spec.rows.covariates[timed] @ exposure / exposure.sum())[:, None]
    return replace(new, covariates=covariates)


@dataclass(frozen=True, eq=False)
class _MonitoredLoans:
    """Loans at their `age`.

    `rejection_chance` is the chance that an underwriter would have rejected each one.
    """

    hazards: Hazards
    loans: Loans
    age: Ints
    rejection_chance: Floats
    stratum: Ints

    def expected_draws(self, coef: Floats, gamma: Floats, rows: Ints) -> Floats:
        """Return `expected`, with its mean from all the rows and its spread from a sample."""
        centre = self.hazards.mode[None], gamma.mean(axis=0)[None]
        mean = sum(self.expected(*centre, rows[b]) for b in self.hazards.blocks(len(rows)))
        order = rows[np.argsort(self.age[rows], kind="stable")]
        sample = order[systematic_sample(self.age[order].astype(float), _SAMPLE_LOANS)]
        draws = np.vstack([self.expected(coef[b], gamma[b], sample) for b in blocks(len(coef), 12)])
        return np.asarray(mean * draws / (draws.mean(axis=0) + 1e-300))

    def expected(self, coef: Floats, gamma: Floats, rows: Ints) -> Floats:
        """Return the summed hazards as (draw, period). `gamma` is that of being bad.

        A reject's odds of going bad are exp(−γ) times an approval's, with the same timing.
        """
        paths = self.hazards.paths(coef, self.loans.take(rows))
        bad, good = paths.bad, paths.good
        if (rejection_chance := self.rejection_chance[rows, None]).any():
            chance, tilt = (
                bad.sum(axis=-1, keepdims=True),
                np.exp(-gamma[:, self.stratum[rows], None]),
            )
            share = rejection_chance / (1 + chance * (tilt - 1))
            bad, good = (
                bad * (1 - rejection_chance + share * tilt),
                good * (1 - rejection_chance + share),
            )
        alive = (bad + good)[..., ::-1].cumsum(axis=-1)[..., ::-1]
        at_risk = np.arange(bad.shape[-1]) < self.age[rows, None]
        return np.asarray((bad * at_risk / (alive + 1e-300)).sum(axis=1))


def _read_loans(book: Table, data: Any, judged: Any) -> tuple[pd.DataFrame, Bools, Bools]:
    """Return the rows that are loans, which of them were judged, and which are of a test cell."""
    frame, reader = columns.as_frame(data), book.reader
    optional = ("approved", "test_cell", "booked", "automatic", "counts")
    absent: Any = {f: None for f in optional if getattr(book.roles, f) not in frame.columns}
    roles, counted = replace(book.roles, **absent), ~columns.empty_rows(frame)
    if judged is None and roles.automatic is None:
        ruled = book.funnel.automatic[book.funnel.booked & book.approved]
        if ruled.any() and not ruled.all():
            raise DataError(
                "A rule approved some of the book's loans, and no column of automatic= says which "
                "of the new ones. Add it, or pass judged=: False if no underwriter picked them, "
                "True if one did, or a column."
            )
        judged = not ruled.any()
    if judged is None:
        is_judged = ~read_flags(reader, frame, roles, "automatic", counted)
    elif isinstance(judged, bool | np.bool_):
        is_judged = np.full(len(frame), judged)
    else:
        what, is_judged = "the judged loans", counted.copy()
        column = (
            columns.column(frame, judged) if is_name(judged) else aligned(judged, frame.index, what)
        )
        is_judged[counted] = reader.flags(column[counted], what)
    in_cell = read_flags(reader, frame, roles, "test_cell", counted)
    if roles.approved is not None:
        counted[counted] = read_decisions(reader, frame[counted], roles) | in_cell[counted]
    rows = np.flatnonzero(read_flags(reader, frame, roles, "booked", counted, default=True))
    if not len(rows):
        raise DataError("The table has no loans. Pass a row for each loan that was made.")
    rows = rows.repeat(sampling.read_counts(reader, frame.iloc[rows], roles.counts))
    return frame.iloc[rows], is_judged[rows], in_cell[rows]


def _read_history(book: Table, frame: pd.DataFrame, hazards: Hazards) -> Durations:
    roles, reader = book.roles, book.reader
    series, everyone = columns.column(frame, roles.outcome), np.ones(len(frame), dtype=bool)
    codes, labels = reader.factorize(series)
    known = {level: float(i) for i, level in enumerate(book.levels)}
    outcome = np.array([*(known.get(str(reader.level(key)), -1) for key in labels), np.nan])[codes]
    columns.refuse_unknown(series, outcome == -1, book.levels, "an outcome not seen in fitting")
    columns.column(frame, roles.duration)
    new_horizon(book, frame, hazards)
    return read_durations(reader, frame, roles, everyone, outcome, hazards.bad)


class Monitor(Result[MonitorDraws]):
    """New loans' defaults so far, against their predictive range. Made by `Fit.monitor`.

    Attributes
    ----------
    idata
        An ArviZ DataTree, by `group` and `age`. `observed_data` holds the `defaults` up to each
        age, `predictions` holds draws of them, and `posterior` holds the number `expected`.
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
        """Return a row for all the loans, and for those the old process would and would not make.

        Parameters
        ----------
        prob
            The share of sound vintages that each range should hold.

        Returns
        -------
        DataFrame
            The `loans`, their `defaults`, and the number `expected`, from `lower` to `upper`.
            `p_value` is the chance of as many defaults or more. The rows share a 5% chance of a
            false `alarm`.

        Examples
        --------
        >>> list(running.monitor(running_book.data).summary().columns[:3])
        ['loans', 'defaults', 'expected']
        """
        table = self._by_age(prob).groupby("group", sort=False).last()
        table.insert(0, "loans", self.idata["observed_data"]["loans"].to_numpy())
        expected = self.idata["posterior"]["expected"].to_numpy()[0, ..., -1]
        table["p_value"] = poisson.sf(table["defaults"].to_numpy() - 1, expected).mean(axis=0)
        return table.assign(alarm=table["p_value"] < _FALSE_ALARM_RATE / len(table))

    @reworded
    def plot(self, *, prob: float = 0.9, ax: Axes | None = None) -> Axes:
        """Draw each group's defaults by age, over the range that was expected of it.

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

        return defaults_so_far(self._by_age(prob).drop(index=ALL, level="group"), prob, ax)

    def _by_age(self, prob: float) -> pd.DataFrame:
        expected_draws = self.idata["predictions"].dataset["defaults"]
        lower, upper = expected_draws.quantile(tail_quantiles(prob), dim=SAMPLE_DIMS).drop_vars(
            "quantile"
        )
        named = {
            "defaults": self.idata["observed_data"].dataset["defaults"],
            "expected": self.idata["posterior"].dataset["expected"].mean(SAMPLE_DIMS),
        }
        return xr.Dataset(named | {"lower": lower, "upper": upper}).to_dataframe(["group", "age"])

    def _display(self) -> tuple[str, pd.DataFrame]:
        verdict = "More loans have defaulted than the fit expected" if self.alarm else "No alarm"
        return f"{verdict}. Defaults so far, with 90% ranges", self.summary()
