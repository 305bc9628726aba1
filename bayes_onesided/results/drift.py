"""The base of results that may concern another population, and show its drift from the book."""

from typing import Any

import pandas as pd

from bayes_onesided._util.display import Result, reworded

_ROWS_SHOWN = 10


class WithDrift[R](Result[R]):
    """A result that may concern another population."""

    @reworded
    def drift(self) -> pd.DataFrame:
        """Return how each of the model's columns differs between the book and `population=`.

        Returns
        -------
        DataFrame
            A row for each column. `book_mean` and `population_mean` are its means, and `shift` is
            their difference in the book's standard deviations. `psi` is the population stability
            index over the book's deciles or categories, with a band for each value that a tenth
            of the book shares. `outside` is the share of new applicants beyond the fitted range,
            or in a category that the book does not have.

        Examples
        --------
        >>> values = fit.evaluate(1, payoff={1: 0.2, 0: -1.0}, population=book.data.head(1000))
        >>> list(values.drift().columns)
        ['book_mean', 'population_mean', 'shift', 'psi', 'outside']
        """
        if self._population is None:
            raise ValueError("This result is for the fitted table. For drift, pass population=.")
        return self._population.drift.copy()

    @property
    def _population(self) -> Any:
        return getattr(self._record, "population", None)

    def _parts(self) -> list[Any]:
        if (population := self._population) is None:
            return super()._parts()
        title = (
            f"These figures are for {population.table.total_weight:,.0f} other applicants. "
            "Their drift from the book, largest first:"
        )
        return [*super()._parts(), (title, population.drift.nlargest(_ROWS_SHOWN, "psi"))]
