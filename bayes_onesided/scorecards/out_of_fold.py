"""Scores from models that never saw the outcome of the row that they score."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.parallel import progress_bar
from bayes_onesided._util.seeds import seeded_copy, shuffle_into_folds
from bayes_onesided.data import columns, sampling
from bayes_onesided.data.book import read_decisions, read_flags, read_loans
from bayes_onesided.data.outcome import read_outcome
from bayes_onesided.data.reader import READER
from bayes_onesided.data.roles import Roles, attach_role_columns
from bayes_onesided.errors import DataError


def out_of_fold(
    estimator: Any,
    data: Any,
    *,
    features: Any,
    outcome: Any,
    approved: Any = None,
    event: Hashable | None = None,
    weights: Any = None,
    cluster: Any = None,
    approved_as: Any = None,
    test_cell: Any = None,
    booked: Any = None,
    matured: Any = None,
    folds: int = 5,
    random_seed: int | np.random.Generator | None = 0,
) -> pd.Series:
    """Return a score for every row, from models that never saw that row's outcome.

    A score that was trained on the book's own outcomes makes any policy built on it look better
    than it is. Here all rows, the rejected too, are shuffled into folds, and each fold is scored
    by a copy of the estimator that was trained on the known outcomes in the others. To train on
    inferred rejects too, or with `duration=`, use `Fit.out_of_fold`.

    Parameters
    ----------
    estimator
        A scikit-learn classifier, regressor or pipeline. It is copied, not changed.
    data
        A pandas or Polars table with a row for every applicant.
    features
        The columns to train on. The estimator gets them as they are, in a pandas table.
    outcome
        The outcome's column, or a Series or an array. Rows where it is empty are scored, but not
        trained on.
    approved
        A yes/no column. If it is given, only the outcomes of the approved are trained on.
    event
        The outcome whose probability a classifier gives. It is needed unless the outcome is 0/1
        or yes/no.
    weights
        Sampling weights, which are passed on as `sample_weight` with a mean of 1, so that their
        scale does not change the estimator's penalty.
    cluster
        A column whose equal values stay in one fold, such as a customer's repeat applications.
    approved_as, test_cell, booked, matured
        As in `OneSidedModel`. Pass those that the model has, so that both read the same outcomes.
        If loans are still running, mark as `matured` those that are old enough to have reached
        their horizon. The others' known outcomes are mostly early defaults.
    folds
        The number of folds.
    random_seed
        Sets the folds, and any `random_state` that the estimator leaves unset.

    Returns
    -------
    Series
        With the table's index: a classifier's probability of the event, or a regressor's
        prediction. A classifier that has no probabilities gives its decision function.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> loans = pd.DataFrame({"income": np.arange(60.0), "repaid": [0, 1, 1, None] * 15})
    >>> score = bo.out_of_fold(LogisticRegression(), loans, features=["income"], outcome="repaid")
    >>> len(score), bool(score.between(0, 1).all())
    (60, True)
    """
    from sklearn.base import is_classifier

    from bayes_onesided._util.estimators import fit_copy

    names = read_recipe(estimator, features)
    loan_roles = {"test_cell": test_cell, "booked": booked, "matured": matured}
    stated_roles = Roles.of(
        outcome=outcome,
        approved=approved,
        covariates=names,
        shadow=(),
        approved_as=approved_as,
        weights=weights,
        cluster=cluster,
        **loan_roles,
    )
    frame, roles = attach_role_columns(columns.as_frame(data), stated_roles)
    filled = ~columns.blanks(frame[roles.outcome])
    offered = read_decisions(READER, frame, roles) | read_flags(READER, frame, roles, "test_cell")
    known = filled & read_loans(READER, frame, roles, offered)[1]
    if READER.distinct(frame[roles.outcome][known]) < 2:
        raise DataError(
            f"Column {roles.outcome!r} has fewer than two different known outcomes, so there is "
            "nothing to train on."
        )
    target, classifies = np.zeros(len(frame)), is_classifier(estimator)
    target[known] = _training_target(frame[roles.outcome][known], event, classifies)
    weight = sampling.read_weights(READER, frame, roles.weights)
    if "modelled" in getattr(data, "attrs", ()) or _has_split_rows(
        frame[list(names)], target, weight
    ):
        raise DataError(
            "This table is an inferred sample. Its inferred outcomes come from a fit that saw "
            "every fold, so scores from it would flatter even pure noise. Use "
            "fit.out_of_fold(estimator, features=...), which fits again without each fold."
        )
    unit = pd.factorize(sampling.read_clusters(READER, frame, roles.cluster))[0]
    if roles.cluster is not None:
        sampling.require_usable_clusters(READER, frame[roles.cluster], unit, weight)

    rng, inputs = np.random.default_rng(random_seed), frame[list(names)]
    fold, score = draw_folds(unit, folds, rng), np.empty(len(frame))
    with progress_bar(folds, "Training") as bar:
        for k in range(folds):
            train = known & (fold != k)
            if len(np.unique(target[train])) < 2:
                raise DataError(
                    f"Without one of the folds, column {roles.outcome!r} is constant. It has too "
                    "few of the rarer outcome to train on."
                )
            fold_estimator = seeded_copy(estimator, lambda: rng.integers(2**31))
            train_target = target[train].astype(int if classifies else float)
            train_weight = None if roles.weights is None else weight[train] / weight[train].mean()
            fold_estimator = fit_copy(
                fold_estimator, inputs[train], train_target, train_weight, "estimator="
            )
            score[fold == k] = _predict_scores(fold_estimator, inputs[fold == k], classifies)
            bar.update()
    return pd.Series(score, frame.index, name="score")


def read_recipe(estimator: Any, features: Any) -> tuple[Hashable, ...]:
    """Check the user's estimator, and return the names of the features."""
    if isinstance(estimator, type) or not all(hasattr(estimator, n) for n in ("fit", "get_params")):
        raise TypeError(
            "estimator must be a scikit-learn estimator, such as LogisticRegression(); got "
            f"{estimator!r}."
        )
    if not (names := columns.as_names(features)):
        raise DataError("features= is empty. Name the columns to train on.")
    return names


