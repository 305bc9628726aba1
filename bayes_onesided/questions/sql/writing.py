"""SQL that reads cells as the package's `Reader` does, and so decides each row as Python does.

It cannot know the columns' types, so it tidies each cell itself. Where Python would refuse a row,
it gives NULL. Names and labels enter only as nodes of a syntax tree, which sqlglot quotes.
"""

import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from sqlglot import Dialect, ErrorLevel, exp

from bayes_onesided.data import columns
from bayes_onesided.data.reader import READER, Reader
from bayes_onesided.errors import DataError
from bayes_onesided.questions.sql.deciding import constant_value, label_keys
from bayes_onesided.questions.sql.parsing import (
    ANY,
    COUNT,
    FLAG,
    LABEL,
    Node,
    operands,
)

_OTHER_SPACES = "\t\n\r\N{NO-BREAK SPACE}"
_NOT_NUMBERS = ("", "nan", "inf", "-inf", "infinity", "-infinity")  # as databases spell them
_WITHOUT_BOOLEANS = ("tsql", "fabric", "oracle", "teradata")
# The function that gives a character from its code point. Elsewhere it is written as itself.
_CHARACTER = {"sqlite": "CHAR", "tsql": "NCHAR", "duckdb": "CHR", "postgres": "CHR"}
_MARKER = "\N{BROKEN BAR}"


class SqlWriter:
    """Builds expressions for one dialect. Every condition may be true, false or NULL."""

    def __init__(self, dialect: str | None) -> None:
        if not isinstance(dialect, str | None):
            raise TypeError(f"dialect must be a name, such as 'postgres'; got {dialect!r}.")
        self.dialect = Dialect.get_or_raise(dialect and dialect.lower())
        self.name = type(self.dialect).__name__.lower()

    def text(self, decision: Node) -> str:
        """Return the finished SQL."""
        options: Any = {"unsupported_level": ErrorLevel.RAISE, "max_text_width": 200}
        return str(decision.sql(self.dialect, pretty=True, **options))

    def choose(self, condition: Node, if_true: Node | str, if_false: Node | str) -> Node:
        """Return one of two results, or NULL where the condition is unknown."""
        yes, no = exp.convert(if_true), exp.convert(if_false)
        if isinstance(condition, exp.Boolean):
            return yes if condition.this else no
        if self.name in _WITHOUT_BOOLEANS:
            return first_met([(condition, yes), (exp.not_(condition), no)])
        return exp.case(exp.paren(condition)).when(exp.true(), yes).when(exp.false(), no)

    def rule(self, node: Node) -> Node:
        """Return a parsed rule, or any part of one."""
        kind = node.meta["kind"]
        if isinstance(node, exp.Column):
            return self._cells(node, kind)
        if kind == LABEL and node.is_string:
            return exp.Literal.string(READER.label(node.name))
        if kind != LABEL and not node.find(exp.Column):
            # Worked out here, since a database may use whole numbers or decimals for constants.
            value = constant_value(node)
            if kind == FLAG:
                return exp.EQ(this=literal(value), expression=literal(1))
            return literal(value)
        if isinstance(node, exp.Is):
            return is_null(self._as_value(node.this))
        if kind == FLAG and node.this.meta["kind"] == LABEL:
            subject, *labels = sorted(operands(node), key=lambda operand: operand.is_string)
            found = self.among(self.rule(subject), [label.name for label in labels])
            return exp.not_(found) if isinstance(node, exp.NEQ) else found
        if isinstance(node, exp.And | exp.Or | exp.Not | exp.Paren):
            first, *others = map(self.rule, operands(node))
        else:
            first, *others = map(self._as_value, operands(node))
        match node:
            case exp.Div():
                divisor = exp.Nullif(this=others[0], expression=literal(0))
                return exp.Div(this=first, expression=divisor, typed=self.dialect.TYPED_DIVISION)
            case exp.Between():
                return exp.Between(this=first, low=others[0], high=others[1])
            case exp.In():
                return exp.In(this=first, expressions=others)
            case exp.Coalesce() if others:
                known = exp.Coalesce(this=first, expressions=others)
                as_number = kind == FLAG and self.name in _WITHOUT_BOOLEANS
                return known.eq(1) if as_number else known
            case exp.Coalesce():
                return exp.paren(self.rule(node.this))
            case exp.Binary():
                return type(node)(this=first, expression=others[0])
            case exp.Not():
                return exp.Not(this=first if isinstance(first, exp.Paren) else exp.paren(first))
        return type(node)(this=first)

    def flag(self, name: Hashable, reader: Reader = READER) -> Node:
        """Return the condition that a yes/no column says yes."""
        key = self.label(name)
        yes, no = reader.yes + reader.approving, reader.no + reader.declining
        return first_met([(one_of(key, yes), literal(1)), (one_of(key, no), literal(0))]).eq(1)

    def number(self, name: Hashable, reader: Reader = READER, *, yes_and_no: bool = False) -> Node:
        """Return a column in double precision, and NULL for a gap or for a special code."""
        codes, value = reader.special_codes(name), exp.cast(_column(name), "double")
        cases: list[tuple[Node, Node]] = [(one_of(_trimmed(name), _NOT_NUMBERS), exp.null())]
        if words := [code for code in codes if isinstance(code, str)]:
            cases.append((self.among(self.label(name, words), words), exp.null()))
        if yes_and_no:
            for answer, spellings in ((1, reader.yes), (0, reader.no)):
                in_words = one_of(_trimmed(name), [s for s in spellings if s.isalpha()])
                cases.append((in_words, literal(answer)))
        if self.name == "sqlite":  # It would cast any other text to 0.
            numeric = exp.Cast(this=_column(name), to=exp.var("NUMERIC"))
            cases.append((numeric.neq(_column(name)), exp.null()))
        if amounts := _coded_amounts(codes):
            cases.append((value.isin(*map(literal, amounts)), exp.null()))
        return first_met(cases, value)

    def label(self, name: Hashable, labels: Sequence[str] = ()) -> Node:
        """Return a column's key: trimmed, in lower case, and NULL if blank.

        Runs of spaces become one, if any of the `labels` that it is to match has a space.
        """
        cell = exp.cast(_column(name), "text")
        for space in _OTHER_SPACES:
            as_code = exp.Anonymous(
                this=_CHARACTER.get(self.name), expressions=[literal(ord(space))]
            )
            cell = _replaced(cell, as_code if self.name in _CHARACTER else space, " ")
        if any("ss" in label.casefold() for label in labels):  # LOWER leaves this letter alone.
            cell = _replaced(cell, "ß", "ss")
        if any(len(label.split()) > 1 for label in labels):
            for old, new in ((" ", f" {_MARKER}"), (f"{_MARKER} ", ""), (f" {_MARKER}", " ")):
                cell = _replaced(cell, old, new)
        return exp.Nullif(this=exp.Lower(this=exp.Trim(this=cell)), expression=exp.convert(""))

    def among(self, key: Node, labels: Iterable[str], others: Iterable[str] = ()) -> Node:
        """Return the condition that a key is that of one of the labels, and not of the `others`."""
        taken = {READER.label(label) for label in others}
        spellings = (s for label in labels for s in _spellings(label) if s not in taken)
        return one_of(key, spellings)

    def is_gap(self, name: Hashable, reader: Reader = READER) -> Node:
        """Return the condition that a cell is blank, or one of the reader's special codes."""
        codes = reader.special_codes(name)
        words = [str(code) for code in codes if isinstance(code, str) or np.isinf(code)]
        key = exp.Coalesce(this=self.label(name, words), expressions=[exp.convert("nan")])
        gap = self.among(key, ["nan", *words])
        if amounts := _coded_amounts(codes):
            uncoded = reader.with_special_codes({name: words}, [])
            gap = exp.or_(gap, self.number(name, uncoded).isin(*map(literal, amounts)))
        return gap

    def _cells(self, node: Node, kind: str) -> Node:
        name = node.name
        if kind == ANY:
            return exp.Nullif(this=self.label(name), expression=exp.convert("nan"))
        if kind == LABEL:
            literals = node.find_ancestor(exp.Predicate).find_all(exp.Literal)
            return self.label(name, [label.name for label in literals])
        return self.flag(name) if kind == FLAG else self.number(name, yes_and_no=kind == COUNT)

    def _as_value(self, node: Node) -> Node:
        """Return a part of a rule in a form that can be compared, even if it is a condition."""
        written = self.rule(node)
        if node.meta["kind"] != FLAG:
            return written
        if self.name in _WITHOUT_BOOLEANS:
            return self.choose(written, literal(1), literal(0))
        return written if isinstance(written, exp.Paren) else exp.paren(written)


