"""Who is extrapolated, by column and range, and the one warning that says so."""

from collections.abc import Hashable, Iterator

import numpy as np

from bayes_onesided._util.arrays import Bools
from bayes_onesided._util.checks import Doubt, percent
from bayes_onesided._util.display import format_figure
from bayes_onesided.data import columns
from bayes_onesided.data.table import Table
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.evaluation.support import WARNING_SHARE, unsupported_rows
from bayes_onesided.specification.likelihood import Features
from bayes_onesided.specification.zones import Zone, in_any

_MAX_ZONES_NAMED, _MAX_COLUMNS_NAMED = 4, 3
_PLAN_A_TEST = "A test cell would measure the rejects among them: see fit.plan_test()."


def overlap_doubt(what: str, policies: tuple[str, ...] = ()) -> Doubt:
    """Return a doubt about overlap. Of several in one call, only the first is warned of."""
    return Doubt(f"Poor overlap: {what}", policies, mild=True, cause="overlap")


def overlap_doubts(influence: InfluenceFunctions, new: Features | None = None) -> Iterator[Doubt]:
    """Doubt an answer about all applicants, or about `new` ones, if many are extrapolated."""
    unsupported, whose = unsupported_rows(influence), "the applicants"
    share = np.average(unsupported, weights=influence.spec.table.weight)
    if new is not None and (zones := _zones(influence)):
        share, whose = in_any(zones, new.covariates).mean(), "these rows"
    if share >= WARNING_SHARE:
        yield overlap_doubt(
            f"the outcomes of {percent(share)} of {whose} are extrapolated. "
            f"{who_is_extrapolated(influence)} {_PLAN_A_TEST}"
        )


def who_is_extrapolated(influence: InfluenceFunctions, among: Bools | None = None) -> str:
    """Return a sentence that names the `unsupported_rows`, or those of them `among` some rows."""
    spec, left = influence.spec, unsupported_rows(influence)
    left = left if among is None else left & among
    total, named = left.sum(), list[str]()
    for zone in _zones(influence):
        inside = left & zone.holds(spec.matrices[0])
        if inside.any() and len(named) < _MAX_ZONES_NAMED:
            named.append(f"{_describe(spec.table, zone, inside)} ({columns.row_count(inside)})")
            left = left & ~inside
    if not named:
        return f"Almost no outcome was seen for the like of {total:,} rows, which no column marks."
    others = f", or for the like of {left.sum():,} others" * bool(left.sum() > 0.05 * total)
    return f"Almost no outcome was seen with {' or with '.join(named)}{others}."


def _zones(influence: InfluenceFunctions) -> list[Zone]:
    """Return the outline of the `unsupported_rows`, leaving out any zone that mostly misses."""
    spec, unsupported = influence.spec, unsupported_rows(influence)
    zones = spec.zone_finder.find(unsupported, ~unsupported)
    masks = (zone.holds(spec.matrices[0]) for zone in zones)
    return [z for z, m in zip(zones, masks, strict=True) if 2 * unsupported[m].sum() > m.sum()]


def _describe(table: Table, zone: Zone, rows: Bools) -> str:
    if len(zone.columns) == 1:
        return _values(table, zone.columns[0], rows, tail=0.0)
    mostly = (_values(table, name, rows, tail=0.1) for name in zone.columns[:_MAX_COLUMNS_NAMED])
    return f"a combination of columns, mostly {' and '.join(mostly)}"


def _values(table: Table, name: Hashable, rows: Bools, tail: float) -> str:
    """Say which values a column takes on some rows: its range less each `tail`, or its labels."""
    series, reader = table.frame[name][rows], table.reader
    amounts = reader.without_special_codes(series)
    if amounts.nunique() > 2 and reader.is_numeric(amounts):
        ends = np.nanquantile(reader.numbers(amounts), [tail, 1 - tail], method="nearest")
        return f"{name!r} from {format_figure(ends[0])} to {format_figure(ends[1])}"
    if (blank := columns.blanks(series)).all():
        return f"{name!r} empty"
    return f"{name!r} of {columns.listing(list(series[~blank].value_counts().index[:2]))}"
