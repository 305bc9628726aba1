"""Finding the cells of new loans that a fitted model cannot read, such as a new channel's."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools
from bayes_onesided.data import columns
from bayes_onesided.data.durations import as_periods, stated_horizons
from bayes_onesided.errors import DataError
from bayes_onesided.specification.spec import Specification

_MAX_PROBES = 3000  # A column that needs more is wrong as a whole, and is refused as such.


def with_stand_ins(
    frame: pd.DataFrame, spec: Specification
) -> tuple[pd.DataFrame, dict[Hashable, Bools]]:
    """Return the frame with another row's cell in place of each odd one, and the odd by column.

    The rest of such a row can then be read. A column with no readable cell stays as it is.
    """
    readable, has_content = frame.copy(deep=False), ~columns.empty_rows(frame)
    odd: dict[Hashable, Bools] = {}
    for name, cells in _odd_cells(frame, spec):
        odd[name] = odd.get(name, False) | (cells & has_content)
    for name, cells in odd.items():
        if cells.any() and (usable := has_content & ~cells).any():
            rows = np.where(cells, np.argmax(usable), np.arange(len(frame)))
            readable[name] = frame[name].iloc[rows].infer_objects().array
    return readable, odd


def _odd_cells(frame: pd.DataFrame, spec: Specification) -> Iterator[tuple[Hashable, Bools]]:
    table, learned = spec.table, spec.learned.source
    assert table.durations is not None
    encoders = [*spec.encoders, *(learned.design.encoders if learned else ())]
    for encoder in {encoder.factor: encoder for encoder in encoders}.values():
        if (name := encoder.factor.column) in frame.columns and name != table.roles.period:
            encode = partial(encoder.encode, reader=table.reader, reduced=True)
            yield name, _refused(frame[[name]], encode)
    if (name := table.roles.horizon) in frame.columns:
        yield name, ~(stated_horizons(frame[name]) <= table.durations.horizon.max())
    if (name := table.roles.duration) in frame.columns:
        duration = pd.to_numeric(as_periods(frame[name]).astype(object), errors="coerce")
        yield name, ~duration.between(0, np.inf, "left").to_numpy(dtype=bool)


def _refused(column: pd.DataFrame, read: Callable[[pd.DataFrame], object]) -> Bools:
    """Mark the cells of a one-column frame that `read` refuses, by halving its distinct values."""

    def is_refused(cells: pd.DataFrame) -> bool:
        try:
            read(cells)
        except DataError:
            return True
        return False

    if not is_refused(column):
        return np.zeros(len(column), dtype=bool)
    codes = pd.factorize(column.iloc[:, 0].astype(str), use_na_sentinel=False)[0]
    pending, refused = [np.unique(codes, return_index=True)[1]], []
    for _ in range(_MAX_PROBES):
        if not pending:
            break
        if is_refused(column.iloc[rows := pending.pop()]):
            refused += list(codes[rows]) if len(rows) == 1 else []
            pending += np.array_split(rows, 2) if len(rows) > 1 else []
    return np.isin(codes, [] if pending else refused)
