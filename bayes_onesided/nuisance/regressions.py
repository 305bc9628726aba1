"""The regressions of the outcome and of approval. Neither depends on γ or on a leak."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Bools, Floats, Stack, linear_predictor
from bayes_onesided._util.parallel import side_by_side
from bayes_onesided.errors import DataError
from bayes_onesided.families.jets import Jet
from bayes_onesided.followup import follow_loans
from bayes_onesided.followup.interface import FollowUp, LoanOutcomes
from bayes_onesided.nuisance import lottery
from bayes_onesided.nuisance.extrapolation import ALMOST_NEVER, Trend, trend_precision
from bayes_onesided.nuisance.trend_means import MeanModel, TrendMeans, response_combinations
from bayes_onesided.regression.links import Link
from bayes_onesided.regression.log_likelihood import LogLikelihood
from bayes_onesided.regression.newton import Mode, ridged_cholesky
from bayes_onesided.regression.scales import typical_scales
from bayes_onesided.specification.likelihood import Likelihood, Rows, approval_logp
from bayes_onesided.specification.spec import Specification

_LOANS_FOR_SUPPORT = 5  # This many test loans among like rows support them fully.
_MIN_SEEN_CHANCE = 0.02  # So a seen approval stands for at most 50.
_FINITE_STEP = 0.005


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedRows(Rows):
    """The rows, and what the regressions say of each at their modes.

    `law_inputs` are the linear predictors of the outcome's law as (predictor, row), and
    `anchor_inputs` the same without the shadows' terms. `approval_logit` is that of a judged
    approval given x. An offer is taken up with chance `booking`, and its outcome is then known with
    chance `maturing`. A reject's outcome is seen in the test cell with chance `cell_chance`.

    `support` is how well the outcomes that were seen cover rows like it. It reaches 1 once such
    rows were not almost never approved and followed to the end, or a few were in the test cell.
    `trend_share` is how far a judged row's mean comes from the trend, for want of approvals.
    """

    law_inputs: Floats
    anchor_inputs: Floats
    approval_logit: Floats
    booking: Floats
    maturing: Floats
    cell_chance: Floats
    support: Floats
    trend_share: Floats
    outcomes: LoanOutcomes

    @property
    def seen_chance(self) -> Floats:
        """q, the chance that an approval's outcome is seen."""
        return np.maximum(self.booking * self.maturing, _MIN_SEEN_CHANCE)

    @property
    def approval_weight(self) -> Floats:
        """A/q for judged rows that were seen, which takes the place of A in the balance."""
        return self.in_approval_regression * self.approved * self.seen / self.seen_chance

    @property
    def response_weight(self) -> Floats:
        """Each row's sampling weight, over about the variance of its ψ or its outcome."""
        chance = expit(self.approval_logit) * self.seen_chance * (1 - self.override)
        return self.weight * np.where(self.judged, chance, self.seen)


@dataclass(frozen=True, eq=False, kw_only=True)
class Regressions:
    """The modes of the `outcome`'s law, of `approval` and, unless all offers book, of `booking`.

    `covariances` are those of the first two, with the sandwich where it is called for.

    A target is the outcome itself or, for levels, the indicator of each level but the first. The
    outcome as a number is `outcome_terms` times (1, *targets). Each target has one of the `links`.
    `trend_means` say how to regress their means on the terms of the `trend`, to extrapolate them.
    `outcome_mean` says how to regress that number's on the outcome's own terms, with the usual
    prior `mean_precision`. `outcome_centre` is the mean, among the seen rows, of what selection
    acts on.
    """

    likelihood: Likelihood
    rows: FittedRows
    outcome: Mode
    approval: Mode
    booking: Mode | None
    follow_up: FollowUp
    covariances: tuple[Floats, Floats]
    trend: Trend
    links: list[Link]
    trend_means: TrendMeans
    outcome_mean: MeanModel
    outcome_terms: Floats
    mean_precision: Floats
    outcome_centre: float
    clustered: bool

    @property
    def diagonal_information(self) -> tuple[Floats, Floats]:
        """Each coefficient's information, and its log likelihood's gradient at its prior mean."""
        modes = self.outcome, self.approval
        information = np.concatenate([np.diag(mode.information).clip(0) for mode in modes])
        precision = information + np.concatenate([mode.prior_precision for mode in modes])
        return information, precision * np.concatenate(
            [mode.point - mode.prior_mean for mode in modes]
        )

    @property
    def link(self) -> Link:
        return self.outcome_mean.link


