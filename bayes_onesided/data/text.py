"""Text that only looks like a category: numbers, amounts and dates that were left as text."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Ints
from bayes_onesided.data.columns import describe_first_cell, row_count
from bayes_onesided.errors import DataError

# Up to this many labels each get an effect of their own, so nothing is lost by not reading them.
FEW_LABELS = 12
# Labels such as "1-5" and "over 10" are accepted as a category if there are at most this many.
_MAX_BAND_LABELS = 25
# A column is taken to be of a pattern if at least this share of its labels match it.
_MIN_MATCHING_SHARE = 0.8

# Every pattern is matched against a whole label, which is trimmed and in lower case.
NUMBER = r"[-+(]?\s*[$€£]?\s*[-+]?\.?\d[\d,.'\s]*(e[-+]?\d+)?\s*[%$€£]?\)?"
_NUMERAL = r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?"
_DIGITS = r"\.?\d[\d,.'\u2019\s]*"
_SIGN = r"[-+(\u2212\u2013]?\s*"
_CURRENCY = (
    r"([a-z]{0,2}\$|[¢-¥\u20a0-\u20bf฿円元]|usd|eur|gbp|chf|jpy|cny|rmb|inr|cad|aud|nzd|sek|nok|dkk"
    r"|pln|czk|huf|brl|mxn|zar|kes|ngn|sgd|hkd|aed|rub|idr|php|dm|kr\.?|rs\.?|rp|zł|kč"
    r"|euros?|dollars?|pounds?)"
)
_SIZE = r"(k|m|mn|mm|bn|thousand|million|lakh)"
_UNIT = r"(%|pct|percent|bps?|x|years?|yrs?|y|months?|mths?|mos?|weeks?|days?|hours?|kg|km|cm)\.?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(st|nd|rd|th)?"
_DATE = (
    r"([a-z]{3,9},? )?"
    r"((1[89]|2\d)\d\d[-/.年] ?\d{1,2}[-/.月] ?\d{1,2}日?|\d{1,2}[-/.] ?\d{1,2}[-/.] ?(\d{4}|\d\d)"
    rf"|{_DAY}[-/. ]*{_MONTH}[-/, ]*\d{{2,4}}|{_MONTH}[-/ ]*{_DAY}[-/, ]+\d{{2,4}}"
    rf"|\d{{4}}[-/ ]{_MONTH}[-/ ]\d{{1,2}})"
    r"([t,: ]+\d{1,2}:\d\d.*)?"
)
_MONEY = rf"{_SIGN}({_CURRENCY}\s*{_SIGN}{_DIGITS}{_SIZE}?|{_DIGITS}{_SIZE}?\s*{_CURRENCY})[-)]?"
_MEASURE = rf"{_SIGN}{_DIGITS}({_SIZE}|{_UNIT}|-)?\)?"
_BAND = (
    rf"([<>≤≥]=?|over|under|above|below|up to|(more|less|fewer) than)\s*{NUMBER}"
    rf"|{NUMBER}\s*(\+|plus|(or|and) (more|less|fewer|over|under|above|below|up))"
    rf"|{NUMBER}\s*(-|\u2013|to)\s*{NUMBER}"
)
_AS_CATEGORY = "If each value is a category, say so with .astype('category')."
_TO_NUMBERS = "Remove the units and separators, and convert it with pd.to_numeric."
_REMEDIES = {
    "dates": "Convert it with pd.to_datetime, and then to a number, such as the days since a "
    "fixed date, or to a period, such as the quarter.",
    "amounts": _TO_NUMBERS,
}


def normalise_unicode(text: str) -> str:
    """Normalise accents and full-width letters, and drop zero-width characters."""
    if text.isascii():
        return text
    text = re.sub("[\u200b\u200e\u200f\u2060\ufeff\u00ad]", "", text)
    text = re.sub("[\uff01-\uffee]+", lambda wide: unicodedata.normalize("NFKC", wide[0]), text)
    return unicodedata.normalize("NFC", text)


def matches(labels: Sequence[str], pattern: str) -> Bools:
    """Mark the labels that are wholly of a pattern."""
    whole = re.compile(pattern).fullmatch
    return np.array([whole(label) is not None for label in labels], dtype=bool)


def numerals(labels: Sequence[str]) -> Bools:
    """Mark the labels that can be only one number, unlike 007 or 1,200."""
    return matches(labels, _NUMERAL)


def may_be_thousands(labels: Sequence[str]) -> bool:
    """Tell whether every point could separate thousands, as in 1.200."""
    grouped = matches(labels, r"-?[1-9]\d{0,2}\.\d{3}")
    return bool(grouped.any() and (grouped | matches(labels, r"-?\d{1,3}")).all())


def mistyped_text_message(series: pd.Series, codes: Ints, labels: Sequence[str]) -> str | None:
    """Return a message if the labels are dates or amounts stored as text, and else None.

    `codes` are each row's position among the labels.
    """
    patterns = [("dates", _DATE), ("amounts", _MONEY)]
    if len(labels) > FEW_LABELS:
        patterns.append(("amounts", f"{_MONEY}|{_MEASURE}"))
    for kind, pattern in patterns:
        if len(labels) and (matching := matches(labels, pattern)).mean() >= _MIN_MATCHING_SHARE:
            return (
                f"Column {series.name!r} holds {kind} stored as text, such as "
                f"{describe_first_cell(series, np.append(matching, False)[codes])}. "
                f"{_REMEDIES[kind]} {_AS_CATEGORY}"
            )
    return None


def require_category(series: pd.Series, codes: Ints, labels: Sequence[str]) -> None:
    """Refuse text that would lose its meaning as a category, and name the cell at fault."""
    if len(labels) > FEW_LABELS and (message := mistyped_text_message(series, codes, labels)):
        numbers = matches(labels, NUMBER)
        if (
            numbers.mean() < _MIN_MATCHING_SHARE
            or matches(labels, _DATE).mean() >= _MIN_MATCHING_SHARE
        ):
            raise DataError(message)
    numbers = matches(labels, NUMBER)
    if numbers.mean() < _MIN_MATCHING_SHARE:
        return
    if numbers.all():
        ambiguous = ~numerals(labels)
        example = describe_first_cell(
            series, np.append(ambiguous if ambiguous.any() else numbers, False)[codes]
        )
        raise DataError(
            f"Column {series.name!r} holds numbers stored as text, such as {example}. Convert it "
            "with pd.to_numeric after removing separators and signs such as % or $, or, if the "
            "numbers are codes, with .astype('category')."
        )
    if len(labels) > _MAX_BAND_LABELS or not (numbers | matches(labels, _BAND)).all():
        not_numbers = np.append(~numbers, False)[codes]
        raise DataError(
            f"Column {series.name!r} holds numbers stored as text, and something else in "
            f"{row_count(not_numbers)}, first {describe_first_cell(series, not_numbers)}. Correct "
            f"or empty those cells and convert it with pd.to_numeric. {_AS_CATEGORY}"
        )