def draw_folds(unit: Ints, folds: int, rng: np.random.Generator) -> Ints:
    """Return each row's fold, after checking the user's number of them."""
    if not isinstance(folds, int | np.integer) or not 2 <= folds <= unit.max() + 1:
        raise ValueError(
            f"folds must be a whole number from 2 to {unit.max() + 1:,}; got {folds!r}."
        )
    return shuffle_into_folds(unit, folds, rng)


def _has_split_rows(inputs: pd.DataFrame, target: Floats, weight: Floats) -> bool:
    """Tell an inferred sample that has lost its mark, as in a CSV file, by its pairs of rows.

    Those have the same features and different outcomes, and their weights add up to 1.
    """
    first = np.flatnonzero(np.isclose(weight[1:] + weight[:-1], 1) & (target[1:] != target[:-1]))
    first = first[weight[first] != weight[first + 1]]
    left, right = (
        inputs.iloc[rows].astype(str).fillna("").to_numpy() for rows in (first, first + 1)
    )
    return bool((left == right).all(axis=1).sum() > 0.01 * len(inputs))


def _training_target(seen: pd.Series, event: Hashable | None, classifies: bool) -> Floats:
    """Return the training target: an indicator of the event, or the outcome's amount."""
    if READER.distinct(seen) == 2 or (event is None and not classifies):
        return read_outcome(READER, seen, event, None, detect_event=True).values
    codes, labels = READER.factorize(seen)
    is_event = np.array([READER.level(label) == READER.level(event) for label in labels])
    if not is_event.any():
        raise DataError(
            f"Column {seen.name!r} has the values {columns.listing(labels)}. Name the one whose "
            "probability you want with event= or, for an amount, pass a regressor."
        )
    return is_event[codes].astype(float)


def _predict_scores(fitted: Any, inputs: pd.DataFrame, classifies: bool) -> Floats:
    """Return a classifier's probability, or else its decision function, or else the prediction."""
    if classifies and hasattr(fitted, "predict_proba"):
        return np.asarray(fitted.predict_proba(inputs))[:, 1]
    if classifies and hasattr(fitted, "decision_function"):
        return np.ravel(fitted.decision_function(inputs))
    return np.ravel(fitted.predict(inputs))
