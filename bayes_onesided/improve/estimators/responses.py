"""The rows on which features are searched for, and what those features should predict."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.improve.data.log import Log
from bayes_onesided.improve.data.views import View
from bayes_onesided.improve.estimators.products import Response

# The search reads at most this many rows, and this many responses of a kind, to bound its time.
_MAX_SEARCH_ROWS = 40_000
_MAX_RESPONSES = 4


@dataclass(frozen=True, eq=False)
class SearchRows:
    """The rows of several steps, end to end. `kept` lists those that remain after thinning."""

    log: Log
    steps: tuple[int, ...]
    kept: Ints

    @classmethod
    def of(cls, log: Log, steps: Iterable[int]) -> "SearchRows":
        steps = tuple(steps)
        n = sum(len(log.steps[t].episode) for t in steps)
        return cls(log, steps, np.sort(np.random.default_rng(0).permutation(n)[:_MAX_SEARCH_ROWS]))

    @property
    def t(self) -> Ints:
        return np.repeat(self.steps, [len(self.log.steps[t].episode) for t in self.steps])[
            self.kept
        ]

    @property
    def counts(self) -> Ints:
        return self.log.counts[self._column("episode")]

    @property
    def fold(self) -> Ints:
        return self.log.fold[self._column("episode")]

    def view(self, views: Mapping[int, View]) -> View:
        return View.stacked([views[t] for t in self.steps])[self.kept]

    def outcomes(self) -> list[Response]:
        """Return the returns, in all rows and under each common action, standardised by step.

        Over several steps the rewards come first, since they are less noisy.
        """
        action, counts = self._column("action"), self.counts.astype(float)
        responses = []
        for name in ("reward", "returns")[len(self.log.steps) == 1 :]:
            values = self._standardised(self._column(name))
            responses.append(self._in_every_row(values))
            for common in self._common_actions():
                rows = np.flatnonzero(action == common)
                responses.append(Response(rows, values[rows], counts[rows]))
        return responses

    def actions(self) -> list[Response]:
        """Return whether each common action was taken. Of two actions, one says it all."""
        common = self._common_actions()
        taken = self._column("action") == common[len(common) <= 2 :, None]
        return [self._in_every_row(1.0 * indicator, binary=True) for indicator in taken]

    def columns(self, views: Mapping[int, View]) -> list[Response]:
        """Return the leading columns of another view."""
        leading = self.view(views).numeric()[:, :_MAX_RESPONSES]
        return [self._in_every_row(self._standardised(values)) for values in leading.T]

    def _in_every_row(self, values: Floats, *, binary: bool = False) -> Response:
        return Response(np.arange(len(values)), values, self.counts.astype(float), binary)

    def _column(self, name: str) -> np.ndarray:
        return np.concatenate([getattr(self.log.steps[t], name) for t in self.steps])[self.kept]

    def _common_actions(self) -> Ints:
        totals = np.bincount(self._column("action"), self.counts)
        return np.argsort(-totals, kind="stable")[: min(_MAX_RESPONSES, np.count_nonzero(totals))]

    def _standardised(self, values: Floats) -> Floats:
        step, counts = np.unique(self.t, return_inverse=True)[1], self.counts
        total = np.bincount(step, counts)
        centred = values - (np.bincount(step, counts * values) / total)[step]
        sd = np.sqrt(np.bincount(step, counts * centred**2) / total)
        return centred / np.where(sd > 1e-12 * np.abs(values).max(), sd, np.inf)[step]
