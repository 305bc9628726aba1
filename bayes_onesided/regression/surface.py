"""A log likelihood with its gradient and curvature, summed over blocks of rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Floats, Stack, blocks, curvature_type, group_sums
from bayes_onesided._util.parallel import spread
from bayes_onesided.families.jets import Jet
from bayes_onesided.regression.newton import Peak, climb_with_scales
from bayes_onesided.specification.likelihood import Rows
from bayes_onesided.specification.parameters import Prior

_FAR = 1e4  # a squared distance in posterior SDs
_PILOT_ROWS = 20_000  # The search on a long table starts from the peak on this many of its rows.

# Takes coefficients and rows. It gives each row's term, and the matrices behind the jet's inputs.
type Terms = Callable[[Floats, Rows], tuple[Jet, Stack]]


@dataclass(frozen=True, eq=False)
class Surface:
    """A regression's log likelihood, as a function of its coefficients."""

    terms: Terms
    rows: Rows

    def expand(self, coef: Floats) -> tuple[float, Floats, Callable[[], Floats]]:
        kind = curvature_type(len(self.rows))
        tasks = [(self.terms, coef, self.rows[b], kind) for b in shared_blocks(len(self.rows))]
        value, gradient, curvature = _added(spread(_accumulate, tasks))
        return value, gradient, lambda: curvature

    def peak(self, prior: Prior) -> Peak:
        """Return the posterior's peak, with the scales of its penalised terms learned."""
        pilot = None
        if (stride := len(self.rows) // _PILOT_ROWS) > 3:
            pilot = replace(self, rows=self.rows[::stride]).peak(prior)
        return climb_with_scales(self.expand, prior, pilot)

    def has(self, peak: Peak) -> bool:
        """Tell whether a climb ended at a true peak, and not where the likelihood has no bound."""
        value, gradient, _ = self.expand(peak.point)
        slope = gradient - peak.precision * (peak.point - peak.mean)
        return bool(peak.found and np.isfinite(value) and slope @ peak.solve(slope) < _FAR)

    @np.errstate(all="ignore")
    def sandwich(self, peak: Peak, clustered: bool) -> Floats:
        """Return H⁻¹(V + P)H⁻¹, the covariance that sampling weights or clusters call for.

        V is the gradient's variance. Few clusters cannot fill a large matrix, so V is then partly
        that of single rows, scaled to the clusters' size.
        """
        count, variance, sums = int(self.rows.unit.max()) + 1, np.zeros(()), np.zeros(())
        for rows in (self.rows[block] for block in shared_blocks(len(self.rows))):
            terms, matrices = self.terms(peak.point, rows)
            slopes = np.vstack([m * terms.first.get(i, 0.0) for i, m in enumerate(matrices)])
            variance = variance + slopes @ slopes.T
            if clustered:
                sums = sums + group_sums([slopes], np.ones(1), rows.unit, count)
        if clustered and (told := np.diag(variance) > 0).any():
            by_unit, trust = sums.T @ sums * count / (count - 1), count / (count + len(variance))
            inflation = np.mean(np.diag(by_unit)[told] / np.diag(variance)[told])
            variance = trust * by_unit + (1 - trust) * inflation * variance
        return peak.covariance @ (variance + np.diag(peak.precision)) @ peak.covariance


def shared_blocks(count: int) -> Iterator[slice]:
    """Cut rows into tasks. Even a modest table is cut in two, so that two cores can share it."""
    return blocks(count, min(8192, count if count < 4000 else -(-count // 2)))


@np.errstate(all="ignore")
def _added(parts: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    """Add up tuples entry by entry."""
    return reduce(lambda a, b: tuple(map(add, a, b)), parts)


@np.errstate(all="ignore")  # A step too far gives NaN, which the line search then turns down.
def _accumulate(of: Terms, coef: Floats, rows: Rows, kind: type) -> tuple[float, Floats, Floats]:
    """Return the sum of the rows' terms, its gradient and its curvature.

    The jet's input i is the product of `matrices[i]` and the next coefficients in turn. `kind`
    is the precision of the curvature.
    """
    terms, matrices = of(coef, rows)
    ends = np.cumsum([0, *map(len, matrices)])
    spans = list(map(slice, ends[:-1], ends[1:]))
    gradient, curvature = np.zeros(ends[-1]), np.zeros((ends[-1], ends[-1]))
    for i, slope in terms.first.items():
        gradient[spans[i]] = matrices[i] @ slope
    cast: list[Floats] = [matrix.astype(kind, copy=False) for matrix in matrices]
    for (i, j), bend in terms.second.items():
        narrow, wide = sorted((i, j), key=lambda k: len(matrices[k]))
        block = (cast[narrow] * np.asarray(-bend, dtype=kind)) @ cast[wide].T
        curvature[spans[narrow], spans[wide]] = block
        curvature[spans[wide], spans[narrow]] = block.T
    return float(terms.value.sum()), gradient, curvature
