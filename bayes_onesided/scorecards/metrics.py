"""AUC, Gini, KS and bad rates by band, among all applicants and among the approved alone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import Floats, blocks, evenly_spaced, ratio
from bayes_onesided._util.checks import Answer, Doubt
from bayes_onesided._util.display import SAMPLE_DIMS, data_tree
from bayes_onesided._util.parallel import parallel_map, single_threaded
from bayes_onesided.data import columns
from bayes_onesided.data.alignment import is_name
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.draws import NuisanceDraws
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.ledger import seen_amounts
from bayes_onesided.estimation.rare_events import EventNoise, noise_by_row
from bayes_onesided.evaluation import support
from bayes_onesided.evaluation.bad_counts import bad_levels, with_bad_count
from bayes_onesided.evaluation.extrapolated import overlap_doubts
from bayes_onesided.evaluation.hindsight import hindsight_doubts
from bayes_onesided.questions.functions import call_policy
from bayes_onesided.questions.question import Question
from bayes_onesided.questions.scores import CreditScore, read_score
from bayes_onesided.scorecards.inferred import level_labels
from bayes_onesided.scorecards.ranking import Ranking, debiased_ks, separation

MAX_SCORES, MAX_BANDS = 50, 100
_MAX_DRAWS_TIMES_ROWS = 20_000_000  # Beyond this, fewer draws are used, to bound the time.
_MIN_DRAWS = 200  # Even the longest table gets enough draws for an interval.
_DRAWS_PER_TASK = 8  # A task holds several arrays of (draw, row), so this bounds its memory.


@dataclass(frozen=True, eq=False)
class CreditScores:
    """The user's credit scores, with `values` as (score, row).

    `signs` is +1 for a score on which higher is better, and −1 for the others.
    """

    names: list[str]
    values: Floats
    signs: Floats
    doubts: tuple[Doubt, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoreMetricsRecord(Answer):
    """The record behind `ScoreMetrics`. `bad` says in words which outcomes were counted as bad.

    `bad_levels` are those, if the outcome has levels. `scores` has each score's values by name.
    """

    bad: str
    bad_levels: list[str]
    scores: dict[str, Floats]
    idata: xr.DataTree


def read_scores(scores: Any, higher_is_better: Any, table: Table) -> CreditScores:
    """Read one score, a list of columns, or a mapping from names to scores."""
    if not isinstance(scores, Mapping):
        is_list_of_scores = isinstance(scores, list | tuple) and len(scores) != len(table.included)
        score_list = list(scores) if is_list_of_scores else [scores]
        names = [
            s if is_name(s) and not callable(s) else getattr(s, "name", None) for s in score_list
        ]
        named_scores = [
            ("score" if n is None else n, s) for n, s in zip(names, score_list, strict=True)
        ]
    else:
        named_scores = list(scores.items())
    if not 0 < len(named_scores) <= MAX_SCORES:
        raise DataError(f"Give from 1 to {MAX_SCORES} scores; got {len(named_scores):,}.")
    if len({str(name) for name, _ in named_scores}) < len(named_scores):
        raise DataError(
            "Two of the scores have the same name. Pass a mapping from names to scores."
        )
    values, signs, doubts = [], [], list[Doubt]()
    for name, score in named_scores:
        higher_is_safer = (
            higher_is_better.get(name)
            if isinstance(higher_is_better, Mapping)
            else higher_is_better
        )
        if not isinstance(higher_is_safer, bool | np.bool_):
            raise TypeError(
                "higher_is_better must be True or False, or a mapping from each score's name to "
                f"one of them; got {higher_is_safer!r} for {name!r}."
            )
        score_spec = CreditScore(
            score if isinstance(score, str) else name, bool(higher_is_safer), table.reader
        )
        read = partial(read_score, score_spec, table=table)
        evaluations = (
            call_policy(score, table, f"score {name!r}", read, doubts)
            if callable(score)
            else [read(score)]
        )
        if not np.array_equal(evaluations[0], evaluations[-1]):
            raise DataError(
                f"Score {name!r} changes with the past decision, or from one call to the next. A "
                "score must follow from what was known of the applicant beforehand."
            )
        values.append(evaluations[0])
        signs.append(1.0 if higher_is_safer else -1.0)
    return CreditScores(
        [str(name) for name, _ in named_scores], np.stack(values), np.array(signs), tuple(doubts)
    )


def score_metrics(
    influence: InfluenceFunctions,
    scores: CreditScores,
    bad: Any,
    bands: int,
    estimator: str,
) -> ScoreMetricsRecord:
    """Return draws of each score's AUC, Gini, KS and bad rates, for `Fit.score_metrics`.

    Among all applicants, a row is bad by the pseudo-outcome ψ of being bad. Among the approved, it
    is bad by its observed outcome. Both use the draw's Bayesian bootstrap weights.
    """
    if not isinstance(bands, int | np.integer) or not 2 <= bands <= MAX_BANDS:
        raise ValueError(f"bands must be a whole number from 2 to {MAX_BANDS}; got {bands!r}.")
    posterior, table = influence.posterior, influence.spec.table
    bad, meaning = read_bad(influence, bad)
    ledger = with_bad_count(influence, Question.mean(table).ledger, bad)
    rows = influence.model.rows  # A running loan counts here, by its chance of going bad.
    targets = rows.targets if ledger.event is None else np.vstack([rows.targets, ledger.event[0]])
    known = (rows.seen > 0) & table.approved
    observed_bad = seen_amounts(ledger.amounts[-1], known.astype(float), targets * known)
    if not 0 < observed_bad.sum() < known.sum():
        raise DataError(
            f"With {meaning} as bad, the known outcomes are all good or all bad, so no score can "
            "tell them apart. Choose another bad=."
        )
    safety = scores.values * scores.signs[:, None]
    rankings = [Ranking.of(values, table.weight, bands) for values in safety]
    riskier_half = np.array([values < np.median(values) for values in safety], dtype=float)

    pseudo, noise = influence.draws(estimator), influence.event_noise(estimator, ledger.event)
    draw_indices = evenly_spaced(len(pseudo), max(_MIN_DRAWS, _MAX_DRAWS_TIMES_ROWS // len(table)))
    measure_batch = _BatchMetrics(
        rankings,
        ledger.amounts[-1, :, 0],
        ledger.event,
        known,
        observed_bad,
        np.r_[riskier_half, 1 - riskier_half],
    )
    tasks = [
        (pseudo.only(draws), [event.only(draws) for event in noise])
        for draws in (draw_indices[b] for b in blocks(len(draw_indices), _DRAWS_PER_TASK))
    ]
    with single_threaded():
        batch_metrics = list(
            parallel_map(measure_batch, tasks, label=posterior.progress_label("Ranking"))
        )
    metrics = {
        name: np.concatenate([of_batch[name] for of_batch in batch_metrics])
        for name in batch_metrics[0]
    }
    unbalanced = support.unbalanced(
        metrics.pop("imbalance")[..., None], metrics.pop("size")[..., None]
    )
    for prefix, included in (("", 1.0), ("approved_", known)):
        mean_bad_weight = (
            table.weight
            * metrics.pop(f"{prefix}bad_sum").sum(axis=0, keepdims=True)
            / len(draw_indices)
        )
        total_weight = (table.weight * included)[None]
        ks_at_mean = np.concatenate(
            [separation(r, total_weight, mean_bad_weight).ks for r in rankings]
        )
        metrics[f"{prefix}ks"] = debiased_ks(metrics[f"{prefix}ks"], ks_at_mean)
    metrics |= {f"{prefix}gini": 2 * metrics[f"{prefix}auc"] - 1 for prefix in ("", "approved_")}

    by_chain = (
        posterior.by_chain if len(draw_indices) == len(pseudo) else lambda values: values[None]
    )
    coords = {"score": scores.names, "band": np.arange(1, metrics["bad_rate"].shape[2] + 1)}
    draws = xr.Dataset(
        {name: ((*SAMPLE_DIMS, *coords)[: v.ndim + 1], by_chain(v)) for name, v in metrics.items()},
        coords,
        {"estimator": estimator, "bad": meaning},
    )
    doubts = (
        *scores.doubts,
        *_reversed_score_doubts(scores.names, metrics["approved_auc"], meaning),
        *hindsight_doubts(influence, scores.names, list(scores.values), "score"),
        *_imbalance_doubts(
            scores.names, unbalanced.reshape(2, -1).any(axis=0) & (estimator != "missing_at_random")
        ),
        *overlap_doubts(influence),
    )
    idata = data_tree(
        posterior=draws,
        constant_data=_describe_bands(table, scores, rankings).assign_coords(coords),
    )
    return ScoreMetricsRecord(
        fit=posterior.fingerprint,
        estimator=estimator,
        doubts=doubts,
        bad=meaning,
        bad_levels=bad if table.levels else [],
        scores=dict(zip(scores.names, scores.values, strict=True)),
        idata=idata,
    )


@dataclass(frozen=True, eq=False)
class _BatchMetrics:
    """Computes the metrics of every score for one batch of draws.

    The indicator of a bad outcome is linear in the targets, with the intercept and slopes
    `bad_terms`. `event` describes one more target, if one is needed to say which outcomes are bad.
    `known` marks the approved rows with a known outcome, and `observed_bad` says how far each is
    bad. `score_halves` is (2 × score, row), and marks the riskier and then the safer half by each
    score.
    """

    rankings: list[Ranking]
    bad_terms: Floats
    event: Floats | None
    known: np.ndarray
    observed_bad: Floats
    score_halves: Floats

    def __call__(self, pseudo: NuisanceDraws, noise: list[EventNoise]) -> dict[str, Floats]:
        rows = pseudo.rows
        weight = pseudo.weights[:, rows.resampling_unit] * rows.weight
        by_side = weight * np.stack([rows.approved, 1 - rows.approved])[:, None]
        bad, imbalance = by_side * self.bad_terms[0], np.empty(weight.shape)
        for block in blocks(len(rows), 4096):
            event = None if self.event is None else self.event[:, block]
            pseudo_values = pseudo.on(block).pseudo_outcomes(False, event)
            imbalance[:, block] = pseudo_values.imbalance
            for slope, approved_part, rejected_part in zip(
                self.bad_terms[1:], pseudo_values.approved, pseudo_values.rejected, strict=True
            ):
                bad[0, :, block] += slope * weight[:, block] * approved_part
                bad[1, :, block] += slope * weight[:, block] * rejected_part
        allowance = noise_by_row(noise, np.outer(self.bad_terms[1:], rows.weight), loans=False)
        metrics = {
            "imbalance": (weight * imbalance) @ self.score_halves.T,
            "size": (weight * rows.judged_reject) @ self.score_halves.T,
        }
        populations = {
            "": (by_side, bad + allowance),
            "approved_": (weight * self.known, weight * self.observed_bad),
        }
        for prefix, weight_and_bad in populations.items():
            auc, ks, rates = zip(
                *(separation(r, *weight_and_bad) for r in self.rankings), strict=True
            )
            metrics[f"{prefix}auc"], metrics[f"{prefix}ks"] = (
                np.stack(auc, axis=1),
                np.stack(ks, axis=1),
            )
            metrics[f"{prefix}bad_rate"] = _stack_padded(list(rates)).swapaxes(0, 1)
        metrics["bad_sum"] = (bad.sum(axis=0) / weight).sum(axis=0, keepdims=True)
        metrics["approved_bad_sum"] = len(weight) * self.observed_bad[None]
        return metrics


def _stack_padded(by_band: list[Floats]) -> Floats:
    """Stack arrays by band, with NaN where a heavily tied score has fewer bands than the others."""
    padded = np.full(
        (len(by_band), *by_band[0].shape[:-1], max(b.shape[-1] for b in by_band)), np.nan
    )
    for row, values in zip(padded, by_band, strict=True):
        row[..., : values.shape[-1]] = values
    return padded


def _describe_bands(table: Table, scores: CreditScores, rankings: list[Ranking]) -> xr.Dataset:
    """Return each band's range of scores, share, past approval rate and predicted bad rate.

    Only a score that lies from 0 to 1 is read as a probability, and so predicts a bad rate.
    """
    band_figures = []
    for values, sign, ranking in zip(scores.values, scores.signs, rankings, strict=True):
        size, total, approved = ranking.by_band(
            ranking.by_score(table.weight * np.stack([np.ones(len(table)), values, table.approved]))
        )
        mean, is_chance = ratio(total, size), values.min() >= 0 and values.max() <= 1
        ends = (
            f.reduceat(sign * ranking.distinct, ranking.band_starts)
            for f in (np.minimum, np.maximum)
        )
        predicted = (1 - mean if sign > 0 else mean) * (1 if is_chance else np.nan)
        band_figures.append(np.stack([*ends, size / size.sum(), approved / size, predicted]))
    names = ("lowest", "highest", "share", "approval_rate", "predicted")
    stacked = _stack_padded(band_figures).swapaxes(0, 1)
    return xr.Dataset({n: (("score", "band"), v) for n, v in zip(names, stacked, strict=True)})


def read_bad(influence: InfluenceFunctions, bad: Any) -> tuple[Any, str]:
    """Return the bad outcomes in the form that `with_bad_count` takes, and in words."""
    table = influence.spec.table
    name = table.roles.outcome
    if not table.levels:
        if not callable(bad):
            raise DataError(
                f"Column {name!r} is a number, so say which outcomes are bad with a function of "
                "it, such as bad=lambda y: y < 0."
            )
        return bad, f"the values of {name} that bad= marks"
    labels = level_labels(influence.spec)
    if bad is None and len(labels) > 2:
        raise DataError(
            f"Column {name!r} has the levels {columns.listing(labels.tolist())}. Name the bad "
            "ones with bad=."
        )
    is_bad = bad_levels(table, None, bad)
    bad, bad_labels = np.array(table.levels)[is_bad].tolist(), labels[is_bad]
    spelled = (f"{label:g}" if isinstance(label, float) else str(label) for label in bad_labels)
    return bad, f"{name} = {' or '.join(spelled)}"


def _reversed_score_doubts(names: list[str], auc: Floats, meaning: str) -> Iterator[Doubt]:
    """Yield a doubt about scores whose AUC, given as (draw, score), is under ½ in every draw."""
    if reversed_names := [
        n for n, highest_auc in zip(names, auc.max(axis=0), strict=True) if highest_auc < 0.5
    ]:
        yield Doubt(
            f"The score {columns.listing(reversed_names)} ranks the approved backwards, with "
            f"{meaning} counted as bad. Check higher_is_better= and bad=."
        )


def _imbalance_doubts(names: list[str], unbalanced: np.ndarray) -> Iterator[Doubt]:
    """Yield a doubt about scores along which the weighted approvals do not match the rejections."""
    if flagged_names := [name for name, flagged in zip(names, unbalanced, strict=True) if flagged]:
        yield Doubt(
            f"The figures of {columns.listing(flagged_names)} may be biased: along the score, the "
            "weighted past approvals do not stand in for the past rejections. If it drove "
            "approval, add it to the covariates. See also fit.diagnose()."
        )
