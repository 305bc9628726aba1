"""Did approval change for like applicants, from some period on?"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from bayes_onesided._util.arrays import Floats, Ints, gram, group_sums, take_rows
from bayes_onesided._util.checks import Check
from bayes_onesided._util.memo import memoised
from bayes_onesided.data import columns
from bayes_onesided.specification.boosting import prior_sds
from bayes_onesided.specification.spec import Specification
from bayes_onesided.specification.targets import Target, fit_additive, subsample_rows

_FALSE_ALARM_RATE = 0.03  # At most this share of stable books should show a change.
_MIN_SHIFT = 0.01  # A smaller change in the rate does not matter, however significant it is.
_MIN_ROWS = 50  # Each side of a change needs this many, for z to be about normal.
_MAX_ROWS = 60_000  # A longer table is subsampled, to bound the time.


@memoised
def approval_changes(spec: Specification) -> list[Any]:
    """Return the labels of the periods at which approval changed for like applicants.

    The change points are found by binary segmentation, with Bonferroni's correction in each
    segment. Both who was approved and who was decided by rule count. A stable book gives none.
    """
    table, design = spec.table, spec.designs.approval
    if table.period is None:
        return []
    # Terms in the period would absorb a change, and so could the learned columns.
    untimed = ~design.period_columns & ~np.isin(design.labels, design.learned)
    rows = subsample_rows(np.arange(len(table)), _MAX_ROWS)
    matrix, sd = spec.rows.approval[:, rows][untimed], prior_sds(design, design.width)[untimed]
    decisions = table.approved, table.funnel.automatic
    targets = [
        Target("", values[rows].astype(float), table.weight[rows], True) for values in decisions
    ]
    codes, cluster = table.period.codes[rows], table.cluster[rows]

    def strongest_change(start: int, stop: int) -> list[int]:
        segment = np.flatnonzero((start <= codes) & (codes < stop))
        varied = [target for target in targets if target.varies(segment)]
        if not (tests := len(varied) * (len(np.unique(codes[segment])) - 1)):
            return []
        terms = take_rows(matrix, segment)
        z = _shift_statistics(terms, sd, varied, segment, codes[segment], cluster[segment])
        return [int(z.argmax())] if z.max() > -ndtri(_FALSE_ALARM_RATE / 2 / tests) else []

    def all_changes(start: int, stop: int) -> list[int]:
        return [
            k
            for change in strongest_change(start, stop)
            for k in (*all_changes(start, change), change, *all_changes(change, stop))
        ]

    # The first split may fall between two changes, so each is tested again between its neighbours.
    candidates, edges = all_changes(0, end := len(table.period.labels)), [0]
    for next_change in [*candidates[1:], end] if candidates else ():
        edges += strongest_change(edges[-1], next_change)
    return [table.period.labels[change] for change in edges[1:]]


def _shift_statistics(
    matrix: Floats, sd: Floats, targets: list[Target], rows: Ints, codes: Ints, cluster: Ints
) -> Floats:
    """Return the targets' greatest |z| for a shift from each period on, or 0 for a slight shift.

        z = Σ r·s / √Σ (r·s)²

    r and s are the residuals, given the covariates, of the decision and of being in that period or
    later, and r·s is weighted and summed within clusters. This is the generalised covariance
    measure (Shah and Peters, 2020). A drift in who applies counts only if both regressions are
    wrong. `matrix` is (term, row), and `sd` holds the terms' prior SDs.
    """
    weight, cluster = targets[0].weight[rows], np.unique(cluster, return_inverse=True)[1]
    decision_residuals = [
        weight * (t.values[rows] - t.mean(fit_additive(matrix, sd, t, rows)[0] @ matrix))
        for t in targets
    ]
    later_counts = np.bincount(codes)[::-1].cumsum()[::-1]
    later_sums = group_sums([matrix], weight, codes, len(later_counts))[::-1].cumsum(axis=0)[::-1]
    slopes = np.linalg.solve(gram([matrix], weight) + np.diag(sd**-2), later_sums.T).T
    periods, z = np.unique(codes), np.zeros(len(later_counts))
    periods = periods[np.minimum(later_counts, len(codes) - later_counts)[periods] >= _MIN_ROWS]
    for period, fitted in zip(periods, slopes[periods] @ matrix, strict=True):
        period_residual = (codes >= period) - fitted
        for residual in decision_residuals:
            sums = np.bincount(cluster, residual * period_residual)
            if abs(sums.sum()) > _MIN_SHIFT * (weight @ period_residual**2):
                z[period] = max(z[period], abs(sums.sum()) / np.sqrt(sums @ sums))
    return z


def stability(spec: Specification) -> Check:
    """Check that like applicants were approved alike in every period."""
    measure = "number of changes in approval"
    if not (change_labels := approval_changes(spec)):
        return Check(measure, 0.0, "ok", "Like applicants were approved alike in every period.")
    advice = (
        f"Approval changed for like applicants where {spec.table.roles.period!r} reached "
        f"{columns.listing(change_labels)}. The model allows for that, but the status quo blends "
        "the strategies before and after. Pass the one in force as baseline=."
    )
    return Check(measure, float(len(change_labels)), "warn", advice)
