"""A policy written as an SQL condition."""

from typing import Any

import pandas as pd

from bayes_onesided._util.display import Displayed, reworded
from bayes_onesided.data import columns
from bayes_onesided.questions.export import APPROVED, REJECTED, export


class Rule(Displayed):
    """A policy written as an SQL condition, which can be shown, saved and exported.

    It goes wherever a policy or `eligible=` does. Labels match in any case and with stray spaces,
    and a yes/no column is a condition by itself. A special code is the number that it is written
    as. A row for which the condition is unknown, as with a gap or a division by zero, is refused:
    say what it gets with `COALESCE`. Nothing in the text is run as code.

    Parameters
    ----------
    text
        Columns, numbers, `'text'`, `+ - * /`, comparisons, `BETWEEN`, `IN`, `IS NULL`, `COALESCE`,
        `AND`, `OR` and `NOT`. Put an odd name in double quotes. The limits are 10,000 characters,
        brackets 8 deep, and operations 100 deep.

    Attributes
    ----------
    text
        The condition as it was given, which is the rule's saved form.

    Examples
    --------
    >>> rule = bo.Rule("score >= 650 AND NOT bankrupt")
    >>> rule(pd.DataFrame({"score": [700, 700, 600], "bankrupt": ["N", "Y", "N"]})).tolist()
    [True, False, False]
    """

    def __init__(self, text: str) -> None:
        from bayes_onesided.questions.sql.parsing import parse

        if not isinstance(text, str):
            raise TypeError(f"A rule is text, such as 'score >= 650'; got a {type(text).__name__}.")
        self._text, self._tree = text, parse(text)

    @property
    @reworded
    def text(self) -> str:
        return self._text

    def __call__(self, data: Any) -> pd.Series:
        """Return True for each row of a table that meets the condition."""
        from bayes_onesided.questions.sql.deciding import decide

        frame = columns.as_frame(data)
        return pd.Series(decide(self._tree, self._text, frame), frame.index, name="approve")

    @reworded
    def to_sql(self, dialect: str | None = None) -> str:
        """Return a `CASE` expression that gives `'approve'` or `'reject'`, as Python does.

        It gives NULL for a row that Python would refuse.

        Parameters
        ----------
        dialect
            One of sqlglot's, such as `"postgres"`, `"snowflake"`, `"duckdb"` or `"sqlite"`.

        Returns
        -------
        str

        Examples
        --------
        >>> bo.Rule("score >= 650").to_sql("sqlite").startswith("CASE")
        True
        """
        return export(self, dialect)

    def _sql_condition(self, writer: Any) -> Any:
        return writer.rule(self._tree)

    def _sql_decision(self, writer: Any) -> Any:
        return writer.choose(self._sql_condition(writer), APPROVED, REJECTED)

    def _reads(self, name: Any) -> bool:
        from sqlglot import exp

        return any(column.name == str(name) for column in self._tree.find_all(exp.Column))

    def _display(self) -> tuple[str, dict[str, str]]:
        return "Rule", {"true if": self._text.strip()}

    def __repr__(self) -> str:
        return f"Rule({self._text!r})"

    def __str__(self) -> str:
        return self._text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rule) and other._text == self._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Rule, (self._text,)
