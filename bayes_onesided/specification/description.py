"""Every choice that a model made, in words."""

import numpy as np

from bayes_onesided.data import columns
from bayes_onesided.data.design import Design
from bayes_onesided.data.design.encoders import Numeric, Piece, spelled
from bayes_onesided.data.doubts import level_counts, never_approved
from bayes_onesided.families import Gaussian, LogNormal
from bayes_onesided.specification.screen import MOST_SPLINES, WIDE_ABOVE
from bayes_onesided.specification.spec import Specification

_MOST_NAMES = 12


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
        "identify": f"{spec.identify}: " * _matters(spec) + _evidence(spec),
        **_selection(spec),
        "other priors": f"coefficients Normal(0, {priors.coefficient_scale:g}), "
        f"smooth scales HalfNormal({priors.smooth_scale:g})",
    }
    if priors.coefficients:
        lines["named priors"] = "; ".join(f"{k}: {v!r}" for k, v in priors.coefficients.items())
    lines |= _learned(spec) | _wide(spec)
    if spec.wording != "lending":
        lines["wording"] = spec.wording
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
        lines["special codes"] = "; ".join(f"{k} in {_some(v)}" for k, v in declared.items())
    if unseen := never_approved(table, spec.encoders):
        lines["never approved"] = "; ".join(
            f"{name} with {level_counts(levels)}" for name, levels in unseen.items()
        )
    notes = {e.factor.name: "; ".join(said) for e in spec.encoders if (said := e.notes())}
    shown = list(notes)[: _MOST_NAMES // 2 if "wide table" in lines else None]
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
    if spec.table.scores == (0, 1):
        return f"γ: effect of {name} on the log odds of approval"
    unit = f"log {name}" if isinstance(spec.family, LogNormal) else name
    return f"γ: log odds of approval per unit of {unit}"


def prior_on_selection(spec: Specification) -> str:
    """Return the prior on γ in words."""
    beliefs = spec.selections if isinstance(spec.selections, tuple) else [spec.selection]
    words = [
        f"{belief!r}" + ", the default" * (own is None)
        for belief, own in zip(beliefs, spec.own_priors, strict=True)
    ]
    if spec.strata is None or len(set(words)) == 1:
        return words[0]
    return "; ".join(f"{k}: {v}" for k, v in zip(spec.strata.names, words, strict=True))


def _selection(spec: Specification) -> dict[str, str]:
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
    course = spec.table.course
    approvals = (course.seen & course.automatic & ~course.cell).any()
    present = {
        "the test cell": (course.seen & course.cell & ~(course.automatic & approvals)).any(),
        "the jump at automatic decisions": approvals,
    }
    return [name for name, has in present.items() if has]


def _matters(spec: Specification) -> bool:
    return bool(spec.table.roles.shadow) or spec.identify == "formula"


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
    if not spec.table.roles.shadow:
        return f"γ is learned from {others}" if others else "nothing in the table tells of γ"
    found = (
        f"γ is learned from {others}, and from the shadow"
        if others
        else "γ is learned from the shadow alone"
    )
    return found + ", which may leak" * spec.weighs_shadow


def _course(spec: Specification) -> dict[str, str]:
    table, lines = spec.table, {}
    roles, course = table.roles, table.course
    if table.period is not None:
        labels = table.period.labels
        lines["period"] = f"{roles.period}: {len(labels):,}, from {labels[0]} to {labels[-1]}"
    if table.rules:
        lines["rules found"] = f"{'; '.join(table.rules)}. They count as automatic decisions"
    if course.automatic.any():
        approvals = (course.automatic & table.approved).sum()
        lines["automatic"] = (
            f"{roles.automatic}: " * (roles.automatic is not None) + f"{approvals:,} approved and "
            f"{course.automatic.sum() - approvals:,} rejected by rule"
        )
    if roles.test_cell is not None:
        common, known = roles.common_test_chance, (course.cell & course.seen).sum()
        chance = f"in {roles.test_chance}" if common is None else f"{common:g}"
        lines["test cell"] = (
            f"{roles.test_cell}: {course.cell.sum():,} rejects, with test chance {chance}"
            + f"; {known:,} of them have an outcome" * bool(known < course.cell.sum())
        )
    if roles.booked is not None:
        lines["booked"] = (
            f"{roles.booked}: {course.booked.sum():,} of {(table.approved | course.cell).sum():,} "
            "offers"
        )
    if (watched := table.durations) is not None:
        horizon = f"in {roles.horizon}" if roles.horizon is not None else f"{watched.horizon[0]}"
        lines["duration"] = (
            f"{roles.duration}, with horizon {horizon}: of {course.booked.sum():,} loans, "
            f"{watched.defaulted.sum():,} went bad (as {table.levels[watched.bad]!r}), "
            f"{watched.repaid.sum():,} were repaid early and {watched.running.sum():,} still run"
        )
    if roles.matured is not None:
        lines["matured"] = (
            f"{roles.matured}: {course.seen.sum():,} of {course.booked.sum():,} loans"
        )
    return lines


def _learned(spec: Specification) -> dict[str, str]:
    learned = spec.learned
    if not learned.reason:
        return {}
    line = f"{', '.join(learned.names) or 'none'}, since {learned.reason}"
    if learned.boost.own and learned.boost.regressor is None:
        line += f"; new rows need bo.load(path, boost={learned.boost.own}(...))"
    return {"learned columns": line + " (boost='auto')" * (learned.boost.setting == "auto")}


def _wide(spec: Specification) -> dict[str, str]:
    covariates = set(spec.table.roles.covariates)
    numeric = {
        e.factor.name: e
        for e in spec.encoders
        if isinstance(e, Numeric) and e.factor.kind == "default" and e.factor.column in covariates
    }
    # Fits from before wide tables were screened have a spline for each of as many columns.
    curved = sum(bool(e.knots) for e in numeric.values())
    if len(numeric) <= WIDE_ABOVE or curved > MOST_SPLINES:
        return {}
    shrunk = sum(e.shrunk for e in numeric.values())
    return {
        "wide table": f"of {len(numeric):,} numeric covariates, splines for {curved}, plain lines "
        f"for {len(numeric) - curved - shrunk:,}, and lines shrunk together for {shrunk:,}"
    }


def _some(names: list[str], joint: str = ", ") -> str:
    if len(names) <= WIDE_ABOVE:
        return joint.join(names)
    return joint.join([*names[:_MOST_NAMES], f"{len(names) - _MOST_NAMES:,} more"])


def _terms(design: Design, *shadow: Design) -> str:
    """List the terms. Of very many, the covariates' are cut short and the rest never are."""

    def named(pieces: list[Piece]) -> list[str]:
        names = [piece.name for piece in pieces if not piece.shared]
        return [name for name in names if f"s({name})" not in names]

    own = [name for name in named(design.pieces[1:]) if name not in design.learned]
    shrunk = sum(bool(piece.shared) for piece in design.pieces)
    parts = ["1", _some(own, " + "), f"{shrunk:,} shrunk" * bool(shrunk), *design.learned]
    return " + ".join(filter(None, parts + [n for d in shadow for n in named(d.pieces)]))
