"""Judged rows that somebody picked by hand from inside a rule's zone."""

from dataclasses import replace

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided.data.table import Table
from bayes_onesided.specification.targets import subsample_rows
from bayes_onesided.specification.zones import Zone, ZoneFinder, in_any

# The classifiers see at most this many rows of each class, to save time.
MAX_ROWS_PER_CLASS = 2000
# A rule on the covariates gives an AUC over 0.9, even if it moved or was overridden.
MIN_AUC = 0.7
# If this share of a zone's judged rows go against its rule, they were judged in order to.
_OVERTURNED_SHARE = 0.9
_MIN_Z = 3.0


def find_overrides(table: Table, finder: ZoneFinder, declined: list[Zone]) -> Bools:
    """Mark the judged rows that are no fair sample of the automatic zone in which they lie.

    `declined` are the zones of the rules that reject. Those that approve are found here.
    """
    automatic, terms = table.funnel.automatic, finder.terms
    overrides = np.zeros(len(table), dtype=bool)
    if automatic.all() or not automatic.any():
        return overrides
    elsewhere, passed = ~in_any(declined, terms), automatic & table.approved
    accepted = finder.find(passed & elsewhere, ~passed & elsewhere)
    unruled = ~automatic & elsewhere & ~in_any(accepted, terms)
    zones = [(zone.holds(terms), table.approved) for zone in declined]
    zones += [(zone.holds(terms) & elsewhere, ~table.approved) for zone in accepted]
    for inside, overturned in zones:
        if not (reviewed := inside & ~automatic).any():
            continue
        # A case that goes to review on appeal is overturned more often than a usual one is so
        # decided, though it lies further out, and nothing in the table says why it was reviewed.
        if overturned[reviewed].mean() >= _OVERTURNED_SHARE or (
            _clearly_more_often(overturned[reviewed], overturned[unruled])
            and held_out_auc(terms, reviewed, inside & automatic) < MIN_AUC
        ):
            overrides |= reviewed
    return overrides


def as_unjudged(table: Table, overrides: Bools) -> Table:
    """Return the table from which columns are learned, where overrides count as no judgement."""
    funnel = table.funnel._replace(automatic=table.funnel.automatic | overrides)
    return replace(table, funnel=funnel)


def _clearly_more_often(events: Bools, usual: Bools) -> bool:
    """Test two proportions, by their pooled standard error. Under 20 rows show nothing."""
    if min(len(events), len(usual)) < 20:
        return False
    pooled = np.r_[events, usual].mean()
    variance = pooled * (1 - pooled) * (1 / len(events) + 1 / len(usual))
    return bool(events.mean() - usual.mean() > _MIN_Z * np.sqrt(variance))


def held_out_auc(terms: Floats, positive: Bools, negative: Bools) -> float:
    """Return the held-out AUC of a tree or of a ridge classifier, whichever is higher.

    `terms` is (term, row), and the two masks mark the classes.
    """
    from sklearn.linear_model import RidgeClassifier
    from sklearn.model_selection import ShuffleSplit, cross_val_score
    from sklearn.tree import DecisionTreeClassifier

    rows = np.concatenate(
        [subsample_rows(np.flatnonzero(side), MAX_ROWS_PER_CLASS) for side in (positive, negative)]
    )
    halves, best = ShuffleSplit(1, test_size=0.5, random_state=0), 0.0
    for learner in (DecisionTreeClassifier(min_samples_leaf=10, random_state=0), RidgeClassifier()):
        auc = cross_val_score(
            learner, terms[:, rows].T, positive[rows], cv=halves, scoring="roc_auc"
        )
        best = max(best, auc.item())
    return best
