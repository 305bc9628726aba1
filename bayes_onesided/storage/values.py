"""Names, labels and cells as JSON that keeps their types. Loading builds only the listed types."""

import datetime as dt
import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

_TAG = "$type"

# For each tag: the type, how to take it apart, and how to make it. Subclasses come first.
_TYPES: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "list": (list, tuple, list),
    "set": (set, tuple, set),
    "frozenset": (frozenset, tuple, frozenset),
    "mapping": (Mapping, lambda v: tuple(v.items()), dict),
    "array": (
        np.ndarray,
        lambda v: (v.ravel().tolist(), v.shape, v.dtype.str),
        lambda v: _array(*v),
    ),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "complex": (complex, str, complex),
    "uuid": (UUID, str, UUID),
    "NA": (type(pd.NA), str, lambda _: pd.NA),
    "NaT": (type(pd.NaT), str, lambda _: pd.NaT),
    "timestamp": (pd.Timestamp, str, pd.Timestamp),
    "datetime": (dt.datetime, str, dt.datetime.fromisoformat),
    "date": (dt.date, str, dt.date.fromisoformat),
    "time": (dt.time, str, dt.time.fromisoformat),
    "duration": (pd.Timedelta, str, pd.Timedelta),
    "timedelta": (
        dt.timedelta,
        lambda v: (v.days, v.seconds, v.microseconds),
        lambda v: dt.timedelta(*v),
    ),
    "period": (pd.Period, lambda v: (str(v), v.freqstr), lambda v: pd.Period(*v)),
    "interval": (pd.Interval, lambda v: (v.left, v.right, v.closed), lambda v: pd.Interval(*v)),
}


def dumps(value: Any, fallback: Callable[[Any], Any] = str) -> str:
    """Return a value as JSON. One of an unlisted type goes through `fallback`.

    By default it is stored as its text, from which its label is read too.
    """

    def encode(value: Any) -> Any:
        if value is None or type(value) in (str, bool, int, float):
            return value
        if isinstance(value, np.bool_ | np.str_):
            return value.item()
        if isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64):
            return int(value)
        if isinstance(value, float | np.floating):
            return float(value if float(value).is_integer() else str(value))
        if isinstance(value, tuple):
            return [encode(item) for item in value]
        if type(value) is dict and _TAG not in value and all(type(key) is str for key in value):
            return {key: encode(item) for key, item in value.items()}
        for tag, (kind, take_apart, _) in _TYPES.items():
            if isinstance(value, kind):
                return {_TAG: tag, "value": encode(take_apart(value))}
        return fallback(value)

    return json.dumps(encode(value))


def loads(text: str | bytes) -> Any:
    """Return the value that `dumps` wrote. JSON arrays come back as tuples."""

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(decode, value))
        if not isinstance(value, dict):
            return value
        if _TAG in value:
            return _TYPES[value[_TAG]][2](decode(value["value"]))
        return {key: decode(item) for key, item in value.items()}

    return decode(json.loads(text))


def _array(items: list[Any], shape: tuple[int, ...], dtype: str) -> np.ndarray:
    return np.fromiter(items, dtype=np.dtype(dtype), count=len(items)).reshape(shape)
