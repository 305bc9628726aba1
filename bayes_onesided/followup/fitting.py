"""The two hazards of a book: their terms, their priors, and their fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from bayes_onesided._util.arrays import Bools, Floats, Ints, blocks, linear_predictor
from bayes_onesided._util.parallel import thread_map
from bayes_onesided.data.durations import Durations
from bayes_onesided.followup import calendar
from bayes_onesided.followup.hazards import (
    BLOCK_CELLS,
    AgeTerms,
    Cause,
    History,
    Loans,
    Paths,
    fit_cause,
    pilot_mode,
)
from bayes_onesided.followup.timing_terms import TimingTerms, choose_timing_terms
from bayes_onesided.specification.likelihood import Features
from bayes_onesided.specification.parameters import CoefficientPrior
from bayes_onesided.specification.spec import Specification
from bayes_onesided.specification.targets import subsample_rows

CAUSES = ("default_hazard", "repayment_hazard")
_AGE_STEPS = 10  # in the baseline hazard's random walk over age
_AGE_BY_RISK_STEPS = 3  # in the walk by which the baseline differs with risk
_TIMING_STEPS = 4  # in the walk by which a term's effect varies with age
_RISK_BANDS = 5  # Loans in one band share a baseline.
_AGE_BY_RISK_SCALE = 0.5  # That interaction is expected to be smaller than the baseline itself.
_REPAYMENT_LOANS = 80_000  # Repayment moves a bad rate so little that a sample is enough.
_TIE = 1e-9  # A loan on the edge of a band stays below it, however its risk was rounded.
_LOAN_TERMS = ("automatic", "automatic test cell", "log horizon")  # each with a prior SD of 1


class LoanDesign(NamedTuple):
    """How applicants become `Loans`.

    `has_loan_term` marks which of a loan's own terms vary in the book. The terms times `risk_coef`
    fall into bands of risk at the `band_edges`.
    """

    has_loan_term: Bools
    median_horizon: float
    risk_coef: Floats | None = None
    band_edges: Floats = np.empty(0)
    timing: TimingTerms = TimingTerms()

    def loans(
        self,
        rows: Features,
        automatic: Bools,
        tested: Bools,
        horizon: Ints,
        vintage: Ints | int = -1,
    ) -> Loans:
        """Return loans of a vintage, which by default is the one that is made now."""
        loan_terms = np.stack([automatic, tested, np.log(horizon / self.median_horizon)])[
            self.has_loan_term
        ]
        terms = [*rows.outcome_terms, loan_terms]
        risk = (
            np.zeros(len(rows))
            if self.risk_coef is None
            else linear_predictor(self.risk_coef, terms)
        )
        return Loans(
            terms,
            self.timing.of(terms),
            vintage * (len(self.band_edges) + 1) + np.searchsorted(self.band_edges, risk),
            horizon,
        )

    def of_book(self, spec: Specification) -> Loans:
        """Return the book's rows as loans, each made when it was decided."""
        table, course = spec.table, spec.table.funnel
        assert table.durations is not None
        flags, vintage = (
            (course.automatic, course.automatic & course.cell),
            table.period.codes if table.period else 0,
        )
        return self.loans(spec.rows, *flags, table.durations.horizon, vintage)