def fit_regressions(spec: Specification) -> Regressions:
    """Fit the outcome's law among the approved, the chance of approval, and the follow-up.

    Then give each row its fitted values, its chance of being seen in a test cell, and its support.
    Last, set up the regressions of a mean, which the jump and the extrapolation will fit at each γ.
    """
    likelihood, prior, first_span = (
        spec.likelihood,
        spec.parameters.prior,
        varying_spans(spec.likelihood)[0],
    )
    approval_likelihood = LogLikelihood(approval_log_likelihood, spec.rows)
    followed, approval = side_by_side(
        partial(follow_loans, spec, spec.parameters.default_prior.subset(first_span)),
        partial(approval_likelihood.mode, prior.subset(likelihood.approval_span)),
        rows=len(spec.rows),
    )
    rows = followed.rows
    outcome_likelihood = LogLikelihood(partial(outcome_log_likelihood, likelihood), rows)
    follow_up_share, outcome, _ = side_by_side(
        partial(followed.follow_up.follow_up_share, spec, rows, followed),
        partial(outcome_likelihood.mode, prior.subset(likelihood.outcome_span)),
        lambda: spec.declined_zones,
        rows=len(rows),
    )
    if (seen := int(rows.seen.sum())) <= len(outcome.point) and not outcome_likelihood.is_true_mode(
        outcome
    ):
        raise DataError(
            f"Column {spec.table.roles.outcome!r} is known in only {seen} rows, and the model's "
            f"{len(outcome.point)} terms can fit them exactly, which leaves its spread unknown. "
            "Use fewer covariates, or give straight lines in outcome_formula=."
        )
    covariances = outcome.covariance, approval.covariance
    if (clustered := spec.table.roles.cluster is not None) or spec.table.roles.weights is not None:
        covariances = (
            outcome_likelihood.sandwich(outcome, clustered),
            approval_likelihood.sandwich(approval, clustered),
        )
    precision = _typical_precision(spec, outcome)[first_span]
    outcome = _corrected_for_degrees_of_freedom(likelihood, outcome_likelihood, outcome)
    seen_chance = np.maximum(followed.booking * followed.maturing, _MIN_SEEN_CHANCE)
    logit = linear_predictor(approval.point, (rows.approval, rows.shadow))
    cell_chance = cell_loans = np.zeros(len(rows))
    if (rows.offered > rows.approved).any():  # Some rejects got offers, so there is a test cell.
        rows = replace(
            rows, test_chance=lottery.stated_chances(rows, tree_columns := spec.linear_terms(rows))
        )
        cell_chance, cell_loans = lottery.effective_chances(
            rows, tree_columns, rows.test_chance * seen_chance, followed.outcomes.risk_passed
        )
    # An approved row counts as having had chance 1. Test loans that cannot have matured yet give
    # no support.
    approval_chance = np.maximum(rows.approved, rows.in_approval_regression * expit(logit))
    cell_loans = cell_loans * (followed.maturing >= ALMOST_NEVER)
    loan_weight = rows.seen * np.where(rows.approved, 1, 1 / np.maximum(cell_chance, 1e-9))
    stated = _has_stated_prior(spec)
    trend = Trend.of(spec, rows, approval.point, loan_weight * rows.weight, stated)
    fitted = FittedRows(
        **vars(rows),
        law_inputs=_law_inputs(likelihood, outcome.point, rows.outcome_terms),
        anchor_inputs=_law_inputs(likelihood, outcome.point, [rows.covariates]),
        approval_logit=logit,
        booking=followed.booking,
        maturing=followed.maturing,
        cell_chance=cell_chance,
        support=np.minimum(
            approval_chance * follow_up_share / ALMOST_NEVER + cell_loans / _LOANS_FOR_SUPPORT, 1.0
        ),
        trend_share=rows.in_approval_regression * trend.share(rows),
        outcomes=followed.outcomes,
    )
    covariances = (
        covariances[0] + followed.follow_up.law_covariance(fitted, outcome),
        covariances[1],
    )
    (links, link), terms = _links(spec, fitted), spec.table.target_coefficients
    trend = trend.suited_to(link)
    return Regressions(
        likelihood=likelihood,
        rows=fitted,
        outcome=outcome,
        approval=approval,
        booking=followed.take_up,
        follow_up=followed.follow_up,
        covariances=covariances,
        trend=trend,
        links=links,
        trend_means=_trend_means(spec, trend, fitted, links, precision),
        outcome_mean=_mean_model(spec, link, terms, precision),
        outcome_terms=terms,
        mean_precision=precision,
        outcome_centre=float(np.average(rows.encoded[0], weights=rows.seen)),
        clustered=clustered,
    )


