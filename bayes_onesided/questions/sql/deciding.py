"""Running a parsed rule on a table, in SQL's logic of true, false and unknown.

Every value is an array of floats with NaN for unknown, except that text is an array of labels with
None for unknown.
"""

import operator
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from sqlglot import exp

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided.data import columns, text
from bayes_onesided.data.reader import READER
from bayes_onesided.errors import DataError
from bayes_onesided.questions.sql.parsing import (
    ANY,
    COUNT,
    FLAG,
    LABEL,
    Node,
    operands,
    place_of,
    pointing,
)

type _Reading = tuple[str, bool, str]  # a column's name, whether that is quoted, and its kind

_ARITHMETIC = {exp.Add: np.add, exp.Sub: np.subtract, exp.Mul: np.multiply, exp.Div: np.divide}
_COMPARISONS = {
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
}


def decide(tree: Node, rule: str, frame: pd.DataFrame) -> Bools:
    """Return whether each row meets the `rule`, or refuse the rows for which that is unknown."""
    reader, cells = _ColumnReader(rule, frame), dict[_Reading, Any]()
    for column in tree.find_all(exp.Column, bfs=False):
        if column.meta["kind"] == LABEL:
            reader.require_labels(column)
        if _reading(column) not in cells:
            cells[_reading(column)] = reader.cells(column)
    met = _Evaluator(cells, len(frame)).value(tree)
    if (unknown := np.isnan(met)).any():
        node = _Evaluator({k: v[[unknown.argmax()]] for k, v in cells.items()}, 1).cause(tree)
        cause = "it divides by zero"
        if isinstance(node, exp.Column):
            cause = f"column {node.name!r} is empty"
        raise DataError(
            f"The rule is neither true nor false in {columns.row_count(unknown)}, first at row "
            f"{columns.first_row(frame.index, unknown)}, where {cause}:"
            f"{pointing(rule, place_of(node))}\nSay what such rows get with COALESCE, as in "
            "COALESCE(score, 0) >= 650 or COALESCE(debt / income < 0.4, FALSE)."
        )
    return met > 0


def constant_value(node: Node) -> float:
    """Return the value of a number or a condition that reads no column."""
    return float(_Evaluator({}, 1).value(node)[0])


def label_keys(label: str) -> list[str]:
    """Return the keys of the cells that match a label. A database may write 36 as 36.0."""
    key = READER.label(label) or ""
    return [key, f"{key}.0"] if text.matches([key], r"-?(0|[1-9][0-9]*)")[0] else [key]


def _known_where(truth: Any, *values: Any) -> Floats:
    return np.where(np.any([pd.isna(value) for value in values], axis=0), np.nan, truth)


def _both(first: Floats, second: Floats) -> Floats:
    return np.where((first == 0) | (second == 0), 0.0, first * second)


def _either(first: Floats, second: Floats) -> Floats:
    return 1 - _both(1 - first, 1 - second)


def _compared(relation: Any, first: Floats, second: Floats) -> Floats:
    return _known_where(relation(first, second), first, second)


def _reading(column: Node) -> _Reading:
    return column.name, column.this.quoted, column.meta["kind"]


class _Evaluator:
    """Computes with the `cells` of so many `rows`."""

    def __init__(self, cells: dict[_Reading, Any], rows: int) -> None:
        self.cells, self.rows = cells, rows

    def value(self, node: Node) -> Any:
        """Return a node's value in each row."""
        if isinstance(node, exp.Column):
            return self.cells[_reading(node)]
        if node.is_string:
            return np.full(self.rows, READER.label(node.name), dtype=object)
        if isinstance(node, exp.Literal | exp.Boolean):
            return np.full(self.rows, float(node.this))
        if isinstance(node, exp.Is):
            return 1.0 * pd.isna(self.value(node.this))
        if node.this.meta["kind"] == LABEL and node.meta["kind"] == FLAG:
            return self._has_label(node)
        first, *others = map(self.value, operands(node))
        if type(node) in _ARITHMETIC:
            with np.errstate(all="ignore"):
                result = _ARITHMETIC[type(node)](first, *others)
            return np.where(np.isfinite(result), result, np.nan)
        if type(node) in _COMPARISONS:
            return _compared(_COMPARISONS[type(node)], first, *others)
        match node:
            case exp.And():
                return _both(first, *others)
            case exp.Or():
                return _either(first, *others)
            case exp.Not():
                return 1 - first
            case exp.Neg():
                return -first
            case exp.In():
                return reduce(_either, (_compared(operator.eq, first, item) for item in others))
            case exp.Between():
                low, high = others
                return _both(
                    _compared(operator.ge, first, low), _compared(operator.le, first, high)
                )
        # What is left is COALESCE, or brackets around one operand.
        return reduce(lambda known, other: np.where(pd.isna(known), other, known), others, first)

    def cause(self, node: Node) -> Node:
        """Return the innermost node that leaves a node unknown in the first row."""
        for operand in () if isinstance(node, exp.Column) else operands(node):
            if pd.isna(self.value(operand)[0]):
                return self.cause(operand)
        return node

    def _has_label(self, node: Node) -> Floats:
        subject, *labels = sorted(operands(node), key=lambda operand: operand.is_string)
        cells, keys = self.value(subject), [k for label in labels for k in label_keys(label.name)]
        return _known_where(pd.Series(cells).isin(keys) != isinstance(node, exp.NEQ), cells)


