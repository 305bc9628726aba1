"""Should groups have a γ each, and are they large enough to tell theirs?"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from bayes_onesided._util.arrays import Bools
from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.parallel import single_threaded
from bayes_onesided.data import columns
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.evidence.nodes import available_sources, nodes_along
from bayes_onesided.questions.question import Question

_SIGNIFICANCE_LEVEL = 0.025
_MIN_ROWS = 40  # A group needs this many judged approvals, and rejections, to be compared.
_MAX_GROUPS, _MAX_ROWS = 12, 100_000  # These bound the time that the comparison takes.
# In default prior SDs. A long table can detect a smaller difference, but it is not worth a warning.
_MATERIAL_DIFFERENCE = 0.25


def uninformed_group_doubts(influence: InfluenceFunctions) -> Iterator[Doubt]:
    """Yield a doubt that names the groups of `selection_by` that are too small to tell of γ."""
    if (strata := influence.spec.strata) is None:
        return
    pairs = zip(strata.names, influence.evidence, strict=True)
    if names := [
        name for name, evidence in pairs if evidence.too_few_rows and not evidence.prior.fixed
    ]:
        yield Doubt(
            f"In column {strata.column!r}, {columns.listing(names)} "
            f"{'has' if len(names) == 1 else 'have'} too few approved or rejected applicants to "
            "tell γ, so it keeps its prior there. Merge small groups, or state their priors.",
            mild=True,
        )


def heterogeneity_doubts(influence: InfluenceFunctions, question: Question) -> Iterator[Doubt]:
    """Yield a doubt if the groups of `by=` plainly differ in γ, although the model gives them one.

    This is Cochran's test of homogeneity, Q = Σ I·(γ − γ̄)², where each group has an estimate γ
    with information I, and γ̄ is their mean weighted by I.
    """
    spec, group = influence.spec, question.ledger.group
    if question.by is None or spec.selection_priors.fixed or spec.strata:
        return
    if not any(source.prior_sound for source in influence.evidence[0].table_sources):
        return
    rows = influence.model.rows
    smaller_side = np.minimum(
        *(np.bincount(group, x > 0) for x in (rows.approval_weight, rows.judged_reject))
    )
    compared = [
        g for g in np.argsort(-smaller_side)[:_MAX_GROUPS].tolist() if smaller_side[g] >= _MIN_ROWS
    ]
    if len(compared) < 2:
        return
    with single_threaded():
        group_selection, information = np.array(
            [_one_step_selection(influence, group == g) for g in compared]
        ).T
    if (informative := information > 0).sum() < 2:
        return
    group_selection, information, compared = (
        group_selection[informative],
        information[informative],
        np.array(compared)[informative].tolist(),
    )
    z = (group_selection - np.average(group_selection, weights=information)) * np.sqrt(information)
    low, high = z.argmin(), z.argmax()
    material = (
        group_selection[high] - group_selection[low]
        > _MATERIAL_DIFFERENCE * spec.default_selection_sd
    )
    if material and chdtrc(len(group_selection) - 1, z @ z) < _SIGNIFICANCE_LEVEL:
        names = [question.groups[compared[i]] for i in (low, high)]
        yield Doubt(
            f"The groups of {question.by!r} plainly differ in γ: it is about "
            f"{group_selection[low]:.2g} for {names[0]!r} and {group_selection[high]:.2g} for "
            f"{names[1]!r}. The model gives them one γ, which biases any difference between them. "
            f"Refit with selection_by={question.by!r}."
        )


def _one_step_selection(influence: InfluenceFunctions, members: Bools) -> tuple[float, float]:
    """Return the one-step estimator of γ on some rows, and its information.

        γ = γ₀ − Σ ρ·t·t′ / I,    I = Σ ρ·t′²

    The sums run over the sources that may be sound. γ₀ is the shared posterior median, ρ is a
    source's tempering, and its statistic t and derivative t′ come from two points either side of
    γ₀.
    """
    evidence, positions = influence.evidence[0], np.flatnonzero(members)
    rows = evidence.model.rows[positions[:: 1 + len(influence.model.rows) // _MAX_ROWS]]
    model, centre = replace(evidence.model, rows=rows), evidence.density.median
    sound_sources = [
        source for source in available_sources(influence.spec, model) if source.prior_sound
    ]
    step = 0.15 * evidence.default_sd
    nodes = nodes_along(model, evidence.form, sound_sources, [centre - step, centre + step], {})
    below, above = (
        np.array([node.t.get(s.name, 0) for s in sound_sources]) for node in (nodes[0], nodes[-1])
    )
    t, slope = np.nan_to_num([(above + below) / 2, (above - below) / (2 * step)])
    tempering = np.array([source.tempering for source in sound_sources])
    information = float(tempering @ slope**2)
    return centre - float(tempering @ (t * slope)) / (information + 1e-300), information
