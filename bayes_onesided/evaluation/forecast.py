"""The forecast for one batch of applications, as a record of labelled draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import Floats, ratio
from bayes_onesided._util.checks import Answer, require_positive
from bayes_onesided._util.display import SAMPLE_DIMS, data_tree
from bayes_onesided.evaluation.batches import simulate_batches
from bayes_onesided.evaluation.loan_endings import BAD, LOANS, PROFIT
from bayes_onesided.evaluation.totals import gains, per_applicant
from bayes_onesided.evaluation.values import ValueDraws

_VARIABLES = ("value", "gain", "loans", "bad_loans", "bad_rate")


@dataclass(frozen=True, eq=False, kw_only=True)
class ForecastDraws(Answer):
    """Totals for `volume` applications, at `stress` times the odds of a bad outcome."""

    volume: float
    stress: float
    baseline: str
    idata: xr.DataTree


def forecast(
    values: ValueDraws, volume: Any, stresses: Sequence[Any], bad: Any = None
) -> list[ForecastDraws]:
    """Compute the record behind `PolicyValues.forecast`, for each stress."""
    volume = require_positive(volume, "volume", "a number of applications")
    stresses = [require_positive(stress, "stress", "a factor on the odds") for stress in stresses]
    question, chains = values.question, values.idata["posterior"].sizes["chain"]
    # A gain is clipped to its own range, and so is not quite a difference of clipped values.
    overall, base = values.totals.merged(), question.baseline_position
    value = per_applicant(overall.clipped())
    clipping = volume * (gains(overall, question.ledger, base) - (value - value[..., [base]]))

    def labelled(totals: Any) -> xr.Dataset:
        totals = totals.reshape(chains, -1, *totals.shape[-2:])
        profit, dims = totals[..., PROFIT], (*SAMPLE_DIMS, "policy")
        shift = np.repeat(clipping, profit[..., 0].size // len(clipping), axis=1)
        figures = (
            profit,
            profit - profit[..., [base]] + shift.reshape(profit.shape),
            totals[..., LOANS],
            totals[..., BAD],
            _bad_rate(totals[..., BAD], totals[..., LOANS]),
        )
        named = {name: (dims, figure) for name, figure in zip(_VARIABLES, figures, strict=True)}
        return xr.Dataset(named, {"policy": question.names})

    return [
        ForecastDraws(
            fit=values.fit,
            estimator=values.estimator,
            doubts=values.doubts,
            volume=volume,
            stress=stress,
            baseline=question.baseline,
            idata=data_tree(
                posterior=labelled(np.repeat(expected, totals.shape[1], axis=0)),
                predictions=labelled(totals),
            ),
        )
        for stress, (totals, expected) in zip(
            stresses, simulate_batches(values, volume, stresses, bad), strict=True
        )
    ]


def _bad_rate(bad: Floats, loans: Floats) -> Floats:
    """Return each batch's rate, as (chain, draw, policy). One with no loan has the overall rate."""
    overall = ratio(bad.sum(axis=(0, 1)), loans.sum(axis=(0, 1)))
    return np.where(loans > 0, ratio(bad, loans), overall)