class _ColumnReader:
    """Reads a rule's columns from a table, and points at any that it cannot."""

    def __init__(self, rule: str, frame: pd.DataFrame) -> None:
        self.rule, self.frame = rule, frame

    def require_labels(self, node: Node) -> None:
        """Refuse a column that no such text could match, or that databases spell differently."""
        labels = node.find_ancestor(exp.Predicate).find_all(exp.Literal)
        keys = [label_keys(label.name)[0] for label in labels]
        series = self._series(node).dropna()
        cells = series.astype(object) if columns.is_categorical(series) else series
        held = types.infer_dtype(cells) if len(series) else "string"
        if held in ("integer", "floating", "decimal") and text.numerals(keys).any():
            return
        if held not in ("string", "mixed", "mixed-integer"):
            raise DataError(
                f"Column {series.name!r} holds no text, but such values as "
                f"{columns.as_python(series.iloc[0])!r}, and the rule compares it with text:"
                f"{pointing(self.rule, place_of(node))}\nLeave out the quotes around a number, "
                "name a yes/no column by itself, and turn a date into a number beforehand."
            )

    def cells(self, node: Node) -> Any:
        series, kind = self._series(node), node.meta["kind"]
        if kind == ANY:
            gaps = columns.blanks(series)
            if not types.is_numeric_dtype(series):  # SQL cannot tell this text from a NaN.
                gaps = gaps | (series.astype(str).str.strip().str.lower() == "nan").to_numpy(bool)
            return np.where(gaps, np.nan, 0.0)
        if kind == LABEL:
            codes, labels = READER.factorize(series)
            return np.array([*labels, None], dtype=object)[codes]
        try:
            return _flags(series) if kind == FLAG else _numbers(series, kind == COUNT)
        except DataError as error:
            place = pointing(self.rule, place_of(node))
            raise DataError(f"{error} The rule reads it here:{place}") from None

    def _series(self, node: Node) -> pd.Series:
        """Return a column. As in SQL, a name without quotes may be in another case."""
        name, labels = node.name, list(self.frame.columns)
        found = [label for label in labels if str(label) == name]
        if not found and not node.this.quoted:
            found = [label for label in labels if str(label).lower() == name.lower()]
        try:
            return columns.column(self.frame, found[0] if len(found) == 1 else name)
        except DataError as error:
            place = pointing(self.rule, place_of(node))
            quotes = "\nA label goes in single quotes." * node.this.quoted
            raise DataError(f"{error} The rule names it here:{place}{quotes}") from None


def _flags(series: pd.Series) -> Floats:
    values, filled = np.full(len(series), np.nan), ~columns.blanks(series)
    values[filled] = READER.flags(series[filled], "a condition")
    return values


def _numbers(series: pd.Series, yes_and_no: bool) -> Floats:
    values = READER.numbers(series)
    if not yes_and_no and not types.is_numeric_dtype(series):
        codes, labels = READER.factorize(series)
        if (words := np.append(~text.numerals(labels), False)[codes]).any():
            raise DataError(
                f"Column {series.name!r} says yes and no in words, such as "
                f"{columns.describe_first_cell(series, words)}, which SQL cannot compute with. "
                "Use it as a condition by itself, or convert it to 0 and 1."
            )
    return values
