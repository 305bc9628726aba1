"""The user's table as Parquet bytes, with its dtypes, and its names as JSON."""

import io
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided.errors import DataError


def to_bytes(frame: pd.DataFrame) -> tuple[bytes, dict[str, Any]]:
    """Return the bytes, and what else `from_bytes` needs."""
    index = frame.index.to_frame(index=False)
    stored: dict[str, pd.Series] = {}
    mixed, categories = [], {}
    for position, (_, series) in enumerate([*index.items(), *frame.items()]):
        key, series = str(position), series.reset_index(drop=True)
        if isinstance(series.dtype, pd.CategoricalDtype):
            # Parquet keeps only categories that are strings, so store them as a table of their own.
            levels = pd.DataFrame({"level": series.cat.categories})
            inner, layout = to_bytes(levels)
            categories[key] = {
                "table": inner.hex(),
                "layout": layout,
                "ordered": series.cat.ordered,
            }
            series = series.cat.codes
        elif series.dtype == object and pd.api.types.infer_dtype(series).startswith(
            ("mixed", "unknown")
        ):
            mixed.append(key)
            series = series.map(lambda cell: dumps(None if cell is pd.NA else cell, default=str))
        stored[key] = series
    layout = {
        "index": list(frame.index.names),
        "columns": list(frame.columns),
        "mixed": mixed,
        "categories": categories,
    }
    return pd.DataFrame(stored).to_parquet(index=False), layout


def from_bytes(table: bytes, layout: dict[str, Any]) -> pd.DataFrame:
    stored = pd.read_parquet(io.BytesIO(table))
    for key in layout["mixed"]:
        stored[key] = pd.Series(list(map(loads, stored[key])), dtype=object)
    for key, kind in layout["categories"].items():
        levels = from_bytes(bytes.fromhex(kind["table"]), kind["layout"])["level"]
        stored[key] = pd.Categorical.from_codes(stored[key], levels, ordered=kind["ordered"])
    depth = len(layout["index"])
    frame = stored.set_index(list(stored.columns[:depth]))
    frame.index.names = layout["index"]
    return frame.set_axis(list(layout["columns"]), axis="columns")


def dumps(value: Any, default: Callable[[Any], Any] | None = None) -> str:
    """Write JSON, with NumPy's values as plain ones and anything else through `default`."""

    def plain(other: Any) -> Any:
        if isinstance(other, np.ndarray | np.generic):
            return other.tolist()
        if default is None:
            raise DataError(
                f"Cannot save {other!r}. Column names, levels and a family's settings must be "
                "text, numbers or lists of them."
            )
        return default(other)

    return json.dumps(value, default=plain)


def loads(text: str | bytes) -> Any:
    """Read JSON, with its lists as tuples at any depth."""

    def frozen(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: frozen(item) for key, item in value.items()}
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return frozen(json.loads(text))
