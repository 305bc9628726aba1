"""The estimators: each turns a posterior into scores for every draw and row, tile by tile."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints, blocks
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.influence import steps
from bayes_onesided.influence.kernels import bootstrap_weights
from bayes_onesided.influence.root import Root, linearised, solve, solve_at
from bayes_onesided.influence.tile import Eta, Scores, Tile, batches
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.likelihood import Draws, Likelihood, Rows

ESTIMATORS = ("debiased", "eif", "plugin", "missing_at_random")

# Many rows are not enough for straight lines: γ must be known to within this, per outcome step.
_LINEAR_SPREAD = 0.15


@dataclass(frozen=True, eq=False)
class Scorer:
    """Makes W and the scores on demand, so that no (draw, row) array is ever held whole.

    `eta` is None for the plug-in estimator. With a `root`, the scores are linear in η around
    it, and `draws` is the one outcome law that they use.
    """

    likelihood: Likelihood
    rows: Rows
    draws: Draws
    keys: Ints
    eta: Eta | None
    converged: Bools
    root: Eta | None = None

    @property
    def selection(self) -> Floats:
        return self.draws.selection if self.eta is None else self.eta.selection

    def on(self, block: slice | Ints) -> "Scorer":
        return replace(self, rows=self.rows[block])

    def only(self, draws: slice) -> "Scorer":
        return replace(
            self,
            draws=self.draws if self.root else self.draws[draws],
            keys=self.keys[draws],
            eta=self.eta and self.eta.take(draws),
            converged=self.converged[draws],
        )

    def pieces(self) -> list[tuple[slice, slice]]:
        """Cut (draws, rows) into tasks: by rows, or by draws if the rows are few."""
        draws, rows = len(self.keys), len(self.rows)
        if rows <= steps.ONE_BLOCK:
            return [(some, slice(0, rows)) for some in blocks(draws, 64)]
        return [(slice(0, draws), block) for block in blocks(rows)]

    def tiles(self) -> Iterator[tuple[slice, Floats, Scores]]:
        """Yield a batch of draws, their weights W, and their scores."""
        rows = self.rows
        root = self.root and Root(Tile(self.likelihood, rows, self.draws), self.root)
        for batch in batches(len(self.keys), len(rows)):
            if self.eta is None:
                scores = Tile(self.likelihood, rows, self.draws[batch]).plugin_scores()
            else:
                source = root or Tile(self.likelihood, rows, self.draws[batch])
                scores = source.scores(self.eta.take(batch))
            yield batch, bootstrap_weights(self.keys[batch], rows.cluster, rows.weight), scores


class Influence:
    """What the estimators derive from a posterior, whatever the policy. A fit owns one."""

    def __init__(self, posterior: Posterior) -> None:
        self.posterior, self.spec = posterior, (spec := posterior.spec)
        self.likelihood, self.rows, self.draws = spec.likelihood, spec.rows, posterior.draws
        self.label = posterior.bar("Debiasing")
        sd = spec.parameters.prior_sd(self.draws.scales.mean(axis=0))[self.likelihood.approval_span]
        if spec.identify == "shadow":
            self._add_anchor_column()
            sd = np.append(sd, 1.0)
        sd = np.append(sd, 1.0)
        rng = np.random.default_rng([posterior.seed, 1])
        self.keys = rng.integers(2**63, size=len(self.draws))
        fresh = rng.standard_normal((len(self.draws), len(sd))) * sd
        self.prior = steps.Prior(sd**-2, spec.selection, fresh)
        self._many_rows = len(self.rows) > steps.ONE_BLOCK and spec.leak.fixed
        self._sharp = self.draws.selection.std() * spec.outcome_step < _LINEAR_SPREAD
        self._scorers: dict[str, Scorer] = {}

    @cached_property
    def centre(self) -> Tile:
        """The posterior mean, on all rows."""
        return Tile(self.likelihood, self.rows, self.draws.mean())

    @cached_property
    def root(self) -> Root:
        """The root of the score nearest the posterior mean: the frequentist estimate."""
        return solve(self.centre, self.prior)

    @cached_property
    def at_random(self) -> Root:
        """The doubly robust estimate that takes outcomes to be missing at random."""
        point = replace(self.draws.mean(), leak=np.zeros(1))
        return solve_at(self.likelihood, self.rows, point, self.prior, 0.0)

    def point_scorer(self, root: Root) -> Scorer:
        """Return a scorer of one draw at a root. Sum it without the bootstrap."""
        tile = root.tile
        return Scorer(
            tile.likelihood, tile.rows, tile.draws, self.keys[:1], root.eta, np.array([root.found])
        )

    def scorer(self, estimator: str, executor: Executor | None = None) -> Scorer:
        if estimator not in ESTIMATORS:
            raise ValueError(f"estimator must be one of {ESTIMATORS}; got {estimator!r}.")
        if estimator not in self._scorers:
            self._scorers[estimator] = self._make_scorer(estimator, executor)
        return self._scorers[estimator]

    def _make_scorer(self, estimator: str, executor: Executor | None) -> Scorer:
        likelihood, rows, draws, keys, prior = (
            self.likelihood,
            self.rows,
            self.draws,
            self.keys,
            self.prior,
        )
        everywhere = np.ones(len(draws), dtype=bool)
        if estimator in ("plugin", "eif"):
            eta = None if estimator == "plugin" else Tile(likelihood, rows, draws).eta
            return Scorer(likelihood, rows, draws, keys, eta, everywhere)
        root = None
        if estimator == "missing_at_random":
            root, prior = self.at_random, replace(prior, selection=Belief.of(0))
            zeros = np.zeros(len(draws))
            draws = replace(draws, coef=draws.coef.copy(), selection=zeros, leak=zeros)
            draws.coef[:, likelihood.approval_span] = root.eta.coef
        elif self._many_rows and self._sharp:
            root = self.root
        if self._many_rows and root and root.found:
            eta = linearised(root, keys, prior, executor, self.label)
            return Scorer(likelihood, rows, root.tile.draws, keys, eta, everywhere, root.eta)
        moved = steps.debias(likelihood, rows, draws, keys, prior, executor, self.label)
        return Scorer(likelihood, rows, draws, keys, *moved)

    def _add_anchor_column(self) -> None:
        """Give B the column K(−γ | u, z̄), so that a plain linear logit lies inside the model."""
        point = self.draws.mean()
        column = self.likelihood.at(point, self.rows).anchor.log_mgf(-point.selection)
        column = np.broadcast_to(column, (1, len(self.rows)))
        covariates, shadow, approval = self.likelihood.widths
        self.likelihood = replace(self.likelihood, widths=(covariates, shadow, approval + 1))
        self.rows = replace(
            self.rows, approval=np.vstack([self.rows.approval, column - column.mean()])
        )
        self.draws = replace(self.draws, coef=np.pad(self.draws.coef, ((0, 0), (0, 1))))
