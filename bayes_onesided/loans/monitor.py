"""New loans' defaults so far, beside what the fit expects of their columns and ages."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit, gammainc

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
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.followup.fitting import Hazards
from bayes_onesided.followup.hazards import Loans
from bayes_onesided.loans.dispersion import Counts, design_effect_of_book
from bayes_onesided.loans.timing import hazards_of, systematic_sample
from bayes_onesided.prediction.unseen import UnseenLaw
from bayes_onesided.questions.population.drift import out_of_range
from bayes_onesided.questions.tables import NewTable, read_new_table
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
    that each loan was at risk. Given that sum, their number is about Poisson or, with weights or
    clusters, quasi-Poisson.
    """
    hazards, posterior = hazards_of(influence, "Monitoring"), influence.posterior
    spec, count = influence.spec, len(posterior.draws)
    table = read_new_table(data, spec.table, "loans")
    durations, in_cell, is_judged = table.durations, table.funnel.cell, _judged(table, judged)
    assert durations is not None
    for name in table.absent:
        columns.column(table.frame, name)
    features = spec.features(table.frame.drop(columns=[table.roles.period], errors="ignore"))
    rejected = in_cell | (
        UnseenLaw(influence).approval(features, evenly_spaced(count, 12)).mean(axis=0) < 0.5
    )
    flags = ~is_judged, ~is_judged & rejected
    loans = hazards.design.loans(_at_average_vintage(spec, features), *flags, durations.horizon)
    # If underwriters approved all the book's loans, γ says how other loans differ from them.
    only_judged_in_book = spec.likelihood.judged and not hazards.design.has_loan_term[0]
    p_rejected = expit(-spec.likelihood.approval_logit(posterior.draws.coef.mean(axis=0), features))
    weight = sampling.read_weights(table.reader, table.frame, table.present.weights)
    new = _MonitoredLoans(
        hazards,
        loans,
        durations.age,
        weight,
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
    at_centre = new.expected_by_loan(gamma.mean(axis=0))
    means = [new.expected_draws(coef, gamma, rows, at_centre)[:, :last] for rows in groups.values()]
    means, groups = [np.sum(means, axis=0), *means], {ALL: np.arange(len(table))} | groups
    seen = [
        np.bincount(durations.age[rows], (weight * durations.defaulted)[rows], last + 1)[1:]
        for rows in groups.values()
    ]
    sizes = [weight[rows].sum() for rows in groups.values()]
    counts = Counts(durations.defaulted, at_centre.sum(axis=1), weight, table.cluster)
    in_book, clustered = design_effect_of_book(spec, hazards), table.present.cluster is not None
    dispersions, predicted = [], []
    for rows, mean in zip(groups.values(), means, strict=True):
        rng = posterior.rng("monitor")  # A group that holds every loan then agrees with them all.
        dispersion = counts.take(rows).dispersion(in_book, clustered, len(draws), rng)[:, None]
        dispersions.append(dispersion)
        predicted.append(dispersion * rng.poisson(mean / dispersion))
    kind = int if table.present.weights is None else float

    def so_far(name: str, by_period: Any) -> xr.Dataset:
        dims = (*SAMPLE_DIMS, "group", "age")[-by_period.ndim :]
        coords = {"group": list(groups), "age": range(1, last + 1)}
        return xr.Dataset({name: (dims, by_period.cumsum(axis=-1))}, coords)

    idata = data_tree(
        posterior=so_far("expected", np.stack(means, axis=1)[None]).assign(
            dispersion=((*SAMPLE_DIMS, "group"), np.hstack(dispersions)[None])
        ),
        predictions=so_far("defaults", np.stack(predicted, axis=1)[None]),
        observed_data=so_far("defaults", np.array(seen, kind)).assign(
            loans=("group", np.array(sizes, kind))
        ),
    )
    doubts = (*table.notes, *out_of_range(spec, table.user_frame))
    return MonitorDraws(fit=posterior.fingerprint, estimator="debiased", doubts=doubts, idata=idata)


def _judged(table: NewTable, judged: Any) -> Bools:
    """Mark the loans that an underwriter picked, given the user's `judged=`."""
    book, what = table.book, "the judged loans"
    if judged is None and table.present.automatic is not None:
        return ~table.automatic
    if judged is None:
        ruled = book.funnel.automatic[book.funnel.booked & book.approved]
        if ruled.any() and not ruled.all():
            raise DataError(
                "A rule approved some of the book's loans, and no column of automatic= says which "
                "of the new ones. Add it, or pass judged=: False if no underwriter picked them, "
                "True if one did, or a column."
            )
        judged = not ruled.any()
    if isinstance(judged, bool | np.bool_):
        return np.full(len(table), judged)
    return table.reader.flags(table.column(judged, what), what)


def _at_average_vintage(spec: Specification, new: Features) -> Features:
    """Give loans the book's average vintage. Decisions rested on that, and not on the youngest."""
    assert spec.table.durations is not None
    timed, covariates = spec.designs.covariates.period_columns, new.covariates.copy()
    exposure = spec.table.weight * spec.table.durations.age
    covariates[timed] = (spec.rows.covariates[timed] @ exposure / exposure.sum())[:, None]
    return replace(new, covariates=covariates)


@dataclass(frozen=True, eq=False)
class _MonitoredLoans:
    """Loans at their `age`, with their sampling `weight`.

    `rejection_chance` is the chance that an underwriter would have rejected each one.
    """

    hazards: Hazards
    loans: Loans
    age: Ints
    weight: Floats
    rejection_chance: Floats
    stratum: Ints

    def expected_by_loan(self, gamma: Floats) -> Floats:
        """Return `expected` at the hazards' mode, as (loan, period)."""
        rows, centre = np.arange(len(self.age)), (self.hazards.mode[None], gamma[None])
        return np.vstack(
            [self.expected(*centre, rows[b])[0] for b in self.hazards.blocks(len(rows))]
        )

    def expected_draws(self, coef: Floats, gamma: Floats, rows: Ints, by_loan: Floats) -> Floats:
        """Return the rows' total as (draw, period), centred on `by_loan`, spread as a sample's."""
        order = rows[np.argsort(self.age[rows], kind="stable")]
        sample = order[systematic_sample((self.weight * self.age)[order], _SAMPLE_LOANS)]
        draws = np.vstack(
            [self.expected(coef[b], gamma[b], sample).sum(axis=1) for b in blocks(len(coef), 12)]
        )
        return np.asarray(self.weight[rows] @ by_loan[rows] * draws / (draws.mean(axis=0) + 1e-300))

    def expected(self, coef: Floats, gamma: Floats, rows: Ints) -> Floats:
        """Return the hazards while at risk, as (draw, loan, period). `gamma` is that of being bad.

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
        return np.asarray(bad * at_risk / (alive + 1e-300))


class Monitor(Result[MonitorDraws]):
    """New loans' defaults so far, against their predictive range. Made by `Fit.monitor`.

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
            false `alarm`. With `weights=`, every count is weighted.

        Examples
        --------
        >>> list(running.monitor(running_book.data).summary().columns[:3])
        ['loans', 'defaults', 'expected']
        """
        table = self._by_age(prob).groupby("group", sort=False).last()
        table.insert(0, "loans", self.idata["observed_data"]["loans"].to_numpy())
        expected = self.idata["posterior"]["expected"].to_numpy()[0, ..., -1]
        scale, seen = (
            self.idata["posterior"]["dispersion"].to_numpy()[0],
            table["defaults"].to_numpy(),
        )
        # This is Poisson's upper tail, for a count that need not be whole.
        table["p_value"] = np.where(seen, gammainc(seen / scale, expected / scale).mean(axis=0), 1)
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
