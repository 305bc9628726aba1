"""The words of lending, put into those of missing data for trials and surveys.

The package writes every sentence once, in a lender's words. They are changed here, on their way
out to the user. Whatever is quoted, is code, or is one of the user's own names stays as it is.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from textwrap import fill
from typing import Any

# Longer phrases win. A word with an s in brackets stands for its singular and its plural.
_MISSING = """
an applicant: a subject; applicant(s): subject(s); an application: a subject;
application(s): subject(s); approval policy report: report; policy: rule; policies: rules;
of approval: of being observed; approval rate: share selected; approval_rate: share_selected;
bad_loans: bad_rows;
approved_outcome: selected_outcome; approval_probability: chance_observed;
an approval: an observed row; approval: observation; approvals: observed rows;
past approvals: observed rows; past rejections: missing rows; its approvals: its selections;
the approvals of: the selections of; cut-off's approvals: cut-off's selections;
approved: observed; approve: select; approves: selects; approving: selecting;
would be approved: would be selected; share of applicants approved: share selected;
rejected: missing; would be rejected: would be left out; reject(s): missing row(s);
reject everyone: select nobody; reject if: leave out if; rejection: non-response;
a rejection: a row that is left out; rejections: missing rows; rejecting: leaving out;
reject inference: adjustment; past decision(s): response(s); past rule: response process;
those who decided: the response process; loan(s): row(s); lender: study; a lender: a study;
test cell: follow-up sample; unbooked: unobserved; profit: value
"""
_LITERAL = r"""“[^”]*”|(?<![\w])'[^']*'(?![\w])|"[^"]*"|\b\w+=\w*|\b\w+(?:\.\w+)+|\w+\(\)"""


def _phrases() -> dict[str, str]:
    pairs = [entry.strip().split(": ") for entry in " ".join(_MISSING.split()).split(";")]
    return {a.replace("(s)", s): b.replace("(s)", s) for a, b in pairs for s in ("", "s")}


_PHRASES = _phrases()


@dataclass(frozen=True)
class Wording:
    """`names` are the user's own, which are never changed."""

    kind: str = "lending"
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, kind: str, names: Iterable[Any]) -> "Wording":
        if kind not in ("lending", "missing"):
            raise ValueError(f"wording must be 'lending' or 'missing'; got {kind!r}.")
        return cls(kind).keeping(names)

    def keeping(self, names: Iterable[Any]) -> "Wording":
        """Return this wording with more of the user's names."""
        if self.kind == "lending":
            return self
        changed = [name for name in map(str, names) if self.say(name) != name]
        return Wording(self.kind, (*self.names, *changed))

    def say(self, text: str) -> str:
        return text if self.kind == "lending" else self._pattern.sub(self._replacement, text)

    def table(self, table: Any) -> Any:
        """Return a DataFrame with its labels reworded."""

        def say(label: Any) -> Any:
            return self.say(label) if isinstance(label, str) else label

        if self.kind == "lending":
            return table
        return table.rename(index=say, columns=say).rename_axis(index=say, columns=say)

    def drawing(self, drawn: Any) -> None:
        """Reword the text of Axes, of a Figure, or of an array of Axes."""
        if self.kind == "lending":
            return
        from matplotlib.text import Text
        from matplotlib.ticker import FixedFormatter, FuncFormatter

        def say(text: str) -> str:
            flat = " ".join(text.split())
            return text if (said := self.say(flat)) == flat else fill(said, _widest(text))

        for canvas in getattr(drawn, "flat", drawn if isinstance(drawn, list | tuple) else [drawn]):
            for ax in canvas.axes if isinstance(canvas.axes, list) else [canvas]:
                for axis in (ax.xaxis, ax.yaxis):
                    before = [label.get_text() for label in axis.get_ticklabels()]
                    named = isinstance(axis.get_major_formatter(), FuncFormatter | FixedFormatter)
                    if named and (after := list(map(say, before))) != before:
                        axis.set_ticks(axis.get_ticklocs(), after)
            for text in canvas.findobj(Text):
                text.set_text(say(text.get_text()))

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Reword any error of the code within."""
        try:
            yield
        except (ValueError, TypeError, KeyError) as error:
            error.args = tuple(self.say(a) if isinstance(a, str) else a for a in error.args)
            raise

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        own, ours = (
            "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
            for words in (self.names, _PHRASES)
        )
        return re.compile(rf"{_LITERAL}|(?<!\w)(?:{own})(?!\w)|\b(?P<ours>(?i:{ours}))\b")

    @staticmethod
    def _replacement(match: re.Match[str]) -> str:
        if not (found := match["ours"]):
            return match[0]
        said = _PHRASES[found.lower()]
        return said[0].upper() + said[1:] if found[0].isupper() else said


def _widest(text: str) -> int:
    return max(28, *map(len, text.splitlines())) + 8


LENDING = Wording()
