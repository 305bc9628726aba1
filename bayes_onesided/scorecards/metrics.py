"""AUC, Gini, KS and bad rates by band, among all applicants and among the approved alone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import Floats, blocks, ratio, spaced
from bayes_onesided._util.checks import Answer, Doubt
from bayes_onesided._util.display import SAMPLE, tree
from bayes_onesided._util.parallel import single_threaded, spread
from bayes_onesided.data import columns
from bayes_onesided.data.alignment import is_name
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation import support
from bayes_onesided.evaluation.bad_counts import bad_levels, with_bad
from bayes_onesided.evaluation.cutoffs import read_score
from bayes_onesided.evaluation.functions import decide
from bayes_onesided.evaluation.hindsight import hindsight
from bayes_onesided.evaluation.question import Question
from bayes_onesided.evaluation.strategy import Score
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.influence.ledger import seen_amounts
from bayes_onesided.influence.pseudo_outcomes import PseudoOutcome
from bayes_onesided.scorecards.inferred import level_labels
from bayes_onesided.scorecards.ranking import Ranking, less_its_luck, separation

MOST_SCORES, MOST_BANDS = 50, 100
_CELLS = 20_000_000  # of draws by rows, beyond which fewer draws are used
_LEAST_DRAWS = 200
_BATCH = 8  # draws


@dataclass(frozen=True, eq=False)
class Scored:
    """The user's scores as (score, row), and the `signs` that make higher better."""

    names: list[str]
    values: Floats
    signs: Floats
    doubts: tuple[Doubt, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Metrics(Answer):
    """`bad` says in words which outcomes were counted as bad."""

    bad: str
    idata: xr.DataTree


def read_scores(scores: Any, higher_is_better: Any, table: Table) -> Scored:
    """Read one score, a list of columns, or a mapping from names to scores."""
    if not isinstance(scores, Mapping):
        listed = isinstance(scores, list | tuple) and len(scores) != len(table.kept)
        given = list(scores) if listed else [scores]
        names = [s if is_name(s) and not callable(s) else getattr(s, "name", None) for s in given]
        pairs = [("score" if n is None else n, s) for n, s in zip(names, given, strict=True)]
    else:
        pairs = list(scores.items())
    if not 0 < len(pairs) <= MOST_SCORES:
        raise DataError(f"Give from 1 to {MOST_SCORES} scores; got {len(pairs):,}.")
    if len({str(name) for name, _ in pairs}) < len(pairs):
        raise DataError(
            "Two of the scores have the same name. Pass a mapping from names to scores."
        )
    values, signs, doubts = [], [], list[Doubt]()
    for name, score in pairs:
        rising = (
            higher_is_better.get(name)
            if isinstance(higher_is_better, Mapping)
            else higher_is_better
        )
        if not isinstance(rising, bool | np.bool_):
            raise TypeError(
                "higher_is_better must be True or False, or a mapping from each score's name to "
                f"one of them; got {rising!r} for {name!r}."
            )
        ranking = Score(score if isinstance(score, str) else name, bool(rising), table.reader)
        read = partial(read_score, ranking, table=table)
        found = (
            decide(score, table, f"score {name!r}", read, doubts)
            if callable(score)
            else [read(score)]
        )
        if not np.array_equal(found[0], found[-1]):
            raise DataError(
                f"Score {name!r} changes with the past decision, or from one call to the next. A "
                "score must follow from what was known of the applicant beforehand."
            )
        values.append(found[0])
        signs.append(1.0 if rising else -1.0)
    return Scored(
        [str(name) for name, _ in pairs], np.stack(values), np.array(signs), tuple(doubts)
    )


def score_metrics(
    influence: InfluenceFunctions,
    scores: Scored,
    bad: Any,
    bands: int,
    estimator: str,
) -> Metrics:
    """Do the work of `Fit.score_metrics`."""
    if not isinstance(bands, int | np.integer) or not 2 <= bands <= MOST_BANDS:
        raise ValueError(f"bands must be a whole number from 2 to {MOST_BANDS}; got {bands!r}.")
    posterior, table = influence.posterior, influence.spec.table
    bad, meaning = _read_bad(influence, bad)
    ledger = with_bad(influence, Question.mean(table).ledger, bad)
    rows = influence.model.rows  # A running loan counts here, by its chance of going bad.
    targets = rows.targets if ledger.event is None else np.vstack([rows.targets, ledger.event[0]])
    known = (rows.seen > 0) & table.approved
    happened = seen_amounts(ledger.amounts[-1], known.astype(float), targets * known)
    if not 0 < happened.sum() < known.sum():
        raise DataError(
            f"With {meaning} as bad, the known outcomes are all good or all bad, so no score can "
            "tell them apart. Choose another bad=."
        )
    safety = scores.values * scores.signs[:, None]
    rankings = [Ranking.of(values, table.weight, bands) for values in safety]
    halves = np.array([values < np.median(values) for values in safety], dtype=float)

    pseudo = influence.pseudo_outcome(estimator)
    kept = spaced(len(pseudo), max(_LEAST_DRAWS, _CELLS // len(table)))
    measure = _Measure(
        rankings, ledger.amounts[-1, :, 0], ledger.event, known, happened, np.r_[halves, 1 - halves]
    )
    tasks = [(pseudo.only(kept[batch]),) for batch in blocks(len(kept), _BATCH)]
    with single_threaded():
        parts = list(spread(measure, tasks, label=posterior.bar("Ranking")))
    found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    off = support.unbalanced(found.pop("imbalance")[..., None], found.pop("size")[..., None])
    for who, among in (("", 1.0), ("approved_", known)):
        centre = table.weight * found.pop(f"{who}parts").sum(axis=0, keepdims=True) / len(kept)
        whole = (table.weight * among)[None]
        at_centre = np.concatenate([separation(r, whole, centre).ks for r in rankings])
        found[f"{who}ks"] = less_its_luck(found[f"{who}ks"], at_centre)
    found |= {f"{who}gini": 2 * found[f"{who}auc"] - 1 for who in ("", "approved_")}

    by_chain = posterior.by_chain if len(kept) == len(pseudo) else lambda values: values[None]
    coords = {"score": scores.names, "band": np.arange(1, found["bad_rate"].shape[2] + 1)}
    draws = xr.Dataset(
        {name: ((*SAMPLE, *coords)[: v.ndim + 1], by_chain(v)) for name, v in found.items()},
        coords,
        {"estimator": estimator, "bad": meaning},
    )
    doubts = (
        *scores.doubts,
        *_backwards(scores.names, found["approved_auc"], meaning),
        *hindsight(influence, scores.names, list(scores.values), "score"),
        *_outside(
            scores.names, off.reshape(2, -1).any(axis=0) & (estimator != "missing_at_random")
        ),
        *support.unsupported_share(influence),
    )
    idata = tree(
        posterior=draws, constant_data=_bands(table, scores, rankings).assign_coords(coords)
    )
    return Metrics(
        fit=posterior.fingerprint, estimator=estimator, doubts=doubts, bad=meaning, idata=idata
    )


@dataclass(frozen=True, eq=False)
class _Measure:
    """Measures every score in a few draws. Being bad is `terms` of the targets."""

    rankings: list[Ranking]
    terms: Floats
    event: Floats | None
    known: np.ndarray
    happened: Floats
    halves: Floats

    def __call__(self, pseudo: PseudoOutcome) -> dict[str, Floats]:
        rows = pseudo.rows
        weight = pseudo.weights[:, rows.unit] * rows.weight
        bad, gap = weight * self.terms[0], np.empty(weight.shape)
        for block in blocks(len(rows), 4096):
            event = None if self.event is None else self.event[:, block]
            scores = pseudo.on(block).values(False, event)
            gap[:, block] = scores.gap
            for slope, kept, added in zip(self.terms[1:], scores.kept, scores.added, strict=True):
                bad[:, block] += slope * weight[:, block] * (kept + added)
        found = {
            "imbalance": (weight * gap) @ self.halves.T,
            "size": (weight * rows.turned_down) @ self.halves.T,
        }
        views = {"": (weight, bad), "approved_": (weight * self.known, weight * self.happened)}
        for who, view in views.items():
            auc, ks, rates = zip(*(separation(r, *view) for r in self.rankings), strict=True)
            found[f"{who}auc"], found[f"{who}ks"] = np.stack(auc, axis=1), np.stack(ks, axis=1)
            found[f"{who}parts"] = (view[1] / weight).sum(axis=0, keepdims=True)
            found[f"{who}bad_rate"] = _padded(list(rates)).swapaxes(0, 1)
        return found


def _padded(by_band: list[Floats]) -> Floats:
    """Stack arrays whose last axes differ in length, as they do for scores with many ties."""
    found = np.full(
        (len(by_band), *by_band[0].shape[:-1], max(b.shape[-1] for b in by_band)), np.nan
    )
    for row, values in zip(found, by_band, strict=True):
        row[..., : values.shape[-1]] = values
    return found


def _bands(table: Table, scores: Scored, rankings: list[Ranking]) -> xr.Dataset:
    """Describe each band. A score from 0 to 1 is read as a probability."""
    described = []
    for values, sign, ranking in zip(scores.values, scores.signs, rankings, strict=True):
        size, total, approved = ranking.by_band(
            ranking.by_score(table.weight * np.stack([np.ones(len(table)), values, table.approved]))
        )
        mean, is_chance = ratio(total, size), values.min() >= 0 and values.max() <= 1
        ends = (
            f.reduceat(sign * ranking.distinct, ranking.bands) for f in (np.minimum, np.maximum)
        )
        predicted = (1 - mean if sign > 0 else mean) * (1 if is_chance else np.nan)
        described.append(np.stack([*ends, size / size.sum(), approved / size, predicted]))
    names = ("lowest", "highest", "share", "approval_rate", "predicted")
    stacked = _padded(described).swapaxes(0, 1)
    return xr.Dataset({n: (("score", "band"), v) for n, v in zip(names, stacked, strict=True)})


def _read_bad(influence: InfluenceFunctions, bad: Any) -> tuple[Any, str]:
    """Return what `with_bad` takes, and the same in words."""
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
    marked = bad_levels(table, None, bad)
    bad, chosen = np.array(table.levels)[marked].tolist(), labels[marked]
    spelled = (f"{label:g}" if isinstance(label, float) else str(label) for label in chosen)
    return bad, f"{name} = {' or '.join(spelled)}"


def _backwards(names: list[str], auc: Floats, meaning: str) -> Iterator[Doubt]:
    if wrong := [n for n, top in zip(names, auc.max(axis=0), strict=True) if top < 0.5]:
        yield Doubt(
            f"The score {columns.listing(wrong)} ranks the approved backwards, with {meaning} "
            "counted as bad. Check higher_is_better= and bad=."
        )


def _outside(names: list[str], off: np.ndarray) -> Iterator[Doubt]:
    if found := [name for name, bad in zip(names, off, strict=True) if bad]:
        yield Doubt(
            f"The figures of {columns.listing(found)} may be biased: along the score, the weighted "
            "past approvals do not stand in for the past rejections. If it drove approval, add it "
            "to the covariates. See also fit.diagnose()."
        )
