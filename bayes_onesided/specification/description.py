"""Every choice that a model made, in words."""

import numpy as np

from bayes_onesided.data import columns
from bayes_onesided.data.design import Design
from bayes_onesided.data.design.encoders import Numeric, Piece, format_code
from bayes_onesided.data.doubts import level_counts, never_approved
from bayes_onesided.data.outcome import sounds_bad
from bayes_onesided.data.table import Table
from bayes_onesided.data.time_units import unit_name
from bayes_onesided.families import Gaussian, LogNormal
from bayes_onesided.specification.screen import MAX_SCREENED_SPLINES, MAX_UNSCREENED_COVARIATES
from bayes_onesided.specification.spec import Specification

# A list that is cut short shows this many names.
_MAX_NAMES_SHOWN = 12


def describe(spec: Specification) -> dict[str, str]:
    """Return labelled lines for a repr or a report."""
    table, roles, priors = spec.table, spec.table.roles, spec.priors
    source = "those with an outcome" if roles.approved is None else f"by {roles.approved}"
    lines = {
        "rows": f"{len(table):,} applicants, {table.approved.sum():,} approved ({source})",
        "outcome": f"{table.outcome_name}, {spec.family!r}",
        "shadow": ", ".join(map(str, roles.shadow)) or _without_shadow(spec),
        "outcome terms": _describe_terms(spec.designs.covariates, spec.designs.shadow),
        "approval terms": f"{_describe_terms(spec.designs.approval)} + γ·outcome",
        "identify": f"{spec.identify}: " * _identify_matters(spec) + _describe_evidence(spec),
        **_selection_lines(spec),
        "other priors": f"coefficients Normal(0, {priors.coefficient_scale:g}), "
        f"smooth scales HalfNormal({priors.smooth_scale:g}), "
        f"extrapolation scale {priors.extrapolation_scale:g}",
    }
    if priors.coefficients:
        lines["named priors"] = "; ".join(f"{k}: {v!r}" for k, v in priors.coefficients.items())
    lines |= _learned_lines(spec) | _wide_table_lines(spec)
    if spec.wording != "lending":
        lines["wording"] = spec.wording
    if priors.leak != 0:
        leaking = roles.shadow[0] if priors.leaking_shadow is None else priors.leaking_shadow
        lines["leak δ"] = f"{spec.leak_prior!r}, per SD of {leaking}"
    if roles.approved_as:
        rejected_labels = table.frame[roles.approved][~table.approved].drop_duplicates().tolist()
        lines["approved as"] = (
            f"{columns.listing(list(roles.approved_as))}; rejected are "
            f"{columns.listing(rejected_labels)}"
        )
    lines |= _funnel_lines(spec) | _instrument_lines(spec)
    if roles.counts is not None:
        lines["counts"] = f"{roles.counts}, in {len(table.repeats):,} rows"
    if roles.weights is not None:
        lines["weights"] = f"{roles.weights}, scaled to mean 1"
    if roles.cluster is not None:
        lines["clusters"] = f"{roles.cluster}, {table.cluster.max() + 1:,} of them"
    if not table.included.all():
        cause = "nothing in any column" + ("" if roles.counts is None else " or a count of 0")
        lines["empty rows"] = f"{columns.row_count(~table.included)} left out, with {cause}"
    declared: dict[str, list[str]] = {}
    for name, codes in table.reader.special:
        declared.setdefault(", ".join(map(format_code, codes)), []).append(str(name))
    if declared:
        lines["special codes"] = "; ".join(f"{k} in {_abridged(v)}" for k, v in declared.items())
    if unseen := never_approved(table, spec.encoders):
        lines["never approved"] = "; ".join(
            f"{name} with {level_counts(levels)}" for name, levels in unseen.items()
        )
    notes = {
        e.factor.name: "; ".join(encoder_notes)
        for e in spec.encoders
        if (encoder_notes := e.notes())
    }
    shown = list(notes)[: _MAX_NAMES_SHOWN // 2 if "wide table" in lines else None]
    lines |= {f"column {name}": notes[name] for name in shown}
    if len(shown) < len(notes):
        lines["other columns"] = (
            f"{len(notes) - len(shown):,} more have missing values, special codes or extreme "
            "values, or are constant, and are treated alike"
        )
    return lines


def selection_label(spec: Specification) -> str:
    """Return what γ is called on an axis."""
    name = spec.table.outcome_name
    if spec.table.level_values == (0, 1):
        return f"γ: effect of {name} on the log odds of approval"
    unit = f"log {name}" if isinstance(spec.family, LogNormal) else name
    return f"γ: log odds of approval per unit of {unit}"


def prior_on_selection(spec: Specification) -> str:
    """Return the prior on γ in words."""
    beliefs = (
        spec.selection_priors
        if isinstance(spec.selection_priors, tuple)
        else [spec.selection_prior]
    )
    descriptions = [
        f"{belief!r}" + ", the default" * (stated is None)
        for belief, stated in zip(beliefs, spec.stated_selection_priors, strict=True)
    ]
    if spec.strata is None or len(set(descriptions)) == 1:
        return descriptions[0]
    return "; ".join(f"{k}: {v}" for k, v in zip(spec.strata.names, descriptions, strict=True))


def _selection_lines(spec: Specification) -> dict[str, str]:
    lines, name = {"prior on γ": prior_on_selection(spec)}, spec.table.outcome_name
    if strata := spec.strata:
        groups = ", ".join(map(str, strata.names))
        lines["selection by"] = f"{strata.column}, with a γ for each of {groups}"
    if isinstance(spec.family, LogNormal):
        lines["scale of γ"] = f"log {name}, so a doubling counts the same at every level"
    elif isinstance(spec.family, Gaussian) and np.nanmin(spec.table.outcome) > 0:
        lines["scale of γ"] = f"{name} itself, so one more unit counts the same at every level"
    return lines


def _without_shadow(spec: Specification) -> str:
    if _other_evidence(spec) or not spec.likelihood.judged:
        return "none"
    if spec.identify != "formula":
        return "none, so γ rests on its prior"
    return "none, so γ rests on its prior and on the shape of the terms"


def _other_evidence(spec: Specification) -> list[str]:
    funnel = spec.table.funnel
    approvals = (funnel.seen & funnel.automatic & ~funnel.cell).any()
    present = {
        "the test cell": (funnel.seen & funnel.cell & ~(funnel.automatic & approvals)).any(),
        "the jump at automatic decisions": approvals,
        "the instrument": spec.instrumented,
    }
    return [name for name, has in present.items() if has]


def _identify_matters(spec: Specification) -> bool:
    """Tell whether `identify=` has any effect on this model."""
    return bool(spec.table.roles.shadow) or spec.identify == "formula"


def _describe_evidence(spec: Specification) -> str:
    other_sources = " and ".join(_other_evidence(spec))
    if not spec.likelihood.judged:
        return "no row was judged, so γ plays no part"
    if not spec.rows.in_approval_regression.any():
        return "only overrides were judged, so γ rests on its prior"
    if spec.identify == "bound":
        return (
            "the shadow may leak, and only bounds γ"
            + f", which is learned from {other_sources}" * bool(other_sources)
        )
    if spec.identify == "formula":
        return "γ is also learned from the shape of the terms"
    if not spec.table.roles.shadow:
        return (
            f"γ is learned from {other_sources}"
            if other_sources
            else "nothing in the table tells of γ"
        )
    sentence = (
        f"γ is learned from {other_sources}, and from the shadow"
        if other_sources
        else "γ is learned from the shadow alone"
    )
    return sentence + ", which may leak" * spec.weighs_shadow


def _funnel_lines(spec: Specification) -> dict[str, str]:
    table, lines = spec.table, {}
    roles, funnel = table.roles, table.funnel
    if table.period is not None:
        labels = table.period.labels
        lines["period"] = f"{roles.period}: {len(labels):,}, from {labels[0]} to {labels[-1]}"
    if table.rules:
        lines["rules found"] = f"{'; '.join(table.rules)}. They count as automatic decisions"
    if funnel.automatic.any():
        approvals = (funnel.automatic & table.approved).sum()
        lines["automatic"] = (
            f"{roles.automatic}: " * (roles.automatic is not None) + f"{approvals:,} approved and "
            f"{funnel.automatic.sum() - approvals:,} rejected by rule"
        )
    if (overrides := spec.override).any():
        lines["overrides"] = (
            f"{(overrides & table.approved).sum():,} approved and "
            f"{(overrides & ~table.approved).sum():,} rejected by hand inside a rule's zone. They "
            "speak only for themselves"
        )
    if roles.test_cell is not None:
        common, seen_in_cell = roles.common_test_chance, (funnel.cell & funnel.seen).sum()
        chance = f"in {roles.test_chance}" if common is None else f"{common:g}"
        lines["test cell"] = (
            f"{roles.test_cell}: {funnel.cell.sum():,} rejects, with test chance {chance}"
            + f"; {seen_in_cell:,} of them have an outcome" * bool(seen_in_cell < funnel.cell.sum())
        )
    if roles.booked is not None:
        lines["booked"] = (
            f"{roles.booked}: {funnel.booked.sum():,} of {(table.approved | funnel.cell).sum():,} "
            "offers"
        )
    lines |= _duration_lines(table)
    if roles.matured is not None:
        lines["matured"] = (
            f"{roles.matured}: {funnel.seen.sum():,} of {funnel.booked.sum():,} loans"
        )
    return lines


def _instrument_lines(spec: Specification) -> dict[str, str]:
    if (term := spec.instrument) is None:
        return {}
    reading = f"the leniency of {term.labels:,} labels" if term.labels else "a number"
    use = f"doubt τ = {spec.instrument_doubt:.2g}" if term.usable else "too weak to use"
    name = spec.table.roles.instrument
    return {"instrument": f"{name}, as {reading}; F = {term.strength:,.0f} for approval; {use}"}


def _learned_lines(spec: Specification) -> dict[str, str]:
    learned = spec.learned
    if not learned.reason:
        return {}
    line = f"{', '.join(learned.names) or 'none'}, since {learned.reason}"
    if learned.boost.regressor_name and learned.boost.regressor is None:
        line += f"; new rows need bo.load(path, boost={learned.boost.regressor_name}(...))"
    return {"learned columns": line + " (boost='auto')" * (learned.boost.setting == "auto")}


def _wide_table_lines(spec: Specification) -> dict[str, str]:
    covariates = set(spec.table.roles.covariates)
    numeric = {
        e.factor.name: e
        for e in spec.encoders
        if isinstance(e, Numeric) and e.factor.kind == "default" and e.factor.column in covariates
    }
    # Fits from before wide tables were screened have a spline for each of as many columns.
    curved = sum(bool(e.knots) for e in numeric.values())
    if len(numeric) <= MAX_UNSCREENED_COVARIATES or curved > MAX_SCREENED_SPLINES:
        return {}
    shrunk = sum(e.shrunk for e in numeric.values())
    return {
        "wide table": f"of {len(numeric):,} numeric covariates, splines for {curved}, plain lines "
        f"for {len(numeric) - curved - shrunk:,}, and lines shrunk together for {shrunk:,}"
    }


def _abridged(names: list[str], separator: str = ", ") -> str:
    """Join names, cutting the list short if there are very many."""
    if len(names) <= MAX_UNSCREENED_COVARIATES:
        return separator.join(names)
    return separator.join([*names[:_MAX_NAMES_SHOWN], f"{len(names) - _MAX_NAMES_SHOWN:,} more"])


def _describe_terms(design: Design, *shadow: Design) -> str:
    """List the terms. A long list of the covariates' terms is cut short, and the rest never are."""

    def piece_names(pieces: list[Piece]) -> list[str]:
        names = [piece.name for piece in pieces if not piece.shared]
        return [name for name in names if f"s({name})" not in names]

    covariate_names = [
        name for name in piece_names(design.pieces[1:]) if name not in design.learned
    ]
    shrunk = sum(bool(piece.shared) for piece in design.pieces)
    summands = [
        "1",
        _abridged(covariate_names, " + "),
        f"{shrunk:,} shrunk" * bool(shrunk),
        *design.learned,
    ]
    return " + ".join(filter(None, summands + [n for d in shadow for n in piece_names(d.pieces)]))


def _duration_lines(table: Table) -> dict[str, str]:
    if (durations := table.durations) is None:
        return {}
    roles, bad, unit = table.roles, table.levels[durations.bad], durations.months_in_period
    name = f"{roles.duration} in {unit_name(unit)}" if unit and unit != 1 else roles.duration
    horizon = f"in {roles.horizon}" if roles.horizon is not None else f"{durations.horizon[0]}"
    lines = {
        "duration": f"{name}, with horizon {horizon}: of {table.funnel.booked.sum():,} loans, "
        f"{durations.defaulted.sum():,} went bad (as {bad!r}), {durations.repaid.sum():,} were "
        f"repaid early and {durations.running.sum():,} still run"
    }
    if late := durations.late.sum():
        lines["duration"] += f"; {late:,} defaulted past the horizon, and count as good"
    if roles.bad is None:
        reason = "by its name" if sounds_bad(bad, roles.outcome) else "since it is not the event"
        lines["bad"] = f"{bad!r} is taken for a default, {reason}. If it is not one, pass bad="
    return lines
