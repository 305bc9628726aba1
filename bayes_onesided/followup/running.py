"""Some loans still run, and their chance of going bad follows from their age."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit, logit

from bayes_onesided._util.arrays import Bools, Floats, Ints, blocks, combine
from bayes_onesided._util.parallel import on_threads
from bayes_onesided.data.durations import Durations
from bayes_onesided.followup import calendar
from bayes_onesided.followup.hazards import Cause, History, Loans, Paths, fit_cause, rough_peak
from bayes_onesided.followup.matured import step
from bayes_onesided.followup.protocol import Followed, FollowUp, Pending
from bayes_onesided.specification.likelihood import Features, Rows
from bayes_onesided.specification.parameters import Prior
from bayes_onesided.specification.spec import Specification

CAUSES = ("default_hazard", "repayment_hazard")
COEFFICIENTS = tuple(f"{name}_coef" for name in CAUSES)  # as the PyMC model names them
_RAMPS, _BENDS = 10, 3  # steps in the curve over age, and in how it differs with risk
_BANDS, _BEND = 5, 0.5
_OWN_TERMS = ("automatic", "automatic test cell", "log horizon")  # each with a prior SD of 1
_MOST_SCALE = 4.0  # of a surprise, beyond which noise would outweigh the bias that it removes
_CELLS = 150_000  # of loans by periods, at a time


class Layout(NamedTuple):
    """How applicants become `Loans`.

    `own` marks which of a loan's own terms vary in the book, and `usual` is its median horizon.
    The terms times `risk` fall into bands at the `edges`.
    """

    own: Bools
    usual: float
    risk: Floats | None = None
    edges: Floats = np.empty(0)

    def loans(
        self,
        rows: Features,
        automatic: Bools,
        tested: Bools,
        horizon: Ints,
        vintage: Ints | int = -1,
    ) -> Loans:
        """Return loans of a vintage, which by default is the one that is made now."""
        own = np.stack([automatic, tested, np.log(horizon / self.usual)])[self.own]
        terms = [*rows.outcome_terms, own]
        risk = np.zeros(len(rows)) if self.risk is None else combine(self.risk, terms)
        return Loans(
            terms, vintage * (len(self.edges) + 1) + np.searchsorted(self.edges, risk), horizon
        )

    def of_book(self, spec: Specification) -> Loans:
        """Return the book's rows as loans, each made when it was decided."""
        table, course = spec.table, spec.table.course
        assert table.durations is not None
        flags, vintage = (
            (course.automatic, course.automatic & course.cell),
            table.period.codes if table.period else 0,
        )
        return self.loans(spec.rows, *flags, table.durations.horizon, vintage)


@dataclass(frozen=True, eq=False)
class Hazards:
    """The two causes, and the defaults that are still `to_come` in the book, by age.

    `bad` is the outcome of a default, 0 or 1.
    """

    default: Cause
    repayment: Cause
    layout: Layout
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

    def fit(self, spec: Specification, prior: Prior) -> Followed:
        rows, watched = spec.rows, spec.table.durations
        assert watched is not None
        hazards = _fit_hazards(spec, watched, prior)
        running, loans = np.flatnonzero(watched.running), hazards.layout.of_book(spec)
        width = sum(cause.basis.shape[2] for cause in hazards.causes) + hazards.layout.own.sum() + 2
        pending, to_come = Pending.none(len(rows), int(width)), 0 * hazards.to_come
        bad, sign = np.zeros(len(rows)), 2 * watched.bad - 1
        for some in (running[block] for block in hazards.blocks(len(running))):
            these, age = loans.take(some), watched.age[some]
            paths = hazards.paths(hazards.centre, these, age)
            bad[some] = own = paths.bad.sum(axis=1).clip(1e-9, 1 - 1e-9)
            pending.slopes[:, some] = _slopes(hazards, these, paths) * (sign / (own * (1 - own)))
            pending.passed[some] = _passed(hazards.default, these, age)
            to_come += rows.weight[some] @ paths.bad
        pending.running[running], pending.prospect[running] = 1.0, sign * logit(bad[running])
        chance = np.where(watched.running, expit(pending.prospect), rows.targets[0])
        pending = _with_surprises(
            spec, hazards, pending, sign * pending.slopes[0] * bad * (1 - bad), sign
        )
        followed = replace(rows, seen=rows.booked, targets=chance[None], encoded=chance[None])
        booking, take_up = step(rows, "booked", "offered", prior)
        hazards = replace(hazards, to_come=to_come)
        return Followed(followed, booking, np.ones(len(rows)), take_up, pending, hazards)


