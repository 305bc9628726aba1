"""Distributing a total of defaults over the ages: counted where seen, and by hazards where not."""

import numpy as np
from scipy.sparse import csr_array

from bayes_onesided._util.arrays import Floats, Ints, blocks
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.followup.fitting import Hazards
from bayes_onesided.loans.timing import systematic_sample

# The loans that are sampled, in all groups together, for the timing and for its spread.
_CENTRE_LOANS, _SPREAD_LOANS, _MIN_LOANS = 20_000, 200, 20
_MAX_MISSED_DEFAULTS = 3.0  # Chance seldom hides more than this many.


class DefaultTiming:
    """The ages at which the book's rows default, in each of the fit's draws."""

    def __init__(self, influence: InfluenceFunctions, hazards: Hazards) -> None:
        table, posterior = influence.spec.table, influence.posterior
        assert table.durations is not None
        self.hazards, self.durations, self.seen = hazards, table.durations, table.funnel.seen
        self.loans, self.coef = hazards.design.of_book(influence.spec), posterior.follow_up_draws
        self.bootstrap, self.unit = (
            influence.bootstrap.weights,
            influence.model.rows.resampling_unit,
        )
        self.risk, self.rng = influence.model.rows.law_inputs[0], posterior.rng("curves")

    def cumulative(self, rows: Ints, weight: Floats, total: Floats, groups: int) -> Floats:
        """Return the defaults of the `rows` by each age, as (draw, age), given their `total`.

            curve(t) = S(t) + (total − S(T))·F(t)

        S counts the defaults that were seen, under the draw's bootstrap weights. F is the
        distribution of the ages of those to come. If none are to come, the remainder is only noise,
        and is spread as S is.
        """
        rows, weight = rows[weight > 0], weight[weight > 0]
        periods, unseen = len(self.hazards.defaults_to_come), ~self.seen[rows]
        if not len(rows):
            return np.tile(total[:, None], periods)
        bad = self.durations.defaulted[rows]
        cells = self.durations.age[rows[bad]] - 1, self.unit[rows[bad]]
        by_unit = csr_array((weight[bad], cells), (periods, self.bootstrap.shape[1]))
        seen, counted = (by_unit @ self.bootstrap.T).T.cumsum(axis=1), by_unit.sum(axis=1).cumsum()
        one_loan = float(weight @ weight / weight.sum())
        expected = self._expected(rows, weight, 0 * weight, _CENTRE_LOANS // groups)[0]
        if unseen.any():
            profile = self._to_come(rows[unseen], weight[unseen], groups).cumsum(axis=1)
        else:
            profile = (counted + one_loan * expected.cumsum() / expected.sum())[None]
        curve = seen + (total - seen[:, -1])[:, None] * profile / (profile[:, -1:] + 1e-300)
        followed = np.where(unseen, self.durations.age[rows], periods)
        share_followed = (
            np.bincount(followed, weight, periods + 1)[:0:-1].cumsum()[::-1] / weight.sum()
        )
        curve[:, :-1] += (
            one_loan
            * self._missed(expected * share_followed / one_loan, counted / one_loan)[:, :-1]
        )
        return np.asarray(np.maximum.accumulate(curve, axis=1).clip(0, total[:, None].clip(0)))

    def _to_come(self, rows: Ints, weight: Floats, groups: int) -> Floats:
        """Return expected defaults as (draw, age): a large sample's, spread as a small one's."""
        age = self.durations.exposure[rows]
        centre = self._expected(rows, weight, age, _CENTRE_LOANS // groups)
        draws = self._expected(rows, weight, age, _SPREAD_LOANS // groups, self.coef)
        mean = draws.mean(axis=0)
        return np.asarray(centre * np.divide(draws, mean, out=np.ones_like(draws), where=mean > 0))

    def _expected(
        self, rows: Ints, weight: Floats, age: Floats, count: int, coef: Floats | None = None
    ) -> Floats:
        """Return the defaults that are expected after the rows' `age`, from a sample of them."""
        coef, count = self.hazards.mode[None] if coef is None else coef, max(count, _MIN_LOANS)
        sample, stands_for = np.lexsort((self.risk[rows], age, self.loans.horizon[rows])), weight
        if len(rows) > count:
            sample = sample[systematic_sample(weight[sample], count)]
            stands_for = np.full(len(rows), weight.sum() / count)
        expected = np.zeros((len(coef), len(self.hazards.defaults_to_come)))
        for block in (sample[positions] for positions in self.hazards.blocks(len(sample))):
            loans = self.loans.take(rows[block])
            for draws in blocks(len(coef), max(1, 4000 // len(block))):
                paths = self.hazards.paths(coef[draws], loans, age[block])
                expected[draws] += stands_for[block] @ paths.bad
        return expected

    def _missed(self, expected: Floats, counted: Floats) -> Floats:
        """Return noise for the early ages, where few defaults or none were `counted` so far.

        The bootstrap has no variance there. So the first few that were `expected` vary as a gamma
        process, which fades as the count grows. The result is (draw, age), in loans.
        """
        shape = np.diff(expected.cumsum().clip(max=_MAX_MISSED_DEFAULTS), prepend=0)
        noise = self.rng.gamma(shape, size=(len(self.coef), len(shape))) - shape
        return np.asarray(noise.cumsum(axis=1) / (1 + counted))
