"""Every choice that a model made, in words."""

from bayes_onesided.data import columns
from bayes_onesided.data.design import Design
from bayes_onesided.data.design.encoders import spelled
from bayes_onesided.data.doubts import level_counts, never_approved
from bayes_onesided.families import LogNormal
from bayes_onesided.specification.spec import Specification


def describe(spec: Specification) -> dict[str, str]:
    """Return labelled lines for a repr or a report."""
    table, roles, priors = spec.table, spec.table.roles, spec.priors
    source = "those with an outcome" if roles.approved is None else f"by {roles.approved}"
    lines = {
        "rows": f"{len(table):,} applicants, {table.approved.sum():,} approved ({source})",
        "outcome": f"{table.outcome_name}, {spec.family!r}",
        "shadow": ", ".join(map(str, roles.shadow)) or _without_shadow(spec),
        "outcome terms": _terms(spec.designs.covariates, spec.designs.shadow),
        "approval terms": f"{_terms(spec.designs.approval)} + γ·outcome",
        "identify": f"{spec.identify}: {_evidence(spec)}",
        "prior on γ": f"{spec.selection!r}" + (", the default" if priors.selection is None else ""),
        "other priors": f"coefficients Normal(0, {priors.coefficient_scale:g}), "
        f"smooth scales HalfNormal({priors.smooth_scale:g})",
    }
    if priors.leak != 0:
        leaking = roles.shadow[0] if priors.leaking_shadow is None else priors.leaking_shadow
        lines["leak δ"] = f"{spec.leak!r}, per SD of {leaking}"
    if roles.approved_as:
        others = table.frame[roles.approved][~table.approved].drop_duplicates().tolist()
        lines["approved as"] = (
            f"{columns.listing(list(roles.approved_as))}; rejected are {columns.listing(others)}"
        )
    lines |= _course(spec)
    if roles.counts is not None:
        lines["counts"] = f"{roles.counts}, in {len(table.repeats):,} rows"
    if roles.weights is not None:
        lines["weights"] = f"{roles.weights}, scaled to mean 1"
    if roles.cluster is not None:
        lines["clusters"] = f"{roles.cluster}, {table.cluster.max() + 1:,} of them"
    if not table.kept.all():
        cause = "nothing in any column" + ("" if roles.counts is None else " or a count of 0")
        lines["empty rows"] = f"{columns.row_count(~table.kept)} left out, with {cause}"
    declared: dict[str, list[str]] = {}
    for name, codes in table.reader.special:
        declared.setdefault(", ".join(map(spelled, codes)), []).append(str(name))
    if declared:
        lines["special codes"] = "; ".join(f"{k} in {', '.join(v)}" for k, v in declared.items())
    if unseen := never_approved(table, spec.encoders):
        lines["never approved"] = "; ".join(
            f"{name} with {level_counts(levels)}" for name, levels in unseen.items()
        )
    for encoder in spec.encoders:
        if notes := encoder.notes():
            lines[f"column {encoder.factor.name}"] = "; ".join(notes)
    return lines


def selection_label(spec: Specification) -> str:
    """Return what γ is called on an axis."""
    name = spec.table.outcome_name
    if spec.table.scores == (0, 1):
        return f"γ: effect of {name} on the log odds of approval"
    unit = f"log {name}" if isinstance(spec.family, LogNormal) else name
    return f"γ: log odds of approval per unit of {unit}"


def _without_shadow(spec: Specification) -> str:
    if _other_evidence(spec) or not spec.likelihood.judged:
        return "none"
    if spec.identify == "shadow":
        return "none, so γ rests on its prior"
    return "none, so γ rests on its prior and on the shape of the terms"


def _other_evidence(spec: Specification) -> list[str]:
    course = spec.table.course
    present = {
        "the test cell": (course.seen & course.cell & ~course.automatic).any(),
        "the jump at automatic decisions": (course.seen & course.automatic).any(),
    }
    return [name for name, has in present.items() if has]


def _evidence(spec: Specification) -> str:
    others = " and ".join(_other_evidence(spec))
    if not spec.likelihood.judged:
        return "no row was judged, so γ plays no part"
    if spec.identify == "bound":
        return (
            "the shadow may leak, and only bounds γ"
            + f", which is learned from {others}" * bool(others)
        )
    if spec.identify == "formula":
        return "γ is also learned from the shape of the terms"
    if others:
        return f"γ is learned from {others}" + ", and from the shadow" * bool(
            spec.table.roles.shadow
        )
    return "γ is learned from the shadow alone"


def _course(spec: Specification) -> dict[str, str]:
    table, lines = spec.table, {}
    roles, course = table.roles, table.course
    if roles.automatic is not None:
        approvals = (course.automatic & table.approved).sum()
        lines["automatic"] = (
            f"{roles.automatic}: {approvals:,} approved and "
            f"{course.automatic.sum() - approvals:,} rejected by rule"
        )
    if roles.test_cell is not None:
        common = roles.common_test_chance
        chance = f"in {roles.test_chance}" if common is None else f"{common:g}"
        lines["test cell"] = (
            f"{roles.test_cell}: {course.cell.sum():,} rejects, with test chance {chance}"
        )
    if roles.booked is not None:
        lines["booked"] = (
            f"{roles.booked}: {course.booked.sum():,} of {(table.approved | course.cell).sum():,} "
            "offers"
        )
    if roles.matured is not None:
        lines["matured"] = (
            f"{roles.matured}: {course.seen.sum():,} of {course.booked.sum():,} loans"
        )
    return lines


def _terms(*designs: Design) -> str:
    names = [piece.name for design in designs for piece in design.pieces]
    shown = (name for name in names[1:] if f"s({name})" not in names)
    return " + ".join(["1", *shown])
