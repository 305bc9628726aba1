"""Each result, laid out as a section."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.checks import Check, percent
from bayes_onesided.learning.held_out import HELD_OUT
from bayes_onesided.learning.learned import MAX_LEAVES_DRAWN, LearnedPolicy
from bayes_onesided.questions.policy_words import baseline_phrase, stated_words
from bayes_onesided.questions.rounding import format_exactly
from bayes_onesided.report.blocks import (
    PRICES,
    Grid,
    Picture,
    Section,
    Style,
    amount,
    format_chance,
    format_span,
    quoted,
)
from bayes_onesided.report.review import Review
from bayes_onesided.results.mean_outcome import MeanOutcome
from bayes_onesided.results.policy_values import PolicyValues
from bayes_onesided.results.strategy import StrategyCurve
from bayes_onesided.sensitivity.answers import Findings
from bayes_onesided.sensitivity.benchmarking import Benchmarks
from bayes_onesided.sensitivity.results import Comparison, Curve, PowerScaling
from bayes_onesided.specification.description import prior_on_selection
from bayes_onesided.specification.spec import Specification

_MAX_DRAWN = 40  # More intervals than this would crowd a plot.
_CUTOFF_ROWS = 9
_SHADOW_CHECKS = ("shadow relevance", "shadow assumption", "one root")
_CAPTIONS = {
    "prior": "How far the data moved γ from what was believed beforehand.",
    "shadow assumption": "If the shadow played no part in approval, the bars stay in the band.",
    "one root": "The curve should cross zero once, within the interval.",
    "plausibility": "The outcomes implied for the rejected, beside the usual estimate.",
    "overlap": "Where only the rejected appear, no outcome was ever seen.",
    "outcome fit": "If the outcome's distribution is right, the bars are level.",
}
_STUDIES = {
    "selection": (
        "If selection was stronger or weaker",
        "γ is how strongly past decisions favoured higher outcomes, among applicants who look "
        "alike in the data. At 0 they did not, which is what the usual reject inference assumes. "
        "Here γ is held at each value in turn.",
    ),
    "leak": (
        "If the shadow swayed past decisions",
        "δ is the direct effect of the shadow on past approvals, which should be nil. The data "
        "cannot rule such an effect out.",
    ),
    "prior": ("Under other priors", "Each prior is another belief held before seeing the data."),
    "covariates": (
        "With other covariates",
        "If one column moves the answer far, so may another that was never recorded.",
    ),
    "scaling": (
        "With the prior and the data given more or less weight",
        "An answer that moves with the prior is partly belief.",
    ),
}


def values(review: Review, style: Style) -> Iterator[Section]:
    """Lay out the values for the appendix, beside the other ways of reading the table."""
    if review.overall:
        yield _values_section(
            PolicyValues(review.overall), "Values per applicant", Style(style.prob)
        )


def by_group(review: Review, style: Style) -> Iterator[Section]:
    if review.values and (by := review.values.question.by) is not None:
        yield _values_section(PolicyValues(review.values), f"Values by {by}", style.per_applicant)


def _values_section(values: PolicyValues, title: str, style: Style) -> Section:
    table = values.summary(prob=style.prob)
    baseline = values.idata["posterior"].attrs["baseline"]
    blocks: list[Any] = [
        "Values are payoffs per applicant, counting 0 for a rejection. The last column is the "
        "usual estimate, which takes the rejected to be like the approved who look the same.",
        _value_grid(table, baseline, style),
    ]
    if "flag" in table:
        blocks.append(
            [_extrapolation_sentence(row) for _, row in table[table["flag"] != ""].iterrows()]
        )
    if len(table) <= _MAX_DRAWN:
        caption = f"Each policy's gain over {baseline_phrase(baseline)}, with its uncertainty."
        blocks.append(Picture(partial(values.plot, var="gain", prob=style.prob), caption))
    return Section(title, blocks)


def mean(review: Review, style: Style) -> Iterator[Section]:
    prob = style.prob
    if review.means is None:
        return
    rows = [
        [str(name), *_estimate_cells(row), amount(row["missing_at_random"], row["sd"])]
        for name, row in MeanOutcome(review.means).summary(prob=prob).iterrows()
    ]
    header = ["Applicants", "Mean", f"{prob:.0%} interval", "If missing at random"]
    note = "The last column takes the rejected to be like the approved who look the same."
    yield Section(f"Mean of {review.means.outcome}", [note, Grid(header, rows)])


def learned(review: Review, style: Style) -> Iterator[Section]:
    prob = style.prob
    if review.policy is None:
        return
    policy = LearnedPolicy(review.policy)
    blocks: list[Any] = []
    if policy.classifier is None:
        rules = policy.rules().splitlines()
        blocks.append(rules)
        if 1 < len(rules) <= MAX_LEAVES_DRAWN:
            blocks.append(Picture(policy.plot, "The rule as a tree."))
    else:
        blocks.append(stated_words(policy).approve)
    if review.policy.assessment:
        baseline = policy.value.idata["posterior"].attrs["baseline"]
        blocks += [
            f"Quote the {quoted(HELD_OUT)} row, which scores rules on applicants they had not "
            "seen. Scoring a rule on the applicants that chose it flatters it. "
            f"Amounts are {style.per}, and gains are over {review.against(baseline)}.",
            _value_grid(policy.value.summary(prob=prob), baseline, style),
        ]
    if review.overall:
        blocks.append("This rule is shown for comparison, and took no part in the recommendation.")
    yield Section("The learned rule", blocks)


def cutoffs(review: Review, style: Style) -> Iterator[Section]:
    prob = style.prob
    if review.cutoffs is None or review.choice:
        return
    curve = StrategyCurve(review.cutoffs)
    table = curve.summary(prob=prob)
    ranked, paired = np.argsort(-table["value"].to_numpy()), review.cutoffs.dim == "pair"
    best, spaced = ranked[0], np.linspace(0, len(table) - 1, _CUTOFF_ROWS).round().astype(int)
    shown_rows = ranked[:_CUTOFF_ROWS] if paired else np.unique([*spaced, best])
    rate_names = list(table.filter(["approval_rate", "referral_rate", "bad_rate"]))
    rows, error = [], (table["value_upper"] - table["value_lower"]).iloc[best] / 4
    for cutoff, row in table.iloc[shown_rows].iterrows():
        ends = style.between(row["value_lower"], row["value_upper"], error)
        value = style.money(row["value"], error), ends
        rates = (percent(row[name]) if pd.notna(row[name]) else "–" for name in rate_names)
        points = ", ".join(map(format_exactly, np.ravel(cutoff).tolist()))
        rows.append([points, *value, format_chance(row["p_better"]), *rates])
    header = [
        "Cut-offs to approve, and to refer" if paired else "Cut-off",
        "Value",
        f"{prob:.0%} interval",
        "Chance of a gain",
        "Approved",
        *["Referred"] * paired,
        "Bad rate",
    ]
    plot = Picture(
        partial(curve.plot, prob=prob), "What each cut-off would earn, approve and risk."
    )
    opening = (
        f"These are {'the most profitable pairs of' if paired else 'some'} cut-offs on "
        f"{quoted(review.cutoffs.score.name)}. They are for comparison: none has been held to any "
        "limit, and none is recommended."
    )
    against = review.against(curve.idata["posterior"].attrs["baseline"])
    terms = f"{review.cutoffs.score.eligibility} Amounts are {style.per}, and gains over {against}."
    yield Section("Cut-offs", [opening, terms.strip(), Grid(header, rows), plot])


def study_section(findings: Findings, prob: float) -> Section:
    """Lay out one sensitivity study."""
    (title, opening), study = (
        _STUDIES[findings.dim],
        (Curve if findings.axis_label else Comparison)(findings),
    )
    var = "gain" if findings.idata["posterior"].sizes.get("policy", 0) > 1 else None
    blocks: list[Any] = [opening]
    if findings.axis_label:
        blocks += [tipping_sentences(findings)] if var else []
        if findings.benchmarks is not None:
            benchmarks = Benchmarks(findings).summary(prob=prob)
            rows = [[str(name), *_estimate_cells(row)] for name, row in benchmarks.iterrows()]
            blocks.append(Grid(["Selection as strong as", "γ", f"{prob:.0%} interval"], rows))
    else:
        table = study.summary(prob=prob)
        rows = [[_row_name(row), *_estimate_cells(row)] for _, row in table.iterrows()]
        header = ["Setting", "Value" if var else "Mean", f"{prob:.0%} interval"]
        if var:
            header.append("Chance of being best")
            rows = [[*row, format_chance(p)] for row, p in zip(rows, table["p_best"], strict=True)]
        blocks.append(Grid(header, rows))
    if findings.diagnosis is not None:
        diagnoses = PowerScaling(findings).summary()["diagnosis"]
        diagnoses = diagnoses.replace("✓", "little sensitivity to the prior")
        blocks.append([f"{name}: {diagnosis}" for name, diagnosis in diagnoses.items()])
    plot, sizes = partial(study.plot, var=var, prob=prob), findings.idata["posterior"].sizes
    caption = f"How the answer moves, by {sizes['chain'] * sizes['draw']:,} draws."
    return Section(title, [*blocks, Picture(plot, caption)])


def tipping_sentences(curve: Findings) -> list[str]:
    """Say what would have to be true for another policy to be the best."""
    draws, is_leak = curve.idata["posterior"].dataset, curve.dim == "leak"
    symbol, sentences = "δ" if is_leak else "γ", []
    for _, row in Curve(curve).tipping_points().query("what == 'best policy'").iterrows():
        if is_leak:
            up, odds = row["at"] > 0, ""
            effect = "raised" if up else "lowered"
            cause = f"a higher {quoted(draws.attrs['shadow'])} itself {effect} the odds of approval"
        else:
            up = row["at"] > draws["selection_fitted"].median()
            odds = f"; the chance is {format_chance(row['p_beyond'])}"
            towards = "higher" if up else "lower"
            cause = (
                f"past decisions leaned more to a {towards} {quoted(curve.outcome)} than estimated"
            )
        near, far = ("below", "above") if up else ("above", "below")
        sentences.append(
            f"If {cause} ({symbol} {far} {amount(row['at'], abs(row['at']))}{odds}), "
            f"{quoted(row[far])} would overtake {quoted(row[near])}."
        )
    grid = draws[curve.dim].to_numpy()
    what = "direct effect of the shadow" if is_leak else "strength of past selection"
    tried = f"{symbol} from {format_span(grid[0], grid[-1], 0)}"
    return sentences or [f"The best policy is the same for every {what} that was tried ({tried})."]


def shown_checks(review: Review) -> dict[str, Check]:
    """Return the checks, without those of a shadow that the model does not have."""
    inapplicable = () if review.posterior.spec.table.roles.shadow else _SHADOW_CHECKS
    checks = review.checks.items()
    return {name: c for name, c in checks if name not in inapplicable or c.verdict != "untestable"}


def check_pictures(checks: Mapping[str, Check]) -> dict[str, Picture]:
    from bayes_onesided.plots.checks import PLOTS

    return {
        name: Picture(partial(draw, evidence, None), _CAPTIONS[name])
        for name, draw in PLOTS.items()
        if (evidence := checks[name].evidence) is not None
    }


def assumptions(spec: Specification) -> list[str]:
    """Return what must be true for the figures to hold."""
    roles = spec.table.roles
    covariates = ", ".join(map(quoted, roles.covariates))
    conditioning = f"the covariates ({covariates}) and the outcome" if covariates else "the outcome"
    lines = []
    if roles.shadow:
        effect = "played no part" if spec.priors.leak == 0 else "played only the stated part, δ,"
        sound = (
            f"The shadow ({', '.join(map(quoted, roles.shadow))}) helps to predict "
            f"{quoted(roles.outcome)} but {effect} in past decisions: given {conditioning}, it "
            "tells nothing more about who was approved."
        )
        leaks = "Any leak of the shadow exaggerates γ, so γ lies between 0 and the shadow's answer."
        both = f"One of two things holds. Either: {sound} Or: {leaks}"
        lines.append(both if spec.weighs_shadow else leaks if spec.identify == "bound" else sound)
    if spec.instrumented:
        lines.append(
            f"The instrument ({quoted(roles.instrument)}) was as good as random given the "
            "covariates, and changed nothing but the chance of approval."
        )
    role_assumptions = {
        "automatic": "A rule on the covariates made the automatic decisions.",
        "test_cell": "The test cell was drawn at random, with the stated chances.",
        "booked": "Given the covariates, taking up an offer tells nothing about the outcome.",
        "matured": "Loans that are still running will end like similar ones that have matured.",
        "duration": "Loans that are still running will default at each age as similar ones did.",
    }
    lines += [line for role, line in role_assumptions.items() if getattr(roles, role) is not None]
    belief = (
        "an assumption" if spec.selection_priors.fixed else "which counts where the data say little"
    )
    return [
        *lines,
        f"The log odds of past approval followed {conditioning}, with one slope, γ, for the outcome"
        + (f" in each {quoted(roles.selection_by)}." if spec.strata else "."),
        f"The prior on γ is {prior_on_selection(spec)}, {belief}.",
        "Applicants of a kind that was never approved follow the trend of those who were.",
        "Future applicants are like those in the table, and a new policy does not change who "
        "applies or how they behave.",
        PRICES,
    ]


def _value_grid(table: pd.DataFrame, baseline: str, style: Style) -> Grid:
    header = ["Policy", "Value", style.interval, "Gain", "Chance of a gain", "Approved"]
    has_at_random = "missing_at_random" in table
    rows = []
    for _, row in table.iterrows():
        is_baseline, money = (
            np.ravel(row.name)[0] == baseline,
            partial(style.money, error=row["sd"]),
        )
        value = money(row["mean"]), style.between(row["lower"], row["upper"], row["sd"])
        gain = ["–", "–"] if is_baseline else [money(row["gain"]), format_chance(row["p_better"])]
        rows.append([_row_name(row), *value, *gain, percent(row["approval_rate"])])
        rows[-1] += [money(row["missing_at_random"])] if has_at_random else []
    return Grid(header + ["If missing at random"] * has_at_random, rows)


def _estimate_cells(row: pd.Series) -> tuple[str, str]:
    return amount(row["mean"], row["sd"]), format_span(row["lower"], row["upper"], row["sd"])


def _extrapolation_sentence(row: pd.Series) -> str:
    sentence = (
        f"{percent(row['unsupported'])} of the approvals of {quoted(_row_name(row))} go to "
        "applicants of a kind that was almost never approved, or never judged."
    )
    if pd.notna(row["worst_case"]):
        bounds = format_span(row["worst_case"], row["best_case"], row["sd"])
        sentence += f" If they all turn out badly, or all well, its value runs from {bounds}."
    return sentence


def _row_name(row: pd.Series) -> str:
    return ": ".join(map(str, row.name)) if isinstance(row.name, tuple) else str(row.name)
