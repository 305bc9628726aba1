"""Reading the outcome of loans that may still run: its two levels, and which is a default."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api import types

from bayes_onesided._util.arrays import Bools
from bayes_onesided.data import columns
from bayes_onesided.data.durations import Durations
from bayes_onesided.data.outcome import Outcome, read_outcome, sounds_bad
from bayes_onesided.data.period import Period
from bayes_onesided.data.reader import Reader
from bayes_onesided.data.roles import Roles
from bayes_onesided.errors import DataError

_OPPOSITES = {"0": "1", "1": "0", "good": "bad", "bad": "good"}
_MIN_YOUNG_LOANS = 30  # With fewer, their ages may fall with the period by chance.


def read_loan_outcome(
    reader: Reader, ended: pd.Series, roles: Roles, levels: Mapping[Hashable, float] | None
) -> tuple[Outcome, Roles, int]:
    """Return the outcomes of loans that ended, the roles with their event, and the bad level.

    A young book may show only one level, or none. Unless `event=` says otherwise, labels that are
    not 0 and 1 have the good level as their event.
    """
    keys = _level_keys(reader, ended)
    unseen = _unseen_levels(reader, ended, roles, keys)
    pair, declared_bad = {*keys, *unseen}, reader.level(roles.bad)
    is_clear = declared_bad in pair or pair == {"good", "bad"}
    if roles.event is None and pair != {"0", "1"} and is_clear:
        roles = replace(roles, event=(pair - {declared_bad or "bad"}).pop())
    if unseen:
        ended = pd.Series([*ended, *unseen], dtype=object, name=ended.name)
    outcome = read_outcome(reader, ended, roles.event, levels, detect_event=True)
    outcome = outcome._replace(values=outcome.values[: len(ended) - len(unseen)])
    return outcome, roles, _bad_level(reader, roles, outcome)


def with_good(recorded: pd.Series, outlived: Bools, is_good: Bools, level: str) -> pd.Series:
    """Return the outcome's column with the good `level` for loans that outlived their horizon."""
    if is_good.any():
        return recorded.mask(outlived, recorded.iloc[int(np.argmax(is_good))])
    if level in ("0", "1") and types.is_numeric_dtype(recorded):
        return recorded.mask(
            outlived, level == "1" if types.is_bool_dtype(recorded) else int(level)
        )
    return recorded.astype(object).mask(outlived, level)


def require_something_to_learn(roles: Roles, durations: Durations, finished: Bools) -> None:
    """Refuse a book in which no approved loan has `finished`, or all have and none went bad."""
    if not finished.any():
        raise DataError(
            f"No approved loan has ended or reached its horizon, so column {roles.outcome!r} has "
            "nothing to learn from. Fill it in for each loan that was repaid or defaulted, or "
            "choose a shorter horizon."
        )
    defaulted = durations.defaulted[finished]
    if not durations.running.any() and (defaulted.all() or not durations.defaulted.any()):
        raise DataError(
            f"{'Every' if defaulted.all() else 'No'} approved loan defaulted within its horizon, "
            "and none still runs, so there is nothing to learn. Check that column "
            f"{roles.duration!r} (the duration) and the horizon are in one unit, and that column "
            f"{roles.outcome!r} is empty where a loan still runs."
        )


def require_running_loans(roles: Roles, durations: Durations, loans: Bools, period: Period) -> None:
    """Refuse a book in which no loan runs, although the latest had no time to reach the horizon.

    The sign is that each period's longest duration falls steadily, from the last period in which
    a loan reached its horizon. The running loans were then coded as good, or left out.
    """
    if durations.running.any():
        return
    by_loan = pd.DataFrame({"age": durations.age, "share": durations.age / durations.horizon})
    longest = by_loan[loans].groupby(period.codes[loans]).max()
    young = longest.iloc[np.max(np.flatnonzero(longest["share"] == 1), initial=0) :]
    age, is_young = young["age"].to_numpy(), loans & np.isin(period.codes, young.index[1:])
    if len(young) < 3 or is_young.sum() < _MIN_YOUNG_LOANS or age[-1] > age[0] / 2:
        return
    if np.corrcoef(period.time_index[young.index], age)[0, 1] < -0.9:
        raise DataError(
            f"No loan still runs, going by column {roles.outcome!r}, yet those of "
            f"{period.labels[young.index[-1]]} lasted at most {age[-1]} in column "
            f"{roles.duration!r}, and each earlier period's a little longer. So the running loans "
            "seem to be coded as good, or left out, and either biases the answer. Keep every "
            "loan, and leave its outcome empty while it runs. bo.follow_up does that from dates "
            "and status codes."
        )


def _level_keys(reader: Reader, ended: pd.Series) -> list[str]:
    """Return the levels that are present, and refuse more than two."""
    codes, labels = reader.factorize(ended)
    level = pd.Series([reader.level(label) for label in labels], dtype=object).to_numpy()[codes]
    if len(by_frequency := pd.Series(level).value_counts().index) > 2:
        raise DataError(
            f"With duration=, column {ended.name!r} (the outcome) must have two values, but it has "
            f"{len(by_frequency):,}, such as "
            f"{columns.describe_first_cell(ended, level == by_frequency[-1])}. Record each loan "
            "that ended as good or bad, and leave the cell empty where the loan still runs. "
            "bo.follow_up does that from dates and status codes."
        )
    return list(by_frequency)


def _unseen_levels(reader: Reader, ended: pd.Series, roles: Roles, keys: list[str]) -> list[str]:
    """Name the levels that no loan has shown yet, by the user's `event=` and `bad=` if possible."""
    if len(keys) == 2:
        return []
    bad = reader.level(roles.bad)
    declared = [key for key in (reader.level(roles.event), bad) if key is not None]
    pair = list(dict.fromkeys([*keys, *declared])) or [
        "1" if types.is_numeric_dtype(ended) else "good"
    ]
    if len(pair) == 1:
        pair.append(_OPPOSITES.get(pair[0], f"not {pair[0]}"))
    elif keys and keys[0] not in declared and pair[1:] != [_OPPOSITES.get(keys[0])]:
        # A misspelled option must not turn the one level that is present into its opposite.
        taken_for_bad = bad is None and not sounds_bad(pair[1], roles.outcome)
        if len(pair) > 2 or taken_for_bad != sounds_bad(keys[0], roles.outcome):
            raise DataError(
                f"Column {ended.name!r} has only the value {keys[0]!r}, which neither event= nor "
                "bad= names. Name it with bad= if it is a default, and otherwise with event=."
            )
    return pair[len(keys) :]


def _bad_level(reader: Reader, roles: Roles, outcome: Outcome) -> int:
    """Return the position of the level that `bad=` names.

    Without it, that is the event if it is named like a default, and else the other level.
    """
    levels: Sequence[str] = outcome.levels
    if roles.bad is None:
        return int(reader.edition > 2 and sounds_bad(levels[1], roles.outcome))
    key = str(reader.level(roles.bad))
    names = levels if key in levels or roles.event is None else ("0", "1")
    if key not in names:
        raise DataError(
            f"bad={roles.bad!r} is not a value of column {roles.outcome!r}. Use one of "
            f"{columns.listing(list(levels))}."
        )
    return list(names).index(key)
