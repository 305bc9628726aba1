"""Predictions for single applicants, who may lack the shadows or the horizon."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, Ints, linear_predictor
from bayes_onesided._util.checks import Answer
from bayes_onesided._util.parallel import single_threaded
from bayes_onesided.evaluation.extrapolated import overlap_doubts
from bayes_onesided.evaluation.projections import fit_projections
from bayes_onesided.inference import predictions
from bayes_onesided.prediction.unseen import UnseenLaw
from bayes_onesided.questions.population.drift import out_of_range
from bayes_onesided.questions.tables import NewTable, read_new_table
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
    posterior, spec, book = influence.posterior, influence.spec, influence.spec.table
    table = None if data is None else read_new_table(data, book, "table")
    frame = book.user_frame if table is None else table.frame
    predictions.require_predictable(posterior, len(frame), given)
    new = None if table is None or table.absent else spec.features(frame)
    if table is None:
        rows, automatic = spec.rows[book.first_entries], book.funnel.automatic[book.first_entries]
        predict_block, doubts = _with_all_columns(law, frame, rows, given, automatic), []
    else:
        automatic = table.automatic if book.funnel.automatic.any() else table.funnel.automatic
        predict_block = (
            _averaged_over_absent(law, table, given, automatic)
            if table.absent
            else _with_all_columns(law, frame, new, given, automatic)
        )
        doubts = [*table.notes, *out_of_range(spec, frame)]
    return Predicted(
        fit=posterior.fingerprint,
        estimator=law.estimator,
        doubts=(*doubts, *(() if given == "approved" else overlap_doubts(influence, new))),
        prediction=predictions.predict_by_blocks(posterior, frame, given, predict_block),
    )


def _with_all_columns(
    law: UnseenLaw, frame: pd.DataFrame, rows: Any, given: str, automatic: Bools
) -> _BlockPredictor:
    new_levels = predictions.new_level_effects(law.influence.posterior, frame)
    law.outcomes(rows[:1], slice(1))  # It is solved once, before the blocks share it.

    def predict_block(block: slice) -> tuple[Floats, Floats]:
        effects = [(channel, drawn[:, level[block]]) for channel, drawn, level in new_levels]
        means, approval = law.outcomes(rows[block], slice(None), automatic[block], effects)
        return means[given], approval

    return predict_block


def _averaged_over_absent(
    law: UnseenLaw, table: NewTable, given: str, automatic: Bools
) -> _BlockPredictor:
    """Average over the absent columns, by regressing each draw's predictions for the book."""
    influence, model, terms = law.influence, law.model, shared_terms(law.influence, table)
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
    frame = table.completed(table.absent)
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
