"""Predictions for single applicants, who may lack the shadows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, Ints, linear_predictor
from bayes_onesided._util.checks import Answer
from bayes_onesided._util.parallel import single_threaded
from bayes_onesided.data import columns
from bayes_onesided.evaluation.projections import fit_projections
from bayes_onesided.evaluation.support import overlap_doubts
from bayes_onesided.inference import predictions
from bayes_onesided.prediction.unseen import UnseenLaw
from bayes_onesided.questions.population.drift import out_of_range
from bayes_onesided.questions.terms import WEAK_PRECISION, shared_terms
from bayes_onesided.regression.links import LOGIT

# Takes a block of rows, and gives draws of their mean outcome and their chance of approval.
type _BlockPredictor = Callable[[slice], tuple[Floats, Floats]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Predicted(Answer):
    prediction: predictions.Prediction


def predict(law: UnseenLaw, data: Any, given: str) -> Predicted:
    """Compute the record behind `Fit.predict`."""
    influence = law.influence
    posterior, book = influence.posterior, influence.spec.table
    frame = predictions.checked_rows(posterior, data, given)
    absent = [
        name
        for name in book.roles.shadow
        if name not in frame.columns
        or (columns.blanks(frame[name]).all() and not columns.blanks(book.frame[name]).any())
    ]
    automatic = np.zeros(len(frame), dtype=bool)
    if data is None:
        automatic = book.funnel.automatic[book.first_entries]
    elif book.funnel.automatic.any() and book.roles.automatic in frame.columns:
        automatic = book.reader.flags(frame[book.roles.automatic], "the automatic decisions")
    frame = frame.drop(columns=absent, errors="ignore")
    if absent:
        predict_block = _averaged_over_shadows(law, frame, given, automatic)
    else:
        rows = (
            influence.spec.rows[book.first_entries]
            if data is None
            else influence.spec.features(frame)
        )
        predict_block = _with_all_shadows(law, frame, rows, given, automatic)
    doubts = () if given == "approved" else tuple(overlap_doubts(influence))
    return Predicted(
        fit=posterior.fingerprint,
        estimator=law.estimator,
        doubts=(*(() if data is None else out_of_range(influence.spec, frame)), *doubts),
        prediction=predictions.predict_by_blocks(posterior, frame, given, predict_block),
    )


def _with_all_shadows(
    law: UnseenLaw, frame: pd.DataFrame, rows: Any, given: str, automatic: Bools
) -> _BlockPredictor:
    new_levels = predictions.new_level_effects(law.influence.posterior, frame)
    law.outcomes(rows[:1], slice(1))  # It is solved once, before the blocks share it.

    def predict_block(block: slice) -> tuple[Floats, Floats]:
        effects = [(channel, drawn[:, level[block]]) for channel, drawn, level in new_levels]
        means, approval = law.outcomes(rows[block], slice(None), automatic[block], effects)
        return means[given], approval

    return predict_block


def _averaged_over_shadows(
    law: UnseenLaw, frame: pd.DataFrame, given: str, automatic: Bools
) -> _BlockPredictor:
    """Average over the absent shadows, by regressing each draw's predictions for the book."""
    influence, model, terms = law.influence, law.model, shared_terms(law.influence, frame)
    sides = list(dict.fromkeys(["all", given]))
    law.outcomes(model.rows[:1], slice(1))

    def targets(draws: Ints, rows: Ints | slice) -> list[tuple[Floats, Floats]]:
        means, approval = law.outcomes(model.rows[rows], draws)
        ones = np.ones(approval.shape[1])
        size = {"all": ones, "approved": approval, "rejected": 1 - approval}
        return [(approval, ones), *((means[side] * size[side], size[side]) for side in sides)]

    # The targets are the model's own smooth predictions, so they need no informative prior.
    loose = np.full(len(terms.precision), WEAK_PRECISION)
    forms = [(LOGIT, loose), *[(model.link, loose)] * len(sides)]
    with single_threaded():
        projections = fit_projections(
            targets, forms, terms.book, model.rows, influence.bootstrap, None
        )
    # A rule that decided a row knew nothing of its outcome, whichever way it went.
    unselected = automatic | (not model.likelihood.judged)
    new_levels = [e for e in predictions.new_level_effects(influence.posterior, frame) if e[0] == 0]

    def predict_block(block: slice) -> tuple[Floats, Floats]:
        block_terms = [matrix[:, block] for matrix in terms.new]
        chance, *linear = (
            linear_predictor(projection.coef + projection.deviation, block_terms)
            for projection in projections
        )
        chosen = linear[0] if given == "all" else np.where(unselected[block], *linear)
        for _, effects, level in new_levels:
            chosen += effects[:, level[block]]
        return model.link.mean(chosen), LOGIT.mean(chance)

    return predict_block
