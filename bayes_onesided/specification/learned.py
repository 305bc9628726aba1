"""Learned columns: a step in approval, and out-of-fold guesses of approval and of each shadow.

Additive terms miss steps and interactions, and what they miss passes for selection. With both
kinds of guess among the terms, the error in γ is a product of two small errors.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.checks import Doubt, warn
from bayes_onesided._util.parallel import progress
from bayes_onesided._util.seeds import shuffle_into_folds
from bayes_onesided.data.design import Design
from bayes_onesided.data.design.encoders import Encoder
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.specification.boosting import Guesser, require_regressor, train
from bayes_onesided.specification.screen import lowers_the_loss
from bayes_onesided.specification.targets import Target, approval_target, at_most, shadow_targets
from bayes_onesided.specification.thresholds import Step, find_step

AUTO_FROM = 3000  # rows
FOLDS = 3
_LEAST_UNITS = 10
_MOST_TO_DECIDE, _MOST_TO_LEARN = 16_000, 80_000  # training rows
_SEED = 7_919
_SAME = 0.01  # the root mean square gap, in a column's SDs, that rounding could explain


class Boost(NamedTuple):
    """The user's `boost=`. A saved fit keeps the name of their `own` regressor, but no code."""

    setting: str | bool = False
    own: str = ""
    regressor: Any = None

    @classmethod
    def of(cls, given: Any) -> "Boost":
        if isinstance(given, bool | np.bool_):
            return cls(bool(given))
        if isinstance(given, str) and given == "auto":
            return cls(given)
        require_regressor(given)
        from sklearn.base import clone

        return cls(True, type(given).__name__, clone(given))

    def learner(self) -> Any:
        """Return the user's regressor, or None for the default trees."""
        if self.own and self.regressor is None:
            raise DataError(
                f"The fit's learned columns came from your own {self.own}, and files hold no code. "
                "New rows and other covariates need it again, with the same settings: "
                f"bo.load(path, boost={self.own}(...))."
            )
        return self.regressor


@dataclass(frozen=True, eq=False)
class Source:
    """What columns are learned from: a table, its covariates' terms, and the shadows."""

    table: Table
    design: Design
    shadows: Sequence[Encoder]

    def targets(self) -> list[Target]:
        found = approval_target(self.table), *shadow_targets(self.table, self.shadows)
        return [target for target in found if target.varies()]


@dataclass(frozen=True, eq=False)
class Learned:
    """The learned columns of a table, as (column, row), and the `reason` for them or for none.

    `values` are the guesses less their `centres`, over their `units`. A loaded fit has `stored`
    arrays, though a file of format 2, or of the user's own regressor, has no trees among them.
    """

    boost: Boost = field(default_factory=Boost)
    reason: str = ""
    source: Source | None = None
    names: tuple[str, ...] = ()
    centres: tuple[float, ...] = ()
    units: tuple[float, ...] = ()
    values: Floats | None = None
    stored: Mapping[str, Any] | None = None

    @property
    def boosted(self) -> bool:
        return any(name.startswith("learned(") for name in self.names)

    def of_new(self, frame: pd.DataFrame) -> Floats | None:
        """Return the columns for new rows, if there are any columns."""
        if self.source is None:
            return None
        matrix = self._matrix(frame)
        boosted = [guesser.guess(matrix, np.arange(len(frame)))[1] for guesser in self._guessers]
        guesses = np.vstack([matrix[self.source.design.width :], *boosted])
        return (guesses - np.array(self.centres)[:, None]) / np.array(self.units)[:, None]

    def with_regressor(self, given: Any) -> "Learned":
        """Take back the regressor that a saved fit could not hold."""
        boost = Boost.of(given)
        if not boost.own or boost.own != self.boost.own:
            remedy = f"Pass its {self.boost.own}." if self.boost.own else "Leave boost= out."
            raise DataError(f"This fit did not learn its columns with boost={given!r}. {remedy}")
        found = replace(self, boost=boost)
        if (gap := found._gap()) > _SAME:
            raise DataError(
                f"boost={given!r} does not reproduce the fit's learned columns: it is off by "
                f"{gap:.2g} of their standard deviation. Pass it with the settings, and under the "
                "library versions, that the fit was made with, or fit again."
            )
        return found

    def arrays(self) -> dict[str, Any]:
        """Return what gives the columns for new rows, except for the user's own regressor."""
        found = {"step": np.array(self._step)} if self._step else {}
        for i, guesser in enumerate(() if self.boost.own else self._guessers):
            parts = {"coef": guesser.coef, "features": guesser.features, "trees": guesser.learner}
            found |= {f"{name}{i}": part for name, part in parts.items() if part is not None}
        return found

    @cached_property
    def _step(self) -> Step | None:
        if self.source is None or self.values is None or not self.names[0].startswith("step("):
            return None
        if self.stored:
            return Step(int(self.stored["step"][0]), self.stored["step"][1])
        design, table = self.source.design, self.source.table
        line = design.labels.index(self.names[0].removeprefix("step(")[:-1])
        return Step.between(design.matrix(table.frame, table.reader), line, self.values[0] > 0)

    def _matrix(self, frame: pd.DataFrame) -> Floats:
        assert self.source is not None
        matrix = self.source.design.matrix(frame, self.source.table.reader)
        return self._step.added_to(matrix) if self._step else matrix

    @cached_property
    def _guessers(self) -> list[Guesser]:
        """The guessers for new rows, which learn from every fold."""
        if self.source is None or not self.boosted:
            return []
        targets, held = self.source.targets(), self.stored
        if held and not self.boost.own:
            return [
                Guesser(held[f"coef{i}"], held[f"features{i}"], held.get(f"trees{i}"), t.binary)
                for i, t in enumerate(targets)
            ]
        if held is not None and not self.boost.own and (gap := self._gap()) > _SAME:
            message = (
                "The file is too old to hold its trees, and this scikit-learn grows others: the "
                f"learned columns are off by {gap:.2g} of their standard deviation. Predictions "
                "for new rows will differ from the saved fit's. Load it under the scikit-learn "
                "that made it, and save it again."
            )
            warn([Doubt(message)])
        matrix, regressor = self._matrix(self.source.table.frame), self.boost.learner()
        rows = (at_most(np.flatnonzero(target.weight), _MOST_TO_LEARN) for target in targets)
        pairs = zip(targets, rows, strict=True)
        return [train(self.source.design, matrix, *pair, regressor) for pair in pairs]

    def _gap(self) -> float:
        """Learn the first fold's guesses again, and return how far they lie from the `values`."""
        if self.source is None or self.values is None or not self.boosted:
            return 0.0
        design, table, gaps = self.source.design, self.source.table, []
        matrix, fold = self._matrix(table.frame), _folds(table)[1]
        held = at_most(np.flatnonzero(fold == 0), _MOST_TO_DECIDE)
        for i, target in enumerate(self.source.targets(), bool(self._step)):
            rows = at_most(np.flatnonzero((fold != 0) & (target.weight > 0)), _MOST_TO_LEARN)
            guess = train(design, matrix, target, rows, self.boost.learner()).guess(matrix, held)[1]
            gaps.append((guess - self.centres[i]) / self.units[i] - self.values[i, held])
        return float(np.sqrt(np.square(gaps).mean(axis=1).max()))


