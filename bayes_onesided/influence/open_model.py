"""The open model: the outcome and approval fitted apart, so that neither depends on γ or a leak."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints, Stack, combine, curvature_type
from bayes_onesided._util.parallel import spread
from bayes_onesided._util.seeds import sampling_units
from bayes_onesided.families.jets import Jet
from bayes_onesided.inference import sandwich
from bayes_onesided.inference.derivatives import accumulate, added, row_slopes, shared_blocks
from bayes_onesided.inference.newton import Expansion, Peak, climb_with_scales, factorise
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.inference.scales import typical_scales
from bayes_onesided.influence.regression import CHANCE, Link
from bayes_onesided.specification.likelihood import Likelihood, Rows
from bayes_onesided.specification.spec import Specification

_LEAST_CHANCE = 0.02  # of an approval being seen, which bounds the weight of one that was
LEAST_TO_TELL = 15  # judged approvals, and judged rejections, in a group
_NUDGE = 0.005


@dataclass(frozen=True, eq=False, kw_only=True)
class OpenRows(Rows):
    """The rows, and what the open model says of each.

    `inputs` and `anchors` are each predictor's terms summed, with and without the shadows'.
    `logit` is that of a judged approval. An offer is taken up with chance `booking`, and its
    outcome is then known with chance `maturing`. `unit` is what the row is resampled with.
    """

    inputs: Floats
    anchors: Floats
    logit: Floats
    booking: Floats
    maturing: Floats
    offered: Floats
    unit: Ints

    @property
    def seeing(self) -> Floats:
        """q, the chance that an approval's outcome is seen."""
        return np.maximum(self.booking * self.maturing, _LEAST_CHANCE)

    @property
    def standing(self) -> Floats:
        """What takes the place of A in the balance: a seen approval stands for unseen ones."""
        return self.judged * self.approved * self.seen / self.seeing

    @property
    def turned_down(self) -> Floats:
        """What takes the place of 1 − A."""
        return self.judged * (1 - self.approved)


@dataclass(frozen=True, eq=False, kw_only=True)
class OpenModel:
    """`approval` runs through b's terms and then the shadows'. `booking` is None if all book.

    `links` are those of each target's mean, and `link` that of the outcome as a number, which is
    `outcome_terms` of the targets. They share the `precision` of the outcome's terms.
    `relevance` is ρ, the part of the shadow's fitted effect that is not noise. A model of one
    group's rows is `silent` if they are too few to tell of γ.
    """

    likelihood: Likelihood
    rows: OpenRows
    law: Floats
    approval: Peak
    booking: Peak | None
    links: list[Link]
    link: Link
    outcome_terms: Floats
    precision: Floats
    relevance: float
    centre: float
    clustered: bool
    silent: bool = False

    def of_stratum(self, stratum: int) -> "OpenModel":
        rows = self.rows[np.flatnonzero(self.rows.stratum == stratum)]
        fewest = min((rows.standing > 0).sum(), rows.turned_down.sum())
        return replace(self, rows=rows, silent=bool(fewest < LEAST_TO_TELL))


def fit_open(posterior: Posterior, executor: Executor | None) -> OpenModel:
    """Find the open model's peak, starting from the posterior's mean."""
    spec, draws = posterior.spec, posterior.draws
    rows, likelihood, groups = spec.rows, spec.likelihood, spec.parameters.group
    start, scales = draws.coef.mean(axis=0), np.sqrt(np.mean(draws.scales**2, axis=0))
    unit = sampling_units(rows.cluster, posterior.rng("units"))
    law, covariance, precision = _fit_law(spec, start, scales, unit, executor)
    first = next(
        s
        for s, p in zip(likelihood.predictor_spans, likelihood.predictors, strict=True)
        if p.varies
    )
    width, span = likelihood.widths[0], likelihood.approval_span

    def chance(terms: Stack, event: Floats, among: Floats, point: Floats, groups: Ints) -> Peak:
        expand = CHANCE.expansion(terms, event, rows.weight * among)
        return climb_with_scales(expand, point, groups, scales, spec.priors)

    terms, zeros = (rows.approval, rows.shadow), np.zeros(first.stop - first.start)
    own = slice(span.start, span.start + len(rows.approval))
    point, both = np.r_[start[own], zeros[width:]], np.r_[groups[own], groups[first][width:]]
    approval = chance(terms, rows.approved, rows.judged, point, both)
    offered = (spec.table.approved | spec.table.course.cell).astype(float)
    booking, maturing = (
        chance(rows.outcome_terms, event, among, zeros, groups[first])
        if (event < among).any()
        else None
        for event, among in ((rows.booked, offered), (rows.seen, rows.booked))
    )
    booking_chance, maturing_chance = (
        CHANCE.mean(combine(peak.point, rows.outcome_terms)) if peak else np.ones(len(rows))
        for peak in (booking, maturing)
    )
    rows = replace(rows, chance=_chances(rows))
    known = OpenRows(
        **{field.name: getattr(rows, field.name) for field in fields(rows)},
        offered=offered,
        inputs=_inputs(likelihood, law, rows.outcome_terms),
        anchors=_inputs(likelihood, law, [rows.covariates]),
        logit=combine(approval.point, terms),
        booking=booking_chance,
        maturing=maturing_chance,
        unit=unit,
    )
    links, link = _links(spec, known)
    return OpenModel(
        likelihood=likelihood,
        rows=known,
        law=law,
        approval=approval,
        booking=booking,
        links=links,
        link=link,
        outcome_terms=spec.table.outcome_terms,
        precision=precision[first],
        relevance=_relevance(spec, known, law, covariance),
        centre=float(np.average(rows.encoded[0], weights=rows.seen)),
        clustered=spec.table.roles.cluster is not None,
    )