def first_met(
    cases: Sequence[tuple[Node, Node | str]], otherwise: Node | str | None = None
) -> Node:
    """Return a CASE expression."""
    branches = [exp.If(this=test.copy(), true=exp.convert(result)) for test, result in cases]
    return exp.Case(ifs=branches, default=None if otherwise is None else exp.convert(otherwise))


def is_null(value: Node) -> Node:
    return exp.Is(this=value.copy(), expression=exp.null())


def one_of(key: Node, texts: Iterable[str]) -> Node:
    return key.isin(*map(exp.Literal.string, dict.fromkeys(texts)))


def literal(value: float) -> Node:
    """Write a number so that a database reads back exactly the same double.

    Short decimals survive being read as fixed-point numbers. Others get an exponent, which makes
    them floating point, and all 17 digits, since some parsers round the shortest form wrongly.
    """
    if np.isnan(value):
        return exp.cast(exp.null(), "double")
    size = abs(float(value))
    short = size < 1e11 and round(size, 4) == size
    number = exp.Literal.number(repr(size).removesuffix(".0") if short else f"{size:.16e}")
    return exp.Neg(this=number) if value < 0 else number


def _column(name: Hashable) -> Node:
    if not isinstance(name := columns.as_python(name), str | int | float):
        raise DataError(f"SQL cannot name the column {name!r}. Rename the column as text.")
    return exp.Column(this=exp.Identifier(this=str(name), quoted=True))


def _trimmed(name: Hashable) -> Node:
    return exp.Lower(this=exp.Trim(this=exp.cast(_column(name), "text")))


def _replaced(cell: Node, old: Node | str, new: str) -> Node:
    return exp.Anonymous(this="REPLACE", expressions=[cell, exp.convert(old), exp.convert(new)])


def _coded_amounts(codes: Iterable[float | str]) -> list[float]:
    """Return the finite special codes, and what single precision makes of them."""
    amounts = [code for code in codes if not isinstance(code, str) and np.isfinite(code)]
    singles = [float(np.float32(code)) for code in amounts if abs(code) < 1e38]
    return list(dict.fromkeys([*amounts, *singles]))


def _spellings(label: str) -> list[str]:
    """Return what LOWER makes of a label's usual spellings, since SQLite's knows only A to Z."""
    if label.isascii():
        return label_keys(label)
    label = " ".join(label.split())
    cased = (label, label.lower(), label.upper(), label.title(), label.capitalize())
    forms = [*cased, *(unicodedata.normalize(n, form) for n in ("NFC", "NFD") for form in cased)]
    forms = [form for form in forms if READER.label(form) == READER.label(label)]
    return [
        *label_keys(label),
        *(form.lower() for form in forms),
        *(form.encode().lower().decode() for form in forms),
    ]
