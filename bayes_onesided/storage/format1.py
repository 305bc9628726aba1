"""Format 1. Every stored field is named here, so the package's own classes are free to change.

What was learned from the table (knots, levels, bins) is stored, not learned again, and the table
is read by the rules of its time. A file therefore means the same to every later release.
Later formats share the public functions below.
"""

import io
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import xarray as xr

from bayes_onesided.data.design import Design, Factor
from bayes_onesided.data.design.encoders import Categorical, Encoder, Numeric, RandomWalk
from bayes_onesided.data.design.matrix import EncodedFactor
from bayes_onesided.data.period import Clock
from bayes_onesided.data.reader import FIRST_READER
from bayes_onesided.data.roles import Roles
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.evidence.added import AddedEvidence
from bayes_onesided.families import BUILT_IN, Calibration, Family, Predictor
from bayes_onesided.inference.posterior import Posterior, Run
from bayes_onesided.inference.sampling import sample
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.designs import Designs
from bayes_onesided.specification.instrument import InstrumentTerm, with_instrument_values
from bayes_onesided.specification.learned import LearnedColumns
from bayes_onesided.specification.priors import Priors
from bayes_onesided.specification.spec import Specification, read_table_and_family
from bayes_onesided.storage import values

type Record = dict[str, Any]

_ROLES = itemgetter("outcome", "approved", "covariates", "shadow", "event", "weights", "cluster")


def read_fit(tree: xr.DataTree, families: Sequence[Any]) -> Posterior:
    contents = tree["contents"].dataset
    record = values.loads(contents["record"].data.tobytes())
    stored = record["specification"]
    frame = _frame(contents["table"].data.tobytes(), record["frame"])
    stored_settings = stored["family"]["settings"]
    settings = {
        k: dict(v["pairs"]) if isinstance(v, dict) else v for k, v in stored_settings.items()
    }
    family = find_family(stored["family"], settings, families)
    table = read_table_and_family(frame, Roles(*_ROLES(stored["roles"])), family, FIRST_READER)[0]
    table = replace(table, included=contents["kept"].data)
    spec = specification(stored, table, family, priors(stored["priors"]), LearnedColumns())
    # There is no checksum, but the draws are in the file twice.
    draws, reported = tree["draws"].dataset, tree["posterior"].dataset
    copies = {
        "selection": draws["selection"].data,
        "outcome_coef": spec.parameters.variables["outcome_coef"].to_reported(draws["coef"].data),
    }
    for name, copy in copies.items():
        if not np.allclose(np.ravel(copy), reported[name].data.ravel(), atol=0):
            raise ValueError(f"its two copies of the draws of {name} differ")
    return redraw_posterior(tree, record, spec)


def specification(
    stored: Record,
    table: Table,
    family: Family,
    priors: Priors,
    learned: LearnedColumns,
    instrument: InstrumentTerm | None = None,
) -> Specification:
    """Rebuild the model from its `stored` record, without learning anything again."""
    designs = Designs(*map(read_design, stored["designs"]))
    ready_made = learned.values
    if instrument and instrument.usable:
        ready_made = with_instrument_values(ready_made, instrument.values)
    covariates, shadow = (d.matrix(table.frame, table.reader, ready_made) for d in designs[:2])
    approval = covariates
    if designs.approval != designs.covariates:
        approval = designs.approval.matrix(table.frame, table.reader, ready_made)
    return Specification(
        table=table,
        designs=designs,
        matrices=(covariates, shadow, approval),
        family=family,
        calibration=Calibration(
            [_predictor(predictor) for predictor in stored["predictors"]],
            constants={name: np.array(value) for name, value in stored["constants"].items()},
        ),
        identify=stored["identify"],
        priors=priors,
        learned=learned,
        instrument=instrument,
    )


