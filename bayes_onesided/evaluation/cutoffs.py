"""The strategy curve: what each cut-off on a score, or each pair of them, would do."""

from collections.abc import Hashable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import Floats, blocks, ratio
from bayes_onesided._util.checks import Answer, Doubt
from bayes_onesided._util.display import SAMPLE_DIMS, data_tree
from bayes_onesided._util.parallel import single_threaded
from bayes_onesided.data.alignment import is_name
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.ledger import Ledger, Totals
from bayes_onesided.evaluation import support
from bayes_onesided.evaluation.bad_counts import with_bad_count
from bayes_onesided.evaluation.extrapolated import overlap_doubt, who_is_extrapolated
from bayes_onesided.evaluation.hindsight import hindsight_doubts
from bayes_onesided.evaluation.ladder import Ladder, LadderCells, Pairs
from bayes_onesided.evaluation.totals import (
    additive_totals,
    referral_totals,
    reweighted_book,
    with_valid_bounds,
)
from bayes_onesided.evaluation.values import never_judged_share, referral_doubts
from bayes_onesided.questions.arguments import Arguments, PerTable
from bayes_onesided.questions.ledgers import PAYOFF, underwriters_of
from bayes_onesided.questions.policies import STATUS_QUO, Strategy
from bayes_onesided.questions.policy_words import describe_eligibility, stated_words
from bayes_onesided.questions.population.record import Population
from bayes_onesided.questions.question import FREE_REFERRALS
from bayes_onesided.questions.referrals import COST, REFER, actions_of
from bayes_onesided.questions.rounding import format_exactly, roundest_between
from bayes_onesided.questions.scores import CreditScore, GivenScores, read_score

PROPOSAL = "proposal"  # what a chosen cut-off is called among policies
# The default and the greatest number of cut-offs: alone, and when every pair of them is valued.
_CUTOFFS, _PAIRED_CUTOFFS = (100, 1000), (40, 100)
_BLOCK_PAIRS = 128


class CutoffOptions(NamedTuple):
    """The options of `Fit.cutoffs`."""

    higher_is_better: bool
    payoff: Any
    bad: Any
    at: Sequence[float] | None
    eligible: Any
    refer_cost: Any
    baseline: Any
    estimator: str


@dataclass(frozen=True, eq=False, kw_only=True)
class CutoffDraws(Answer):
    """Draws of each candidate's figures on a `score`, for the book or for a `population`.

    The candidates run along `dim`, which is "cutoff" or "pair", in the order of the score's values.
    `order` has their positions among the `ladder`'s pairs. `values` are the score's, on each table.
    `extrapolated` is a sentence that names those whose outcomes are, if any cut-off takes them.
    `bad` and `refer_cost` are the user's arguments.
    """

    idata: xr.DataTree
    dim: str
    score: CreditScore
    values: PerTable
    ladder: Ladder
    order: np.ndarray
    bad: Any
    refer_cost: Any
    extrapolated: str
    population: Population | None = None

    def doubts_at(self, position: int) -> Iterator[Doubt]:
        """Yield the doubts about one candidate, beyond those about the whole curve."""
        shares = self.idata["constant_data"].dataset.isel({self.dim: position})
        never_judged = np.atleast_2d(shares["never_judged"].item())
        yield from referral_doubts([PROPOSAL], never_judged)
        share = shares["unsupported"].item()
        if share >= support.WARNING_SHARE and share > never_judged.item():
            yield overlap_doubt(
                f"the outcomes of {share:.0%} of this cut-off's approvals are extrapolated. "
                f"{self.extrapolated} For worst-case bounds, pass it to fit.evaluate()."
            )


def variable_name(policy: str, name: str) -> str:
    """Return what a curve's `idata` calls a figure of the status quo or of the baseline."""
    return f"{policy.replace(' ', '_')}_{name}"


