"""The public call, `estimate`, which turns the user's table into what the estimators need."""

from collections.abc import Hashable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.checks import warn
from bayes_onesided._util.display import format_figure, reworded
from bayes_onesided._util.parallel import using_executor
from bayes_onesided._util.seeds import seeded_copy, shuffle_into_folds
from bayes_onesided.data import columns
from bayes_onesided.data.design import Design, Term, default_terms, learn_design
from bayes_onesided.data.design.encoders import Encoder, learn_encoder
from bayes_onesided.data.doubts import level_counts, never_approved, table_doubts
from bayes_onesided.data.reader import READER
from bayes_onesided.data.roles import Roles
from bayes_onesided.data.table import Table, read_table
from bayes_onesided.errors import DataError
from bayes_onesided.frequentist.equation import (
    MAX_SELECTION,
    EstimationSample,
    NoOverlapError,
    NoRootError,
)
from bayes_onesided.frequentist.methods import METHODS, Estimators
from bayes_onesided.frequentist.nuisance import NuisanceRegression
from bayes_onesided.frequentist.results import Estimates
from bayes_onesided.frequentist.values import point_values
from bayes_onesided.questions.question import Question
from bayes_onesided.specification.priors import Priors
from bayes_onesided.specification.spec import read_terms


@reworded
def estimate(
    data: Any,
    *,
    outcome: Any,
    approved: Any = None,
    covariates: Sequence[Hashable] = (),
    shadow: Sequence[Hashable] = (),
    identify: str = "shadow",
    event: Hashable | None = None,
    policies: Any,
    payoff: Any = None,
    method: str = "efficient",
    regressor: Any = None,
    folds: int | None = None,
    outcome_formula: str | None = None,
    approval_formula: str | None = None,
    weights: Any = None,
    cluster: Any = None,
    counts: Any = None,
    approved_as: Any = None,
    special: Any = None,
    random_seed: int | np.random.Generator | None = 0,
    executor: Executor | None = None,
) -> Estimates:
    """Estimate what each policy earns per applicant, by one of the paper's estimators.

    The table and its roles are as for `OneSidedModel`, and `policies` and `payoff` as for
    `Fit.evaluate`. If the approval model's equation has no root, a `DataError` says why.

    Parameters
    ----------
    identify
        Only `"shadow"`, since the paper's estimators take the shadow to be sound.
    method
        `"efficient"` uses the efficient influence function. `"ipw-efficient"` weights the
        approved by the same approval model, and `"ipw-naive"` by one calibrated on the columns
        themselves. `"dr"` is doubly robust but takes outcomes to be missing at random.
    regressor
        Any scikit-learn regressor, for the conditional means; for an outcome with two values it
        may be a classifier. It is cloned. The default is a penalised additive spline model.
        Predicted probabilities are held between 0.005 and 0.995.
    folds
        The folds for cross-fitting; 1 means none. The default is 5 with a `regressor`, else 1.
    outcome_formula
        The terms that the regressor is given. The default is every covariate and shadow.
    approval_formula
        The terms of the approval model, besides the outcome. The default is a line in each
        covariate, as in the paper.
    random_seed
        Sets the folds, and any `random_state` that the regressor leaves unset.
    executor
        Runs the folds' regressions. The default is a thread for each core.

    Returns
    -------
    Estimates
        Each policy's value, with its confidence interval.

    Examples
    --------
    >>> world = bo.datasets.simulate("strong", 1000, random_seed=0)
    >>> estimates = bo.frequentist.estimate(world.data, **world.roles, policies=world.policies)
    >>> list(estimates.summary().index)
    ['status quo', 'rule']
    """
    with using_executor(executor):
        if method not in METHODS:
            raise ValueError(f"method must be one of {METHODS}; got {method!r}.")
        if identify != "shadow":
            raise ValueError(
                f"The paper's estimators trust the shadow, so identify={identify!r} needs "
                "bo.OneSidedModel."
            )
        roles = Roles.of(
            outcome=outcome,
            approved=approved,
            covariates=covariates,
            shadow=shadow,
            event=event,
            weights=weights,
            cluster=cluster,
            counts=counts,
            approved_as=approved_as,
        )
        reader = READER.with_special_codes(special, roles.modelled)
        table = read_table(data, roles, None, reader, detect_event=True)
        roles = table.roles
        if not roles.shadow and method != "dr":
            raise DataError(
                f"method={method!r} learns selection from a shadow, and none is given. Name one "
                "with shadow=, or take outcomes to be missing at random with method='dr'."
            )
        question = Question.ask(table, policies, payoff)
        outcome_terms, approval_terms = read_terms(table, outcome_formula, approval_formula)
        factors = dict.fromkeys(
            f for term in _linear_terms(outcome_terms + approval_terms) for f in term
        )
        encoders = [learn_encoder(table.frame, reader, factor) for factor in factors]
        doubts = (*question.doubts, *table_doubts(table, encoders))
        warn(doubts)
        rng = np.random.default_rng(random_seed)
        regression = NuisanceRegression(
            _read_regressor(regressor, table, rng),
            _features(table, outcome_terms, built_in=regressor is None),
            _assign_folds(table, (1 if regressor is None else 5) if folds is None else folds, rng),
            None if weights is None else table.weight,
        )
        estimators = _make_estimators(table, approval_terms, regression)
        try:
            values = point_values(table, question, estimators, method)
        except NoOverlapError:
            raise DataError(_no_overlap_message(table, encoders)) from None
        except NoRootError:
            raise DataError(
                f"Found no root of the estimating equation for γ within "
                f"±{format_figure(MAX_SELECTION / estimators.scale)}, so method={method!r} has no "
                f"estimate. Shadow {columns.listing(list(roles.shadow))} may say too little about "
                f"{roles.outcome!r}, or may have played a part in approval. Use a stronger shadow, "
                "or bo.OneSidedModel, which needs no root."
            ) from None
        warn(values.doubts)
        return Estimates(replace(values, doubts=doubts + values.doubts))