def ruled_out(table: Table, boost: Boost, has_formula: bool) -> str:
    """Return why there will be no learned columns, if that is clear before any is learned."""
    if not boost.setting:
        return "boost=False"
    if not table.roles.covariates:
        return _unmet(boost, "there are no covariates to learn from")
    if not (table.roles.shadow or approval_target(table).varies()):
        return _unmet(boost, "there are no judged decisions and no shadow to guess")
    if boost.setting == "auto" and has_formula:
        return "a formula was given"
    if boost.setting == "auto" and len(table) < AUTO_FROM:
        return f"the table has fewer than {AUTO_FROM:,} rows"
    return ""


def learn(source: Source, matrix: Floats, boost: Boost, why_not: str) -> Learned:
    """Find any step, and learn the guesses unless there is a reason `why_not`, or no use for them.

    `matrix` is the source's.
    """
    unit, fold = _folds(source.table)
    if unit.max() + 1 < _LEAST_UNITS and not why_not:
        why_not = _unmet(boost, f"the table has fewer than {_LEAST_UNITS} rows")
    design, targets = source.design, [] if why_not else source.targets()
    regressor = None if why_not else boost.learner()
    step = find_step(design, matrix, approval_target(source.table))
    matrix, stepped = (step.added_to(matrix), [design.labels[step.line]]) if step else (matrix, [])
    trained: dict[tuple[int, int, int], Guesser] = {}  # Those that decide may serve again.

    def guessed(target: Target, k: int, held: Ints, most: int) -> Floats:
        rows = at_most(np.flatnonzero((fold != k) & (target.weight > 0)), most)
        if (key := (id(target), k, len(rows))) not in trained:
            trained[key] = train(design, matrix, target, rows, regressor)
        return trained[key].guess(matrix, held)

    def trials(target: Target) -> Iterator[tuple[Ints, Floats]]:
        for k in range(FOLDS):
            held = at_most(np.flatnonzero((fold == k) & (target.weight > 0)), _MOST_TO_DECIDE)
            yield held, guessed(target, k, held, _MOST_TO_DECIDE)

    reason = f"boost={boost.own or True}"
    if boost.setting == "auto" or why_not:
        if better := next((t for t in targets if lowers_the_loss(trials(t), t, unit)), None):
            reason = f"learned({better.name}) predicts better out of fold than the additive terms"
        elif step:
            reason, targets = f"the odds of approval jump at one value of {stepped[0]}", []
        else:
            no_better = "they predict no better out of fold than the additive terms"
            return Learned(boost, why_not or no_better)
    guesses = np.empty((len(targets), len(fold)))
    with progress(len(targets) * FOLDS, "Learning columns") as bar:
        for guess, target in zip(guesses, targets, strict=True):
            for k in range(FOLDS):
                held = np.flatnonzero(fold == k)
                guess[held] = guessed(target, k, held, _MOST_TO_LEARN)[1]
                bar.update()
    guesses = np.vstack([matrix[design.width :], guesses])
    centres, units = guesses.mean(axis=1), guesses.std(axis=1)
    units[units < 1e-8] = 1.0
    return Learned(
        boost,
        reason,
        source,
        (*(f"step({name})" for name in stepped), *(f"learned({t.name})" for t in targets)),
        tuple(centres.tolist()),
        tuple(units.tolist()),
        (guesses - centres[:, None]) / units[:, None],
    )


def _folds(table: Table) -> tuple[Ints, Ints]:
    """Return each row's cluster and fold. The clusters' labels play no part."""
    unit = pd.factorize(table.cluster)[0]
    return unit, shuffle_into_folds(unit, FOLDS, np.random.default_rng(_SEED))


def _unmet(boost: Boost, cause: str) -> str:
    if boost.setting is True:
        raise DataError(f"boost= asks for learned columns, but {cause}. Use boost=False.")
    return cause
