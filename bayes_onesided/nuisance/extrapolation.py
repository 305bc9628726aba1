"""The regression that gives everybody's mean outcome, and extrapolates it beyond a rule's edge.

    link(mean) = Σ curve(index) + adjustments + Σ beyond·(s₀·ε₀ + s₁·d·ε₁)

A lender's rule ranks risk, so each rule's index carries the trend: a line with a wide prior, and a
gentle curve that straightens beyond the edge. The outcome's other terms only adjust it. They are
shrunk hard, and beyond an edge they stay within the range that loans had. The last sum is the doubt
about a row that lies d beyond the edge, in SDs of the index among the loans. Its ε have standard
normal priors and are coefficients like any other, so the doubt fades as test loans inform them.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import LONG_BLOCK, Bools, Floats, Stack, blocks, linear_predictor
from bayes_onesided.regression.links import Link, WeightedTerms
from bayes_onesided.regression.scales import typical_scales
from bayes_onesided.specification.likelihood import Features, Rows
from bayes_onesided.specification.spec import Specification
from bayes_onesided.specification.targets import subsample_rows
from bayes_onesided.specification.zones import Zone, varies_among

ALMOST_NEVER = 0.02  # Below this past chance of a seen outcome, a row counts as extrapolated.
_MIN_UNLIKELY_ROWS = 20  # Fewer judged rows with almost no chance are not worth a regression.
_KNOT_QUANTILES = (0.2, 0.4, 0.6, 0.8)  # of an index among the loans
_HINGE_SD = 0.15  # the prior SD of the change of slope at a knot, per SD among the loans
_MIN_SPREAD = 1 / 3  # An index on which a few loans differ does not make every distance huge.
_ADJUSTMENT_SCALE = 0.15  # the scale of the half-normal prior on another term's size
_RANGE_QUANTILES = (0.01, 0.99)  # of a term among the loans
_MIN_UNEXPLAINED = 0.5  # of a number's variance, for its terms to be held to that range
_MAX_QUANTILE_ROWS = 20_000
_EDGE_DOUBT = 0.5  # s₀/s₁
_KNOCK_OUT_DISTANCE = 4.0
# One unit of log odds is about this many SDs of the logistic variable behind them.
_SDS_PER_LOG_ODDS = np.sqrt(3) / np.pi
_NO_EFFECT = 1e-5  # the prior SD of a term that is left out


class Index(NamedTuple):
    """A rule's index, as `weights` on the covariates' terms, with its `edge` and `unit`.

    Its curve has a hinge at each of the `knots`. `slopes` are those of the hinges' least squares
    lines among the loans.
    """

    weights: Floats
    edge: float
    unit: float
    knots: Floats
    slopes: Floats

    @classmethod
    def of(cls, weights: Floats, zone: Zone, loan_covariates: Floats) -> "Index":
        index = weights @ loan_covariates
        knots = np.unique(np.quantile(index, _KNOT_QUANTILES, method="nearest"))
        knots, centred = knots[(index.min() < knots) & (knots < index.max())], index - index.mean()
        hinges = np.maximum(index - knots[:, None], 0)
        return cls(
            weights, zone.edge, _unit(zone), knots, hinges @ centred / (centred @ centred + 1e-12)
        )

    @property
    def line(self) -> int | None:
        """The position of the term that the index is, unless it combines several."""
        used = np.flatnonzero(self.weights)
        return int(used[0]) if len(used) == 1 else None

    def terms(self, covariates: Floats) -> list[Floats]:
        """Return the index, unless it is among the covariates already, and its hinges.

            hinge = max(index − knot, 0) − slope·(d − 1 + exp(−d))

        at a distance d beyond the edge. So the curve leaves the edge with its local slope, which
        gives way to its mean slope among the loans over about one SD of the table's index.
        """
        index = self.weights @ covariates
        distance = np.maximum(self.edge - index, 0)
        hinges = np.maximum(index - self.knots[:, None], 0)
        hinges -= np.outer(self.slopes, distance + np.expm1(-distance))
        return [*[index] * (self.line is None), *hinges / self.unit]


class Judgement(NamedTuple):
    """Where a judgement almost never approves.

    `coef` give its log odds. `zone` is the linear rule that comes nearest to it, if there is one,
    with its edge where as many rows lie beyond as have almost no chance.
    """

    coef: Floats
    zone: Zone | None

    @classmethod
    def of(cls, spec: Specification, rows: Rows, coef: Floats) -> "Judgement | None":
        judged = rows.in_approval_regression > 0
        unlikely = cls(coef, None).chance(rows)[judged] < ALMOST_NEVER
        if unlikely.sum() < _MIN_UNLIKELY_ROWS:
            return None
        approved = rows.approved > 0
        for zone in spec.zone_finder.combination(judged & ~approved, judged & approved):
            edge = np.quantile(zone.index_of(rows.covariates)[judged], unlikely.mean())
            return cls(coef, zone._replace(edge=float(edge)))
        return cls(coef, None)

    def chance(self, rows: Features) -> Floats:
        return expit(linear_predictor(self.coef, (rows.approval, rows.shadow)))

    def distance(self, rows: Features) -> Floats:
        """Return how far rows lie beyond the edge. It is above 0 for all with almost no chance."""
        gap = _beyond(self.zone, rows) if self.zone else 0.0
        return np.maximum(gap, 1e-9) * (self.chance(rows) < ALMOST_NEVER)


@dataclass(frozen=True, eq=False)
class Trend:
    """The terms of the regression, for any rows.

    `zones` are those of the rules that reject. There is a `judgement` if many judged rows had
    almost no chance, and they then form one more zone. `limits` are the least and the greatest
    value of each of the outcome's terms beyond an edge, as (2, term, 1). `loan_variation` is 0 for
    a term that did not vary among the loans, 2 for an indicator, and otherwise 1.
    """

    zones: list[Zone]
    judgement: Judgement | None
    indices: list[Index]
    limits: Floats
    loan_variation: Floats

    @classmethod
    def of(
        cls, spec: Specification, rows: Rows, approval: Floats, loan_weight: Floats, stated: Bools
    ) -> "Trend":
        """Lay out the terms, given the mode of the `approval` regression.

        `loan_weight` is the number of applicants for whom each seen row stands. The terms with a
        `stated` prior are left to it.
        """
        zones, judgement = spec.declined_zones, Judgement.of(spec, rows, approval)
        ranking = [zone for zone in zones if not zone.knock_out]
        ranking += [judgement.zone] if judgement and judgement.zone else []
        if not (zones or judgement or not rows.judged.all()):
            return cls([], None, [], np.empty((2, 0, 1)), np.empty(0))
        loans = subsample_rows(np.flatnonzero(loan_weight), _MAX_QUANTILE_ROWS)
        terms = np.vstack([matrix[:, loans] for matrix in rows.outcome_terms])
        covariates, indices = terms[: len(rows.covariates)], list[Index]()
        for zone in ranking:
            if (weights := zone.weights * ~stated[: len(covariates)]).any():
                indices.append(Index.of(weights, zone, covariates))
        weight: Any = loan_weight[loans]
        limits = np.quantile(terms, _RANGE_QUANTILES, axis=1, weights=weight, method="inverted_cdf")
        indicator = ((terms == terms.min(1)[:, None]) | (terms == terms.max(1)[:, None])).all(
            axis=1
        )
        unlimited = indicator | stated
        unlimited[[index.line for index in indices if index.line is not None]] = True
        limits[:, unlimited] = [[-np.inf], [np.inf]]
        varied = np.concatenate([varies_among(m, loan_weight > 0) for m in rows.outcome_terms])
        return cls(zones, judgement, indices, limits[..., None], varied * (1.0 + indicator))

    def suited_to(self, link: Link) -> "Trend":
        """Lift the limits if the terms explain most of a number, and so do more than adjust."""
        if link.kind != "identity" or link.dispersion >= _MIN_UNEXPLAINED:
            return self
        return replace(self, limits=np.full_like(self.limits, np.inf) * [[[-1]], [[1]]])

    def share(self, rows: Features) -> Floats:
        """Return how far a judged reject's mean is the trend's: 0 at a chance of 2%, and 1 at 0."""
        if self.judgement is None:
            return np.zeros(len(rows))
        return np.maximum(1 - self.judgement.chance(rows) / ALMOST_NEVER, 0)

    def fitted_terms(self, rows: Rows) -> Stack:
        return self.terms(rows, rows.automatic_approval > 0)

    def weighted_terms(self, rows: Rows, weight: Floats) -> list[WeightedTerms]:
        """Return `fitted_terms` in two parts, so that no copy is made of a long table's design.

        The second has the few rows with weight that lie beyond an edge, where terms are clipped.
        """
        beyond, further = [], []
        for part in (rows[block] for block in blocks(len(rows), LONG_BLOCK)):
            distances = self._distances(part) * (part.automatic_approval == 0)
            beyond.append(distances.any(axis=0))
            further.append(self._further_terms(part, distances).astype(rows.covariates.dtype))
        clipped = np.flatnonzero(weight * (outside := np.concatenate(beyond)))
        inside = WeightedTerms(
            slice(None), [*rows.outcome_terms, np.hstack(further)], weight * ~outside
        )
        if not len(clipped):
            return [inside]
        return [inside, WeightedTerms(clipped, self.fitted_terms(rows[clipped]), weight[clipped])]

    def terms(self, rows: Features, automatic_approval: Any) -> Stack:
        """Return the outcome's terms, then each index's, and then the two of each zone's doubt.

        A row that a rule approved is beyond no edge, even if a zone's rough outline takes it in.
        """
        distances = self._distances(rows) * np.logical_not(automatic_approval)
        outcome_terms: Stack = rows.outcome_terms
        if len(beyond := np.flatnonzero(distances.any(axis=0))):
            outcome_terms = [stacked := np.vstack(outcome_terms)]
            stacked[:, beyond] = stacked[:, beyond].clip(*self.limits)
        return [*outcome_terms, self._further_terms(rows, distances)]

    def _further_terms(self, rows: Features, distances: Floats) -> Floats:
        further = [term for index in self.indices for term in index.terms(rows.covariates)]
        further += [*(_EDGE_DOUBT * (distances > 0)), *distances]
        return np.reshape(further, (len(further), len(rows)))

    def _distances(self, rows: Features) -> Floats:
        """Return how far each row lies beyond each edge, or 0, as (zone, row)."""
        distances = np.zeros((len(self.zones) + bool(self.judgement), len(rows)))
        for distance, zone in zip(distances, self.zones, strict=False):
            gap = _beyond(zone, rows)
            distance[:] = _KNOCK_OUT_DISTANCE * (gap > 0) if zone.knock_out else gap
        if self.judgement:  # In a rule's zone nobody was judged, and the chance means nothing.
            distances[-1] = self.judgement.distance(rows) * ~distances.any(axis=0)
        return distances


def _unit(zone: Zone) -> float:
    """Return the SD of an index among the loans, which is the span that its trend was seen on."""
    return max(zone.spread, _MIN_SPREAD)


def _beyond(zone: Zone, rows: Features) -> Floats:
    return np.maximum(zone.edge - zone.index_of(rows.covariates), 0) / _unit(zone)


def trend_precision(
    spec: Specification, trend: Trend, rows: Rows, link: Link, response: Floats
) -> Floats:
    """Return the prior precision of each coefficient, for a `response` times (1, *targets).

    Each column's line, and each curve, has a scale of its own with a half-normal prior. It gets its
    typical value given the seen loans, with a shift for those that were picked by judgement.
    """
    sd, groups = _prior_sd(spec, trend, link)
    sd, groups = np.append(sd, spec.priors.coefficient_scale), np.append(groups, -1)
    outcome = response[0] + response[1:] @ rows.targets
    parts = trend.weighted_terms(
        rows, rows.weight * rows.in_outcome_regression * (1 - rows.override)
    )
    parts = [part._replace(terms=[*part.terms, rows.judged[None, part.rows]]) for part in parts]
    mode = link.regress(parts, outcome, sd**-2, tolerance=1.0)
    # In units of the prior SDs, with the likelihood taken as quadratic about that mode.
    information, scales = mode.information * sd * sd[:, None], np.ones(groups.max() + 2)
    natural_mean = (information + np.eye(len(sd))) @ (mode.point / sd)
    for _ in range(3):
        covariance = np.linalg.inv(information + np.diag(scales[groups] ** -2))
        scales[:-1] = typical_scales(
            groups, 1.0, scales[:-1], covariance @ natural_mean, covariance
        )
    return (sd * scales[groups])[:-1] ** -2


def _prior_sd(spec: Specification, trend: Trend, link: Link) -> tuple[Floats, Any]:
    """Return each coefficient's prior SD, and the number of the scale that multiplies it, or −1."""
    wide, pieces = spec.priors.coefficient_scale, spec.designs.covariates.pieces
    names = np.array([p.name for p in pieces + spec.designs.shadow.pieces for _ in p.labels])
    groups = np.unique(names, return_inverse=True)[1]
    sd = min(_ADJUSTMENT_SCALE, wide) * trend.loan_variation
    sd[0], groups[0], further = wide, -1, list[float]()
    for index in trend.indices:
        if index.line is not None:  # The hinges take the place of the column's spline.
            sd[names == f"s({names[index.line]})"] = 0.0
            sd[index.line], groups[index.line] = wide, -1
        further += [wide] * (index.line is None) + [_HINGE_SD] * len(index.knots)
    doubt = spec.priors.extrapolation_scale * (_SDS_PER_LOG_ODDS if link.kind == "identity" else 1)
    further += [doubt] * 2 * (len(trend.zones) + bool(trend.judgement))
    return np.maximum(np.r_[sd, further], _NO_EFFECT), np.r_[groups, np.full(len(further), -1)]
