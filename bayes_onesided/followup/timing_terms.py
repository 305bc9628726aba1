"""Choosing the terms whose effect on the hazard of default varies with age."""

from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Stack
from bayes_onesided.followup.hazards import History

_MAX_TERMS = 6  # Each costs a coefficient for every ramp, in every running loan's gradient.


class TimingTerms(NamedTuple):
    """The terms z: their `positions` among the hazard's terms, and their `centres` and `units`."""

    positions: tuple[int, ...] = ()
    centres: tuple[float, ...] = ()
    units: tuple[float, ...] = ()

    def of(self, terms: Stack) -> Floats:
        """Return z as (term, loan)."""
        columns = [column for matrix in terms for column in matrix]
        z = [(columns[i] - centre) / unit for i, centre, unit in zip(*self, strict=True)]
        return np.reshape(z, (len(z), len(columns[0])))


def choose_timing_terms(history: History, risk: Floats, plain: Bools, ramps: Floats) -> TimingTerms:
    """Return the plain terms that most contradict proportional hazards.

    It is the score test of Grambsch and Therneau (1994). A default's Schoenfeld residual s is its
    term less the mean among the loans at risk at that age, who count by exp(`risk`). With r the
    centred `ramps` at the defaults' ages,

        χ² = (Σ w·s·r)ᵀ (var(s)·Σ w²·r·rᵀ)⁻¹ (Σ w·s·r)

    A term is left out if χ² is under its degrees of freedom, where the scale that best explains
    the data is 0. A number is divided by two SDs, which puts it on the scale of an indicator.
    """
    events = np.flatnonzero(history.ended & (history.weight > 0))
    if len(events) < 2:
        return TimingTerms()
    last = np.ceil(history.survived + history.ended).astype(int)
    age, weight = last[events] - 1, history.weight[events]
    design = weight[:, None] * (ramps[age] - np.average(ramps[age], axis=0, weights=weight))
    directions, lengths, _ = np.linalg.svd(design, full_matrices=False)
    directions = directions[:, lengths > 1e-8]
    relative_risk = history.weight * np.exp(risk)

    def sum_at_risk(values: Floats) -> Floats:
        return np.bincount(last, values, len(ramps) + 1)[:0:-1].cumsum()[::-1][age]

    columns, total = (
        [c for matrix in history.loans.terms for c in matrix],
        sum_at_risk(relative_risk),
    )
    statistics = np.zeros(len(columns))
    for i in np.flatnonzero(plain):
        residual = columns[i][events] - sum_at_risk(relative_risk * columns[i]) / total
        statistics[i] = np.sum((residual @ directions) ** 2) / (np.mean(residual**2) + 1e-12)
    strongest = np.argsort(-statistics, kind="stable")[:_MAX_TERMS]
    chosen = np.sort(strongest[statistics[strongest] > directions.shape[1]]).tolist()
    among_loans = [columns[i][history.weight > 0] for i in chosen]
    return TimingTerms(
        tuple(chosen),
        tuple(float(column.mean()) for column in among_loans),
        tuple(max(1.0, 2 * float(column.std())) for column in among_loans),
    )
