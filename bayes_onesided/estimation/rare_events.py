"""The allowance for rare events, as noise on each row that was seen.

The bootstrap gives a row the noise (W − 1)·r, where r is its residual. That has no variance where
no default was seen. So the model adds a share τ = ½ of its own variance, and the bootstrap gives
up a share κ of its. κ is ¼ for a rare event, and rises to τ at even chances, which have no skew:

    noise = √(1 − κ)·(W − 1)·r + (G − τ·v),    G ~ Gamma(shape τ·v),    κ = ¼ + v

v = M(1 − M) is the model's variance of the row's event. G has the skew of a count of events, and
the event is the rarer level. This module gives δ, that noise less the bootstrap's own. A total
gains Σ e·δ, where e is what one more event in the row would do to it, so totals still add up.

δ is replaced by its residual from a ridge regression on the model's terms. So it fades from a total
in which events are plentiful, and which the bootstrap must move together with γ and the
regressions.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from bayes_onesided._util.arrays import Floats, Ints, gram, group_sums
from bayes_onesided._util.seeds import MAX_UNITS, design_effect
from bayes_onesided.estimation.ledger import Ledger
from bayes_onesided.nuisance.regressions import FittedRows

MODEL_SHARE = 0.5  # τ. With less, a slice that lacks its one or two expected events is too sure.
# With this cut, one event that was seen has the lower 5% bound that Jeffreys' prior gives it, 0.18.
# A larger cut leaves a slice with one unlucky default too sure that its rate is high.
BOOTSTRAP_CUT = 0.25
_PLENTIFUL_EVENTS = 20.0  # With about this many, the bootstrap alone has its nominal coverage.
_MIN_BUNDLES = 32  # of rows with a like variance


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

        δ = (W − 1)[unit]·`deflation` + `gamma`[bundle]·`scale` − `fitted` @ `terms`

    `weights` is W as (draw, unit), and `gamma` is G, standardised, as (draw, bundle). `fitted` is
    the ridge regression's coefficients as (draw, term), and `terms` are its terms times v.
    """

    event: Event
    weights: Floats
    unit: Ints
    deflation: Floats
    gamma: Floats
    bundle: Ints
    scale: Floats
    fitted: Floats
    terms: Floats

    @classmethod
    def draw(
        cls, event: Event, rows: FittedRows, weights: Floats, rng: np.random.Generator
    ) -> "EventNoise":
        """Draw the noise that goes with the bootstrap's `weights`."""
        rows = rows[event.seen]
        unit, residual, weight = rows.resampling_unit, event.residual, rows.weight
        # A running loan's residual is scaled up to stand for its future, and so is its variance.
        dispersion = np.maximum(1.0, weight @ residual**2 / (weight @ event.variance))
        variance = event.variance * dispersion
        cut = BOOTSTRAP_CUT + (MODEL_SHARE - BOOTSTRAP_CUT) * 4 * event.variance
        # The model knows only the variance within rows, so the rest of a cluster's stays with W.
        share = cut / design_effect(rows.cluster, weight * residual)
        # The few test loans among a rule's rejects also steer the regression that extrapolates to
        # them. They keep all of W, so that their own estimate and that one move together.
        deflation = (np.sqrt(1 - share) - 1) * np.maximum(rows.approved, rows.judged) * residual
        gamma, bundle = bundled_gamma(MODEL_SHARE * event.variance, len(weights), rng)
        scale = np.sqrt(MODEL_SHARE * variance)

        terms = _terms_in_events(rows, variance)
        by_unit = group_sums([terms], deflation, unit, weights.shape[1])
        gradient = weights @ by_unit - by_unit.sum(axis=0)
        gradient += gamma @ group_sums([terms], scale, bundle, gamma.shape[1])
        precision = gram([terms], variance) + _PLENTIFUL_EVENTS * np.eye(len(terms))
        fitted = np.linalg.solve(precision, gradient.T).T
        terms *= variance
        return cls(event, weights, unit, deflation, gamma, bundle, scale, fitted, terms)

    def only(self, draws: slice | Ints) -> "EventNoise":
        return replace(
            self, weights=self.weights[draws], gamma=self.gamma[draws], fitted=self.fitted[draws]
        )

    def by_row(self) -> Floats:
        """Return δ as (draw, seen row)."""
        bootstrap = (self.weights[:, self.unit].astype(float) - 1) * self.deflation
        return bootstrap + self.gamma[:, self.bundle] * self.scale - self.fitted @ self.terms

    def summed(self, effects: Floats, members: Ints) -> Floats:
        """Return Σ e·δ over some of the seen rows as (draw, total), for e as (total, member)."""
        by_unit = _product(self.weights, self.unit[members], self.deflation[members], effects)
        by_bundle = _product(self.gamma, self.bundle[members], self.scale[members], effects)
        explained = self.fitted @ (self.terms[:, members] @ effects.T)
        return by_unit - effects @ self.deflation[members] + by_bundle - explained


def noise_totals(noises: Sequence[EventNoise], ledger: Ledger, weight: Floats) -> Iterator[Floats]:
    """Yield what each event's noise adds to totals, as (side, draw, group, policy, quantity)."""
    policies, quantities = len(ledger.decisions), len(ledger.amounts)
    for noise in noises:
        seen, effect = noise.event.seen, noise.event.effect[ledger.loans]
        totals = np.zeros((2, len(noise.weights), ledger.groups, policies, quantities))
        order = np.argsort(ledger.group[seen], kind="stable")
        ends = np.bincount(ledger.group[seen], minlength=ledger.groups).cumsum()
        for group, in_group in enumerate(np.split(order, ends[:-1])):
            for members in np.array_split(in_group, 1 + len(in_group) * policies // 2**18):
                rows = seen[members]
                slopes = ledger.amounts[:, 1:, rows] * weight[rows]
                by_side = np.einsum("qtr,str->sqr", slopes, effect[..., members])
                effects = ledger.decisions[..., rows].swapaxes(0, 1)[:, :, None] * by_side[:, None]
                summed = noise.summed(effects.reshape(2 * policies * quantities, -1), members)
                totals[:, :, group] += summed.reshape(-1, 2, policies, quantities).swapaxes(0, 1)
        yield totals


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


def _terms_in_events(rows: FittedRows, variance: Floats) -> Floats:
    """Return the directions in which outcomes move γ and the regressions, as (term, row).

    Each is divided by the size of its typical event, so that Σ v·x² counts its events.
    """
    cell = (1 - rows.approved) / np.maximum(rows.cell_chance, 1e-9)
    terms = np.vstack([*rows.outcome_terms, 1 - rows.judged, cell, cell * rows.judged])
    for term in terms:  # One at a time, so that a long table's terms are not copied.
        term *= rows.weight
        squares = term**2
        term *= np.sqrt(squares @ variance / max(float(squares**2 @ variance), 1e-300))
    return terms


def _product(noise: Floats, column: Ints, loading: Floats, effects: Floats) -> Floats:
    """Return Σ noise[:, column]·loading·effects over the rows, as (draw, total)."""
    present, position = np.unique(column, return_inverse=True)
    starts = np.arange(len(column) + 1)
    sums = csc_array((loading, position, starts), (len(present), len(column))) @ effects.T
    return np.asarray(noise[:, present] @ sums)
