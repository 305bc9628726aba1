"""What a fit would have said on an earlier day, beside the defaults that followed."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided._util.checks import Doubt
from bayes_onesided.data import dates
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.inference.sampling import refit
from bayes_onesided.loans.monitor import MonitorDraws, compare, read_new_loans
from bayes_onesided.loans.timing import hazards_of
from bayes_onesided.loans.watched import Watched
from bayes_onesided.specification.automatic import with_rules
from bayes_onesided.specification.spec import read_table_and_family, specify

_PARTS = ("running then", "made later")
_WITHOUT_TERMS = Doubt(
    "The back-test's fit lacks the terms that you added to the PyMC model, apart from a curve over "
    "γ, since they may rest on what came later.",
    mild=True,
)


class Rewound(NamedTuple):
    """A fit on what was known on the day `as_of`, and a mask of the book's rows that it has."""

    influence: InfluenceFunctions
    applied: Bools
    as_of: str


def rewind(influence: InfluenceFunctions, as_of: Any) -> Rewound:
    """Fit the same model, by the fast path, on the applications and whole periods up to a day."""
    hazards_of(influence, "A back-test")
    spec, cut = influence.spec, dates.read_date(as_of, "as_of")
    table, roles, durations = spec.table, spec.table.roles, spec.table.durations
    assert durations is not None
    applied, age = _ages_at(table, cut)
    loans, day = table.funnel.booked, dates.written(cut)
    if not (loans & applied).any() or not (loans & (durations.exposure > age)).any():
        assert table.period is not None
        raise DataError(
            f"as_of={day!r} leaves no loans to fit, or nothing that followed. Choose a day within "
            f"the book, whose periods run from {table.period.labels[0]} to "
            f"{table.period.labels[-1]}."
        )
    frame = table.frame.copy(deep=False)
    frame[roles.duration] = np.where(loans, np.minimum(durations.exposure, age).round(6), np.nan)
    frame[roles.outcome] = frame[roles.outcome].astype(object).where(durations.exposure <= age)
    frame = frame.iloc[table.first_entries[applied[table.first_entries]]]
    # The book's own reading of a default stands, even if none had been seen by then.
    roles = replace(roles, bad=table.levels[durations.bad])
    try:
        earlier, family = read_table_and_family(frame, roles, spec.family, table.reader)
        settings = spec.terms, family, spec.identify, spec.priors, spec.learned.boost
        spec = specify(with_rules(earlier), *settings, wording=spec.wording)
    except DataError as error:
        raise DataError(f"The book cannot be fitted as it stood on {day}. {error}") from error
    return Rewound(InfluenceFunctions(refit(influence.posterior, spec, "laplace")), applied, day)


def backtest(
    influence: InfluenceFunctions, rewound: Rewound, doubts: tuple[Doubt, ...]
) -> MonitorDraws:
    """Compute the record behind `Fit.backtest`. `doubts` are those about the earlier fit."""
    table, (earlier, applied, as_of) = influence.spec.table, rewound
    watched = _running_then(table, rewound)
    count, odd = len(watched), np.zeros(len(watched), dtype=bool)
    doubts = tuple(Doubt(f"In the fit of {as_of}, {d.message}", mild=True) for d in doubts)
    doubts += (_WITHOUT_TERMS,) * bool(influence.posterior.run.user_terms)
    if (later := table.funnel.booked & ~applied).any():
        rows = later[table.first_entries]
        judged = ~table.funnel.automatic[table.first_entries[rows]]
        new = read_new_loans(earlier, table.recorded_frame[rows], judged)
        watched = watched.followed_by(replace(new.watched, cluster=table.cluster[later]))
        odd, doubts = np.r_[odd, new.odd], doubts + new.doubts
    was_running = np.arange(len(watched)) < count
    parts = dict(zip(_PARTS, (was_running, ~was_running), strict=True))
    return MonitorDraws(
        fit=influence.posterior.fingerprint,
        estimator="debiased",
        doubts=doubts,
        idata=compare(earlier, watched, parts, {}, odd, table.roles),
        as_of=as_of,
    )


def _ages_at(table: Table, cut: float) -> tuple[Bools, Floats]:
    """Mark who had applied by the day `cut`, and return each row's whole periods by then.

    A loan is taken to open on the day of its period. A month stands for its first day, and a
    quarter or a year for its last, so that nothing later can pass for known.
    """
    if table.period is None or table.period.clock.kind != "date":
        raise DataError(
            "A back-test needs to know the day on which each loan was made. Fit "
            "bo.OneSidedModel with a column of dates as period=."
        )
    assert table.durations is not None
    first, last = dates.read_dates(table.frame[table.roles.period], "the period")
    months = dates.months_between(
        np.where(last - first > 31, last, first), np.full(len(table), cut)
    )
    if (unit := table.durations.months_in_period or 1.0) < 1:
        months = (cut - first) / dates.DAYS_IN_MONTH
    return first <= cut, np.floor(months / unit + 1e-9).clip(0)


def _running_then(table: Table, rewound: Rewound) -> Watched:
    """Return the loans that were running in the earlier fit, watched from then on."""
    spec, hazards = rewound.influence.spec, hazards_of(rewound.influence, "A back-test")
    then, now = spec.table.durations, table.durations
    assert then is not None and now is not None
    running = np.flatnonzero(then.running)
    in_book = np.flatnonzero(rewound.applied)[running]
    return Watched(
        loans=hazards.design.of_book(spec).take(running),
        entry=then.exposure[running],
        exit=now.exposure[in_book],
        defaulted=now.defaulted[in_book],
        weight=table.weight[in_book] * table.total_weight / len(table),
        cluster=table.cluster[in_book],
        rejection_chance=spec.rows.judged_reject[running],
        stratum=spec.rows.stratum[running],
    )
