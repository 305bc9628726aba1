"""Doubts about a table: things that could be read, but may not be what the user meant."""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np
import pandas as pd
from pandas.api import types

from bayes_onesided._util.arrays import Bools
from bayes_onesided._util.checks import Doubt
from bayes_onesided.data import columns, extremes, text
from bayes_onesided.data.design.encoders import Categorical, Encoder
from bayes_onesided.data.reader import Reader
from bayes_onesided.data.sampling import oversized_cluster_message
from bayes_onesided.data.table import Table

# A cluster with more than this share of the applicants gets a warning.
_CLUSTER_SHARE_TO_WARN = 0.2
# A level with no approvals gets a warning only if that is less likely than this by chance, after a
# Bonferroni correction for the column's number of levels.
_NEVER_APPROVED_P_VALUE = 0.01


def table_doubts(table: Table, encoders: Iterable[Encoder]) -> tuple[Doubt, ...]:
    """Return every doubt about a table, whose columns enter a model through `encoders`."""
    encoders = list(encoders)
    revealing = dict(_revealing_columns(table))
    messages = [*_outcome_messages(table), *_sampling_messages(table), *_approval_messages(table)]
    messages += _period_messages(table)
    if revealing:
        descriptions = " and ".join(f"{name!r} is {state}" for name, state in revealing.items())
        messages.append(
            f"Among the rejected, and only there, column {descriptions}. If it was recorded after "
            "the decision, it gives the decision away: leave it out."
        )
    for encoder in {(e.factor.column, type(e)): e for e in encoders}.values():
        messages += _column_messages(table, encoder)
    # Among many rare levels, some have no approvals by chance alone. The repr names those.
    rejection_rate = 1 - table.approved.mean()
    for name, levels in never_approved(table, encoders).items():
        level_count = max(table.frame[name].nunique(), 1)
        unlikely = {
            k: n
            for k, n in levels.items()
            if level_count * rejection_rate**n < _NEVER_APPROVED_P_VALUE
        }
        if unlikely and name not in revealing:
            messages.append(
                f"In column {name!r}, nobody was approved with {level_counts(unlikely)}. Nothing "
                "shows how such applicants turn out, so what is said of them is extrapolation. "
                "If a rule always rejects them, keep that rule in the policies that you compare."
            )
    return tuple(map(Doubt, dict.fromkeys(messages)))


def never_approved(table: Table, encoders: Iterable[Encoder]) -> dict[Hashable, dict[str, int]]:
    """Find the levels, special codes and missing values that only judged rejects have.

    Return the number of rows for each, by column and then by label. One that occurs in the test
    cell is not listed.
    """
    by_column: dict[Hashable, dict[str, int]] = {}
    for encoder in {(e.factor.column, type(e)): e for e in encoders}.values():
        series = table.frame[encoder.factor.column]
        if isinstance(encoder, Categorical) or all(
            s.nunique() <= 2 for s in (series.head(99), series)
        ):
            group = table.reader.factorize(series)[0] + 1
        else:
            group = np.where(columns.blanks(series), 0, table.reader.special_code_index(series) + 2)
        size = np.bincount(group)
        for level in np.flatnonzero(
            (size > 0)
            & (np.bincount(group, table.approved | table.funnel.automatic | table.funnel.cell) == 0)
        ):
            example = columns.as_python(series.iloc[int(np.argmax(group == level))])
            label = repr(example) if level else "an empty cell"
            by_column.setdefault(series.name, {})[label] = int(size[level])
    return by_column


def level_counts(levels: dict[str, int], limit: int = 5) -> str:
    """List the largest of the levels that `never_approved` found in a column."""
    largest = sorted(levels.items(), key=lambda pair: -pair[1])[:limit]
    shown = ", ".join(f"{label} ({n:,} {'row' if n == 1 else 'rows'})" for label, n in largest)
    return shown if len(levels) <= limit else f"{shown} and {len(levels) - limit:,} more"


def merged_labels(reader: Reader, series: pd.Series) -> list[str]:
    """Return a message if labels that differ only in case were read as one, bar yes and no."""
    if types.is_numeric_dtype(series):
        return []
    spellings: dict[str | None, dict[str, None]] = {}
    for cell in series.dropna().unique():
        if isinstance(cell, str) and reader.level(cell) not in ("0", "1", None):
            spelled = " ".join(text.normalise_unicode(cell).split())
            spellings.setdefault(reader.label(cell), {})[spelled] = None
    merged = [list(group) for group in spellings.values() if len(group) > 1]
    if not merged:
        return []
    more = f", as are {len(merged) - 1:,} more such sets" if len(merged) > 1 else ""
    second_spelling = merged[0][1]
    return [
        f"In column {series.name!r}, the labels {columns.listing(merged[0])} differ only in case, "
        f"so they are read as one{more}. To keep them apart, rename one, as in "
        f".replace({{{second_spelling!r}: {second_spelling + ' (2)'!r}}}); for identifiers, pass "
        "pd.factorize(column)[0]. If they are the same, spell them alike."
    ]


