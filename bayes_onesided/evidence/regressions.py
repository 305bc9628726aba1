"""The outcome and approval, fitted apart, so that neither depends on γ or on a leak."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Floats, Stack, combine, gram
from bayes_onesided.errors import DataError
from bayes_onesided.evidence import lottery
from bayes_onesided.families.jets import Jet
from bayes_onesided.followup import follow_up
from bayes_onesided.followup.running import Hazards
from bayes_onesided.regression.links import Link
from bayes_onesided.regression.newton import Peak, factorise
from bayes_onesided.regression.scales import typical_scales
from bayes_onesided.regression.surface import Surface, shared_blocks
from bayes_onesided.specification.likelihood import Likelihood, Rows, approval_logp
from bayes_onesided.specification.spec import Specification

ALMOST_NEVER = 0.02  # a past chance of a loan whose outcome is known
_FEW_LOANS = 5
_LEAST_CHANCE = 0.02  # of an approval being seen, which bounds the weight of one that was
_NUDGE = 0.005


@dataclass(frozen=True, eq=False, kw_only=True)
class OpenRows(Rows):
    """The rows, and what the regressions say of each.

    `inputs` and `anchors` are each predictor's terms summed, with and without the shadows'.
    `logit` is that of a judged approval. An offer is taken up with chance `booking`, and its
    outcome is then known with chance `maturing`. A reject's outcome is seen with chance `reached`.

    `support` is how well the outcomes that were seen cover rows like it. It reaches 1 once such
    rows were not almost never approved and followed to the end, or a few were in the test cell.
    The last six fields are those of `Pending`.
    """

    inputs: Floats
    anchors: Floats
    logit: Floats
    booking: Floats
    maturing: Floats
    reached: Floats
    support: Floats
    running: Floats
    prospect: Floats
    passed: Floats
    slopes: Floats
    carried: Floats
    carried_slopes: Floats

    @property
    def has_hazards(self) -> bool:
        return bool(len(self.slopes))

    def hazard_terms(self, slopes: Floats) -> Stack:
        """Spread compact slopes out over the first coefficients of `Hazards.moving`."""
        return [*(terms * slopes[0] for terms in self.outcome_terms), slopes[1:]]

    @property
    def seeing(self) -> Floats:
        """q, the chance that an approval's outcome is seen."""
        return np.maximum(self.booking * self.maturing, _LEAST_CHANCE)

    @property
    def approval_weight(self) -> Floats:
        """What takes the place of A in the balance: a seen approval stands for unseen ones."""
        return self.judged * self.approved * self.seen / self.seeing


class MeanModel(NamedTuple):
    """How a mean is regressed on the outcome's terms: its link, and its normal prior.

    `slopes` say how the link's predictor moves with each input of the outcome's law.
    """

    link: Link
    mean: Floats
    precision: Floats
    slopes: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Regressions:
    """The peaks of the `outcome`'s law, of `approval` and, unless all book, of `booking`.

    `covariances` are those of the first two, with the sandwich where weights or clusters call for
    it. `targets` say how to regress each target's mean, and `number` the outcome as a number,
    which is `outcome_terms` of the targets. `precision` is the outcome's terms' usual prior there.
    """

    likelihood: Likelihood
    rows: OpenRows
    outcome: Peak
    approval: Peak
    booking: Peak | None
    hazards: Hazards | None
    covariances: tuple[Floats, Floats]
    targets: list[MeanModel]
    number: MeanModel
    outcome_terms: Floats
    precision: Floats
    centre: float
    clustered: bool

    @property
    def information(self) -> tuple[Floats, Floats]:
        """Each coefficient's information, and the likelihood's pull on it from its prior mean."""
        peaks = self.outcome, self.approval
        information = np.concatenate([np.diag(peak.curvature).clip(0) for peak in peaks])
        precision = information + np.concatenate([peak.precision for peak in peaks])
        return information, precision * np.concatenate([peak.point - peak.mean for peak in peaks])

    def hazard_errors(self, swing: Floats) -> tuple[Floats, float]:
        """Return each unit's part in a total's error through the hazards, and the priors' variance.

        `swing` is the total's slope in each row's `prospect`.
        """
        assert self.hazards is not None
        rows, hazards = self.rows, self.hazards
        slopes = [terms @ (swing * rows.slopes[0]) for terms in rows.outcome_terms]
        slopes.append(rows.slopes[1:] @ swing.astype(rows.slopes.dtype))
        errors = hazards.shifts[:, hazards.moving] @ np.concatenate(slopes)
        units, priors = np.split(errors, [len(hazards.default.pulls)])
        return units, float(priors @ priors)

    @property
    def links(self) -> list[Link]:
        return [target.link for target in self.targets]

    @property
    def link(self) -> Link:
        return self.number.link