def varying_spans(likelihood: Likelihood) -> list[slice]:
    """Return where the coefficients lie of each predictor that has the outcome's terms."""
    pairs = zip(likelihood.predictor_spans, likelihood.predictors, strict=True)
    return [span for span, predictor in pairs if predictor.varies]


def _law_inputs(likelihood: Likelihood, coef: Floats, terms: Stack) -> Floats:
    pairs = zip(likelihood.predictors, likelihood.predictor_spans, strict=True)
    ones = np.ones((1, terms[0].shape[1]))
    return np.stack(
        [linear_predictor(coef[span], terms if p.varies else [ones]) for p, span in pairs]
    )


def outcome_log_likelihood(likelihood: Likelihood, coef: Floats, rows: Rows) -> tuple[Jet, Stack]:
    terms, ones = np.vstack(rows.outcome_terms), np.ones((1, len(rows)))
    matrices = [terms if p.varies else ones for p in likelihood.predictors]
    inputs = [
        Jet(coef[s] @ matrices[i], {i: 1.0}) for i, s in enumerate(likelihood.predictor_spans)
    ]
    varying = (i for i, p in enumerate(likelihood.predictors) if p.varies)
    for i, shift in zip(varying, coef[likelihood.predictor_spans[-1].stop :], strict=False):
        inputs[i] = inputs[i] + Jet(shift * (1 - rows.judged), {len(matrices): 1.0})
        matrices.append(1 - rows.judged[None])
    return likelihood.law(inputs).logp(rows.encoded) * (
        rows.weight * rows.in_outcome_regression
    ), matrices


def approval_log_likelihood(coef: Floats, rows: Rows) -> tuple[Jet, Stack]:
    terms = np.vstack([rows.approval, rows.shadow])
    logit = Jet(coef @ terms, {0: 1.0})
    return approval_logp(rows.approved, logit) * (rows.weight * rows.in_approval_regression), [
        terms
    ]


def _corrected_for_degrees_of_freedom(
    likelihood: Likelihood, log_likelihood: LogLikelihood, mode: Mode
) -> Mode:
    """Move each lone parameter, such as σ, towards its marginal mode, as REML does.

    The marginal log likelihood has the further term −½·log det H, where H is the posterior's
    precision. Its gradient is taken by a finite difference, and one Newton step follows.
    """
    gradient, pairs = (
        0 * mode.point,
        zip(likelihood.predictors, likelihood.predictor_spans, strict=True),
    )
    for i in (span.start for predictor, span in pairs if not predictor.varies):
        here, there = (
            log_likelihood.expand(mode.point + step * np.eye(len(gradient))[i])[2]()
            + np.diag(mode.prior_precision)
            for step in (0.0, _FINITE_STEP)
        )
        gradient[i] = (
            np.log(np.diag(ridged_cholesky(here)) / np.diag(ridged_cholesky(there))).sum()
            / _FINITE_STEP
        )
    return mode._replace(point=mode.point + mode.solve(gradient))


