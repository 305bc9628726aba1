"""One law for a row whose outcome is unknown, behind predictions, imputations and samples.

The model gives each row a guess g of each target. It is moved along the model's plain terms B,
on its link's scale, until it adds up to what the estimator says of each kind of row:

    Σ B·(ψ − g) = 0        over the judged approvals, the judged rejections, and so on

So totals over any group that the model has a plain term for agree with `Fit.mean`.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Bools, Floats, Ints, blocks
from bayes_onesided._util.parallel import single_threaded
from bayes_onesided.evaluation.population.lines import fit_lines
from bayes_onesided.evidence.regressions import varying_spans
from bayes_onesided.influence.draws import approval_draws
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.influence.pseudo_outcomes import Some
from bayes_onesided.influence.rows import mean_sides, sides
from bayes_onesided.regression.links import CHANCE, Link
from bayes_onesided.regression.newton import climb
from bayes_onesided.specification.likelihood import Features

_DRAWS = 40  # from which the centre of the correction is found

type Effects = Sequence[tuple[int, Floats]]


class Kind(NamedTuple):
    """Rows that were `judged` or not, and `approved` or not. None stands for both."""

    judged: bool | None
    approved: bool | None

    def of(self, rows: Any) -> Floats:
        judged, approved = (
            np.ones(len(rows)) if wanted is None else 1.0 * (flag == wanted)
            for wanted, flag in zip(self, (rows.judged, rows.approved), strict=True)
        )
        return judged * approved

    def part(self, psi: Floats, rows: Any) -> Floats:
        """Pick this kind's part from ψ by side."""
        own = psi.sum(axis=0) if self.approved is None else psi[int(not self.approved)]
        return np.asarray(own * Kind(self.judged, None).of(rows))


EVERYBODY = Kind(None, None)
KINDS = [Kind(judged, approved) for judged in (True, False) for approved in (True, False)]


