"""A rule's text, parsed and held to the few constructs that Python and SQL decide alike.

A rule does not know its table, so the way in which it uses a column says how that is read: as a
`FLAG` where a condition is due, as a `LABEL` beside text, and otherwise as a `NUMBER`.
"""

import math
from typing import Any, NoReturn

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokens import TokenType

from bayes_onesided.errors import DataError

MAX_CHARACTERS, MAX_BRACKETS, MAX_DEPTH = 10_000, 8, 100
# A COUNT is a number that is compared only with 0 or 1, so its column may also say yes and no.
FLAG, LABEL, NUMBER, COUNT, ANY = "a condition", "text", "a number", "a count", "anything"
ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div)
ORDERINGS, EQUALITIES = (exp.LT, exp.LTE, exp.GT, exp.GTE), (exp.EQ, exp.NEQ)
_CONDITIONS = (exp.And, exp.Or, exp.Not, exp.Is, exp.In, exp.Between, *ORDERINGS, *EQUALITIES)
_ALLOWED = (
    "A rule may hold columns, numbers, 'text', + - * /, comparisons, BETWEEN, IN, IS NULL, "
    "COALESCE, AND, OR and NOT. Work out anything else beforehand, as a column."
)
_SIGNS = {exp.Mod: "%", exp.DPipe: "||", exp.NullSafeEQ: "<=>", exp.Tuple: ","}
_CONTEXT = 40  # characters shown on each side of a place

type Node = Any


def parse(text: str) -> Node:
    """Return the rule's syntax tree, with each node's kind in its `meta`."""
    if len(text) > MAX_CHARACTERS:
        raise DataError(
            f"The rule has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. Work out "
            "a part of it beforehand, as a column."
        )
    level = [tree := _syntax_tree(text)]
    for _ in range(MAX_DEPTH + 2):  # Below the last operation lie a column and its name.
        level = [child for node in level for child in node.iter_expressions()]
    if level:
        _refuse_depth()
    _Checker(text).check(tree, FLAG)
    return tree


def pointing(text: str, position: int) -> str:
    """Return two lines: the text around a position, and a caret under that."""
    start = max(0, position - _CONTEXT)
    shown = "".join(" " if c.isspace() else c for c in text[start : position + _CONTEXT])
    return f"\n    {'…' * (start > 0)}{shown}\n    {' ' * (position - start + (start > 0))}^"


def place_of(node: Node) -> int:
    """Return where a node's first name or literal starts in the text."""
    return min((n.meta["start"] for n in node.walk() if "start" in n.meta), default=0)


def operands(node: Node) -> list[Node]:
    """Return what a node computes with, in the order of the text."""
    if isinstance(node, exp.Between):
        return [node.this, node.args["low"], node.args["high"]]
    if isinstance(node, exp.In | exp.Coalesce):
        return [node.this, *node.expressions]
    return [node.this, node.expression] if isinstance(node, exp.Binary) else [node.this]


def _syntax_tree(text: str) -> Node:
    tokenizer = sqlglot.Dialect().tokenizer()
    try:
        tokens = tokenizer.tokenize(text)
    except TokenError:
        read = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0
        place = pointing(text, len(text) - len(text[read:].lstrip()))
        raise DataError(f"The rule has a quote or a comment that is not closed:{place}") from None
    if not tokens:
        raise DataError("The rule is empty. Write a condition, such as score >= 650.")
    brackets = negations = 0
    for token in tokens:
        negations = (negations + 1) * (token.token_type in (TokenType.NOT, TokenType.DASH))
        if negations > MAX_DEPTH:
            _refuse_depth()
        if token.token_type == TokenType.VAR and {*token.text} & {*"≥≤≠"}:
            raise DataError(f"SQL writes ≥, ≤ and ≠ as >=, <= and <>:{pointing(text, token.start)}")
        brackets += {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}.get(token.token_type, 0)
        if brackets > MAX_BRACKETS:
            raise DataError(
                f"The rule's brackets are nested more than {MAX_BRACKETS} deep, which is the "
                f"limit:{pointing(text, token.start)}"
            )
        if token.token_type in (TokenType.SEMICOLON, TokenType.SELECT):
            raise DataError(
                f"A rule is one condition, and cannot hold {token.text.upper()}:"
                f"{pointing(text, token.start)}\n{_ALLOWED}"
            )
    try:
        return sqlglot.parse_one(text, into=exp.Condition)
    except RecursionError:
        _refuse_depth()
    except ParseError as error:
        where = error.errors[0] if error.errors else {}
        at = (t.start for t in tokens if (t.line, t.col) == (where.get("line"), where.get("col")))
        raise DataError(
            f"The rule cannot be read as an SQL condition:{pointing(text, next(at, 0))}\n"
            "Put a column's name in double quotes if it has spaces, and text in single quotes."
        ) from None


