"""New loans' defaults so far, beside what the fit expects of their columns and ages."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit
from scipy.stats import poisson

from bayes_onesided._util.arrays import Bools, Floats, Ints, blocks, spaced
from bayes_onesided._util.checks import Answer
from bayes_onesided._util.display import SAMPLE, Axes, Result, tails, tree
from bayes_onesided.data import columns, sampling
from bayes_onesided.data.alignment import aligned, is_name
from bayes_onesided.data.book import read_decisions, read_flags
from bayes_onesided.data.durations import Durations, read_durations
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.population.drift import out_of_range
from bayes_onesided.evaluation.unseen import Unseen
from bayes_onesided.followup.hazards import Loans
from bayes_onesided.followup.running import Hazards
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.loans.timing import evenly, hazards_of, new_horizon
from bayes_onesided.specification.likelihood import Features
from bayes_onesided.specification.spec import Specification

ALL = "all"
_GROUPS = ("would have been approved", "would have been rejected")
_FALSE_ALARMS = 0.05  # of sound vintages, at most, over all the rows together
_LOANS, _DRAWS = 300, 1000  # that give each group's expectation its spread


@dataclass(frozen=True, eq=False, kw_only=True)
class Watched(Answer):
    idata: xr.DataTree


def monitor(influence: InfluenceFunctions, data: Any, judged: Any) -> Watched:
    """Do the work of `Fit.monitor`.

    The defaults that are expected by an age are the hazards summed over the periods that each
    loan was at risk. Given that sum, their number is about Poisson.
    """
    hazards, posterior = hazards_of(influence, "Monitoring"), influence.posterior
    spec, count = influence.spec, len(posterior.draws)
    frame, picked, tested = _read_loans(spec.table, data, judged)
    watched, features = _read_history(spec.table, frame, hazards), spec.features(frame)
    rejected = tested | (Unseen(influence).approval(features, spaced(count, 12)).mean(axis=0) < 0.5)
    flags = ~picked, ~picked & rejected
    loans = hazards.layout.loans(_undated(spec, features), *flags, watched.horizon)
    # Where the book has no loans that nobody picked, γ says how such loans differ from its own.
    unlike = spec.likelihood.judged and not hazards.layout.own[0]
    failing = expit(-spec.likelihood.approval_logit(posterior.draws.coef.mean(axis=0), features))
    new = _New(
        hazards, loans, watched.age, np.where(picked, tested, unlike * failing), features.stratum
    )

    kept, last = spaced(count, _DRAWS), max(1, int(watched.age.max()))
    coef, gamma = (
        posterior.hazard_draws[kept],
        posterior.draws.selection[kept] * (2 * hazards.bad - 1),
    )
    sides = zip(_GROUPS, (~rejected, rejected), strict=True)
    groups = {name: np.flatnonzero(side) for name, side in sides if side.any()}
    means = np.stack([new.drawn(coef, gamma, rows)[:, :last] for rows in groups.values()], axis=1)
    ages = (watched.age[rows[watched.defaulted[rows]]] for rows in groups.values())
    seen = np.array([np.bincount(age, minlength=last + 1)[1:] for age in ages])

    def so_far(name: str, parts: Any) -> xr.Dataset:
        totals = np.concatenate([parts.sum(axis=-2, keepdims=True), parts], axis=-2).cumsum(axis=-1)
        dims = (*SAMPLE, "group", "age")[-totals.ndim :]
        return xr.Dataset(
            {name: (dims, totals)}, {"group": [ALL, *groups], "age": range(1, last + 1)}
        )

    sizes = [len(frame), *map(len, groups.values())]
    idata = tree(
        posterior=so_far("expected", means[None]),
        predictions=so_far("defaults", posterior.rng("monitor").poisson(means[None])),
        observed_data=so_far("defaults", seen).assign(loans=("group", sizes)),
    )
    doubts = tuple(out_of_range(spec, frame))
    return Watched(fit=posterior.fingerprint, estimator="debiased", doubts=doubts, idata=idata)


def _undated(spec: Specification, new: Features) -> Features:
    """Give loans the book's average vintage. Decisions rested on that, and not on the youngest."""
    assert spec.table.durations is not None
    timed, covariates = spec.designs.covariates.timed, new.covariates.copy()
    watched = spec.table.weight * spec.table.durations.age
    covariates[timed] = (spec.rows.covariates[timed] @ watched / watched.sum())[:, None]
    return replace(new, covariates=covariates)