def _fit_hazards(spec: Specification, watched: Durations, prior: Prior) -> Hazards:
    """Fit both causes.

    Riskier loans default sooner, so a first fit sorts the loans into bands of risk, and the curve
    over age may then differ with the band.
    """
    rows, periods = spec.rows, int(watched.horizon.max())
    fitted = _fitted(rows)
    age, defaulted, repaid = watched.age[fitted], watched.defaulted[fitted], watched.repaid[fitted]
    weight, horizon = rows.weight[fitted], watched.horizon[fitted]
    layout = Layout(np.ones(len(_OWN_TERMS), dtype=bool), float(np.median(horizon)))
    layout = layout._replace(own=np.ptp(layout.of_book(spec).terms[-1][:, fitted], axis=1) > 0)
    pieces = spec.designs.covariates.pieces + spec.designs.shadow.pieces
    names = [name for name, kept in zip(_OWN_TERMS, layout.own, strict=True) if kept]
    groups = np.unique(np.r_[-1, prior.groups], return_inverse=True)[1][1:] - 1

    def laid_out(history: History, timed: dict[str, Floats]) -> tuple[Floats, Prior]:
        sizes = [part.shape[-1] for part in timed.values()]
        cohorts = np.broadcast_shapes(
            shocks[:, None].shape[:-1],
            *(t.shape[:-1] for t in timed.values()),
            (len(layout.edges) + 1, 1),
        )
        basis = np.concatenate(
            [np.broadcast_to(t, (*cohorts, t.shape[-1])) for t in timed.values()], -1
        )
        added = np.r_[
            np.full(len(names), -1), groups.max() + 1 + np.arange(len(sizes)).repeat(sizes)
        ]
        level = np.log((weight @ history.ended + 0.5) / (weight @ history.survived + 1))
        mean = np.r_[level, np.zeros(len(groups) + len(added) - 1)]
        whole = Prior(
            np.r_[groups, added], mean, np.r_[prior.sd, np.ones(len(added))], prior.smooth_scale
        )
        return basis.reshape(-1, periods, sum(sizes)), whole

    def cause(name: str, history: History, timed: dict[str, Floats]) -> Cause:
        basis, whole = laid_out(history, timed)
        labels = [label for piece in pieces for label in piece.labels] + names
        labels += [f"{k}[{i + 1}]" for k, part in timed.items() for i in range(part.shape[-1])]
        units = np.ones(len(labels))
        units[: len(groups)] = np.concatenate([piece.units for piece in pieces])
        found = fit_cause(history, basis, whole, rows.unit[fitted], int(rows.unit.max()) + 1)
        return Cause(name, labels, units, basis, history, *found)

    shocks, curve = (
        calendar.shocks(spec.table.period, watched),
        {"age": calendar.ramps(periods, _RAMPS)},
    )
    defaults = History(layout.of_book(spec).take(fitted), age - defaulted, defaulted, weight)
    first = rough_peak(defaults, *laid_out(defaults, curve)).point[: len(groups) + len(names)]
    risk = combine(first, defaults.loans.terms)
    cuts = np.quantile(risk, np.arange(1, 2 * _BANDS) / (2 * _BANDS))
    layout = layout._replace(risk=first, edges=cuts[1::2])
    bend = _BEND * (cuts[::2] - cuts[::2].mean())[:, None, None] * calendar.ramps(periods, _BENDS)
    loans = defaults.loans._replace(cohort=layout.of_book(spec).cohort[fitted])
    lasted = np.minimum(age - (defaulted | repaid), horizon - 1)
    tasks = [
        (
            CAUSES[0],
            defaults._replace(loans=loans),
            curve | {"age by risk": bend, "shock": shocks[:, None]},
        ),
        (CAUSES[1], History(loans, lasted, repaid, weight), curve),
    ]
    default, repayment = on_threads(cause, tasks)
    return Hazards(default, repayment, layout, watched.bad, np.zeros(periods))


def _with_surprises(
    spec: Specification, hazards: Hazards, pending: Pending, ahead: Floats, sign: int
) -> Pending:
    """Let each loan's surprises so far stand for those still to come, among loans like it.

    A policy may know what the hazards do not. If its loans default 1 + ε times as often as they
    say, its surprises add up to ε·Σ m, and the forecast lacks ε·Σ `ahead`. So each is scaled by
    the ratio of those sums, and most in the vintages that have the most ahead of them.
    """
    rows, period = spec.rows, spec.table.period
    fitted, (surprise, expected, timed) = _fitted(rows), hazards.default.surprises()
    vintage = period.codes[fitted] if period else np.zeros(len(fitted), dtype=int)
    before, after = (
        np.bincount(vintage, rows.weight[fitted] * x) for x in (expected, ahead[fitted])
    )
    left = after / (before + after + 1e-300)
    scale = sign * np.minimum(left * after.sum() / (left @ before + 1e-300), _MOST_SCALE)[vintage]
    own = hazards.default.history.loans.terms[-1]
    slopes: Any = np.zeros((1 + len(own) + len(timed), len(rows)), dtype=np.float32)
    for row, slope in zip(slopes, [expected, *(own * expected), *timed], strict=True):
        row[fitted] = -scale * slope
    carried = np.bincount(fitted, scale * surprise, len(rows)).astype(float)
    return pending._replace(carried=carried, carried_slopes=slopes)


def _fitted(rows: Rows) -> Ints:
    """Return every loan but the judged rejects', whose hazards depend on γ."""
    return np.flatnonzero(rows.booked * (1 - rows.turned_down))


def _slopes(hazards: Hazards, loans: Loans, paths: Paths) -> Floats:
    """Return the slopes of the chance of going bad, in the order that `Pending` describes."""
    parts = []
    for cause, slopes in zip(hazards.causes, paths.slopes(), strict=True):
        level, timed = slopes.sum(axis=1), np.empty((cause.basis.shape[2], len(slopes)))
        for cohort in np.unique(loans.cohort):
            mine = loans.cohort == cohort
            timed[:, mine] = (slopes[mine] @ cause.basis[cohort]).T
        parts += [level[None], *[loans.terms[-1] * level] * (cause is hazards.default), timed]
    return np.vstack(parts)


def _passed(default: Cause, loans: Loans, age: Ints) -> Floats:
    """Return the share of each loan's hazard of default, up to its horizon, that lies behind it."""
    curve = np.exp(default.basis @ default.peak.point[-default.basis.shape[2] :])
    total = np.pad(curve.cumsum(axis=1), ((0, 0), (1, 0)))
    return total[loans.cohort, age] / total[loans.cohort, loans.horizon]
