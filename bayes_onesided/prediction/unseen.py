"""The law of a row whose outcome is unseen, behind predictions, imputations and samples.

The model gives each row a mean g of each target. It is shifted along the model's plain terms B,
on its link's scale, until it adds up to the pseudo-outcomes ψ for each kind of row:

    Σ B·(ψ − g) = 0        over the judged approvals, the judged rejections, and so on

So totals over any group that the model has a plain term for agree with `Fit.mean`.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Bools, Floats, Ints, blocks, linear_predictor
from bayes_onesided._util.parallel import single_threaded
from bayes_onesided.estimation.draws import Index
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.rows import mean_parts, stacked_parts
from bayes_onesided.estimation.solve import approval_draws
from bayes_onesided.evaluation.fitted_means import with_first_level
from bayes_onesided.evaluation.projections import fit_projections
from bayes_onesided.nuisance.regressions import varying_spans
from bayes_onesided.regression.links import LOGIT, Link
from bayes_onesided.regression.newton import newton
from bayes_onesided.specification.likelihood import Features

_CENTRE_DRAWS = 40  # from which the centre of the correction is found

type Effects = Sequence[tuple[int, Floats]]


class RowKind(NamedTuple):
    """Rows that were `judged` or not, and `approved` or not. None stands for both."""

    judged: bool | None
    approved: bool | None

    def of(self, rows: Any) -> Floats:
        """Return 1 for each row of this kind, and 0 for the others."""
        judged, approved = (
            np.ones(len(rows)) if wanted is None else 1.0 * (flag == wanted)
            for wanted, flag in zip(self, (rows.judged, rows.approved), strict=True)
        )
        return judged * approved

    def part(self, psi: Floats, rows: Any) -> Floats:
        """Return this kind's part of ψ, whose first axis is the approved and rejected parts."""
        on_side = psi.sum(axis=0) if self.approved is None else psi[int(not self.approved)]
        return np.asarray(on_side * RowKind(self.judged, None).of(rows))


EVERYBODY = RowKind(None, None)
KINDS = [RowKind(judged, approved) for judged in (True, False) for approved in (True, False)]


