"""How many rows each action has in the cells and levels that the learner tells apart."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.improve.data.views import View
from bayes_onesided.improve.estimators.regression import Basis


@dataclass(frozen=True, eq=False)
class ActionSupport:
    """The number of logged `rows`, as (action, group).

    A group is a level of the one column in `name` or, if `name` is empty, a stratum.
    """

    rows: Floats
    name: tuple[Hashable, ...] = ()

    def groups(self, view: View, basis: Basis) -> Ints:
        """Return the group of each row of the view."""
        return view.only(self.name).values[:, 0].astype(np.int64) if self.name else basis.strata


def supports(view: View, basis: Basis, mass: Floats) -> Iterator[ActionSupport]:
    """Yield the support in the strata and, if there is only one, in each discrete column's levels.

    `mass` is (action, row), and counts the logged rows behind each row of the view.
    """
    yield ActionSupport(basis.totals(mass))
    if basis.n_strata == 1:
        for variable, values in zip(view.variables, view.values.T, strict=True):
            if variable.levels:
                levels = Basis.table(values.astype(np.int64), len(variable.levels))
                yield ActionSupport(levels.totals(mass), (variable.name,))


def never_logged(action_supports: list[ActionSupport], view: View, basis: Basis) -> Bools:
    """Mark, by row and action, where the log has no such action in the row's cell or level."""
    return np.any(
        [support.rows[:, support.groups(view, basis)].T == 0 for support in action_supports], axis=0
    )
