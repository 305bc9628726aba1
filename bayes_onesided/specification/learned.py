"""Learned columns: a step in approval, and out-of-fold predictions of approval and each shadow.

Additive terms miss steps and interactions, and what they miss passes for selection. With both
kinds of prediction among the terms, the error in γ is a product of two small errors, as in double
machine learning (Chernozhukov et al., 2018).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.checks import Doubt, warn
from bayes_onesided._util.parallel import progress_bar
from bayes_onesided._util.seeds import shuffle_into_folds
from bayes_onesided.data.design import Design
from bayes_onesided.data.design.encoders import Encoder
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.specification.boosting import BoostedModel, require_regressor, train
from bayes_onesided.specification.screen import boosting_lowers_loss
from bayes_onesided.specification.targets import (
    Target,
    approval_target,
    shadow_targets,
    subsample_rows,
)
from bayes_onesided.specification.thresholds import ApprovalStep, find_step

# With boost="auto", boosted columns are tried only on tables of at least this many rows.
MIN_ROWS_FOR_AUTO = 3000
# The number of folds for cross-fitting.
FOLDS = 3
# The fewest clusters, or rows if there are no clusters, that are split into folds.
_MIN_CLUSTERS = 10
# To save time, the trial of whether boosting helps uses at most the first number of rows, and the
# final models are trained on at most the second.
_MAX_TRIAL_ROWS = 16_000
_MAX_TRAINING_ROWS = 80_000
# The folds are fixed, so that the same table always gives the same columns.
_FOLD_SEED = 7_919
# The root mean square difference, in a column's SDs, that rounding could explain.
_REPRODUCTION_TOLERANCE = 0.01


class Boost(NamedTuple):
    """The user's `boost=`.

    `setting` is "auto", True or False. If the user gave a `regressor`, `regressor_name` is the name
    of its class. A saved fit keeps that name, but not the regressor.
    """

    setting: str | bool = False
    regressor_name: str = ""
    regressor: Any = None

    @classmethod
    def of(cls, argument: Any) -> "Boost":
        if isinstance(argument, bool | np.bool_):
            return cls(bool(argument))
        if isinstance(argument, str) and argument == "auto":
            return cls(argument)
        require_regressor(argument)
        from sklearn.base import clone

        return cls(True, type(argument).__name__, clone(argument))

    def learner(self) -> Any:
        """Return the user's regressor, or None for the default trees."""
        if self.regressor_name and self.regressor is None:
            raise DataError(
                f"The fit's learned columns came from your own {self.regressor_name}, and files "
                "hold no code. New rows and other covariates need it again, with the same "
                f"settings: bo.load(path, boost={self.regressor_name}(...))."
            )
        return self.regressor


@dataclass(frozen=True, eq=False)
class LearningInputs:
    """What columns are learned from: a table, its covariates' design, and its shadows' encoders."""

    table: Table
    design: Design
    shadows: Sequence[Encoder]

    def targets(self) -> list[Target]:
        """Return what is to be predicted: approval and the shadows, unless they are constant."""
        candidates = approval_target(self.table), *shadow_targets(self.table, self.shadows)
        return [target for target in candidates if target.varies()]


