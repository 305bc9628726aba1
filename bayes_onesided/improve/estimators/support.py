"""How many rows each action has in the cells and levels that the learner tells apart."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.improve.data.views import View
from bayes_onesided.improve.estimators.regression import Basis


@dataclass(frozen=True, eq=False)
class Support:
    """Rows by action and group. A group is a level of the one column in `name`, or a stratum."""

    rows: Floats
    name: tuple[Hashable, ...] = ()

    def groups(self, view: View, basis: Basis) -> Ints:
        return view.only(self.name).values[:, 0].astype(np.int64) if self.name else basis.strata


def supports(view: View, basis: Basis, mass: Floats) -> Iterator[Support]:
    """Yield the strata's support, then that of each column whose levels are only added up.

    `mass` counts the rows behind each row of the view, by action.
    """
    yield Support(basis.totals(mass))
    if basis.size == 1:
        for variable, values in zip(view.variables, view.values.T, strict=True):
            if variable.levels:
                levels = Basis.table(values.astype(np.int64), len(variable.levels))
                yield Support(levels.totals(mass), (variable.name,))


def never_logged(found: list[Support], view: View, basis: Basis) -> Bools:
    """Mark, by row and action, where the log has no such action in the row's cell or level."""
    return np.any([own.rows[:, own.groups(view, basis)].T == 0 for own in found], axis=0)
