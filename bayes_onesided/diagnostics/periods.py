"""Did approval change for like applicants, from some period on?"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from bayes_onesided._util.arrays import Floats, Ints, group_sums
from bayes_onesided._util.checks import Check
from bayes_onesided.data import columns
from bayes_onesided.specification.boosting import prior_sds
from bayes_onesided.specification.spec import Specification
from bayes_onesided.specification.targets import Target, at_most, fit_additive

_FALSE_ALARMS = 0.03  # of stable books, at most
_LEAST_SHIFT = 0.01  # in the rate, below which a change is not worth a word on any book
_LEAST_ROWS, _MOST_ROWS = 50, 60_000


def changes(spec: Specification) -> list[Any]:
    """Return the labels of the periods at which approval changed for like applicants.

    Both who was approved and who was decided by rule count. A stable book gives none.
    """
    table, design = spec.table, spec.designs.approval
    if table.period is None:
        return []
    kept = ~design.timed & ~np.isin(design.labels, design.learned)  # Those know the period too.
    rows = at_most(np.arange(len(table)), _MOST_ROWS)
    matrix, sd = spec.rows.approval[:, rows][kept], prior_sds(design, design.width)[kept]
    decided = table.approved, table.course.automatic
    targets = [Target("", each[rows].astype(float), table.weight[rows], True) for each in decided]
    codes, cluster = table.period.codes[rows], table.cluster[rows]

    def clearest(start: int, stop: int) -> list[int]:
        some = np.flatnonzero((start <= codes) & (codes < stop))
        varied = [target for target in targets if target.varies(some)]
        if not (tests := len(varied) * (len(np.unique(codes[some])) - 1)):
            return []
        each = [_shifts(matrix[:, some], sd, t, some, codes[some], cluster[some]) for t in varied]
        z = np.max(each, axis=0)
        return [int(z.argmax())] if z.max() > -ndtri(_FALSE_ALARMS / 2 / tests) else []

    def within(start: int, stop: int) -> list[int]:
        return [
            k for at in clearest(start, stop) for k in (*within(start, at), at, *within(at, stop))
        ]

    # The first split may fall between two changes, so each must stand between its neighbours.
    found, edges = within(0, end := len(table.period.labels)), [0]
    for after in [*found[1:], end] if found else ():
        edges += clearest(edges[-1], after)
    return [table.period.labels[at] for at in edges[1:]]


def _shifts(
    matrix: Floats, sd: Floats, target: Target, rows: Ints, codes: Ints, cluster: Ints
) -> Floats:
    """Return |z| for a shift from each period on, or 0 where it is too slight to speak of.

    z = Σ r·s / √Σ (r·s)², where r and s are what the covariates leave unexplained of the decision
    and of being that late. So it takes two wrong regressions for a drift in who applies to count.
    """
    weight, cluster = target.weight[rows], np.unique(cluster, return_inverse=True)[1]
    left = target.values[rows] - target.mean(fit_additive(matrix, sd, target, rows)[0] @ matrix)
    later = group_sums([matrix], weight, codes, int(codes.max()) + 1)[::-1].cumsum(axis=0)[::-1]
    slopes = np.linalg.solve((matrix * weight) @ matrix.T + np.diag(sd**-2), later.T).T
    z = np.zeros(codes.max() + 1)
    for at in np.unique(codes):
        if _LEAST_ROWS <= (codes >= at).sum() <= len(codes) - _LEAST_ROWS:
            late = (codes >= at) - slopes[at] @ matrix
            parts = np.bincount(cluster, weight * left * late)
            if abs(parts.sum()) > _LEAST_SHIFT * (weight @ late**2):
                z[at] = abs(parts.sum()) / np.sqrt(parts @ parts)
    return z


def stability(spec: Specification) -> Check:
    measure = "number of changes in approval"
    if not (found := changes(spec)):
        return Check(measure, 0.0, "ok", "Like applicants were approved alike in every period.")
    advice = (
        f"Approval changed for like applicants where {spec.table.roles.period!r} reached "
        f"{columns.listing(found)}. The model allows for that, but the status quo blends the "
        "strategies before and after. Pass the one in force as baseline=."
    )
    return Check(measure, float(len(found)), "warn", advice)