@dataclass(frozen=True, eq=False)
class LearnedColumns:
    """The learned columns of a table, of which there may be none.

    Attributes
    ----------
    reason
        Why there are learned columns, or why there are none, in words.
    source
        What they were learned from, or None if there are none.
    names
        The columns' names. A step, if there is one, comes first.
    centres, units, values
        `values` are (prediction − centre) / unit on the fitted table, as (column, row).
    stored
        For a loaded fit, what `arrays` returned when it was saved. It has no trees if the file is
        of format 2, or if the user's regressor made the columns.
    """

    boost: Boost = field(default_factory=Boost)
    reason: str = ""
    source: LearningInputs | None = None
    names: tuple[str, ...] = ()
    centres: tuple[float, ...] = ()
    units: tuple[float, ...] = ()
    values: Floats | None = None
    stored: Mapping[str, Any] | None = None

    @property
    def boosted(self) -> bool:
        """Whether any column is a boosted prediction, as opposed to a step."""
        return any(name.startswith("learned(") for name in self.names)

    def for_new_rows(self, frame: pd.DataFrame) -> Floats | None:
        """Return the columns for new rows, as (column, row), or None if there are no columns."""
        if self.source is None:
            return None
        matrix = self._matrix(frame)
        boosted = [
            model.predict(matrix, np.arange(len(frame)))[1] for model in self._boosted_models
        ]
        predictions = np.vstack([matrix[self.source.design.width :], *boosted])
        return (predictions - np.array(self.centres)[:, None]) / np.array(self.units)[:, None]

    def with_regressor(self, regressor: Any) -> "LearnedColumns":
        """Restore the regressor that a saved fit could not hold, if it reproduces the columns."""
        boost = Boost.of(regressor)
        if not boost.regressor_name or boost.regressor_name != self.boost.regressor_name:
            remedy = (
                f"Pass its {self.boost.regressor_name}."
                if self.boost.regressor_name
                else "Leave boost= out."
            )
            raise DataError(
                f"This fit did not learn its columns with boost={regressor!r}. {remedy}"
            )
        restored = replace(self, boost=boost)
        if (gap := restored._reproduction_error()) > _REPRODUCTION_TOLERANCE:
            raise DataError(
                f"boost={regressor!r} does not reproduce the fit's learned columns: it is off by "
                f"{gap:.2g} of their standard deviation. Pass it with the settings, and under the "
                "library versions, that the fit was made with, or fit again."
            )
        return restored

    def arrays(self) -> dict[str, Any]:
        """Return the arrays that a file needs to give the columns for new rows.

        The keys are part of the file format. The user's regressor is left out.
        """
        arrays = {"step": np.array(self._step)} if self._step else {}
        for i, model in enumerate(() if self.boost.regressor_name else self._boosted_models):
            model_arrays = {"coef": model.coef, "features": model.features, "trees": model.learner}
            arrays |= {
                f"{name}{i}": array for name, array in model_arrays.items() if array is not None
            }
        return arrays

    @cached_property
    def _step(self) -> ApprovalStep | None:
        if self.source is None or self.values is None or not self.names[0].startswith("step("):
            return None
        if self.stored:
            return ApprovalStep(int(self.stored["step"][0]), self.stored["step"][1])
        design, table = self.source.design, self.source.table
        line = design.labels.index(self.names[0].removeprefix("step(")[:-1])
        return ApprovalStep.between(
            design.matrix(table.frame, table.reader), line, self.values[0] > 0
        )

    def _matrix(self, frame: pd.DataFrame) -> Floats:
        assert self.source is not None
        matrix = self.source.design.matrix(frame, self.source.table.reader)
        return self._step.added_to(matrix) if self._step else matrix

    @cached_property
    def _boosted_models(self) -> list[BoostedModel]:
        """The models that predict for new rows, which are trained on every fold."""
        if self.source is None or not self.boosted:
            return []
        targets, stored = self.source.targets(), self.stored
        if stored and not self.boost.regressor_name:
            return [
                BoostedModel(
                    stored[f"coef{i}"], stored[f"features{i}"], stored.get(f"trees{i}"), t.binary
                )
                for i, t in enumerate(targets)
            ]
        if (
            stored is not None
            and not self.boost.regressor_name
            and (gap := self._reproduction_error()) > _REPRODUCTION_TOLERANCE
        ):
            message = (
                "The file is too old to hold its trees, and this scikit-learn grows others: the "
                f"learned columns are off by {gap:.2g} of their standard deviation. Predictions "
                "for new rows will differ from the saved fit's. Load it under the scikit-learn "
                "that made it, and save it again."
            )
            warn([Doubt(message)])
        matrix, regressor = self._matrix(self.source.table.frame), self.boost.learner()
        rows = (
            subsample_rows(np.flatnonzero(target.weight), _MAX_TRAINING_ROWS) for target in targets
        )
        pairs = zip(targets, rows, strict=True)
        return [train(self.source.design, matrix, *pair, regressor) for pair in pairs]

    def _reproduction_error(self) -> float:
        """Predict the first fold again, and return how far that lies from the `values`.

        The distance is the root mean square difference, in SDs, of the column that differs most.
        """
        if self.source is None or self.values is None or not self.boosted:
            return 0.0
        design, table, gaps = self.source.design, self.source.table, []
        matrix, fold = self._matrix(table.frame), _folds(table)[1]
        held_out = subsample_rows(np.flatnonzero(fold == 0), _MAX_TRIAL_ROWS)
        for i, target in enumerate(self.source.targets(), bool(self._step)):
            rows = subsample_rows(
                np.flatnonzero((fold != 0) & (target.weight > 0)), _MAX_TRAINING_ROWS
            )
            prediction = train(design, matrix, target, rows, self.boost.learner()).predict(
                matrix, held_out
            )[1]
            gaps.append((prediction - self.centres[i]) / self.units[i] - self.values[i, held_out])
        return float(np.sqrt(np.square(gaps).mean(axis=1).max()))


