"""Results that are worked out once, and kept with the object that they were derived from."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast


def memoised[F: Callable[..., Any]](function: F) -> F:
    """Keep a function's results on its first argument, as `cached_property` does for a property.

    They are freed with that object, and `dataclasses.replace` gives a copy without them. The other
    arguments must be positional and hashable. Callers share a result, so none may change it.
    """

    @wraps(function)
    def once(owner: Any, *arguments: Any) -> Any:
        results, key = vars(owner).setdefault("_memo", {}), (function.__qualname__, *arguments)
        if key not in results:
            results[key] = function(owner, *arguments)
        return results[key]

    return cast(F, once)