class Unseen:
    """Gives each target's mean for any rows, as (target, draw, row)."""

    def __init__(self, influence: InfluenceFunctions, estimator: str = "debiased") -> None:
        self.influence, self.estimator, self.model = influence, estimator, influence.model
        self.kinds = [kind for kind in KINDS if kind.of(self.model.rows).any()]
        self.kinds += [EVERYBODY] * (not self.model.rows.judged.all())

    def means(self, kind: Kind, rows: Features, some: Some, effects: Effects = ()) -> Floats:
        """`effects` are added to the likelihood's channels."""
        guesses = self._guesses(kind, rows, some, effects)
        if kind not in self.kinds:
            return guesses
        coef = self._corrections[self.kinds.index(kind)][:, some]
        return self._moved(guesses, coef @ self._lines(rows))

    def of_own_rows(self, positions: Ints, some: Some) -> Floats:
        """Return the means of fitted rows, each given its own decision."""
        rows, count = self.model.rows[positions], len(self.influence.posterior.draws.coef[some])
        found = np.empty((len(self.model.links), count, len(positions)))
        for kind in KINDS:
            mine = np.flatnonzero(kind.of(rows))
            for block in blocks(len(mine), 4096):
                found[..., mine[block]] = self.means(kind, rows[mine[block]], some)
        return found

    def level_chances(self) -> Floats:
        """Return each fitted row's chance of each level, as (level, row)."""
        few, count = self._few(), len(self.model.rows)
        parts = (self.of_own_rows(np.arange(count)[b], few) for b in blocks(count, 4096))
        return with_first_level(np.hstack([part.mean(axis=1) for part in parts]))

    def outcomes(
        self, rows: Features, some: Some, automatic: Any = False, effects: Effects = ()
    ) -> tuple[dict[str, Floats], Floats]:
        """Return the mean outcome given each decision or neither, and the chance of approval."""
        (constant, *slopes), likelihood = self.model.outcome_terms, self.model.likelihood

        def number(kind: Kind) -> Floats:
            return np.asarray(
                constant + np.tensordot(slopes, self.means(kind, rows, some, effects), 1)
            )

        def side(approved: bool) -> Floats:
            ruled = Kind(False, approved) if Kind(False, approved) in self.kinds else EVERYBODY
            if not likelihood.judged:
                return number(ruled)
            judged = number(Kind(True, approved))
            return np.where(automatic, number(ruled), judged) if np.any(automatic) else judged

        means = {"approved": side(True), "rejected": side(False)}
        chance = self.approval(rows, some, effects)
        if EVERYBODY in self.kinds:
            return means | {"all": number(EVERYBODY)}, chance
        return means | {
            "all": chance * means["approved"] + (1 - chance) * means["rejected"]
        }, chance

    def approval(self, rows: Features, some: Some, effects: Effects = ()) -> Floats:
        """Return the chance that the whole process would approve each row."""
        if EVERYBODY in self.kinds:
            return CHANCE.mean(self._process.take(some).linear(rows))
        return expit(self._applicants(rows, some, effects).logit)

    def _applicants(self, rows: Features, some: Some, effects: Effects) -> Any:
        linear = self.model.likelihood.linear(self.influence.posterior.draws.coef[some], rows)
        for channel, effect in effects:
            linear[channel] = linear[channel] + effect
        return self.model.likelihood.applicants(linear)

    def _guesses(self, kind: Kind, rows: Features, some: Some, effects: Effects = ()) -> Floats:
        parts = self.influence.parts(self.estimator)
        if kind.judged:
            selection = np.stack([part.selection[some] for part in parts], axis=1)
            tilt = -selection[:, rows.stratum] * (not kind.approved)
            return np.array(self._applicants(rows, some, effects).law.tilted_outcomes(tilt))
        by_group = (
            (rows.stratum == group)
            * np.array(
                [
                    link.mean(drawn.take(some).linear(rows))
                    for link, drawn in zip(self.model.links, part.automatic, strict=True)
                ]
            )
            for group, part in enumerate(parts)
        )
        return np.asarray(sum(by_group))

    def _moved(self, guesses: Floats, steps: Floats) -> Floats:
        each = zip(self.model.links, guesses, steps, strict=True)
        return np.array([link.moved(guess, step) for link, guess, step in each])

    @cached_property
    def _free(self) -> Bools:
        """Mark B among the outcome's terms. A term whose prior holds it back is left as it is."""
        parameters, spans = self.influence.spec.parameters, varying_spans(self.model.likelihood)
        free = (parameters.group[spans[0]] < 0) & (not self.influence.posterior.run.own_terms)
        free &= ~np.any([np.isfinite(parameters.stated[1][span]) for span in spans], axis=0)
        return np.r_[True, free[1:]]

    def _lines(self, rows: Features) -> Floats:
        free = np.split(self._free, [len(rows.covariates)])
        return np.vstack([terms[own] for terms, own in zip(rows.outcome_terms, free, strict=True)])

    def _few(self) -> Ints:
        """Return a few draws that span γ evenly."""
        order = np.argsort(self.influence.posterior.draws.selection.sum(axis=1))
        return order[((np.arange(_DRAWS) + 0.5) / _DRAWS * len(order)).astype(int)]

    @cached_property
    def _process(self) -> Any:
        influence = self.influence
        return approval_draws(self.model, influence.bootstrap, influence.posterior.rng("process"))

    @cached_property
    def _corrections(self) -> Floats:
        """The coefficients on B, as (kind, target, draw, term).

        They are solved for at the centre, and each draw then takes one linear step.
        """
        rows, pseudo, few = (
            self.model.rows,
            self.influence.pseudo_outcome(self.estimator),
            self._few(),
        )
        lines, precision = self._lines(rows), self.model.precision[self._free]
        psi, centres, forms, slopes = mean_sides(pseudo.only(few), _DRAWS)[:, 1:], [], [], []
        with single_threaded():
            for kind in self.kinds:
                parts = (self._guesses(kind, rows[b], few) for b in blocks(len(rows), 4096))
                guesses, size = np.hstack([part.mean(axis=1) for part in parts]), kind.of(rows)
                for link, guess, total in zip(
                    self.model.links, guesses, kind.part(psi, rows), strict=True
                ):
                    coef, slope, noise = _solve(
                        link, guess, total, size, rows.weight, lines, precision
                    )
                    centres.append(coef)
                    slopes.append(size * slope)
                    forms.append((Link("identity", noise=noise), precision))
            centre = np.reshape(centres, (len(self.kinds), -1, 1, len(lines)))

            def left(draws: Ints, at: Ints | slice) -> list[tuple[Floats, Floats]]:
                some, found = pseudo.only(draws).on(at), list[Floats]()
                own = sides(some.values(False))[:, 1:]
                for kind, coef in zip(self.kinds, centre, strict=True):
                    means = self._moved(self._guesses(kind, some.rows, draws), coef @ lines[:, at])
                    gaps = kind.part(own, some.rows) - kind.of(some.rows) * means
                    found += [
                        gap / link.unit for gap, link in zip(gaps, self.model.links, strict=True)
                    ]
                return [(gap, slope[at]) for gap, slope in zip(found, slopes, strict=True)]

            steps = fit_lines(left, forms, [lines], rows, self.influence.bootstrap, None)
        moves = np.array([line.deviation - line.deviation.mean(axis=0) for line in steps])
        return np.asarray(centre + moves.reshape(*centre.shape[:2], *moves.shape[1:]))


def with_first_level(others: Floats) -> Floats:
    """Return the chances of all the levels, given those of all but the first."""
    chances = np.maximum(np.vstack([1 - others.sum(axis=0), others]), 1e-6)
    return chances / chances.sum(axis=0)


def _solve(
    link: Link,
    guess: Floats,
    total: Floats,
    size: Floats,
    weight: Floats,
    lines: Floats,
    precision: Floats,
) -> tuple[Floats, Floats, float]:
    """Return the correction, the slope of each row's mean in it, and the dispersion of ψ."""
    scatter = (
        weight @ ((total - size * guess) / link.unit) ** 2 / (weight * size @ link.slope(guess))
    )
    offset: Any = link.centre + link.linear(link.within(guess))
    own, size = replace(link, centre=offset, noise=max(float(scatter), link.noise)), size + 1e-7
    coef = climb(
        own.expansion([lines], total / size, weight * size), 0 * precision, precision
    ).point
    return coef, link.slope(own.mean(coef @ lines)), own.noise
