"""A table, its designs, a family and priors: everything that defines a posterior."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.display import row_labels
from bayes_onesided._util.seeds import sampling_units
from bayes_onesided._util.wording import Wording
from bayes_onesided.data import columns
from bayes_onesided.data.design import Term, default_terms, parse
from bayes_onesided.data.design.encoders import Encoder, RandomWalk
from bayes_onesided.data.doubts import table_doubts
from bayes_onesided.data.reader import READER, Reader
from bayes_onesided.data.roles import Roles
from bayes_onesided.data.strata import Strata
from bayes_onesided.data.table import Table, read_table
from bayes_onesided.errors import DataError
from bayes_onesided.families import Bernoulli, Calibration, Family, Gaussian
from bayes_onesided.specification.beliefs import Belief, Beliefs
from bayes_onesided.specification.designs import Designs, Terms, learn_designs
from bayes_onesided.specification.instrument import (
    InstrumentTerm,
    learn_instrument,
    with_instrument,
    with_instrument_values,
)
from bayes_onesided.specification.learned import Boost, LearnedColumns
from bayes_onesided.specification.likelihood import Features, Likelihood, Rows
from bayes_onesided.specification.maturity import follow_up_doubts
from bayes_onesided.specification.overrides import as_unjudged, find_overrides
from bayes_onesided.specification.parameters import Parameters, lay_out_parameters
from bayes_onesided.specification.priors import Priors, oriented_prior
from bayes_onesided.specification.zones import Zone, ZoneFinder

# This limit bounds the time and memory that a fit takes.
MAX_COEFFICIENTS = 4000
_INSTRUMENT_DOUBT = 0.25  # the default τ, in default prior SDs of γ


@dataclass(frozen=True, eq=False)
class Specification:
    """A model, checked and ready to fit.

    `matrices` are those of the three `designs` on the fitted table. `identify` and `wording` are
    the arguments of `OneSidedModel`. `override_rows` are the positions of the judged rows that
    somebody picked by hand from a rule's zone. An `instrument` that is usable is the last term of
    the covariates and of approval.
    """

    table: Table
    designs: Designs
    matrices: tuple[Floats, ...]
    family: Family
    calibration: Calibration
    identify: str
    priors: Priors
    learned: LearnedColumns = field(default_factory=LearnedColumns)
    wording: str = "lending"
    override_rows: Ints = field(default_factory=lambda: np.empty(0, dtype=int))
    instrument: InstrumentTerm | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.priors, Priors):
            raise TypeError(f"priors must be a bo.Priors, not a {type(self.priors).__name__}.")
        self._leak(self.table.frame.iloc[:1])

    def with_priors(self, priors: Priors) -> "Specification":
        return replace(self, priors=priors).checked()

    def checked(self) -> "Specification":
        """Refuse priors that name a group, a level or a coefficient that the model lacks."""
        if self.priors.selection is not None or self.strata:
            _ = self.selection_priors
        if self.priors.coefficients:
            _ = self.parameters.stated_mean_and_sd
        return self

    @property
    def terms(self) -> Terms:
        """The terms of both regressions, without the random walk over periods."""
        covariates, shadow, approval = (
            tuple(
                tuple(factor.encoder.factor for factor in term)
                for term in design.terms
                if not isinstance(term[0].encoder, RandomWalk)
            )
            for design in self.designs
        )
        return Terms(covariates + shadow, approval)

    @property
    def encoders(self) -> list[Encoder]:
        """The encoders of the covariates and the shadows."""
        return [
            e for design in self.designs for e in design.encoders if not isinstance(e, RandomWalk)
        ]

    @cached_property
    def words(self) -> Wording:
        """The wording, which leaves the user's own names as they are."""
        table = self.table
        names = [*table.roles.modelled, table.roles.outcome, table.roles.instrument]
        return Wording.of(self.wording, [*names, *table.levels])

    @cached_property
    def doubts(self) -> tuple[Doubt, ...]:
        """What may have been misread in the table."""
        return (*table_doubts(self.table, self.encoders), *follow_up_doubts(self.table, self.rows))

    @cached_property
    def rows(self) -> Rows:
        table = self.table
        filled = np.where(table.funnel.seen, table.outcome, np.nanmin(table.outcome))
        (covariates, shadow, approval), stratum = self.matrices, self._stratum(table.frame)
        return Rows(
            covariates,
            shadow,
            approval,
            leak=self._leak(table.frame),
            stratum=stratum,
            approved=table.approved.astype(float),
            encoded=self.family.encode(filled, self.calibration.constants),
            targets=table.targets,
            weight=table.weight,
            cluster=table.cluster,
            seen=table.funnel.seen.astype(float),
            judged=(~table.funnel.automatic).astype(float),
            override=self.override.astype(float),
            offered=(table.approved | table.funnel.cell).astype(float),
            booked=table.funnel.booked.astype(float),
            test_chance=table.funnel.test_chance,
            resampling_unit=sampling_units(table.cluster, self.rng(0, "units"), stratum),
        )

    @property
    def instrumented(self) -> bool:
        """Whether the last term of the covariates, and of approval, is an instrument."""
        return bool(self.instrument and self.instrument.usable)

    @property
    def instrument_doubt(self) -> float:
        """τ, in the units of γ."""
        stated = self.priors.instrument_doubt
        return _INSTRUMENT_DOUBT * self.default_selection_sd if stated is None else stated

    @property
    def override(self) -> Bools:
        """A mask of the `override_rows`."""
        return np.isin(np.arange(len(self.table)), self.override_rows)

    @cached_property
    def zone_finder(self) -> ZoneFinder:
        table = self.table
        loans = table.funnel.booked if table.durations else table.funnel.seen
        return ZoneFinder(self.designs.covariates, self.matrices[0], loans & table.approved)

    @cached_property
    def declined_zones(self) -> list[Zone]:
        """The zones in which a rule rejects."""
        declined = self.table.funnel.automatic & ~self.table.approved
        return self.zone_finder.find(declined, ~declined)

    def linear_terms(self, rows: Features, *, timed: bool = True) -> Floats:
        """Return the outcome's terms without their splines, as (term, row). A tree needs no more.

        An instrument is left out and, unless `timed`, so is the random walk over periods.
        """
        instrument = self.designs.covariates.learned[-1] if self.instrumented else None
        return np.vstack(
            [
                terms[
                    np.array([not x.startswith("s(") and x != instrument for x in d.labels], bool)
                    & (timed | ~d.period_columns)
                ]
                for d, terms in zip(self.designs[:2], rows.outcome_terms, strict=True)
            ]
        )

    @cached_property
    def modelled_rows(self) -> Ints:
        """The rows that have a term in the likelihood: a judgement, or an outcome that was seen."""
        rows = self.rows
        return np.flatnonzero(rows.judged + (rows.booked if self.table.durations else rows.seen))

    @cached_property
    def row_labels(self) -> np.ndarray:
        return row_labels(self.table.frame.index)

    @cached_property
    def checksums(self) -> Floats:
        """A few checksums that would differ for other rows, terms or priors."""
        rows, prior = self.rows, self.parameters.prior
        arrays: Any = (*self.matrices, rows.encoded, rows.weight, rows.seen, rows.judged, *prior)
        arrays += (self.table.durations or ())[:2]
        flat = [
            np.ravel(array)
            for array in (*arrays, self.selection_priors.table, self.leak_prior.table)
        ]
        return np.array([array @ np.cos(np.arange(len(array))) for array in flat])

    def rng(self, seed: int, purpose: str) -> np.random.Generator:
        """Return a generator seeded by the table too, so that two tables' draws are unrelated."""
        digest = sha256(self._signature + purpose.encode()).digest()
        return np.random.default_rng([seed, int.from_bytes(digest)])

    @cached_property
    def _signature(self) -> bytes:
        """Bytes that identify the table: who was approved, and where the seen outcomes rise.

        They do not change with any name, dtype or unit.
        """
        table = self.table
        changes = np.sign(np.diff(table.outcome[table.funnel.seen])).astype(np.int8)
        changes *= changes[np.argmax(changes != 0)]
        return table.approved.tobytes() + changes.tobytes()

    def features(self, frame: pd.DataFrame) -> Features:
        """Return the matrices for new rows, on which an instrument is at its mean."""
        learned = self.learned.for_new_rows(frame)
        if self.instrumented:
            learned = with_instrument_values(learned, np.zeros(len(frame)))
        covariates, shadow, approval = (
            design.matrix(frame, self.table.reader, learned) for design in self.designs
        )
        return Features(covariates, shadow, approval, self._leak(frame), self._stratum(frame))

    @cached_property
    def likelihood(self) -> Likelihood:
        covariates, shadow, approval = (design.width for design in self.designs)
        funnel = self.table.funnel
        return Likelihood(
            self.family,
            tuple(self.calibration.predictors),
            self.calibration.constants,
            (covariates, shadow, approval),
            float(self._selected_on.mean()) if self.identify == "formula" else None,
            judged=not funnel.automatic.all(),
            shifted=bool((funnel.seen & funnel.automatic).any() and not funnel.automatic.all()),
            instrumented=self.instrumented,
        )

    @cached_property
    def parameters(self) -> Parameters:
        outcome = self.designs.covariates.pieces + self.designs.shadow.pieces
        approval = self.designs.approval.pieces + self.designs.shadow.pieces
        strata = self.strata.names if self.strata else ()
        predictors, shifted = self.calibration.predictors, self.likelihood.shifted
        return lay_out_parameters(predictors, outcome, approval, self.priors, strata, shifted)

    @cached_property
    def outcome_step(self) -> float:
        """A natural difference in what selection acts on: between two levels, else one SD."""
        two_levels = len(self.table.levels) == 2
        return float(np.ptp(self.table.level_values) if two_levels else self._selected_on.std())

    @cached_property
    def strata(self) -> Strata | None:
        """The groups of `selection_by`."""
        name = self.table.roles.selection_by
        return None if name is None else Strata.of(self.table.frame[name], self.table.reader)

    @cached_property
    def selection_prior(self) -> Belief:
        """The prior on γ for any group that was not given a separate one."""
        if not isinstance(self.priors.selection, Mapping | None):
            return oriented_prior(self.priors.selection, self.table)
        return Belief.normal(0, self.default_selection_sd)

    @property
    def default_selection_sd(self) -> float:
        """The default prior's SD, which is γ's natural scale."""
        return (2 if len(self.table.levels) == 2 else 1) / self.outcome_step

    @cached_property
    def stated_selection_priors(self) -> list[Any]:
        """What the user gave as each group's prior, or None for the default."""
        stated, strata = self.priors.selection, self.strata
        if not isinstance(stated, Mapping):
            return [stated] * (len(strata.names) if strata else 1)
        if strata is None:
            raise DataError(
                "Priors.selection has a prior for each group, but the model has one γ. Name the "
                "groups' column with selection_by=."
            )
        by_position = {strata.position(name, "Priors.selection"): p for name, p in stated.items()}
        if len(by_position) < len(stated):
            raise DataError(f"Priors.selection names a group twice among {list(stated)!r}.")
        return [by_position.get(i) for i in range(len(strata.names))]

    @cached_property
    def selection_priors(self) -> Beliefs:
        """The prior on each group's γ. Without `selection_by` there is one group."""
        stated = self.stated_selection_priors
        return Beliefs(
            self.selection_prior if p is None else oriented_prior(p, self.table) for p in stated
        )

    @cached_property
    def leak_prior(self) -> Belief:
        """The prior on δ."""
        return Belief.of(self.priors.leak)

    def standardised(self, shadow: Hashable, frame: pd.DataFrame) -> Floats:
        """Return a shadow of numbers or two levels in standard deviations, 0 where it is empty.

        Of two levels, the later in the alphabet counts as the higher.
        """
        fitted, new = self.table.frame[shadow], columns.column(frame, shadow)
        reader = self.table.reader
        if reader.is_numeric(reader.without_special_codes(fitted)):
            fitted_values, values = (
                reader.numbers(reader.without_special_codes(s)) for s in (fitted, new)
            )
        elif len(labels := reader.factorize(fitted)[1]) == 2:
            cause = "a level not seen in fitting"
            fitted_values, values = (reader.positions(s, labels, cause) for s in (fitted, new))
        else:
            raise DataError(
                f"Shadow column {shadow!r} has {len(labels)} unordered levels, so a leak of one "
                "number has no meaning for it. Give its levels scores, or merge them into two."
            )
        return np.nan_to_num((values - np.nanmean(fitted_values)) / np.nanstd(fitted_values))

    @property
    def _selected_on(self) -> Floats:
        """The seen outcomes on the scale that selection acts on, such as log y for `LogNormal`."""
        return self.rows.encoded[0][self.table.funnel.seen]

    def _stratum(self, frame: pd.DataFrame) -> Ints:
        return self.strata.positions(frame) if self.strata else np.zeros(len(frame), dtype=int)

    @property
    def weighs_shadow(self) -> bool:
        """Whether a shadow may be sound or may leak, as the other evidence decides."""
        return self.identify == "auto" and self.priors.leak == 0

    def _leak(self, frame: pd.DataFrame) -> Floats:
        """Return the standardised shadow that δ multiplies, or zeros if the leak is fixed at 0."""
        shadows, leaking = self.table.roles.shadow, self.priors.leaking_shadow
        if leaking is not None and leaking not in shadows:
            raise DataError(
                f"leaking_shadow={leaking!r} is not a shadow. Use one of {list(shadows)!r}."
            )
        if self.priors.leak == 0:
            return np.zeros(len(frame))
        if self.identify == "bound":
            raise DataError(
                "identify='bound' already lets the shadow leak, so it cannot go with a prior on "
                "the leak. Use leak=0, or identify='shadow'."
            )
        if not shadows:
            raise DataError("The priors have a leak, but the model has no shadow. Use leak=0.")
        return self.standardised(shadows[0] if leaking is None else leaking, frame)