def cutoffs(
    influence: InfluenceFunctions, arguments: Arguments, score: Any, options: CutoffOptions
) -> CutoffDraws:
    """Compute the strategy curve of `Fit.cutoffs`. `evaluation.ladder` has the method."""
    posterior, estimator, paired = (
        influence.posterior,
        options.estimator,
        options.refer_cost is not None,
    )
    ranking, scores, points, ladder = _read(arguments, score, options)
    # If all are eligible, their past approvals are the status quo, which saves a policy's work.
    named = dict(ladder.references)
    if options.eligible is None:
        del named[STATUS_QUO]
    positions = {STATUS_QUO: 0} | {name: i for i, name in enumerate(named, 1)}
    ledger, cells = ladder.ledger(list(named.values()))
    by_cell = additive_totals(influence, with_bad_count(influence, ledger, options.bad), estimator)
    overall, base = by_cell.merged(), [*ladder.references][-1]
    references = {name: overall.policy(i) for name, i in positions.items()}
    past = references[STATUS_QUO]
    no_rejects = {name: 0 * x for name, x in past._asdict().items() if name.startswith("rejected")}
    references[STATUS_QUO] = past._replace(**no_rejects)
    references = {name: with_valid_bounds(totals, ledger) for name, totals in references.items()}

    def totals_of(pairs: Pairs) -> Totals:
        """Return the totals with the pairs in the place of policies."""
        sums = (cells.combined(total, pairs)[:, None] for total in by_cell[1:])
        return with_valid_bounds(Totals(overall.everyone, *sums), ledger)

    pairs, parts = ladder.pairs, []
    adds, removes = ladder.changes(cells, ledger, None if base == STATUS_QUO else positions[base])
    with single_threaded():
        for block in blocks(len(pairs.approved), _BLOCK_PAIRS):
            totals = totals_of(pairs.only(block))
            flags = adds[:, block, None], removes[:, block, None]
            gain = _payoffs(totals).over(_payoffs(references[base]), *flags)[:, 0, :, 0]
            parts.append(_figures(totals) | {"gain": gain / overall.weight})
    figures = {name: np.hstack([part[name] for part in parts]) for name in parts[0]}
    by_reference = {name: _figures(totals) for name, totals in references.items()}
    if paired:
        referred = referral_totals(influence.draws(estimator), ledger, REFER)
        figures["referral_rate"] = (cells.combined(referred, pairs) / overall.weight).clip(0, 1)
        if base != STATUS_QUO:
            of_baseline = referred[:, :, [positions[base]]].sum(axis=1)
            by_reference[base]["referral_rate"] = (of_baseline / overall.weight).clip(0, 1)

    single = totals_of(pairs.only(pairs.approved == pairs.referred))
    of_named = never_judged_share(influence, ledger, overall)[:, 1 : 1 + len(named)]
    in_sample = hindsight_doubts(influence, [str(ranking.name)], scores[:1], "score")
    doubts = (
        *arguments.doubts,
        *(
            ()
            if estimator == "missing_at_random"
            else _imbalance_doubts(ranking.name, points, single)
        ),
        *(replace(doubt, policies=(PROPOSAL,)) for doubt in in_sample),
        *(referral_doubts(list(named), of_named) if named else ()),
    )
    dim, (upper, lower) = "pair" if paired else "cutoff", (points[last] for last in pairs)
    draws: dict[str, Any] = {
        name: ((*SAMPLE_DIMS, dim), posterior.by_chain(v)) for name, v in figures.items()
    }
    for policy, of_policy in by_reference.items():
        draws |= {
            variable_name(policy, name): (SAMPLE_DIMS, posterior.by_chain(v[:, 0]))
            for name, v in of_policy.items()
        }
    coords = {"cutoff": (dim, upper)} | ({"refer_cutoff": (dim, lower)} if paired else {})
    offers = (figures["approval_rate"] * overall.weight).mean(axis=0)
    unsupported, never_judged = _extrapolated_shares(influence, ledger, cells, pairs, offers)
    shares = {"unsupported": np.maximum(unsupported, never_judged), "never_judged": never_judged}
    order, attrs = np.lexsort([lower, upper]), {"estimator": estimator, "baseline": base}
    return CutoffDraws(
        fit=posterior.fingerprint,
        estimator=estimator,
        doubts=doubts,
        idata=data_tree(
            posterior=xr.Dataset(draws, coords, attrs).isel({dim: order}),
            constant_data=xr.Dataset({k: (dim, v) for k, v in shares.items()}, coords).isel(
                {dim: order}
            ),
        ),
        dim=dim,
        score=ranking,
        values=scores,
        ladder=ladder,
        order=order,
        bad=options.bad,
        refer_cost=deepcopy(options.refer_cost),
        extrapolated=who_is_extrapolated(influence) if unsupported.max() > 0 else "",
        population=arguments.population,
    )


