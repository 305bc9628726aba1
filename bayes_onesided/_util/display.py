"""Draws as labelled trees, interval tables and notebook displays."""

import textwrap
from collections.abc import Mapping
from html import escape

import numpy as np
import pandas as pd
import xarray as xr

SAMPLE = ("chain", "draw")


def tails(prob: float) -> list[float]:
    """Return the quantiles that bound an equal-tailed interval."""
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, such as 0.9; got {prob!r}.")
    return [(1 - prob) / 2, (1 + prob) / 2]


def intervals(draws: xr.DataArray, prob: float) -> pd.DataFrame:
    """Return `mean`, `sd`, `lower` and `upper`, with a row for each label of the other dims."""
    others = [dim for dim in draws.dims if dim not in SAMPLE]
    flat = draws.transpose(*SAMPLE, *others).to_numpy()
    flat = flat.reshape(flat.shape[0] * flat.shape[1], -1)
    lower, upper = np.quantile(flat, tails(prob), axis=0)
    labels = [draws.get_index(dim) for dim in others] or [pd.Index([draws.name])]
    return pd.DataFrame(
        {"mean": flat.mean(axis=0), "sd": flat.std(axis=0), "lower": lower, "upper": upper},
        index=labels[0] if len(labels) == 1 else pd.MultiIndex.from_product(labels),
    )


def tree(**groups: xr.Dataset) -> xr.DataTree:
    """Return an ArviZ DataTree, numbering the chains and draws of each group."""
    numbered = {
        name: group.assign_coords({d: np.arange(group.sizes[d]) for d in SAMPLE if d in group.dims})
        for name, group in groups.items()
    }
    return xr.DataTree.from_dict(numbered)


class Displayed:
    """Gives a result its `repr` and `_repr_html_` from one description.

    Everything that `_display` returns is shown as text, never as markup.
    """

    def _display(self) -> tuple[str, Mapping[str, str] | pd.DataFrame]:
        """Return a title, and either a table or labelled lines."""
        raise NotImplementedError

    def __repr__(self) -> str:
        title, body = self._display()
        if isinstance(body, pd.DataFrame):
            return f"{title}\n{body.to_string(float_format=figure)}"
        width = max(map(len, body), default=0)
        return "\n".join([title, *(f"  {key:<{width}}  {text}" for key, text in body.items())])

    def _repr_html_(self) -> str:
        title, body = self._display()
        if isinstance(body, pd.DataFrame):
            table = body.to_html(float_format=figure, border=0, max_rows=60)
        else:
            cell = 'style="text-align:left;vertical-align:top"'
            rows = (
                f"<tr><th {cell}>{escape(key)}</th><td {cell}>{escape(text)}</td></tr>"
                for key, text in body.items()
            )
            table = f"<table>{''.join(rows)}</table>"
        return f'<div class="tex2jax_ignore"><p><b>{escape(title)}</b></p>{table}</div>'


class Checks(pd.DataFrame):
    """A DataFrame that shows its advice in full. Whatever is derived from it is a plain one."""

    def __repr__(self) -> str:
        if set(self.columns) - {"measure"} != {"figure", "verdict", "advice"}:
            return super().__repr__()
        lines = []
        for label, row in self.iterrows():
            name = "{} [time: {}]".format(*label) if isinstance(label, tuple) else label
            measure = f": {row.measure}" if "measure" in row else ""
            value = f"{measure} = {figure(row.figure)}" if pd.notna(row.figure) else ""
            lines.append(f"{row.verdict:<12}{name}{value}")
            lines += textwrap.wrap(
                row.advice, 99, initial_indent=" " * 12, subsequent_indent=" " * 12
            )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            table = self.to_html(float_format=figure, na_rep="", border=0, justify="left")
        left = table.replace("<td>", '<td style="text-align:left">')
        return f'<div class="tex2jax_ignore">{left}</div>'


def figure(value: float) -> str:
    """Write a number with three or four significant digits, and no exponent for large amounts."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.{3 if abs(value) < 1 else 4}g}"