def read_table_and_family(
    data: Any, roles: Roles, family: Family | None, reader: Reader = READER
) -> tuple[Table, Family]:
    """Check the table for a family, choosing one if none is given."""
    if family is None:
        table = read_table(data, roles, None, reader, detect_event=True)
        return table, Bernoulli() if table.levels else Gaussian()
    if isinstance(family, type | str):
        raise TypeError(
            f"family must be an instance, such as bo.families.Binned(); got {family!r}."
        )
    if roles.duration is not None and not isinstance(family, Bernoulli):
        raise DataError(
            f"duration= is for loans that end good or bad, so it cannot go with the {family.name} "
            "family. Leave out family=, and name the labels with event= and bad=."
        )
    return read_table(data, roles, family.levels, reader, detect_event=False), family


def read_terms(table: Table, outcome_formula: str | None, approval_formula: str | None) -> Terms:
    """Return the formulas' terms, or the defaults, after checking each column's role."""
    roles = table.roles
    modelled = roles.modelled
    terms = Terms(
        default_terms(modelled) if outcome_formula is None else parse(outcome_formula, table.frame),
        default_terms(roles.covariates)
        if approval_formula is None
        else parse(approval_formula, table.frame),
    )
    in_outcome, in_approval = ([f.column for term in side for f in term] for side in terms)
    for name in in_approval:
        if name in roles.shadow:
            raise DataError(
                f"Shadow column {name!r} is in approval_formula, but a shadow must have played "
                "no part in approval. Take it out; to allow a direct effect, use Priors(leak=...)."
            )
    for name in in_outcome + in_approval:
        if name not in modelled:
            raise DataError(
                f"Column {name!r} is in a formula, but is neither a covariate nor a shadow. "
                "List it in covariates= or shadow=. The outcome enters approval by itself."
            )
    for name in roles.shadow:
        if name not in in_outcome:
            raise DataError(
                f"Shadow column {name!r} is not in outcome_formula, so it could tell nothing "
                "about selection. Add it to the formula."
            )
    return terms