def _typical_precision(spec: Specification, outcome: Mode) -> Floats:
    """Return a prior precision for regressions of a mean on the outcome's terms.

    Their curves get the typical scale. The scale that matches the posterior would let every one
    of them bend where few rows were seen.
    """
    prior = spec.parameters.default_prior.subset(spec.likelihood.outcome_span)
    scales, covariance = prior.scales(outcome.prior_precision), outcome.covariance
    return prior.precision(
        typical_scales(prior.groups, prior.smooth_scale, scales, outcome.point, covariance)
    )


def _trend_means(
    spec: Specification, trend: Trend, rows: FittedRows, links: list[Link], precision: Floats
) -> TrendMeans:
    """Set up the regressions that extrapolate. If no row needs them, they keep the `precision`."""
    combinations, models = response_combinations(spec.table.level_values), []
    if len(links) > 1:
        rates = np.r_[1, np.average(rows.targets, axis=1, weights=rows.weight * rows.seen)]
        links = [Link.between(0, 1, rate) for rate in combinations @ rates]
    for link, response in zip(links, combinations, strict=True):
        if rows.trend_share.any() or not rows.judged.all():
            precision = trend_precision(spec, trend, rows, link, response)
        models.append(_mean_model(spec, link, response, precision))
    return TrendMeans(combinations, models)


def _mean_model(spec: Specification, link: Link, terms: Floats, precision: Floats) -> MeanModel:
    """Carry the priors that were stated for the law's coefficients over to a mean's link."""
    likelihood, prior = spec.likelihood, spec.parameters.prior
    varying = [i for i, p in enumerate(likelihood.predictors) if p.varies]
    inputs = _FINITE_STEP * np.eye(len(likelihood.predictors) + 1)[:-1, None, [*varying, -1]]
    means = likelihood.law(inputs).tilted_outcomes(np.zeros((1, 1)))
    linear = link.linear(terms[0] + terms[1:] @ np.reshape(means, (len(terms) - 1, -1)))
    slopes, spans = (linear[:-1] - linear[-1]) / _FINITE_STEP, varying_spans(likelihood)
    mean = slopes @ [prior.mean[span] for span in spans]
    mean[0] += linear[-1]
    variance = slopes**2 @ [prior.sd[span] ** 2 for span in spans]
    stated, further_terms = _has_stated_prior(spec), (0, len(precision) - len(mean))
    stated_mean, stated_precision = (
        np.pad(stated * x, further_terms) for x in (mean, 1 / variance)
    )
    precision = np.where(stated_precision > 0, stated_precision, precision)
    return MeanModel(link, stated_mean, precision, slopes)


def _has_stated_prior(spec: Specification) -> Bools:
    """Mark the outcome's terms on whose coefficient the user put a prior."""
    sd = spec.parameters.stated_mean_and_sd[1]
    return np.any([np.isfinite(sd[span]) for span in varying_spans(spec.likelihood)], axis=0)


def _links(spec: Specification, rows: FittedRows) -> tuple[list[Link], Link]:
    """Return a link for each target's mean, and one for the outcome as a number."""
    table, seen = spec.table, rows.weight * rows.seen
    typical = rows.targets @ seen / seen.sum()
    if table.levels:
        mean_score = table.target_coefficients @ np.append(1, typical)
        link = Link.between(min(table.level_values), max(table.level_values), mean_score)
        return [Link.between(0, 1, rate) for rate in typical], link
    fitted = spec.likelihood.law(rows.law_inputs[:, None]).tilted_outcomes(np.zeros((1, 1)))[0][0]
    residual_variance, total_variance = (
        np.average((rows.targets[0] - m) ** 2, weights=seen) for m in (fitted, typical)
    )
    (low, high), mean = spec.family.outcome_range, typical[0]
    link, variance = Link("identity", shift=mean, unit=np.sqrt(total_variance)), total_variance
    if np.isfinite([low, high]).all():
        link, variance = Link.between(low, high, mean), (mean - low) * (high - mean)
    elif low == 0:
        link, variance = Link("log", unit=mean, ceiling=float(rows.targets.max())), mean**2
    link = replace(link, dispersion=max(residual_variance / variance, 1e-6))
    return [link], link