def _refuse_depth() -> NoReturn:
    raise DataError(
        f"The rule is more than {MAX_DEPTH} operations deep, which is the limit. Use IN for a "
        "list, or work out a part of it beforehand, as a column."
    ) from None


def _evident_kind(node: Node) -> str | None:
    """Return a node's kind, unless that is for its surroundings to say, as a column's is."""
    if isinstance(node, exp.Paren | exp.Coalesce):
        return next(filter(None, map(_evident_kind, operands(node))), None)
    if isinstance(node, exp.Literal):
        return LABEL if node.is_string else NUMBER
    if isinstance(node, (exp.Boolean, *_CONDITIONS)):
        return FLAG
    return NUMBER if isinstance(node, (exp.Neg, *ARITHMETIC)) else None


class _Checker:
    """Gives each node of one text its kind, or refuses it."""

    def __init__(self, text: str) -> None:
        self.text = text

    def check(self, node: Node, kind: str) -> None:
        evident, expected = _evident_kind(node), NUMBER if kind == COUNT else kind
        if evident and kind != ANY and evident != expected:
            self._refuse(node, f"The rule has {evident} where it needs {expected}")
        node.meta["kind"] = kind = evident or ANY if kind == ANY else kind
        if isinstance(node, exp.Column):
            if node.table or not isinstance(node.this, exp.Identifier):
                cause = "A rule names a column without its table"
                self._refuse(node, cause, "Put a name that has a point in double quotes.")
        elif isinstance(node, exp.Literal | exp.Boolean):
            self._check_literal(node)
        elif isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            self.check(node.this, ANY)
        elif isinstance(node, (exp.In, exp.Between, *ORDERINGS, *EQUALITIES)):
            self._check_comparison(node)
        elif isinstance(node, (exp.Neg, *ARITHMETIC)):
            for operand in operands(node):
                self.check(operand, NUMBER)
        elif isinstance(node, exp.And | exp.Or | exp.Not | exp.Paren | exp.Coalesce):
            for operand in operands(node):
                self.check(operand, kind)
        else:
            self._refuse_construct(node)

    def _check_literal(self, node: Node) -> None:
        if node.is_string and not node.name.strip():
            self._refuse(node, "Blank text counts as a gap", "Test for it with IS NULL.")
        try:
            finite = not node.is_number or math.isfinite(float(node.name))
        except ValueError:
            finite = False
        if not finite:
            self._refuse(node, f"{node.name} is not a finite number")

    def _check_comparison(self, node: Node) -> None:
        first, *others = compared = operands(node)
        if not others or node.args.get("symmetric"):
            self._refuse(node, "IN needs a list of values, and BETWEEN a low and a high end")
        kind = next(filter(None, map(_evident_kind, compared)), NUMBER)
        if kind != NUMBER and not isinstance(node, (exp.In, *EQUALITIES)):
            remedy = "For a range, use BETWEEN or AND. For text, list the labels with IN."
            self._refuse(node, f"Only numbers have an order, and this is {kind}", remedy)
        if kind == LABEL and not (
            all(other.is_string for other in others) or (first.is_string and len(others) == 1)
        ):
            self._refuse(node, "Text can be compared only with labels in single quotes")
        constants = [operand for operand in compared if isinstance(operand, exp.Literal)]
        if kind == NUMBER and len(constants) == len(others):
            kind = COUNT if {c.name for c in constants} <= {"0", "1"} else NUMBER
        for operand in compared:
            self.check(operand, kind)

    def _refuse_construct(self, node: Node) -> NoReturn:
        if isinstance(node, exp.Null):
            self._refuse(node.parent or node, "Nothing equals NULL", "Test for it with IS NULL.")
        name = _SIGNS.get(type(node)) or node.key.upper()
        if isinstance(node, exp.Is):
            name = f"IS {node.expression.sql()}"
        elif isinstance(node, exp.Func) and not isinstance(node, exp.Binary):
            name = node.name.upper() if isinstance(node, exp.Anonymous) else node.sql_name()
        # An operator follows its first operand, and a function or a keyword comes before it.
        start, upper = place_of(node), self.text.upper()
        at = upper.find(name, start) if isinstance(node, exp.Binary) else -1
        at = at if at >= 0 else upper.rfind(name, 0, start + len(name))
        at = at if at >= 0 else upper.find(name)
        place = pointing(self.text, at if at >= 0 else start)
        raise DataError(f"A rule cannot use {name}:{place}\n{_ALLOWED}")

    def _refuse(self, node: Node, cause: str, remedy: str = "") -> NoReturn:
        raise DataError(f"{cause}:{pointing(self.text, place_of(node))}\n{remedy}".rstrip())
