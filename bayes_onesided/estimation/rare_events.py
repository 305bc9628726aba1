"""The allowance for rare events, as noise on each row that was seen.

The bootstrap gives a row the noise (W − 1)·r, where r is its residual. That has no variance where
no default was seen. So the model adds a share τ = ½ of its own variance, and the bootstrap gives
up a share c of its. c is ¼ for a rare event, and rises to τ at even chances, which have no skew:

    noise = √(1 − c)·(W − 1)·r + (G − τ·v),    G ~ Gamma(shape τ·v),    c = ¼ + v

v = M(1 − M) is the model's variance of the row's event. G has the skew of a count of events, and
the event is the rarer level. This module gives δ, that noise less the bootstrap's own. A total
gains Σ e·δ, where e is what one more event in the row would do to it, so totals still add up.

δ is replaced by its residual from a ridge regression on the model's terms. So it fades from a total
in which events are plentiful, and which the bootstrap must move together with γ and the
regressions.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from bayes_onesided._util.arrays import (
    Floats,
    Ints,
    Stack,
    blocks,
    gram,
    linear_predictor,
    sparse_product,
    sum_of_tuples,
    take_rows,
    weighted_sums,
)
from bayes_onesided._util.parallel import thread_map
from bayes_onesided._util.seeds import MAX_UNITS, design_effect
from bayes_onesided.estimation.ledger import Ledger
from bayes_onesided.nuisance.regressions import FittedRows

MODEL_SHARE = 0.5  # τ. With less, a slice that lacks its one or two expected events is too sure.
# c. With this, one event that was seen has the lower 5% bound that Jeffreys' prior gives it, 0.18.
# A larger c leaves a slice with one unlucky default too sure that its rate is high.
LEAST_SHARE_GIVEN_UP = 0.25
_PLENTIFUL_EVENTS = 20.0  # With about this many, the bootstrap alone has its nominal coverage.
_MIN_BUNDLES = 32  # of rows with a like variance
_BLOCK_CELLS = 2**20  # of terms or totals by rows, in one task


class Event(NamedTuple):
    """An event with two levels, among the `seen` rows, which the other arrays run over.

    `effect` is (side, target, row): the change in each part of ψ when the event happens. It has an
    entry for counting only the offers that are taken up (True), and one for counting them all.
    """

    seen: Ints
    residual: Floats
    variance: Floats
    effect: dict[bool, Floats]


@dataclass(frozen=True, eq=False)
class EventNoise:
    """δ of one event, as the sum of three products, so that no array is (draw, row).

        δ = (W − 1)[unit]·`deflation` + `gamma`[bundle]·`scale` − (`fitted` @ x)·w·`scale`²

    `weights` is W as (draw, unit), and `gamma` is G, standardised, as (draw, bundle). `fitted` is
    the ridge regression's coefficients as (draw, term). Its terms x, the weights w and the units
    are those of the book's `rows`, of which no copy is kept.
    """

    event: Event
    weights: Floats
    rows: FittedRows
    deflation: Floats
    gamma: Floats
    bundle: Ints
    scale: Floats
    fitted: Floats

    @classmethod
    def draw(
        cls, event: Event, rows: FittedRows, weights: Floats, rng: np.random.Generator
    ) -> "EventNoise":
        """Draw the noise that goes with the bootstrap's `weights`."""
        seen, residual = event.seen, event.residual
        weight = rows.weight[seen]
        # A running loan's residual is scaled up to stand for its future, and so is its variance.
        dispersion = np.maximum(1.0, weight @ residual**2 / (weight @ event.variance))
        share = LEAST_SHARE_GIVEN_UP + (MODEL_SHARE - LEAST_SHARE_GIVEN_UP) * 4 * event.variance
        # The model knows only the variance within rows, so the rest of a cluster's stays with W.
        share /= design_effect(rows.cluster[seen], weight * residual)
        # The few test loans among a rule's rejects also steer the regression that extrapolates to
        # them. They keep all of W, so that their own estimate and that one move together.
        deflation = (
            (np.sqrt(1 - share) - 1) * np.maximum(rows.approved, rows.judged)[seen] * residual
        )
        gamma, bundle = bundled_gamma(MODEL_SHARE * event.variance, len(weights), rng)
        scale = np.sqrt(MODEL_SHARE * event.variance * dispersion)
        noise = cls(
            event, weights, rows, deflation, gamma, bundle, scale, np.empty((len(gamma), 0))
        )
        return replace(noise, fitted=noise._ridge_coefficients())

    def only(self, draws: slice | Ints) -> "EventNoise":
        return replace(
            self, weights=self.weights[draws], gamma=self.gamma[draws], fitted=self.fitted[draws]
        )

    def by_row(self) -> Floats:
        """Return δ as (draw, seen row)."""
        seen = self.event.seen
        weights = self.weights[:, self.rows.resampling_unit[seen]].astype(float)
        explained = np.hstack(
            [linear_predictor(self.fitted, _terms(self.rows, seen[b])) for b in blocks(len(seen))]
        )
        explained *= self.rows.weight[seen] * self.scale**2
        return (weights - 1) * self.deflation + self.gamma[:, self.bundle] * self.scale - explained

    def summed(self, effects: Callable[[Ints], Floats], members: Ints, totals: int) -> Floats:
        """Return Σ e·δ over some `members` of the seen rows, as (draw, total).

        `effects` gives e for a block of those members, as (member, total).
        """

        def sums(block: Ints) -> tuple[Floats, ...]:
            effect, rows = effects(block), self.event.seen[block]
            loading = self.rows.weight[rows] * self.scale[block] ** 2
            by_term = weighted_sums(_terms(self.rows, rows), effect * loading[:, None])
            return *self._by_unit_and_bundle(effect, block), by_term

        by_unit, by_bundle, by_term = self._added_up(sums, members, totals)
        return self._unexplained(by_unit, by_bundle) - self.fitted @ by_term

    def _ridge_coefficients(self) -> Floats:
        """Regress each draw's noise on the terms, with a prior that is worth a number of events.

        A term's typical event has the squared size Σ v·x⁴ / Σ v·x², which sets its prior.
        """

        def sums(block: Ints) -> tuple[Floats, ...]:
            rows, variance = self.event.seen[block], self.scale[block] ** 2 / MODEL_SHARE
            terms = np.vstack(_terms(self.rows, rows)) * self.rows.weight[rows]
            fourth_powers = np.square(np.square(terms)).dot(variance)
            return *self._by_unit_and_bundle(terms.T, block), gram([terms], variance), fourth_powers

        everyone, width = np.arange(len(self.scale)), sum(map(len, self.rows.outcome_terms))
        by_unit, by_bundle, information, fourth_powers = self._added_up(sums, everyone, width)
        inverse_size = np.sqrt(np.diag(information) / np.maximum(fourth_powers, 1e-300))
        precision = information * np.outer(inverse_size, inverse_size)
        precision += _PLENTIFUL_EVENTS * np.eye(len(precision))
        gradient = self._unexplained(by_unit, by_bundle) * inverse_size
        return np.asarray(np.linalg.solve(precision, gradient.T).T * inverse_size / MODEL_SHARE)

    def _by_unit_and_bundle(self, values: Floats, members: Ints) -> tuple[Floats, Floats]:
        """Add up (member, column) by unit and by bundle, each row with its loading on those."""
        unit = self.rows.resampling_unit[self.event.seen[members]]
        starts = np.arange(len(members) + 1)
        shapes = [(noise.shape[1], len(members)) for noise in (self.weights, self.gamma)]
        values = np.ascontiguousarray(values)
        return (
            csc_array((self.deflation[members], unit, starts), shapes[0]) @ values,
            csc_array((self.scale[members], self.bundle[members], starts), shapes[1]) @ values,
        )

    def _unexplained(self, by_unit: Floats, by_bundle: Floats) -> Floats:
        """Return the sums of δ's first two products, as (draw, column)."""
        products = sparse_product(self.weights, by_unit) + sparse_product(self.gamma, by_bundle)
        return products - by_unit.sum(axis=0)

    @staticmethod
    def _added_up(
        sums: Callable[[Ints], tuple[Floats, ...]], members: Ints, width: int
    ) -> tuple[Floats, ...]:
        tasks = [(members[b],) for b in blocks(len(members), max(1024, _BLOCK_CELLS // width))]
        return sum_of_tuples(thread_map(sums, tasks))


def noise_totals(noise: EventNoise, ledger: Ledger, weight: Floats) -> Floats:
    """Return what an event's noise adds to totals, as (side, draw, group, policy, quantity)."""
    seen, effect = noise.event.seen, noise.event.effect[ledger.loans]
    sloped = np.flatnonzero(ledger.amounts[:, 1:].any(axis=(1, 2)))  # A count has no slope.
    shape = 2, len(ledger.decisions), len(sloped)

    def effects(members: Ints) -> Floats:
        part = ledger.on(seen[members])
        slopes = part.amounts[sloped, 1:] * weight[seen[members]]
        by_side = np.einsum("qtr,str->sqr", slopes, effect[..., members])
        by_policy = part.decisions.swapaxes(0, 1)[:, :, None] * by_side[:, None]
        return by_policy.reshape(-1, len(members)).T

    totals = np.zeros((2, len(noise.weights), ledger.groups, shape[1], len(ledger.amounts)))
    group = ledger.group[seen]
    by_group = np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])
    for label, members in enumerate(by_group):
        if len(members) and len(sloped):
            summed = noise.summed(effects, members, math.prod(shape))
            totals[:, :, label][..., sloped] = summed.reshape(-1, *shape).swapaxes(0, 1)
    return totals


def noise_by_row(noises: Sequence[EventNoise], slopes: Floats, loans: bool) -> Floats | float:
    """Return what the noise adds to W·Σ a·ψ as (side, draw, row), for slopes as (target, row)."""
    added: Floats | float = 0.0
    for noise in noises:
        seen, by_row = noise.event.seen, np.zeros((2, len(noise.weights), slopes.shape[-1]))
        effect = (slopes[..., seen] * noise.event.effect[loans]).sum(axis=1)
        by_row[..., seen] = noise.by_row() * effect[:, None]
        added = added + by_row
    return added


def bundled_gamma(shape: Floats, draws: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
    """Return standardised gamma variables as (draw, bundle), and each row's bundle.

    On a long table, random rows of a like `shape` share a variable. Their common part is shrunk by
    the root of the bundles' size, so that any sum over rows has, in expectation, the variance of
    independent ones. A thin slice has few rows in one bundle, and so keeps its skew.
    """
    half_octave = np.unique(np.floor(2 * np.log2(shape.clip(1e-6))), return_inverse=True)[1]
    bundle, columns = np.empty(len(shape), dtype=int), list[Floats]()
    for members in map(np.flatnonzero, (half_octave == k for k in range(half_octave.max() + 1))):
        count = min(len(members), max(_MIN_BUNDLES, MAX_UNITS * len(members) // len(shape)))
        place = rng.permutation(len(members)) % count
        bundle[members] = sum(column.shape[1] for column in columns) + place
        size = np.bincount(place)
        mean_shape = np.bincount(place, shape[members]) / size
        gamma = rng.standard_gamma(mean_shape, (draws, count))
        gamma = (gamma - gamma.mean(axis=0)) / np.sqrt(mean_shape)
        shrinkage = 1 - np.sqrt(len(members) / (size @ size))
        columns.append(gamma - np.outer(gamma @ size, shrinkage * size / (size @ size)))
    return np.hstack(columns), bundle


def _terms(book: FittedRows, rows: Ints) -> Stack:
    """Return the directions in which some rows' outcomes move γ and the regressions."""
    judged = book.judged[rows]
    cell = (1 - book.approved[rows]) / np.maximum(book.cell_chance[rows], 1e-9)
    further = np.stack([1 - judged, cell, cell * judged])
    return [*(take_rows(terms, rows) for terms in book.outcome_terms), further]