def _chances(rows: Rows) -> Floats:
    """Give each approval the chance of the test cell that rejects like it had, if it has none."""
    unknown, rejected = np.isnan(rows.chance), rows.approved == 0
    if not unknown.any():
        return rows.chance
    from sklearn.tree import DecisionTreeRegressor

    like = rejected & (rows.judged > 0) if (rejected * rows.judged).any() else rejected
    some = np.flatnonzero(like)[:: 1 + like.sum() // 20_000]
    tree = DecisionTreeRegressor(max_leaf_nodes=16, min_samples_leaf=20, random_state=0)
    tree.fit(np.vstack(rows[some].outcome_terms).T, rows.chance[some])
    guesses = [tree.predict(np.vstack(rows[b].outcome_terms).T) for b in shared_blocks(len(rows))]
    return np.where(unknown, np.concatenate(guesses), rows.chance)


def _inputs(likelihood: Likelihood, coef: Floats, terms: Stack) -> Floats:
    pairs = zip(likelihood.predictors, likelihood.predictor_spans, strict=True)
    ones = np.ones((1, terms[0].shape[1]))
    return np.stack([combine(coef[span], terms if p.varies else [ones]) for p, span in pairs])


def _fit_law(
    spec: Specification, start: Floats, scales: Floats, unit: Ints, executor: Executor | None
) -> tuple[Floats, Floats, Floats]:
    """Return the outcome's coefficients, their covariance, and a prior precision for means.

    Automatic approvals were not picked for their outcome, so they get a shift of their own.
    Regressions of a mean reach far beyond the rows that were seen, so their curves get the
    typical scale. The scale that matches the posterior would let every one of them bend there.
    """
    likelihood, rows = spec.likelihood, spec.rows
    pairs = list(zip(likelihood.predictors, likelihood.predictor_spans, strict=True))
    shifted = bool(rows.judged.any() and (rows.seen > rows.judged).any())
    position = np.concatenate(
        [[*range(s.start, s.stop), *[-1] * (shifted and p.varies)] for p, s in pairs]
    )
    own, pieces = position >= 0, [rows[block] for block in shared_blocks(len(rows))]

    def plain(coef: Floats) -> tuple[float, Floats, Any]:
        tasks = [(curvature_type(len(rows)), likelihood, piece, coef, shifted) for piece in pieces]
        value, gradient, curvature = added(spread(_expand_law, tasks, executor))
        return value, gradient, lambda: curvature

    groups = np.where(own, spec.parameters.group[position], -1)
    expand = _with_stated_priors(plain, spec, position)
    peak = climb_with_scales(expand, own * start[position], groups, scales, spec.priors)
    # A joint peak makes no allowance for degrees of freedom in a lone parameter, such as σ.
    room = np.zeros(len(own))
    for lone in (position == span.start for p, span in pairs if not p.varies):
        here, there = (
            np.log(
                np.diag(factorise(expand(peak.point + step * lone)[2]() + np.diag(peak.precision)))
            ).sum()
            for step in (0.0, _NUDGE)
        )
        room[lone] = (here - there) / _NUDGE
    covariance = peak.solve(np.eye(len(own)))
    scales = np.append(scales, 1.0)
    scales[groups] = peak.precision**-0.5
    precision = (
        typical_scales(groups, spec.priors.smooth_scale, scales, peak.point, covariance)[groups]
        ** -2
    )
    if sandwich.is_needed(spec):
        slopes: Iterator[Floats] = (
            row_slopes(*_law_jets(likelihood, piece, peak.point, shifted)) for piece in pieces
        )
        variance = sandwich.slope_variance(slopes, unit, spec.table.roles.cluster is not None)
        covariance = covariance @ (variance + np.diag(peak.precision)) @ covariance
    return (peak.point + peak.solve(room))[own], covariance[np.ix_(own, own)], precision[own]


def _with_stated_priors(expand: Expansion, spec: Specification, position: Ints) -> Expansion:
    """Add the terms that turn the usual prior of some coefficients into the user's own."""
    mean, sd = (np.append(part, np.nan)[position] for part in spec.parameters.stated)
    extra = np.nan_to_num(sd**-2.0 - spec.priors.coefficient_scale**-2.0)
    pull = np.nan_to_num(mean / sd**2)

    def expanded(coef: Floats) -> tuple[float, Floats, Any]:
        value, gradient, bend = expand(coef)
        value += float(coef @ (pull - extra * coef / 2))
        return value, gradient + pull - extra * coef, lambda: bend() + np.diag(extra)

    return expanded


def _expand_law(kind: type, *arguments: Any) -> tuple[float, Floats, Floats]:
    return accumulate(*_law_jets(*arguments), kind)


@np.errstate(all="ignore")
def _law_jets(likelihood: Likelihood, rows: Rows, coef: Floats, shifted: bool) -> tuple[Jet, Stack]:
    terms = np.vstack([*rows.outcome_terms, *[1 - rows.judged] * shifted])
    matrices = [terms if p.varies else np.ones((1, len(rows))) for p in likelihood.predictors]
    parts = np.split(coef, np.cumsum([len(matrix) for matrix in matrices[:-1]], dtype=int))
    inputs = [Jet(part @ matrices[i], {i: 1.0}) for i, part in enumerate(parts)]
    weight = rows.weight * rows.seen * (1 - rows.judged * (1 - rows.approved))
    return likelihood.law(inputs).logp(rows.encoded) * weight, matrices


def _relevance(spec: Specification, rows: OpenRows, law: Floats, covariance: Floats) -> float:
    """Return 1 − 2/F, where F sets the shadows' effect on the outcome's mean against noise."""
    likelihood, (covariates, shadows, _) = spec.likelihood, spec.likelihood.widths
    if spec.identify == "formula" or not shadows:
        return float(spec.identify == "formula")
    inputs, effect = rows.inputs[:, None, :: 1 + len(rows) // 5000], np.zeros((shadows, len(law)))
    for i, span in enumerate(likelihood.predictor_spans):
        if likelihood.predictors[i].varies:
            nudge = _NUDGE * np.eye(len(inputs))[i, :, None, None]
            up, down = (
                likelihood.law(inputs + s * nudge).tilted_mean(np.zeros((1, 1))) for s in (1, -1)
            )
            effect[:, span.start + covariates : span.stop] = np.mean(up - down) * np.eye(shadows)
    squares = effect.T @ ((rows.shadow * rows.weight) @ rows.shadow.T) @ effect
    return max(0.0, 1 - 2 * float(np.sum(squares * covariance) / (law @ squares @ law + 1e-300)))


def _links(spec: Specification, rows: OpenRows) -> tuple[list[Link], Link]:
    table, seen = spec.table, rows.weight * rows.seen
    typical = rows.targets @ seen / seen.sum()
    if table.levels:
        score = table.outcome_terms @ np.append(1, typical)
        link = Link.between(min(table.scores), max(table.scores), score)
        return [Link.between(0, 1, rate) for rate in typical], link
    fitted = spec.likelihood.law(rows.inputs[:, None]).tilted_outcomes(np.zeros((1, 1)))[0][0]
    left, whole = (np.average((rows.targets[0] - m) ** 2, weights=seen) for m in (fitted, typical))
    (low, high), mean = spec.family.outcome_range, typical[0]
    link, variance = Link("identity", shift=mean, unit=np.sqrt(whole)), whole
    if np.isfinite([low, high]).all():
        link, variance = Link.between(low, high, mean), (mean - low) * (high - mean)
    elif low == 0:
        link, variance = Link("log", unit=mean, ceiling=float(rows.targets.max())), mean**2
    link = replace(link, noise=max(left / variance, 1e-6))
    return [link], link
