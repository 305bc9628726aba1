"""What the model itself says of applicants, before or after seeing the table."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from bayes_onesided._util.arrays import Floats, blocks
from bayes_onesided._util.display import (
    SAMPLE_DIMS,
    Axes,
    Displayed,
    data_tree,
    intervals,
    reworded,
    row_labels,
)
from bayes_onesided._util.parallel import thread_map
from bayes_onesided.errors import DataError
from bayes_onesided.inference.posterior import Posterior, draw_priors, labelled_draws
from bayes_onesided.specification.likelihood import Draws, Features, approval_logp
from bayes_onesided.specification.spec import Specification

MAX_CELLS = 100_000_000
GIVEN = ("all", "approved", "rejected")


class Prediction(Displayed):
    """Draws for each row. Made by `Fit.predict`.

    Attributes
    ----------
    idata
        An ArviZ DataTree whose `posterior` holds `outcome`, the mean outcome among applicants
        like the row, and `approval_probability`, both by `applicant`.

    Examples
    --------
    >>> fit.predict(book.data.head(3)).idata["posterior"]["outcome"].dims
    ('chain', 'draw', 'applicant')
    """

    def __init__(self, idata: xr.DataTree, index: pd.Index, title: str) -> None:
        self.idata, self._index, self._title = idata, index, title

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return each row's mean outcome with its interval, and its chance of approval.

        Parameters
        ----------
        prob
            The mass of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            With the table's index.

        Examples
        --------
        >>> list(fit.predict(book.data.head(3)).summary().columns)
        ['mean', 'sd', 'lower', 'upper', 'approval_probability']
        """
        draws = self.idata["posterior"].to_dataset()
        table = intervals(draws["outcome"], prob).set_axis(self._index)
        return table.assign(
            approval_probability=draws["approval_probability"].mean(SAMPLE_DIMS).data
        )

    def _display(self) -> tuple[str, pd.DataFrame]:
        title = f"{self._title}, with 90% intervals ({len(self._index):,} rows)"
        head = self.idata.isel(applicant=slice(10))
        return title, Prediction(head, self._index[:10], title).summary()