def _no_overlap_message(table: Table, encoders: list[Encoder]) -> str:
    """Return the message for rejected applicants who are unlike any approved one."""
    covariates = table.roles.covariates
    rejected_only = never_approved(table, [e for e in encoders if e.factor.column in covariates])
    if rejected_only:
        listed = "; ".join(
            f"{name!r} has {level_counts(levels)}" for name, levels in rejected_only.items()
        )
        return (
            f"The approval model has no root: only among the rejected, column {listed}. They are "
            "unlike any approved applicant. Fill in such values, merge such a level with another, "
            "or leave those applicants out."
        )
    return (
        f"The approval model has no root: going by columns {columns.listing(list(covariates))}, "
        "some rejected applicants are unlike any approved one, as after a hard cut-off. Leave "
        "those applicants out, or use fewer terms."
    )


def _make_estimators(
    table: Table, approval_terms: tuple[Term, ...], regression: NuisanceRegression
) -> Estimators:
    """Return the estimators, with the outcome standardised and the approval terms as a basis."""
    seen_outcomes = table.outcome[table.approved]
    centre, scale = (
        (0.0, 1.0) if table.levels else (float(seen_outcomes.mean()), float(seen_outcomes.std()))
    )
    # An orthonormal basis drops repeated columns, and leaves the fitted approval model the same.
    matrix = _design(table, _linear_terms(approval_terms))[1]
    eigenvalues, eigenvectors = np.linalg.eigh(matrix @ matrix.T / len(table))
    nonzero = eigenvalues > 1e-10 * eigenvalues.max()
    sample = EstimationSample(
        (eigenvectors[:, nonzero] / np.sqrt(eigenvalues[nonzero])).T @ matrix,
        np.nan_to_num((table.outcome - centre) / scale),
        table.approved.astype(float),
        table.weight,
    )
    shadow = _design(table, _linear_terms(default_terms(table.roles.shadow)))[1][1:]
    return Estimators(sample, shadow, regression, bool(table.levels), centre, scale)


def _linear_terms(terms: tuple[Term, ...]) -> tuple[Term, ...]:
    """Return the terms with each default factor made linear, without its spline."""
    return tuple(
        tuple(replace(f, kind="plain") if f.kind == "default" else f for f in term)
        for term in terms
    )


def _design(table: Table, terms: tuple[Term, ...]) -> tuple[Design, Floats]:
    return learn_design(
        table.frame, table.reader, list(terms), intercept=True, formula=terms, encoders={}
    )


def _features(table: Table, terms: tuple[Term, ...], *, built_in: bool) -> Floats:
    """Return the regressor's features, as (row, column).

    For the built-in ridge regression, each column is multiplied by the scale of its default prior.
    """
    design, matrix = _design(table, terms if built_in else _linear_terms(terms))
    if built_in:
        scales = Priors.coefficient_scale, Priors.smooth_scale
        matrix *= np.c_[[scales[piece.penalised] for piece in design.pieces for _ in piece.labels]]
    return matrix[1:].T if len(matrix) > 1 else matrix.T


def _read_regressor(regressor: Any, table: Table, rng: np.random.Generator) -> Any:
    """Check the user's regressor and return a seeded copy, or None for the built-in one."""
    from sklearn.base import is_classifier

    if regressor is None:
        return None
    if isinstance(regressor, type) or not hasattr(regressor, "get_params"):
        raise TypeError(
            "regressor must be a scikit-learn estimator, such as RandomForestRegressor(); "
            f"got {regressor!r}."
        )
    name = type(regressor).__name__
    if is_classifier(regressor) and not (table.levels and hasattr(regressor, "predict_proba")):
        raise TypeError(
            f"{name} is a classifier, which needs predict_proba and an outcome with two values. "
            "Pass a regressor."
        )
    return seeded_copy(regressor, lambda: rng.integers(2**31))


def _assign_folds(table: Table, folds: int, rng: np.random.Generator) -> Ints:
    clusters = int(table.cluster.max()) + 1
    if not isinstance(folds, int | np.integer) or not 1 <= folds <= min(clusters, 100):
        raise ValueError(
            f"folds must be a whole number from 1 to {min(clusters, 100)}; got {folds!r}."
        )
    return shuffle_into_folds(table.cluster, folds, rng)
