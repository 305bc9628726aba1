"""Format 1. Every stored field is named here, so the package's own classes are free to change.

What was learned from the table (knots, levels, bins) is stored, not learned again, and the table
is read by the rules of its time. A file therefore means the same to every later release.
"""

from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided.data.design import Design, Factor
from bayes_onesided.data.design.encoders import Categorical, Encoder, Numeric
from bayes_onesided.data.design.matrix import Part
from bayes_onesided.data.reader import FIRST_READER
from bayes_onesided.data.table import Roles
from bayes_onesided.errors import DataError
from bayes_onesided.families import BUILT_IN, Calibration, Family, Predictor
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.likelihood import Draws
from bayes_onesided.specification.priors import Priors
from bayes_onesided.specification.spec import Designs, Specification, read
from bayes_onesided.storage import frames

type Record = dict[str, Any]

_ROLES = itemgetter("outcome", "approved", "covariates", "shadow", "event", "weights", "cluster")


def read_fit(tree: xr.DataTree, families: Sequence[Any]) -> Posterior:
    contents, draws = tree["contents"].dataset, tree["draws"].dataset
    record = frames.loads(contents["record"].data.tobytes())
    stored = record["specification"]
    frame = frames.from_bytes(contents["table"].data.tobytes(), record["frame"])
    family = _family(stored["family"], families)
    table = read(frame, Roles(*_ROLES(stored["roles"])), family, FIRST_READER)[0]
    designs = Designs(*map(_design, stored["designs"]))
    spec = Specification(
        table=replace(table, kept=contents["kept"].data),
        designs=designs,
        matrices=tuple(design.matrix(frame, FIRST_READER) for design in designs),
        family=family,
        calibration=Calibration(
            [_predictor(predictor) for predictor in stored["predictors"]],
            constants={name: np.array(value) for name, value in stored["constants"].items()},
        ),
        identify=stored["identify"],
        priors=_priors(stored["priors"]),
    )
    return Posterior(
        spec=spec,
        draws=Draws(*(draws[name].data for name in ("coef", "scales", "selection", "leak"))),
        chains=record["chains"],
        seed=record["seed"],
        method=record["method"],
        stats=tree["sample_stats"].to_dataset(),
        problems=record["problems"],
        settings=record["settings"],
        progressbar=record["progressbar"],
    )


def _priors(r: Record) -> Priors:
    selection, leak = (
        Belief(v["description"], v["quantiles"]) if isinstance(v, dict) else v
        for v in (r["selection"], r["leak"])
    )
    return Priors(
        selection=selection,
        leak=leak,
        leaking_shadow=r["leaking_shadow"],
        coefficient_scale=r["coefficient_scale"],
        smooth_scale=r["smooth_scale"],
    )


def _predictor(r: Record) -> Predictor:
    return Predictor(
        r["name"], centre=r["centre"], unit=r["unit"], varies=r["varies"], link=r["link"]
    )


def _design(r: Record) -> Design:
    terms = (
        tuple(Part(_encoder(kind, state), reduced) for kind, state, reduced in term)
        for term in r["terms"]
    )
    return Design(tuple(terms), r["intercept"], r["means"])


def _encoder(kind: str, r: Record) -> Encoder:
    factor = Factor(r["factor"]["column"], r["factor"]["kind"], r["factor"]["transforms"])
    if kind == "categorical":
        return Categorical(factor, r["levels"], r["pooled"], r["gaps"])
    return Numeric(
        factor, r["fences"], r["centre"], r["unit"], r["gaps"], r["held"], r["knots"], r["basis"]
    )


def _family(r: Record, families: Sequence[Any]) -> Family:
    """A family's settings are the arguments of its constructor, whose names are released."""
    settings = {k: dict(v["pairs"]) if isinstance(v, dict) else v for k, v in r["settings"].items()}
    known: Sequence[Any] = BUILT_IN if r["built_in"] else families
    for offered in known:
        kind = offered if isinstance(offered, type) else type(offered)
        if r["name"] == (offered.name if isinstance(offered.name, str) else kind.__name__):
            return kind(**settings) if settings or offered is kind else offered
    raise DataError(
        f"The fit uses a family named {r['name']!r}, and files hold no code. "
        f"Pass it in: bo.load(path, families=[{r['name']}])."
    )
