"""Draws as labelled trees, interval tables and notebook displays."""

from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.wording import LENDING

if TYPE_CHECKING:
    import matplotlib.axes

type Axes = matplotlib.axes.Axes  # Evaluated lazily, so naming it does not load matplotlib.

SAMPLE_DIMS = ("chain", "draw")


def tail_quantiles(prob: float) -> list[float]:
    """Return the quantiles that bound an equal-tailed interval."""
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, such as 0.9; got {prob!r}.")
    return [(1 - prob) / 2, (1 + prob) / 2]


def intervals(draws: xr.DataArray, prob: float) -> pd.DataFrame:
    """Return `mean`, `sd`, `lower` and `upper`, with a row for each label of the other dims."""
    others = [dim for dim in draws.dims if dim not in SAMPLE_DIMS]
    flat = draws.transpose(*SAMPLE_DIMS, *others).to_numpy()
    flat = flat.reshape(flat.shape[0] * flat.shape[1], -1)
    lower, upper = np.quantile(flat, tail_quantiles(prob), axis=0)
    labels = [draws.get_index(dim) for dim in others] or [pd.Index([draws.name])]
    return pd.DataFrame(
        {"mean": flat.mean(axis=0), "sd": flat.std(axis=0), "lower": lower, "upper": upper},
        index=labels[0] if len(labels) == 1 else pd.MultiIndex.from_product(labels),
    )


def intervals_side_by_side(draws: xr.Dataset, names: list[str], prob: float) -> pd.DataFrame:
    """Return each variable's mean under its name, and its bounds under `_lower` and `_upper`."""
    ends = {"mean": "", "lower": "_lower", "upper": "_upper"}
    tables = {name: intervals(draws[name], prob) for name in names}
    return pd.DataFrame({n + end: t[k] for n, t in tables.items() for k, end in ends.items()})


def gain_table(draws: xr.Dataset, prob: float) -> pd.DataFrame:
    """Return the interval of `value`, then `gain` with its own, and the chance of a gain."""
    table, gain = intervals(draws["value"], prob), intervals(draws["gain"], prob)
    table[["gain", "gain_lower", "gain_upper"]] = gain[["mean", "lower", "upper"]]
    return table.assign(p_better=(draws["gain"] > 0).mean(SAMPLE_DIMS).to_numpy().ravel())


def row_labels(index: pd.Index) -> np.ndarray:
    """Return the index as a coordinate, or positions if it cannot serve as one."""
    usable = index.is_unique and index.inferred_type in ("integer", "string") and not index.hasnans
    return np.array(index.tolist()) if usable else np.arange(len(index))


def data_tree(**groups: xr.Dataset) -> xr.DataTree:
    """Return an ArviZ DataTree, numbering the chains and draws of each group."""
    numbered = {
        name: group.assign_coords(
            {d: np.arange(group.sizes[d]) for d in SAMPLE_DIMS if d in group.dims}
        )
        for name, group in groups.items()
    }
    return xr.DataTree.from_dict(numbered)


def reworded[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Put a public call's errors, result and plot into the wording of its first argument.

    That argument is a fit or a result. With the default wording, this does nothing.
    """

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        wording = getattr(args[0] if args else kwargs.get("fit"), "_wording", LENDING)
        if wording.kind == "lending":
            return function(*args, **kwargs)
        for argument in (*args, *kwargs.values()):
            if isinstance(argument, Mapping):  # The keys are names, such as those of policies.
                wording = wording.protecting(argument)
        with wording.rewording_errors():
            result = function(*args, **kwargs)
        if isinstance(result, Displayed):
            result._wording = wording
        elif function.__name__.startswith("plot"):
            wording.reword_plot(result)
        return result

    return call


class Displayed:
    """Gives a result its `repr` and `_repr_html_` from one description.

    Everything that `_display` returns is shown as text, never as markup. Mark public methods
    with `@reworded`, so that they hand the object's wording on to whatever they return.
    """

    _wording = LENDING

    def _display(self) -> tuple[str, Mapping[str, str] | pd.DataFrame]:
        """Return a title, and either a table or labelled lines."""
        raise NotImplementedError

    def _parts(self) -> list[tuple[str, Mapping[str, str] | pd.DataFrame]]:
        return [self._display()]

    def _policy_description(self) -> str:
        """Say how the object decides, if it is a policy."""
        return ""

    def _worded_parts(self) -> Iterator[tuple[str, Mapping[str, str] | pd.DataFrame]]:
        reword = self._wording.reword
        for title, body in self._parts():
            if isinstance(body, pd.DataFrame):
                yield reword(title), self._wording.reword_table(body)
            else:
                yield reword(title), {reword(key): reword(text) for key, text in body.items()}

    def __repr__(self) -> str:
        return "\n\n".join(_as_text(*part) for part in self._worded_parts())

    def _repr_html_(self) -> str:
        parts = (
            f"<p><b>{escape(title)}</b></p>{_as_html(body)}" for title, body in self._worded_parts()
        )
        return f'<div class="tex2jax_ignore">{"".join(parts)}</div>'


class Result[R](Displayed):
    """Presents a frozen record, and computes nothing of its own."""

    def __init__(self, record: R) -> None:
        self._record = record


def _as_text(title: str, body: Mapping[str, str] | pd.DataFrame) -> str:
    if isinstance(body, pd.DataFrame):
        return f"{title}\n{body.to_string(float_format=format_figure)}"
    width = max(map(len, body), default=0)
    return "\n".join([title, *(f"  {key:<{width}}  {text}" for key, text in body.items())])


def _as_html(body: Mapping[str, str] | pd.DataFrame) -> str:
    if isinstance(body, pd.DataFrame):
        return body.to_html(float_format=format_figure, border=0, max_rows=60)
    cell = 'style="text-align:left;vertical-align:top"'
    rows = (
        f"<tr><th {cell}>{escape(key)}</th><td {cell}>{escape(text)}</td></tr>"
        for key, text in body.items()
    )
    return f"<table>{''.join(rows)}</table>"


def record_of(
    result: Result | None, kind: type | tuple[type, ...], argument: str, maker: str
) -> Any:
    """Return the record behind a result that the user hands back as an `argument`."""
    if result is not None and not isinstance(result, kind):
        raise TypeError(f"{argument}= takes what {maker} returns, not a {type(result).__name__}.")
    return None if result is None else result._record


def format_figure(value: float) -> str:
    """Write a number with three or four significant digits, and no exponent for large amounts."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.{3 if abs(value) < 1 else 4}g}"
