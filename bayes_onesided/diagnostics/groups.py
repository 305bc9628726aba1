"""Should groups have a γ each, and are they large enough to tell theirs?"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from bayes_onesided._util.arrays import Bools
from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.parallel import single_threaded
from bayes_onesided.data import columns
from bayes_onesided.evaluation.question import Question
from bayes_onesided.evidence.nodes import sources, walk
from bayes_onesided.influence.estimators import InfluenceFunctions

_LEVEL = 0.025
_LEAST_ROWS = 40  # judged approvals, and judged rejections, in a group that is compared
_MOST_GROUPS, _MOST_ROWS = 12, 100_000
_PLAIN = 0.25  # in default prior SDs: on a long table, a smaller difference is not worth a warning


def silent_groups(influence: InfluenceFunctions) -> Iterator[Doubt]:
    """Name the groups of `selection_by` that keep their prior."""
    if (strata := influence.spec.strata) is None:
        return
    pairs = zip(strata.names, influence.evidence, strict=True)
    if names := [name for name, part in pairs if part.silent and not part.prior.fixed]:
        yield Doubt(
            f"In column {strata.column!r}, {columns.listing(names)} "
            f"{'has' if len(names) == 1 else 'have'} too few approved or rejected applicants to "
            "tell γ, so it keeps its prior there. Merge small groups, or state their priors.",
            mild=True,
        )


def unlike_groups(influence: InfluenceFunctions, question: Question) -> Iterator[Doubt]:
    """Warn if the groups of `by=` plainly differ in γ, although the model gives them one."""
    spec, group = influence.spec, question.ledger.group
    if question.by is None or spec.selections.fixed or spec.strata:
        return
    if not any(source.sound for source in influence.evidence[0].measured):
        return
    rows = influence.model.rows
    fewest = np.minimum(
        *(np.bincount(group, x > 0) for x in (rows.approval_weight, rows.turned_down))
    )
    chosen = [g for g in np.argsort(-fewest)[:_MOST_GROUPS].tolist() if fewest[g] >= _LEAST_ROWS]
    if len(chosen) < 2:
        return
    with single_threaded():
        own, information = np.array([_alone(influence, group == g) for g in chosen]).T
    if (told := information > 0).sum() < 2:
        return
    own, information, chosen = own[told], information[told], np.array(chosen)[told].tolist()
    surprise = (own - np.average(own, weights=information)) * np.sqrt(information)
    low, high = surprise.argmin(), surprise.argmax()
    plain = own[high] - own[low] > _PLAIN * spec.unit
    if plain and chdtrc(len(own) - 1, surprise @ surprise) < _LEVEL:
        names = [question.groups[chosen[i]] for i in (low, high)]
        yield Doubt(
            f"The groups of {question.by!r} plainly differ in γ: it is about {own[low]:.2g} for "
            f"{names[0]!r} and {own[high]:.2g} for {names[1]!r}. The model gives them one γ, which "
            f"biases any difference between them. Refit with selection_by={question.by!r}."
        )


def _alone(influence: InfluenceFunctions, members: Bools) -> tuple[float, float]:
    """Return the γ that some rows point to, one step from the shared γ, and their information."""
    evidence, positions = influence.evidence[0], np.flatnonzero(members)
    rows = evidence.model.rows[positions[:: 1 + len(influence.model.rows) // _MOST_ROWS]]
    model, centre = replace(evidence.model, rows=rows), evidence.density.median
    among = [source for source in sources(influence.spec, model) if source.sound]
    step = 0.15 * evidence.unit
    nodes = walk(model, evidence.form, among, [centre - step, centre + step], {})
    below, above = (
        np.array([node.t.get(s.name, 0) for s in among]) for node in (nodes[0], nodes[-1])
    )
    t, slope = np.nan_to_num([(above + below) / 2, (above - below) / (2 * step)])
    trust = np.array([source.trust for source in among])
    information = float(trust @ slope**2)
    return centre - float(trust @ (t * slope)) / (information + 1e-300), information