@dataclass(frozen=True, eq=False)
class _New:
    """Loans at their `age`. `declined` is the chance that each is one whom a judge would reject."""

    hazards: Hazards
    loans: Loans
    age: Ints
    declined: Floats
    stratum: Ints

    def drawn(self, coef: Floats, gamma: Floats, rows: Ints) -> Floats:
        """Return `expected`, with its mean from all the rows and its spread from a sample."""
        centre = self.hazards.centre[None], gamma.mean(axis=0)[None]
        mean = sum(self.expected(*centre, rows[b]) for b in self.hazards.blocks(len(rows)))
        order = rows[np.argsort(self.age[rows], kind="stable")]
        some = order[evenly(self.age[order].astype(float), _LOANS)]
        found = np.vstack([self.expected(coef[b], gamma[b], some) for b in blocks(len(coef), 12)])
        return np.asarray(mean * found / (found.mean(axis=0) + 1e-300))

    def expected(self, coef: Floats, gamma: Floats, rows: Ints) -> Floats:
        """Return the summed hazards as (draw, period). `gamma` is that of being bad.

        A reject's odds of going bad are exp(−γ) times an approval's, with the same timing.
        """
        paths = self.hazards.paths(coef, self.loans.take(rows))
        bad, good = paths.bad, paths.good
        if (declined := self.declined[rows, None]).any():
            chance, tilt = (
                bad.sum(axis=-1, keepdims=True),
                np.exp(-gamma[:, self.stratum[rows], None]),
            )
            share = declined / (1 + chance * (tilt - 1))
            bad, good = bad * (1 - declined + share * tilt), good * (1 - declined + share)
        alive = (bad + good)[..., ::-1].cumsum(axis=-1)[..., ::-1]
        at_risk = np.arange(bad.shape[-1]) < self.age[rows, None]
        return np.asarray((bad * at_risk / (alive + 1e-300)).sum(axis=1))


def _read_loans(book: Table, data: Any, judged: Any) -> tuple[pd.DataFrame, Bools, Bools]:
    """Return the rows that are loans, which of them were judged, and which are of a test cell."""
    frame, reader = columns.as_frame(data), book.reader
    optional = ("approved", "test_cell", "booked", "automatic", "counts")
    absent: Any = {f: None for f in optional if getattr(book.roles, f) not in frame.columns}
    roles, kept = replace(book.roles, **absent), ~columns.empty_rows(frame)
    if judged is None and roles.automatic is None:
        ruled = book.course.automatic[book.course.booked & book.approved]
        if ruled.any() and not ruled.all():
            raise DataError(
                "A rule approved some of the book's loans, and no column of automatic= says which "
                "of the new ones. Add it, or pass judged=: False if no underwriter picked them, "
                "True if one did, or a column."
            )
        judged = not ruled.any()
    if judged is None:
        picked = ~read_flags(reader, frame, roles, "automatic", kept)
    elif isinstance(judged, bool | np.bool_):
        picked = np.full(len(frame), judged)
    else:
        what, picked = "the judged loans", kept.copy()
        given = (
            columns.column(frame, judged) if is_name(judged) else aligned(judged, frame.index, what)
        )
        picked[kept] = reader.flags(given[kept], what)
    tested = read_flags(reader, frame, roles, "test_cell", kept)
    if roles.approved is not None:
        kept[kept] = read_decisions(reader, frame[kept], roles) | tested[kept]
    rows = np.flatnonzero(read_flags(reader, frame, roles, "booked", kept, default=True))
    if not len(rows):
        raise DataError("The table has no loans. Pass a row for each loan that was made.")
    rows = rows.repeat(sampling.read_counts(reader, frame.iloc[rows], roles.counts))
    return frame.iloc[rows], picked[rows], tested[rows]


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


class Monitor(Result[Watched]):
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

    def __init__(self, record: Watched) -> None:
        super().__init__(record)
        self.idata = record.idata
        self.alarm = bool(self.summary()["alarm"].any())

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
        return table.assign(alarm=table["p_value"] < _FALSE_ALARMS / len(table))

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
        drawn = self.idata["predictions"].dataset["defaults"]
        lower, upper = drawn.quantile(tails(prob), dim=SAMPLE).drop_vars("quantile")
        named = {
            "defaults": self.idata["observed_data"].dataset["defaults"],
            "expected": self.idata["posterior"].dataset["expected"].mean(SAMPLE),
        }
        return xr.Dataset(named | {"lower": lower, "upper": upper}).to_dataframe(["group", "age"])

    def _display(self) -> tuple[str, pd.DataFrame]:
        verdict = "More loans have defaulted than the fit expected" if self.alarm else "No alarm"
        return f"{verdict}. Defaults so far, with 90% ranges", self.summary()
