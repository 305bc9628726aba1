"""A draw's γ and its bootstrap weights move together, since the same rows are behind both."""

from collections.abc import Sequence

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.inference.bootstrap import Bootstrap


def tie(
    evidence: Sequence[Evidence], selection: Floats, bootstrap: Bootstrap
) -> tuple[Floats, Bootstrap]:
    """Hand the highest γ the weights that would raise γ the most, and so on down.

    Each group's weights are handed out within its own units. If some cluster spans groups, that
    cannot be done, and each group's γs are put in order instead.
    """
    units = [np.unique(own.model.rows.unit) for own in evidence]
    if sum(map(len, units)) > bootstrap.weights.shape[1]:
        return in_order(evidence, selection, bootstrap), bootstrap
    weights, noise = bootstrap.weights.copy(), bootstrap.noise.copy()
    for own, mine in zip(evidence, units, strict=True):
        handed = _order(own, bootstrap)[_ranks(selection[:, own.group])]
        weights[:, mine] = bootstrap.weights[np.ix_(handed, mine)]
        noise[:, own.group] = bootstrap.noise[handed, own.group]
    return selection, Bootstrap(weights, noise)


def in_order(evidence: Sequence[Evidence], selection: Floats, bootstrap: Bootstrap) -> Floats:
    """Return each group's γs, ranked as the draws' weights would move them."""
    ordered = np.empty_like(selection)
    for own in evidence:
        ordered[_order(own, bootstrap), own.group] = np.sort(selection[:, own.group])
    return ordered


def _order(evidence: Evidence, bootstrap: Bootstrap) -> Ints:
    if evidence.prior.fixed:
        return np.arange(len(bootstrap.weights))
    pulls, left = evidence.pulls()
    return np.argsort(bootstrap.shifts(pulls) + left * bootstrap.noise[:, evidence.group])


def _ranks(values: Floats) -> Ints:
    return values.argsort(kind="stable").argsort()
