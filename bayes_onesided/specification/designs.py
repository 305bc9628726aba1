"""From terms to the model's three designs, with a wide table screened and columns learned."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.parallel import on_threads
from bayes_onesided.data.design import Design, Factor, Term, default_terms, learn_design
from bayes_onesided.data.design.encoders import Encoder, Walk, learn_encoder
from bayes_onesided.data.design.matrix import refuse_many_terms
from bayes_onesided.data.table import Table
from bayes_onesided.specification.learned import Boost, Learned, Source, learn, ruled_out
from bayes_onesided.specification.screen import screen


class Designs(NamedTuple):
    """The designs behind the three matrices of `Features`."""

    covariates: Design
    shadow: Design
    approval: Design


class Terms(NamedTuple):
    """The terms of the outcome law and of b(u)."""

    outcome: tuple[Term, ...]
    approval: tuple[Term, ...]


def learn_designs(
    table: Table, terms: Terms, boost: Boost
) -> tuple[Designs, tuple[Floats, ...], Learned]:
    """Return the designs, their matrices on the table, and the learned columns among them."""
    roles, defaults = table.roles, default_terms(table.roles.covariates)
    with_shadow = tuple(t for t in terms.outcome if any(f.column in roles.shadow for f in t))
    without = tuple(term for term in terms.outcome if term not in with_shadow)
    has_formula = (without, with_shadow, terms.approval) != (
        defaults,
        default_terms(roles.shadow),
        defaults,
    )
    why_not = ruled_out(table, boost, has_formula)
    for side in terms:
        refuse_many_terms(side)
    encoders: dict[Factor, Encoder] = {}
    if defaults in (without, terms.approval) or not why_not:
        factors = list(dict.fromkeys(f for term in defaults + with_shadow for f in term))
        learning = partial(learn_encoder, table.frame, table.reader)
        encoders = dict(zip(factors, on_threads(learning, zip(factors)), strict=True))
        encoders |= screen(table, encoders)
    timed: tuple[Term, ...] = ()
    if table.period is not None:
        walk = Walk.over(roles.period, table.period)
        encoders[walk.factor], timed = walk, ((walk.factor,),)

    def design(chosen: tuple[Term, ...], formula: tuple[Term, ...], one: bool = True) -> _Built:
        return learn_design(
            table.frame,
            table.reader,
            list(chosen + timed * one),
            intercept=one,
            formula=formula,
            encoders=encoders,
        )

    outcome, shadow = design(without, terms.outcome), design(with_shadow, terms.outcome, False)
    shared = without == terms.approval == defaults
    approval = outcome if shared else design(terms.approval, terms.approval)
    learned = Learned(boost, why_not)
    if not why_not or (roles.covariates and terms.approval == defaults):
        inputs, matrix = approval if terms.approval == defaults else design(defaults, defaults)
        learned = learn(Source(table, inputs, shadow[0].encoders), matrix, boost, why_not)
        outcome = _extended(outcome, learned)
        approval = outcome if shared else _extended(approval, learned)
    built = outcome, shadow, approval
    return Designs(*(pair[0] for pair in built)), tuple(pair[1] for pair in built), learned


type _Built = tuple[Design, Floats]


def _extended(built: _Built, learned: Learned) -> _Built:
    if learned.values is None:
        return built
    return replace(built[0], learned=learned.names), np.vstack([built[1], learned.values])
