"""Parsing a formula into terms. Formulaic parses the operators, and nothing is run as Python."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from bayes_onesided.data import columns
from bayes_onesided.errors import DataError

_KINDS = {"s": "smooth", "C": "category", "pool": "pooled"}
_TRANSFORMS = ("log", "log1p", "sqrt")
_HELP = (
    "A formula is a right-hand side made of column names (in `backticks` if they have spaces), "
    "the operators + - * : and parentheses, and s(x), C(x), pool(x), log(x), log1p(x), sqrt(x) "
    "and I(x**2). For anything else, add a column to the table."
)


@dataclass(frozen=True)
class Factor:
    """One column as it appears in a term.

    `transforms` are applied to it first, in order: names of functions, or powers as digits. `kind`
    says how it then enters: "default" (chosen from its values), "plain" (with no spline), "smooth",
    "category", "pooled", or "walk" for the period.
    """

    column: Hashable
    kind: str = "plain"
    transforms: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        name = str(self.column)
        for step in self.transforms:
            name = f"{step}({name})" if step in _TRANSFORMS else f"{name}^{step}"
        return name


type Term = tuple[Factor, ...]


def default_terms(names: Iterable[Hashable]) -> tuple[Term, ...]:
    """Return one additive term for each column, of the kind that suits its values."""
    return tuple((Factor(name, "default"),) for name in names)


def parse(formula: str, frame: pd.DataFrame) -> tuple[Term, ...]:
    """Return a formula's terms. The intercept is always there, and is not listed."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    # Formulaic rewrites quoted names inside calls, so give it names that it will leave alone.
    quoted = re.findall(r"`([^`]*)`", formula)
    aliases = {f"_quoted_{i}_": name for i, name in enumerate(dict.fromkeys(quoted))}
    safe = formula.strip().removeprefix("~")
    for alias, name in aliases.items():
        safe = safe.replace(f"`{name}`", alias)
    if "~" in safe or "|" in safe:
        raise DataError(f"Cannot read the formula {formula!r}. {_HELP}")
    try:
        terms = [term.factors for term in DefaultFormulaParser().get_terms(safe).root]
        tree = DefaultFormulaParser().get_ast(safe)
    except (FormulaicError, SyntaxError) as error:
        raise DataError(f"Cannot read the formula {formula!r}. {_HELP}") from error
    _refuse_lost_powers(tree, formula, aliases)
    expressions = [tuple(factor.expr for factor in factors) for factors in terms]
    if ("1",) not in expressions:
        raise DataError(f"The formula {formula!r} removes the intercept, which the model needs.")
    return tuple(
        tuple(_factor(expression, aliases, frame) for expression in term)
        for term in sorted(expressions, key=len)
        if term != ("1",)
    )


def _refuse_lost_powers(node: Any, formula: str, aliases: dict[str, str]) -> set[str]:
    """Refuse x**2 and x*x, which in a formula mean x crossed with itself, and so only x.

    Return the names under this node of the syntax tree, for the recursion.
    """
    if not hasattr(node, "args"):
        return {str(node)}
    sides = [_refuse_lost_powers(side, formula, aliases) for side in node.args]
    symbol = node.operator.symbol
    repeated = symbol in ("**", "^") or (symbol in ("*", ":") and sides[0] == sides[-1])
    if repeated and len(sides[0]) == 1:
        (name,) = sides[0]
        for alias, quoted in aliases.items():
            name = name.replace(alias, f"`{quoted}`")
        power = next(iter(sides[1])) if symbol in ("**", "^") else "2"
        if power != "1":
            raise DataError(
                f"In the formula {formula!r}, {symbol} crosses {name} with itself, which gives "
                f"{name} again. For its power, write I({name}**{power})."
            )
    return set().union(*sides)


def _factor(expression: str, aliases: dict[str, str], frame: pd.DataFrame) -> Factor:
    if re.fullmatch(r"[\w.]+", expression):
        name = aliases.get(expression, expression)
        spelled = {str(column): column for column in frame.columns}
        return Factor(columns.column(frame, spelled.get(name, name)).name)
    if power := re.fullmatch(r"I\((.+?) *\*\* *([2-9])\)", expression):
        step, inner = power[2], power[1]
    elif (call := re.fullmatch(r"(\w+)\((.+)\)", expression)) and call[1] in (
        *_KINDS,
        *_TRANSFORMS,
    ):
        step, inner = call[1], call[2]
    else:
        raise DataError(f"Cannot use {expression!r} in a formula. {_HELP}")
    factor = _factor(inner.strip(), aliases, frame)
    if factor.kind != "plain" or (factor.transforms and step in ("C", "pool")):
        raise DataError(f"Cannot use {expression!r} in a formula. {_HELP}")
    if step in _KINDS:
        return replace(factor, kind=_KINDS[step])
    return replace(factor, transforms=(*factor.transforms, step))
