"""A horizon that varies shapes the outcome, so it is a term of the model without being asked."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools
from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.seeds import stratified_uniforms
from bayes_onesided.data import columns
from bayes_onesided.data.design import default_terms
from bayes_onesided.data.durations import stated_horizons
from bayes_onesided.data.table import Table
from bayes_onesided.specification.designs import Terms


def with_horizon_as_covariate(table: Table, doubts: list[Doubt]) -> Table:
    """Add the horizon to the covariates, if the loans differ in it and the model lacks it."""
    roles, durations = table.roles, table.durations
    if durations is None or roles.horizon in roles.modelled:
        return table
    if not np.ptp(durations.horizon[table.funnel.booked]):
        return table
    frame = with_drawn_horizons(table.user_frame, table, doubts)
    frame = frame.iloc[np.arange(len(frame)).repeat(table.repeats)]
    return replace(
        table,
        frame=frame,
        roles=replace(roles, covariates=(*roles.covariates, roles.horizon)),
        durations=durations._replace(horizon=stated_horizons(frame[roles.horizon]).astype(int)),
    )


def with_horizon_term(terms: Terms, table: Table) -> Terms:
    """Add such a covariate to the outcome's terms, if a formula left it out."""
    name = table.roles.horizon
    if name not in table.roles.covariates or any(
        f.column == name for t in terms.outcome for f in t
    ):
        return terms
    return terms._replace(outcome=terms.outcome + default_terms([name]))


def with_drawn_horizons(frame: pd.DataFrame, book: Table, doubts: list[Doubt]) -> pd.DataFrame:
    """Give each row that has no horizon that of a loan drawn at random from the `book`.

    One value for them all would tell the loans from the rest, and so leave no overlap.
    The draws are stratified, so that their mix is that of the loans.
    """
    assert book.durations is not None
    name, loans = book.roles.horizon, book.funnel.booked
    horizon = stated_horizons(frame[name])
    unknown: Bools = np.isnan(horizon)
    if not unknown.any():
        return frame
    shares = stratified_uniforms(int(unknown.sum()), np.random.default_rng(0))
    horizon[unknown] = np.quantile(
        book.durations.horizon[loans], shares, weights=book.weight[loans], method="inverted_cdf"
    )
    frame = frame.copy(deep=False)
    frame[name] = horizon.astype(int)
    message = (
        f"Column {name!r} (the horizon) gives none in {columns.row_count(unknown)}, first row "
        f"{columns.first_row(frame.index, unknown)}. Each takes that of a loan drawn at random, so "
        "they are valued at the book's mix of horizons. Fill it in if you know it."
    )
    doubts.append(Doubt(message, mild=True))
    return frame
