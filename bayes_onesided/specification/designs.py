"""Building the model's three designs, with a wide table screened and learned columns added."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.parallel import thread_map
from bayes_onesided.data import columns
from bayes_onesided.data.design import Design, Factor, Term, default_terms, learn_design
from bayes_onesided.data.design.encoders import Encoder, RandomWalk, learn_encoder
from bayes_onesided.data.design.matrix import refuse_many_terms
from bayes_onesided.data.table import Table
from bayes_onesided.specification.learned import (
    Boost,
    LearnedColumns,
    LearningInputs,
    learn_columns,
    reason_to_skip,
)
from bayes_onesided.specification.screen import screen


class Designs(NamedTuple):
    """The designs behind the three matrices of `Features`."""

    covariates: Design
    shadow: Design
    approval: Design


class Terms(NamedTuple):
    """The terms of the outcome's law, and those of the approval model's B(u)."""

    outcome: tuple[Term, ...]
    approval: tuple[Term, ...]


def learn_designs(
    table: Table, terms: Terms, boost: Boost
) -> tuple[Designs, tuple[Floats, ...], LearnedColumns]:
    """Return the designs, their matrices on the table, and the learned columns among them."""
    roles, defaults = table.roles, default_terms(table.roles.covariates)
    with_shadow = tuple(t for t in terms.outcome if any(f.column in roles.shadow for f in t))
    without_shadow = tuple(term for term in terms.outcome if term not in with_shadow)
    has_formula = (without_shadow, with_shadow, terms.approval) != (
        defaults,
        default_terms(roles.shadow),
        defaults,
    )
    skip_reason = reason_to_skip(table, boost, has_formula)
    for side in terms:
        refuse_many_terms(side)
    encoders: dict[Factor, Encoder] = {}
    if defaults in (without_shadow, terms.approval) or not skip_reason:
        factors = list(dict.fromkeys(f for term in defaults + with_shadow for f in term))
        encoder_for = partial(_encoder, table)
        encoders = dict(zip(factors, thread_map(encoder_for, zip(factors)), strict=True))
        encoders |= screen(table, encoders)
    period_terms: tuple[Term, ...] = ()
    if table.period is not None:
        walk = RandomWalk.over(roles.period, table.period)
        encoders[walk.factor], period_terms = walk, ((walk.factor,),)

    def design(
        chosen: tuple[Term, ...], formula: tuple[Term, ...], intercept: bool = True
    ) -> _DesignAndMatrix:
        return learn_design(
            table.frame,
            table.reader,
            list(chosen + period_terms * intercept),
            intercept=intercept,
            formula=formula,
            encoders=encoders,
        )

    outcome, shadow = (
        design(without_shadow, terms.outcome),
        design(with_shadow, terms.outcome, False),
    )
    shared = without_shadow == terms.approval == defaults
    approval = outcome if shared else design(terms.approval, terms.approval)
    learned = LearnedColumns(boost, skip_reason)
    if not skip_reason or (roles.covariates and terms.approval == defaults):
        inputs, matrix = approval if terms.approval == defaults else design(defaults, defaults)
        learned = learn_columns(
            LearningInputs(table, inputs, shadow[0].encoders), matrix, boost, skip_reason
        )
        outcome = _with_learned_columns(outcome, learned)
        approval = outcome if shared else _with_learned_columns(approval, learned)
    built = outcome, shadow, approval
    return Designs(*(pair[0] for pair in built)), tuple(pair[1] for pair in built), learned


def _encoder(table: Table, factor: Factor) -> Encoder:
    """Learn an encoder. Risk is far from linear in a horizon, so even a few of them get a curve."""
    is_horizon = factor == Factor(table.roles.horizon, "default")
    if is_horizon and not columns.is_categorical(table.frame[factor.column]):
        curve = learn_encoder(table.frame, table.reader, replace(factor, kind="smooth"))
        return replace(curve, factor=factor)
    return learn_encoder(table.frame, table.reader, factor)


type _DesignAndMatrix = tuple[Design, Floats]


def _with_learned_columns(built: _DesignAndMatrix, learned: LearnedColumns) -> _DesignAndMatrix:
    """Return a design and its matrix with the learned columns appended, if there are any."""
    if learned.values is None:
        return built
    return replace(built[0], learned=learned.names), np.vstack(
        [built[1], learned.values], dtype=built[1].dtype
    )
