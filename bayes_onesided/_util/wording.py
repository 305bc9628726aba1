"""The words of lending, translated into those of missing data for trials and surveys.

The package writes every sentence once, in a lender's words. With `wording="missing"`, text on its
way to the user is searched for the phrases of the `GLOSSARY`, and each is replaced. The search
passes over what is `_PROTECTED`, and over the user's own names.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from textwrap import fill
from typing import Any

# Longer phrases win. A word with an s in brackets stands for its singular and its plural.
GLOSSARY = {
    "an applicant": "a subject",
    "applicant(s)": "subject(s)",
    "an application": "a subject",
    "application(s)": "subject(s)",
    "approval policy report": "report",
    "policy": "rule",
    "policies": "rules",
    "of approval": "of being observed",
    "approval rate": "share selected",
    "approval_rate": "share_selected",
    "bad_loans": "bad_rows",
    "approved_outcome": "selected_outcome",
    "approval_probability": "chance_observed",
    "an approval": "an observed row",
    "approval": "observation",
    "approvals": "observed rows",
    "past approvals": "observed rows",
    "past rejections": "missing rows",
    "its approvals": "its selections",
    "the approvals of": "the selections of",
    "cut-off's approvals": "cut-off's selections",
    "approved": "observed",
    "approve": "select",
    "approves": "selects",
    "approving": "selecting",
    "would be approved": "would be selected",
    "share of applicants approved": "share selected",
    "rejected": "missing",
    "would be rejected": "would be left out",
    "reject(s)": "missing row(s)",
    "reject everyone": "select nobody",
    "reject if": "leave out if",
    "rejection": "non-response",
    "a rejection": "a row that is left out",
    "rejections": "missing rows",
    "rejecting": "leaving out",
    "reject inference": "adjustment",
    "past decision(s)": "response(s)",
    "past rule": "response process",
    "those who decided": "the response process",
    "loan(s)": "row(s)",
    "lender": "study",
    "a lender": "a study",
    "test cell": "follow-up sample",
    "unbooked": "unobserved",
    "profit": "value",
}
_PHRASES = {
    lending.replace("(s)", plural): missing.replace("(s)", plural)
    for lending, missing in GLOSSARY.items()
    for plural in ("", "s")
}
_PROTECTED = (
    r"“[^”]*”",  # text in curly quotes
    r"(?<![\w])'[^']*'(?![\w])",  # text in single quotes, which are not apostrophes
    r'"[^"]*"',  # text in double quotes
    r"\b\w+=\w*",  # an option, such as approved=
    r"\b\w+(?:\.\w+)+",  # a dotted name, such as fit.diagnose
    r"\w+\(\)",  # a call
)


@dataclass(frozen=True)
class Wording:
    """`names` are the user's own, which are never changed."""

    kind: str = "lending"
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, kind: str, names: Iterable[Any]) -> "Wording":
        if kind not in ("lending", "missing"):
            raise ValueError(f"wording must be 'lending' or 'missing'; got {kind!r}.")
        return cls(kind).protecting(names)

    def protecting(self, names: Iterable[Any]) -> "Wording":
        """Return this wording with more of the user's names."""
        if self.kind == "lending":
            return self
        changed = [name for name in map(str, names) if self.reword(name) != name]
        return Wording(self.kind, (*self.names, *changed))

    def reword(self, text: str) -> str:
        return text if self.kind == "lending" else self._pattern.sub(self._replacement, text)

    def reword_table(self, table: Any) -> Any:
        """Return a DataFrame with its labels reworded."""

        def translate(label: Any) -> Any:
            return self.reword(label) if isinstance(label, str) else label

        if self.kind == "lending":
            return table
        return table.rename(index=translate, columns=translate).rename_axis(
            index=translate, columns=translate
        )

    def reword_plot(self, drawn: Any) -> None:
        """Reword the text of Axes, of a Figure, or of an array of Axes."""
        if self.kind == "lending":
            return
        from matplotlib.text import Text
        from matplotlib.ticker import FixedFormatter, FuncFormatter

        def translate(text: str) -> str:
            flat = " ".join(text.split())
            return (
                text
                if (translated := self.reword(flat)) == flat
                else fill(translated, _widest(text))
            )

        for canvas in getattr(drawn, "flat", drawn if isinstance(drawn, list | tuple) else [drawn]):
            for ax in canvas.axes if isinstance(canvas.axes, list) else [canvas]:
                for axis in (ax.xaxis, ax.yaxis):
                    before = [label.get_text() for label in axis.get_ticklabels()]
                    named = isinstance(axis.get_major_formatter(), FuncFormatter | FixedFormatter)
                    if named and (after := list(map(translate, before))) != before:
                        axis.set_ticks(axis.get_ticklocs(), after)
            for text in canvas.findobj(Text):
                text.set_text(translate(text.get_text()))

    @contextmanager
    def rewording_errors(self) -> Iterator[None]:
        """Reword any error of the code within."""
        try:
            yield
        except (ValueError, TypeError, KeyError) as error:
            error.args = tuple(self.reword(a) if isinstance(a, str) else a for a in error.args)
            raise

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        """Matches protected text or a user's name, and failing those a `phrase` of the glossary."""
        names, phrases = (
            "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
            for words in (self.names, _PHRASES)
        )
        left_alone = "|".join([*_PROTECTED, rf"(?<!\w)(?:{names})(?!\w)"])
        return re.compile(rf"{left_alone}|\b(?P<phrase>(?i:{phrases}))\b")

    @staticmethod
    def _replacement(match: re.Match[str]) -> str:
        if not (phrase := match["phrase"]):
            return match[0]
        translated = _PHRASES[phrase.lower()]
        return translated[0].upper() + translated[1:] if phrase[0].isupper() else translated


def _widest(text: str) -> int:
    return max(28, *map(len, text.splitlines())) + 8


LENDING = Wording()
