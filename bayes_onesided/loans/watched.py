"""Loans that are watched for a stretch of their lives, and the defaults that a fit expects."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Bools, Floats, Ints, blocks, evenly_spaced
from bayes_onesided.data import columns, sampling
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.followup.fitting import Hazards
from bayes_onesided.followup.hazards import Loans, at_risk
from bayes_onesided.loans.timing import systematic_sample
from bayes_onesided.prediction.unseen import UnseenLaw
from bayes_onesided.questions.tables import NewTable
from bayes_onesided.specification.likelihood import Features
from bayes_onesided.specification.spec import Specification


@dataclass(frozen=True, eq=False, kw_only=True)
class Watched:
    """Loans that were watched from the age of `entry` to that of `exit`, when some `defaulted`.

    `rejection_chance` is the chance that an underwriter would have rejected each one, and `stratum`
    says which γ is its own. `weight` is the sampling weight, as it was given.
    """

    loans: Loans
    entry: Floats
    exit: Floats
    defaulted: Bools
    weight: Floats
    cluster: Ints
    rejection_chance: Floats
    stratum: Ints

    def __len__(self) -> int:
        return len(self.weight)

    def followed_by(self, other: "Watched") -> "Watched":
        """Return these loans and then the others."""
        first, second = self.loans, other.loans
        terms = [np.hstack(pair) for pair in zip(first.terms, second.terms, strict=True)]
        rest: Any = map(np.hstack, zip(first[1:], second[1:], strict=True))
        loans = Loans(terms, *rest)
        names = [field.name for field in fields(self) if field.name != "loans"]
        return Watched(
            loans=loans, **{n: np.r_[getattr(self, n), getattr(other, n)] for n in names}
        )

    def expected_by_loan(self, hazards: Hazards, gamma: Floats) -> Floats:
        """Return `expected` at the hazards' mode, as (loan, period)."""
        rows, centre = np.arange(len(self)), (hazards, hazards.mode[None], gamma[None])
        return np.vstack([self.expected(*centre, rows[b])[0] for b in hazards.blocks(len(rows))])

    def spread(
        self, hazards: Hazards, coef: Floats, gamma: Floats, rows: Ints, count: int
    ) -> Floats:
        """Return the rows' expected defaults over their mean, as (draw, period), from a sample."""
        order = rows[np.lexsort((self.exit[rows], self.entry[rows]))]
        sample = order[systematic_sample((self.weight * (self.exit - self.entry))[order], count)]
        draws = np.vstack(
            [
                self.expected(hazards, coef[b], gamma[b], sample).sum(axis=1)
                for b in blocks(len(coef), max(1, 4000 // count))
            ]
        )
        mean = draws.mean(axis=0)
        return np.asarray(np.divide(draws, mean, out=np.ones_like(draws), where=mean > 0))

    def expected(self, hazards: Hazards, coef: Floats, gamma: Floats, rows: Ints) -> Floats:
        """Return the hazards while watched, as (draw, loan, period). `gamma` is that of being bad.

        A reject's odds of going bad are exp(−γ) times an approval's, with the same timing.
        """
        loans = self.loans.take(rows)
        hazard = -np.expm1(-hazards.default.rates(hazards.split(coef)[0], loans))
        if len(tilted := np.flatnonzero(self.rejection_chance[rows])):
            paths = hazards.paths(coef, loans.take(tilted))
            rejection_chance = self.rejection_chance[rows[tilted], None]
            chance = paths.bad.sum(axis=-1, keepdims=True)
            tilt = np.exp(-gamma[:, self.stratum[rows[tilted]], None])
            share = rejection_chance / (1 + chance * (tilt - 1))
            bad = paths.bad * (1 - rejection_chance + share * tilt)
            good = paths.good * (1 - rejection_chance + share)
            hazard[:, tilted] = bad / ((bad + good)[..., ::-1].cumsum(axis=-1)[..., ::-1] + 1e-300)
        periods, last = hazard.shape[-1], np.minimum(self.exit[rows], loans.horizon)
        watched = at_risk(last, periods) - at_risk(np.minimum(self.entry[rows], last), periods)
        return np.asarray(hazard * watched)


def watch_new_loans(
    influence: InfluenceFunctions, hazards: Hazards, table: NewTable, judged: Any
) -> tuple[Watched, Bools]:
    """Return loans from their start, and a mask of those that the old process would reject."""
    spec, draws = influence.spec, influence.posterior.draws
    durations, in_cell, is_judged = table.durations, table.funnel.cell, _judged(table, judged)
    assert durations is not None
    for name in table.absent:
        columns.column(table.frame, name)
    features = spec.features(table.frame.drop(columns=[table.roles.period], errors="ignore"))
    approval = UnseenLaw(influence).approval(features, evenly_spaced(len(draws), 12))
    rejected = in_cell | (approval.mean(axis=0) < 0.5)
    flags = ~is_judged, ~is_judged & rejected
    # If underwriters approved all the book's loans, γ says how other loans differ from them.
    only_judged_in_book = spec.likelihood.judged and not hazards.design.has_loan_term[0]
    p_rejected = expit(-spec.likelihood.approval_logit(draws.coef.mean(axis=0), features))
    watched = Watched(
        loans=hazards.design.loans(_at_average_vintage(spec, features), *flags, durations.horizon),
        entry=np.zeros(len(table)),
        exit=durations.exposure,
        defaulted=durations.defaulted,
        weight=sampling.read_weights(table.reader, table.frame, table.present.weights),
        cluster=table.cluster,
        rejection_chance=np.where(is_judged, in_cell, only_judged_in_book * p_rejected),
        stratum=features.stratum,
    )
    return watched, rejected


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
