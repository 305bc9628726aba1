"""Some loans still run, and their chance of going bad follows from their age."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logit

from bayes_onesided._util.arrays import Bools, Floats, Ints, blocks
from bayes_onesided._util.parallel import spread
from bayes_onesided.data.durations import Durations
from bayes_onesided.data.table import Table
from bayes_onesided.followup.hazards import Cause, History, Loans, Paths, fit_cause
from bayes_onesided.followup.matured import step
from bayes_onesided.followup.protocol import Followed, FollowUp, Pending
from bayes_onesided.specification.likelihood import Features
from bayes_onesided.specification.parameters import Prior
from bayes_onesided.specification.spec import Specification

CAUSES = ("default_hazard", "repayment_hazard")
COEFFICIENTS = tuple(f"{name}_coef" for name in CAUSES)  # as the PyMC model names them
_RAMPS = 10  # in the curve over age, evenly spaced in the root of the age
_SHOCKS_A_LIFE, _MOST_SHOCKS, _SHOCK = 6, 20, 0.5
_IN_STEP = 0.95  # the correlation of age with period, from which the two give a calendar
_OWN_TERMS = ("automatic", "automatic test cell", "log horizon")  # each with a prior SD of 1
_CELLS = 150_000  # of loans by periods, at a time


@dataclass(frozen=True, eq=False)
class Hazards:
    """The two causes, and the defaults that are still `to_come` in the book, by age.

    `own` marks which of the loans' own terms vary in the book, and `usual` is its median horizon.
    `bad` is the outcome of a default, 0 or 1.
    """

    default: Cause
    repayment: Cause
    own: Bools
    usual: float
    bad: int
    to_come: Floats

    @property
    def causes(self) -> tuple[Cause, Cause]:
        return self.default, self.repayment

    @cached_property
    def centre(self) -> Floats:
        """Both causes' coefficients at their peaks, side by side."""
        return np.r_[self.default.peak.point, self.repayment.peak.point]

    @cached_property
    def shifts(self) -> Floats:
        """How far each unit, and then each prior's standard normal noise, moves the `centre`."""
        units = np.hstack([cause.pulls @ cause.peak.covariance for cause in self.causes])
        peaks = (cause.peak for cause in self.causes)
        priors = (np.sqrt(peak.precision)[:, None] * peak.covariance for peak in peaks)
        return np.vstack([units, block_diag(*priors)])

    @cached_property
    def moving(self) -> Ints:
        """The coefficients whose errors reach a running loan's chance.

        Repayment matters only by cutting lives short, so its slopes in the columns are left out.
        """
        count = len(self.centre)
        return np.r_[: len(self.default.labels) + 1, count - self.repayment.basis.shape[2] : count]

    def split(self, coef: Floats) -> list[Floats]:
        return np.split(coef, [len(self.default.labels)], axis=-1)

    def fresh(self, rows: Features, automatic: Bools, tested: Bools, horizon: Ints) -> Loans:
        """Return loans that would be made now, with the economy to come."""
        own = _own_terms(automatic, tested, horizon / self.usual)[self.own]
        return Loans([*rows.outcome_terms, own], np.full(len(rows), -1), horizon)

    def paths(self, coef: Floats, loans: Loans, age: Ints | int = 0) -> Paths:
        pairs = zip(self.causes, self.split(coef), strict=True)
        default, repayment = (cause.rates(own, loans) for cause, own in pairs)
        return Paths.of(default, repayment, loans.horizon, age)

    def blocks(self, count: int, draws: int = 1) -> list[slice]:
        """Cut loans into blocks whose paths are small."""
        return list(blocks(count, max(1, _CELLS // draws // len(self.to_come))))


class Running(FollowUp):
    """Every loan counts as seen, and a running one holds its chance in place of an outcome."""

    def describes(self, spec: Specification) -> bool:
        return spec.table.durations is not None

    def fit(self, spec: Specification, prior: Prior, executor: Executor | None) -> Followed:
        rows, watched = spec.rows, spec.table.durations
        assert watched is not None
        hazards = _fit_hazards(spec, watched, prior)
        running, loans = np.flatnonzero(watched.running), book_loans(spec, hazards)
        width = sum(cause.basis.shape[2] for cause in hazards.causes) + hazards.own.sum() + 2
        pending, to_come = Pending.none(len(rows), int(width)), 0 * hazards.to_come
        chance, sign = rows.targets[0].copy(), 1 if watched.bad else -1
        for some in (running[block] for block in hazards.blocks(len(running))):
            these, age = loans.take(some), watched.age[some]
            paths = hazards.paths(hazards.centre, these, age)
            bad = paths.bad.sum(axis=1).clip(1e-9, 1 - 1e-9)
            chance[some], pending.prospect[some] = (
                bad if watched.bad else 1 - bad,
                sign * logit(bad),
            )
            pending.leans[:, some] = _leans(hazards, these, paths) * (sign / (bad * (1 - bad)))
            to_come += rows.weight[some] @ paths.bad
        pending.running[running] = 1.0
        pending.passed[running] = _passed(
            hazards.default, loans.take(running), watched.age[running]
        )
        followed = replace(rows, seen=rows.booked, targets=chance[None], encoded=chance[None])
        booking, take_up = step(rows, "booked", "offered", prior, executor)
        hazards = replace(hazards, to_come=to_come)
        return Followed(followed, booking, np.ones(len(rows)), take_up, pending, hazards)


def book_loans(spec: Specification, hazards: Hazards) -> Loans:
    """Return the book's rows as loans, each made when it was decided."""
    return _as_loans(spec, hazards.usual, hazards.own)


def _as_loans(spec: Specification, usual: float, kept: Bools | slice) -> Loans:
    table = spec.table
    assert table.durations is not None
    course, horizon = table.course, table.durations.horizon
    own = _own_terms(course.automatic, course.automatic & course.cell, horizon / usual)[kept]
    vintage = np.zeros(len(table), dtype=int) if table.period is None else table.period.codes
    return Loans([*spec.rows.outcome_terms, own], vintage, horizon)


def _own_terms(automatic: Bools, tested: Bools, horizon: Floats) -> Floats:
    return np.stack([automatic, tested, np.log(horizon)])


def _fit_hazards(spec: Specification, watched: Durations, prior: Prior) -> Hazards:
    """Fit both causes on every loan but the judged rejects', whose hazards depend on γ."""
    table, rows = spec.table, spec.rows
    fitted = np.flatnonzero(rows.booked * (1 - rows.turned_down))
    usual, periods = float(np.median(watched.horizon[fitted])), int(watched.horizon.max())
    loans = _as_loans(spec, usual, slice(None)).take(fitted)
    own = np.ptp(loans.terms[-1], axis=1) > 0
    loans = loans._replace(terms=[*loans.terms[:-1], loans.terms[-1][own]])
    age, defaulted, repaid = watched.age[fitted], watched.defaulted[fitted], watched.repaid[fitted]
    weight, lasted = rows.weight[fitted], np.minimum(age - (defaulted | repaid), loans.horizon - 1)
    ramps, shocks = _ramps(periods), _shocks(table, watched, periods)
    names = [name for name, kept in zip(_OWN_TERMS, own, strict=True) if kept]
    pieces = spec.designs.covariates.pieces + spec.designs.shadow.pieces
    groups = np.unique(np.r_[-1, prior.groups], return_inverse=True)[1][1:] - 1

    def cause(name: str, history: History, shocks: Floats) -> Cause:
        curve = np.broadcast_to(ramps, (len(shocks), *ramps.shape))
        basis, sizes = np.dstack([curve, shocks]), (ramps.shape[1], shocks.shape[2])
        level = np.log((weight @ history.ended + 0.5) / (weight @ history.survived + 1))
        added = np.r_[np.full(len(names), -1), groups.max() + np.repeat([1, 2], sizes)]
        mean = np.r_[level, np.zeros(len(groups) + len(added) - 1)]
        sd = np.r_[prior.sd, np.ones(len(added))]
        whole = Prior(np.r_[groups, added], mean, sd, prior.smooth_scale)
        labels = [label for piece in pieces for label in piece.labels] + names
        labels += [
            f"{t}[{i + 1}]" for t, n in zip(("age", "shock"), sizes, strict=True) for i in range(n)
        ]
        units = np.r_[np.concatenate([piece.units for piece in pieces]), np.ones(len(added))]
        found = fit_cause(history, basis, whole, rows.unit[fitted], int(rows.unit.max()) + 1)
        return Cause(name, labels, units, basis, history, *found)

    tasks = [
        (CAUSES[0], History(loans, age - defaulted, defaulted, weight), shocks),
        (CAUSES[1], History(loans, lasted, repaid, weight), shocks[..., :0]),
    ]
    default, repayment = spread(cause, tasks)
    return Hazards(default, repayment, own, usual, watched.bad, np.zeros(periods))


def _ramps(periods: int) -> Floats:
    """Return a random walk over age as (period, term). It stays level where no loan has been."""
    root = np.sqrt(np.arange(1, periods + 1))
    knots = np.unique(np.round(np.linspace(1, root[-1], _RAMPS + 1) ** 2)) ** 0.5
    ramps = ((root[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)
    return ramps - ramps[periods // 4]


def _shocks(table: Table, watched: Durations, periods: int) -> Floats:
    """Return overlapping bumps in calendar time as (vintage, period, term), the future's too.

    The running loans' ages date each vintage. One more vintage, the last, starts at the cut.
    """
    if table.period is None:
        return np.empty((1, periods, 0))
    places = table.period.places - table.period.places[-1]
    place, age = places[table.period.codes[watched.running]], watched.age[watched.running]
    if (
        min(len(np.unique(place)), len(np.unique(age))) < 2
        or np.corrcoef(place, age)[0, 1] > -_IN_STEP
    ):
        return np.empty((len(places), periods, 0))
    times = (
        np.arange(1, periods + 1) - np.r_[np.polyval(np.polyfit(place, age, 1), places), 0][:, None]
    )
    width = max(periods / _SHOCKS_A_LIFE, np.ptp(times) / _MOST_SHOCKS)
    centres = np.arange(times.min(), times.max() + width, width)
    bumps = np.exp(-0.5 * ((times[..., None] - centres) / width) ** 2)
    return _SHOCK * bumps / np.linalg.norm(bumps, axis=2, keepdims=True)


def _leans(hazards: Hazards, loans: Loans, paths: Paths) -> Floats:
    """Return the slopes of the chance of going bad, in the order that `Pending` describes."""
    parts = []
    for cause, slopes in zip(hazards.causes, paths.slopes(), strict=True):
        level, timed = slopes.sum(axis=1), np.empty((cause.basis.shape[2], len(slopes)))
        for vintage in np.unique(loans.vintage):
            mine = loans.vintage == vintage
            timed[:, mine] = (slopes[mine] @ cause.basis[vintage]).T
        parts += [level[None], *[loans.terms[-1] * level] * (cause is hazards.default), timed]
    return np.vstack(parts)


def _passed(default: Cause, loans: Loans, age: Ints) -> Floats:
    """Return the share of each loan's hazard of default, up to its horizon, that lies behind it."""
    curve = np.exp(default.basis @ default.peak.point[-default.basis.shape[2] :])
    total = np.pad(curve.cumsum(axis=1), ((0, 0), (1, 0)))
    return total[loans.vintage, age] / total[loans.vintage, loans.horizon]
