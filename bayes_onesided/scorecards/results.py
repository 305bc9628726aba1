"""The measures of scores, as the user gets them."""

import pandas as pd

from bayes_onesided._util.display import (
    SAMPLE_DIMS,
    Axes,
    Result,
    intervals,
    intervals_side_by_side,
    reworded,
)
from bayes_onesided.scorecards.metrics import ScoreMetricsRecord

MEASURES = {"auc": "AUC", "gini": "Gini", "ks": "KS"}


class ScoreMetrics(Result[ScoreMetricsRecord]):
    """Draws of how well each score tells good applicants from bad. Made by `Fit.score_metrics`.

    Attributes
    ----------
    idata
        An ArviZ DataTree. `posterior` holds `auc`, `gini` and `ks` by `score`, and `bad_rate` by
        `score` and `band`, among all applicants. The same names after `approved_` are for the
        approved loans whose outcome is known.
    bad
        Which outcomes were counted as bad, in words.

    Examples
    --------
    >>> metrics = fit.score_metrics("bureau_score", higher_is_better=True)
    >>> metrics.idata["posterior"]["auc"].dims
    ('chain', 'draw', 'score')
    """

    def __init__(self, record: ScoreMetricsRecord) -> None:
        super().__init__(record)
        self.idata, self.bad = record.idata, record.bad
        self._draws = self.idata["posterior"].to_dataset()
        self._bands = self.idata["constant_data"].to_dataset()

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return a row for each score.

        Parameters
        ----------
        prob
            The mass of the intervals, whose ends are the `_lower` and `_upper` columns.

        Returns
        -------
        DataFrame
            `auc`, `gini` and `ks` among all applicants, each with its interval, and then
            `approved_auc`, `approved_gini` and `approved_ks` for the approved alone.

        Examples
        --------
        >>> table = fit.score_metrics("bureau_score", higher_is_better=True).summary()
        >>> list(table.columns[:3])
        ['auc', 'auc_lower', 'auc_upper']
        """
        approved = {
            f"approved_{n}": self._draws[f"approved_{n}"].mean(SAMPLE_DIMS).data for n in MEASURES
        }
        return intervals_side_by_side(self._draws, list(MEASURES), prob).assign(**approved)

    @reworded
    def compare(self, a: str, b: str, *, prob: float = 0.9) -> pd.DataFrame:
        """Return the paired differences `a` − `b` among all applicants.

        Parameters
        ----------
        a, b
            The names of two scores.
        prob
            The mass of the intervals.

        Returns
        -------
        DataFrame
            A row for each of `auc`, `gini` and `ks`, with the difference's `mean`, `sd`, `lower`
            and `upper`. `p_better` is the probability that `a` is the better score, and
            `approved_only` is the difference among the approved alone.

        Examples
        --------
        >>> noise = np.random.default_rng(0).random(len(book.data))
        >>> scores = {"old": "bureau_score", "noise": noise}
        >>> metrics = fit.score_metrics(scores, higher_is_better=True)
        >>> float(metrics.compare("old", "noise").loc["auc", "p_better"])
        1.0
        """
        first, second = (self._draws.isel(score=self._position(n), drop=True) for n in (a, b))
        difference = first - second
        table = pd.concat([intervals(difference[name], prob) for name in MEASURES])
        return table.assign(
            p_better=[float((difference[name] > 0).mean()) for name in MEASURES],
            approved_only=[float(difference[f"approved_{name}"].mean()) for name in MEASURES],
        ).rename_axis(f"{a} − {b}")

    @reworded
    def calibration(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return the bad rate in each band of each score. Band 1 is the riskiest.

        Parameters
        ----------
        prob
            The mass of the intervals.

        Returns
        -------
        DataFrame
            A row for each score and band: its `lowest` and `highest` score, its `share` of the
            applicants, their past `approval_rate`, the `bad_rate` among all of them with its
            interval, and the `approved_bad_rate`. A score from 0 to 1 is read as the chance of a
            good outcome if higher is better, and of a bad one if not; `predicted` is then the bad
            rate that it claims.

        Examples
        --------
        >>> len(fit.score_metrics("bureau_score", higher_is_better=True, bands=5).calibration())
        5
        """
        table = self._bands.to_dataframe(["score", "band"])
        table = table.join(intervals_side_by_side(self._draws, ["bad_rate"], prob))
        approved = self._draws["approved_bad_rate"].mean(SAMPLE_DIMS, skipna=False)
        return table.assign(approved_bad_rate=approved.data.ravel()).dropna(subset="share")

    @reworded
    def plot(self, *, var: str = "auc", prob: float = 0.9, ax: Axes | None = None) -> Axes:
        """Draw each score's figure among all applicants, beside that among the approved.

        Parameters
        ----------
        var
            `"auc"`, `"gini"`, `"ks"`, or `"calibration"` for the bad rate by band.
        prob
            The mass of the intervals.
        ax
            Where to draw. The default is a new figure.

        Returns
        -------
        Axes

        Examples
        --------
        >>> ax = fit.score_metrics("bureau_score", higher_is_better=True).plot(var="calibration")
        """
        from bayes_onesided.plots.scorecards import bad_rates, beside_approved

        if var == "calibration":
            return bad_rates(self.calibration(prob=prob), prob=prob, ax=ax)
        if var not in MEASURES:
            raise ValueError(f"var must be one of {[*MEASURES, 'calibration']}; got {var!r}.")
        draws = self._draws[var], self._draws[f"approved_{var}"]
        return beside_approved(*draws, xlabel=MEASURES[var], prob=prob, ax=ax)

    def _position(self, name: str) -> int:
        names = self._draws["score"].to_numpy().tolist()
        if str(name) not in names:
            raise KeyError(f"No score is named {name!r}. Use one of {names!r}.")
        return names.index(str(name))

    def _display(self) -> tuple[str, pd.DataFrame]:
        shown_columns = [
            "auc",
            "auc_lower",
            "auc_upper",
            "gini",
            "ks",
            *(f"approved_{n}" for n in MEASURES),
        ]
        title = f"Scores among all applicants, with 90% intervals (bad is {self.bad})"
        return title, self.summary()[shown_columns]
