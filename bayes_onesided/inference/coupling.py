"""A draw's γ and its bootstrap weights move together, since the same rows are behind both."""

from collections.abc import Sequence

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.inference.bootstrap import Bootstrap


def couple_weights(
    evidence: Sequence[Evidence], selection: Floats, bootstrap: Bootstrap
) -> tuple[Floats, Bootstrap]:
    """Reorder the draws' weights so that the highest γ gets those that would raise γ the most.

    Neither's distribution changes. This coupling by ranks only gives γ and W the correlation that
    they would have if γ were solved for under each draw's weights. `selection` is (draw, group).

    Each group's weights are reordered within its own units. If some cluster spans groups, that
    cannot be done, and each group's γs are reordered instead. The bootstrap's `noise`, for the part
    of γ that no unit explains, goes with the weights. Returns γ and the bootstrap, once coupled.
    """
    units = [np.unique(group.model.rows.resampling_unit) for group in evidence]
    if sum(map(len, units)) > bootstrap.weights.shape[1]:  # Some unit is in two groups.
        return couple_selection(evidence, selection, bootstrap), bootstrap
    weights, noise = bootstrap.weights.copy(), bootstrap.noise.copy()
    for group, members in zip(evidence, units, strict=True):
        source_draw = _order(group, bootstrap)[_ranks(selection[:, group.group])]
        weights[:, members] = bootstrap.weights[np.ix_(source_draw, members)]
        noise[:, group.group] = bootstrap.noise[source_draw, group.group]
    return selection, Bootstrap(weights, noise)


def couple_selection(
    evidence: Sequence[Evidence], selection: Floats, bootstrap: Bootstrap
) -> Floats:
    """Return each group's γs, ranked as the draws' weights would move them."""
    ordered = np.empty_like(selection)
    for group in evidence:
        ordered[_order(group, bootstrap), group.group] = np.sort(selection[:, group.group])
    return ordered


def _order(evidence: Evidence, bootstrap: Bootstrap) -> Ints:
    """Sort the draws by Σ (W − 1)·influence on γ, plus noise for the part that no unit explains."""
    if evidence.prior.fixed:
        return np.arange(len(bootstrap.weights))
    influence, residual_sd = evidence.unit_influence()
    return np.argsort(
        bootstrap.perturbation(influence) + residual_sd * bootstrap.noise[:, evidence.group]
    )


def _ranks(values: Floats) -> Ints:
    return values.argsort(kind="stable").argsort()