def redraw_posterior(
    tree: xr.DataTree, record: Record, spec: Specification, added: Sequence[AddedEvidence] = ()
) -> Posterior:
    """Draw from the present model, and keep the file's draws beside the new ones.

    The draws in files of formats 1 and 2 are of a joint likelihood, which answers no longer use.
    """
    draws = tree["posterior"].to_dataset()
    if "own_variables" in tree:
        draws = draws.merge(tree["own_variables"].to_dataset(), join="left")
    stored = {"stored_posterior": draws, "stored_sample_stats": tree["sample_stats"].to_dataset()}
    run = Run(
        method="laplace",
        chains=record["chains"],
        seed=record["seed"],
        progressbar=record["progressbar"],
        stored={name: group for name, group in stored.items() if group},
    )
    posterior = sample(spec, run, draws.sizes["draw"], added=added)
    return replace(
        posterior, run=replace(posterior.run, method=record["method"], settings=record["settings"])
    )


def priors(record: Record) -> Priors:
    """Rebuild the `Priors` from their record."""

    def belief(value: Any) -> Any:
        if isinstance(value, tuple):  # pairs of a name and a prior
            return {name: belief(prior) for name, prior in value}
        if isinstance(value, dict):
            return Belief(value["description"], value["quantiles"], value.get("favouring"))
        return value

    return Priors(
        selection=belief(record["selection"]),
        leak=belief(record["leak"]),
        leaking_shadow=record["leaking_shadow"],
        coefficient_scale=record["coefficient_scale"],
        smooth_scale=record["smooth_scale"],
        extrapolation_scale=record.get("extrapolation_scale", Priors.extrapolation_scale),
        instrument_doubt=record.get("instrument_doubt"),
        coefficients=belief(record.get("coefficients", ())),
    )


def _predictor(record: Record) -> Predictor:
    return Predictor(
        record["name"],
        centre=record["centre"],
        unit=record["unit"],
        varies=record["varies"],
        link=record["link"],
    )


def read_design(record: Record) -> Design:
    terms = (
        tuple(EncodedFactor(_encoder(kind, state), reduced) for kind, state, reduced in term)
        for term in record["terms"]
    )
    return Design(tuple(terms), record["intercept"], record["means"], record.get("learned", ()))


def _encoder(kind: str, record: Record) -> Encoder:
    factor = Factor(
        record["factor"]["column"], record["factor"]["kind"], record["factor"]["transforms"]
    )
    if kind == "walk":
        return RandomWalk(
            factor, Clock(record["kind"], record["order"]), record["edges"], record["labels"]
        )
    if kind == "categorical":
        return Categorical(factor, record["levels"], record["pooled"], record["gaps"])
    settings = (
        record[name] for name in ("fences", "centre", "unit", "gaps", "held", "knots", "basis")
    )
    return replace(
        Numeric(factor, *settings),
        codes=record.get("codes", ()),
        shrunk=record.get("shrunk", False),
    )


def _frame(table: bytes, layout: Record) -> pd.DataFrame:
    try:
        stored = pd.read_parquet(io.BytesIO(table))
    except (TypeError, ValueError, NotImplementedError):  # pandas cannot parse some Arrow dtypes.
        stored = pq.read_table(io.BytesIO(table)).replace_schema_metadata().to_pandas()
    for key in layout["mixed"]:
        stored[key] = pd.Series(list(map(values.loads, stored[key])), dtype=object)
    for key, kind in layout["categories"].items():
        levels = _frame(bytes.fromhex(kind["table"]), kind["layout"])["level"]
        stored[key] = pd.Categorical.from_codes(stored[key], levels, ordered=kind["ordered"])
    depth = len(layout["index"])
    frame = stored.set_index(list(stored.columns[:depth]))
    frame.index.names = layout["index"]
    return frame.set_axis(list(layout["columns"]), axis="columns")


def find_family(record: Record, settings: Record, families: Sequence[Any]) -> Family:
    """Return the family that a record names, from the built-in ones or the user's `families`.

    A family's `settings` are the arguments of its constructor, whose names are public.
    """
    candidates: Sequence[Any] = BUILT_IN if record["built_in"] else families
    for candidate in candidates:
        kind = candidate if isinstance(candidate, type) else type(candidate)
        if record["name"] == (candidate.name if isinstance(candidate.name, str) else kind.__name__):
            return kind(**settings) if settings or candidate is kind else candidate
    raise DataError(
        f"The fit uses a family named {record['name']!r}, and files hold no code. "
        f"Pass it in: bo.load(path, families=[{record['name']}])."
    )
