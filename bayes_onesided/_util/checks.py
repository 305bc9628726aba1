"""The one kind of record that every check returns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Literal

import xarray as xr

from bayes_onesided.inference.posterior import Posterior

type Verdict = Literal["ok", "warn", "fail", "untestable"]


@dataclass(frozen=True, eq=False)
class Check:
    """`measure` says what `figure` is. `evidence` is what the check's plot draws, if it has one."""

    measure: str
    figure: float
    verdict: Verdict
    advice: str
    evidence: xr.Dataset | None = None


def grade(figure: float, *, warn: float, fail: float) -> Verdict:
    """Return the verdict on a figure that gets worse in the direction from `warn` to `fail`."""
    sign = 1 if fail > warn else -1
    return (
        "fail" if sign * figure > sign * fail else "warn" if sign * figure > sign * warn else "ok"
    )


def percent(share: float) -> str:
    """Write a share, with a decimal only where it is small."""
    return f"{share:.1%}" if 0 < share < 0.095 else f"{share:.0%}"


def once[T](function: Callable[[Posterior], T]) -> Callable[[Posterior], T]:
    """Keep a function's result with the posterior."""
    key = f"{function.__module__}.{function.__name__}"

    @wraps(function)
    def remembered(posterior: Posterior) -> T:
        if key not in posterior.memo:
            posterior.memo[key] = function(posterior)
        return posterior.memo[key]

    return remembered