class UnseenLaw:
    """Gives each target's mean for any rows, as (target, draw, row)."""

    def __init__(self, influence: InfluenceFunctions, estimator: str = "debiased") -> None:
        self.influence, self.estimator, self.model = influence, estimator, influence.model
        self.kinds = [kind for kind in KINDS if kind.of(self.model.rows).any()]
        self.kinds += [EVERYBODY] * (not self.model.rows.judged.all())

    def means(self, kind: RowKind, rows: Features, draws: Index, effects: Effects = ()) -> Floats:
        """Return the corrected means of rows, were they of this `kind`.

        `effects` are added to the likelihood's channels.
        """
        model_means = self._model_means(kind, rows, draws, effects)
        if kind not in self.kinds:
            return model_means
        coef = self._corrections[self.kinds.index(kind)][:, draws]
        return self._shifted(model_means, coef @ self._plain_terms(rows))

    def fitted_row_means(self, positions: Ints, draws: Index) -> Floats:
        """Return the means of fitted rows, each given its own decision."""
        rows, count = self.model.rows[positions], len(self.influence.posterior.draws.coef[draws])
        means = np.empty((len(self.model.links), count, len(positions)))
        for kind in KINDS:
            of_kind = np.flatnonzero(kind.of(rows))
            for block in blocks(len(of_kind), 4096):
                means[..., of_kind[block]] = self.means(kind, rows[of_kind[block]], draws)
        return means

    def level_chances(self) -> Floats:
        """Return each fitted row's chance of each level, as (level, row)."""
        draws, count = self._spanning_draws(), len(self.model.rows)
        by_block = (self.fitted_row_means(np.arange(count)[b], draws) for b in blocks(count, 4096))
        return with_first_level(np.hstack([means.mean(axis=1) for means in by_block]))

    def outcomes(
        self, rows: Features, draws: Index, automatic: Any = False, effects: Effects = ()
    ) -> tuple[dict[str, Floats], Floats]:
        """Return the mean outcome given each decision or neither, and the chance of approval."""
        (constant, *slopes), likelihood = self.model.outcome_terms, self.model.likelihood

        def mean_outcome(kind: RowKind) -> Floats:
            return np.asarray(
                constant + np.tensordot(slopes, self.means(kind, rows, draws, effects), 1)
            )

        def given_decision(approved: bool) -> Floats:
            ruled = (
                RowKind(False, approved) if RowKind(False, approved) in self.kinds else EVERYBODY
            )
            if not likelihood.judged:
                return mean_outcome(ruled)
            judged = mean_outcome(RowKind(True, approved))
            return np.where(automatic, mean_outcome(ruled), judged) if np.any(automatic) else judged

        means = {"approved": given_decision(True), "rejected": given_decision(False)}
        chance = self.approval(rows, draws, effects)
        if EVERYBODY in self.kinds:
            return means | {"all": mean_outcome(EVERYBODY)}, chance
        return means | {
            "all": chance * means["approved"] + (1 - chance) * means["rejected"]
        }, chance

    def approval(self, rows: Features, draws: Index, effects: Effects = ()) -> Floats:
        """Return the chance that the whole process would approve each row."""
        if EVERYBODY in self.kinds:
            return LOGIT.mean(self._approval_process.take(draws).linear(rows))
        return expit(self._applicants(rows, draws, effects).logit)

    def _applicants(self, rows: Features, draws: Index, effects: Effects) -> Any:
        linear = self.model.likelihood.linear(self.influence.posterior.draws.coef[draws], rows)
        for channel, effect in effects:
            linear[channel] = linear[channel] + effect
        return self.model.likelihood.applicants(linear)

    def _model_means(
        self, kind: RowKind, rows: Features, draws: Index, effects: Effects = ()
    ) -> Floats:
        """Return the model's means before the correction. A judged reject's is tilted by −γ."""
        if not kind.judged:
            return self._trend(rows, draws, automatic_approval=bool(kind.approved))
        groups = self.influence.group_draws(self.estimator)
        selection = np.stack([group.selection[draws] for group in groups], axis=1)
        tilt = -selection[:, rows.stratum] * (not kind.approved)
        means = np.array(self._applicants(rows, draws, effects).law.tilted_outcomes(tilt))
        if not kind.approved and (share := self.model.trend.share(rows)).any():
            means += share * (self._trend(rows, draws, automatic_approval=False) - means)
        return means

    def _trend(self, rows: Features, draws: Index, *, automatic_approval: bool) -> Floats:
        groups = self.influence.group_draws(self.estimator)
        terms = self.model.trend.terms(rows, automatic_approval)
        by_group = (
            (rows.stratum == group)
            * np.array(
                self.model.trend_means.targets(
                    linear_predictor(drawn.centre[draws] + drawn.deviation[draws], terms)
                    for drawn in group_outcome.trend
                )
            )
            for group, group_outcome in enumerate(groups)
        )
        return np.asarray(sum(by_group))

    def _shifted(self, means: Floats, steps: Floats) -> Floats:
        by_target = zip(self.model.links, means, steps, strict=True)
        return np.array([link.shifted(mean, step) for link, mean, step in by_target])

    @cached_property
    def _is_plain(self) -> Bools:
        """Mark B among the outcome's terms. A term whose prior holds it back is left as it is."""
        parameters, spans = self.influence.spec.parameters, varying_spans(self.model.likelihood)
        free = (parameters.group[spans[0]] < 0) & (not self.influence.posterior.run.user_terms)
        free &= ~np.any(
            [np.isfinite(parameters.stated_mean_and_sd[1][span]) for span in spans], axis=0
        )
        return np.r_[True, free[1:]]

    def _plain_terms(self, rows: Features) -> Floats:
        free = np.split(self._is_plain, [len(rows.covariates)])
        return np.vstack(
            [terms[is_plain] for terms, is_plain in zip(rows.outcome_terms, free, strict=True)]
        )

    def _spanning_draws(self) -> Ints:
        """Return a few draws that span γ evenly."""
        order = np.argsort(self.influence.posterior.draws.selection.sum(axis=1))
        return order[((np.arange(_CENTRE_DRAWS) + 0.5) / _CENTRE_DRAWS * len(order)).astype(int)]

    @cached_property
    def _approval_process(self) -> Any:
        influence = self.influence
        return approval_draws(self.model, influence.bootstrap, influence.posterior.rng("process"))

    @cached_property
    def _corrections(self) -> Floats:
        """The coefficients on B, as (kind, target, draw, term).

        They are solved for at the centre, and each draw then takes one step of Newton's method.
        """
        rows, pseudo, centre_draws = (
            self.model.rows,
            self.influence.draws(self.estimator),
            self._spanning_draws(),
        )
        terms, precision = self._plain_terms(rows), self.model.mean_precision[self._is_plain]
        psi, centres, forms, slopes = (
            mean_parts(pseudo.only(centre_draws), _CENTRE_DRAWS)[:, 1:],
            [],
            [],
            [],
        )
        with single_threaded():
            for kind in self.kinds:
                by_block = (
                    self._model_means(kind, rows[b], centre_draws) for b in blocks(len(rows), 4096)
                )
                model_means, size = (
                    np.hstack([block_means.mean(axis=1) for block_means in by_block]),
                    kind.of(rows),
                )
                for link, model_mean, total in zip(
                    self.model.links, model_means, kind.part(psi, rows), strict=True
                ):
                    coef, slope, noise = _fit_correction(
                        link, model_mean, total, size, rows.weight, terms, precision
                    )
                    centres.append(coef)
                    slopes.append(size * slope)
                    forms.append((Link("identity", dispersion=noise), precision))
            centre = np.reshape(centres, (len(self.kinds), -1, 1, len(terms)))

            def draw_residuals(draws: Ints, at: Ints | slice) -> list[tuple[Floats, Floats]]:
                subset, residuals = pseudo.only(draws).on(at), list[Floats]()
                psi_by_side = stacked_parts(subset.pseudo_outcomes(False))[:, 1:]
                for kind, coef in zip(self.kinds, centre, strict=True):
                    means = self._shifted(
                        self._model_means(kind, subset.rows, draws), coef @ terms[:, at]
                    )
                    gaps = kind.part(psi_by_side, subset.rows) - kind.of(subset.rows) * means
                    residuals += [
                        gap / link.unit for gap, link in zip(gaps, self.model.links, strict=True)
                    ]
                return [(gap, slope[at]) for gap, slope in zip(residuals, slopes, strict=True)]

            steps = fit_projections(
                draw_residuals, forms, [terms], rows, self.influence.bootstrap, None
            )
        deviations = np.array([step.deviation - step.deviation.mean(axis=0) for step in steps])
        return np.asarray(centre + deviations.reshape(*centre.shape[:2], *deviations.shape[1:]))


def _fit_correction(
    link: Link,
    model_mean: Floats,
    total: Floats,
    size: Floats,
    weight: Floats,
    terms: Floats,
    precision: Floats,
) -> tuple[Floats, Floats, float]:
    """Solve Σ w·B·(ψ − size·g) = P·c for c, where g is the model's mean shifted by c·B.

    `total` is ψ, `size` marks the rows of the kind, and P is the prior's `precision`. Return c, the
    derivative of each row's mean in its shift, and the dispersion of ψ.
    """
    dispersion = (
        weight
        @ ((total - size * model_mean) / link.unit) ** 2
        / (weight * size @ link.mean_derivative(model_mean))
    )
    offset: Any = link.centre + link.linear(link.clipped(model_mean))
    offset_link, size = (
        replace(link, centre=offset, dispersion=max(float(dispersion), link.dispersion)),
        size + 1e-7,
    )
    coef = newton(
        offset_link.expansion([terms], total / size, weight * size), 0 * precision, precision
    ).point
    return coef, link.mean_derivative(offset_link.mean(coef @ terms)), offset_link.dispersion