def fit_regressions(spec: Specification) -> Regressions:
    """Find the peaks of the model's likelihood, and follow the loans up."""
    likelihood, prior, first = (
        spec.likelihood,
        spec.parameters.prior,
        varying_spans(spec.likelihood)[0],
    )
    followed = follow_up(spec).fit(spec, spec.parameters.usual.of(first))
    rows = followed.rows
    of_outcome = Surface(partial(_outcome_terms, likelihood), rows)
    of_approval = Surface(_approval_terms, rows)
    outcome = of_outcome.peak(prior.of(likelihood.outcome_span))
    if (seen := int(rows.seen.sum())) <= len(outcome.point) and not of_outcome.has(outcome):
        raise DataError(
            f"Column {spec.table.roles.outcome!r} is known in only {seen} rows, and the model's "
            f"{len(outcome.point)} terms can fit them exactly, which leaves its spread unknown. "
            "Use fewer covariates, or give straight lines in outcome_formula=."
        )
    approval = of_approval.peak(prior.of(likelihood.approval_span))
    covariances = outcome.covariance, approval.covariance
    if (clustered := spec.table.roles.cluster is not None) or spec.table.roles.weights is not None:
        covariances = (
            of_outcome.sandwich(outcome, clustered),
            of_approval.sandwich(approval, clustered),
        )
    precision = _typical_precision(spec, outcome)[first]
    outcome = _with_room(likelihood, of_outcome, outcome)
    seeing = np.maximum(followed.booking * followed.maturing, _LEAST_CHANCE)
    logit = combine(approval.point, (rows.approval, rows.shadow))
    reached = loans = np.zeros(len(rows))
    aged = followed.maturing
    if followed.hazards:
        aged = lottery.seasoning(rows, spec.lines(rows, timed=False), followed.pending.passed)
    if (rows.offered > rows.approved).any():
        rows = replace(rows, chance=lottery.stated_chances(rows, lines := spec.lines(rows)))
        reached, loans = lottery.reach(rows, lines, rows.chance * seeing, followed.pending.passed)
    # A rule's approval speaks only for other approvals, and a loan that is still young for nobody.
    like_it = np.where(rows.judged * (1 - rows.approved), expit(logit), rows.approved)
    loans = loans * (followed.maturing >= ALMOST_NEVER)
    known = OpenRows(
        **vars(rows),
        inputs=_inputs(likelihood, outcome.point, rows.outcome_terms),
        anchors=_inputs(likelihood, outcome.point, [rows.covariates]),
        logit=logit,
        booking=followed.booking,
        maturing=followed.maturing,
        reached=reached,
        support=np.minimum(like_it * aged / ALMOST_NEVER + loans / _FEW_LOANS, 1.0),
        **followed.pending._asdict(),
    )
    if followed.hazards:
        covariances = covariances[0] + _unknown(known, outcome, followed.hazards), covariances[1]
    (links, link), terms = _links(spec, known), spec.table.outcome_terms
    own = np.eye(len(terms))[1:]
    return Regressions(
        likelihood=likelihood,
        rows=known,
        outcome=outcome,
        approval=approval,
        booking=followed.take_up,
        hazards=followed.hazards,
        covariances=covariances,
        targets=[_mean_model(spec, *pair, precision) for pair in zip(links, own, strict=True)],
        number=_mean_model(spec, link, terms, precision),
        outcome_terms=terms,
        precision=precision,
        centre=float(np.average(rows.encoded[0], weights=rows.seen)),
        clustered=clustered,
    )


def varying_spans(likelihood: Likelihood) -> list[slice]:
    """Return where the coefficients lie of each predictor that has the outcome's terms."""
    pairs = zip(likelihood.predictor_spans, likelihood.predictors, strict=True)
    return [span for span, predictor in pairs if predictor.varies]


