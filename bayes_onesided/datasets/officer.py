"""A simulated officer, who turns a fully observed table into a one-sided one."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from scipy.special import expit

from bayes_onesided.data import columns
from bayes_onesided.data.outcome import read_full_outcome
from bayes_onesided.data.reader import READER
from bayes_onesided.datasets.simulation import Simulation
from bayes_onesided.errors import DataError


def hide_outcomes(
    data: Any,
    *,
    outcome: Hashable,
    selection: float,
    intercept: float = 0.0,
    effects: Mapping[Hashable, float] | None = None,
    event: Hashable | None = None,
    approved: Hashable = "approved",
    random_seed: int | np.random.Generator | None = None,
) -> Simulation:
    """Approve rows at random, with odds that depend on the outcome, and hide the others' outcomes.

    The log odds of approval are `intercept + selection * outcome`, plus each of `effects` times
    its column in standard deviations (0 where it is empty). A column that is not in `effects`
    and predicts the outcome is then a valid shadow. The decisions go in a new column named by
    `approved`, and the caller's table is left as it is.
    """
    frame = columns.as_frame(data).copy()
    if approved in frame.columns:
        raise DataError(f"The table already has a column {approved!r}. Pass another approved=.")
    outcomes = columns.column(frame, outcome).copy()
    logit = intercept + selection * read_full_outcome(outcomes, event)
    for name, effect in (effects or {}).items():
        values = READER.numbers(columns.column(frame, name))
        logit += effect * np.nan_to_num((values - np.nanmean(values)) / (np.nanstd(values) or 1))
    frame[approved] = np.random.default_rng(random_seed).random(len(frame)) < expit(logit)
    frame[outcome] = outcomes.where(frame[approved].to_numpy())
    roles = {"outcome": outcome, "approved": approved} | ({} if event is None else {"event": event})
    return Simulation(data=frame, roles=roles, outcomes=outcomes, selection=selection)