class PriorPredictive(Displayed):
    """What the priors imply for this table. Made by `OneSidedModel.prior_predictive`.

    Attributes
    ----------
    idata
        An ArviZ DataTree whose `prior` holds `selection`, the `odds_ratio` of approval for one
        step in the outcome, the `approval_rate`, and the mean outcome among the approved and
        the rejected.

    Examples
    --------
    >>> implied = model.prior_predictive(random_seed=0)
    >>> "odds_ratio" in implied.idata["prior"]
    True
    """

    def __init__(self, idata: xr.DataTree, labels: dict[str, str]) -> None:
        self.idata, self._labels = idata, labels

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return each quantity's median and interval.

        Parameters
        ----------
        prob
            The mass of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            A row for each quantity.

        Examples
        --------
        >>> implied = model.prior_predictive(random_seed=0)
        >>> "approval_rate" in implied.summary().index
        True
        """
        prior = self.idata["prior"].to_dataset()
        table = pd.concat([intervals(prior[name], prob) for name in prior.data_vars])
        return table.assign(median=[float(prior[name].median()) for name in prior.data_vars])

    @reworded
    def plot(self, *, ax: "Any | None" = None) -> Axes:
        """Draw a histogram of each of four quantities.

        Parameters
        ----------
        ax
            Four Axes. The default is a new figure.

        Returns
        -------
        array of Axes
            The four panels.

        Examples
        --------
        >>> implied = model.prior_predictive(random_seed=0)
        >>> axes = implied.plot()
        """
        from bayes_onesided.plots.prior import prior_histograms

        return prior_histograms(self.idata["prior"].to_dataset(), self._labels, ax)

    def _display(self) -> tuple[str, pd.DataFrame]:
        title = f"What the priors imply, with 90% intervals. {self._labels['odds_ratio']}"
        return title, self.summary()[["median", "lower", "upper"]]


def require_predictable(posterior: Posterior, rows: int, given: str) -> None:
    """Check the arguments of a prediction for so many rows."""
    if given not in GIVEN:
        raise ValueError(f"given must be one of {GIVEN}; got {given!r}.")
    if rows * (count := len(posterior.draws)) > MAX_CELLS:
        raise DataError(
            f"A prediction of {rows:,} rows by {count:,} draws is too large for memory: the "
            f"limit is {MAX_CELLS:,} cells. Pass at most {MAX_CELLS // count:,} rows at a time."
        )


def _implied(spec: Specification, draws: Draws, rows: Features) -> tuple[dict[str, Floats], Floats]:
    """Return the mean outcome on each side, and the chance of approval, as (draw, row)."""
    (law, logit), gamma = spec.likelihood.at(draws.coef, rows), draws.gamma(rows)
    constant, *slopes = spec.table.target_coefficients
    means = {
        side: constant + np.tensordot(slopes, law.tilted_outcomes(tilt), 1)
        for side, tilt in (("approved", 0 * gamma), ("rejected", -gamma))
    }
    return means, expit(logit)


def predict_by_blocks(
    posterior: Posterior,
    frame: pd.DataFrame,
    given: str,
    of_rows: Callable[[slice], tuple[Floats, Floats]],
) -> Prediction:
    """Gather the draws of the mean outcome and the chance of approval, a few rows at a time."""
    outcome, approval = np.empty((2, len(posterior.draws), len(frame)))

    def fill(block: slice) -> None:
        outcome[:, block], approval[:, block] = of_rows(block)

    tasks = [(block,) for block in blocks(len(frame), 256)]
    list(thread_map(fill, tasks, label=posterior.progress_label("Predicting")))
    named = {"outcome": outcome, "approval_probability": approval}
    dataset = xr.Dataset(
        {name: ((*SAMPLE_DIMS, "applicant"), posterior.by_chain(v)) for name, v in named.items()},
        coords={"applicant": row_labels(frame.index)},
    )
    title = f"Mean of {posterior.spec.table.outcome_name} among {given} applicants like each row"
    return Prediction(data_tree(posterior=dataset), frame.index, title)


def prior_predictive(spec: Specification, count: int, rng: np.random.Generator) -> PriorPredictive:
    """Draw parameters from the priors, and average what they imply over the table."""
    table, draws = spec.table, draw_priors(spec, count, rng)
    rows, selection = spec.rows[:: 1 + len(table) // 2000], draws.selection
    # If groups have a γ each, each draw shows that of one applicant, picked at random.
    selection = selection[range(count), rng.choice(rows.stratum, count)]
    with np.errstate(all="ignore"):
        means, approval = _implied(spec, draws, rows)
        named = {
            "selection": selection,
            "odds_ratio": np.exp(selection * spec.outcome_step),
            "approval_rate": approval @ rows.weight / rows.weight.sum(),
        }
        for side, chance in (("approved", approval), ("rejected", 1 - approval)):
            weight = rows.weight * (chance + 1e-300)
            named[f"{side}_outcome"] = (weight * means[side]).sum(axis=1) / weight.sum(axis=1)
    step = "between the two levels" if len(table.levels) == 2 else "for one SD"
    labels = {
        "odds_ratio": f"Odds ratio of approval {step} of {table.roles.outcome}",
        "approval_rate": "Share of applicants approved",
        "approved_outcome": f"Mean of {table.outcome_name} among the approved",
        "rejected_outcome": f"Mean of {table.outcome_name} among the rejected",
    }
    prior = xr.Dataset({name: (SAMPLE_DIMS, values[None]) for name, values in named.items()})
    return PriorPredictive(data_tree(prior=prior), labels)


def posterior_predictive(posterior: Posterior, count: int, rng: np.random.Generator) -> xr.DataTree:
    """Simulate everybody's approval, and the outcomes that the family describes.

    ArviZ reads no weights, so a weighted table is first resampled to its population's make-up.
    """
    spec, fewer = posterior.spec, posterior.thinned(count)
    table, draws = spec.table, fewer.draws
    if len(draws) * len(table) > MAX_CELLS:
        raise DataError(
            f"{len(draws):,} draws of {len(table):,} rows pass the limit of {MAX_CELLS:,} cells. "
            f"Use draws={MAX_CELLS // len(table)} or fewer."
        )
    marks = (np.arange(len(table)) + 0.5) * table.weight.mean()
    chosen = np.searchsorted(table.weight.cumsum(), marks)
    approved, outcome, of_approval, of_outcome = np.empty((4, len(draws), len(table)))
    for block in blocks(len(table), 1024):
        rows = spec.rows[chosen[block]]
        law, logit = spec.likelihood.at(draws.coef, rows)
        approved[:, block] = np.where(rows.judged, rng.binomial(1, expit(logit)), rows.approved)
        outcome[:, block], of_outcome[:, block] = law.sample(rng), law.logp(rows.encoded)
        of_approval[:, block] = rows.judged * approval_logp(rows.approved, logit)
    observed, typical = observed_data(spec, chosen), table.representative[chosen]
    simulated = {
        "approved": approved.astype(int),
        "outcome": _scored(spec, outcome[:, typical]),
    }
    likelihood = {"approved": of_approval, "outcome": of_outcome[:, typical]}
    groups = {
        group: xr.Dataset(
            {name: (SAMPLE_DIMS + observed[name].dims, v[None]) for name, v in named.items()},
            coords=observed.coords,
        )
        for group, named in (("posterior_predictive", simulated), ("log_likelihood", likelihood))
    }
    behind = labelled_draws(spec, draws, 1)
    return data_tree(**groups, posterior=behind, observed_data=observed)


def observed_data(spec: Specification, rows: Any = slice(None)) -> xr.Dataset:
    """Return everybody's approval, and the approved's outcomes, by score if they are levels."""
    table = spec.table
    labels, typical = row_labels(table.frame.index[rows]), table.representative[rows]
    return xr.Dataset(
        {
            "approved": ("applicant", table.approved[rows].astype(int)),
            "outcome": ("approved_applicant", _scored(spec, table.outcome[rows][typical])),
        },
        coords={"applicant": labels, "approved_applicant": labels[typical]},
    )


def _scored(spec: Specification, outcome: Floats) -> Floats:
    return np.array(spec.table.level_values)[outcome.astype(int)] if spec.table.levels else outcome


def new_level_effects(posterior: Posterior, frame: pd.DataFrame) -> list[tuple[int, Floats, Any]]:
    """Draw effects for the levels of pooled columns that fitting never saw.

    Each entry is a channel, effects as (draw, level), and each row's level. Level -1 is a
    known one, and gets nothing.
    """
    spec, rng = posterior.spec, posterior.rng("new levels")
    by_channel = []
    for position, (matrix, span) in enumerate(spec.likelihood.channels):
        design = matrix and getattr(spec.designs, matrix)
        for name, level in design.new_levels(frame, spec.table.reader) if design else ():
            groups = np.unique(spec.parameters.group[span])
            group = next(
                g for g in groups if g >= 0 and spec.parameters.smooths[g].endswith(f": {name}")
            )
            effects = rng.standard_normal((len(posterior.draws), level.max() + 2))
            effects[:, -1] = 0.0
            by_channel.append((position, effects * posterior.draws.scales[:, [group]], level))
    return by_channel