def _unknown(rows: OpenRows, outcome: Peak, hazards: Hazards) -> Floats:
    """Return the covariance that the law lacks, as it took running loans' chances for outcomes.

    It is V·(Σ q(1 − q)·xxᵀ + JΣJᵀ)·V, where V is the law's own covariance, Σ the hazards', and J
    how the law's gradient moves with them.
    """
    luck, moved = np.zeros(()), np.zeros(())
    for some in (rows[block] for block in shared_blocks(len(rows))):
        terms = np.vstack([*some.outcome_terms, 1 - some.judged])[: len(outcome.point)]
        variance = some.typical * some.targets[0] * (1 - some.targets[0])
        luck = luck + gram([terms], some.weight**2 * variance)
        moved = (
            moved + (terms * (some.weight * variance)) @ np.vstack(some.hazard_terms(some.slopes)).T
        )
    moved = moved @ hazards.shifts[:, hazards.moving].T
    return outcome.covariance @ (luck + moved @ moved.T) @ outcome.covariance


def _inputs(likelihood: Likelihood, coef: Floats, terms: Stack) -> Floats:
    pairs = zip(likelihood.predictors, likelihood.predictor_spans, strict=True)
    ones = np.ones((1, terms[0].shape[1]))
    return np.stack([combine(coef[span], terms if p.varies else [ones]) for p, span in pairs])


def _outcome_terms(likelihood: Likelihood, coef: Floats, rows: Rows) -> tuple[Jet, Stack]:
    terms, ones = np.vstack(rows.outcome_terms), np.ones((1, len(rows)))
    matrices = [terms if p.varies else ones for p in likelihood.predictors]
    inputs = [
        Jet(coef[s] @ matrices[i], {i: 1.0}) for i, s in enumerate(likelihood.predictor_spans)
    ]
    varying = (i for i, p in enumerate(likelihood.predictors) if p.varies)
    for i, shift in zip(varying, coef[likelihood.predictor_spans[-1].stop :], strict=False):
        inputs[i] = inputs[i] + Jet(shift * (1 - rows.judged), {len(matrices): 1.0})
        matrices.append(1 - rows.judged[None])
    return likelihood.law(inputs).logp(rows.encoded) * (rows.weight * rows.typical), matrices


def _approval_terms(coef: Floats, rows: Rows) -> tuple[Jet, Stack]:
    terms = np.vstack([rows.approval, rows.shadow])
    logit = Jet(coef @ terms, {0: 1.0})
    return approval_logp(rows.approved, logit) * (rows.weight * rows.judged), [terms]


def _with_room(likelihood: Likelihood, surface: Surface, peak: Peak) -> Peak:
    """Allow for degrees of freedom in each lone parameter, such as σ, which a peak does not."""
    pull, pairs = (
        0 * peak.point,
        zip(likelihood.predictors, likelihood.predictor_spans, strict=True),
    )
    for i in (span.start for predictor, span in pairs if not predictor.varies):
        here, there = (
            surface.expand(peak.point + step * np.eye(len(pull))[i])[2]() + np.diag(peak.precision)
            for step in (0.0, _NUDGE)
        )
        pull[i] = np.log(np.diag(factorise(here)) / np.diag(factorise(there))).sum() / _NUDGE
    return peak._replace(point=peak.point + peak.solve(pull))


def _typical_precision(spec: Specification, outcome: Peak) -> Floats:
    """Return a prior precision for regressions of a mean, which reach far beyond the seen rows.

    Their curves get the typical scale. The scale that matches the posterior would let every one
    of them bend out there.
    """
    prior = spec.parameters.usual.of(spec.likelihood.outcome_span)
    scales, covariance = prior.scales(outcome.precision), outcome.covariance
    return prior.precision(
        typical_scales(prior.groups, prior.smooth_scale, scales, outcome.point, covariance)
    )


def _mean_model(spec: Specification, link: Link, terms: Floats, precision: Floats) -> MeanModel:
    """Carry the priors that were stated for the law's coefficients over to a mean's link."""
    likelihood, prior = spec.likelihood, spec.parameters.prior
    varying = [i for i, p in enumerate(likelihood.predictors) if p.varies]
    inputs = _NUDGE * np.eye(len(likelihood.predictors) + 1)[:-1, None, [*varying, -1]]
    means = likelihood.law(inputs).tilted_outcomes(np.zeros((1, 1)))
    linear = link.linear(terms[0] + terms[1:] @ np.reshape(means, (len(terms) - 1, -1)))
    slopes, spans = (linear[:-1] - linear[-1]) / _NUDGE, varying_spans(likelihood)
    stated = np.any([np.isfinite(spec.parameters.stated[1][span]) for span in spans], axis=0)
    mean = slopes @ [prior.mean[span] for span in spans]
    mean[0] += linear[-1]
    variance = slopes**2 @ [prior.sd[span] ** 2 for span in spans]
    return MeanModel(link, mean * stated, np.where(stated, 1 / variance, precision), slopes)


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
