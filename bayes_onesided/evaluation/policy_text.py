"""What a policy says of itself, for a page that has to tell its reader what each one is."""

import inspect
import linecache
from contextlib import suppress
from types import FunctionType
from typing import Any

from bayes_onesided._util.display import Displayed

_LONGEST = 600


def policy_text(policy: Any) -> str:
    """Return a rule's own words, a function's docstring or code, or a column's name."""
    text = ""
    if isinstance(policy, str):
        text = f"Approve as the column “{policy}” says."
    elif isinstance(policy, Displayed):
        text = policy._as_policy()
    elif isinstance(policy, FunctionType):
        text = (inspect.getdoc(policy) or "").partition("\n\n")[0] or _code(policy)
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]} …"


def _code(function: FunctionType) -> str:
    code = function.__code__
    if code.co_name != "<lambda>":
        return f"Approve as the function {code.co_name} says."
    with suppress(ValueError, IndexError, TypeError):  # Python may not know the source.
        spans: Any = [p for p in code.co_positions() if p[3]]
        (top, left), (bottom, right) = min(p[::2] for p in spans), max(p[1::2] for p in spans)
        lines = [line.encode() for line in linecache.getlines(code.co_filename)[top - 1 : bottom]]
        lines[-1] = lines[-1][:right]
        return f"Approve where this holds: {b''.join(lines)[left:].decode()}"
    return ""
