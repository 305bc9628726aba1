"""The totals of every cut-off on a score, or of every pair of them, from one pass over the rows.

The cut-offs part the rows into bands, numbered from the safest. The pair (u, l) approves the bands
up to u, and refers the later ones up to l. With A and R the cumulative totals of approving and of
referring the bands, its total is

    A(u) + R(l) − R(u) + the stand-ins that it calls on

A judged row stands in for the ruled rows of its leaf only if some of those are referred too (see
`questions.referrals`). If its own band has any, that is so whenever the row is referred, and R
holds the term. Otherwise it depends on whether the pair reaches the nearest band that has any, so
such rows are summed apart, in cells that share those nearest bands.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.estimation.ledger import Ledger
from bayes_onesided.questions.arguments import Arguments, Groups, PerTable
from bayes_onesided.questions.ledgers import (
    PopulationLedger,
    map_ledgers,
    underwriters_of,
    with_policies,
)
from bayes_onesided.questions.policies import STATUS_QUO
from bayes_onesided.questions.policy_words import StatedWords
from bayes_onesided.questions.question import Question
from bayes_onesided.questions.referrals import APPROVE, REFER, actions_of


class Pairs(NamedTuple):
    """For each pair, the last band that is `approved`, and the last that is not rejected."""

    approved: Ints
    referred: Ints

    def only(self, rows: slice | Bools) -> "Pairs":
        return Pairs(self.approved[rows], self.referred[rows])


class LadderCells(NamedTuple):
    """The groups of a ladder's ledger, in the order of their `band`.

    The ledger's first policy approves the eligible, and that at `referring` refers them, if any
    does. Each later policy holds one side's conditional stand-ins. `nearest` is (such policy, 2,
    cell): the nearest band below, and above, whose referral calls on them.
    """

    band: Ints
    referring: int | None
    nearest: Ints

    def cumulated(self, by_cell: Floats, last: Ints) -> Floats:
        """Add up (draw, cell, ...) over the bands up to each of the `last`."""
        reached = np.searchsorted(self.band, last, side="right")
        return np.insert(by_cell.cumsum(axis=1), 0, 0.0, axis=1)[:, reached]

    def combined(self, by_cell: Floats, pairs: Pairs) -> Floats:
        """Turn totals as (draw, cell, policy, ...) into those of pairs, as (draw, pair, ...)."""
        totals = self.cumulated(by_cell[:, :, 0], pairs.approved)
        if self.referring is None:
            return totals
        upper, lower = (last[:, None] for last in pairs)
        referred = (upper < self.band) & (self.band <= lower)
        masks = [referred & ((upper < below) | (above <= lower)) for below, above in self.nearest]
        for policy, mask in enumerate([referred, *masks], self.referring):
            used = mask.any(axis=0)
            by_pair = np.tensordot(1.0 * mask[:, used], by_cell[:, used, policy], (1, 1))
            totals += by_pair.swapaxes(0, 1)
        return totals


@dataclass(frozen=True, eq=False)
class Ladder:
    """The applicants in `bands` by their score, and the rest of what was asked.

    `approving` are the actions that approve all who are eligible, and `referring` those that refer
    them, if pairs are wanted. `references` has the status quo and then any other baseline, which
    `baseline_words` describes.
    """

    arguments: Arguments
    bands: Sequence[Ints]
    cutoff_count: int
    approving: PerTable
    referring: PerTable | None
    references: dict[str, PerTable]
    baseline_words: StatedWords
    payoff: PerTable

    @property
    def pairs(self) -> Pairs:
        """Every pair or, without referrals, every cut-off paired with itself."""
        if self.referring is None:
            return Pairs(np.arange(self.cutoff_count), np.arange(self.cutoff_count))
        return Pairs(*np.triu_indices(self.cutoff_count))

    def ledger(self, others: Sequence[PerTable]) -> tuple[Ledger, LadderCells]:
        """Return the ledger by cell. Its policies after the first start with the `others`."""
        policies = [self.approving, *others, *([self.referring] if self.referring else [])]
        ledger: Ledger = self.arguments.ledger(policies, self.payoff, Groups(self.bands, []))
        shape = (self.cutoff_count + 2,) * 5
        nearest = [np.tile(self._unreachable, (2, 1, len(bands))) for bands in self.bands]
        sides = np.zeros(2, dtype=bool)
        if self.referring:
            ledger, nearest[0], sides = self._with_stand_ins_apart(ledger)
        keys = [
            np.ravel_multi_index((bands, *(ends + 1).reshape(4, -1)), shape)
            for bands, ends in zip(self.bands, nearest, strict=True)
        ]
        present, cell = np.unique(np.concatenate(keys), return_inverse=True)
        band, *ends = np.unravel_index(present, shape)
        in_book, in_population = np.split(cell, [len(self.bands[0])])
        ledger = replace(ledger, group=in_book, groups=len(present))
        if isinstance(ledger, PopulationLedger):
            new = replace(ledger.new, group=in_population, groups=len(present))
            ledger = replace(ledger, new=new)
        referring = len(policies) - 1 if self.referring else None
        return ledger, LadderCells(band, referring, np.reshape(ends, (2, 2, -1))[sides] - 1)

    def question(self, position: int, name: str, words: StatedWords) -> Question:
        """Return the question that `evaluate` would ask of one of the `pairs`."""
        upper, lower = (last[position] for last in self.pairs)
        actions = [
            a * (bands <= upper) for a, bands in zip(self.approving, self.bands, strict=True)
        ]
        for i, referring in enumerate(self.referring or () if lower > upper else ()):
            inside = (upper < self.bands[i]) & (self.bands[i] <= lower)
            actions[i] = np.concatenate([actions[i], referring[REFER:] * inside])
        policies, baseline = self.references | {name: actions}, [*self.references][-1]
        together = Groups([0 * bands for bands in self.bands], [])
        return Question(
            list(policies),
            self.arguments.ledger(list(policies.values()), self.payoff, together),
            baseline_position=int(baseline != STATUS_QUO),
            descriptions={baseline: self.baseline_words, name: words},
            all_have_payoff=not np.isnan(self.payoff[0]).any(),
        )

    def changes(
        self, cells: LadderCells, ledger: Ledger, baseline: int | None
    ) -> tuple[Bools, Bools]:
        """Return whether each pair adds to a baseline's approvals, and whether it removes any.

        Each is (side, pair), for `Totals.over`. A changed referral may end either way, and a
        `baseline` of None is the status quo.
        """
        counts = np.zeros((5, 2, ledger.groups))
        for rows in (ledger, *([ledger.new] if isinstance(ledger, PopulationLedger) else [])):
            actions, approved, referred = actions_of(rows), np.array([[1], [0]]), np.zeros((2, 1))
            if baseline is not None:
                approved = actions[baseline, APPROVE]
                referred = actions[baseline, REFER] if underwriters_of(ledger) else referred
            eligible = actions[0, APPROVE]
            marks = eligible > approved, eligible < approved, approved > 0, eligible != referred
            for count, marked in zip(counts, (*marks, referred > 0), strict=True):
                marked = np.broadcast_to(marked, eligible.shape)
                count += [np.bincount(rows.group, side, ledger.groups) for side in marked]
        more, fewer, approves, differs, refers = counts
        upper, lower = self.pairs
        removed = cells.cumulated(fewer - approves, upper) + approves.sum(axis=1, keepdims=True)
        in_band = cells.cumulated(differs - refers, lower) - cells.cumulated(
            differs - refers, upper
        )
        refers_others = (in_band.sum(axis=0) + refers.sum()) > 0.5
        return (cells.cumulated(more, upper) > 0.5) | refers_others, (removed > 0.5) | refers_others

    @property
    def _unreachable(self) -> Ints:
        """A band below and a band above that no pair refers."""
        return np.array([[-1], [self.cutoff_count]])

    def _with_stand_ins_apart(self, ledger: Ledger) -> tuple[Ledger, Ints, Bools]:
        """Move the last policy's conditional stand-ins into a policy for each side that has any.

        Also return each row's nearest bands as (side, 2, row), and a mask of those sides.
        """
        underwriters, band, count = underwriters_of(ledger), self.bands[0], self.cutoff_count
        assert underwriters is not None
        refer, leaf = actions_of(ledger)[:, REFER], underwriters.leaf
        has_ruled = np.zeros((2, leaf.max() + 1, count + 1), dtype=bool)
        side, row = np.nonzero(refer[-1] * underwriters.ruled)
        has_ruled[side, leaf[row], band[row]] = True
        position = np.arange(count + 1)
        below = np.maximum.accumulate(np.where(has_ruled, position, -1), axis=2)
        above = np.minimum.accumulate(np.where(has_ruled, position, count)[..., ::-1], axis=2)
        nearest = np.stack([below[:, leaf, band], above[..., ::-1][:, leaf, band]], axis=1)
        terms, always = refer[-1] * underwriters.weight, has_ruled[:, leaf, band]
        conditional = (terms != 0) & ~always & (nearest != self._unreachable).any(axis=1)
        sides = conditional.any(axis=1)
        stand_ins = np.vstack(
            [
                underwriters.stand_ins(refer)[:-1],
                (terms * always).sum(axis=0),
                (terms * conditional)[sides],
            ]
        )
        ledger = with_policies(ledger, lambda a: np.pad(a, [(0, sides.sum()), *[(0, 0)] * 3]))
        fixed = {"underwriters": underwriters._replace(fixed_stand_ins=stand_ins)}
        ledger = map_ledgers(ledger, lambda old: replace(old, **fixed))  # type: ignore[arg-type]
        return ledger, np.where(conditional[:, None], nearest, self._unreachable), sides