def _column_messages(table: Table, encoder: Encoder) -> Iterator[str]:
    reader, series = table.reader, table.frame[encoder.factor.column]
    if isinstance(encoder, Categorical):
        yield from merged_labels(reader, series)
        declared_category = encoder.factor.kind in ("category", "pooled") or columns.is_categorical(
            series
        )
        if not declared_category and (
            message := text.mistyped_text_message(series, *reader.factorize(series))
        ):
            yield f"{message} As it stands, each value is a level of its own."
        return
    amounts = reader.without_special_codes(series)
    values = reader.numbers(amounts)
    if (codes := extremes.likely_codes(values)).any():
        listed = ", ".join(f"{code:.15g}" for code in np.unique(values[codes]))
        yield (
            f"Column {series.name!r} has {listed} in {columns.row_count(codes)}, first row "
            f"{columns.first_row(series.index, codes)}, which looks like a code and not an amount. "
            f"If it is, pass special={{{series.name!r}: [{listed}]}}. As it stands it is read as "
            "an amount, and capped if it lies far from the rest."
        )
    present = values[~np.isnan(values)]
    whole = (present == present.round()).all() and len(np.unique(present)) > 2
    if whole and types.infer_dtype(series) == "string" and not reader.special_codes(series.name):
        yield (
            f"Column {series.name!r} holds whole numbers stored as text, such as "
            f"{columns.describe_first_cell(series, ~np.isnan(values))}, and they are read as "
            "amounts. If they are codes, such as postcodes, convert it with .astype('category')."
        )


def _outcome_messages(table: Table) -> Iterator[str]:
    series = table.frame[table.roles.outcome]
    if table.levels:
        return
    if (outliers := extremes.isolated_outliers(table.outcome, max_share=0.01)).any():
        ordinary = table.outcome[table.funnel.seen & ~outliers]
        yield (
            f"Column {series.name!r} (the outcome) has a wild value in "
            f"{columns.row_count(outliers)}, first "
            f"{columns.describe_first_cell(series, outliers)}, while the others run from "
            f"{ordinary.min():.4g} to {ordinary.max():.4g}. It is used as it stands, and steers "
            "every answer. If it is a code or a slip, put the true outcome in its place."
        )


def _approval_messages(table: Table) -> Iterator[str]:
    roles, reader = table.roles, table.reader
    if roles.approved_as:
        present = {reader.level(key) for key in reader.factorize(table.frame[roles.approved])[1]}
        if absent := [label for label in roles.approved_as if reader.level(label) not in present]:
            yield (
                f"approved_as has {columns.listing(absent)}, which column {roles.approved!r} does "
                "not. Check the spelling, since every other label counts as rejected."
            )


def _period_messages(table: Table) -> Iterator[str]:
    if table.period is not None and (stray := table.period.stray).any():
        series, labels = table.frame[table.roles.period], table.period.labels
        yield (
            f"Column {series.name!r} (the period) is far from the rest in "
            f"{columns.row_count(stray)}, first {columns.describe_first_cell(series, stray)}. "
            f"They count in the nearer of {labels[0]} and {labels[-1]}. If that is a placeholder, "
            "put the real date in its place."
        )


def _sampling_messages(table: Table) -> Iterator[str]:
    roles, frame = table.roles, table.frame
    if roles.cluster is not None:
        yield from merged_labels(table.reader, frame[roles.cluster])
        if message := oversized_cluster_message(
            frame[roles.cluster], table.cluster, table.weight, _CLUSTER_SHARE_TO_WARN
        ):
            yield message
    if roles.weights is not None and roles.counts is None and _weights_look_like_counts(table):
        yield (
            f"Column {roles.weights!r} (the weights) looks like counts of identical applicants. "
            f"As sampling weights they leave the intervals as wide as those of {len(table):,} "
            f"applicants, not {table.total_weight:,.0f}. If they are counts, pass "
            f"counts={roles.weights!r} in place of weights=."
        )


def _weights_look_like_counts(table: Table) -> bool:
    """Tell whether the weights look like the counts of a groupby.

    They do if they are whole numbers, the modelled columns are coarse, and no row is repeated.
    """
    frame, roles = table.frame, table.roles
    weight = table.reader.numbers(frame[roles.weights])
    # Weights that follow the decision and the outcome alone come from sampling on those.
    strata = pd.Series(weight).groupby(np.nan_to_num(table.outcome, nan=-np.inf))
    if (weight != weight.round()).any() or strata.nunique().max() == 1:
        return False
    if any(frame[name].nunique() > len(frame) / 2 for name in roles.modelled):
        return False
    return not frame.drop(columns=[roles.weights]).astype(str).duplicated().any()


def _revealing_columns(table: Table) -> Iterator[tuple[Hashable, str]]:
    """Yield each column that is empty or constant among the rejected, and only there."""
    reader = table.reader
    for name in table.roles.modelled if (~table.approved).sum() >= 10 else ():
        rejected, approved = (table.frame[name][table.approved == side] for side in (0, 1))
        empty: Bools = columns.blanks(rejected)
        if empty.all() and not columns.blanks(approved).all():
            yield name, "empty"
        elif reader.distinct(rejected) == 1 and not empty.any() and reader.distinct(approved) > 1:
            yield name, "constant"
