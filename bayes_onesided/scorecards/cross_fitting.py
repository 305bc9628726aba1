"""Out-of-fold scores from a scorecard that is trained with inferred rejects.

Inferred outcomes carry what the model learned from every seen one. So the model, too, must be
fitted again without the fold that is to be scored.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools
from bayes_onesided._util.checks import Answer, Doubt
from bayes_onesided._util.parallel import progress_bar
from bayes_onesided._util.seeds import seeded_copy
from bayes_onesided.data import columns
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.evaluation.bad_counts import bad_levels
from bayes_onesided.evaluation.extrapolated import overlap_doubts
from bayes_onesided.inference.sampling import refit
from bayes_onesided.prediction.unseen import UnseenLaw
from bayes_onesided.scorecards.inferred import (
    inferred_chances,
    omitted_predictor_doubts,
    require_levels,
)
from bayes_onesided.scorecards.metrics import read_bad
from bayes_onesided.scorecards.out_of_fold import draw_folds, read_recipe
from bayes_onesided.specification.automatic import with_rules
from bayes_onesided.specification.spec import read_table_and_family, specify

_DRAWS = 200  # A fold's fit gives only means, so it needs no more.
_WITHOUT_TERMS = Doubt(
    "The folds' fits lack the terms that you added to the PyMC model, apart from a curve over γ, "
    "since they may rest on the fold that is scored.",
    mild=True,
)


@dataclass(frozen=True, eq=False, kw_only=True)
class CrossFittedScores(Answer):
    """The record of `Fit.out_of_fold`."""

    scores: pd.Series


def cross_fitted_scores(
    influence: InfluenceFunctions,
    estimator: Any,
    features: Any,
    bad: Any,
    folds: int,
    rng: np.random.Generator,
) -> CrossFittedScores:
    """Return each row's chance of going bad, by a model and a card that never saw its fold."""
    from bayes_onesided._util.estimators import fit_copy

    table, posterior = influence.spec.table, influence.posterior
    names = _read_features(table, estimator, features)
    require_levels(table)
    is_bad = bad_levels(table, None, read_bad(influence, bad)[0])
    bad_keys = np.array(table.levels)[is_bad]
    inputs, user_rows = table.user_frame[names], table.first_entries
    fold = draw_folds(pd.factorize(table.cluster[user_rows])[0], folds, rng)
    # As in a table with a row for each applicant, an applicant's weight is 1 on average.
    applicants, scores = table.weight[user_rows] * table.repeats, np.empty(len(inputs))
    with progress_bar(folds, posterior.progress_label("Refitting")) as bar:
        for k in range(folds):
            card, train = seeded_copy(estimator, lambda: rng.integers(2**31)), fold != k
            others = _fitted_on(influence, train)
            chances = inferred_chances(others, UnseenLaw(others).level_chances())
            level_is_bad = np.isin(others.spec.table.levels, bad_keys)
            by_class = np.c_[chances[~level_is_bad].sum(axis=0), chances[level_is_bad].sum(axis=0)]
            row, target = np.nonzero(by_class)
            weight = applicants[train][row] * by_class[row, target]
            card = fit_copy(card, inputs[train].iloc[row], target, weight, "estimator=")
            scores[~train] = np.asarray(card.predict_proba(inputs[~train]))[:, 1]
            bar.update()
    doubts = [*overlap_doubts(influence), *[_WITHOUT_TERMS] * bool(posterior.run.user_terms)]
    if set(names) - set(table.roles.modelled):
        doubts += omitted_predictor_doubts(influence, UnseenLaw(influence).level_chances(), names)
    return CrossFittedScores(
        fit=posterior.fingerprint,
        estimator="debiased",
        doubts=tuple(doubts),
        scores=pd.Series(scores, inputs.index, name="chance_of_bad"),
    )


def _read_features(table: Table, estimator: Any, features: Any) -> list[Hashable]:
    names = list(dict.fromkeys(read_recipe(estimator, features)))
    if not hasattr(estimator, "predict_proba"):
        raise TypeError(
            f"The {type(estimator).__name__} in estimator= gives no probabilities. Pass a "
            "classifier that has predict_proba, such as LogisticRegression()."
        )
    for name in names:
        columns.column(table.frame, name)
        if name in table.roles.after_the_decision:
            raise DataError(
                f"Column {name!r} records the past decision or its result, which a new "
                "applicant does not have. Leave it out of features=."
            )
    return names


def _fitted_on(influence: InfluenceFunctions, rows: Bools) -> InfluenceFunctions:
    """Fit the same model, by the fast path, on some of the user's rows."""
    spec, table = influence.spec, influence.spec.table
    roles = table.roles
    if table.durations:
        roles = replace(roles, bad=table.levels[table.durations.bad])
    try:
        part, family = read_table_and_family(
            table.recorded_frame[rows], roles, spec.family, table.reader
        )
        settings = spec.terms, family, spec.identify, spec.priors, spec.learned.boost
        spec = specify(with_rules(part), *settings, wording=spec.wording)
    except DataError as error:
        raise DataError(
            f"The book cannot be fitted without one of the folds, so try more folds=. {error}"
        ) from error
    return InfluenceFunctions(refit(influence.posterior.thinned(_DRAWS), spec, "laplace"))
