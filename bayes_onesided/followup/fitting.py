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
from bayes_onesided.followup.hazards import Cause, History, Loans, Paths, fit_cause, pilot_mode
from bayes_onesided.specification.likelihood import Features, Rows
from bayes_onesided.specification.parameters import CoefficientPrior
from bayes_onesided.specification.spec import Specification

CAUSES = ("default_hazard", "repayment_hazard")
_AGE_STEPS = 10  # in the baseline hazard's random walk over age
_AGE_BY_RISK_STEPS = 3  # in the walk by which the baseline differs with risk
_RISK_BANDS = 5  # Loans in one band share a baseline, which keeps the likelihood's table small.
_AGE_BY_RISK_SCALE = 0.5  # That interaction is expected to be smaller than the baseline itself.
_LOAN_TERMS = ("automatic", "automatic test cell", "log horizon")  # each with a prior SD of 1
_BLOCK_CELLS = 150_000  # loans times periods that are held in memory at once


class LoanDesign(NamedTuple):
    """How applicants become `Loans`.

    `has_loan_term` marks which of a loan's own terms vary in the book. The terms times `risk_coef`
    fall into bands of risk at the `band_edges`.
    """

    has_loan_term: Bools
    median_horizon: float
    risk_coef: Floats | None = None
    band_edges: Floats = np.empty(0)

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

    `bad` is the outcome of a default, 0 or 1.
    """

    default: Cause
    repayment: Cause
    design: LoanDesign
    bad: int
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
        count = len(self.mode)
        return np.r_[: len(self.default.labels) + 1, count - self.repayment.basis.shape[2] : count]

    def split(self, coef: Floats) -> list[Floats]:
        return np.split(coef, [len(self.default.labels)], axis=-1)

    def paths(self, coef: Floats, loans: Loans, age: Ints | int = 0) -> Paths:
        pairs = zip(self.causes, self.split(coef), strict=True)
        default, repayment = (cause.rates(cause_coef, loans) for cause, cause_coef in pairs)
        return Paths.of(default, repayment, loans.horizon, age)

    def blocks(self, count: int, draws: int = 1) -> list[slice]:
        """Cut loans into blocks whose paths are small."""
        return list(blocks(count, max(1, _BLOCK_CELLS // draws // len(self.defaults_to_come))))


def fit_hazards(spec: Specification, durations: Durations, prior: CoefficientPrior) -> Hazards:
    """Fit both causes.

    Riskier loans default sooner, so a first fit sorts the loans into bands of risk, and the curve
    over age may then differ with the band.
    """
    rows, periods = spec.rows, int(durations.horizon.max())
    fitted = hazard_rows(rows)
    age, defaulted, repaid = (
        durations.age[fitted],
        durations.defaulted[fitted],
        durations.repaid[fitted],
    )
    weight, horizon = rows.weight[fitted], durations.horizon[fitted]
    design = LoanDesign(np.ones(len(_LOAN_TERMS), dtype=bool), float(np.median(horizon)))
    design = design._replace(
        has_loan_term=np.ptp(design.of_book(spec).terms[-1][:, fitted], axis=1) > 0
    )
    pieces = spec.designs.covariates.pieces + spec.designs.shadow.pieces
    names = [name for name, varies in zip(_LOAN_TERMS, design.has_loan_term, strict=True) if varies]
    groups = np.unique(np.r_[-1, prior.groups], return_inverse=True)[1][1:] - 1

    def basis_and_prior(
        history: History, time_terms: dict[str, Floats]
    ) -> tuple[Floats, CoefficientPrior]:
        sizes = [part.shape[-1] for part in time_terms.values()]
        cohorts = np.broadcast_shapes(
            shocks[:, None].shape[:-1],
            *(t.shape[:-1] for t in time_terms.values()),
            (len(design.band_edges) + 1, 1),
        )
        basis = np.concatenate(
            [np.broadcast_to(t, (*cohorts, t.shape[-1])) for t in time_terms.values()], -1
        )
        new_groups = np.r_[
            np.full(len(names), -1), groups.max() + 1 + np.arange(len(sizes)).repeat(sizes)
        ]
        level = np.log((weight @ history.ended + 0.5) / (weight @ history.survived + 1))
        mean = np.r_[level, np.zeros(len(groups) + len(new_groups) - 1)]
        full_prior = CoefficientPrior(
            np.r_[groups, new_groups],
            mean,
            np.r_[prior.sd, np.ones(len(new_groups))],
            prior.smooth_scale,
        )
        return basis.reshape(-1, periods, sum(sizes)), full_prior

    def cause(name: str, history: History, time_terms: dict[str, Floats]) -> Cause:
        basis, full_prior = basis_and_prior(history, time_terms)
        labels = [label for piece in pieces for label in piece.labels] + names
        labels += [f"{k}[{i + 1}]" for k, part in time_terms.items() for i in range(part.shape[-1])]
        term_scales = np.ones(len(labels))
        term_scales[: len(groups)] = np.concatenate([piece.units for piece in pieces])
        fit = fit_cause(
            history,
            basis,
            full_prior,
            rows.resampling_unit[fitted],
            int(rows.resampling_unit.max()) + 1,
        )
        return Cause(name, labels, term_scales, basis, history, *fit)

    shocks, age_terms = (
        calendar.shock_basis(spec.table.period, durations),
        {"age": calendar.random_walk_basis(periods, _AGE_STEPS)},
    )
    defaults = History(design.of_book(spec).take(fitted), age - defaulted, defaulted, weight)
    risk_coef = pilot_mode(defaults, *basis_and_prior(defaults, age_terms)).point[
        : len(groups) + len(names)
    ]
    risk = linear_predictor(risk_coef, defaults.loans.terms)
    cuts = np.quantile(risk, np.arange(1, 2 * _RISK_BANDS) / (2 * _RISK_BANDS))
    design = design._replace(risk_coef=risk_coef, band_edges=cuts[1::2])
    age_by_risk = (
        _AGE_BY_RISK_SCALE
        * (cuts[::2] - cuts[::2].mean())[:, None, None]
        * calendar.random_walk_basis(periods, _AGE_BY_RISK_STEPS)
    )
    loans = defaults.loans._replace(cohort=design.of_book(spec).cohort[fitted])
    survived_repayment = np.minimum(age - (defaulted | repaid), horizon - 1)
    tasks = [
        (
            CAUSES[0],
            defaults._replace(loans=loans),
            age_terms | {"age by risk": age_by_risk, "shock": shocks[:, None]},
        ),
        (CAUSES[1], History(loans, survived_repayment, repaid, weight), age_terms),
    ]
    default, repayment = thread_map(cause, tasks)
    return Hazards(default, repayment, design, durations.bad, np.zeros(periods))


def hazard_rows(rows: Rows) -> Ints:
    """Return the loans that the hazards are fitted to: all but those of judged rejects.

    A judged reject's hazard depends on γ.
    """
    return np.flatnonzero(rows.booked * (1 - rows.judged_reject))