def specify(
    table: Table,
    terms: Terms,
    family: Family,
    identify: str,
    priors: Priors,
    boost: Boost | None = None,
    wording: str = "lending",
) -> Specification:
    """Learn the designs and calibrate the family."""
    if identify not in ("auto", "shadow", "formula", "bound"):
        raise ValueError(
            f"identify must be 'auto', 'shadow', 'formula' or 'bound'; got {identify!r}."
        )
    if identify == "bound" and not table.roles.shadow:
        raise DataError("identify='bound' reads a shadow as a bound on γ. Name one with shadow=.")
    try:
        calibration = family.calibrate(table.outcome[table.funnel.seen])
    except ValueError as error:
        raise DataError(
            f"Column {table.roles.outcome!r} does not suit the {family.name} family: {error}."
        ) from error
    designs, matrices, learned = learn_designs(table, terms, boost or Boost())
    spec = Specification(
        table, designs, matrices, family, calibration, identify, priors, learned, wording
    )
    if (count := len(spec.parameters.group)) > MAX_COEFFICIENTS:
        raise DataError(
            f"The {family.name} family needs {count:,} coefficients for these terms, and the "
            f"limit is {MAX_COEFFICIENTS:,}. Use fewer terms, levels or bins."
        )
    if (overrides := find_overrides(table, spec.zone_finder, spec.declined_zones)).any():
        # Their decisions are no guide to how others were judged, so nothing is learned from them.
        unjudged = as_unjudged(table, overrides)
        designs, matrices, learned = learn_designs(unjudged, terms, boost or Boost())
        spec = replace(spec, designs=designs, matrices=matrices, learned=learned)
        spec = replace(spec, override_rows=np.flatnonzero(overrides))
    if table.roles.instrument is not None:
        term = learn_instrument(as_unjudged(table, overrides), designs.approval, matrices[2])
        if term.usable:
            designs, matrices = with_instrument(designs, matrices, table, term)
        spec = replace(spec, designs=designs, matrices=matrices, instrument=term)
    return spec.checked()


