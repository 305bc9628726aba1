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

    A column that is not in `effects`, and predicts the outcome, is then a valid shadow.

    Parameters
    ----------
    data
        A table in which every outcome is known. It is left as it is.
    outcome, event
        The outcome's column and, if it has two labels, the one that counts as 1.
    selection, intercept
        The log odds of approval are `intercept + selection * outcome`, plus the effects.
    effects
        What one standard deviation of each column adds to the log odds. An empty cell adds nothing.
    approved
        The name of the new column of decisions.
    random_seed
        A number or a NumPy Generator, for a result that can be repeated.

    Returns
    -------
    Simulation
        The one-sided table, and the truth behind it.

    Examples
    --------
    >>> loans = bo.datasets.load("credit_data")
    >>> world = bo.datasets.hide_outcomes(loans, outcome="Status", event="good", selection=1.5)
    >>> round(world.true_value(), 2)
    0.72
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