def _read(
    arguments: Arguments, score: Any, options: CutoffOptions
) -> tuple[CreditScore, PerTable, Floats, Ladder]:
    """Return the score, its values on each table, the cut-offs from the strictest, and a ladder."""
    higher_is_better, payoff, _, at, eligible, refer_cost, baseline, _ = options
    if not isinstance(higher_is_better, bool | np.bool_):
        raise TypeError(f"higher_is_better must be True or False; got {higher_is_better!r}.")
    if callable(score):
        raise DataError("The score must be a column, a Series or an array, not a function.")
    sign, book, table = 1.0 if higher_is_better else -1.0, arguments.book, arguments.tables[-1]
    name = score if is_name(score) else getattr(score, "name", None)
    ranking = CreditScore("score" if name is None else name, bool(higher_is_better), book.reader)
    scores = arguments.read(score, partial(read_score, ranking), f"the score {ranking.name!r}")
    ranking = ranking._replace(given=GivenScores.of(score, scores[-1], table))
    passes = 1 if eligible is None else eligible
    approving, referring = [d[None] for d in arguments.decisions(passes, "eligible")], None
    if not approving[-1].any():
        raise DataError("Nobody is eligible. Give eligible= as true for those who may be approved.")
    if eligible is not None:
        stored = eligible if callable(eligible) else deepcopy(eligible)
        words = describe_eligibility(eligible, book, approving[0][0])
        ranking = ranking._replace(eligible=stored, eligibility=words)
    references = arguments.baseline_actions(baseline)
    if refer_cost is not None:
        referring = arguments.actions(Strategy(refer=passes, refer_cost=refer_cost), "the band")
        if len(references) == 1 and referring[0][COST].any():
            arguments.doubts.append(FREE_REFERRALS)

    # Risk rises down the ranking, whichever way the score runs.
    risks = [-sign * values for values in scores]
    default, most = _CUTOFFS if refer_cost is None else _PAIRED_CUTOFFS
    limits = (
        _percentile_limits(risks[-1], table.weight, default)
        if at is None
        else np.unique(-sign * _read_at(at, most))
    )
    ladder = Ladder(
        arguments=arguments,
        bands=[np.searchsorted(limits, risk) for risk in risks],
        cutoff_count=len(limits),
        approving=approving,
        referring=referring,
        references=references,
        baseline_words=stated_words(baseline),
        payoff=arguments.payoff(payoff, [approving, *references.values()]),
    )
    return ranking, scores, -sign * limits + 0.0, ladder


def _extrapolated_shares(
    influence: InfluenceFunctions, ledger: Ledger, cells: LadderCells, pairs: Pairs, offers: Floats
) -> tuple[Floats, Floats]:
    """Return each pair's share of approvals without support, and of referrals never judged."""
    pseudo, book = reweighted_book(influence.missing_at_random, ledger)

    def by_pair(values: Any) -> Floats:
        """Add up (policy, row) with the sampling weights."""
        by_cell = [np.bincount(ledger.group, pseudo.rows.weight * x, ledger.groups) for x in values]
        return cells.combined(np.transpose(by_cell)[None], pairs)[0]

    approvals = np.where(pseudo.rows.approved, *book.decisions.swapaxes(0, 1))
    unsupported = ratio(
        by_pair(approvals * support.unsupported_rows(influence)), by_pair(approvals)
    )
    never_judged = 0 * offers
    if underwriters := underwriters_of(ledger):
        ruled = (actions_of(ledger)[:, REFER] * underwriters.ruled).sum(axis=1)
        referred = by_pair(ruled * underwriters.never_judged)
        never_judged = ratio(referred, np.maximum(offers, referred))
    return np.nan_to_num(unsupported).clip(0, 1), np.nan_to_num(never_judged)


def _read_at(at: Sequence[float], most: int) -> Floats:
    points = np.asarray(at, dtype=float).ravel()
    if not 0 < len(points) <= most or not np.isfinite(points).all():
        raise ValueError(f"at must hold from 1 to {most:,} finite cut-offs.")
    return points


def _percentile_limits(risk: Floats, weight: Floats, count: int) -> Floats:
    """Return a round number near each of `count` quantiles. The last approves everybody."""
    distinct, position = np.unique(risk, return_inverse=True)
    if len(distinct) <= count:
        return distinct
    share = np.bincount(position, weight).cumsum() / weight.sum()
    windows = (np.arange(1, count)[:, None] + [-0.3, 0.3]) / count
    low, high = np.searchsorted(share, windows).T
    above = np.append(distinct, distinct[-1] + (distinct[-1] - distinct[0]) / count)
    ends = zip(above[np.append(low, -2)], above[np.append(high + 1, -1)], strict=True)
    return np.unique([roundest_between(float(start), float(end)) for start, end in ends])


def _payoffs(totals: Totals) -> Totals:
    """Return the totals of the payoff alone."""
    return Totals(*(x[..., [PAYOFF]] if x.shape[-1] > 1 else x for x in totals))


def _figures(totals: Totals) -> dict[str, Floats]:
    """Return the figures of one group as (draw, policy)."""
    totals, weight = totals.clipped(), totals.weight
    count, _, payoff, bad = np.moveaxis((totals.approved + totals.rejected)[:, 0], -1, 0)
    return {
        "value": payoff / weight,
        "approval_rate": (totals.approved_offers + totals.rejected_offers)[:, 0, :, 0] / weight,
        "bad_rate": np.clip(ratio(bad, count), 0, 1),
    }


def _imbalance_doubts(score: Hashable, points: Floats, totals: Totals) -> Iterator[Doubt]:
    if biased := support.outside_information([format_exactly(p) for p in points.tolist()], totals):
        yield Doubt(
            f"The strategy curve may be biased: at {len(biased):,} cut-offs, from {biased[0]} to "
            f"{biased[-1]}, the weighted past approvals do not stand in for the past rejections. "
            f"If {score!r} or the payoff drove approval, it must be among the covariates; if it "
            "is, overlap may be poor. See also fit.diagnose()."
        )