@dataclass(frozen=True, eq=False)
class Hazards:
    """The two causes, and the book's expected `defaults_to_come` at each age.

    `bad` is the outcome of a default, 0 or 1. `fitted` are the rows behind the causes' histories.
    """

    default: Cause
    repayment: Cause
    design: LoanDesign
    bad: int
    fitted: Ints
    defaults_to_come: Floats

    @property
    def causes(self) -> tuple[Cause, Cause]:
        return self.default, self.repayment

    @property
    def units(self) -> int:
        """The number of bootstrap units."""
        return len(self.default.unit_gradients)

    @cached_property
    def mode(self) -> Floats:
        """Both causes' coefficients at their modes, side by side."""
        return np.r_[self.default.mode.point, self.repayment.mode.point]

    @cached_property
    def influence(self) -> Floats:
        """The influence of each unit, and then of each prior, on the `mode`, as (source, term).

        Its cross-product is the sandwich covariance of the coefficients.
        """
        units = np.hstack([cause.unit_gradients @ cause.mode.covariance for cause in self.causes])
        modes = (cause.mode for cause in self.causes)
        priors = (np.sqrt(mode.prior_precision)[:, None] * mode.covariance for mode in modes)
        return np.vstack([units, block_diag(*priors)])

    @cached_property
    def influential(self) -> Ints:
        """The positions of the coefficients whose errors reach a running loan's chance.

        Repayment matters only by cutting lives short, so its coefficients of the columns are left
        out.
        """
        count, of_age = len(self.mode), self.repayment.age_terms.basis.shape[2]
        return np.r_[: len(self.default.labels) + 1, count - of_age : count]

    def split(self, coef: Floats) -> list[Floats]:
        return np.split(coef, [len(self.default.labels)], axis=-1)

    def rates(self, coef: Floats, loans: Loans) -> tuple[Floats, Floats]:
        """Return each cause's m as (draw, loan, period)."""
        default, repayment = self.split(coef)
        return self.default.rates(default, loans), self.repayment.rates(repayment, loans)

    def paths(self, coef: Floats, loans: Loans, age: Floats | Ints | int = 0) -> Paths:
        return Paths.of(*self.rates(coef, loans), loans.horizon, age)

    def blocks(self, count: int, draws: int = 1) -> list[slice]:
        """Cut loans into blocks whose paths are small."""
        return list(blocks(count, max(1, BLOCK_CELLS // draws // len(self.defaults_to_come))))


def fit_hazards(spec: Specification, durations: Durations, prior: CoefficientPrior) -> Hazards:
    """Fit both causes, to all loans but those of judged rejects, whose hazard depends on γ.

    Riskier loans default sooner, so a first fit sorts the loans into bands of risk, and the curve
    over age may then differ with the band. That fit also shows whose timing differs otherwise.
    """
    rows, periods = spec.rows, int(durations.horizon.max())
    fitted = np.flatnonzero(rows.booked * (1 - rows.judged_reject))
    design = LoanDesign(
        np.ones(len(_LOAN_TERMS), dtype=bool), float(np.median(durations.horizon[fitted]))
    )
    design = design._replace(
        has_loan_term=np.ptp(design.of_book(spec).terms[-1][:, fitted], axis=1) > 0
    )
    terms = _Terms.of(spec, design, prior)
    exposure, defaulted, repaid = durations.exposure, durations.defaulted, durations.repaid
    weight = np.bincount(fitted, rows.weight[fitted], len(rows))
    defaults = History(design.of_book(spec), exposure - defaulted, defaulted, weight)
    walk = {"age": calendar.random_walk_basis(periods, _AGE_STEPS)[None, None]}
    shocks = calendar.shock_basis(spec.table.period, durations)[:, None]
    no_ramps, ramps = np.empty((periods, 0)), calendar.random_walk_basis(periods, _TIMING_STEPS)

    age_terms = AgeTerms(_basis(walk, len(shocks), 1), no_ramps)
    pilot = pilot_mode(defaults, fitted, age_terms, terms.prior_with(walk, defaults))
    risk_coef = pilot.point[: len(terms.labels)]
    risk = linear_predictor(risk_coef, defaults.loans.terms)
    cuts = np.quantile(risk[fitted], np.arange(1, 2 * _RISK_BANDS) / (2 * _RISK_BANDS))
    design = design._replace(risk_coef=risk_coef, band_edges=cuts[1::2] + _TIE)
    if spec.table.reader.edition > 2:  # A saved fit keeps the hazards under which it was drawn.
        design = design._replace(timing=choose_timing_terms(defaults, risk, terms.plain, ramps))
    age_by_risk = (
        _AGE_BY_RISK_SCALE
        * (cuts[::2] - cuts[::2].mean())[:, None, None]
        * calendar.random_walk_basis(periods, _AGE_BY_RISK_STEPS)
    )
    loans = design.of_book(spec)
    fitted = fitted[np.argsort(loans.cohort[fitted], kind="stable")]
    defaults = defaults._replace(loans=loans).take(fitted)
    survived = np.minimum(exposure - (defaulted | repaid), durations.horizon - 1)
    repayments = defaults._replace(survived=survived[fitted], ended=repaid[fitted])

    sample = subsample_rows(np.arange(len(fitted)), _REPAYMENT_LOANS)

    def cause(
        name: str, history: History, unit: Ints, walks: dict[str, Floats], ramps: Floats
    ) -> Cause:
        age_terms = AgeTerms(_basis(walks, len(shocks), _RISK_BANDS), ramps)
        walks = walks | {f"age by {terms.labels[i]}": ramps for i in design.timing.positions}
        steps = [f"{k}[{i + 1}]" for k, part in walks.items() for i in range(part.shape[-1])]
        fit = fit_cause(history, age_terms, terms.prior_with(walks, history), unit, units)
        scales = np.r_[terms.scales, np.ones(len(steps))]
        return Cause(name, terms.labels + steps, scales, age_terms, history, *fit)

    unit, units = rows.resampling_unit[fitted], int(rows.resampling_unit.max()) + 1
    tasks = [
        (CAUSES[0], defaults, unit, walk | {"age by risk": age_by_risk, "shock": shocks}, ramps),
        (CAUSES[1], repayments.take(sample), unit[sample], walk, no_ramps),
    ]
    default, repayment = thread_map(cause, tasks)
    return Hazards(default, repayment, design, durations.bad, fitted, np.zeros(periods))


class _Terms(NamedTuple):
    """The terms x of both hazards. The `plain` ones are no part of a spline or of a walk."""

    labels: list[str]
    scales: Floats
    plain: Bools
    prior: CoefficientPrior

    @classmethod
    def of(cls, spec: Specification, design: LoanDesign, prior: CoefficientPrior) -> "_Terms":
        """Return the outcome's terms, whose `prior` is given, and then the loan's own."""
        designs = spec.designs.covariates, spec.designs.shadow
        pieces = [piece for part in designs for piece in part.pieces]
        names = np.array(_LOAN_TERMS)[design.has_loan_term].tolist()
        labels, ones = (
            [label for piece in pieces for label in piece.labels] + names,
            [1.0] * len(names),
        )
        timed = np.r_[
            designs[0].period_columns, designs[1].period_columns, np.zeros(len(names), bool)
        ]
        plain = ~timed & [i > 0 and not label.startswith("s(") for i, label in enumerate(labels)]
        groups = np.unique(np.r_[-1, prior.groups], return_inverse=True)[1][1:] - 1
        prior = CoefficientPrior(
            np.r_[groups, np.full(len(names), -1)],
            np.zeros(len(labels)),
            np.r_[prior.sd, ones],
            prior.smooth_scale,
        )
        return cls(labels, np.concatenate([*(piece.units for piece in pieces), ones]), plain, prior)

    def prior_with(self, walks: dict[str, Floats], history: History) -> CoefficientPrior:
        """Add a learned scale for each walk's steps, and centre the intercept on the crude rate."""
        sizes = [part.shape[-1] for part in walks.values() if part.shape[-1]]
        groups = self.prior.groups.max() + 1 + np.arange(len(sizes)).repeat(sizes)
        weight = history.weight
        level = np.log((weight @ history.ended + 0.5) / (weight @ history.survived + 1))
        return CoefficientPrior(
            np.r_[self.prior.groups, groups],
            np.r_[level, np.zeros(len(self.labels) + len(groups) - 1)],
            np.r_[self.prior.sd, np.ones(len(groups))],
            self.prior.smooth_scale,
        )


def _basis(walks: dict[str, Floats], vintages: int, bands: int) -> Floats:
    """Join walks that broadcast to (vintage, band, period, step) as (cohort, period, term)."""
    parts = [np.broadcast_to(w, (vintages, bands, *w.shape[-2:])) for w in walks.values()]
    return np.concatenate(parts, axis=-1).reshape(vintages * bands, parts[0].shape[2], -1)
