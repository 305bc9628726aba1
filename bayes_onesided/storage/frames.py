"""The user's table as bytes, with its dtypes: an Arrow stream for each column, end to end."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import pyarrow as pa

from bayes_onesided.storage import values

type Layout = dict[str, Any]


def to_bytes(frame: pd.DataFrame) -> tuple[bytes, Layout]:
    """Return the bytes, and what else `from_bytes` needs."""
    content = bytearray()

    def put(table: pa.Table) -> tuple[int, int]:
        sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd")
        with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
            writer.write_table(table)
        start = len(content)
        content.extend(sink.getvalue().to_pybytes())
        return start, len(content)

    levels = (frame.index.get_level_values(i) for i in range(frame.index.nlevels))
    layout = {
        "index": tuple(_write(pd.Series(level), put) for level in levels),
        "index_names": tuple(frame.index.names),
        "columns": tuple(_write(series, put) for _, series in frame.items()),
        "names": tuple(frame.columns),
        "name_levels": tuple(frame.columns.names),
    }
    return bytes(content), layout


def from_bytes(content: bytes, layout: Layout) -> pd.DataFrame:
    """Undo `to_bytes`."""
    levels = [_read(column, content) for column in layout["index"]]
    frame = pd.DataFrame({i: _read(column, content) for i, column in enumerate(layout["columns"])})
    index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else pd.Index(levels[0])
    names = pd.Index(list(layout["names"]), tupleize_cols=len(layout["name_levels"]) > 1)
    frame.index = index.set_names(list(layout["index_names"]))
    frame.columns = names.set_names(list(layout["name_levels"]))
    return frame


def _write(series: pd.Series, put: Callable[[pa.Table], tuple[int, int]]) -> Layout:
    dtype, series = series.dtype, series.reset_index(drop=True)
    if isinstance(dtype, pd.CategoricalDtype):
        return {
            "kind": "category",
            "codes": _write(series.cat.codes, put),
            "levels": _write(pd.Series(dtype.categories), put),
            "ordered": bool(dtype.ordered),
        }
    if isinstance(dtype, pd.SparseDtype):
        dense = _write(series.sparse.to_dense(), put)
        return {"kind": "sparse", "dense": dense, "fill": dtype.fill_value}
    if isinstance(dtype, pd.ArrowDtype):
        return {"kind": "arrow", "span": put(pa.table({"cells": pa.array(series)}))}
    is_object = pd.api.types.is_object_dtype(dtype)
    if not is_object or all(type(cell) is str for cell in series.dropna()):
        try:
            table = pa.Table.from_pandas(series.to_frame("cells"), preserve_index=False)
            if is_object or table.to_pandas()["cells"].equals(series):
                return {"kind": "text" if is_object else "pandas", "span": put(table)}
        except (pa.ArrowException, TypeError, ValueError):
            pass  # Arrow has no such type, so the cells are written one by one.
    cells = pa.array([values.dumps(cell) for cell in series], pa.large_string())
    numeric = dtype.str if pd.api.types.is_numeric_dtype(dtype) and hasattr(dtype, "str") else "O"
    return {"kind": "cells", "span": put(pa.table({"cells": cells})), "dtype": numeric}


def _read(column: Layout, content: bytes) -> pd.Series:
    kind = column["kind"]
    if kind == "category":
        codes, levels = _read(column["codes"], content), _read(column["levels"], content)
        return pd.Series(pd.Categorical.from_codes(codes, pd.Index(levels), column["ordered"]))
    if kind == "sparse":
        dense = _read(column["dense"], content)
        return dense.astype(pd.SparseDtype(dense.dtype, column["fill"]))
    table = pa.ipc.open_stream(content[slice(*column["span"])]).read_all()
    if kind == "arrow":
        return pd.Series(pd.arrays.ArrowExtensionArray(table["cells"]))
    if kind == "pandas":
        return table.to_pandas()["cells"].rename(None)
    cells = table["cells"].to_pylist()
    if kind == "text":
        return pd.Series(cells, dtype=object)
    return pd.Series(list(map(values.loads, cells)), dtype=object).astype(column["dtype"])