def with_covariates(spec: Specification, names: Sequence[Hashable]) -> Specification:
    """Return the model with other covariates. A new one gets default terms.

    A wide table is screened again. Columns are learned again if the model had them, and not
    otherwise, so that the two models differ in their covariates alone.
    """
    if (group_column := spec.table.roles.selection_by) is not None and group_column not in names:
        raise DataError(
            f"Column {group_column!r} is selection_by=, so it must stay among the covariates."
        )
    roles = replace(spec.table.roles, covariates=tuple(names))
    table, old_covariates = replace(spec.table, roles=roles), spec.table.roles.covariates

    def changed(side: tuple[Term, ...], shadows: tuple[Hashable, ...]) -> tuple[Term, ...]:
        if side == default_terms(old_covariates + shadows):
            return default_terms(roles.covariates + shadows)
        remaining = tuple(term for term in side if all(f.column in roles.modelled for f in term))
        return remaining + default_terms(name for name in names if name not in old_covariates)

    terms = Terms(changed(spec.terms.outcome, roles.shadow), changed(spec.terms.approval, ()))
    boost = spec.learned.boost
    if spec.learned.boosted or not spec.learned.names:  # A lone step is looked for again.
        boost = boost._replace(setting=bool(spec.learned.names and roles.covariates))
    unnamed_priors = replace(spec.priors, coefficients={})
    new_spec = specify(table, terms, spec.family, spec.identify, unnamed_priors, boost)
    coefficient_priors = {
        k: v for k, v in spec.priors.coefficients.items() if new_spec.parameters.has_coefficient(k)
    }
    return replace(
        new_spec,
        priors=replace(unnamed_priors, coefficients=coefficient_priors),
        wording=spec.wording,
    )
