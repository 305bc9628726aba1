"""The name of the groups of `by=` in tables and legends."""

from collections.abc import Hashable

import pandas as pd

from bayes_onesided._util.display import Axes


def name_group_level(table: pd.DataFrame, by: Hashable | None) -> pd.DataFrame:
    """Rename the table's index level `group` to the user's column."""
    return table.rename_axis([by if name == "group" else name for name in table.index.names])


def title_legend(ax: Axes, by: object) -> Axes:
    from bayes_onesided.plots.style import text

    if legend := ax.get_legend():
        legend.set_title(text(by))
    return ax