def reason_to_skip(table: Table, boost: Boost, has_formula: bool) -> str:
    """Return why there will be no learned columns, if that is clear before any is learned."""
    if not boost.setting:
        return "boost=False"
    if not table.roles.covariates:
        return _skip_or_refuse(boost, "there are no covariates to learn from")
    if not (table.roles.shadow or approval_target(table).varies()):
        return _skip_or_refuse(boost, "there are no judged decisions and no shadow to guess")
    if boost.setting == "auto" and has_formula:
        return "a formula was given"
    if boost.setting == "auto" and len(table) < MIN_ROWS_FOR_AUTO:
        return f"the table has fewer than {MIN_ROWS_FOR_AUTO:,} rows"
    return ""


def learn_columns(
    source: LearningInputs, matrix: Floats, boost: Boost, skip_reason: str
) -> LearnedColumns:
    """Return the learned columns: any step in approval, and the out-of-fold predictions.

    `matrix` is that of the source's design. The predictions are left out if there is a
    `skip_reason` or if, under `boost="auto"`, none beats the additive terms.
    """
    cluster, fold = _folds(source.table)
    if cluster.max() + 1 < _MIN_CLUSTERS and not skip_reason:
        skip_reason = _skip_or_refuse(boost, f"the table has fewer than {_MIN_CLUSTERS} rows")
    design, targets = source.design, [] if skip_reason else source.targets()
    regressor = None if skip_reason else boost.learner()
    step = find_step(design, matrix, approval_target(source.table))
    matrix, step_labels = (
        (step.added_to(matrix), [design.labels[step.line]]) if step else (matrix, [])
    )
    trained: dict[tuple[int, int, int], BoostedModel] = {}  # A trial's model may serve again.

    def predict_fold(target: Target, k: int, held_out: Ints, max_rows: int) -> Floats:
        rows = subsample_rows(np.flatnonzero((fold != k) & (target.weight > 0)), max_rows)
        if (key := (id(target), k, len(rows))) not in trained:
            trained[key] = train(design, matrix, target, rows, regressor)
        return trained[key].predict(matrix, held_out)

    def trial_folds(target: Target) -> Iterator[tuple[Ints, Floats]]:
        for k in range(FOLDS):
            held_out = subsample_rows(
                np.flatnonzero((fold == k) & (target.weight > 0)), _MAX_TRIAL_ROWS
            )
            yield held_out, predict_fold(target, k, held_out, _MAX_TRIAL_ROWS)

    reason = f"boost={boost.regressor_name or True}"
    if boost.setting == "auto" or skip_reason:
        if better := next(
            (t for t in targets if boosting_lowers_loss(trial_folds(t), t, cluster)), None
        ):
            reason = f"learned({better.name}) predicts better out of fold than the additive terms"
        elif step:
            reason, targets = f"the odds of approval jump at one value of {step_labels[0]}", []
        else:
            no_better = "they predict no better out of fold than the additive terms"
            return LearnedColumns(boost, skip_reason or no_better)
    predictions = np.empty((len(targets), len(fold)))
    with progress_bar(len(targets) * FOLDS, "Learning columns") as bar:
        for prediction, target in zip(predictions, targets, strict=True):
            for k in range(FOLDS):
                held_out = np.flatnonzero(fold == k)
                prediction[held_out] = predict_fold(target, k, held_out, _MAX_TRAINING_ROWS)[1]
                bar.update()
    predictions = np.vstack([matrix[design.width :], predictions])
    centres, units = predictions.mean(axis=1), predictions.std(axis=1)
    units[units < 1e-8] = 1.0
    return LearnedColumns(
        boost,
        reason,
        source,
        (*(f"step({name})" for name in step_labels), *(f"learned({t.name})" for t in targets)),
        tuple(centres.tolist()),
        tuple(units.tolist()),
        (predictions - centres[:, None]) / units[:, None],
    )


def _folds(table: Table) -> tuple[Ints, Ints]:
    """Return each row's cluster and fold. The clusters' labels play no part."""
    cluster = pd.factorize(table.cluster)[0]
    return cluster, shuffle_into_folds(cluster, FOLDS, np.random.default_rng(_FOLD_SEED))


def _skip_or_refuse(boost: Boost, cause: str) -> str:
    """Return why no columns can be learned, or raise an error if the user asked for them."""
    if boost.setting is True:
        raise DataError(f"boost= asks for learned columns, but {cause}. Use boost=False.")
    return cause
