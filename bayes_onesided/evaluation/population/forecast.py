"""Predictions for applicants who may lack the shadows."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats, Ints, combine
from bayes_onesided._util.checks import warn
from bayes_onesided._util.parallel import single_threaded
from bayes_onesided.data import columns
from bayes_onesided.evaluation.population.drift import out_of_range
from bayes_onesided.evaluation.population.lines import LOOSE, fit_lines, shared_terms
from bayes_onesided.inference import predictions
from bayes_onesided.influence.estimators import Influence
from bayes_onesided.regression.links import CHANCE


def predict(influence: Influence, data: Any, given: str) -> predictions.Prediction:
    """Do the work of `Fit.predict`."""
    posterior, book = influence.posterior, influence.spec.table
    frame = predictions.checked_rows(posterior, data, given)
    absent = [
        name
        for name in book.roles.shadow
        if name not in frame.columns
        or (columns.blanks(frame[name]).all() and not columns.blanks(book.frame[name]).any())
    ]
    if absent:
        frame = frame.drop(columns=absent, errors="ignore")
        found = _averaged(influence, frame, given)
    else:
        found = predictions.predict(posterior, data, given, influence.whole_process())
    if data is not None:
        warn(out_of_range(influence.spec, frame))
    return found


def _averaged(influence: Influence, frame: pd.DataFrame, given: str) -> predictions.Prediction:
    """Return draws of the mean outcome and the chance of approval, averaged over absent shadows.

    Each draw's predictions for the book are regressed on the columns that the frame has.
    """
    posterior, model, terms = influence.posterior, influence.model, shared_terms(influence, frame)
    draws, whole = posterior.draws, influence.whole_process()
    sides = list(dict.fromkeys(["all", given]))

    def targets(some: Ints, rows: Ints | slice) -> list[tuple[Floats, Floats]]:
        features, process = influence.spec.rows[rows], whole and partial(whole, some=some)
        means, approval = predictions.row_means(influence.spec, draws[some], features, process)
        ones = np.ones(approval.shape[1])
        size = {"all": ones, "approved": approval, "rejected": 1 - approval}
        return [(approval, ones), *((means[side] * size[side], size[side]) for side in sides)]

    # The targets are the model's own smooth predictions, so the lines need no prior of their own.
    loose = np.full(len(terms.precision), LOOSE)
    forms = [(CHANCE, loose), *[(model.link, loose)] * len(sides)]
    with single_threaded():
        lines = fit_lines(targets, forms, terms.book, model.rows, influence.bootstrap, None)
    unselected = predictions.unselected(influence.spec, frame, given)
    unseen = [effect for effect in predictions.unseen_effects(posterior, frame) if effect[0] == 0]

    def of_rows(block: slice) -> tuple[Floats, Floats]:
        own = [matrix[:, block] for matrix in terms.new]
        chance, *linear = (combine(line.coef + line.deviation, own) for line in lines)
        chosen = linear[0] if given == "all" else np.where(unselected[block], *linear)
        for _, effects, level in unseen:
            chosen += effects[:, level[block]]
        return model.link.mean(chosen), CHANCE.mean(chance)

    return predictions.by_blocks(posterior, frame, given, of_rows)
