"""A chosen cut-off on the page: the limits that it meets, and how other policies fare by them."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.evaluation.cutoffs import PROPOSAL
from bayes_onesided.evaluation.limits import Choice, Limit
from bayes_onesided.evaluation.values import ValueDraws
from bayes_onesided.questions.policies import STATUS_QUO
from bayes_onesided.questions.policy_words import baseline_phrase
from bayes_onesided.questions.rounding import format_exactly
from bayes_onesided.report.blocks import Grid, Picture, Section, Style, format_chance, rate_cell
from bayes_onesided.report.review import Review
from bayes_onesided.report.swaps import Swaps
from bayes_onesided.results.cutoff import Cutoff
from bayes_onesided.results.policy_values import PolicyValues


def rule_words(choice: Choice) -> str:
    """Return the choice's cut-offs as a clause."""
    cutoff, score = Cutoff(choice), choice.curve.score
    words = f"approve if {score.comparison(format_exactly(cutoff.cutoff))}"
    if cutoff.refer_cutoff is not None:
        words += f", or else refer if {score.comparison(format_exactly(cutoff.refer_cutoff))}"
    return "among the eligible, " * (score.eligible is not None) + words


def limits_sentence(choice: Choice) -> str:
    """State the limits, and which of them bind."""
    if not choice.limits:
        return "No limits were set."
    binding = [f"the {_kind(limit)}" for limit in choice.binding]
    binds = f"{_joined(binding)} {'binds' if len(binding) == 1 else 'bind'}" if binding else ""
    return (
        f"It meets {'the limit' if len(choice.limits) == 1 else 'each limit'} with a chance of at "
        f"least {choice.probability:.0%}: {limit_words(choice.limits)}. "
        f"{binds.capitalize() or 'No limit binds'}."
    )


def limit_words(limits: tuple[Limit, ...] | list[Limit]) -> str:
    return _joined([limit.words for limit in limits])


def unmet_limits(choice: Choice, values: ValueDraws, swaps: Swaps, name: str) -> list[Limit]:
    """Return the limits that a policy does not meet with the required probability."""
    rates = ((limit, _rate_draws(values, swaps, name, limit)) for limit in choice.limits)
    return [
        limit
        for limit, draws in rates
        if draws is not None
        and np.isfinite(draws).any()
        and limit.chance(draws) < choice.probability
    ]


def sections(review: Review, style: Style) -> Iterator[Section]:
    """Yield how the proposal was chosen, and then any other policies that were valued."""
    if (choice := review.choice) is None:
        return
    assert review.overall is not None and review.swaps is not None
    baseline = review.overall.question.baseline
    against, gains = review.against(baseline), choice.curve.idata["posterior"].dataset["gain"]
    candidates = "pairs of cut-offs" if choice.curve.dim == "pair" else "cut-offs"
    opening = (
        f"Of {len(choice.allowed):,} {candidates}, the proposal has the highest expected profit"
    )
    blocks: list = [f"{opening}."]
    error = choice.draws["gain"].std().item()
    if choice.limits:
        mean_gain = gains.mean(("chain", "draw")).to_numpy()
        forgone = mean_gain.max() - mean_gain[choice.position]
        cost = style.money(forgone, error)
        blocks = [
            f"{opening} among the {choice.allowed.sum():,} that meet the limits."
            + f" The limits cost about {cost} {style.per}." * bool(choice.binding)
        ]
        rows = []
        for limit in choice.limits:
            rows.append([limit.words.partition(" ")[2].capitalize()])
            for name in (PROPOSAL, baseline):
                draws = _rate_draws(review.overall, review.swaps, name, limit)
                rows[-1] += (
                    ["Not recorded", ""]
                    if draws is None
                    else [rate_cell(draws, style), format_chance(limit.chance(draws).item())]
                )
            rows[-1].append("Yes" if limit in choice.binding else "No")
        header = ["Limit", "Proposal", "Chance that it holds", against.capitalize()]
        blocks.append(Grid([*header, "Chance that it holds", "Binds"], rows))
    flattery = style.money(choice.optimism, error)
    blocks += [
        f"Picking the best of many flatters its gain, here by about {flattery} {style.per}. The "
        "low end of its interval above has been lowered by that much, and so has the gain behind "
        "the chance that it does better. The figures further down make no such allowance.",
        Picture(partial(Cutoff(choice).plot, prob=style.prob), "What each candidate would gain."),
    ]
    yield Section("The limits" if choice.limits else "How the proposal was chosen", blocks)
    if review.alternatives and len(review.alternatives[0].question.names) > 1:
        yield _alternatives_section(choice, *review.alternatives, style)


def _alternatives_section(
    choice: Choice, values: ValueDraws, swaps: Swaps, style: Style
) -> Section:
    table, question, rows = PolicyValues(values).summary(prob=style.prob), values.question, []
    for i, (name, row) in enumerate(table.iterrows()):
        if i not in (0, question.baseline_position):
            error = (row["gain_upper"] - row["gain_lower"]) / 4
            gain = style.money(row["gain"], error)
            unmet = [f"the {_kind(x)}" for x in unmet_limits(choice, values, swaps, str(name))]
            rows.append(
                [
                    str(name),
                    f"{row['approval_rate']:.1%}",
                    rate_cell(swaps.bad_rate[:, i], style),
                    f"{gain}\n{style.between(row['gain_lower'], row['gain_upper'], error)}",
                    f"Fails {_joined(unmet)}" if unmet else "Within them",
                ]
            )
    note = (
        "These were valued apart from the search, and are shown for comparison. Gains are "
        f"{style.per}, over {baseline_phrase(question.baseline)} of that valuation."
    )
    header = ["Policy", "Approval rate", "Bad rate", "Gain", "Limits"]
    return Section("Other policies", [note, Grid(header, rows)])


def _rate_draws(values: ValueDraws, swaps: Swaps, name: str, limit: Limit) -> Floats | None:
    """Return draws of the rate that a limit concerns. Past decisions record no referrals."""
    draws = values.idata["posterior"].dataset
    if limit.figure == "bad_rate":
        return swaps.bad_rate[:, values.question.names.index(name)]
    if limit.figure == "referral_rate" and name == STATUS_QUO:
        return None
    return draws.get(limit.figure, 0 * draws["value"]).sel(policy=name).to_numpy().ravel()


def _kind(limit: Limit) -> str:
    return f"{'cap' if limit.is_cap else 'floor'} on the {limit.figure.replace('_', ' ')}"


def _joined(phrases: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))
